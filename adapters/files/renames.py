"""Recognising renames from what a scan finds, so that it does not matter whether the watcher saw them happen.

A file has moved if its inode, size and modification time turn up under another name. A new file can have all
three of a deleted one's, so the checksum must agree as well. Only an unchanged ctime, as when a whole folder is
renamed, spares the reading.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping

import attrs

from activedata import Client, Item
from activedata.adapters.files.content import Content, Stamp
from activedata.adapters.files.disk import Probe
from activedata.adapters.files.locations import Locations
from activedata.adapters.files.model import CLEARED, HIDDEN, HOLD, RELIED_ON
from activedata.adapters.files.records import Record, Records
from activedata.net.model import CREATED

_PER_COMMIT = 500
_TRIES = 3
_OF_THE_OLD_NAME = ("stat", "seen", "renamed_to", HIDDEN)

Reader = Callable[[str, Stamp], Content | None]


@attrs.frozen
class _Move:
    source: str
    target: str
    item: Item
    record: Record
    replaced: Record | None
    stamp: Stamp
    content: Content | None
    """None if the file was renamed before it was complete."""

    @property
    def forerunner(self) -> Record | None:
        """The new name's record, if it is of this very file. A run may have read that version, so it must last."""
        known = self.replaced
        if known is None or known.stamp is None or known.stamp[:3] != self.stamp[:3] or CREATED not in known.places:
            return None
        return known if self.content is None or known.checksum in (None, self.content.checksum) else None


def pair(departed: Mapping[str, Stamp], arrived: Mapping[str, Stamp]) -> dict[str, str]:
    """The path that each departed file seems to have now."""
    sources = {stamp[:3]: path for path, stamp in departed.items()}
    return {sources.pop(stamp[:3]): path for path, stamp in arrived.items() if stamp[:3] in sources}


class Renames:
    def __init__(self, ad: Client, records: Records, locations: Locations, read: Reader) -> None:
        self._ad = ad
        self._records = records
        self._locations = locations
        self._read = read

    def record(self, pairs: dict[str, str], stamps: Mapping[str, Stamp]) -> dict[str, tuple[Stamp, Content]]:
        """Records those that prove to be renames. Returns what the complete files hold, by their new paths.

        `stamps` are the sources' as they were last seen.
        """
        contents: dict[str, tuple[Stamp, Content]] = {}
        for group in _groups(pairs):
            for _ in range(_TRIES):  # a refusal means that another watcher is at the same work
                self._doubt(group, stamps)
                moves = [move for source, target in group if (move := self._prove(source, target, stamps[source]))]
                if self._commit(moves):
                    contents |= {move.target: (move.stamp, move.content) for move in moves if move.content}
                    break
        return contents

    def _doubt(self, group: list[tuple[str, str]], stamps: Mapping[str, Stamp]) -> None:
        """Reading may take long, and meanwhile neither name holds what its record says."""
        probe, paths = Probe(), set()
        for source, target in group:
            with contextlib.suppress(OSError):
                if probe(target) != stamps[source]:
                    paths |= {source, target}
        with self._records.changes() as changes:
            for path in sorted(paths):
                with contextlib.suppress(OSError):
                    if (record := self._records.fetch(path)) and record.stamp != probe(path):
                        changes.doubt(path, record)

    def _prove(self, source: str, target: str, was: Stamp) -> _Move | None:
        item, replaced = self._records.item(source), self._records.fetch(target)
        record, probe = self._records.known.get(source), Probe()
        try:
            left, stamp = probe(source), probe(target)
        except OSError:
            return None
        if item is None or record is None or stamp is None or stamp[:3] != was[:3]:
            return None
        if (left and left.inode == was.inode) or not record.stamp or record.stamp.inode != was.inode:
            return None
        if replaced and replaced.expected:  # whoever announced it has said where it comes from
            return None
        content = None
        if record.checksum is not None:
            unchanged = stamp == record.stamp and "stat" in item.facts
            known = Content(record.checksum, item.facts.get("content_type"), item.attested)
            content = known if unchanged else self._read(target, stamp)
            if content is None or content.checksum != record.checksum:
                return None
        return _Move(source, target, item, record, replaced, stamp, content)

    def _commit(self, moves: list[_Move]) -> bool:
        """All the old names end before any new one begins, since in a swap they are the same names."""
        sources = {move.source for move in moves}
        cleared = {move.source: _clearances(move.item) for move in moves}
        with self._records.changes(atomic=True) as changes:
            for move in moves:
                new_id = self._locations.resolve_real(move.target).id
                leaves = {"remove_part_of": move.item.part_of, "remove_tags": [HOLD, RELIED_ON]}
                changes.publish("rename", move.source, move.record, {"renamed_to": new_id}, **leaves)
                if move.replaced and move.target not in sources and not move.forerunner:
                    changes.publish("remove", move.target, move.replaced)
                    if replaced := self._records.item(move.target):
                        self._records.predecessors[move.target] = replaced
                        cleared[move.target] = _clearances(replaced)
            for move in moves:
                item = move.item
                facts = {name: value for name, value in item.facts.items() if name not in _OF_THE_OLD_NAME}
                forerunner = move.forerunner
                begin = functools.partial(changes.adopt, forerunner) if forerunner else changes.create
                begin(
                    move.target,
                    move.stamp,
                    facts | {"renamed_from": item.id, "domain": None},
                    at=move.content.read_at if move.content else None,
                    tags=set(item.tags) - cleared[move.source] | cleared.get(move.target, set()),
                    part_of=_kept(item, self._locations.resolve_real(move.target).id),
                    derived_from=self._ad.sources(item.model, item.id, version=item.version),
                )
                changes.link(move.target, item)
        return not changes.refused


def _kept(item: Item, new_id: str) -> list[tuple[str, str, int]]:
    """What it is still part of, which is all but the folders that it has left."""
    return [parent for parent in item.part_of if parent[0] != "folder" or new_id.startswith(f"{parent[1]}/")]


def _clearances(item: Item) -> set[str]:
    """They stay with the name: that is what the tool may destroy, and where it will take them back."""
    return {tag for tag in item.tags if tag.startswith(CLEARED)}


def _groups(pairs: dict[str, str]) -> Iterator[list[tuple[str, str]]]:
    """A commit's worth at a time, never splitting a chain or a ring of renames that share names."""
    rest, targets = dict(pairs), set(pairs.values())
    group: list[tuple[str, str]] = []
    for source in sorted(pairs, key=lambda source: source in targets):  # the heads of chains come first
        while source in rest:
            group.append((source, rest[source]))
            source = rest.pop(source)
        if len(group) >= _PER_COMMIT:
            yield group
            group = []
    if group:
        yield group

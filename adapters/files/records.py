"""What the store says about a folder's files.

The copy in memory only says which files are worth a look. Every command is decided on a record fetched just
before the file is looked at, and is conditional on that record's version, so several watchers can share a folder.
"""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from os.path import normpath
from typing import Any

from msgspec import Struct

from activedata import Batch, BatchError, Client, Event, Item, Refused, Token, UnknownItem
from activedata.adapters.files.content import Content, Stamp
from activedata.adapters.files.evidence import changed_at, legacy, noticed, stamp_of, was_read
from activedata.adapters.files.locations import Locations, decode
from activedata.adapters.files.model import HIDDEN, READY, family
from activedata.net.model import CREATED, TERMINATED

_PLAIN = re.compile(r"(?:/[A-Za-z0-9_~-][A-Za-z0-9_.~-]*+)++")
_FACTS = ("checksum", "stat", "seen", HIDDEN)


class Record(Struct, frozen=True, gc=False):
    """A live item. There is one for every file, so it is cheap to build and the garbage collector never visits it."""

    model: str
    id: str
    version: int
    places: tuple[str, ...]
    checksum: str | None
    noted: object
    """Its stamp, as the fact `stat` or else `seen` spells it."""
    settled: bool
    """Whether there is nothing to do while the file keeps that stamp."""
    hidden: bool
    """Whether it is in doubt only because it could not be looked at."""

    @property
    def stamp(self) -> Stamp | None:
        """As the file was when it was read or, before that, when it was noticed."""
        return Stamp.parse(self.noted)

    @property
    def expected(self) -> bool:
        """Whether someone has announced a file that no watcher has seen yet. Its absence is no removal."""
        return CREATED in self.places and self.stamp is None


class Records:
    def __init__(self, ad: Client, locations: Locations, folder: str, report: Callable[[Event], None]) -> None:
        self._ad = ad
        self._locations = locations
        self._report = report
        self._regions = locations.within(folder)
        self._models = ad.models()
        self._seq: int | None = None
        self._doubts: dict[tuple[str, tuple[str, ...]], bool] = {}
        self.known: dict[str, Record] = {}
        self.predecessors: dict[str, Item] = {}
        """Ended items, just fetched, whose protection passes to the next file of their name."""
        self.unstated: set[str] = set()
        """Files that have another domain now, or that nobody has looked at since the store was restored."""

    def forget(self) -> None:
        """Makes the next `catch_up` start afresh."""
        self._seq = None

    def catch_up(self) -> set[str]:
        """The paths whose items someone else has changed since the last call."""
        since, self._seq = self._seq, self._ad.status().seq
        if since is None:
            self._load()
        if since is None or since == self._seq:
            return set()
        self._models, self._doubts = self._ad.models(), {}
        patterns = {f"{region.model}.*" for region in self._regions.values()}
        events = self._ad.follow(patterns, since=since, timeout=0)
        return {path for event in events if (path := self._path(event.model, event.id)) and self._is_news(path, event)}

    def item(self, path: str) -> Item | None:
        """The live item, fresh from the store."""
        address = self._locations.resolve_real(path)
        with contextlib.suppress(UnknownItem):
            if (item := self._ad.item(address.model, address.id)).live:
                self.known[path] = self._record(item, item.tokens)
                return item
            if legacy(item)[0]:
                self.predecessors[path] = item
        self.known.pop(path, None)
        return None

    def fetch(self, path: str) -> Record | None:
        return self.known[path] if self.item(path) else None

    @contextlib.contextmanager
    def changes(self, atomic: bool = False) -> Iterator[Changes]:
        """One commit. A refusal is not raised, but left in `refused`: most mean that another watcher was first."""
        batch = self._ad.batch(atomic)
        changes = Changes(self, batch, self._locations)
        with contextlib.suppress(BatchError), batch:
            yield changes
        unsure = Counter(changes.paths)
        for path, result in zip(changes.paths, batch.results, strict=True):
            if isinstance(result, Refused):
                changes.refused.setdefault(path, result)
            else:
                self._report(result)
                if unsure[path] == 1 and self._tells_all(path, result):
                    self.known[path] = self._record(result, result.produced)
                    del unsure[path]
        for path in unsure:
            self.fetch(path)

    def family(self, record: Record, name: str) -> list[str]:
        return family(self._models[record.model], name, record.places)

    def _tells_all(self, path: str, event: Event) -> bool:
        """Whether the event holds the item's every token, as both of a new file's do. That spares a fetch."""
        record, name = self.known.get(path), event.transition.partition(".")[2]
        whole = name == "create" or (name == "ready" and record is not None and record.places == (CREATED,))
        return whole and bool(event.produced) and all(token.place != TERMINATED for token in event.produced)

    def _load(self) -> None:
        self._models, self._doubts, self.known = self._ad.models(), {}, {}
        restored, self.unstated = self._ad.status().restored, set()
        for region in set(self._regions.values()):
            model, start, known, usual = region.model, len(region.id), self.known, None
            top = next(iter(self._regions)) if len(self._regions) == 1 else None
            rows = self._ad.rows(model, prefix=f"{region.id}/", facts=(*_FACTS, "domain"))
            for id, version, places, attested_in, checksum, stat, seen, hidden, domain in rows:
                if not (path := top + id[start:] if top and _PLAIN.fullmatch(id, start) else self._path(model, id)):
                    continue
                if places == usual and stat and checksum and hidden is None:  # settled as the last one was
                    known[path] = Record(model, id, version, places, checksum, stat, True, False)
                else:
                    known[path] = record = self._build(model, id, version, places, checksum, stat, seen, hidden)
                    usual = places if record.settled else usual
                if attested_in and (attested_in <= restored or domain != region.domain):
                    self.unstated.add(path)

    def _path(self, model: str, id: str) -> str | None:
        """The path of an item, if it is one of this folder's and is spelt as the resolver would."""
        for top, region in self._regions.items():
            if model == region.model and id.startswith(f"{region.id}/"):
                rest = id[len(region.id) :]
                if len(self._regions) == 1 and _PLAIN.fullmatch(rest):
                    return top + rest
                path = top + decode(rest)
                address = self._locations.resolve_real(path)
                if (address.model, address.id) == (model, id) and "\x00" not in path and path == normpath(path):
                    return path
        return None

    def _is_news(self, path: str, event: Event) -> bool:
        record = self.known.get(path)
        if any(token.place == TERMINATED for token in event.produced):
            return record is not None
        return (
            record is None
            or (record.version, record.stamp) != (event.version, stamp_of(event.facts))
            or any(token.place not in record.places for token in event.produced)
        )

    def _record(self, item: Item | Event, tokens: tuple[Token, ...]) -> Record:
        places = tuple([token.place for token in tokens])
        return self._build(item.model, item.id, item.version, places, *map(item.facts.get, _FACTS))

    def _build(self, model: str, id: str, version: int, places: tuple[str, ...], *facts: Any) -> Record:
        checksum, stat, seen, hidden = facts
        if (unsure := self._doubts.get((model, places))) is None:
            unsure = CREATED in places or bool(family(self._models[model], "confirm", places))
            self._doubts[model, places] = unsure
        is_read = stat is not None and checksum is not None
        hidden = is_read and hidden is not None and CREATED not in places
        return Record(model, id, version, places, checksum, stat or seen, is_read and not unsure, hidden)


class Changes:
    """The watcher's observations, as commands."""

    def __init__(self, records: Records, batch: Batch, locations: Locations) -> None:
        self._records = records
        self._batch = batch
        self._locations = locations
        self.paths: list[str] = []
        """The file that each entry is about."""
        self.refused: dict[str, Refused] = {}

    def create(
        self, path: str, stamp: Stamp, facts: dict[str, Any] | None = None, at: datetime | None = None, **options: Any
    ) -> None:
        address = self._locations.resolve_real(path)
        self.paths.append(path)
        marks, inherited = legacy(self._records.predecessors.pop(path, None))
        facts = inherited | (facts or {}) | noticed(path, stamp)
        options["tags"] = [*options.get("tags", ()), *marks]
        self._batch.create(address.model, address.id, facts=facts, at=at or changed_at(stamp), **options)

    def adopt(self, record: Record, path: str, stamp: Stamp, facts: dict[str, Any], **options: Any) -> None:
        """As `create`, for a file whose item someone has begun already."""
        self.paths.append(path)
        facts = facts | noticed(path, stamp)
        self._batch.annotate(record.model, record.id, facts=facts, if_version=record.version, **options)

    def link(self, path: str, former: Item) -> None:
        address = self._locations.resolve_real(path)
        self.paths.append(path)
        self._batch.link((address.model, address.id), former.ref)

    def differ(self, path: str, record: Record, stamp: Stamp) -> None:
        """The file is not known to be as its record says, and has not been read yet."""
        if record.expected:
            self._annotate(path, record, noticed(path, stamp))
        elif record.checksum is not None or READY in record.places:
            if record.stamp is not None and record.stamp.size != stamp.size:
                self.modify(path, record, stamp)
            elif record.stamp != stamp:
                self.doubt(path, record)

    def doubt(self, path: str, record: Record) -> None:
        for name in self._records.family(record, "doubt"):
            self.publish(name, path, record)

    def hide(self, path: str, record: Record) -> None:
        """The file cannot be looked at, so it may be gone."""
        for name in self._records.family(record, "doubt"):
            self.publish(name, path, record, {HIDDEN: True})

    def reveal(self, path: str, record: Record) -> None:
        """A hidden file is back, with the stamp that it had when it was read."""
        for name in self._records.family(record, "confirm"):
            self.publish(name, path, record, {HIDDEN: None})

    def modify(self, path: str, record: Record, stamp: Stamp) -> None:
        self.publish("modify", path, record, noticed(path, stamp), at=changed_at(stamp))

    def complete(self, path: str, record: Record, stamp: Stamp, content: Content) -> None:
        """The file has been read, and nothing in its record says that it should hold something else."""
        facts = was_read(path, stamp, content, self._locations.resolve_real(path).domain)
        names = ["ready"] if CREATED in record.places else self._records.family(record, "confirm")
        for name in names:
            self.publish(name, path, record, facts, at=content.read_at)
        if not names:
            self._annotate(path, record, facts, content.read_at)

    def restate(self, path: str, record: Record, attested: datetime) -> None:
        """The file has the stamp that it had when it was read, at that time."""
        facts = {"checksum": record.checksum, "domain": self._locations.resolve_real(path).domain}
        self._annotate(path, record, facts, attested)

    def publish(
        self, name: str, path: str, record: Record, facts: dict[str, Any] | None = None, **options: Any
    ) -> None:
        self.paths.append(path)
        self._batch.publish(f"{record.model}.{name}", record.id, facts=facts, if_version=record.version, **options)

    def _annotate(self, path: str, record: Record, facts: dict[str, Any], at: datetime | None = None) -> None:
        self.paths.append(path)
        self._batch.annotate(record.model, record.id, facts=facts, at=at, if_version=record.version)

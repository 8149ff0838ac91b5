"""Which content of one file a run read or wrote.

A file's versions belong to those who look at it: the watcher, a transfer, `ad.process`. An event only chooses among
them, by time. If several runs wrote the file and nobody saw it change, the last of them produced the version, and what
each of the others left is a `snapshot`, so that overwriting does not rewrite the past.
"""

from __future__ import annotations

import bisect
import contextlib
import itertools
import math
import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from activedata import BatchError, Client, Item, Model
from activedata.adapters.files.content import Stamp
from activedata.adapters.files.locations import Locations
from activedata.adapters.openlineage.naming import Data
from activedata.adapters.provenance.model import SNAPSHOT
from activedata.adapters.provenance.notes import Entry
from activedata.adapters.provenance.revision import Edge, Ref, Revision
from activedata.adapters.provenance.tables import Tables, snapshot_edges, snapshot_id
from activedata.adapters.transfer.outcomes import End, Outcome
from activedata.adapters.transfer.sightings import Sightings
from activedata.adapters.transfer.timeline import SLACK, Era, Timeline
from activedata.net.times import SECOND

TICK = 0.02
"""Seconds by which a file's times may lag the clock of the same machine."""
_SEARCHED = 100_000
"""How many of a folder's names are looked at for the files that a run has written."""


class Content(NamedTuple):
    """What an edge points at."""

    ref: Ref
    dataset: str
    label: str
    """The start of the ids of its columns."""
    write: Entry | None = None
    is_loose: bool = False
    """Whether it is a file's snapshot, which lasts only while some run holds it."""

    @classmethod
    def of_table(cls, table: str, write: Entry | None) -> Content:
        return cls((SNAPSHOT.name, snapshot := snapshot_id(table, write), 0), table, snapshot, write)

    @property
    def held(self) -> Iterable[Edge]:
        return snapshot_edges(self.dataset, self.label, None) if self.is_loose else ()


class File:
    """One file's versions, with the runs that are known to have touched it. Times are in seconds."""

    def __init__(self, revision: Revision, tables: Tables, locations: Locations, model: str, id: str) -> None:
        self.model, self.id = model, id
        self._ad, self._locations = revision.ad, locations
        self._writes, self._reads = tables.writes(id), tables.reads(id)
        item = revision.item(model, id)
        self._newest = item.version if item else 1
        self._eras = {item.version: Era.of(item)} if item else {}
        is_blank = item is not None and item.version == 1 and not item.facts
        self.is_observed = item is not None and not (is_blank and revision.notes.get("hearsay", id))
        """False if events are all that is known of it."""

    def read(self, moment: Entry) -> Content:
        time = moment[0] / SECOND
        number = max(self._last_before(time + TICK), 1)
        if self.is_observed and number < self._newest and self._era(number).ended < time - SLACK:
            number += 1
        if (write := self._writes.before(moment)) and self._number_written(write) >= number:
            return self.written(write)
        if self._is_lost(number, moment):
            return Content.of_table(self.id, None)._replace(is_loose=True)
        return Content((self.model, self.id, number), self.id, f"{self.id}@v{number}")

    def written(self, write: Entry) -> Content:
        number, content = self._number_written(write), Content.of_table(self.id, write)
        if self._is_lost(number, write):
            return content._replace(is_loose=True)
        return content._replace(ref=(self.model, self.id, number))

    def was_there(self, moment: Entry) -> bool:
        time: float = moment[0] / SECOND
        if not self.is_observed:
            return bool(self._writes.before(moment) or self._reads.before([moment[0] + 1]))
        if number := self._last_before(time + TICK):
            return self._era(number).ended >= time
        stamp = self._era(1).stamp  # it may be older than its item
        return bool(self._writes.before(moment) or (stamp and stamp.mtime / 1e9 <= time))

    def came_after(self, moment: Entry) -> bool:
        return self.is_observed and not self._last_before(moment[0] / SECOND + TICK)

    def made_during(self, write: Entry) -> Ref | None:
        """The version that began while that run was under way."""
        number = self._last_before(write[0] / SECOND + TICK)
        is_new = number and self._era(number).began >= write[-1] / SECOND - TICK
        return (self.model, self.id, number) if is_new else None

    def _is_lost(self, number: int, moment: Entry) -> bool:
        """Whether that version is the next writer's, and is not known to have been there yet."""
        following = self._writes.after(moment)
        if following is None or self._number_written(following) != number:
            return False
        return self._last_before(moment[0] / SECOND + TICK) < number

    def _number_written(self, write: Entry) -> int:
        if made := self.made_during(write):
            return made[2]
        end, start = write[0] / SECOND, write[-1] / SECOND
        if not (number := self._last_before(end + TICK)):
            return 1
        era = self._era(number)
        if era.ended < start - SLACK or self._last_before(end + SLACK) > number:
            return number + 1
        changed = max(era.began, era.stamp.ctime / 1e9 if era.stamp else -math.inf)
        is_behind = start < end and changed < start - SLACK and (era.stamp or era.size is not None or era.etag)
        # Out of reach, its observer has yet to report the write. Within reach, it has just been looked at.
        return number + bool(is_behind and _look(self._locations, self.id) is None)

    def _last_before(self, time: float) -> int:
        """The number of the last version that was seen to begin by then, or zero."""
        if not self.is_observed:
            return 0
        if self._era(self._newest).began <= time:
            return self._newest
        return bisect.bisect(range(1, self._newest), time, key=lambda number: self._era(number).began)

    def _era(self, number: int) -> Era:
        if number not in self._eras:
            [item] = self._ad.items([(self.model, self.id, number)])
            self._eras[number] = Era.of(item) if item else Era(number, -math.inf)  # retention has dropped it
        return self._eras[number]


def catch_up(ad: Client, models: Mapping[str, Model], locations: Locations, datasets: Iterable[Data]) -> None:
    """Reports the files within reach as the watcher would, since an event often comes before it has noticed."""
    names = sorted({(each.model, each.id) for each in datasets if each.is_stored})
    found: list[Item | None] = ad.items(names)  # before the stamps, so that a file is never the older news
    looks = {id: look for _, id in names if (look := _look(locations, id))}
    with contextlib.suppress(BatchError), ad.batch() as batch:  # a refusal means that another observer was first
        sightings = Sightings(batch, batch, models, locations, {id: look[1] for id, look in looks.items()}, ad.owns)
        for end, item in _within_reach(names, found, looks):
            outcome = Outcome("present", "openlineage", end, None, math.inf, sourceless=True)
            sightings.existing(end, Timeline(item, lambda number: None), outcome)


def appeared(ad: Client, locations: Locations, writes: Iterable[tuple[str, int, int]]) -> Iterator[Data]:
    """The files within reach that changed in a folder while it was being written, between those microseconds."""
    spans = defaultdict(list)
    for id, began, ended in writes:
        spans[id].append((began / SECOND - TICK, ended / SECOND + TICK))
    for id, during in spans.items():
        if (folder := locations.path(id)) and os.path.isdir(folder):
            for entry in itertools.islice(_entries(os.fspath(folder)), _SEARCHED):
                with contextlib.suppress(OSError):
                    changed = entry.stat(follow_symlinks=False).st_ctime
                    is_new = entry.is_file(follow_symlinks=False) and any(a <= changed <= b for a, b in during)
                    if is_new and not ad.owns(real := os.path.realpath(entry.path)):
                        address = locations.resolve_real(real)
                        yield Data("file", address.id, address.model)


def _entries(top: str) -> Iterator[os.DirEntry[str]]:
    """As in Hadoop, a name that starts with "." or "_" is no part of the data."""
    folders = [top]
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if not entry.name.startswith((".", "_")):
                    folders += [entry.path] * entry.is_dir(follow_symlinks=False)
                    yield entry


def _within_reach(
    names: list[tuple[str, str]], items: list[Item | None], looks: Mapping[str, tuple[str, Stamp]]
) -> Iterator[tuple[End, Item | None]]:
    return ((End(*name, looks[name[1]][0]), item) for name, item in zip(names, items, strict=True) if name[1] in looks)


def _look(locations: Locations, id: str) -> tuple[str, Stamp] | None:
    """The path and the stamp of a regular file that this machine can see."""
    with contextlib.suppress(OSError):
        if (path := locations.path(id)) and stat.S_ISREG((status := os.stat(path)).st_mode):
            return os.fspath(path), Stamp.of(status)
    return None

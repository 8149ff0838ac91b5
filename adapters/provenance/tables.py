"""A table over time.

A `table` contains one `snapshot` for each run that wrote it, `TABLE@RUN`, and `TABLE@initial` for whatever it held
before. Version numbers would depend on the order in which news arrives, and these ids do not. A snapshot is derived
from the one before, unless its write was an overwrite. A read is of the snapshot that was current at its time.

A column has a shorter history of its own: the writes that said where it came from. It is cut by each overwrite.
"""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from activedata import Client, limits
from activedata.adapters.provenance.model import COLUMN, PROVENANCE, SNAPSHOT, TABLE
from activedata.adapters.provenance.notes import Entry, Index
from activedata.adapters.provenance.revision import DERIVED_FROM, MODELS, OF, PART_OF, Edge, Ref, Revision, revising
from activedata.net.text import check_text

INITIAL = "initial"


def snapshot_to_read(ad: Client, table: str) -> Ref:
    """The table's latest snapshot, for a run to be `derived_from`. A table that is new to the store is created."""
    with _tables(ad, table) as tables:
        return SNAPSHOT.name, snapshot_id(table, tables.writes(table).before([math.inf])), 1


def snapshot_written(ad: Client, table: str, run: str, *, overwrite: bool = False) -> Ref:
    """Adds the snapshot that a run leaves, for the run to name in `produces`. Call it once the run has succeeded.

    It is derived from the one before, unless `overwrite`. To call it again for the same run changes nothing.
    """
    with _tables(ad, table) as tables:
        if (write := tables.write_of(table, run)) is None:
            last = tables.writes(table).before([math.inf])
            now = max(time.time_ns() // 1_000, last[0] + 1 if last else 0)
            tables.place(table, run, write := Write(writing(run, now, now), TABLE.name, overwrite, []))
        return SNAPSHOT.name, snapshot_id(table, write.moment), 1


def snapshots_of_folders(ad: Client, folders: Iterable[str]) -> list[Ref]:
    """The latest snapshot of each folder that a run has written whole."""
    if not (ids := list(folders)) or PROVENANCE.name not in ad.models():
        return []
    with revising(ad) as revision:
        last = {id: Tables(revision).writes(id).before([math.inf]) for id in ids}
    return [(SNAPSHOT.name, snapshot_id(id, write), 1) for id, write in last.items() if write]


def writing(run: str, began: int, at: int) -> Entry:
    """The moment of a write: its time in microseconds, what breaks ties, and when its run began."""
    return [at, 0, run, 1, began]


def reading(run: str, at: int, *, also_writes: bool) -> Entry:
    """The moment of a read. It follows the writes of the same instant, but never its own run's."""
    return [at, 0 if also_writes else 1, run, 0]


def folders_above(id: str) -> list[str]:
    parts = id.split("/")
    return ["/".join(parts[:count]) for count in range(3, len(parts))]


def run_of(moment: Entry) -> str:
    return str(moment[2])


def snapshot_id(table: str, write: Entry | None) -> str:
    return f"{table}@{run_of(write) if write else INITIAL}"


def snapshot_edges(table: str, snapshot: str, model: str | None) -> Iterator[Edge]:
    """What keeps a snapshot in being, as a part of the table if that has a `model`."""
    yield Edge(SNAPSHOT.name, snapshot, OF, table, "")
    if model:
        yield Edge(SNAPSHOT.name, snapshot, PART_OF, model, table)


def column_edges(table: str, field: str, column: str, container: Ref) -> Iterator[Edge]:
    """What keeps a column of one snapshot in being."""
    yield Edge(COLUMN.name, column, OF, table, field)
    yield Edge(COLUMN.name, column, PART_OF, *container)
    yield Edge(COLUMN.name, column, PART_OF, COLUMN.name, f"{table}#{field}")


class Write(NamedTuple):
    moment: Entry
    model: str | None
    """That of the table or folder. A file has none here: its writes are only put in order."""
    overwrite: bool
    fields: list[str]


class Tables:
    """The histories of tables, within one revision. Call `settle` before it commits."""

    def __init__(self, revision: Revision) -> None:
        self._revision, self._notes = revision, revision.notes
        self._unlinked: set[tuple[str, str]] = set()
        self.outdated: set[str] = set()
        """The runs whose reads may now be of another snapshot."""

    def writes(self, table: str, field: str = "") -> Index:
        return Index(self._notes, "writes", table, field)

    def reads(self, table: str, field: str = "") -> Index:
        return Index(self._notes, "reads", table, field)

    def write_of(self, table: str, run: str) -> Write | None:
        noted = self._notes.get("write", table, run)
        return Write(*noted) if noted else None

    def introduce(self, table: str, model: str = TABLE.name) -> None:
        if not self._notes.get("held", owner := f"{model} {table}"):
            self._revision.ensure(model, table)
            self._revision.hold(owner, snapshot_edges(table, snapshot_id(table, None), model))

    def introduce_fields(self, table: str, model: str | None, fields: Iterable[str]) -> None:
        known = self._notes.get("fields", table, model or "") or []
        if new := sorted(set(fields).difference(known)):
            self._notes.put(known + new, "fields", table, model or "")
        for field in new:
            self._revision.ensure(COLUMN.name, f"{table}#{field}", part_of=[(model, table)] if model else [])

    def place(self, table: str, run: str, write: Write | None) -> list[Entry]:
        """Says how the run wrote the table, or that it did not. Returns the moments at which the history changed."""
        if (old := self.write_of(table, run)) == write:
            return []
        self._notes.put(write, "write", table, run)
        self._unlinked.add((table, run))
        if old:
            for index in self._indexes(table, old):
                index.discard(old.moment)
        if write:
            for index in self._indexes(table, write):
                index.add(write.moment)
        for each in filter(None, (old, write)):
            self._disturb(table, each)
        return [each.moment for each in (old, write) if each]

    def column_at(self, table: str, field: str, moment: Entry) -> tuple[str, Iterable[Edge]]:
        """The id of the column that was current then, and what its reader must hold."""
        cut = self._overwrites(table).before(moment)
        snapshot = snapshot_id(table, max(cut or [], self.writes(table, field).before(moment) or []))
        column = f"{snapshot}#{field}"
        return column, column_edges(table, field, column, (SNAPSHOT.name, snapshot, 0))

    def settle(self) -> bool:
        """Joins each snapshot whose place has changed to the one before. Returns whether any runs are outdated."""
        for table, run in sorted(self._unlinked):
            write = self.write_of(table, run)
            self._revision.hold(f"write {table}@{run}", self._links(table, write) if write and write.model else ())
        self._unlinked.clear()
        self.postpone(self.outdated)
        return bool(self._notes.get("outdated"))

    def postpone(self, runs: Iterable[str]) -> None:
        """Leaves runs for a later revision to look at again. The list commits with this one, so a crash loses none."""
        if more := set(runs):
            self._notes.put(sorted(more.union(self._notes.get("outdated") or ())), "outdated")

    def take_outdated(self, most: int) -> list[str]:
        """Some of the runs that earlier revisions have left to be looked at again."""
        if waiting := self._notes.get("outdated") or []:
            self._notes.put(waiting[most:], "outdated")
        return waiting[:most]

    def _links(self, table: str, write: Write) -> Iterator[Edge]:
        snapshot = snapshot_id(table, write.moment)
        yield from snapshot_edges(table, snapshot, write.model)
        if not write.overwrite:
            previous = snapshot_id(table, self.writes(table).before(write.moment))
            yield Edge(SNAPSHOT.name, snapshot, DERIVED_FROM, SNAPSHOT.name, previous)
        for field in write.fields:
            yield from column_edges(table, field, column := f"{snapshot}#{field}", (SNAPSHOT.name, snapshot, 0))
            if not write.overwrite:
                previous, held = self.column_at(table, field, write.moment)
                yield from held
                yield Edge(COLUMN.name, column, DERIVED_FROM, COLUMN.name, previous)

    def _disturb(self, table: str, write: Write) -> None:
        """Notes what followed a write that has come or gone, as far as the next write that hides it."""
        fields = self._notes.get("fields", table, write.model or "") or [] if write.overwrite else write.fields
        cut = self._overwrites(table).after(write.moment)
        for field in ["", *(fields if write.model else ())]:
            end = min(filter(None, (cut, self.writes(table, field).after(write.moment))), default=None)
            self.outdated.update(map(run_of, self.reads(table, field).between(write.moment, end)))
            if end:
                self._unlinked.add((table, run_of(end)))

    def _indexes(self, table: str, write: Write) -> list[Index]:
        indexes = [self.writes(table, field) for field in ("", *write.fields)]
        return [*indexes, self._overwrites(table)] if write.overwrite else indexes

    def _overwrites(self, table: str) -> Index:
        return Index(self._notes, "overwrites", table)


@contextlib.contextmanager
def _tables(ad: Client, table: str) -> Iterator[Tables]:
    check_text(table, "A table's id", limits.ID_LENGTH)
    known = ad.models()
    if missing := [model for model in MODELS if model.name not in known]:
        ad.register(*missing)
    with revising(ad) as revision:
        tables = Tables(revision)
        tables.introduce(table)
        yield tables
        tables.settle()

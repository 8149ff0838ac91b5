"""From accounts to items and edges, within one revision.

First every run that is concerned takes its place in the histories of its data sets. Only then are edges drawn, so each
is drawn from all that is known.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from activedata.adapters.files.locations import Locations
from activedata.adapters.openlineage.accounts import DATASET, PLACES, Account, Told
from activedata.adapters.openlineage.files import Content
from activedata.adapters.openlineage.naming import Data
from activedata.adapters.openlineage.storage import Storage
from activedata.adapters.provenance.model import COLUMN, COMPLETED, FOLDER, JOB, RUN, TABLE
from activedata.adapters.provenance.notes import Entry, Index
from activedata.adapters.provenance.revision import DERIVED_FROM, PRODUCES, Edge, Revision
from activedata.adapters.provenance.tables import Tables, Write, column_edges, folders_above, reading, run_of, writing
from activedata.net.model import CREATED
from activedata.net.times import moment

_TRANSITIONS = dict(zip(PLACES, ("", "start", "complete", "abort", "fail"), strict=True))
_REVISITED = 200
"""How many earlier runs one revision looks at again. Late news may concern any number, and the rest wait their turn."""


class Graph:
    def __init__(self, revision: Revision, locations: Locations) -> None:
        self._revision, self._notes = revision, revision.notes
        self._tables = Tables(revision)
        self._storage = Storage(revision, self._tables, locations)
        self._accounts: dict[tuple[str, str], Account] = {}

    def writes(self, news: Iterable[Told]) -> Iterator[tuple[str, int, int]]:
        """Each path that those runs prove to have written, with when they began and ended. It reads no item."""
        runs: dict[str, Account] = {}
        for kind, id, told in news:
            if kind == RUN.name:
                runs[id] = runs.get(id, self._account(kind, id)) | told
        for account in runs.values():
            paths = (each.id for each in account.produced if each.is_stored)
            yield from ((id, account.began, account.times[COMPLETED][1]) for id in paths)

    def revise(self, news: Iterable[Told]) -> bool:
        """Returns whether runs are left to be looked at again, by another revision."""
        subjects = dict.fromkeys((RUN.name, id) for id in self._tables.take_outdated(_REVISITED))
        for told in news:
            subjects.update(dict.fromkeys(self._merge(*told)))
        runs = [id for kind, id in subjects if kind == RUN.name]
        self._revision.fetch((RUN.name, id) for id in runs)
        self._introduce([self._account(*subject) for subject in subjects])
        for kind, id in subjects:
            if kind == RUN.name:
                self._place(id, self._account(kind, id))
            elif kind != DATASET:
                self._revision.ensure(kind, id, self._account(kind, id).known)
        runs += itertools.islice(sorted(self._tables.outdated.difference(runs)), _REVISITED)
        self._tables.outdated.difference_update(runs)
        for id in runs:
            self._revision.hold(f"{RUN.name} {id}", self._edges(id, self._account(RUN.name, id)))
        return self._tables.settle()

    def _account(self, kind: str, id: str) -> Account:
        if (kind, id) not in self._accounts:
            self._accounts[kind, id] = msgspec.convert(self._notes.get("account", kind, id) or {}, Account)
        return self._accounts[kind, id]

    def _merge(self, kind: str, id: str, news: Account) -> Iterator[tuple[str, str]]:
        """Yields the subject, and each run around it that learns something from this."""
        yield kind, id
        queue = [(id, news)]
        for id, news in queue:  # it grows as it is read
            known = self._account(kind, id)
            if (merged := known | news) != known:
                self._accounts[kind, id] = merged
                self._notes.put(msgspec.to_builtins(merged), "account", kind, id)
                yield kind, id
                answer = Account(delegated=merged.answered)
                queue += [(parent, answer) for model, parent in sorted(merged.containers) if model == RUN.name]

    def _introduce(self, accounts: list[Account]) -> None:
        """What is named exists from then on, whatever becomes of the run."""
        fields: dict[Data, set[str]] = {}
        for data, field in sorted(pair for account in accounts for pair in account.fields):
            fields.setdefault(data, set()).add(field)
        for data in fields:
            if data.is_stored:
                self._storage.introduce(data)
            elif data.kind == "table":
                self._tables.introduce(data.id)
            else:
                self._revision.ensure(TABLE.name, data.id)
        for data, names in fields.items():
            self._tables.introduce_fields(data.id, self._model(data), names - {""})
        for account in accounts:
            for data in account.inputs | (account.outputs if COMPLETED in account.times else set()):
                if data.is_stored:
                    self._storage.vouch(data)
            for member, container in account.members:
                self._revision.ensure(TABLE.name, container)
                self._revision.ensure(TABLE.name, member, part_of=[(TABLE.name, container)])

    def _model(self, data: Data) -> str | None:
        """The model that holds its snapshots. A file has none."""
        if data.is_stored:
            return FOLDER.name if self._storage.is_folder(data.id) else None
        return TABLE.name if data.kind == "table" else None

    def _place(self, id: str, account: Account) -> None:
        self._describe(id, account)
        produced = {data.id for data in account.produced}
        for data in sorted(each for each in account.outputs if each.kind != "item"):
            write = None
            if data.id in produced:
                fields = sorted({field for output, field, _, _ in account.flows if output.id == data.id})
                write = Write(_written(id, account), self._model(data), data.id in account.overwritten, fields)
            for changed in self._tables.place(data.id, id, write):
                if data.is_stored:
                    self._storage.note_write(data.id, changed)
        reads = list(self._reads(id, account))
        before = [tuple(each) for each in self._notes.get("read", id) or ()]
        if reads != before:
            self._notes.put(reads, "read", id)
            for dataset, field, when in before:
                self._readers(dataset, field).discard(when)
            for dataset, field, when in reads:
                self._readers(dataset, field).add(when)
            for data in account.inputs:
                if data.is_stored:
                    self._storage.note_read(data.id, _read(id, account, data))

    def _reads(self, id: str, account: Account) -> Iterator[tuple[str, str | None, Entry]]:
        """A data set, the column or "" for all of it or None for something within it, and when."""
        for data, field in sorted({each[2:] for each in account.flows} | {(each, "") for each in account.inputs}):
            when = _read(id, account, data)
            if not field or self._model(data):
                yield data.id, field, when
            if not field and data.is_stored:
                yield from ((folder, None, when) for folder in folders_above(data.id))

    def _readers(self, dataset: str, field: str | None) -> Index:
        return self._storage.readers_within(dataset) if field is None else self._tables.reads(dataset, field)

    def _describe(self, id: str, account: Account) -> None:
        item = self._revision.item(RUN.name, id)
        if not account.times and item and item.places != (CREATED,):
            return  # another adapter records it, and only its children send events
        facts: dict[str, Any] = account.known
        if account.times:
            facts["started"] = moment(account.began).isoformat()
        if account.ended is not None:
            facts["ended"] = moment(account.ended).isoformat()
        self._revision.ensure(RUN.name, id, facts, account.containers)
        for model, container in account.containers:
            if model == JOB.name:
                self._revision.ensure(model, container)
        reached = [PLACES.index(place) if place in PLACES else len(PLACES) for place in (item.places if item else ())]
        if PLACES.index(account.place) > max(reached, default=0):
            at = moment(account.began if account.ended is None else account.ended)
            self._revision.fire(RUN.name, id, _TRANSITIONS[account.place], at)

    def _edges(self, id: str, account: Account) -> Iterator[Edge]:
        read = {data: self._contents(data, _read(id, account, data)) for data in account.inputs}
        written = {data: self._products(data, _written(id, account)) for data in account.produced}
        for kind, contents in ((DERIVED_FROM, read), (PRODUCES, written)):
            for content in itertools.chain(*contents.values()):
                yield from content.held
                yield Edge(RUN.name, id, kind, *content.ref)
        origins: dict[tuple[Data, str], list[str]] = {}
        for output, field, source, source_field in account.flows:
            if output in written:
                if (source, source_field) not in origins:
                    found = list(self._columns(source, source_field, read.get(source, []), _read(id, account, source)))
                    origins[source, source_field] = [column for column, _ in found]
                    yield from itertools.chain(*(held for _, held in found))
                column, held = _column(written[output][0], field)
                if not self._model(output):
                    yield from held
                for origin in set(origins[source, source_field]) - {column}:
                    yield Edge(COLUMN.name, column, DERIVED_FROM, COLUMN.name, origin)

    def _contents(self, data: Data, when: Entry) -> list[Content]:
        if data.is_stored:
            return self._storage.read(data, when)
        return [_whole(data) if data.kind == "item" else Content.of_table(data.id, self._last_write(data, when))]

    def _last_write(self, data: Data, when: Entry) -> Entry | None:
        return self._tables.writes(data.id).before(when)

    def _products(self, data: Data, when: Entry) -> list[Content]:
        if data.is_stored:
            return self._storage.written(data, when)
        return [_whole(data) if data.kind == "item" else Content.of_table(data.id, when)]

    def _columns(
        self, data: Data, field: str, read: list[Content], when: Entry
    ) -> Iterator[tuple[str, Iterable[Edge]]]:
        """The data set's own column, and that of anything within or around it whose writer gave one of the name."""
        yield self._tables.column_at(data.id, field, when) if self._model(data) else _column(read[0], field)
        for content in read:
            if content.dataset != data.id and content.write:
                write = self._tables.write_of(content.dataset, run_of(content.write))
                if write and field in write.fields:
                    yield f"{content.label}#{field}", ()


def _read(id: str, account: Account, data: Data) -> Entry:
    """A run that takes no time reads before it writes, wherever the two may meet."""
    meets = (f"{each.id}/".startswith(f"{data.id}/") or data.id.startswith(f"{each.id}/") for each in account.produced)
    return reading(id, account.began, also_writes=account.ended == account.began and any(meets))


def _written(id: str, account: Account) -> Entry:
    return writing(id, account.began, account.times[COMPLETED][1])


def _whole(data: Data) -> Content:
    return Content((TABLE.name, data.id, 0), data.id, data.id + "@")


def _column(content: Content, field: str) -> tuple[str, Iterable[Edge]]:
    column = f"{content.label}#{field}"
    return column, column_edges(content.dataset, field, column, content.ref)

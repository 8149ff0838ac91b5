"""All that has been heard of one run, job or data set.

Each event is an account, and accounts merge. Merging is commutative, associative and idempotent, since it takes only
unions, minimums and maximums. That is why order and repetition cannot matter.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import msgspec

from activedata import InvalidInput
from activedata.adapters.files.locations import Locations
from activedata.adapters.openlineage import naming, schema
from activedata.adapters.openlineage.description import describe
from activedata.adapters.openlineage.naming import Data
from activedata.adapters.provenance.model import ABORTED, COMPLETED, FAILED, FOLDER, JOB, RUN, RUNNING, TABLE
from activedata.adapters.provenance.tables import INITIAL
from activedata.errors import quote, suggest
from activedata.net.model import CREATED
from activedata.net.text import check_text

PLACES = (CREATED, RUNNING, COMPLETED, ABORTED, FAILED)
"""Each outranks those before it, so that a failure stands whatever else is said, and whenever."""
DATASET = "dataset"

_PLACE_OF = dict(zip(("OTHER", "RUNNING", "COMPLETE", "ABORT", "FAIL"), PLACES, strict=True)) | {"START": RUNNING}
_OVERWRITES = ("CREATE", "OVERWRITE", "TRUNCATE", "DROP")
_HEARSAY = -(2**62)
"""The time of what a child says of its parent, so that the parent's own word prevails."""
_LISTED_BYTES = 8_000


class Account(msgspec.Struct, frozen=True, omit_defaults=True):
    times: dict[str, tuple[int, int]] = {}
    """The first and the last time at which each place was reported."""
    facts: dict[str, tuple[int, str]] = {}
    """The latest of each, with its time, as JSON."""
    containers: frozenset[tuple[str, str]] = frozenset()
    inputs: frozenset[Data] = frozenset()
    outputs: frozenset[Data] = frozenset()
    overwritten: frozenset[str] = frozenset()
    delegated: frozenset[str] = frozenset()
    """The outputs that runs within this one have answered for, by succeeding or by failing."""
    fields: frozenset[tuple[Data, str]] = frozenset()
    """Every data set that was named, with "" and with each of its columns."""
    flows: frozenset[tuple[Data, str, Data, str]] = frozenset()
    """A column of an output, and one of an input that it depends on."""
    members: frozenset[tuple[str, str]] = frozenset()
    """An exported item, and one that it is part of."""

    def __or__(self, other: Account) -> Account:
        times = self.times | other.times
        for place in self.times.keys() & other.times.keys():
            both = self.times[place] + other.times[place]
            times[place] = min(both), max(both)
        facts = self.facts | {name: max(fact, self.facts.get(name, fact)) for name, fact in other.facts.items()}
        return Account(times, facts, *(getattr(self, name) | getattr(other, name) for name in _SETS))

    @property
    def place(self) -> str:
        return max(self.times, key=PLACES.index, default=CREATED)

    @property
    def began(self) -> int:
        """It is taken to have read its inputs then, since many events name them only at the end."""
        return min(first for first, _ in self.times.values())

    @property
    def ended(self) -> int | None:
        return None if self.place in (CREATED, RUNNING) else self.times[self.place][1]

    @property
    def produced(self) -> list[Data]:
        return sorted(each for each in self.outputs if self.place == COMPLETED and each.id not in self.delegated)

    @property
    def answered(self) -> frozenset[str]:
        """What no run around this one may claim to have produced."""
        return self.delegated | {each.id for each in self.outputs if self.ended is not None}

    @property
    def known(self) -> dict[str, Any]:
        return {name: json.loads(text) for name, (_, text) in self.facts.items()}


_SETS = Account.__struct_fields__[2:]
Told = tuple[str, str, Account]
"""A kind of subject, its id, and an account of it."""


def hear(document: object, locations: Locations) -> list[Told]:
    """What one event tells, first of its own subject. Raises `InvalidInput`."""
    event = schema.parse(document)
    time, account = event.time, _of_data(event, locations)
    if event.job is None:
        return [(DATASET, min(account.fields)[0].id, account)]
    job, facts = naming.qualified(event.job), describe(event)
    if event.run is None:
        facts |= {"inputs": _listed(account.inputs), "outputs": _listed(account.outputs)}
        return [(JOB.name, job, Account(facts=_dated(facts, time), fields=account.fields))]
    if (place := _PLACE_OF.get(kind := (event.event_type or "OTHER").upper())) is None:
        raise InvalidInput(f"There is no eventType {quote(kind)}.{suggest(kind, _PLACE_OF)}")
    id, containers, others = _run_id(event.run), {(JOB.name, job)}, []
    if (parent := event.parent) and _run_id(parent.run) != id:
        its_job = naming.qualified(parent.job)
        containers.add((RUN.name, parent.run.run_id))
        hearsay = Account(facts=_dated({"job": its_job}, _HEARSAY))
        others.append((RUN.name, parent.run.run_id, hearsay))
    own = Account({place: (time, time)}, _dated(facts | {"job": job}, time), frozenset(containers))
    return [(RUN.name, id, own | account), *others]


def _run_id(run: schema.RunId) -> str:
    if run.run_id == INITIAL:
        raise InvalidInput(f"runId should be a UUID, and cannot be {quote(INITIAL)}.")
    return check_text(run.run_id, "runId")


def _dated(facts: dict[str, Any], time: int) -> dict[str, tuple[int, str]]:
    return {name: (time, json.dumps(value, sort_keys=True)) for name, value in facts.items()}


def _listed(datasets: frozenset[Data]) -> list[str]:
    """As many of their ids as a fact has room for."""
    ids, room = sorted({f"{each.id}/{each.pattern}" if each.pattern else each.id for each in datasets}), _LISTED_BYTES
    return [id for id in ids if (room := room - len(id.encode())) >= 0]


def _of_data(event: schema.Event, locations: Locations) -> Account:
    inputs: dict[tuple[str, str], list[Data]] = {}
    outputs, overwritten, fields = set[Data](), set[str](), set[tuple[Data, str]]()
    flows, members = set[tuple[Data, str, Data, str]](), set[tuple[str, str]]()

    def declared(dataset: schema.Dataset, written: bool) -> list[Data]:
        names, facets = list(_names(dataset, locations, written)), dataset.facets or schema.DatasetFacets()
        columns = [each.name for each in (facets.schema and facets.schema.fields) or () if each.name]
        fields.update((data, name and naming.checked(name, "A column")) for data in names for name in ("", *columns))
        for each in (facets.activedata and facets.activedata.part_of) or ():
            if (
                names[0].kind == (container := naming.identify(each, locations)).kind == "item"
                and container != names[0]
            ):
                members.add((names[0].id, container.id))
        return names

    def source(field: schema.InputField) -> list[Data]:
        """Column lineage may name a data set that the inputs leave out. It was read all the same."""
        if (key := (field.namespace, field.name)) not in inputs:
            names = declared(schema.Dataset(*key), False)
            if field.activedata_listed and names[0].kind == "folder":
                return names
            inputs[key] = names
        return inputs[key]

    if event.dataset:
        declared(event.dataset, False)
    for dataset in event.inputs or ():
        inputs.setdefault((dataset.namespace, dataset.name), []).extend(declared(dataset, False))
    for dataset in event.outputs or ():
        names, facets = declared(dataset, True), dataset.facets or schema.DatasetFacets()
        outputs.update(names)
        if facets.lifecycle_state_change and facets.lifecycle_state_change.lifecycle_state_change in _OVERWRITES:
            overwritten.update(each.id for each in names)
        lineage = facets.column_lineage or schema.ColumnLineage()
        for name, origins in (lineage.fields or {}).items():
            fields.update((each, naming.checked(name, "A column")) for each in names)
            for origin in (*(origins.input_fields or ()), *(lineage.dataset or ())):
                fields.update((read, naming.checked(origin.field, "A column")) for read in source(origin))
                flows.update((each, name, read, origin.field) for each in names for read in source(origin))
    return Account(
        inputs=frozenset(data for names in inputs.values() for data in names),
        outputs=frozenset(outputs),
        overwritten=frozenset(overwritten),
        fields=frozenset(fields),
        flows=frozenset(flows),
        members=frozenset(members),
    )


def _names(dataset: schema.Dataset, locations: Locations, written: bool) -> Iterator[Data]:
    """Whoever touches a data set touches each of its symlinks, so the order in which they are learnt is no matter."""
    facets = dataset.facets or schema.DatasetFacets()
    links = (facets.symlinks and facets.symlinks.identifiers) or []
    own = naming.identify(dataset, locations, facets.activedata.model if facets.activedata else None, written=written)
    if own.kind == "folder" and facets.activedata and facets.activedata.listed and not written:
        own = own._replace(pattern=naming.NOTHING)
    is_a_tables = own.kind == "path" and any(link.type == "TABLE" for link in links)
    yield own._replace(kind="folder") if is_a_tables else own
    for link in links:
        model = {"TABLE": TABLE.name, "LOCATION": FOLDER.name}.get(link.type or "")
        if (other := naming.identify(link, locations, model, written=written)).id != own.id:
            yield other

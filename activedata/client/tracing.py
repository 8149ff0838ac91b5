"""Provenance: what an item came from, and what came of it.

Content flows along derivations and copies. It also passes between items that overlap, which are those that have a part
in common: whoever read a table has read its rows, and some of each column. So a trace goes down into the parts of what
it has reached, then up into their containers, and on from there. It never goes down again from a container, since
siblings have nothing in common.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import attrs

from activedata.client.reading import ref
from activedata.client.session import Session
from activedata.client.values import Item, ItemRef, VersionRef, as_item
from activedata.errors import InvalidInput, quote, suggest
from activedata.net import facts, notation
from activedata.net.dealing import is_terminated, tags_of
from activedata.net.text import check_count, check_list
from activedata.service.commands import check_ref
from activedata.service.neighbours import NODES, Node, Page, Way
from activedata.service.queries import PAGE
from activedata.service.service import Service
from activedata.store.records import Version

Direction = Literal["up", "down"]

PART, CONTAINER = "part", "container"
_ALONG_LINKS = {-1: "original", 0: "same", 1: "copy"}
_FLOWS = {"up": ("source", "producer", "original", "same"), "down": ("derived", "product", "copy", "same")}
_WAYS: dict[str, tuple[Way, ...]] = {
    **{way: (way,) for way in ("source", "producer", "derived", "product", "part", "container")},
    **dict.fromkeys(_ALONG_LINKS.values(), ("older", "younger")),
}


class Relation(NamedTuple):
    """`other` is that to `ref`: its "source", for instance."""

    ref: VersionRef
    relation: str
    other: VersionRef


@attrs.define(eq=False, repr=False, weakref_slot=False)
class Step:
    """An item that a trace has reached."""

    ref: VersionRef
    depth: int
    """How many derivations and copies lie between it and the start. A process and what it made count as one."""
    relation: str
    """What it is to `via`. The start has none."""
    via: Step | None
    """The step before. It may be the start, or a part or container that the trace only passed through."""
    certain: bool
    """False if the way leads through a record about something larger or smaller, so that it only may depend."""
    process: bool
    _state: Version

    def __repr__(self) -> str:
        return (
            f"<Step {self.ref} at depth {self.depth}, {self.relation or 'the start'}{', maybe' * (not self.certain)}>"
        )

    @property
    def item(self) -> Item | None:
        """As it was when the trace reached it. None if edges name it and it has not been published yet."""
        return as_item(self._state) if self._state.key else None

    @property
    def live(self) -> bool:
        return bool(self._state.tokens) and not (self._state.superseded or is_terminated(self._state.tokens))

    @property
    def tags(self) -> frozenset[str]:
        return frozenset(() if self._state.superseded else tags_of(self._state.tokens))

    @property
    def part_of(self) -> tuple[VersionRef, ...]:
        return self._state.parents


class Tracing:
    """Each page shows the moment at which it is fetched, and publishers go on between pages."""

    _session: Session

    def lineage(
        self,
        model: str,
        id: str,
        direction: Direction,
        *,
        version: int | None = None,
        depth: int | None = None,
        certain: bool = False,
        containers: bool = False,
    ) -> Iterator[Step]:
        """What the item came from ("up") or what came of it ("down"), each once, fetched as it is read.

        The certain steps come first, nearest first, and with `certain` they are all. `containers` adds whatever holds
        something that was reached. Raises `UnknownItem` unless the item exists or an edge names it.
        """
        if direction not in _FLOWS:
            raise InvalidInput(f'direction must be "up" or "down", not {quote(direction)}.')
        service, wanted = self._session.service, ref(model, id, version)
        [start] = _versions(service, [wanted])
        if not (start.key or next(_adjacent(service, [start], ("derived", "producer", PART)), None)):
            service.item(wanted)  # raises, with the cause
        processes = {name for name, text in service.models() if notation.is_process(text)}
        walk = _Walk(service, _FLOWS[direction], processes, None if depth is None else check_count(depth, "depth"))
        return walk.steps(start, bool(certain), bool(containers))

    def related(self, refs: Iterable[ItemRef], *relations: str) -> Iterator[Relation]:
        """What lies one edge or link away from each of many items, in no order. By default, in every relation.

        A `source` is what it was `derived_from`, and `derived` the reverse. A `product` is what it `produces`, and
        `producer` the reverse. The others are `container` and `part`, `original` and `copy`, and `same`.
        """
        for name in relations:
            if name not in _WAYS:
                raise InvalidInput(f"There is no relation {quote(name)}.{suggest(name, _WAYS)}")
        service = self._session.service
        wanted = [check_ref(each, "each item of refs") for each in check_list(refs, "refs")]
        near = list({each.ref: each for each in _versions(service, wanted)}.values())
        found = _adjacent(service, near, relations or tuple(_WAYS))
        return (Relation(near[index].ref, relation, far.ref) for index, relation, far in found)


class _Agenda:
    """The steps from which one kind of move has yet to be made, by depth."""

    def __init__(self, relations: tuple[str, ...], limited: bool) -> None:
        self.relations = relations
        self.waiting: defaultdict[int, list[Step]] = defaultdict(list)
        self._limited = limited
        self._planned: dict[VersionRef, int] = {}
        self._planned_at_start: set[VersionRef] = set()

    def plan(self, step: Step) -> None:
        """An item is moved from again only if a shorter way to it leaves more of the depth to use."""
        if step.depth == 0:  # apart, because these give no answers, and a cycle may lead back to them
            if step.ref in self._planned_at_start:
                return
            self._planned_at_start.add(step.ref)
        elif (known := self._planned.get(step.ref)) is None or (self._limited and step.depth < known):
            self._planned[step.ref] = step.depth
        else:
            return
        self.waiting[step.depth].append(step)

    def nearest(self) -> list[Step]:
        return self.waiting.pop(min(self.waiting))

    def everything(self) -> list[Step]:
        """No item comes twice: those of the start go by themselves, and a longer way gives place to a shorter."""
        if 0 in self.waiting:
            return self.nearest()
        steps = (step for depth in sorted(self.waiting) for step in self.waiting.pop(depth))
        return [step for step in steps if step.depth == self._planned[step.ref]]


class _Walk:
    def __init__(self, service: Service, flows: tuple[str, ...], processes: set[str], limit: int | None) -> None:
        self._service, self._processes, self._limit = service, processes, limit
        limited = limit is not None
        self._along, self._inward, self._outward = (_Agenda(way, limited) for way in (flows, (PART,), (CONTAINER,)))

    def steps(self, start: Version, certain: bool, containers: bool) -> Iterator[Step]:
        """Certain moves are exhausted before any other is made, so the first way found to an item is its surest."""
        self._plan(Step(start.ref, 0, "", None, True, start.model in self._processes, start))
        inward, outward, along = self._inward, self._outward, self._along
        phases = [[inward], [along], [outward] * (containers or not certain), [inward, outward, along] * (not certain)]
        answered = {start.ref}
        for agendas in phases:
            while agenda := next((each for each in agendas if each.waiting), None):
                for step in self._move(agenda):
                    if step.depth and step.ref not in answered and (containers or step.relation != CONTAINER):
                        answered.add(step.ref)
                        yield step

    def _move(self, agenda: _Agenda) -> Iterator[Step]:
        flows = agenda is self._along
        steps = agenda.nearest() if flows else agenda.everything()
        for index, relation, far in _adjacent(self._service, [step._state for step in steps], agenda.relations):
            via = steps[index]
            if flows:
                depth = via.depth if via.process and via.depth else via.depth + 1
                certain = via.certain and via.relation != CONTAINER
            else:  # a part of the start is the start's, and what holds an answer is one
                depth, certain = via.depth, via.certain and (relation == PART) == (via.depth == 0)
            self._plan(step := Step(far.ref, depth, relation, via, certain, far.model in self._processes, far))
            yield step

    def _plan(self, step: Step) -> None:
        if step.depth != self._limit or step.process:
            self._along.plan(step)
        if step.relation != CONTAINER:
            self._inward.plan(step)
        if step._state.parents:
            self._outward.plan(step)


def _versions(service: Service, refs: list[VersionRef]) -> list[Version]:
    """A version that the store lacks gets a stand-in, since edges may name it all the same."""
    found: list[Version | None] = []
    while len(found) < len(refs):
        found += service.items(refs[len(found) : len(found) + PAGE])
    return [
        version or Version(0, model, id, number or 1, (), (), 0, facts.NONE, 0)
        for (model, id, number), version in zip(refs, found, strict=True)
    ]


def _adjacent(
    service: Service, versions: Sequence[Version], relations: tuple[str, ...]
) -> Iterator[tuple[int, str, Version]]:
    """For each neighbour: the index of the version that it is next to, and what it is to that."""
    every_way = list(dict.fromkeys(way for relation in relations for way in _WAYS[relation]))
    for first in range(0, len(versions), NODES):
        nodes = [Node(each.ref, each.key, each.cycle > 0) for each in versions[first : first + NODES]]
        linked = any(node.linked for node in nodes)
        ways = [way for way in every_way if linked or way in _WAYS]
        for way, opening in zip(ways, service.neighbours(nodes, ways, None), strict=True):
            for skipped, page in _pages(service, nodes, way, opening):
                for near, far, flow in zip(page.near, page.far, page.flows, strict=True):
                    if (relation := way if way in _WAYS else _ALONG_LINKS[flow]) in relations:
                        yield first + skipped + near, relation, far


def _pages(service: Service, nodes: list[Node], way: Way, page: Page) -> Iterator[tuple[int, Page]]:
    """Each page, with how many nodes its question left out."""
    yield (skipped := 0), page
    while (skipped := skipped + page.done) < len(nodes):
        [page] = service.neighbours(nodes[skipped:], [way], page.after)
        yield skipped, page

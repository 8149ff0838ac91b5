"""What the four relations mean, as walks from a set of elements. Each can be walked from either of its sides.

A walk from a set reaches just what the walks from its members do. So one walk finds all the candidates for the far
side, with few statements, and those that then tell the pairs apart run in memory.
"""

from __future__ import annotations

from collections.abc import Callable, Collection

from activedata.net.iql.query import FEEDS, INFLUENCES, UNDER, Relation
from activedata.service.iql.elements import CONTAINERS, DOWN, PARTS, UP, Element, Elements

Set = set[Element]


def reach(graph: Elements, relation: Relation, starts: Collection[Element], forward: bool) -> Set:
    """What can stand on the relation's right if one of `starts` is on its left, or the reverse unless `forward`."""
    if relation.name == UNDER:
        return closure(graph, starts, CONTAINERS if forward else PARTS)
    if relation.name == INFLUENCES:
        ends = _chains(graph, _Overlap(graph)(starts), forward, relation.limit, _Overlap(graph))
        return _Overlap(graph)(ends)
    flow = DOWN if forward else UP
    if forward == (relation.name == FEEDS):  # from the data
        processes = filter(graph.is_process, graph.step(closure(graph, starts, CONTAINERS), flow))
        return closure(graph, set(processes), CONTAINERS)
    processes = filter(graph.is_process, closure(graph, starts, PARTS))
    return closure(graph, graph.step(set(processes), flow), PARTS)


def reach_for_certain(graph: Elements, relation: Relation, starts: Collection[Element], forward: bool) -> Set:
    """For `influences`: by an unbroken chain, from a part of the one side to a part of the other."""
    ends = _chains(graph, closure(graph, starts, PARTS), forward, relation.limit, set)
    return closure(graph, ends, CONTAINERS)


def closure(graph: Elements, starts: Collection[Element], direction: str, seen: Set | None = None) -> Set:
    """The starts, and all that any number of steps lead to. It leaves out what is in `seen`, and adds to that."""
    seen = set() if seen is None else seen
    found: Set = set()
    fresh = set(starts) - seen
    while fresh:
        found |= fresh
        seen |= fresh
        fresh = graph.step(fresh, direction) - seen
    return found


class _Overlap:
    """Gives what has a part in common with some elements, apart from what it has given before."""

    def __init__(self, graph: Elements) -> None:
        self._graph = graph
        self._parts: Set = set()
        self._given: Set = set()

    def __call__(self, elements: Collection[Element]) -> Set:
        return closure(self._graph, closure(self._graph, elements, PARTS, self._parts), CONTAINERS, self._given)


def _chains(graph: Elements, starts: Set, forward: bool, limit: int | None, joined: Callable[[Set], Set]) -> Set:
    """The far ends of the chains of flows that begin at `starts`, shortest first. `joined` bridges two flows.

    After the first, a flow adds to a chain's length unless it comes out of a process. Going forward that is known only
    once the gap is bridged, and going backward before.
    """
    flow = DOWN if forward else UP
    early, late = (joined, set) if forward else (set, joined)
    ends: Set = set()
    length = 0
    while starts and length != limit:
        length += 1
        fresh, longer = graph.step(starts, flow) - ends, set()
        while fresh:
            ends |= fresh
            sources = early(fresh)
            free = sources if limit is None else set(filter(graph.is_process, sources))
            longer |= sources - free
            fresh = graph.step(late(free), flow) - ends
        starts = late(longer) if length != limit else set()
    return ends

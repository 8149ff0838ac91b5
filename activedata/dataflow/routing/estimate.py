"""What routing would gain on a recorded stream, played through the sketches and the planner of a live one."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import attrs

from activedata.dataflow.routing.planner import MOVE_COST, Request
from activedata.dataflow.routing.process import PlannerProcess
from activedata.dataflow.routing.sketch import CAPACITY, MOST_CAPACITY, Tally
from activedata.dataflow.routing.tables import Tables, hashed, label_of
from activedata.dataflow.routing.traffic import Quality
from activedata.net.text import check_count

MOST_SERVERS = 256

_FIRST, _SECOND = "first", "second"


@attrs.frozen
class Period:
    """Both qualities are counted exactly, row by row. `moves` is the keys that changed task just before it."""

    rows: int
    routed: Quality
    hashing: Quality
    moves: int


def estimate(
    pairs: Iterable[tuple[object, object]],
    *,
    servers: int,
    every: int,
    capacity: int = CAPACITY,
    move_cost: float = MOVE_COST,
) -> Iterator[Period]:
    """Each period of `every` pairs, routed only by those before it. So the first is hashed, and the last may be short.

    It stands for two keyed operators, each with one task on each server. Memory does not grow with the stream.
    """
    check_count(servers, "servers", 1, MOST_SERVERS)
    check_count(every, "every")
    check_count(capacity, "capacity", 2, MOST_CAPACITY)
    layout = {operator: [str(server) for server in range(servers)] for operator in (_FIRST, _SECOND)}
    tallies = {operator: [Tally(operator, capacity) for _ in range(servers)] for operator in layout}
    tables, rest = Tables(), iter(pairs)
    with contextlib.closing(PlannerProcess()) as planner:
        for number, opening in enumerate(rest):
            moves = 0
            if number:
                samples = [tally.take() for tasks in tallies.values() for tally in tasks]
                verdict = planner.decide(Request(samples, layout, tables, move_cost))
                if verdict.tables is not None:
                    tables, moves = verdict.tables, verdict.moves
            routed, hashing = _Score(servers), _Score(servers)
            for first, second in chain([opening], islice(rest, every - 1)):
                a, b = label_of(first), label_of(second)
                sender, receiver = tables.slot(_FIRST, a, servers), tables.slot(_SECOND, b, servers)
                tallies[_FIRST][sender].key(a)
                tallies[_FIRST][sender].pair(a, _SECOND, b)
                tallies[_SECOND][receiver].key(b)
                routed.add(sender, receiver)
                hashing.add(hashed(a, servers), hashed(b, servers))
            yield Period(sum(routed.sent), routed.quality(), hashing.quality(), moves)


class _Score:
    def __init__(self, servers: int) -> None:
        self.sent, self.received, self.local = [0] * servers, [0] * servers, 0

    def add(self, sender: int, receiver: int) -> None:
        self.sent[sender] += 1
        self.received[receiver] += 1
        self.local += sender == receiver

    def quality(self) -> Quality:
        rows = sum(self.sent)
        return Quality(self.local / rows, max(*self.sent, *self.received) * len(self.sent) / rows)

"""Deciding, after each period, whether new tables are worth the move.

Any tables look good on the counts that they were made from, even when the keys have nothing to do with each other.
So a quarter of the period's tuples is kept from the partitioner, and old and new tables are compared on those.
"""

from __future__ import annotations

from math import sqrt
from random import Random

import msgspec

from activedata.dataflow.routing.partition import partition
from activedata.dataflow.routing.sketch import Sample
from activedata.dataflow.routing.tables import Layout, Tables
from activedata.dataflow.routing.traffic import Quality, Traffic

MOVE_COST = 1.0
"""What it costs to move one key's state, in tuples sent between servers, by default."""
PAYBACK = 4
"""The periods in which new tables must save what they cost."""
KEY_MEMORY, PAIR_MEMORY = 0.3, 0.8
"""What a period's counts weigh beside the next one's. A key's load is soon known, and its partners only slowly."""
LEAST_RELIEF = 0.05
"""The fall in imbalance that is worth a move by itself, and the rise that forbids one."""


class Request(msgspec.Struct, frozen=True):
    """A period's samples, and the tables in force."""

    samples: list[Sample]
    layout: Layout
    tables: Tables
    move_cost: float = MOVE_COST


class Verdict(msgspec.Struct, frozen=True):
    """`tables` is None if the present ones should stay. Both qualities are judged on the tuples that were held out."""

    tables: Tables | None
    reason: str
    present: Quality | None = None
    expected: Quality | None = None
    moves: int = 0


class Planner:
    """Remembers earlier periods, with fading weights. The same requests give the same verdicts."""

    def __init__(self) -> None:
        self._past = Traffic()
        self._random = Random(0)

    def decide(self, request: Request) -> Verdict:
        period = Traffic(request.samples)
        if not any(period.processed.values()):
            return Verdict(None, "there were no tuples")
        sent = sum(period.sent.values())
        trial = period.hold_out(self._random)
        period.add(self._past, KEY_MEMORY, PAIR_MEMORY)
        tables = partition(period, request.layout, request.tables, request.move_cost / (PAYBACK * (sent or 1)))
        period.add(trial)
        self._past = period
        return _judge(request, tables, trial, sent)


def _judge(request: Request, tables: Tables, trial: Traffic, sent: float) -> Verdict:
    layout = request.layout
    present, expected = trial.quality(request.tables, layout), trial.quality(tables, layout)
    moves = sum(1 for name, servers in layout.items() for _ in request.tables.moves(tables, name, len(servers)))
    gain, relief = expected.locality - present.locality, present.imbalance - expected.imbalance
    # About two standard errors each: chance alone gives differences that large.
    gain_noise = sqrt(1 / (sum(trial.sent.values()) or 1))
    relief_noise = 2 * max((sqrt(len(layout[name]) / count) for name, count in trial.processed.items()), default=1)
    processed = 4 * max(trial.processed.values(), default=0)  # in the whole period
    least_relief = max(LEAST_RELIEF, relief_noise)
    cost = moves * request.move_cost / PAYBACK

    if not moves:
        worth, reason = False, "no key has a better place"
    elif relief > least_relief and relief * processed + gain * sent > cost:
        worth, reason = True, "the load is more even"
    elif gain <= gain_noise and relief <= least_relief:
        worth, reason = False, "there is no clear gain"
    elif gain * sent <= cost:
        worth, reason = False, "the gain would not pay for the move"
    elif -relief > least_relief:
        worth, reason = False, "the load would be less even"
    else:
        worth, reason = True, "more tuples stay on their server"
    return Verdict(tables if worth else None, reason, present, expected, moves)

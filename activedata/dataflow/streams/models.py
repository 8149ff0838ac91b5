"""The stock models of streams.

Reports come from many processes, in any order. So a task only ever moves tokens that are its own, and whatever depends
on several tasks is an automatic transition, which the service judges on facts and members. `upkeep` fires
`retire` and `lapse`.
"""

from __future__ import annotations

from activedata import Model, Transition
from activedata.net.model import ANY_PLACE, CREATED, TERMINATED

RUNNING, STOPPED = "Running", "Stopped"
EMITTED, PROCESSED, ACKED, FAILED, REPLAYED = "Emitted", "Processed", "Acked", "Failed", "Replayed"
QUARANTINED, REPAIRED, DISCARDED = "Quarantined", "Repaired", "Discarded"
READING = "Reading"
SETTLED = "Settled"
"""An input waits until each of its members has a token here."""
IN_FLIGHT = (EMITTED, PROCESSED, REPLAYED)
HELD = (QUARANTINED, REPAIRED)
"""Where the store may have the only copy of a tuple."""
SPENT = (*IN_FLIGHT, FAILED, SETTLED)
"""Where nothing waits for a tuple's item, so that it may end. An input counts those in flight in its spout."""

TOPOLOGY = Model(
    "topology",
    places=[RUNNING, STOPPED],
    transitions=[
        Transition("start", [CREATED, STOPPED], RUNNING, automatic=True, members={f"stream_task.{RUNNING}": 1}),
        Transition("stop", [CREATED, RUNNING], STOPPED, automatic=True, reached=f"stream_task.{STOPPED}"),
        Transition("retire", STOPPED, TERMINATED),
    ],
    process=True,
)
"""One submission of a topology. Its tasks are its parts."""

TASK = Model(
    "stream_task",
    places=[RUNNING, STOPPED],
    transitions=[
        Transition("start", ANY_PLACE, RUNNING, changes=True),
        Transition("renew", ANY_PLACE, RUNNING, changes=True),
        Transition("count", ANY_PLACE, RUNNING),
        Transition("stop", ANY_PLACE, STOPPED),
        Transition("lapse", RUNNING, STOPPED),
        Transition("retire", STOPPED, TERMINATED),
    ],
    process=True,
)
"""Each `count` has one window's counts as its facts. Each round has a version, so that retention can drop old ones."""

TUPLE = Model(
    "stream_tuple",
    places=[*IN_FLIGHT, ACKED, FAILED, QUARANTINED, REPAIRED, DISCARDED, SETTLED],
    transitions=[
        Transition("emit", CREATED, EMITTED, automatic=True),
        Transition(
            "process",
            [EMITTED, REPLAYED],
            PROCESSED,
            automatic=True,
            where='has("processed") and (not has("attempt") or facts.processed >= facts.attempt)',
        ),
        Transition("ack", [*IN_FLIGHT, FAILED, QUARANTINED, REPAIRED], [ACKED, SETTLED]),
        Transition("fail", list(IN_FLIGHT), FAILED),
        Transition("replay", FAILED, REPLAYED),
        Transition("quarantine", [*IN_FLIGHT, FAILED, REPAIRED], QUARANTINED),
        Transition("repair", QUARANTINED, REPAIRED),
        Transition("resend", REPAIRED, REPAIRED),
        Transition("discard", [QUARANTINED, REPAIRED], [DISCARDED, SETTLED]),
        Transition("retire", list(SPENT), TERMINATED),
    ],
)
"""A tuple from a spout, with all that bolts make of it, over all its deliveries.

One that has been repaired stays on `Repaired` until its outcome is known, so a spout that dies meanwhile loses nothing.
"""

INPUT = Model(
    "stream_input",
    places=[READING, PROCESSED],
    transitions=[
        Transition("read", CREATED, READING),
        Transition("finish", READING, PROCESSED, automatic=True, reached=SETTLED),
        Transition("reopen", PROCESSED, READING, automatic=True, unreached=SETTLED),
        Transition("retire", [READING, PROCESSED], TERMINATED),
    ],
)
"""One version of a file or an item, as a spout reads it. Its members are its shares and its quarantined tuples."""

SHARE = Model(
    "stream_share",
    places=[SETTLED],
    transitions=[Transition("settle", CREATED, SETTLED), Transition("retire", ANY_PLACE, TERMINATED)],
    process=True,
)
"""What one task emits of an input. It is settled when each of those tuples is acked or in quarantine."""

MODELS = (TOPOLOGY, TASK, TUPLE, INPUT, SHARE)

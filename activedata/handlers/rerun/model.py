"""The stock models of a pipeline.

A `result` is one output of one task, and each try at making it is a version, which is derived from what it read and
produces the file. So `start`, made conditional on the version, is how a runner takes a task: of two that race, one is
refused, and one that was given up for dead can no longer `stage` what it made.
"""

from __future__ import annotations

from activedata import Model, Transition
from activedata.net.model import ANY_PLACE, CREATED, TERMINATED

FRESH, STALE, RUNNING, FAILED, ORPHANED = "Fresh", "Stale", "Running", "Failed", "Orphaned"

RESULT = Model(
    "result",
    places=[STALE, RUNNING, FRESH, FAILED, ORPHANED],
    transitions=[
        Transition("outdate", [CREATED, FRESH, ORPHANED], STALE),
        Transition("confirm", STALE, FRESH),
        Transition("start", ANY_PLACE, RUNNING, changes=True),
        Transition("stage", RUNNING, RUNNING),
        Transition("finish", RUNNING, FRESH),
        Transition("abandon", RUNNING, STALE),
        Transition("fail", RUNNING, FAILED),
        Transition("orphan", RUNNING, ORPHANED),
        Transition("withdraw", ANY_PLACE, TERMINATED),
    ],
    process=True,
)
"""`stage` gives the checksum of an output just before it is put in place, so that a crash never makes it a stranger."""

RUNNER = Model("runner", transitions=[Transition("leave", CREATED, TERMINATED)], process=True)
"""A process that is running tasks. It holds a claim on this item, and others take its tasks over once that lapses."""

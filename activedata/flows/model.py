"""The stock model of a block in one run of its flow. The run itself is a `run`, like any other program's."""

from __future__ import annotations

from activedata import Model, Transition
from activedata.net.model import CREATED

RUNNING, FINISHED, REUSED, SKIPPED, FAILED = "Running", "Finished", "Reused", "Skipped", "Failed"

BLOCK = Model(
    "block",
    places=[RUNNING, FINISHED, REUSED, SKIPPED, FAILED],
    transitions=[
        Transition("start", CREATED, RUNNING),
        Transition("finish", RUNNING, FINISHED),
        Transition("fail", [CREATED, RUNNING], FAILED),
        Transition("reuse", CREATED, REUSED),
        Transition("skip", [CREATED, RUNNING], SKIPPED),
    ],
    process=True,
)
"""One is skipped if nothing needs it, or if another fails first."""

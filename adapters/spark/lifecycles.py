"""The stock models of Spark's work: a task is part of a stage, that of its jobs, and a job of its application.

Places have ranks, and a transition leads to its place from every lower one. So a log with a hole still reaches the
outcome, late news corrects a guess such as `Lost`, and old news moves nothing.
"""

from __future__ import annotations

from activedata import Model, Transition
from activedata.net.model import CREATED

SKIPPED, RUNNING, LOST, ENDED = "Skipped", "Running", "Lost", "Ended"
SUCCEEDED, FAILED, KILLED = "Succeeded", "Failed", "Killed"

TRANSITIONS = {
    SKIPPED: "skip",
    RUNNING: "start",
    LOST: "lose",
    ENDED: "end",
    SUCCEEDED: "succeed",
    FAILED: "fail",
    KILLED: "kill",
}
"""The one that leads to each place."""
RANKS = {CREATED: 0, SKIPPED: 1, RUNNING: 2, LOST: 3} | dict.fromkeys((ENDED, SUCCEEDED, FAILED, KILLED), 4)


def _model(name: str, *places: str) -> Model:
    transitions = [
        Transition(TRANSITIONS[place], [each for each in (CREATED, *places) if RANKS[each] < RANKS[place]], place)
        for place in places
    ]
    return Model(name, places=places, transitions=transitions, process=True)


SPARK_APP = _model("spark_app", RUNNING, ENDED)
"""Its end says nothing of how its jobs fared."""
SPARK_JOB = _model("spark_job", RUNNING, LOST, SUCCEEDED, FAILED)
SPARK_STAGE = _model("spark_stage", SKIPPED, RUNNING, LOST, SUCCEEDED, FAILED)
"""One attempt at a stage."""
SPARK_TASK = _model("spark_task", RUNNING, LOST, SUCCEEDED, FAILED, KILLED)
"""One attempt at a task."""

MODELS = (SPARK_APP, SPARK_JOB, SPARK_STAGE, SPARK_TASK)

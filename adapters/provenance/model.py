"""The stock granularities of work and of data. Any other is a model of the user's own, joined by `part_of`.

A run stays live after it has ended, because news of it may come late and it may yet be tagged.
"""

from __future__ import annotations

from activedata import Model, Transition
from activedata.net.model import CREATED

RUNNING, COMPLETED, FAILED, ABORTED = "Running", "Completed", "Failed", "Aborted"
WITHDRAWN = "Withdrawn"
"""Where a snapshot or a column rests, with no edges, once later news has shown that it never was."""
_REVOCABLE = [Transition("withdraw", CREATED, WITHDRAWN), Transition("restore", WITHDRAWN, CREATED)]

JOB = Model("job", process=True)
"""A script or a task as it is defined. Its runs are its parts."""

RUN = Model(
    "run",
    places=[RUNNING, COMPLETED, FAILED, ABORTED],
    transitions=[
        Transition("start", CREATED, RUNNING),
        Transition("complete", [CREATED, RUNNING], COMPLETED),
        Transition("abort", [CREATED, RUNNING, COMPLETED], ABORTED),
        Transition("fail", [CREATED, RUNNING, COMPLETED, ABORTED], FAILED),
    ],
    process=True,
)
"""It is `derived_from` what it read and, only while it is on `Completed`, `produces` what it wrote."""

FOLDER = Model("folder")
TABLE = Model("table")
SNAPSHOT = Model("snapshot", places=[WITHDRAWN], transitions=_REVOCABLE)
"""A table as one run left it."""
COLUMN = Model("column", places=[WITHDRAWN], transitions=_REVOCABLE)
"""`TABLE#NAME` is a column at all times. Its parts, `SNAPSHOT#NAME`, are that column in each snapshot."""

PROVENANCE = Model("provenance")
"""Its one item is claimed by whoever is revising the histories of tables."""

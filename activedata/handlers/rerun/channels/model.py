"""The stock models of a workflow. Each id starts with the workflow's name."""

from __future__ import annotations

from activedata import Model, Transition
from activedata.net.model import CREATED, TERMINATED

RELEASED = "Released"

WORKFLOW = Model(
    "workflow",
    transitions=[Transition("commit", CREATED, CREATED, changes=True, carries=["identity", "channels", "tasks"])],
)
"""Its version counts the workflow's commits, each of which is conditional on it."""

CHANNEL = Model("workflow_channel")
"""`WORKFLOW/CHANNEL`. Its blocks are its parts."""

BLOCK = Model(
    "workflow_block",
    places=[RELEASED],
    transitions=[Transition("release", CREATED, RELEASED), Transition("collect", RELEASED, TERMINATED)],
)
"""`WORKFLOW/CHANNEL/POSITION`, then `.merged` if compaction made it. It is released when no read can need it again."""

TASK = Model("workflow_task", transitions=[Transition("retire", CREATED, TERMINATED)], process=True)
"""`WORKFLOW/TASK`. Its facts hold its cursors, and its runs are its parts."""

RUN = Model(
    "workflow_run",
    places=["Completed", "Failed", "Aborted"],
    transitions=[
        Transition("complete", CREATED, "Completed"),
        Transition("fail", CREATED, "Failed"),
        Transition("abort", CREATED, "Aborted"),
    ],
    process=True,
)
"""`WORKFLOW/TASK/NUMBER`. It is derived from the blocks that it reads and, once complete, produces those it wrote."""

MODELS = (WORKFLOW, CHANNEL, BLOCK, TASK, RUN)

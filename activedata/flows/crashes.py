"""What made a block fail, in the flow's own terms."""

from __future__ import annotations

import copy
import os
import traceback

from activedata import ActiveDataError
from activedata.dataflow import plan
from activedata.dataflow.findings import Suspect
from activedata.dataflow.plan import Operator
from activedata.dataflow.session import Session
from activedata.dataflow.task import SHOWN
from activedata.flows.engines import Binding
from activedata.flows.flow import Block, Flow
from activedata.flows.report import FlowFailed


class Crashes:
    def __init__(self, flow: Flow, job: Session, binding: Binding) -> None:
        self._job, self._binding = job, binding
        self._owners: dict[Operator | None, Block] = {
            operator: block for block, own in flow.operators().items() for operator in own
        }

    def culprits(self) -> list[Suspect]:
        return [*map(self.worded, self._job.culprits)]

    def operator(self, culprit: Suspect) -> Operator | None:
        """As the flow has it."""
        return self._binding.originals.get(int(culprit.name.partition("/")[0]))

    def worded(self, culprit: Suspect) -> Suspect:
        """A FOREACH that only aggregates never builds its groups. It is given a key with running totals instead."""
        operator = self.operator(culprit)
        if operator is None or operator not in self._owners or (block := self._owners[operator]).kind != "FOREACH":
            return culprit
        while operator.is_fused and self._owners[operator.inputs[0]] is block:
            operator = operator.inputs[0]
        if operator.kind != plan.AGGREGATE or operator is self.operator(culprit) or type(culprit.record) is not tuple:
            return culprit
        worded = copy.copy(culprit)
        worded.shown = f"the group {block.outputs['result'].show(culprit.record[0])}"[:SHOWN]
        return worded

    def failure(self, block: Block, error: BaseException) -> tuple[Block, FlowFailed]:
        """With the block to blame, which is that one unless a record crashed another on the way to it."""
        culprit = next((self.worded(each) for each in self._job.culprits if each.mark), None)
        if culprit is not None:
            block, told = self._owners.get(self.operator(culprit), block), str(culprit)
        elif isinstance(error, ActiveDataError):
            told = str(error)
        else:
            told = f"{block.name} at {block.site} failed: {cause(error)}"
        return block, FlowFailed(told, block.name, culprit)


def cause(error: BaseException) -> str:
    """With the last line of the user's own code. Of a task's error on Spark, it is the last line of Python's part."""
    lines = [line for line in str(error).splitlines() if line.strip()]
    if "Traceback (most recent call last):" in str(error):
        start = next(index for index, line in enumerate(lines) if line.endswith("(most recent call last):"))
        return next((line for line in lines[start + 1 :] if not line[0].isspace()), lines[0])
    libraries = ("/activedata/", "/site-packages/", os.path.dirname(os.__file__), "<")
    frames = traceback.extract_tb(error.__traceback__)
    own = [each for each in frames if not any(library in each.filename for library in libraries)]
    where = f" ({os.path.basename(own[-1].filename)}:{own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}".removesuffix(": ") + where

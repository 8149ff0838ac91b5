"""A flow's records under the debugger's tools, with none of its effects."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from activedata import Client, Config, InvalidInput
from activedata.adapters.provenance import Run
from activedata.dataflow.session import Session
from activedata.dataflow.tools import Debuggable
from activedata.flows import engines
from activedata.flows.flow import Flow


class Debugger:
    """`debugger[name]` is the records after a block, or `block.output`, with all the tools of a watched RDD."""

    def __init__(self, flow: Flow, record: Run, job: Session) -> None:
        self.job = job
        self._flow, self._record, self._binding = flow, record, engines.Binding(job)

    def __getitem__(self, name: str) -> Debuggable:
        block, output = self._flow.output(name)
        before = self._flow.upstream(block)
        if impure := next((each for each in before if not each.is_pure or each.writes), None):
            raise InvalidInput(f"That would run {impure.name} at {impure.site}, which is not declared pure.")
        if files := [file for each in before for text in self._flow.texts(each) for file in text.files()]:
            self._record.reads(*files)
        return Debuggable(self.job, self._binding[output.rows.operator])


@contextlib.contextmanager
def debug(ad: Client, flow: Flow, *, engine: Any = "local", config: Config | None = None) -> Iterator[Debugger]:
    """For traces and explanations. It prints and writes nothing."""
    with engines.recorded(ad, flow, engine, config or Config.find(), on_crash="fail", lineage=True) as (record, job):
        yield Debugger(flow, record, job)

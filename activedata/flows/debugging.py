"""A flow's records under the debugger's tools, with none of its effects."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from activedata import ActiveDataError, Client, Config, InvalidInput
from activedata.adapters.provenance import Run
from activedata.dataflow.explanation import Explanation
from activedata.dataflow.findings import Suspect
from activedata.dataflow.local import FAILURES
from activedata.dataflow.plan import OnCrash
from activedata.dataflow.session import Session
from activedata.dataflow.task import shorten
from activedata.dataflow.tools import Debuggable
from activedata.errors import quote
from activedata.flows import engines, inputs
from activedata.flows.crashes import Crashes
from activedata.flows.flow import Flow


class Explained(NamedTuple):
    explanation: Explanation
    outputs: list[str]
    """What it explains, as the flow writes it. It is empty if that is a crash."""
    culprits: list[Suspect]
    """The crashes that it explains."""


class Debugger:
    """`debugger[name]` is the records after a block, or `block.output`, with all the tools of a watched RDD."""

    def __init__(self, flow: Flow, record: Run, job: Session) -> None:
        self.job = job
        self._flow, self._record, self._binding = flow, record, engines.Binding(job)
        self.crashes = Crashes(flow, job, self._binding)

    def __getitem__(self, name: str) -> Debuggable:
        block, output = self._flow.output(name)
        before = self._flow.upstream(block)
        if impure := next((each for each in before if not each.is_pure or each.writes), None):
            raise InvalidInput(f"That would run {impure.name} at {impure.site}, which is not declared pure.")
        for reader, text, made in inputs.texts(self._flow):
            if reader in before and (writer := next(iter(made.values()), None)):
                advice = "".join(f" Ask about {each.name} instead." for each in writer.inputs[:1])
                raise InvalidInput(
                    f"{reader.name} at {reader.site} reads {quote(text.path)}, which {writer.name} at {writer.site} "
                    f"writes, so what is there now may be out of date.{advice}"
                )
        named = (self._binding.files(self._flow, each) for each in before)
        if files := [file for lists in named for each in lists for file in each]:
            self._record.reads(*files)
        return Debuggable(self.job, self._binding[output.rows.operator])

    def explain(self, name: str, text: str) -> Explained:
        """The block's records that contain the text, or else the records that contain it and were skipped on the way.

        Raises `FlowFailed` if a block raises.
        """
        (block, output), records = self._flow.output(name), self[name]
        show = output.show
        try:
            if self.job.queries.origins(records.operator, lambda record: text in show(record), limit=1):
                explanation = records.explain(lambda record: text in show(record))
                return Explained(explanation, [*map(show, explanation.outputs)], [])
            return self._explain_crash(name, text)
        except ActiveDataError:
            raise
        except FAILURES as error:
            raise self.crashes.failure(block, error)[1] from error

    def _explain_crash(self, name: str, text: str) -> Explained:
        """Of the operators that such a record has crashed, it takes the first."""
        found = [each for each in self.job.culprits if text in self.crashes.worded(each).shown]
        if not found or (operator := self.crashes.operator(found[0])) is None:
            raise InvalidInput(f"No record of {name} contains {quote(text)}, so there is nothing to explain.")
        culprits = [each for each in found if self.crashes.operator(each) is operator]
        shown = {each.shown for each in culprits}
        given = Debuggable(self.job, self._binding[operator.inputs[0]])
        explanation = given.explain(lambda record: shorten(record) in shown)
        return Explained(explanation, [], [*map(self.crashes.worded, culprits)])


@contextlib.contextmanager
def debug(
    ad: Client, flow: Flow, *, engine: Any = "local", on_crash: OnCrash = "fail", config: Config | None = None
) -> Iterator[Debugger]:
    """For traces and explanations. It prints and writes nothing."""
    with engines.recorded(ad, flow, engine, config or Config.find(), on_crash=on_crash, lineage=True) as (record, job):
        yield Debugger(flow, record, job)

"""The debugging tools. Those that watch a job as it runs are each a few lines on tag, sniff and observe.

Those that look afterwards run a twin of the plan, or read the origins that its shuffles hold.
"""

from __future__ import annotations

import functools
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from activedata import InvalidInput
from activedata.dataflow import boxes, observers
from activedata.dataflow.dataset import Action, Dataset
from activedata.dataflow.explaining import Search
from activedata.dataflow.explanation import Explanation
from activedata.dataflow.findings import Record, Suspect
from activedata.dataflow.plan import AGENTS, OPAQUE, SOURCE, OnCrash, Operator, twin
from activedata.dataflow.session import Session
from activedata.dataflow.task import shorten
from activedata.net.text import check_count

if TYPE_CHECKING:
    from activedata.dataflow.illustrating import Illustration

Test = Callable[[Any], Any]

_TRACE = "traced"


class Cost(NamedTuple):
    operator: str
    records: int
    seconds: float
    """To compute its output from the sources."""
    added: float
    """Less the same for its inputs."""


class Alerting(Dataset):
    """The tools that need no end of the input, and so work on streams too."""

    def check(self, name: str, test: Test, action: Action = "send") -> Self:
        """A row-level integrity alert, for each record that fails the test."""
        return self.tag(name, lambda record: not test(record)).sniff(name, action)

    def every(self, count: int, tag: str) -> Self:
        """Tags one record in so many of each partition."""
        return self.tag(tag, observers.Metronome(check_count(count, "count")))

    def latency_alerts(self, name: str, factor: float = 100, least: float = 0.05) -> Self:
        """Sends out what took the last operator `factor` times its running mean, and over `least` seconds."""
        self._last("latency_alerts")
        watch = observers.Stopwatch(time.perf_counter)
        return self.tag(watch.start, before=True).tag(name, lambda _: watch.is_slow(factor, least)).sniff(name, "send")


class Debuggable(Alerting):
    job: Session

    def check_table(self, name: str, test: Test, total: Callable[[Any], Any] | None = None) -> Self:
        """A table-level one, if the number of records, or their `total`, fails the test once all have passed."""
        return self.observe(name, functools.partial(observers.Total, total), test)

    def pause(self, when: Test, name: str = "pause") -> Self:
        """A breakpoint, from which a record can be followed operator by operator."""
        return self.tag(name, when).sniff(name, "halt")

    def peek(self, name: str, size: int = 10) -> Self:
        """A uniform sample."""
        return self.observe(name, functools.partial(observers.Sample, check_count(size, "size", most=10_000)))

    def summarize(self, name: str) -> Self:
        return self.observe(name, observers.Summary)

    def heavy_keys(self, name: str, top: int = 10) -> Self:
        """The keys with the most pairs. Put it before a shuffle."""
        return self.observe(name, functools.partial(observers.HeavyKeys, check_count(top, "top", most=1_000)))

    def memory(self, name: str) -> Self:
        return self.observe(name, observers.Memory)

    def golden(self, name: str, reference: Callable[[Any], Any], every: int = 1) -> Self:
        """Sends out each result of the last `map` that differs from the reference's, of one record in `every`."""
        self._last("golden", frozenset({"map"}))
        examiner = observers.Examiner(reference, check_count(every, "every"))
        return self.tag(examiner.before, before=True).tag(name, examiner.differs).sniff(name, "send")

    def latency_profile(self, name: str) -> Self:
        self._last("latency_profile")
        watch = observers.Stopwatch(time.perf_counter)
        return self.tag(watch.start, before=True).observe(name, functools.partial(observers.Times, watch.lap))

    def trace_back(self, test: Test) -> list[Record]:
        """The input records that went into the records here that pass the test. It needs `lineage=True`."""
        if not self.job.lineage:
            raise InvalidInput("A backward trace needs a job with lineage=True.")
        return self._inputs_of(origin for _, origin in self.job.queries.origins(self.operator, test))

    def explain(self, test: Test) -> Explanation:
        """Input records that are enough to give the records here that pass the test. It needs `lineage=True`.

        Raises `NotDeterministic` if no replay gives them.
        """
        if not self.job.lineage:
            raise InvalidInput("An explanation needs a job with lineage=True.")
        search = Search(self.job.queries, self.operator)
        if not (outputs := self.job.queries.origins(self.operator, test)):
            raise InvalidInput(f"No record after {self.operator} passes the test, so there is nothing to explain.")
        sources = search.explain(outputs)
        return Explanation(self.job, search.nodes, sources, [record for record, _ in outputs], search.traced)

    def trace_forward(self, test: Test, to: Dataset) -> list[Any]:
        """The records of a later dataset that were made from the records here that pass the test."""
        own = self.operator.uncached
        between = {own}
        for operator in self._reaching(to):
            if between.intersection(operator.inputs):
                between.add(_traceable(operator))
        marked = self._at(self._twin(own, {})[own]).tag(_TRACE, test).operator
        last = self._twin(to.operator, {own: marked})[to.operator]
        return self.job.queries.collect(last, tagged=True)

    def replay(self, records: Iterable[Any], to: Dataset) -> list[Any]:
        """What a later dataset would hold if this one held just those records, or suspects. A crash is raised."""
        self._reaching(to)
        given = self.job.queries.source_of(
            [each.record if isinstance(each, Record | Suspect) else each for each in records]
        )
        return self.job.queries.collect(self._twin(to.operator, {self.operator.uncached: given}, "fail")[to.operator])

    def trial(self, records: int = 5) -> dict[str, list[Any]]:
        """What each operator up to here makes of the first few records of each source. A crash is raised."""
        job, plan = self.job, self.operator.upstream()
        size = check_count(records, "records", most=10_000)
        few = {each: job.queries.source_of(job.queries.collect(each, size)) for each in plan if each.kind == SOURCE}
        copies = self._twin(self.operator, few, "fail")
        return {str(each): job.queries.collect(copies[each], 10_000) for each in plan if each.kind not in AGENTS}

    def illustrate(self, *, sample: int = 10_000) -> Illustration:
        """A small table after each operator up to here, with an example of each thing that it does.

        The functions run in this process, on a `sample` of each source, and on made-up records where that falls short.
        """
        from activedata.dataflow.illustrating.watched import illustrate

        return illustrate(self.job, self.operator, sample)

    def profile(self) -> list[Cost]:
        """An overhead profile. It runs the plan once for each operator, cut off after that one."""
        costs: dict[Operator, Cost] = {}
        for operator in self.operator.upstream():
            if operator.kind in AGENTS:
                costs[operator] = costs[operator.inputs[0]]
                continue
            began = time.perf_counter()
            count = self.job.queries.count(self._twin(operator, {})[operator])
            seconds = time.perf_counter() - began
            before = sum(costs[each].seconds for each in operator.inputs)
            costs[operator] = Cost(str(operator), count, seconds, seconds - before)
        return [cost for operator, cost in costs.items() if operator.kind not in AGENTS]

    def expect(self, test: Test) -> None:
        """Raises `AssertionError` unless every record passes. With lineage, it names the inputs of one that fails."""
        if failed := self.job.queries.origins(self.operator, lambda record: not test(record), limit=1):
            [(record, origin)] = failed
            inputs = self._inputs_of([origin]) if self.job.lineage or type(origin) is int else []
            places = ", ".join(f"{each.file or 'record'}:{each.line}" for each in inputs[:5])
            more = f" and {len(inputs) - 5:,} more" * (len(inputs) > 5)
            raise AssertionError(
                f"After {self.operator}, {shorten(record)} fails." + f" It is from {places}{more}." * bool(inputs)
            )

    def _twin(
        self, last: Operator, swaps: dict[Operator, Operator], on_crash: OnCrash | None = None
    ) -> dict[Operator, Operator]:
        return twin(last, swaps, self.job.queries.functions, on_crash)

    def _reaching(self, later: Dataset) -> list[Operator]:
        if self.operator.uncached not in (plan := later.operator.upstream()):
            raise InvalidInput(f"{later.operator} is not made from {self.operator}.")
        return plan

    def _inputs_of(self, origins: Iterable[Any]) -> list[Record]:
        operators = {each.id: each for each in self.operator.upstream()}
        positions: set[int] = set()
        keys: defaultdict[int, set[Any]] = defaultdict(set)
        while True:
            for origin in boxes.leaves(origins):
                if type(origin) is int:
                    positions.add(origin)
                else:
                    keys[_traceable(operators[origin[0]]).id].add(origin[1])
            if not keys:
                return list(self.job.queries.records(positions).values())
            latest = max(keys)  # so that each shuffle is read once
            found = self.job.queries.contributors(operators[latest], keys.pop(latest))
            origins = [origin for _, _, contributors in found for origin in contributors]


def _traceable(operator: Operator) -> Operator:
    if operator.kind == OPAQUE:
        raise InvalidInput(f"The trace would have to cross {operator}, which is not instrumented.")
    return operator

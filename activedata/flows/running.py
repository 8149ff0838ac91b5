"""One run of a flow.

Blocks that take a record at a time are fused, so the run goes in steps: each ends with a block that has an effect,
works on whole lists or is to be cached, and takes in the blocks before it that have yet to run. If blocks are to be
timed, or hooks want their results, every block is a step.
"""

from __future__ import annotations

import itertools
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

from activedata import ActiveDataError, Client, Config
from activedata.adapters.files.content import Stamp
from activedata.adapters.files.locations import Locations
from activedata.adapters.provenance import Run
from activedata.dataflow import plan
from activedata.dataflow.local import FAILURES
from activedata.dataflow.plan import OnCrash
from activedata.dataflow.rows import in_order
from activedata.dataflow.session import Session
from activedata.flows import engines, inputs
from activedata.flows.cache import Cache
from activedata.flows.crashes import Crashes, cause
from activedata.flows.flow import Block, Flow, Show, Write
from activedata.flows.model import FAILED, FINISHED, REUSED, SKIPPED
from activedata.flows.outputs import Outputs
from activedata.flows.places import place, places
from activedata.flows.progress import Progress
from activedata.flows.report import FlowFailed, Report


def run(
    ad: Client,
    flow: Flow,
    *,
    engine: Any = "local",
    overwrite: bool = False,
    cache: bool = False,
    timings: bool = False,
    on_crash: OnCrash = "fail",
    show: Callable[[str], object] = print,
    config: Config | None = None,
) -> Report:
    """Runs it in this process, or on "spark", or on the Spark session that is given. `show` gets each line it prints.

    Raises `InvalidInput` or `Refused` before anything runs, if an input is missing or an output is in the way, and
    `FlowFailed` if a block raises.
    """
    config = config or Config.find()
    outputs = Outputs(ad, flow, Locations.from_config(config), overwrite)
    inputs.check(flow)
    outputs.check_all()
    with engines.recorded(ad, flow, engine, config, on_crash=on_crash, lineage=False) as (record, job):
        return _Runner(flow, record, job, outputs, show, timings).run(config if cache else None)


class _Runner:
    def __init__(
        self, flow: Flow, record: Run, job: Session, outputs: Outputs, show: Callable[[str], object], timings: bool
    ) -> None:
        self._cache: Cache | None = None
        self._flow, self._record, self._job, self._outputs, self._show = flow, record, job, outputs, show
        self._binding, self._operators, self._hooks = engines.Binding(job), flow.operators(), flow.hooks
        self._crashes = Crashes(flow, job, self._binding)
        self._wants_results = bool(self._hooks.after_block or self._hooks.after_graph)
        self._is_stepwise = timings or self._wants_results or bool(self._hooks.before_block)
        self._progress = Progress(job.ad, flow, record.ref)
        self._outcomes, self._end = self._progress.outcomes, self._progress.end
        self._results: dict[str, Any] = {}
        self._stamps: dict[Block, dict[str, Stamp]] = {}
        self._written: list[str] = []
        self._reporting = {block for block, own in self._operators.items() if any(each.kind == "sniff" for each in own)}
        self._live = set(plan.upstream(each for block in flow.blocks if block.is_target for each in block.ends))
        """A later block may go round an earlier one's output, as a sum does round the groups that it is over."""
        self._feeding = {each for block in flow.blocks if block.is_target for each in block.inputs}

    def run(self, caching: Config | None) -> Report:
        job, blocks = self._job, self._flow.blocks
        try:
            if caching is not None:
                self._cache = Cache(job.ad, self._flow, caching, job.on_crash)
            _call(self._hooks.before_graph, self._flow)
            if self._cache is not None:
                self._cache.begin()
            needed = self._flow.upstream(*(block for block in blocks if block.is_target))
            for index, block in enumerate(needed):
                for earlier in needed[:index] if places(block) else ():  # so that none takes in what is written now
                    self._binding.files(self._flow, earlier)
                if block.is_target:
                    self._reach(block)
        finally:
            self._end([block for block in blocks if block not in self._outcomes], SKIPPED)
            self._progress.send()
        _call(self._hooks.after_graph, self._results)
        outcomes = [self._outcomes[block] for block in blocks]
        return Report(job.id, outcomes, self._written, job.counts, job.suspects, job.skipped, self._crashes.culprits())

    def _reach(self, target: Block) -> None:
        needed = {target}
        for block in reversed(self._flow.blocks):
            if block in needed and (block in self._outcomes or self._reuse(block)):
                needed.discard(block)
            elif block in needed:
                needed.update(block.inputs)
        for block in filter(needed.__contains__, self._flow.blocks):
            is_whole = any(each.kind == plan.OPAQUE for each in self._operators[block])
            if block is target or self._is_stepwise or is_whole or self._is_cached(block):
                step = [each for each in self._flow.upstream(block, among=needed) if each not in self._outcomes]
                self._step(step)

    def _step(self, step: Sequence[Block]) -> None:
        """It ends with the block that it is for."""
        block = step[-1]
        try:
            for each in step:
                self._read(each)
            self._progress.start(step)
            _call(self._hooks.before_block, block)
            began = time.perf_counter()
            with self._job.acting():
                with self._outputs.left_to(block) as written:
                    records = self._compute(block)
                self._act(block, written)
        except FAILURES as error:
            self._fail(step, error)
        self._end(step, FINISHED, time.perf_counter() - began)
        if self._cache is not None and not block.is_pure:
            self._cache.note(block, records)
        elif self._cache is not None and self._is_cached(block) and not self._has_findings(block):
            self._cache.save(block, self._inputs_of(block), records)
        self._present(block, records)

    def _compute(self, block: Block) -> dict[str, list[Any]]:
        """Runs it now. Returns each output's records, if anything wants them."""
        wanted = self._wants_results or self._is_cached(block) or (self._cache is not None and not block.is_pure)
        records, lowering = {}, self._job.lowering
        for port, rows in block.describe().items() if block.describe else ():
            self._binding.fill(block.outputs[port].rows.operator, rows.operator)
        for operator in self._operators[block]:
            if operator.kind == plan.OPAQUE:
                lowering.boundary(self._binding[operator])
        for port, output in block.outputs.items():
            operator = output.rows.operator
            is_due = (
                (self._is_stepwise or not block.is_pure) and operator in self._live and operator.kind != plan.OPAQUE
            )
            if not (wanted or is_due):
                continue
            self._binding.keep(operator)
            rdd = lowering.plain(self._binding[operator])
            if wanted:
                records[port] = rdd.collect() if output.rows.is_ordered else in_order(rdd.collect())
            else:
                rdd.mapPartitions(_exhaust).collect()
        return records

    def _act(self, block: Block, written: Sequence[str] = ()) -> None:
        """`written` is what its own functions wrote."""
        effect = block.effect
        if isinstance(effect, Write) and effect.in_parts:
            lines = effect.rows.at(block.name, block.site).map(effect.line).operator
            written = self._outputs.write_parts(effect, self._job.lowering.plain(self._binding[lines]))
        elif effect is not None:
            rdd = self._job.lowering.plain(self._binding[effect.rows.operator])
            records = rdd.toLocalIterator() if effect.rows.is_ordered else iter(in_order(rdd.collect()))
            try:
                if isinstance(effect, Show):
                    for record in itertools.islice(records, effect.most):
                        self._show(effect.line(record))
                    if more := sum(1 for _ in records):
                        self._show(f"... and {more:,} more")
                else:
                    written = self._outputs.write_file(effect, map(effect.line, records))
            finally:
                getattr(records, "close", bool)()
        if written:
            self._record.writes(*written)
            self._written += [place(effect)] if isinstance(effect, Write) else written

    def _is_cached(self, block: Block) -> bool:
        """The outputs of shuffles and of whole lists are kept, and what effects are made from. Sources are not."""
        if self._cache is None or not block.is_pure or block.writes or not block.outputs or not block.inputs:
            return False
        if self._live.isdisjoint(block.ends):
            return False
        return (
            block.effect is not None
            or block in self._feeding
            or any(not each.is_fused for each in self._operators[block])
        )

    def _has_findings(self, block: Block) -> bool:
        """A result with records skipped, repaired or reported is not kept, so that every run meets them."""
        reports = bool(self._job.counts.total()) and not self._reporting.isdisjoint(self._flow.upstream(block))
        return reports or bool(self._job.skipped) or self._job.has_repairs

    def _reuse(self, block: Block) -> bool:
        if self._cache is None or not self._is_cached(block):
            return False
        if (records := self._cache.load(block, self._inputs_of(block))) is None:
            return False
        for port, output in block.outputs.items():
            self._binding.replace(output.rows.operator, records[port])
        _call(self._hooks.before_block, block)
        try:
            with self._job.acting():
                self._act(block)
        except FAILURES as error:
            self._fail([block], error)
        self._end([block], REUSED)
        self._present(block, records)
        return True

    def _present(self, block: Block, records: dict[str, list[Any]]) -> None:
        if self._wants_results:
            values = {port: each[0] if block.outputs[port].is_value else each for port, each in records.items()}
            self._results[block.name] = results = block.present(values)
            self._progress.send()
            _call(self._hooks.after_block, block, results)

    def _read(self, block: Block) -> dict[str, Stamp]:
        if block not in self._stamps:
            named = self._binding.files(self._flow, block)
            files = [file for each in named for file in each]
            if self._cache is not None:
                self._cache.reads(block, named)
            self._stamps[block] = {file: Stamp.of(os.stat(file)) for file in files}
            if files:
                self._record.reads(*files)
        return self._stamps[block]

    def _inputs_of(self, block: Block) -> dict[str, Stamp]:
        return {file: stamp for each in self._flow.upstream(block) for file, stamp in self._read(each).items()}

    def _fail(self, step: Sequence[Block], error: BaseException) -> NoReturn:
        owner, failure = self._crashes.failure(step[-1], error)
        self._end([step[-1] if owner in self._outcomes else owner], FAILED, error=str(failure))
        if failure.culprit is None and isinstance(error, ActiveDataError | BrokenPipeError):
            raise error
        raise failure from error


def _exhaust(records: Iterable[Any]) -> list[Any]:
    return [*deque(records, maxlen=0)]


def _call(hooks: Iterable[Callable[..., object]], *arguments: Any) -> None:
    for hook in hooks:
        try:
            hook(*arguments)
        except FAILURES as error:
            raise FlowFailed(f"The hook {getattr(hook, '__name__', hook)} failed: {cause(error)}") from error

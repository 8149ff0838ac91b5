"""From the plan to collections: Spark's RDDs, or those of `memory`, which have the same methods.

A run of narrow operators becomes one `mapPartitions`, and every other is the collection's own.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from activedata.dataflow import boxes, fusion, plan, texts
from activedata.dataflow.fusion import BOXED, COMBINED, KEYED, NUMBERED, PAIRED, PLAIN
from activedata.dataflow.local import BY_KEY, Group
from activedata.dataflow.plan import Functions, Operator
from activedata.dataflow.splits import Source, Sources
from activedata.dataflow.task import Stage, Step

if TYPE_CHECKING:
    from activedata.dataflow.session import Session

_PAIRS_ONLY = ("groupByKey", "partitionBy", "sortByKey", "repartitionAndSortWithinPartitions")
"""Spark's joins take the first two fields of any record, and these unpack it."""


class Boundary(NamedTuple):
    """What a stage starts from."""

    rdd: Any
    entry: str = PLAIN
    unpack: boxes.Unpack | None = None
    source: Source | None = None
    has_origins: bool = False
    is_bare: bool = True
    """Whether the RDD holds the records themselves."""


class Lowering:
    """Each operator is lowered once, so that Spark sees the same RDD, and reuses its shuffles, as it would have.

    As it stands it is for this process. Spark's overrides what differs there.
    """

    group: Callable[[list[Any]], Any] = Group

    def __init__(self, job: Session, context: Any) -> None:
        self.sources, self.context = Sources(), context
        self.stages: dict[int, tuple[Any, Source | None]] = {}
        self._job = job
        self._boundaries: dict[Operator, Boundary] = {}
        self._plain: dict[Operator, Any] = {}
        self._searchable: dict[Operator, Any] = {}
        self._ids = itertools.count(1)

    def plain(self, operator: Operator) -> Any:
        """The RDD of its records."""
        if operator not in self._plain:
            self._plain[operator] = self._stage(operator, PLAIN)
        return self._plain[operator]

    def boxed(self, operator: Operator) -> Any:
        """The RDD of each record with its tags and its origin."""
        return self._stage(operator, BOXED, origins=True)

    def searchable(self, operator: Operator) -> Any:
        """As `boxed`, as the job ran it. What comes after a shuffle is kept, since one query is seldom the last."""
        if operator not in self._searchable:
            start, _ = self._start(operator)
            self.kept(start)
            boxed = self._searchable[operator] = self._stage(operator, BOXED, origins=True, as_run=True)
            if start.kind != plan.SOURCE:
                self.keep(boxed)
        return self._searchable[operator]

    def kept(self, operator: Operator) -> Boundary:
        """Its boundary. The results of keys, with all their origins, are kept from now on."""
        boundary = self.boundary(operator)
        if operator.kind in BY_KEY and not boundary.rdd.is_cached:
            self.keep(boundary.rdd)
        return boundary

    def boundary(self, operator: Operator) -> Boundary:
        if operator not in self._boundaries:
            pending = not all(self._start(each)[0] in self._boundaries for each in operator.inputs)
            for each in (
                operator.upstream() if pending else [operator]
            ):  # in order, so that a long plan is no deep stack
                if not each.is_fused and each not in self._boundaries:
                    self._boundaries[each] = self._lower(each)
        return self._boundaries[operator]

    def adopt(self, operator: Operator, rdd: Any) -> None:
        """For an opaque operator whose RDD Spark has made already."""
        self._boundaries[operator] = self._opaque(operator, rdd)

    def keep(self, rdd: Any) -> Any:
        return rdd.persist()

    def functions(self, operator: Operator, detached: bool = False) -> Functions:
        return operator.functions

    def _take(self, operator: Operator) -> None:
        """Its functions are about to be handed to the engine."""

    def _memory_test(self, rdd: Any) -> Callable[[], bool]:
        """Whether a task should pass on what it has merged so far."""
        return bool

    def _source(self, operator: Operator) -> Source:
        options = operator.options
        if "text" not in options:
            return self.sources.add(
                options["rdd"] if "rdd" in options else self.context.parallelize(options["records"])
            )
        text: texts.Text = options["text"]
        parts = text.parts(self.context.defaultParallelism)
        rdd = self.context.parallelize(parts, len(parts)).flatMap(text.read)
        return self.sources.add(rdd, lambda partition: parts[partition][:2], text.is_plain)

    def _lower(self, operator: Operator) -> Boundary:
        kind, apply = operator.kind, operator.options.get("apply")
        if kind == plan.SOURCE:
            source = self._source(operator)
            return Boundary(source.rdd, NUMBERED, None, source, True)
        assert apply is not None, "the engine runs every operator that is not fused"
        if kind == plan.OPAQUE:
            return self._opaque(operator, apply(*map(self.plain, operator.inputs)))
        if kind == plan.PASS:
            return self._pass(operator, apply)
        lineage = self._job.lineage
        is_boxed = lineage or operator.tagged
        if kind == plan.AGGREGATE:
            blame = functools.partial(self._job.line.blame, operator.id, str(operator))
            partial = self._stage(operator.inputs[0], COMBINED, operator, lineage, is_boxed)
            rdd = apply(partial, boxes.merging(operator.functions[2], is_boxed, blame))
            unpack = boxes.of_aggregate(operator.id)
        else:
            inputs = [
                self._stage(each, KEYED, _side(operator), lineage) if is_boxed else self.plain(each)
                for each in operator.inputs
            ]
            unpacks: dict[str, boxes.Unpack] = {plan.JOIN: boxes.of_join, plan.REKEY: boxes.of_values}
            rdd, unpack = (
                apply(*inputs),
                unpacks.get(kind) or boxes.of_groups(operator.id, self.group, kind == plan.COGROUP),
            )
        return Boundary(rdd, BOXED, unpack, None, lineage, False) if is_boxed else Boundary(rdd)

    def _opaque(self, operator: Operator, rdd: Any) -> Boundary:
        return Boundary(rdd, BOXED, boxes.of_opaque(operator.id), None, True) if self._job.lineage else Boundary(rdd)

    def _pass(self, operator: Operator, apply: Callable[..., Any]) -> Boundary:
        """Origins are kept wherever they are known, so that a culprit has its line after a cache or a union."""
        starts = [self.boundary(self._start(each)[0]) for each in operator.inputs]
        if operator.options.get("keeps") and not operator.inputs[0].is_fused:
            return starts[0]._replace(rdd=apply(starts[0].rdd))
        if not (operator.tagged or any(each.has_origins for each in starts)):
            return Boundary(apply(*map(self.plain, operator.inputs)))
        return Boundary(apply(*map(self.boxed, operator.inputs)), BOXED, None, None, True, False)

    def _start(self, last: Operator) -> tuple[Operator, list[Operator]]:
        fused = []
        while last.is_fused:
            fused.append(last)
            last = last.inputs[0]
        return last, fused[::-1]

    def _stage(
        self,
        last: Operator,
        exit: str,
        into: Operator | None = None,
        origins: bool = False,
        is_boxed: bool = False,
        as_run: bool = False,
    ) -> Any:
        start, fused = self._start(last)
        boundary = self.boundary(start)
        if not fused and exit == PLAIN and boundary.is_bare:
            return boundary.rdd
        loops = [index for index, each in enumerate(fused) if each.kind.startswith("flat")]
        cuts = [0, *loops[fusion.MOST_LOOPS :: fusion.MOST_LOOPS], len(fused)]
        for first, end in itertools.pairwise(cuts[:-1]):
            rdd = self._fuse(boundary, fused[first:end], BOXED, None, True, False, as_run)
            boundary = Boundary(rdd, BOXED, None, None, True, False)
        return self._fuse(boundary, fused[cuts[-2] :], exit, into, origins, is_boxed, as_run)

    def _fuse(
        self,
        start: Boundary,
        fused: list[Operator],
        exit: str,
        into: Operator | None,
        origins: bool,
        is_boxed: bool,
        as_run: bool,
    ) -> Any:
        operators = [*fused, *filter(None, [into])]
        for each in operators:
            self._take(each)
        steps = [_step(each, each.kind, self.functions(each) if as_run else each.functions) for each in fused]
        steps += [_step(into, PAIRED if into.name in _PAIRS_ONLY else exit, into.functions)] if into else []
        coordinator, id = self._job.coordinator, next(self._ids)
        coordinator.stages[id] = operators
        coordinator.operators |= {each.id: each for each in operators}
        first = start.source.first if start.source else 0
        stage = Stage(
            id, self._job.line, steps, start.entry, start.unpack, exit, is_boxed, origins, first,
            self._memory_test(start.rdd),
        )  # fmt: skip
        keeps_keys = all(each.options.get("keeps_keys", True) for each in fused)
        rdd = start.rdd.mapPartitionsWithIndex(stage, keeps_keys)
        self.stages[id] = rdd, start.source
        return rdd


def _side(operator: Operator) -> Operator:
    """Findings are kept by operator and partition, and each input numbers its partitions from 0."""
    return attrs.evolve(operator) if len(operator.inputs) > 1 else operator


def _step(operator: Operator, kind: str, functions: Functions) -> Step:
    options = operator.options
    stepped = operator.stepped and (kind in plan.NARROW)
    label, action = options.get("label"), options.get("action")
    return Step(operator.id, kind, str(operator), functions, operator.on_crash, stepped, label, action)

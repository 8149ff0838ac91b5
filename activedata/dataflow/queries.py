"""The questions of traces, replays and explanations, answered by jobs on the engine."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from activedata import InvalidInput
from activedata.dataflow import boxes
from activedata.dataflow.findings import Record
from activedata.dataflow.plan import SOURCE, Functions, Operator

if TYPE_CHECKING:
    from activedata.dataflow.lowering import Lowering
    from activedata.dataflow.session import Session

TRACED = 1_000_000
"""Records that a trace holds in the driver at one step."""


class Queries:
    def __init__(self, job: Session, lowering: Lowering, context: Any) -> None:
        self._job, self._lowering, self._context = job, lowering, context

    def collect(self, operator: Operator, limit: int | None = None, tagged: bool = False) -> list[Any]:
        """Its records: all, the first few, or those that have a tag."""
        with self._job.acting():
            if tagged:
                return _bounded(self._lowering.boxed(operator).filter(lambda box: box[1]).map(lambda box: box[0]))
            rdd = self._lowering.plain(operator)
            return list(rdd.collect() if limit is None else rdd.take(limit))

    def count(self, operator: Operator) -> int:
        with self._job.acting():
            return int(self._lowering.plain(operator).count())

    def partitions(self, operator: Operator) -> int:
        return int(self._lowering.plain(operator).getNumPartitions())

    def source_of(self, records: list[Any]) -> Operator:
        return Operator(
            SOURCE, "replay", self._job.site(), options={"rdd": self._context.parallelize(records, 1)}, aside=True
        )

    def origins(
        self, operator: Operator, test: Callable[[Any], object], limit: int | None = None, each_key_once: bool = False
    ) -> list[Any]:
        """Its records that pass the test, each with its origin. Of pairs, a few of each key may do."""
        with self._job.acting():
            boxed = self._lowering.searchable(operator)
            chosen = boxed.mapPartitions(lambda found: ((box[0], box[2]) for box in found if test(box[0])))
            if each_key_once:
                chosen = chosen.mapPartitions(lambda found: {each[0][0]: each for each in found}.values())
            return _bounded(chosen) if limit is None else list(chosen.take(limit))

    def contributors(self, operator: Operator, keys: set[Any]) -> list[tuple[Any, Any, list[Any]]]:
        """Each of those keys, with its result and the origins of all that went into it."""
        kind, boundary, most = operator.kind, self._lowering.kept(operator), TRACED + 1
        unpack: Any = boundary.unpack

        def account(pair: Any) -> tuple[Any, Any, list[Any]]:
            key, result = unpack(pair)[0]
            return key, result, list(itertools.islice(boxes.contributors(kind, pair[1]), most))

        with self._job.acting():
            found = _bounded(boundary.rdd.mapPartitions(lambda pairs: (account(p) for p in pairs if p[0] in keys)))
        _check_size(sum(len(origins) for _, _, origins in found))
        return found

    def records(self, positions: Iterable[int]) -> dict[int, Record]:
        return self._lowering.sources.records(positions)

    def span(self, source: Operator) -> range:
        """The positions that its records may have."""
        found = self._lowering.boundary(source).source
        return found.positions if found else range(0)

    def functions(self, operator: Operator, detached: bool = False) -> Functions:
        """Its functions as the job ran them, whatever their variables hold now. If `detached`, they need no engine."""
        return self._lowering.functions(operator, detached)


def _bounded(rdd: Any) -> list[Any]:
    most = TRACED + 1
    found: list[Any] = rdd.mapPartitions(lambda records: itertools.islice(records, most)).collect()
    _check_size(len(found))
    return found


def _check_size(records: int) -> None:
    if records > TRACED:
        raise InvalidInput(f"The trace reaches more than {TRACED:,} records. Choose fewer to start from.")

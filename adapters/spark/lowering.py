"""What is particular to Spark in turning a plan into RDDs."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from pyspark import StorageLevel, cloudpickle
from pyspark.resultiterable import ResultIterable
from pyspark.shuffle import get_used_memory

from activedata.adapters.spark.closures import Closures
from activedata.dataflow import boxes, fusion, observers, task
from activedata.dataflow.lowering import Lowering
from activedata.dataflow.plan import Functions, Operator
from activedata.dataflow.session import Session
from activedata.dataflow.splits import Source

# So that executors need nothing installed.
for _module in (boxes, fusion, observers, task):
    cloudpickle.register_pickle_by_value(_module)  # type: ignore[no-untyped-call]


class SparkLowering(Lowering):
    group = ResultIterable

    def __init__(self, job: Session, context: Any) -> None:
        super().__init__(job, context)
        self._closures = Closures()

    def keep(self, rdd: Any) -> Any:
        return rdd.persist(StorageLevel.MEMORY_AND_DISK)

    def functions(self, operator: Operator, detached: bool = False) -> Functions:
        return self._closures.of(operator, detached)

    def _take(self, operator: Operator) -> None:
        self._closures.keep(operator)

    def _memory_test(self, rdd: Any) -> Callable[[], bool]:
        limit = 0.9 * rdd._memory_limit()
        return lambda: get_used_memory() > limit

    def _source(self, operator: Operator) -> Source:
        rdd = operator.options.get("rdd")
        if rdd is None or type(rdd._jrdd_deserializer).__name__ != "UTF8Deserializer":
            return super()._source(operator)
        split = functools.partial(_hadoop_split, rdd._jrdd.partitions())
        return self.sources.add(rdd, split, rdd._jrdd_deserializer.use_unicode)


def _hadoop_split(partitions: Any, partition: int) -> tuple[str | None, int]:
    with contextlib.suppress(Exception):  # only Hadoop's partitions have these
        split = partitions[partition].inputSplit().value()
        uri = split.getPath().toUri()
        return uri.getPath() if uri.getScheme() == "file" else split.getPath().toString(), split.getStart()
    return None, partition

"""The example of a watched job. Its functions run in the driver, and the engine only supplies records."""

from __future__ import annotations

import itertools
import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

from activedata.dataflow import local, plan
from activedata.dataflow.illustrating import supplies, tables
from activedata.dataflow.illustrating.illustration import Illustration
from activedata.dataflow.illustrating.search import FURTHER
from activedata.dataflow.illustrating.supplies import OFFSET_BITS, Placed, Supply, scattered
from activedata.dataflow.illustrating.tables import View
from activedata.dataflow.plan import Operator
from activedata.dataflow.session import Session
from activedata.dataflow.texts import Text

_PARTITIONS = 8
_FOR_THE_ENGINE = (".zst", ".lz4", ".snappy", ".deflate")


class Fetched(Supply):
    """The first records of some partitions. A second job fetches more only if the sample has to grow."""

    def __init__(self, job: Session, rdd: Any, sample: int) -> None:
        super().__init__()
        self._job, self._rdd, self._sample = job, rdd, sample

    def _spread(self) -> Iterator[Placed]:
        partitions = sorted(itertools.islice(scattered(self._rdd.getNumPartitions()), _PARTITIONS))
        share = -(-self._sample // max(len(partitions), 1))
        for start, end in ((0, share), (share, FURTHER * share)) if partitions else ():
            with self._job.acting():
                numbered = self._rdd.mapPartitionsWithIndex(_stretch(start, end))
                found = self._rdd.ctx.runJob(numbered, iter, partitions)
            yield from map(found.__getitem__, scattered(len(found)))
            if end - start not in Counter(position >> OFFSET_BITS for position, _ in found).values():
                return


def illustrate(job: Session, last: Operator, sample: int) -> Illustration:
    sample = tables.checked(sample)
    with job.acting():
        job.queries.partitions(last)  # the engine takes the functions, so the copies used here touch no accumulator

    def functions_of(operator: Operator) -> plan.Functions:
        return job.queries.functions(operator, detached=True)

    starts = {e: e.kind for e in last.upstream() if e.kind == plan.SOURCE or not local.exact(e, lambda _: ())}
    operators = tables.since([last], starts)
    given = {each: _supply(job, each, sample) for each in operators if each in starts}
    left_out = {
        f"What comes before {each}": "only the engine can run that operator, so its own output is sampled"
        for each in given
        if each.inputs
    }
    return tables.illustrate(
        job.name, _views(operators), given, sample, functions_of=functions_of, left_out=left_out, redact=job.line.redact
    )


def _views(operators: list[Operator]) -> list[View]:
    """One for each call that the user wrote."""
    hidden = {e for e in operators if e.kind in plan.AGENTS or e.options.get("keeps") or e.options.get("quiet")}
    for operator in operators:
        inner = operator
        for _ in range(operator.options.get("sums_up", 0)):
            hidden.add(inner := inner.inputs[0])
    views, seen = [], Counter[str]()
    for each in itertools.filterfalse(hidden.__contains__, operators):
        seen[name := str(each)] += 1
        views.append(View(name + f" ({seen[name]})" * (seen[name] > 1), each.name, each.site, each))
    return views


def _supply(job: Session, operator: Operator, sample: int) -> Supply:
    if "text" in operator.options:
        text: Text = operator.options["text"]
        return supplies.of_files(text, text.files(), FURTHER * sample)
    source = job.lowering.boundary(operator).source if operator.kind == plan.SOURCE else None
    files = source.files() if source and source.is_text else []
    if files and all(os.path.isfile(file) and not file.endswith(_FOR_THE_ENGINE) for file in files):
        return supplies.of_files(Text(files[0]), files, FURTHER * sample, errors="replace")
    aside = plan.twin(operator, {}, job.queries.functions)[operator]
    return Fetched(job, job.lowering.plain(aside), sample)


def _stretch(start: int, end: int) -> Any:
    bits = OFFSET_BITS

    def numbered(partition: int, records: Iterator[Any]) -> Iterator[Placed]:
        return itertools.islice(enumerate(records, partition << bits), start, end)

    return numbered

"""The search of a DataFrame for a row on which a transformation fails, wherever in Spark it does.

The input is computed once, numbered and kept, so that a number means the same row in every trial.
"""

from __future__ import annotations

import bisect
import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.errors.exceptions.captured import CapturedException
from pyspark.sql import Column, DataFrame, functions

from activedata import InvalidInput
from activedata.adapters.spark.frames_batches import failures
from activedata.adapters.spark.frames_guards import ASIDE, NO_SINGLE_ROW, located
from activedata.dataflow.task import Line
from activedata.errors import quote

Transformation = Callable[[DataFrame], DataFrame]

SPARK_ERRORS = (PySparkException, Py4JJavaError)
PLACE, _ID = "_activedata_place", "_activedata_id"
_POSITION_BITS = 33
"""`monotonically_increasing_id` is a row's position in its partition, with the partition's number above that."""


def applied(transformation: Transformation, df: DataFrame) -> DataFrame:
    if not isinstance(result := transformation(df), DataFrame):
        raise InvalidInput(f"A transformation returns a DataFrame, not {quote(result)}.")
    return result


def search(df: DataFrame, place: Column, transformation: Transformation, line: Line) -> dict[str, Any] | None:
    """A sighting of the first row that fails alone, or of rows that fail only together. None if nothing fails."""
    applied(transformation, df)  # a mistake in the query is no row's fault, and is raised as it is
    with _numbered(df, place) as rows:

        def run(numbers: range) -> Exception | None:
            try:
                # Unlike a count, a write leaves Spark no column to prune.
                result = applied(transformation, rows.among(numbers).drop(PLACE, _ID))
                result.write.format("noop").mode("overwrite").save()
            except SPARK_ERRORS as error:
                return error
            return None

        if (error := run(rows.all)) is None:
            return None
        if (regardless := run(range(0))) is not None:
            note = "It fails with no input at all, so no row is blamed."
            return {"shown": "any input", "error": describe(regardless), "note": note, "alone": False}
        numbers, error = next(failures(run, rows.all, error))
        if len(numbers) > 1:
            shown = f"{len(numbers):,} rows together"
            return {"shown": shown, "error": describe(error), "note": NO_SINGLE_ROW, "alone": False}
        return sightings(rows.among(numbers).drop(_ID), line)[0] | {"error": describe(error)}


def sightings(placed: DataFrame, line: Line) -> list[dict[str, Any]]:
    """Of every row of a DataFrame whose last column is their place."""
    found = []
    for row in placed.collect():
        record = row.asDict(recursive=True)
        place = record.pop(PLACE)
        found.append(line.sighting(record) | located(place))
    return found


def is_from_a_run(error: Exception) -> bool:
    """Whether data may have caused it, as it cannot a misspelt column or a wrong argument."""
    return isinstance(error, CapturedException | Py4JJavaError) and not isinstance(error, AnalysisException)


def describe(error: Exception) -> str:
    """Its type, and the line that says what was wrong."""
    cause: Any = getattr(error, "java_exception", None)
    while cause is not None and cause.getCause() is not None:
        cause = cause.getCause()
    lines = str(error if cause is None else cause.toString()).strip().splitlines() or [""]
    if any(each.lstrip().startswith("Traceback") for each in lines):
        lines = [each for each in reversed(lines) if each.strip() and not each.startswith("It failed on ")]
    return f"{type(error).__name__}: {lines[0].strip()}"[:2_000]


class Numbered:
    """Kept rows, numbered from 0 with no gaps."""

    def __init__(self, kept: DataFrame) -> None:
        self._kept = kept
        sizes = sorted(kept.groupBy(functions.shiftright(_ID, _POSITION_BITS)).count().collect())
        self._partitions = [partition for partition, _ in sizes]
        self._starts = [0, *itertools.accumulate(size for _, size in sizes)]
        self.all = range(self._starts[-1])

    def among(self, numbers: range) -> DataFrame:
        first, last = (self._id(numbers[0]), self._id(numbers[-1])) if numbers else (-1, -1)
        # Spark merges no later filter with one that is not deterministic, so none is tried on a row outside the range.
        return self._kept.where(
            functions.col(_ID).between(first, last) & (functions.monotonically_increasing_id() >= 0)
        )

    def _id(self, number: int) -> int:
        index = bisect.bisect(self._starts, number) - 1
        return int(self._partitions[index] << _POSITION_BITS) + number - self._starts[index]


@contextlib.contextmanager
def _numbered(df: DataFrame, place: Column) -> Iterator[Numbered]:
    context = df.sparkSession.sparkContext
    with contextlib.ExitStack() as cleanup:
        context.setLocalProperty(ASIDE, "true")
        cleanup.callback(context.setLocalProperty, ASIDE, None)  # type: ignore[arg-type]
        try:
            kept = df.withColumns({PLACE: place, _ID: functions.monotonically_increasing_id()}).localCheckpoint()
        except SPARK_ERRORS as error:
            advice = "Search from an earlier DataFrame, with the later steps in the function."
            raise InvalidInput(f"The input itself cannot be computed. {advice}") from error
        cleanup.callback(kept._jdf.queryExecution().logical().rdd().unpersist, False)
        yield Numbered(kept)

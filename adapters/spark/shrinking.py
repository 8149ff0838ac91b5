"""The fewest rows on which a function of DataFrames still shows a fault, found by running it again."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from pyspark.sql import functions as sql

from activedata import InvalidInput
from activedata.dataflow.shrinking import shrink

ROWS = 1_000_000
_NUMBER = "__activedata_row"


def minimize(frames: Any, function: Callable[..., Any], test: Callable[[Any], object]) -> list[Any]:
    """For each of the frames, a part of it, so that `test(function(*parts))` is true and no single row can go.

    A try that raises counts as false. Raises `InvalidInput` unless the test is true of the frames as they are.
    """
    given = list(frames) if isinstance(frames, list | tuple) else [frames]
    numbered = [each.withColumn(_NUMBER, sql.monotonically_increasing_id()).localCheckpoint() for each in given]
    rows = [
        (index, number)
        for index, frame in enumerate(numbered)
        for (number,) in sorted(frame.select(_NUMBER).limit(ROWS + 1).collect())
    ]
    if len(rows) > ROWS:
        raise InvalidInput(f"minimize takes at most {ROWS:,} rows. Filter the frames first.")

    def parts(chosen: Sequence[tuple[int, int]]) -> list[Any]:
        numbers = ([number for index, number in chosen if index == own] for own in range(len(numbered)))
        return [frame.where(_among(each)).drop(_NUMBER) for frame, each in zip(numbered, numbers, strict=True)]

    def shows(chosen: list[tuple[int, int]]) -> bool:
        with contextlib.suppress(Exception):
            return bool(test(function(*parts(chosen))))
        return False

    if not test(function(*parts(rows))):
        raise InvalidInput("The test is false for the whole input. Make it true of a result that shows the fault.")
    return parts(shrink(rows, shows))


def _among(numbers: list[int]) -> str:
    """What is kept is a few stretches, so the condition stays short."""
    runs = ([n for _, n in run] for _, run in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return " OR ".join(f"{_NUMBER} BETWEEN {run[0]} AND {run[-1]}" for run in runs) or "false"

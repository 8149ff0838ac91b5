"""The batches in which Spark hands rows to a function, and the search of one for the rows that fail.

A batch is a pandas Series or DataFrame, an Arrow array or record batch, or a tuple of those, one for each argument.
This module travels to the workers by value, and imports pandas and Arrow only where Spark has already.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple


class Failure(NamedTuple):
    """Rows that fail together. If there are several, neither half of them fails by itself."""

    rows: range
    error: Exception


def failures(run: Callable[[range], Exception | None], rows: range, error: Exception) -> Iterator[Failure]:
    """Halves rows that are known to fail, lazily and in order. Each failure takes at most 2 log2(len(rows)) runs."""
    middle, explained = len(rows) // 2, False
    for half in (rows[:middle], rows[middle:]) if middle else ():
        if (own := run(half)) is not None:
            explained = True
            yield from failures(run, half, own)
    if not explained:
        yield Failure(rows, error)


def size(batch: Any) -> int:
    return len(batch[0] if isinstance(batch, tuple) else batch)


def take(batch: Any, rows: Sequence[int]) -> Any:
    """Those rows, as a batch of their own."""
    if isinstance(batch, tuple):
        return tuple(take(each, rows) for each in batch)
    return batch.iloc[list(rows)].reset_index(drop=True) if _is_pandas(batch) else batch.take(list(rows))


def copy(batch: Any) -> Any:
    """What a function may be given, since it may change it in place before it fails."""
    if isinstance(batch, tuple):
        return tuple(map(copy, batch))
    return batch.copy() if _is_pandas(batch) else batch


def row(batch: Any, index: int) -> Any:
    """In Python's own types: a value, a dict by column, or a tuple by argument."""
    if isinstance(batch, tuple):
        return tuple(row(each, index) for each in batch)
    if not _is_pandas(batch):
        return batch.slice(index, 1).to_pylist()[0]
    one = batch.iloc[index : index + 1]
    return one.tolist()[0] if one.ndim == 1 else one.to_dict("records")[0]


def without_last(table: Any) -> tuple[Any, Any]:
    """A table less its last column, and that column."""
    if _is_pandas(table):
        return table.iloc[:, :-1], table.iloc[:, -1]
    last = table.num_columns - 1
    return table.select(range(last)), table.column(last)


def spread(results: Any, rows: Sequence[int], length: int) -> Any:
    """The results of those rows, each in its row's place, with nulls between."""
    if not _is_pandas(results):
        indexes = {row: index for index, row in enumerate(rows)}
        return results.take([indexes.get(row) for row in range(length)])
    # NumPy's integers hold no null, and as floats the large ones would be rounded.
    nullable = results.convert_dtypes(infer_objects=False, convert_string=False, convert_floating=False)
    whole = nullable.set_axis(list(rows)).reindex(range(length))
    return _with_none(whole) if whole.ndim == 1 else whole.apply(_with_none)


def nulls(like: Any, spark_type: Any, length: int) -> Any:
    if not _is_pandas(like):
        import pyarrow
        from pyspark.sql.pandas.types import to_arrow_type

        return pyarrow.nulls(length, to_arrow_type(spark_type))
    import pandas

    column = pandas.Series([None] * length, dtype=object)
    return pandas.DataFrame(dict.fromkeys(spark_type.names, column)) if hasattr(spark_type, "names") else column


def _with_none(column: Any) -> Any:
    """Where Spark expects a list or a dict, it takes None for null, but not NaN."""
    return column.where(column.notna(), None) if column.dtype == object else column


def _is_pandas(batch: Any) -> bool:
    return hasattr(batch, "iloc")

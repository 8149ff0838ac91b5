"""The debugger's tools for DataFrames. Each takes and gives Spark's own DataFrames and Columns."""

from __future__ import annotations

import contextlib
import functools
import inspect
import linecache
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pyspark import cloudpickle
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import BooleanType
from pyspark.sql.udf import UserDefinedFunction
from pyspark.util import PythonEvalType

from activedata import InvalidInput
from activedata.adapters.spark import frames_batches, frames_guards
from activedata.adapters.spark.frames_guards import Guard
from activedata.adapters.spark.frames_search import PLACE, Transformation, applied, search, sightings
from activedata.dataflow.findings import Suspect
from activedata.dataflow.observers import Observer
from activedata.dataflow.plan import OPAQUE, OnCrash, Operator, Site
from activedata.dataflow.task import SAMPLES
from activedata.errors import quote
from activedata.net.text import check_count, check_text

if TYPE_CHECKING:
    from activedata.adapters.spark.job import Job

# So that executors need nothing installed.
for _module in (frames_batches, frames_guards):
    cloudpickle.register_pickle_by_value(_module)  # type: ignore[no-untyped-call]

_STREAM = functools.partial(Guard.by_stream, of_tables=False)
_GUARDS: dict[str, Callable[[Guard], Callable[..., Any]]] = {
    "SQL_BATCHED_UDF": Guard.by_row,
    "SQL_ARROW_BATCHED_UDF": Guard.by_row,
    "SQL_SCALAR_PANDAS_UDF": Guard.by_batch,
    "SQL_SCALAR_ARROW_UDF": Guard.by_batch,
    "SQL_SCALAR_PANDAS_ITER_UDF": _STREAM,
    "SQL_SCALAR_ARROW_ITER_UDF": _STREAM,
}
"""By the names of Spark's kinds of UDF, not all of which each of its releases has."""


class Frame:
    """A DataFrame under a job's eye. Its rows know their file, and in Parquet their number, where Spark can tell.

    `on_crash`, where a method takes it, stands in for the job's.
    """

    def __init__(self, job: Job, df: DataFrame) -> None:
        if not isinstance(df, DataFrame):
            raise InvalidInput(f"frame takes a DataFrame, not {quote(df)}. For an RDD, see job.watch.")
        if df.isStreaming:
            raise InvalidInput("A streaming DataFrame cannot be watched. Watch each batch, inside foreachBatch.")
        self.job, self.df = job, df

    def udf(self, f: Any, returns: Any = None, *, on_crash: OnCrash | None = None) -> Callable[..., Column]:
        """As `job.udf`, with culprits that have their file. Use it on this DataFrame, or on rows selected from it."""
        return watched_udf(self.job, f, returns, on_crash, self._place)

    def map_in_pandas(self, f: Any, schema: Any, *, on_crash: OnCrash | None = None) -> DataFrame:
        """As `mapInPandas`. A row that is skipped is dropped, and `f` starts again from the rest of its batch."""
        return self._map("mapInPandas", f, schema, on_crash)

    def map_in_arrow(self, f: Any, schema: Any, *, on_crash: OnCrash | None = None) -> DataFrame:
        """As `mapInArrow`, and otherwise like `map_in_pandas`."""
        return self._map("mapInArrow", f, schema, on_crash)

    def search(self, transformation: Transformation) -> Suspect | None:
        """Finds, now, a row on which it fails, in at most 2 log2(rows) + 4 trials. Returns None if it does not fail.

        If no single row fails, the suspect says so, and its `alone` is False.
        """
        operator = Operator(OPAQUE, _name(transformation), _site(self.job, transformation))
        if (seen := search(self.df, self._places, transformation, self.job.line)) is None:
            return None
        return self.job.note_crash(operator, seen)

    def transform(self, transformation: Transformation, *, on_crash: OnCrash | None = None) -> DataFrame:
        """As `DataFrame.transform`. If an error of the JVM's then leaves the job's block, `search` finds its row."""
        _name(transformation)
        if (on_crash or self.job.on_crash) != "fail":
            raise InvalidInput(
                'A row that fails in the JVM cannot be skipped or paused. Give transform on_crash="fail", '
                "or use try_cast and its like."
            )
        result = applied(transformation, self.df)
        self.job.searches.append(functools.partial(self.search, transformation))
        return result

    def check(self, name: str, condition: str | Column) -> int:
        """Counts, now, the rows for which the condition is false or null, and sends out up to 100 as suspects."""
        options = {"name": check_text(name, "A check's name"), "action": "send"}
        operator = Operator("sniff", "check", self.job.site(), options=options)
        test = functions.expr(condition) if isinstance(condition, str) else condition
        if not isinstance(test, Column):
            raise InvalidInput(f"A DataFrame's check is a Column or a condition in SQL, not {quote(condition)}.")
        if (types := [each.dataType for each in self.df.select(test).schema]) != [BooleanType()]:
            raise InvalidInput(f"The check {quote(name)} must be true or false, but is {types[0].simpleString()}.")
        fails = ~test.eqNullSafe(True)
        count = self.df.where(fails).count()
        few = self.df.withColumn(PLACE, self._places).where(fails).limit(SAMPLES)
        samples = [seen | {"tags": frozenset([name])} for seen in sightings(few, self.job.line)] if count else []
        self.job.note_matches(operator, count, samples)
        return count

    def peek(self, name: str, size: int = 10) -> list[Any]:
        """Draws, now, a uniform sample, which `job.observed` also holds: dicts, or text if the job redacts."""
        check_text(name, "A sample's name")
        drawn = self.df.orderBy(functions.rand()).limit(check_count(size, "size", most=10_000)).collect()
        line, rows = self.job.line, [row.asDict(recursive=True) for row in drawn]
        sample = rows if line.redact is None else [line.sighting(row)["shown"] for row in rows]
        self.job.note_result(name, Operator("observe", "peek", self.job.site(), functions=(Observer,)), sample)
        return sample

    def _map(self, method: str, f: Any, schema: Any, on_crash: OnCrash | None) -> DataFrame:
        guard = _guard(self.job, f, _name(f), _skips(self.job, on_crash), self._place is not None, None)
        given = self.df if self._place is None else self.df.withColumn(PLACE, self._place)
        result: DataFrame = getattr(given, method)(guard.by_stream(of_tables=True), schema)
        return result

    @property
    def _places(self) -> Column:
        return functions.lit(None).cast("string") if self._place is None else self._place

    @functools.cached_property
    def _place(self) -> Column | None:
        """What `located` reads. It is made of the scan's own metadata, which Spark carries with each row or refuses."""
        plan = self.df._jdf.queryExecution().analyzed()
        # A joined row has no one place, and to ask a cached DataFrame for its metadata is to read its files again.
        if self.df.is_cached or plan.collectLeaves().size() != 1 or plan.metadataOutput().isEmpty():
            return None
        with contextlib.suppress(AnalysisException):
            metadata = self.df.metadataColumn("_metadata")
            fields = getattr(self.df.select(metadata).schema[0].dataType, "names", ())
            if "file_path" in fields and "file_block_start" in fields:
                space, row = functions.lit(" "), metadata["row_index"] if "row_index" in fields else functions.lit("-")
                split = metadata["file_block_start"].cast("string")
                return functions.concat(row.cast("string"), space, split, space, metadata["file_path"])
        return None


def watched_udf(
    job: Job, f: Any, returns: Any, on_crash: OnCrash | None, place: Column | None
) -> Callable[..., Column]:
    name, skips = _name(f), _skips(job, on_crash)
    if hasattr(f, "evalType") and returns is not None:
        raise InvalidInput(f"{name} is a UDF, and has its return type already.")
    udf = f if hasattr(f, "evalType") else functions.udf(f, returns or "string")
    wrap = next((wrap for kind, wrap in _GUARDS.items() if getattr(PythonEvalType, kind, None) == udf.evalType), None)
    if wrap is None:
        raise InvalidInput(f"{name} takes whole groups, so it has no one row to blame. Use job.frame(df).search.")
    if skips and wrap is _STREAM:
        raise InvalidInput(f'An iterator UDF such as {name} cannot skip a row. Give it on_crash="fail".')

    def column(*args: Any, **named: Any) -> Column:
        """Each use is an operator of its own, so that one function on two columns is counted for each."""
        guard = _guard(job, udf.func, name, skips, place is not None, udf.returnType)
        guarded = UserDefinedFunction(wrap(guard), udf.returnType, name, udf.evalType, udf.deterministic)
        return guarded(*args, **named) if place is None else guarded(place, *args, **named)

    return column


def _guard(job: Job, f: Any, name: str, skips: bool, placed: bool, returns: Any) -> Guard:
    operator = Operator(OPAQUE, name, _site(job, f), on_crash="skip" if skips else "fail")
    job.coordinator.operators[operator.id] = operator
    return Guard(job.line, operator.id, f, operator.site.file, skips, placed, returns)


def _skips(job: Job, on_crash: OnCrash | None) -> bool:
    if (manner := on_crash or job.on_crash) not in ("fail", "skip"):
        raise InvalidInput(f'For a DataFrame\'s function, on_crash must be "fail" or "skip", not {quote(manner)}.')
    return manner == "skip"


def _name(f: Any) -> str:
    if not callable(f):
        raise InvalidInput(f"A function is needed, not {quote(f)}.")
    return str(getattr(f, "__name__", type(f).__name__))


def _site(job: Job, f: Any) -> Site:
    """Where the function is written, or else where it is used."""
    if (code := getattr(inspect.unwrap(getattr(f, "func", f)), "__code__", None)) is None:
        return job.site()
    return Site(code.co_filename, code.co_firstlineno, linecache.getline(code.co_filename, code.co_firstlineno).strip())

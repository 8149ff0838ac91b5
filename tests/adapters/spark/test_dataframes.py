"""The debugger on DataFrames, on real Spark."""

from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import NumberFormatException, PythonException
from pyspark.sql import functions as sql

from activedata import InvalidInput
from activedata.adapters.spark import Job

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")]

BIG = 2**60
"""No float holds the integers near it."""


@pytest.fixture
def file(tmp_path):
    """Rows 1 to 24, whose text is their number, but that rows 7 and 19 have the same word."""
    table = pa.table({"n": range(1, 25), "text": ["oops" if n in (7, 19) else str(n) for n in range(1, 25)]})
    pq.write_table(table, path := tmp_path / "the rows.parquet", row_group_size=5)
    return str(path)


@pytest.fixture
def rows(spark, file):
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", 6)
    yield spark.read.schema("n long, text string").parquet(file)
    spark.conf.unset("spark.sql.execution.arrow.maxRecordsPerBatch")


def udfs():
    def plain(text):
        return int(text) + BIG  # raises

    def series(texts: pd.Series) -> pd.Series:
        return texts.astype("int64") + BIG  # raises

    def array(texts: pa.Array) -> pa.Array:
        return pa.array([int(text) + BIG for text in texts.to_pylist()])  # raises

    def stream(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
        for texts in batches:
            yield texts.astype("int64") + BIG  # raises

    return {
        "pickled": sql.udf(plain, "long", useArrow=False),
        "optimized": sql.udf(plain, "long", useArrow=True),
        "pandas": sql.pandas_udf(series, "long"),
        "arrow": sql.arrow_udf(array, "long"),
        "iterator": sql.pandas_udf(stream, "long"),
    }


def head(caught):
    return str(caught.value).partition("\n\n")[0]


@pytest.mark.parametrize("kind", ["optimized", "pandas", "iterator"])
def test_the_error_names_the_row_the_line_of_source_and_the_input(ad, spark, rows, file, kind):
    with pytest.raises(PythonException) as caught, Job(ad, spark, "parse") as job:
        parse = job.frame(rows).udf(udfs()[kind])
        rows.where("n > 8").select("text").select(parse("text")).collect()
    assert all(part in head(caught) for part in ("failed on 'oops'", "# raises", f"{file}, row 19"))
    assert [(each.record, each.file, each.line) for each in job.culprits] == [("oops", file, 19)]
    assert [(item.places[0], item.facts["line"]) for item in ad.find("suspect")] == [("Crashed", 19)]


def test_a_skipped_row_gives_null_and_is_counted_once(ad, spark, rows):
    kinds = ["pickled", "pandas", "arrow"]
    with Job(ad, spark, "parse", on_crash="skip", max_skipped=6) as job:
        parsed = rows.select(*(job.udf(udfs()[kind])("text").alias(kind) for kind in kinds))
        assert list(map(tuple, parsed.collect())) == [(None if n in (7, 19) else n + BIG,) * 3 for n in range(1, 25)]
        assert len(parsed.where("pandas > 0").select("pandas").collect()) == 22  # Spark runs the UDF twice for this
    assert (job.skipped, {(each.record, each.file, each.line) for each in job.culprits}) == (6, {("oops", None, None)})
    assert [item.places for item in ad.find("suspect")] == [("Quarantined",)] * 6


def test_a_row_that_fails_only_for_being_alone_is_not_skipped(ad, spark):
    def inverse(numbers: pd.Series) -> pd.DataFrame:
        values = [1 / {0: 0, 5: None}.get(n, n) for n in numbers]
        numbers.iloc[1]  # it needs two rows
        return pd.DataFrame({"value": values, "many": [[value] for value in values]})

    with Job(ad, spark, "pairs", on_crash="skip") as job:
        inverses = spark.range(0, 8, 1, 1).select(
            job.udf(sql.pandas_udf(inverse, "value double, many array<double>"))("id").alias("one")
        )
        assert [row.one.value for row in inverses.collect()] == [None if n in (0, 5) else 1 / n for n in range(8)]
    assert [(each.record, each.error.partition(":")[0]) for each in job.culprits] == [
        (0, "ZeroDivisionError"),
        (5, "TypeError"),
    ]


def test_the_quarantine_has_a_limit_or_else_counts_on(ad, spark, monkeypatch):
    words = spark.range(0, 10, 1, 2).select(sql.concat(sql.lit("secret"), "id").alias("text"))
    with pytest.raises(PythonException) as caught, Job(ad, spark, "few", on_crash="skip", max_skipped=3) as job:
        words.select(job.udf(lambda text: int(text), "long")("text")).collect()
    assert ("Raise max_skipped" in head(caught), job.skipped) == (True, 3)
    monkeypatch.setattr("activedata.dataflow.findings.QUARANTINE", 4)
    with Job(ad, spark, "all", on_crash="skip", max_skipped=None) as job:
        parsed = words.select(*(job.udf(udfs()[kind])("text") for kind in ("pandas", "arrow")))
        assert list(map(tuple, parsed.collect() + parsed.limit(99).collect())) == [(None, None)] * 20
    assert (job.skipped, len(job.culprits)) == (20, 4)


def test_a_mapped_row_is_dropped_and_no_result_is_doubled(ad, spark, rows):
    def tables(batches):
        for table in batches:
            yield -table[["n"]]
            table["n"] = table.pop("text").astype("int64")
            yield table

    def records(batches):
        for batch in batches:
            yield pa.record_batch({"n": batch["text"].cast("int64")})

    sound = [n for n in range(1, 25) if n not in (7, 19)]
    with Job(ad, spark, "map", on_crash="skip") as job:
        both = [row.n for row in job.map_in_pandas(rows, tables, "n long").collect()]
        assert sorted(both) == sorted(sound + [-n for n in sound])
        assert [row.n for row in job.map_in_arrow(rows, records, "n long").collect()] == sound
    assert [(each.record, each.line) for each in job.culprits] == [
        ({"n": n, "text": "oops"}, n) for n in (7, 7, 19, 19)
    ]


def test_rows_that_fail_only_together_are_neither_blamed_nor_skipped(ad, spark, rows):
    def unique(batches):
        for table in batches:
            yield table.set_index(table.n // 2).reindex([0])

    def gathering(batches):
        yield pd.concat([table.astype("int64") for table in batches])

    with Job(ad, spark, "batch", on_crash="skip") as job:
        with pytest.raises(PythonException) as together, job.acting():
            job.map_in_pandas(rows.select("n"), unique, "n long").collect()
        with pytest.raises(PythonException) as kept, job.acting():
            job.map_in_pandas(rows, gathering, "n long, text long").collect()
    assert "a batch of 6 rows" in head(together) and "No single row" in head(together)
    assert "would lose others" in head(kept) and "row 7" in head(kept)
    assert (job.skipped, [each.alone for each in job.culprits]) == (0, [False, True])


def test_a_caught_crash_is_not_blamed_for_a_later_error(ad, spark, tmp_path):
    (path := tmp_path / "texts.csv").write_text("1\n\noops\n")
    texts = spark.read.csv(str(path), "text string")
    with pytest.raises(KeyError) as caught, Job(ad, spark, "caught") as job:
        with pytest.raises(PythonException):
            texts.select(job.frame(texts).udf(udfs()["arrow"])(texts=texts.text)).collect()
        raise KeyError("other")
    assert not hasattr(caught.value, "__notes__")
    assert [(each.record, each.file, each.line) for each in job.culprits] == [({"texts": "oops"}, str(path), None)]
    assert [item.places for item in ad.find("suspect")] == [("Crashed",)]


def test_a_bad_cast_is_found_in_a_logarithmic_number_of_trials(ad, spark, rows, file):
    trials = []

    def positive(df):
        trials.append(df)
        return df.where(df.text.cast("int") > 0)

    kept = spark.sparkContext._jsc.getPersistentRDDs().keySet().toString()
    with pytest.raises(NumberFormatException) as caught, Job(ad, spark, "cast") as job:
        job.frame(rows.where("n > 8")).transform(positive).collect()
    assert all(part in head(caught) for part in ("{'n': 19, 'text': 'oops'}", "CAST_INVALID_INPUT", f"{file}, row 19"))
    assert len(trials) <= 2 * 4 + 4 and len(job.culprits) == 1
    assert len(spark.sparkContext._jsc.getPersistentRDDs().keySet().toString()) <= len(kept)


def test_a_search_evaluates_every_column_and_says_when_no_row_is_at_fault(ad, spark):
    with Job(ad, spark, "search") as job:
        numbers = job.frame(spark.range(0, 4, 1, 3))
        culprit = numbers.search(lambda df: df.selectExpr("id", "1 / (id - 2)"))
        overflow = numbers.search(lambda df: df.selectExpr(f"sum(id + {3 * BIG})"))
        assert numbers.search(lambda df: df) is None
    assert (culprit.record, culprit.file, "DIVIDE_BY_ZERO" in culprit.error) == ({"id": 2}, None, True)
    assert (overflow.alone, "No single row" in str(overflow)) == (False, True)


def test_checks_count_exactly_and_samples_are_bounded_and_redacted(ad, spark, rows):
    with Job(ad, spark, "check") as job:
        assert job.frame(rows).check("numeric", "try_cast(text as int) > 0") == 2
        sample = job.frame(rows).peek("some", 3)
    assert [(each.record["n"], each.line) for each in job.suspects] == [(7, 7), (19, 19)]
    assert job.observed == {"some": sample} and len({row["n"] for row in sample}) == 3
    with Job(ad, spark, "flood", redact=True) as job:
        many = job.frame(spark.range(0, 200_000, 1, 2))
        many.check("even", sql.col("id") % 2 == 0)
        assert many.peek("some", 2) == ["<dict>"] * 2
    assert (job.counts, len(job.suspects)) == ({"even": 100_000}, 100)
    assert [item.facts["record"] for item in ad.find("suspect") if item.facts["job"] == "flood"] == ["<dict>"] * 100


def test_what_cannot_be_done_right_is_refused(ad, spark, rows):
    def mean(values: pd.Series) -> float:
        return values.mean()

    with Job(ad, spark, "refusals", on_crash="skip") as job:
        frame = job.frame(rows)
        for reason, attempt in {
            "cannot skip": lambda: job.udf(udfs()["iterator"]),
            "whole groups": lambda: job.udf(sql.pandas_udf(mean, "double")),
            '"fail" or "skip"': lambda: job.udf(int, "long", on_crash="pause"),
            "fails in the JVM": lambda: frame.transform(lambda df: df),
            "returns a DataFrame": lambda: frame.search(lambda df: None),
            "true or false": lambda: frame.check("n", "n + 1"),
            "takes a DataFrame": lambda: job.frame([1]),
            "input itself": lambda: job.frame(rows.selectExpr("int(text)")).search(lambda df: df),
        }.items():
            with pytest.raises(InvalidInput, match=reason):
                attempt()

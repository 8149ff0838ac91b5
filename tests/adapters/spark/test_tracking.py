"""`track`, on real Spark."""

import runpy
import shutil
from pathlib import Path

import pytest

import activedata
from activedata import InvalidInput, TimedOut
from activedata.adapters.files import Locations
from activedata.adapters.spark import Job, track
from activedata.adapters.spark.ingestion import ingest
from activedata.handlers.provenance.outline import outline
from tests.deployments import OverHttp

pytestmark = pytest.mark.slow


@pytest.fixture
def ad(tmp_path):
    with activedata.connect(tmp_path / "activedata.db") as ad:
        yield ad


@pytest.fixture
def raw(tmp_path):
    (tmp_path / "raw").mkdir()
    for name in ("a", "b", "c, and d"):
        (tmp_path / "raw" / f"{name}.txt").write_text(f"{name}\n")
    return tmp_path / "raw"


def made_from(ad, path):
    """The names of the folders in which files were made from it."""
    steps = ad.lineage("file", Locations().resolve(path).id, "down")
    return {Path(step.ref[1]).parent.name for step in steps if step.ref[0] == "file" and step.relation == "product"}


def test_files_are_joined_to_what_rdds_dataframes_and_streams_make_of_them(ad, spark, sc, raw, tmp_path):
    with ad.process("make") as run:
        run.reads(raw)  # so that the files are known, as a watcher would have them
    with track(ad, spark) as tracker:
        sc.textFile(f"{raw}/[ab].txt").saveAsTextFile(str(tmp_path / "rdd"))
        sc.wholeTextFiles(f"{raw}/b.txt", 1).saveAsPickleFile(str(tmp_path / "whole"))
        spark.read.text(f"{raw}/*.txt").write.text(str(tmp_path / "frame"))
        spark.sql(f"insert overwrite directory '{tmp_path}/sql' using csv select * from text.`{tmp_path}/rdd`")
        stream = spark.readStream.text(f"{raw}/c*").writeStream.format("text").trigger(availableNow=True)
        stream.start(str(tmp_path / "stream"), checkpointLocation=str(tmp_path / "checkpoint")).awaitTermination()
        report = tracker.flush()
    assert made_from(ad, raw / "a.txt") == {"rdd", "frame", "sql"}
    assert made_from(ad, raw / "b.txt") == {"rdd", "whole", "frame", "sql"}
    assert made_from(ad, raw / "c, and d.txt") == {"frame", "stream"}
    steps = list(ad.lineage("file", Locations().resolve(raw / "a.txt").id, "down"))
    folded, whole = ({row.steps[0].ref[0] for row in outline(steps, fold)} for fold in (True, False))
    assert whole - folded == {"spark_job", "spark_stage"}
    jobs = list(ad.find("spark_job"))
    assert [job.places for job in jobs] == [("Succeeded",)] * report.jobs
    assert [job.facts["batch"] for job in jobs if "batch" in job.facts] == [0]
    assert (report.refused, report.incomplete_runs, tracker.kept, list(ad.find("spark_task"))) == (0, 0, None, [])


def test_a_failed_job_produces_nothing(ad, spark, sc, raw, tmp_path):
    with track(ad, spark, tasks=True):
        with pytest.raises(Exception, match="invalid literal"):
            sc.textFile(f"{raw}/a.txt", 1).map(int).saveAsTextFile(str(tmp_path / "rdd"))
        with pytest.raises(Exception, match="CAST_INVALID_INPUT"):
            spark.read.text(f"{raw}/a.txt").selectExpr("cast(value as int)").write.csv(str(tmp_path / "frame"))
        spark.range(1).rdd.isEmpty()  # its events come after the failures', which Spark raises first and logs second
    for model, count in {"run": 2, "spark_job": 2, "spark_stage": 2, "spark_task": 4}.items():
        assert len(list(ad.find(model, place="Failed"))) == count
    assert [
        step.relation
        for step in ad.lineage("file", Locations().resolve(raw / "a.txt").id, "down")
        if step.ref[0] == "run"
    ] == ["derived"] * 2
    assert not list(ad.find("snapshot"))


def test_the_errors_of_a_job_that_redacts_are_not_stored(ad, spark, sc):
    texts = sc.parallelize(["private"], 1)
    with track(ad, spark, tasks=True):
        with pytest.raises(Exception, match="private"), Job(ad, sc, "hidden", redact=True) as job:
            job.watch(texts).map(int).collect()
        sc.emptyRDD().collect()  # its events come after the failure's
    assert [item.facts["error"] for item in ad.find("spark_job", place="Failed")] == ["(redacted)"]
    assert "private" not in str([item.facts for model in ad.models() for item in ad.find(model)])


def test_an_outage_stalls_nothing_and_loses_nothing(spark, sc, caplog):
    with OverHttp(None) as service:
        ad = service.connect()
        service.stop()
        tracker = track(ad, spark, patience=0.3)
        assert sc.parallelize([1, 2], 1).sum() == 3
        with pytest.raises(TimedOut, match="not recorded yet"):
            tracker.flush(0.1)
        tracker.close()
        assert f"activedata ingest spark {tracker.kept}" in caplog.text
        service.start()
        assert ingest(ad, tracker.kept).jobs == 1
        shutil.rmtree(tracker.kept.parent)
        assert [job.places for job in ad.find("spark_job")] == [("Succeeded",)]


def test_closing_the_client_records_the_rest_and_leaves_spark_as_it_was(ad, spark, sc):
    rdd = sc.parallelize([1], 1)
    save = type(rdd).saveAsTextFile
    track(ad, spark)
    rdd.collect()
    ad.close()
    assert (type(rdd).saveAsTextFile, spark.conf.get("spark.sql.maxMetadataStringLength", None)) == (save, None)
    with activedata.connect(ad.url) as again:
        assert [job.places for job in again.find("spark_job")] == [("Succeeded",)]
    with pytest.raises(InvalidInput, match=r"needs a SparkSession .* not \"SparkContext\""):
        track(ad, sc)


def test_the_example_reruns_spark_for_the_changed_file_alone(spark, tmp_path, capsys):
    runpy.run_path(str(Path(__file__).parents[3] / "examples/spark_rerun.py"))["main"](tmp_path, spark)
    assert capsys.readouterr().out.splitlines() == [
        "At first: 4 tasks ran, and Spark read monday.csv, tuesday.csv, wednesday.csv.",
        '  {"rice": 7, "salt": 1, "tea": 6}',
        "With no change: 0 tasks ran, and Spark read nothing.",
        '  {"rice": 7, "salt": 1, "tea": 6}',
        "With Tuesday corrected: 2 tasks ran, and Spark read tuesday.csv.",
        '  {"rice": 52, "salt": 1, "tea": 6}',
    ]

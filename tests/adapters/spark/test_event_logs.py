"""Event logs, from Spark itself and made up here. No Spark runs."""

import csv
import json
import os
import threading
import tracemalloc
from collections import Counter
from pathlib import Path

import pytest
import zstandard

from activedata import InvalidInput
from activedata.adapters.spark import plans
from activedata.adapters.spark.events import Metadata, Plan
from activedata.adapters.spark.ingestion import ingest
from tests.cli.terminal import Terminal
from tests.support import eventually

REAL = Path(os.environ.get("SPARK_EVENT_LOGS") or Path(__file__).parents[4] / "shared/data/spark-events")
real = pytest.mark.skipif(not REAL.is_dir(), reason="no real event logs: name their folder in SPARK_EVENT_LOGS")
SQL = "org.apache.spark.sql.execution.ui.SparkListenerSQLExecution"
T = 1_700_000_000_000


def event(kind, **fields):
    named = {name.replace("_", " "): value for name, value in fields.items()}
    return {"Event": kind if "." in kind else f"SparkListener{kind}", **named}


START = event("ApplicationStart", App_Name="nightly", App_ID="app", Timestamp=T)
END = event("ApplicationEnd", Timestamp=T + 9_000)


def job(number, error=None, tasks=1, **properties):
    stage = {"Stage ID": number, "Number of Tasks": tasks}
    yield event("JobStart", Job_ID=number, Submission_Time=T + 1_000, Stage_Infos=[stage], Properties=properties)
    yield event("StageSubmitted", Stage_Info=stage)
    for index in range(tasks):
        task = {"Task ID": number * tasks + index, "Launch Time": T + 1_100, "Finish Time": T + 1_200}
        yield event("TaskStart", Stage_ID=number, Task_Info=task)
        yield event("TaskEnd", Stage_ID=number, Task_Info=task, Task_End_Reason={"Reason": "Success"})
    yield event("StageCompleted", Stage_Info=stage)
    result = {"Result": "JobFailed", "Exception": {"Message": error}} if error else {"Result": "JobSucceeded"}
    yield event("JobEnd", Job_ID=number, Completion_Time=T + 2_000, Job_Result=result)


def query(error=None, **ending):
    scan = {"nodeName": "Scan csv", "metadata": {"Location": "InMemoryFileIndex(2 paths)[s3a://lake/in.csv, ...]"}}
    write = "Execute InsertIntoHadoopFsRelationCommand s3a://lake/out, false, CSV, [path=out], Overwrite, [a]"
    yield event(f"{SQL}Start", executionId=0, time=T + 500, sparkPlanInfo={"simpleString": write, "children": [scan]})
    yield from job(0, error, **{"spark.sql.execution.id": "0"})
    yield event(f"{SQL}End", executionId=0, time=T + 3_000, **ending)


def lines(*events):
    return b"".join(json.dumps(each, separators=(",", ":")).encode() + b"\n" for each in events)


@pytest.fixture
def log(tmp_path):
    def write(*events):
        (tmp_path / "log").write_bytes(lines(*events))
        return tmp_path / "log"

    return write


def places(ad, model):
    return {item.id: item.places[0] for item in ad.find(model)}


def last(ad):
    return ad.latest(1)[0].seq


@real
@pytest.mark.slow
def test_real_logs_agree_with_the_history_server(deploy):
    with (REAL / "expected.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    logs = {path.name: path for path in REAL.iterdir() if path.suffix != ".tsv"}
    assert {row["file"] for row in rows} < logs.keys()
    for name, path in logs.items():
        with deploy() as service:
            ad = service.client
            report = ingest(ad, path, tasks=True)
            assert (report.refused, report.damaged_lines, report.has_ended) == (0, 0, "truncated" not in name)
            before = last(ad)
            assert (ingest(ad, path, tasks=True), last(ad)) == (report, before)
            for row in (row for row in rows if row["file"] == name):
                if row["scope"].startswith("stage"):
                    facts = ad.item("spark_stage", f"{report.application}/{row['scope'].replace(' ', '/')}").facts
                    found = {**facts, "num_tasks": facts["tasks"]}
                else:
                    jobs, stages, tasks = (Counter(places(ad, f"spark_{m}").values()) for m in ("job", "stage", "task"))
                    found = {"jobs": jobs.total(), "failed_jobs": jobs["Failed"], "stages": stages.total()}
                    found |= {"failed_stages": stages["Failed"], "failed_tasks": tasks["Failed"]}
                    found["completed_tasks"] = tasks["Succeeded"]
                expected = {key: int(value) for key, value in list(row.items())[2:] if value}
                assert {key: found[key] for key in expected} == expected, row


def test_tasks_are_parts_of_stages_of_jobs_of_the_application(ad, log):
    ingest(ad, log(START, *job(0), END), tasks=True)
    chain = [("spark_task", "app/task/0"), ("spark_stage", "app/stage/0.0"), ("spark_job", "app/job/0")]
    assert [parent[:2] for [parent] in ad.parents(chain)] == [*chain[1:], ("spark_app", "app")]
    told = [each.transition for each in ad.history("spark_job", "app/job/0")]
    assert told == ["spark_job.create", "spark_job.start", "spark_job.succeed"]


def test_a_log_may_lack_any_one_event(deploy, log):
    whole = [START, *query(), END]
    for hole in range(len(whole)):
        with deploy() as service:
            ad = service.client
            assert ingest(ad, log(*whole[:hole], *whole[hole + 1 :]), tasks=True).refused == 0
            assert list(places(ad, "spark_job").values()) == ["Lost" if "Job Result" in whole[hole] else "Succeeded"]


def test_a_late_end_corrects_a_job_that_seemed_lost(ad, log):
    *beginning, end = job(0)
    ingest(ad, log(START, *beginning, END))
    assert places(ad, "spark_job") == {"app/job/0": "Lost"}
    ingest(ad, log(START, *beginning, END, end))
    assert places(ad, "spark_job") == {"app/job/0": "Succeeded"}


def test_a_query_joins_what_it_read_to_what_it_wrote_and_admits_what_is_unnamed(ad, log):
    assert ingest(ad, log(START, *query(), END)).incomplete_runs == 1
    assert ("folder", "s3://lake/out") in [
        step.ref[:2] for step in ad.lineage("file", "s3://lake/in.csv", "down", containers=True)
    ]
    assert ad.item("run", "app/sql/0").facts["params"] == {"application": "app", "unnamed": 1}


def test_a_failed_job_produces_nothing_though_its_query_and_application_end_first(ad, log):
    *beginning, failure, end = query("out of memory")
    ingest(ad, log(START, *beginning, end, END, failure))
    assert places(ad, "run") == {"app/sql/0": "Failed"}
    assert not [step for step in ad.lineage("file", "s3://lake/in.csv", "down") if step.relation == "product"]


@pytest.mark.parametrize(("ending", "place"), [({"errorMessage": ""}, "Completed"), ({}, "Failed")])
def test_a_query_survives_a_cancelled_job_only_if_spark_says_so(ad, log, ending, place):
    ingest(ad, log(START, *query("[SPARK_JOB_CANCELLED] Job 0 cancelled as it is not needed", **ending), END))
    assert places(ad, "run") == {"app/sql/0": place}


def test_secrets_are_not_stored(ad, log):
    error = "No driver for jdbc:mysql://db/x?password=hunter2 or jdbc:oracle:thin:scott/hunter2@db:1521"
    settings = {"spark.hadoop.fs.s3a.secret.key": "hunter2", "spark.job.description": "load ftp://me:hunter2@db/x"}
    ingest(ad, log(START, *job(0, error, **settings), END))
    assert "jdbc:mysql://db/x" in ad.item("spark_job", "app/job/0").facts["error"]
    assert "hunter2" not in repr([each.facts for each in ad.latest(1_000)])


@pytest.mark.parametrize(
    ("location", "reads", "unnamed"),
    [
        ("InMemoryFileIndex(2 paths)[file:/a, file:/b, c]", {"file:/a", "file:/b, c"}, 0),
        ("InMemoryFileIndex(9 paths)[file:/a, ...]", {"file:/a"}, 8),
        ("InMemoryFileIndex[file:/a, file:/some/lo...", {"file:/a"}, 1),
        ("InMemoryFileIndex[file:/some/lo...]", set(), 1),
        ("InMemoryFileIndex(0 paths)[]", set(), 0),
    ],
)
def test_a_path_that_was_cut_short_is_never_taken(location, reads, unnamed):
    assert plans.of_plan(Plan(metadata=Metadata(location))) == plans.Touched(reads, {}, unnamed)


def test_rolling_parts_are_read_in_order_of_number_past_damage(ad, tmp_path):
    pack = zstandard.ZstdCompressor().compress
    (tmp_path / "events_2_app.zstd").write_bytes(pack(lines(START)) + pack(lines(*job(0)) + b"\0\0\0\n"))
    (tmp_path / "events_10_app").write_bytes(lines(*job(1), END)[:-9])
    report = ingest(ad, tmp_path)
    assert (report.jobs, report.damaged_lines, report.has_ended) == (2, 2, False)
    assert places(ad, "spark_job") == {"app/job/0": "Succeeded", "app/job/1": "Succeeded"}


def test_a_growing_log_is_followed_through_its_renaming(ad, tmp_path):
    path, stop = tmp_path / "app.zstd.inprogress", threading.Event()
    first, rest = (zstandard.compress(lines(*each)) for each in ([START, *job(0)], [*job(1), END]))
    with path.open("wb", buffering=0) as file:
        follower = threading.Thread(target=ingest, args=(ad, path), kwargs={"follow": True, "stop": stop})
        follower.start()
        try:
            file.write(first + rest[:20])
            eventually(lambda: "spark_job" in ad.models() and ad.items([("spark_job", "app/job/0")])[0])
            path.rename(tmp_path / "app.zstd")
            file.write(rest[20:])
            follower.join(30)
            assert not follower.is_alive()
        finally:
            stop.set()
    assert places(ad, "spark_job") == {"app/job/0": "Succeeded", "app/job/1": "Succeeded"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"name,size\n", "is not a Spark event log"),
        (b'{"eventType": "START"}\n', "is not a Spark event log"),
        (zstandard.compress(b"some other text\n"), "is not a Spark event log"),
        (b"", "it is empty"),
        (b"LZ4Block\x25\0\0", "compressed with lz4"),
        (b"\x28\xb5\x2f\xfd" + b"\xff" * 50, "is damaged"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(ad, tmp_path, content, cause):
    (tmp_path / "other").write_bytes(content)
    with pytest.raises(InvalidInput, match=f"other.* {cause}"):
        ingest(ad, tmp_path / "other")


@pytest.mark.slow
def test_memory_does_not_grow_with_the_log(ad, log):
    def peak(tasks):
        path = log(START, *job(0, tasks=tasks), END)
        tracemalloc.start()
        try:
            assert ingest(ad, path).tasks == tasks
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(3_000) > peak(20_000) / 1.3


def test_the_command_sums_up_a_log_and_creates_no_store_for_what_is_none(log, tmp_path):
    cli, path = Terminal(tmp_path / "new.db"), log(START, *job(0), *job(1, "no"), END)
    (tmp_path / "notes.txt").write_text("not events\n")
    assert "notes.txt" in cli.error("ingest", "spark", path, tmp_path / "notes.txt", status=2)
    assert not (tmp_path / "new.db").exists()
    assert cli("ingest", "spark", path).stdout == "app: 2 jobs (1 failed), 2 stages, 2 tasks.\n"
    assert cli.one("ingest", "spark", path, "--follow", "--tasks")["failed_jobs"] == 1
    assert len(cli.rows("ls", "spark_task")) == 2

"""Profiles of event logs, from Spark itself and made up here. No Spark runs."""

import contextlib
import os
import tracemalloc
from pathlib import Path

import pytest

from activedata.adapters.spark.activities import SparkLog
from activedata.dataflow.profiling import live, whole, windows
from tests.benchmarks.profiling import EPOCH, application, event, save, task
from tests.cli.terminal import Terminal

REAL = Path(os.environ.get("SPARK_EVENT_LOGS") or Path(__file__).parents[4] / "shared/data/spark-events")


def job(number, start, end, *events):
    yield event("JobStart", Job_ID=number, Submission_Time=EPOCH + start)
    yield from events
    yield event("JobEnd", Job_ID=number, Completion_Time=EPOCH + end, Job_Result={"Result": "JobSucceeded"})


@pytest.fixture
def profile(tmp_path):
    def run(*events):
        with contextlib.closing(SparkLog(save(tmp_path / "log", events))) as log:
            return whole(log)

    return run


@pytest.mark.skipif(not REAL.is_dir(), reason="no real event logs: name their folder in SPARK_EVENT_LOGS")
@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("app-20161115172038-0000", (1, 0, 10)),
        ("application_1628109047826_1317105", (1, 0, 0)),
        ("eventlog_v2_local-1623876083964", (1, 0, 0)),
        ("local-1422981780767", (3, 1, 1)),
        ("local-1776286786993.zstd", (23, 1, 11)),
        ("truncated_eventlog", (2, 0, 0)),
    ],
)
def test_real_logs(name, counts):
    found = Terminal().one("profile", REAL / name, "--window", "2s")
    assert (found["jobs"], found["failed_jobs"], found["failed_tasks"]) == counts
    followed = [] if name == "truncated_eventlog" else Terminal().rows("profile", REAL / name, "-f", "--window", "2s")
    for part in found, *found["windows"], *followed:
        for table in "by_activity", "by_stage", "by_worker", "time_by_activity":
            assert sum(part[table].values()) == pytest.approx(1)


def test_what_is_no_log_is_refused_by_name(tmp_path):
    (tmp_path / "notes.txt").write_text("nothing of the kind\n")
    assert 'notes.txt" is not a Spark event log' in Terminal().error("profile", tmp_path / "notes.txt", status=2)


def test_a_core_given_away_before_its_result_is_logged_is_not_scheduling(profile):
    run = profile(*job(0, 0, 2001, *task(0, 0, 1, 1002), *task(1, 0, 1000, 2000)))
    assert run.by_activity["scheduling"].critical < 0.01
    assert set(run.by_worker) == {"driver", "executor 1 core 0"}


@pytest.mark.parametrize(("kept", "driver"), [(7, 0.8), (6, 0.8), (4, 0.9)], ids=["ended", "open", "stage open"])
def test_a_job_without_times_starts_with_its_first_stage(profile, kept, driver):
    def stage(number, submitted):
        times = {"Submission Time": EPOCH + submitted, "Completion Time": EPOCH + 1000}
        return event("StageCompleted", Stage_Info={"Stage ID": number, **times})

    events = [
        event("ApplicationStart", Timestamp=EPOCH),
        event("JobStart", Job_ID=0, Stage_IDs=[0, 1]),
        *task(0, 0, 900, 1000),
        stage(1, 850),
        stage(0, 800),
        event("JobEnd", Job_ID=0, Job_Result={"Result": "JobSucceeded"}),
    ]
    assert profile(*events[:kept]).by_activity["driver"].critical == pytest.approx(driver)


def test_an_idle_shell_does_not_hide_its_job(profile):
    run = profile(*job(0, 0, 100, *task(0, 0, 1, 99)), event("ApplicationEnd", Timestamp=EPOCH + 60_000))
    assert run.finding.endswith("after the last job, when it may have been idle")
    assert run.findings[1].text.startswith("stage 0 is under 1% of the critical path")


def test_the_loser_of_a_speculation_is_off_the_path(profile):
    loser, winner = task(0, 0, 1, 1500, reason="TaskKilled"), task(1, 0, 900, 1000, "2", speculative=True)
    run = profile(*job(0, 0, 1001, *loser, *winner), *job(1, 1600, 1700, *task(2, 1, 1601, 1699)))
    assert [finding.cause for finding in run.findings[:2]] == ["straggler", "driver"]


def test_a_lost_executor_is_a_failure_and_its_old_successes_are_not(profile):
    done, lost = task(0, 0, 1, 100), task(1, 0, 100, 3000, reason="ExecutorLostFailure")
    again = task(0, 0, 1, 3000, reason="Resubmitted")[1]
    run = profile(*job(0, 0, 3101, *done, *lost, again, *task(2, 0, 3001, 3100, "2")))
    assert run.findings[0].cause == "failure"
    assert "executor 1 core 1" not in run.by_worker


def test_a_short_job_beside_a_long_one_is_off_the_path(profile):
    run = profile(*job(0, 0, 5000, *task(0, 0, 1, 4999), *job(1, 1000, 2000, *task(1, 1, 1001, 1999))))
    assert run.by_stage["0"].critical > 0.99
    assert run.by_stage["1"].critical == 0 < run.by_stage["1"].time


@pytest.mark.parametrize("missing", [2, 3, 5, 7])
def test_holes_leave_every_window_a_path(profile, missing):
    run = profile(*(each for index, each in enumerate(application(100, 20, 4)) if (index + 1) % missing))
    for part in run, *windows(run, 0.1):
        assert sum(part.graph.shares) == pytest.approx(1)


def test_a_log_is_followed_as_it_grows(tmp_path):
    whole_log = save(tmp_path / "whole", application(200, 20, 4))
    text = whole_log.read_bytes()
    pieces = [text[at : at + 50_001] for at in range(0, len(text), 50_001)]
    (path := tmp_path / "app.inprogress").touch()

    def grow(_):
        with path.open("ab") as file:
            file.write(pieces.pop(0))
        if not pieces:
            path.rename(tmp_path / "app")

    with contextlib.closing(SparkLog(path)) as log, contextlib.closing(SparkLog(whole_log)) as finished:
        seen = [(len(pieces), part) for part in live(log, 1, pause=grow)]
        for (_, part), expected in zip(seen, windows(whole(finished), 1), strict=True):
            assert part.document()["by_activity"] == pytest.approx(expected.document()["by_activity"])
    assert seen[0][0] > 0


def test_following_takes_no_more_memory_for_a_longer_log(tmp_path):
    def peak(tasks):
        with contextlib.closing(SparkLog(save(tmp_path / str(tasks), application(tasks, 20, 4)))) as log:
            tracemalloc.start()
            try:
                assert sum(1 for _ in live(log, 2)) > tasks / 100
                return tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

    assert peak(2000) < 1.25 * peak(400)

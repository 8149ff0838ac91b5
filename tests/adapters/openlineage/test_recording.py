import itertools
import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from activedata import InvalidInput
from activedata.adapters.openlineage import Recorder, read
from activedata.adapters.provenance.tables import snapshot_to_read, snapshot_written
from tests.adapters.openlineage.telling import (
    SAMPLES,
    dataset,
    event,
    jobs,
    near,
    needs_samples,
    picture,
    run_id,
    snapshot,
    tell,
)


def columns(ad, id, direction):
    steps = ad.lineage("column", id, direction, certain=True)
    return {f"{step.item.facts['dataset']}#{step.item.facts['field']}" for step in steps}


@needs_samples
def test_an_airflow_dag_is_traced_from_a_column_of_a_file_to_a_column_of_another(ad):
    assert tell(ad, *read(SAMPLES / "airflow")).events == {"run": 8}
    assert jobs(ad, "file", "gs://mock-bucket/test.csv", "down") == {
        f"airflow/BQ.{task}" for task in ("upload", "copy", "download")
    }
    assert columns(ad, "gs://mock-bucket/test.csv#a", "down") == {
        "bigquery/mock-project.test.upload#a",
        "bigquery/mock-project.test.upload_cp#a",
        "gs://mock-bucket/result.csv#a",
    }
    assert ad.members("run", "01936893-9751-7a91-a2a0-a51101a3970c").marking == {"run.Completed": 3}


@needs_samples
def test_a_spark_table_is_known_by_its_folder_and_by_its_name(ad):
    tell(ad, *read(SAMPLES / "spark"))
    source = Recorder(ad).locations.resolve("/tmp/cll_test/cll_source2").id
    by_name = jobs(ad, "table", "file:/tmp/cll_test/default.cll_source2", "down")
    assert jobs(ad, "folder", source, "down") == by_name
    assert [name.rpartition(".")[2] for name in by_name] == ["default_tbl1"]
    assert {each.rpartition("#")[2] for each in columns(ad, f"{source}#c", "down")} == {"agg"}


@needs_samples
def test_odd_times_and_events_without_a_run_are_taken(ad):
    assert tell(ad, *read(SAMPLES / "edge-cases")).events == {"run": 4, "job": 1, "dataset": 1}
    assert ad.item("run", "43d7db3b-8984-4cda-b237-8c6919b36670").facts["started"] == "2020-12-28T19:51:01.641499+00:00"
    assert ad.item("column", "my-dataset-namespace/my-dataset-name#col_a").part_of[0][0] == "table"
    job = ad.item("job", "my-scheduler-namespace/myjob")
    assert job.facts["outputs"] == ["my-datasource-namespace/instance.schema.output-1"]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_no_complete_vouches_for_what_a_failed_job_wrote(ad, order):
    """Spark ends the job's SQL execution, and then the application, with COMPLETE whatever has happened."""
    out = dataset("out", columns={"x": ["in#x"]})
    events = [
        event("FAIL", "job", 2, [], [], "app", errorMessage={"message": "disk full"}),
        event("COMPLETE", "job", 3, ["in"], [out], "app"),
        event("COMPLETE", "app", 4, ["in"], [out, "log"]),
    ]
    tell(ad, event("COMPLETE", "reader", 5, ["out"]))
    for index in order:
        tell(ad, events[index])
    job = ad.item("run", run_id("job"))
    assert (job.places, job.facts["error"]) == (("Failed",), "disk full")
    assert near(ad, "job", "product") == set()
    assert near(ad, "app", "product") == {snapshot("log", "app")}
    assert near(ad, "reader", "source") == {snapshot("out", None)}
    assert columns(ad, "db/in#x", "down") == set()


def test_five_starts_and_two_completes_are_one_run_and_so_is_a_complete_alone(ad):
    starts = [event("START", "a", minute, ["in"], ["mid"]) for minute in (0, 1, 1, 3, 4)]
    events = [*starts, event("COMPLETE", "a", 2), event("COMPLETE", "a", 5), event("COMPLETE", "b", 6, ["mid"])]
    for each in events:
        tell(ad, each)
    assert [run.places for run in ad.find("run")] == [("Completed",)] * 2
    assert near(ad, "a", "product") == near(ad, "b", "source") == {snapshot("mid", "a")}
    seq = ad.status().seq
    tell(ad, *events)
    assert ad.status().seq == seq


def test_a_handler_of_a_completed_run_sees_its_outputs(ad):
    Recorder(ad)
    seen = []
    ad.on("run.complete", name="outputs")(lambda completed: seen.append(near(ad, "a", "product")))
    tell(ad, event("COMPLETE", "a", 1, [], ["out"]))
    ad.drain()
    assert seen == [{snapshot("out", "a")}]


@pytest.mark.parametrize("name", ["t", "s3://lake/t", "s3://lake/t.csv"])
def test_overwriting_does_not_rewrite_the_past(ad, name):
    for minute, run in enumerate(["bad", "good"]):
        tell(ad, event("COMPLETE", run, 2 * minute, [f"{run}_input"], [dataset(name, overwrite=True)]))
        tell(ad, event("COMPLETE", f"after_{run}", 2 * minute + 1, [name]))
    assert jobs(ad, "table", "db/bad_input", "down") == {"bad", "after_bad"}
    assert jobs(ad, "run", run_id("after_good"), "up") == {"good"}


def test_a_column_is_traced_through_appends_that_say_nothing_of_it(ad):
    tell(
        ad,
        event("COMPLETE", "load", 1, [], [dataset("t", columns={"a": ["raw#a"], "b": ["raw#b"]})]),
        event("COMPLETE", "append", 2, [], ["t"]),
        event("COMPLETE", "report", 3, [], [dataset("r", columns={"sum": ["t#a"], "other": ["t#b"]})]),
        event("COMPLETE", "rebuild", 4, [], [dataset("t", overwrite=True)]),
        event("COMPLETE", "later", 5, [], [dataset("l", columns={"sum": ["t#a"]})]),
    )
    assert columns(ad, "db/raw#a", "down") == {"db/t#a", "db/r#sum"}


def test_reading_by_folder_by_glob_and_by_name_agree(lab):
    ad, top, recorder = lab.ad, lab.root / "detector", Recorder(lab.ad, lab.locations)
    paths = [lab.write(f"detector/part {n}.csv") for n in range(10)]
    lab.watch("detector")
    ids, now = [lab.locations.resolve(path).id for path in paths], datetime.now(UTC)
    reads = {"folder": [top], "glob": [f"{top}/*.csv"], "names": paths, "some": [f"{top}/part {{1,2}}.cs?"]}
    events = [event("COMPLETE", run, now, inputs) for run, inputs in reads.items()]
    recorder.record(events)
    everything = {("original", id, 1) for id in ids}
    assert near(ad, "folder", "source") == near(ad, "glob", "source") == near(ad, "names", "source") == everything
    assert ad.members("folder", lab.locations.resolve(top).id).total == 11  # and its initial snapshot

    time.sleep(0.05)
    paths[7].write_bytes(b"another frame")
    recorder.record([event("COMPLETE", "again", datetime.now(UTC), [paths[7]]), *events])  # before the watcher looks
    lab.watch("detector")
    assert jobs(ad, "original", ids[7], "down", version=1) == {"folder", "glob", "names"}
    assert jobs(ad, "original", ids[7], "down") == {"again"}


def test_a_run_that_writes_a_folder_produced_the_files_that_appeared_meanwhile(lab):
    lab.write("detector/old.csv")
    time.sleep(0.05)
    start, new = datetime.now(UTC), lab.write("detector/new.csv")
    writes = [new.parent]
    recorder = Recorder(lab.ad, lab.locations)
    recorder.record([event("START", "w", start), event("COMPLETE", "w", datetime.now(UTC), [], writes)])
    lab.watch("detector")
    recorder.record([event("COMPLETE", "r", datetime.now(UTC), [new])])
    assert [ref[1].rpartition("/")[2] for ref in near(lab.ad, "w", "product") if ref[0] == "original"] == ["new.csv"]
    assert jobs(lab.ad, "run", run_id("r"), "up") == {"w"}


@pytest.mark.parametrize("order", [1, -1])
def test_and_so_it_did_if_no_watcher_has_seen_them(lab, order):
    ad, old = lab.ad, lab.write("detector/old.csv")
    time.sleep(0.05)
    start, new, _ = datetime.now(UTC), lab.write("detector/day=1/new.csv"), lab.write("detector/_SUCCESS")
    ended = datetime.now(UTC) + timedelta(seconds=1)
    for each in [event("START", "w", start, ["raw"]), event("COMPLETE", "w", ended, [], [old.parent])][::order]:
        Recorder(ad, lab.locations).record([each])
    reached = {step.ref[1] for step in ad.lineage("table", "db/raw", "down") if step.ref[0] == "original"}
    assert reached == {lab.locations.resolve(new).id}


@pytest.mark.parametrize("name", ["t", "t/", "t/day=1", "t/day=1/part-0.orc", "t/day=1/*.orc"])
def test_python_reads_what_an_engine_wrote_to_a_bucket(ad, name):
    tell(ad, event("COMPLETE", "w", 1, [], ["s3://lake/t/day=1"]), event("COMPLETE", "other", 1, [], ["s3://lake/u"]))
    with ad.process("read") as run:
        run.reads(f"s3://lake/{name}")
    tell(ad, event("COMPLETE", "later", datetime.now(UTC), [], ["s3://lake/t/day=1"]))
    assert jobs(ad, "run", run.id, "up") == {"w"}


def test_an_object_is_named_at_the_version_that_its_bucket_has_yet_to_report(lab):
    now = datetime.now(UTC)
    lab.report("copied", None, "s3://lake/a b.csv", now.timestamp() - 3600, size=1)
    name = "s3a://lake/a b.csv"
    tell(lab.ad, event("START", "w", now - timedelta(minutes=1), [name]), event("COMPLETE", "w", now, [], [name]))
    lab.report("copied", None, "s3://lake/a b.csv", now.timestamp() - 1, size=2)
    assert near(lab.ad, "w", "source") == {("file", "s3://lake/a%20b.csv", 1)}
    assert near(lab.ad, "w", "product") == {lab.ad.item("file", "s3://lake/a%20b.csv").ref}


def test_useful_facts_are_kept_and_secrets_are_not(service, ad):
    sql = "COPY t FROM 's3://b/k' CREDENTIALS 'aws_secret_access_key=hunter2'; ALTER USER u PASSWORD 'hunter2'; "
    tell(
        ad,
        event(
            "FAIL",
            "a",
            1,
            [
                {"namespace": "postgres://ada:hunter2@db:5432?password=hunter2", "name": "shop.orders"},
                {"namespace": "sftp://ada:hunter2@nas", "name": "a.csv"},
            ],
            job_facets={
                "sql": {"query": sql + "\N{SPIDER}" * 100_000},
                "sourceCodeLocation": {"url": "https://hunter2@example.org/etl.git", "version": "1f3a"},
            },
            errorMessage={"message": "cannot open https://x.example/a?sig=hunter2&v=1 as mysql://u:hun/hunter2@h/d"},
            environmentVariables={"environmentVariables": [{"name": "HOME", "value": "hunter2"}]},
            airflow={"dagRun": {"conf": {"day": 7, "db": {"apiKey": "hunter2"}, "big": list(range(50_000))}}},
        ),
    )
    facts = ad.item("run", run_id("a")).facts
    assert (facts["job"], facts["code"], facts["source"]) == ("etl/a", "1f3a", "https://example.org/etl.git")
    assert facts["params"] == {"day": 7, "db": {"apiKey": "***"}}
    assert facts["sql"].startswith("COPY t FROM 's3://b/k'") and len(facts["sql"]) == 4_000
    assert ad.item("table", "postgres://db:5432/shop.orders")
    assert "hunter2" not in repr(picture(ad))
    written = service.path.with_name(f"{service.path.name}-wal").read_bytes()
    assert b"shop.orders" in written and b"hunter2" not in written


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"eventTime": "yesterday"}, "eventTime must be a time"),
        ({"eventType": "COMPLETED"}, "COMPLETE"),
        ({"run": {}}, "runId"),
        ({"job": None}, "needs a run and its job"),
        ({"inputs": [{"namespace": "db"}]}, "$.inputs[0]"),
        ({"inputs": [{"namespace": "db", "name": "x" * 20_000}]}, "5,000"),
        ({"inputs": [{"namespace": "db", "name": json.loads('"\\ud83d"')}]}, ""),
        ({"run": {"runId": "r", "facets": {"parent": {"run": 1}}}}, "parent facet"),
    ],
)
def test_a_bad_event_is_named_and_the_others_are_kept(ad, change, cause):
    done = Recorder(ad).record([event("START", "a", 1), event("START", "b", 1) | change, event("START", "c", 1)])
    [(place, problem)] = done.problems
    assert place == "event 2" and cause in problem
    assert {run.id for run in ad.find("run")} == {run_id("a"), run_id("c")}


def test_one_event_is_not_taken_for_a_list(ad):
    with pytest.raises(InvalidInput, match="in a list"):
        Recorder(ad).record(event("START", "a", 1))


def test_python_and_openlineage_share_a_tables_history(ad):
    assert snapshot_to_read(ad, "db/t") == snapshot("t", None)
    written = snapshot_written(ad, "db/t", run_id("python"))
    tell(ad, event("COMPLETE", "late", 1, [], ["t"]), event("COMPLETE", "next", datetime.now(UTC), ["t"]))
    assert snapshot_to_read(ad, "db/t") == written == snapshot_written(ad, "db/t", run_id("python"))
    assert near(ad, "next", "source") == {written}
    assert ad.sources(*written[:2]) == [snapshot("t", "late")]


def test_a_child_does_not_rename_a_parent_that_python_records(ad):
    with ad.process("nightly") as run:
        child = event("COMPLETE", "child", 1, parent="other")
        child["run"]["facets"]["parent"]["run"]["runId"] = run.id
        tell(ad, child)
    assert ad.item("run", run.id).facts["job"] == "nightly"
    assert ("run", run.id, 1) in near(ad, "child", "container")

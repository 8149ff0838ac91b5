"""The whole road: real executors, a real broker, and a program that only calls `track` and `Job`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from activedata.adapters.files import Locations
from activedata.adapters.spark.ingestion import ingest
from tests.deployments import Brokered
from tests.spark import require_java


@pytest.mark.slow
def test_a_program_on_a_cluster_is_tracked_and_debugged_through_rabbitmq(rabbitmq, tmp_path):
    require_java()
    source = tmp_path / "words.txt"
    source.write_text("tea 1\nrice 2\ntea many\ntea 3\n")
    (tmp_path / "temporary").mkdir()
    with Brokered(rabbitmq, None) as service:
        program = [sys.executable, Path(__file__).with_name("cluster_program.py"), service.url, tmp_path]
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3]), "TMPDIR": str(tmp_path / "temporary")}
        done = subprocess.run(program, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done.stderr

        answer = json.loads(done.stdout.splitlines()[-1])
        [(record, file, line)] = answer["culprits"]
        assert (answer["counts"], record, line) == ({"tea": 4, "rice": 2}, "tea many", 3)
        assert file.endswith(str(source))

        ad = service.client
        assert [app.places for app in ad.find("spark_app")] == [("Ended",)]
        assert {job.places for job in ad.find("spark_job")} == {("Succeeded",)}
        executors = {task.facts["executor"] for task in ad.find("spark_task", place="Succeeded")}
        assert executors and executors <= {"0", "1"}
        steps = ad.lineage("file", Locations().resolve(source).id, "down")
        assert {Path(step.ref[1]).name for step in steps if step.ref[0] == "file"} == {"part-00000", "part-00001"}
        assert not list((tmp_path / "temporary").glob("activedata-spark-*"))

        [log], before = tmp_path.glob("eventlog_v2_*"), ad.latest(1)
        assert ingest(ad, log, tasks=True).jobs == len(list(ad.find("spark_job")))
        assert ad.latest(1) == before, "Spark's own log tells nothing that tracking did not"

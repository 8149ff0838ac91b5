"""Each example and sample gives the same in this process and on real Spark."""

import shutil
from pathlib import Path

import pytest

from activedata import flows
from tests.flows.test_running import sums
from tests.spark import session

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
FOLDERS = ["examples/flows", "tests/flows/pig/scripts", "tests/flows/topologies/samples"]
FLOWS = sorted(path for folder in FOLDERS for path in (ROOT / folder).glob("*") if path.suffix in (".pig", ".yml"))


def result(ad, name, engine):
    report = flows.run(ad, flows.load(name), engine=engine, overwrite=True, show=(printed := []).append)
    written = {
        path.name: sorted(line for part in path.iterdir() for line in part.read_text().splitlines())
        if path.is_dir()
        else path.read_text()
        for path in map(Path, report.outputs)
    }
    return printed, written, report.reported, [(each.file, each.line, each.shown) for each in report.suspects]


@pytest.mark.parametrize("path", FLOWS, ids=lambda path: path.name)
def test_both_engines_agree(ad, spark, tmp_path, path):
    shutil.copytree(path.parent, tmp_path, dirs_exist_ok=True)
    here = result(ad, path.name, "local")
    assert here[0] or here[1]
    assert result(ad, path.name, spark) == here


def test_on_spark_a_culprit_has_its_line_in_a_later_part_and_the_cache_is_shared(ad, spark):
    Path("in.txt").write_text(f"{'a' * 99} 1\n" * 15_000 + "b one\n")
    with pytest.raises(flows.FlowFailed) as caught:
        flows.run(ad, sums(parse=lambda line: (line[0], int(line.split()[1]))), engine=spark)
    assert (caught.value.block, caught.value.culprit.line) == ("parse", 15_001)

    flow, printed = sums(parse=lambda line: (line[0], 1)), []
    reports = [flows.run(ad, flow, engine=each, cache=True, show=printed.append) for each in (spark, "local")]
    assert [report.blocks[2].place for report in reports] == ["Finished", "Reused"]
    assert printed == ["('a', 15000)", "('b', 1)"] * 2


def test_a_running_spark_is_borrowed_and_never_stopped(ad, sc, tmp_path):
    Path("in.txt").write_text("a 1\na 2\n")
    flow = sums(parse=lambda line: (line[0], int(line.split()[1])))
    flows.run(ad, flow, engine="spark", show=(printed := []).append)
    assert printed == ["('a', 3)"]
    with pytest.raises(RuntimeError, match="already running"), session(tmp_path):
        pass
    assert sc.parallelize(range(4), 2).sum() == 6

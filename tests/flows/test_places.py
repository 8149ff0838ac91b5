"""A flow never reads its own output by accident, and writes over nothing that it has not checked."""

import os
from pathlib import Path

import pytest

from activedata import Refused, flows
from activedata.dataflow.texts import Text
from activedata.flows.places import Place, reads

BLOCKS = """
from pathlib import Path
from activedata.flows import Rows, block

@block(writes=["path"])
def per_key(path: str):
    def inner(data: list[str]) -> None:
        for line in data:
            Path(path.replace("*", line)).write_text(line)
    return inner

@block(writes=["path"])
def early(path: str):
    Path(path).write_text("")
    def inner(data: list[str]) -> list[str]:
        return data
    return inner

@block(writes=["path"])
def describing(path: str):
    def inner(data: Rows[str]) -> Rows[str]:
        Path(path).write_text("")
        return data.distinct().filter(lambda line: 1 / len(line))
    return inner
"""


@pytest.fixture(autouse=True)
def _logs(ad):
    Path("logs").mkdir()
    Path("logs/a.log").write_text("b\na\nb\n")


def run(ad, flow, **options):
    report = flows.run(ad, flow, show=(lines := []).append, **options)
    return lines or [os.path.relpath(each) for each in report.outputs]


def script(text):
    Path("job.pig").write_text(text)
    return flows.load("job.pig")


def own(kind, path):
    Path("own.py").write_text(BLOCKS)
    Path("job.yml").write_text(
        "name: job\nmodules: [own.py]\n---\n- {block: readfile, name: r, args: {filename: logs/a.log}}\n"
        f"- {{block: {kind}, name: w, args: {{path: '{path}'}}, inputs: {{data: r}}}}\n"
    )
    return flows.load("job.yml")


@pytest.mark.parametrize(
    ("read", "taken", "left"),
    [
        ("logs", ["logs/new", "logs/x/y", "logs/*.txt", "*/y", "."], ["logs/_new", "logs/.x/y", "logs2", "out/*"]),
        ("logs/a.log", ["logs/*.log", "**/*.log"], ["logs/b.log", "logs/*.txt", "*/*/x", "**/x.txt"]),
        ("*.log", ["x.log", "_x.log", "x.log/y", "x*"], ["x.txt", ".x.log", "out/x.log", "*.txt", "*/x.txt"]),
        ("logs/**", ["logs/_x", "logs/x/y"], ["logs/.x", "out/x"]),
        ("**/day[0-9]", ["day1", "x/y/day2"], ["x/dayz", ".x/day1"]),
    ],
)
def test_what_an_input_would_take_in(monkeypatch, read, taken, left):
    Path("odd[1]").mkdir()
    Path("logs").rename("odd[1]/logs")
    monkeypatch.chdir("odd[1]")
    assert [each for each in taken + left if reads(Text(read), Place.of(each))] == taken


@pytest.mark.parametrize(("read", "written"), [("logs", "logs/new"), ("logs/*.log", "logs/b.log"), ("l*", "later")])
def test_an_output_that_an_earlier_input_would_take_in_is_refused(ad, shell, read, written):
    flow = script(f"A = LOAD '{read}'; B = LOAD '{read}'; STORE A INTO '{written}'; DUMP B;")
    with pytest.raises(Refused, match=f'cannot write "{written}"'):
        run(ad, flow, overwrite=True)
    assert not os.path.exists(written)
    assert shell("flow", "check", "job.pig", status=1).stdout.startswith("job.pig:1: The flow reads")


@pytest.mark.parametrize(
    ("statement", "told"),
    [
        ("STORE A INTO 'out/inner';", 'The flow writes "out/inner" twice'),
        ("STORE A INTO 'hdfs://name/out';", '"hdfs://name/out" is a URL.'),
        ("B = LOAD 's3://bucket/logs'; DUMP B;", '"s3://bucket/logs" is a URL.'),
    ],
)
def test_check_fails_on_a_place_that_no_run_would_accept(shell, statement, told):
    Path("job.pig").write_text(f"A = LOAD 'logs'; STORE A INTO 'out';\n{statement}")
    [problem] = shell.one("flow", "check", "job.pig", status=1)["problems"]
    assert (problem["line"], problem["message"][: len(told)]) == (2, told)


def test_a_jar_that_is_never_opened_may_be_named_by_url(ad):
    assert run(ad, script("REGISTER 'file:///pig/piggybank.jar'; A = LOAD 'logs'; DUMP A;")) == ["(b)", "(a)", "(b)"]


def test_an_input_keeps_the_files_that_it_had_before_a_later_output(ad):
    Path("out").mkdir()
    Path("logs/more").symlink_to("../out")
    flow = script("A = LOAD 'logs'; B = LOAD 'logs'; STORE A INTO 'out/copy'; DUMP B; DUMP A;")
    assert run(ad, flow, cache=True) == ["(b)", "(a)", "(b)"] * 2


def test_a_later_input_takes_in_an_output_in_every_run(ad):
    flow = script("A = LOAD 'logs/a.log'; STORE A INTO 'logs/copy'; B = LOAD 'logs'; DUMP B;")
    assert [len(run(ad, flow, overwrite=True)) for _ in range(2)] == [6, 6]


def test_neither_an_unused_input_nor_a_module_is_replaced(ad):
    Path("raw").mkdir()
    Path("raw/part-00000").write_text("precious")
    for flow in script("R = LOAD 'raw'; A = LOAD 'logs'; STORE A INTO 'raw';"), own("early", "own.py"):
        with pytest.raises(Refused, match="The flow reads"):
            run(ad, flow, overwrite=True)
    assert (Path("raw/part-00000").read_text(), Path("own.py").read_text()) == ("precious", BLOCKS)


def test_a_pattern_that_a_block_writes_is_guarded_and_recorded(ad):
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    flow = own("per_key", "out/*.csv")
    assert run(ad, flow) == ["out/a.csv", "out/b.csv"]
    run(ad, flow)
    Path("out/a.csv").write_text("mine")
    with pytest.raises(Refused, match="exists"):
        run(ad, flow)
    assert Path("out/a.csv").read_text() == "mine"


@pytest.mark.parametrize(("kind", "lines"), [("early", ["b", "a", "b"]), ("describing", ["a", "b"])])
def test_no_function_of_a_block_that_writes_runs_before_the_guard(ad, kind, lines):
    Path("out.txt").write_text("mine")
    flows.illustrate(flow := own(kind, "out.txt"))
    with pytest.raises(Refused, match="exists"):
        run(ad, flow)
    assert Path("out.txt").read_text() == "mine"
    assert run(ad, flow, overwrite=True) == run(ad, flow, cache=True) == lines


def test_a_crash_in_rows_that_were_described_late_names_its_record(ad):
    Path("logs/a.log").write_text("a\n\n")
    with pytest.raises(flows.FlowFailed, match=r"w at job.yml:5 failed on ''"):
        run(ad, own("describing", "out.txt"))

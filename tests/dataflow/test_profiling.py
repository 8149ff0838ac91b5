"""Critical participation, on graphs and on traces."""

import contextlib
import json
import math
import random
from collections import Counter

import pytest

from activedata import InvalidInput
from activedata.dataflow.profiling import Activity, Publisher, Trace, analyse, whole, windows
from activedata.dataflow.profiling.participation import participation
from tests.cli.terminal import Terminal


def trace(folder, *lines):
    (path := folder / "run.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def profile(path):
    with contextlib.closing(Trace(path)) as source:
        return whole(source)


def line(worker, start, end, **more):
    return {"worker": worker, "start": start, "end": end, **more}


def test_the_worked_case(tmp_path):
    lines = [line(1, 0, 1, to=2), line(2, 0, 1), line(2, 1, 2, activity="g-h"), line(2, 2, 3, to=1), line(1, 3, 5)]
    run = profile(trace(tmp_path, *lines, line(1, 4, 5, to=2, activity="d-i"), line(2, 2, 5)))
    assert math.exp(run.graph.log_paths) == pytest.approx(6, rel=1e-12)
    assert run.by_activity["g-h"].critical == pytest.approx(1 / 5, rel=1e-12)
    assert run.by_activity["d-i"].critical == pytest.approx(1 / 15, rel=1e-12)
    assert sum(run.graph.shares) == pytest.approx(1, rel=1e-12)


def test_it_agrees_with_enumerating_paths():
    def paths(worker, time):
        if time == 6:
            return [[]]
        onward = [edge for edge in edges if (edge.worker, edge.start) == (worker, time)]
        return [[edge, *rest] for edge in onward for rest in paths(edge.to, edge.end)]

    crossed = 0
    for seed in range(300):
        chance, edges = random.Random(seed), []
        for number in range(24):
            a, b, start = chance.choice("cab"), chance.choice("cab"), chance.randrange(6)
            end = min(6, start + chance.randint(0 if a < b and start else 1, 3))
            edges.append(Activity(a, b, start, end, str(number)))
        every = [path for worker in "abc" for path in paths(worker, 0)]
        through = Counter(edge for path in every for edge in path)
        found = participation(edges, 0, 6)
        expected = [through[edge] * (edge.end - edge.start) / (6 * len(every) or 1) for edge in found.activities]
        assert found.shares == pytest.approx(expected, abs=1e-12), seed
        assert math.exp(found.log_paths) == pytest.approx(len(every)), seed
        crossed += len(every) > 1
    assert crossed > 200


def test_more_paths_than_a_float_can_count():
    run = analyse([Activity(a, b, t, t + 1, a + b) for t in range(5000) for a in "xy" for b in "xy"], 0, 5000)
    assert run.graph.log_paths == pytest.approx(5001 * math.log(2))
    assert [share.critical for share in run.by_activity.values()] == pytest.approx([0.25] * 4)


def test_a_gap_is_waiting_only_if_a_message_ends_it(tmp_path):
    run = profile(trace(tmp_path, line("a", 0, 1), line("a", 3, 4), line("a", 4, 4, to="b"), line("b", 4, 5)))
    assert run.document()["by_activity"] == pytest.approx({"compute": 0.6, "unknown": 0.4, "message": 0})


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ([line("a", 2, 1)], "Line 1 .* before it starts"),
        ([line("a", 0, 1), line("a", "1", 2)], "Line 2 .*start"),
        ([line("a", 0, 1, activty="x")], "activty"),
        ([line("a", 0, 2), line("a", 1, 3)], "Line 2 .* busy with line 1"),
        ([line("a", 0, 2), line("a", 1, 1, to="b"), line("b", 1, 1, to="a")], "circle"),
    ],
)
def test_a_wrong_trace_is_refused(tmp_path, lines, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        profile(trace(tmp_path, *lines))


@pytest.mark.parametrize(("text", "complaint"), [("", "has no whole line"), ('{"wroker": "a"}\n', "`wroker`")])
def test_a_file_named_as_a_trace_is_refused_as_one(tmp_path, text, complaint):
    (tmp_path / "run.jsonl").write_text(text)
    assert complaint in Terminal().error("profile", tmp_path / "run.jsonl", status=2)


def test_a_trace_may_come_from_a_data_frame(tmp_path):
    rows = [line("a", n, n + 1, stage=3.0, task=float(n), bytes=None, records=2.0) for n in range(2)]
    run = profile(trace(tmp_path, *rows, line("a", 2, 12, stage=3, task=2.0, activity="read", to=None)))
    assert run.finding.endswith("ran 10× the median (task 2, 10.0 s), mostly in read")
    assert list(run.by_stage) == ["3"]


def test_bottlenecks_are_published_when_they_change_and_only_once(ad, tmp_path):
    mixed = [line("a", 3 + n / 4, 3.25 + n / 4, stage=n) for n in range(4)]
    run = profile(trace(tmp_path, line("a", 0, 2, stage="x"), line("a", 2, 3, stage="y"), *mixed))
    for _ in range(2):
        publisher = Publisher(ad, "run")
        for window in windows(run, 1):
            publisher.publish(window)
    fired = [
        (e.transition, e.facts["stage"])
        for e in ad.history("profile", "run")
        if e.transition != "profile.annotate" and e.facts
    ]
    assert fired == [
        ("profile.bottleneck", "x"),
        ("profile.persist", "x"),
        ("profile.bottleneck", "y"),
        ("profile.balance", "0"),
    ]


def test_the_command_writes_its_files_and_no_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "</title><b>\x1b"
    path = trace(tmp_path, line(name, 0, 2, activity=name, stage=name, task=name), line(name, 2, 3, to="b"))
    said = Terminal()("profile", path, "--html", "r.html", "--perfetto", "t.json", "--window", "1s").stdout
    assert said.startswith("stage </title><b>\\x1b is 67% of the critical path")
    assert {each.name for each in tmp_path.iterdir()} == {"run.jsonl", "r.html", "t.json"}
    page = (tmp_path / "r.html").read_text()
    assert "<b>" not in page and "&lt;b&gt;" in page
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert [(e["ph"], e["ts"]) for e in events if "ts" in e] == [("X", 0), ("b", 2_000_000), ("e", 3_000_000)]
    assert "is the log" in Terminal().error("profile", path, "--html", path, status=2)

"""Reads, triggers, failures, joins and provenance."""

import contextlib
import queue
import threading

import pyarrow as pa
import pytest

from activedata import InvalidInput
from activedata.handlers.rerun.channels import ALL, NEW, OLD, Workflow
from activedata.handlers.rerun.channels.folder import Folder


def numbers(*values):
    return [{"n": value} for value in values]


def copy(flow, source, target, **options):
    flow.task(reads=NEW(source), writes=NEW(target), name=f"to-{target}", **options)(lambda new: new)


def test_old_and_new_divide_all_and_a_base_starts_a_task_over(flow):
    source, seen = flow.channel("a"), []

    @flow.task(reads=[OLD(source), NEW(source), ALL(source)], arrow=True)
    def look(*tables):
        seen.append([table["n"].to_pylist() for table in tables])

    for write, values in [(source.append, [1]), (source.append, [2, 3]), (source.replace, [7]), (source.append, [8])]:
        write(numbers(*values))
        assert (flow.run().ran, flow.run().ran) == (["look"], [])
    assert seen == [[[], [1], [1]], [[1], [2, 3], [1, 2, 3]], [[], [7], [7]], [[7], [8], [7, 8]]]


def test_a_new_version_replaces_what_the_old_one_made(flow):
    source, target = flow.channel("a"), flow.channel("b")
    source.append(numbers(1, 2))
    for version in (1, 10):
        scale = flow.task(reads=NEW(source), writes=NEW(target), name="scale", version=version)
        scale(lambda new, by=version: ({"n": record["n"] * by} for record in new))
        flow.run()
    assert target.read() == numbers(10, 20)


def test_a_failure_commits_nothing_and_blocks_only_dependants(ad, flow, stored):
    a, b, c, d, e = map(flow.channel, "abcde")
    second = [{"n": object()}]

    @flow.task(reads=NEW(a), writes=[NEW(b), NEW(c)])
    def split(new):
        return new, second

    copy(flow, "b", "d")
    copy(flow, "a", "e")
    a.append(numbers(1))
    report = flow.run()
    assert (report.ran, list(report.failed), report.blocked) == (["to-e"], ["split"], ["to-d"])
    assert (b.read(), stored("b"), e.read()) == ([], [], numbers(1))
    assert ["no one type" in run.facts["error"] for run in ad.find("workflow_run", place="Failed")] == [True]
    second = numbers(5)
    assert (flow.run().ran, c.read(), d.read()) == (["split", "to-d"], numbers(5), numbers(1))


def test_time_and_cascade_triggers(service, flow):
    flow.task(after="poll", name="then")(lambda: None)
    with pytest.raises(InvalidInput, match='after "poll", which is not declared'):
        flow.run()
    flow.task(every="1h", name="poll")(lambda: None)
    assert flow.run().ran == ["poll", "then"]
    service.advance("59m")
    assert flow.run().ran == []
    service.advance("1m")
    assert flow.run().ran == ["poll", "then"]


def test_a_subscription_runs_tasks_as_blocks_arrive(ad, flow):
    a, _, c = map(flow.channel, "abc")
    copy(flow, "b", "c")
    copy(flow, "a", "b")
    a.append(numbers(1))
    flow.attach()
    assert (ad.drain().dead, c.read()) == (0, numbers(1))
    a.append(numbers(2))
    assert (ad.drain().dead, c.read()) == (0, numbers(1, 2))


def test_serving_tries_a_failed_task_again_after_a_pause(service, flow):
    source, calls, stop = flow.channel("a"), queue.Queue(), threading.Event()
    began = service.clock.now

    @flow.task(reads=NEW(source))
    def flaky(new):
        calls.put(new)
        assert service.clock.now != began

    server = threading.Thread(target=flow.serve, kwargs={"until": stop, "tick": 0.01})
    server.start()
    try:
        source.append(numbers(1))
        assert next(service.client.follow("workflow_run.fail", since=0, timeout=90))
        source.append(numbers(2))
        service.advance("1m")
        assert [calls.get(timeout=90), calls.get(timeout=90)] == [numbers(1), numbers(1, 2)]
    finally:
        stop.set()
        server.join()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reads": NEW("x")}, 'no channel "x". It has: a, b, c, raw'),
        ({"reads": "a"}, "reads takes ALL"),
        ({"reads": NEW("b"), "writes": NEW("a")}, "feed each other without end"),
        ({"reads": NEW("b"), "writes": NEW("a"), "every": 5}, "feed each other without end"),
        ({"reads": ALL("c"), "writes": NEW("c"), "on": "c"}, "t -> t"),
        ({"reads": NEW("a"), "after": "t"}, "t -> t"),
        ({"reads": NEW("c"), "writes": NEW("c")}, "only ALL of its own output"),
        ({"reads": NEW("c"), "writes": NEW("b")}, 'Tasks "to-b" and "t" both write'),
        ({"reads": NEW("c"), "writes": NEW("raw")}, "records that no task made"),
        ({"reads": NEW("a"), "writes": OLD("c")}, "cannot write OLD"),
        ({"reads": NEW("a"), "on": "b"}, "which it does not read"),
        ({"reads": ALL("c"), "writes": NEW("c")}, "would never run"),
        ({"reads": [NEW("a"), ALL("b")]}, "one argument for each"),
    ],
)
def test_a_senseless_task_is_refused(flow, options, message):
    *_, raw = map(flow.channel, ["a", "b", "c", "raw"])
    raw.append(numbers(1))
    copy(flow, "a", "b")
    with pytest.raises(InvalidInput, match=message):
        flow.task(name="t", **options)(lambda records: records)
    assert flow.undeclared() == []


def test_only_its_task_writes_a_channel(flow):
    _, target = map(flow.channel, "ab")
    copy(flow, "a", "b")
    with pytest.raises(InvalidInput, match='written by task "to-b"'):
        target.append(numbers(1))


def test_the_store_alone_keeps_two_runners_from_committing_the_same_work(ad, flow, tmp_path, monkeypatch):
    monkeypatch.setattr(Folder, "turn", lambda self, name: contextlib.nullcontext())
    rival = Workflow(ad, "w", root=tmp_path)
    source, target, _, _ = (each.channel(name) for each in (flow, rival) for name in "ab")
    copy(rival, "a", "b")

    @flow.task(reads=NEW(source), writes=NEW(target), name="to-b")
    def overtaken(new):
        assert rival.run().ran == ["to-b"]
        return new

    source.append(numbers(1))
    report = flow.run()
    assert (report.ran, report.failed, target.read()) == ([], {}, numbers(1))
    assert [run.places for run in ad.find("workflow_run")] == [("Aborted",), ("Completed",)]


def test_a_step_opens_a_bounded_number_of_blocks(ad, flow):
    source = flow.channel("a")
    flow.task(reads=[NEW(source), ALL(source)], name="t")(lambda new, whole: None)
    for n in range(40):
        source.append(numbers(n))
    flow.run()
    source.append(numbers(40))
    flow.run()
    *_, last = ad.find("workflow_run")
    assert {ref[1] for ref in ad.sources("workflow_run", last.id)} == {"w/a/40.merged", "w/a/41"}


def test_lineage_leads_through_runs_and_compaction_to_collected_blocks(ad, flow):
    source, _ = map(flow.channel, "ab")
    source.append(numbers(1))
    source.append(numbers(2))
    source.compact()
    copy(flow, "a", "b")
    flow.run()
    steps = [step.ref for step in ad.lineage("workflow_block", "w/b/1", "up")]
    assert {id for model, id, _ in steps if model == "workflow_block"} == {"w/a/2.merged", "w/a/1", "w/a/2"}
    assert [model for model, _, _ in steps].count("workflow_run") == 1
    assert [block.id for block in ad.find(part_of=("workflow_channel", "w/b"))] == ["w/b/1"]


def test_a_join_looks_a_delta_up_in_large_blocks(flow, stored):
    left, right, both = map(flow.channel, "abc")
    flow.join(left, right, by=["k", "j"], into=both, suffix="_b")
    keys = {"k": range(2_000), "j": ["x"] * 2_000}
    left.append(pa.table({**keys, "v": [[n] for n in range(2_000)]}))
    right.append(pa.table({**keys, "v": range(2_000)}))
    flow.run()
    left.append([{"k": 5, "j": "x", "v": []}, {"k": 6, "j": "y"}, {"k": None, "j": "x"}])
    right.append([{"k": 5, "j": "x", "v": -1}, {"k": None, "j": "x"}])
    assert flow.run().ran == ["c"]
    assert sorted((row["v"], row["v_b"]) for row in both.read()[2_000:]) == [([], -1), ([], 5), ([5], -1)]
    assert sum(name.endswith(".arrow") for name in stored("a")) == 1
    left.replace([])
    assert (flow.run().ran, both.read(), len(stored("a"))) == (["c"], [], 1)


def test_a_join_that_cannot_be_right_says_why(flow):
    left, right, both = map(flow.channel, "abc")
    with pytest.raises(InvalidInput, match="cannot take back"):
        flow.join(left, flow.channel("d", key="k"), by="k", into=both)
    flow.join(left, right, by="k", into=both)
    left.append([{"k": 1, "v": 1}])
    for record, message in [({"j": 1}, 'no field "k"'), ({"k": "1"}, "is int64 in"), ({"k": 1, "v": 2}, "`suffix`")]:
        right.replace([record])
        assert message in str(flow.run().failed["c"])

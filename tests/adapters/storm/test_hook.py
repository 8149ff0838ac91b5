"""JVM topologies on real Storm, and then the relay alone, for what is hard to bring about there."""

import functools
import gzip
import json
import sys
import threading
import time
import zipfile
from collections import Counter
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import psutil
import pytest
from pystorm import Bolt

import activedata
from activedata.adapters.storm import Topology, Watched, messages
from activedata.adapters.storm.hook import HOOK
from activedata.adapters.storm.relay import relay_lines
from activedata.dataflow.streams import Reporter
from tests.cli.terminal import Terminal
from tests.servers.process import free_port
from tests.storm import jars, require_storm, storm  # noqa: F401
from tests.support import eventually

ORIGIN = r"(?P<file>.+):(?P<line>\d+)"
ODD = 'naïve "quoted" \\ 🌩'
TEXT = f"one two three\nflaky four\n{ODD}\n"


class WatchedSink(Watched, Bolt):
    def process(self, tup):
        pass


def word_count(path, **more):
    components = {
        "lines": {"java": "tests.Lines", "args": [path], "outputs": ["line", "id"]},
        "split": {"java": "tests.Split", "inputs": {"lines": "shuffle"}, "outputs": ["word"], "tick": 1},
        "count": {"java": "tests.Count", "inputs": {"split": ["word"]}, "outputs": ["word", "count"], "par": 2},
        **more,
    }
    return {name: each for name, each in components.items() if each}


def totals(ad, name):
    sums = Counter()
    if any(run.facts["topology"] == name for run in (ad.find("topology") if "topology" in ad.models() else ())):
        for window in Topology(ad, name).windows():
            sums.update({f"{window.component}.{what}": n for what, n in window.counts.items() if n and what != "busy"})
    return sums


def story(ad, item):
    """What its spout said. A bolt's news comes from another task, and so may come after the ack."""
    moves = [event.transition.partition(".")[2] for event in ad.history(item.model, item.id)]
    return [move for move in moves if move not in ("create", "annotate", "process")]


@pytest.fixture(scope="module")
def world(storm, tmp_path_factory):  # noqa: F811
    """All the topologies at once, since each takes seconds to start."""
    folder, running = tmp_path_factory.mktemp("hooked"), {}

    def submit(name, text, settings, workers=1, **more):
        (path := folder / f"{name}.txt").write_text(text)
        own = {"url": folder / "lab.db", "window": 0.25, **settings}
        conf = {f"activedata.{key}": value for key, value in own.items()}
        conf |= {"topology.auto.task.hooks": [HOOK], "done": folder / f"{name}.done"}
        conf |= {"lost": {"topology.message.timeout.secs": 1}, "mixed": {"turn": 2}}.get(name, {})
        conf |= {"topology.acker.executors": 0} if name == "unacked" else {}
        running[name] = storm.submit(word_count(path, **more), conf, name=name, workers=workers)

    traced, many = {"sample": 1, "hook.id": "id", "hook.origin": ORIGIN}, "a b\n" * 5_000
    with activedata.connect(folder / "lab.db") as ad:
        submit("words", TEXT, traced, workers=2)
        submit("lost", "kept\nlost\n", {**traced, "sample": 0, "redact": True})
        spout = {**word_count(folder / "private.txt")["lines"], "conf": {"activedata.redact": True}}
        submit("private", "flaky secret\n", traced, lines=spout)
        submit("unacked", "a b\n", traced)
        submit("unread", "a b\n", traced, split=None, count=None)
        # As TopologyBuilder wires a topology that has a stateful bolt.
        checkpoints = {"java": "org.apache.storm.spout.CheckpointSpout", "outputs": {"$checkpoint": ["txid", "action"]}}
        inputs = {"lines": "shuffle", ("$checkpointspout", "$checkpoint"): "all"}
        keeper = {"java": "org.apache.storm.testing.TestGlobalCount", "inputs": inputs, "outputs": ["count"]}
        submit("stateful", "a\nb\n", traced, keeper=keeper, **{"$checkpointspout": checkpoints})
        marked = [sys.executable, "-X", "hook-test", "-m", "activedata", "stream", "relay"]
        sink = {"python": f"tests.adapters.storm.test_hook:{WatchedSink.__name__}", "inputs": {"lines": "all"}}
        submit("mixed", "a\nb\nflaky\nd\n", {"sample": 0, "hook.relay": marked}, sink=sink)
        submit("missing", many, {**traced, "hook.relay": folder / "nowhere"})
        submit("stuck", many, {**traced, "hook.relay": ["sleep", "300"]})
        submit("down", many, {**traced, "url": f"http://127.0.0.1:{free_port()}"})
        yield SimpleNamespace(ad=ad, folder=folder, storm=storm, running=running, until=storm.wait_until)
        for topology in running.values():
            topology.kill(wait=False)
        for process in psutil.Process(storm.process.pid).children() if storm.process.running else ():
            if process.name() == "sleep":
                process.kill()
        assert ad.verify().problems == ()


@pytest.mark.slow
class TestOnStorm:
    @pytest.mark.parametrize("trouble", ["missing", "stuck", "down"])
    def test_a_topology_runs_to_its_end_whatever_becomes_of_the_relay_or_the_service(self, world, trouble):
        world.until((world.folder / f"{trouble}.done").exists)
        world.running[trouble].kill(wait=False)
        if trouble == "missing":
            assert "The activedata relay is down" in world.storm.log.read_text()

    def test_tasks_in_two_workers_count_each_delivery_once_and_no_ticks(self, world):
        expected = {
            "lines.emitted": 5,
            "lines.acked": 3,
            "lines.failed": 2,
            "lines.replayed": 2,
            "split.executed": 5,
            "split.acked": 3,
            "split.failed": 2,
            "split.emitted": 9,
            "count.executed": 9,
            "count.acked": 9,
            "count.emitted": 9,
        }
        world.until(lambda: totals(world.ad, "words") >= Counter(expected))
        tasks = Topology(world.ad, "words").tasks()
        assert totals(world.ad, "words") == expected
        assert sorted(task.facts["component"] for task in tasks) == ["count", "count", "lines", "split"]
        assert len({task.facts["pid"] for task in tasks}) == 1  # in local mode they share a JVM, and so a relay

    def test_a_replayed_tuple_has_one_life_cycle_and_its_file_is_processed(self, world):
        ad = world.ad
        world.until(lambda: totals(ad, "words"))
        run = Topology(ad, "words")
        world.until(lambda: len([*run.tuples("Acked")]) == 3 and "Processed" in run.inputs()[0].places)
        world.until(lambda: all("processed" in item.facts for item in run.tuples()))
        first, flaky, odd = sorted(run.tuples(), key=lambda item: item.facts["line"])
        [input] = run.inputs()

        assert story(ad, first) == ["emit", "ack"]
        assert story(ad, flaky) == ["emit", *["fail", "replay"] * 2, "ack"]
        assert (flaky.facts["attempt"], flaky.facts["failed_in"]) == (3, "split")
        assert odd.facts["record"].startswith(f"[{ODD}, ")
        assert [ref[:2] for ref in ad.sources("stream_tuple", flaky.id)] == [("stream_input", input.id)]
        [file] = [item for item in ad.lifecycle("stream_input", input.id).items if item.model == "file"]
        assert file.id.endswith("words.txt")

    def test_a_tuple_that_times_out_is_followed_unsampled_and_holds_its_file_back(self, world):
        world.until(lambda: totals(world.ad, "lost")["lines.failed"] >= 2)
        run = Topology(world.ad, "lost")
        where = "facts.line == 2 and facts.attempt > 1"  # on a busy machine, line 1 times out too
        [lost] = world.until(lambda: [*world.ad.find("stream_tuple", prefix=f"{run.id}/", where=where)])

        assert story(world.ad, lost)[:3] == ["emit", "fail", "replay"]
        assert "record" not in lost.facts
        assert [set(input.places) for input in run.inputs()] == [{"Reading"}]

    def test_a_bolt_hides_what_its_spout_redacts(self, world):
        world.until(lambda: totals(world.ad, "private"))
        run = Topology(world.ad, "private")
        [flaky] = world.until(lambda: [item for item in run.tuples("Acked") if "failed_in" in item.facts])
        assert "secret" not in repr(flaky.facts)

    def test_with_no_ackers_there_are_only_counts(self, world):
        world.until(lambda: (found := totals(world.ad, "unacked"))["count.executed"] == 2 and found["lines.emitted"])
        run = Topology(world.ad, "unacked")

        assert not totals(world.ad, "unacked")["lines.acked"]
        assert (run.inputs(), [*run.tuples()]) == ([], [])

    def test_a_file_that_no_bolt_reads_is_not_processed(self, world):
        world.until(lambda: totals(world.ad, "unread")["lines.acked"])
        [input] = world.until(
            lambda: [each for each in Topology(world.ad, "unread").inputs() if each.facts.get("note")]
        )

        assert input.places == ("Reading",) and '"default", which no bolt reads' in input.facts["note"]
        world.running["unread"].kill(wait=False)

    def test_storms_checkpoints_are_no_tuples_of_the_topology(self, world):
        expected = {"keeper.executed": 2, "keeper.acked": 2}
        world.until(lambda: totals(world.ad, "stateful") >= Counter(expected))
        run = Topology(world.ad, "stateful")

        assert {task.facts["component"] for task in run.tasks()} <= {"lines", "split", "count", "keeper"}
        world.until(lambda: sum("processed" in item.facts for item in run.tuples()) == 2)
        assert totals(world.ad, "stateful").items() >= expected.items()
        world.running["stateful"].kill(wait=False)

    def test_a_killed_relay_is_replaced_and_nothing_is_counted_twice(self, world):
        def counted():
            return [totals(world.ad, "mixed")[each] for each in ("lines.acked", "split.acked", "sink.executed")]

        def relays():
            return [each for each in psutil.Process(world.storm.process.pid).children() if is_relay(each)]

        def is_relay(process):
            try:
                return "hook-test" in process.cmdline()
            except psutil.Error:
                return False

        world.until(lambda: counted() == [2, 2, 2])
        world.running["mixed"].deactivate()
        world.until(lambda: not (world.folder / "mixed.done").exists())
        [first] = relays()
        first.kill()
        world.until(lambda: relays() not in ([], [first]))
        world.running["mixed"].activate()

        world.until(lambda: counted() == [4, 4, 6])  # the Python bolt reports for itself, and sees two replays
        run = Topology(world.ad, "mixed")
        [flaky] = world.until(lambda: [*run.tuples("Acked")])
        assert story(world.ad, flaky) == ["emit", *["fail", "replay"] * 2, "ack"]
        assert flaky.facts["message"].endswith("mixed.txt:3")

    def test_a_killed_topology_stops(self, world):
        world.until(lambda: totals(world.ad, "words"))
        world.running["words"].kill()
        run = Topology(world.ad, "words")

        world.until(lambda: "Stopped" in world.ad.item("topology", run.id).places)
        assert all("Stopped" in task.places for task in run.tasks())

    def test_the_command_builds_the_jar_or_says_why_not(self, tmp_path):
        require_storm()
        jar = tmp_path / "hook.jar"
        Terminal()("stream", "hook", "--classpath", jars.libraries(), "-o", str(jar))
        failure = Terminal().error("stream", "hook", "--classpath", str(tmp_path), "-o", str(jar), status=2)

        assert "storm-client" in failure
        assert HOOK.replace(".", "/") + ".class" in zipfile.ZipFile(jar).namelist()
        assert [*tmp_path.iterdir()] == [jar]


@pytest.fixture
def worker(tmp_path, monkeypatch):
    """Stands at the hook's end of the pipe."""
    monkeypatch.setattr(Reporter, "close", functools.partialmethod(Reporter.close, patience=90))
    with activedata.connect(tmp_path / "lab.db") as ad:

        def line(fates=(), *, began=None, origin=ORIGIN, immutable=False, **more):
            settings = {"url": ad.url, "hook.origin": origin, "hook.immutable": immutable}
            report = {
                "topology": "t",
                "run": "t-1-1",
                "component": "lines",
                "task": 1,
                "spout": "lines",
                "began": int(1000 * (time.time() + 5 if began is None else began)),
                "settings": {f"activedata.{name}": value for name, value in settings.items()},
                "counts": {"acked": len(fates)},
                "steps": [],
                "fates": fates,
                "pending": 0,
                "timeout": 30,
                "unread": "",
                "stopped": False,
            }
            return json.dumps(report | more).encode()

        def input():
            return next(ad.find("stream_input"), None) if "stream_input" in ad.models() else None

        (path := tmp_path / "in.txt").write_text("a\nb\nc")
        yield SimpleNamespace(ad=ad, line=line, input=input, path=path, ids=lambda *ns: [f"{path}:{n}" for n in ns])


@pytest.mark.parametrize(
    ("numbers", "place"),
    [([3, 1, 2], "Processed"), ([1, 2, 2, 1], "Reading"), ([0, 1, 2], "Reading"), ([1, 2, 4], "Reading")],
)
def test_a_file_is_processed_only_when_each_of_its_lines_is_acked(worker, numbers, place):
    relay_lines([worker.line(worker.ids(number)) for number in numbers])
    assert set(worker.input().places) == {place}


COUNTED = ORIGIN + r" of (?P<count>\d+)"
PARTS = ORIGIN + r"(/\w+)?"


@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize(
    ("origin", "acked", "more", "fails", "note"),
    [
        (ORIGIN, [1, 2, 3], 3, False, "the number 3"),
        (ORIGIN, [1, 2, 3], 3, True, "failed"),
        (PARTS, [1, 2, "3/a"], "3/b", True, "failed"),
        (ORIGIN, [1, 2, 3], 2**40, False, "no number"),
        (COUNTED, ["1 of 2", "2 of 2"], "3 of 2", False, "its 2 tuples"),
        (COUNTED, ["1 of 2", "2 of 2"], "3 of 2", True, "failed"),
    ],
)
def test_a_tuple_that_the_numbers_leave_no_room_for_undoes_processed(worker, origin, acked, more, fails, note, is_late):
    extra = [worker.ids(more)] if fails else worker.ids(more)

    def lines():
        yield worker.line(worker.ids(*acked), origin=origin, pending=0 if is_late else 1)
        eventually(lambda: (input := worker.input()) and ("Processed" if is_late else "Reading") in input.places)
        yield worker.line(extra, origin=origin)

    relay_lines(lines())
    relay_lines([worker.line(worker.ids(*acked), origin=origin)])  # a restarted worker does not forget it
    assert worker.input().places == ("Reading",) and note in worker.input().facts["note"]
    assert len([*worker.ad.follow("stream_input.finish", since=0, timeout=0)]) == is_late


@pytest.mark.parametrize(("timeout", "place"), [(30, "Reading"), (0, "Processed")])
def test_a_file_waits_for_the_tuples_in_flight_until_they_must_have_timed_out(worker, timeout, place):
    fates = [*worker.ids(1), worker.ids(2), worker.ids(2), *worker.ids(3, 2)]
    relay_lines([worker.line(fates, pending=1, timeout=timeout)])
    assert worker.input().places == (place,)


@pytest.mark.parametrize("immutable", [False, True])
def test_a_file_that_another_clock_stamps_counts_only_if_files_never_change(worker, monkeypatch, immutable):
    share = SimpleNamespace(mountpoint=str(worker.path.resolve()), fstype="nfs4")
    mounts = [*psutil.disk_partitions(all=True), share]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    relay_lines([worker.line(worker.ids(1, 2, 3), immutable=immutable)])
    assert ("Processed" in worker.input().places) == immutable
    assert immutable or "nfs4" in worker.input().facts["note"]


def test_a_change_is_seen_though_the_workers_clock_was_set_back_before_it(worker):
    relay_lines([worker.line(), worker.line(worker.ids(1, 2, 3), began=time.time() - 60)])
    assert worker.input().places == ("Reading",) and "changed after" in worker.input().facts["note"]


@pytest.mark.parametrize(("began", "place"), [(-60, "Reading"), (60, "Processed")])
def test_an_items_age_is_not_taken_from_its_publishers_clock(worker, began, place):
    worker.ad.register(activedata.Model("batch", [], [activedata.Transition("redo", "*", "Created", changes=True)]))
    worker.ad.create("batch", "b")
    worker.ad.publish("batch.redo", "b", at=datetime.now(UTC) - timedelta(hours=1))
    origin = r"(?P<model>\w+)/(?P<id>\w+)/(?P<line>\d+) of (?P<count>\d+)"
    relay_lines([worker.line(["batch/b/1 of 1"], origin=origin, began=time.time() + began)])
    assert worker.input().places == (place,)


@pytest.mark.parametrize("immutable", [False, True])
def test_a_file_newer_than_the_spout_counts_only_if_files_never_change(worker, immutable):
    relay_lines([worker.line(worker.ids(1, 2, 3), began=0, immutable=immutable)])
    assert ("Processed" in worker.input().places) == immutable
    assert immutable or "activedata.hook.immutable" in worker.input().facts["note"]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_file_that_changes_while_it_is_read_is_not_processed(worker, restarts):
    def lines():
        yield worker.line(worker.ids(1))
        eventually(lambda: (input := worker.input()) and worker.ad.lifecycle(input.model, input.id).size > 1)
        worker.path.write_text("x\ny\nzz")
        yield from [worker.line(worker.ids(2, 3))] * (not restarts)

    relay_lines(lines())
    relay_lines([worker.line(worker.ids(1, 2, 3))] * restarts)
    assert set(worker.input().places) == {"Reading"} and "changed" in worker.input().facts["note"]


@pytest.mark.parametrize("promised", [False, True])
def test_only_the_spout_can_promise_that_files_never_change(worker, promised):
    bolt = worker.line(task=2, component="count", immutable=not promised)
    relay_lines([bolt, worker.line(worker.ids(1, 2, 3), began=0, immutable=promised)])
    assert ("Processed" in worker.input().places) == promised


@pytest.mark.parametrize("swap", ["nothing", "link", "link behind a link", "folder"])
def test_a_file_that_took_the_place_of_the_one_read_is_not_processed(worker, tmp_path, swap):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.txt").write_text(name)
    (tmp_path / "current").symlink_to("old")
    (tmp_path / "in").symlink_to("current")
    time.sleep(0.02)
    began = time.time()
    time.sleep(0.02)
    if swap == "folder":
        (tmp_path / "old").rename(tmp_path / "gone")
        (tmp_path / "new").rename(tmp_path / "old")
    elif swap != "nothing":
        (link := tmp_path / ("in" if swap == "link" else "current")).unlink()
        link.symlink_to("new")

    relay_lines([worker.line([f"{tmp_path}/in/a.txt:1"], began=began)])
    assert ("Processed" in worker.input().places) == (swap == "nothing")


@pytest.mark.parametrize(("end", "acked"), [("\r\n", 3), ("\r", 2), ("\x85", 2), ("\u2028", 2), ("\u2029", 3)])
def test_any_line_end_that_java_knows_makes_a_tuple(worker, end, acked):
    worker.path.write_bytes(f"a{end}b\nc{end}".encode())
    relay_lines([worker.line(worker.ids(*range(1, acked + 1)))])
    assert ("Processed" in worker.input().places) == (acked == 3)


def test_a_failed_tuple_past_the_last_line_holds_its_file_back(worker):
    step = {"step": "failed", "id": worker.ids(4)[0], "replays": 0, "sampled": False, "values": ""}
    relay_lines([worker.line(worker.ids(1, 2, 3), steps=[step])])
    assert set(worker.input().places) == {"Reading"} and "not the numbers" in worker.input().facts["note"]


def test_message_ids_that_disagree_on_the_count_finish_nothing(worker):
    ids = worker.ids("2 of 3", "1 of 1")
    relay_lines([worker.line(ids, origin=COUNTED)])
    assert set(worker.input().places) == {"Reading"} and "disagree" in worker.input().facts["note"]


def test_a_file_is_processed_though_another_task_acks_it_while_its_lines_are_counted(worker, monkeypatch):
    tried, count, settle = threading.Event(), messages._lines, messages.Account._settle
    monkeypatch.setattr(messages, "_lines", lambda path: tried.wait(60) and count(path))
    monkeypatch.setattr(messages.Account, "_settle", lambda *args: (settle(*args), tried.set()))
    step = {"step": "emitted", "id": worker.ids(1)[0], "replays": 0, "sampled": True, "values": ""}

    relay_lines([worker.line(steps=[step]), worker.line(worker.ids(1, 2, 3), task=2)])
    assert set(worker.input().places) == {"Processed"}


def test_the_lines_of_a_packed_file_are_not_guessed(worker):
    worker.path.write_bytes(packed := gzip.compress(b"line\n" * 100))
    relay_lines([worker.line(worker.ids(*range(1, packed.count(b"\n") + 2)))])
    assert set(worker.input().places) == {"Reading"} and "UTF-8" in worker.input().facts["note"]


def test_two_tasks_finish_an_item_whose_message_ids_count_its_tuples(worker):
    worker.ad.register(activedata.Model("batch", [], []))
    worker.ad.create("batch", "b7")
    origin = r"(?P<model>\w+)/(?P<id>\w+)/(?P<line>\d+) of (?P<count>\d+)"

    def lines():
        yield worker.line(["batch/b7/0 of 2"], task=1, origin=origin)
        yield worker.line(["batch/b7/40 of 2", "not of that form"], task=2, origin=origin)

    relay_lines(lines())
    assert worker.ad.lifecycle("batch", "b7").marking == {"batch.Created": 1, "stream_input.Processed": 1}


def test_a_sampled_tuple_that_a_bolt_has_acked_is_processed(worker):
    step = {"step": "processed", "id": "7", "replays": 0, "sampled": True, "values": "[a]"}
    relay_lines([worker.line(steps=[step])])
    assert [(set(item.places), item.tags) for item in worker.ad.find("stream_tuple")] == [({"Processed"}, {"sampled"})]


def test_a_bolt_with_no_one_spout_of_its_own_gives_its_counts(worker):
    relay_lines([worker.line(component="join", spout="", counts={"executed": 7}, settings={})], worker.ad.url)
    assert totals(worker.ad, "t") == {"join.executed": 7}


def test_torn_lines_wrong_settings_and_broken_text_cost_only_themselves(worker, caplog):
    step = {"step": "emitted", "id": "a\0b", "replays": 0, "sampled": True, "values": "cut \ud83c"}
    relay_lines([worker.line(task=2, origin="(?P<file>.*)"), b'{"topol', b"\xff", worker.line(steps=[step])])

    run = Topology(worker.ad, "t")
    assert [task.facts["task"] for task in run.tasks()] == [1]
    assert [item.facts["record"] for item in run.tuples()] == ["cut \\ud83c"]
    assert "must have the groups" in caplog.text


def test_a_misspelt_setting_of_the_hook_is_named(worker, caplog):
    relay_lines([worker.line(origin="(?P<file>.*):(?P<line>.*)").replace(b"hook.origin", b"hook.orign")])
    assert "activedata.hook.orign" in caplog.text and "Did you mean" in caplog.text

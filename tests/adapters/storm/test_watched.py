"""Python components on real Storm. The topologies are submitted together, since each takes seconds to start."""

import json
import socket
import types
from pathlib import Path

import pytest

import activedata
from activedata import Model, Transition
from activedata.adapters.files import FILE, Locations
from activedata.adapters.storm import Topology, Watched, quarantined
from activedata.dataflow.profiling import Trace, whole
from activedata.dataflow.streams.models import MODELS
from examples.storm_wordcount import WordCount
from tests.adapters.storm import plain
from tests.cli.terminal import Terminal
from tests.storm import storm  # noqa: F401

pytestmark = pytest.mark.slow

DIARY = """\
2031-01-01\tthe fox
2031-01-02\ta fox and a floccinaucinihilipilification
no tab here
2031-01-04\tthe last fox
"""
SHELF = Model("shelf", [], [Transition("clear", "Created", "Terminated", requires="stream_input.Processed")])


def numbers(spout, par=1):
    return {
        "numbers": {"python": spout, "outputs": ["number", "activedata"], "par": par},
        "invert": {"python": plain.Invert, "inputs": {"numbers": "shuffle"}, "outputs": ["value", "activedata"]},
        "sum": {"python": plain.Sum, "inputs": {"invert": "shuffle"}, "tick": 1},
    }


def lines(path):
    return path.read_text().split() if path.exists() else []


@pytest.fixture(scope="module")
def lab(storm, tmp_path_factory):  # noqa: F811
    top = tmp_path_factory.mktemp("lab").resolve()
    for name in "reliable", "shared", "down", "tickless":
        (top / name).mkdir()
    (top / "diary.txt").write_text(DIARY)
    (top / "shared/numbers.txt").write_text("\n".join(map(str, range(100, 120))))
    own = {"activedata.url": top / "lab.db", "activedata.window": 1, "activedata.backoff": 0}
    with activedata.connect(top / "lab.db") as ad, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ad.register(*MODELS, FILE, SHELF)
        down = {"activedata.url": f"http://127.0.0.1:{closed.getsockname()[1]}", "activedata.sample": 1}
        shared = {"activedata.activities": top, "activedata.sample": 0, "pause": 0.5}
        tickless = {
            "numbers": numbers(plain.Numbers)["numbers"],
            "invert": {"python": plain.Tickless, "inputs": {"numbers": "shuffle"}},
            "hasty": {"python": plain.Hasty, "inputs": {"numbers": "shuffle"}},
        }
        with (
            storm.submit(tickless, own | {"folder": top / "tickless", "numbers": 200}, name="tickless"),
            storm.submit(WordCount, own | {"diary": top / "diary.txt"}, name="diary", workers=2) as diary,
            storm.submit(numbers(plain.Numbers), own | {"folder": top / "reliable", "numbers": 40}, name="reliable"),
            storm.submit(numbers(plain.Numbers), down | {"folder": top / "down", "numbers": 40}, name="down"),
            storm.submit(numbers(plain.Shared, 2), own | shared | {"folder": top / "shared"}, name="shared") as last,
        ):
            yield types.SimpleNamespace(ad=ad, top=top, wait_until=diary.wait_until, shared=last)


def story(ad, item):
    names = [event.transition.partition(".")[2] for event in ad.history(item.model, item.id)]
    return [name for name in names if name not in ("create", "annotate")]


def run(lab, name):
    lab.wait_until(lambda: [*lab.ad.find("topology", where=f"facts.topology == '{name}'")])
    return Topology(lab.ad, name)


def test_a_file_is_processed_only_once_its_poison_line_is_repaired(lab):
    ad, cli, diary = lab.ad, Terminal(lab.top / "lab.db"), run(lab, "diary")
    [poison] = lab.wait_until(lambda: [each for each in quarantined(ad, "diary") if "error" in each.facts])
    assert (poison.facts["file"], poison.facts["line"]) == (str(lab.top / "diary.txt"), 3)
    assert story(ad, poison) == ["emit", *["fail", "replay"] * 3, "fail", "quarantine"]
    [culprit] = lab.wait_until(diary.culprits)
    assert (culprit.shown, culprit.component) == ("('no tab here',)", "split")
    assert culprit.error.startswith("ValueError: not enough values")
    source = Path(__file__).parents[3].joinpath("examples/storm_wordcount.py").read_text().splitlines()
    assert ".split(" in source[int(culprit.operator.rpartition(":")[2]) - 1]

    file = Locations().resolve(lab.top / "diary.txt")
    lab.wait_until(lambda: [*ad.find("stream_share", place="Settled", prefix=diary.id)])
    ad.create("shelf", "a", same_as=[(file.model, file.id)])
    assert ad.enabled("shelf", "a") == []
    assert "line 3" in cli("stream", "quarantine", "diary").stdout

    cli("stream", "repair", poison.id, "--values", r"'2031-01-03\tmended'")
    lab.wait_until(lambda: ad.enabled("shelf", "a") == ["clear"])
    assert story(ad, poison)[-3:] == ["repair", "resend", "ack"]
    assert len(diary.culprits()) == 1
    status = cli.one("stream", "status", "diary")
    assert (status["state"], status["processed"], status["components"]["count"]["running"]) == ("Running", 1, 2)


def test_tags_and_traces_cross_components_and_workers(lab):
    diary = run(lab, "diary")
    [long] = lab.wait_until(lambda: diary.suspects("long"))
    assert (long.shown, [each.line for each in long.inputs]) == ("('floccinaucinihilipilification', 1)", [2])
    [tagged] = lab.wait_until(lambda: [each for each in diary.tuples("Acked") if "long" in each.tags])
    assert story(lab.ad, tagged) in (["emit", "process", "ack"], ["emit", "ack"])  # the bolt's news may come last

    [fox] = lab.wait_until(lambda: diary.trace_back("third fox"))
    assert [each.line for each in fox.inputs] == [1, 2, 4] and not fox.partial
    lab.wait_until(lambda: len(diary.trace_forward("new year", to="split")) == 2)
    assert [each.shown for each in diary.trace_forward("new year", to="split")] == ["('the',)", "('fox',)"]
    lab.wait_until(lambda: len(diary.trace_forward("new year", to="count")) == 5)  # each later count of either word


def test_a_spout_that_replays_for_itself_is_told_of_each_tuple_once(lab):
    reliable = run(lab, "reliable")
    lab.wait_until(lambda: len(lines(lab.top / "reliable/acked")) >= 40)
    assert sorted(map(int, lines(lab.top / "reliable/acked"))) == list(range(40))
    assert len(lines(lab.top / "reliable/values")) == 38
    [poison] = quarantined(lab.ad, "reliable")
    assert (json.loads(poison.facts["values"]), story(lab.ad, poison).count("replay")) == ([7], 2)
    lab.wait_until(lambda: "(30,)" in [each.shown for each in reliable.suspects("slow")])
    assert [each.shown for each in reliable.suspects("thirteen")] == ["(13,)"]

    def totals():
        own = [each.counts for each in reliable.windows() if each.component == "numbers"]
        return [sum(each[name] for each in own) for name in ("emitted", "acked", "failed", "replayed", "quarantined")]

    lab.wait_until(lambda: totals() == [40, 39, 3, 2, 1])


def test_a_poison_tuple_takes_none_of_its_batch_into_quarantine(lab):
    lab.wait_until(lambda: len(lines(lab.top / "tickless/acked")) >= 200)
    assert sorted(each.facts["values"] for each in quarantined(lab.ad, "tickless")) == ["[21]", "[22]"]
    assert len(lines(lab.top / "tickless/inverses")) == 198


def test_a_bolt_that_raises_after_its_own_ack_goes_on(lab):
    lab.wait_until(lambda: len({*lines(lab.top / "tickless/hasty")}) == 199)
    lab.wait_until(lambda: [each for each in run(lab, "tickless").culprits() if each.component == "hasty"])


def test_with_the_service_down_the_stream_goes_on_and_no_tuple_is_let_go(lab):
    lab.wait_until(lambda: len(lines(lab.top / "down/acked")) >= 39)
    assert sorted(map(int, lines(lab.top / "down/acked"))) == [number for number in range(40) if number != 7]


def test_tasks_share_a_file_and_their_activities_show_the_slow_bolt(lab):
    shared = run(lab, "shared")
    lab.wait_until(lambda: [each for each in shared.inputs() if "Processed" in each.places])
    assert len(lines(lab.top / "shared/values")) == 20 and len(shared.inputs()) == 1
    lab.shared.kill()
    lab.wait_until(lambda: "Stopped" in lab.ad.item("topology", shared.id).places)
    stages = whole(Trace(lab.top / f"{shared.id}.jsonl")).tables["stage"]
    assert max(["numbers", "invert", "sum"], key=lambda name: stages[name].critical) == "invert", stages


def test_the_field_of_marks_is_declared_only_where_every_reader_is_watched():
    from streamparse import Bolt, Spout
    from streamparse import Topology as Declared

    class Source(Watched, Spout):
        outputs = ["a"]

    class Middle(Watched, Bolt):
        outputs = ["b"]

    class Mixed(Declared):
        source = Source.spec()
        middle = Middle.spec(inputs=[source])
        watched = Middle.spec(inputs=[middle])
        unwatched = Bolt.spec(inputs=[middle])

    assert [spec.common.streams["default"].output_fields for spec in Mixed.specs[:3]] == [
        ["a", "activedata"],
        ["b"],
        ["b"],
    ]
    assert Source.outputs == ["a"]
    with pytest.raises(TypeError, match="must come before"):
        type("Late", (Bolt, Watched), {})

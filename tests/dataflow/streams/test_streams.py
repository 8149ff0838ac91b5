"""The engine-neutral part of streams, driven as an adapter drives it."""

import contextlib
import math
import random
import re
import types

import pytest

import activedata
from activedata import InvalidInput
from activedata.adapters.files import Locations
from activedata.adapters.storm.handshake import Streams
from activedata.adapters.storm.sources import Source, of_file
from activedata.adapters.storm.spouts import SpoutSide
from activedata.dataflow import streams
from activedata.dataflow.profiling import Trace, whole
from activedata.dataflow.streams import (
    Feed,
    Identity,
    Plan,
    Reporter,
    Settings,
    Skipped,
    Topology,
)
from activedata.dataflow.streams.marks import Mark, Origin
from tests.cli.terminal import Terminal
from tests.dataflow.streams.lab import Line, emit, opened, poison, seen, settled, sweep
from tests.support import eventually


@pytest.mark.parametrize("seed", range(4))
def test_an_input_is_processed_exactly_when_every_share_has_all_its_acks(lab, seed):
    chance, feeds = random.Random(seed), [lab.feed(index=n, peers=3, replays=99, sample=3) for n in range(3)]
    inputs, flying = [opened(feed, shared=True) for feed in feeds], []
    for line in range(60):
        flying.append((feeds[line % 3], emit(feeds[line % 3], "same", inputs[line % 3], line=line // 6)))
    for feed, input in zip(feeds, inputs, strict=True):
        feed.end(input)
    while len(flying) > 1:
        feed, flight = flying.pop(chance.randrange(len(flying)))
        if chance.random() < 0.3:
            feed.fail(flight)
            flying += [(feed, each) for each in feed.due()]
        else:
            feed.ack(flight)
    eventually(lambda: len([*lab.ad.find("stream_share", place="Settled")]) == 2)
    assert not lab.is_processed()
    flying[0][0].ack(flying[0][1])
    lab.close()
    assert lab.is_processed()
    assert {"Acked" in each.places for each in lab.ad.find("stream_tuple")} == {True}
    assert sum(each.facts["tuples"] for each in lab.ad.find("stream_share")) == 60


def test_a_quarantine_outlives_its_run_and_holds_its_input_back(lab):
    feed = lab.feed()
    poison(feed, emit(feed, "bad", input := opened(feed), line=5))
    feed.end(input)
    settled(lab, feed)
    lab.close()
    [item] = streams.quarantined(lab.ad, "t")
    assert not lab.is_processed()
    for wrong, why in ([1, 2], "one value for each of text"), ("b'x'", "only what JSON can"), ("f()", "as in Python"):
        with pytest.raises(InvalidInput, match=why):
            streams.repair(lab.ad, item.id, wrong)

    streams.repair(lab.ad, item.id, ["worse"])
    later = lab.feed(run="t-2")
    [flight] = eventually(lambda: [*later.due()])
    poison(later, flight)
    [again] = eventually(lambda: [*streams.quarantined(lab.ad)])
    assert (again.facts["values"], again.facts["record"]) == ('["bad"]', "('bad',)")
    assert again.facts["note"] == "It was sent again as ('worse',), and failed."
    streams.repair(lab.ad, item.id)
    [flight] = eventually(lambda: [*later.due()])
    assert (flight.values, Mark.read(later.mark(flight), "t-2").origins) == (["bad"], (item.id,))
    assert not lab.is_processed()
    later.ack(flight)
    eventually(lab.is_processed)


@pytest.mark.parametrize("is_repaired", [False, True])
def test_a_run_that_resumes_past_a_quarantined_tuple_waits_for_it(lab, is_repaired):
    feed = lab.feed()
    poison(feed, emit(feed, "bad", opened(feed), line=1))
    settled(lab, feed)
    lab.close()
    [item] = streams.quarantined(lab.ad)
    if is_repaired:
        streams.repair(lab.ad, item.id)
    later = lab.feed(run="t-2")
    grown, other = later.open("/in.txt", "e2", False, lambda ad, id: True), opened(later, name="/other.txt")
    for input in opened(later), grown, other:
        later.ack(emit(later, "good", input, line=2))
        later.end(input)
    lab.close()
    status = Terminal(lab.url).one("stream", "status", "t")
    assert [(each["file"], each["processed"], each["note"]) for each in status["files"]] == [
        *[("/in.txt", False, "It waits for 1 poison tuple.")] * 2,
        ("/other.txt", True, None),
    ]
    assert (status["quarantined"], status["repaired"]) == (not is_repaired, is_repaired)
    assert re.search(r"/other.txt +processed\n1 of 3 inputs", Terminal(lab.url)("stream", "status").stdout)
    streams.discard(lab.ad, item.id)
    eventually(lambda: len([*lab.ad.find("stream_input", prefix="t-2/", place="Processed")]) == 3)


@pytest.mark.parametrize("edition", ["1798749335.25", '"9b2cf535-3"', "", "a@b:1"])
def test_a_quarantine_holds_its_input_back_whatever_the_edition_is_called(lab, edition):
    feed = lab.feed()
    poison(feed, emit(feed, "bad", input := feed.open("/in.txt", edition, False, lambda ad, id: True), line=1))
    feed.end(input)
    settled(lab, feed)
    eventually(lambda: [*lab.ad.find("stream_share", place="Settled")])
    assert not lab.is_processed()
    streams.repair(lab.ad, next(streams.quarantined(lab.ad)).id)
    feed.ack(*eventually(lambda: [*feed.due()]))
    eventually(lab.is_processed)


def test_repairing_all_goes_past_a_tuple_that_cannot_be_sent(lab):
    feed = lab.feed(replays=0)
    for number, value in enumerate([1.0, math.nan, 2.0]):
        feed.fail(emit(feed, value, id=number))
    lab.close()
    result = Terminal(lab.url)("stream", "repair", "--all", "t", status=2)
    [left] = streams.quarantined(lab.ad)
    assert (result.stdout, left.facts["values"]) == ("2 tuples will be sent again.\n", "[NaN]")
    assert left.id in result.stderr and "only what JSON can" in result.stderr


@pytest.mark.parametrize(
    ("text", "options"),
    [("", {}), ("a", {"line": -1}), ("a", {"stream": "activedata-own"}), ("a", {"stream": "unread"})],
    ids=str,
)
def test_a_source_that_could_not_emit_a_tuple_is_not_processed(lab, tmp_path, text, options):
    (path := tmp_path / "in.txt").touch()
    feed = lab.feed(lambda tuples: tuples.check("starts", lambda tup: tup.text[0]))
    outputs, readers = {"default": ["text"], "unread": ["text"]}, {"default": {"split": {"type": "SHUFFLE"}}}
    streams = Streams({"stream->outputfields": outputs, "stream->target->grouping": readers})
    side = SpoutSide(lab.spout, feed, streams, None, dict, id, id)

    def send(values, tup_id, stream="default"):
        side.send({"command": "emit", "tuple": values, "id": tup_id, "stream": stream})

    source = Source(side, send, path, False, lab.url)
    with pytest.raises((IndexError, InvalidInput)):
        source.emit([text], **options)
    source.end()
    lab.close()
    [input] = lab.ad.find("stream_input")
    assert input.places == ("Reading",) and "could not be emitted" in input.facts["note"]


def test_a_tuple_is_seen_acked_though_a_bolt_reported_it_before_its_spout_had_connected(lab):
    bolt = lab.bolt(lambda tuples: tuples.tag("a"))
    eventually(lambda: [*lab.ad.find("stream_task")])
    lab.is_up.clear()
    feed = lab.feed()
    bolt.receive(1, feed.mark(flight := emit(feed, "a", id=1)))
    bolt.admit(1, ("a",))
    feed.ack(flight)
    eventually(lambda: [*lab.ad.find("stream_tuple")])
    lab.is_up.set()
    eventually(lambda: feed.has_work and not [*feed.due()])
    lab.close()
    assert [*lab.ad.find("stream_tuple", place="Acked")]


def test_a_tuple_that_a_bolt_reports_in_time_is_seen_processed_before_its_ack(lab):
    feed, bolt = lab.feed(), lab.bolt(lambda tuples: tuples.tag("a"))
    bolt.receive(1, feed.mark(flight := emit(feed, "a", id=1)))
    bolt.admit(1, ("a",))
    eventually(lambda: seen(lab, "process"))
    eventually(lambda: feed.has_work and not [*feed.due()])
    feed.ack(flight)
    lab.close()
    assert [each.transition.partition(".")[2] for each in seen(lab, "emit", "process", "ack")] == [
        "emit",
        "process",
        "ack",
    ]


def test_only_a_tuple_that_is_slow_by_both_measures_raises_a_latency_alert(lab, monkeypatch):
    clock = types.SimpleNamespace(now=0, perf_counter=lambda: clock.now)
    monkeypatch.setattr("activedata.dataflow.tools.time", clock)
    feed, bolt = lab.feed(), lab.bolt(lambda tuples: tuples.process().latency_alerts("slow", factor=10, least=1))
    for text, seconds in [("first", 0.01), ("brief", 0.9), ("usual", 2), ("slow", 10), ("next", 0.01)]:
        bolt.receive(text, feed.mark(emit(feed, text, id=text)))
        bolt.admit(text, (text,))
        clock.now += seconds
        bolt.done((text,), bolt.mark(text))
    lab.close()
    assert [each.shown for each in Topology(lab.ad, "t").suspects("slow")] == ["('slow',)"]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["amqp+postgresql"])
def test_a_file_is_quarantined_repaired_and_processed_through_a_served_store(service, ad, tmp_path):
    (path := tmp_path / "in.txt").write_text("bad")
    with contextlib.closing(Reporter(Identity("t", "t-1", "lines", 1), Settings(service.url, replays=0))) as spout:
        feed = Feed(spout, Plan(spout, "tests", None, None), {"default": Line})
        name, edition, link = of_file(path, service.url)
        feed.fail(flight := emit(feed, "bad", input := feed.open(name, edition, False, link), id=7))
        feed.end(input)
        eventually(lambda: not [*feed.due()] and feed.released)
        streams.repair(ad, flight.item, ["good"])
        [again] = eventually(lambda: [*feed.due()])
        feed.ack(again)
        eventually(lambda: "stream_input.Processed" in ad.lifecycle("file", Locations().resolve(path).id).marking)
    assert again.values == ["good"]


def test_discarding_lets_the_input_finish(lab):
    feed = lab.feed()
    poison(feed, emit(feed, "bad", input := opened(feed)))
    feed.end(input)
    settled(lab, feed)
    streams.discard(lab.ad, next(streams.quarantined(lab.ad)).id)
    eventually(lab.is_processed)
    with pytest.raises(InvalidInput, match="has ended"):
        emit(feed, "late", input)


def test_a_spout_lets_go_of_a_tuple_only_once_the_store_has_it_whole(lab):
    lab.is_up.clear()
    feed = lab.feed(replays=0)
    for id, text in ("small", "x"), ("large", "x" * 20_000):
        assert not feed.fail(emit(feed, text, id=id))
    eventually(lambda: lab.spout.outbox.is_down)
    assert not [*feed.due(), *feed.released]
    lab.is_up.set()
    eventually(lambda: not [*feed.due()] and lab.spout.counts["quarantined"] == 2)
    assert [*feed.released] == ["small"]
    [large] = [each for each in streams.quarantined(lab.ad) if "values" not in each.facts]
    with pytest.raises(InvalidInput, match="too large"):
        streams.repair(lab.ad, large.id)


@pytest.mark.parametrize("fates", ["ack fail", "fail ack", "fail fail"])
def test_equal_tuples_with_no_source_each_have_their_own_fate(lab, fates):
    feed = lab.feed(replays=0, sample=1)
    for number, fate in enumerate(fates.split(), 1):
        getattr(feed, fate)(emit(feed, "same", id=7))
        eventually(lambda n=number: len(seen(lab, "ack", "quarantine")) == n)
    eventually(lambda: not [*feed.due()] and len(feed.released) == fates.count("fail"))
    lab.close()
    assert [each.facts["values"] for each in streams.quarantined(lab.ad)] == ['["same"]'] * fates.count("fail")


@pytest.mark.parametrize("fate", ["ack", "discard", "retire"])
def test_a_line_that_was_settled_and_fails_when_read_again_is_let_go_only_into_quarantine(lab, fate):
    feed = lab.feed(replays=0, sample=1)
    flight = emit(feed, "a", opened(feed), line=1)
    feed.fail(flight) if fate == "discard" else feed.ack(flight)
    lab.close()
    if fate == "discard":
        streams.discard(lab.ad, flight.item)
    if fate == "retire":
        sweep(lab)
    feed = lab.feed(replays=0)
    feed.fail(emit(feed, "a", opened(feed), id=7, line=1))
    eventually(lambda: not [feed.fail(each) for each in feed.due()] and feed.released)
    assert [(each.facts["line"], each.facts["values"]) for each in streams.quarantined(lab.ad)] == [(1, '["a"]')]


def test_a_spout_that_restarts_doubles_nothing(lab):
    for _ in range(2):
        feed = lab.feed(sample=1)
        bolt, input = lab.bolt(lambda tuples: tuples.check("short", lambda tup: len(tup[0]) < 4)), opened(feed)
        for delivery, text in enumerate(["good", "bad"]):
            bolt.receive(delivery, feed.mark(flight := emit(feed, text, input, line=delivery)))
            bolt.admit(delivery, (text,))
            feed.ack(flight) if text == "good" else poison(feed, flight)
        bolt.crash([1], ("bad",), ValueError("no"), "tests")
        feed.end(input)
        settled(lab, feed)
        lab.close()
    run = Topology(lab.ad, "t")
    assert sorted(sorted(each.places) for each in run.tuples()) == [["Acked", "Settled"], ["Quarantined"]]
    assert [len(run.suspects()), len(run.culprits()), len(run.inputs())] == [1, 1, 1]
    assert not lab.is_processed()


def test_redaction_keeps_values_out_of_the_store(lab):
    feed, bolt = lab.feed(redact=True, sample=1), lab.bolt(lambda each: each.tag("a").sniff("a"), redact=True)
    bolt.receive(1, feed.mark(flight := emit(feed, "secret", opened(feed))))
    bolt.admit(1, ("secret",))
    bolt.crash([1], ("secret",), ValueError("secret"), "tests")
    poison(feed, flight)
    settled(lab, feed)
    lab.close()
    events = [*lab.ad.follow(since=0, timeout=0)]
    assert {"suspect.crash", "suspect.send", "stream_tuple.quarantine"} <= {each.transition for each in events}
    assert "secret" not in repr([(each.id, each.facts) for each in events])


def test_a_flood_of_suspects_is_counted_and_not_stored(lab):
    bolt = lab.bolt(lambda tuples: tuples.check("odd", lambda tup: tup[0] % 2 == 0, "skip"), window=86_400)
    for number in range(3_000):
        bolt.receive(number, f"lines#{number}~0")
        with pytest.raises(Skipped) if number % 2 else contextlib.nullcontext():
            bolt.admit(number, (number,))
        bolt.ack(number)
    lab.close()
    [task] = Topology(lab.ad, "t").tasks()
    assert (task.facts["matched"], task.facts["skipped"], task.facts["unreported"]) == ({"odd": 1_500}, 1_500, 1_400)
    assert len(Topology(lab.ad, "t").suspects()) == 100


def test_a_tuple_made_from_many_has_their_tags_and_origins(lab):
    bolt = lab.bolt()
    for number in range(150):
        bolt.receive(number, Mark((f"t-1/lines#{number}~0",), frozenset({str(number % 2)})).write("t-1"))
    few, many = (Mark.read(bolt.emit(range(count), ["sum"]), "t-1") for count in (2, 150))
    assert (few.origins, few.tags, few.partial) == (("t-1/lines#0~0", "t-1/lines#1~0"), {"0", "1"}, False)
    assert (len(many.origins), many.partial) == (100, True)


@pytest.mark.parametrize("path", ["/a b/c.txt", "/a@1:2/#b~c:3", "item:x@v2:9"])
@pytest.mark.parametrize("rest", ["7", "7.2", "7~00ff", "7-1"])
def test_a_name_gives_its_file_and_line_back(path, rest):
    assert Origin.of(f"t-1/s:{path}@e1:{rest}") == ("s", f"t-1/s:{path}@e1", path, 7)
    assert Origin.of(f"t-1/s#{path}@e1:{rest}") == ("s", None, None, None)


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_file_that_changes_before_its_last_ack_is_not_processed(lab, tmp_path, is_linked):
    lab.is_up.set() if is_linked else lab.is_up.clear()
    feed, flights, (changed, kept) = lab.feed(), [], (tmp_path.resolve() / name for name in "ab")
    for path in changed, kept:
        path.write_text("old")
        name, edition, link = of_file(path, lab.url)
        flights.append(emit(feed, "old", input := feed.open(name, edition, False, link)))
        feed.end(input)
    eventually(lambda: not is_linked or ("file" in lab.ad.models() and len([*lab.ad.find("file")]) == 2))
    changed.write_text("old and new")
    for flight in flights:
        feed.ack(flight)
    lab.is_up.set()
    [done] = eventually(lambda: [*lab.ad.find("stream_input", place="Processed")])
    assert lab.ad.lifecycle("file", Locations().resolve(kept).id).marking["stream_input.Processed"] == 1
    [other] = lab.ad.find("stream_input", where="has('note')")
    assert (done.facts["file"], other.facts["file"], other.places) == (str(kept), str(changed), ("Reading",))


def test_different_tuples_never_share_a_name(lab):
    feeds = [lab.feed(index=index, peers=2) for index in (0, 1, 0)]
    inputs = [opened(feed, shared=True) for feed in feeds]
    names = [emit(feeds[n], "same", inputs[n], line=line).name for n in (0, 1) for line in (1, 1, 2, 1, 1)]
    names += [emit(feeds[2], "other", inputs[2], line=1).name]
    names += [emit(feed, "same", opened(feed, name="/unnumbered")).name for feed in feeds]
    for stream in "default", "other":
        names += [feeds[0].emit(["same"], stream, None, None, opened(feeds[0], name="/twice"), 1).name]
    assert len(set(names)) == len(names)


def test_a_model_may_name_an_input_before_any_topology_has_run(tmp_path):
    clear = activedata.Transition("clear", "Created", "Terminated", requires="stream_input.Processed")
    with activedata.connect(tmp_path / "new.db") as ad:
        ad.register(activedata.Model("shelf", [], [clear]))
        assert "stream_input" in ad.models()


@pytest.mark.parametrize(
    ("conf", "why"),
    [
        ({}, "Set activedata.url"),
        ({"activedata.url": "lab.db"}, "absolute path"),
        ({"activedata.url": "/a", "activedata.sampel": 1}, "sample"),
        ({"activedata.url": "/a", "activedata.window": "soon"}, "activedata.window"),
    ],
)
def test_wrong_settings_are_named(conf, why):
    with pytest.raises(InvalidInput, match=why):
        Settings.of(conf)


@pytest.mark.parametrize(
    ("watch", "why"),
    [
        (lambda tuples: None, "must return"),
        (lambda tuples: tuples.sniff("a", "halt"), "never paused"),
        (lambda tuples: tuples.latency_alerts("a"), "straight after process"),
        (lambda tuples: tuples.process().process(), "once"),
    ],
)
def test_a_watch_that_cannot_work_is_refused(lab, watch, why):
    with pytest.raises(InvalidInput, match=why):
        lab.bolt(watch)


def test_a_queued_message_is_not_what_a_worker_waited_for(tmp_path):
    (trace := tmp_path / "t.jsonl").write_text(
        '{"worker": "a", "start": 0, "end": 1, "stage": "a", "sends": "x"}\n'
        '{"worker": "b", "start": 0, "end": 2, "receives": "x"}\n'
        '{"worker": "b", "start": 2, "end": 8, "stage": "b"}\n'
        '{"worker": "b", "start": 8, "end": 9, "receives": "x"}\n'
        '{"worker": "b", "start": 9, "end": 10, "stage": "b"}\n'
    )
    shares = {name: round(each.critical, 3) for name, each in whole(Trace(trace)).tables["activity"].items()}
    assert shares == {"compute": 0.8, "message": 0.1, "delivery": 0.1}

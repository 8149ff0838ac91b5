"""Ending the items that a stream is done with, and only those."""

from collections import Counter

import activedata
from activedata.dataflow import streams
from activedata.dataflow.streams import (
    Identity,
    Topology,
    recording,
    upkeep,
)
from tests.cli.terminal import Terminal
from tests.dataflow.streams.lab import emit, opened, seen, sweep
from tests.support import eventually


def live(lab):
    return Counter(each.model for each in lab.ad.find(live=True))


def test_retention_can_drop_all_of_a_run_whatever_became_of_its_tuples(lab):
    feed = lab.feed(sample=1, replays=3)
    feed.ack(emit(feed, "acked", input := opened(feed)))
    feed.end(input)
    feed.ack(emit(feed, "acked", id=1))
    feed.fail(emit(feed, "never replayed", id=2))
    emit(feed, "has no id")
    emit(feed, "in flight", opened(feed, name="/unfinished"))
    lab.close()
    sweep(lab, upkeep.ROUND)
    assert live(lab) == {"stream_tuple": 5, "stream_input": 2, "stream_share": 2, "stream_task": 1, "topology": 1}
    sweep(lab)
    status = Terminal(lab.url).one("stream", "status", "t")
    assert (status["state"], status["inputs"], status["processed"]) == ("Stopped", 2, 1)
    assert len([*Topology(lab.ad, "t").tuples("Acked")]) == 2
    lab.ad.prune(older_than=0)
    assert not live(lab) and not [*lab.ad.follow(since=0, timeout=0)]


def test_a_running_task_retires_old_tuples_and_leaves_its_old_windows_to_retention(lab, monkeypatch):
    monkeypatch.setattr(upkeep, "ROUND", 0.5)
    monkeypatch.setattr(upkeep, "_SILENT", 1_000)
    feed = lab.feed(sample=1, window=0.25)
    emit(feed, "has no id")
    feed.end(opened(feed))
    [count] = eventually(lambda: [*lab.ad.follow("stream_task.count", since=0, timeout=0)])
    eventually(lambda: not live(lab).keys() & {"stream_tuple", "stream_input"})
    eventually(lambda: seen(lab, "retire") and lab.ad.item(count.model, count.id).version > count.version)
    assert [each.counts["emitted"] for each in Topology(lab.ad, "t").windows()] == [1]
    lab.ad.prune(older_than=0)
    assert Topology(lab.ad, "t").windows() == [] and lab.ad.item("topology", "t-1").places == ("Running",)
    lab.close()
    assert lab.ad.item("topology", "t-1").places == ("Stopped",)


def test_a_task_that_was_taken_for_dead_comes_back(lab):
    who = Identity("t", "t-1", "lines", 1)
    recording.start(lab.ad, who, "start", {}, "first")
    sweep(lab)
    assert not live(lab)
    recording.start(lab.ad, who, "renew", {}, "second")
    assert [each.places for each in lab.ad.find(live=True)] == [("Running",)] * 2


def test_an_input_lasts_while_its_file_or_a_tuple_in_quarantine_does(lab):
    clear = activedata.Transition("clear", "Created", "Terminated", requires="stream_input.Processed")
    lab.ad.register(activedata.Model("shelf", [], [clear]))
    lab.ad.create("shelf", "a")
    feed = lab.feed(replays=0)
    input = feed.open("/in.txt", "e1", False, lambda ad, id: ad.link(("stream_input", id), ("shelf", "a")))
    first, second = (emit(feed, "bad", each) for each in (input, opened(feed, name="/unlinked")))
    for flight in first, second:
        feed.fail(flight)
        feed.end(flight.input)
    eventually(lambda: not [*feed.due()] and lab.spout.counts["quarantined"] == 2)
    lab.close()
    sweep(lab)
    assert live(lab) == {"shelf": 1, "stream_tuple": 2, "stream_input": 2, "stream_share": 2}
    assert lab.ad.enabled("shelf", "a") == []
    for flight in first, second:
        streams.discard(lab.ad, flight.item)
    sweep(lab)
    lab.ad.prune(older_than=0)
    assert live(lab) == {"shelf": 1, "stream_input": 1, "stream_share": 1}
    lab.ad.publish("shelf.clear", "a")
    sweep(lab)
    assert not live(lab)


def test_a_retired_tuple_is_not_doubled_and_traces_still_lead_to_it(lab):
    for _ in range(2):
        feed, bolt = lab.feed(sample=1), lab.bolt(lambda tuples: tuples.trace_back("all", lambda tup: True))
        bolt.receive(1, feed.mark(flight := emit(feed, "a", opened(feed), line=3)))
        bolt.admit(1, ("a",))
        feed.ack(flight)
        lab.close()
        sweep(lab)
        lab.ad.prune(older_than=0)
    [found] = Topology(lab.ad, "t").trace_back("all")
    assert [(each.record, each.file, each.line) for each in found.inputs] == [("('a',)", "/in.txt", 3)]
    assert [each.version for each in lab.ad.find("stream_tuple")] == [1]

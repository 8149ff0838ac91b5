"""Which emission is a failed tuple's replay, when a spout's own ids repeat."""

import random
from collections import Counter

import pytest

from activedata.dataflow import streams
from tests.dataflow.streams.lab import emit, opened


def test_a_failed_tuple_that_is_sent_on_another_stream_is_no_replay(lab):
    feed = lab.feed(replays=3)
    assert feed.fail(first := emit(feed, "a", input := opened(feed), id=1))
    for _ in "in the spout's fail", "later":
        feed.ack(feed.emit(["a"], "failures", None, 1, None, None))
        feed.told()
    assert input.unsettled == 1 and emit(feed, "a", id=1) is first


def test_an_id_that_another_file_uses_too_is_no_replay(lab):
    feed = lab.feed(replays=3)
    a, b = opened(feed, name="/a"), opened(feed, name="/b")
    assert feed.fail(first := emit(feed, "same", a, id=3))
    feed.told()
    for other in emit(feed, "same", b, id=3), emit(feed, "other", id=3):
        assert other is not first
        feed.ack(other)
    assert (a.unsettled, b.unsettled) == (1, 0)
    assert emit(feed, "same", id=3) is first
    assert feed.fail(first) and emit(feed, "same, second try", id=3) is first


def test_an_equal_row_on_another_line_is_no_replay(lab):
    feed = lab.feed()
    first = emit(feed, "same", input := opened(feed), id="same", line=1)
    assert feed.fail(first)
    feed.told()
    feed.ack(second := emit(feed, "same", input, id="same", line=2))
    assert second is not first and input.unsettled == 1
    assert emit(feed, "same", input, id="same", line=1) is first


def test_values_may_be_any_sequence(lab):
    feed = lab.feed(replays=2)
    while feed.fail(feed.emit(("a",), "default", None, 1, None, None)) and lab.spout.counts["failed"] < 10:
        feed.told()
    lab.close()
    assert (lab.spout.counts["failed"], len([*streams.quarantined(lab.ad)])) == (3, 1)


@pytest.mark.parametrize("seed", range(5))
def test_a_spout_that_keeps_tuples_by_line_number_loses_none_of_several_files(lab, seed):
    """It behaves as pystorm's `ReliableSpout` does, which overwrites one tuple with the next of that id."""
    chance, feed, kept, flying, acked = random.Random(seed), lab.feed(replays=1_000), {}, [], Counter()
    inputs = {name: opened(feed, name=name) for name in ("/a", "/b", "/c")}
    unread = [(name, line) for line in range(20) for name in inputs]
    while unread or flying:
        if unread and (not flying or chance.random() < 0.4):
            name, line = unread.pop(0)
            kept[line] = f"{name}{line}"
            flying.append(emit(feed, kept[line], inputs[name], id=line, line=line))
            continue
        flight = flying.pop(chance.randrange(len(flying)))
        if chance.random() < 0.6:
            feed.ack(flight)
            acked.update(flight.values)
            kept.pop(flight.id, None)
        elif feed.fail(flight):
            flying.append(emit(feed, kept[flight.id], id=flight.id))
            feed.told()
        flying += feed.due()
    assert acked == Counter(f"{name}{line}" for name in inputs for line in range(20))
    assert [each.unsettled for each in inputs.values()] == [0, 0, 0]

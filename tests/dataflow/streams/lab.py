"""A store with stream tasks beside it, and no engine."""

import itertools
import threading
from collections import namedtuple

import activedata
from activedata import Unavailable
from activedata.dataflow.streams import (
    Feed,
    Identity,
    Plan,
    Processor,
    Reporter,
    Settings,
    upkeep,
)
from activedata.dataflow.streams.models import MODELS
from tests.support import eventually

Line = namedtuple("Line", "text")


class Lab:
    def __init__(self, folder):
        self.url, self.is_up, self._reporters = str(folder / "lab.db"), threading.Event(), []
        self.ad = activedata.connect(self.url)
        self.ad.register(*MODELS)
        self.is_up.set()

    def reporter(self, component, run="t-1", index=0, peers=1, **settings):
        settings = Settings(self.url, **{"sample": 0, "backoff": 0, "replays": 1, **settings})
        who = Identity("t", run, component, len(self._reporters), index, peers)
        self._reporters.append(reporter := Reporter(who, settings, self._connect))
        return reporter

    def feed(self, watch=None, **options):
        self.spout = self.reporter("lines", **options)
        return Feed(self.spout, Plan(self.spout, "tests", watch, None), {"default": Line})

    def bolt(self, watch=None, **options):
        reporter = self.reporter("bolt", **options)
        return Processor(reporter, Plan(reporter, "tests", watch, Lab.bolt))

    def close(self):
        while self._reporters:
            self._reporters.pop().close(patience=90 * self.is_up.is_set())

    def is_processed(self):
        return [{*each.places} for each in self.ad.find("stream_input")] == [{"Processed"}]

    def _connect(self):
        if not self.is_up.is_set():
            raise Unavailable("down")
        return self.ad


def opened(feed, shared=False, name="/in.txt"):
    return feed.open(name, "e1", shared, lambda ad, id: True)


def emit(feed, text, input=None, id=None, line=None):
    return feed.emit([text], "default", None, id, input, line)


def poison(feed, flight):
    feed.fail(flight)
    assert [*feed.due()] == [flight]
    feed.fail(flight)


def seen(lab, *moves):
    return [*lab.ad.follow([f"stream_tuple.{move}" for move in moves], since=0, timeout=0)]


def settled(lab, feed):
    eventually(lambda: not [*feed.due()] and lab.spout.counts["quarantined"])


def sweep(lab, still=0):
    for _ in itertools.chain(upkeep.sweep(lab.ad, still), upkeep.sweep_inputs(lab.ad, still)):
        pass

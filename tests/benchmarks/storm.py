"""Word counts on real Storm, with acking: each watched topology's throughput as a share of the same one unwatched.

The topologies that are compared stay up in one JVM, and take turns at being active. So each is timed warm and in the
same conditions, and a figure is the median of the ratios between neighbouring turns.
"""

import itertools
import random
import statistics
import string
import time
from collections import Counter
from pathlib import Path

from pystorm import Bolt, Spout

import activedata
from activedata.adapters.storm import Topology, Watched
from activedata.adapters.storm.hook import HOOK
from tests.storm import Cluster

JVM = ["-Xms1g", "-Xmx1g"]
WARM_UP = 3
TURNS = 51
"""Neighbouring turns differ by a fifth. So do whole JVMs, by a tenth, and each round has its own."""
JVM_LINES = 50_000
PYTHON_LINES = 1_500
SETTINGS = {"topology.max.spout.pending": 500}


class Lines(Spout):
    """Takes turns as tests.Lines does in Java."""

    def initialize(self, conf, context):
        self.file, self.done, self.turn = Path(conf["text"]).open(), Path(conf["done"]), conf["turn"]  # noqa: SIM115
        self.send, self.number, self.last, self.acked = self.emit, 0, 0, 0

    def activate(self):
        self.last, self.began = self.number + self.turn, time.perf_counter()

    def deactivate(self):
        self.done.unlink(missing_ok=True)

    def next_tuple(self):
        if self.number < self.last:
            self.number += 1
            self.send([self.file.readline()], tup_id=self.number)

    def ack(self, tup_id):
        self.acked += 1
        if self.acked == self.last:
            self.done.with_suffix(".partial").write_text(str(time.perf_counter() - self.began))
            self.done.with_suffix(".partial").rename(self.done)


class Split(Bolt):
    def process(self, tup):
        for word in tup.values.line.split():
            self.emit([word])


class Count(Bolt):
    def initialize(self, conf, context):
        self.counts = Counter()

    def process(self, tup):
        self.counts[word := tup.values.word] += 1
        self.emit([word, self.counts[word]])


class WatchedLines(Watched, Lines):
    def initialize(self, conf, context):
        super().initialize(conf, context)
        self.send = self.source(self.file).emit


class WatchedSplit(Watched, Split):
    pass


class WatchedCount(Watched, Count):
    pass


def write(path, count):
    """Lines of ten words, which follow Zipf's law."""
    rng = random.Random(1)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randrange(2, 10))) for _ in range(20_000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    lines = [" ".join(rng.choices(words, cum_weights=weights, k=10)) + "\n" for _ in range(20_000)]
    path.write_text("".join(rng.choices(lines, k=count)))
    return path


def compare(storm, rivals, lines):
    """The share of the first rival's throughput that the second has, and then the first's, in lines a second."""
    running, seconds = {}, {name: [] for name in rivals}
    for _ in range(WARM_UP + TURNS):
        for name, (topology, settings) in rivals.items():
            done = storm.folder / f"{name}.done"
            if name in running:
                storm.wait_until(lambda done=done: not done.exists())  # else the spout might miss its pause
                running[name].activate()
            else:
                running[name] = storm.submit(topology, {**SETTINGS, **settings, "turn": lines, "done": done}, name=name)
            storm.wait_until(done.exists, 30)
            seconds[name].append(float(done.read_text()))
            running[name].deactivate()
    for topology in running.values():
        topology.kill(wait=False)  # which ends their last windows
    plain, watched = (times[WARM_UP:] for times in seconds.values())
    # Against the turn before and the turn after, so that a JVM that is still speeding up favours neither.
    shares = [neighbour / each for n, each in enumerate(watched[:-1]) for neighbour in plain[n : n + 2]]
    return statistics.median(shares), lines / statistics.median(plain)


def jvm(folder):
    """With the hook at its defaults."""
    text = write(folder / "text", JVM_LINES * (WARM_UP + TURNS))
    topology = {
        "lines": {"java": "tests.Lines", "args": [text], "outputs": ["line", "id"]},
        "split": {"java": "tests.Split", "inputs": {"lines": "shuffle"}, "outputs": ["word"]},
        "count": {"java": "tests.Count", "inputs": {"split": ["word"]}, "outputs": ["word", "count"]},
    }
    with activedata.connect(folder / "lab.db") as ad, Cluster(folder / "storm", jvm=JVM) as storm:
        hooked = {"topology.auto.task.hooks": [HOOK], "activedata.url": ad.url}
        figures = compare(storm, {"plain": (topology, {}), "hooked": (topology, hooked)}, JVM_LINES)
        check(storm, ad, "hooked", JVM_LINES)
        return figures


def python(folder):
    """With the mixin on every component, and the file read through a source."""

    def topology(lines, split, count, *mark):
        return {
            "lines": {"python": lines, "outputs": ["line", *mark]},
            "split": {"python": split, "inputs": {"lines": "shuffle"}, "outputs": ["word", *mark]},
            "count": {"python": count, "inputs": {"split": ["word"]}, "outputs": ["word", "count"]},
        }

    text = {"text": write(folder / "text", PYTHON_LINES * (WARM_UP + TURNS))}
    with activedata.connect(folder / "lab.db") as ad, Cluster(folder / "storm", jvm=JVM) as storm:
        watched = topology(WatchedLines, WatchedSplit, WatchedCount, "activedata"), {**text, "activedata.url": ad.url}
        figures = compare(storm, {"plain": (topology(Lines, Split, Count), text), "watched": watched}, PYTHON_LINES)
        check(storm, ad, "watched", PYTHON_LINES)
        return figures


def check(storm, ad, name, lines):
    """A figure counts only if the adapter did its work: every word has reached the store's counts."""

    def words():
        return sum(each.counts["executed"] for each in Topology(ad, name).windows() if each.component == "count")

    storm.wait_until(lambda: words() == 10 * lines * (WARM_UP + TURNS), 30)

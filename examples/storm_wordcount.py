"""A word count for streamparse, over a diary whose lines are a date, a tab and some text.

Submit `WordCount` with the settings `activedata.url` and `diary`. A line with no tab is named and quarantined, and the
diary counts as processed once that line has been repaired.
"""

from collections import Counter

from streamparse import Bolt, Grouping, Spout, Topology

from activedata.adapters.storm import Watched


class Lines(Watched, Spout):
    outputs = ["line"]

    def initialize(self, conf, context):
        file = open(conf["diary"], encoding="utf-8")  # noqa: SIM115
        self.diary, self.lines = self.source(file), enumerate(file, 1)

    def next_tuple(self):
        for number, line in self.lines:
            self.diary.emit([line.rstrip("\n")], line=number)
            return
        self.diary.end()

    def watch(self, tuples):
        return tuples.trace_forward("new year", lambda tup: tup.line.startswith("2031-01-01"))


class Split(Watched, Bolt):
    outputs = ["word"]

    def process(self, tup):
        _date, text = tup.values.line.split("\t")
        for word in text.split():
            self.emit([word])

    def watch(self, tuples):
        return tuples.process().tag("long", lambda tup: len(tup.word) > 20)


class Count(Watched, Bolt):
    outputs = ["word", "count"]

    def initialize(self, conf, context):
        self.counts = Counter()

    def process(self, tup):
        self.counts[tup.values.word] += 1
        self.emit([tup.values.word, self.counts[tup.values.word]])

    def watch(self, tuples):
        counted = tuples.by_key(lambda tup: tup.word).process().sniff("long")
        return counted.trace_back("third fox", lambda tup: tup == ("fox", 3))


class WordCount(Topology):
    lines = Lines.spec()
    split = Split.spec(inputs=[lines])
    count = Count.spec(inputs={split: Grouping.fields("word")}, par=2)

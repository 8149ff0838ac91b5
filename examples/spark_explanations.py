"""Why is this record in my output? A route, a set difference, a stable matching and an absurd range.

Give it OpenFlights' routes.dat to explain how Anchorage is reached from Hobart.
"""

import sys
import tempfile
from operator import add
from pathlib import Path

from pyspark import SparkContext

import activedata
from activedata.adapters.spark import Job


def reachable(edges, start, rounds):
    """Each node's least label within so many hops. With every node its own label, these are connected components."""
    labels = start
    for _ in range(rounds):
        offers = labels.join(edges, 1).map(lambda pair: pair[1][::-1])
        labels = labels.union(offers).reduceByKey(min, 1)
    return labels


def route(ad, sc, routes, origin, destination, hops):
    with Job(ad, sc, "reachability", lineage=True) as job:
        edges = job.text_file(routes, 1).map(lambda line: tuple(line.split(",")[2:5:2]))
        reached = reachable(edges, job.watch(sc.parallelize([(origin, 0)], 1)), hops)
        return reached.explain(lambda pair: pair[0] == destination)


def unique_words(ad, sc):
    """Document A alone has four words of its own. That it has three needs B's THE."""
    with Job(ad, sc, "unique words", lineage=True) as job:
        a, b = (job.watch(sc.parallelize(text.split(), 1)) for text in ("THE QUICK BROWN FOX", "THE LAZY DOG"))
        counts = a.subtract(b, 1).map(lambda word: ("A", 1)).reduceByKey(add, 1)
        return counts.explain(lambda pair: pair == ("A", 3))


def matching(ad, sc):
    """Students propose to the best college that has not refused them, and each college keeps its best proposal."""
    wishes = [
        # student, college, the student's rank of it, its rank of the student
        ("ann", "north", 1, 2),
        ("ann", "south", 2, 1),
        ("bob", "north", 1, 1),
        ("bob", "south", 2, 2),
        ("cy", "west", 1, 1),
    ]
    with Job(ad, sc, "matching", lineage=True) as job:
        open_wishes = job.watch(sc.parallelize(wishes, 1))
        for _ in range(2):
            proposals = open_wishes.keyBy(lambda w: w[0]).reduceByKey(lambda a, b: min(a, b, key=lambda w: w[2]), 1)
            offers = proposals.values().keyBy(lambda w: w[1])
            kept = offers.reduceByKey(lambda a, b: min(a, b, key=lambda w: w[3]), 1).values()
            open_wishes = open_wishes.subtract(proposals.values().subtract(kept, 1), 1)
        return kept.explain(lambda w: w[0] == "ann")


def absurd_range(ad, sc):
    readings = [("lake", 10 + n % 7) for n in range(500)]
    readings[321] = ("lake", 1_250)
    with Job(ad, sc, "ranges", lineage=True) as job:
        ranges = job.watch(sc.parallelize(readings, 1)).groupByKey(1).mapValues(lambda each: max(each) - min(each))
        whole = ranges.explain(lambda pair: pair[1] > 100)
        return whole.minimize(lambda outputs: any(width > 100 for _, width in outputs))


if __name__ == "__main__":
    context = SparkContext.getOrCreate()
    with tempfile.TemporaryDirectory() as scratch, activedata.connect(Path(scratch, "why.db")) as client:
        for story in (unique_words, matching, absurd_range):
            print(story(client, context))
        for path in sys.argv[1:]:
            print(route(client, context, path, "HBA", "ANC", 5))

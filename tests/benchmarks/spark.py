"""Watched Spark jobs beside the same in plain PySpark: grep, word count and a join, each over 200 MiB on two cores."""

import itertools
import random
import runpy
import statistics
import string
import sys
from operator import add
from pathlib import Path

import psutil

import activedata
from activedata.adapters.spark import Job
from tests.benchmarks.embedded import Stopwatch
from tests.spark import session

BYTES = 200 * 2**20
CUSTOMERS = 100_000
ROUNDS = 3
LINES = 1_000_000
ROOT = Path(__file__).parents[2]
ROUTES = ROOT.parent / "shared/data/streams/openflights-routes.dat"


def write(folder, size):
    """Lines of an order's customer and 15 words, which follow Zipf's law; and a line for each customer."""
    rng = random.Random(1)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randrange(2, 10))) for _ in range(20_000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    texts = [" ".join(rng.choices(words, cum_weights=weights, k=15)) for _ in range(100_000)]
    folder.mkdir()
    with (folder / "orders").open("w") as file:
        while file.tell() < size:
            file.writelines(f"c{rng.randrange(CUSTOMERS)} {text}\n" for text in rng.choices(texts, k=1_000))
    (folder / "customers").write_text("".join(f"c{n} {texts[n][:30]}\n" for n in range(CUSTOMERS)))
    return folder


def grep(orders, customers, sniffed):
    return sniffed(orders).filter(lambda line: "c77" in line).count()


def wordcount(orders, customers, sniffed):
    return sniffed(orders.flatMap(str.split).map(lambda word: (word, 1))).reduceByKey(add).count()


def join(orders, customers, sniffed):
    left, right = (each.map(lambda line: tuple(line.split(" ", 1))) for each in (orders, customers))
    return sniffed(left).join(right, 4).count()


def many_sniffers(rdd):
    for number in range(32):
        rdd = rdd.sniff(lambda each, tag=f"tag {number}": tag in each.tags)
    return rdd


def run(ad, sc, folder, work, manner):
    """Seconds and the result. A watched job is timed from its start until all of it has been recorded."""
    paths = str(folder / "orders"), str(folder / "customers")
    with Stopwatch() as watch:
        if manner == "plain":
            result = work(*map(sc.textFile, paths), lambda rdd: rdd)
        else:
            with Job(ad, sc, work.__name__, on_crash="skip", lineage=manner == "lineage") as job:
                orders, customers = map(job.text_file, paths)
                sniffed = {"one": lambda rdd: rdd.sniff("short"), "many": many_sniffers, "lineage": lambda rdd: rdd}
                orders = orders if manner == "lineage" else orders.tag("short", lambda line: len(line) < 20)
                result = work(orders, customers, sniffed[manner])
    return watch.seconds, result


def overheads(folder):
    """The mean ratio to plain PySpark with one sniffer, with 32, and with lineage; then the driver's megabytes.

    Those are after a tenth of the input, and after all of it.
    """
    small, large = write(folder / "small", BYTES // 10), write(folder / "large", BYTES)
    works, manners, ratios = (grep, wordcount, join), ("plain", "one", "many", "lineage"), []
    with session(folder, spark_driver_extraJavaOptions="") as spark, activedata.connect(folder / "bench.db") as ad:
        for work, manner in itertools.product(works, manners):  # which also warms the JVM up
            run(ad, spark.sparkContext, small, work, manner)
        before = psutil.Process().memory_info().rss / 1e6
        for work in works:
            rounds = [
                {m: run(ad, spark.sparkContext, large, work, m) for m in manners[:: (-1) ** n]} for n in range(ROUNDS)
            ]
            assert len({result for each in rounds for _, result in each.values()}) == 1
            plain, *watched = (statistics.median(each[manner][0] for each in rounds) for manner in manners)
            ratios.append([seconds / plain for seconds in watched])
            print(
                f"  {work.__name__}: {plain:.2f} s plain;", *(f"{ratio:.2f}" for ratio in ratios[-1]), file=sys.stderr
            )
    return *map(statistics.mean, zip(*ratios, strict=True)), before, psutil.Process().memory_info().rss / 1e6


def explaining(folder):
    """Seconds for a word count of 1,000,000 lines, for explaining one count, and for the median of five more."""
    write(folder / "text", LINES * 130)
    lines = (folder / "text/orders").read_text().splitlines(keepends=True)[:LINES]
    assert len(lines) == LINES
    (path := folder / "text/orders").write_text("".join(lines))
    with session(folder, spark_driver_extraJavaOptions="") as spark, activedata.connect(folder / "bench.db") as ad:
        sc = spark.sparkContext
        plain = min(run(ad, sc, folder / "text", wordcount, "plain")[0] for _ in range(2))
        with Job(ad, sc, "wordcount", lineage=True) as job:
            counts = job.text_file(path).flatMap(str.split).map(lambda word: (word, 1)).reduceByKey(add)
            known, seconds = counts.collectAsMap(), []
            for word in (f"c{number}" for number in range(6)):
                with Stopwatch() as watch:
                    explanation = counts.explain(lambda pair, word=word: pair[0] == word)
                assert len(explanation.records) == known[word]
                seconds.append(watch.seconds)
    return plain, seconds[0], statistics.median(seconds[1:])


def routes(folder):
    """How many records plain backward tracing gives, and how many the explanation, for an airport's component."""
    example = runpy.run_path(str(ROOT / "examples/spark_explanations.py"))
    with session(folder) as spark, activedata.connect(folder / "bench.db") as ad:
        sc = spark.sparkContext
        with Job(ad, sc, "components", lineage=True) as job:
            edges = job.text_file(ROUTES, 1).map(lambda line: tuple(line.split(",")[2:5:2]))
            airports = {code for line in ROUTES.read_text().splitlines() for code in line.split(",")[2:5:2]}
            labels = example["reachable"](edges, job.watch(sc.parallelize([(a, a) for a in sorted(airports)], 1)), 5)
            explanation = labels.explain(lambda pair: pair[0] == "HBA")
            return len(labels.trace_back(lambda pair: pair[0] == "HBA")), len(explanation.records)

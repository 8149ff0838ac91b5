"""Watched Spark jobs beside the same in plain PySpark: grep, word count and a join, each over 200 MiB on two cores."""

import itertools
import random
import statistics
import string
import sys
from operator import add

import psutil

import activedata
from activedata.adapters.spark import Job
from tests.benchmarks.embedded import Stopwatch
from tests.spark import session

BYTES = 200 * 2**20
CUSTOMERS = 100_000
ROUNDS = 3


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

"""Scripts on Spark beside the same RDD jobs written by hand, on two cores.

The hand-written jobs read with `csv`, make a number that does not fit null, and count those. A script is timed from the
reading of its file until its run has been recorded.
"""

import csv
import random
import runpy
import statistics
import sys

import activedata
from activedata import flows
from tests.benchmarks.embedded import Stopwatch
from tests.spark import session

VISITS, USERS, PAGES = 800_000, 20_000, 50_000
ROUNDS = 3

FUNCTIONS = """
@outputSchema("url:chararray")
def canonical(url):
    return url and url.lower().removeprefix("http://")
"""
LOADS = """
Visits = LOAD '$folder/visits' AS (user:chararray, url:chararray, seconds:int, paid:double);
"""
TOTALS = """
Long = FILTER Visits BY seconds > 60;
ByUser = GROUP Long BY user;
Totals = FOREACH ByUser GENERATE group, COUNT_STAR(Long), SUM(Long.paid), MAX(Long.seconds);
DUMP Totals;
"""
GOOD_PAGES = """
REGISTER 'web.py' USING jython AS web;
Pages = LOAD '$folder/pages' AS (url:chararray, pagerank:double);
Canonical = FOREACH Visits GENERATE user, web.canonical(url);
Ranked = JOIN Canonical BY url, Pages BY url;
ByUser = GROUP Ranked BY user;
Averages = FOREACH ByUser GENERATE group, AVG(Ranked.pagerank) AS mean;
Good = FILTER Averages BY mean > 0.5;
DUMP Good;
"""


def write(folder, visits):
    """Fractions are in 256ths, so that their sums are exact, and results can be compared as text."""
    rng = random.Random(1)
    folder.mkdir()
    with (folder / "visits").open("w") as file:
        for _ in range(visits):
            url = f"http://Site{rng.randrange(PAGES)}.example/"
            file.write(f"user{rng.randrange(USERS)}\t{url}\t{rng.randrange(600)}\t{rng.randrange(256, 9999) / 256}\n")
    (folder / "pages").write_text("".join(f"site{n}.example/\t{rng.randrange(256) / 256}\n" for n in range(PAGES)))
    return folder


def table(sc, path, width):
    """The rows, and a function that reads a number."""
    misfits = sc.accumulator(0)

    def rows(lines):
        for row in csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE):
            if len(row) != width:
                misfits.add(1)
                row = (row + [""] * width)[:width]
            yield row

    def number(kind, text):
        try:
            return kind(text) if text else None
        except ValueError:
            misfits.add(1)
            return None

    return sc.textFile(str(path)).mapPartitions(rows), number


def visits(sc, folder):
    rows, number = table(sc, folder / "visits", 4)
    return rows.map(lambda r: (r[0] or None, r[1] or None, number(int, r[2]), number(float, r[3])))


def totals(sc, folder, _):
    long = visits(sc, folder).filter(lambda r: r[2] is not None and r[2] > 60)
    pairs = long.map(lambda r: (r[0], (1, r[3] or 0.0, r[2])))
    merged = pairs.reduceByKey(lambda a, b: (a[0] + b[0], a[1] + b[1], max(a[2], b[2])))
    return [f"({user},{count},{paid},{most})" for user, (count, paid, most) in sorted(merged.collect())]


def good_pages(sc, folder, canonical):
    rows, number = table(sc, folder / "pages", 2)
    pages = rows.map(lambda r: (r[0] or None, number(float, r[1]))).filter(lambda pair: None not in pair)
    ranked = visits(sc, folder).map(lambda r: (canonical(r[1]), r[0])).join(pages)
    sums = ranked.map(lambda r: (r[1][0], (r[1][1], 1))).reduceByKey(lambda a, b: (a[0] + b[0], a[1] + b[1]))
    good = sums.mapValues(lambda pair: pair[0] / pair[1]).filter(lambda pair: pair[1] > 0.5)
    return [f"({user},{mean})" for user, mean in sorted(good.collect())]


def against_rdds(folder):
    """A script's time as a multiple of the hand-written job's: for a filter and totals, and for a join with a UDF."""
    small, large = write(folder / "small", VISITS // 10), write(folder / "large", VISITS)
    (folder / "web.py").write_text(FUNCTIONS)
    canonical = runpy.run_path(str(folder / "web.py"), {"outputSchema": flows.outputSchema})["canonical"]
    ratios = []
    with session(folder, spark_driver_extraJavaOptions="") as spark, activedata.connect(folder / "bench.db") as ad:

        def run(job, data, is_script):
            with Stopwatch() as watch:
                if is_script:
                    flow = flows.load(folder / "job.pig", {"folder": data})
                    flows.run(ad, flow, engine=spark, show=(lines := []).append)
                else:
                    lines = job(spark.sparkContext, data, canonical)
            return watch.seconds, tuple(lines)

        for job, script in (totals, TOTALS), (good_pages, GOOD_PAGES):
            (folder / "job.pig").write_text(LOADS + script)
            assert run(job, small, False)[1] == run(job, small, True)[1]  # which also warms the JVM up
            rounds = [{way: run(job, large, way) for way in (False, True)[:: (-1) ** n]} for n in range(ROUNDS)]
            assert len({lines for each in rounds for _, lines in each.values()}) == 1
            by_hand, scripted = (statistics.median(each[way][0] for each in rounds) for way in (False, True))
            print(f"  {job.__name__}: {by_hand:.2f} s by hand, {scripted:.2f} s as a script", file=sys.stderr)
            ratios.append(scripted / by_hand)
    return tuple(ratios)

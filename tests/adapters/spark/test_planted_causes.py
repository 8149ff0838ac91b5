"""Real jobs that are slow for a known reason, which the profile must put first."""

import contextlib
import time

import pytest

from activedata.adapters.spark.activities import SparkLog
from activedata.adapters.spark.journal import Journal
from activedata.dataflow.profiling import analyse, whole

pytestmark = pytest.mark.slow


@pytest.fixture
def delay(sc):
    """Seconds that dwarf what a job costs here and now, with whatever else the machine is doing."""
    sc.parallelize(range(2), 2).count()  # so that starting Python's workers is not the cause
    began = time.monotonic()
    sc.parallelize(range(4), 2).map(lambda n: (n, n)).partitionBy(4).count()
    return max(3, 4 * (time.monotonic() - began))


def first_finding(sc, program):
    journal = Journal(sc)
    try:
        began = time.time_ns() // 1000
        try:
            program()
        finally:
            journal.close(with_application=True)
        with contextlib.closing(SparkLog(journal.path)) as log:
            run = whole(log)
            return analyse(run.graph.activities, began, run.end).findings[0]
    finally:
        journal.remove()


def test_a_straggler(sc, delay):
    finding = first_finding(sc, sc.parallelize(range(6), 6).map(lambda n: time.sleep(delay * (n == 3))).count)
    assert finding.cause == "straggler" and finding.share > 0.5, finding


def test_a_skewed_key(sc, delay):
    pairs = sc.parallelize(range(4000), 2).map(lambda n: (0 if n % 10 else n // 10, str(n**7)))
    work = pairs.partitionBy(4, lambda key: key).mapPartitions(lambda rows: [time.sleep(delay * len([*rows]) / 3600)])
    finding = first_finding(sc, work.count)
    assert finding.cause == "skew", finding


def test_a_slow_driver(sc, delay):
    def program():
        sc.parallelize(range(2), 2).count()
        time.sleep(delay)
        sc.parallelize(range(2), 2).count()

    finding = first_finding(sc, program)
    assert finding.cause == "driver" and "before job" in finding.text, finding

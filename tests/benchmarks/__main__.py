"""Measures each speed target, and prints it beside its figure. Names on the command line pick targets.

Every measurement runs alone, in a fresh process and a fresh folder. Those that are compared take turns, and each
figure is the median of its rounds.
"""

import multiprocessing
import operator
import statistics
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks import (
    baseline,
    channels,
    checking,
    dashboard,
    deployed,
    drawing,
    embedded,
    forecasts,
    illustrating,
    pig,
    postgres,
    profiling,
    provenance,
    rerun,
    routing,
    spark,
    storm,
    topologies,
    transfers,
)

ROUNDS = 3
ONCE = {
    checking.philosophers,
    checking.pool,
    dashboard.million,
    embedded.million,
    deployed.failover,
    forecasts.refit,
    illustrating.quality,
    illustrating.large_flows,
    illustrating.large_rdd,
    pig.against_rdds,
    provenance.traces,
    rerun.many_inputs,
    routing.flights,
    spark.overheads,
    spark.explaining,
    spark.routes,
}
SCRATCH = Path(__file__).parents[2] / "build"  # the temporary folder may be in memory, where a sync is free


class Target(NamedTuple):
    """A figure is a measurement, or a pair of one and the index of a value among those that it returns."""

    what: str
    figure: object
    sign: str
    bound: float
    unit: str = "/s"
    base: object = None
    """If there is one, the bound is on the ratio to it."""

    def figures(self):
        return [each if isinstance(each, tuple) else (each, 0) for each in (self.base, self.figure) if each]

    def judge(self, rounds):
        *base, value = (statistics.median(found[index] for found in rounds[each]) for each, index in self.figures())
        digits = 0 if self.unit in ("/s", " MB") else 2
        shown, bound = f"{value:,.{digits}f}{self.unit}", f"{self.sign} {self.bound}{' x' if base else self.unit}"
        if base:
            value /= base[0]
            shown += f" = {value:.2f} x {base[0]:,.{digits}f}{self.unit}"
        met = {">=": operator.ge, "<": operator.lt}[self.sign](value, self.bound)
        print(f"{self.what:<52} {shown:<30} {bound:<9} {'met' if met else 'MISSED'}")
        return met


TARGETS = {
    "batched": [Target("Batches of 1,000", embedded.batched, ">=", 2.5, base=baseline.batched)],
    "rich": [Target("With URI ids, tags, facts, keys, links and find", embedded.rich, ">=", 1, base=baseline.batched)],
    "handled": [Target("Until a guarded handler has seen all", embedded.handled, ">=", 1.5, base=baseline.batched)],
    "single": [Target("One publish at a time", embedded.single, ">=", 1, base=baseline.single)],
    "subscriptions": [
        Target("1,000 subscriptions", embedded.many_subscriptions, ">=", 0.8, base=embedded.no_subscriptions)
    ],
    "million": [
        Target("1,000,000 items, all in motion", (embedded.million, 0), ">=", 0.5, base=embedded.batched),
        Target("25,000 items among 1,000,000 live ones", (embedded.million, 1), ">=", 0.5, base=embedded.batched),
        Target("1,000,000 items: peak memory", (embedded.million, 2), "<", 500, " MB"),
        Target("1,000,000 items: slowest show", (embedded.million, 3), "<", 1, " s"),
    ],
    "latency": [
        Target("Publish to handler, one process", embedded.latency_within, "<", 2, " ms"),
        Target("Publish to handler, two processes", embedded.latency_across, "<", 20, " ms"),
    ],
    "broker": [Target("RabbitMQ, until a handler has seen all", deployed.handled, ">=", 1, base=baseline.batched)],
    "round-trip": [Target("RabbitMQ, one publish", (deployed.round_trip, 0), "<", 3, " ms", (deployed.round_trip, 1))],
    "crowd": [
        Target("RabbitMQ, 200 clients", (deployed.crowd, 0), ">=", 2, base=(deployed.crowd, 1)),
        Target("RabbitMQ, 200 clients: the slowest against the mean", (deployed.crowd, 2), ">=", 0.5, " x"),
    ],
    "postgres": [Target("PostgreSQL, batches of 1,000", postgres.batched, ">=", 0.5, base=embedded.batched)],
    "failover": [
        Target("Failover from a killed service", (deployed.failover, 0), "<", 10, " s"),
        Target("Failover from a suspended service", (deployed.failover, 1), "<", 10, " s"),
    ],
    "rsync": [
        Target("Wrapped rsync, from disk to disk", (transfers.rsync, 0), "<", 1.25, " s", (transfers.rsync, 1)),
        Target("Wrapped rsync, at 1 Gbit/s", (transfers.rsync, 2), "<", 1.25, " s", (transfers.rsync, 3)),
    ],
    "rescan": [
        Target("Rescan by a new process", (transfers.rescan, 0), "<", 5, " s", (transfers.rescan, 2)),
        Target("Rescan by a running watcher", (transfers.rescan, 1), "<", 5, " s", (transfers.rescan, 2)),
    ],
    "dashboard": [
        Target("Dashboard, 1,000,000 items: slowest page", (dashboard.million, 0), "<", 300, " ms"),
        Target("Beside a publisher: slowest page's median", (dashboard.million, 1), "<", 300, " ms"),
        Target("Beside a publisher: slowest single view", (dashboard.million, 4), "<", 300, " ms"),
        Target("Batches with five tabs open", (dashboard.million, 2), ">=", 0.9, base=(dashboard.million, 3)),
    ],
    "check": [
        Target("Checking, wide net: states", (checking.philosophers, 0), ">=", 10, base=(checking.philosophers, 1)),
        Target("Checking, narrow net: states", (checking.pool, 0), ">=", 10, base=(checking.pool, 1)),
    ],
    "drawing": [
        Target("First drawing of the stock models", (drawing.stock, 0), "<", 200, " ms"),
        Target("The same with other counts", (drawing.stock, 1), "<", 5, " ms"),
    ],
    "provenance": [
        Target("Trace of a tree of 100, in 1,000,000 edges", (provenance.traces, 2), "<", 20, " ms"),
        Target("Trace of a chain of 100", (provenance.traces, 3), "<", 20, " ms"),
        Target(
            "The tree, against a tenth of the store", (provenance.traces, 2), "<", 1.25, " ms", (provenance.traces, 0)
        ),
        Target("The chain, likewise", (provenance.traces, 3), "<", 1.25, " ms", (provenance.traces, 1)),
        Target("Trace of 100,000", (provenance.traces, 4), "<", 3, " s"),
        Target("Creates with one input", provenance.derived_creates, ">=", 0.5, base=provenance.plain_creates),
    ],
    "wordcount": [
        Target(f"Word count, {share:.0%} changed", (rerun.wordcount, n), "<", bound, " s", (rerun.wordcount, 0))
        for n, (share, bound) in enumerate(zip(rerun.SHARES, (0.24, 0.44, 0.64, 0.84), strict=True), 1)
    ],
    "snakemake": [
        Target("Snakemake against us, nothing changed", (rerun.many_inputs, 2), ">=", 5, " s", (rerun.many_inputs, 0)),
        Target("Snakemake against us, one changed", (rerun.many_inputs, 3), ">=", 5, " s", (rerun.many_inputs, 1)),
    ],
    "join": [Target("Incremental join, 1% delta", (channels.join, 0), "<", 0.1, " s", (channels.join, 1))],
    "spark": [
        Target("Spark: crash capture, a tag and a sniffer", (spark.overheads, 0), "<", 1.06, " x"),
        Target("Spark: 32 sniffers", (spark.overheads, 1), "<", 1.1, " x"),
        Target("Spark: lineage", (spark.overheads, 2), "<", 1.3, " x"),
        Target(
            "Spark: the driver's memory, ten times the input",
            (spark.overheads, 4),
            "<",
            1.1,
            " MB",
            (spark.overheads, 3),
        ),
    ],
    "explain": [
        Target("Explaining one output of 1,000,000", (spark.explaining, 1), "<", 0.5, " s", (spark.explaining, 0)),
        Target("Later explanations", (spark.explaining, 2), "<", 1, " s"),
        Target("Routes: a plain trace against the explanation", (spark.routes, 0), ">=", 100, "", (spark.routes, 1)),
    ],
    "profile": [
        Target("Profile of 100,000 tasks", (profiling.large_log, 0), "<", 4, " s", (profiling.large_log, 1)),
        Target("The same against 25,000", (profiling.large_log, 0), "<", 5, " s", (profiling.large_log, 2)),
    ],
    "storm-jvm": [Target("Storm: JVM word count with the hook", storm.jvm, ">=", 0.9, " x")],
    "storm-python": [Target("Storm: Python word count with the mixin", storm.python, ">=", 0.9, " x")],
    "routing": [
        Target("Routing the flights: locality", (routing.flights, 0), ">=", 0.54, ""),
        Target("Routing the flights: imbalance", (routing.flights, 1), "<", 1.15, ""),
    ],
    "forecasts": [
        Target("Refit of 424,206 metrics of 60 points", (forecasts.refit, 0), "<", 10, " s"),
        Target("424,206 metrics: peak memory", (forecasts.refit, 1), "<", 1000, " MB"),
    ],
    "pig": [
        Target("Pig on Spark: a filter and totals", (pig.against_rdds, 0), "<", 1.1, " x"),
        Target("Pig on Spark: a function, a join and means", (pig.against_rdds, 1), "<", 1.1, " x"),
    ],
    "topologies": [
        Target("A topology of one's own blocks adds, on 1 MiB", (topologies.own_blocks, 0), "<", 50, " ms"),
        Target("The library's word count adds to a plain loop", (topologies.library, 0), "<", 50, " ms"),
    ],
    "illustrate": [
        Target("Examples of ten programs: realism", (illustrating.quality, 0), ">=", 0.8, ""),
        Target("Examples of ten programs: conciseness", (illustrating.quality, 1), ">=", 0.8, ""),
        Target("The same, counting loads and maps too", (illustrating.quality, 3), ">=", 0.8, ""),
        Target("Examples of ten programs: completeness", (illustrating.quality, 2), ">=", 0.95, ""),
        Target("Example of 1 GB: the slowest of those programs", (illustrating.large_flows, 0), "<", 3, " s"),
        Target("Example of 1 GB: a watched RDD", illustrating.large_rdd, "<", 3, " s"),
    ],
    "ingest": [
        Target("Ingest, in events", (transfers.ingest, 0), ">=", 0.333, base=embedded.batched),
        Target("Ingest, in lines", (transfers.ingest, 1), ">=", 0.333, base=embedded.batched),
        Target(
            "Ingest: memory for five times the lines", (transfers.ingest, 3), "<", 1.25, " MB", (transfers.ingest, 2)
        ),
    ],
}


def measure(measurement):
    SCRATCH.mkdir(exist_ok=True)
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder, ProcessPoolExecutor(1, context) as process:
        found = process.submit(measurement, Path(folder)).result()
    return found if isinstance(found, tuple) else (found,)


def main(names):
    if unknown := set(names) - set(TARGETS):
        sys.exit(f"No such target: {', '.join(unknown)}. There are: {', '.join(TARGETS)}.")
    targets = [target for name in names or TARGETS for target in TARGETS[name]]
    rounds = defaultdict(list)
    for number in range(ROUNDS):
        for measurement in dict.fromkeys(each for target in targets for each, _ in target.figures()):
            if number == 0 or measurement not in ONCE:
                rounds[measurement].append(measure(measurement))
                name = f"{measurement.__module__.rpartition('.')[2]}.{measurement.__name__}"
                print(f"  {name}:", *(f"{value:,.2f}" for value in rounds[measurement][-1]), file=sys.stderr)
    verdicts = [target.judge(rounds) for target in targets]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""Traces in stores of 100,000 and 1,000,000 edges, and what an edge costs a publisher."""

import statistics

import activedata
from activedata import Model
from tests.benchmarks.embedded import Stopwatch, open_store
from tests.benchmarks.workload import BATCH, in_batches, random_ids

DATUM = Model("datum")
TREE, CHAIN = 100, 100
LARGE = 100_000


def family(name, size, fan):
    """Pairs of an id and its source, in a tree in which each item has that many children."""
    ids = [f"file://lab.example.org/{id}.tif" for id in random_ids(size + 1, seed=name)]
    return [(ids[0], None), *((ids[n], ids[(n - 1) // fan]) for n in range(1, size + 1))]


def publish(ad, pairs):
    for part in in_batches(pairs):
        with ad.batch() as batch:
            for id, source in part:
                batch.create("datum", id, derived_from=source and [("datum", source)])


def grow(ad, first, last):
    """Families of 100 edges, a thousand at a time and interleaved, so that none lies together in the store."""
    families = [family(n, TREE, 3 if n % 2 else 1) for n in range(first, last)]
    for start in range(0, len(families), BATCH):
        publish(ad, [pair for pairs in zip(*families[start : start + BATCH], strict=True) for pair in pairs])
    return families


def timed(ad, id, direction, expected):
    with Stopwatch() as watch:
        assert sum(1 for _ in ad.lineage("datum", id, direction)) == expected
    return watch.seconds


def small_traces(path, families):
    """Milliseconds, down a tree of 100 and up a chain of 100. A new client asks about each family once."""
    with activedata.connect(path) as ad:
        trees = [timed(ad, each[0][0], "down", TREE) for each in families[1::20]]
        chains = [timed(ad, each[-1][0], "up", CHAIN) for each in families[::20]]
    return 1_000 * statistics.median(trees), 1_000 * statistics.median(chains)


def traces(folder):
    """The small traces at 100,000 edges and at 1,000,000, and then the seconds that one of 100,000 items takes."""
    with open_store(folder, DATUM) as ad:
        families = grow(ad, 0, 1_000)
    before = small_traces(path := folder / "bench.db", families)
    with activedata.connect(path) as ad:
        publish(ad, large := family("large", LARGE, 10))
        grow(ad, 1_000, 9_000)
    after = small_traces(path, families)
    with activedata.connect(path) as ad:
        return *before, *after, timed(ad, large[0][0], "down", LARGE)


def _creates(folder, with_input):
    sources, ids = random_ids(25_000), random_ids(100_000, seed=2)
    with open_store(folder, DATUM) as ad:
        publish(ad, [(id, None) for id in sources])
    pairs = [(id, sources[n * 7_919 % len(sources)] if with_input else None) for n, id in enumerate(ids)]
    with Stopwatch() as watch, activedata.connect(folder / "bench.db") as ad:
        publish(ad, pairs)
    return len(ids) / watch.seconds


def plain_creates(folder):
    return _creates(folder, False)


def derived_creates(folder):
    return _creates(folder, True)

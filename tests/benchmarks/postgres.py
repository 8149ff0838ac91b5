"""The same work as the embedded benchmarks, on a private PostgreSQL server with its default, durable settings."""

import contextlib

import activedata
from tests.benchmarks.embedded import Stopwatch
from tests.benchmarks.workload import ITEMS, JOB, in_batches, plain_work, publish_batches
from tests.servers.postgres import PostgreSQL


@contextlib.contextmanager
def open_store(folder):
    with PostgreSQL(folder / "postgres") as server, activedata.connect(server.database()) as ad:
        ad.register(JOB)
        yield ad


def batched(folder):
    batches = in_batches(plain_work())
    with open_store(folder) as ad, Stopwatch() as watch, ad:
        publish_batches(ad, batches)
    return 4 * ITEMS / watch.seconds

"""The same work with `eventsourcing` on SQLite, at its default durability (WAL, FULL).

Its aggregates stay in memory, so it never reads the database: that is its fastest way to do this.
"""

import time

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

from tests.benchmarks.workload import in_batches, plain_work


class Job(Aggregate):
    def __init__(self):
        self.step = 0

    @event("Advanced")
    def advance(self, step):
        assert step == self.step + 1
        self.step = step


def _rate(folder, batches):
    app = Application(env={"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": str(folder / "es.db")})
    jobs = {}
    start = time.perf_counter()
    for part in batches:
        for id, step in part:
            if step:
                jobs[id].advance(step)
            else:
                jobs[id] = Job()
        app.save(*{id: jobs[id] for id, _ in part}.values())
    app.close()
    return sum(map(len, batches)) / (time.perf_counter() - start)


def batched(folder):
    return _rate(folder, in_batches(plain_work()))


def single(folder):
    return _rate(folder, [[pair] for pair in plain_work()])

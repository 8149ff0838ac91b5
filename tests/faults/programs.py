"""The programs that the fault tests kill. Run as `python -m tests.faults.programs PROGRAM FOLDER ARGUMENT...`."""

import itertools
import os
import signal
import sys
import time
from pathlib import Path

import activedata
from activedata.service import ledger, retention
from tests.faults.tally import RUN, Journal, item_of, step


def connect(folder):
    return activedata.connect(Path(folder, "store.db"))


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def publish(folder, writer):
    """Goes on from its last acknowledgement, in the way that its name says. So nothing acknowledged is sent again."""
    attempted, promised = Journal(folder, f"{writer}-attempted"), Journal(folder, f"{writer}-promised")
    ad, size = connect(folder), 1 if writer == "single" else 20
    first = ad.checkpoint(writer, 0) if writer == "batch" else max(promised.read(), default=-1) + 1
    for start in itertools.count(first, size):
        numbers = range(start, start + size)
        attempted.add(*numbers)
        if writer == "single":
            step(ad, writer, start, key=f"{writer}/{start}")
        elif writer == "batch":
            with ad.batch() as batch:
                for number in numbers:
                    step(batch, writer, number)
                batch.checkpoint(writer, numbers.stop)
        else:
            for number in numbers:
                ad.submit("run.step", item_of(writer, number), facts={"n": number}, key=f"{writer}/{number}")
            ad.flush()
        promised.add(*numbers)
        time.sleep(0.0005)


def publish_carelessly(folder, writer):
    """Sends a step without a key and dies before noting that. It also claims one that it never sent."""
    Journal(folder, f"{writer}-attempted").add(0, 1)
    Journal(folder, f"{writer}-promised").add(1)
    step(connect(folder), writer, 0)
    die()


def echo(folder):
    ad, seen = connect(folder), Journal(folder, "seen")

    @ad.on("run.step", name="echo", since=0, retries=100)
    def handle(event):
        seen.add(event.seq)
        ad.publish("run.echo", event.id, facts={"echoed": event.facts["n"]})

    ad.run()


def choke(folder, poison):
    ad, seen = connect(folder), Journal(folder, "seen")

    @ad.on("run.step", name="fragile", since=0, retries=3)
    def handle(event):
        seen.add(event.facts["n"])
        if event.facts["n"] == int(poison):
            die()

    ad.drain()


def prune(folder):
    retention._MARK, retention._SWEEP = 20, 50  # many short steps, so that a kill falls among them
    ad, progress = connect(folder), Journal(folder, "progress")
    ad.prune(0.001, progress=lambda done, total: progress.add(done))


def found(folder, name):
    """Waits for the word to go, then makes the store or joins it."""
    Journal(folder, "ready").add(0)
    while not Path(folder, "go").exists():
        time.sleep(0.0005)
    for round in range(15):
        with activedata.connect(Path(folder, f"{round}.db")) as ad:
            ad.register(RUN)
            ad.create("run", name, facts={"founder": ad.created})


if __name__ == "__main__":
    ledger.TAIL_BYTES = 30_000  # so that kills also fall inside saves
    globals()[sys.argv[1]](*sys.argv[2:])

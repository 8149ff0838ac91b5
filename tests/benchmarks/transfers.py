"""The command as a user runs it, from start to exit, beside the tools that it is compared with."""

import os
import random
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import activedata
from activedata.adapters.files import Folder, Watcher
from tests.benchmarks.embedded import Stopwatch

COMMAND = Path(sys.executable).with_name("activedata")
COPIED, SIZE = 20_000, 64 * 1024
SCANNED = 100_000
LINES = 100_000


def fill(folder, count, size):
    bytes_of = random.Random(1).randbytes
    for number in range(count):
        if not number % 1_000:
            (inner := folder / f"run-{number // 1_000}").mkdir(parents=True)
        (inner / f"frame-{number}.tif").write_bytes(bytes_of(size))


def timed(folder, *words):
    os.sync()
    with Stopwatch() as watch:
        subprocess.run(words, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return watch.seconds


def new_store(folder):
    for path in folder.glob("activedata.db*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    activedata.connect(folder / "activedata.db").close()


def rsync(folder):
    """Wrapped and bare, from disk to disk and then at the rate of a gigabit link. The first copy only warms up."""
    fill(folder / "source", COPIED, SIZE)
    seconds = []
    for before, limit in [([], 0), ([COMMAND], 0), ([], 0), ([COMMAND], 122_070), ([], 122_070)]:
        new_store(folder)
        seconds.append(timed(folder, *before, "rsync", "-a", f"--bwlimit={limit}", "source/", "copy/"))
        with activedata.connect(folder / "activedata.db") as ad:
            assert not before or sum(1 for _ in ad.find("transfer", place="Copied")) == COPIED
        shutil.rmtree(folder / "copy")
    return tuple(seconds[1:])


def rescan(folder):
    """A new process, a watcher that is running already, and find."""
    fill(folder / "data", SCANNED, 1)
    new_store(folder)
    timed(folder, COMMAND, "watch", "--once", "--settle", "10ms", "data")
    find = min(timed(folder, "find", "data", "-type", "f", "-printf", "%i %s %T@ %C@ %p\n") for _ in range(3))
    cold = timed(folder, COMMAND, "watch", "--once", "data")
    with activedata.connect(folder / "activedata.db") as ad:
        watcher = Watcher(ad, Folder(folder / "data"))
        watcher.once()
        with Stopwatch() as warm:
            summary = watcher.once()
    assert (summary.files, summary.events) == (SCANNED, {})
    return cold, warm.seconds, find


def ingest(folder):
    """Events and lines a second for a server's log, then the peak memory for it and for one five times as long."""
    figures = []
    for count in (LINES, 5 * LINES):
        with (folder / "xferlog").open("w") as log:
            for number in range(count):
                when = time.ctime(1.7e9 + number // 50)
                print(
                    when,
                    f"1 10.0.0.7 65536 /in/run-{number // 1_000}/frame-{number}.tif b _ i r ada ftp 0 * c",
                    file=log,
                )
        new_store(folder)
        seconds = timed(folder, COMMAND, "ingest", "xferlog", "xferlog", "--host", "ftp.example.org")
        with activedata.connect(folder / "activedata.db") as ad:
            figures.append(
                (
                    ad.status().seq / seconds,
                    count / seconds,
                    resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024,
                )
            )
    return *figures[0], figures[1][2]

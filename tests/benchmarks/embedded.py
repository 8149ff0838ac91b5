"""The embedded service. Each rate counts commands, and is timed until the client has closed."""

import contextlib
import itertools
import multiprocessing
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

import activedata
from activedata import Model, Transition
from tests.benchmarks.workload import (
    BATCH,
    ITEMS,
    JOB,
    STEPS,
    in_batches,
    interleaved,
    plain_work,
    publish_batches,
    random_ids,
)

MILLION = 1_000_000
TAPE = Model("tape")
FRAME = Model(
    "frame",
    places=["Written", "Archived"],
    deadlines={"Created": "10m"},
    transitions=[
        Transition("write", "Created", "Written"),
        Transition("send", "Written", starts="tape"),
        Transition("archive", "Written", "Archived", requires={"tape.Created": 1}),
    ],
)


def open_store(folder, *models):
    ad = activedata.connect(folder / "bench.db")
    ad.register(*models)
    return ad


class Stopwatch(contextlib.AbstractContextManager):
    def __enter__(self):
        self.start = time.perf_counter()
        return self

    def __exit__(self, *exception):
        self.seconds = time.perf_counter() - self.start


def batched(folder, seed=1):
    batches, ad = in_batches(plain_work(seed=seed)), open_store(folder, JOB)
    with Stopwatch() as watch, ad:
        publish_batches(ad, batches)
    return 4 * ITEMS / watch.seconds


def rich(folder):
    """URI ids, tags, facts, keys, a deadline, `starts` and `requires`, with a `find` checked after every batch."""
    ids = [f"file://detector.example.org/data/2026/run-{name[:2]}/{name}.tif" for name in random_ids(ITEMS)]
    batches, ad = in_batches(list(interleaved(ids))), open_store(folder, FRAME, TAPE)
    archived = set()
    with Stopwatch() as watch, ad:
        for part in batches:
            with ad.batch() as batch:
                for id, step in part:
                    key = f"{step}:{id[-40:]}"
                    if step == 0:
                        batch.create("frame", id, tags=["tif", "raw"], facts={"beamline": "8-ID", "run": 12}, key=key)
                    elif step == 1:
                        batch.publish("frame.write", id, facts={"size": 65_536, "checksum": id[-40:-4]}, key=key)
                    elif step == 2:
                        batch.publish("frame.send", id, new_id=f"s3://tape/{id[-40:]}", key=key)
                    else:
                        batch.publish("frame.archive", id, tags=["safe"], key=key)
                        archived.add(id)
            page = list(itertools.islice(ad.find("frame", place="Archived", tags=["safe"]), 50))
            assert len(page) == min(50, len(archived))
        assert {item.id for item in ad.find("frame", place="Archived", tags=["safe"])} == archived
    return 4 * ITEMS / watch.seconds


def handled(folder):
    batches, ad, seen = in_batches(plain_work()), open_store(folder, JOB), []
    ad.on("job.*", name="count", tags=["raw"], where="facts.size > 0")(lambda event: seen.append(event.seq))
    with Stopwatch() as watch, ad:
        ad.start()
        publish_batches(ad, batches, tags=["raw"], facts={"size": 1})
        ad.drain()
    assert len(set(seen)) == 4 * ITEMS
    return 4 * ITEMS / watch.seconds


def single(folder):
    work, ad = plain_work(), open_store(folder, JOB)
    with Stopwatch() as watch, ad:
        for id, step in work:
            if step:
                ad.publish(STEPS[step], id)
            else:
                ad.create("job", id)
    return len(work) / watch.seconds


def _beside_subscriptions(folder, count):
    """Tagged items, with the handlers of that many subscriptions running, until all are caught up."""
    batches, ad = in_batches(plain_work()), open_store(folder, JOB)
    for number in range(count):
        ad.on("job.*", name=f"s{number}", tags=[f"other-{number}"])(print)
    with Stopwatch() as watch, ad:
        if count:
            ad.start()
        publish_batches(ad, batches, tags=["raw"])
        assert not count or ad.drain().handled == 0
    return 4 * ITEMS / watch.seconds


def no_subscriptions(folder):
    return _beside_subscriptions(folder, 0)


def many_subscriptions(folder):
    return _beside_subscriptions(folder, 1_000)


def million(folder):
    """The plain work on a million ids, then on 25,000 more. Returns both rates, peak MB, and seconds for `show`."""
    ids, ad = random_ids(MILLION), open_store(folder, JOB)
    work, seconds, shows = interleaved(ids), 0.0, []
    command = [Path(sys.executable).with_name("activedata"), "show", "job", "--url", ad.url]
    for number in itertools.count(1):
        if not (part := list(itertools.islice(work, BATCH))):
            break
        with Stopwatch() as watch:
            publish_batches(ad, [part])
        seconds += watch.seconds
        if number > 3_900 and number % 5 == 0:  # with the writer open, at every length of the log's unsaved tail
            with Stopwatch() as watch:
                subprocess.run([*command, part[0][0]], check=True, capture_output=True)
            shows.append(watch.seconds)
    with Stopwatch() as watch:
        ad.close()
    rate, peak = 4 * MILLION / (seconds + watch.seconds), _peak_megabytes()
    return rate, batched(folder, seed=3), peak, max(shows)


def _peak_megabytes():
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def _latency(ad, wait_for_handler, rounds):
    """The median milliseconds from calling `create` to the start of the handler."""
    delays = []
    for number in range(rounds):
        time.sleep(0.002 + number % 10 / 1_000)  # so that the handler is asleep, at any point of its polling
        start = time.monotonic()
        ad.create("job", str(number))
        delays.append(wait_for_handler() - start)
    return 1_000 * statistics.median(delays)


def latency_within(folder):
    times, arrived = [], threading.Semaphore(0)
    with open_store(folder, JOB) as ad:
        ad.on("job.create", name="clock")(lambda event: (times.append(time.monotonic()), arrived.release()))
        ad.start()
        return _latency(ad, lambda: arrived.acquire() and times[-1], 500)


def report_times(url, pipe):
    with activedata.connect(url) as ad:
        ad.on("job.create", name="clock")(lambda event: pipe.send(time.monotonic()))
        ad.start()
        pipe.send("ready")
        pipe.recv()


def latency_across(folder):
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    with open_store(folder, JOB) as ad:
        handler = context.Process(target=report_times, args=(ad.url, theirs))
        handler.start()
        ours.recv()
        median = _latency(ad, ours.recv, 300)
        ours.send("stop")
        handler.join()
    return median

"""Through RabbitMQ, with the broker, the service and every client on this machine."""

import contextlib
import multiprocessing
import signal
import statistics
import sys
import threading
import time
import warnings

import pika

import activedata
from tests.benchmarks.embedded import Stopwatch
from tests.benchmarks.workload import ITEMS, JOB, in_batches, plain_work, publish_batches
from tests.servers.postgres import PostgreSQL
from tests.servers.process import Process
from tests.servers.rabbitmq import RabbitMQ

ROUND_TRIPS = 1_000
CLIENTS, CLIENT_PROCESSES = 200, 8
SECONDS = 8
_spawn = multiprocessing.get_context("spawn")


@contextlib.contextmanager
def serving(store, url, log, state="ready"):
    service = Process([sys.executable, "-m", "activedata", "serve", "--url", store, "--broker", url], log)
    try:
        service.wait_until(lambda: f"event={state}" in log.read_text())
        yield service
    finally:
        service.stop()


@contextlib.contextmanager
def deployment(folder):
    with RabbitMQ(folder) as broker:
        url = broker.url(spool=folder / "spool")
        with serving(folder / "bench.db", url, folder / "serve.log"), activedata.connect(url) as ad:
            ad.register(JOB)
            yield broker, url, ad


def handled(folder):
    batches, seen = in_batches(plain_work()), []
    with deployment(folder) as (_, _, ad):
        ad.on("job.*", name="count", tags=["raw"], where="facts.size > 0")(lambda event: seen.append(event.seq))
        with Stopwatch() as watch:
            ad.start()
            publish_batches(ad, batches, tags=["raw"], facts={"size": 1})
            ad.drain()
    assert len(set(seen)) == 4 * ITEMS
    return 4 * ITEMS / watch.seconds


def _channel(url, queue, on_message):
    """A bare pika channel with an exclusive classic queue, the kind that requests and answers use."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # it has no thread, so is the fastest
        connection = pika.BlockingConnection(pika.URLParameters(url))
    channel = connection.channel()
    channel.queue_declare(queue, exclusive=True)
    channel.basic_consume(queue, on_message, auto_ack=True)
    return channel


def echo(url, ready):
    channel = _channel(url, "ping", lambda channel, method, properties, body: channel.basic_publish("", "pong", body))
    ready.set()
    channel.start_consuming()


def round_trip(folder):
    """The median milliseconds of one `create`, and of a bare round trip to another process. They take turns."""
    ours, bare, ready, answers = [], [], _spawn.Event(), []
    with deployment(folder) as (broker, _, ad):
        (other := _spawn.Process(target=echo, args=(broker.url(), ready), daemon=True)).start()
        ready.wait()
        channel = _channel(broker.url(), "pong", lambda *message: answers.append(message))
        for turn in range(5):
            for number in range(ROUND_TRIPS):
                with Stopwatch() as watch:
                    ad.create("job", f"{turn}/{number}")
                ours.append(watch.seconds)
            for _ in range(ROUND_TRIPS):
                with Stopwatch() as watch:
                    channel.basic_publish("", "ping", bytes(100))
                    while not answers:
                        channel.connection.process_data_events(None)
                answers.clear()
                bare.append(watch.seconds)
        other.kill()
    return 1_000 * statistics.median(ours), 1_000 * statistics.median(bare)


def publish_for_a_while(url, clients, together, results):
    """Each client has its own connection and thread."""

    def publish(ad):
        count = 0
        while time.monotonic() < end:
            ad.create("job", f"{ad.name}/{count}")
            count += 1
        results.put(count)

    connected = [activedata.connect(url) for _ in range(clients)]
    for ad in connected:
        ad.status()
    together.wait()
    end = time.monotonic() + SECONDS
    threads = [threading.Thread(target=publish, args=(ad,)) for ad in connected]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def _counts(url, clients, processes):
    together, results = _spawn.Barrier(processes), _spawn.Queue()
    arguments = url, clients // processes, together, results
    publishers = [_spawn.Process(target=publish_for_a_while, args=arguments) for _ in range(processes)]
    for publisher in publishers:
        publisher.start()
    counts = [results.get(timeout=120) for _ in range(clients)]
    for publisher in publishers:
        publisher.join()
    return counts


def crowd(folder):
    """The rate of 200 clients, that of one, and the slowest client's share of the mean."""
    with deployment(folder) as (_, url, _):
        one, many = _counts(url, 1, 1), _counts(url, CLIENTS, CLIENT_PROCESSES)
    return sum(many) / SECONDS, sum(one) / SECONDS, min(many) / statistics.mean(many)


def failover(folder):
    """The longest that a publisher waits when the active service is killed, and when it is suspended."""
    (folder / "pg").mkdir()
    waits = []
    with RabbitMQ(folder) as broker, PostgreSQL(folder / "pg") as database, contextlib.ExitStack() as services:
        store, url = database.database(), broker.url(spool=folder / "spool")
        active = services.enter_context(serving(store, url, folder / "first.log"))
        with activedata.connect(url) as ad:
            ad.register(JOB)
            publish_batches(ad, in_batches(plain_work()))
            for fault in (signal.SIGKILL, signal.SIGSTOP):
                standby = services.enter_context(serving(store, url, folder / f"{fault.name}.log", "standby"))
                active.send(fault)
                with Stopwatch() as watch:
                    for number in range(10):
                        ad.create("job", f"{fault.name}/{number}")
                waits.append(watch.seconds)
                active = standby
    return tuple(waits)

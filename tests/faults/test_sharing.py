"""One store, used at once from threads, from both sides of a fork, and by processes that race to make it."""

import contextlib
import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import activedata
from activedata import NotEnabled
from tests.faults.tally import Journal, Tally, item_of, prepare, step, steps_of, tally
from tests.models import ARCHIVE, STORAGE
from tests.support import eventually

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")]
FORK = multiprocessing.get_context("fork")


def write(ad, writer, numbers):
    """Takes turns among the three ways to publish, which must keep their order."""
    for number in numbers:
        if number % 3 == 0:
            ad.submit("run.step", item_of(writer, number), facts={"n": number})
        elif number % 3 == 1:
            step(ad, writer, number)
        else:
            with ad.batch() as batch:
                step(batch, writer, number)
    ad.flush()


def assert_complete(ad, writer, count):
    assert tally(steps_of(ad, writer), promised=range(count), attempted=range(count)) == Tally()


@contextlib.contextmanager
def forking():
    """Gives a function that forks. Each child must have succeeded by the end of the block."""
    children = []

    def fork(function, *arguments):
        children.append(FORK.Process(target=function, args=arguments))
        children[-1].start()

    try:
        yield fork
        for child in children:
            child.join(60)
        assert [child.exitcode for child in children] == [0] * len(children)
    finally:
        for child in children:
            child.kill()
            child.join()


def test_threads_share_a_client_that_is_running_handlers(ad):
    writers, seen = list("abcdef"), []
    prepare(ad, *writers)
    ad.on("run.step", name="watch")(lambda event: seen.append(event.seq))
    ad.start()

    with ThreadPoolExecutor(len(writers)) as pool:
        list(pool.map(lambda writer: write(ad, writer, range(150)), writers))
    ad.drain(timeout=60)

    for writer in writers:
        assert_complete(ad, writer, 150)
    assert sorted(seen) == [event.seq for event in ad.follow("run.step", since=0, timeout=0)]


def test_processes_that_race_for_permissions_leave_exactly_one_copy(ad):
    ad.register(STORAGE, ARCHIVE)
    for id in map(str, range(40)):
        ad.create("storage", id)
        ad.publish("storage.write", id)
        for tape in "abc":
            ad.publish("storage.send", id, new_id=f"{tape}/{id}")
            ad.publish("archive.verify", f"{tape}/{id}")
    together = FORK.Barrier(3)

    def expire(tape):
        for id in range(40):
            together.wait(60)
            with contextlib.suppress(NotEnabled):
                ad.publish("archive.expire", f"{tape}/{id}")

    with forking() as fork:
        for tape in "abc":
            fork(expire, tape)

    assert sorted(int(item.id[2:]) for item in ad.find("archive", place="Verified")) == list(range(40))


def test_a_client_that_is_busy_in_other_threads_works_on_both_sides_of_a_fork(ad, tmp_path):
    children, seen = [f"child{number}" for number in range(8)], Journal(tmp_path, "seen")
    prepare(ad, "parent", *children)
    stopping, written = threading.Event(), []

    @ad.on("run.step", name="echo")
    def echo(event):
        seen.add(event.seq)
        ad.publish("run.echo", event.id)

    def keep_writing():
        while not stopping.wait(0.005):
            write(ad, "parent", range(len(written), len(written) + 3))
            written.extend("...")

    def child(name):
        write(ad, name, range(30))
        if name == "child3":
            ad.start()
            write(ad, name, range(30, 60))
            ad.close()

    ad.start()
    thread = threading.Thread(target=keep_writing)
    thread.start()
    try:
        with forking() as fork:
            for name in children:
                eventually(lambda before=len(seen): len(seen) > before)  # noqa: B008
                fork(child, name)
    finally:
        stopping.set()
        thread.join()
    ad.drain(timeout=60)

    for name, count in (dict.fromkeys(children, 30) | {"child3": 60, "parent": len(written)}).items():
        assert_complete(ad, name, count)
    steps = [event.seq for event in ad.follow("run.step", since=0, timeout=0)]
    assert sorted(seen.read()) == sorted(event.cause for event in ad.follow("run.echo", since=0, timeout=0)) == steps


def test_children_go_on_writing_when_their_parent_closes(ad):
    prepare(ad, "a", "b")
    closed, halfway = FORK.Event(), FORK.Barrier(3)

    def child(name):
        write(ad, name, range(20))
        halfway.wait(60)
        write(ad, name, range(20, 100))
        assert closed.wait(60)
        write(ad, name, range(100, 120))
        os._exit(0)

    with forking() as fork:
        fork(child, "a")
        fork(child, "b")
        halfway.wait(60)
        ad.close()
        closed.set()

    with activedata.connect(ad.url) as later:
        assert_complete(later, "a", 120)
        assert_complete(later, "b", 120)


def test_processes_that_make_a_store_at_once_end_up_sharing_it(launch, tmp_path):
    processes = [launch("found", name) for name in "abcde"]
    eventually(lambda: len(Journal(tmp_path, "ready")) == 5)
    (tmp_path / "go").touch()

    assert [process.wait(60) for process in processes] == [0] * 5
    for round in range(15):
        with activedata.connect(tmp_path / f"{round}.db", create=False) as ad:
            founders = {item.id: item.facts["founder"] for item in ad.find("run")}
            assert (sorted(founders), sum(founders.values())) == (list("abcde"), 1)
            assert ad.verify().problems == ()

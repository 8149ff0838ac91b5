"""Pruning and backups, while others publish or when the process that does them is killed."""

import contextlib
import random
import sqlite3
import threading
import time

import pytest

import activedata
from tests.faults.tally import Journal, Tally, prepare, step, steps_of, tally
from tests.support import eventually

pytestmark = pytest.mark.slow


def live_and_end(ad, ids):
    with ad.batch() as batch:
        for id in ids:
            batch.create("run", id, facts={"padding": "x" * 200}, key=f"{id} {ad.status().seq}")
            batch.publish("run.finish", id)


def test_a_prune_that_is_killed_harms_nothing_and_the_next_finishes_it(ad, launch, tmp_path):
    rng, progress = random.Random(3), Journal(tmp_path, "progress")
    prepare(ad, "kept")
    for round in range(30):
        live_and_end(ad, [f"{round}/{number}" for number in range(50)])
        step(ad, "kept", round)

    sizes = []
    for _ in range(6):
        process, goal = launch("prune"), len(progress) + rng.randint(10, 90)
        while len(progress) < goal and process.poll() is None:
            time.sleep(rng.uniform(0, 0.003))
        process.kill()
        process.wait()
        verified = ad.verify()
        assert verified.problems == ()
        assert tally(steps_of(ad, "kept"), promised=range(30), attempted=range(30)) == Tally()
        sizes.append((verified.versions, verified.events))

    assert any(versions > 5 or events > 35 for versions, events in sizes), "no prune was cut short"
    assert launch("prune").wait(60) == 0
    assert (ad.verify().versions, ad.verify().events) == (5, 35)
    assert ad.create("run", "0/0").version == 2


def test_a_store_that_is_pruned_while_it_is_written_to_levels_off(ad, tmp_path):
    prepare(ad)
    stopping, passes, pages = threading.Event(), [], []

    def keep_pruning():
        with activedata.connect(ad.url) as janitor:
            while not stopping.is_set():
                passes.append(janitor.prune(0.001))

    thread = threading.Thread(target=keep_pruning)
    thread.start()
    try:
        for round in range(3):
            for _ in range(15):
                live_and_end(ad, map(str, range(100)))
            eventually(lambda: not list(ad.follow(since=0, timeout=0)))
            ad.backup(tmp_path / f"{round}.db")
            with contextlib.closing(sqlite3.connect(tmp_path / f"{round}.db")) as copy:
                sql = "SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count"
                pages += copy.execute(sql).fetchone()
    finally:
        stopping.set()
        thread.join()

    assert sum(each.events for each in passes) == 9_000
    assert pages[-1] <= pages[0] + 5, pages


def test_a_backup_taken_while_others_publish_has_all_that_was_acknowledged_before_it(ad, launch, tmp_path):
    writers = ["single", "batch"]
    prepare(ad, *writers)
    processes = [launch("publish", writer) for writer in writers]
    journals = {writer: Journal(tmp_path, f"{writer}-promised") for writer in writers}

    promised = []
    for round in range(3):
        eventually(lambda round=round: all(len(journal) > 30 * (round + 1) for journal in journals.values()))
        promised.append({writer: journal.read() for writer, journal in journals.items()})
        ad.backup(tmp_path / f"{round}.db")
    for process in processes:
        assert process.poll() is None
        process.kill()

    for round in range(3):
        with activedata.connect(tmp_path / f"{round}.db", create=False) as copy:
            assert copy.verify().problems == ()
            assert copy.checkpoint("batch") == len(steps_of(copy, "batch"))
            for writer in writers:
                attempted = Journal(tmp_path, f"{writer}-attempted").read()
                assert tally(steps_of(copy, writer), promised=promised[round][writer], attempted=attempted) == Tally()

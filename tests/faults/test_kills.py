"""Processes are killed with SIGKILL at random moments, and nothing is lost, doubled or invented."""

import random
import signal
import time

import pytest

from tests.faults.tally import Journal, Tally, prepare, step, steps_of, tally
from tests.support import eventually

pytestmark = pytest.mark.slow


def kill_at_work(process, journal, rng):
    """Waits for the journal to grow, and then for a random part of what a few commits take."""
    before = len(journal)
    eventually(lambda: len(journal) > before or process.poll() is not None)
    time.sleep(rng.uniform(0, 0.02))
    process.kill()
    return process.wait()


def tally_writer(ad, folder, writer):
    promised, attempted = (Journal(folder, f"{writer}-{kind}").read() for kind in ("promised", "attempted"))
    return tally(steps_of(ad, writer), promised=promised, attempted=attempted)


def test_killed_publishers_lose_double_and_invent_nothing(ad, launch, tmp_path):
    rng, writers = random.Random(1), ["single", "batch", "submit"]
    prepare(ad, *writers)

    for _ in range(8):
        running = {writer: launch("publish", writer) for writer in writers}
        for writer in rng.sample(writers, 3):
            assert kill_at_work(running[writer], Journal(tmp_path, f"{writer}-promised"), rng) == -signal.SIGKILL

    assert {writer: tally_writer(ad, tmp_path, writer) for writer in writers} == dict.fromkeys(writers, Tally())
    assert len(steps_of(ad, "batch")) == ad.checkpoint("batch") >= 160
    assert list(ad.follow("run.refused", since=0, timeout=0)) == []
    print(f"24 kills among {ad.status().seq:,} events")


def test_the_tally_shows_each_kind_of_fault(ad, launch, tmp_path):
    prepare(ad, "careless")
    step(ad, "careless", 5)

    for _ in range(2):
        assert launch("publish_carelessly", "careless").wait() == -signal.SIGKILL

    assert tally_writer(ad, tmp_path, "careless") == Tally(lost=1, doubled=1, invented=1, out_of_order=1)


def test_killed_handlers_miss_nothing_and_what_they_publish_applies_once(ad, launch, tmp_path):
    rng, seen, total = random.Random(2), Journal(tmp_path, "seen"), 0
    prepare(ad, *"abcd")
    ad.subscribe("run.step", name="echo", since=0)
    workers = [launch("echo"), launch("echo")]

    for _ in range(10):
        with ad.batch() as batch:
            for number in range(total, total + 300):
                step(batch, rng.choice("abcd"), number)
        total += 300
        assert kill_at_work(workers.pop(0), seen, rng) == -signal.SIGKILL
        workers.append(launch("echo"))
    eventually(lambda: ad.subscriptions()[0].lag == 0, timeout=120)

    steps = {event.seq: event.facts["n"] for event in ad.follow("run.step", since=0, timeout=0)}
    echoes = list(ad.follow("run.echo", since=0, timeout=0))
    found = [(event.id, event.facts["echoed"]) for event in echoes]
    assert tally(found, promised=range(total), attempted=range(total)) == Tally()
    assert all(steps[event.cause] == event.facts["echoed"] for event in echoes)
    assert set(seen.read()) == set(steps)
    assert ad.dead_letters() == []
    print(f"10 kills among {total:,} events, of which {len(seen) - total} were delivered again")


def test_an_event_that_kills_its_handler_becomes_a_dead_letter_and_the_rest_arrive(ad, launch, tmp_path):
    prepare(ad, "a")
    for number in range(101):
        step(ad, "a", number)

    deaths = 0
    while (status := launch("choke", 42).wait(60)) == -signal.SIGKILL and deaths < 10:
        deaths += 1

    seen, [letter] = Journal(tmp_path, "seen").read(), ad.dead_letters()
    assert (status, set(seen)) == (0, set(range(101)))
    assert deaths == seen.count(42) <= 5  # one among other events, and then its own four tries
    assert (letter.event.facts["n"], letter.attempts) == (42, 4)
    assert "died" in letter.error
    assert ad.subscriptions()[0].lag == 0

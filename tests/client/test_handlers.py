import contextlib
import contextvars
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from activedata import (
    AlreadyExists,
    InvalidInput,
    NotEnabled,
    Stale,
    TimedOut,
    Unavailable,
    UnknownSubscription,
    limits,
)
from tests.models import archived, written
from tests.support import eventually


def collect(ad, pattern="storage.*", **options):
    seen = []
    ad.on(pattern, **{"name": "collect", **options})(seen.append)
    return seen


def steps(events):
    return [f"{event.transition} {event.id}" for event in events]


def test_a_subscription_starts_from_now_and_keeps_its_position_while_nothing_runs(service, ad):
    written(ad, "before")
    ad.subscribe("storage.write", name="collect")
    written(ad, "1")
    for expected in (["storage.write 1"], []):
        with service.connect() as later:
            seen = collect(later, "storage.write")
            later.drain()
        assert steps(seen) == expected
    everything = collect(ad, "storage.write", name="all", since=0)
    assert ad.drain().handled == len(everything) == 2


def test_a_wildcard_leaves_notices_out(service, ad):
    own, notices = collect(ad), collect(ad, ["*.overdue", "storage.refused", "storage.annotate"], name="notices")
    ad.create("storage", "1")
    ad.annotate("storage", "1", tags=["t"])
    with pytest.raises(NotEnabled):
        ad.publish("storage.drop", "1")
    service.clock.advance("11m")
    ad.drain()
    assert steps(own) == ["storage.create 1"]
    assert steps(notices) == ["storage.annotate 1", "storage.refused 1", "storage.overdue 1"]


def test_guards_filter_and_can_say_why(ad):
    seen = collect(ad, "storage.write", tags=["jpg", "raw"], where="facts.size > 10")
    both = ["jpg", "raw"]
    good = written(ad, "good", tags=both, facts={"size": 11})
    bad = written(ad, "bad", tags=["jpg"])
    assert ad.match("collect", good.seq).status == "unread"
    ad.drain()
    assert steps(seen) == ["storage.write good"]
    assert ad.match("collect", good.seq).status == "handled"
    assert ad.match("collect", bad.seq).reasons == (
        'it lacks the tag "raw"',
        "facts.size > 10 is unknown (facts.size is missing)",
    )
    assert ad.subscriptions()[0].lag == 0


def test_a_subscription_to_one_life_cycle_follows_it_into_other_systems(ad):
    seen = collect(ad, "*", lifecycle=("storage", "1"))
    for id in "12":
        written(ad, id)
        archived(ad, id, f"tape{id}")
    ad.drain()
    assert [event.id for event in seen] == ["1", "1", "1", "tape1", "tape1"]


def test_another_filter_needs_replace_which_keeps_the_position(ad):
    ad.subscribe("storage.create", name="collect")
    written(ad, "1")
    with pytest.raises(AlreadyExists, match="another filter: storage.create"):
        collect(ad, "storage.write")
    seen = collect(ad, "storage.write", replace=True)
    ad.drain()
    assert steps(seen) == ["storage.write 1"]
    with pytest.raises(AlreadyExists, match="handles"):
        ad.on("storage.write", name="collect")(print)


def test_unsubscribing_ends_it(ad):
    seen = collect(ad)
    ad.create("storage", "1")
    ad.unsubscribe("collect")
    assert (ad.drain().handled, seen, ad.subscriptions()) == (0, [], [])
    with pytest.raises(UnknownSubscription):
        ad.unsubscribe("collect")


def test_only_the_failing_items_later_events_wait(service, ad):
    calls, start = [], service.clock.now

    @ad.on("storage.*", name="flaky", retries=3, backoff="1m")
    def flaky(event):
        calls.append((f"{event.transition} {event.id}", (service.clock.now - start).total_seconds()))
        if event.seq == 1 and event.attempt < 3:
            raise OSError("busy")

    written(ad, "bad")
    written(ad, "good")
    drained = ad.drain()
    assert (drained.handled, drained.dead) == (4, 0)
    assert calls == [
        ("storage.create bad", 0),
        ("storage.create good", 0),
        ("storage.write good", 0),
        ("storage.create bad", 60),
        ("storage.create bad", 180),
        ("storage.write bad", 180),
    ]


@pytest.mark.parametrize("fail", [lambda: int("caf\udce9"), lambda: sys.exit(3)])
def test_a_dead_letter_keeps_its_traceback_and_can_be_redriven(ad, fail):
    seen = []

    @ad.on("storage.*", name="picky", retries=1)
    def picky(event):
        if event.transition == "storage.create" and not event.redriven:
            fail()
        seen.append(event)

    written(ad, "1")
    drained = ad.drain()
    [letter] = ad.dead_letters()
    assert (drained.handled, drained.dead, letter.attempts, letter.event.seq) == (1, 1, 2, 1)
    assert "in picky" in letter.traceback and letter.error in letter.traceback
    assert (ad.redrive("picky"), ad.drain().handled, ad.dead_letters()) == (1, 1, [])
    assert [(event.transition, event.redriven) for event in seen] == [
        ("storage.write", False),
        ("storage.create", True),
    ]


def test_what_a_handler_publishes_applies_once_whatever_the_payload(ad):
    @ad.on("storage.write", name="copy")
    def copy(event):
        ad.publish("storage.replicate", event.id, facts={"attempt": event.attempt})
        with ad.batch() as batch:
            batch.publish("storage.replicate", event.id)
        ad.submit("storage.send", event.id, new_id=f"tape{event.attempt}")
        assert event.attempt == 3

    cause = written(ad, "1")
    ad.drain()
    assert ad.lifecycle("storage", "1").marking == {"storage.Written": 3, "archive.Created": 1}
    assert {event.cause for event in ad.history("storage", "1")[2:]} == {cause.seq}


@pytest.mark.parametrize("pattern", ["archive.create", "storage.send"])
def test_a_late_verdict_never_lands_on_newer_content(ad, pattern):
    verdicts = []

    @ad.on(pattern, name="verify")
    def verify(event):
        try:
            verdicts.append(ad.publish("archive.verify", "tape").version)
        except Stale:
            verdicts.append("stale")

    written(ad, "1")
    for _ in range(2):
        ad.publish("storage.send", "1", new_id="tape", overwrite=True)
    ad.drain()
    assert verdicts == ["stale", 2]


def test_the_default_version_follows_the_handlers_own_changes_and_names_edges(ad):
    @ad.on("storage.write", name="edit", retries=0, where='id == "own"')
    def edit(event):
        ad.publish("storage.rewrite", "own")
        ad.publish("storage.replicate", "own")

    ad.on("storage.write", name="derive", where='id == "raw"')(
        lambda event: ad.create("archive", "result", derived_from=[("storage", "raw")])
    )
    written(ad, "own")
    written(ad, "raw")
    ad.publish("storage.rewrite", "raw")
    assert ad.drain().dead == 0
    assert ad.item("storage", "own").marking == {"storage.Written": 2}
    assert ad.sources("archive", "result") == [("storage", "raw", 1)]


@pytest.mark.parametrize("branches", [1, 3])
@pytest.mark.parametrize("new_items", [False, True])
def test_handlers_that_feed_each_other_are_stopped_and_reported(ad, monkeypatch, branches, new_items):
    for limit in ("CHAIN_DEPTH", "CHAIN_ITEM_EVENTS", "CHAIN_EVENTS"):
        monkeypatch.setattr(limits, limit, 30)

    @ad.on(["storage.create", "storage.annotate"], name="echo")
    def echo(event):
        for branch in range(branches):
            ad.create("storage", f"{event.id}{branch}" if new_items else event.id, exist_ok=True)

    ad.create("storage", "0")
    assert ad.drain().dead > 0
    assert ad.status().seq < 50
    assert "feed each other without end" in ad.item("alarm", "runaway/echo").facts["message"]


def test_no_subscription_waits_for_another(ad):
    release = threading.Event()
    ad.on("storage.*", name="slow")(lambda event: release.wait())
    seen = collect(ad)
    ad.start()
    written(ad, "1")
    eventually(lambda: len(seen) == 2)
    with pytest.raises(TimedOut):
        ad.drain(timeout="50ms")
    release.set()
    assert ad.drain().handled == 4


def test_clients_that_use_one_name_share_its_work(service, ad):
    both_busy, seen = threading.Barrier(2, timeout=30), {}
    for client in (service.connect("a"), service.connect("b")):
        client.on("storage.create", name="shared")(lambda e, c=client: (both_busy.wait(), seen.update({e.id: c.name})))
        client.start()
    for id in "12":
        ad.create("storage", id)
    eventually(lambda: len(seen) == 2)
    assert set(seen.values()) == {"a", "b"}


def test_a_handler_can_stop_the_run_and_the_rest_is_delivered_later(ad):
    seen = []

    @ad.on("storage.create", name="stopper")
    def stopper(event):
        seen.append(event.id)
        if event.id == "2":
            ad.stop()

    for id in "012345":
        ad.create("storage", id)
    ad.run()
    assert seen == list("012")
    ad.drain()
    assert seen == list("012345")


def test_a_coroutine_is_awaited_and_a_handler_cannot_drain(ad):
    @ad.on("storage.create", name="async", retries=0)
    async def handler(event):
        with pytest.raises(InvalidInput, match="cannot call drain"):
            ad.drain()
        ad.publish("storage.write", event.id)

    ad.create("storage", "1")
    assert ad.drain().dead == 0
    assert ad.history("storage", "1")[-1].cause == 1


def test_threads_that_share_a_handlers_run_are_each_judged(ad):
    granted = []

    @ad.on("storage.replicate", name="thin")
    def thin(event):
        together = threading.Barrier(4)

        def drop():
            together.wait()
            with contextlib.suppress(NotEnabled):
                granted.append(ad.publish("storage.drop", event.id).id)

        with ThreadPoolExecutor(4) as pool:
            for _ in range(4):
                pool.submit(contextvars.copy_context().run, drop)

    for id in "12345":
        written(ad, id)
        ad.publish("storage.replicate", id)
    ad.drain()
    assert granted == list("12345")


@pytest.mark.parametrize("meanwhile", ["relinked", "unlinked", "unlinked the other way", "nothing"])
def test_the_default_version_is_that_of_the_life_cycle_as_it_was_at_the_event(ad, meanwhile):
    contexts, ends = [], [("storage", "1"), ("storage", "2")]
    ad.on("storage.replicate", name="late")(lambda event: contexts.append(contextvars.copy_context()))
    for id in "12":
        written(ad, id)
    ad.link(*ends)
    ad.publish("storage.replicate", "1")
    if meanwhile.startswith("unlinked"):
        ad.unlink(*(ends if meanwhile == "unlinked" else reversed(ends)))
    ad.publish("storage.rewrite", "2")
    if meanwhile == "relinked":
        ad.link(*ends)
    ad.drain()
    with pytest.raises(Stale, match="concerns version 1"):
        contexts[0].run(ad.publish, "storage.replicate", "2")


@pytest.mark.parametrize(("linked", "dead"), [(True, 1), (False, 0)])
def test_only_items_of_the_events_life_cycle_have_a_default_version(ad, linked, dead):
    ad.on("storage.annotate", name="h", retries=0)(lambda event: ad.publish("storage.replicate", "2"))
    for id in "12":
        written(ad, id)
    archived(ad, "1", "tape")
    if linked:
        ad.link(("storage", "1"), ("storage", "2"))
    for _ in range(3):
        ad.publish("storage.rewrite", "2")
    ad.annotate("storage", "1", tags=["t"])
    assert ad.drain().dead == dead


def test_a_drain_that_is_stopped_does_not_claim_to_have_caught_up(ad):
    ad.on("storage.create", name="stopper")(lambda event: ad.stop())
    for id in "12":
        ad.create("storage", id)
    with pytest.raises(Unavailable, match="stopped before they had caught up"):
        ad.drain()


def test_a_handler_left_over_from_a_drain_can_stop_the_next_run(ad):
    started, restarted, stopped = threading.Event(), threading.Event(), threading.Event()
    ad.on("storage.create", name="slow")(lambda event: (started.set(), restarted.wait(), ad.stop(), stopped.set()))
    ad.create("storage", "1")
    while not started.is_set():
        with pytest.raises(TimedOut):
            ad.drain(timeout=0.3)
    ad.start()
    restarted.set()
    assert stopped.wait(30)

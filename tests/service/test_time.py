"""Deadlines, parked commands and claims."""

import threading
from datetime import timedelta

import pytest

from activedata import Claimed, InvalidInput, KeyReused, NotEnabled, Stale, TimedOut, Transition, UnknownItem
from tests.models import ARCHIVE, STORAGE, archived, written


def overdue(ad):
    return [event.id for event in ad.follow("storage.overdue", since=0, timeout=0)]


def test_a_stuck_token_is_noticed_once_across_restarts(service, ad):
    ad.create("storage", "stuck")
    written(ad, "fine")
    ad.close()
    service.advance("10m")
    assert overdue(service.connect()) == []
    for _ in range(2):
        service.advance("1h")
        again = service.connect()
        again.annotate("storage", "stuck", tags=["seen"])
        assert overdue(again) == ["stuck"]
    assert again.item("storage", "stuck").tokens[0].overdue


def test_a_firing_that_happened_in_time_raises_no_alarm_however_late_it_arrives(service, ad):
    ad.create("storage", "1")
    in_time = service.clock.now + timedelta(minutes=9, seconds=59)
    service.clock.advance("1h")
    ad.publish("storage.write", "1", at=in_time)
    service.advance("1h")
    assert overdue(ad) == []


def test_a_late_firing_is_noticed_even_if_nothing_was_running_at_the_deadline(service, ad):
    ad.create("storage", "1")
    service.clock.advance("11m")
    ad.publish("storage.write", "1")
    assert [e.transition for e in ad.history("storage", "1")] == ["storage.create", "storage.overdue", "storage.write"]


def test_parked_commands_are_durable_and_fire_oldest_first(service, ad):
    ad.submit("storage.replicate", "1", park=60, tags=["first"])
    ad.submit("storage.replicate", "1", park=60, tags=["second"])
    assert ad.submit("storage.write", "1", park=60).parked
    ad.close()
    later = service.connect()
    assert later.status().parked == 3
    later.create("storage", "1")
    assert [(e.transition, e.publisher, sorted(e.tags)) for e in later.history("storage", "1")[1:]] == [
        ("storage.write", "test", []),
        ("storage.replicate", "test", ["first"]),
        ("storage.replicate", "test", ["first", "second"]),
    ]
    assert later.status().parked == 0


def test_a_receipt_waits_for_its_parked_command(service, ad):
    receipt = ad.submit("storage.write", "1", park=60, key="w")
    with pytest.raises(TimedOut):
        receipt.result(timeout=0.05)
    assert not receipt.done()
    twin = ad.submit("storage.write", "1", park=60, key="w")
    with pytest.raises(KeyReused):
        ad.submit("storage.write", "2", park=60, key="w").result()
    service.connect().create("storage", "1")
    assert receipt.result(timeout=60) == twin.result(timeout=60) == ad.publish("storage.write", "1", key="w")


def test_a_parked_command_is_refused_when_its_time_is_up(service, ad):
    receipt = ad.submit("storage.write", "1", park="1m")
    ad.flush()
    service.clock.advance("61s")
    ad.create("storage", "1")
    with pytest.raises((NotEnabled, UnknownItem), match="parked for 1m"):
        receipt.result(timeout=60)
    assert ad.item("storage", "1").marking == {"storage.Created": 1}


def test_a_parked_command_never_crosses_into_a_later_version(ad):
    written(ad, "1")
    receipt = ad.submit("storage.drop", "1", park=60)
    ad.publish("storage.rewrite", "1")
    ad.publish("storage.replicate", "1")
    with pytest.raises(Stale):
        receipt.result(timeout=60)
    assert ad.item("storage", "1").marking == {"storage.Written": 2}


def test_a_parked_command_never_fires_after_a_firing_that_happened_later(service, ad):
    written(ad, "1")
    receipt = ad.submit("storage.drop", "1", park=60, at=service.clock.now)
    service.clock.advance(1)
    ad.publish("storage.replicate", "1")
    with pytest.raises(Stale, match="happened later"):
        receipt.result(timeout=60)


def test_a_permission_is_never_parked(ad):
    written(ad, "1")
    with pytest.raises(InvalidInput, match="is a permission"):
        ad.submit("storage.delete", "1", park=60)
    receipt = ad.submit("storage.delete", "1")
    assert receipt.done()
    archived(ad, "1", "tape")
    with pytest.raises(NotEnabled):
        receipt.result()


def test_a_claim_keeps_others_out_until_it_is_released(service, ad):
    ad.create("storage", "1")
    other = service.connect("other")
    with ad.claim("storage", "1", ttl=30) as first:
        service.clock.advance(20)
        first.renew()
        service.clock.advance(20)
        with pytest.raises(Claimed, match='claimed by "test" for another 10s'):
            other.claim("storage", "1", ttl=30)
        ad.publish("storage.write", "1")
    assert other.claim("storage", "1", ttl=30).fence > first.fence


def test_a_worker_that_lost_its_claim_can_no_longer_act(service, ad):
    ad.create("storage", "1")
    with ad.claim("storage", "1", ttl=30) as lost:
        service.clock.advance(31)
        successor = service.connect().claim("storage", "1", ttl=30)
        for attempt in (lambda: ad.publish("storage.write", "1"), lost.renew):
            with pytest.raises(Stale, match="has run out"):
                attempt()
        bystander = threading.Thread(target=ad.annotate, args=("storage", "1"), kwargs={"tags": ["seen"]})
        bystander.start()
        bystander.join()
    successor.renew()  # releasing the lost claim has not touched this one
    assert ad.item("storage", "1").tags == {"seen"}


def test_a_parked_command_that_becomes_a_permission_is_refused(ad):
    written(ad, "1")
    receipt = ad.submit("storage.drop", "1", park=60)
    ad.register(STORAGE.extend(transitions=[Transition("drop", {"Written": 2}, "Written", permission=True)]))
    with pytest.raises(InvalidInput, match="has become a permission"):
        receipt.result(timeout=60)


@pytest.mark.parametrize("others", [0, 100])
def test_a_parked_command_fires_when_a_linked_item_enables_it(ad, others):
    ad.register(STORAGE.extend(transitions=[Transition("note", "Written", "Written", requires="archive.Verified")]))
    for number in range(others):
        ad.submit("storage.note", f"other-{number}", park=60)
    written(ad, "1")
    receipt = ad.submit("storage.note", "1", park=60)
    verified = archived(ad, "1", "tape")
    assert receipt.result(timeout=60).seq == verified.seq + 1


def test_a_parked_command_fires_when_what_it_ends_becomes_enabled(ad):
    stop = Transition("stop", "Verified", "Terminated")
    close = Transition("close", "Written", "Written", ends="archive.stop")
    ad.register(ARCHIVE.extend(transitions=[stop]), STORAGE.extend(transitions=[close]))
    written(ad, "1")
    ad.publish("storage.send", "1", new_id="tape")
    assert (receipt := ad.submit("storage.close", "1", park=60)).parked
    ad.publish("archive.verify", "tape")
    assert (receipt.done(), ad.item("archive", "tape").live) == (True, False)


def test_a_token_whose_deadline_is_put_off_is_not_overdue_until_that_passes(service, ad):
    ad.create("storage", "1")
    service.advance("1h")
    ad.register(STORAGE.extend(deadlines={"Created": "1d"}))
    assert (list(ad.find(overdue=True)), ad.statistics().places["storage.Created"].overdue) == ([], 0)
    service.advance("1d")
    assert overdue(ad) == ["1", "1"]

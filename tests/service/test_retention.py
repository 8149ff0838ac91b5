import pytest

from activedata import InvalidInput, Model, Transition, UnknownItem
from tests.models import archived, written
from tests.support import eventually

TEMP = Model("temp", transitions=[Transition("end", "Created", "Terminated")])


@pytest.fixture
def ad(ad):
    ad.register(TEMP)
    return ad


def ended(ad, id, **options):
    ad.create("temp", id, **options)
    return ad.publish("temp.end", id)


def logged(ad):
    return [(event.model, event.id) for event in ad.follow(since=0, timeout=0) if event.model != "alarm"]


def test_nothing_is_pruned_by_default(ad):
    with pytest.raises(InvalidInput, match="no retention set"):
        ad.prune()


def test_only_life_cycles_that_ended_long_enough_ago_are_dropped(service, ad):
    ended(ad, "old", key="k")
    written(ad, "linked")
    archived(ad, "linked", "tape")
    ad.publish("storage.delete", "linked")
    service.advance("2d")
    ended(ad, "recent")
    pruned = ad.prune("1d")
    assert (pruned.events, pruned.versions) == (2, 1)
    assert len(ad.history("archive", "tape")) == 6
    assert [item.id for item in ad.find("temp")] == ["recent"]
    with pytest.raises(UnknownItem, match="was pruned"):
        ad.item("temp", "old")
    again = service.connect().create("temp", "old", key="k")
    assert (again.version, again.produced[0].replica) == (2, 2)


def test_a_lagging_subscription_keeps_its_events_and_raises_an_alarm(service, ad):
    ad.subscribe("temp.*", name="slow")
    ended(ad, "1")
    service.advance("2d")
    assert ad.prune("1d").lagging == ("slow",)
    assert [alarm.id for alarm in ad.find("alarm", live=True)] == ["lag/slow"]
    ad.on("temp.*", name="slow")(lambda event: None)
    assert ad.drain().handled == 2
    assert ad.prune("1d").events == 2
    assert list(ad.find("alarm", live=True)) == []


def test_a_dead_letter_and_what_its_handler_published_are_kept(service, ad):
    mended = []

    @ad.on("temp.end", name="h", where='id == "1"', retries=0)
    def handler(event):
        ended(ad, "effect")
        assert mended

    ended(ad, "1")
    ended(ad, "2")
    ad.drain()
    service.advance("2d")
    assert ad.prune("1d").versions == 1
    mended.append(True)
    ad.redrive()
    assert ad.drain().handled == 1
    assert logged(ad) == [("temp", "1")] * 2 + [("temp", "effect")] * 2


def test_edges_and_their_ends_outlive_their_events(service, ad):
    ended(ad, "raw", facts={"size": 1})
    ended(ad, "result", derived_from=[("temp", "raw")])
    service.advance("2d")
    assert ad.prune("1d").events == 4
    assert ad.sources("temp", "result") == [("temp", "raw", 1)]
    assert (ad.item("temp", "raw").facts, ad.history("temp", "raw")) == ({"size": 1}, [])


@pytest.mark.slow
def test_a_running_client_applies_the_stores_retention(service, ad):
    ended(ad, "1")
    ad.retain("1d")
    service.advance("2d")
    ad.start()
    eventually(lambda: logged(ad) == [])

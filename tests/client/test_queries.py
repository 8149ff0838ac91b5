import threading

import pytest

from tests.models import written


def ids(items):
    return [item.id for item in items]


@pytest.mark.parametrize("reopened", [False, True])
def test_find_pages_through_saved_and_unsaved_items_alike(service, ad, reopened):
    with ad.batch() as batch:
        for n in range(5_000):
            batch.create("storage", str(n), tags=["even"] if n % 2 == 0 else [], facts={"n": n})
    if reopened:
        ad.close()
        ad = service.connect()
    with ad.batch() as batch:
        for n in range(0, 5_000, 3):
            batch.publish("storage.write", str(n), tags=["rare"] if n % 999 == 0 else [])
    assert ids(ad.find("storage")) == [str(n) for n in range(5_000)]
    assert ids(ad.find("storage", place="Written", tags=["even"])) == [str(n) for n in range(0, 5_000, 6)]
    assert ids(ad.find(place="storage.Created", where="facts.n < 5")) == ["1", "2", "4"]
    assert ids(ad.find(tags=["rare", "even"])) == ["0", "1998", "3996"]
    assert ids(ad.find("storage", prefix="499", place="Written")) == ["4992", "4995", "4998"]


def test_find_by_age_counts_time_on_the_place(service, ad):
    for id in ("stays", "moves"):
        ad.create("storage", id)
    service.advance("2h")
    ad.annotate("storage", "stays", tags=["t"])
    ad.publish("storage.write", "moves")
    assert ids(ad.find("storage", older_than="1h")) == ["stays"]


def test_find_ends_even_if_each_result_is_given_a_new_version(ad):
    with ad.batch() as batch:
        for n in range(150):
            batch.create("storage", str(n))
            batch.publish("storage.write", str(n))
    assert len([ad.publish("storage.rewrite", item.id) for item in ad.find("storage")]) == 150


def test_a_long_history_is_whole_and_in_order(ad):
    ad.create("storage", "1")
    with ad.batch() as batch:
        for n in range(4_500):
            batch.annotate("storage", "1", facts={"n": n})
    assert [event.facts.get("n") for event in ad.history("storage", "1")] == [None, *range(4_500)]


def test_follow_starts_at_the_call_and_hears_other_clients(service, ad):
    written(ad, "before")
    stream = ad.follow("storage.write", tags=["jpg"], timeout=30)
    other = service.connect()
    publisher = threading.Thread(target=lambda: [written(other, "1"), written(other, "2", tags=["jpg"])])
    publisher.start()
    assert next(stream).id == "2"
    publisher.join()
    ad.close()
    assert list(stream) == []

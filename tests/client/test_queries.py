import threading

import pytest

from activedata import BatchError, InvalidInput, InvalidModel
from activedata.service.items import Items
from activedata.store.records import Version
from activedata.store.versions import Glance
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


@pytest.mark.parametrize("reopened", [False, True])
def test_rows_say_what_find_says_of_saved_and_unsaved_items_alike(service, ad, reopened):
    with ad.batch() as batch:
        for n in range(4_200):
            batch.create("storage", f"a/{n}", facts={"n": n, 'odd "name"': [n]} if n % 2 else {})
        for id in ("a", "a0", "b/1", "a/é\n", "a/\U0010ffff"):
            batch.create("storage", id)
    if reopened:
        ad.close()
        ad = service.connect()
    with ad.batch() as batch:
        for n in range(0, 4_200, 21):
            batch.publish("storage.write", f"a/{n}")
            batch.publish("storage.rewrite" if n % 2 else "storage.replicate", f"a/{n}")
        batch.publish("storage.send", "a/0", new_id="a/tape")
        batch.publish("archive.verify", "a/tape")
        batch.publish("storage.delete", "a/0")
    for name in ("n", 'odd "name"'):
        found = ad.find("storage", prefix="a/", live=True)
        expected = sorted((it.id, it.version, it.places, it.attested_in, it.facts.get(name)) for it in found)
        assert list(ad.rows("storage", prefix="a/", facts=[name])) == expected
    assert len(expected) == 4_201
    assert len(list(ad.rows("storage"))) == 4_204
    assert [row[0] for row in ad.rows("storage", prefix="a/\U0010ffff")] == ["a/\U0010ffff"]


def test_rows_keep_up_with_each_commit_and_forget_what_was_taken_back(ad):
    for refused, made in [("a/1", "b/1"), ("a/2", "a/2"), ("a/3", "a/0")]:
        with pytest.raises(BatchError), ad.batch(atomic=True) as batch:
            batch.create("storage", refused)
            batch.create("storage", refused)
        ad.create("storage", made)
        assert [row[0] for row in ad.rows("storage")] == sorted(item.id for item in ad.find("storage"))
    assert [row[0] for row in ad.rows("storage", prefix="a/")] == ["a/0", "a/2"]


def test_rows_look_at_no_unsaved_item_outside_their_prefix(ad, monkeypatch):
    with ad.batch() as batch:
        for n in range(500):
            batch.create("storage", f"{n:03}/a")
    seen, unsaved_from = [], Items.unsaved_from
    monkeypatch.setattr(Items, "unsaved_from", lambda *given: (seen.append(v.id) or v for v in unsaved_from(*given)))
    assert [row[0] for row in ad.rows("storage", prefix="250/")] == ["250/a"]
    assert seen == ["250/a", "251/a"]


def test_rows_with_large_facts_come_in_short_pages_and_are_all_there(ad):
    with ad.batch() as batch:
        for n in range(150):
            batch.create("storage", f"{n:03}", facts={"text": "x" * 60_000})
    assert [(id, len(text)) for id, *_, text in ad.rows("storage", facts=["text"])] == [
        (f"{n:03}", 60_000) for n in range(150)
    ]


def test_rows_refuse_a_mistake_at_the_call(ad):
    with pytest.raises(InvalidModel, match="storage"):
        ad.rows("storag")
    for facts in ("size", ["size", "size"]):
        with pytest.raises(InvalidInput):
            ad.rows("storage", facts=facts)


def test_a_member_that_changed_is_awaited_until_it_joins_again_or_leaves(ad):
    whole = ("archive", "whole")
    ad.create(*whole)
    for id in ("steady", "back", "away", "left"):
        written(ad, id)
        ad.annotate("storage", id, part_of=[whole])
    for id in ("back", "away", "left"):
        ad.publish("storage.rewrite", id, part_of=[whole])
        ad.publish("storage.rewrite", id)
    ad.annotate("storage", "back", part_of=[whole])
    ad.annotate("storage", "left", remove_part_of=[whole])
    assert ids(ad.find(part_of=whole)) == ["steady", "back"]
    assert [item.ref for item in ad.find(part_of=whole, awaited=True)] == [("storage", "away", 3)]
    assert (ad.members(*whole).total, ad.members(*whole).awaited) == (3, 1)


def test_members_are_counted_while_they_are_overdue(ad, service):
    ad.create("archive", "whole")
    for id in ("slow", "slower"):
        ad.create("storage", id, part_of=[("archive", "whole")])
    service.advance("11m")
    ad.publish("storage.write", "slow")
    members = ad.members("archive", "whole")
    assert members.overdue == {"storage.Created": 1}
    assert members.reached == members.marking == {"storage.Created": 1, "storage.Written": 1}


def test_parents_are_those_of_the_whole_life_cycle(ad):
    for id in ("member", "loose"):
        written(ad, id)
    ad.annotate("storage", "member", part_of=[("archive", "whole")])
    ad.publish("storage.send", "member", new_id="tape")
    refs = [("archive", "tape"), ("storage", "loose"), ("storage", "unknown"), ("storage", "member")]
    assert ad.parents(refs) == [[("archive", "whole", 1)], [], [], [("archive", "whole", 1)]]


def test_a_glance_reads_the_fields_of_a_version_by_their_places():
    assert Glance.__struct_fields__ == Version.__struct_fields__[: len(Glance.__struct_fields__)]

import pytest

from activedata import InvalidInput, Model, NotEnabled, UnknownItem
from tests.models import archived, written

WORK = Model("work", process=True)


def trace(ad, *asked, **options):
    return [(step.ref[1:], step.relation, step.depth, step.certain) for step in ad.lineage(*asked, **options)]


def test_a_trace_crosses_systems_and_knows_a_copy_from_its_original(ad):
    ad.register(WORK)
    written(ad, "raw")
    archived(ad, "raw", "tape")
    written(ad, "plot")
    ad.create("work", "run", derived_from=[("archive", "tape")], produces=[("storage", "plot")])
    assert trace(ad, "storage", "raw", "down") == [
        (("tape", 1), "copy", 1, True),
        (("run", 1), "derived", 2, True),
        (("plot", 1), "product", 2, True),
    ]
    assert trace(ad, "storage", "plot", "up", depth=1) == [
        (("run", 1), "producer", 1, True),
        (("tape", 1), "source", 1, True),
    ]
    assert trace(ad, "storage", "raw", "up") == []
    *_, last = ad.lineage("storage", "plot", "up")
    assert (last.relation, last.item.places, last.via.via.process) == ("original", ("Written",), True)


def test_overwriting_does_not_rewrite_the_past_and_neither_does_retention(ad, service):
    written(ad, "raw", facts={"size": 1})
    archived(ad, "raw", "tape")
    written(ad, "copied only")
    archived(ad, "copied only", "shelf")
    written(ad, "plot", derived_from=[("storage", "raw")])
    ad.publish("storage.rewrite", "raw", facts={"size": 2})
    ad.publish("storage.rewrite", "copied only")
    ad.publish("storage.send", "raw", new_id="tape", overwrite=True)
    ad.publish("storage.send", "raw", new_id="shelf", overwrite=True)
    service.advance("2d")
    assert ad.prune("1d").events > 0
    [source] = ad.lineage("storage", "plot", "up")
    assert (source.ref, source.live, source.item.facts) == (("storage", "raw", 1), False, {"size": 1})
    assert {step.ref[1:] for step in ad.lineage("storage", "raw", "down")} == {("tape", 2), ("shelf", 2)}
    assert {step.ref[1:] for step in ad.lineage("storage", "raw", "down", version=1)} == {("tape", 1), ("plot", 1)}
    assert trace(ad, "archive", "shelf", "up", version=1) == [(("copied only", 1), "original", 1, True)]


def test_a_record_about_a_whole_reaches_its_parts_but_one_part_never_reaches_another(ad):
    table = ("archive", "table")
    for id in ("row 1", "row 2"):
        ad.create("storage", id, part_of=[table])
    ad.create("storage", "summary", derived_from=[table])
    ad.create("storage", "from row 2", derived_from=[("storage", "row 2")])
    ad.create("storage", "feed", produces=[("storage", "row 1")])
    assert trace(ad, "storage", "feed", "down") == [
        (("row 1", 1), "product", 1, True),
        (("summary", 1), "derived", 2, False),
    ]
    assert trace(ad, *table, "down", certain=True) == [
        (("summary", 1), "derived", 1, True),
        (("from row 2", 1), "derived", 1, True),
    ]
    [unseen] = ad.lineage("storage", "summary", "up", certain=True)
    assert (unseen.ref, unseen.item) == ((*table, 1), None)


def test_edges_are_taken_back_while_the_item_lives(ad):
    a, b = ("storage", "a", 1), ("storage", "b", 1)
    ad.create("archive", "work", derived_from=[a], produces=[b])
    assert {each[1:] for each in ad.related([("archive", "work")])} == {("source", a), ("product", b)}
    assert list(ad.related([a, b], "producer")) == [(b, "producer", ("archive", "work", 1))]
    ad.prune("1d")  # which saves the tables, so that the next change overlays them
    event = ad.annotate("archive", "work", remove_derived_from=[a], remove_produces=[b])
    assert (event.taken_back, list(ad.related([("archive", "work"), a, b]))) == ((a, b), [])
    written(ad, "gone")
    archived(ad, "gone", "tape")
    ad.publish("storage.delete", "gone")
    with pytest.raises(NotEnabled):
        ad.annotate("storage", "gone", produces=[a])


def test_more_neighbours_than_fit_a_page_all_arrive_once(ad):
    inputs = [("storage", f"{'long ' * 50 * (n % 2)}{n}", 1) for n in range(4_500)]
    ad.create("archive", "gather", derived_from=inputs)
    with ad.batch() as batch:
        for n in range(4_500):
            batch.create("archive", str(n), derived_from=[("archive", "gather")])
    assert sorted(step.ref for step in ad.lineage("archive", "gather", "up")) == sorted(inputs)
    assert len(list(ad.related([("archive", "gather")], "derived"))) == 4_500


def test_mistakes_are_refused_at_the_call(ad):
    written(ad, "raw")
    with pytest.raises(UnknownItem, match='Did you mean "raw"'):
        ad.lineage("storage", "raws", "up")
    with pytest.raises(InvalidInput, match='"up" or "down"'):
        ad.lineage("storage", "raw", "upstream")
    with pytest.raises(InvalidInput, match="depth"):
        ad.lineage("storage", "raw", "up", depth=0)
    with pytest.raises(InvalidInput, match='Did you mean "source"'):
        ad.related([("storage", "raw")], "sources")

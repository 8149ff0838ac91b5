import random

import pytest

from activedata.handlers.provenance import Recalls, recalls
from tests.models import archived, written
from tests.properties.graphs import Graph


@pytest.fixture
def chain(ad):
    """raw, a copy of it on tape, a plot made from the copy, and a file that has nothing to do with them."""
    written(ad, "raw")
    archived(ad, "raw", "tape")
    written(ad, "plot", derived_from=[("archive", "tape")])
    written(ad, "other")
    Recalls(ad).attach()


def tainted(ad):
    assert ad.drain().dead == 0
    return {item.id for item in ad.find(tags=["tainted"], live=True)}


def test_a_tag_taints_all_downstream_in_every_system_until_it_is_removed(ad, chain):
    ad.annotate("storage", "raw", tags=["bad"])
    assert tainted(ad) == {"tape", "plot"}
    written(ad, "later", derived_from=[("storage", "plot"), ("storage", "other")])
    assert tainted(ad) == {"tape", "plot", "later"}
    ad.annotate("storage", "other", tags=["bad"])
    ad.annotate("storage", "raw", remove_tags=["bad"])
    assert tainted(ad) == {"later"}
    ad.annotate("storage", "later", remove_derived_from=[("storage", "other")])
    assert tainted(ad) == set()


def test_a_past_version_is_recalled_and_a_result_made_afresh_is_clean(ad, chain):
    ad.publish("storage.rewrite", "raw")
    assert Recalls(ad).recall("storage", "raw", version=1, reason="wrong gain") == 2
    assert not ad.item("storage", "raw").tags
    ad.publish("storage.rewrite", "plot")
    assert tainted(ad) == {"tape", "plot"}  # it may only have been edited
    ad.publish("storage.rewrite", "plot", derived_from=[("storage", "raw")])
    assert tainted(ad) == {"tape"}
    assert Recalls(ad).lift("storage", "raw", version=1) == 1
    assert (tainted(ad), Recalls(ad).standing()) == (set(), {})


def test_taint_passes_through_what_has_been_deleted(ad, chain):
    written(ad, "summary", derived_from=[("storage", "plot")])
    archived(ad, "plot", "shelf")
    ad.publish("storage.delete", "plot")
    ad.annotate("archive", "tape", tags=["bad"])
    assert tainted(ad) == {"summary", "shelf"}


def test_what_was_marked_before_the_handler_existed_is_found(ad):
    written(ad, "raw", tags=["bad"])
    written(ad, "plot", derived_from=[("storage", "raw")])
    Recalls(ad).attach()
    assert tainted(ad) == {"plot"}


class Prompt:
    """A client whose handlers catch up after each command of a batch."""

    def __init__(self, ad, rng):
        self.ad, self.rng, self.register = ad, rng, ad.register

    def batch(self):
        return self

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass

    def __getattr__(self, verb):
        def send(*arguments, **options):
            event = getattr(self.ad, verb)(*arguments, **options)
            if self.rng.random() < 0.1:
                Recalls(self.ad).recall(event.model, event.id, version=event.version)
            if self.rng.random() < 0.7:
                self.ad.drain()

        return send


@pytest.mark.parametrize("backlog", [2_000, 3])
def test_whatever_lies_downstream_of_a_recall_is_tagged_as_a_random_graph_grows(ad, backlog, monkeypatch):
    monkeypatch.setattr(recalls, "_BACKLOG", backlog)
    rng, book, found = random.Random(backlog), Recalls(ad), 0
    book.attach()
    for _ in range(8):
        Graph(Prompt(ad, rng), rng, size=6)
        tagged = tainted(ad)
        steps = [step for ref in book.standing() for step in ad.lineage(*ref[:2], "down", version=ref[2])]
        assert {step.ref[1] for step in steps if step.live} <= tagged <= {step.ref[1] for step in steps}
        found += len(tagged)
        for ref in book.standing():
            book.lift(*ref[:2], version=ref[2])
        ad.drain()
        for ref in book.standing():  # of a tag that the handler had yet to see
            book.lift(*ref[:2], version=ref[2])
        assert tainted(ad) == set()
    assert found > 10

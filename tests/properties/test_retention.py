"""The smallest cases in which pruning once went wrong."""

from activedata import Model, Transition
from activedata.testing import TemporaryService

NOTE = Model("note", transitions=[Transition("discard", "Created", "Terminated")])


def test_a_store_verifies_after_the_item_that_took_a_link_back_is_pruned():
    with TemporaryService(NOTE) as service:
        ad = service.client
        ad.create("note", "kept")
        ad.create("note", "gone")
        ad.link(("note", "kept"), ("note", "gone"))
        ad.unlink(("note", "gone"), ("note", "kept"))
        ad.publish("note.discard", "gone")
        service.advance("2h")

        assert ad.prune("1h").versions == 1
        assert ad.verify().problems == ()

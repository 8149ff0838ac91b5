"""The smallest cases in which a handler's second run once did more, or was allowed more, than its first."""

import contextlib

import pytest

from activedata import Model, NotEnabled, Refused, Stale, Transition
from activedata.testing import TemporaryService


def test_a_command_that_was_refused_and_then_accepted_is_not_applied_again(ad):
    @ad.on("storage.create", name="mirror", retries=1)
    def mirror(event):
        with contextlib.suppress(NotEnabled):
            ad.publish("storage.replicate", event.id)
        ad.publish("storage.write", event.id)
        ad.publish("storage.replicate", event.id)
        if event.attempt == 1:
            raise RuntimeError("crashed after publishing")

    ad.create("storage", "a")
    ad.drain()

    assert ad.item("storage", "a").marking == {"storage.Written": 2}


def test_a_denied_permission_is_not_granted_by_the_record_of_another():
    release = Transition("release", "Created", "Removing", where='"spare" in tags', permission=True)
    disk = Model("disk", ["Removing"], [Transition("copy", "Created", {"Created": 2}), release])
    with TemporaryService(disk) as service:
        ad, removed = service.client, set()
        ad.create("disk", "a")

        @ad.on("disk.annotate", name="reap", retries=1)
        def reap(event):
            for replica in (1, 2):
                with contextlib.suppress(Refused):
                    ad.publish("disk.release", "a", replicas=[replica])
                    removed.add(replica)
            if event.attempt == 1:
                raise RuntimeError("crashed after publishing")

        ad.publish("disk.copy", "a")
        ad.annotate("disk", "a", replicas=[2], tags=["spare"])
        ad.drain()

        assert removed == {2}


@pytest.mark.parametrize("unlinked", [False, True])
def test_a_repeated_permission_does_not_cover_newer_content_of_an_item_that_it_ended(unlinked):
    tape = Model("tape", ["Removing"], [Transition("release", "Created", "Removing", permission=True)])
    send, purge = Transition("send", "Created", starts="tape"), Transition("purge", "Created", ends="tape.release")
    with TemporaryService(Model("disk", [], [send, purge]), tape) as service:
        ad = service.client
        ad.create("disk", "old")
        ad.publish("disk.send", "old", new_id="slot")
        ad.publish("disk.purge", "old", key="purge")
        if unlinked:
            ad.unlink(("disk", "old"), ("tape", "slot"))
        ad.create("disk", "new")
        ad.publish("disk.send", "new", new_id="slot", overwrite=True)

        with pytest.raises(Stale):
            ad.publish("disk.purge", "old", key="purge")

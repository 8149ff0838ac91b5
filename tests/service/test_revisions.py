import pytest

from activedata import InvalidModel, Model, Transition
from tests.models import ARCHIVE, STORAGE


def queue(place, **options):
    return Model("queue", [place], [Transition("add", "Created", place), Transition("end", place)], **options)


def test_registering_again_does_nothing(ad):
    assert [(r.model, r.revision, r.changed) for r in ad.register(STORAGE, ARCHIVE)] == [
        ("storage", 1, False),
        ("archive", 1, False),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"starts": "arhcive"}, 'Transition m.t: No model "arhcive" is registered. Did you mean "archive"'),
        ({"unless": "archive.Verifed"}, 'Did you mean "Verified"'),
        ({"ends": "archive.expired"}, 'Did you mean "expire"'),
        ({"ends": "storage.send"}, "needs a new_id of its own"),
    ],
)
def test_a_name_from_another_model_must_exist(ad, options, message):
    with pytest.raises(InvalidModel, match=message):
        ad.register(Model("fine"), Model("m", transitions=[Transition("t", "Created", **options)]))
    assert "fine" not in ad.models()


def test_a_revision_cannot_remove_a_place_that_another_model_reads(ad):
    with pytest.raises(InvalidModel, match='storage.delete: Model archive has no place "Verified"'):
        ad.register(Model("archive"))


def test_a_live_token_keeps_its_place_or_is_renamed(service, ad):
    other = service.connect()
    ad.register(queue("Waiting"))
    for id in "12":
        ad.create("queue", id)
        other.publish("queue.add", id)
    other.publish("queue.end", "2")
    with pytest.raises(InvalidModel, match='no place Waiting, where "1" has a token'):
        ad.register(queue("Queued"))
    assert ad.models()["queue"] == queue("Waiting")

    for _ in range(2):  # the same program runs again
        [registration] = ad.register(queue("Queued"), rename={"Waiting": "Queued"})
    assert registration.revision == 2
    assert [item.id for item in other.find("queue", place="Queued")] == ["1"]
    assert other.publish("queue.end", "1").consumed[0].place == "Queued"
    assert ad.register(queue("Next"))[0].revision == 3


def test_a_new_deadline_applies_to_tokens_that_are_already_waiting(service, ad):
    ad.register(queue("Waiting"))
    ad.create("queue", "1")
    service.advance("1h")
    ad.register(queue("Waiting", deadlines={"Created": "30m"}))
    service.advance(1)
    assert ad.history("queue", "1")[-1].transition == "queue.overdue"

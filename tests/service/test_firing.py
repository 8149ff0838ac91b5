import pytest

from activedata import AlreadyExists, InvalidInput, Model, NotEnabled, Stale, Transition, UnknownItem
from tests.models import written

SORTER = Model(
    "sorter",
    ["A", "B", "C", "Held"],
    [
        Transition("fan", "Created", {"A": 3}),
        Transition("split", {"A": 2}, ["B", "C"]),
        Transition("join", {"A": 2}, "B"),
        Transition("pick", "A", "B", where='"good" in tags and facts.size > 0'),
        Transition("hold", "A", "Held"),
        Transition("go", "A", "C", unless="Held"),
        Transition("follow", "A", "C", requires={"B": 1}),
        Transition("lose", ["A", "B"]),
        Transition("edit", "*", "A", changes=True, carries=["path"]),
        Transition("end", "A", "Terminated"),
    ],
    identity=["checksum"],
)


@pytest.fixture
def sorter(ad):
    ad.register(SORTER)
    ad.create("sorter", "x", tags=["raw"])
    ad.publish("sorter.fan", "x")
    return ad


def places(ad):
    return {token.replica: token.place for token in ad.item("sorter", "x").tokens}


def test_an_event_says_what_happened(service, ad):
    ad.create("storage", "1", tags=["jpg"], facts={"size": 1, "owner": "lab"})
    event = ad.publish("storage.write", "1", tags=["new"], facts={"size": 2, "owner": None})
    assert (event.seq, event.transition, event.model, event.id, event.version) == (
        2,
        "storage.write",
        "storage",
        "1",
        1,
    )
    assert [(t.replica, t.place, t.tags) for t in event.consumed] == [(1, "Created", {"jpg"})]
    assert [(t.replica, t.place, t.tags) for t in event.produced] == [(1, "Written", {"jpg", "new"})]
    assert (event.tags, event.facts, event.cause) == ({"jpg", "new"}, {"size": 2}, None)
    assert event.at == event.recorded == service.clock.now
    assert (event.publisher, event.is_local) == ("test", True)
    assert not service.connect("other").event(2).is_local


def test_a_refusal_says_what_is_missing_and_changes_nothing(ad):
    written(ad, "1")
    before = ad.lifecycle("storage", "1")
    with pytest.raises(NotEnabled) as caught:
        ad.publish("storage.delete", "1", tags=["gone"], facts={"gone": True})
    assert str(caught.value) == (
        'storage.delete is not enabled for "1": it requires 1 linked item on archive.Verified and there is none. '
        "Tokens are on: storage.Written. Enabled now: replicate, rewrite, send."
    )
    assert (caught.value.marking, caught.value.enabled) == ({"storage.Written": 1}, ["replicate", "rewrite", "send"])
    assert ad.lifecycle("storage", "1") == before
    notice = ad.history("storage", "1")[-1]
    assert (notice.transition, notice.note, str(notice.refusal)) == (
        "storage.refused",
        "storage.delete",
        str(caught.value),
    )


def test_a_refusal_for_an_unknown_item_is_logged_and_creates_nothing(ad):
    ad.create("storage", "12345")
    with pytest.raises(UnknownItem, match='Did you mean "12345"'):
        ad.publish("storage.write", "12354")
    assert [(e.id, e.version) for e in ad.follow("storage.refused", since=0, timeout=0)] == [("12354", 0)]
    assert [item.id for item in ad.find("storage")] == ["12345"]


def test_a_live_item_is_created_once(ad):
    ad.create("storage", "1", tags=["a"], facts={"x": 1})
    with pytest.raises(AlreadyExists, match="exist_ok=True"):
        ad.create("storage", "1")
    ad.create("storage", "1", tags=["b"], facts={"y": 2}, exist_ok=True)
    item = ad.item("storage", "1")
    assert (item.version, item.tags, item.facts, item.marking) == (
        1,
        {"a", "b"},
        {"x": 1, "y": 2},
        {"storage.Created": 1},
    )


def test_extra_outputs_are_new_replicas_with_the_first_inputs_tags(sorter):
    assert [(t.replica, t.place, t.tags) for t in sorter.item("sorter", "x").tokens] == [
        (n, "A", {"raw"}) for n in (1, 2, 3)
    ]


@pytest.mark.parametrize(
    ("transition", "replicas", "expected"),
    [
        ("split", None, {1: "B", 2: "C", 3: "A"}),
        ("split", [3, 1], {1: "C", 2: "A", 3: "B"}),
        ("join", None, {1: "B", 3: "A"}),
        ("lose", None, {2: "A", 3: "A"}),
        ("lose", [2], {1: "A", 3: "A"}),
    ],
)
def test_tokens_are_dealt_lowest_first_unless_named(sorter, transition, replicas, expected):
    sorter.publish(f"sorter.{transition}", "x", replicas=replicas)
    assert places(sorter) == expected


def test_the_named_replica_is_dropped_and_its_number_never_returns(ad):
    written(ad, "1")
    ad.publish("storage.replicate", "1")
    with pytest.raises(InvalidInput, match="names 2 tokens on Written, and this transition takes 1"):
        ad.publish("storage.drop", "1", replicas=[1, 2])
    with pytest.raises(NotEnabled, match="replica 7"):
        ad.publish("storage.drop", "1", replicas=[7])
    ad.publish("storage.drop", "1", replicas=[1])
    ad.publish("storage.replicate", "1")
    assert [token.replica for token in ad.item("storage", "1").tokens] == [2, 3]


def test_a_dealer_chooses_on_the_marking_that_it_saw(service, sorter):
    sorter.publish("sorter.hold", "x", dealer=lambda tokens: [tokens[-1]])
    assert places(sorter) == {1: "A", 2: "A", 3: "Held"}

    def slow_dealer(tokens):
        service.connect().publish("sorter.lose", "x", replicas=[2])
        return [1]

    with pytest.raises(Stale, match="since the dealer chose"):
        sorter.publish("sorter.lose", "x", dealer=slow_dealer)
    assert places(sorter) == {1: "A", 3: "Held"}


def test_a_typed_transition_is_judged_before_the_commands_own_tags_and_facts(sorter):
    with pytest.raises(NotEnabled, match="facts.size is missing"):
        sorter.publish("sorter.pick", "x", tags=["good"], facts={"size": 1})
    sorter.annotate("sorter", "x", tags=["good"], replicas=[2], facts={"size": 1})
    sorter.publish("sorter.pick", "x")
    assert places(sorter) == {1: "A", 2: "B", 3: "A"}


def test_read_arcs_need_a_token_and_inhibitor_arcs_its_absence(sorter):
    assert {"go", "follow"} & set(sorter.enabled("sorter", "x")) == {"go"}
    sorter.publish("sorter.hold", "x")
    with pytest.raises(NotEnabled, match="inhibited while Held is marked"):
        sorter.publish("sorter.go", "x")
    sorter.annotate("sorter", "x", tags=["good"], facts={"size": 1})
    sorter.publish("sorter.pick", "x")
    sorter.publish("sorter.follow", "x")
    assert places(sorter) == {1: "Held", 2: "B", 3: "C"}


def test_one_token_on_terminated_freezes_the_item(sorter):
    sorter.publish("sorter.end", "x")
    assert places(sorter) == {1: "Terminated"}
    for attempt in (lambda: sorter.publish("sorter.edit", "x"), lambda: sorter.annotate("sorter", "x", tags=["t"])):
        with pytest.raises(NotEnabled, match="it is terminated"):
            attempt()


def test_dropping_the_last_token_terminates_and_the_id_can_be_created_again(sorter):
    for _ in range(3):
        last = sorter.publish("sorter.lose", "x")
    assert (last.produced, last.tags, places(sorter)) == ((), {"raw"}, {3: "Terminated"})
    assert sorter.create("sorter", "x").version == 2
    assert places(sorter) == {4: "Created"}


def test_a_new_version_keeps_tags_and_carried_facts_only(sorter):
    sorter.annotate("sorter", "x", facts={"path": "/x", "checksum": "a"})
    event = sorter.publish("sorter.edit", "x", facts={"size": 9})
    assert (event.version, event.tags, event.facts, places(sorter)) == (2, {"raw"}, {"path": "/x", "size": 9}, {1: "A"})
    past = sorter.item("sorter", "x", version=1)
    assert (past.superseded, past.marking, past.facts) == (True, {}, {"path": "/x", "checksum": "a"})
    with pytest.raises(Stale, match="is at version 2, and if_version is 1"):
        sorter.publish("sorter.hold", "x", if_version=1)
    with pytest.raises(UnknownItem, match="its newest is 2"):
        sorter.item("sorter", "x", version=3)


@pytest.mark.parametrize("checksum", ["b", None])
def test_an_identity_fact_changes_only_with_the_version(sorter, checksum):
    sorter.annotate("sorter", "x", facts={"checksum": "a"})
    sorter.annotate("sorter", "x", facts={"checksum": "a"})
    with pytest.raises(Stale, match="These transitions begin one: edit"):
        sorter.publish("sorter.hold", "x", facts={"checksum": checksum})
    with pytest.raises(Stale):
        sorter.create("sorter", "x", facts={"checksum": checksum}, exist_ok=True)
    assert sorter.publish("sorter.edit", "x", facts={"checksum": "b"}).facts == {"checksum": "b"}

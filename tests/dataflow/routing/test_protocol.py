"""Properties of a reconfiguration, over seeded interleavings of its messages."""

from collections import Counter, defaultdict
from datetime import UTC, datetime

import pytest

from activedata import InvalidInput
from activedata.dataflow.routing import Coordinator, decode, member, packing
from activedata.dataflow.routing.messages import START, Stage, Status, Term
from tests.dataflow.routing.network import COORDINATOR, KEYED, LABELS, OPERATORS, TASKS, Network

SEEDS = range(12)


@pytest.fixture(autouse=True)
def small_parcels(monkeypatch):
    monkeypatch.setattr(member, "PARCEL_BYTES", 20)


def reconfigure(network, times=4, **chances):
    goal = network.transitions().count("settle") + times
    network.run_until(lambda: network.transitions().count("settle") >= goal, **chances)


def processed(network, name):
    return {label: sorted(number for number, _ in state) for label, state in network.states(name).items()}


def by_one_process(tuples, name):
    states = defaultdict(list)
    for each in tuples:
        states[each[name]].append(each["number"])
    return states


def assert_exact(network):
    network.settle()
    assert network.rejected == []
    for name in KEYED:
        assert processed(network, name) == by_one_process(network.sent, name)


def assert_accounted_for(network):
    """Each tuple was processed once by an operator, or was failed there or before."""
    network.settle()
    failed = set()
    for name in TASKS:
        failed |= {each["number"] for task, each in network.rejected if OPERATORS[task] == name}
        if name in KEYED:
            rest = [each for each in network.sent if each["number"] not in failed]
            assert processed(network, name) == by_one_process(rest, name)


@pytest.mark.parametrize("loss", [0, 0.3])
def test_each_key_ends_with_the_tuples_that_one_process_would_give_it(loss):
    held = 0
    for seed in SEEDS:
        reconfigure(network := Network(seed, loss=loss))
        assert_exact(network)
        held += network.most_held
    assert held > len(SEEDS)


def test_one_senders_tuples_for_a_key_keep_their_order():
    for seed in SEEDS:
        reconfigure(network := Network(seed, loss=0.2), rate=0.3)
        network.settle()
        for state in network.states("a").values():
            for entry in TASKS["entry"]:
                numbers = [number for number, sender in state if sender == entry]
                assert numbers == sorted(numbers)


def test_a_coordinator_may_die_at_any_step_and_nothing_is_lost():
    resumed = 0
    for seed in SEEDS:
        reconfigure(network := Network(seed, loss=0.15), crashes=0.003, mortal=[COORDINATOR])
        assert_exact(network)
        resumed += network.transitions().count("resume")
    assert resumed > 5


def test_two_coordinators_that_outbid_the_same_term_get_different_ones():
    status = Status(Term(3, 99), 1, "host", START, ready=True)
    [first], [second] = (Coordinator([2], keyed={}, birth=birth).receive(2, status) for birth in (7, 8))
    assert status.term < first.message.term < second.message.term


def test_a_task_that_only_routes_may_die_and_no_state_is_lost():
    for seed in SEEDS:
        reconfigure(network := Network(seed, loss=0.15), crashes=0.004, mortal=TASKS["entry"])
        assert_accounted_for(network)
        assert {OPERATORS[task] for task, _ in network.rejected} <= {"entry"}


def test_after_any_deaths_nothing_is_counted_twice_and_the_stream_is_exact_again():
    for seed in SEEDS:
        reconfigure(network := Network(seed, loss=0.15), 3, crashes=0.006, mortal=[COORDINATOR, *OPERATORS])
        network.settle()
        first, network.rejected, network.is_planning = len(network.sent), [], True
        reconfigure(network, 2)
        network.settle()
        assert network.rejected == []
        for name in KEYED:
            states = processed(network, name)
            assert max(Counter(number for state in states.values() for number in state).values()) == 1
            later = {label: kept for label, state in states.items() if (kept := [n for n in state if n >= first])}
            assert later == by_one_process(network.sent[first:], name)


def test_a_dead_task_takes_only_the_state_of_its_own_keys():
    network = Network(1)
    reconfigure(network, 2)
    network.settle()
    task = max(TASKS["a"], key=lambda each: len(network.members[each].states))
    others = {label: state for label, state in network.states("a").items() if label not in network.members[task].states}
    network.restart(task)
    network.is_planning = True
    reconfigure(network, 2, rate=0)
    network.settle()
    assert network.states("a") == others


@pytest.mark.parametrize("others", [[], [COORDINATOR]])
@pytest.mark.parametrize("stage", [Stage.SWITCH, Stage.DONE])
def test_a_death_is_reported_with_what_it_cost(stage, others):
    reconfigure(network := Network(1), 1)
    if stage is Stage.SWITCH:
        network.run_until(lambda: all(each.position.stage is Stage.PREPARE for each in network.members.values()))
    network.run_until(lambda: any(each.position.stage is stage for each in network.members.values()))
    for task in 5, *others:
        network.restart(task)
    network.settle()
    [facts] = [step.facts for step in network.steps if step.transition == "annotate"]
    assert facts["died"] == [5] and ("handing over" in facts["trouble"]) == (stage is Stage.SWITCH)


def test_on_channels_that_reorder_a_late_tuple_is_failed_and_never_meets_the_wrong_state():
    rejected = 0
    for seed in SEEDS:
        reconfigure(network := Network(seed, ordered=False), 3, rate=0.25)
        assert_accounted_for(network)
        rejected += len(network.rejected)
    assert rejected


def test_a_task_fails_the_tuples_that_it_has_no_room_to_hold():
    reconfigure(network := Network(3, loss=0.3, most_held=2), rate=0.25)
    assert_accounted_for(network)
    assert network.most_held == 2 and network.rejected


@pytest.mark.parametrize(("stage", "transition"), [(Stage.DONE, "stall"), (Stage.SWITCH, "jam")])
def test_state_that_cannot_move_stays_where_it_is_and_is_reported(stage, transition):
    broken = False
    network = Network(5, pack=lambda state: packing.pack(object() if broken else state))
    network.run_until(lambda: len(network.sent) > 60 and network.coordinator.position.stage is stage)
    broken = True
    network.run_until(lambda: transition in network.transitions())
    position, sent = network.coordinator.position, len(network.sent)
    network.run_until(lambda: len(network.sent) > sent + 50)
    assert network.coordinator.position == position
    assert "cannot move" in network.steps[-1].facts["trouble"]
    if transition == "stall":
        assert not any(network.waiting.values())
    broken = False
    assert_exact(network)


def test_no_tuple_is_counted_in_two_periods_when_surveys_are_repeated():
    reconfigure(network := Network(7, loss=0.3))
    network.settle()
    periods = network.transitions().count("plan")
    network.run_until(lambda: network.transitions().count("plan") > periods + 1, rate=0)
    assert sum(step.facts["tuples"] for step in network.steps if step.transition == "plan") == 2 * len(network.sent)


def test_the_steps_are_a_firing_sequence_of_the_model(service, ad):
    reconfigure(network := Network(2, loss=0.1), 6, crashes=0.003, mortal=[COORDINATOR])
    network.settle()
    for number, step in enumerate(network.steps):
        for _ in range(2):
            step.publish(ad, "flights", f"step/{number}", datetime.now(UTC))
    assert {"start", "resume", "collect", "plan", "prepare", "switch", "settle"} <= set(network.transitions())
    fired = [event.transition.removeprefix("routing.") for event in ad.follow("routing.*", since=0, timeout=0)]
    assert fired == ["create", *network.transitions()]
    service.advance(1)
    ad.prune(older_than=0)
    kept = [event.transition.removeprefix("routing.") for event in ad.follow("routing.*", since=0, timeout=0)]
    assert kept == fired[-1 - fired[::-1].index("collect") :]


def test_a_task_cannot_route_before_it_has_tables():
    with pytest.raises(InvalidInput, match="no routing tables"):
        Network(0).members[2].route("a", LABELS[0])


@pytest.mark.parametrize("text", ["", "[]", '{"type": "Marker"}', '{"type": "Other"}', None])
def test_what_is_no_message_is_refused(text):
    with pytest.raises(InvalidInput, match="not a routing message"):
        decode(text)

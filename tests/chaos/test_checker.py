"""The checker can fail: each kind of damage to a true history moves its own count, and no other."""

import itertools

import attrs
import pytest

from activedata.testing import TemporaryService
from tests.chaos.checker import check
from tests.chaos.journals import (
    SUBSCRIPTION,
    Acknowledgements,
    Attempts,
    Fate,
    Sightings,
    is_echoed,
    item_of,
    prepare,
    step,
)
from tests.faults.tally import Tally

WRITER = 1
CLEAN = Tally()


class History:
    """A real store, with journals that a test writes as truly or as falsely as it likes."""

    def __init__(self, ad, folder):
        self.ad, self.folder = ad, folder
        self.attempts, self.acknowledgements = Attempts(folder, WRITER), Acknowledgements(folder, WRITER)
        self._clock = itertools.count()
        prepare(ad)

    def send(self, *numbers, fate=Fate.ACKNOWLEDGED):
        self.attempts.note(Fate.ATTEMPTED, numbers)
        events = [step(self.ad.publish, WRITER, number) for number in numbers]
        if fate == Fate.ACKNOWLEDGED:
            self.acknowledgements.add(*((event.facts["n"], event.seq) for event in events))
        else:
            self.attempts.note(fate, numbers)
        return events

    def see(self, *events, worker=2, redriven=False):
        for event in events:
            Sightings(self.folder, worker).add((next(self._clock), event.seq, WRITER, event.facts["n"], redriven))

    def handle(self, echoes=lambda event: int(is_echoed(event.facts["n"]))):
        @self.ad.on("run.step", name=SUBSCRIPTION)
        def handler(event):
            for _ in range(echoes(event)):
                self.ad.publish("run.echo", event.id, facts={"echoed": event.seq, "redriven": False})
            self.see(event)

        self.ad.drain()

    def log(self):
        return list(self.ad.follow(since=0, timeout=0))

    def verdict(self, log=None):
        return check(self.folder, log or self.log())

    def tallies(self, log=None):
        verdict = self.verdict(log)
        tallies = {"log": verdict.log, "handlers": verdict.handlers, "echoes": verdict.echoes}
        found = {where: tally for where, tally in tallies.items() if tally != CLEAN}
        assert verdict.clean == (not found) == (not verdict.examples)
        return found


@pytest.fixture
def history(tmp_path):
    with TemporaryService() as service:
        yield History(service.client, tmp_path)


def test_a_true_history_is_clean(history):
    history.send(*range(10))
    history.send(10, fate=Fate.UNKNOWN)
    history.attempts.note(Fate.UNKNOWN, [11])
    history.attempts.note(Fate.DENIED, [12])
    history.send(13, fate=Fate.SPOOLED)
    history.attempts.note(Fate.ATTEMPTED, [14])
    history.handle()

    verdict = history.verdict()
    assert history.tallies() == {}
    assert (verdict.transitions, verdict.unknown_applied, verdict.redeliveries) == (14, 1, 0)
    assert verdict.fates == {Fate.ACKNOWLEDGED: 10, Fate.UNKNOWN: 2, Fate.DENIED: 1, Fate.SPOOLED: 1, Fate.ATTEMPTED: 1}


def test_an_acknowledged_step_that_is_not_in_the_log_is_lost(history):
    kept, dropped = history.send(4, 5)
    history.see(kept)
    assert history.tallies([event for event in history.log() if event.seq != dropped.seq]) == {"log": Tally(lost=1)}


def test_a_step_that_is_not_where_its_acknowledgement_said_is_lost(history):
    [event] = history.send(4, fate=Fate.ATTEMPTED)
    history.acknowledgements.add((4, event.seq + 1))
    history.handle()
    assert history.verdict().examples == (f"log, lost: step 1/4, acknowledged as event {event.seq + 1}",)


def test_a_spooled_step_that_never_arrives_is_lost(history):
    history.attempts.note(Fate.SPOOLED, [0, 1])
    assert history.tallies() == {"log": Tally(lost=2)}


def test_a_gap_in_what_a_killed_publisher_submitted_is_lost(history):
    history.attempts.note(Fate.ATTEMPTED, [4, 5, 6])
    history.send(5, fate=Fate.ATTEMPTED)
    history.handle()
    assert history.tallies() == {"log": Tally(lost=1)}


@pytest.mark.parametrize("fate", [Fate.ACKNOWLEDGED, Fate.UNKNOWN])
def test_a_step_that_fired_twice_is_doubled(history, fate):
    history.send(4, 4, fate=fate)
    history.handle()
    assert history.tallies() == {"log": Tally(doubled=1), "handlers": Tally(doubled=1)}


def test_a_step_that_raised_unavailable_and_fired_is_invented(history):
    history.send(4, fate=Fate.DENIED)
    history.handle()
    assert history.tallies() == {"log": Tally(invented=1)}


def test_events_that_nobody_asked_for_are_invented(history):
    history.attempts.note(Fate.ATTEMPTED, [4])
    step(history.ad.publish, WRITER, 5)
    step(history.ad.publish, 99, 0)
    history.ad.publish("run.step", str(item_of(WRITER, 4) + 1), facts={"writer": WRITER, "n": 4})
    history.ad.publish("run.finish", "0")
    assert history.tallies() == {"log": Tally(invented=4)}


def test_a_step_that_overtook_another_is_out_of_order(history):
    history.send(4, 20, 5)
    history.handle()
    assert history.tallies() == {"log": Tally(out_of_order=1)}


def test_an_event_that_no_handler_saw_is_lost(history):
    first, _, third = history.send(4, 5, 6)
    history.see(first, third)
    assert history.tallies() == {"handlers": Tally(lost=1)}


def test_an_event_that_a_handler_saw_and_the_log_lacks_is_invented(history):
    [event] = history.send(4)
    history.see(event, attrs.evolve(event, seq=event.seq + 1), attrs.evolve(event, facts={"n": 5}))
    assert history.tallies() == {"handlers": Tally(invented=2)}


def test_an_items_events_handled_backwards_by_two_workers_are_out_of_order(history):
    first, second, of_another_item = history.send(4, 5, 8)
    history.see(of_another_item, second, worker=3)
    history.see(first, worker=2)
    assert history.tallies() == {"handlers": Tally(out_of_order=1)}


def test_redeliveries_and_redriven_events_are_no_faults(history):
    first, second, third = history.send(4, 5, 6)
    history.see(second, third, worker=2)
    history.see(second, third, worker=3)
    history.see(first, redriven=True)
    assert history.tallies() == {}
    assert history.verdict().redeliveries == 2


@pytest.mark.parametrize(
    ("number", "echoes", "tally"), [(0, 0, Tally(lost=1)), (0, 2, Tally(doubled=1)), (4, 1, Tally(invented=1))]
)
def test_a_handler_that_publishes_too_little_or_too_much_is_found(history, number, echoes, tally):
    history.send(number)
    history.handle(lambda _: echoes)
    assert history.tallies() == {"echoes": tally}


def test_echoes_that_changed_places_are_out_of_order(history):
    history.send(0, 1)
    history.handle()
    *others, first, second = history.log()
    swapped = [attrs.evolve(second, seq=first.seq), attrs.evolve(first, seq=second.seq)]
    assert history.tallies(others + swapped) == {"echoes": Tally(out_of_order=1)}


def test_a_row_that_a_kill_tore_is_left_out(history):
    history.attempts.note(Fate.ATTEMPTED, [0, 1])
    history.attempts.path.write_bytes(history.attempts.path.read_bytes()[:-3])
    assert list(history.attempts) == [(0, Fate.ATTEMPTED)]

"""Each subscriber gets exactly what its guard matches, in order for each item, whatever its handler does."""

import threading
from collections import Counter, defaultdict

import pytest
from hypothesis import note
from hypothesis.stateful import precondition, rule, run_state_machine_as_test

from activedata import UnknownItem
from tests.properties import nets
from tests.properties.hunting import assert_reached, effort
from tests.properties.machine import RANDOM, NetMachine, as_happening
from tests.properties.truth import holds

NOTICES = ["annotate", "link", "unlink", "overdue", "refused"]
PATTERNS = ["disk.*", "tape.*", "disk.*", "tape.*", "disk.create", "*.t1", *(f"*.{name}" for name in NOTICES)]


class Subscriber:
    """A subscription, and a handler that fails a set number of times on each event."""

    def __init__(self, rng, name, start):
        self.name, self.start = name, start
        self.patterns = sorted(set(nets.some(rng, PATTERNS, 1, 4)))
        self.tags = nets.some(rng, nets.TAGS, 1, 1) if rng.random() < 0.3 else []
        self.where = rng.choice(nets.GUARDS) if rng.random() < 0.4 else None
        self.retries = rng.randrange(3)
        self.failures = [rng.choice([0, 0, 0, 1, 2, 4]) for _ in range(7)]
        self.calls, self.tries, self.allowed = [], Counter(), defaultdict(lambda: self.retries + 1)
        self.running, self.overlaps, self.lock = set(), [], threading.Lock()

    def attach(self, client, since):
        options = {"tags": self.tags, "where": self.where, "retries": self.retries, "backoff": 0.001}
        client.on(self.patterns, name=self.name, since=since, **options)(self.handle)

    def handle(self, event):
        with self.lock:
            self.overlaps += {(event.model, event.id)} & self.running
            self.running.add((event.model, event.id))
            self.calls.append(event)
            self.tries[event.seq] += 1
        threading.Event().wait(0.0001)  # lets another client's worker in, if the service wrongly allows that
        self.running.discard((event.model, event.id))
        if self.tries[event.seq] <= self.failures_on(event.seq):
            raise RuntimeError("not yet")

    def failures_on(self, seq):
        return self.failures[seq % len(self.failures)]

    def wants(self, happening):
        model, id, _ = happening.ref
        names = [happening.name] if happening.name in NOTICES else [happening.name, "*"]
        return (
            any(f"{owner}.{name}" in self.patterns for owner in (model, "*") for name in names)
            and happening.tags.issuperset(self.tags)
            and (self.where is None or holds(self.where, happening.tags, happening.facts, id))
        )


class DeliveryMachine(NetMachine):
    reached = Counter()

    def __init__(self):
        super().__init__()
        self.subscribers = []

    @precondition(lambda self: len(self.subscribers) < 3)
    @rule(rng=RANDOM)
    def subscribe(self, rng):
        start = rng.choice([0, len(self.seqs), rng.randint(0, len(self.seqs))])
        subscriber = Subscriber(rng, f"s{len(self.subscribers)}", start)
        kept = {event.seq for event in self.clients[0].follow(since=0, timeout=0)}
        subscriber.missed = {position for position in self.world.pruned if self.seqs[position] not in kept}
        note(f"{subscriber.name}: {subscriber.patterns} {subscriber.tags} {subscriber.where}, from {start}")
        for client in self.clients:
            subscriber.attach(client, None if start == len(self.seqs) else [0, *self.seqs][start])
        self.subscribers.append(subscriber)

    @rule(rng=RANDOM)
    def start_or_stop_a_client(self, rng):
        client = rng.choice(self.clients)
        rng.choice([client.start, client.start, client.stop])()

    @rule(rng=RANDOM)
    def reconnect(self, rng):
        super().reconnect(rng)
        for subscriber in self.subscribers:
            subscriber.attach(self.clients[-1], None)

    @rule(rng=RANDOM)
    def drain_and_redrive(self, rng):
        self.check_deliveries(rng.choice(self.clients))
        letters = rng.choice(self.clients).dead_letters()
        for letter in rng.sample(letters, min(len(letters), 3)):
            [subscriber] = [each for each in self.subscribers if each.name == letter.subscription]
            subscriber.allowed[letter.event.seq] += subscriber.retries + 1
            assert rng.choice(self.clients).redrive(subscriber.name, seqs=[letter.event.seq]) == 1
            self.reached["redriven"] += 1

    def is_pruned(self, cycle):
        """Subscriptions may hold retention back. One that it overtook would miss events, which is checked later."""
        try:
            return not self.clients[0].history(*cycle[0][:2], version=cycle[0][2])
        except UnknownItem:
            return True

    def check_deliveries(self, client):
        self.intact = False
        client.drain(timeout=60)
        for subscriber in self.subscribers:
            log = enumerate(zip(self.seqs, self.world.log, strict=True))
            owed = {
                seq: happening
                for position, (seq, happening) in log
                if position >= subscriber.start and position not in subscriber.missed and subscriber.wants(happening)
            }
            assert {event.seq: as_happening(event) for event in subscriber.calls} == owed
            assert subscriber.tries == {
                seq: min(subscriber.failures_on(seq) + 1, subscriber.allowed[seq]) for seq in owed
            }
            assert [letter.event.seq for letter in client.dead_letters(subscriber.name)] == [
                seq for seq in owed if subscriber.failures_on(seq) >= subscriber.allowed[seq]
            ]
            self.check_order(subscriber)
            self.reached.update(delivered=len(owed), retried=len(subscriber.calls) - len(owed))
        self.intact = True

    def check_order(self, subscriber):
        assert subscriber.overlaps == []
        latest, tries = Counter(), Counter()
        for event in subscriber.calls:
            rounds, attempt = divmod(tries[event.seq], subscriber.retries + 1)
            assert (event.redriven, event.attempt) == (rounds > 0, attempt + 1)
            tries[event.seq] += 1
            if not event.redriven:
                assert event.seq >= latest[event.model, event.id]
                latest[event.model, event.id] = event.seq

    def final_check(self):
        if self.intact:
            self.check_deliveries(self.clients[0])
        super().final_check()


def test_a_few_subscribers_get_exactly_what_they_match():
    run_state_machine_as_test(DeliveryMachine, settings=effort(6))


@pytest.mark.slow
def test_many_subscribers_get_exactly_what_they_match():
    run_state_machine_as_test(DeliveryMachine, settings=effort(20, steps=40))
    assert_reached(DeliveryMachine.reached, ["delivered", "retried", "redriven", "pruned"])

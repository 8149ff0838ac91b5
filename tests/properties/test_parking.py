"""Parked commands fire oldest first, as soon as they can and never out of turn, in whatever order they arrive."""

import contextlib
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, note
from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule, run_state_machine_as_test

from activedata import Model, Refused, Transition
from activedata.testing import TemporaryService
from tests.properties import nets
from tests.properties.hunting import assert_reached, effort
from tests.properties.machine import RANDOM, SIZES, StoreMachine, as_happening
from tests.properties.reference import RefusalError, World

MORNING = datetime(2020, 1, 1, 9, tzinfo=UTC)
STAGES = ["Created", "Queued", "Running", "Done", "Terminated"]
JOB = Model("job", STAGES, [Transition(f"step{n}", STAGES[n], STAGES[n + 1]) for n in range(4)])


@effort(25)
@given(st.permutations([(id, step) for id in "ab" for step in range(-1, 4)]), st.booleans())
def test_reports_that_arrive_in_any_order_leave_the_true_history(arrivals, timed):
    with TemporaryService(JOB) as service:
        clients, receipts = [service.client, service.connect()], []
        for turn, (id, step) in enumerate(arrivals):
            client, at = clients[turn % 2], MORNING + timedelta(minutes=step) if timed else None
            if step < 0:
                client.create("job", id, at=at)
            else:
                receipts.append(client.submit(f"job.step{step}", id, at=at, park="1h"))
                client.flush()
        assert sorted(receipt.result(0).transition for receipt in receipts) == [f"job.step{n // 2}" for n in range(8)]
        for id in "ab":
            history = [event.transition for event in service.client.history("job", id)]
            assert history == ["job.create", "job.step0", "job.step1", "job.step2", "job.step3"]
        assert (service.client.status().parked, service.client.verify().problems) == (0, ())


class ParkingMachine(StoreMachine):
    """The reference tries every parked command after every event, where the service must know which to try."""

    reached = Counter()

    @initialize(rng=RANDOM, tail=SIZES, cache=SIZES)
    def begin(self, rng, tail, cache):
        models = nets.random_models(rng)
        note(repr(models))
        self.open_store(models, tail, cache)
        self.world, self.waiting, self.receipts, self.fired, self.last_fired = World(models), [], [], {}, {}
        self.minute = 0

    @rule(rng=RANDOM)
    def send(self, rng):
        for _ in range(4):
            verb, arguments, options = nets.random_command(rng, self.world)
            options = {name: value for name, value in options.items() if name not in ("key", "if_version")}
            client, self.minute = rng.choice(self.clients), self.minute + 1
            if verb == "publish" and rng.random() < 0.6:
                model = arguments[0].split(".")[0]
                step = rng.choice(self.world.models[model].transitions)
                arguments = f"{model}.{step.name}", rng.choice(nets.IDS)
                options = {"new_id": rng.choice(nets.IDS), "overwrite": True} if step.starts else {}
                if not self.world.asks_permission(arguments[0]):
                    self.park(client, arguments, options, self.minute + rng.randint(-3, 30))
                    continue
            note(repr((verb, arguments, options)))
            with contextlib.suppress(Refused):
                getattr(client, verb)(*arguments, **options, at=MORNING + timedelta(minutes=self.minute))
            with contextlib.suppress(RefusalError):
                self.apply(verb, arguments, options, self.minute)
                self.wake()
        self.compare(rng.choice(self.clients))

    def park(self, client, arguments, options, minute):
        note(f"park {arguments} {options} at {minute}")
        self.receipts.append(client.submit(*arguments, **options, park="1h", at=MORNING + timedelta(minutes=minute)))
        client.flush()
        item = self.world.newest(arguments[0].split(".")[0], arguments[1])
        command = minute, len(self.receipts) - 1, arguments, options | {"if_version": item.ref[2] if item else 1}
        if self.attempt(*command):
            self.wake()
        else:
            self.waiting.append(command)

    def apply(self, verb, arguments, options, minute):
        position = self.world.apply(verb, arguments, options)
        for happening in self.world.log[position:]:
            if verb == "publish" and happening.name != "create":
                self.last_fired[happening.ref] = max(minute, self.last_fired.get(happening.ref, minute))
        return self.world.log[position]

    def attempt(self, minute, number, arguments, options):
        """Whether the command is done with, by firing or by being refused."""
        item = self.world.newest(arguments[0].split(".")[0], arguments[1])
        if item is None:
            return False
        if minute < self.last_fired.get(item.ref, minute):
            self.reached["overtaken"] += 1
            return True
        try:
            self.fired[number] = self.apply("publish", arguments, options, minute)
        except RefusalError as error:
            self.reached["outlived its version"] += error.args == ("Stale",)
            return error.args != ("NotEnabled",) or not self.world.versions[item.ref].live
        return True

    def wake(self):
        while command := next((each for each in sorted(self.waiting) if self.attempt(*each)), None):
            self.reached["woken"] += command[1] in self.fired
            self.waiting.remove(command)

    def compare(self, client):
        events = [event for event in client.follow(since=0, timeout=0) if event.refusal is None]
        assert list(map(as_happening, events)) == self.world.log

    def final_check(self):
        self.reached["expired"] += len(self.waiting)
        self.service.advance("2h")
        outcomes = {}
        for number, receipt in enumerate(self.receipts):
            with contextlib.suppress(Refused):
                outcomes[number] = as_happening(receipt.result(0))
        assert outcomes == self.fired
        assert self.clients[0].status().parked == 0
        super().final_check()


@pytest.mark.slow
def test_parked_commands_on_random_nets_fire_when_the_reference_says():
    run_state_machine_as_test(ParkingMachine, settings=effort(25))
    assert_reached(ParkingMachine.reached, ["woken", "overtaken", "outlived its version", "expired"])

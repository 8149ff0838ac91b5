"""A state machine that gives the same commands to the reference and to three clients of one store."""

import contextlib
from collections import Counter
from unittest import mock

import pytest
from hypothesis import note
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from activedata import BatchError, Refused, UnknownItem
from activedata.service import ledger
from activedata.testing import TemporaryService
from tests.properties import nets
from tests.properties.reference import Happening, RefusalError, Token, World
from tests.properties.truth import holds

RANDOM = st.randoms(use_true_random=True)
SIZES = st.sampled_from([1, 1_500, 6_000, 2**24])


def as_tokens(tokens):
    return tuple(Token(token.replica, token.place, token.tags) for token in tokens)


def ref_of(item):
    return item.model, item.id, item.version


def as_happening(event):
    name = event.transition.partition(".")[2]
    return Happening(name, ref_of(event), as_tokens(event.consumed), as_tokens(event.produced), event.facts, event.tags)


class StoreMachine(RuleBasedStateMachine):
    """A store whose memory is so small that saving, eviction and catching up happen all the time."""

    def __init__(self):
        super().__init__()
        self.cleanup = contextlib.ExitStack()
        self.service = None

    def open_store(self, models, tail, cache):
        self.cleanup.enter_context(mock.patch.multiple(ledger, TAIL_BYTES=tail, CACHE_BYTES=cache))
        self.service = self.cleanup.enter_context(TemporaryService(*models))
        self.clients = [self.service.client, self.service.connect("second"), self.service.connect("third")]

    def final_check(self):
        assert self.service.connect().verify().problems == ()

    def teardown(self):
        with self.cleanup:
            if self.service:
                self.final_check()


class NetMachine(StoreMachine):
    reached = Counter()

    @initialize(rng=RANDOM, tail=SIZES, cache=SIZES)
    def begin(self, rng, tail, cache):
        models = nets.random_models(rng)
        note(repr(models))
        self.open_store(models, tail, cache)
        self.world = World(models)
        self.seqs = []
        """The seq of each event in the reference's log."""
        self.intact = True
        self.send_singly(rng)

    @rule(rng=RANDOM)
    def send_singly(self, rng):
        with self.step(rng):
            for _ in range(rng.randint(1, 6)):
                verb, arguments, options = command = nets.random_command(rng, self.world)
                expected = self.predict(command)
                try:
                    result = getattr(rng.choice(self.clients), verb)(*arguments, **options)
                except Refused as error:
                    result = error
                self.compare(rng, [expected], [result])

    @rule(rng=RANDOM, atomic=st.booleans())
    def send_a_batch(self, rng, atomic):
        with self.step(rng):
            before, commands, expected = self.world.snapshot(), [], []
            note(f"a batch, atomic={atomic}:")
            while len(commands) < rng.randint(2, 10):
                commands.append(nets.random_command(rng, self.world))
                expected.append(self.predict(commands[-1]))
                if atomic and isinstance(expected[-1], str):
                    self.reached["atomic batch undone"] += len(commands) > 1
                    self.world.restore(before)
                    self.world.refuse(*commands[-1])
                    expected[:-1] = ["Refused"] * (len(commands) - 1)
                    break
            with contextlib.suppress(BatchError), rng.choice(self.clients).batch(atomic) as batch:
                for verb, arguments, options in commands:
                    getattr(batch, verb)(*arguments, **options)
            self.compare(rng, expected, batch.results)

    @rule(rng=RANDOM)
    def let_time_pass(self, rng):
        with self.step(rng):
            self.service.clock.advance(nets.STEP)
            self.world.advance(nets.STEP)
            rng.choice(self.clients).tick()
            self.compare(rng, [], [])

    @rule(rng=RANDOM, steps=st.integers(0, 1))
    def prune(self, rng, steps):
        self.let_time_pass(rng)
        with self.step(rng):
            age = (steps + 0.5) * nets.STEP
            rng.choice(self.clients).prune(age)
            for cycle in self.world.prunable(age):
                if self.is_pruned(cycle):
                    self.reached["pruned"] += 1
                    self.world.forget(cycle)
            for position, happening in enumerate(self.world.log):
                if not happening.ref[2] and happening.time < self.world.now - age:
                    self.world.pruned.add(position)

    @rule(rng=RANDOM)
    def reconnect(self, rng):
        with self.step(rng):
            self.clients.pop(rng.randrange(3)).close()
            self.clients.append(self.service.connect())

    def is_pruned(self, cycle):
        """Without subscriptions nothing holds retention back."""
        return True

    @contextlib.contextmanager
    def step(self, rng):
        """Afterwards only one client is questioned, so that the others fall behind."""
        self.intact = False
        yield
        client = rng.choice(self.clients)
        self.check_versions(client, rng.sample(list(self.world.versions), min(4, len(self.world.versions))))
        self.check_search(client, rng)
        self.intact = True

    def predict(self, command):
        """The position of the command's event in the log, or the name of its error."""
        note(repr(command))
        length = len(self.world.log)
        try:
            position = self.world.apply(*command)
        except RefusalError as error:
            self.reached[error.args[0]] += 1
            self.world.refuse(*command)
            return error.args[0]
        self.reached["repeat" if position < length else command[0]] += 1
        if command[0] == "publish" and position == length:
            step = self.world.step(command[1][0])
            features = ("requires", "unless", "members", "where", "changes", "starts", "carries", "alternatives")
            self.reached.update(feature for feature in features if getattr(step, feature))
            self.reached["ends"] += len(self.world.log) - length > 1 + bool(step.starts)
            self.reached["weights"] += len(self.world.log[position].consumed) > 1
            self.reached["replicas"] += "replicas" in command[2]
        return position

    def compare(self, rng, expected, results):
        assert [type(r).__name__ if isinstance(r, Refused) else "done" for r in results] == [
            outcome if isinstance(outcome, str) else "done" for outcome in expected
        ], list(results)
        log, known = self.world.log, len(self.seqs)
        stream = rng.choice(self.clients).follow(since=self.seqs[-1] if known else 0, timeout=0)
        events = [event for event in stream if event.model != "alarm"]
        happened = list(map(as_happening, events))
        if log[known:] and log[known].name == "overdue":  # tokens that are late together are noticed in any order
            self.reached["overdue"] += 1
            log[known:] = sorted(log[known:], key=happened.index)
        assert happened == log[known:]
        self.seqs += [event.seq for event in events]
        for position, result in zip(expected, results, strict=True):
            if not isinstance(position, str):
                assert (result.seq, as_happening(result)) == (self.seqs[position], log[position])

    def check_versions(self, client, refs):
        world = self.world
        for ref in refs:
            version, (model, id, number) = world.versions[ref], ref
            if version.forgotten:
                with pytest.raises(UnknownItem):
                    client.item(model, id, version=number)
                continue
            cycle = world.lifecycle(ref)
            items = client.lifecycle(model, id, version=number).items
            assert [(ref_of(item), list(as_tokens(item.tokens)), item.facts, set(item.part_of)) for item in items] == [
                (each.ref, each.tokens, each.facts, each.parents) for each in cycle
            ]
            inside = {each.ref for each in cycle}
            assert [event.seq for event in client.history(model, id, version=number)] == [
                seq for n, seq in enumerate(self.seqs) if world.log[n].ref in inside and n not in world.pruned
            ]
            members = client.members(model, id, version=number)
            assert (members.total, members.marking) == world.members(ref)
            if version.tokens:
                steps = world.models[model].transitions
                assert client.enabled(model, id) == [step.name for step in steps if world.inputs(version, step)]
                assert len({token.replica for token in version.tokens}) == len(version.tokens)

    def check_search(self, client, rng):
        model, live = rng.choice(nets.MODELS), rng.choice([None, True, False])
        place = rng.choice([None, None, "Terminated", *nets.PLACES])
        tags, where = nets.some(rng, nets.TAGS, 0, 1), rng.choice([None, None, *nets.GUARDS[2:]])
        expected = []
        for ref, version in self.world.versions.items():
            tokens = [token for token in version.tokens if place in (None, token.place)]
            have = {tag for token in tokens for tag in token.tags}
            wanted = have.issuperset(tags) and (where is None or holds(where, have, version.facts, ref[1]))
            expected += [ref] if ref[0] == model and tokens and wanted and live in (None, version.live) else []
        found = client.find(model, place=place, tags=tags, where=where, live=live)
        assert list(map(ref_of, found)) == expected, (place, tags, where, live)

    def final_check(self):
        if self.intact:
            super().final_check()
            for client in (self.service.connect(), *self.clients):
                self.check_versions(client, self.world.versions)

"""No permission ever takes the last verified copy of any content.

The machine knows what each file really holds, which the service never does. Files are copied, corrupted on the way,
edited, overwritten and lost, also in the middle of a handler's work, and handlers run late, crash and run again.
"""

import contextlib
import contextvars
import itertools
from collections import Counter
from dataclasses import dataclass

import pytest
from hypothesis import Phase, note, settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule, run_state_machine_as_test

from activedata import Model, Refused, Stale, Transition
from tests.properties.hunting import assert_reached, effort
from tests.properties.machine import RANDOM, SIZES, StoreMachine

PATHS = ["a", "b", "c", "d"]
COPY = Model(
    "copy",
    places=["Verified", "Removing"],
    identity=["expected"],
    transitions=[
        Transition("verify", "Created", "Verified"),
        Transition("send", "Verified", starts="copy", carries=["expected"]),
        Transition("edit", "*", "Created", changes=True),
        Transition("lose", "*", "Terminated"),
        Transition("release", "Verified", "Removing", requires={"copy.Verified": 1}, permission=True),
        Transition("removed", "Removing", "Terminated"),
    ],
)


@dataclass(eq=False)
class File:
    content: int
    verified: bool = False
    released: bool = False


class CopyMachine(StoreMachine):
    model = COPY
    reached = Counter()

    @initialize(rng=RANDOM, tail=SIZES, cache=SIZES)
    def begin(self, rng, tail, cache):
        self.open_store([self.model], tail, cache)
        self.rng, self.files, self.requests, self.harm = rng, {}, [], []
        self.fresh = itertools.count(1)
        self.user, self.verifier, self.reaper = self.clients
        self.verifier.on(["copy.create", "copy.edit"], name="verify", retries=50, backoff=0.001)(self.verify)
        self.reaper.on("copy.verify", name="reap", retries=50, backoff=0.001)(self.reap)
        self.write("a")
        self.verifier.drain(timeout=60)

    @rule(times=st.integers(1, 4), prompt=st.booleans())
    def files_change(self, times, prompt):
        for _ in range(times):
            self.disturb()
        if prompt:
            self.verifier.drain(timeout=60)

    @rule()
    def handlers_catch_up(self):
        self.verifier.drain(timeout=60)
        self.reaper.drain(timeout=60)

    @rule(path=st.sampled_from(PATHS), interrupted=st.booleans())
    def someone_frees_space(self, path, interrupted):
        self.requests.append((path, f"request {len(self.requests)}"))
        with contextlib.suppress(Refused):
            self.release(self.user, *self.requests[-1])
            if not interrupted:
                self.remove(self.user, path)

    @rule()
    def an_old_request_is_retried(self):
        for path, key in self.requests[-3:]:
            with contextlib.suppress(Refused):
                self.release(self.user, path, key)
                self.remove(self.user, path)

    @invariant()
    def no_harm_is_done(self):
        assert self.harm == []

    def write(self, path):
        existed, self.files[path] = path in self.files, File(next(self.fresh))
        facts = {"expected": self.files[path].content}
        if existed:
            self.user.publish("copy.edit", path, facts=facts)
        else:
            self.user.create("copy", path, facts=facts)

    def disturb(self, path=None):
        path = path or self.rng.choice(PATHS)
        sources = [source for source, file in self.files.items() if source != path and file.verified]
        action = self.rng.choice(["write", "lose", *["corrupt copy", "copy", "copy"] * 2 * bool(sources)])
        note(f"{action} {path}")
        if action == "write":
            self.write(path)
        elif action == "lose":
            if self.files.pop(path, None):
                self.user.publish("copy.lose", path)
        else:
            source = self.rng.choice(sources)
            with contextlib.suppress(Refused):
                self.user.publish("copy.send", source, new_id=path, overwrite=True)
                self.reached["overwritten"] += path in self.files
                self.files[path] = File(self.files[source].content if action == "copy" else next(self.fresh))

    def meanwhile(self, path):
        """Someone else acts, outside the handler and often on its very file. The handler may then crash."""
        if self.rng.random() < 0.25:
            contextvars.Context().run(self.disturb, self.rng.choice([path, path, None]))
        if self.rng.random() < 0.1:
            self.reached["crashed"] += 1
            raise RuntimeError("crashed")

    def verify(self, event):
        file = self.files.get(event.id)
        if file and file.content == event.facts["expected"]:
            self.meanwhile(event.id)
            try:
                self.report_verified(event)
            except Refused as error:
                self.reached["late verdict"] += isinstance(error, Stale)
            else:
                file.verified = True
            self.meanwhile(event.id)

    def report_verified(self, event):
        self.verifier.publish("copy.verify", event.id)

    def reap(self, event):
        copies = self.reaper.lifecycle("copy", event.id, version=event.version).items
        path = copies[event.seq % len(copies)].id
        self.meanwhile(path)
        with contextlib.suppress(Refused):
            self.release(self.reaper, path)
            if self.rng.random() < 0.3:
                contextvars.Context().run(self.disturb, self.rng.choice([path, None]))
                contextvars.Context().run(self.verifier.drain, 60)
                raise RuntimeError("crashed with the permission in hand")
            self.remove(self.reaper, path)

    def release(self, client, path, key=None):
        try:
            client.publish("copy.release", path, key=key)
        except Refused as error:
            self.reached["stale repeat" if "was granted" in str(error) else "denied"] += 1
            raise
        file = self.files.get(path)
        self.reached["repeated" if file is None or file.released else "granted"] += 1
        if file and not file.released:
            file.released = True
            if not any(f.content == file.content and f.verified and not f.released for f in self.files.values()):
                self.harm.append(f"{path} was the last verified copy of its content: {self.files}")

    def remove(self, client, path):
        if self.files.pop(path, None):
            client.publish("copy.removed", path)

    def final_check(self):
        super().final_check()
        assert self.user.dead_letters() == []
        assert {item.id for item in self.user.find("copy", live=True)} == set(self.files)


class NoReadArc(CopyMachine):
    model = COPY.extend(transitions=[Transition("release", "Verified", "Removing", permission=True)])


class EditsKeepTheVersion(CopyMachine):
    model = Model("copy", COPY.places, COPY.transitions).extend(transitions=[Transition("edit", "*", "Created")])


class LateVerdictsLand(CopyMachine):
    def report_verified(self, event):
        self.verifier.publish("copy.verify", event.id, if_version=self.verifier.item("copy", event.id).version)


def test_no_permission_takes_the_last_verified_copy():
    run_state_machine_as_test(CopyMachine, settings=effort(10))


@pytest.mark.slow
def test_no_permission_takes_the_last_verified_copy_in_long_histories():
    run_state_machine_as_test(CopyMachine, settings=effort(25, steps=60))
    states = ["granted", "denied", "repeated", "stale repeat", "late verdict", "overwritten", "crashed"]
    assert_reached(CopyMachine.reached, states)


@pytest.mark.parametrize(
    "unsafe",
    [NoReadArc, *(pytest.param(each, marks=pytest.mark.slow) for each in (EditsKeepTheVersion, LateVerdictsLand))],
)
def test_the_machine_finds_the_loss_when_a_safeguard_is_left_out(unsafe):
    unshrunk = settings(effort(100, steps=60), phases=[Phase.generate], report_multiple_bugs=False)
    with pytest.raises(AssertionError, match="was the last verified copy"):
        run_state_machine_as_test(unsafe, settings=unshrunk)

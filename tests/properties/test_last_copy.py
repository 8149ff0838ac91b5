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


class CrashError(Exception):
    pass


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
        self.rng, self.files, self.requests, self.harm, self.story = rng, {}, [], [], []
        self.fresh = itertools.count(1)
        self.user, self.verifier, self.reaper = self.clients
        self.attach(self.verifier, ["copy.create", "copy.edit"], self.verify)
        self.attach(self.reaper, "copy.verify", self.reap)
        self.write("a")
        self.verifier.drain(timeout=60)

    def attach(self, client, pattern, handler):
        @client.on(pattern, name=handler.__name__, retries=50, backoff=0.001)
        def watched(event):
            try:
                handler(event)
            except CrashError:
                raise
            except Exception as error:  # noqa: BLE001 - a retry would hide it
                self.harm.append(repr(error))

    @rule(seed=st.integers(0, 1_000))
    def time_goes_by(self, seed):
        """One rule, because a history that lacks copies, verdicts or requests shows nothing."""
        for _ in range(1 + seed % 3):
            self.disturb()
        if self.rng.random() < 0.7:
            self.verifier.drain(timeout=60)
        self.rng.choice([self.someone_frees_space, self.old_requests_are_retried, self.reaper.drain])()
        note(", ".join(self.story))
        self.story.clear()

    def someone_frees_space(self):
        path = self.rng.choice([path for path, file in self.files.items() if file.verified] or PATHS)
        key = f"request {next(self.fresh)}"
        with contextlib.suppress(Refused):
            self.release(self.user, path, key)
            self.requests.append((path, key))
            if self.rng.random() < 0.5:
                self.remove(self.user, path)

    def old_requests_are_retried(self):
        for path, key in self.requests[-3:]:
            with contextlib.suppress(Refused):
                self.release(self.user, path, key)
                self.remove(self.user, path)

    @invariant()
    def no_harm_is_done(self):
        assert self.harm == []

    @invariant()
    def what_counts_as_verified_truly_is(self):
        for item in self.user.find("copy", place="Verified"):
            file = self.files[item.id]
            assert file.verified and file.content == item.facts["expected"], f"{item.id} passes for verified"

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
        self.story.append(f"{action} {path}")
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
            raise CrashError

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
        path = self.rng.choice([copy.id for copy in copies if copy.live] + [event.id])
        self.meanwhile(path)
        with contextlib.suppress(Refused):
            self.release(self.reaper, path)
            if self.rng.random() < 0.3:
                contextvars.Context().run(self.disturb, self.rng.choice([path, None]))
                contextvars.Context().run(self.verifier.drain, 60)
                raise CrashError("with the permission in hand")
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

    def what_counts_as_verified_truly_is(self):
        """Left out, so that the machine goes on to the loss."""


class LateVerdictsLand(CopyMachine):
    def report_verified(self, event):
        self.verifier.publish("copy.verify", event.id, if_version=self.verifier.item("copy", event.id).version)


def test_no_permission_takes_the_last_verified_copy():
    run_state_machine_as_test(CopyMachine, settings=effort(3, steps=20))


@pytest.mark.slow
def test_no_permission_takes_the_last_verified_copy_in_long_histories():
    run_state_machine_as_test(CopyMachine, settings=effort(10, steps=30))
    states = ["granted", "denied", "repeated", "stale repeat", "late verdict", "overwritten", "crashed"]
    assert_reached(CopyMachine.reached, states)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("unsafe", "finding"),
    [
        (NoReadArc, "was the last verified copy"),
        (EditsKeepTheVersion, "was the last verified copy"),
        (LateVerdictsLand, "passes for verified"),
    ],
)
def test_the_machine_finds_the_danger_when_a_safeguard_is_left_out(unsafe, finding):
    unshrunk = settings(effort(100), phases=[Phase.generate], report_multiple_bugs=False)
    with pytest.raises(AssertionError, match=finding):
        run_state_machine_as_test(unsafe, settings=unshrunk)

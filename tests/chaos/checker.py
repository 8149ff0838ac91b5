"""Compares a log with the journals of a fault run. It streams both, and keeps about 30 bytes for each event.

| | Steps in the log | Steps as handlers saw them | Echoes, which handlers published |
|---|---|---|---|
| lost | Promised, and not at the seq that was told | In the log, and never handled | Missing for a step that has one |
| doubled | There again | Handled under two seqs | There again |
| invented | Never attempted, or denied | Not what the log has at that seq | Of no step that has one |
| out of order | After a later one of its writer | First handled after a later one of its item | Likewise |

A step is promised if it was acknowledged or spooled, or if its writer died without an answer and a later one arrived.
Handling one seq again is a redelivery, which is allowed and counted apart. A redriven event may come late.
"""

import heapq
from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass

from tests.chaos.journals import ITEMS, Acknowledgements, Attempts, Fate, Sightings, is_echoed, item_of
from tests.faults.tally import Tally

_EXAMPLES = 5


@dataclass(frozen=True)
class Verdict:
    log: Tally
    handlers: Tally
    echoes: Tally
    transitions: int
    """Steps and echoes in the log."""
    redeliveries: int
    fates: dict[Fate, int]
    """How many steps their writers last knew as each."""
    unknown_applied: int
    """How many of the steps that raised `OutcomeUnknown` are in the log."""
    examples: tuple[str, ...]
    """The first few of each kind of finding."""

    @property
    def clean(self):
        return self.log == self.handlers == self.echoes == Tally()


class _Writer:
    """Columns with a row for each of a writer's steps."""

    def __init__(self, attempts=(), acknowledgements=()):
        self.fates = bytearray()
        for number, fate in attempts:
            self.fates.extend(bytes(max(number + 1 - len(self.fates), 0)))
            self.fates[number] = fate
        self.told = _zeros(len(self.fates))
        for number, seq in acknowledgements:
            self.fates[number], self.told[number] = Fate.ACKNOWLEDGED, seq
        self.logged = _zeros(len(self.fates))
        self.handled = bytearray(len(self.fates))
        self.latest = -1

    def attempted(self, number):
        return 0 <= number < len(self.fates) and self.fates[number] != 0


class _Checker:
    def __init__(self, folder):
        self._folder = folder
        self._writers = defaultdict(_Writer)
        for attempts in Attempts.all_in(folder):
            self._writers[attempts.number] = _Writer(attempts, Acknowledgements(folder, attempts.number))
        self._steps = array("q")  # by seq: the step that is there, packed, or 0
        self._echoed = set()
        self._latest_echo = Counter()
        self._uncreated = {str(item) for item in range(ITEMS)}
        self._counts = defaultdict(Counter)
        self._examples = []
        self._transitions = self._redeliveries = 0

    def read_log(self, events):
        for event in events:
            if event.seq < len(self._steps):
                self._find("log", "out_of_order", f"event {event.seq} comes after {len(self._steps) - 1}")
            self._steps.extend([0] * (event.seq + 1 - len(self._steps)))
            if event.transition == "run.step":
                self._transitions += 1
                self._step(event, event.facts.get("writer", 0), event.facts.get("n", -1))
            elif event.transition == "run.echo":
                self._transitions += 1
                self._echo(event, event.facts.get("echoed", 0))
            elif event.transition == "run.create" and event.id in self._uncreated:
                self._uncreated.remove(event.id)
            else:
                self._find("log", "invented", f"event {event.seq} is {event.transition} of {event.id}")

    def look_for_promises(self):
        for item in sorted(self._uncreated):
            self._find("log", "lost", f"the creation of item {item}")
        for name, writer in self._writers.items():
            for number, (fate, told, logged) in enumerate(zip(writer.fates, writer.told, writer.logged, strict=True)):
                if fate == Fate.ACKNOWLEDGED and not (logged and self._step_at(told) == (name, number)):
                    self._find("log", "lost", f"step {name}/{number}, acknowledged as event {told}")
                elif not logged and (fate == Fate.SPOOLED or (fate == Fate.ATTEMPTED and number < writer.latest)):
                    self._find("log", "lost", f"step {name}/{number}, {Fate(fate).name.lower()}")

    def read_sightings(self):
        seen, latest = bytearray(len(self._steps)), Counter()
        for _, seq, name, number, redriven in heapq.merge(*Sightings.all_in(self._folder)):
            if self._step_at(seq) != (name, number):
                self._find("handlers", "invented", f"step {name}/{number} as event {seq}")
            elif seen[seq]:
                self._redeliveries += 1
            else:
                seen[seq], item, handled = True, item_of(name, number), self._writers[name].handled
                if handled[number]:
                    self._find("handlers", "doubled", f"step {name}/{number}, again as event {seq}")
                if seq < latest[item] and not redriven:
                    self._find("handlers", "out_of_order", f"event {seq} of item {item} after {latest[item]}")
                handled[number], latest[item] = True, max(seq, latest[item])
        for seq in range(len(self._steps)):
            if step := self._step_at(seq):
                if not seen[seq]:
                    self._find("handlers", "lost", f"event {seq}")
                if is_echoed(step[1]) and seq not in self._echoed:
                    self._find("echoes", "lost", f"that of event {seq}")

    def verdict(self):
        writers = self._writers.values()
        return Verdict(
            *(Tally(**self._counts[where]) for where in ("log", "handlers", "echoes")),
            transitions=self._transitions,
            redeliveries=self._redeliveries,
            fates={fate: sum(writer.fates.count(fate) for writer in writers) for fate in Fate},
            unknown_applied=sum(
                fate == Fate.UNKNOWN and logged > 0
                for writer in writers
                for fate, logged in zip(writer.fates, writer.logged, strict=True)
            ),
            examples=tuple(self._examples),
        )

    def _step(self, event, name, number):
        writer = self._writers[name]
        if not writer.attempted(number) or event.id != str(item_of(name, number)):
            self._find("log", "invented", f"event {event.seq} is step {name}/{number} of item {event.id}")
            return
        self._steps[event.seq] = (name << 32 | number) + 1
        if writer.logged[number]:
            self._find("log", "doubled", f"step {name}/{number} is events {writer.logged[number]} and {event.seq}")
            return
        if writer.fates[number] == Fate.DENIED:
            self._find("log", "invented", f"step {name}/{number} raised Unavailable, and is event {event.seq}")
        if number < writer.latest:
            self._find("log", "out_of_order", f"step {name}/{number}, event {event.seq}, after {writer.latest}")
        writer.logged[number], writer.latest = event.seq, max(number, writer.latest)

    def _echo(self, event, seq):
        step = self._step_at(seq)
        if not (step and is_echoed(step[1]) and event.id == str(item_of(*step)) and event.cause == seq):
            self._find("echoes", "invented", f"event {event.seq} echoes {seq}, and its cause is {event.cause}")
        elif seq in self._echoed:
            self._find("echoes", "doubled", f"event {event.seq} echoes {seq} again")
        else:
            if seq < self._latest_echo[event.id] and not event.facts["redriven"]:
                self._find("echoes", "out_of_order", f"event {event.seq} echoes {seq} after a later one's echo")
            self._echoed.add(seq)
            self._latest_echo[event.id] = max(seq, self._latest_echo[event.id])

    def _step_at(self, seq):
        packed = self._steps[seq] if 0 <= seq < len(self._steps) else 0
        return divmod(packed - 1, 1 << 32) if packed else None

    def _find(self, where, kind, what):
        self._counts[where][kind] += 1
        if self._counts[where][kind] <= _EXAMPLES:
            self._examples.append(f"{where}, {kind.replace('_', ' ')}: {what}")


def check(folder, events):
    """Judges the whole log, given as its events in order, by the journals in the folder."""
    checker = _Checker(folder)
    checker.read_log(events)
    checker.look_for_promises()
    checker.read_sightings()
    return checker.verdict()


def _zeros(length):
    return array("q", bytes(8 * length))

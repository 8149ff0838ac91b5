"""One task's side of the protocol, with the state of its keys. Messages in, instructions out; no clock and no I/O."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple, TypeVar

from activedata.dataflow.routing import packing
from activedata.dataflow.routing.messages import (
    NOWHERE,
    Counts,
    Fetch,
    Flush,
    Marker,
    Message,
    Order,
    Parcel,
    Plan,
    Poll,
    Send,
    Stage,
    Status,
    Survey,
    Term,
)
from activedata.dataflow.routing.sketch import CAPACITY, Tally
from activedata.errors import InvalidInput, quote
from activedata.net.text import storable

T = TypeVar("T")

MOST_HELD = 100_000
"""Tuples that one task holds. Further ones that would have to wait are rejected."""
PARCEL_BYTES = 256 * 2**10
"""A parcel ends with the state that takes it past this size."""

_CHECKED_BYTES = 4 * 2**20  # at a time, so that much state never keeps a task from its tuples
_TROUBLE_LENGTH = 600


class Fate(Enum):
    PROCESS = "process"
    """Process the tuple before giving the member anything else."""
    HELD = "held"
    """It will come back in a `Resume`. Do not acknowledge it."""
    REJECTED = "rejected"
    """Fail it, so that it is replayed."""


class Resume(NamedTuple):
    """An instruction: `admit` these tuples again, in this order, before any that came after them."""

    tuples: list[Any]


Instruction = Send | Resume


class _Immovable(Exception):
    """A state could not be packed or unpacked."""


class Member:
    """`keyed` gives the tasks of each keyed operator, in one order everywhere. `senders` are the tasks that route
    tuples to this one. `birth` must differ each time that the task starts. An operator that is not keyed only routes.
    """

    def __init__(
        self,
        task: int,
        operator: str,
        *,
        keyed: Mapping[str, Sequence[int]],
        senders: Sequence[int],
        coordinator: int,
        server: str,
        birth: int,
        capacity: int = CAPACITY,
        most_held: int = MOST_HELD,
        pack: Callable[[Any], bytes] = packing.pack,
        unpack: Callable[[bytes], Any] = packing.unpack,
    ) -> None:
        self.states: dict[str, Any] = {}
        """By label, the state of each key that is here."""
        self.position = NOWHERE
        self.held = 0
        self._task, self._operator, self._keyed, self._senders = task, operator, keyed, senders
        self._coordinator, self._server, self._birth = coordinator, server, birth
        self._most_held, self._pack, self._unpack = most_held, pack, unpack
        self._peers = keyed.get(operator, ())
        self._term = Term(-1, 0)
        self._trouble: str | None = None
        self._tally = Tally(operator, capacity)
        self._counts: Counts | None = None
        self._held: dict[int, list[Any]] = {}
        """By the task whose word they wait for."""
        self._adopt(Plan())

    def _adopt(self, plan: Plan) -> None:
        self._plan = plan
        moves = plan.old.moves(plan.new, self._operator, len(self._peers)) if self._peers else ()
        self._leaving: dict[str, int] = {}
        """The keys that go, and where to."""
        self._awaited: dict[int, int] = {}
        """The peers whose last parcel has yet to come, and how many states each has sent."""
        for label, old, new in moves:
            if self._peers[old] == self._task:
                self._leaving[label] = self._peers[new]
            elif self._peers[new] == self._task:
                self._awaited[self._peers[old]] = 0
        self._unchecked = list(self._leaving)
        self._unmarked = set(self._senders)
        self._given: dict[int, list[tuple[str, Any]]] | None = None
        """For each peer, the states that it gets. None while the leaving keys are still served here."""
        self._delivered: dict[int, int] = {}
        """The birth of each peer that was sent its last parcel."""
        self._flushes: set[int] = set()
        self._fetches: dict[int, Fetch] = {}

    # Tuples

    def admit(self, label: str | None, item: object) -> Fate:
        """What to do with a tuple that has come for this key. The label is None for a tuple that has no key."""
        if self.position is NOWHERE:
            return self._hold(self._coordinator, item)
        if label is None:
            return Fate.PROCESS
        slots = len(self._peers)
        if self._peers[self._plan.new.slot(self._operator, label, slots)] != self._task:
            if self._given is not None or label not in self._leaving:
                return Fate.REJECTED
        elif self._awaited and (old := self._peers[self._plan.old.slot(self._operator, label, slots)]) in self._awaited:
            return self._hold(old, item)
        self._tally.key(label)
        return Fate.PROCESS

    def route(self, target: str, label: str, cause: str | None = None) -> int:
        """The task of `target` to send this key to. `cause` is the label of the tuple that is being processed."""
        if self.position is NOWHERE:
            raise InvalidInput("A task has no routing tables until it is given its first tuple, so it cannot emit yet.")
        if cause is not None:
            self._tally.pair(cause, target, label)
        tables = self._plan.old if self.position.stage is Stage.PREPARE else self._plan.new
        tasks = self._keyed[target]
        return tasks[tables.slot(target, label, len(tasks))]

    def _hold(self, awaited: int, item: object) -> Fate:
        if self.held >= self._most_held:
            return Fate.REJECTED
        self._held.setdefault(awaited, []).append(item)
        self.held += 1
        return Fate.HELD

    def _release(self, *awaited: int) -> list[Instruction]:
        tuples = [item for task in awaited for item in self._held.pop(task, ())]
        self.held -= len(tuples)
        return [Resume(tuples)] if tuples else []

    # Messages

    def tick(self) -> list[Send]:
        """Asks again for whatever is missing. Call it at the start, and then about once a second."""
        return [self._status()] if self.position is NOWHERE else self._ask()

    def receive(self, sender: int, message: Message) -> list[Instruction]:
        if isinstance(message, Poll | Order | Survey):
            if message.term < self._term:
                return [self._status()]
            self._term = message.term
        epoch, was_ready, self._trouble = self.position.epoch, self._ready(), None
        instructions: list[Instruction] = []
        match message:
            case Poll():
                return [self._status(self._plan)]
            case Order():
                return [*self._obey(message), self._status()]
            case Survey(term, period):
                if self._counts is None or (term, period) > (self._counts.term, self._counts.period):
                    self._counts = Counts(term, period, self._tally.take())
                return [Send(sender, self._counts)]
            case Flush() if message.epoch == epoch:
                self._flushes.add(sender)
            case Marker() if message.epoch == epoch:
                self._unmarked.discard(sender)
            case Fetch() if message.epoch == epoch:
                self._fetches[sender] = message
            case Parcel() if sender in self._awaited and message.fetch == self._fetch(sender):
                with self._moving():
                    instructions = self._install(sender, message)
        instructions += self._answer()
        has_news = self._trouble or (self._ready() and not was_ready)
        return [*instructions, self._status()] if has_news else instructions

    def _obey(self, order: Order) -> list[Instruction]:
        instructions: list[Instruction] = []
        if order.birth == self._birth and order.position > self.position:
            if order.position.epoch != self.position.epoch:
                if order.plan is None:
                    return []
                self._finish()  # a later plan says that this one is done
                self._adopt(order.plan)
                instructions += self._release(*self._held)
            self.position = order.position
            if order.position.stage is Stage.DONE:
                self._finish()
                instructions += self._release(*self._held)
            instructions += [*self._ask(), *self._answer()]
        if self.position.stage is Stage.PREPARE:
            with self._moving():
                self._check()
        return instructions

    def _check(self) -> None:
        """Moves some leaving states for a trial, so that one which cannot move stops the plan while that is safe."""
        budget = _CHECKED_BYTES
        while self._unchecked and budget > 0:
            if (label := self._unchecked[-1]) in self.states:
                packed = self._convert(self._pack, label, self.states[label])
                self._convert(self._unpack, label, packed)
                budget -= len(packed)
            self._unchecked.pop()

    def _convert(self, convert: Callable[[Any], T], label: str, value: object) -> T:
        try:
            return convert(value)
        except Exception as error:  # the function may be the user's
            cause = f"{quote(self._operator)}, key {label}: {str(error) or type(error).__name__}"
            raise _Immovable(storable(cause, _TROUBLE_LENGTH)) from error

    @contextlib.contextmanager
    def _moving(self) -> Iterator[None]:
        """A state that cannot move stays where it is, and is tried again when it is next asked for."""
        try:
            yield
        except _Immovable as error:
            self._trouble = str(error)

    def _ask(self) -> list[Send]:
        if self.position.stage is not Stage.SWITCH:
            return []
        flushes = [Send(sender, Flush(self.position.epoch)) for sender in sorted(self._unmarked)]
        return [*flushes, *(Send(peer, self._fetch(peer)) for peer in self._awaited)]

    def _fetch(self, peer: int) -> Fetch:
        return Fetch(self.position.epoch, self._birth, self._awaited[peer])

    def _answer(self) -> list[Instruction]:
        """The markers and parcels that were asked for, and can now be sent."""
        if self.position.stage is Stage.PREPARE:
            return []
        instructions: list[Instruction] = [Send(task, Marker(self.position.epoch)) for task in sorted(self._flushes)]
        self._flushes.clear()
        if self._given is None and not self._unmarked:
            self._give_up()
        while self._given is not None and self._fetches:
            peer, fetch = self._fetches.popitem()
            with self._moving():
                instructions.append(Send(peer, self._parcel(peer, fetch, self._given.get(peer, []))))
        return instructions

    def _give_up(self) -> None:
        self._given = {}
        for label, peer in self._leaving.items():
            if label in self.states:
                self._given.setdefault(peer, []).append((label, self.states.pop(label)))

    def _parcel(self, peer: int, fetch: Fetch, given: list[tuple[str, Any]]) -> Parcel:
        if self._delivered.get(peer, fetch.birth) != fetch.birth:
            # The peer may have changed these states before it died. An old copy would pass for the truth.
            return Parcel(fetch, [], last=True)
        states, size, end = [], 0, fetch.start
        while end < len(given) and size < PARCEL_BYTES:
            label, state = given[end]
            states.append((label, packed := self._convert(self._pack, label, state)))
            size, end = size + len(label) + len(packed), end + 1
        if last := end >= len(given):
            self._delivered[peer] = fetch.birth
        return Parcel(fetch, states, last)

    def _install(self, peer: int, parcel: Parcel) -> list[Instruction]:
        self.states.update({label: self._convert(self._unpack, label, packed) for label, packed in parcel.states})
        if parcel.last:
            del self._awaited[peer]
            return self._release(peer)
        self._awaited[peer] += len(parcel.states)
        return [Send(peer, self._fetch(peer))]

    def _finish(self) -> None:
        """Only a task that restarted during the plan can have anything left to wait for here."""
        if self._given is None:
            self._give_up()
        self._adopt(Plan(self._plan.new, self._plan.new))
        self._unmarked, self._given = set(), {}

    def _ready(self) -> bool:
        if self.position.stage is Stage.PREPARE:
            return not self._unchecked
        return self._given is not None and not self._awaited

    def _status(self, plan: Plan | None = None) -> Send:
        status = Status(self._term, self._birth, self._server, self.position, self._ready(), self._trouble, plan)
        return Send(self._coordinator, status)

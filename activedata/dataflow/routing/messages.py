"""The reconfiguration protocol: its theory, and its messages. `Member` and `Coordinator` are its two sides.

A plan takes every task through three stages, and the coordinator begins each when all are ready with the one before.

PREPARE  Each task learns the new tables, and still routes by the old. From now on it can tell a tuple that is early.
SWITCH   Each task routes by the new tables, and sends a `Marker` down each channel, behind its last old tuple. A task
         that has the markers of all its senders will never see a leaving key again, so it gives up those keys' state.
         The new owner holds such a key's tuples, in order, until that state has come.
DONE     All state has arrived, so the old tables and the copies of what was sent are dropped.

Any message may be lost, repeated or late. None says "do this once": each states a position or asks for something,
whoever lacks an answer asks again on each tick, and a second answer changes nothing. No plan is ever abandoned, so
nothing has a timeout, and nothing is rolled back. A key's state is in use in at most one task at any time.

A task that restarts has a new *birth*, and takes no tuple until it is told the position. A coordinator that restarts
has a higher *term*, and gives no order until every task has promised to ignore earlier terms and has said where it is.

Markers rely on the order of each channel, as engines keep it. A tuple that comes late anyway is rejected, to be
replayed, and never meets the wrong state.
"""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import msgspec

from activedata.dataflow.routing.sketch import Sample
from activedata.dataflow.routing.tables import Tables
from activedata.errors import InvalidInput


class Stage(IntEnum):
    PREPARE = 0
    SWITCH = 1
    DONE = 2


class Position(NamedTuple):
    """The number of a plan, and a stage of it. A task's position only rises."""

    epoch: int
    stage: Stage


NOWHERE = Position(-1, Stage.DONE)
"""Where a task is until it has joined."""
START = Position(0, Stage.DONE)
"""Plain hashing."""


class Term(NamedTuple):
    """A coordinator's right to give orders. It has the birth in it, so no two coordinators ever have the same."""

    rank: int
    birth: int


class Plan(msgspec.Struct, frozen=True):
    old: Tables = Tables()
    new: Tables = Tables()


class _Message(msgspec.Struct, frozen=True, tag=True):
    pass


class Poll(_Message, frozen=True):
    """From a new coordinator. The answer is a `Status` with its plan."""

    term: Term


class Order(_Message, frozen=True):
    """To one birth of a task: go to this position. It has the plan unless the task is known to."""

    term: Term
    birth: int
    position: Position
    plan: Plan | None


class Status(_Message, frozen=True):
    """Where a task is, and whether it is `ready` with that stage. `trouble` says why it cannot be."""

    term: Term
    birth: int
    server: str
    position: Position
    ready: bool
    trouble: str | None = None
    plan: Plan | None = None


class Survey(_Message, frozen=True):
    """Ends a task's period. Asking again for the same `period` gives the same `Counts`."""

    term: Term
    period: int


class Counts(_Message, frozen=True):
    term: Term
    period: int
    sample: Sample


class Flush(_Message, frozen=True):
    """Asks a sender for its `Marker`, once it has switched."""

    epoch: int


class Marker(_Message, frozen=True):
    """No tuple after this one on the channel was routed by the old tables."""

    epoch: int


class Fetch(_Message, frozen=True):
    """Asks a peer for the state of the keys that it gives up to the asker, from the `start`th of them on."""

    epoch: int
    birth: int
    start: int


class Parcel(_Message, frozen=True):
    """The answer to `fetch`: labels with their packed states."""

    fetch: Fetch
    states: list[tuple[str, bytes]]
    last: bool


Message = Poll | Order | Status | Survey | Counts | Flush | Marker | Fetch | Parcel


class Send(NamedTuple):
    """An instruction: send this to that task. A `Marker` must go behind the tuples already sent to it."""

    task: int
    message: Message


_decoder: msgspec.json.Decoder[Message] = msgspec.json.Decoder(Message)


def encode(message: Message) -> str:
    """As one string, which an engine has no reason to look into or to change."""
    return msgspec.json.encode(message).decode()


def decode(text: str) -> Message:
    try:
        return _decoder.decode(text)
    except (msgspec.DecodeError, TypeError) as error:
        raise InvalidInput(f"This is not a routing message: {error}.") from None

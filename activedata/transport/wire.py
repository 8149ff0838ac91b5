"""The wire format between the Python client and the service. docs/reference/wire.md describes it.

A request names an operation and carries its arguments as a msgpack array. The types of both arguments and results
are those of the `Service`'s own methods, so the two ends cannot drift apart, and nothing is decoded into any other.
"""

from __future__ import annotations

import functools
import inspect
import re
import typing
from typing import Any, NamedTuple

import msgspec

from activedata import errors, limits
from activedata.errors import ActiveDataError, InvalidInput, Refused, quote, suggest
from activedata.service.commands import Outcome, as_error, as_refusal
from activedata.service.iql.records import Answer, Question
from activedata.service.senders import Parcel
from activedata.service.service import Service
from activedata.service.verification import Verification
from activedata.store.records import Record, Refusal

VERSION = 1
CONTENT_TYPE = f"application/vnd.activedata.v{VERSION}+msgpack"
REQUEST_BYTES = limits.BATCH_BYTES + 2**19
"""The largest request. It is under the 16 MiB that RabbitMQ takes by default."""
PART_BYTES = 4 * 2**20
"""A longer answer is sent in parts of this size."""

PATH = "/api/v1/wire"
"""Over HTTP, a request is a POST to the operation's name under this."""
LANDMARK_HEADER, PATIENCE_HEADER = "Activedata-Landmark", "Activedata-Patience"
WATCH_SECONDS = 20.0
"""Over HTTP, a `watch` is answered after this long even if there is no news."""

RESULT, PART, ERROR = "result", "part", "error"
BEAT = "beat"
"""A request that needs no answer, and says that some workers are alive."""
PULSE = "pulse"
"""What a service sends to itself, to know that the broker is passing messages on."""


class Forgotten(ActiveDataError):
    """The service does not know this worker, as after a restart. The client introduces it again."""


class Landmark(NamedTuple):
    """How far a client has seen a store get. Each answer carries one, and each request the latest back."""

    store: str
    edition: str
    """Tells a store from its copies and backups."""
    seq: int

    def __str__(self) -> str:
        return f"{self.store}/{self.edition}/{self.seq}"

    @classmethod
    def parse(cls, text: object) -> Landmark | None:
        match = re.fullmatch(r"(\w+)/(\w+)/([0-9]{1,19})", str(text))
        return cls(match[1], match[2], int(match[3])) if match else None

    @classmethod
    def later(cls, known: Landmark | None, text: object) -> Landmark | None:
        """For answers that may overtake each other."""
        new = cls.parse(text)
        return known if new is None or (known is not None and known[:2] == new[:2] and known.seq > new.seq) else new


class Description(Record):
    version: str
    host: str
    store: str
    """Where the store is, without any password."""
    started: int
    now: int
    user: str
    rights: list[str]
    takes_json: bool


class Job(Record):
    """Long work that the service does beside its other duties."""

    done: int = 0
    total: int = 0
    finished: bool = False
    verification: Verification | None = None
    size: int = 0


_OWN: dict[str, tuple[tuple[Any, ...], Any]] = {
    "deliver": ((Parcel,), list[list[Outcome]]),
    "watch": ((int,), int),
    "describe": ((), Description),
    "iql": ((str, Question), Answer | None),
    "end_iql": ((str,), None),
    "verify": ((str, bool), Job),
    "backup": ((str, bool), Job),
    "download": ((str, int), bytes),
    BEAT: ((list[str],), None),
}


class Operation(NamedTuple):
    right: str | None
    """What its user needs in any case. Others depend on the arguments."""
    changes: bool
    """Whether it matters to the caller if it was carried out unanswered."""


def _each(names: str, right: str | None, changes: bool) -> dict[str, Operation]:
    return dict.fromkeys(names.split(), Operation(right, changes))


OPERATIONS = {
    **_each(
        "status describe models item items lifecycle enabled members sources find rows parents", None, changes=False
    ),
    **_each("trace entry checkpoint outcome backlogs explain dead_letters watch tick", None, changes=False),
    **_each("search statistics neighbours iql end_iql", None, changes=False),
    **_each("deliver register claim renew release unsubscribe redrive", None, changes=True),
    **_each(f"read latest attend poll exchange leave {BEAT}", "subscribe", changes=False),
    **_each("subscribe", "subscribe", changes=True),
    **_each("verify backup download", "admin", changes=False),
    **_each("retain begin_pruning prune", "admin", changes=True),
}

_FAILURES = Forgotten, errors.InvalidStore, errors.Unavailable, errors.OutcomeUnknown
"""The errors that are no refusal, each before its base class."""

encode = msgspec.msgpack.Encoder().encode


def check_size(body: bytes) -> None:
    if len(body) > REQUEST_BYTES:
        raise InvalidInput(f"The request takes {len(body):,} bytes, and the limit is {REQUEST_BYTES:,}.")


def decode_arguments(operation: str, body: bytes) -> tuple[Any, ...]:
    if operation not in OPERATIONS:
        raise InvalidInput(f"There is no operation {quote(operation)}.{suggest(operation, OPERATIONS)}")
    check_size(body)
    try:
        arguments: tuple[Any, ...] = _decoders(operation)[0].decode(body)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"The arguments of {operation} cannot be decoded: {str(error)[:300]}.") from None
    return arguments


def decode_result(operation: str, body: bytes) -> Any:
    return _decoders(operation)[1].decode(body)


def unforeseen(operation: str, error: Exception) -> ActiveDataError:
    """What to answer after a bug, which may have struck after the commit."""
    changes = operation in OPERATIONS and OPERATIONS[operation].changes
    kind = errors.OutcomeUnknown if changes else Refused
    return kind(f"The service failed with {type(error).__name__}, which is a bug. Its log has the cause.")


def encode_error(error: ActiveDataError) -> bytes:
    if isinstance(error, Refused):
        return encode(as_refusal(error))
    kind = next((kind for kind in _FAILURES if isinstance(error, kind)), errors.OutcomeUnknown)
    return encode(Refusal(kind.__name__, str(error)))


def decode_error(body: bytes) -> ActiveDataError:
    refusal = msgspec.msgpack.decode(body, type=Refusal)
    return next((kind(refusal.message) for kind in _FAILURES if kind.__name__ == refusal.kind), as_error(refusal))


@functools.cache
def _decoders(operation: str) -> tuple[msgspec.msgpack.Decoder[Any], msgspec.msgpack.Decoder[Any]]:
    if operation in _OWN:
        arguments, result = _OWN[operation]
    else:
        method = getattr(Service, operation)
        hints = typing.get_type_hints(method)
        _, *parameters = inspect.signature(method).parameters.values()
        arguments = tuple(hints[each.name] for each in parameters if each.kind != each.KEYWORD_ONLY)
        result = hints["return"]
    return msgspec.msgpack.Decoder(tuple[arguments]), msgspec.msgpack.Decoder(result)  # type: ignore[valid-type]

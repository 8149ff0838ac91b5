"""The values that queries and handlers receive. Each is a snapshot, and changing it changes nothing in the store."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import attrs

from activedata.errors import ActiveDataError, Refused
from activedata.net import facts
from activedata.net.model import TERMINATED, Model
from activedata.net.times import moment
from activedata.service.commands import as_error
from activedata.store.records import Detail, Entry, Version

VersionRef = tuple[str, str, int]
"""A model, an id and a version."""
ItemRef = tuple[str, str] | VersionRef

_NO_DETAIL = Detail()
_UNSTORED = Version(0, "", "", 0, (), (), 0, facts.NONE, 0)


@attrs.frozen
class Token:
    """One replica of an item."""

    model: str
    id: str
    replica: int
    place: str
    tags: frozenset[str]
    since: datetime | None = attrs.field(default=None, eq=False, repr=False)
    """When its arrival on the place was recorded. The tokens of an event do not have it."""
    overdue: bool = attrs.field(default=False, eq=False, repr=False)
    """Whether its stay here has been logged as past the deadline."""


@attrs.frozen
class Item:
    """One version of one id in one model."""

    model: str
    id: str
    version: int
    facts: dict[str, Any] = attrs.field(hash=False)
    tokens: tuple[Token, ...]
    """Empty for a superseded version, which counts nowhere."""
    part_of: tuple[VersionRef, ...] = ()
    superseded: bool = False
    _state: Version = attrs.field(default=_UNSTORED, eq=False, repr=False)

    @property
    def ref(self) -> VersionRef:
        return self.model, self.id, self.version

    @property
    def seq(self) -> int:
        """Of the event that began this version."""
        return self._state.key

    @property
    def places(self) -> tuple[str, ...]:
        """The bare place of each token."""
        return tuple([token.place for token in self.tokens])

    @property
    def ended_on(self) -> tuple[str, ...]:
        """Once it is terminated, the bare places that it was on until then."""
        return self._state.ended_on

    @property
    def began(self) -> datetime:
        """The `at` of the event that began this version."""
        return moment(self._state.began)

    @property
    def fired(self) -> datetime | None:
        """The latest `at` of a transition fired on it."""
        return None if self._state.fired is None else moment(self._state.fired)

    @property
    def attested(self) -> datetime | None:
        """The latest `at` of a command that stated all its identity facts: when its content was last verified."""
        return moment(self._state.attested) if self._state.attested_in else None

    @property
    def attested_in(self) -> int:
        """The seq of the last event that stated them, or zero."""
        return self._state.attested_in

    @property
    def marking(self) -> dict[str, int]:
        """Token counts of the occupied places, as `model.Place`."""
        return _marking(self.tokens)

    @property
    def tags(self) -> frozenset[str]:
        return frozenset(tag for token in self.tokens for tag in token.tags)

    @property
    def live(self) -> bool:
        """False once it is terminated or superseded."""
        return any(token.place != TERMINATED for token in self.tokens)


class ModelSource:
    """How a value asks its client for the models. A pickled or deep copy has no client."""

    def __init__(self, read: Callable[[], Mapping[str, Model]] = dict) -> None:
        self.read = read

    def __reduce__(self) -> tuple[type[ModelSource], tuple[()]]:
        return ModelSource, ()


@attrs.frozen
class LifeCycle:
    """One datum in every system: the linked item versions, oldest first."""

    items: tuple[Item, ...]
    size: int = attrs.field(default=0, eq=False, repr=False, kw_only=True)
    """How many items it has, which is more than these if some were left out."""
    _models: ModelSource = attrs.field(factory=ModelSource, eq=False, repr=False, kw_only=True)

    @property
    def tokens(self) -> tuple[Token, ...]:
        return tuple(token for item in self.items for token in item.tokens)

    @property
    def marking(self) -> dict[str, int]:
        """Token counts of the occupied places, as `model.Place`."""
        return _marking(self.tokens)

    def _repr_svg_(self) -> str | None:
        """Jupyter shows text in its place if the extra `draw` is missing, or the client is closed."""
        from activedata.client.portrait import portrait
        from activedata.net.drawing import svg

        with contextlib.suppress(ActiveDataError):
            if models := self._models.read():
                return portrait(self, models, svg)
        return None


@attrs.frozen
class Event:
    """One entry of the log."""

    seq: int
    transition: str
    """With its model, as in "storage.write"."""
    model: str
    id: str
    version: int
    """The version just after the event. Zero if it is a refusal for an unknown item."""
    consumed: tuple[Token, ...]
    produced: tuple[Token, ...]
    tags: frozenset[str]
    """Those of the produced tokens, or of the consumed ones if none is produced."""
    facts: dict[str, Any] = attrs.field(hash=False)
    """All of the item's, just after the event."""
    at: datetime
    """When it happened."""
    recorded: datetime
    publisher: str
    is_local: bool
    """Whether it was published under this client's name."""
    cause: int | None
    """The seq of the event whose handler published it."""
    user: str | None = None
    """The broker's validated user, if it was published through a broker."""
    redriven: bool = attrs.field(default=False, eq=False)
    """In a handler, whether the event has been a dead letter."""
    attempt: int = attrs.field(default=1, eq=False)
    """In a handler, which try this is."""
    _detail: Detail = attrs.field(default=_NO_DETAIL, repr=False, hash=False)
    backfill: bool = False
    """Whether it was published as old news."""

    @property
    def linked(self) -> VersionRef | None:
        """The other end, if the event starts an item, is the creation of a started one, or is a link or unlink."""
        return self._detail.other

    @property
    def derived_from(self) -> tuple[VersionRef, ...]:
        """The edges that this event added."""
        return self._detail.sources

    @property
    def produces(self) -> tuple[VersionRef, ...]:
        """The items that this event said were derived from its own."""
        return self._detail.products

    @property
    def taken_back(self) -> tuple[VersionRef, ...]:
        """The far ends of the edges that this event removed."""
        return self._detail.former_sources + self._detail.former_products + self._detail.left

    @property
    def part_of(self) -> tuple[VersionRef, ...]:
        """The memberships that this event added."""
        return self._detail.parents

    @property
    def note(self) -> str:
        """In words: what was refused, which deadline passed, or which tagger failed."""
        return self._detail.note

    @property
    def refusal(self) -> Refused | None:
        """On a `<model>.refused` event, the error that the publisher got."""
        return None if self._detail.refusal is None else as_error(self._detail.refusal)

    def to_json(self) -> str:
        """The event as one line of JSON, as `activedata tail --json` and the service's topic exchange give it."""
        from activedata.client import documents

        return documents.to_json(documents.event_document(self))


@attrs.frozen
class Subscription:
    """A durable subscription, and how far behind it is."""

    name: str
    patterns: tuple[str, ...]
    tags: frozenset[str]
    where: str | None
    lifecycle: ItemRef | None
    position: int
    unread: int
    """Events of the log, matching or not, that it has not looked at."""
    running: int
    """Events that workers have now."""
    waiting: int
    """Events that wait for a retry, or behind one."""
    dead: int
    workers: int
    """Live workers that are busy with it."""
    owner: str | None
    """The broker's user to whom it belongs."""

    @property
    def lag(self) -> int:
        return self.unread + self.running + self.waiting


@attrs.frozen
class Match:
    """What a subscription makes of one event."""

    event: Event
    status: str
    """One of: unmatched, earlier (than the subscription), unread, waiting, running, handled, dead."""
    reasons: tuple[str, ...]

    @property
    def matched(self) -> bool:
        return self.status != "unmatched"


@attrs.frozen
class DeadLetter:
    """An event whose handler gave up."""

    subscription: str
    event: Event
    attempts: int
    at: datetime
    error: str
    traceback: str


@attrs.frozen
class Members:
    """The items that are part of one item."""

    total: int
    marking: dict[str, int] = attrs.field(hash=False)
    """How many of them have a token on each `model.Place`."""
    reached: dict[str, int] = attrs.field(factory=dict, hash=False, eq=False)
    """How many are on each, or were when they ended."""
    overdue: dict[str, int] = attrs.field(factory=dict, hash=False, eq=False)
    """How many are past their deadline on each."""
    awaited: int = attrs.field(default=0, eq=False)
    """How many have changed, and are on no place until their new version joins."""


@attrs.frozen
class Registration:
    model: str
    revision: int
    changed: bool


@attrs.frozen
class Drained:
    handled: int
    dead: int


@attrs.frozen
class Pruned:
    events: int
    versions: int
    lagging: tuple[str, ...]
    """The subscriptions that kept older events from being dropped."""


@attrs.frozen
class Verified:
    events: int
    versions: int
    problems: tuple[str, ...]
    """Empty if the tables are exactly what the log leads to."""


@attrs.frozen
class Status:
    seq: int
    """The last event."""
    now: datetime
    """By the service's clock."""
    retention: float | None
    """Seconds for which ended life cycles are kept, or None for ever."""
    parked: int
    restored: int = 0
    """The seq at which the store was copied from another, as a backup is. Zero if it never was."""


def as_event(entry: Entry, client: str, redriven: bool = False, attempt: int = 1) -> Event:
    item = entry.item
    model, id = item.model, item.id
    return Event(
        entry.seq,
        f"{model}.{entry.name}",
        model,
        id,
        item.number,
        tuple([Token(model, id, token.replica, token.place, frozenset(token.tags)) for token in entry.consumed]),
        tuple([Token(model, id, token.replica, token.place, frozenset(token.tags)) for token in entry.produced]),
        frozenset(entry.tags),
        facts.unpack(item.facts),
        moment(entry.at),
        moment(entry.recorded),
        entry.publisher,
        entry.publisher == client,
        entry.chain.cause if entry.chain else None,
        entry.user or None,
        redriven,
        attempt,
        entry.detail or _NO_DETAIL,
        entry.backfill,
    )


def as_item(v: Version) -> Item:
    tokens = [
        Token(
            v.model, v.id, token.replica, token.place, frozenset(token.tags), moment(since), token.replica in v.noticed
        )
        for token, since in zip(v.tokens, v.since, strict=True)
        if not v.superseded
    ]
    return Item(v.model, v.id, v.number, facts.unpack(v.facts), tuple(tokens), v.parents, v.superseded, v)


def as_lifecycle(versions: Sequence[Version], models: Callable[[], Mapping[str, Model]], size: int) -> LifeCycle:
    return LifeCycle(tuple(map(as_item, versions)), models=ModelSource(models), size=size)


def _marking(tokens: Iterable[Token]) -> dict[str, int]:
    return dict(Counter(f"{token.model}.{token.place}" for token in tokens))

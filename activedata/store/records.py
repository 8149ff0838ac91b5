"""The stored records. Each is packed as a msgpack array, so the order of its fields is part of the store's format.

A field may be added at the end, with a default. Any other change needs a new format version and a migration.
These are msgspec structs, not attrs values, because several are built and packed for every event.
"""

from __future__ import annotations

from typing import dataclass_transform

from msgspec import Struct

from activedata.errors import quote
from activedata.net.dealing import Tags, Tokens, tags_of

Ref = tuple[str, str]
"""An item: its model and id."""
VersionRef = tuple[str, str, int]
"""One version of an item."""
Stays = tuple[tuple[str, int], ...]
"""Places that tokens have left, each with the milliseconds that one was there."""


@dataclass_transform(frozen_default=True)
class Record(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """An immutable value that packs as an array. None holds a cycle, so the garbage collector ignores them."""


class Version(Record):
    """One version of an item, as it is just after some event."""

    key: int
    """The seq of the event that began this version. It identifies the version everywhere."""
    model: str
    id: str
    number: int
    tokens: Tokens
    since: tuple[int, ...]
    """For each token, when its arrival on its place was recorded."""
    issued: int
    """The highest replica number that the item has given out, in any version."""
    facts: bytes
    last: int
    """The seq of the version's latest event, where the chain of its history starts."""
    began: int = 0
    """The `at` of the event that began it."""
    fired: int | None = None
    """The latest `at` of any transition fired on it."""
    retagged: int = 0
    """The seq of the last event that changed its tags."""
    cycle: int = 0
    """Equal for all the versions of one life cycle. Zero if this one has never been linked."""
    parents: tuple[VersionRef, ...] = ()
    former: tuple[VersionRef, ...] = ()
    """Parents that an earlier version was part of. They still wait for this item when they ask for all members."""
    maker: tuple[str, int] | None = None
    """The subscription and event whose handler began this version."""
    noticed: tuple[int, ...] = ()
    """The replicas whose stay on their present place has been logged as overdue."""
    superseded: bool = False
    pruned: int = 0
    """The seq up to which retention has dropped the version's events."""
    attested: int = 0
    """The latest `at` of a command that stated all its identity facts."""
    attested_in: int = 0
    """The seq of the last such command's event, or zero."""
    exempt: tuple[int, ...] = ()
    """The replicas that backfill put on their present place, where they have no deadline."""
    ended_on: tuple[str, ...] = ()
    """Once it is terminated, the places that it was on until then."""

    @property
    def ref(self) -> VersionRef:
        return self.model, self.id, self.number

    def __str__(self) -> str:
        return f"{self.model} item {quote(self.id)} (version {self.number})"


class Chain(Record):
    """How handlers led to an event."""

    cause: int
    root: int
    """The outside event at the start of the chain."""
    depth: int
    trail: tuple[str, ...]
    """The subscriptions that took part, each once."""


class Refusal(Record, tag=1):
    """Why a command was refused. `kind` names a subclass of `Refused`."""

    kind: str
    message: str
    missing: tuple[str, ...] = ()
    marking: dict[str, int] = {}
    enabled: tuple[str, ...] = ()


class Detail(Record):
    """What only some events have."""

    other: VersionRef | None = None
    """The version at the far end of a link that this event makes or removes."""
    link: int = 0
    """That version's key. A firing that starts an item leaves this to the creation that follows it."""
    sources: tuple[VersionRef, ...] = ()
    parents: tuple[VersionRef, ...] = ()
    note: str = ""
    refusal: Refusal | None = None
    left: tuple[VersionRef, ...] = ()
    """The parents that the item is no longer part of."""
    ended: tuple[VersionRef, ...] = ()
    """The versions on which this firing went on to fire what it `ends`."""
    flow: int = 0
    """Along the link: 1 if the content went from the older end to the younger, -1 if the other way, 0 if unknown."""
    products: tuple[VersionRef, ...] = ()
    former_sources: tuple[VersionRef, ...] = ()
    former_products: tuple[VersionRef, ...] = ()
    """These two are the edges that the event takes back."""


class Entry(Record, tag=0):
    """One event in the log. It holds the whole of the version's new state, so replaying it needs no model."""

    seq: int
    name: str
    """The transition, without its model."""
    at: int
    recorded: int
    publisher: str
    consumed: Tokens
    produced: Tokens
    item: Version
    """For a refusal of an unknown item, a stand-in whose key and number are zero."""
    previous: int
    """The seq of the version's event before this one, or zero."""
    stays: Stays = ()
    detail: Detail | None = None
    chain: Chain | None = None
    key: tuple[bytes, bytes] | None = None
    """The key that this event used up, and the fingerprint of its command."""
    user: str = ""
    """The user whom the broker vouched for, if the command came through one."""
    backfill: bool = False

    @property
    def tags(self) -> Tags:
        """What guards see: the tags of the produced tokens, or else of the consumed ones, or else of the item."""
        return tags_of(self.produced or self.consumed or self.item.tokens)

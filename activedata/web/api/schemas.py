"""The shapes that the OpenAPI description names.

Nothing is parsed or written through them: that is done by the code which the broker and the command share. The tests
hold every answer, and every command's fields, to these.
"""

from __future__ import annotations

from datetime import datetime
from typing import Any, Literal

import pydantic
from pydantic import ConfigDict, Field

Reference = tuple[str, str] | tuple[str, str, int]


class Shape(pydantic.BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Error(Shape):
    error: str = Field(examples=["NotEnabled"])
    message: str
    missing: list[str] = []
    """With `NotEnabled`, what the transition lacks."""
    marking: dict[str, int] = {}
    """With `NotEnabled`, where the life cycle's tokens are."""
    enabled: list[str] = []
    """With `NotEnabled`, what could fire instead."""


class Ref(Shape):
    model: str
    id: str
    version: int | None


class MovedToken(Shape):
    replica: int
    place: str
    tags: list[str]


class Token(MovedToken):
    since: datetime
    overdue: bool


class Event(Shape):
    seq: int
    transition: str
    model: str
    id: str
    version: int
    consumed: list[MovedToken]
    produced: list[MovedToken]
    tags: list[str]
    facts: dict[str, Any]
    """All of the item's, just after the event."""
    at: datetime
    recorded: datetime
    publisher: str
    user: str | None
    cause: int | None
    """The seq of the event whose handler published it."""
    linked: Ref | None
    derived_from: list[Ref]
    produces: list[Ref]
    part_of: list[Ref]
    note: str | None
    backfill: bool


class Item(Shape):
    model: str
    id: str
    version: int
    live: bool
    superseded: bool
    marking: dict[str, int]
    """Tokens on each occupied `model.Place`."""
    tags: list[str]
    facts: dict[str, Any]
    tokens: list[Token]
    part_of: list[Ref]


class LifeCycle(Shape):
    size: int
    """How many items it has. If that is over `limit`, `marking` and `items` are of only some."""
    marking: dict[str, int]
    items: list[Item]


class Items(Shape):
    items: list[Item]
    next: int | None
    """The `after` of the next page, unless this is the last."""


class Matches(Shape):
    items: list[Item]


class History(Shape):
    events: list[Event]
    earlier: int | None
    """The `before` of the page of earlier events, if there are any."""


class Events(Shape):
    events: list[Event]
    next: int
    """The `since` of the next page."""
    more: bool
    """Whether the log went on beyond `next`."""


class Models(Shape):
    models: dict[str, dict[str, Any]]
    """Each as its table in `activedata.toml`."""


class Stays(Shape):
    """Seconds that the tokens which have left a place were on it. The quantiles are within a factor of two."""

    count: int
    mean: float | None
    median: float | None
    p95: float | None


class Occupancy(Shape):
    tokens: int
    items: int
    overdue: int
    stays: Stays


class Statistics(Shape):
    seq: int
    now: datetime
    places: dict[str, Occupancy]
    events: dict[str, int]
    """How many of each `model.transition` have ever been logged."""
    minutes: dict[str, dict[str, int]]
    """For each minute of the window that had any, the events by model."""


class Subscription(Shape):
    name: str
    patterns: list[str]
    tags: list[str]
    where: str | None
    lifecycle: Ref | None
    position: int
    lag: int
    unread: int
    running: int
    waiting: int
    dead: int
    workers: int


class Subscriptions(Shape):
    subscriptions: list[Subscription]


class DeadLetter(Shape):
    subscription: str
    event: Event
    attempts: int
    at: datetime
    error: str
    traceback: str


class DeadLetters(Shape):
    dead_letters: list[DeadLetter]
    next: str | None
    """The `after` of the next page, unless this is the last."""


class Redrive(Shape):
    model_config = ConfigDict(extra="forbid")
    subscription: str
    seqs: list[int] | None = None
    """By default all of its dead letters."""


class Redriven(Shape):
    redriven: int


class Recorded(Shape):
    outcomes: dict[str, int]
    """How many objects were `copied`, `deleted` or `failed`."""
    commands: int
    """Zero if the store knew it all."""
    skipped: list[str]
    """Why any records were not understood, or were refused by a model. Sending them again would not help."""


class Lineage(Shape):
    recorded: int
    """How many events were recorded, or known already."""
    refused: int
    problems: list[str]
    """Which were refused and why, for the first hundred. Sending them again would not help."""


class Committed(Shape):
    event: Event


class Parked(Shape):
    parked: Literal[True]


class Results(Shape):
    results: list[Committed | Parked | Error]
    """One for each command, in order."""


class BatchFailure(Error):
    index: int = 0
    """Of the command for which an atomic batch was refused."""


class _Command(Shape):
    model_config = ConfigDict(extra="forbid")
    tags: list[str] | None = None
    remove_tags: list[str] | None = None
    facts: dict[str, Any] | None = None
    """They merge by name, and null removes one."""
    derived_from: list[Reference] | None = None
    produces: list[Reference] | None = None
    part_of: list[Reference] | None = None
    at: datetime | None = None
    """When it happened, with a zone."""
    key: str | None = None
    """Makes it apply once. A repeat gets the first result."""
    if_version: int | None = None


class Create(_Command):
    verb: Literal["create"]
    model: str
    id: str
    exist_ok: bool | None = None
    same_as: list[Reference] | None = None


class Publish(_Command):
    verb: Literal["publish"] = "publish"
    transition: str = Field(examples=["storage.write"])
    id: str
    new_id: str | None = None
    new_facts: dict[str, Any] | None = None
    overwrite: bool | None = None
    replicas: list[int] | None = None
    remove_part_of: list[Reference] | None = None
    remove_derived_from: list[Reference] | None = None
    remove_produces: list[Reference] | None = None
    park: float | str | None = None
    """How long it may wait in the store until it can fire: seconds, or a duration such as "10m"."""


class Annotate(_Command):
    verb: Literal["annotate"]
    model: str
    id: str
    replicas: list[int] | None = None
    remove_part_of: list[Reference] | None = None
    remove_derived_from: list[Reference] | None = None
    remove_produces: list[Reference] | None = None


class Link(_Command):
    verb: Literal["link", "unlink"]
    a: Reference
    b: Reference


COMMANDS = Publish, Create, Annotate, Link
BODIES = (*COMMANDS, Redrive)
"""Those that no route's signature names."""


def named(shape: type[Shape]) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{shape.__name__}"}

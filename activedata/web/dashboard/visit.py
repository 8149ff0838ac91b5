"""One request for a page: what was asked for, and the store to ask."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, TypeVar

import attrs
from starlette.datastructures import QueryParams

from activedata import Client, Config, InvalidInput, Item
from activedata.errors import quote
from activedata.web.dashboard.backlogs import Backlogs
from activedata.web.dashboard.links import url
from activedata.web.dashboard.pulse import Pulse

T = TypeVar("T")
Context = dict[str, Any]
"""The variables of a template."""

ROWS = 50
"""How many rows a list shows at a time."""


@attrs.frozen
class Visit:
    """The readers of the query raise `InvalidInput`, which becomes a page that names the cause."""

    ad: Client
    config: Config
    pulse: Pulse
    path: str
    query: QueryParams
    backlogs: Backlogs

    @property
    def now(self) -> datetime:
        """By the service's clock."""
        return self.pulse.statistics.now

    def text(self, name: str) -> str | None:
        return self.query.get(name) or None

    def required(self, name: str) -> str:
        if (given := self.text(name)) is None:
            raise InvalidInput(f'The address lacks "{name}". Was the link cut short?')
        return given

    def number(self, name: str) -> int | None:
        if (given := self.text(name)) is None:
            return None
        if not (given.isascii() and given.isdigit() and len(given) <= 18):
            raise InvalidInput(f'"{name}" in the address must be a whole number, not {quote(given)}.')
        return int(given)

    def choice(self, name: str, choices: Mapping[str, object]) -> str:
        """One of the keys, by default the first."""
        if (given := self.text(name) or next(iter(choices))) not in choices:
            raise InvalidInput(f'"{name}" in the address must be one of {", ".join(choices)}, not {quote(given)}.')
        return given

    def url(self, **changes: object) -> str:
        """This view's address, with those parts of its query changed, or removed by None."""
        return url(self.path, **{name: self.query.getlist(name) for name in self.query} | changes)

    def on_place(self, model: str, place: str) -> tuple[list[Item], str | None]:
        """One page of the items there, and the address of the next. A model that is not registered has none."""
        after = self.number("after") or 0
        found, more = first(self.ad.find(model, place=place, after=after) if model in self.pulse.models else ())
        return found, self.url(after=found[-1].seq) if more else None


def first(rows: Iterable[T], most: int = ROWS) -> tuple[list[T], bool]:
    """That many of them, and whether there are more."""
    found = list(itertools.islice(rows, most + 1))
    return found[:most], len(found) > most

"""The addresses of views.

Each is relative and one level deep, so the dashboard works under any prefix. Users' text is only ever a value in
the query, so it cannot lead to another page, site or scheme.
"""

from __future__ import annotations

from urllib.parse import quote, urlencode

from activedata import Event, Item

Ref = tuple[str, str] | tuple[str, str, int]

_LONGEST = 4_000
"""Proxies commonly refuse a request line of over 8,000 bytes."""


def url(path: str, /, **query: object) -> str:
    """Leaves out what is None or False, and repeats the name for each value of a list."""
    given = {name: 1 if value is True else value for name, value in query.items() if value is not None}
    pairs = urlencode({k: v for k, v in given.items() if v is not False}, doseq=True, safe="/:", quote_via=quote)
    return (path or "./") + (f"?{pairs}" if pairs else "")


def item_url(subject: Item | Event | Ref, **query: object) -> str:
    """An item that is not superseded is named without its version, so its link goes on showing the newest."""
    if isinstance(subject, tuple):
        model, id, *version = subject
        return url("item", model=model, id=id, version=version, **query)
    pinned = isinstance(subject, Event) or subject.superseded
    address = url("item", model=subject.model, id=subject.id, version=pinned and subject.version, **query)
    return address if len(address) <= _LONGEST else url("item", seq=subject.seq, **query)


def lineage_url(subject: Item, way: str) -> str:
    return "lineage" + item_url(subject, way=way).removeprefix("item")


def place_url(place: str, **query: object) -> str:
    return url("items", place=place, **query)

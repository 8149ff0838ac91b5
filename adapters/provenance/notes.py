"""Bookkeeping that is no item's business, kept in checkpoints so that it commits together with the commands."""

from __future__ import annotations

import bisect
import hashlib
import json
from collections.abc import Iterator
from typing import Any

from activedata import Batch, Client

Entry = list[Any]
"""Numbers and text, ordered as lists are."""

_PIECE = 60_000
"""Characters of ASCII that fit in one checkpoint."""
_FANOUT = 64


class Notes:
    """JSON values of any size, by key. It remembers what it has read, so use one only while nobody else may write."""

    def __init__(self, ad: Client) -> None:
        self._ad = ad
        self._values: dict[tuple[str, ...], Any] = {}
        self._changed: set[tuple[str, ...]] = set()

    @property
    def changed(self) -> bool:
        return bool(self._changed)

    def get(self, *key: str) -> Any:
        """None if there is no such note."""
        if key not in self._values:
            name = _name(key)
            count, first = self._ad.checkpoint(name, (1, "null"))
            rest = (self._ad.checkpoint(f"{name}/{number}") for number in range(1, count))
            self._values[key] = json.loads(first + "".join(rest))
        return self._values[key]

    def put(self, value: Any, *key: str) -> None:
        self._values[key] = value
        self._changed.add(key)

    def save(self, batch: Batch) -> None:
        for key in self._changed:
            name, text = _name(key), json.dumps(self._values[key], separators=(",", ":"))
            pieces = [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]
            batch.checkpoint(name, [len(pieces), pieces[0]])
            for number, piece in enumerate(pieces[1:], 1):
                batch.checkpoint(f"{name}/{number}", piece)


class Index:
    """A sorted set, as a B+ tree of notes, so that a step reads a few small pages however long the history is.

    A page has `entries`, and unless it is a leaf, one more of `pages`. An entry there is the least of the next page.
    Pages are never merged, since entries are seldom removed.
    """

    def __init__(self, notes: Notes, *key: str) -> None:
        self._notes, self._key = notes, key

    def add(self, entry: Entry) -> bool:
        """False if it was there."""
        path = self._path(entry)
        name, page = path.pop()
        place = bisect.bisect_left(page["entries"], entry)
        if page["entries"][place : place + 1] == [entry]:
            return False
        page["entries"].insert(place, entry)
        while len(page["entries"]) > _FANOUT:
            least, right = self._split(page)
            if not path:  # the root keeps its name, so its left half moves out too
                page = {"entries": [least], "pages": [self._store(page), right]}
                break
            self._notes.put(page, *self._key, name)
            name, page = path.pop()
            place = bisect.bisect(page["entries"], least)
            page["entries"].insert(place, least)
            page["pages"].insert(place + 1, right)
        self._notes.put(page, *self._key, name)
        return True

    def discard(self, entry: Entry) -> None:
        name, page = self._path(entry)[-1]
        if entry in page["entries"]:
            page["entries"].remove(entry)
            self._notes.put(page, *self._key, name)

    def before(self, bound: Entry) -> Entry | None:
        """The greatest entry that is less."""
        return next(self._walk("", bound, forward=False), None)

    def after(self, bound: Entry) -> Entry | None:
        """The least entry that is greater."""
        return next(self.between(bound), None)

    def between(self, low: Entry, high: Entry | None = None) -> Iterator[Entry]:
        """In order, and without the bounds. `[]` is less than every entry."""
        for entry in self._walk("", low, forward=True):
            if high is not None and entry >= high:
                return
            yield entry

    def _walk(self, name: str, bound: Entry, forward: bool) -> Iterator[Entry]:
        page = self._page(name)
        entries, pages = page["entries"], page["pages"]
        place = bisect.bisect_right(entries, bound) if forward else bisect.bisect_left(entries, bound)
        if not pages:
            yield from entries[place:] if forward else reversed(entries[:place])
        for each in pages[place:] if forward else reversed(pages[: place + 1]):
            yield from self._walk(each, bound, forward)

    def _path(self, entry: Entry) -> list[tuple[str, Any]]:
        path = [("", page := self._page(""))]
        while page["pages"]:
            name = page["pages"][bisect.bisect(page["entries"], entry)]
            path.append((name, page := self._page(name)))
        return path

    def _split(self, page: Any) -> tuple[Entry, str]:
        """Moves the upper half to a new page, and returns its least entry and its name."""
        entries, pages, half = page["entries"], page["pages"], _FANOUT // 2
        page.update(entries=entries[:half], pages=pages[: half + 1])
        return entries[half], self._store({"entries": entries[half + bool(pages) :], "pages": pages[half + 1 :]})

    def _store(self, page: Any) -> str:
        number = (self._notes.get(*self._key, "pages") or 0) + 1
        self._notes.put(number, *self._key, "pages")
        self._notes.put(page, *self._key, str(number))
        return str(number)

    def _page(self, name: str) -> Any:
        return self._notes.get(*self._key, name) or {"entries": [], "pages": []}


def _name(key: tuple[str, ...]) -> str:
    return "provenance/" + hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]

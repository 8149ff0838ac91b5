"""Keys, and the tables that say which task owns each.

A key crosses JSON between the task that routes it and the task that owns it, and both must take it for the same key.
So everything here works on a key's *label*: ASCII text that is equal for keys that Python's dictionaries take for
equal (1, 1.0 and True), and for those that JSON makes equal (a tuple and a list).
"""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterator
from hashlib import blake2b
from json.encoder import encode_basestring_ascii
from math import isfinite

import msgspec

from activedata.errors import InvalidInput, quote

Layout = dict[str, list[str]]
"""For each keyed operator, the server of each of its tasks. A task's position in that list is its *slot*."""


def label_of(key: object) -> str:
    """Raises `InvalidInput` for a value that would not reach another task as the same key."""
    if isinstance(key, str):
        if not key.isascii() and key.encode(errors="ignore").decode() != key:
            raise InvalidInput(f"The key {quote(key)} is not valid Unicode, so it would change on its way.")
        return encode_basestring_ascii(key)
    if key is None:
        return "null"
    if isinstance(key, int) or (isinstance(key, float) and key.is_integer()):
        return str(int(key))
    if isinstance(key, float) and isfinite(key):
        return repr(float(key))
    if isinstance(key, list | tuple):
        return f"[{','.join(map(label_of, key))}]"
    raise InvalidInput(f"A key must be text, a finite number, a boolean, None or a list of those, not {quote(key)}.")


def key_of(label: str) -> Hashable:
    """The key that has this label, with a tuple for each list."""
    return _frozen(json.loads(label))


def _frozen(value: Hashable | list[Hashable]) -> Hashable:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def hashed(label: str, slots: int) -> int:
    """The slot of a key that no table lists. It is the same in every process, on every machine."""
    return int.from_bytes(blake2b(label.encode(), digest_size=8).digest()) % slots


class Tables(msgspec.Struct, frozen=True):
    """For each operator, the slots of the keys that were placed. Empty tables are plain hashing."""

    placed: dict[str, dict[str, int]] = {}

    def slot(self, operator: str, label: str, slots: int) -> int:
        table = self.placed.get(operator)
        slot = table.get(label) if table else None
        return hashed(label, slots) if slot is None else slot

    def moves(self, to: Tables, operator: str, slots: int) -> Iterator[tuple[str, int, int]]:
        """Each key whose owner differs in `to`, with its old slot and its new one."""
        for label in self.placed.get(operator, {}) | to.placed.get(operator, {}):
            old, new = self.slot(operator, label, slots), to.slot(operator, label, slots)
            if old != new:
                yield label, old, new

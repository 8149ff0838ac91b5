"""The keys that have been used. Like the items, they are in the log at once, and saved to their table in bulk."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Sequence

from activedata.store.database import Database
from activedata.store.records import Entry

Use = tuple[bytes, int]
"""The fingerprint of the command that used a key, and the seq of its event."""

REUSABLE = b"r"
"""The prefix of keys that only point at an event, and that a later event may take over."""
_HANDLER = b"h"
_FIRST = bytes(4)


def handler_keys(cause: int) -> bytes:
    """The prefix of the keys of all that handlers publish in answer to an event."""
    return _HANDLER + cause.to_bytes(8)


def handler_key(cause: int, deed: bytes, occurrence: int) -> bytes:
    return handler_keys(cause) + deed + occurrence.to_bytes(len(_FIRST))


class Keys:
    """Valid only inside a transaction that the `Ledger` has brought up to date."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self.unsaved: dict[bytes, Use] = {}
        self.looked_up: dict[bytes, Use | None] = {}
        """What the table has, as far as this transaction has asked."""
        self._recurring: dict[bytes, list[bytes]] = {}
        """The unsaved keys of handlers' second and later occurrences, in order, by what precedes the occurrence."""

    def add(self, key: bytes, fingerprint: bytes, seq: int) -> None:
        self.unsaved[key] = fingerprint, seq
        if key.startswith(_HANDLER) and not key.endswith(_FIRST):
            bisect.insort(self._recurring.setdefault(key[: -len(_FIRST)], []), key)

    def is_overtaken(self, key: bytes) -> bool:
        """Whether the key of a later occurrence of the same handler's deed has been used."""
        prefix = key[: -len(_FIRST)]
        known = self._recurring.get(prefix, [])
        if any(later in self.unsaved for later in known[bisect.bisect(known, key) :]):
            return True
        return bool(self._db.rows("SELECT 1 FROM keys WHERE key > ? AND key < ? LIMIT 1", key, prefix + b"\xff"))

    def prefetch(self, keys: Sequence[bytes]) -> None:
        if unknown := sorted([key for key in keys if key not in self.unsaved and key not in self.looked_up]):
            rows = self._db.among("SELECT key, fingerprint, seq FROM keys WHERE key IN (*)", unknown)
            self.looked_up.update(dict.fromkeys(unknown))
            self.looked_up.update((key, (fingerprint, seq)) for key, fingerprint, seq in rows)

    def use(self, key: bytes) -> Use | None:
        if key in self.unsaved:
            return self.unsaved[key]
        if key not in self.looked_up:
            self.prefetch([key])
        return self.looked_up[key]

    def saved_between(self, low: bytes, high: bytes) -> list[int]:
        """The seqs of the saved keys in that range."""
        return [seq for (seq,) in self._db.rows("SELECT seq FROM keys WHERE key > ? AND key < ?", low, high)]

    def save(self) -> None:
        rows = [(key, *self.unsaved[key]) for key in sorted(self.unsaved)]
        if reused := [row[:1] for row in rows if row[0].startswith(REUSABLE)]:
            self._db.many("DELETE FROM keys WHERE key = ?", reused)
        self._db.insert("keys", rows)
        self.mark_saved()

    def mark_saved(self) -> None:
        self.unsaved.clear()
        self._recurring.clear()
        self.looked_up.clear()

    def drop(self, entries: Iterable[Entry]) -> None:
        """Frees the saved keys of these events."""
        rows = [(entry.key[0], entry.seq) for entry in entries if entry.key]
        self._db.many("DELETE FROM keys WHERE key = ? AND seq = ?", rows)

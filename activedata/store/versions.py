"""The saved state of item versions, and its indexes by id, place, tag, life cycle and deadline.

These tables trail the log: they are right as of the seq in `head.saved`.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Collection, Iterable, Sequence

import msgspec

from activedata.net.dealing import Tokens, tags_of
from activedata.net.model import TERMINATED
from activedata.store.database import Database, Row
from activedata.store.records import Record, Version

NOWHERE = ""
ENDED = "-"
"""Values of the `places` column for a superseded and a terminated version. Both sort before every place's name."""
LATE = "~"
"""In that column, before the name of a place once more, if a token there is overdue."""

Due = Callable[[Version], int | None]

encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Version).decode


_UNREAD = msgspec.Raw()


class Glance(Record):
    """A `Version` for reading in bulk, with the same fields in the same order. Most are left undecoded."""

    key: int
    model: msgspec.Raw
    id: str
    number: int
    tokens: msgspec.Raw
    since: msgspec.Raw
    issued: int
    facts: bytes
    last: int
    began: int = 0
    fired: int | None = None
    retagged: int = 0
    cycle: int = 0
    parents: msgspec.Raw = _UNREAD
    former: msgspec.Raw = _UNREAD
    maker: msgspec.Raw = _UNREAD
    noticed: msgspec.Raw = _UNREAD
    superseded: bool = False
    pruned: int = 0
    attested: int = 0
    attested_in: int = 0


_decode_glance = msgspec.msgpack.Decoder(Glance).decode


def glance(version: Version) -> Glance:
    return _decode_glance(encode(version))


@functools.lru_cache(maxsize=256)
def token_places(tokens: bytes) -> tuple[str, ...]:
    """The place of each of a glance's tokens. Thousands of items share a handful of markings."""
    return tuple([token.place for token in msgspec.msgpack.decode(tokens, type=Tokens)])


def places_of(version: Version) -> str:
    """The occupied places as one string. A model's items have few distinct ones, so one index serves them all."""
    tokens = version.tokens
    if version.superseded or not tokens:
        return NOWHERE
    if len(tokens) == 1 and not version.noticed:
        return ENDED if tokens[0].place == TERMINATED else tokens[0].place
    late = {LATE + token.place for token in tokens if token.replica in version.noticed}
    return " ".join([*sorted({token.place for token in tokens}), *sorted(late)])


def unpack_places(places: str) -> list[str]:
    return [TERMINATED] if places == ENDED else places.split()


def tag_rows(versions: Iterable[Version]) -> list[Row]:
    return [(tag, version.key) for version in versions if not version.superseded for tag in tags_of(version.tokens)]


class Versions:
    """Reads and writes the tables inside the caller's transaction."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self.bytes_read = 0

    def newest(self, model: str, ids: Sequence[str]) -> list[Version]:
        sql = "SELECT state FROM versions WHERE model = ? AND past = 0 AND id IN (*)"
        return self._decoded(self._db.among(sql, ids, model))

    def past(self, model: str, id: str, first: int, last: int) -> list[Version]:
        """The superseded versions with numbers in that range."""
        sql = "SELECT state FROM versions WHERE model = ? AND id = ? AND past BETWEEN ? AND ?"
        return self._decoded(self._db.rows(sql, model, id, max(first, 1), last))

    def by_key(self, keys: Sequence[int]) -> list[Version]:
        return self._decoded(self._db.among("SELECT state FROM versions WHERE key IN (*)", keys))

    def after(self, key: int, limit: int) -> list[Version]:
        return self._decoded(self._db.rows("SELECT state FROM versions WHERE key > ? ORDER BY key LIMIT ?", key, limit))

    def in_cycle(self, cycle: int) -> list[Version]:
        return self._decoded(self._db.rows("SELECT state FROM versions WHERE cycle > 0 AND cycle = ?", cycle))

    def cycle_size(self, cycle: int) -> int:
        return int(self._db.rows("SELECT count(*) FROM versions WHERE cycle > 0 AND cycle = ?", cycle)[0][0])

    def standing(self, cycle: int, model: str, terminated: bool) -> list[Version]:
        """The life cycle's newest versions in a model, either live or terminated. Past ones are not visited."""
        sign = "=" if terminated else ">"
        sql = f"SELECT state FROM versions WHERE cycle > 0 AND cycle = ? AND model = ? AND places {sign} ?"
        return self._decoded(self._db.rows(sql, cycle, model, ENDED))

    def last_past(self, cycle: int, later: Version) -> list[Version]:
        """The item's last superseded version before `later` in that life cycle, if it has one."""
        sql = (
            "SELECT state FROM versions WHERE cycle > 0 AND cycle = ? AND model = ? AND places = ? AND id = ? "
            "AND key < ? ORDER BY key DESC LIMIT 1"
        )
        return self._decoded(self._db.rows(sql, cycle, later.model, NOWHERE, later.id, later.key))

    def due_by(self, now: int, limit: int) -> list[Version]:
        sql = "SELECT state FROM versions WHERE due > 0 AND due < ? ORDER BY due LIMIT ?"
        return self._decoded(self._db.rows(sql, now, limit))

    def next_due(self) -> int | None:
        due: int | None = self._db.rows("SELECT min(due) FROM versions WHERE due > 0")[0][0]
        return due

    def combinations(self, model: str) -> list[str]:
        """The distinct values of `places` among the model's newest versions, found by skipping through the index."""
        found = [NOWHERE]
        sql = "SELECT min(places) FROM versions WHERE model = ? AND places > ?"
        while (following := self._db.rows(sql, model, found[-1])[0][0]) is not None:
            found.append(following)
        return found[1:]

    def count(self, model: str, most: int) -> int:
        """How many versions the model has, counting no further than `most`."""
        sql = "SELECT count(*) FROM (SELECT 1 FROM versions WHERE model = ? LIMIT ?) AS counted"
        return int(self._db.rows(sql, model, most)[0][0])

    def keys_on(self, model: str, combinations: Iterable[str], after: int, limit: int) -> list[int]:
        """The lowest keys above `after` among the versions with one of those combinations of places."""
        sql = "SELECT key FROM versions WHERE model = ? AND places = ? AND key > ? ORDER BY key LIMIT ?"
        rows = (row for places in combinations for row in self._db.rows(sql, model, places, after, limit))
        return sorted(key for (key,) in rows)[:limit]

    def keys_tagged(self, tag: str, after: int, limit: int) -> list[int]:
        sql = "SELECT key FROM tags WHERE tag = ? AND key > ? ORDER BY key LIMIT ?"
        return [key for (key,) in self._db.rows(sql, tag, after, limit)]

    def ids_from(self, model: str, id: str, limit: int) -> list[str]:
        """The ids that sort at or after this one."""
        sql = "SELECT id FROM versions WHERE model = ? AND id >= ? AND past = 0 ORDER BY id LIMIT ?"
        return [found for (found,) in self._db.rows(sql, model, id, limit)]

    def live_between(self, model: str, first: str, end: str, limit: int) -> list[Glance]:
        """The live versions with ids from `first` up to `end`, in order of id."""
        # As an expression, the test of `places` cannot tempt a planner away from the index by id.
        sql = (
            "SELECT state FROM versions WHERE model = ? AND id >= ? AND id < ? AND past = 0 AND places || '' > ? "
            "ORDER BY id LIMIT ?"
        )
        return [_decode_glance(state) for (state,) in self._db.rows(sql, model, first, end, ENDED, limit)]

    def save(self, changed: Collection[Version], saved: int, due: Due) -> None:
        """Writes the versions that have changed since the tables were saved, at seq `saved`."""
        ordered = sorted(changed, key=operator.attrgetter("key"))
        old = [version for version in ordered if version.key <= saved]
        new = ordered[len(old) :]
        retagged = [version for version in old if version.retagged > saved or version.superseded]
        had, has = set(tag_rows(self.by_key([version.key for version in retagged]))), set(tag_rows(retagged))
        self._untag(had - has)
        self._db.update("versions", ["past"], [(v.number, v.key) for v in old if v.superseded])
        self._db.update(
            "versions",
            ["places", "cycle", "due", "state"],
            [(places_of(v), v.cycle, due(v) or 0, encode(v), v.key) for v in old],
        )
        self._db.insert("versions", [self.row(version, due) for version in new])
        self._db.insert("tags", [*sorted(has - had), *tag_rows(new)])

    def delete(self, versions: Sequence[Version]) -> None:
        self._untag(tag_rows(versions))
        self._db.many("DELETE FROM versions WHERE key = ?", [(version.key,) for version in versions])

    @staticmethod
    def row(v: Version, due: Due) -> Row:
        return v.key, v.model, v.id, v.number if v.superseded else 0, places_of(v), v.cycle, due(v) or 0, encode(v)

    def _untag(self, rows: Iterable[Row]) -> None:
        self._db.many("DELETE FROM tags WHERE tag = ? AND key = ?", sorted(rows))

    def _decoded(self, rows: list[Row]) -> list[Version]:
        states = [state for (state,) in rows]
        self.bytes_read += sum(map(len, states))
        return list(map(decode, states))

"""The one schema and the portable SQL, as PostgreSQL needs them.

An index entry holds at most 2.7 kB, and an id or a list of places can be longer. So indexes hold `short(value)`, and
comparisons are rewritten to match. That is the value itself up to 200 characters. Beyond, it is those 200 and a
SHA-256 of the whole, which no unabridged value can equal. Long values that begin alike sort by their hash.

Every statement is written to walk one index. PostgreSQL would choose by statistics, and those taken from a small
table lead it to read a large one whole, once for each row of a batch. It takes no hints, so where indexes compete,
each is made partial on a condition that is always true and that names it. A statement gets the condition of the index
that fits it best, and so can use no other.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
import sqlite3
from collections.abc import Iterator, Sequence

import attrs

from activedata.store import schema

SCHEMA = "activedata"
PLANNING = {
    "search_path": SCHEMA,
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "enable_sort": "off",
    "enable_memoize": "off",
    "jit": "off",
    "max_parallel_workers_per_gather": "0",
}
JOINING = [name for name in PLANNING if name.startswith("enable_")]
"""What is turned on again for a join of temporary tables, whose statistics are fresh."""

_TYPES = {"INTEGER": "BIGINT", "BLOB": "BYTEA", "TEXT": 'TEXT COLLATE "C"'}
_LONG = r"\b(id|places)\b"
_INDEX = r"CREATE (UNIQUE )?INDEX (\w+) ON (\w+) \(([^)]+)\)(?: WHERE ([^;]+))?;"
_SEARCH = r"((?:FROM|UPDATE) (\w+)(?: SET .*?)? WHERE )(.*?)(?=SELECT|ORDER BY|$)"
# `convert_to` is not immutable, so the text's bytes are had through `decode`.
_SHORT = r"""
CREATE FUNCTION short(value text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN length(value) <= 200 THEN value
    ELSE left(value, 200) || encode(sha256(decode(replace(value, chr(92), repeat(chr(92), 2)), 'escape')), 'hex') END
"""
_TUNING = (
    "ALTER TABLE log ALTER body SET STORAGE EXTERNAL",  # it is compressed already
    "ALTER TABLE versions SET (fillfactor = 80)",
)


@attrs.frozen
class Table:
    name: str
    columns: tuple[str, ...]
    """As they are declared in PostgreSQL."""
    key: dict[str, int]
    """The columns of the primary key in its order, each with its place in a row."""


@attrs.frozen
class Index:
    name: str
    table: str
    columns: tuple[str, ...]
    unique: bool
    condition: str = ""

    @property
    def hint(self) -> str:
        return f"num_nulls({self.columns[0]}, '{self.name}'::text) = 0"

    @property
    def has_rivals(self) -> bool:
        others = (index for index in indexes() if index.table == self.table and index != self)
        return any(column in other.columns for other in others for column in self.columns)

    def fit(self, conditions: str) -> float:
        """How many of its leading columns the conditions fix. A range on the next counts half."""
        if self.condition not in conditions:
            return 0
        fixed = len(list(itertools.takewhile(lambda c: re.search(rf"\b{c} = ", conditions), self.columns)))
        ranged = any(re.search(rf"\b{c} ([<>]|BETWEEN)", conditions) for c in self.columns[fixed : fixed + 1])
        return fixed + ranged / 2 + bool(self.condition) / 4


@functools.cache
def tables() -> tuple[Table, ...]:
    """The schema, as SQLite itself reads it."""
    found = []
    with contextlib.closing(sqlite3.connect(":memory:")) as model:
        model.executescript(schema.TABLES)
        for (table,) in model.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            columns, key = [], []
            for place, name, kind, required, default, rank in model.execute(f"PRAGMA table_info({table})"):
                rules = (" NOT NULL" if required or rank else "") + (f" DEFAULT {default}" if default else "")
                columns.append(f"{name} {_TYPES[kind]}{rules}")
                key += [(rank, name, place)] if rank else []
            found.append(Table(table, tuple(columns), {name: place for _, name, place in sorted(key)}))
    return tuple(found)


@functools.cache
def indexes() -> tuple[Index, ...]:
    found = [Index(f"{table.name}_pkey", table.name, tuple(table.key), True) for table in tables() if table.key]
    for unique, name, table, columns, condition in re.findall(_INDEX, schema.TABLES):
        implied = ["key"] if table == "versions" and "places" in columns else []  # SQLite ends each with the row's key
        found.append(Index(name, table, (*columns.split(", "), *implied), bool(unique), condition))
    return tuple(found)


def definitions() -> Iterator[str]:
    """The statements that make the tables, inside the schema."""
    yield _SHORT
    yield f"CREATE TABLE format AS SELECT {schema.FORMAT} AS version, now() AS made"
    for table in tables():
        yield f"CREATE TABLE {table.name} ({', '.join(table.columns)})"
    for index in indexes():
        conditions = " AND ".join(filter(None, [index.condition, index.hint if index.has_rivals else ""]))
        yield (
            f"CREATE {'UNIQUE ' * index.unique}INDEX {index.name} ON {index.table} "
            f"({_shorten(', '.join(index.columns))}){conditions and ' WHERE '}{conditions}"
        )
    yield from _TUNING


@functools.lru_cache(maxsize=512)
def translate(sql: str) -> tuple[str, bool]:
    """The statement for PostgreSQL, and whether it yields rows.

    `IN (*)` takes an array without repeats. As in SQLite, the list is answered in parts, here of one value each, so an
    order or a group holds only within a value.
    """
    yields = sql.startswith(("SELECT", "FETCH")) or " RETURNING " in sql
    numbers = itertools.count(1)
    sql = re.sub(r"\?", lambda _: f"${next(numbers)}", sql)
    if "IN (*)" in sql:  # one look-up for each value; the offset keeps that from being turned into a join
        each, limit = sql.replace("IN (*)", "= wanted"), "".join(re.findall(r" LIMIT \d+$", sql))
        sql = f"SELECT found.* FROM unnest(${next(numbers)}) AS wanted, LATERAL ({each} OFFSET 0) AS found{limit}"
    sql = re.sub(_SEARCH, _hinted, sql)
    sql = re.sub(rf"^SELECT min\({_LONG}\) (.*)", r"SELECT (SELECT \1 \2 ORDER BY \1 LIMIT 1)", sql)
    sql = re.sub(rf"ORDER BY (model, )?{_LONG}", r"ORDER BY \1short(\2)", sql)
    sql = re.sub(r"\(model, id(, [\w, ]+\) > \(\$\d+, )(\$\d+)", r"(model, short(id)\1short(\2)", sql)
    sql = re.sub(r"ON CONFLICT \([^)]*\)", lambda target: _shorten(target[0]), sql)
    head, where, conditions = sql.partition(" WHERE ")
    conditions = re.sub(rf"{_LONG} ([<>]=?|=) (\$\d+|wanted)", r"short(\1) \2 short(\3)", conditions)
    return head + where + conditions, yields


def retyped(definition: str) -> str:
    return re.sub(r"\b(INTEGER|BLOB|TEXT)\b", lambda kind: _TYPES[kind[0]], definition)


def bulk_insert(table: str, width: int) -> str:
    """Takes an array for each column."""
    return f"INSERT INTO {table} SELECT {', '.join(f'unnest(${n + 1})' for n in range(width))}"


def bulk_update(table: str, columns: Sequence[str]) -> str:
    """Takes an array for each column, and then one of keys. Rows are found by address, so there is one way to join."""
    arrays = ", ".join(f"unnest(${n + 1}) AS {column}" for n, column in enumerate([*columns, "key"]))
    changes = ", ".join(f"{column} = given.{column}" for column in columns)
    address = translate(f"SELECT ctid FROM {table} WHERE key = sent.key")[0]
    given = f"SELECT *, ({address}) AS address FROM (SELECT {arrays}) AS sent OFFSET 0"
    return f"UPDATE {table} SET {changes} FROM ({given}) AS given WHERE {table}.ctid = given.address"


def _hinted(search: re.Match[str]) -> str:
    start, table, conditions = search.groups()
    candidates = [index for index in indexes() if index.table == table and index.fit(conditions)]
    best = max(candidates, key=lambda index: index.fit(conditions), default=None)
    return f"{start}{best.hint} AND {conditions}" if best and best.has_rivals else search[0]


def _shorten(columns: str) -> str:
    return re.sub(_LONG, r"short(\1)", columns)

"""The one schema and the portable SQL, as PostgreSQL needs them.

An index entry holds at most 2.7 kB, and an id or a list of places can be longer. So indexes hold `short(value)`, and
comparisons are rewritten to match. That is the value itself up to 200 characters. Beyond, it is those 200 and a
SHA-256 of the whole, which no unabridged value can equal. Long values that begin alike sort by their hash.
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
    # Every statement is written to walk an index. Statistics that were taken while a table was small would say to
    # scan it instead, and a prepared statement would keep to that as the table grew.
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

_TYPES = {"INTEGER": "BIGINT", "BLOB": "BYTEA", "TEXT": 'TEXT COLLATE "C"'}
_LONG = r"\b(id|places)\b"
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


def definitions() -> Iterator[str]:
    """The statements that make the tables, inside the schema."""
    yield _SHORT
    yield f"CREATE TABLE format AS SELECT {schema.FORMAT} AS version, now() AS made"
    for table in tables():
        yield f"CREATE TABLE {table.name} ({', '.join(table.columns)})"
        if re.search(_LONG, key := ", ".join(table.key)):
            yield f"CREATE UNIQUE INDEX {table.name}_pkey ON {table.name} ({_shorten(key)})"
        elif key:
            yield f"ALTER TABLE {table.name} ADD PRIMARY KEY ({key})"
    for start, columns, rest in re.findall(r"(CREATE (?:UNIQUE )?INDEX [^(]+)\(([^)]+)\)([^;]*)", schema.TABLES):
        implied = ", key" if "versions_by_place" in start else ""  # SQLite ends every index with the row's key
        yield f"{start}({_shorten(columns)}{implied}){rest}"
    yield from _TUNING


def indexes() -> list[str]:
    return [f"{table.name}_pkey" for table in tables() if table.key] + re.findall(r"INDEX (\w+)", schema.TABLES)


@functools.lru_cache(maxsize=512)
def translate(sql: str) -> tuple[str, bool]:
    """The statement for PostgreSQL, and whether it yields rows. `IN (*)` takes an array without repeats."""
    yields = sql.startswith(("SELECT", "FETCH")) or " RETURNING " in sql
    numbers = itertools.count(1)
    sql = re.sub(r"\?", lambda _: f"${next(numbers)}", sql)
    if "IN (*)" in sql:  # one look-up for each value, whatever the planner believes about the table
        each = sql.replace("IN (*)", "= wanted")
        sql = f"SELECT found.* FROM unnest(${next(numbers)}) AS wanted, LATERAL ({each} OFFSET 0) AS found"
    sql = re.sub(rf"^SELECT min\({_LONG}\) (.*)", r"SELECT (SELECT \1 \2 ORDER BY \1 LIMIT 1)", sql)
    sql = re.sub(rf"ORDER BY {_LONG} LIMIT", r"ORDER BY short(\1) LIMIT", sql)
    sql = re.sub(r"ON CONFLICT \([^)]*\)", lambda target: _shorten(target[0]), sql)
    head, where, conditions = sql.partition(" WHERE ")
    conditions = re.sub(rf"{_LONG} ([<>]=?|=) (\$\d+|wanted)", r"short(\1) \2 short(\3)", conditions)
    return head + where + conditions, yields


def bulk_insert(table: str, width: int) -> str:
    """Takes an array for each column."""
    return f"INSERT INTO {table} SELECT {', '.join(f'unnest(${n + 1})' for n in range(width))}"


def bulk_update(table: str, columns: Sequence[str]) -> str:
    """Takes an array for each column, and then one of keys."""
    arrays = ", ".join(f"unnest(${n + 1}) AS {column}" for n, column in enumerate([*columns, "key"]))
    changes = ", ".join(f"{column} = given.{column}" for column in columns)
    return f"UPDATE {table} SET {changes} FROM (SELECT {arrays}) AS given WHERE {table}.key = given.key"


def _shorten(columns: str) -> str:
    return re.sub(_LONG, r"short(\1)", columns)

"""Copies a whole store, row for row, between any two databases. Only a page of rows is in memory at a time."""

from __future__ import annotations

import contextlib
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from activedata.errors import AlreadyExists, Stale, Unavailable
from activedata.store.database import Database, Progress, Row
from activedata.store.postgres_dialect import Table, tables
from activedata.store.schema import NEW_EDITION
from activedata.store.sqlite import SQLite, new_backup

_PAGE = 1_000
_PAGES = {"log": 16, "senders": 64, "leases": 64}
"""Rows at a time, for the tables whose rows can be large."""
_FOLLOW_THE_LOG = frozenset(["log", "versions", "tags", "keys", "links", "edges", "referrers", "members"])
"""Tables that never change unless `head` or the log's last row does."""


def copy(
    source: Database, target: Database, progress: Progress, check: Callable[[Database], None] = lambda target: None
) -> None:
    """Fills an empty store with all that another holds, in one transaction.

    `check` is given the target inside that transaction, and raises to undo it. Raises `AlreadyExists` if the target
    is not empty, and `Stale` if either store is being served or the source is written to meanwhile.
    """
    _refuse_served(source)
    _refuse_served(target)
    try:
        source.begin(write=False)
        target.begin(write=True)
        if any(target.rows(f"SELECT 1 FROM {table.name} LIMIT 1") for table in tables() if table.name != "head"):
            raise AlreadyExists(f"The store {target.name} is not empty, and a copy never overwrites or merges.")
        if source.rows("SELECT store FROM head") == target.rows("SELECT store FROM head"):
            raise AlreadyExists(f"{source.name} and {target.name} are the same store.")
        before = _fingerprint(source)
        transfer(source, target, progress)
        source.rollback()
        check(target)
        source.begin(write=True)  # so that nothing comes between this last look and the commit
        _refuse_served(source)
        if _fingerprint(source) != before:
            raise Stale(
                f"The store {source.name} was written to during the copy, so nothing was copied. "
                "Stop its publishers, watchers and handlers, and try again."
            )
        target.commit()
        if source.rows("SELECT 1 FROM head WHERE term > 0"):  # so a forgotten service cannot take its clients back
            source.rows("UPDATE head SET moved_to = ?", target.name)
            source.commit()
    finally:
        source.rollback()
        target.rollback()


def transfer(source: Database, target: Database, progress: Progress) -> None:
    """Writes every row and reads it back, inside the caller's transactions on both."""
    total = 2 * sum(source.rows(f"SELECT count(*) FROM {table.name}")[0][0] for table in tables())
    done = 0

    def counted(pages: Iterable[list[Row]]) -> Iterator[list[Row]]:
        nonlocal done
        for page in pages:
            yield page
            progress(done := done + len(page), total)

    target.rows("DELETE FROM head")
    for table in tables():
        written = 0
        for page in counted(_pages(source, table)):
            target.insert(table.name, page)
            written += _digest([page])
        if _digest(counted(_pages(target, table))) != written:
            raise Unavailable(f"The copy of the table {table.name} differs from the original, so nothing was copied.")
    target.rows(NEW_EDITION, uuid.uuid4().hex[:12])


@contextlib.contextmanager
def new_file(path: Path) -> Iterator[Database]:
    """An empty SQLite store that only its owner can read. It gets that name when the block has ended well."""
    with new_backup(path) as draft, contextlib.closing(SQLite(draft, create=True)) as db:
        yield db
        db.rows("PRAGMA wal_checkpoint(TRUNCATE)")  # closing would do this too, but would keep quiet about a full disk


def _refuse_served(db: Database) -> None:
    with contextlib.closing(db.seat()) as seat:
        if seat.is_taken():
            raise Stale(f"`activedata serve` is running on {db.name}. Stop it and its standbys, and try again.")


def _fingerprint(db: Database) -> list[object]:
    """Changes with every write, also one that logs nothing, such as a handler's progress."""
    rest = (_digest(_pages(db, table)) for table in tables() if table.name not in _FOLLOW_THE_LOG)
    return [db.rows("SELECT last, crc FROM log ORDER BY last DESC LIMIT 1"), *rest]


def _digest(pages: Iterable[list[Row]]) -> int:
    """The same for the same rows in any order, within one process."""
    return sum(sum(map(hash, page)) for page in pages)


def _pages(db: Database, table: Table) -> Iterator[list[Row]]:
    everything, size = f"SELECT * FROM {table.name}", _PAGES.get(table.name, _PAGE)
    if not table.key:
        yield db.rows(everything)
    elif isinstance(db, SQLite):
        key, marks = ", ".join(table.key), ", ".join("?" * len(table.key))
        page = db.rows(f"{everything} ORDER BY {key} LIMIT {size}")
        while page:
            yield page
            last = [page[-1][place] for place in table.key.values()]
            page = db.rows(f"{everything} WHERE ({key}) > ({marks}) ORDER BY {key} LIMIT {size}", *last)
    else:
        db.rows(f"DECLARE all_{table.name} NO SCROLL CURSOR FOR {everything}")
        while page := db.rows(f"FETCH {size} FROM all_{table.name}"):
            yield page
        db.rows(f"CLOSE all_{table.name}")

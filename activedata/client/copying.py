"""Moving a store: from SQLite to PostgreSQL, or back."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Any, cast

import attrs

from activedata.errors import InvalidInput, InvalidStore
from activedata.service.ledger import Ledger
from activedata.service.verification import Replay, Verification
from activedata.store import copying
from activedata.store.database import Database, Progress
from activedata.store.opening import open_store, path_of


@attrs.frozen
class Copied:
    """What `copy_store` copied. The two stores are named without their passwords."""

    source: str
    target: str
    events: int
    versions: int


def copy_store(
    source: str | os.PathLike[str], target: str | os.PathLike[str], *, progress: Progress = lambda done, total: None
) -> Copied:
    """Copies all that a store holds, with its identity, seqs, keys and subscriptions' positions, or else nothing.

    Each is a file's path or a postgresql:// URL. The copy is read back and verified before it is committed. The
    source is left as it was, so point every client at the target before any of them starts again.

    Raises `AlreadyExists` if the target is a file that exists or a store that holds anything, `Stale` if `serve` is
    running on either or the source is written to meanwhile, and `InvalidStore` if the copy fails verification.
    """
    if not all(isinstance(store, str | os.PathLike) for store in (source, target)):
        raise InvalidInput("The source and the target must each be a path or a URL.")
    path = path_of(os.fspath(target))
    verified: list[Verification] = []

    def half(number: int) -> Progress:
        return lambda done, total: progress(500 * number + 500 * min(done, total) // max(total, 1), 1_000)

    def check(db: Database) -> None:
        ledger = Ledger(cast(Database, _Begun(db)))
        ledger.begin(write=False)
        verified.append(result := Replay(ledger, half(1)).run())
        if result.problems:
            raise InvalidStore(
                f"The copy of {old.name} fails verification, so nothing was copied. {result.problems[0]} "
                "Run `activedata verify` on the source."
            )

    with contextlib.ExitStack() as stack:
        old = stack.enter_context(contextlib.closing(open_store(os.fspath(source), create=False)))
        if path is None:
            new = stack.enter_context(contextlib.closing(open_store(os.fspath(target), create=True)))
            name = new.name
        else:
            name = os.path.abspath(path)
            new = stack.enter_context(copying.new_file(Path(name)))
        copying.copy(old, new, half(0), check)
    progress(1_000, 1_000)
    return Copied(old.name, name, verified[0].events, verified[0].versions)


class _Begun:
    """A database whose open transaction a ledger joins, and so reads what is not committed yet."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def begin(self, write: bool) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self._db, name)

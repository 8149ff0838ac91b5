"""The small interface behind which a database sits. The tables' modules speak portable SQL through it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

Row = tuple[Any, ...]
Progress = Callable[[int, int], None]
"""Called during long work with how much is done, and how much there is."""


class Database(Protocol):
    """One connection, for one thread at a time. SQL marks its parameters with `?`.

    Every method raises `Unavailable` if the database fails, except that `commit` raises `OutcomeUnknown` when it
    cannot tell whether the transaction is on disk.
    """

    name: str
    """Where the store is, for messages. It holds no password."""

    def begin(self, write: bool) -> None:
        """Starts a transaction that sees one snapshot. A writing one first waits until it is the only writer."""

    def commit(self) -> None:
        """Ends the transaction. What it wrote is on disk when this returns."""

    def rollback(self) -> None:
        """Ends the transaction, if there is one, and undoes it. Never raises."""

    def rows(self, sql: str, *parameters: Any) -> list[Row]:
        """Runs a statement, and returns all that it yields."""

    def among(self, sql: str, values: Sequence[Any], *parameters: Any) -> list[Row]:
        """Like `rows`, for a query whose last parameter is a list of any length, written `IN (*)`."""

    def many(self, sql: str, rows: Sequence[Row]) -> None:
        """Runs a statement once for each row of parameters."""

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        """Adds whole rows, none of which is there yet."""

    def update(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
        """Sets columns. Each row holds their values, and then the `key` of the row to change."""

    def another(self) -> Database:
        """A second connection, for a long read that must not hold up this one."""

    def damage(self) -> list[str]:
        """What the database's own consistency check finds."""

    def backup(self, target: Path, progress: Progress) -> None:
        """Writes a consistent copy of the store to a new file."""

    def close(self) -> None: ...

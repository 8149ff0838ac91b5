"""The small interface behind which a database sits. The tables' modules speak portable SQL through it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

Row = tuple[Any, ...]
Progress = Callable[[int, int], None]
"""Called during long work with how much is done, and how much there is."""


class Attendance(Protocol):
    """Knows which workers are alive, in any process that uses the store, so that a dead one's events can move on."""

    def join(self, worker: str) -> None:
        """Shows the worker as alive until it leaves or this process dies. It is repeated often, so it must be cheap."""

    def leave(self, worker: str) -> None: ...

    def is_alive(self, worker: str) -> bool: ...

    def disown(self) -> None:
        """In a forked child: lets go of what shows the parent's workers alive, without ending them."""

    def close(self) -> None: ...


class Seat(Protocol):
    """The right to be a store's one active `serve`. It only decides who goes first: `head.term` is the fence."""

    def take(self) -> bool:
        """Tries once, without waiting. It is taken from a holder that has died or, if possible, gone silent."""

    def hold(self) -> bool:
        """Shows a sign of life, and says whether the seat is still held. The holder calls it twice a second."""

    def is_taken(self) -> bool:
        """Whether anyone holds it."""

    def close(self) -> None:
        """Gives it up, if it is held. It can be taken again afterwards."""


class Database(Protocol):
    """One connection, for one thread at a time. SQL marks its parameters with `?`.

    Every method raises `Unavailable` if the database fails, except that `commit` raises `OutcomeUnknown` when it
    cannot tell whether the transaction is on disk.
    """

    name: str
    """Where the store is, for messages. It holds no password."""
    created: bool
    """Whether opening it made the store."""
    generation: int
    """Rises with each connection that may have reached another server, whose counters could mean other things."""
    poll_interval: float
    """Seconds between looks for what other processes have written."""

    def begin(self, write: bool) -> None:
        """Starts a transaction that sees one snapshot. A writing one first waits until it is the only writer."""

    def commit(self) -> None:
        """Ends the transaction. What it wrote is on disk when this returns."""

    def rollback(self) -> None:
        """Ends the transaction, if there is one, and undoes it. Never raises."""

    def rows(self, sql: str, *parameters: Any) -> list[Row]:
        """Runs a statement, and returns all that it yields."""

    def among(self, sql: str, values: Sequence[Any], *parameters: Any) -> list[Row]:
        """Like `rows`, for a query whose last parameter is a list of any length, written `IN (*)`.

        It may be run once for each value or group of values, so ORDER BY and LIMIT hold only within one value.
        """

    def many(self, sql: str, rows: Sequence[Row]) -> None:
        """Runs a statement once for each row of parameters."""

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        """Adds whole rows, none of which is there yet."""

    def update(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
        """Sets columns. Each row holds their values, and then the `key` of the row to change."""

    def define(self, sql: str) -> None:
        """Makes a temporary table or its index, outside any transaction. One that only reads may then fill it."""

    def prepare_join(self, tables: Sequence[str]) -> None:
        """Has the rest of the transaction planned by what these temporary tables hold, and by any method."""

    def watched(self, check: Callable[[], None]) -> AbstractContextManager[None]:
        """In this block a long statement calls `check` many times a second, and is given up if that raises."""

    def another(self) -> Database:
        """A second connection, for a long read that must not hold up this one."""

    def damage(self) -> list[str]:
        """What the database's own consistency check finds."""

    def backup(self, target: Path, progress: Progress) -> None:
        """Writes a consistent copy of the store to a new file."""

    def attendance(self) -> Attendance: ...

    def seat(self) -> Seat: ...

    def owns(self, path: Path) -> bool:
        """Whether a file on this machine is one of the store's own."""

    def close(self) -> None:
        """Lets go of the connection. It is opened again by the next `begin`."""

    def drop(self) -> None:
        """Like `close`, but waits for nothing: the garbage collector may call it while this thread has the lock."""

"""A store in a PostgreSQL database, which any number of processes on any number of machines may share.

Writers take turns on one lock, so each sees all that came before. Readers see a snapshot and wait for nobody.
A statement that yields no rows is only queued, and travels with the next query or with the commit.
"""

from __future__ import annotations

import contextlib
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from activedata.errors import InvalidStore, OutcomeUnknown, Unavailable
from activedata.store import copying, schema
from activedata.store import postgres_dialect as dialect
from activedata.store.database import Progress, Row
from activedata.store.postgres_connection import Array, Connection, Failure
from activedata.store.postgres_history import LANDMARK, Landmark
from activedata.store.postgres_locks import LOCK_FOR_WRITING, AdvisoryAttendance, AdvisorySeat, evict_writer
from activedata.store.postgres_url import Address

_PATIENCE = 30.0
_LONG_READ_PATIENCE = 300.0
_ROUNDS = 3
"""The wait for the write lock is in this many parts. Between them, a holder that has gone silent is evicted."""
_BULK_ROWS = 2_000
_LOCK_TIMEOUT = "55P03"
_NOTICE_HANG_UP = "SELECT set_config('client_connection_check_interval', '250', false) WHERE version() ~* 'linux'"
"""Or the server would finish a statement that nobody waits for. Not every system has the setting."""
_CONTENTS = "SELECT relname::text FROM pg_namespace AS n LEFT JOIN pg_class ON relnamespace = n.oid WHERE nspname = $1"


class Postgres:
    """A `Database`. `begin` connects again if the connection was lost or closed.

    It waits `patience` seconds for the write lock, and twice that for any answer.
    """

    poll_interval = 0.025

    def __init__(self, address: Address, *, create: bool, patience: float = _PATIENCE) -> None:
        self.name = address.name
        self.created = False
        self.generation = 0
        """Rises with each new connection, which may lead to another server than the last."""
        self._address, self._patience = address, patience
        self._connection: Connection | None = None
        self._attendances: weakref.WeakSet[AdvisoryAttendance] = weakref.WeakSet()
        self._writing: bool | None = None
        """None between transactions."""
        self._seen: Row | None = None
        self._rewound = False
        # Transactions tend to open with the same query, so `begin` asks the last one's in its own round trip.
        self._opener: str | None = None
        self._opening: list[Row] | None = None
        self._untouched = False
        self._connect(create)

    def begin(self, write: bool) -> None:
        if self._writing is not None:  # the last transaction was interrupted as it ended, and none of it may stay
            self.drop()
        rounds, may_be_stale = 0, self._connection is not None and not self._connection.closed
        while True:
            try:
                return self._begin(write)
            except Failure as failure:
                self.drop()
                if failure.code == _LOCK_TIMEOUT and write:
                    if (rounds := rounds + 1) == _ROUNDS:
                        raise Unavailable(
                            f"Another process has held the write lock of {self.name} for {self._patience:g} s. "
                            "The view pg_stat_activity shows which."
                        ) from None
                    evict_writer(self._open(), self._patience / 2)
                elif failure.code or not may_be_stale:
                    raise
                may_be_stale = False

    def commit(self) -> None:
        connection = self._open()
        if not self._writing:
            self.rollback()
            return
        if connection.is_lost():
            raise Unavailable(f"The connection to the store {self.name} was lost. Nothing was written.")
        connection.queue(LANDMARK)
        try:
            connection.queue("COMMIT")
            [self._seen] = connection.answers()[-1]
        except Failure as failure:
            if failure.code:
                raise
            raise OutcomeUnknown(f"{failure} It was committing, so send it again with the same key.") from None
        self._writing, self._untouched = None, False

    def rollback(self) -> None:
        if self._writing is not None and self._connection is not None:
            with contextlib.suppress(Failure):  # a connection that fails is closed, which rolls back
                self._connection.queue("ROLLBACK")
                if self._writing:
                    self._connection.answers()
                else:
                    self._connection.send()
        self._writing, self._untouched = None, False

    def rows(self, sql: str, *parameters: Any) -> list[Row]:
        if self._untouched:
            self._untouched, opening, self._opening = False, self._opening, None
            if sql == self._opener and opening is not None:
                return opening
            self._opener = sql if sql.startswith("SELECT") and not parameters else None
        statement, yields = dialect.translate(sql)
        connection = self._open()
        connection.queue(statement, parameters)
        if yields:
            return connection.answers()[-1]
        if self._writing is None:
            connection.answers()
        return []

    def among(self, sql: str, values: Sequence[Any], *parameters: Any) -> list[Row]:
        if len(values) == 1:
            return self.rows(sql.replace("IN (*)", "= ?"), *parameters, *values)
        return self.rows(sql, *parameters, Array.of(list(dict.fromkeys(values)))) if values else []

    def many(self, sql: str, rows: Sequence[Row]) -> None:
        if rows:
            self._write(dialect.translate(sql)[0], rows)

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        if len(rows) == 1:
            self.many(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
        elif rows:
            self._write_columns(dialect.bulk_insert(table, len(rows[0])), rows)

    def update(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
        self._write_columns(dialect.bulk_update(table, columns), rows)

    def define(self, sql: str) -> None:
        self.rows(dialect.retyped(sql))

    def prepare_join(self, tables: Sequence[str]) -> None:
        connection = self._open()
        connection.queue(f"ANALYZE {', '.join(tables)}")
        for setting in dialect.JOINING:
            connection.queue("SELECT set_config($1, 'on', true)", [setting])

    @contextlib.contextmanager
    def watched(self, check: Callable[[], None]) -> Iterator[None]:
        if self._connection is not None and self._connection.is_lost():  # while it lay idle
            self.drop()
        connection = self._open()
        connection.ask(_NOTICE_HANG_UP)
        connection.check = check
        try:
            yield
        finally:
            connection.check = None

    def another(self) -> Postgres:
        return Postgres(self._address, create=False, patience=_LONG_READ_PATIENCE)

    def damage(self) -> list[str]:
        """PostgreSQL has no check that an ordinary role may run. This finds indexes that are missing or unusable."""
        sql = (
            "SELECT relname::text FROM pg_index JOIN pg_class ON oid = indexrelid "
            "WHERE indisvalid AND relnamespace = to_regnamespace(?)"
        )
        usable = {name for (name,) in self.rows(sql, dialect.SCHEMA)}
        return [f"the index {each.name} is missing or invalid" for each in dialect.indexes() if each.name not in usable]

    def backup(self, target: Path, progress: Progress) -> None:
        with copying.new_file(target) as draft:
            draft.begin(write=True)
            copying.transfer(self, draft, progress)
            draft.commit()

    def attendance(self) -> AdvisoryAttendance:
        self._attendances.add(attendance := AdvisoryAttendance(self._address))
        return attendance

    def seat(self) -> AdvisorySeat:
        return AdvisorySeat(self._address)

    def owns(self, path: Path) -> bool:
        return False

    def close(self) -> None:
        self.drop()
        for attendance in self._attendances:
            attendance.rest()

    def drop(self) -> None:
        connection, self._connection, self._writing, self._untouched = self._connection, None, None, False
        if connection is not None:
            connection.close()

    def _begin(self, write: bool) -> None:
        connection, opener, self._opener = self._open(), self._opener, None
        self._writing = write
        if write:  # read committed, since a snapshot would date from before the wait for the lock
            connection.queue("BEGIN")
            connection.queue(LOCK_FOR_WRITING)
        else:
            connection.queue("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        connection.queue(LANDMARK)
        if opener:
            connection.queue(dialect.translate(opener)[0])
        answers = connection.answers()
        self._opener, self._opening, self._untouched = opener, answers.pop() if opener else None, True
        [self._seen] = answers[-1]

    def _write(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        connection, self._untouched = self._open(), False
        for row in rows:
            connection.queue(statement, row)
        if self._writing is None:
            connection.answers()

    def _write_columns(self, statement: str, rows: Sequence[Row]) -> None:
        for start in range(0, len(rows), _BULK_ROWS):
            columns = zip(*rows[start : start + _BULK_ROWS], strict=True)
            self._write(statement, [[Array.of(column) for column in columns]])

    def _open(self) -> Connection:
        if self._connection is not None and not self._connection.closed:
            return self._connection
        if self._writing is not None:  # the rest of a transaction must never run on a new connection
            raise Unavailable(f"The connection to the store {self.name} was lost. Nothing was written.")
        return self._connect(create=False)

    def _connect(self, create: bool) -> Connection:
        if not self._rewound:
            settings = dialect.PLANNING | {"lock_timeout": f"{self._patience / _ROUNDS:.3f}s"}
            connection = Connection(self._address, 2 * self._patience, settings)
            with contextlib.ExitStack() as unless_fit:
                unless_fit.callback(connection.close)
                self._prepare(connection, create)
                if self._seen is None or Landmark(*self._seen).is_behind(connection):
                    unless_fit.pop_all()
                    self.generation += 1
                    self._connection = connection
                    return connection
            self._rewound = True
        raise InvalidStore(
            f"The store {self.name} no longer holds all that this process has seen in it. It has been restored or "
            "replaced, or has failed over to a replica that was behind. Restart this process, and let the watchers "
            "rescan before you trust a permission."
        )

    def _prepare(self, connection: Connection, create: bool) -> None:
        """Checks that the database holds a store of a known format, or makes one."""
        contents = connection.ask(_CONTENTS, dialect.SCHEMA)
        if create and contents in ([], [(None,)]):
            connection.queue("BEGIN")
            connection.queue(LOCK_FOR_WRITING)
            contents = connection.ask(_CONTENTS, dialect.SCHEMA)
            if contents in ([], [(None,)]):  # unless another process was first
                if not contents:
                    connection.queue(f"CREATE SCHEMA {dialect.SCHEMA}")
                for statement in dialect.definitions():
                    connection.queue(statement)
                connection.queue("INSERT INTO head (store) VALUES ($1)", (uuid.uuid4().hex,))
                self.created = True
            connection.queue("COMMIT")
            contents = connection.ask(_CONTENTS, dialect.SCHEMA)
        if contents in ([], [(None,)]):
            raise InvalidStore(f"There is no store in {self.name}.")
        if ("format",) not in contents or ("head",) not in contents:
            raise InvalidStore(f"{self.name} is not an activedata store: its schema {dialect.SCHEMA} has other tables.")
        [(version,)] = connection.ask(f"SELECT version FROM {dialect.SCHEMA}.format")
        if version > schema.FORMAT:
            raise InvalidStore(
                f"{self.name} has store format {version}, and this release of activedata reads up to format "
                f"{schema.FORMAT}. Upgrade activedata; the store has not been touched."
            )

"""One connection to PostgreSQL, in libpq's pipeline mode.

Statements are queued, and travel together when an answer is needed. This goes below psycopg's cursors, because they
wait without a limit for a server that has hung, and cost more than most of these statements do.

Any failure closes the connection. That rolls back, frees its locks, and leaves no half-read pipeline to reason about.
"""

from __future__ import annotations

import contextlib
import os
import re
import select
import struct
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import psycopg
from psycopg.adapt import Transformer
from psycopg.pq import DiagnosticField, ExecStatus
from psycopg.pq.abc import PGresult

from activedata.errors import InvalidStore, Unavailable
from activedata.store.database import Row
from activedata.store.postgres_url import Address

_OLDEST_SERVER = 14
_QUEUED = 2_000
"""The most statements that may be waiting for their answers."""
_PREPARED = 512
_BINARY = 1
_CHECK_EVERY = 0.05
_SETTINGS = {
    "statement_timeout": "0",  # it would cut short a commit's wait for a synchronous replica, and report success
    "idle_session_timeout": "0",
    "idle_in_transaction_session_timeout": "5min",
    "default_transaction_isolation": "read committed",
    # The server frees the locks of a machine that has vanished.
    "tcp_keepalives_idle": "5",
    "tcp_keepalives_interval": "2",
    "tcp_keepalives_count": "5",
    "tcp_user_timeout": "30000",
}
_DURABLE = (
    "SELECT set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false), "
    "current_setting('server_encoding')"
)


class Failure(Unavailable):
    """`code` is the SQLSTATE with which the server refused a statement. It is empty if the connection was lost."""

    code = ""


class Array(bytes):
    """A list of integers, of strings or of byte strings, packed as one parameter."""

    @staticmethod
    def of(values: Sequence[Any]) -> Array:
        element, array = _ELEMENTS[type(values[0])]
        header = struct.pack("!5i", 1, 0, element, len(values), 1)
        if array is _Integers:
            return array(header + b"".join([_sized_integer(8, value) for value in values]))
        packed = map(str.encode, values) if array is _Strings else values
        return array(header + b"".join([_size(len(value)) + value for value in packed]))


class _Integers(Array): ...


class _Strings(Array): ...


class _Blobs(Array): ...


_size, _integer, _sized_integer = struct.Struct("!i").pack, struct.Struct("!q").pack, struct.Struct("!iq").pack
_ELEMENTS: dict[type, tuple[int, type[Array]]] = {int: (20, _Integers), str: (25, _Strings), bytes: (17, _Blobs)}
_OIDS = {int: 20, bool: 20, str: 25, bytes: 17, type(None): 0, _Integers: 1016, _Strings: 1009, _Blobs: 1001}
_PACKERS: dict[type, Callable[[Any], bytes]] = {int: _integer, bool: _integer, str: str.encode}


class Connection:
    """For one thread at a time. It raises `Failure`, also once the server has been silent for `patience` seconds."""

    def __init__(self, address: Address, patience: float, settings: Mapping[str, str]) -> None:
        self._name, self._patience = address.name, patience
        session = _connect(address)
        self._finish = weakref.finalize(self, session.close)
        self._finish.atexit = False
        self._libpq = session.pgconn
        self._socket = self._libpq.socket
        self._poller = select.poll()
        self._poller.register(self._socket, select.POLLIN)
        self._loader = Transformer()
        self._prepared: dict[tuple[str, tuple[type, ...]], bytes] = {}
        self._queued = self._syncs = 0
        self.closed = False
        self.check: Callable[[], None] | None = None
        """Called while an answer is awaited. What it raises ends the wait, and closes the connection."""
        _open.add(self)
        try:
            self._set_up(_SETTINGS | dict(settings))
        except BaseException:
            self.close()
            raise

    def queue(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        """Adds a statement, whose parameters are marked `$1`. If it fails, a later call raises."""
        if self._queued >= _QUEUED:
            self.answers()
        kinds = tuple(map(type, parameters))
        values = [_PACKERS[type(value)](value) if type(value) in _PACKERS else value for value in parameters]
        try:
            if (name := self._prepared.get((sql, kinds))) is None:
                if len(self._prepared) == _PREPARED:
                    self._libpq.send_query_params(b"DEALLOCATE ALL", None)
                    self._prepared.clear()
                name = b"s%d" % len(self._prepared)
                self._libpq.send_prepare(name, sql.encode(), [_OIDS[kind] for kind in kinds])
                self._prepared[sql, kinds] = name
            self._libpq.send_query_prepared(name, values, [_BINARY] * len(values), _BINARY)
            self._queued += 1
        except BaseException as error:
            self._give_up(error)
            raise

    def send(self) -> None:
        """Sends what is queued, without waiting for the answers."""
        try:
            self._syncs += 1
            self._libpq.pipeline_sync()
        except BaseException as error:
            self._give_up(error)
            raise

    def answers(self) -> list[list[Row]]:
        """Sends what is queued and waits for it. Returns the rows of each statement that is a query."""
        self.send()
        libpq, answers = self._libpq, []
        try:
            while libpq.flush():
                self._wait(select.POLLIN | select.POLLOUT)
            while self._syncs:
                while libpq.is_busy():
                    self._wait(select.POLLIN)
                if (result := libpq.get_result()) is None:
                    libpq.socket  # noqa: B018 - raises if the connection is gone, when no result will ever come
                elif (status := result.status) == ExecStatus.TUPLES_OK:
                    self._loader.set_pgresult(result)
                    answers.append(self._loader.load_rows(0, result.ntuples, tuple))
                elif status == ExecStatus.PIPELINE_SYNC:
                    self._syncs -= 1
                elif status != ExecStatus.COMMAND_OK:
                    raise self._refusal(result)
        except BaseException as error:
            self._give_up(error)
            raise
        self._queued = 0
        return answers

    def ask(self, sql: str, *parameters: Any) -> list[Row]:
        self.queue(sql, parameters)
        return self.answers()[-1]

    def is_lost(self) -> bool:
        """Whether the connection is known to have ended. It takes no round trip."""
        try:
            while not self.closed and self._poller.poll(0):
                self._libpq.consume_input()
        except psycopg.Error:
            self.close()
        return self.closed

    def close(self) -> None:
        """Waits for nothing."""
        self.closed = True
        self._finish()

    def disown(self) -> None:
        """In a forked child: closes this process's copy of the socket, without a goodbye to the server."""
        if not self.closed:
            with contextlib.suppress(psycopg.Error), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._libpq.socket, inheritable=False)
            self.close()

    def _set_up(self, settings: dict[str, str]) -> None:
        if (version := self._libpq.server_version // 10_000) < _OLDEST_SERVER:
            raise InvalidStore(f"{self._name} runs PostgreSQL {version}, and a store needs {_OLDEST_SERVER} or later.")
        self._libpq.enter_pipeline_mode()
        for setting in settings.items():
            self.queue("SELECT set_config($1, $2, false)", setting)
        [(_, encoding)] = self.ask(_DURABLE)
        if encoding != "UTF8":
            raise InvalidStore(
                f"{self._name} has the encoding {encoding}, which cannot hold every id. Make a database for the "
                "store with: createdb --encoding UTF8 --template template0 NAME"
            )

    def _wait(self, events: int) -> None:
        self._poller.register(self._socket, events)
        left, turn = self._patience, _CHECK_EVERY if self.check else self._patience
        while not self._poller.poll(turn * 1_000):
            if (left := left - turn) <= 0:
                raise Failure(f"The store {self._name} has not answered for {self._patience:g} s.")
            if self.check:
                self.check()
        if events != select.POLLIN:
            self._poller.register(self._socket, select.POLLIN)
        self._libpq.consume_input()

    def _refusal(self, result: PGresult) -> Failure:
        message = result.error_field(DiagnosticField.MESSAGE_PRIMARY) or result.error_message
        failure = Failure(f"The store {self._name} failed: {_one_line(message.decode(errors='replace'))}.")
        if result.error_field(DiagnosticField.SEVERITY_NONLOCALIZED) == b"ERROR":
            failure.code = (result.error_field(DiagnosticField.SQLSTATE) or b"").decode()
        return failure

    def _give_up(self, error: BaseException) -> None:
        self.close()
        if isinstance(error, psycopg.Error):
            raise Failure(f"The connection to the store {self._name} was lost: {_one_line(str(error))}.") from None


def _connect(address: Address) -> psycopg.Connection[Any]:
    options: dict[str, Any] = address.options
    try:
        return psycopg.connect(autocommit=True, **options)
    except (psycopg.Error, UnicodeError) as error:
        reason = _one_line(str(error)).removeprefix("connection failed: ")
    # Raised out here so that it has no context: psycopg's error carries the connection, and that the password.
    if re.search(r"authentication failed|no password supplied|pg_hba\.conf|does not exist", reason):
        raise InvalidStore(f"The server turned down {address.name}: {reason}.")  # and waiting will not help
    raise Failure(f"Cannot reach the store {address.name}: {reason}.")


def _one_line(message: str) -> str:
    return message.strip().partition("\n")[0].rstrip(".")


def _disown_all() -> None:
    for connection in list(_open):
        connection.disown()


_open: weakref.WeakSet[Connection] = weakref.WeakSet()
os.register_at_fork(after_in_child=_disown_all)

"""Advisory locks in a PostgreSQL store. The server frees them when their connection ends, however it ends.

The write lock and the seat are named by two numbers, and workers by one, which is a key space of its own.
"""

from __future__ import annotations

import contextlib
import hashlib
import threading
import time

from activedata.errors import Unavailable
from activedata.store.postgres_connection import Connection, Failure
from activedata.store.postgres_url import PROGRAM, Address
from activedata.store.schema import APPLICATION_ID

SILENCE = 4.0
"""Seconds without a sign of life, after which the seat can be taken from its holder."""
GRACE = 5.0
"""Seconds that workers get to come back after an outage, before they count as dead."""

_WRITE, _SEAT = 1, 2
_PATIENCE = 10.0
_HOLDER = f"""
FROM pg_locks JOIN pg_stat_activity AS holder USING (pid)
WHERE locktype = 'advisory' AND granted AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    AND classid = {APPLICATION_ID} AND objsubid = 2 AND objid::bigint = $1
"""
_SILENT = f"""
AND holder.application_name LIKE '{PROGRAM} %' AND holder.wait_event_type = 'Client'
AND holder.state_change < clock_timestamp() - $2 * interval '1 ms'
"""
_DEPOSE = f"""
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE pid != pg_backend_pid() AND application_name = (SELECT holder.application_name {_HOLDER} {_SILENT})
"""
_IS_ALIVE = f"""
SELECT NOT pg_try_advisory_xact_lock($1)
    OR pg_postmaster_start_time() > greatest(made, now() - $2 * interval '1 ms') FROM {PROGRAM}.format
"""

# Not a lock on `head`, which would shut autovacuum out of the table that is updated most.
LOCK_FOR_WRITING = f"SELECT pg_advisory_xact_lock({APPLICATION_ID}, {_WRITE})"


def evict_writer(connection: Connection, silence: float) -> None:
    """Ends the transaction that has the write lock, if its client has not been heard for that many seconds."""
    connection.ask(f"SELECT pg_terminate_backend(pid) {_HOLDER} {_SILENT}", _WRITE, int(silence * 1_000))


class AdvisoryAttendance:
    """An `Attendance` in which each worker holds a shared lock, on a connection that does nothing else."""

    def __init__(self, address: Address, grace: float = GRACE) -> None:
        self._address, self._grace = address, grace
        self._connection: Connection | None = None
        self._held: set[str] = set()
        self._trusting_until = 0.0

    def join(self, worker: str) -> None:
        connection = self._connected()
        if worker not in self._held:
            connection.ask("SELECT pg_advisory_lock_shared($1)", _key(worker))
            self._held.add(worker)

    def leave(self, worker: str) -> None:
        if worker in self._held:
            self._held.remove(worker)
            if self._connection is not None:
                with contextlib.suppress(Failure):  # then the lock has gone with the connection
                    self._connection.ask("SELECT pg_advisory_unlock_shared($1)", _key(worker))
            self.rest()

    def is_alive(self, worker: str) -> bool:
        if worker in self._held:
            return True
        [(alive,)] = self._connected().ask(_IS_ALIVE, _key(worker), int(self._grace * 1_000))
        return bool(alive) or time.monotonic() < self._trusting_until

    def rest(self) -> None:
        """Lets go of the connection, unless it shows a worker alive."""
        if not self._held and self._connection is not None:
            self._connection.close()
            self._connection = None

    def disown(self) -> None:
        self._held.clear()
        self._connection = None  # every connection disowns itself in a child

    def close(self) -> None:
        for worker in list(self._held):
            self.leave(worker)
        self.rest()

    def _connected(self) -> Connection:
        if self._connection is None or self._connection.is_lost():
            connection = Connection(self._address, _PATIENCE, {"lock_timeout": "5s"})
            for worker in self._held:
                connection.ask("SELECT pg_advisory_lock_shared($1)", _key(worker))
            if self._connection is not None:  # whatever cut this connection may have cut the others' too
                self._trusting_until = time.monotonic() + self._grace
            self._connection = connection
        return self._connection


class AdvisorySeat:
    """A `Seat` on a connection of its own. It is safe from any thread.

    To take it from a silent holder is to end all of that holder's connections, since one may have the write lock.
    """

    def __init__(self, address: Address, silence: float = SILENCE) -> None:
        self._address, self._silence = address, silence
        self._connection: Connection | None = None
        self._held = False
        self._lock = threading.RLock()

    def take(self) -> bool:
        with self._lock:
            if not self.hold():
                connection = self._connected()
                deposed = connection.ask(_DEPOSE, _SEAT, int(self._silence * 1_000))
                if deposed:  # its backends take a moment to go
                    connection.ask("SELECT pg_sleep(0.05)")
                [(self._held,)] = connection.ask(f"SELECT pg_try_advisory_lock({APPLICATION_ID}, {_SEAT})")
            return self._held

    def hold(self) -> bool:
        with self._lock:
            if self._held and self._connection is not None:
                try:
                    self._connection.ask("SELECT 1")
                except Unavailable:
                    self._held = False
            return self._held

    def is_taken(self) -> bool:
        with self._lock:
            return bool(self._connected().ask(f"SELECT 1 {_HOLDER}", _SEAT))

    def close(self) -> None:
        with self._lock:
            connection, held, self._connection, self._held = self._connection, self._held, None, False
            if connection is not None:
                if held:  # closing would free it too, but only some time after this has returned
                    with contextlib.suppress(Failure):
                        connection.ask("SELECT pg_advisory_unlock_all()")
                connection.close()

    def _connected(self) -> Connection:
        if self._connection is None or self._connection.is_lost():
            self._held = False
            # The timeout frees the seat for a standby whose role may not see or end the holder's connections.
            self._connection = Connection(self._address, _PATIENCE / 2, {"idle_session_timeout": "20s"})
        return self._connection


def _key(worker: str) -> int:
    return int.from_bytes(hashlib.blake2b(worker.encode(), digest_size=8).digest(), signed=True)

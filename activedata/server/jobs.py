"""Verification and backup for a remote client. Each has a thread, and the client asks how it is going."""

from __future__ import annotations

import tempfile
import threading
import time
from pathlib import Path

from msgspec.structs import replace

from activedata.errors import ActiveDataError, InvalidStore, Refused, Unavailable
from activedata.server.queries import Queries
from activedata.transport import wire
from activedata.transport.embedded import Embedded

_AT_ONCE = 2
_ABANDONED = 60.0


class _Work:
    def __init__(self, store: Embedded, operation: str) -> None:
        self.state = wire.Job()
        self.error: Exception | None = None
        self.asked = time.monotonic()
        self.scratch = tempfile.TemporaryDirectory(prefix="activedata-backup-")
        self.copy = Path(self.scratch.name, "backup.db")
        self.thread = threading.Thread(target=self._run, args=(store, operation), name=operation, daemon=True)
        self.thread.start()

    def _run(self, store: Embedded, operation: str) -> None:
        try:
            if operation == "verify":
                self.state = wire.Job(finished=True, verification=store.verify(self._report))
            else:
                store.backup(self.copy, self._report)
                self.state = wire.Job(finished=True, size=self.copy.stat().st_size)
        except Exception as error:  # noqa: BLE001 - it goes to the client
            self.error = error

    def _report(self, done: int, total: int) -> None:
        if time.monotonic() - self.asked > _ABANDONED:
            raise Unavailable("Nobody is waiting for this any more.")
        self.state = replace(self.state, done=done, total=total)


class Jobs:
    """One thread at a time uses it."""

    def __init__(self, store: Embedded) -> None:
        self.queries = Queries(store)
        """These have threads of their own, so neither kind of work waits for the other."""
        self._store = store
        self._work: dict[tuple[str, str], _Work] = {}

    def follow(self, user: str, operation: str, name: str, start: bool) -> wire.Job:
        if start and (user, name) not in self._work:
            if sum(work.thread.is_alive() for work in self._work.values()) >= _AT_ONCE:
                raise Unavailable(f"The service is busy with {_AT_ONCE} backups or verifications already.")
            self._work[user, name] = _Work(self._store, operation)
        work = self._find(user, name)
        if work.error is not None:  # not as Unavailable, which the client would answer by asking again
            raise InvalidStore(str(work.error) if isinstance(work.error, ActiveDataError) else repr(work.error))
        return work.state

    def download(self, user: str, name: str, offset: int) -> bytes:
        work = self._find(user, name)
        if not 0 <= offset < work.state.size:
            raise Refused(f"The backup has no byte {offset}.")
        with work.copy.open("rb") as file:
            file.seek(offset)
            return file.read(wire.PART_BYTES)

    def tidy(self, everything: bool = False) -> None:
        self.queries.tidy(everything)
        for key, work in list(self._work.items()):
            if everything:
                work.asked = -_ABANDONED
                work.thread.join(5)
            if time.monotonic() - work.asked > _ABANDONED and not work.thread.is_alive():
                self._work.pop(key).scratch.cleanup()

    def _find(self, user: str, name: str) -> _Work:
        if (user, name) not in self._work:
            raise InvalidStore("The service has restarted since this work began. Run it again.")
        self._work[user, name].asked = time.monotonic()
        return self._work[user, name]

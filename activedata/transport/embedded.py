"""The service inside the caller's own process."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from activedata import limits
from activedata.errors import ActiveDataError, OutcomeUnknown, Unavailable
from activedata.service.clock import Clock
from activedata.service.commands import Outcome, Request
from activedata.service.iql.records import Answer, Question
from activedata.service.ledger import Ledger
from activedata.service.roll import Roll
from activedata.service.service import Service
from activedata.service.tagging import Plugin
from activedata.service.verification import Replay, Verification
from activedata.store.database import Database, Progress, Seat
from activedata.store.opening import open_store
from activedata.transport.deputies import Deputies
from activedata.transport.interface import Bell, Check, Health


class _Job:
    __slots__ = ("requests", "result", "wanted")

    def __init__(self, requests: list[Request]) -> None:
        self.requests = requests
        self.wanted = True
        self.result: list[list[Outcome]] | BaseException | None = None


class Embedded:
    """A `Transport` straight to a store, named by its path or URL. Other processes' events are found by polling."""

    spool: Path | None = None

    def __init__(
        self,
        store: str | Path,
        *,
        create: bool,
        clock: Clock | None = None,
        taggers: Mapping[str, Plugin] | None = None,
        hears: Callable[[str], bool] | None = None,
    ) -> None:
        """`hears` says whether a worker that comes through a broker is alive. Only the active `serve` knows."""
        with _fork_lock:
            self._db = open_store(store, create=create)
            self.url, self.created, self.bell = self._db.name, self._db.created, Bell()
            self.poll_interval = self._db.poll_interval
            self._clock = clock or Clock()
            self.attendance = Deputies(self._db)
            self.service = Service(self._db, Roll(self.attendance, hears), self._clock, self.bell.ring, taggers)
            self._jobs: deque[_Job] = deque()
            self._spare: deque[Ledger] = deque()
            """The last query's, so that the next need not connect and read the log's tail again."""
            self._finalizer = weakref.finalize(self, _drop, self._db, self._spare)
            self._finalizer.atexit = False
            _open.add(self)

    def write(self, requests: list[Request]) -> list[list[Outcome]]:
        job = _Job(requests)
        try:
            self._jobs.append(job)
            with self.service.lock:
                if self.service.ledger.busy:  # called from inside a transaction, which the service will explain
                    return self.service.write(requests)
                while job.result is None:
                    self._commit_some()
        finally:
            job.wanted = False  # if the wait was interrupted, no later commit may take it along
        if isinstance(job.result, BaseException):
            raise job.result
        return job.result

    def models_at_hand(self) -> list[tuple[str, str]] | None:
        return self.service.models()

    def examine(self, timeout: float) -> Health:
        try:
            seq = self.service.status().seq
            with contextlib.closing(self.seat()) as seat:
                served = "An `activedata serve` is active on it." if seat.is_taken() else "No service runs on it."
        except ActiveDataError as error:
            return [Check("store", False, str(error))]
        return [Check("store", True, f"{self.url}, at event {seq:,}. {served}")]

    def now(self) -> int:
        return self._clock.microseconds()

    def idle_until(self, moment: int) -> None:
        self._clock.skip_to(moment)

    def owns(self, path: Path) -> bool:
        return self._db.owns(path)

    def seat(self) -> Seat:
        return self._db.seat()

    def iql(self, question: Question, cancelled: threading.Event | None = None) -> Answer:
        from activedata.service.iql.answering import answer  # late, since most programs ask no query

        with self._querying() as ledger:
            return answer(ledger, question, cancelled or threading.Event())

    def verify(self, progress: Progress) -> Verification:
        with self._reader() as db:
            ledger = Ledger(db)
            ledger.begin(write=False)
            return Replay(ledger, progress).run()

    def backup(self, target: Path, progress: Progress) -> None:
        with self._reader() as db:
            db.begin(write=False)
            db.rows("SELECT 1 FROM head")  # pins the snapshot, so that publishers cannot make the copy start over
            db.backup(target, progress)

    def close(self) -> None:
        self._close_spare()
        with self.service.lock:
            with contextlib.suppress(Unavailable):  # the log has everything, and saving only speeds up the next open
                if self.service.ledger.owes_a_save():
                    self.service.save()
            self._db.close()
            if not self.service.has_workers:  # a handler that closed its own client has yet to report
                self.attendance.close()

    def _commit_some(self) -> None:
        jobs, requests, size = [], [], 0
        try:
            while self._jobs and size < limits.BATCH_ENTRIES:
                if (job := self._jobs.popleft()).wanted:
                    jobs.append(job)
                    requests += job.requests
                    size += sum([len(request.commands) for request in job.requests])
            outcomes = iter(self.service.write(requests))
            for job in jobs:
                job.result = [next(outcomes) for _ in job.requests]
        except ActiveDataError as error:
            for job in jobs:
                job.result = type(error)(*error.args)
        except BaseException as error:
            for job in jobs:
                job.result = OutcomeUnknown(
                    f"The commit was interrupted by {error!r}. Send it again with the same key."
                )
            raise

    @contextlib.contextmanager
    def _reader(self) -> Iterator[Database]:
        busy = threading.RLock()
        with busy:
            with _fork_lock:
                db = self._db.another()
                _readers.add(busy)
            try:
                yield db
            finally:
                db.close()
                _readers.discard(busy)

    @contextlib.contextmanager
    def _querying(self) -> Iterator[Ledger]:
        """Like `_reader`, but it keeps one connection that has served without an error."""
        busy, ledger = threading.RLock(), None
        with busy:
            try:
                with _fork_lock:
                    _readers.add(busy)
                    ledger = self._spare.pop() if self._spare else Ledger(self._db.another())
                yield ledger
                if not self._spare:
                    self._spare.append(ledger)
                    ledger = None
            finally:
                if ledger is not None:
                    ledger.db.close()
                _readers.discard(busy)

    def _close_spare(self) -> None:
        with _fork_lock:
            while self._spare:
                self._spare.pop().db.close()


def _drop(db: Database, spare: deque[Ledger]) -> None:
    for each in (*(ledger.db for ledger in spare), db):
        each.drop()


# SQLite keeps its record of file locks per process. A child that inherited an open connection would believe that it
# holds its parent's locks, even on a new connection, and could lose commits. So no connection crosses a fork: each
# is closed just before, and opens again when it is next used.
_open: weakref.WeakSet[Embedded] = weakref.WeakSet()
_fork_lock = threading.RLock()
_readers: set[threading.RLock] = set()
"""Held while a second connection is open. A fork waits for those."""
_paused: list[Embedded] = []


def _before_fork() -> None:
    _fork_lock.acquire()
    for reader in list(_readers):
        with reader:
            pass
    for transport in list(_open):
        transport.service.lock.acquire()
        _paused.append(transport)
        if not transport.service.ledger.busy:
            transport._close_spare()
            transport._db.close()


def _after_fork() -> None:
    while _paused:
        _paused.pop().service.lock.release()
    _fork_lock.release()


def _after_fork_in_child() -> None:
    for transport in _paused:
        transport._jobs.clear()
        transport.attendance.disown()
        transport.bell.__init__()  # type: ignore[misc]  # a thread that is gone may have held its lock
    _after_fork()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)

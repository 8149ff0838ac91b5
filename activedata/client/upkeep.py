"""Looking after a store: retention, backup and verification. Publishers go on while any of them runs."""

from __future__ import annotations

import contextlib
import os
import threading
from pathlib import Path

from activedata.client.session import Session
from activedata.client.values import Pruned, Verified
from activedata.errors import ActiveDataError, InvalidInput
from activedata.logs import logger
from activedata.net.times import SECOND, Duration, microseconds, seconds
from activedata.service.service import Service
from activedata.store.database import Progress
from activedata.store.opening import path_of
from activedata.transport.interface import Check

_LOOK_EVERY = 1.0
_LONGEST_INTERVAL = 3_600 * SECOND


def _silent(done: int, total: int) -> None:
    pass


class Upkeep:
    """`progress` is called now and then with how much is done, and how much there is."""

    _session: Session

    def retain(self, duration: Duration | None) -> None:
        """Sets how long ended life cycles are kept. None, the default, is for ever.

        Any client that is running handlers then prunes by itself, from time to time.
        """
        self._session.service.retain(None if duration is None else microseconds(duration, "The retention"))

    def prune(self, older_than: Duration | None = None, *, progress: Progress = _silent) -> Pruned:
        """Drops the life cycles that ended longer ago than that, or than the store's retention.

        It keeps every event that a subscription has yet to handle, dead letters, and edges with their ends.
        """
        service = self._session.service
        keep = service.status().retention if older_than is None else microseconds(older_than, "older_than")
        if keep is None:
            raise InvalidInput('This store has no retention set. Say what to prune, as in older_than="30d".')
        return _prune(service, keep, progress, threading.Event())

    def backup(self, path: str | os.PathLike[str], *, progress: Progress = _silent) -> None:
        """Writes a consistent copy of the store, which is itself a store. It never overwrites a file."""
        self._session.check_open()
        if (target := path_of(os.fspath(path))) is None:
            raise InvalidInput("A backup goes to a file. To fill a database, copy the store.")
        self._session.outbox.flush()
        self._session.transport.backup(Path(os.path.abspath(target)), progress)

    def verify(self, *, progress: Progress = _silent) -> Verified:
        """Replays the log and compares the result with the stored state."""
        self._session.check_open()
        self._session.outbox.settle()
        result = self._session.transport.verify(progress)
        return Verified(result.events, result.versions, tuple(result.problems))

    def examine(self, timeout: Duration = 3) -> list[Check]:
        """Looks at each step of the way to the store: broker, service, store, clock and spool. It raises nothing."""
        self._session.check_open()
        transport = self._session.transport
        checks = transport.examine(seconds(timeout, "timeout"))
        if transport.spool is not None:
            from activedata.client import spool

            if any(check.subject == "store" and check.ok for check in checks):
                with contextlib.suppress(ActiveDataError):  # what is left is reported next
                    self._session.outbox.settle()
            checks.append(Check("spool", *spool.examine(transport.spool)))
        return checks


def keep_pruning(service: Service, stopping: threading.Event) -> None:
    """Applies the store's retention ten times in its length, and at least hourly, until told to stop."""
    last = 0
    while not stopping.wait(_LOOK_EVERY):
        try:
            status = service.status()
        except ActiveDataError:  # the dispatcher reports that
            continue
        if status.retention is not None and status.now - last >= min(status.retention // 10, _LONGEST_INTERVAL):
            last = status.now
            try:
                _prune(service, status.retention, _silent, stopping)
            except ActiveDataError as error:
                logger(__name__).warning("pruning failed, and will be tried again", error=str(error))


def _prune(service: Service, keep: int, progress: Progress, stopping: threading.Event) -> Pruned:
    state = service.begin_pruning(keep)
    while not state.finished and not stopping.wait(0.001):  # the pause lets this process's other threads in
        state = service.prune(state)
        progress(min(state.marked, state.horizon) + min(state.swept, state.horizon), 2 * state.horizon)
    return Pruned(state.events, state.versions, state.lagging)

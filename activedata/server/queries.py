"""IQL queries for remote clients. Each has a thread, and its client repeats the question until there is an answer.

A query changes nothing, so a service that does not know one, as after a restart, simply begins it.
"""

from __future__ import annotations

import threading
import time

from activedata.errors import ActiveDataError
from activedata.logs import logger
from activedata.service.iql.records import Answer, Question
from activedata.transport import wire
from activedata.transport.embedded import Embedded

_AT_ONCE = 4
_KEPT = 16
_ABANDONED = 5.0


class _Run:
    def __init__(self, store: Embedded, question: Question) -> None:
        self.outcome: Answer | ActiveDataError | None = None
        self.asked = time.monotonic()
        self.cancelled = threading.Event()
        self.thread = threading.Thread(target=self._run, args=(store, question), name="iql", daemon=True)
        self.thread.start()

    def _run(self, store: Embedded, question: Question) -> None:
        try:
            self.outcome = store.iql(question, self.cancelled)
        except ActiveDataError as error:
            self.outcome = type(error)(*error.args)  # without the traceback, which holds all the working rows
        except Exception as error:  # noqa: BLE001 - it goes to the client
            logger(__name__).exception("a query failed")
            self.outcome = wire.unforeseen("iql", error)


class Queries:
    """One thread at a time uses it, and never waits in it."""

    def __init__(self, store: Embedded) -> None:
        self._store = store
        self._runs: dict[tuple[str, str], _Run] = {}
        self._threads: list[threading.Thread] = []
        """These include the cancelled ones that have yet to stop."""

    def follow(self, user: str, name: str, question: Question) -> Answer | None:
        """None while it runs, or waits for its turn."""
        if (run := self._runs.get((user, name))) is None:
            self.tidy()
            if len(self._threads) < _AT_ONCE and len(self._runs) < _KEPT:
                run = self._runs[user, name] = _Run(self._store, question)
                self._threads.append(run.thread)
            return None
        run.asked = time.monotonic()
        if isinstance(outcome := run.outcome, ActiveDataError):
            self.end(user, name)
            raise outcome
        return outcome

    def end(self, user: str, name: str) -> None:
        if run := self._runs.pop((user, name), None):
            run.cancelled.set()

    def tidy(self, everything: bool = False) -> None:
        for key, run in list(self._runs.items()):
            if everything or time.monotonic() - run.asked > _ABANDONED:
                self.end(*key)
        for thread in self._threads if everything else ():
            thread.join(5)
        self._threads = [thread for thread in self._threads if thread.is_alive()]

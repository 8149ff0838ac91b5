"""Runs a client's handlers: one thread asks the service what is ready, and wakes a worker for each subscription."""

from __future__ import annotations

import math
import threading
import time
import uuid

from activedata.client.session import Session
from activedata.client.upkeep import keep_pruning
from activedata.client.values import Drained
from activedata.client.worker import Binding, Worker
from activedata.errors import ActiveDataError, InvalidInput, InvalidStore, TimedOut, Unavailable
from activedata.logs import logger
from activedata.transport.interface import Monitor

_SAVE_EVERY = 2.0
_PAUSE = 0.5
_GLANCE, _NAP = 0.05, 1.0
"""A caller never sleeps for long at a time, since a signal that comes just as it falls asleep does not wake it."""


class Runner:
    """Handlers run while `start` is in force or a `drain` is under way."""

    def __init__(self, session: Session, bindings: dict[str, Binding] | None = None) -> None:
        self.bindings = bindings or {}
        """Replaced, never changed, so that other threads may read it."""
        self.condition = Monitor()
        self.handled = self.dead = 0
        self._session = session
        self._shift: Shift | None = None
        self._drains = 0

    def bind(self, name: str, binding: Binding | None) -> None:
        with self.condition:
            others = {other: kept for other, kept in self.bindings.items() if other != name}
            self.bindings = others if binding is None else others | {name: binding}
        self._session.transport.bell.ring()

    def start(self) -> Shift:
        with self.condition:
            shift = self._running()
            shift.keep()
            return shift

    def stop(self, timeout: float | None = None) -> None:
        """Lets each handler finish the event that it has. Called from a handler, it does not wait for that."""
        if (shift := self._shift) is not None:
            shift.dismiss()
            if not shift.employs(threading.current_thread()):
                shift.join(timeout)

    def drain(self, timeout: float | None) -> Drained:
        with self.condition:
            if self._shift is not None and self._shift.employs(threading.current_thread()):
                raise InvalidInput("A handler cannot call drain(), which would wait for that very handler.")
            shift = self._running()
            self._drains += 1
        finished = False
        try:
            finished = shift.catch_up(timeout)
        finally:
            with self.condition:
                self._drains -= 1
                if last := not (self._drains or shift.kept):
                    shift.dismiss()
            if last and finished:
                shift.join()
        if not finished:
            raise TimedOut(f"The handlers have not caught up after {timeout:g} s.")
        with self.condition:
            counts, self.handled, self.dead = Drained(self.handled, self.dead), 0, 0
        return counts

    def _running(self) -> Shift:
        if self._shift is None or self._shift.stopping.is_set():
            self._shift = Shift(self._session, self, self._shift)
            self._shift.start()
        return self._shift


class Shift(threading.Thread):
    """One stretch of running, under one worker id. It is the `Foreman` of its workers."""

    def __init__(self, session: Session, runner: Runner, previous: Shift | None) -> None:
        super().__init__(name="activedata dispatcher", daemon=True)
        self.id = uuid.uuid4().hex
        self.stopping = threading.Event()
        self.kept = False
        self.fatal: InvalidStore | None = None
        self._session = session
        self._runner = runner
        self._previous = previous
        self._condition = runner.condition
        self._workers: dict[str, Worker] = {}
        self._chores: list[threading.Thread] = []
        self._busy: set[str] = set()
        self._asked = self._answered = 0
        self._error: Exception | None = None
        self._over = False
        self._last_complaint = ""

    def keep(self) -> None:
        """Makes it go on after a drain, and apply the store's retention meanwhile."""
        first, self.kept = not self.kept, True
        if first and self._session.transport.spool is None:
            arguments = self._session.transport.service, self.stopping
            thread = threading.Thread(target=keep_pruning, args=arguments, name="activedata retention", daemon=True)
            self._chores.append(thread)
            thread.start()

    def dismiss(self) -> None:
        self.stopping.set()
        self._session.transport.bell.ring()

    def await_dismissal(self) -> None:
        """It holds no lock, so a signal handler may call `dismiss` meanwhile."""
        while not self.stopping.is_set():
            time.sleep(_GLANCE)

    def employs(self, thread: threading.Thread) -> bool:
        previous = self._previous
        return thread in list(self._workers.values()) or (previous is not None and previous.employs(thread))

    def catch_up(self, timeout: float | None) -> bool:
        """Waits for a look at the store, begun after this call, that finds nothing to do. False if time ran out."""
        end = math.inf if timeout is None else time.monotonic() + timeout
        with self._condition:
            self._asked += 1
            ticket, self._error = self._asked, None
            self._session.transport.bell.ring()
            while self._answered < ticket and not (self._error or self._over) and (left := end - time.monotonic()) > 0:
                self._condition.wait(min(left, _NAP))
            if self._answered < ticket and (self._error or self._over):
                raise self._error or Unavailable("The handlers were stopped before they had caught up.")
            return self._answered >= ticket

    def binding(self, name: str) -> Binding | None:
        return self._runner.bindings.get(name)

    def count(self, handled: int, dead: int) -> None:
        with self._condition:
            self._runner.handled += handled
            self._runner.dead += dead

    def complain(self, error: Exception) -> None:
        with self._condition:
            self._error = error
            self._condition.notify_all()
        if self.kept and repr(error) != self._last_complaint:
            self._last_complaint = repr(error)
            trace = not isinstance(error, ActiveDataError)
            logger(__name__).error("handlers are held up", error=str(error), exc_info=trace)

    def rest(self, name: str) -> None:
        with self._condition:
            self._busy.discard(name)
        self._session.transport.bell.ring()

    def run(self) -> None:
        service = self._session.transport.service
        if self._previous is not None:  # a handler never runs on two threads of one client
            self._previous.join()
            self._previous = None
        try:
            attending = self._dispatch()
            for worker in self._workers.values():
                worker.wake.set()
            for thread in (*self._workers.values(), *self._chores):
                thread.join()
            if attending:
                service.poll(self.id, True)
            service.leave(self.id)
        except ActiveDataError as error:
            self.complain(error)
            service.leave(self.id)
        finally:
            with self._condition:
                self._over = True
                self._condition.notify_all()

    def _dispatch(self) -> bool:
        """Wakes workers until it is dismissed. Returns whether the service has heard of it."""
        transport = self._session.transport
        served, saved = None, time.monotonic()
        while True:
            rung = transport.bell.rung
            if self.stopping.is_set():
                return served is not None
            with self._condition:
                bindings, asked, idle = self._runner.bindings, self._asked, not self._busy
            awaited = idle and asked > self._answered
            try:
                if bindings is not served:
                    _ = self._session.store  # known before any handler needs it
                    transport.service.attend(self.id, list(bindings))
                    served = bindings
                save = awaited or time.monotonic() - saved > _SAVE_EVERY
                outlook = transport.service.poll(self.id, save)
                saved = time.monotonic() if save else saved
            except Exception as error:  # noqa: BLE001 - reported, and tried again
                self.complain(error)
                if isinstance(error, InvalidStore):  # which no waiting mends
                    self.fatal = error
                    self.stopping.set()
                    return False
                self.stopping.wait(_PAUSE)
                continue
            self._wake([name for name in outlook.ready if name in bindings])
            if awaited and not (outlook.ready or outlook.behind or outlook.shared):
                if outlook.next_retry is not None:
                    transport.idle_until(outlook.next_retry)
                else:
                    with self._condition:
                        self._answered = asked
                        self._condition.notify_all()
            if not outlook.behind:
                transport.bell.wait(rung, transport.poll_interval)

    def _wake(self, names: list[str]) -> None:
        with self._condition:
            for name in set(names) - self._busy:
                self._busy.add(name)
                if name not in self._workers:
                    self._workers[name] = Worker(self._session, self, name)
                    self._workers[name].start()
                self._workers[name].wake.set()

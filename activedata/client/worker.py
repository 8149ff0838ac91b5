"""The thread that runs one subscription's handler."""

from __future__ import annotations

import inspect
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, Protocol

import attrs

from activedata.client.handling import Handling, current
from activedata.client.session import Session
from activedata.client.values import Event, as_event
from activedata.errors import ActiveDataError, BatchError, Runaway
from activedata.logs import logger
from activedata.net.text import storable
from activedata.service.deliveries import LEASE_EVENTS, Delivery, Failure, Lease, Policy, Report
from activedata.store.records import Entry

Handler = Callable[[Event], Any]

_LEASE_SECONDS = 0.1
"""The work that a lease should hold. It bounds what is repeated after a crash, and leaves work for other processes."""
_PAUSE = 0.5


@attrs.frozen
class Binding:
    """A handler, and what to do when it raises."""

    handler: Handler
    policy: Policy


class Foreman(Protocol):
    """What a worker needs of whoever wakes it."""

    id: str
    stopping: threading.Event

    def binding(self, name: str) -> Binding | None: ...
    def count(self, handled: int, dead: int) -> None: ...
    def complain(self, error: Exception) -> None: ...
    def rest(self, name: str) -> None: ...


class Worker(threading.Thread):
    """Sleeps until it is woken, and then works until its subscription has nothing more."""

    def __init__(self, session: Session, foreman: Foreman, subscription: str) -> None:
        super().__init__(name=f"activedata handler {subscription}", daemon=True)
        self.wake = threading.Event()
        self._session = session
        self._foreman = foreman
        self._subscription = subscription
        self._want = 1

    def run(self) -> None:
        while not self._foreman.stopping.is_set():
            self.wake.wait()
            self.wake.clear()
            try:
                self._serve()
            finally:
                self._foreman.rest(self._subscription)

    def _serve(self) -> None:
        foreman, service = self._foreman, self._session.transport.service
        report, handled, binding = None, 0, None
        while True:
            bound = foreman.binding(self._subscription)
            binding, going = bound or binding, bound is not None and not foreman.stopping.is_set()
            if binding is None or not (going or report):
                return
            try:
                lease = service.exchange(foreman.id, self._subscription, report, self._want * going, binding.policy)
            except Exception as error:  # noqa: BLE001 - the report is kept, and offered again
                foreman.complain(error)
                if not going:
                    return
                foreman.stopping.wait(_PAUSE)
                continue
            foreman.count(handled, lease.buried)
            if not lease.deliveries:
                return
            report = self._work(lease, binding)
            handled = len(lease.deliveries) - len(report.failures) - len(report.untried)

    def _work(self, lease: Lease, binding: Binding) -> Report:
        failures, untried = [], []
        failed: set[tuple[str, str]] = set()
        stopping, start = self._foreman.stopping, time.monotonic()
        deadline = start + 5 * _LEASE_SECONDS
        outage = None
        for delivery, entry in zip(lease.deliveries, lease.entries, strict=True):
            if (failed and (delivery.model, delivery.id) in failed) or stopping.is_set() or time.monotonic() > deadline:
                untried.append(delivery.seq)
            elif isinstance(failure := self._call(binding, delivery, entry), ActiveDataError):
                untried.append(delivery.seq)
                outage, deadline = failure, 0
            elif failure:
                failures.append(failure)
                failed.add((delivery.model, delivery.id))
        pace = (len(lease.deliveries) - len(untried)) / max(time.monotonic() - start, 1e-6)
        self._want = max(1, min(int(pace * _LEASE_SECONDS), 4 * self._want, LEASE_EVENTS))
        if outage is not None:
            self._foreman.complain(outage)
            stopping.wait(_PAUSE)
        return Report(lease.number, failures, untried)

    def _call(self, binding: Binding, delivery: Delivery, entry: Entry) -> Failure | ActiveDataError | None:
        run = Handling(self._session.store, self._subscription, entry)
        current.set(run)
        try:
            result = binding.handler(as_event(entry, self._session.name, delivery.redriven, delivery.attempts + 1))
            if result is not None and inspect.iscoroutine(result):
                import asyncio

                asyncio.run(result)
        except BaseException as error:  # noqa: BLE001 - even sys.exit() in a handler fails only that event
            if run.outage is not None:
                return run.outage
            summary = storable("".join(traceback.format_exception_only(error)).strip(), 2_000)
            final = _is_runaway(error)
            last = final or delivery.attempts >= binding.policy.retries
            log = logger(__name__).bind(subscription=self._subscription, seq=entry.seq, id=entry.item.id, error=summary)
            (log.error if last else log.info)("handler gave up" if last else "handler failed, and will be retried")
            trace = "".join(traceback.format_exception(type(error), error, error.__traceback__))
            return Failure(entry.seq, summary, storable(trace, 12_000), final)
        return None


def _is_runaway(error: BaseException) -> bool:
    errors = error.results if isinstance(error, BatchError) else [error]
    return isinstance(error, ActiveDataError) and any(isinstance(each, Runaway) for each in errors)

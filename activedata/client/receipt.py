"""The outcome of a command that was submitted without waiting."""

from __future__ import annotations

import time
from concurrent.futures import Future

from activedata.client.session import Session
from activedata.client.values import Event, as_event
from activedata.errors import TimedOut
from activedata.net.times import Duration, patience
from activedata.service.commands import Outcome, Parked, as_error
from activedata.store.records import Refusal


class Receipt:
    """It need not be kept: the command goes ahead anyway, and a refusal is logged as `<model>.refused`."""

    def __init__(self, session: Session, future: Future[Outcome]) -> None:
        self._session = session
        self._future = future
        self._final: Outcome | None = None

    def done(self) -> bool:
        """Whether `result` would answer at once."""
        return self._future.done() and (self._future.exception() is not None or not isinstance(self._outcome(), Parked))

    @property
    def parked(self) -> bool:
        """Whether the command is waiting in the store. Asking waits until it has got that far."""
        self._session.outbox.settle()
        return self._future.done() and self._future.exception() is None and isinstance(self._outcome(), Parked)

    def result(self, timeout: Duration | None = None) -> Event:
        """Waits for the event, or raises the refusal. Raises `TimedOut` after `timeout` seconds."""
        timeout = patience(timeout)
        deadline = None if timeout is None else time.monotonic() + timeout
        transport = self._session.transport
        try:
            self._future.exception(timeout)
        except TimeoutError:
            raise TimedOut(f"The command has not been sent after {timeout:g} s. It is still on its way.") from None
        while True:
            rung, outcome = transport.bell.rung, self._outcome()
            if isinstance(outcome, Refusal):
                raise as_error(outcome)
            if not isinstance(outcome, Parked):
                return as_event(outcome, self._session.name)
            if deadline is not None and time.monotonic() >= deadline:
                raise TimedOut(f"The command is still parked after {timeout:g} s.")
            transport.bell.wait(rung, transport.poll_interval)

    def _outcome(self) -> Outcome:
        outcome = self._final or self._future.result()
        if isinstance(outcome, Parked):
            service = self._session.service
            service.tick()
            self._final = outcome = service.outcome(outcome.ticket)
        return outcome

"""Submitted commands on their way to the service. Whatever gathers during one commit goes into the next."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, cast

from activedata import limits
from activedata.errors import ActiveDataError, OutcomeUnknown, Unavailable
from activedata.logs import logger
from activedata.service.commands import Outcome, Request
from activedata.transport.interface import Monitor, Transport

if TYPE_CHECKING:
    from activedata.client.forwarder import Forwarder
    from activedata.transport.remote import Remote

_PATIENCE = 30.0
_PAUSE = 0.2
_PER_COMMIT = 1_000


def open_outbox(transport: Transport, adopt: bool = True) -> Outbox | Forwarder:
    """Only a service that can be out of reach needs a spool."""
    if transport.spool is None:
        return Outbox(transport)
    from activedata.client.forwarder import Forwarder

    return Forwarder(cast("Remote", transport), adopt)


class Outbox:
    """Its thread lives only while there is something to send, and a process does not exit before it has."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._condition = Monitor()
        self.unsent: deque[tuple[Request, Future[Outcome]]] = deque()
        self._finished = 0
        self._sending = False
        self._closing = False
        self._trouble: Unavailable | None = None
        self._lost = 0
        self._cause: Exception | None = None

    def put(self, request: Request) -> Future[Outcome]:
        """Waits for room if the outbox is full, and raises `Unavailable` if none comes."""
        future: Future[Outcome] = Future()
        with self._condition:
            if not self._condition.wait_for(lambda: len(self.unsent) < limits.SUBMITTED, _PATIENCE):
                raise Unavailable(f"{limits.SUBMITTED:,} submitted commands are waiting already. {self._trouble or ''}")
            if self._closing:
                raise Unavailable("This client has been closed. Connect again.")
            self.unsent.append((request, future))
            start, self._sending = not self._sending, True
        if start:
            try:
                threading.Thread(target=self._send, name="activedata outbox", daemon=False).start()
            except RuntimeError:  # the interpreter is shutting down, and starts no more threads
                self._send()
        return future

    def settle(self) -> bool:
        """Waits until all that is here now has been sent, and says whether it was. Gives up if the service fails."""
        with self._condition:
            goal, known = self._finished + len(self.unsent), self._trouble
            self._condition.wait_for(lambda: self._finished >= goal or self._trouble not in (None, known))
            return self._finished >= goal

    def catch_up(self) -> None:
        """Like `settle`, but raises `Unavailable` if they could not be sent."""
        if not self.settle():
            raise Unavailable(f"Commands that were submitted earlier have not been sent yet. {self._trouble or ''}")

    def make_way(self, has_permission: Callable[[], bool]) -> None:
        """Before a command that is waited for."""
        if self.unsent:
            self.catch_up()

    def flush(self) -> None:
        """Like `catch_up`, and also raises if any command has had to be given up since the last call."""
        self.catch_up()
        self._report_losses()

    def close(self) -> None:
        """Tries once more, and raises `Unavailable` if any command had to be given up."""
        with self._condition:
            self._closing = True
            self._condition.wait_for(lambda: not self._sending)
        self._report_losses()

    def disown(self) -> None:
        """In a forked child, which leaves these commands to its parent."""

    def _report_losses(self) -> None:
        with self._condition:
            lost, self._lost = self._lost, 0
        if lost and isinstance(self._cause, Unavailable):
            raise Unavailable(f"{lost:,} submitted commands were not sent. {self._cause}")
        if lost:
            raise OutcomeUnknown(f"{lost:,} submitted commands may not have been applied: {self._cause!r}")

    def _send(self) -> None:
        while True:
            with self._condition:
                parcel = [self.unsent[i] for i in range(min(len(self.unsent), _PER_COMMIT))]
                if not parcel:
                    self._sending = False
                    self._condition.notify_all()
                    return
            try:
                outcomes = self._transport.write([request for request, _ in parcel])
            except Unavailable as error:
                self._suffer(error)
            except Exception as error:  # noqa: BLE001 - it goes to the receipts
                logger(__name__).error("submitted commands may be lost", count=len(parcel), error=repr(error))
                self._lost, self._cause = self._lost + len(parcel), error
                self._finish(len(parcel), error if isinstance(error, ActiveDataError) else OutcomeUnknown(repr(error)))
            else:
                for (_, future), [outcome] in zip(parcel, outcomes, strict=True):
                    future.set_result(outcome)
                self._trouble = None
                self._finish(len(parcel))

    def _suffer(self, error: Unavailable) -> None:
        """Nothing happened, so the same commands are tried again for as long as the program runs."""
        with self._condition:
            if self._trouble is None:
                logger(__name__).warning("submitted commands are waiting", error=str(error))
            self._trouble = error
            self._condition.notify_all()
            if self._closing or not threading.main_thread().is_alive():
                logger(__name__).error("submitted commands were not sent", count=len(self.unsent), error=str(error))
                self._lost, self._cause = self._lost + len(self.unsent), error
                self._finish(len(self.unsent), error)
                return
        time.sleep(_PAUSE)

    def _finish(self, count: int, error: Exception | None = None) -> None:
        with self._condition:
            for _ in range(count):
                _, future = self.unsent.popleft()
                if error is not None:
                    future.set_exception(error)
            self._finished += count
            self._condition.notify_all()

"""Work for the service, done in order on a background thread, so that one that is slow or down holds nobody up."""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from activedata import ActiveDataError, Client, Refused
from activedata.logs import logger

T = TypeVar("T")

_PERIOD = 0.25
_RETRY = 1.0


class Outbox:
    """`connect` is called on the thread, and again until it succeeds. `name` says in the log whose work it is.

    `tick` is called there four times a second while nothing else waits, and once more on closing. It hands over what
    has gathered, so during an outage that stays in its owner's bounded buffers.
    """

    def __init__(self, connect: Callable[[], Client], name: str, tick: Callable[[], object] | None = None) -> None:
        self.is_down = False
        """Whether the last try failed."""
        self._connect, self._name, self._tick = connect, name, tick
        self._ad: Client | None = None
        self._work: queue.SimpleQueue[tuple[Callable[[Client], Any], Future[Any]] | None] = queue.SimpleQueue()
        self._is_closing = self._given_up = False
        self._thread = threading.Thread(target=self._serve, name="activedata outbox", daemon=True)
        self._thread.start()

    def __len__(self) -> int:
        return self._work.qsize()

    @property
    def is_open(self) -> bool:
        return self._thread.is_alive() and not self._given_up

    def later(self, work: Callable[[Client], T]) -> Future[T | None]:
        """Has it done in its turn, and again after an outage, so it must be harmless to repeat.

        Its result is None if it is refused or raises, which is logged. The caller bounds how much it hands over.
        """
        self._work.put((work, future := Future[T | None]()))
        return future

    def close(self, patience: float, *, persist: bool = False) -> bool:
        """Whether all was done in so many seconds. With `persist`, it waits on while the service goes on answering."""
        self._is_closing = True
        self._work.put(None)
        while self.is_open:
            waiting = len(self)
            self._thread.join(patience)
            self._given_up = self._thread.is_alive() and (not persist or waiting == len(self))
        return not self._given_up

    def _serve(self) -> None:
        due, is_last = 0.0, False
        while not self._given_up:
            if self._work.empty():
                if is_last:
                    return
                is_last = self._is_closing
                if self._tick is not None and (is_last or time.monotonic() >= due):
                    self._tick()
                    due = time.monotonic() + _PERIOD
            try:
                next_up = self._work.get(not is_last, self._tick and _PERIOD)
            except queue.Empty:
                continue
            if next_up is not None:
                next_up[1].set_result(self._do(next_up[0]))

    def _do(self, work: Callable[[Client], Any]) -> Any:
        while not self._given_up:
            try:
                self._ad = self._ad or self._connect()
                result, self.is_down = work(self._ad), False
                return result
            except Exception as error:  # noqa: BLE001 - the thread must outlive any one piece of work
                if self._ad is not None and (isinstance(error, Refused) or not isinstance(error, ActiveDataError)):
                    logger(__name__).warning("a report was refused", job=self._name, error=str(error))
                    return None
                if not self.is_down:
                    logger(__name__).warning("reports wait for the service", job=self._name, error=str(error))
                self.is_down = True
                time.sleep(_RETRY)
        return None

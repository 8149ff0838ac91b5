"""What one query may use up."""

from __future__ import annotations

import threading
import time

from activedata import limits
from activedata.errors import QueryStopped

_TURN = 0.000_5
_ROW_BYTES = 256
_ADVICE = "Narrow it, as with a condition on an id or a bound on influences."


class Budget:
    """The clock starts when it is made. `cancelled` may be set from any thread."""

    def __init__(self, seconds: float, cancelled: threading.Event) -> None:
        self._seconds, self._cancelled = seconds, cancelled
        self._paused = time.monotonic()
        self._deadline = self._paused + seconds
        self.room = limits.QUERY_WORK
        """How many more working rows it may have."""

    def check(self) -> None:
        """Raises `QueryStopped` once the time is up. Every loop calls it, as does the database while it works."""
        if (now := time.monotonic()) - self._paused < _TURN:
            return
        if now > self._deadline:
            raise QueryStopped(f"The query was stopped at its time limit of {self._seconds:g} s. {_ADVICE}")
        if self._cancelled.is_set():
            raise QueryStopped("The query was cancelled.")
        time.sleep(0)  # or a publisher's thread would wait 5 ms for the interpreter after each of its statements
        self._paused = time.monotonic()

    def spend(self, rows: int, size: int = 0) -> None:
        """Counts rows that are kept until the query ends. Large ones, by their `size` in bytes, count as several."""
        self.room -= rows + size // _ROW_BYTES
        if self.room < 0:
            raise QueryStopped(f"The query was stopped, as it needs over {limits.QUERY_WORK:,} working rows. {_ADVICE}")
        self.check()

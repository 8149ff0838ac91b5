"""What the client needs of any way to reach the service."""

from __future__ import annotations

import operator
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import attrs

from activedata.service.commands import Outcome, Request
from activedata.service.iql.records import Answer, Question
from activedata.service.service import Service
from activedata.service.verification import Verification
from activedata.store.database import Progress


@attrs.frozen
class Check:
    """One thing that must be so for a client to work."""

    subject: str
    ok: bool
    detail: str


Health = list[Check]


class Monitor(threading.Condition):
    """A condition that Ctrl-C cannot leave locked.

    The standard one takes its lock in Python code, which an interrupt can cut short. Here `with` uses the lock itself.
    """

    if not TYPE_CHECKING:
        __enter__ = property(operator.attrgetter("_lock.__enter__"))
        __exit__ = property(operator.attrgetter("_lock.__exit__"))


class Bell:
    """Wakes whoever waits for news. Read `rung` before looking for work, and pass it to `wait`: no ring is missed."""

    def __init__(self) -> None:
        self.rung = 0
        self._condition = Monitor()

    def ring(self) -> None:
        with self._condition:
            self.rung += 1
            self._condition.notify_all()

    def wait(self, rung: int, seconds: float) -> None:
        with self._condition:
            if self.rung == rung:
                self._condition.wait(seconds)


class Transport(Protocol):
    """Safe from any thread, and after a fork."""

    url: str
    """For messages. It holds no password."""
    created: bool
    """Whether connecting made the store."""
    spool: Path | None
    """Where submitted commands wait, if the service is in another process. That one then does its own upkeep."""
    bell: Bell
    poll_interval: float
    """Seconds after which there may be news that the bell has not announced."""

    @property
    def service(self) -> Service: ...

    def write(self, requests: list[Request]) -> list[list[Outcome]]:
        """Like the service's, but callers that arrive during a commit share the next one."""

    def models_at_hand(self) -> list[tuple[str, str]] | None:
        """The service's models, if they can be had with next to no wait."""

    def examine(self, timeout: float) -> Health:
        """Looks at each step of the way to the store, and raises nothing."""

    def now(self) -> int:
        """Microseconds since 1970, by this side's clock."""

    def idle_until(self, moment: int) -> None:
        """Says that there is nothing to do before then, which a test's clock takes as its cue."""

    def owns(self, path: Path) -> bool:
        """Whether the file is one of the store's own."""

    def iql(self, question: Question) -> Answer:
        """It takes none of the service's locks. An interrupt stops the query, wherever that runs."""

    def verify(self, progress: Progress) -> Verification: ...

    def backup(self, target: Path, progress: Progress) -> None: ...

    def close(self) -> None: ...

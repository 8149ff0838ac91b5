"""A temporary service with a clock that tests can move."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from activedata.client.client import Client
from activedata.net.model import Model
from activedata.net.times import Duration, instant, microseconds, moment
from activedata.service.clock import Clock
from activedata.service.tagging import Plugin
from activedata.transport.embedded import Embedded
from activedata.transport.interface import Transport

__all__ = ["ManualClock", "TemporaryService"]


class ManualClock(Clock):
    """Stands still until it is advanced, except that `drain` moves it over the pauses between retries."""

    def __init__(self, start: datetime | None = None) -> None:
        self._now = instant(start or datetime.now(UTC), "start")

    @property
    def now(self) -> datetime:
        return moment(self._now)

    def advance(self, duration: Duration) -> None:
        self._now += microseconds(duration, "The time to advance by")

    def microseconds(self) -> int:
        return self._now

    def skip_to(self, moment: int) -> None:
        self._now = max(self._now, moment)


class TemporaryService:
    """The real service on a real store, in a folder that is removed when the `with` block ends.

    `client` is connected and has the models registered. `taggers` are run as if they were installed plug-ins.
    """

    def __init__(
        self, *models: Model, start: datetime | None = None, taggers: Mapping[str, Plugin] | None = None
    ) -> None:
        self.clock = ManualClock(start)
        self._taggers = taggers
        with ExitStack() as self._cleanup:
            self.path = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="activedata-")), "test.db")
            self.client = self.connect("test")
            self.client.register(*models)
            self._cleanup = self._cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def connect(self, name: str | None = None) -> Client:
        """Another client, which shares nothing with the others but the store and the clock."""
        return self._cleanup.enter_context(Client(self._transport(), name, self.clock))

    def advance(self, duration: Duration) -> None:
        """Moves the clock, and logs the deadlines that pass and the parked commands that expire."""
        self.clock.advance(duration)
        with Client(self._transport(), clock=self.clock) as timer:
            timer.tick()

    def close(self) -> None:
        self._cleanup.close()

    def _transport(self) -> Transport:
        return Embedded(self.path, create=True, clock=self.clock, taggers=self._taggers)

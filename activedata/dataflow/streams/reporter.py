"""One task's voice. Every call returns at once, and what it is told waits in bounded buffers for the outbox."""

from __future__ import annotations

import functools
import hashlib
import itertools
import os
import socket
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

import activedata
from activedata import Client
from activedata.chunks import chunks
from activedata.dataflow.findings import Suspect
from activedata.dataflow.outbox import Outbox
from activedata.dataflow.streams import recording, upkeep
from activedata.dataflow.streams.marks import Mark, Origin
from activedata.dataflow.streams.models import TASK
from activedata.dataflow.streams.recording import News, Sighting
from activedata.dataflow.streams.settings import Identity, Settings
from activedata.dataflow.suspects import storable_tags
from activedata.dataflow.task import SAMPLES, Line, shorten
from activedata.logs import logger

T = TypeVar("T")

COUNTS = ("emitted", "executed", "acked", "failed", "replayed", "quarantined", "skipped", "unreported", "busy")
"""The facts of a window. They count deliveries, and `busy` is in seconds."""
WAITING = 10_000
"""Reports of tuples, and of suspects, that wait for the service. More are only counted, as `unreported`."""
FOLLOWED = 1_000
"""Tuples that one task begins to follow in a window, other than those that it quarantines."""
EDGES = 10_000
"""Origins that one suspect is recorded to have."""
_PER_COMMIT = 200
_ACK_DELAY = 0.75
"""An ack is held back this long, so that the bolts' news of the tuple is logged before it."""


class Reporter:
    """Add to `counts`, from one thread. `connect` takes the place of `activedata.connect`."""

    def __init__(self, who: Identity, settings: Settings, connect: Callable[[], Client] | None = None) -> None:
        self.who, self.settings = who, settings
        self.counts: dict[str, float] = dict.fromkeys(COUNTS, 0)
        self.matched: dict[str, int] = {}
        """By sniffer. Both are totals since the task began."""
        self.line = Line(("", 0), b"", lambda record: b"", (lambda record: "<tuple>") if settings.redact else _shown)
        self._upkeep = upkeep.Upkeep(who.run)
        self.polls: list[Callable[[Client], object]] = [self._upkeep.work]
        """The outbox calls these about once a second."""
        self._secret = os.urandom(16) if settings.redact else b""
        self._life, self._numbers = uuid.uuid4().hex, itertools.count()
        self._news: deque[tuple[News, Callable[[bool], None] | None]] = deque()
        self._acks: deque[tuple[News, Callable[[bool], None] | None]] = deque()
        self._sightings: deque[Sighting] = deque()
        self._spent: defaultdict[str, int] = defaultdict(int)
        self._told: tuple[dict[str, float], dict[str, int]] = dict(self.counts), {}
        self._since, self._polled, self._is_closing = time.time(), 0.0, False
        self._is_started = False
        connect = connect or functools.partial(activedata.connect, settings.url, name=f"{who.topology}/{who.task}")
        self.outbox = Outbox(connect, who.id, self._tick)
        self._begin_round("start")
        self._is_started = True

    def may_follow(self) -> bool:
        """Asked before a tuple's first report, so that one that is followed at all is followed to its end."""
        return self._affords("", FOLLOWED)

    def tuple(
        self,
        id: str,
        move: str | None = None,
        facts: Mapping[str, Any] | None = None,
        tags: Collection[str] = (),
        then: Callable[[bool], None] | None = None,
    ) -> None:
        """A spout may "ack", "fail", "replay" or "quarantine" its own tuple. Any task may give facts and tags.

        With `then` it is never dropped, and the outbox says whether it is in quarantine. The caller bounds those.
        """
        if then is None and len(self._news) + len(self._acks) >= WAITING:
            self.counts["unreported"] += 1
            return
        news = News(id, move, datetime.now(UTC), facts or {}, storable_tags(tags), self._key())
        (self._acks if move == "ack" else self._news).append((news, then))

    def suspect(self, how: str, suspect: Suspect, mark: Mark, most: int = SAMPLES) -> None:
        """Up to `most` of an operator in a window. Its id follows from its origin, so that a replay adds none."""
        if not self._affords(operator := suspect.name, most) or len(self._sightings) >= WAITING:
            return
        if origins := mark.origins[-EDGES:]:
            _, _, suspect.file, suspect.line = Origin.of(origins[-1])
        what = origins[-1:], "" if origins and suspect.error else suspect.origin
        digest = self.digest(what) if what[1] else _digest(what, b"")
        partial = mark.partial or len(mark.origins) > EDGES
        facts = {"component": self.who.component, "partial": partial or None, "alone": suspect.alone and None}
        id = f"{self.who.run}/{self.who.slug}/{operator}/{digest}"
        self._sightings.append(Sighting(id, how, suspect, origins, facts))

    def digest(self, value: object) -> str:
        """It is the same in every task, unless values are redacted."""
        return _digest(value, self._secret)

    def close(self, patience: float = 3.0) -> None:
        """Reports the last window and the task's end, and waits that many seconds at most."""
        self._is_closing = True
        if not self.outbox.close(patience):
            logger(__name__).warning("the service is out of reach, so the last reports are lost", task=self.who.id)

    def _affords(self, what: str, most: int) -> bool:
        self._spent[what] += 1
        if not (affords := self._spent[what] <= most):
            self.counts["unreported"] += 1
        return affords

    def _key(self) -> str:
        return f"stream/{self._life}/{next(self._numbers)}"

    def _begin_round(self, move: str) -> None:
        self._round_ends = time.monotonic() + upkeep.ROUND
        facts, key = {"host": socket.gethostname(), "pid": os.getpid()}, self._key()

        def begin(ad: Client) -> None:
            self._upkeep.resign()
            recording.start(ad, self.who, move, facts, key)
            self._upkeep.stand(ad)

        self.outbox.later(begin)

    def _tick(self) -> None:
        if not self._is_started:
            return
        now, later, who, is_last = time.time(), self.outbox.later, self.who, self._is_closing
        if time.monotonic() >= self._round_ends:
            self._begin_round("renew")
        ripe = [
            *itertools.takewhile(lambda each: is_last or each[0].at.timestamp() < now - _ACK_DELAY, self._acks.copy())
        ]
        for chunk in chunks([*_take(self._news, len(self._news)), *_take(self._acks, len(ripe))], _PER_COMMIT):
            future = later(functools.partial(recording.tuples, who=who, news=[news for news, _ in chunk]))
            future.add_done_callback(lambda done, chunk=chunk: _confirm(chunk, done.result()))  # type: ignore[misc]
        for some in chunks(_take(self._sightings, len(self._sightings)), _PER_COMMIT):
            later(functools.partial(recording.suspects, who=who, sightings=some, redacted=self.settings.redact))
        if is_last or now // self.settings.window > self._since // self.settings.window:
            self._count(now)
        if is_last:
            self._is_started, key = False, self._key()
            later(lambda ad: ad.publish(f"{TASK.name}.stop", who.id, key=key))
        elif now >= self._polled + 1:
            self._polled = now
            for poll in self.polls:
                later(poll)

    def _count(self, now: float) -> None:
        """Windows end together in all tasks. An empty one is left out, and an outage makes a long one."""
        counts, matched = dict(self.counts), dict(self.matched)
        facts: dict[str, Any] = {name: round(total - self._told[0][name], 6) for name, total in counts.items()}
        facts["matched"] = {name: n for name, total in matched.items() if (n := total - self._told[1].get(name, 0))}
        since, self._since, self._told, self._spent = self._since, now, (counts, matched), defaultdict(int)
        if any(facts.values()):
            start = datetime.fromtimestamp(since - since % self.settings.window, UTC)
            facts |= {"window": start.isoformat(), "seconds": round(now - since, 3)}
            key = self._key()
            self.outbox.later(lambda ad: ad.publish(f"{TASK.name}.count", self.who.id, facts=facts, key=key))


def _digest(value: object, key: bytes) -> str:
    return hashlib.blake2b(ascii(value).encode(), digest_size=8, key=key).hexdigest()


def _shown(record: Any) -> str:
    """Without the names of its fields, which would leave less room for its values."""
    return shorten(tuple(record) if isinstance(record, tuple) else record)


def _take(waiting: deque[T], count: int) -> list[T]:
    return [waiting.popleft() for _ in range(count)]


def _confirm(chunk: Sequence[tuple[News, Callable[[bool], None] | None]], stored: set[str] | None) -> None:
    for news, then in chunk:
        if then is not None:
            then(news.id in (stored or ()))

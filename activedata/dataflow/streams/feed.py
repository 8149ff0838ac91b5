"""A task that puts tuples into a stream: a spout. It alone learns each tuple's fate, so it keeps the inputs' accounts.

A tuple counts for its input once it is acked, or once its quarantine is on disk, from when the service makes the input
wait for it. Nothing else settles one, so an input is never processed too early.
"""

from __future__ import annotations

import functools
import heapq
import itertools
import time
import uuid
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from activedata import Client, InvalidInput
from activedata.dataflow.streams import quarantine, recording
from activedata.dataflow.streams.agents import Plan
from activedata.dataflow.streams.flights import Flight, Input, Link, OwnIds
from activedata.dataflow.streams.marks import Mark, fit_edition
from activedata.dataflow.streams.models import EMITTED, INPUT, PROCESSED, TUPLE
from activedata.dataflow.streams.reporter import WAITING, Reporter
from activedata.dataflow.task import Tags
from activedata.errors import quote
from activedata.net.text import storable

_RECENT = 50_000
_LONGEST_PAUSE = 60.0


class Feed:
    """`streams` makes each stream's record from a tuple's values, and has its `_fields`. Call it from one thread."""

    def __init__(self, reporter: Reporter, plan: Plan, streams: Mapping[str, Any], replays: int | None = None) -> None:
        self._reporter, self._plan, self._streams, self._counts = reporter, plan, streams, reporter.counts
        self._who, self._slug, settings = reporter.who, reporter.who.slug, reporter.settings
        self._replays = settings.replays if replays is None else min(replays, settings.replays)
        self._sample, self._until_sample = settings.sample, 1 if settings.sample else -1
        self._ids = OwnIds()
        self._life = uuid.uuid4().hex[:8]
        self._due: list[tuple[float, int, Flight]] = []
        self._order = itertools.count()
        self._quarantining = 0
        self._acked: tuple[set[str], set[str]] = set(), set()
        self._wanted: dict[str, None] = {}
        """Tuples that a bolt has begun to follow, and whose ack has yet to come."""
        self._inbox: deque[Callable[[], Flight | None]] = deque()
        """What the outbox has for this thread to do."""
        self.released: deque[Any] = deque()
        """Ids that the spout is to be told are done with, though the engine will not ack them."""
        self._resending: set[str] = set()
        self._seq: int | None = None
        reporter.outbox.later(self._poll)
        reporter.polls.append(self._poll)

    def open(self, name: str, edition: str, shared: bool, link: Link) -> Input:
        """`edition` tells this content from others under that name."""
        who, outbox, facts = self._who, self._reporter.outbox, {"file": storable(name, 8_000)}
        input = Input(f"{self._slug}:{facts['file']}@{fit_edition(edition)}", who.index if shared else 0, link)
        id, shares = f"{who.run}/{input.name}", who.peers if shared else 1
        if len(outbox) >= 3 * WAITING:
            self._counts["unreported"] += 1
            return attrs.evolve(input, link=None)
        outbox.later(lambda ad: recording.open_input(ad, who, id, shares, facts))
        outbox.later(lambda ad: link(ad, id))
        return input

    def end(self, input: Input) -> None:
        """This task will emit no more of it."""
        if not input.is_ended:
            input.is_ended, input.unsettled = True, input.unsettled + 1
            self._settle(input)

    def lose(self, input: Input) -> None:
        """A tuple of it could not be emitted, so this account of it is never settled."""
        if input.has_lost or (input.is_ended and not input.unsettled):
            return
        input.has_lost, input.unsettled = True, input.unsettled + 1
        if input.link is not None:
            id, note = (
                f"{self._who.run}/{input.name}",
                "A tuple could not be emitted, so that reading of it did not count.",
            )
            self._reporter.outbox.later(lambda ad: ad.annotate(INPUT.name, id, facts={"note": note}))

    def emit(
        self, values: Sequence[Any], stream: str, task: int | None, id: Any, input: Input | None, line: int | None
    ) -> Flight | None:
        """None if a sniffer skips it. With the `id` of one that has failed, it is that one's replay."""
        if id is not None and self._ids.failed and (flight := self._ids.replayed(id, values, stream, input, line)):
            self._ids.take(id)
            flight.values, flight.task = values, task
            return self._replay(flight)
        if input is None:
            name = f"{self._slug}#{'' if id is None else storable(str(id), 200)}~{self._serial()}"
        else:
            name = self._name(input, line, values if stream == "default" else (stream, values))
        flight = Flight(name, self._who.run, values, stream, task, id, input, line)
        is_skipped = not self._plan.is_idle and not self._show(flight)
        if id is not None:
            self._ids.take(id)
        if is_skipped:
            self._release(flight, is_told=True)
            return None
        if input is not None:
            input.tuples += 1
            input.unsettled += 1
        self._counts["emitted"] += 1
        self._until_sample -= 1
        if not self._until_sample:
            self._until_sample = self._sample
            self._follow(flight, ["sampled"])
        return flight

    def mark(self, flight: Flight) -> str:
        if not flight.is_followed and not flight.tags:
            return flight.name
        return Mark((flight.item,), flight.tags, flight.attempt * flight.is_followed).write(self._who.run)

    def ack(self, flight: Flight) -> None:
        self._counts["acked"] += 1
        if flight.id is not None:
            self._ids.give_back(flight.id)
        if flight.is_followed or (self._wanted and self._wanted.pop(flight.name, True) is None):
            then = (lambda _: self._resending.discard(flight.item)) if flight.is_repaired else None
            self._reporter.tuple(flight.item, "ack", then=then)
        else:
            self._acked[0].add(flight.name)
            if len(self._acked[0]) >= _RECENT:
                self._acked = set(), self._acked[0]
        if flight.input is not None:
            self._settle(flight.input)

    def fail(self, flight: Flight) -> bool:
        """Whether the spout is to be told, so that it replays the tuple itself."""
        self._counts["failed"] += 1
        flight.failures += 1
        if self._follow(flight):
            self._reporter.tuple(flight.item, "fail")
        if flight.failures > self._replays and self._quarantining < WAITING:
            self._quarantine(flight)
            return False
        if self._ids.await_replay(flight):
            return True
        self._postpone(flight)
        return False

    def told(self) -> None:
        """The spout has returned from hearing of a failure."""
        self._ids.failing = None

    def due(self) -> Iterator[Flight]:
        """The tuples to send again now: replays, and those that have been repaired. Then see `released`."""
        while self._inbox:
            if flight := self._inbox.popleft()():
                yield flight
        if self._due and self._due[0][0] <= time.monotonic():
            yield self._replay(heapq.heappop(self._due)[2])

    @property
    def has_work(self) -> bool:
        return bool(self._inbox or self._due or self.released)

    def _name(self, input: Input, line: int | None, values: Sequence[Any]) -> str:
        if input.is_ended:
            raise InvalidInput("This source has ended, and may count as processed already. Call end() last.")
        rest = f"-{input.share}" * bool(input.share) + f"~{self._digest(values)}"
        if line is None:  # after a restart, the same number may be another tuple's
            input.line += 1
            return f"{input.name}:{input.line}{rest}-{self._life}"
        if type(line) is not int or line < 0:
            raise InvalidInput(f"line must be a whole number, not {quote(line)}.")
        if line < input.line:
            return f"{input.name}:{line}{rest}-{self._life}{input.tuples}"
        input.line, input.repeats = line, input.repeats + 1 if line == input.line else 1
        return f"{input.name}:{line}{rest}" if input.repeats == 1 else f"{input.name}:{line}.{input.repeats}{rest}"

    def _serial(self) -> str:
        """For what has no line. Ids and values may both repeat, so they do not say which tuple it is."""
        return f"{self._life}{next(self._order)}"

    def _digest(self, values: Sequence[Any]) -> str:
        """Values that are redacted must not be guessed from it, so then it means nothing to another process."""
        if self._reporter.settings.redact:
            return self._reporter.digest(values)
        return f"{zlib.crc32(ascii(values).encode()):08x}"

    def _release(self, flight: Flight, is_told: bool) -> None:
        if flight.id is not None:
            self._ids.give_back(flight.id)
            self.released.extend([flight.id] * is_told)

    def _show(self, flight: Flight) -> bool:
        record = self._record(flight)
        if (mark := self._plan.arriving.show(record, Mark((flight.item,), flight.tags))) is None:
            return False
        if mark.tags:
            flight.tags = mark.tags
            self._follow(flight)
            self._plan.tracing.show(record, mark)
        return True

    def _record(self, flight: Flight) -> Any:
        make = self._streams.get(flight.stream)
        return make(*flight.values) if make and len(make._fields) == len(flight.values) else tuple(flight.values)

    def _follow(self, flight: Flight, tags: Sequence[str] = ()) -> bool:
        if not flight.is_followed and self._reporter.may_follow():
            flight.is_followed = True
            self._reporter.tuple(flight.item, None, self._facts(flight), [*flight.tags, *tags])
        return flight.is_followed

    def _facts(self, flight: Flight) -> dict[str, Any]:
        return {"record": storable(self._reporter.line.sighting(self._record(flight))["shown"], 4_000)}

    def _postpone(self, flight: Flight) -> None:
        pause = min(self._reporter.settings.backoff * 2 ** min(flight.failures - 1, 30), _LONGEST_PAUSE)
        heapq.heappush(self._due, (time.monotonic() + pause, next(self._order), flight))

    def _replay(self, flight: Flight) -> Flight:
        self._counts["replayed"] += 1
        flight.attempt += 1
        if flight.is_followed:
            self._reporter.tuple(flight.item, "replay", {"attempt": flight.attempt})
        return flight

    def _settle(self, input: Input) -> None:
        input.unsettled -= 1
        if input.is_ended and not input.unsettled and (link := input.link) is not None:
            id, later = f"{self._who.run}/{input.name}", self._reporter.outbox.later
            later(lambda ad: recording.settle_share(ad, id, input.share, input.tuples) if link(ad, id) else None)

    def _quarantine(self, flight: Flight, note: str | None = None) -> None:
        """A repair that fails leaves the tuple as it first was, since the store may have its only copy."""
        facts, fields = self._facts(flight), getattr(self._streams.get(flight.stream), "_fields", ())
        if flight.is_repaired:
            facts = {"note": note or f"It was sent again as {facts['record']}, and failed."}
        else:
            facts["values"] = None if self._reporter.settings.redact else quarantine.whole(flight.values)
        facts |= {"attempt": flight.attempt, "index": self._who.index, "literal": None}
        facts |= {"stream": flight.stream, "task": flight.task, "fields": [*fields]}

        def then(is_stored: bool) -> None:
            self._resending.discard(flight.item)
            self._inbox.append(lambda: self._quarantined(flight, is_stored, bool(facts.get("values"))))

        self._quarantining += 1
        self._reporter.tuple(flight.item, "quarantine again" if flight.is_repaired else "quarantine", facts, then=then)

    def _quarantined(self, flight: Flight, is_stored: bool, is_whole: bool) -> None:
        """A spout is told to let go of a tuple only if the store has all of it.

        If the item of its name is settled, as when a file is read twice, it goes round once more under a new name.
        """
        self._quarantining -= 1
        if not is_stored:
            if not flight.is_repaired:  # else the store still has it, on Repaired
                name, flight.suffix = flight.name.removesuffix(flight.suffix), f"-{self._serial()}"
                flight.name, flight.is_followed = name + flight.suffix, False
                self._postpone(flight)
            return
        self._counts["quarantined"] += 1
        self._release(flight, is_told=is_whole)
        if flight.input is not None:
            self._settle(flight.input)

    def _resend(self, id: str, facts: Mapping[str, Any], tags: Tags) -> Flight | None:
        run, _, name = id.partition("/")
        flight = Flight(name, run, (), facts.get("stream", ""), facts.get("task"), tags=tags - {"sampled"})
        flight.attempt, flight.is_followed, flight.is_repaired = facts.get("attempt", 1) + 1, True, True
        try:
            if flight.stream not in self._streams:
                raise InvalidInput(f"The spout has no stream {quote(flight.stream)} any more.")
            flight.values = quarantine.replacement(facts, self._streams[flight.stream]._fields)
        except InvalidInput as error:
            self._quarantine(flight, str(error))
            return None
        self._counts["replayed"] += 1
        self._reporter.tuple(id, "resend", {"attempt": flight.attempt})
        return flight

    def _adopt(self, name: str) -> None:
        if name in self._acked[0] or name in self._acked[1]:
            self._reporter.tuple(f"{self._who.run}/{name}", "ack")
            return
        if len(self._wanted) >= WAITING:  # most are other tasks'
            del self._wanted[next(iter(self._wanted))]
        self._wanted[name] = None

    def _poll(self, ad: Client) -> None:
        """Runs in the outbox. It finds the tuples that bolts have begun to follow, and those that are repaired."""
        who, prefix = self._who, f"{self._who.run}/"
        if len(self._inbox) >= WAITING:  # the spout is not being asked for tuples
            return
        head = ad.status().seq
        where = f"facts.spout == {self._slug!r} and not has('record')"
        if self._seq is None:  # a bolt may have reached the service first
            for place in EMITTED, PROCESSED:
                for item in itertools.islice(ad.find(TUPLE.name, place=place, prefix=prefix, where=where), WAITING):
                    self._inbox.append(functools.partial(self._adopt, item.id.removeprefix(prefix)))
        else:
            where = f"id.startswith({prefix!r}) and {where}"
            for event in ad.follow(f"{TUPLE.name}.create", where=where, since=self._seq, timeout=0):
                self._inbox.append(functools.partial(self._adopt, event.id.removeprefix(prefix)))
                head = max(head, event.seq)
        self._seq = head
        for item in itertools.islice(quarantine.repaired(ad, who.topology, self._slug), WAITING):
            if item.facts.get("index", 0) % who.peers == who.index and item.id not in self._resending:
                self._resending.add(item.id)
                self._inbox.append(functools.partial(self._resend, item.id, item.facts, frozenset(item.tags)))

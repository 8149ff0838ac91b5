"""A watched spout's side of the multilang protocol.

Storm is given an id of the adapter's for each delivery, and the spout gets its own back. So the spout's ids may be of
any type and may repeat, and tuples that the adapter sends again are nothing to it.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from typing import Any

from activedata import InvalidInput
from activedata.adapters.storm.bolts import Message
from activedata.adapters.storm.handshake import Streams
from activedata.dataflow.streams import Activities, Feed, Flight, Input, Reporter, Skipped
from activedata.errors import quote

UNNAMED = "activedata: no id"
"""The id with which a source emits a tuple that the adapter is to replay."""
_SYNC = {"command": "sync"}


class SpoutSide:
    """`read` and `send` are pystorm's own. `release` is the spout's `ack`."""

    def __init__(
        self,
        reporter: Reporter,
        feed: Feed,
        streams: Streams,
        activities: Activities | None,
        read: Callable[[], Message],
        send: Callable[[Message], None],
        release: Callable[[Any], object],
    ) -> None:
        self.feed = feed
        self.source: tuple[Input | None, int | None] = None, None
        """The input and the line of the tuple that is being emitted."""
        self.strays = 0
        """How many have been emitted through no source."""
        self._counts, self._streams, self._activities = reporter.counts, streams, activities
        self._read, self._send, self._release = read, send, release
        self._flights: dict[str, Flight] = {}
        self._ids = map(str, itertools.count())
        self._began, self._has_worked = 0.0, False
        self._cause: tuple[object, object] = None, None
        self._pause: str | None = None

    def read(self) -> Message:
        while True:
            if self._has_worked:
                self.feed.told()
                self._account()
            message = self._read()
            self._began, command = time.time(), message["command"]
            if command == "next":
                if self.feed.has_work:
                    self._catch_up()
                self._pause = "no input" if self._pause is not None else ""
                return message
            if command not in ("ack", "fail") or (flight := self._flights.pop(message["id"], None)) is None:
                return message
            self._has_worked, self._cause = True, ("ack", (flight.item,)) if self._activities else self._cause
            if command == "ack":
                self.feed.ack(flight)
            if flight.id is not None if command == "ack" else self.feed.fail(flight):
                message["id"] = flight.id
                return message
            self._send(_SYNC)

    def send(self, message: Message) -> None:
        if message["command"] != "emit":
            self._send(message)
        elif (stream := message.get("stream", "default")) not in self._streams.records:
            if self.source[0] is not None:
                raise InvalidInput(f"A source cannot emit on {quote(stream)}, which is undeclared or not watched.")
            self._send(message | {"tuple": [*message["tuple"], *[None] * (stream in self._streams.marked_out)]})
        elif self.source[0] is not None and stream not in self._streams.read:
            raise InvalidInput(f"A source cannot emit on {quote(stream)}: no bolt reads it, so nothing is processed.")
        else:
            id, (input, line) = message.get("id"), self.source
            own = None if id is UNNAMED else id
            if (flight := self.feed.emit([*message["tuple"]], stream, message.get("task"), own, input, line)) is None:
                raise Skipped
            self.strays += flight.input is None
            self._launch(flight, message, is_reliable=id is not None)

    def _launch(self, flight: Flight, message: Message, is_reliable: bool) -> None:
        if flight.stream in self._streams.marked_out:
            message["tuple"] = [*flight.values, self.feed.mark(flight)]
        if is_reliable:
            message["id"] = delivery = next(self._ids)
            self._flights[delivery] = flight
        if self._activities is not None:
            self._activities.send((flight.item,) if flight.stream in self._streams.marked_out else ())
        self._has_worked = True
        self._send(message)

    def _catch_up(self) -> None:
        for flight in self.feed.due():
            message = {"command": "emit", "tuple": flight.values, "stream": flight.stream, "need_task_ids": False}
            self._launch(flight, message | ({} if flight.task is None else {"task": flight.task}), is_reliable=True)
        while self.feed.released:
            self._release(self.feed.released.popleft())

    def _account(self) -> None:
        """Being asked for a tuple and having none is not work. If that filled a pause, the spout lacked input."""
        now = time.time()
        self._counts["busy"] += now - self._began
        if self._activities is not None:
            self._activities.work(self._began, now, *self._cause, self._pause or None)
        self._has_worked, self._cause, self._pause = False, (None, None), None

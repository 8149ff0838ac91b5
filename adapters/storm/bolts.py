"""A watched bolt's side of the multilang protocol."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from typing import Any

import pystorm

from activedata.adapters.storm.handshake import OWN_STREAMS, Streams
from activedata.dataflow.streams import Activities, Plan, Processor, Reporter, Skipped
from activedata.dataflow.streams.marks import Mark

Message = dict[str, Any]


def survive_exceptions(bolt: Any) -> None:
    """Has that class fail a tuple and go on, unless it has chosen for itself."""
    if not any("exit_on_exception" in vars(each) for each in bolt.__mro__ if each is not pystorm.Component):
        bolt.exit_on_exception = False


class BoltSide:
    """`read` and `send` are pystorm's own."""

    def __init__(
        self,
        reporter: Reporter,
        plan: Plan,
        streams: Streams,
        activities: Activities | None,
        read: Callable[[], Message],
        send: Callable[[Message], None],
    ) -> None:
        is_sink = not any(each._fields for each in streams.records.values())
        self.processor = Processor(reporter, plan, is_sink=is_sink)
        self.watched: str | None = None
        """The delivery that was read last, if the agents are to see it."""
        self.answered: Collection[str] = ()
        """Deliveries that are not to be failed. Storm ends the worker of a bolt that answers for one twice."""
        self._counts, self._activities, self._read, self._send = reporter.counts, activities, read, send
        self._marked_in, self._marked_out, self._records = streams.marked_in, streams.marked_out, streams.records
        self._began = 0.0
        self._has_sent = False
        """A tick is work only if something comes of it."""
        self._cause: tuple[object, object] = None, None
        self._admitted: tuple[Any, Mark] | None = None

    def read(self) -> Message:
        if began := self._began:
            self._began, now = 0.0, time.time()
            self._counts["busy"] += now - began
            if self._activities is not None and (self._cause[0] is not None or self._has_sent):
                self._activities.work(began, now, *self._cause, "waiting for a tick")
                self._has_sent = False
            if self._admitted is not None:
                admitted, self._admitted = self._admitted, None
                self.processor.done(*admitted)
        message = self._read()
        stream = message["stream"]
        if (message["comp"], stream) in self._marked_in:
            mark = message["tuple"].pop()
        elif stream.startswith(OWN_STREAMS):
            self._began, self._cause = time.time() if stream == "__tick" else 0.0, (None, None)
            return message
        else:
            mark = None
        if self.processor.receive(message["id"], mark):
            self.watched = message["id"]
        if self._activities is not None:
            self._cause = message["task"], self._origin(message["id"])
        self._began = time.time()
        return message

    def admit(self, tup: Any) -> bool:
        self.watched = None
        try:
            self.processor.admit(tup.id, tup.values)
        except Skipped:
            return False
        self._admitted = tup.values, self.processor.mark(tup.id)
        return True

    def send(self, message: Message) -> None:
        command = message["command"]
        if command == "ack":
            if self._activities is not None and (origin := self._origin(message["id"])):
                self._activities.send(origin, is_ack=True)
                self._has_sent = True
            self.processor.ack(message["id"])
        elif command == "emit":
            stream, values, anchors = message.get("stream", "default"), message["tuple"], message.get("anchors", ())
            mark = None
            if (record := self._records.get(stream)) is not None:
                mark = self.processor.emit(anchors, values, record._make)
                if self._activities is not None:
                    self._activities.send(self._origin(anchors[-1]) if anchors and stream in self._marked_out else ())
                    self._has_sent = True
            if stream in self._marked_out:
                message["tuple"] = [*values, mark]
        elif command == "fail":
            if message["id"] in self.answered:
                return
            self.processor.fail(message["id"])
        self._send(message)

    def _origin(self, delivery: str) -> object:
        return tuple(self.processor.mark(delivery).origins[-1:])

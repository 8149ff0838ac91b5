"""Calls to the service, through the broker.

The broker is trusted with nothing: a request is sent again until it is answered or its time is up, and every
operation is safe to repeat. What is kept exactly is whether a copy *may* have reached the service, because that is
the difference between `Unavailable` and `OutcomeUnknown`.
"""

from __future__ import annotations

import itertools
import queue
import time
import uuid
from collections.abc import Callable

import pika
from pika.channel import Channel

from activedata.errors import InvalidInput, InvalidStore, OutcomeUnknown, Unavailable
from activedata.transport import wire
from activedata.transport.address import Address
from activedata.transport.link import Link

_HEARTBEAT = 10
_RESEND = 1.0
_PAUSE = 0.2
_BEAT = 0.5
_RETURNED, _LOST = "returned", "lost"

Listener = Callable[[tuple[str, bytes]], None]


class Caller(Link):
    """Each connection has an exclusive queue for its answers, which no other connection can read."""

    def __init__(self, address: Address) -> None:
        super().__init__(address, "activedata client", _HEARTBEAT)
        self.workers: frozenset[str] = frozenset()
        """Those to show as alive."""
        self.seen: wire.Landmark | None = None
        """No store that lacks what this client has seen may take the place of its own unnoticed."""
        self._exchange = address.name("requests")
        self._queue = ""
        self._numbers = itertools.count(1)
        self._listeners: dict[str, Listener] = {}

    def ask(self, operation: str, body: bytes, timeout: float, changes: bool) -> bytes:
        """The answer's body. `changes` says whether it matters if the operation was carried out unanswered."""
        if len(body) > wire.REQUEST_BYTES:
            raise InvalidInput(f"The request takes {len(body):,} bytes, and the limit is {wire.REQUEST_BYTES:,}.")
        deadline, doubt, trouble = time.monotonic() + timeout, False, ""
        while (channel := self._await_channel(deadline)) is not None:
            if self.blocked is not None:
                trouble = f"The broker {self.address} is taking no messages: {self.blocked}."
            else:
                kind, answer, copies = self._try(channel, operation, body, deadline)
                if kind == wire.RESULT:
                    return answer
                error = wire.decode_error(answer) if kind == wire.ERROR else None
                doubt = doubt or copies > 0 or isinstance(error, OutcomeUnknown)
                if error is not None and type(error) not in (Unavailable, OutcomeUnknown):
                    # A command's own refusal is part of a result. This one says nothing of what an earlier copy did.
                    unsure = doubt and changes and (operation == "deliver" or isinstance(error, Unavailable))
                    raise OutcomeUnknown(str(error)) if unsure else error
                trouble = str(error) if error else self._silence(kind)
            if time.monotonic() + _PAUSE >= deadline:
                break
            time.sleep(_PAUSE)
        else:
            trouble = "This client has been closed." if self.closed else self.trouble
        if doubt and changes:
            raise OutcomeUnknown(f"{trouble} The command may have been applied: send it again with the same key.")
        raise InvalidStore(trouble) if self.denied else Unavailable(trouble)

    def tell(self, operation: str, body: bytes, number: str, listener: Listener) -> None:
        """Sends once without waiting. The listener hears of any answer, on the link's thread."""
        self._listeners[number] = listener
        if (channel := self.channel) is not None and self.blocked is None:
            self.call(channel, lambda _: self._publish(channel, operation, body, number, 5))

    def prepare(self, channel: Channel, done: Callable[..., None]) -> None:
        self._queue = self.address.replies(self.address.user) + uuid.uuid4().hex
        channel.add_on_return_callback(lambda _, __, properties, ___: self._hear(properties, _RETURNED, b""))
        channel.exchange_declare(self._exchange, passive=True, callback=lambda _: None)
        channel.queue_declare(self._queue, exclusive=True, callback=lambda _: None)
        channel.basic_consume(self._queue, self._answered, auto_ack=True, callback=done)

    def opened(self, channel: Channel) -> None:
        self.every(_BEAT, channel, self._beat)

    def lost(self) -> None:
        for listener in list(self._listeners.values()):
            listener((_LOST, b""))

    def explain(self, code: int, text: str) -> str:
        if code == 404:
            return f"No service has ever run at {self.address}. Check the deployment's name, or run `activedata serve`."
        return super().explain(code, text)

    def _await_channel(self, deadline: float) -> Channel | None:
        if (channel := self.channel) is None:
            with self.changed:
                self.changed.wait_for(lambda: self.channel or self.denied or self.closed, deadline - time.monotonic())
                channel = self.channel
        return None if self.closed else channel

    def _try(self, channel: Channel, operation: str, body: bytes, deadline: float) -> tuple[str, bytes, int]:
        """Sends on one channel until there is news. Returns its kind and body, and how many copies are unanswered."""
        number, copies = str(next(self._numbers)), 0
        parts: list[bytes] = []
        news: queue.SimpleQueue[tuple[str, bytes]] = queue.SimpleQueue()
        self._listeners[number] = news.put
        patience = _RESEND + len(body) / 2**20
        try:
            while (left := deadline - time.monotonic()) > 0 and self.channel is channel:
                if not parts and self.blocked is None:
                    copies += 1
                    self.call(channel, lambda _, ttl=left: self._publish(channel, operation, body, number, ttl))  # type: ignore[misc]
                try:
                    while (heard := news.get(timeout=min(patience, left)))[0] == wire.PART:
                        parts.append(heard[1])
                except queue.Empty:
                    continue
                return heard[0], b"".join([*parts, heard[1]]), copies - (heard[0] != _LOST)
            return _LOST, b"", copies
        finally:
            del self._listeners[number]

    def _publish(self, channel: Channel, operation: str, body: bytes, number: str | None, ttl: float) -> None:
        properties = pika.BasicProperties(
            content_type=wire.CONTENT_TYPE,
            type=operation,
            user_id=self.address.user,
            app_id=str(self.seen) if self.seen else None,
            reply_to=number and self._queue,
            correlation_id=number,
            expiration=str(int(ttl * 1_000) + 1),
        )
        channel.basic_publish(self._exchange, "", body, properties, mandatory=number is not None)

    def _beat(self, channel: Channel) -> None:
        if self.workers and self.blocked is None:
            self._publish(channel, wire.BEAT, wire.encode((list(self.workers),)), None, 5)

    def _answered(self, channel: Channel, method: object, properties: pika.BasicProperties, body: bytes) -> None:
        if properties.type != wire.ERROR:
            self.seen = wire.Landmark.parse(properties.app_id)
        self._hear(properties, str(properties.type), body)

    def _hear(self, properties: pika.BasicProperties, kind: str, body: bytes) -> None:
        if (listener := self._listeners.get(str(properties.correlation_id))) is not None:
            listener((kind, body))

    def _silence(self, kind: str) -> str:
        if kind == _RETURNED:
            return f"No service is running at {self.address}. Start `activedata serve`."
        if self.blocked is not None:
            return f"The broker {self.address} is taking no messages: {self.blocked}."
        return f"The service at {self.address} did not answer in time." if self.channel else self.trouble

"""The service's connection to the broker. It takes messages in and sends answers out, and never touches the store.

The queue of requests is exclusive, and so exists only while its service is connected. With no service a request is
returned at once, and a suspended service keeps nothing from its successor.

Every bound service gets every request, so two on different databases would each apply it. A service therefore answers
only once it holds the deployment's lock, another exclusive queue, and has heard no rival's pulse for a moment. An heir,
which has taken this very database over, need not wait for the broker to notice that the lock's holder has gone.
"""

from __future__ import annotations

import queue
import time
import uuid
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
import pika
from pika.channel import Channel

from activedata.errors import InvalidStore
from activedata.logs import logger
from activedata.server.presence import PULSE_SECONDS
from activedata.store.records import Record
from activedata.transport import wire
from activedata.transport.address import Address
from activedata.transport.link import Link

HEARTBEAT = 3
_PULSE_AGAIN = 2.0
_INBOX_BYTES = 256 * 2**20
_MESSAGE_BYTES = 1_000
"""What a message costs in memory beyond its body."""


class Message(NamedTuple):
    link: Link
    channel: Channel
    properties: pika.BasicProperties
    body: bytes
    tag: int | None
    """For a JSON message, what acknowledges it."""


class Answer(NamedTuple):
    """Any of: a reply, and the acknowledgement or rejection of a JSON message."""

    reply_to: str | None
    properties: pika.BasicProperties
    body: bytes
    tag: int | None = None
    accepted: bool = True


class Pulse(Record):
    service: str
    store: str
    active: bool
    number: int


OPENED, PULSED = "opened", "pulsed"


class Gateway(Link):
    """What arrives goes into `inbox`: messages, and word of each new connection and each pulse."""

    def __init__(self, address: Address, store: str, probation: float, heir: bool) -> None:
        super().__init__(address, "activedata serve", HEARTBEAT)
        self.inbox: queue.SimpleQueue[Message | str] = queue.SimpleQueue()
        self.active = False
        """Whether it is answering requests."""
        self.rival: InvalidStore | None = None
        """Set if the deployment turns out to belong to another store."""
        self.taken = 0
        """The bytes that have been taken out of the inbox. Its reader counts them."""
        self._put = 0
        self._name = uuid.uuid4().hex
        self._store = store
        self._probation = probation
        self._quiet_since = 0.0
        self._early: list[Message] = []
        self._heir = heir
        self._locked = self._locking = self._warned = False
        self._pulses, self._pulsed = 0, -_PULSE_AGAIN

    def prepare(self, channel: Channel, done: Callable[..., None]) -> None:
        name, step = self.address.name, lambda _: None
        channel.exchange_declare(name("requests"), "fanout", durable=True, callback=step)
        own = name(f"requests.{uuid.uuid4().hex}")
        channel.queue_declare(own, exclusive=True, arguments={"x-max-length-bytes": _INBOX_BYTES}, callback=step)
        channel.basic_consume(own, self._on_request, auto_ack=True, callback=step)
        channel.queue_bind(own, name("requests"), "", callback=done)

    def opened(self, channel: Channel) -> None:
        self._quiet_since, self._pulsed = time.monotonic(), -_PULSE_AGAIN
        self._locked = self._locking = False
        self.every(PULSE_SECONDS, channel, self._pulse)

    def lost(self) -> None:
        self.active, self._early = False, []
        if not self.closed:
            logger(__name__).warning("lost the broker, and will reconnect", cause=self.trouble)

    def _pulse(self, channel: Channel) -> None:
        if not (self._locked or self._locking):
            self._locking = True
            channel.connection.channel(on_open_callback=self._lock)
        # Only the latest counts, so that a stall is not followed by a burst.
        if (now := time.monotonic()) - self._pulsed >= _PULSE_AGAIN:
            self._pulses, self._pulsed = self._pulses + 1, now
            properties = pika.BasicProperties(type=wire.PULSE, user_id=self.address.user)
            body = wire.encode(Pulse(self._name, self._store, self.active, self._pulses))
            channel.basic_publish(self.address.name("requests"), "", body, properties)

    def _lock(self, channel: Channel) -> None:
        """On a channel of its own, which the broker closes if another connection has the queue."""

        def granted(frame: object) -> None:
            self._locked = True

        def denied(channel: Channel, error: object) -> None:
            self._locking = False

        channel.add_on_close_callback(denied)
        channel.queue_declare(self.address.name("lock"), exclusive=True, callback=granted)

    def _on_request(self, channel: Channel, method: object, properties: pika.BasicProperties, body: bytes) -> None:
        properties.headers = None  # none is used, and they can be large
        if properties.type == wire.PULSE and properties.user_id == self.address.user:
            self._on_pulse(body)
        elif self._put - self.taken < _INBOX_BYTES * (2 if properties.type == wire.BEAT else 1):
            self._take(Message(self, channel, properties, body, None))
        # Otherwise it is dropped, and its client sends it again.

    def _take(self, message: Message) -> None:
        if self.active:
            self._put += weight(message)
            self.inbox.put(message)
        elif len(self._early) < 1_000 and len(message.body) < 2**16:
            self._early.append(message)

    def _on_pulse(self, body: bytes) -> None:
        try:
            pulse = msgspec.msgpack.decode(body, type=Pulse)
        except (msgspec.DecodeError, ValueError, RecursionError):
            return
        if pulse.service != self._name:
            if pulse.active and not (self.active and (self._locked or pulse.store == self._store)):
                self._give_way(pulse)
            return
        if pulse.number != self._pulses:
            return
        self._pulsed, quiet = -_PULSE_AGAIN, time.monotonic() - self._quiet_since
        if self.active:
            self.inbox.put(PULSED)
        elif not (self._locked or self._heir):
            self._early = []
            if quiet > _PULSE_AGAIN:
                self._warn()
        elif self.rival is None and quiet >= self._probation:
            self.active, self._heir, self._warned = True, True, False
            self.inbox.put(OPENED)
            while self._early:
                self._take(self._early.pop(0))

    def _give_way(self, pulse: Pulse) -> None:
        self.active, self._quiet_since, self._early = False, time.monotonic(), []
        if pulse.store != self._store:
            self.rival = InvalidStore(
                f"A service with another store, or a copy of this one, is answering at {self.address}. Stop it, or "
                "give this one a deployment of its own by adding ?deployment=NAME to the broker's URL."
            )
        else:
            self._warn()

    def _warn(self) -> None:
        if not self._warned:
            self._warned = True
            logger(__name__).warning("another service still holds this deployment; waiting")


def send(link: Link, channel: Channel, answers: Sequence[Answer]) -> None:
    """From any thread. If the channel has gone, so have the answers, and whoever asked will ask again."""

    def publish(channel: Channel) -> None:
        for answer in answers:
            if answer.reply_to is not None:
                channel.basic_publish("", answer.reply_to, answer.body, answer.properties)
            if answer.tag is not None and answer.accepted:
                channel.basic_ack(answer.tag)
            elif answer.tag is not None:
                channel.basic_reject(answer.tag, requeue=False)

    link.call(channel, publish)


def weight(message: Message) -> int:
    return len(message.body) + _MESSAGE_BYTES

"""The durable queue of JSON messages.

It has a connection of its own. A quorum queue that has no leader stalls any channel that touches it, and that must not
keep the service from its other clients.
"""

from __future__ import annotations

from collections.abc import Callable

import pika
from pika.channel import Channel
from pika.spec import Basic

from activedata.logs import logger
from activedata.server.gateway import HEARTBEAT, Gateway, Message
from activedata.transport.link import Link

_PREFETCH = 100
_LOOK_EVERY = 0.1


class Intake(Link):
    """It feeds the gateway's inbox, once that is the active service's."""

    def __init__(self, gateway: Gateway) -> None:
        super().__init__(gateway.address, "activedata json", HEARTBEAT)
        self.gateway = gateway
        self._asked = False
        self.consuming = False

    def prepare(self, channel: Channel, done: Callable[..., None]) -> None:
        name, step = self.address.name, lambda _: None
        rejected = {"x-queue-type": "quorum", "x-max-length-bytes": 2**28}
        waiting = {
            "x-queue-type": "quorum",
            "x-single-active-consumer": True,  # which keeps their order across a failover
            "x-max-length-bytes": 2**32,
            "x-overflow": "reject-publish",
            "x-delivery-limit": 1_000_000,  # a delivery fails only because a service has died
            "x-dead-letter-exchange": name("rejected"),
        }
        for part, arguments in (("rejected", rejected), ("json", waiting)):
            channel.queue_declare(name(part), durable=True, arguments=arguments, callback=step)
            channel.exchange_declare(name(part), "fanout", durable=True, callback=step)
            channel.queue_bind(name(part), name(part), "", callback=step)
        channel.basic_qos(prefetch_count=_PREFETCH, callback=done)

    def opened(self, channel: Channel) -> None:
        self._asked = False
        self.every(_LOOK_EVERY, channel, self._consume)

    def lost(self) -> None:
        self.consuming = False
        if not self.closed and self.gateway.active:
            logger(__name__).warning("lost the queue of JSON messages, and will reconnect", cause=self.trouble)

    def _consume(self, channel: Channel) -> None:
        if self.gateway.active and not self._asked:
            self._asked = True
            channel.basic_consume(self.address.name("json"), self._on_message, callback=self._on_consuming)

    def _on_consuming(self, frame: object) -> None:
        self.consuming = True

    def _on_message(
        self, channel: Channel, method: Basic.Deliver, properties: pika.BasicProperties, body: bytes
    ) -> None:
        self.gateway.inbox.put(Message(self, channel, properties, body, method.delivery_tag))

"""Copies every event to a topic exchange, as JSON, for programs in any language.

It is a subscription like any other, and moves on only when the broker has confirmed a whole lease. So each event is
published at least once and in order, and retention waits for it.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import pika
from pika.channel import Channel
from pika.spec import Basic

from activedata import limits
from activedata.client.documents import event_document, to_json
from activedata.client.values import Event, as_event
from activedata.errors import ActiveDataError
from activedata.logs import logger
from activedata.server.gateway import HEARTBEAT
from activedata.service.deliveries import LEASE_EVENTS, Policy, Report
from activedata.service.roll import REMOTE
from activedata.service.subscriptions import Filter
from activedata.store.records import Entry
from activedata.transport.address import Address
from activedata.transport.embedded import Embedded
from activedata.transport.link import Link

SUBSCRIPTION = "activedata-events"
_OWNER = "(activedata serve)"
_WORKER = f"{REMOTE}relay"
"""The same in every service, so that a successor is given the unfinished lease as its own."""
_PAUSE, _LONGEST_PAUSE = 0.25, 60.0
_ALARM = "relay"
_REFUSED = "A queue that is bound to {} refuses events, perhaps because it is full. The relay waits, for every queue."


class Relay(Link):
    def __init__(self, address: Address, store: Embedded) -> None:
        super().__init__(address, "activedata events", HEARTBEAT)
        self._store = store
        self._identity = store.service.status().store
        self._exchange = address.name("events")
        self._published = 0
        self._unconfirmed: set[int] = set()
        self._settled: bool | None = None
        store.service.subscribe(SUBSCRIPTION, Filter(), None, False, user=_OWNER)
        store.service.attend(_WORKER, [SUBSCRIPTION])

    def run(self, stopping: threading.Event) -> None:
        service, bell, report, pause = self._store.service, self._store.bell, None, _PAUSE
        while not stopping.is_set():
            rung = bell.rung
            try:
                if report is None and not service.poll(_WORKER, False).ready:
                    bell.wait(rung, _PAUSE)
                    continue
                lease = service.exchange(_WORKER, SUBSCRIPTION, report, LEASE_EVENTS, Policy(0, 0))
                report = Report(lease.number) if lease.entries and self._publish(lease.entries) else None
                if report is not None and pause > _PAUSE:
                    service.set_alarm(_ALARM, None)
                    pause = _PAUSE
                elif lease.entries and report is None:
                    if self._settled is False:  # each try repeats the lease for every other queue
                        service.set_alarm(_ALARM, _REFUSED.format(self._exchange))
                        pause = min(4 * pause, _LONGEST_PAUSE)
                    stopping.wait(pause)
            except ActiveDataError:  # the desk reports that
                stopping.wait(_PAUSE)

    def lost(self) -> None:
        if not self.closed:
            logger(__name__).warning("lost the exchange of events, and will reconnect", cause=self.trouble)

    def prepare(self, channel: Channel, done: Callable[..., None]) -> None:
        self._published = 0
        channel.exchange_declare(self._exchange, "topic", durable=True, callback=lambda _: None)
        channel.confirm_delivery(self._confirmed, callback=done)

    def _publish(self, entries: list[Entry]) -> bool:
        """Whether the broker has taken them all."""
        events = [as_event(entry, "") for entry in entries]
        bodies = list(map(_body, events))

        def send(channel: Channel) -> None:
            self._unconfirmed = set(range(self._published + 1, self._published + len(events) + 1))
            self._published += len(events)
            for entry, event, body in zip(entries, events, bodies, strict=True):
                name = f"{self._identity}/{entry.seq}/{entry.recorded}"  # a restore gives seqs out again
                properties = pika.BasicProperties("application/json", delivery_mode=2, message_id=name)
                key = event.transition.encode()[:255].decode(errors="ignore")
                channel.basic_publish(self._exchange, key, body, properties)

        with self.changed:
            self._settled = None
            if (channel := self.channel) is None:
                return False
            self.call(channel, send)
            self.changed.wait_for(lambda: self._settled is not None or self.channel is not channel or self.closed)
            return bool(self._settled)

    def _confirmed(self, frame: Any) -> None:
        tag = frame.method.delivery_tag
        covered = (
            {each for each in self._unconfirmed if each <= tag} if frame.method.multiple else {tag} & self._unconfirmed
        )
        self._unconfirmed -= covered
        refused = isinstance(frame.method, Basic.Nack)
        if covered and (refused or not self._unconfirmed):
            with self.changed:
                self._unconfirmed, self._settled = set(), not refused
                self.changed.notify_all()


def _body(event: Event) -> bytes:
    """An event that no broker would take loses its lists, so that it cannot hold up the rest."""
    document = event_document(event)
    if len(body := to_json(document)) > limits.BATCH_BYTES:
        lists = ("consumed", "produced", "tags", "derived_from", "produces", "part_of")
        body = to_json({**document, **{name: [] for name in lists}, "truncated": True})
    return body.encode()

"""A client's line to the service: it wraps commands in requests, in the order in which they were made."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from activedata.client.handling import handling
from activedata.client.outbox import Outbox
from activedata.errors import Unavailable
from activedata.service.clock import Clock
from activedata.service.commands import Command, Outcome, Request
from activedata.service.service import Service
from activedata.store.records import Ref
from activedata.transport.interface import Transport


class _Fences(threading.local):
    def __init__(self) -> None:
        self.held: dict[Ref, int] = {}


class Session:
    """Shared by the client and by the batches, claims and receipts that it gives out."""

    def __init__(self, transport: Transport, name: str, clock: Clock) -> None:
        self.transport = transport
        self.name = name
        self.closed = False
        self.store = transport.service.status().store
        self.outbox = Outbox(transport)
        self.fences = _Fences()
        """The claims that each thread holds."""
        self._clock = clock

    @property
    def service(self) -> Service:
        """The service, once it has had a chance to apply what this client has submitted."""
        self.check_open()
        if self.outbox.unsent:
            self.outbox.settle()
        return self.transport.service

    def check_open(self) -> None:
        if self.closed:
            raise Unavailable("This client has been closed. Connect again.")

    def request(
        self, commands: list[Command], atomic: bool = False, checkpoints: Sequence[tuple[str, bytes]] = ()
    ) -> Request:
        self.check_open()
        run, held = handling(self.store), self.fences.held
        fences = (
            tuple({(c.model, c.id, held[c.model, c.id]) for c in commands if (c.model, c.id) in held}) if held else ()
        )
        origin = run.origin(commands) if run else None
        return Request(commands, self.name, self._clock.microseconds(), atomic, origin, fences, tuple(checkpoints))

    def write(
        self, commands: list[Command], atomic: bool = False, checkpoints: Sequence[tuple[str, bytes]] = ()
    ) -> list[Outcome]:
        request = self.request(commands, atomic, checkpoints)
        if self.outbox.unsent:
            self.outbox.flush()
        run = request.origin and handling(self.store)
        try:
            [outcomes] = self.transport.write([request])
        except Unavailable as error:
            if run:
                run.outage = error
            raise
        if run:
            run.count(commands)
        return outcomes

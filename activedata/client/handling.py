"""What a client knows while it is inside a handler, so that the handler's commands apply once."""

from __future__ import annotations

import os
import threading
from collections import Counter
from collections.abc import Sequence
from contextvars import ContextVar

from activedata.errors import ActiveDataError
from activedata.service.commands import Command, Origin
from activedata.service.repeats import act
from activedata.store.records import Entry


class Handling:
    """One run of one handler."""

    __slots__ = ("_asked", "entry", "lock", "outage", "store", "subscription")

    def __init__(self, store: str, subscription: str, entry: Entry) -> None:
        self.store = store
        self.subscription = subscription
        self.entry = entry
        self.lock = threading.Lock()
        """Held from `origin` to `count`, so that threads that share the run never take the same occurrence."""
        self.outage: ActiveDataError | None = None
        """Set if the service failed the handler, which is then no fault of the event's."""
        self._asked: Counter[bytes] | None = None

    def origin(self, commands: Sequence[Command]) -> Origin:
        asked = self._asked
        attempts = {deed: asked[deed] for deed in map(act, commands) if deed in asked} if asked else {}
        entry, detail = self.entry, self.entry.detail
        starts = detail is not None and detail.other is not None and not detail.link
        return Origin(self.subscription, entry.seq, entry.item.key, entry.item.cycle, starts, entry.chain, attempts)

    def count(self, commands: Sequence[Command]) -> None:
        """Notes commands that the service has answered, with an event or a refusal."""
        if self._asked is None:
            self._asked = Counter()
        self._asked.update(act(command) for command in commands if command.key is None)


current: ContextVar[Handling | None] = ContextVar("activedata_handling", default=None)


# A process that a handler forks may outlive the event, as a pool's workers do.
os.register_at_fork(after_in_child=lambda: current.set(None))

"""What a client knows while it is inside a handler, so that the handler's commands apply once."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from contextvars import ContextVar

from activedata.service.commands import Command, Origin, Outcome, act
from activedata.store.records import Entry, Refusal


class Handling:
    """One run of one handler."""

    __slots__ = ("_accepted", "entry", "over", "store", "subscription")

    def __init__(self, store: str, subscription: str, entry: Entry) -> None:
        self.store = store
        self.subscription = subscription
        self.entry = entry
        self.over = False
        self._accepted: Counter[bytes] | None = None

    def origin(self, commands: Sequence[Command]) -> Origin:
        accepted = self._accepted
        repeats = {done: accepted[done] for done in map(act, commands) if done in accepted} if accepted else {}
        return Origin(self.subscription, self.entry.seq, self.entry.item.key, self.entry.chain, repeats)

    def count(self, commands: Sequence[Command], outcomes: Sequence[Outcome]) -> None:
        if self._accepted is None:
            self._accepted = Counter()
        pairs = zip(commands, outcomes, strict=True)
        self._accepted.update(act(c) for c, outcome in pairs if c.key is None and not isinstance(outcome, Refusal))


current: ContextVar[Handling | None] = ContextVar("activedata_handling", default=None)


def handling(store: str) -> Handling | None:
    """The handler run that this code is part of, if it handles an event of that store."""
    run = current.get()
    return run if run is not None and run.store == store and not run.over else None


# A process that a handler forks may outlive the event, as a pool's workers do.
os.register_at_fork(after_in_child=lambda: current.set(None))

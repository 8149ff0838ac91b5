"""Stops handlers that feed each other without end.

Depth alone would miss a loop that branches, which floods the log long before it is deep. So once a handler is
answering an event that it helped to cause, its events are also counted, per item and in all.
"""

from __future__ import annotations

from collections import Counter

from activedata import limits
from activedata.errors import Runaway
from activedata.service.commands import Command, Origin

_COUNTERS = 400_000


class Chains:
    """The counts are kept in memory. Losing them lets a loop run on for one more allowance."""

    def __init__(self) -> None:
        self._counts: Counter[object] = Counter()

    def count(self, origin: Origin, command: Command) -> None:
        """Raises `Runaway` if this command is one too many."""
        chain = origin.chain
        if chain is None:
            return
        excess = f"{limits.CHAIN_DEPTH:,} deep" if chain.depth >= limits.CHAIN_DEPTH else ""
        if origin.subscription in chain.trail:
            if len(self._counts) > _COUNTERS:
                self._counts = Counter(dict(self._counts.most_common(_COUNTERS // 100)))
            item = hash((chain.root, command.model, command.id)), None
            self._counts.update((item, chain.root))
            if self._counts[item] > limits.CHAIN_ITEM_EVENTS:
                excess = f"{limits.CHAIN_ITEM_EVENTS:,} events long on one item"
            elif self._counts[chain.root] > limits.CHAIN_EVENTS:
                excess = f"{limits.CHAIN_EVENTS:,} events long"
        if excess:
            raise Runaway(
                f"Handlers seem to feed each other without end: the chain from event {chain.root}, through "
                f"{', '.join(chain.trail)}, is more than {excess}. {command.model}.{command.name} was stopped."
            )

"""Every error, split by whose fault it is.

`Refused` means the caller asked for something that is not allowed, and asking again will not help until
something changes. `Unavailable` means nothing happened. `OutcomeUnknown` means it may have.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


class ActiveDataError(Exception):
    """The root of every error that activedata raises."""


class Refused(ActiveDataError):
    """The request is not allowed, and no marking changed."""


class InvalidInput(Refused):
    """An argument, a guard or a configuration file is malformed, or is past a limit."""


class InvalidQuery(InvalidInput):
    """An IQL query is wrong. `line` and `column` count from 1, and the message shows that place under the cause."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        place = re.match(r"Line (\d+), column (\d+)", message)  # the message is all that crosses the wire
        self.line, self.column = map(int, place.groups()) if place else (0, 0)


class QueryStopped(Refused):
    """An IQL query ran out of time, or outgrew a limit."""


class InvalidModel(Refused):
    """A model is unsound, does not fit the models it names, or is not registered."""


class UnknownItem(Refused):
    """No item has this model and id, or it has no such version."""


class UnknownSubscription(Refused):
    """No subscription has this name."""


class AlreadyExists(Refused):
    """The item is live already, or the name is taken."""


class KeyReused(Refused):
    """The key was used before, for another command."""


class Stale(Refused):
    """The command was meant for a version, a marking or a claim that has since moved on."""


class Claimed(Refused):
    """Someone else holds the claim on the item."""


class Forbidden(Refused):
    """The broker's user is not allowed to do this."""


class Runaway(Refused):
    """Handlers have been feeding each other without end."""


class NotEnabled(Refused):
    """The transition cannot fire now.

    `missing` says what it lacks, `marking` where the life cycle's tokens are, and `enabled` which of the
    item's transitions could fire instead.
    """

    def __init__(
        self,
        message: str,
        missing: Sequence[str] = (),
        marking: Mapping[str, int] | None = None,
        enabled: Sequence[str] = (),
    ) -> None:
        super().__init__(message)
        self.missing = list(missing)
        self.marking = dict(marking or {})
        self.enabled = list(enabled)


class BatchError(Refused):
    """Some entries of a batch were refused. `results` has an `Event` or a `Refused` for each entry, in order."""

    def __init__(self, message: str, results: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.results = results


class Unavailable(ActiveDataError):
    """The service could not be reached or could not write. Nothing happened, so it is safe to try again."""


class InvalidStore(Unavailable):
    """The URL does not lead to a store that this release can use safely."""


class Deposed(Unavailable):
    """Another `serve` has taken over the store. Clients never see this: the other one answers them."""


class OutcomeUnknown(ActiveDataError):
    """The command may or may not have been applied. Send it again with the same key."""


class TimedOut(ActiveDataError, TimeoutError):
    """A wait reached its limit. What was waited for goes on."""


def suggest(word: object, choices: Iterable[str]) -> str:
    """A sentence to append to an error about an unknown name: the near miss, or else what there is."""
    known = sorted(set(choices))
    folded = {choice.casefold(): choice for choice in known}
    if near := difflib.get_close_matches(str(word)[:200].casefold(), folded, n=1):
        return f' Did you mean "{folded[near[0]]}"?'
    if not known:
        return ""
    return f" Known: {', '.join(known[:12])}{', ...' if len(known) > 12 else ''}."


def quote(value: object) -> str:
    """A user's value for an error message: on one line, of bounded length, and safe to print or store."""
    if isinstance(value, str):
        shown = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in value[:300])
        return f'"{shown}{"..." if len(value) > 300 else ""}"'
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an integer of {value.bit_length()} bits"
    shown = ascii(value)
    return shown if len(shown) <= 100 else shown[:100] + "..."


def how_to_install(extra: str) -> str:
    return f'Install it with: pip install "activedata[{extra}]" (from a clone: pip install ".[{extra}]")'

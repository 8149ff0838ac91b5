"""Which version a command was meant for, and whether that is still the one it would land on."""

from __future__ import annotations

from activedata.errors import Stale, quote
from activedata.service import claims
from activedata.service.commands import UNLINK, Command
from activedata.service.turn import Turn
from activedata.store.records import Version, VersionRef


def check_fresh(turn: Turn, command: Command, item: Version | None) -> None:
    """Raises `Stale` unless the command's version, marking and claim all still hold for its item."""
    for model, id, fence in turn.request.fences:
        if (model, id) == (command.model, command.id):
            claims.check(turn.ledger, turn.now, model, id, fence)
    if command.if_version is None:
        check_intended(turn, item)
    elif command.if_version != (item.number if item else 0):
        state = f"is at version {item.number}" if item else "does not exist"
        raise Stale(f"{command.model} item {quote(command.id)} {state}, and if_version is {command.if_version}.")
    if command.if_tokens is not None and item is not None and command.if_tokens != item.tokens:
        raise Stale(f"The tokens of {item.model} item {quote(item.id)} have changed since the dealer chose among them.")


def check_intended(turn: Turn, item: Version | None) -> None:
    """In a handler, raises `Stale` if the item has moved on from the version that the handler's event concerns."""
    if turn.origin is not None and item is not None and (number := intended(turn, item)) != item.number:
        raise Stale(
            f"{item.model} item {quote(item.id)} is at version {item.number}, and the event that "
            f"{turn.origin.subscription} is handling concerns version {number}. To act on the newer content anyway, "
            f"pass if_version={item.number}."
        )


def intended(turn: Turn, newest: Version) -> int:
    """The version that a command means when it names none.

    Outside a handler that is the newest. In one, it is the latest that the handler itself began; failing that,
    the one that was in the event's life cycle at the event; failing that, the first to have joined since.
    """
    origin = turn.origin
    if origin is None or newest.number == 1 or newest.key == origin.item or newest.maker == turn.maker:
        return newest.number
    subject = next(iter(turn.items.by_key([origin.item])), None)
    own = subject is not None and subject.ref[:2] == newest.ref[:2]
    cycles = set() if own else {origin.cycle, subject.cycle if subject else 0} - {0}
    number = newest.number
    for version in turn.items.versions(newest.model, newest.id):
        if version.maker == turn.maker or version.key == origin.item:
            return version.number
        if linked := _was_in(turn, version.cycle, cycles, origin.cause):
            number = version.number
        if version.key <= origin.cause + origin.starts and not own:  # it was the newest at the event
            return number if linked else max([turn.items.last_past(cycle, version) for cycle in cycles] + [0]) or number
    return number


def _was_in(turn: Turn, cycle: int, cycles: set[int], since: int) -> bool:
    """Whether a life cycle is one of those, or has been split from one since that event."""
    while cycle > since and cycle not in cycles:
        split = turn.ledger.entry(cycle)  # a life cycle is named by the event that formed it
        if split is None or split.name != UNLINK or split.item.cycle >= cycle:
            return False
        cycle = split.item.cycle
    return cycle in cycles


def resolve(turn: Turn, refs: tuple[VersionRef, ...]) -> tuple[VersionRef, ...]:
    """The far ends of edges, each with its version. An item not yet seen will be at version 1."""
    if len(refs) > 1:
        turn.items.prefetch(ref[:2] for ref in refs if ref[0] in turn.catalog.nets and not ref[2])
    resolved: dict[VersionRef, None] = {}
    for model, id, number in refs:
        turn.catalog.net(model)
        if not number:
            newest = turn.items.newest(model, id)
            number = intended(turn, newest) if newest else 1
        resolved[model, id, number] = None
    return tuple(resolved)

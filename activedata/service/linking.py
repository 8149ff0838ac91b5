"""Linking and unlinking."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from activedata.errors import InvalidInput, Refused, quote
from activedata.service import firing, joining
from activedata.service.commands import ANNOTATE, LINK, Command
from activedata.service.staleness import check_fresh, check_intended
from activedata.service.turn import Key, Turn
from activedata.store.records import Detail, Entry, Version


def change_link(turn: Turn, command: Command, key: Key | None) -> Entry:
    """Links or unlinks, and logs that on both ends. Tags, facts and edges go to the first end, as an annotation."""
    if not (command.tags or command.remove_tags or command.facts or command.has_derivations or command.part_of):
        return _change_link(turn, command, key)
    with turn.ledger.all_or_nothing():
        pinned = command.ends[0][2] or command.if_version
        firing.annotate(turn, replace(command, name=ANNOTATE, if_version=pinned), None)
        return _change_link(turn, command, key)


def connected(start: int, links: Iterable[tuple[int, int]]) -> set[int]:
    """The keys that the links join to this one."""
    neighbours = defaultdict(list)
    for low, high in links:
        neighbours[low].append(high)
        neighbours[high].append(low)
    reached, frontier = {start}, [start]
    while frontier:
        found = set(neighbours[frontier.pop()]) - reached
        reached |= found
        frontier += found
    return reached


def _change_link(turn: Turn, command: Command, key: Key | None) -> Entry:
    for model, _, _ in command.ends:
        turn.catalog.net(model)
    near, far = (turn.items.get(*end) for end in command.ends)
    newest = turn.items.newest(near.model, near.id)
    if command.ends[0][2] and command.if_version is None and newest is not None:
        command = replace(command, if_version=newest.number)  # a named version cannot be stale
    check_fresh(turn, command, newest)
    if not command.ends[1][2]:
        check_intended(turn, far)
    if near.key == far.key:
        raise InvalidInput(f"Both ends are {near.model} item {quote(near.id)}, and a link needs two.")

    if command.name == LINK:
        cycle, moved = joining.merge(turn, [near, far]), {near.key, far.key}
    else:
        cycle, moved = _split(turn, near, far)
    near_after, far_after = (replace(end, cycle=cycle) if end.key in moved else end for end in (near, far))
    entry = turn.notice(command.name, turn.at(command), near, near_after, Detail(far.ref, far.key), key=key)
    turn.notice(command.name, turn.at(command), far, far_after, Detail(near.ref, near.key))
    if command.name != LINK:
        turn.ledger.relate()
    return entry


def _split(turn: Turn, near: Version, far: Version) -> tuple[int, set[int]]:
    """Gives a new name to what is cut off from the near end without this link, and returns it with their keys."""
    turn.ledger.relate()
    versions = turn.items.lifecycle(near)
    links = set(turn.ledger.relations.links([version.key for version in versions]))
    cut = min(near.key, far.key), max(near.key, far.key)
    if cut not in links:
        indirect = " They are in one life cycle through other items." if far in versions else ""
        raise Refused(f"{near} and {far} are not linked to each other.{indirect}")
    kept = connected(near.key, links - {cut})
    cycle, movers = turn.ledger.seq + 1, [version for version in versions if version.key not in kept]
    for version in movers:
        if version.key != far.key:
            turn.ledger.put_unlogged(replace(version, cycle=cycle), version)
    return cycle, {version.key for version in movers}

"""Commands that arrived too early, and wait in the store until their transition is enabled."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from activedata import limits
from activedata.errors import InvalidInput, KeyReused, NotEnabled, Refused, Stale, UnknownItem, quote
from activedata.net.dealing import is_terminated
from activedata.net.times import moment, spell
from activedata.service import firing
from activedata.service.commands import Command, Outcome, Parked, Request
from activedata.service.ledger import Ledger
from activedata.service.repeats import is_permission, refusal_key
from activedata.service.turn import Key, Turn
from activedata.store.records import Entry, Record, Ref, Refusal, Version

_EXPIRED_PER_COMMIT = 10_000
_FEW = 64


class Waiting(Record):
    """A parked command, as a request of its own that is pinned to one version."""

    request: Request
    key: Key
    expires: int

    @property
    def command(self) -> Command:
        return self.request.commands[0]


_decode = msgspec.msgpack.Decoder(Waiting).decode


def fire_or_park(turn: Turn, command: Command, key: Key | None) -> Entry | Parked:
    ledger = turn.ledger
    if key is not None:
        for (body,) in ledger.db.rows("SELECT body FROM parked WHERE key = ?", key[0]):
            if _decode(body).key != key:
                raise KeyReused(f"The key {quote(command.key)} belongs to another command, which is parked.")
            return Parked(key[0])
    if (entry := _attempt(turn, command, key)) is not None:
        return entry

    sql = "SELECT parked, (SELECT count(*) FROM parked WHERE model = ? AND id = ?) FROM head"
    [(in_store, for_item)] = ledger.db.rows(sql, command.model, command.id)
    if in_store >= limits.PARKED or for_item >= limits.PARKED_PER_ITEM:
        raise InvalidInput(
            f"{command.model}.{command.name} is not enabled for {quote(command.id)}, and cannot be parked: the limit "
            f"is {limits.PARKED:,} parked commands, and {limits.PARKED_PER_ITEM:,} for one item."
        )
    item = turn.items.newest(command.model, command.id)
    pinned = replace(command, if_version=command.if_version or (item.number if item else 1))
    key = key or (b"p" + uuid.uuid4().bytes, b"")
    waiting = Waiting(replace(turn.request, commands=[pinned], checkpoints=()), key, turn.now + (command.park or 0))
    body = msgspec.msgpack.encode(waiting)
    ledger.db.insert(
        "parked",
        [(key[0], command.model, command.id, command.name, turn.at(command), ledger.serial(), waiting.expires, body)],
    )
    ledger.db.rows("UPDATE head SET parked = parked + 1")
    ledger.next_expiry = min(ledger.next_expiry, waiting.expires)
    return Parked(key[0])


def wake(turn: Turn, entries: Sequence[Entry]) -> None:
    """Fires, oldest first, the parked commands that these events have enabled, and those that they enable."""
    _wake(turn, _affected(turn, entries))


def wake_all(turn: Turn) -> None:
    _wake(turn, turn.ledger.db.rows("SELECT DISTINCT model, id FROM parked"))


def expire(turn: Turn) -> None:
    """Refuses the parked commands whose time is up."""
    if turn.ledger.next_expiry < turn.now:
        sql = "SELECT body FROM parked WHERE expires < ? ORDER BY expires LIMIT ?"
        for (body,) in turn.ledger.db.rows(sql, turn.now, _EXPIRED_PER_COMMIT):
            _resume(turn, _decode(body))


def outcome(ledger: Ledger, ticket: bytes) -> Outcome:
    """What became of a parked command."""
    if ledger.db.rows("SELECT 1 FROM parked WHERE key = ?", ticket):
        return Parked(ticket)
    seqs = [used[1] for key in (ticket, refusal_key(ticket)[0]) if (used := ledger.keys.use(key))]
    entry = ledger.entry(max(seqs)) if seqs else None
    if entry is None:
        return Refusal("Refused", "The parked command has ended, and retention has dropped its outcome.")
    return entry.detail.refusal if entry.detail and entry.detail.refusal else entry


def _wake(turn: Turn, refs: Iterable[Ref]) -> None:
    ledger = turn.ledger
    sql = "SELECT happened, turn, body FROM parked WHERE model = ? AND id = ?"
    loaded: set[Ref] = set()
    queue: list[tuple[int, int, Waiting]] = []
    while True:
        for ref in set(refs) - loaded:
            loaded.add(ref)
            queue += [(happened, order, _decode(body)) for happened, order, body in ledger.db.rows(sql, *ref)]
        queue.sort(key=lambda row: row[:2])
        mark, blocked = len(ledger.pending), set()
        for position, (_, _, waiting) in enumerate(queue):
            command = waiting.command
            kind = command.model, command.name, command.id, command.if_version, command.replicas
            if kind not in blocked and _resume(turn, waiting):
                del queue[position]
                break
            blocked.add(kind)
        else:
            return
        refs = _affected(turn, ledger.pending[mark:])


def _affected(turn: Turn, entries: Sequence[Entry]) -> set[Ref]:
    """The items whose enabled transitions may be different after these events."""
    refs: set[Ref] = set()
    for entry in entries:
        versions = [entry.item]
        if entry.item.key == entry.seq:  # the version that it superseded has left a life cycle
            versions += turn.items.past(entry.item.model, entry.item.id, entry.item.number - 1, entry.item.number - 1)
        if entry.name in ("refused", "overdue"):
            continue
        parents = {parent for version in versions for parent in version.parents}
        parents.update(entry.detail.left if entry.detail else ())
        versions += filter(None, (turn.items.newest(model, id) for model, id, _ in parents))
        for version in versions:
            refs.add((version.model, version.id))
            if version.cycle:
                refs.update(_readers(turn, version))
    return refs


def _readers(turn: Turn, version: Version) -> Iterator[Ref]:
    """The linked items that may have a parked command which counts this one, or ends it."""
    sql = f"SELECT id FROM parked WHERE model = ? AND transition = ? LIMIT {_FEW}"
    for model, net in turn.catalog.nets.items():
        names = [name for name, step in net.steps.items() if step.conditional or step.transition.ends]
        ids = [id for name in names for (id,) in turn.ledger.db.rows(sql, model, name)]
        if len(ids) >= _FEW:  # whichever is likely to be the shorter list
            yield from ((model, other.id) for other in turn.items.neighbours(version, model))
        else:
            waiting = (turn.items.newest(model, id) for id in ids)
            yield from ((model, other.id) for other in waiting if other and other.cycle == version.cycle)


def _resume(turn: Turn, waiting: Waiting) -> bool:
    """Fires or refuses a parked command. Returns False if it must go on waiting."""
    ledger, command, own = turn.ledger, waiting.command, turn.aside(waiting.request)
    try:
        if (used := ledger.keys.use(waiting.key[0])) is not None:  # it has been published directly in the meantime
            if used[0] != waiting.key[1]:
                raise KeyReused(f"The key {quote(command.key)} was used for another command while this one waited.")
        elif is_permission(ledger, command):
            raise InvalidInput(f"{command.model}.{command.name} has become a permission, which cannot be parked.")
        elif waiting.expires < turn.now:
            unseen = turn.items.newest(command.model, command.id) is None
            raise (UnknownItem if unseen else NotEnabled)(
                f"{command.model}.{command.name} was parked for {spell(command.park or 0)}, and in that time "
                f"{quote(command.id)} {'was not created' if unseen else 'never enabled it'}."
            )
        elif _attempt(own, command, waiting.key) is None:
            return False
    except Refused as error:
        own.refuse(command, error, refusal_key(waiting.key[0]))
    ledger.db.rows("DELETE FROM parked WHERE key = ?", waiting.key[0])
    ledger.db.rows("UPDATE head SET parked = parked - 1")
    return True


def _attempt(turn: Turn, command: Command, key: Key | None) -> Entry | None:
    """Fires, or returns None if waiting could help."""
    turn.catalog.net(command.model).step(command.name)
    item = turn.items.newest(command.model, command.id)
    if item is None or item.number < (command.if_version or 0):
        return None
    if command.at is not None and item.fired is not None and command.at < item.fired:
        raise Stale(
            f"{command.model}.{command.name} happened to {quote(command.id)} at {moment(command.at).isoformat()}, "
            f"and a transition that happened later, at {moment(item.fired).isoformat()}, has fired already."
        )
    try:
        return firing.fire(turn, command, key)
    except NotEnabled:
        if is_terminated(item.tokens):
            raise
        return None

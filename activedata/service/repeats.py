"""Recognises a command that has been applied before, and answers it as it was answered then."""

from __future__ import annotations

import hashlib

import msgspec

from activedata.errors import KeyReused, Refused, Stale, quote
from activedata.net import enabling
from activedata.net.model import TERMINATED
from activedata.service.commands import Command, Origin, as_error
from activedata.service.keys import REUSABLE, handler_key
from activedata.service.ledger import Ledger
from activedata.service.surroundings import Around
from activedata.service.turn import Key
from activedata.store.records import Entry, Version

_encode = msgspec.msgpack.Encoder().encode


def act(command: Command) -> bytes:
    """What a handler's command does, whatever its payload: the verb or transition, and the item."""
    return _digest(_encode((command.model, command.name, command.id, [end[:2] for end in command.ends])), 16)


def caller_key(key: str) -> bytes:
    """A caller's key as it is stored. Short ones keep their order, which keeps runs of them together on disk."""
    text = key.encode()
    return b"k" + text if len(text) <= 200 else b"K" + _digest(text, 20)


def key_of(ledger: Ledger, c: Command, origin: Origin | None, attempts: dict[bytes, int]) -> Key | None:
    """The command's key and fingerprint. `attempts` counts what the handler's run has asked so far.

    A retry may differ in when it says it happened, how long it may wait, and what a dealer chose. A handler's may
    differ in anything, except that a permission for some replicas never passes for a permission for others.
    """
    replicas = c.replicas if c.if_tokens is None else ()
    if c.key is not None:
        what = c.model, c.name, c.id, c.new_id, c.ends, c.replace, c.if_version, replicas
        payload = c.tags, c.remove_tags, c.facts, c.new_facts, c.derived_from, c.part_of, c.remove_part_of
        more = c.produces, c.remove_derived_from, c.remove_produces
        return caller_key(c.key), _digest(_encode((what, payload, more)), 8)
    if origin is None:
        return None
    deed = act(c)
    occurrence = attempts.get(deed, 0)
    attempts[deed] = occurrence + 1
    fingerprint = _encode(replicas) if replicas and is_permission(ledger, c) else b""
    return handler_key(origin.cause, _digest(origin.subscription.encode() + deed, 16), occurrence), fingerprint


def earlier_answer(ledger: Ledger, now: int, command: Command, key: Key) -> Entry | None:
    """The event of the command's first application, if it has had one. Raises if that answer no longer holds."""
    used = ledger.keys.use(key[0])
    if used is None or (entry := ledger.entry(used[1])) is None:
        if command.key is None and ledger.keys.is_overtaken(key[0]):
            raise _first_refusal(ledger, command, key)
        return None
    first = f"event {entry.seq}, {entry.item.model}.{entry.name} on {quote(entry.item.id)}"
    if used[0] != key[1] and command.key is None:
        raise Stale(f"An earlier run of this handler was granted this permission for other replicas: {first}.")
    if used[0] != key[1]:
        raise KeyReused(
            f"The key {quote(command.key)} was used for another command: {first}. "
            "A repeat must have the same arguments."
        )
    if is_permission(ledger, command):
        check_still_covers(ledger, now, entry)
    return entry


def is_permission(ledger: Ledger, command: Command) -> bool:
    return ledger.catalog.is_permission(command.model, command.name)


def refusal_key(key: bytes) -> Key:
    """Under this, the latest refusal of the command with that key can be found again."""
    return REUSABLE + key, b""


def _first_refusal(ledger: Ledger, command: Command, key: Key) -> Refused:
    """The handler's first run was refused here, and asked again with success. Firing now would apply it twice."""
    used = ledger.keys.use(refusal_key(key[0])[0])
    entry = used and ledger.entry(used[1])
    if entry and entry.detail and entry.detail.refusal:
        return as_error(entry.detail.refusal)
    return Refused(f"{command.model}.{command.name} was refused at this point of the handler's earlier run.")


def check_still_covers(ledger: Ledger, now: int, entry: Entry) -> None:
    """Raises `Stale` if an item that the permission concerned has other content now, or has taken it back."""
    ended = set(entry.detail.ended if entry.detail else ())
    grants, seq = [entry], entry.seq
    while ended and (later := ledger.entry(seq := seq + 1)) is not None:  # they follow it in the same commit
        if later.item.ref in ended and later.name != "overdue":
            ended.remove(later.item.ref)
            grants.append(later)
    granted = f"{entry.item.model}.{entry.name} was granted in event {entry.seq}"
    for model, id, number in (*ended, *(grant.item.ref for grant in grants)):
        if (newest := ledger.items.newest(model, id)) is not None and newest.number != number:
            raise Stale(
                f"{granted} for version {number} of {model} item {quote(id)}, which is now at version "
                f"{newest.number}. That permission does not cover the newer content."
            )
    for index, grant in enumerate(grants):
        if unmet := _unmet_elsewhere(ledger, now, grant, grants[index + 1 :]):
            raise Stale(f"{granted}, and would not be now: {unmet[0]}.")
    for grant in grants:
        was = {(token.replica, token.place) for token in grant.consumed}
        put = {token.replica: token.place for token in grant.produced if (token.replica, token.place) not in was}
        for token in (ledger.items.newest(grant.item.model, grant.item.id) or grant.item).tokens:
            if token.place not in (put.get(token.replica, token.place), TERMINATED):
                raise Stale(
                    f"{granted}, and {grant.item} has since moved from {put[token.replica]} to {token.place}, where "
                    "it may count again. That permission has been used or taken back: ask anew, with another key."
                )


def _unmet_elsewhere(ledger: Ledger, now: int, grant: Entry, later: list[Entry]) -> list[str]:
    """What a firing needed of other items, and no longer has. What it went on to end itself is not held against it."""
    step = ledger.catalog.net(grant.item.model).step(grant.name)
    model, id, number = grant.item.ref
    item = ledger.items.newest(model, id)
    if item is None or not item.tokens:
        return []
    judged = ledger.items.past(model, id, number - 1, number - 1) if step.transition.changes else [item]
    around = _Granted(ledger, now, judged[0] if judged else item, later)
    unmet = enabling.unmet_conditions(step, None, around) if judged else []
    held_then = step.guard and enabling.qualified(step, grant.produced, grant.item.facts, id)
    if step.guard and held_then and not enabling.qualified(step, item.tokens, item.facts, id):
        unmet.append(f"no token satisfies {step.guard.source}")
    return unmet


class _Granted(Around):
    """The surroundings now, but for the items that the firing ended, which are as it found them."""

    def __init__(self, ledger: Ledger, now: int, item: Version, ended: list[Entry]) -> None:
        super().__init__(ledger, now, item)
        self._ended = ended

    def others(self, model: str, place: str) -> int:
        count, ledger = super().others(model, place), self._ledger

        def counts(version: Version | None) -> bool:
            return version is not None and place in [token.place for token in version.tokens]

        for each in (each for each in self._ended if each.item.model == model):
            if each.previous:
                earlier = ledger.entry(each.previous)
                was, became = counts(earlier.item if earlier else None), counts(each.item)
                still = (
                    counts(now := ledger.items.newest(model, each.item.id)) and now and now.cycle == self._item.cycle
                )
            else:  # its new version has left the life cycle
                past = ledger.items.past(model, each.item.id, each.item.number - 1, each.item.number - 1)
                was, became, still = counts(next(iter(past), None)), False, False
            count += (was and not became and not still) - bool(became and not was and still)
        return count


def _digest(data: bytes, size: int) -> bytes:
    return hashlib.blake2b(data, digest_size=size).digest()

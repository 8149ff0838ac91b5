"""Durable subscriptions: a name, a filter and a position in the log."""

from __future__ import annotations

import functools
from collections.abc import Callable

import msgspec

from activedata.errors import AlreadyExists, Forbidden, InvalidInput, UnknownSubscription, quote, suggest
from activedata.net.dealing import Tags
from activedata.net.selector import Selector
from activedata.service.ledger import Ledger
from activedata.store.records import Entry, Record, VersionRef


class Filter(Record):
    """Which events are wanted. With no patterns, every kind is."""

    patterns: tuple[str, ...] = ()
    tags: Tags = ()
    where: str | None = None
    lifecycle: VersionRef | None = None
    """Only events of this item's life cycle: of one version or, with version zero, of any."""

    def __str__(self) -> str:
        parts = {"tags": list(self.tags), "where": self.where, "lifecycle": self.lifecycle and self.lifecycle[:2]}
        return ", ".join([*self.patterns, *(f"{name}={value!r}" for name, value in parts.items() if value)])


class Subscription(Record):
    """Every matching event up to `position` has been handled, or is leased, held or a dead letter."""

    name: str
    serial: int
    """Changes when the filter does, and when the name is used anew."""
    filter: Filter
    start: int
    position: int
    owner: str
    """The broker's user who alone may take its events through a service. Empty until one subscribes."""


_COLUMNS = "name, serial, filter, start, position, owner"
_decode = functools.lru_cache(maxsize=4_096)(msgspec.msgpack.Decoder(Filter).decode)


@functools.lru_cache(maxsize=4_096)
def selector(filter: Filter) -> Selector:
    return Selector(filter.patterns, filter.tags, filter.where)


def check_filter(ledger: Ledger, filter: Filter) -> None:
    selector(filter).check(ledger.catalog)
    if filter.lifecycle is not None:
        ledger.catalog.net(filter.lifecycle[0])


def matcher(ledger: Ledger, filter: Filter) -> Callable[[Entry], bool]:
    """The filter as a test, valid for this transaction. A life cycle is taken with the links that it has now."""
    chosen = selector(filter)
    covers, admits = chosen.covers, chosen.admits
    plain = not (filter.tags or filter.where)

    def selects(entry: Entry) -> bool:
        item = entry.item
        return covers(item.model, entry.name) and (plain or admits(entry.tags, item.facts, item.id))

    if filter.lifecycle is None:
        return selects
    keys = functools.cache(functools.partial(_lifecycle_keys, ledger, filter.lifecycle))
    return lambda entry: selects(entry) and entry.item.key in keys()


def objections(ledger: Ledger, filter: Filter, entry: Entry) -> list[str]:
    """Each reason why the filter does not take the event."""
    item = entry.item
    reasons = selector(filter).objections(item.model, entry.name, entry.tags, item.facts, item.id)
    if filter.lifecycle is not None and item.key not in _lifecycle_keys(ledger, filter.lifecycle):
        reasons.append(f"it is not in the life cycle of {filter.lifecycle[0]} item {quote(filter.lifecycle[1])}")
    return reasons


def subscribe(ledger: Ledger, name: str, filter: Filter, since: int | None, replace: bool, user: str) -> None:
    """Does nothing if the subscription exists with this filter. `since` counts only when it is first made."""
    check_filter(ledger, filter)
    body = msgspec.msgpack.encode(filter)
    existing = find(ledger, name)
    if existing is not None and user and existing.owner != user:
        check_owner(existing, user, adopting=True)
        ledger.db.rows("UPDATE subscriptions SET owner = ? WHERE name = ?", user, name)
    if existing is None:
        if since is not None and since > ledger.seq:
            raise InvalidInput(f"since is {since}, and the log ends at event {ledger.seq}.")
        start = ledger.seq if since is None else since
        ledger.db.insert("subscriptions", [(name, ledger.serial(), body, start, start, user)])
    elif existing.filter == filter:
        return
    elif replace:
        ledger.db.rows("UPDATE subscriptions SET serial = ?, filter = ? WHERE name = ?", ledger.serial(), body, name)
    else:
        raise AlreadyExists(
            f"The subscription {quote(name)} exists with another filter: {existing.filter}. "
            "Pass replace=True to change the filter and keep the position, or choose another name."
        )
    ledger.change_catalog()


def check_owner(subscription: Subscription, user: str, adopting: bool = False) -> None:
    """Raises `Forbidden` unless the subscription is that user's. Whoever opens the store itself has no user."""
    if user and subscription.owner != user and not (adopting and not subscription.owner):
        owner = f"the user {quote(subscription.owner)}" if subscription.owner else "a client of the store itself"
        raise Forbidden(f"The subscription {quote(subscription.name)} belongs to {owner}, and you are {quote(user)}.")


def unsubscribe(ledger: Ledger, name: str) -> None:
    ledger.db.rows("DELETE FROM subscriptions WHERE name = ?", name)
    for table in ("leases", "held", "dead_letters"):
        ledger.db.rows(f"DELETE FROM {table} WHERE subscription = ?", name)
    ledger.change_catalog()


def every(ledger: Ledger) -> list[Subscription]:
    return [_subscription(*row) for row in ledger.db.rows(f"SELECT {_COLUMNS} FROM subscriptions ORDER BY name")]


def find(ledger: Ledger, name: str) -> Subscription | None:
    rows = ledger.db.rows(f"SELECT {_COLUMNS} FROM subscriptions WHERE name = ?", name)
    return _subscription(*rows[0]) if rows else None


def get(ledger: Ledger, name: str) -> Subscription:
    if (found := find(ledger, name)) is None:
        near = suggest(name, (each.name for each in every(ledger)))
        raise UnknownSubscription(f"There is no subscription {quote(name)}.{near}")
    return found


def _subscription(name: str, serial: int, filter: bytes, start: int, position: int, owner: str) -> Subscription:
    return Subscription(name, serial, _decode(filter), start, position, owner)


def _lifecycle_keys(ledger: Ledger, ref: VersionRef) -> set[int]:
    model, id, number = ref
    keys: set[int] = set()
    for version in ledger.items.versions(model, id):
        if number in (0, version.number) and version.key not in keys:
            keys.update(member.key for member in ledger.items.lifecycle(version))
    return keys

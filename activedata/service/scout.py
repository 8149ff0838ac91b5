"""Finds out which of a worker's subscriptions have something to do, reading the log once for all of them.

A subscription that matches nothing costs no thread, no query and no write per event: the scout reads on for
it, and now and then moves its position over the stretch in which it found nothing.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection

from activedata.service import subscriptions
from activedata.service.ledger import Ledger
from activedata.service.subscriptions import Subscription
from activedata.store.records import Entry, Record

_SCAN = 2_048


class Outlook(Record):
    ready: list[str]
    """The subscriptions for which an exchange is worth making now."""
    behind: bool
    """Whether there is more log to read at once."""
    shared: bool
    """Whether another worker is handling events of one of these subscriptions."""
    next_retry: int | None


class Scout:
    """Each subscription is either hot, with a matching event ahead, or quiet, in a group that shares a cursor."""

    def __init__(self, worker: str) -> None:
        self.worker = worker
        self._names: frozenset[str] = frozenset()
        self._revision = -1
        self._known: dict[str, Subscription] = {}
        self._by_tag: dict[str | None, list[str]] = {}
        self._hot: dict[str, int] = {}
        """The seq just before the first match."""
        self._quiet: dict[int, set[str]] = {}
        self._start: dict[str, int] = {}
        """Where the stretch with no match begins. It ends at the group's cursor, or at the seq in `_hot`."""

    def serve(self, names: Collection[str]) -> None:
        self._names, self._revision = frozenset(names), -1

    def poll(self, ledger: Ledger, now: int, is_alive: Callable[[str], bool]) -> Outlook:
        if self._revision != ledger.catalog_revision:
            self._reload(ledger)
        for cursor in sorted(self._quiet):
            if cursor < ledger.seq:
                self._read_on(ledger, cursor)
        ready, shared, next_retry = set(self._hot), False, None
        for name, holder in ledger.db.rows("SELECT subscription, worker FROM leases"):
            # The worker's own lease counts as ready, in case the answer that carried it was lost.
            if name in self._known and holder != self.worker and is_alive(holder):
                shared = True
            elif name in self._known:
                ready.add(name)
        name, sql = "", "SELECT subscription, due FROM held WHERE front = 1 AND subscription > ? ORDER BY 1, 2 LIMIT 1"
        while rows := ledger.db.rows(sql, name):
            [(name, due)] = rows
            if name in self._known and due <= now:
                ready.add(name)
            elif name in self._known:
                next_retry = min(due, next_retry or due)
        return Outlook(sorted(ready), any(cursor < ledger.seq for cursor in self._quiet), shared, next_retry)

    def skip(self, subscription: Subscription) -> int:
        """The position, moved over any events ahead of it that are known not to match."""
        name = subscription.name
        if name in self._hot and self._known[name].serial == subscription.serial:
            return max(subscription.position, self._hot[name] if self._start[name] <= subscription.position else 0)
        return subscription.position

    def rest(self, name: str, position: int) -> None:
        """Takes over the watch for a subscription that has been served up to that position."""
        if name in self._known:
            self._remove(name)
            self._start[name] = position
            self._quiet.setdefault(position, set()).add(name)

    def progress(self) -> list[tuple[int, str, int, int, int]]:
        """The positions that can be moved, as rows for `save`."""
        return [
            (cursor, name, self._known[name].serial, self._start[name], cursor)
            for cursor, names in self._quiet.items()
            for name in names
            if self._start[name] < cursor
        ]

    def save(self, ledger: Ledger) -> None:
        sql = "UPDATE subscriptions SET position = ? WHERE name = ? AND serial = ? AND position >= ? AND position < ?"
        ledger.db.many(sql, self.progress())

    def saved(self) -> None:
        """Told once `save` has been committed."""
        self._start.update((name, cursor) for cursor, name, *_ in self.progress())

    def _reload(self, ledger: Ledger) -> None:
        before = self._known
        self._known = {each.name: each for each in subscriptions.every(ledger) if each.name in self._names}
        self._by_tag = defaultdict(list)
        for name in before.keys() - self._known.keys():
            self._remove(name)
        for name, subscription in self._known.items():
            tags = subscription.filter.tags
            self._by_tag[min(tags, key=lambda tag: len(self._by_tag.get(tag, ()))) if tags else None].append(name)
            if name not in before or before[name].serial != subscription.serial:
                self.rest(name, subscription.position)
        self._revision = ledger.catalog_revision

    def _remove(self, name: str) -> None:
        self._hot.pop(name, None)
        for cursor, names in list(self._quiet.items()):
            names.discard(name)
            if not names:
                del self._quiet[cursor]

    def _read_on(self, ledger: Ledger, cursor: int) -> None:
        # It stops at the next group, to join it.
        end = min(ledger.seq, cursor + _SCAN, *(other for other in self._quiet if other > cursor))
        entries = ledger.log.between(cursor, end)
        group, by_tag = self._quiet[cursor], self._by_tag
        matchers: dict[str, Callable[[Entry], bool]] = {}
        untagged = [name for name in by_tag.get(None, ()) if name in group]
        for entry in entries:
            candidates = untagged
            for tag in entry.tags:
                if tag in by_tag:
                    candidates = candidates + by_tag[tag]
            for name in candidates:
                if name in group and name not in matchers:
                    matchers[name] = subscriptions.matcher(ledger, self._known[name].filter)
                if name in group and matchers[name](entry):
                    group.remove(name)
                    self._hot[name] = entry.seq - 1
            if not group:
                break
        del self._quiet[cursor]
        if group:
            small, large = sorted((group, self._quiet.get(end, set())), key=len)
            large |= small
            self._quiet[end] = large

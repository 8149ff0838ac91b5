"""Hands a subscription's events to its workers: at least once, and in log order for each item.

A matching event behind the subscription's position is in exactly one of four states:

- leased: a worker has it. An item's events are in at most one lease at a time.
- held: it waits for a retry, or behind an earlier event of its item. Of the held events of an item that is not
  leased, the first is marked `front`, and only fronts are picked up.
- a dead letter.
- handled, which leaves no row.

A lease is one row however many events it holds, so the usual path costs one small write per batch.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

import msgspec
from msgspec.structs import replace

from activedata.net.times import SECOND
from activedata.service import subscriptions
from activedata.service.ledger import Ledger
from activedata.service.subscriptions import Subscription
from activedata.store.log import RUN
from activedata.store.records import Entry, Record, Ref

LEASE_EVENTS = 1_000
_LEASE_BYTES = 4 * 2**20
_SCAN = 8_192
_LONGEST_BACKOFF = 300 * SECOND
_CRASHES = 3
_DIED = "The process died while its handler had this event."


class Policy(Record):
    retries: int
    backoff: int
    """Microseconds before the first retry. It doubles each time."""


class Delivery(Record):
    """One event on its way to one subscription."""

    seq: int
    model: str
    id: str
    attempts: int = 0
    redriven: bool = False
    suspect: bool = False
    """Whether it was in the lease of a worker that died. It is then leased alone, so a second death is its own."""


class Failure(Record):
    seq: int
    error: str
    trace: str = ""
    final: bool = False
    """Whether trying again is pointless."""


class Report(Record):
    """What a worker did with a lease. Every event that is not named here was handled."""

    lease: int
    failures: list[Failure] = []
    untried: list[int] = []


class Lease(Record):
    number: int = 0
    deliveries: list[Delivery] = []
    entries: list[Entry] = []
    buried: int = 0
    """How many events this exchange made dead letters."""


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Delivery).decode
decode_lease = msgspec.msgpack.Decoder(list[Delivery]).decode


class Queue:
    """One subscription's undelivered events, inside the caller's write transaction."""

    def __init__(self, ledger: Ledger, subscription: Subscription, now: int) -> None:
        self._ledger = ledger
        self._db = ledger.db
        self._name = subscription.name
        self._filter = subscription.filter
        self._now = now
        self._buried = 0
        self.position = subscription.position

    def exchange(
        self, worker: str, report: Report | None, want: int, policy: Policy, is_alive: Callable[[str], bool]
    ) -> Lease:
        """Settles the worker's last lease and gives it the next. A lease that was not reported on is given again."""
        busy: set[Ref] = set()
        own = None
        for holder, number, body in self._leases():
            if holder == worker:
                own = number, decode_lease(body)
            elif is_alive(holder):
                busy.update((delivery.model, delivery.id) for delivery in decode_lease(body))
            else:
                self._recover(holder, decode_lease(body), policy)
        if own is not None and report is not None and report.lease == own[0]:
            self._settle(worker, own[1], report, policy)
        elif own is not None and want:
            return Lease(own[0], own[1], self._entries(own[1]), self._buried)
        elif own is not None:
            self._settle(worker, own[1], Report(own[0], untried=[delivery.seq for delivery in own[1]]), policy)

        want = min(want, LEASE_EVENTS)
        deliveries, entries = self._take_held(want)
        if not (deliveries and deliveries[0].suspect):
            self._take_new(deliveries, entries, want, busy)
        sql = "UPDATE subscriptions SET position = ? WHERE name = ? AND position < ?"
        self._db.rows(sql, self.position, self._name, self.position)
        if not deliveries:
            return Lease(buried=self._buried)
        number = self._ledger.serial()
        self._db.rows("INSERT INTO leases VALUES (?, ?, ?, ?)", self._name, worker, number, _encode(deliveries))
        return Lease(number, deliveries, entries, self._buried)

    def redrive(self, seqs: Iterable[int]) -> int:
        """Gives dead letters a fresh set of tries, each ahead of its item's later events."""
        revived = [
            Delivery(seq, entry.item.model, entry.item.id, redriven=True)
            for seq in seqs
            if self._db.rows("DELETE FROM dead_letters WHERE subscription = ? AND seq = ? RETURNING 1", self._name, seq)
            and (entry := self._ledger.entry(seq))
        ]
        self._hold((delivery, 0) for delivery in revived)
        leased = {(each.model, each.id) for _, _, body in self._leases() for each in decode_lease(body)}
        refs = {(delivery.model, delivery.id) for delivery in revived} - leased
        sql = "UPDATE held SET front = 0 WHERE subscription = ? AND model = ? AND id = ? AND front = 1"
        self._db.many(sql, [(self._name, *ref) for ref in refs])
        self._promote(refs)
        return len(revived)

    def _leases(self) -> list[tuple[str, int, bytes]]:
        return self._db.rows("SELECT worker, number, body FROM leases WHERE subscription = ?", self._name)

    def _recover(self, worker: str, deliveries: list[Delivery], policy: Policy) -> None:
        # A process can die for reasons of its own, so a death is never the only try that an event gets.
        report = Report(0, untried=[delivery.seq for delivery in deliveries])
        if len(deliveries) == 1:
            report = Report(0, [Failure(deliveries[0].seq, _DIED)])
        suspects = [replace(delivery, suspect=True) for delivery in deliveries]
        self._settle(worker, suspects, report, Policy(max(policy.retries, _CRASHES - 1), 0))

    def _settle(self, worker: str, deliveries: list[Delivery], report: Report, policy: Policy) -> None:
        self._db.rows("DELETE FROM leases WHERE subscription = ? AND worker = ?", self._name, worker)
        failures, untried = {failure.seq: failure for failure in report.failures}, set(report.untried)
        waiting = []
        for delivery in deliveries if failures or untried else ():
            if (failure := failures.get(delivery.seq)) is None:
                waiting += [(delivery, 0)] if delivery.seq in untried else []
            elif failure.final or delivery.attempts >= policy.retries:
                letter = self._name, delivery.seq, delivery.attempts + 1, self._now, failure.error, failure.trace
                self._db.insert("dead_letters", [letter])
                self._buried += 1
            else:
                pause = min(policy.backoff << min(delivery.attempts, 32), max(policy.backoff, _LONGEST_BACKOFF))
                waiting.append((replace(delivery, attempts=delivery.attempts + 1), self._now + pause))
        self._hold(waiting)
        if self._holds_any():
            self._promote({(delivery.model, delivery.id) for delivery in deliveries})

    def _take_held(self, want: int) -> tuple[list[Delivery], list[Entry]]:
        taken: list[Delivery] = []
        entries: list[Entry] = []
        room = _LEASE_BYTES
        fronts = (
            "SELECT model, id FROM held WHERE subscription = ? AND front = 1 AND due <= ? ORDER BY due, seq LIMIT ?"
        )
        line = "SELECT due, body FROM held WHERE subscription = ? AND model = ? AND id = ? ORDER BY seq LIMIT ?"
        for ref in self._db.rows(fronts, self._name, self._now, want):
            for due, body in self._db.rows(line, self._name, *ref, want - len(taken)):
                delivery = _decode(body)
                if due > self._now or room < 0 or (taken and (delivery.suspect or taken[0].suspect)):
                    break
                taken.append(delivery)
                entries += self._entries([delivery])
                room -= weight(entries[-1])
        if taken:
            sql = "DELETE FROM held WHERE subscription = ? AND seq = ?"
            self._db.many(sql, [(self._name, delivery.seq) for delivery in taken])
        return taken, entries

    def _take_new(self, deliveries: list[Delivery], entries: list[Entry], want: int, busy: set[Ref]) -> None:
        """Reads on from the position, adding to the lease what is free and holding what must wait."""
        ledger, blocked = self._ledger, []
        matches = subscriptions.matcher(ledger, self._filter)
        holds_any = self._holds_any()
        is_held = "SELECT 1 FROM held WHERE subscription = ? AND model = ? AND id = ? LIMIT 1"
        end, room = min(ledger.seq, self.position + _SCAN), _LEASE_BYTES - sum(map(weight, entries))
        while self.position < end and len(deliveries) < want and room > 0:
            reached = min(end, self.position + max(RUN, want))
            for entry in filter(matches, ledger.log.between(self.position, reached)):
                item = entry.item
                delivery = Delivery(entry.seq, item.model, item.id)
                if (busy and (item.model, item.id) in busy) or (
                    holds_any and self._db.rows(is_held, self._name, item.model, item.id)
                ):
                    blocked.append((delivery, 0))
                    continue
                deliveries.append(delivery)
                entries.append(entry)
                room -= weight(entry)
                if len(deliveries) == want or room <= 0:
                    reached = entry.seq
                    break
            self.position = reached
        self._hold(blocked)

    def _entries(self, deliveries: list[Delivery]) -> list[Entry]:
        entries = [entry for delivery in deliveries if (entry := self._ledger.entry(delivery.seq))]
        assert len(entries) == len(deliveries), "retention keeps every event that is leased or held"
        return entries

    def _holds_any(self) -> bool:
        return bool(self._db.rows("SELECT 1 FROM held WHERE subscription = ? LIMIT 1", self._name))

    def _hold(self, waiting: Iterable[tuple[Delivery, int]]) -> None:
        self._db.insert("held", [(self._name, d.seq, d.model, d.id, 0, due, _encode(d)) for d, due in waiting])

    def _promote(self, refs: Iterable[Ref]) -> None:
        self._db.many(
            "UPDATE held SET front = 1 WHERE subscription = ? AND seq = "
            "(SELECT min(seq) FROM held WHERE subscription = ? AND model = ? AND id = ?)",
            [(self._name, self._name, *ref) for ref in refs],
        )


def weight(entry: Entry) -> int:
    """Roughly the bytes that the event takes."""
    item = entry.item
    return (
        len(item.facts)
        + len(item.id)
        + 100 * len(item.tokens)
        + (100 * len(entry.detail.sources) if entry.detail else 0)
    )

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

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import msgspec
from msgspec.structs import replace

from activedata.net.times import SECOND
from activedata.service import subscriptions
from activedata.service.ledger import Ledger
from activedata.service.subscriptions import Subscription
from activedata.store.database import Row
from activedata.store.log import RUN
from activedata.store.records import Entry, Record, Ref

LEASE_EVENTS = 1_000
_LEASE_BYTES = 4 * 2**20
_SCAN = 8_192
_LONGEST_BACKOFF = 300 * SECOND
_CRASHES = 3
_OF_ITEMS = "subscription = ? AND model = ? AND id IN (*)"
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
            return Lease(own[0], own[1], list(self._entries(own[1])), self._buried)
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
        number = secrets.randbits(62)
        self._db.rows("INSERT INTO leases VALUES (?, ?, ?, ?)", self._name, worker, number, _encode(deliveries))
        return Lease(number, deliveries, entries, self._buried)

    def redrive(self, letters: Iterable[tuple[int, int]]) -> int:
        """Gives dead letters a fresh set of tries, each ahead of its item's later events.

        Each is named by its seq and the time of its death, so a repeat of this call leaves a second death alone.
        """
        sql = "DELETE FROM dead_letters WHERE subscription = ? AND seq = ? AND died = ? RETURNING 1"
        revived = [
            Delivery(seq, entry.item.model, entry.item.id, redriven=True)
            for seq, died in letters
            if self._db.rows(sql, self._name, seq, died) and (entry := self._ledger.entry(seq))
        ]
        leased = {(each.model, each.id) for _, _, body in self._leases() for each in decode_lease(body)}
        refs = {(delivery.model, delivery.id) for delivery in revived} - leased
        self._mark_firsts(refs, front=False)
        self._hold((delivery, 0) for delivery in revived)
        self._mark_firsts(refs, front=True)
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
            self._mark_firsts({(delivery.model, delivery.id) for delivery in deliveries}, front=True)

    def _take_held(self, want: int) -> tuple[list[Delivery], list[Entry]]:
        """The fronts that are due, each with the events in line behind it. A suspect goes alone."""
        sql = "SELECT body FROM held WHERE subscription = ? AND front = 1 AND due <= ? ORDER BY due, seq LIMIT ?"
        fronts = [_decode(body) for (body,) in self._db.rows(sql, self._name, self._now, want)]
        taken = fronts[:1] if fronts and fronts[0].suspect else [front for front in fronts if not front.suspect]
        if taken and not taken[0].suspect:
            # By item and then by seq, so that each query walks one index.
            sql = f"SELECT seq FROM held WHERE {_OF_ITEMS} ORDER BY id, seq LIMIT {want}"
            lines = {seq for (seq,) in self._of_items(sql, [(front.model, front.id) for front in taken])}
            behind = sorted(lines.difference(front.seq for front in taken))[:want]
            sql = "SELECT seq, due, body FROM held WHERE subscription = ? AND seq IN (*)"
            stopped: set[Ref] = set()
            for _, due, body in sorted(self._db.among(sql, behind, self._name)):
                delivery = _decode(body)
                if due > self._now or delivery.suspect or (delivery.model, delivery.id) in stopped:
                    stopped.add((delivery.model, delivery.id))
                else:
                    taken.append(delivery)
            taken.sort(key=lambda delivery: delivery.seq)  # so that any start of it holds the start of each line
        entries, room = [], _LEASE_BYTES
        for entry in self._entries(taken[:want]):
            entries.append(entry)
            if (room := room - weight(entry)) < 0:
                break
        del taken[len(entries) :]
        if taken:
            sql = "DELETE FROM held WHERE subscription = ? AND seq = ?"
            self._db.many(sql, [(self._name, delivery.seq) for delivery in taken])
        return taken, entries

    def _take_new(self, deliveries: list[Delivery], entries: list[Entry], want: int, busy: set[Ref]) -> None:
        """Reads on from the position, adding to the lease what is free and holding what must wait."""
        ledger, blocked = self._ledger, []
        matches = subscriptions.matcher(ledger, self._filter)
        holds_any = self._holds_any()
        end, room = min(ledger.seq, self.position + _SCAN), _LEASE_BYTES - sum(map(weight, entries))
        while self.position < end and len(deliveries) < want and room > 0:
            reached = min(end, self.position + max(RUN, want - len(deliveries)))
            found = list(filter(matches, ledger.log.between(self.position, reached)))
            if holds_any:
                refs = {(entry.item.model, entry.item.id) for entry in found} - busy
                busy.update(self._of_items(f"SELECT DISTINCT model, id FROM held WHERE {_OF_ITEMS}", refs))
            for entry in found:
                item = entry.item
                delivery = Delivery(entry.seq, item.model, item.id)
                if busy and (item.model, item.id) in busy:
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

    def _of_items(self, sql: str, refs: Iterable[Ref]) -> list[Row]:
        ids = defaultdict(list)
        for model, id in refs:
            ids[model].append(id)
        return [row for model in ids for row in self._db.among(sql, ids[model], self._name, model)]

    def _entries(self, deliveries: list[Delivery]) -> Iterator[Entry]:
        for entry in self._ledger.log.entries(delivery.seq for delivery in deliveries):
            assert entry is not None, "retention keeps every event that is leased or held"
            yield entry

    def _holds_any(self) -> bool:
        return bool(self._db.rows("SELECT 1 FROM held WHERE subscription = ? LIMIT 1", self._name))

    def _hold(self, waiting: Iterable[tuple[Delivery, int]]) -> None:
        self._db.insert("held", [(self._name, d.seq, d.model, d.id, 0, due, _encode(d)) for d, due in waiting])

    def _mark_firsts(self, refs: Iterable[Ref], front: bool) -> None:
        firsts = self._of_items(f"SELECT min(seq) FROM held WHERE {_OF_ITEMS} GROUP BY id", refs)
        sql = f"UPDATE held SET front = {int(front)} WHERE subscription = ? AND seq = ?"
        self._db.many(sql, [(self._name, seq) for (seq,) in firsts])


def weight(entry: Entry) -> int:
    """Roughly the bytes that the event takes."""
    item = entry.item
    return (
        len(item.facts)
        + len(item.id)
        + 100 * len(item.tokens)
        + (100 * len(entry.detail.sources) if entry.detail else 0)
    )

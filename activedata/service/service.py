"""The service's operations. Each is one transaction, takes and returns plain records, and is safe from any thread."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping

from activedata.errors import InvalidInput
from activedata.net import notation
from activedata.service import (
    backlog,
    claims,
    firing,
    parking,
    queries,
    retention,
    revisions,
    senders,
    subscriptions,
)
from activedata.service.clock import Clock
from activedata.service.commands import Outcome, Request
from activedata.service.deliveries import Lease, Policy, Queue, Report
from activedata.service.ledger import Ledger
from activedata.service.roll import Roll
from activedata.service.scout import Outlook, Scout
from activedata.service.subscriptions import Filter
from activedata.service.tagging import Plugin, Taggers
from activedata.service.writer import Writer
from activedata.store.database import Database
from activedata.store.records import Entry, Record, Version, VersionRef


class Status(Record):
    store: str
    """An identifier that the store has had since it was made."""
    seq: int
    now: int
    retention: int | None
    parked: int


class _Transaction:
    """Holds the service's lock, and commits unless the block raises."""

    __slots__ = ("_ledger", "_lock", "_on_change", "_seq", "_write")

    def __init__(self, ledger: Ledger, lock: threading.RLock, write: bool, on_change: Callable[[], None]) -> None:
        self._ledger, self._lock, self._write, self._on_change = ledger, lock, write, on_change

    def __enter__(self) -> Ledger:
        ledger = self._ledger
        self._lock.acquire()
        if ledger.busy:
            self._lock.release()
            raise InvalidInput(
                "A tagger or signal handler cannot use the client while the service is in a transaction."
            )
        try:
            ledger.busy = True
            ledger.begin(self._write)
        except BaseException as error:
            self.__exit__(None, error, None)
            raise
        self._seq = ledger.seq
        return ledger

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        ledger = self._ledger
        try:
            if error is not None:
                ledger.abandon(error)
                return
            ledger.commit()
            changed = ledger.seq != self._seq
        except BaseException as failure:
            ledger.abandon(failure)
            raise
        finally:
            ledger.busy = False
            self._lock.release()
        if changed:
            self._on_change()


class Service:
    """Any number of these may work on one store. `on_change` is called after this one has logged events."""

    def __init__(
        self,
        db: Database,
        attendance: Roll,
        clock: Clock,
        on_change: Callable[[], None],
        taggers: Mapping[str, Plugin] | None = None,
    ) -> None:
        self.lock = threading.RLock()
        self.ledger = Ledger(db)
        self._attendance = attendance
        self._clock = clock
        self._writer = Writer(self.ledger, Taggers(taggers))
        self._scouts: dict[str, Scout] = {}
        self._reading = _Transaction(self.ledger, self.lock, False, on_change)
        self._writing = _Transaction(self.ledger, self.lock, True, on_change)

    # Writing

    def write(self, requests: list[Request]) -> list[list[Outcome]]:
        with self._writing:
            return self._writer.write(requests, self._clock.microseconds())

    def deliver(self, parcels: list[senders.Parcel]) -> list[list[list[Outcome]] | None]:
        """Like `write`, for requests that may be sent more than once. A parcel that was overtaken gets None."""
        with self._writing as ledger:
            return senders.deliver(ledger, self._writer, parcels, self._clock.microseconds())

    def forget_senders(self) -> None:
        with self._writing as ledger:
            ledger.db.rows("DELETE FROM senders WHERE expires < ?", self._clock.microseconds())

    def begin_term(self) -> None:
        """Makes this the active `serve`. Every later transaction of an earlier one raises `Deposed`."""
        with self._writing as ledger:
            [(term,)] = ledger.db.rows("UPDATE head SET term = term + 1 RETURNING term")
        self.ledger.term = term

    def tick(self) -> None:
        """Logs overdue tokens and refuses expired parked commands. It writes only if there are some."""
        while True:
            with self._reading:
                if not self._writer.has_chores(self._clock.microseconds()):
                    return
            with self._writing:
                self._writer.do_chores(self._clock.microseconds())

    def register(
        self, models: list[tuple[str, str]], rename: dict[str, str], publisher: str
    ) -> list[revisions.Registered]:
        parsed = [notation.from_json(name, text) for name, text in models]
        with self._writing:
            now = self._clock.microseconds()
            return revisions.register(self._writer.turn(now, Request([], publisher, now)), parsed, rename)

    def claim(self, model: str, id: str, holder: str, token: str, ttl: int) -> int:
        with self._writing as ledger:
            return claims.grant(ledger, self._clock.microseconds(), model, id, holder, token, ttl)

    def renew(self, model: str, id: str, fence: int, ttl: int) -> None:
        with self._writing as ledger:
            claims.renew(ledger, self._clock.microseconds(), model, id, fence, ttl)

    def release(self, model: str, id: str, fence: int) -> None:
        with self._writing as ledger:
            claims.release(ledger, model, id, fence)

    # Reading

    def status(self) -> Status:
        with self._reading as ledger:
            [(store, keep, parked)] = ledger.db.rows("SELECT store, retention, parked FROM head")
            return Status(store, ledger.seq, self._clock.microseconds(), keep, parked)

    def models(self) -> list[tuple[str, str]]:
        with self._reading as ledger:
            return [(name, notation.to_json(net.model)) for name, net in ledger.catalog.nets.items()]

    def item(self, ref: VersionRef) -> Version:
        with self._reading:
            return self._version(ref)

    def lifecycle(self, ref: VersionRef) -> list[Version]:
        with self._reading as ledger:
            return ledger.items.lifecycle(self._version(ref))

    def enabled(self, ref: VersionRef) -> list[str]:
        with self._reading as ledger:
            return firing.enabled(self._writer.turn(0), ledger.catalog.net(ref[0]), self._version(ref))

    def members(self, ref: VersionRef) -> dict[str, int]:
        with self._reading as ledger:
            return ledger.relations.members(self._version(ref).ref)

    def sources(self, ref: VersionRef) -> list[VersionRef]:
        with self._reading as ledger:
            return ledger.relations.sources(self._version(ref).key)

    def find(self, search: queries.Search, after: int, upto: int | None, limit: int) -> queries.Found:
        with self._reading as ledger:
            return queries.find(ledger, self._clock.microseconds(), search, after, upto, limit)

    def trace(self, seqs: list[int]) -> queries.Trace:
        with self._reading as ledger:
            return queries.trace(ledger, seqs)

    def read(self, filter: Filter, after: int | None) -> queries.Stretch:
        with self._reading as ledger:
            return queries.read(ledger, filter, after)

    def entries(self, seqs: list[int]) -> list[Entry | None]:
        """The events, or as many of the first as fit in a page."""
        with self._reading as ledger:
            return queries.entries(ledger, seqs)

    def checkpoint(self, name: str) -> bytes | None:
        with self._reading as ledger:
            rows = ledger.db.rows("SELECT value FROM checkpoints WHERE name = ?", name)
            return rows[0][0] if rows else None

    def outcome(self, ticket: bytes) -> Outcome:
        with self._reading as ledger:
            return parking.outcome(ledger, ticket)

    # Subscriptions

    def subscribe(self, name: str, filter: Filter, since: int | None, replace: bool, *, user: str = "") -> None:
        with self._writing as ledger:
            subscriptions.subscribe(ledger, name, filter, since, replace, user)

    def unsubscribe(self, name: str, *, user: str = "") -> None:
        with self._writing as ledger:
            subscriptions.check_owner(subscriptions.get(ledger, name), user)
            subscriptions.unsubscribe(ledger, name)

    def backlogs(self) -> list[backlog.Backlog]:
        with self._reading as ledger:
            return backlog.backlogs(ledger, self._attendance.is_alive)

    def explain(self, name: str, seq: int) -> backlog.Verdict:
        with self._reading as ledger:
            return backlog.explain(ledger, name, seq)

    def dead_letters(self, name: str | None, after: tuple[str, int]) -> list[backlog.Letter]:
        with self._reading as ledger:
            return backlog.dead_letters(ledger, name, after)

    def redrive(self, name: str, seqs: list[int], *, user: str = "") -> int:
        with self._writing as ledger:
            subscriptions.check_owner(subscription := subscriptions.get(ledger, name), user)
            return Queue(ledger, subscription, self._clock.microseconds()).redrive(seqs)

    # Workers

    def attend(self, worker: str, names: list[str]) -> None:
        """Says which subscriptions a worker serves."""
        with self.lock:
            self._attendance.join(worker)
            self._scouts.setdefault(worker, Scout(worker)).serve(names)

    def leave(self, worker: str) -> None:
        with self.lock:
            self._scouts.pop(worker, None)
            self._attendance.leave(worker)

    def poll(self, worker: str, save: bool) -> Outlook:
        """What the worker should do next. With `save`, positions also move over events that matched nothing."""
        with self.lock:
            scout = self._scouts[worker]
            self._attendance.join(worker)
            self.tick()
            with self._reading as ledger:
                outlook = scout.poll(ledger, self._clock.microseconds(), self._attendance.is_alive)
            if save and scout.progress():
                with self._writing as ledger:
                    scout.save(ledger)
                scout.saved()
            return outlook

    def exchange(
        self, worker: str, name: str, report: Report | None, want: int, policy: Policy, *, user: str = ""
    ) -> Lease:
        """Takes the worker's report on its last lease, and gives it up to `want` more events."""
        with self.lock:
            scout = self._scouts[worker]
            with self._writing as ledger:
                if (subscription := subscriptions.find(ledger, name)) is None:
                    return Lease()
                subscriptions.check_owner(subscription, user)
                queue = Queue(ledger, subscription, self._clock.microseconds())
                queue.position = scout.skip(subscription)
                lease = queue.exchange(worker, report, want, policy, self._attendance.is_alive)
            if not lease.deliveries:
                scout.rest(name, queue.position)
            return lease

    # Retention

    def retain(self, keep: int | None) -> None:
        with self._writing as ledger:
            ledger.db.rows("UPDATE head SET retention = ?", keep)

    def begin_pruning(self, keep: int) -> retention.Pruning:
        with self._writing:
            return retention.begin(self._writer.turn(self._clock.microseconds()), keep)

    def prune(self, state: retention.Pruning) -> retention.Pruning:
        with self._writing as ledger:
            return retention.step(ledger, state)

    def tidy(self) -> None:
        """Saves the item tables, if that would spare the next process a noticeable wait."""
        if self.ledger.is_tail_long():
            with self._writing as ledger:
                ledger.save()

    def _version(self, ref: VersionRef) -> Version:
        self.ledger.catalog.net(ref[0])
        return self.ledger.items.get(*ref)

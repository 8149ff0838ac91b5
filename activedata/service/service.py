"""The service's operations. Each takes and returns plain records, and is safe from any thread."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Concatenate, ParamSpec, TypeVar

from activedata.errors import InvalidInput
from activedata.net import notation
from activedata.service import (
    alarms,
    backlog,
    claims,
    firing,
    neighbours,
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
from activedata.service.roll import REMOTE, Roll
from activedata.service.scout import Outlook, Scout
from activedata.service.statistics import Statistics
from activedata.service.subscriptions import Filter
from activedata.service.tagging import Plugin, Taggers
from activedata.service.writer import Writer
from activedata.store.database import Database
from activedata.store.records import Entry, Record, Version, VersionRef

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Operation = Callable[Concatenate["Service", Arguments], Result]

TRAILING: ContextVar[int | None] = ContextVar("trailing", default=None)
"""By how long the caller's reading may trail a flood of events from other processes."""


class Status(Record):
    store: str
    """An identifier that the store has had since it was made."""
    seq: int
    now: int
    retention: int | None
    parked: int
    edition: str
    copied_at: int
    """The seq at which this edition was copied from another."""
    moved_to: str


def _transaction(write: bool) -> Callable[[Operation[Arguments, Result]], Operation[Arguments, Result]]:
    """Makes a method one transaction. It is all in one frame, so that a Ctrl-C at any point leaves nothing held."""

    def decorate(method: Operation[Arguments, Result]) -> Operation[Arguments, Result]:
        @functools.wraps(method)
        def transact(self: Service, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
            ledger = self.ledger
            with self.lock:
                if ledger.busy:
                    raise InvalidInput("A tagger or signal handler cannot use the client during a transaction.")
                try:
                    ledger.busy = True
                    lag = None if write else TRAILING.get()
                    ledger.begin(write, None if lag is None else self._now() - lag)
                    seq = ledger.seq
                    result = method(self, *arguments, **options)
                    ledger.commit()
                except BaseException as error:
                    ledger.abandon(error)
                    raise
                finally:
                    ledger.busy = False
                changed, self.committed = ledger.seq != seq, ledger.seq
            if changed:
                self._on_change()
            return result

        return transact

    return decorate


_reads, _writes = _transaction(write=False), _transaction(write=True)


class Service:
    """Any number of these may work on one store. `on_change` is called after this one has logged events.

    A `user` is one whom a broker has vouched for. Whoever opens the store itself has none, and may do anything.
    """

    def __init__(
        self,
        db: Database,
        roll: Roll,
        clock: Clock,
        on_change: Callable[[], None],
        taggers: Mapping[str, Plugin] | None = None,
    ) -> None:
        self.lock = threading.RLock()
        self.ledger = Ledger(db)
        self.committed = 0
        """The last seq that is known to be on disk."""
        self._roll = roll
        self._now = clock.microseconds
        self._on_change = on_change
        self._writer = Writer(self.ledger, Taggers(taggers))
        self._scouts: dict[str, Scout] = {}

    # Writing

    @_writes
    def write(self, requests: list[Request]) -> list[list[Outcome]]:
        return self._writer.write(requests, self._now())

    @_writes
    def deliver(self, parcels: list[senders.Parcel]) -> list[list[list[Outcome]] | None]:
        """Like `write`, for requests that may be sent more than once. A parcel that was overtaken gets None."""
        return senders.deliver(self.ledger, self._writer, parcels, self._now())

    def tick(self) -> None:
        """Logs overdue tokens and refuses expired parked commands. It writes only if there are some."""
        while self._has_chores():
            self._do_chores()

    @_writes
    def register(
        self, models: list[tuple[str, str]], rename: dict[str, str], publisher: str, *, user: str = ""
    ) -> list[revisions.Registered]:
        now = self._now()
        turn = self._writer.turn(now, Request([], publisher, now, user=user))
        return revisions.register(turn, [notation.from_json(name, text) for name, text in models], rename)

    @_writes
    def claim(self, model: str, id: str, holder: str, token: str, ttl: int) -> int:
        return claims.grant(self.ledger, self._now(), model, id, holder, token, ttl)

    @_writes
    def renew(self, model: str, id: str, token: str, ttl: int) -> None:
        claims.renew(self.ledger, self._now(), model, id, token, ttl)

    @_writes
    def release(self, model: str, id: str, token: str) -> None:
        claims.release(self.ledger, model, id, token)

    # Reading

    @_reads
    def status(self) -> Status:
        [(store, *rest)] = self.ledger.db.rows(
            "SELECT store, retention, parked, edition, copied_at, moved_to FROM head"
        )
        return Status(store, self.ledger.seq, self._now(), *rest)

    @_reads
    def models(self) -> list[tuple[str, str]]:
        return list(self.ledger.catalog.texts)

    @_reads
    def item(self, ref: VersionRef) -> Version:
        return self._version(ref)

    @_reads
    def items(self, refs: list[VersionRef]) -> list[Version | None]:
        return queries.items(self.ledger, refs)

    @_reads
    def lifecycle(self, ref: VersionRef, limit: int | None) -> queries.Excerpt:
        return queries.lifecycle(self.ledger, self._version(ref), limit)

    @_reads
    def enabled(self, ref: VersionRef) -> list[str]:
        return firing.enabled(self._writer.turn(self._now()), self.ledger.catalog.net(ref[0]), self._version(ref))

    @_reads
    def members(self, ref: VersionRef) -> dict[str, int]:
        return self.ledger.relations.members(self._version(ref).ref)

    @_reads
    def sources(self, ref: VersionRef, limit: int | None) -> list[VersionRef]:
        return self.ledger.relations.sources(self._version(ref).key, 2**62 if limit is None else min(abs(limit), 2**62))

    @_reads
    def neighbours(
        self, nodes: list[neighbours.Node], ways: list[neighbours.Way], after: neighbours.Cursor | None
    ) -> list[neighbours.Page]:
        return [neighbours.page(self.ledger, nodes, way, after) for way in dict.fromkeys(ways)]

    @_reads
    def find(self, search: queries.Search, after: int, upto: int | None, limit: int) -> queries.Found:
        return queries.find(self.ledger, self._now(), search, after, upto, limit)

    @_reads
    def parents(self, refs: list[VersionRef]) -> list[list[VersionRef]]:
        return queries.parents(self.ledger, refs)

    @_reads
    def rows(self, model: str, prefix: str, names: tuple[str, ...], after: str) -> queries.Rows:
        return queries.rows(self.ledger, model, prefix, names, after)

    @_reads
    def search(self, prefix: str, limit: int) -> list[Version]:
        return queries.search(self.ledger, prefix, limit)

    @_reads
    def latest(self, before: int | None, limit: int, refused: bool) -> list[Entry]:
        return queries.latest(self.ledger, before, limit, refused)

    @_reads
    def statistics(self, window: int) -> Statistics:
        return queries.statistics(self.ledger, self._now(), window)

    @_reads
    def trace(self, seqs: list[int], limit: int) -> queries.Trace:
        return queries.trace(self.ledger, seqs, limit)

    @_reads
    def read(self, filter: Filter, after: int | None) -> queries.Stretch:
        return queries.read(self.ledger, filter, after)

    @_reads
    def entry(self, seq: int) -> Entry | None:
        return self.ledger.entry(seq)

    @_reads
    def checkpoint(self, name: str) -> bytes | None:
        rows = self.ledger.db.rows("SELECT value FROM checkpoints WHERE name = ?", name)
        return rows[0][0] if rows else None

    @_reads
    def outcome(self, ticket: bytes) -> Outcome:
        return parking.outcome(self.ledger, ticket)

    # Subscriptions

    @_writes
    def subscribe(self, name: str, filter: Filter, since: int | None, replace: bool, *, user: str = "") -> None:
        subscriptions.subscribe(self.ledger, name, filter, since, replace, user)

    @_writes
    def unsubscribe(self, name: str, *, user: str = "") -> None:
        subscriptions.check_owner(subscriptions.get(self.ledger, name), user)
        subscriptions.unsubscribe(self.ledger, name)

    @_reads
    def backlogs(self) -> list[backlog.Backlog]:
        return backlog.backlogs(self.ledger, self._roll.is_alive)

    @_reads
    def explain(self, name: str, seq: int) -> backlog.Verdict:
        return backlog.explain(self.ledger, name, seq)

    @_reads
    def dead_letters(self, name: str | None, after: tuple[str, int], limit: int) -> list[backlog.Letter]:
        return backlog.dead_letters(self.ledger, name, after, limit)

    @_writes
    def redrive(self, name: str, letters: list[tuple[int, int]], *, user: str = "") -> int:
        subscriptions.check_owner(subscription := subscriptions.get(self.ledger, name), user)
        return Queue(self.ledger, subscription, self._now()).redrive(letters)

    # Workers

    def attend(self, worker: str, names: list[str]) -> None:
        """Says which subscriptions a worker serves."""
        with self.lock:
            self._roll.join(worker)
            self._scouts.setdefault(worker, Scout(worker)).serve(names)

    @property
    def has_workers(self) -> bool:
        return any(not worker.startswith(REMOTE) for worker in self._scouts)

    def leave(self, worker: str) -> None:
        with self.lock:
            self._scouts.pop(worker, None)
            self._roll.leave(worker)

    def poll(self, worker: str, save: bool) -> Outlook:
        """What the worker should do next. With `save`, positions also move over events that matched nothing."""
        with self.lock:
            scout = self._scouts[worker]
            self._roll.join(worker)
            while (outlook := self._scout(scout)) is None:
                self._do_chores()
            if save and scout.progress():
                self._save_positions(scout)
                scout.saved()
            return outlook

    def exchange(
        self, worker: str, name: str, report: Report | None, want: int, policy: Policy, *, user: str = ""
    ) -> Lease:
        """Takes the worker's report on its last lease, and gives it up to `want` more events."""
        with self.lock:
            scout = self._scouts[worker]
            lease, position = self._exchange(scout, name, report, want, policy, user)
            if not lease.deliveries:
                scout.rest(name, position)
            return lease

    # Upkeep

    @_writes
    def retain(self, keep: int | None) -> None:
        self.ledger.db.rows("UPDATE head SET retention = ?", keep)

    @_writes
    def begin_pruning(self, keep: int) -> retention.Pruning:
        return retention.begin(self._writer.turn(self._now()), keep)

    @_writes
    def prune(self, state: retention.Pruning) -> retention.Pruning:
        return retention.step(self.ledger, state)

    @_writes
    def set_alarm(self, id: str, message: str | None) -> None:
        """Raises an alarm of the service's own or, with no message, clears it."""
        turn = self._writer.turn(self._now())
        if message is None:
            alarms.clear_alarm(turn, id)
        else:
            alarms.raise_alarm(turn, id, message)

    @_writes
    def forget_senders(self) -> None:
        self.ledger.db.rows("DELETE FROM senders WHERE expires < ?", self._now())

    @_writes
    def save(self) -> None:
        """Saves the item tables, which spares the next process the reading of the log's tail."""
        self.ledger.save()

    def begin_term(self) -> None:
        """Makes this the active `serve`. Every later transaction of an earlier one raises `Deposed`."""
        with self.lock:
            self.ledger.term = None
            self.ledger.term = self._next_term()

    @_writes
    def _next_term(self) -> int:
        return int(self.ledger.db.rows("UPDATE head SET term = term + 1 RETURNING term")[0][0])

    @_reads
    def _has_chores(self) -> bool:
        return self._writer.has_chores(self._now())

    @_writes
    def _do_chores(self) -> None:
        self._writer.do_chores(self._now())

    @_reads
    def _scout(self, scout: Scout) -> Outlook | None:
        """None if chores come first, since they may log events that the worker wants."""
        now = self._now()
        return None if self._writer.has_chores(now) else scout.poll(self.ledger, now, self._roll.is_alive)

    @_writes
    def _save_positions(self, scout: Scout) -> None:
        scout.save(self.ledger)

    @_writes
    def _exchange(
        self, scout: Scout, name: str, report: Report | None, want: int, policy: Policy, user: str
    ) -> tuple[Lease, int]:
        if (subscription := subscriptions.find(self.ledger, name)) is None:
            return Lease(), self.ledger.seq
        subscriptions.check_owner(subscription, user)
        queue = Queue(self.ledger, subscription, self._now())
        queue.position = scout.skip(subscription)
        return queue.exchange(scout.worker, report, want, policy, self._roll.is_alive), queue.position

    def _version(self, ref: VersionRef) -> Version:
        self.ledger.catalog.net(ref[0])
        return self.ledger.items.get(*ref)

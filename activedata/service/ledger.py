"""Transactions on the store, and the memory that is kept in step with it.

The log is the truth. Every transaction first reads what other processes have appended, so whoever holds the
write lock sees all that came before, and needs no other agreement with them. If a transaction fails, memory
is thrown away and rebuilt from the store.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from activedata.errors import Deposed, Refused
from activedata.net.catalog import Catalog
from activedata.service.items import Items
from activedata.service.keys import Keys
from activedata.service.statistics import Activity
from activedata.store.census import Census, Key
from activedata.store.database import Database
from activedata.store.log import Log
from activedata.store.records import Detail, Entry, Version, VersionRef
from activedata.store.referrers import Referrers
from activedata.store.relations import Relations, counted_on

NEVER = 2**63 - 1
TAIL_BYTES = 24 * 2**20
TAIL_EVENTS = 65_536
"""How much log may gather before the item tables are saved. It bounds the time that opening a store takes."""
CACHE_BYTES = 48 * 2**20
"""How many packed bytes may pass into the cache of items before it is emptied."""
_FLOOD = 1_000

_HEAD = "SELECT term, saved, epoch, catalog, (SELECT max(last) FROM log), (SELECT min(expires) FROM parked) FROM head"
_MODELS = (
    "SELECT name, definition FROM models AS m WHERE revision = (SELECT max(revision) FROM models WHERE name = m.name)"
)


class Ledger:
    """One process's view of a store. One thread uses it at a time."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self.log = Log(db)
        self.items = Items(db)
        self.keys = Keys(db)
        self.relations = Relations(db)
        self.referrers = Referrers(db)
        self.census = Census(db)
        self.activity = Activity()
        self.catalog = Catalog([])
        self.catalog_revision = -1
        """Rises with every change to the models or the subscriptions."""
        self.busy = False
        """Whether a transaction is open."""
        self.term: int | None = None
        """For a `serve`, the term in which it is the active one."""
        self.seq = 0
        self.next_due = NEVER
        """No token is overdue before this time."""
        self.next_expiry = NEVER
        """When the first parked command runs out of time."""
        self.pending: list[Entry] = []
        """The events of this transaction that are not in the log yet."""
        self.tally: Counter[tuple[VersionRef, str]] = Counter()
        self._definitions: list[tuple[str, str]] = []
        self._timed: dict[str, dict[str, int]] = {}
        self._epoch = self._generation = -1
        self._unlogged = False
        self._written = self._appended = False
        self._related = 0
        self._tail_bytes = 0
        self._cache_bytes = 0
        self._undo: list[tuple[Version | None, Version]] | None = None

    def begin(self, write: bool, since: int | None = None) -> None:
        """Starts a transaction, which must end in `commit` or `abandon`, even if this raises.

        A reader that gives `since` leaves out a flood of events recorded since then, and while it lasts takes the
        older ones a few at a time.
        """
        self._written = False
        self.db.begin(write)
        if self.db.generation != self._generation:
            self._generation, self._epoch, self.catalog_revision = self.db.generation, -1, -1
        [(term, saved, epoch, catalog, last, expiry)] = self.db.rows(_HEAD)
        if self.term is not None and term != self.term:
            raise Deposed("Another service has taken over the store.")
        self.next_expiry = NEVER if expiry is None else expiry
        if catalog != self.catalog_revision:
            self.load_catalog(catalog)
        head = max(saved, last or 0)
        if since is not None and head - (known := max(saved, self.seq if epoch == self._epoch else 0)) > _FLOOD:
            old = self.log.last_between(known, since) or known
            head = head if old == head else min(old, known + 2 * _FLOOD)
        if head != self.seq or saved != self.items.saved or epoch != self._epoch:
            self._catch_up(saved, epoch, head)
        self.trim()

    def trim(self) -> None:
        """Empties the cache of items if it has outgrown its bound."""
        if self._cache_bytes + self.items.table.bytes_read > CACHE_BYTES or len(self.items.cache) > CACHE_BYTES // 100:
            self._empty_cache()

    def commit(self) -> None:
        if self.pending or self._unlogged:
            self.spill()
        self.keys.looked_up.clear()
        self.db.commit()

    def abandon(self, error: BaseException) -> None:
        """Rolls back. Memory survives only a refusal that came before any change."""
        if not isinstance(error, Refused) or self.pending or self._unlogged or self._written:
            self._epoch = self.catalog_revision = -1
        self.pending, self._related, self._unlogged, self._undo = [], 0, False, None
        self.keys.looked_up.clear()
        self.tally.clear()
        self.db.rollback()

    def append(self, entry: Entry, before: Version | None) -> None:
        """Adds the event with the next seq. `before` is its version as it was, unless the event begins it."""
        self.seq = entry.seq
        self.pending.append(entry)
        if entry.key is not None:
            self.keys.add(*entry.key, entry.seq)
        if entry.item.key:
            self.put(entry.item, before)

    def amend(self, entry: Entry, detail: Detail) -> Entry:
        """Adds to a pending event what was not known when it was appended."""
        amended = self.pending[entry.seq - self.pending[0].seq] = replace(entry, detail=detail)
        return amended

    def put(self, version: Version, before: Version | None) -> None:
        """Changes a version in a way that another process will repeat when it reads the log."""
        self.items.put(version, before)
        if self._undo is not None:
            self._undo.append((before, version))
        if version.parents or version.former or (before is not None and (before.parents or before.former)):
            self.tally.update(counted_on(version))
            self.tally.subtract(counted_on(before) if before else ())
        if version.model in self._timed:
            self._expect(version)

    def put_unlogged(self, version: Version, before: Version) -> None:
        """Changes a version in a way that the log does not show. Other processes will reload from the tables."""
        self._unlogged = True
        self.put(version, before)

    def rewrite_tables(self) -> None:
        """Says that the item tables are being changed directly. Call it before they are."""
        self.save()
        self._unlogged = True
        self.items.cache.clear()

    @contextlib.contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Undoes all that the block did, if it ends in a refusal."""
        self.relate()
        outer, seq, count = self._undo, self.seq, len(self.pending)
        undo: list[tuple[Version | None, Version]] = []
        self._undo = undo
        self.db.rows("SAVEPOINT attempt")
        try:
            yield
        except Refused:
            self.db.rows("ROLLBACK TO attempt")
            self.db.rows("RELEASE attempt")
            for before, version in reversed(undo):
                if before is None:
                    self.items.withdraw(version)
                else:
                    self.items.put(before)
            for entry in self.pending[count:]:
                if entry.key is not None:
                    self.keys.unsaved.pop(entry.key[0], None)
            del self.pending[count:]
            self.tally.clear()
            self.seq, self._related = seq, count
            raise
        else:
            self.db.rows("RELEASE attempt")
            if outer is not None:
                outer += undo
        finally:
            self._undo = outer

    def relate(self) -> None:
        """Brings the tables of links, edges and members up to the last event, so that they can be read."""
        self.relations.record(self.pending[self._related :])
        self._related = len(self.pending)
        if self.tally:
            self.relations.tally(self.tally)
            self.tally.clear()

    def spill(self, save: bool = False) -> None:
        """Writes the pending events, without committing. Not for use inside `all_or_nothing`."""
        self._written = True
        self.relate()
        self._appended = self._appended or bool(self.pending)
        size = self.log.append(self.pending)
        self.activity.add(self.pending)
        self.referrers.add(self.pending)
        self.pending, self._related = [], 0
        self._tail_bytes += size
        self._cache_bytes += size
        long = self._tail_bytes > TAIL_BYTES or self.seq - self.items.saved > TAIL_EVENTS
        if self._unlogged or long or (save and (self.seq > self.items.saved or self.items.unsaved)):
            self._epoch += self._unlogged
            self.census.add(self.unsaved_counts())
            self.activity = Activity()
            self.items.save(self.seq, self.due)
            self.keys.save()
            self.referrers.save()
            self.db.rows("UPDATE head SET saved = ?, epoch = ?", self.seq, self._epoch)
            self._unlogged, self._tail_bytes = False, 0
            self._reset_next_due()

    def save(self) -> None:
        """Brings the item tables up to the last event."""
        self.spill(save=True)

    def unsaved_counts(self) -> Counter[Key]:
        """What the census lacks, of the events that have been spilled."""
        counts = self.items.occupancy()
        counts.update(self.activity.counts())
        return counts

    def owes_a_save(self) -> bool:
        """Whether this ledger has added to a tail that would make the next to open the store wait noticeably."""
        return self._appended and self._tail_bytes > TAIL_BYTES // 128

    def entry(self, seq: int) -> Entry | None:
        if self.pending and seq >= self.pending[0].seq:
            return self.pending[seq - self.pending[0].seq]
        return self.log.entry(seq)

    def due(self, version: Version) -> int | None:
        """When the first of the version's tokens passes a deadline that has not been noticed."""
        deadlines = self._timed.get(version.model)
        if deadlines is None or version.superseded:
            return None
        first = None
        for index, token in enumerate(version.tokens):
            if token.place in deadlines and token.replica not in version.noticed + version.exempt:
                due = version.since[index] + deadlines[token.place]
                first = due if first is None or due < first else first
        return first

    @property
    def restored(self) -> int:
        """The seq at which this store was copied from another, or zero."""
        return int(self.db.rows("SELECT copied_at FROM head")[0][0])

    def serial(self) -> int:
        """A number greater than any that the store has given out before."""
        return int(self.db.rows("UPDATE head SET serial = serial + 1 RETURNING serial")[0][0])

    def change_catalog(self) -> None:
        """Tells every process that the models or subscriptions have changed."""
        self._written = True
        self.load_catalog(self.db.rows("UPDATE head SET catalog = catalog + 1 RETURNING catalog")[0][0])

    def load_catalog(self, revision: int) -> None:
        definitions = sorted(self.db.rows(_MODELS))
        if definitions != self._definitions:
            self.catalog = Catalog.from_json(definitions)
            self._timed = {name: net.deadlines for name, net in self.catalog.nets.items() if net.deadlines}
            self._definitions = definitions
        self.catalog_revision = revision

    def reset_next_due(self) -> None:
        """Makes `next_due` exact. It takes a save, because only the tables are indexed by time."""
        self.save()
        self._reset_next_due()

    def _reset_next_due(self) -> None:
        due = self.items.table.next_due()
        self.next_due = NEVER if due is None else due

    def _expect(self, version: Version) -> None:
        due = self.due(version)
        if due is not None and due < self.next_due:
            self.next_due = due

    def _catch_up(self, saved: int, epoch: int, head: int) -> None:
        items, stale = self.items, epoch != self._epoch
        self._epoch = -1  # until memory is whole again
        if stale or saved != items.saved:
            if stale or not 0 <= saved - self.seq <= len(items.cache):
                items.cache.clear()
                self._cache_bytes = items.table.bytes_read = 0
            else:  # another process has saved: what is cached is worth refreshing
                self._cache_bytes += self.log.bytes_after(self.seq)
                for entry in self.log.between(self.seq, saved):
                    version = entry.item
                    if version.key and not version.superseded and (version.model, version.id) in items.cache:
                        items.cache[version.model, version.id] = version
            items.mark_saved(saved)
            self.keys.mark_saved()
            self.referrers.mark_saved()
            self.activity = Activity()
            self.seq, self._tail_bytes = saved, 0
            self._reset_next_due()
        size = self.log.bytes_after(self.seq)
        self._tail_bytes += size
        self._cache_bytes += size
        self.activity.add(entries := self.log.between(self.seq, head))
        self.referrers.add(entries)
        for entry in entries:
            version = entry.item
            if version.key == entry.seq and version.number > 1 and (old := items.newest(version.model, version.id)):
                items.put(replace(old, superseded=True))
            if version.key:
                items.put(version)
                self._expect(version)
            if entry.key is not None:
                self.keys.add(*entry.key, entry.seq)
        self.seq, self._epoch = head, epoch

    def _empty_cache(self) -> None:
        self.items.cache = {(v.model, v.id): v for v in self.items.unsaved.values() if not v.superseded}
        self._cache_bytes = self.items.table.bytes_read = 0

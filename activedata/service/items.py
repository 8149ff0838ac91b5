"""The present state of every item: the saved tables, overlaid with what has changed since they were saved.

Saving an item's row costs more than logging its event, so rows are saved in bulk, now and then. Until then the
changed versions live here, in every process, each of which rebuilds them from the tail of the log. Every query
in this module reads through that overlay, so none is ever behind the log and none has to write.
"""

from __future__ import annotations

import bisect
import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from activedata.errors import UnknownItem, quote, suggest
from activedata.net.dealing import is_terminated
from activedata.net.model import TERMINATED
from activedata.store import census
from activedata.store.database import Database
from activedata.store.records import Ref, Version
from activedata.store.versions import Due, Versions

_INSERTED = 100
"""More new ids than this are cheaper to sort in than to insert one by one."""


class Items:
    """Valid only inside a transaction that the `Ledger` has brought up to date."""

    def __init__(self, db: Database) -> None:
        self.table = Versions(db)
        self.saved = 0
        """The seq as of which the tables are right."""
        self.cache: dict[Ref, Version | None] = {}
        """Newest versions, and None for ids known to be unused. It holds at least every unsaved one."""
        self.unsaved: dict[int, Version] = {}
        # Indexes of the unsaved versions. They may hold keys that no longer belong, so readers check.
        # Dictionaries of numbers stand in for sets, which the garbage collector would have to visit.
        self._past: defaultdict[Ref, dict[int, int]] = defaultdict(dict)
        self._cycles: defaultdict[int, dict[int, None]] = defaultdict(dict)
        self._standing: defaultdict[tuple[int, str, bool], dict[int, None]] = defaultdict(dict)
        self._by_model: defaultdict[str, list[int]] = defaultdict(list)
        self._by_id: list[tuple[str, str, int]] = []
        self._unsorted: list[int] = []
        """The keys that `_by_id` lacks. Only a reader sorts them in, so publishers do not pay for the order."""
        # What the unsaved versions were when they were saved, or the keys by which to look that up.
        self._replaced: list[census.Shape] = []
        self._unread: list[int] = []

    def put(self, version: Version, before: Version | None = None) -> None:
        """`before` is the version as it was, if that is at hand."""
        if version.key not in self.unsaved:
            self._unsorted.append(version.key)
            self._by_model[version.model].append(version.key)
            if version.key <= self.saved:
                if before is None:
                    self._unread.append(version.key)
                else:
                    self._replaced.append(census.shape_of(before))
        self.unsaved[version.key] = version
        if version.superseded:
            self._past[version.model, version.id][version.number] = version.key
        else:
            self.cache[version.model, version.id] = version
        if version.cycle:
            self._cycles[version.cycle][version.key] = None
            ended = is_terminated(version.tokens)
            if version.superseded or ended:
                self._standing[version.cycle, version.model, False].pop(version.key, None)
            if version.superseded:
                self._standing[version.cycle, version.model, True].pop(version.key, None)
            else:
                self._standing[version.cycle, version.model, ended][version.key] = None

    def withdraw(self, version: Version) -> None:
        """Undoes the `put` that began this version. Any that it superseded must be put back next."""
        del self.unsaved[version.key]
        self.cache[version.model, version.id] = None

    def save(self, seq: int, due: Due) -> None:
        self.table.save(self.unsaved.values(), self.saved, due)
        self.mark_saved(seq)

    def mark_saved(self, seq: int) -> None:
        self.saved = seq
        for index in (self.unsaved, self._past, self._cycles, self._standing, self._replaced, self._unread):
            index.clear()
        self._by_id, self._unsorted = [], []
        self._by_model.clear()

    def unsaved_from(self, model: str, first: str) -> Iterator[Version]:
        """The model's unsaved versions in order of id, from that one on. Read it before anything is `put`."""
        index, new = self._by_id, [(each.model, each.id, each.key) for each in self._unsaved(self._unsorted)]
        self._unsorted.clear()
        if len(new) > _INSERTED:
            index += new
            index.sort()
        else:
            for entry in new:
                bisect.insort(index, entry)
        for place in range(bisect.bisect(index, (model, first)), len(index)):
            if (entry := index[place])[0] != model:
                return
            version = self.unsaved.get(entry[2])  # a key that was withdrawn may be another's now, or be here twice
            if version and version.ref[:2] == entry[:2] and not (place and index[place - 1] == entry):
                yield version

    def unsaved_keys(self, model: str | None, after: int, upto: int) -> list[int]:
        """Those in that range, of one model or of all, in order. They may include keys that no longer belong."""
        if model is None:
            return sorted([key for key in self.unsaved if after < key <= upto])
        (keys := self._by_model.get(model, [])).sort()  # which is next to free while little has been added
        return keys[bisect.bisect(keys, after) : bisect.bisect(keys, upto)]

    def occupancy(self) -> Counter[census.Key]:
        """How the counts of places have changed since they were saved."""
        if self._unread:
            self._replaced += map(census.shape_of, self.table.by_key(sorted(self._unread)))
            self._unread.clear()
        shapes = census.shapes(self.unsaved.values())
        shapes.subtract(Counter(self._replaced))
        return census.occupancy(shapes)

    def starting(self, model: str, prefix: str, limit: int) -> list[Version]:
        """The newest versions of the first items, in order of id, whose ids start with that."""
        ids = {id for id in self.table.ids_from(model, prefix, limit) if id.startswith(prefix)}
        unsaved = (each.id for each in self.unsaved_from(model, prefix) if not each.superseded)
        ids.update(id for id in itertools.islice(unsaved, limit) if id.startswith(prefix))
        self.prefetch(refs := [(model, id) for id in heapq.nsmallest(limit, ids)])
        return [version for ref in refs if (version := self.cache[ref]) and version.tokens]

    def prefetch(self, refs: Iterable[Ref]) -> None:
        """Loads many items with few queries."""
        cache = self.cache
        wanted = defaultdict(list)
        for ref in refs:
            if ref not in cache:
                cache[ref] = None
                wanted[ref[0]].append(ref[1])
        for model, ids in wanted.items():
            if self.saved:
                for version in self.table.newest(model, sorted(ids)):
                    cache[model, version.id] = version

    def newest(self, model: str, id: str) -> Version | None:
        """The newest version. If retention has emptied the item, this is a stub with no tokens."""
        try:
            return self.cache[model, id]
        except KeyError:
            self.prefetch([(model, id)])
            return self.cache[model, id]

    def get(self, model: str, id: str, number: int = 0) -> Version:
        """That version, or the newest. Raises `UnknownItem`."""
        newest = version = self.newest(model, id)
        if newest is None:
            raise UnknownItem(f"There is no {model} item {quote(id)}.{self._near(model, id)}")
        if number and number != newest.number:
            version = next(iter(self.past(model, id, number, number)), None)
        if version is None and number > newest.number:
            raise UnknownItem(f"{model} item {quote(id)} has no version {number}: its newest is {newest.number}.")
        if version is None or not version.tokens:
            raise UnknownItem(f"Version {number or newest.number} of {model} item {quote(id)} ended, and was pruned.")
        return version

    def past(self, model: str, id: str, first: int, last: int) -> list[Version]:
        """The superseded versions with numbers in that range, newest first."""
        found = {version.key: version for version in self.table.past(model, id, first, last)}
        keys = self._past.get((model, id), {})
        numbers = keys if len(keys) <= last - first else filter(keys.__contains__, range(first, last + 1))
        for version in self._unsaved(keys[number] for number in numbers):
            if version.superseded and version.ref[:2] == (model, id) and first <= version.number <= last:
                found[version.key] = version
        return [found[key] for key in sorted(found, reverse=True)]

    def versions(self, model: str, id: str) -> Iterator[Version]:
        """All the item's versions, newest first, loaded as they are needed."""
        if newest := self.newest(model, id):
            yield newest
            last, step = newest.number - 1, 4
            while last > 0:
                yield from self.past(model, id, last - step + 1, last)
                last, step = last - step, step * 4

    def last_past(self, cycle: int, later: Version) -> int:
        """The number of the item's last version before `later` that is in that life cycle, or zero."""
        own, linked = self._past.get((later.model, later.id), {}).values(), self._cycles.get(cycle, {})
        found = self._overlaid(self.table.last_past(cycle, later), own if len(own) < len(linked) else linked)
        mine = (each for each in found if each.cycle == cycle and each.ref[:2] == later.ref[:2])
        return max((each.number for each in mine if each.number < later.number), default=0)

    def by_key(self, keys: Iterable[int]) -> list[Version]:
        """The versions that have these keys, in no order."""
        wanted = set(keys)
        return [*self._unsaved(wanted), *self.table.by_key(sorted(wanted.difference(self.unsaved)))]

    def lifecycle(self, version: Version) -> list[Version]:
        """Every version in this one's life cycle, oldest first."""
        cycle = version.cycle
        if not cycle:
            return [version]
        saved = self.table.in_cycle(cycle) if cycle <= self.saved else []
        found = self._overlaid(saved, self._cycles.get(cycle, ()))
        return sorted((each for each in found if each.cycle == cycle), key=lambda each: each.key)

    def lifecycle_size(self, version: Version) -> int:
        """An estimate that loads no version."""
        return self.table.cycle_size(version.cycle) + len(self._cycles.get(version.cycle, ())) if version.cycle else 1

    def neighbours(self, version: Version, model: str, terminated: bool = False) -> list[Version]:
        """The life cycle's other items in a model that are still at their linked version, oldest first.

        The time this takes does not depend on how many past versions the life cycle holds.
        """
        cycle = version.cycle
        if not cycle:
            return []
        # A life cycle is named by the seq of the event that formed it, so a young one has no saved members.
        saved = self.table.standing(cycle, model, terminated) if cycle <= self.saved else []
        found = [
            each
            for each in self._overlaid(saved, self._standing.get((cycle, model, terminated), ()))
            if each.cycle == cycle
            and each.model == model
            and not each.superseded
            and is_terminated(each.tokens) == terminated
            and (each.id != version.id or model != version.model)
        ]
        return sorted(found, key=lambda each: each.key) if len(found) > 1 else found

    def may_tell(self, cycle: int) -> bool:
        """False if it is plain, without a query, that comparing a life cycle's versions would tell nothing.

        That is so while all of them are live, and at most one is attested.
        """
        if cycle <= self.saved:
            return bool(cycle)
        attested = 0
        for key in self._cycles.get(cycle, ()):
            if version := self.unsaved.get(key):
                attested += version.attested_in > 0
                if attested > 1 or version.superseded or version.ended_on:
                    return True
        return False

    def count_on(self, version: Version, model: str, place: str) -> int:
        """How many of those have a token on a place."""
        linked = self.neighbours(version, model, terminated=place == TERMINATED)
        return len({other.key for other in linked for token in other.tokens if token.place == place})

    def _overlaid(self, saved: list[Version], keys: Iterable[int]) -> list[Version]:
        return [*(version for version in saved if version.key not in self.unsaved), *self._unsaved(keys)]

    def _unsaved(self, keys: Iterable[int]) -> list[Version]:
        return [self.unsaved[key] for key in keys if key in self.unsaved]

    def _near(self, model: str, id: str) -> str:
        """Looks for a mistyped id only where that is cheap: among a few, or under another model."""
        if len(self.cache) > 500 or len(id) > 200:
            return ""
        ids = self.table.ids_from(model, id[:-2], 20) + [v.id for v in self.unsaved.values() if v.model == model][-20:]
        near = suggest(id, (each for each in ids if len(each) <= 200 and each.isprintable()))
        return near if "Did" in near else ""

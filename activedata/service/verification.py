"""Replays the log from the start, and compares the result with the tables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from activedata.errors import InvalidStore, quote
from activedata.net.dealing import Tokens, is_terminated
from activedata.service.keys import REUSABLE
from activedata.service.ledger import Ledger
from activedata.store import census, relations, versions
from activedata.store.database import Progress, Row
from activedata.store.records import Entry, Record, Version

_STEP = 4_096
_MOST_PROBLEMS = 100


class Verification(Record):
    events: int
    versions: int
    problems: list[str]


class _Digest:
    """Stands for a set of rows without holding them: equal sets give equal digests, in any order."""

    def __init__(self) -> None:
        self.value = (0, 0)

    def add(self, rows: Iterable[Row]) -> None:
        hashes = list(map(hash, rows))
        self.value = self.value[0] + len(hashes), self.value[1] + sum(hashes)


class Replay:
    """Works inside the caller's read transaction. It holds a few words per version and link, not the events."""

    def __init__(self, ledger: Ledger, progress: Progress) -> None:
        self._ledger = ledger
        self._progress = progress
        self._shapes: Counter[census.Shape] = Counter()
        self._problems: list[str] = []
        self._events = self._versions = 0
        self._states: dict[int, tuple[int, Tokens, int]] = {}
        """By key: the last seq, the tokens and a hash of the rest."""
        self._markings: dict[Tokens, Tokens] = {}
        self._replaced: set[int] = set()
        self._links: dict[tuple[int, int], bool] = {}
        self._cycles: dict[int, int] = {}
        [(self._swept, self._horizon, self._dropped)] = ledger.db.rows("SELECT swept, horizon, dropped FROM head")

    def run(self) -> Verification:
        try:
            self._problems += [f"The database is damaged: {finding}" for finding in self._ledger.db.damage()]
            self._replay_log()
            self._compare_versions()
            self._compare_links()
        except InvalidStore as error:
            self._report(str(error))
        return Verification(self._events, self._versions, self._problems)

    def _replay_log(self) -> None:
        ledger, keys = self._ledger, 0
        edges, indexed = set[int](), _Digest()
        for start in range(0, ledger.seq, _STEP):
            entries = ledger.log.between(start, start + _STEP)
            self._events += len(entries)
            for entry in entries:
                self._replay(entry)
            keyed = {entry.key[0]: (entry.key[1], entry.seq) for entry in entries if entry.key}
            ledger.keys.prefetch(list(keyed))
            for key, use in keyed.items():
                keys += use[1] <= ledger.items.saved
                if ledger.keys.use(key) != use and not key.startswith(REUSABLE):
                    self._report(f"The key of event {use[1]} is not recorded.")
            ledger.keys.looked_up.clear()
            for edge, stands in (change for entry in entries for change in relations.edge_changes(entry)):
                (edges.add if stands else edges.discard)(hash(edge))
            self._progress(start + _STEP, 2 * ledger.seq + _STEP)
        if self._events + self._dropped != ledger.seq:
            self._report(f"The log holds {self._events:,} events, and should hold {ledger.seq - self._dropped:,}.")
        if ledger.db.rows("SELECT count(*) FROM keys")[0][0] > keys:
            self._report("Some keys are recorded that no event used.")
        for rows in self._pages("SELECT * FROM edges WHERE key > ? AND key <= ?"):
            edges.difference_update(map(hash, rows))
            indexed.add((*row[2:], row[1], row[0]) for row in rows)
        if edges:
            self._report(f"{len(edges):,} edges that the log records are missing.")
        if indexed.value != self._referrers().value:
            self._report("The index of edges does not match them.")

    def _referrers(self) -> _Digest:
        digest, unsaved = _Digest(), self._ledger.referrers.unsaved
        after: Row = ("", "", 0, "", 0)
        sql = (
            "SELECT * FROM referrers WHERE (model, id, version, kind, key) > (?, ?, ?, ?, ?) "
            f"ORDER BY model, id, version, kind, key LIMIT {_STEP}"
        )
        while rows := self._ledger.db.rows(sql, *after):
            digest.add(row for row in rows if row[4] not in unsaved.get(row[:4], ()))
            after = rows[-1]
        digest.add((*target, key) for target, keys in unsaved.items() for key, stands in keys.items() if stands)
        return digest

    def _replay(self, entry: Entry) -> None:
        item = entry.item
        if not item.key:
            return
        begins = item.key == entry.seq
        last, tokens, _ = self._states.get(item.key, (0, (), 0))
        if not (begins or last) and entry.previous <= self._horizon:
            pass  # retention has dropped what came before
        elif entry.previous != last and entry.previous > self._horizon:
            self._report(f"Event {entry.seq} follows event {entry.previous}, and its item's last was {last}.")
        elif entry.previous == last and not _follows(tokens, entry):
            self._report(f"Event {entry.seq} does not account for the tokens of {item.model} item {quote(item.id)}.")
        if len(self._markings) > 100_000:
            self._markings.clear()
        self._states[item.key] = entry.seq, self._markings.setdefault(item.tokens, item.tokens), _logged(item)
        if begins and item.number > 1:
            self._replaced.add(hash((item.model, item.id, item.number - 1)))
        if link := relations.link_of(entry):
            self._links[link] = entry.name != "unlink"

    def _compare_versions(self) -> None:
        ledger = self._ledger
        tags, stored_tags = _Digest(), _Digest()
        members: Counter[Row] = Counter()
        unsaved = dict(ledger.items.unsaved)
        for rows in self._pages("SELECT * FROM versions WHERE key > ? AND key <= ?", self._progress):
            saved = [versions.decode(row[-1]) for row in rows]
            tags.add(versions.tag_rows(saved))
            for row, version in zip(rows, saved, strict=True):
                if row != versions.Versions.row(version, ledger.due):
                    self._report(f"The index entries of {version} do not match its state.")
                self._compare(unsaved.pop(version.key, version), members)
        for version in unsaved.values():
            self._compare(version, members)
        for key, (last, _, _) in self._states.items():
            if not self._swept < last <= self._horizon:  # there a prune has been cut short
                self._report(f"The item that event {key} began is missing from the tables.")

        after: Row = ("", 0)
        sql = f"SELECT tag, key FROM tags WHERE (tag, key) > (?, ?) ORDER BY tag, key LIMIT {_STEP}"
        while rows := ledger.db.rows(sql, *after):
            stored_tags.add(rows)
            after = rows[-1]
        if tags.value != stored_tags.value:
            self._report("The index of tags does not match the items.")
        counts = ledger.db.rows("SELECT * FROM members WHERE count != 0 AND place != ?", relations.ALL_MEMBERS)
        stored = ledger.census.read(2**62)
        stored.update(ledger.items.occupancy())
        placed = {key: n for key, n in stored.items() if n and key[0] in (census.TOKENS, census.ITEMS, census.OVERDUE)}
        if placed != census.occupancy(self._shapes):
            self._report("The counts of tokens do not match the items.")
        if sum(n for key, n in (stored + ledger.activity.counts()).items() if key[0] == census.EVENTS) != ledger.seq:
            self._report("The counts of events do not match the log.")
        if {row[:-1]: row[-1] for row in counts} != members:
            self._report("The counts of members do not match the items.")

    def _compare(self, version: Version, members: Counter[Row]) -> None:
        self._versions += bool(version.tokens)
        self._shapes[census.shape_of(version)] += 1
        last, _, logged = self._states.pop(version.key, (0, (), 0))
        members.update((*parent, place) for parent, place in relations.counted_on(version))
        if version.cycle:
            self._cycles[version.key] = version.cycle
        if version.pruned < version.last and (last, logged) != (version.last, _logged(version)):
            self._report(f"The state of {version} is not what the log leads to.")
        if not version.superseded and hash(version.ref) in self._replaced:
            self._report(f"The log supersedes {version}, and the tables do not.")

    def _compare_links(self) -> None:
        pages = self._pages("SELECT low, high FROM links WHERE high > ? AND high <= ?")
        stored = {link for rows in pages for link in rows}
        for link, linked in self._links.items():
            if linked != (link in stored) and not (self._swept < link[1] <= self._horizon):
                self._report(f"The link between the items that events {link[0]} and {link[1]} began is wrong.")
        for link in stored - self._links.keys():
            if link[1] > self._horizon:
                self._report(f"The log never links the items that events {link[0]} and {link[1]} began.")

        leaders = {key: key for key in self._cycles}

        def leader(key: int) -> int:
            while leaders.setdefault(key, key) != key:
                leaders[key] = leaders[leaders[key]]
                key = leaders[key]
            return key

        for low, high in stored:
            leaders[leader(high)] = leader(low)
        pairs = {(leader(key), self._cycles.get(key)) for key in list(leaders)}
        if not len(pairs) == len({group for group, _ in pairs}) == len({cycle for _, cycle in pairs if cycle}):
            self._report("The life cycles do not match the links.")

    def _pages(self, sql: str, progress: Callable[[int, int], None] | None = None) -> Iterator[list[Row]]:
        seq = self._ledger.seq
        for start in range(0, seq, _STEP):
            yield self._ledger.db.rows(sql, start, start + _STEP)
            if progress is not None:
                progress(seq + start + _STEP, 2 * seq + _STEP)

    def _report(self, problem: str) -> None:
        if len(self._problems) < _MOST_PROBLEMS:
            self._problems.append(problem)


def _follows(before: Tokens, entry: Entry) -> bool:
    """Whether the tokens after an event are those before it, less what it consumed, plus what it produced."""
    after = entry.item.tokens
    if entry.item.key != entry.seq and not set(entry.consumed) <= set(before):
        return False
    if is_terminated(after) and entry.consumed:
        return len(after) == 1 and (after == entry.produced or not entry.produced)
    return set(after) == set(before).difference(entry.consumed).union(entry.produced)


def _logged(version: Version) -> int:
    """A hash of all that changes only by the version's own events."""
    return hash(replace(version, cycle=0, superseded=False, pruned=0))

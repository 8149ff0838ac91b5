"""The edges once more, by the end that they point at.

Targets are scattered, so to index each edge in its own commit would write a page for each. This table trails the log
as the items do: it is saved in bulk, and until then each process keeps the changes that it has read in the log's tail.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from activedata.store.database import Database
from activedata.store.records import Entry, VersionRef
from activedata.store.relations import KINDS, edge_changes

Target = tuple[str, str, int, str]
"""A version, and a kind of edge."""


class Referrers:
    """Reads and writes the table inside the caller's transaction. It knows the events that have been spilled."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._entries: list[Entry] = []
        self._indexed = 0
        self._unsaved: defaultdict[Target, dict[int, bool]] = defaultdict(dict)

    @property
    def unsaved(self) -> Mapping[Target, Mapping[int, bool]]:
        """For each target, the keys whose edge to it has changed, with whether it now stands."""
        for entry in self._entries[self._indexed :]:
            for (key, kind, model, id, version), stands in edge_changes(entry):
                self._unsaved[model, id, version, kind][key] = stands
        self._indexed = len(self._entries)
        return self._unsaved

    def add(self, entries: Iterable[Entry]) -> None:
        self._entries += [entry for entry in entries if entry.detail]

    def save(self) -> None:
        edges = {edge: stands for entry in self._entries for edge, stands in edge_changes(entry)}
        if added := [edge for edge, stands in edges.items() if stands]:
            added.sort(key=operator.itemgetter(3))
            sql = "INSERT INTO referrers (key, kind, model, id, version) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
            self._db.many(sql, added)
        if removed := [edge for edge, stands in edges.items() if not stands]:
            sql = "DELETE FROM referrers WHERE key = ? AND kind = ? AND model = ? AND id = ? AND version = ?"
            self._db.many(sql, removed)
        self.mark_saved()

    def mark_saved(self) -> None:
        self._entries, self._indexed = [], 0
        self._unsaved.clear()

    def keys(self, ref: VersionRef, kind: str, after: int, limit: int) -> list[int]:
        """The lowest keys above `after` among the versions with such an edge to that one."""
        changes = self.unsaved.get((*ref, kind), {})
        sql = (
            "SELECT key FROM referrers WHERE model = ? AND id = ? AND version = ? AND kind = ? AND key > ? "
            "ORDER BY key LIMIT ?"
        )
        saved = self._db.rows(sql, *ref, kind, after, limit + list(changes.values()).count(False))
        keys = [key for (key,) in saved if key not in changes]
        return sorted(keys + [key for key, stands in changes.items() if stands and key > after])[:limit]

    def of_many(self, refs: Sequence[VersionRef], kind: str, most: int) -> list[tuple[int, int]] | None:
        """Pairs of an index into `refs` and a key, with few queries. None unless they are fewer than `most`."""
        groups: defaultdict[tuple[str, int], dict[str, int]] = defaultdict(dict)
        for index, (model, id, version) in enumerate(refs):
            groups[model, version][id] = index
        sql = f"SELECT id, key FROM referrers WHERE model = ? AND version = ? AND kind = ? AND id IN (*) LIMIT {most}"
        pairs: list[tuple[int, int]] = []
        for group, ids in groups.items():
            pairs += [(ids[id], key) for id, key in self._db.among(sql, list(ids), *group, kind)]
            if len(pairs) >= most:
                return None
        if not (unsaved := self.unsaved):
            return pairs
        standing = dict.fromkeys(pairs, True)
        for index, ref in enumerate(refs):
            if len(standing) + len(changes := unsaved.get((*ref, kind), {})) >= most:
                return None
            standing.update(((index, key), stands) for key, stands in changes.items())
        return [pair for pair, stands in standing.items() if stands]

    def targets(self, model: str, ids: Sequence[str]) -> set[VersionRef]:
        """The versions of those items at which an edge points."""
        sql = "SELECT DISTINCT model, id, version FROM referrers WHERE model = ? AND id IN (*)"
        wanted = set(ids)
        changed = {target[:3] for target in self.unsaved if target[0] == model and target[1] in wanted}
        standing = (ref for ref in changed if any(self.keys(ref, kind, 0, 1) for kind in KINDS))
        return set(self._db.among(sql, ids, model)).difference(changed).union(standing)

    def target_ids(self, model: str, page: int) -> Iterator[list[str]]:
        """The ids at which an edge points or lately did, each once, a page at a time."""
        unsaved, last = {target[1] for target in self.unsaved if target[0] == model}, ""
        sql = "SELECT id FROM referrers WHERE model = ? AND id > ? ORDER BY id LIMIT ?"
        while ids := list(dict.fromkeys(id for (id,) in self._db.rows(sql, model, last, page))):
            unsaved.difference_update(ids)
            yield ids
            last = ids[-1]
        rest = sorted(unsaved)
        yield from (rest[start : start + page] for start in range(0, len(rest), page))

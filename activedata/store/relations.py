"""Links, edges, member counts and the list of refusals. Each is written in the commit that logs it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from activedata.store.database import Database, Row
from activedata.store.records import Entry, Version, VersionRef

DERIVED_FROM = "derived_from"
PART_OF = "part_of"
PRODUCES = "produces"
KINDS = DERIVED_FROM, PART_OF, PRODUCES
ALL_MEMBERS = ""
"""The `place` under which a parent's members are counted, wherever they are."""
ENDED_ON = "~"
"""Before a place, where the members that ended there are counted."""
AWAITED, OVERDUE = "?", "!"
"""The `place` of the members whose new version has yet to join, and what stands before one where they are overdue."""

Tally = Mapping[tuple[VersionRef, str], int]


def link_of(entry: Entry) -> tuple[int, int] | None:
    """The pair of keys that the event links or unlinks."""
    if entry.detail is None or not entry.detail.link:
        return None
    return min(entry.item.key, entry.detail.link), max(entry.item.key, entry.detail.link)


def edge_changes(entry: Entry) -> list[tuple[Row, bool]]:
    """The edges that the event takes back and adds, in that order, each with whether it now stands."""
    if (detail := entry.detail) is None:
        return []
    if not (detail.parents or detail.products or detail.left or detail.former_sources or detail.former_products):
        return [((entry.item.key, DERIVED_FROM, *target), True) for target in detail.sources]  # the usual case
    kinds = (
        (PART_OF, detail.left, False),
        (DERIVED_FROM, detail.former_sources, False),
        (PRODUCES, detail.former_products, False),
        (PART_OF, detail.parents, True),
        (DERIVED_FROM, detail.sources, True),
        (PRODUCES, detail.products, True),
    )
    return [((entry.item.key, kind, *target), stands) for kind, targets, stands in kinds for target in targets]


def counted_on(version: Version) -> list[tuple[VersionRef, str]]:
    """The counts of members that include this version."""
    if version.superseded:
        return []
    places = {f"{version.model}.{token.place}" for token in version.tokens}
    if version.ended_on:
        places.update(f"{ENDED_ON}{version.model}.{place}" for place in version.ended_on)
    if version.noticed:
        places.update(f"{OVERDUE}{version.model}.{t.place}" for t in version.tokens if t.replica in version.noticed)
    counts = [(parent, place) for parent in version.parents for place in places]
    return counts + [(parent, AWAITED) for parent in version.former if parent not in version.parents]


class Relations:
    """Reads and writes the tables inside the caller's transaction."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def record(self, entries: Sequence[Entry]) -> None:
        """Writes what these events add. An unlink must be the last of them to touch the links."""
        detailed = [entry for entry in entries if entry.detail]
        if refusals := [(entry.seq, entry.item.model) for entry in detailed if entry.name == "refused"]:
            self._db.many("INSERT INTO refusals VALUES (?, ?)", refusals)
        edges = {edge: stands for entry in detailed for edge, stands in edge_changes(entry)}
        if added := [edge for edge, stands in edges.items() if stands]:
            self._db.many("INSERT INTO edges VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", added)
        if removed := [edge for edge, stands in edges.items() if not stands]:
            sql = "DELETE FROM edges WHERE key = ? AND kind = ? AND model = ? AND id = ? AND version = ?"
            self._db.many(sql, removed)
        joins = ((link_of(entry), entry.detail) for entry in detailed if entry.name != "unlink")
        if links := [(*link, detail.flow) for link, detail in joins if link and detail]:
            self._db.many("INSERT INTO links VALUES (?, ?, ?) ON CONFLICT DO NOTHING", links)
        if cuts := [link for entry in detailed if entry.name == "unlink" and (link := link_of(entry))]:
            self._db.many("DELETE FROM links WHERE low = ? AND high = ?", cuts)

    def refusals(self, before: int, limit: int) -> list[int]:
        """The seqs of the latest refusals before that one, newest first."""
        sql = "SELECT seq FROM refusals WHERE seq < ? ORDER BY seq DESC LIMIT ?"
        return [seq for (seq,) in self._db.rows(sql, before, limit)]

    def drop_refusals(self, entries: Iterable[Entry]) -> None:
        self._db.many("DELETE FROM refusals WHERE seq = ?", [(each.seq,) for each in entries if each.name == "refused"])

    def tally(self, changes: Tally) -> None:
        self._db.many(
            "INSERT INTO members VALUES (?, ?, ?, ?, ?) ON CONFLICT (model, id, version, place) "
            "DO UPDATE SET count = members.count + excluded.count",
            [(*parent, place, change) for (parent, place), change in changes.items() if change],
        )

    def members(self, parent: VersionRef) -> dict[str, int]:
        sql = "SELECT place, count FROM members WHERE model = ? AND id = ? AND version = ? AND count > 0"
        return dict(self._db.rows(sql, *parent))

    def sources(self, key: int, limit: int) -> list[VersionRef]:
        sql = "SELECT model, id, version FROM edges WHERE key = ? AND kind = ? ORDER BY model, id, version LIMIT ?"
        return sorted(self._db.rows(sql, key, DERIVED_FROM, limit))  # an index may order long ids by their hash

    def is_provenance(self, version: Version) -> bool:
        """Whether the version is at either end of an edge, or is the younger end of a copy. Save the tables first."""
        sql = (
            "SELECT 1 FROM edges WHERE key = ? "
            "UNION ALL SELECT 1 FROM referrers WHERE model = ? AND id = ? AND version = ? "
            "UNION ALL SELECT 1 FROM links WHERE high = ? AND flow != 0 LIMIT 1"
        )
        return bool(self._db.rows(sql, version.key, *version.ref, version.key))

    def links(self, keys: Sequence[int]) -> list[tuple[int, int]]:
        """The links of a whole life cycle, given all of its keys."""
        return self._db.among("SELECT low, high FROM links WHERE high IN (*)", keys)

    def linked(self, key: int) -> list[int]:
        """The keys of the versions that are linked directly to this one."""
        sql = "SELECT low FROM links WHERE high = ? UNION ALL SELECT high FROM links WHERE low = ?"
        return [other for (other,) in self._db.rows(sql, key, key)]

    def drop_links(self, keys: Iterable[int]) -> None:
        self._db.many("DELETE FROM links WHERE high = ?", [(key,) for key in keys])

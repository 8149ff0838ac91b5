"""What lies one edge or link away from some versions, a bounded page at a time.

A trace is many such questions, so it never keeps a publisher waiting for longer than one page takes.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from activedata.net import facts
from activedata.service.ledger import Ledger
from activedata.store.records import Record, Version, VersionRef
from activedata.store.relations import DERIVED_FROM, PART_OF, PRODUCES

NODES = 500
"""How many versions one question names at most."""
_ROWS = 2_000
_PAGE_BYTES = 2 * 2**20

Way = Literal["source", "product", "container", "derived", "producer", "part", "older", "younger"]
"""An edge of the version's own, an edge that points at it, or a link. Each is one range of one index."""
Cursor = int | VersionRef
"""The far end of an edge or link, as its table names it."""

_OWN = {"source": DERIVED_FROM, "product": PRODUCES, "container": PART_OF}
_INCOMING = {"derived": DERIVED_FROM, "producer": PRODUCES, "part": PART_OF}
_LINKED = {"older": ("high", "low", "-flow"), "younger": ("low", "high", "flow")}
"""The near column, the far one, and what is positive if the content went from near to far."""


class Node(Record):
    ref: VersionRef
    key: int
    """Zero for a version that edges name, and that the store has not seen."""
    linked: bool


class Page(Record):
    near: list[int]
    """For each neighbour, the index of its node."""
    far: list[Version]
    flows: list[int]
    """Along a link: 1 if the neighbour is a copy of its node, -1 if the node is a copy of it."""
    done: int
    """How many of the nodes have been answered in full."""
    after: Cursor | None
    """Where to go on from, within the next."""


class _Strand(NamedTuple):
    near: int
    far: Cursor
    flow: int = 0


def page(ledger: Ledger, nodes: list[Node], way: Way, after: Cursor | None) -> Page:
    """The nodes must be distinct."""
    nodes = nodes[:NODES]
    strands = None if after is not None else _all_at_once(ledger, nodes, way)
    ordered = strands is None
    strands, done = _one_by_one(ledger, nodes, way, after) if strands is None else (strands, len(nodes))
    if not strands:
        return Page([], [], [], done, None)
    versions, room = load(ledger, {strand.far for strand in strands}), _PAGE_BYTES
    near, far, flows = [], [], []
    for index, end, flow in strands:
        if version := versions.get(end):  # a reader that trails the log may not know it yet
            near.append(index)
            far.append(version)
            flows.append(flow)
            room -= len(version.facts) + len(version.id) + 100 * (len(version.tokens) + len(version.parents))
            if room < 0 and ordered:
                return Page(near, far, flows, index, end)
            if room < 0:
                return page(ledger, nodes, way, _start(way))
    return Page(near, far, flows, done, strands[-1].far if done < len(nodes) else None)


def _start(way: Way) -> Cursor:
    return ("", "", 0) if way in _OWN else 0


def _all_at_once(ledger: Ledger, nodes: list[Node], way: Way) -> list[_Strand] | None:
    """In no order, with a few queries. None if they are too many for a page."""
    if way in _INCOMING:
        pairs = ledger.referrers.of_many([node.ref for node in nodes], _INCOMING[way], _ROWS)
        return None if pairs is None else [_Strand(*pair) for pair in pairs]
    if way in _OWN:
        keys = {node.key: index for index, node in enumerate(nodes) if node.key}
        sql = f"SELECT key, model, id, version FROM edges WHERE kind = ? AND key IN (*) LIMIT {_ROWS}"
        strands = [_Strand(keys[row[0]], row[1:]) for row in ledger.db.among(sql, list(keys), _OWN[way])]
    else:
        keys = {node.key: index for index, node in enumerate(nodes) if node.linked}
        near, far, flow = _LINKED[way]
        sql = f"SELECT {near}, {far}, {flow} FROM links WHERE {near} IN (*) LIMIT {_ROWS}"
        strands = [_Strand(keys[key], *rest) for key, *rest in ledger.db.among(sql, list(keys))]
    return strands if len(strands) < _ROWS else None


def _one_by_one(ledger: Ledger, nodes: list[Node], way: Way, after: Cursor | None) -> tuple[list[_Strand], int]:
    """A page's worth, in order, and how many nodes that finishes."""
    strands: list[_Strand] = []
    for index, node in enumerate(nodes):
        start = after if index == 0 and type(after) is type(_start(way)) else _start(way)
        room = _ROWS - len(strands)
        if isinstance(start, tuple):
            sql = (
                "SELECT model, id, version FROM edges WHERE key = ? AND kind = ? AND (model, id, version) > (?, ?, ?) "
                "ORDER BY model, id, version LIMIT ?"
            )
            strands += [_Strand(index, row) for row in ledger.db.rows(sql, node.key, _OWN[way], *start, room)]
        elif way in _INCOMING:
            strands += [_Strand(index, key) for key in ledger.referrers.keys(node.ref, _INCOMING[way], start, room)]
        elif node.linked:
            near, far, flow = _LINKED[way]
            sql = f"SELECT {far}, {flow} FROM links WHERE {near} = ? AND {far} > ? ORDER BY {far} LIMIT ?"
            strands += [_Strand(index, *row) for row in ledger.db.rows(sql, node.key, start, room)]
        if len(strands) == _ROWS:
            return strands, index
    return strands, len(nodes)


def load(ledger: Ledger, ends: set[Cursor]) -> dict[Cursor, Version]:
    """A version that has not been seen gets a stand-in whose key is zero."""
    items = ledger.items
    found: dict[Cursor, Version] = {v.key: v for v in items.by_key(end for end in ends if isinstance(end, int))}
    refs = [end for end in ends if isinstance(end, tuple)]
    items.prefetch(ref[:2] for ref in refs)
    for ref in refs:
        model, id, number = ref
        version = items.newest(model, id)
        if version and version.number != number:
            version = next(iter(items.past(model, id, number, number)), None)
        found[ref] = version or Version(0, model, id, number, (), (), 0, facts.NONE, 0)
    return found

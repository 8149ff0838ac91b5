"""A plan run in this process, on a few records, keeping what went into each key.

It starts no job, so it can be run thousands of times. A record that makes an operator raise is dropped: part of the
input may well give a partial result that the whole never did.
"""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from activedata import InvalidInput
from activedata.dataflow import plan
from activedata.dataflow.plan import Functions, Operator

SUBTRACT = "subtract"
BY_KEY = frozenset({plan.AGGREGATE, plan.GROUP, plan.COGROUP})
"""These give one result for each key."""
_ATOMS = frozenset({type(None), bool, int, float, str, bytes})


class Node(NamedTuple):
    """An operator, less all that belongs to an engine, so that it can be pickled."""

    id: int
    kind: str
    title: str
    inputs: tuple[int, ...]
    functions: Functions
    outer: tuple[bool, ...] = ()
    """For each input of a join or a subtraction, whether its pairs come out when the other has none of their key."""


class Row(NamedTuple):
    record: Any
    origin: Any
    """As in `boxes`."""
    trail: tuple[int, Any] | None = None
    """The last operator that met it by its key, with that key."""


Sides = list[list[Row]]
"""What each of an operator's inputs gave it under one key."""


class Group(list[Any]):
    """The values of one key, in an order that means nothing."""

    @property
    def data(self) -> list[Any]:
        """As Spark's own group has."""
        return list(self)


class Run(NamedTuple):
    rows: dict[int, list[Row]]
    """What came out of each operator."""
    keyed: dict[int, dict[Any, Sides]]


def nodes(last: Operator, functions_of: Callable[[Operator], Functions]) -> list[Node]:
    """Raises `InvalidInput` if the plan has an operator that only its engine can run."""
    found = []
    for each in last.upstream():
        if each.kind == plan.OPAQUE or each.options.get("random"):
            why = "is not instrumented" if each.kind == plan.OPAQUE else "chooses other records from fewer"
            raise InvalidInput(f"A replay would have to cross {each}, which {why}.")
        kind, outer = each.kind, each.options.get("outer", ())
        if kind == plan.REKEY and outer:
            kind = SUBTRACT
        elif kind in plan.AGENTS or kind == plan.REKEY:  # a sniffer that skips is a filter of the debugger's own
            kind = plan.PASS
        functions = functions_of(each) if kind in plan.NARROW or kind == plan.AGGREGATE else ()
        found.append(Node(each.id, kind, str(each), tuple(one.id for one in each.inputs), functions, outer))
    return found


def run(
    nodes: Sequence[Node],
    sources: Mapping[int, Mapping[int, Any]],
    known: Mapping[int, Mapping[Any, Any]] | None = None,
) -> Run:
    """`sources` gives each source's records by position. With `known`, just those results of keys come out."""
    done = Run({}, {})
    for node in nodes:
        inputs = [done.rows[each] for each in node.inputs]
        if node.kind == plan.SOURCE:
            rows = [Row(fresh(record), position) for position, record in sorted(sources.get(node.id, {}).items())]
        elif node.kind == plan.PASS:
            rows = inputs[0] if len(inputs) == 1 else list(itertools.chain(*inputs))
        elif node.kind in plan.NARROW:
            rows = list(_narrow(node, inputs[0]))
        else:
            done.keyed[node.id] = keyed = _by_key(inputs)
            if node.kind not in BY_KEY:
                rows = [row for key, sides in keyed.items() for row in _joined(node, key, sides)]
            else:
                results = _results(node, keyed) if known is None else known.get(node.id, {}).items()
                rows = [Row((key, fresh(value)), (node.id, key), (node.id, key)) for key, value in results]
        done.rows[node.id] = rows
    return done


def fold(node: Node, values: Sequence[Any]) -> Any:
    first, add = node.functions[:2]
    result = first(fresh(values[0]))
    for value in values[1:]:
        result = add(result, fresh(value))
    return result


def fresh(value: Any) -> Any:
    """A copy that a function may change."""
    if type(value) in _ATOMS or (type(value) is tuple and _ATOMS.issuperset(map(type, value))):
        return value
    return copy.deepcopy(value)


def _narrow(node: Node, rows: list[Row]) -> Iterator[Row]:
    kind, [function] = node.kind, node.functions
    for given, origin, trail in rows:
        try:
            record = fresh(given)  # other operators may read it too
            if kind == "filter":
                made = [record] if function(record) else []
            elif kind in ("map", "flat_map"):
                made = [function(record)] if kind == "map" else list(function(record))
            else:
                values = [function(record[1])] if kind == "map_values" else function(record[1])
                made = [(record[0], value) for value in values]
        except Exception:  # noqa: BLE001
            continue
        for each in made:
            yield Row(each, origin, trail)


def _by_key(inputs: list[list[Row]]) -> dict[Any, Sides]:
    keyed: dict[Any, Sides] = {}
    for side, rows in enumerate(inputs):
        for row in rows:
            try:
                key, _ = row.record[0], row.record[1]
                (keyed.get(key) or keyed.setdefault(key, [[] for _ in inputs]))[side].append(row)
            except (TypeError, LookupError):
                continue
    return keyed


def _results(node: Node, keyed: dict[Any, Sides]) -> Iterator[tuple[Any, Any]]:
    for key, sides in keyed.items():
        groups = [Group(row.record[1] for row in rows) for rows in sides]
        if node.kind != plan.AGGREGATE:
            yield key, groups[0] if node.kind == plan.GROUP else tuple(groups)
            continue
        try:
            value = fold(node, groups[0])
        except Exception:  # noqa: BLE001
            continue
        yield key, value


def _joined(node: Node, key: Any, sides: Sides) -> Iterator[Row]:
    (left, right), trail = sides, (node.id, key)
    if node.kind == SUBTRACT:
        yield from () if right else (Row(row.record, row.origin, trail) for row in left)
        return
    nothing = [Row((key, None), None)]
    for a, b in itertools.product(left or nothing * node.outer[1], right or nothing * node.outer[0]):
        yield Row((key, (a.record[1], b.record[1])), (None, a.origin, b.origin), trail)

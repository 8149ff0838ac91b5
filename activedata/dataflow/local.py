"""A plan run in this process, on a few records, keeping what went into each key.

It starts no job, so it can be run thousands of times. A record that makes an operator raise is dropped: part of the
input may well give a partial result that the whole never did.
"""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from activedata import InvalidInput
from activedata.dataflow import plan
from activedata.dataflow.plan import Functions, Operator

SUBTRACT, SORT, LIMIT, WHOLE = "subtract", "sort", "limit", "whole"
BY_KEY = frozenset({plan.AGGREGATE, plan.GROUP, plan.COGROUP})
"""These give one result for each key."""
FAILURES = (Exception, SystemExit)
"""What a user's function may end in, short of an interrupt."""
ATOMS = frozenset({type(None), bool, int, float, str, bytes})


class Uncopyable(TypeError):
    """No function's fault. Its message holds nothing of the record."""


class Node(NamedTuple):
    """An operator, less all that belongs to an engine, so that it can be pickled."""

    id: int
    kind: str
    title: str
    inputs: tuple[int, ...]
    functions: Functions
    outer: tuple[bool, ...] = ()
    """For each input of a join or a subtraction, whether its pairs come out when the other has none of their key."""
    extent: int = 0
    """How many records a limit keeps. Of a sort, 1 if it ascends and -1 if it descends."""


class Row(NamedTuple):
    record: Any
    origin: Any
    """As in `boxes`."""
    trail: tuple[int, Any] | None = None
    """The last operator that met it by its key, with that key."""


Sides = list[list[Row]]
"""What each of an operator's inputs gave it under one key."""
Pairing = Callable[[list[Row], list[Row]], Iterable[tuple[Row, Row]]]
every_pair: Pairing = itertools.product


class Group(list[Any]):
    """The values of one key, in an order that means nothing."""

    @property
    def data(self) -> list[Any]:
        """As Spark's own group has."""
        return list(self)


class Crash(NamedTuple):
    row: Row | None
    """None if the operator was given several at once."""
    error: BaseException


class Run(NamedTuple):
    rows: dict[int, list[Row]]
    """What came out of each operator."""
    keyed: dict[int, dict[Any, Sides]]
    """An operator on whole lists has the one key None."""
    crashes: dict[int, list[Crash]]

    def crashed(self, node: Node, row: Row | None, error: BaseException) -> None:
        self.crashes.setdefault(node.id, []).append(Crash(row, error.with_traceback(None)))


def nodes(last: Operator, functions_of: Callable[[Operator], Functions]) -> list[Node]:
    """With no regard to order: sorts and limits let all through.

    Raises `InvalidInput` if the plan has an operator that only its engine can run.
    """
    found = []
    for each in last.upstream():
        if each.kind == plan.OPAQUE or each.options.get("random"):
            why = "is not instrumented" if each.kind == plan.OPAQUE else "chooses other records from fewer"
            raise InvalidInput(f"A replay would have to cross {each}, which {why}.")
        found.append(_unordered(each, functions_of))
    return found


def exact(operator: Operator, functions_of: Callable[[Operator], Functions]) -> Node | None:
    """One that also sorts, limits and works on whole lists. None if only its engine can run it."""
    node, options = _unordered(operator, functions_of), operator.options
    if "whole" in options:
        return node._replace(kind=WHOLE, functions=(options["whole"],))
    if "ascending" in options:
        key = options.get("sort_key")
        return node._replace(kind=SORT, functions=(key,) if key else (), extent=1 if options["ascending"] else -1)
    if "limit" in options:
        return node._replace(kind=LIMIT, extent=options["limit"])
    return None if operator.kind == plan.OPAQUE or options.get("random") else node


def run(
    nodes: Sequence[Node],
    sources: Mapping[int, Mapping[int, Any]],
    known: Mapping[int, Mapping[Any, Any]] | None = None,
) -> Run:
    """`sources` gives each source's records by position. With `known`, just those results of keys come out."""
    done = Run({}, {}, {})
    for node in nodes:
        if node.kind == plan.SOURCE:
            rows = [Row(fresh(record), position) for position, record in sorted(sources.get(node.id, {}).items())]
        else:
            rows = list(apply(node, done, None if known is None else known.get(node.id, {})))
        done.rows[node.id] = rows
    return done


def apply(
    node: Node, done: Run, known: Mapping[Any, Any] | None = None, pairing: Pairing = every_pair
) -> Iterable[Row]:
    """What it makes of its inputs' rows in that run, to which it adds its keys and its crashes."""
    inputs = [done.rows[each] for each in node.inputs]
    if node.kind == plan.PASS:
        return itertools.chain(*inputs)
    if node.kind == LIMIT:
        return inputs[0][: node.extent]
    if node.kind in plan.NARROW:
        return _narrow(node, inputs[0], done)
    if node.kind in (SORT, WHOLE):
        try:
            return _sorted(node, inputs[0]) if node.kind == SORT else _whole(node, inputs, done)
        except FAILURES as error:
            done.crashed(node, None, error)
            return ()
    done.keyed[node.id] = keyed = _by_key(node, inputs, done)
    if node.kind not in BY_KEY:
        return (row for key, sides in keyed.items() for row in _joined(node, key, sides, pairing))
    results = _results(node, keyed, done) if known is None else known.items()
    return (Row((key, fresh(value)), (node.id, key), (node.id, key)) for key, value in results)


def through(node: Node, given: Any) -> Iterable[Any]:
    """What a narrow operator makes of one record. It raises what the function does."""
    kind, function, record = node.kind, node.functions[0], fresh(given)  # other operators may read it too
    if kind == "filter":
        return (record,) if function(record) else ()
    if kind == "map":
        return (function(record),)
    if kind == "map_values":
        return ((record[0], function(record[1])),)
    return iter(function(record)) if kind == "flat_map" else ((record[0], value) for value in function(record[1]))


def fold(node: Node, values: Sequence[Any]) -> Any:
    first, add = node.functions[:2]
    result = first(fresh(values[0]))
    for value in values[1:]:
        result = add(result, fresh(value))
    return result


def fresh(value: Any) -> Any:
    """A copy that a function may change."""
    kind = type(value)
    if kind in ATOMS:
        return value
    if kind is tuple:
        return value if ATOMS.issuperset(map(type, value)) else tuple(map(fresh, value))
    if kind is Group:
        return Group(map(fresh, value))
    if (kind is list or kind is dict) and ATOMS.issuperset(map(type, value.values() if kind is dict else value)):
        return value.copy()
    try:
        return copy.deepcopy(value)
    except TypeError as error:
        raise Uncopyable(f"a record is or holds a {kind.__name__} that cannot be copied.") from error


def _unordered(operator: Operator, functions_of: Callable[[Operator], Functions]) -> Node:
    kind, outer = operator.kind, operator.options.get("outer", ())
    if kind == plan.REKEY and outer:
        kind = SUBTRACT
    elif kind in plan.AGENTS or kind == plan.REKEY:  # a sniffer that skips is a filter of the debugger's own
        kind = plan.PASS
    functions = functions_of(operator) if kind in plan.NARROW or kind == plan.AGGREGATE else ()
    return Node(operator.id, kind, str(operator), tuple(each.id for each in operator.inputs), functions, outer)


def _narrow(node: Node, rows: list[Row], done: Run) -> Iterator[Row]:
    for row in rows:
        try:
            made = list(through(node, row.record))
        except FAILURES as error:
            done.crashed(node, row, error)
            continue
        for each in made:
            yield Row(each, row.origin, row.trail)


def _sorted(node: Node, rows: list[Row]) -> list[Row]:
    key: Callable[[Any], Any] = node.functions[0] if node.functions else lambda own: own
    return sorted(rows, key=lambda row: key(fresh(row.record[0])), reverse=node.extent < 0)


def _whole(node: Node, inputs: Sides, done: Run) -> list[Row]:
    done.keyed[node.id], origin = {None: inputs}, (node.id, None)
    return [Row(each, origin) for each in node.functions[0](*([fresh(row.record) for row in rows] for rows in inputs))]


def _by_key(node: Node, inputs: Sides, done: Run) -> dict[Any, Sides]:
    keyed: dict[Any, Sides] = {}
    for side, rows in enumerate(inputs):
        for row in rows:
            try:
                key, _ = row.record[0], row.record[1]
                (keyed.get(key) or keyed.setdefault(key, [[] for _ in inputs]))[side].append(row)
            except (TypeError, LookupError) as error:
                done.crashed(node, row, error)
    return keyed


def _results(node: Node, keyed: dict[Any, Sides], done: Run) -> Iterator[tuple[Any, Any]]:
    for key, sides in keyed.items():
        groups = [Group(row.record[1] for row in rows) for rows in sides]
        if node.kind != plan.AGGREGATE:
            yield key, groups[0] if node.kind == plan.GROUP else tuple(groups)
            continue
        try:
            value = fold(node, groups[0])
        except FAILURES as error:
            done.crashed(node, None, error)
            continue
        yield key, value


def _joined(node: Node, key: Any, sides: Sides, pairing: Pairing) -> Iterator[Row]:
    (left, right), trail = sides, (node.id, key)
    if node.kind == SUBTRACT:
        yield from () if right else (Row(row.record, row.origin, trail) for row in left)
    elif (left or node.outer[1]) and (right or node.outer[0]):
        nothing = [Row((key, None), None)]
        for a, b in pairing(left or nothing, right or nothing):
            yield Row((key, (a.record[1], b.record[1])), (None, a.origin, b.origin), trail)

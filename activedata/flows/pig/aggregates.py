"""COUNT, SUM, AVG, MIN and MAX: of a bag, or record by record, so that a group never has to be held.

Both ways give the same result in any order, since a sum of doubles is exact until it is rounded at the end.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from activedata.dataflow.rows import Rows
from activedata.flows.pig import schemas, values
from activedata.flows.pig.code import Term, steps_of, tuple_of
from activedata.flows.pig.expressions import Scope
from activedata.flows.pig.grammar import Node
from activedata.flows.pig.schemas import (
    DOUBLE,
    FLOAT,
    LONG,
    NUMBERS,
    TEXT,
    UNTYPED,
    WHOLE,
    Field,
    Mistake,
    Schema,
    Type,
)

NAMES = "COUNT", "COUNT_STAR", "SUM", "AVG", "MIN", "MAX"
_MOST_TERMS = 128


def of_bag(scope: Scope, name: str, bag: Term) -> Term:
    if bag.type.kind != "bag" and bag.type not in UNTYPED:
        raise Mistake(f"{name} takes a bag, and {bag.name or 'this'} is {bag.type.noun}. GROUP the relation first.")
    code, bag = scope.code, scope.expect(bag, Type("bag"), name)
    if name.startswith("COUNT"):
        counted = bag.value if name == "COUNT_STAR" else f"[1 for t in {bag.value} if t and t[0] is not None]"
        return code.strict(f"len({counted})", LONG, bag)
    if len(fields := bag.type.fields or (Field(None, schemas.ANY),)) > 1:
        raise Mistake(f"{name} takes a bag of one field, as in {name}({bag.name or 'A'}.{fields[-1].name or '$1'}).")
    takes, gives = _types(name, fields[0])
    bag = code.cast(bag, Type("bag", (Field(fields[0].name, takes),)))
    found = code.let(f"[t[0] for t in {bag.value} or () if t[0] is not None]", schemas.ANY, bag)
    total = f"{'sum' if takes in WHOLE else code.constant(math.fsum)}({found.value})"
    results = {"SUM": total, "AVG": f"{total} / len({found.value}) + 0.0"}
    results |= {"MIN": f"min({found.value})", "MAX": f"max({found.value})"}
    made = code.let(f"{results[name]} if {found.value} else None", gives, found)
    return code.bounded(made) if name == "SUM" else made


def _types(name: str, field: Field) -> tuple[Type, Type]:
    """What the values are cast to, and the result."""
    takes = DOUBLE if field.type in UNTYPED else field.type
    if name in ("MIN", "MAX") and takes in (*NUMBERS, TEXT):
        return takes, takes
    if takes not in NUMBERS:
        raise Mistake(f"{name} takes numbers, and {field.name or 'this'} is {takes.noun}.")
    return DOUBLE if takes == FLOAT else takes, LONG if name == "SUM" and takes in WHOLE else DOUBLE


class _Part(NamedTuple):
    """Of a key's running result. In the templates `{s}` is that part, and `{x}` a value or another such part."""

    empty: str
    add: str
    merge: str


_LEAST = "if {x} is not None and ({s} is None or {x} < {s}): {s} = {x}"
_MOST = _LEAST.replace("<", ">")
_COMPACT = f"\n if len({{s}}) > {_MOST_TERMS}: {{compact}}({{s}})"
_PARTS = {
    "rows": _Part("0", "{s} += 1", "{s} += {x}"),
    "count": _Part("0", "if {x} is not None: {s} += 1", "{s} += {x}"),
    "whole": _Part("0", "if {x}: {s} += {x}", "{s} += {x}"),
    "terms": _Part("[]", "if {x}:\n {s}.append({x})" + _COMPACT, "if {x}:\n {s} += {x}" + _COMPACT),
    "MIN": _Part("None", _LEAST, _LEAST),
    "MAX": _Part("None", _MOST, _MOST),
}


class WantsBag(Exception):
    """The statement does more with a group than to aggregate it."""


class Folding(Scope):
    """The scope of a FOREACH after a GROUP of one relation, where a record is a key with its running result."""

    def __init__(self, scope: Scope, aggregate: Callable[[str], str | None]) -> None:
        super().__init__(scope.schema, self._folded, scope.relations)
        self._plain, self._aggregate = scope.call, aggregate
        self._members: Schema = schemas.field_at(scope.schema, 1).type.fields
        self._columns: dict[tuple[int, Type], int] = {}
        self._parts: dict[tuple[str, int], int] = {}

    def field(self, index: int) -> Term:
        if index:
            raise WantsBag
        return super().field(index)

    def fold(self, pairs: Rows[Any]) -> Rows[Any]:
        """`pairs` are each record with its key."""
        member = Scope(self._members, self._plain, row="x")
        columns = [member.code.cast(member.field(index), type) for index, type in self._columns]
        code, add, merge = member.code, [*steps_of(columns)], list[str]()
        if code.is_fallible:  # what does not fit is reported before the shuffle, where its line is known
            row = f"(k, {tuple_of(each.value for each in columns)})"
            pairs, add = code.map(pairs, ("k, x = r", *add), row, quiet=True), []
        compact = code.constant(values.compact)
        for (kind, column), slot in self._parts.items():
            part, own = _PARTS[kind], f"s[{slot}]"
            value = "None" if kind == "rows" else f"x[{column}]" if code.is_fallible else columns[column].value
            add += part.add.format(s=own, x=value, compact=compact).split("\n")
            merge += part.merge.format(s=own, x=f"x[{slot}]", compact=compact).split("\n")
        empty = f"s = [{', '.join(_PARTS[kind].empty for kind, _ in self._parts)}]"
        first = code.function([empty, *add], "s", "x")
        return pairs.aggregate(first, code.function(add, "s", "s, x"), code.function(merge, "s", "s, x"))

    def _folded(self, scope: Scope, written: str, nodes: list[Node]) -> Term:
        name = self._aggregate(written)
        if scope is not self or name is None or len(nodes) != 1 or (index := self._column(name, nodes[0])) is None:
            return self._plain(scope, written, nodes)
        if name == "COUNT_STAR":
            return Term(self._part("rows", 0), LONG)
        field = schemas.field_at(self._members, index)
        takes, gives = (field.type, LONG) if name == "COUNT" else _types(name, field)
        column = self._columns.setdefault((index, takes), len(self._columns))
        if name in ("COUNT", "MIN", "MAX"):
            return Term(self._part("count" if name == "COUNT" else name, column), gives)
        count, total = self._part("count", column), self._part("whole" if takes in WHOLE else "terms", column)
        total = total if takes in WHOLE else f"{self.code.constant(math.fsum)}({total})"
        made = self.code.let(f"{total}{f' / {count} + 0.0' * (name == 'AVG')} if {count} else None", gives)
        return self.code.bounded(made)

    def _part(self, kind: str, column: int) -> str:
        return f"r[1][{self._parts.setdefault((kind, column), len(self._parts))}]"

    def _column(self, name: str, node: Node) -> int | None:
        """The field that an aggregate takes from each member, if its argument is the group or one field of it."""
        whole, *projected = node.children if node.data == "projection" else [node]
        if whole.data != "reference" or len(projected) > 1 or (bag := whole.children[0]) in self.named:
            return None
        if bag != "$1" and schemas.matches(self.schema, bag) != [1]:
            return None
        if projected:
            return schemas.position(self._members, str(projected[0].children[0]))
        return 0 if name.startswith("COUNT") or len(self._members or ()) == 1 else None

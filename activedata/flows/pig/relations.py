"""The relational operators, each as operators of the plan."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

from activedata.dataflow.rows import Rows
from activedata.errors import quote
from activedata.flows.pig import schemas, values
from activedata.flows.pig.aggregates import Folding, WantsBag
from activedata.flows.pig.calls import Library
from activedata.flows.pig.code import Code, Term, steps_of, tuple_of
from activedata.flows.pig.expressions import REST, Scope
from activedata.flows.pig.generating import generate
from activedata.flows.pig.grammar import Node
from activedata.flows.pig.schemas import BOOLEAN, TEXT, WHOLE, Field, Mistake, Schema, Type
from activedata.flows.pig.source import unquoted

_STRATEGIES = "replicated", "repl", "skewed", "merge", "merge-sparse", "hash", "bloom", "collected", "regular"
"""They say how to run a shuffle, and change no result."""
_MOST_JOINED = 32
_OUTER = {"left": (True, False), "right": (False, True), "full": (True, True)}


class Relation(NamedTuple):
    rows: Rows[Any]
    schema: Schema
    alias: str | None = None
    members: Rows[Any] | None = None
    """If it is the groups of one relation: each record of that one, with its key."""


class _Keyed(NamedTuple):
    sides: list[Relation]
    pairs: list[Rows[Any]]
    """Each side's records, with their keys."""
    key: Type
    omitted: list[int | None]
    """The field that each side's records have left to their keys."""


class Operators:
    """Each public method takes the parts of its statement. `relation` gives the one that a part names."""

    def __init__(self, library: Library, aliases: Container[str], relation: Callable[[Any], Relation]) -> None:
        self._library, self._aliases, self._relation = library, aliases, relation

    def filter(self, source: Any, condition: Node) -> Relation:
        scope = self._scope(given := self._relation(source))
        return Relation(scope.code.filter(given.rows, scope.condition(condition)), given.schema)

    def otherwise(self, source: Any, conditions: Sequence[Node], with_nulls: bool) -> Relation:
        scope = self._scope(given := self._relation(source))
        taken = scope.decided(True, [*map(scope.condition, conditions)])
        left = scope.code.let(f"not {taken.value}" if with_nulls else f"{taken.value} is False", BOOLEAN, taken)
        return Relation(scope.code.filter(given.rows, left), given.schema)

    def foreach(self, source: Any, *nodes: Node) -> Relation:
        scope, rows = self._scope(given := self._relation(source)), given.rows
        made = generate(scope, nodes)
        if given.members is not None:
            try:
                folded = generate(folding := Folding(scope, self._library.aggregate), nodes)
                scope, made, rows = folding, folded, folding.fold(given.members.at(rows.name, rows.site))
            except WantsBag:
                pass
        apply = scope.code.flat_map if made.is_many else scope.code.map
        return Relation(apply(rows, made.steps, made.result), made.schema)

    def group(self, *parts: Any) -> Relation:
        *items, strategy = parts
        sides, pairs, key, _ = self._keyed(items, strategy)
        schema = (Field("group", key), *(Field(each.alias, Type("bag", each.schema)) for each in sides))
        code = Code()
        bags = [code.constant(values.bag if Type("tuple", e.schema).is_flat else values.mixed_bag) for e in sides]
        if len(sides) == 1:
            return Relation(
                code.map(pairs[0].group(), (), f"(r[0], {bags[0]}(r[1]))", quiet=True), schema, None, *pairs
            )
        own = "r[0][2] if type(r[0]) is tuple and None in r[0] else r[0]"
        row = tuple_of([own, *(f"{bag}(r[1][{index}])" for index, bag in enumerate(bags))])
        rows = code.map(pairs[0].cogroup(*pairs[1:]), (), row, quiet=True)
        if inner := [index for index, each in enumerate(items, 1) if (each.children[2] or "").lower() == "inner"]:
            rows = rows.filter(code.function((), " and ".join(f"len(r[{index}])" for index in inner)))
        return Relation(rows, schema)

    def join(self, *parts: Any) -> Relation:
        *items, strategy = parts
        if any(word for each in items[1:] for word in each.children[2:]):
            raise Mistake("LEFT, RIGHT or FULL follows the key of the first relation.")
        side, word = items[0].children[2:]
        if word and not side:
            raise Mistake("Say which OUTER join: LEFT, RIGHT or FULL.")
        if len(items) > _MOST_JOINED:
            raise Mistake(f"One JOIN takes at most {_MOST_JOINED} relations.")
        if side and len(items) > 2:
            raise Mistake("An outer join takes two relations. Join the others in another statement.")
        sides, pairs, _, omitted = self._keyed(items, strategy, is_lean=not side)
        outer, code = _OUTER[side.lower()] if side else (False, False), Code()
        rows, row = functools.reduce(lambda left, right: left.join(right, outer), pairs), list[str]()
        for index, (relation, key) in enumerate(zip(sides, omitted, strict=True)):
            own = "r[1]" + "[0]" * (len(sides) - 1 - index) + "[1]" * bool(index)
            width = len(relation.schema or ())
            if key is not None:
                rest = [own] if width == 2 else [f"{own}[{each}]" for each in range(width - 1)]
                row += [*rest[:key], "r[0]", *rest[key:]]
            elif not (side and outer[1 - index]):
                row.append(f"*{own}")
            elif width:
                row.append(f"*({own} or {code.constant((None,) * width)})")
            else:
                raise Mistake(f"An outer join fills {relation.alias} with nulls, so that needs a schema.")
        rows = code.map(rows, (), tuple_of(row), quiet=True)
        if any(each.schema is None for each in sides):
            return Relation(rows, None)
        return Relation(rows, tuple(field for e in sides for field in schemas.prefixed(e.alias, e.schema or ())))

    def distinct(self, source: Any) -> Relation:
        given = self._relation(source)
        if Type("tuple", given.schema).is_flat:
            return Relation(given.rows.distinct(), given.schema)
        kept = given.rows.map(_ranked, quiet=True).aggregate(tuple, _least, _least, distinct=True)
        return Relation(kept.map(operator.itemgetter(1), quiet=True), given.schema)

    def union(self, by_name: str | None, *sources: Any) -> Relation:
        sides = [*map(self._relation, sources)]
        if by_name:
            columns = _columns_by_name(sides)
        elif len(widths := {len(each.schema or ()) for each in sides}) == 1 and (width := widths.pop()):
            columns = [[index] * len(sides) for index in range(width)]
        else:
            return Relation(sides[0].rows.union(*(each.rows for each in sides[1:])), None)
        schema = []
        for column in columns:
            found = [schemas.field_at(e.schema, at) for e, at in zip(sides, column, strict=True) if at is not None]
            name = min((each.name or "" for each in found), key=len) if by_name else found[0].name
            try:
                schema.append(Field(name, schemas.common(*(each.type for each in found))))
            except Mistake as mistake:
                raise Mistake(f"The relations differ in {name or f'${len(schema)}'}. {mistake}") from None
        rows = [self._reshaped(each, [column[n] for column in columns], schema) for n, each in enumerate(sides)]
        return Relation(rows[0].union(*rows[1:]), tuple(schema))

    def order(self, source: Any, *keys: Node) -> Relation:
        scope = self._scope(given := self._relation(source))
        key, reverse = scope.sort_key(keys)
        return Relation(given.rows.sort(scope.code.function(key.steps, key.value), reverse), given.schema)

    def limit(self, source: Any, count: Node) -> Relation:
        scope = self._scope(given := self._relation(source))
        term = scope.term(count)
        if term.type not in WHOLE or scope.code.literals.get(term.value, -1) < 0:
            raise Mistake("LIMIT takes a whole number, such as 10. An expression is not supported.")
        return Relation(given.rows.limit(min(scope.code.literals[term.value], 2**31 - 1)), given.schema)

    def _scope(self, relation: Relation) -> Scope:
        return Scope(relation.schema, self._library.call, self._aliases, alias=relation.alias)

    def _keyed(self, items: Sequence[Node], strategy: str | None, is_lean: bool = False) -> _Keyed:
        """If `is_lean`, a field that is the key is not shuffled twice, and one field that is left travels bare.

        Among several relations, a key that is or holds a null becomes `(None, side, key)`, which matches none of
        another side. No other key can look like that, since it would hold a null.
        """
        if strategy and unquoted(strategy).lower() not in _STRATEGIES:
            raise Mistake(f"USING {quote(unquoted(strategy))} is not supported. Leave it out.")
        sides = [self._relation(each.children[0]) for each in items]
        if len({each.alias for each in sides if each.alias}) < sum(bool(each.alias) for each in sides):
            raise Mistake("A relation is named twice, so its fields could not be told apart. Write B = A; and use B.")
        scopes = [*map(self._scope, sides)]
        keys = [_key(scope, item.children[1]) for scope, item in zip(scopes, items, strict=True)]
        if len({len(each) for each in keys}) > 1:
            raise Mistake("The keys have different numbers of fields.")
        types = [schemas.common(*(each.field.type for each in column)) for column in zip(*keys, strict=True)]
        pairs, made, omitted = [], [], list[int | None]()
        for side, (relation, scope, terms) in enumerate(zip(sides, scopes, keys, strict=True)):
            code, terms = scope.code, [*map(scope.code.cast, terms, types)]
            if len(sides) > 1:
                terms = [*map(functools.partial(_comparable, code), terms)]
            made.append(key := terms[0] if len(terms) == 1 else scope.packed(terms))
            if not key.type.is_flat:
                key = code.let(f"{code.constant(values.hashable)}({key.value})", key.type, key)
            value = key.value
            if len(sides) > 1:
                may_nest = key.type.kind in ("tuple", "any")
                is_null = f"{value} is None" + f" or type({value}) is tuple and None in {value}" * may_nest
                value = f"(None, {side}, {value}) if {is_null} else {value}"
            fields = [scope.field(index).value for index in range(len(relation.schema or ()))]
            omitted.append(fields.index(key.value) if is_lean and key.value in fields else None)
            rest = [each for each in fields if each != key.value]
            record = "r" if omitted[-1] is None else rest[0] if len(rest) == 1 else tuple_of(rest)
            pairs.append(code.map(relation.rows, key.steps, f"({value}, {record})", quiet=True))
        return _Keyed(sides, pairs, made[0].type, omitted)

    def _reshaped(self, relation: Relation, indexes: Sequence[int | None], schema: Sequence[Field]) -> Rows[Any]:
        scope = self._scope(relation)
        terms = [
            Term("null", field.type) if index is None else scope.code.cast(scope.field(index), field.type)
            for index, field in zip(indexes, schema, strict=True)
        ]
        if not steps_of(terms) and list(indexes) == [*range(len(schema))]:
            return relation.rows
        return scope.code.map(relation.rows, steps_of(terms), tuple_of(each.value for each in terms), quiet=True)


def _key(scope: Scope, node: Node | str) -> list[Term]:
    if isinstance(node, str):
        return [Term(scope.code.constant("all"), TEXT)]
    terms = scope.terms(node.children if node.data == "tuple" else [node])
    if wrong := next((each for each in terms if each.type.kind in ("bag", "map")), None):
        raise Mistake(f"{wrong.name or 'This'} is {wrong.type.noun}, which cannot be a key.")
    return [scope.packed(terms)] if any(each.type == REST for each in terms) else terms


def _comparable(code: Code, key: Term) -> Term:
    if key.type != schemas.ANY:
        return key
    return code.let(f"{code.constant(values.as_text)}({key.value})", key.type, key)._replace(name=key.name)


def _columns_by_name(sides: Sequence[Relation]) -> list[list[int | None]]:
    """For each field of the union, where each relation has it. `A::x` goes with `x` if that leaves no doubt."""
    columns: dict[str, list[int | None]] = {}
    for side, relation in enumerate(sides):
        names = [each.name or "" for each in relation.schema or ()]
        if not names or not all(names) or len(set(names)) < len(names):
            raise Mistake(f"UNION ONSCHEMA needs each field of {relation.alias} to have a name of its own.")
        for index, name in enumerate(names):
            free = [each for each, column in columns.items() if column[side] is None and each not in names]
            alike = [each for each in free if each.endswith(f"::{name}") or name.endswith(f"::{each}")]
            if name not in columns and len(alike) > 1:
                raise Mistake(f"{quote(name)} may go with {' or '.join(alike)}. Rename one of them.")
            columns.setdefault(alike[0] if alike and name not in columns else name, [None] * len(sides))[side] = index
    return [*columns.values()]


def _ranked(row: values.Row) -> tuple[values.Row, values.Row]:
    return values.rank(row), row


def _least(a: values.Row, b: values.Row) -> values.Row:
    return min(a, b, key=repr)

"""FOREACH: the statements of its block, and what GENERATE makes of a record."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import NamedTuple

from activedata.flows.pig import schemas, values
from activedata.flows.pig.code import Steps, Term, indented, tuple_of
from activedata.flows.pig.expressions import REST, Scope
from activedata.flows.pig.grammar import Node, field_of, line_of
from activedata.flows.pig.schemas import ANY, LONG, TEXT, Field, Mistake, Schema, Type

_MOST_LOOPS = 16
_ON_BAGS = "filter", "distinct", "order", "limit", "foreach"


class Generated(NamedTuple):
    steps: Steps
    result: str
    is_many: bool
    """Whether the result is a list of records, and not one."""
    schema: Schema


class _Item(NamedTuple):
    steps: Steps
    part: str
    """Of the expression for a record."""
    fields: Schema
    loop: str = ""


def generate(scope: Scope, nodes: Sequence[Node]) -> Generated:
    """`nodes` end with the GENERATE."""
    steps, items = list[str](), list[_Item]()
    for node in [*nodes[:-1], *nodes[-1].children]:
        try:
            if node.data == "item":
                items += _items(scope, *node.children)
            else:
                name, value = node.children
                term = _on_bag(scope, value) if value.data in _ON_BAGS else scope.term(value)
                if value.data == "projection" and term.type.kind == "bag":
                    term = scope.code.let(f"{term.value} or []", term.type, term)
                steps += term.steps
                scope.named[str(name)] = term._replace(steps=(), name=str(name))
        except Mistake as mistake:
            mistake.line = mistake.line or line_of(node)
            raise
    if len(loops := [each.loop for each in items if each.loop]) > _MOST_LOOPS:
        raise Mistake(f"One GENERATE can flatten at most {_MOST_LOOPS} bags.")
    steps += [step for each in items for step in each.steps]
    row, is_known = tuple_of(each.part for each in items), all(each.fields is not None for each in items)
    schema = tuple(field for each in items for field in each.fields or ()) if is_known else None
    return Generated(tuple(steps), f"[{row} {' '.join(loops)}]" if loops else row, bool(loops), schema)


def _items(scope: Scope, node: Node, written: Node | None) -> list[_Item]:
    is_flattened = node.data == "flatten"
    terms = scope.terms(node.children if is_flattened else [node])
    declared = field_of(written, ANY) if written else None
    is_list = declared is not None and declared.name is None and declared.type.kind == "tuple"
    if declared and (len(terms) > 1 or terms[0].type == REST):
        terms, is_flattened = [scope.packed(terms)], True
    if not declared:
        return [_flattened(scope, each, None) if is_flattened else _plain(each) for each in terms]
    [term] = terms
    if is_flattened:
        return [_flattened(scope, term, declared.type.fields if is_list else (declared,))]
    if is_list and len(declared.type.fields or ()) == 1 and term.type.kind != "tuple":
        [declared] = declared.type.fields or ()
    made = scope.code.cast(term, schemas.refined(term.field.type, declared.type))
    return [_plain(made._replace(name=declared.name or term.name))]


def _plain(term: Term) -> _Item:
    if term.type == REST:
        return _Item(term.steps, f"*{term.value}", None)
    return _Item(term.steps, term.value, (term.field,))


def _flattened(scope: Scope, term: Term, declared: Schema) -> _Item:
    """An empty bag gives no record. A null gives one, with a null for each field."""
    code, prefix = scope.code, term.name
    if term.type == ANY:
        term = code.let(f"{code.constant(values.spread)}({term.value})", Type("bag"), term)
    elif term.type.kind == "map":
        entries = Type("bag", (Field("key", TEXT), Field("value", term.type.values or ANY)))
        term = code.strict(f"list({term.value}.items())", entries, term)
    elif not term.type.is_complex:
        term, prefix = scope.packed([term]), None
    elif term.type == schemas.EMPTY:
        term = term._replace(type=Type("bag"))
    if term.type.fields is not None:
        term = term._replace(type=Type(term.type.kind, schemas.prefixed(prefix, term.type.fields)))
    if declared is not None:
        term = code.cast(term, schemas.refined(term.type, Type(term.type.kind, declared)))
    nulls = code.constant((None,) * len(term.type.fields or [None]))
    if term.type.kind == "tuple":
        return _Item(term.steps, f"*({nulls} if {term.value} is None else {term.value})", term.type.fields)
    row = code.variable()
    loop = f"for {row} in ([{nulls}] if {term.value} is None else {term.value})"
    return _Item(term.steps, f"*{row}", term.type.fields, loop)


def _on_bag(scope: Scope, node: Node) -> Term:
    """A null counts as an empty bag."""
    operand, *rest = node.children
    bag = scope.expect(scope.term(operand), Type("bag"), f"What a nested {node.data.upper()} takes")
    code, inner, type = scope.code, scope.inside(bag), bag.type
    if node.data == "distinct":
        return code.let(f"{code.constant(values.unique)}({bag.value} or ())", type, bag)
    if node.data == "limit":
        count = scope.expect(scope.term(rest[0]), LONG, "A limit")
        return code.let(f"({bag.value} or [])[:{count.value}]", type, bag)
    made, after = code.variable(), list[str]()
    if node.data == "filter":
        test = inner.condition(rest[0])
        body = [*test.steps, f"if {test.value}: {made}.append({inner.row})"]
    elif node.data == "order":
        key, reverse = inner.sort_key(rest)
        body = [*key.steps, f"{made}.append(({key.value}, {inner.row}))"]
        ordered = f"sorted({made}, key={code.constant(operator.itemgetter(0))}, reverse={reverse})"
        after = [f"{made} = [t[1] for t in {ordered}]"]
    else:
        each = generate(inner, rest)
        body = [*each.steps, f"{made}.{'extend' if each.is_many else 'append'}({each.result})"]
        type = Type("bag", each.schema)
    loop = [f"{made} = []", f"for {inner.row} in {bag.value} or ():", *indented(body), *after]
    return Term(made, type, (*bag.steps, *loop))

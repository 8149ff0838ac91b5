"""From the text of a query to its checked form. Only its types are left to be checked, against a store's models."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

import attrs

from activedata import limits
from activedata.errors import InvalidQuery, quote, suggest
from activedata.net.iql import grammar
from activedata.net.iql.query import (
    CERTAIN,
    Attribute,
    Block,
    Comparison,
    Condition,
    Constant,
    Either,
    Ordering,
    Presence,
    Query,
    Relation,
    Spot,
    Term,
    Type,
    Variable,
)
from activedata.net.iql.values import Among, Holding, Like, Probe
from activedata.net.text import check_text

Node = Any
"""A tree or a token of lark's, whose shape the grammar gives."""

_STAR = ("model", "id", "version_number", "facts")
_SPELLINGS = {"==": "=", "<>": "!="}
_OPPOSITES = {"=": "!=", "!=": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}


def parse(text: str, parameters: Mapping[str, Any]) -> Query:
    """Raises `InvalidQuery`, with the place and the cause."""
    text = check_text(text, "A query", limits.QUERY_LENGTH)
    return _Reader(text, parameters).query(*grammar.tree(text).children)


class _Reader:
    def __init__(self, text: str, parameters: Mapping[str, Any]) -> None:
        self._text, self._parameters = text, parameters
        self._scope: ChainMap[str, Variable] = ChainMap()
        self._joins = self._attributes = 0

    def query(self, columns: Node, block: Node, order: Node, limit: Node) -> Query:
        query = Query(self._block(block, False, 0), {}, (), (), limit and self._count(limit.children[0], "A limit", 0))
        named, distinct = self._columns(columns, query.block, query.graded)
        orderings = [self._ordering(each, named, distinct, query.graded) for each in (order.children if order else [])]
        distinct += [each.attribute for each in orderings if each.attribute]
        return attrs.evolve(query, columns=named, distinct=tuple(dict.fromkeys(distinct)), order=tuple(orderings))

    def _block(self, node: Node, negated: bool, depth: int) -> Block:
        """It leaves its variables in scope."""
        declarations, where = node.children
        self._scope = self._scope.new_child()
        for declaration in declarations.children:
            *names, name = declaration.children
            if name in self._scope:
                raise self._fault(name, f"There is a variable {quote(str(name))} already.")
            self._join(name)
            types = tuple(Type(each.strip("`"), each[0] == "`", self._spot(each)) for each in names)
            self._scope[str(name)] = Variable(str(name), types, declaration.data == "intersection")
        conditions = self._conditions(where, False, depth) if where else []
        return Block(tuple(self._scope.maps[0].values()), tuple(conditions), negated)

    def _columns(self, node: Node, block: Block, graded: bool) -> tuple[dict[str, Attribute], list[Attribute]]:
        columns: dict[str, Attribute] = {}
        distinct = []
        for column in node.children:
            first = column.children[0]
            if column.data == "named":
                distinct.append(attribute := self._attribute(first))
                name = column.children[1] or ".".join([attribute.variable.name, *attribute.path])
                more = {str(name): attribute}
            else:
                variables = block.variables if column.data == "everything" else (self._variable(first),)
                distinct += [Attribute(variable, ()) for variable in variables]
                more = {f"{each.name}.{name}": Attribute(each, (name,)) for each in variables for name in _STAR}
            for name, attribute in more.items():
                if columns.setdefault(name, attribute) != attribute or (graded and name == CERTAIN):
                    raise self._fault(column, f"There is a column {quote(name)} already. Name this one with `as`.")
        return columns, distinct

    def _ordering(
        self, ordering: Node, columns: dict[str, Attribute], distinct: list[Attribute], graded: bool
    ) -> Ordering:
        node, direction = ordering.children
        name, descending = ".".join(node.children), direction is not None and direction.type == "DESC"
        if graded and name == CERTAIN:
            return Ordering(None, descending)
        attribute = columns.get(name) or self._attribute(node)
        if attribute not in distinct and Attribute(attribute.variable, ()) not in distinct:
            raise self._fault(node, f"Rows are distinct, so select {name} to order by it.")
        return Ordering(attribute, descending)

    def _conditions(self, node: Node, negated: bool, depth: int) -> list[Condition]:
        """Those that are all met just when this one is, or when its opposite is."""
        while node.data == "negation":
            node, negated = node.children[1], not negated
        if node.data not in ("any", "all", "exists"):
            return [self._test(node.data, node.children, negated)]
        if depth == limits.QUERY_DEPTH:
            keyword = node.children[node.data != "exists"]
            raise self._fault(keyword, f"Conditions are nested more than {limits.QUERY_DEPTH} deep.")
        if node.data == "exists":
            _, columns, inner = node.children
            block = self._block(inner, negated, depth + 1)
            if columns.data == "columns":
                self._columns(columns, block, False)
            self._scope = self._scope.parents
            return [block]
        parts = [self._conditions(part, negated, depth + 1) for part in node.children[::2]]
        if (node.data == "all") != negated:
            return [condition for part in parts for condition in part]
        return [Either(tuple(map(tuple, parts)))]

    def _test(self, kind: str, parts: list[Node], negated: bool) -> Condition:
        first, last = parts[0], parts[-1]
        match kind:
            case "relation" | "influence":
                self._join(parts[1])
                bound = parts[2] if kind == "influence" else None
                limit = bound and self._count(bound, "The length of a chain", 1)
                return Relation(self._element(first), parts[1].type.lower(), self._element(last), limit, negated)
            case "comparison":
                operator = _SPELLINGS.get(parts[1], str(parts[1]))
                left, right = self._term(first), self._term(last)
                if isinstance(left, Constant) and isinstance(right, Constant):
                    raise self._fault(first, "Both sides are values. One must be an attribute, such as x.id.")
                for node, term, other in ((first, left, right), (last, right, left)):
                    if isinstance(term, Attribute) and not term.path and (isinstance(other, Constant) or other.path):
                        raise self._no_attribute(node)
                return Comparison(left, _OPPOSITES[operator] if negated else operator, right)
            case "absence":
                return Presence(self._field(first), negated == (parts[1] is not None))
            case "flag":
                return Comparison(self._field(first), "=", Constant(not negated))
        subject, probe = self._probe(kind, first, last)
        return Comparison(attrs.evolve(self._field(subject), probe=probe), "=", Constant(negated == bool(parts[1])))

    def _probe(self, kind: str, first: Node, last: Node) -> tuple[Node, Probe]:
        if kind == "like":
            if not isinstance(pattern := self._value(last), str):
                raise self._fault(last, f"A pattern must be a string, not {quote(pattern)}.")
            return first, Like(pattern)
        if last.data == "attribute":
            if first.data == "attribute":
                raise self._fault(first, "One side of `in` must be a value, as in 'bad' in x.tags.")
            return last, Holding(self._value(first))
        choices = [self._value(each) for each in last.children] if last.data == "list" else self._value(last)
        if not isinstance(choices, list):
            raise self._fault(last, f"Expected a list, such as ('a', 'b'), not {quote(choices)}.")
        return first, Among(tuple(choices))

    def _term(self, node: Node) -> Term:
        return self._attribute(node) if node.data == "attribute" else Constant(self._value(node))

    def _field(self, node: Node) -> Attribute:
        if node.data != "attribute":
            raise self._fault(node, "Expected an attribute, such as x.id, and not a value.")
        if not (attribute := self._attribute(node)).path:
            raise self._no_attribute(node)
        return attribute

    def _attribute(self, node: Node) -> Attribute:
        name, *path = node.children
        self._attributes += 1
        if self._attributes > limits.QUERY_ATTRIBUTES:
            raise self._fault(
                node, f"A query may name attributes {limits.QUERY_ATTRIBUTES} times. Use `in` for a list."
            )
        return Attribute(self._variable(name), tuple(each.strip("`") for each in path))

    def _element(self, node: Node) -> Variable:
        if node.data != "attribute" or len(node.children) > 1:
            raise self._fault(node, "A relation is between two variables, as in a under b.")
        return self._variable(node.children[0])

    def _variable(self, name: Node) -> Variable:
        if name not in self._scope:
            raise self._fault(name, f"There is no variable {quote(str(name))}.{suggest(name, self._scope)}")
        return self._scope[name]

    def _value(self, node: Node) -> Any:
        [token] = node.children
        match token.type:
            case "STRING":
                return str(token[1:-1].replace(token[0] * 2, token[0]))
            case "PARAMETER":
                if self._parameters.get(name := token[1:]) is None:
                    others = set(self._parameters) - {name}
                    raise self._fault(token, f"The parameter {quote(name)} has no value.{suggest(name, others)}")
                return self._parameters[name]
            case "NUMBER":
                if not math.isfinite(number := float(token)):
                    raise self._fault(token, "This number is too large.")
                whole = len(token) <= 20 and token.lstrip("-").isdigit() and -(2**63) <= int(token) < 2**63
                return int(token) if whole else number
        return bool(token.type == "TRUE")

    def _count(self, node: Node, what: str, least: int) -> int:
        if type(count := self._value(node)) is not int or count < least:
            raise self._fault(node, f"{what} must be a whole number of at least {least}, not {quote(count)}.")
        return count

    def _join(self, node: Node) -> None:
        self._joins += 1
        if self._joins > limits.QUERY_JOINS:
            raise self._fault(node, f"A query may have {limits.QUERY_JOINS} variables and relations together.")

    def _no_attribute(self, node: Node) -> InvalidQuery:
        name = node.children[0]
        return self._fault(node, f"{name} is an element. Name one of its attributes, such as {name}.id.")

    def _fault(self, node: Node, cause: str) -> InvalidQuery:
        return self._spot(node).fault(cause)

    def _spot(self, node: Node) -> Spot:
        tokens: list[Node] = (
            [node] if isinstance(node, str) else list(node.scan_values(lambda token: token is not None))
        )
        return Spot(self._text, tokens[0].start_pos, tokens[-1].end_pos)

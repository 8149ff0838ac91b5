"""Compiles a query to SQL that both stores run.

Its text is made only of fixed words and numbered names. Whatever the user wrote travels as a parameter.

A variable's table has a row for each candidate: `n`, and a key for each attribute that the query names. A relation's
has a row for each related pair: `a`, `b`, and whether that is `certain`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from activedata.net.iql import values
from activedata.net.iql.query import (
    INFLUENCES,
    Attribute,
    Block,
    Comparison,
    Condition,
    Either,
    Presence,
    Query,
    Relation,
    Term,
    Variable,
    attributes,
    within,
)

_TESTS = {
    "=": "({a} = {b} AND {a} <> {missing})",
    "!=": "({a} <> {b} AND substr({a}, 1, 1) = substr({b}, 1, 1))",
    **{
        sign: f"({{a}} {sign} {{b}} AND substr({{a}}, 1, 1) = substr({{b}}, 1, 1) AND {{a}} < {{unordered}})"
        for sign in ("<", "<=", ">", ">=")
    },
}


class Sql(NamedTuple):
    text: str
    parameters: tuple[bytes | int, ...] = ()


def _given(value: bytes | int) -> Sql:
    return Sql("?", (value,))


def _format(template: str, **parts: Sql) -> Sql:
    names = [piece.partition("}")[0] for piece in template.split("{")[1:]]
    text = template.format_map({name: part.text for name, part in parts.items()})
    return Sql(text, tuple(parameter for name in names for parameter in parts[name].parameters))


def _join(joint: str, parts: Iterable[Sql], otherwise: str = "") -> Sql:
    parts = list(parts)
    return Sql(joint.join(p.text for p in parts) or otherwise, tuple(each for p in parts for each in p.parameters))


class Statements:
    def __init__(self, query: Query) -> None:
        self._query = query
        self.tables: dict[Variable | Relation, str] = {
            **{variable: f"iql_v{number}" for number, variable in enumerate(query.variables)},
            **{relation: f"iql_r{number}" for number, relation in enumerate(query.relations)},
        }
        named = dict.fromkeys([*query.distinct, *attributes(query.block)])
        self.attributes = {each: [a for a in named if a.variable is each] for each in query.variables}
        self.shown = list(dict.fromkeys(attribute.variable for attribute in query.distinct))
        """The variables that `select` gives an element for."""

    def definitions(self) -> Iterable[str]:
        for variable, named in self.attributes.items():
            keys = "".join(f", c{number} BLOB" for number in range(len(named)))
            yield f"CREATE TEMP TABLE {self.tables[variable]} (n INTEGER PRIMARY KEY, page INTEGER{keys})"
            yield f"CREATE INDEX {self.tables[variable]}_by_page ON {self.tables[variable]} (page)"
        for table in map(self.tables.__getitem__, self._query.relations):
            yield f"CREATE TEMP TABLE {table} (a INTEGER, b INTEGER, certain INTEGER, PRIMARY KEY (a, b))"
            yield f"CREATE INDEX {table}_backward ON {table} (b, a)"

    def sift(self, variable: Variable, page: int, filters: Sequence[Condition]) -> Sql:
        """Deletes and returns those of a page of candidates that fail conditions on them alone."""
        template = f"DELETE FROM {self.tables[variable]} WHERE page = {{page}} AND NOT ({{met}}) RETURNING n"
        return _format(template, page=_given(page), met=self._all(filters, None))

    def select(self, limit: int, room: int) -> Sql:
        """Groups at most `room` bindings of the variables into rows.

        A row has how many bindings there were in all, 1 if it is certain, and then for each variable that is shown an
        element that has the row's values.
        """
        query, shown = self._query, [self.tables[variable] for variable in self.shown]
        keys = {attribute: f"k{number}" for number, attribute in enumerate(query.distinct)}
        order = []
        for each in query.order:
            name = "sure" if each.attribute is None else keys[each.attribute]
            if each.descending and each.attribute:  # what is missing comes last either way
                order.append(Sql(f"{name} = ?", (values.MISSING,)))
            order.append(Sql(name + " DESC" * each.descending))
        columns = [f"{table}.n AS {table}_n" for table in shown]
        columns += [f"{self._term(attribute).text} AS {name}" for attribute, name in keys.items()]
        return _format(
            "SELECT CAST(sum(count(*)) OVER () AS BIGINT), max(grade) AS sure, {elements} FROM ("
            "SELECT {columns}, CASE WHEN {certain} THEN 1 ELSE 0 END AS grade {source} LIMIT {room}"
            ") AS bindings GROUP BY {keys} ORDER BY {order} LIMIT {limit}",
            elements=Sql(", ".join(f"min({table}_n)" for table in shown)),
            columns=Sql(", ".join(columns)),
            certain=self._certain(query.block),
            source=self._source(query.block, None),
            room=_given(room),
            keys=Sql(", ".join(keys.values())),
            order=_join(", ", [*order, *map(Sql, keys.values())]),
            limit=_given(limit),
        )

    def _certain(self, block: Block) -> Sql:
        """For a binding that is known to meet the block's conditions."""
        joined = self._joined(block)
        tests = [
            Sql(f"{self.tables[each]}.certain = 1")
            if isinstance(each, Relation) and each in joined
            else self._condition(each, True)
            for each in block.conditions
            if any(map(_is_influence, within(each)))
        ]
        return _join(" AND ", tests, "1 = 1")

    def _source(self, block: Block, strict: bool | None) -> Sql:
        joined = self._joined(block)
        tests = [Sql(self._pair(relation, strict is True)) for relation in joined]
        tests += [self._condition(each, strict) for each in block.conditions if each not in joined]
        tables = ", ".join([*(self.tables[each] for each in block.variables), *(self.tables[each] for each in joined)])
        return _format(f"FROM {tables} WHERE {{tests}}", tests=_join(" AND ", tests, "1 = 1"))

    def _condition(self, condition: Condition, strict: bool | None) -> Sql:
        """With `strict`, it must be met for certain: a doubtful influence counts only where it counts against the row.

        So that is True where being met speaks for the row, and turns over with each `not`. None is the plain reading.
        """
        match condition:
            case Comparison(left, operator, right):
                bounds = {"missing": _given(values.MISSING), "unordered": _given(values.UNORDERED)}
                return _format(_TESTS[operator], a=self._term(left), b=self._term(right), **bounds)
            case Presence(term, negated):
                return _format("{a} = {b}" if negated else "{a} <> {b}", a=self._term(term), b=_given(values.MISSING))
            case Either(branches):
                return _format("({any})", any=_join(" OR ", (self._all(branch, strict) for branch in branches)))
        if strict is not None:
            strict ^= condition.negated
        if isinstance(condition, Block):
            source = self._source(condition, strict)
        else:
            source = Sql(f"FROM {self.tables[condition]} WHERE {self._pair(condition, strict is True)}")
        return _format("NOT " * condition.negated + "EXISTS (SELECT 1 {source})", source=source)

    def _all(self, conditions: Iterable[Condition], strict: bool | None) -> Sql:
        return _join(" AND ", (self._condition(each, strict) for each in conditions))

    def _pair(self, relation: Relation, certain: bool) -> str:
        table, left, right = self.tables[relation], self.tables[relation.left], self.tables[relation.right]
        return f"{table}.a = {left}.n AND {table}.b = {right}.n" + f" AND {table}.certain = 1" * certain

    def _term(self, term: Term) -> Sql:
        if isinstance(term, Attribute):
            return Sql(f"{self.tables[term.variable]}.c{self.attributes[term.variable].index(term)}")
        return _given(values.key(term.value))

    @staticmethod
    def _joined(block: Block) -> list[Relation]:
        return [each for each in block.conditions if isinstance(each, Relation) and not each.negated]


def _is_influence(condition: Condition) -> bool:
    return isinstance(condition, Relation) and condition.name == INFLUENCES

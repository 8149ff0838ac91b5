"""A query whose names have been checked. Each `not` has been pushed down to a single test or an `exists`.

So no later stage needs a third truth value: a test that is unknown is simply not met, and neither is its opposite.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from activedata.errors import InvalidQuery, quote, suggest
from activedata.net.iql.values import Probe

UNDER, FEEDS, EMITS, INFLUENCES = "under", "feeds", "emits", "influences"
CERTAIN = "certain"
"""The column that a query gains by using `influences`."""

_ANY = {"Any": (False, True), "AnyData": (False,), "AnyProcess": (True,)}
_CONTEXT = 60


@attrs.frozen
class Spot:
    """A stretch of a query's text."""

    text: str = attrs.field(repr=False)
    start: int
    end: int

    def fault(self, cause: str) -> InvalidQuery:
        first = self.text.rfind("\n", 0, self.start) + 1
        line, column = self.text[first:].partition("\n")[0], self.start - first
        cut = max(column - _CONTEXT, 0)
        shown = "".join(c if c.isprintable() else " " for c in line[cut : column + _CONTEXT]).rstrip()
        carets = "^" * max(min(self.end - self.start, len(shown) - column + cut), 1)
        number = self.text.count("\n", 0, first) + 1
        return InvalidQuery(f"Line {number}, column {column + 1}: {cause}\n  {shown}\n  {' ' * (column - cut)}{carets}")


@attrs.frozen
class Type:
    name: str
    exact: bool
    """Whether it was in backquotes, and so is a model's name as it is spelt."""
    spot: Spot

    def models(self, processes: Mapping[str, bool]) -> frozenset[str]:
        """Those that it stands for, given whether each registered model is a process."""
        if self.name in processes and (self.exact or self.name not in _ANY):
            return frozenset([self.name])
        if not self.exact:
            for name, kinds in _ANY.items():
                if _folded(name) == _folded(self.name):
                    return frozenset(model for model, process in processes.items() if process in kinds)
            if alike := sorted(model for model in processes if _folded(model) == _folded(self.name)):
                if len(alike) > 1:
                    raise self.spot.fault(f"{quote(self.name)} could be {' or '.join(alike)}. Spell it as one is.")
                return frozenset(alike)
        raise self.spot.fault(f"There is no type {quote(self.name)}.{suggest(self.name, [*processes, *_ANY])}")


@attrs.frozen(eq=False)
class Variable:
    name: str
    types: tuple[Type, ...]
    intersection: bool
    """Whether it is under an element of each type, instead of being of its one type."""


@attrs.frozen
class Attribute:
    variable: Variable
    path: tuple[str, ...]
    """Empty for the element itself."""
    probe: Probe | None = None
    """If there is one, its verdict stands in place of the value."""


@attrs.frozen(eq=False)
class Constant:
    value: Any


Term = Attribute | Constant


@attrs.frozen(eq=False)
class Comparison:
    left: Term
    operator: str
    right: Term


@attrs.frozen(eq=False)
class Presence:
    term: Term
    negated: bool


@attrs.frozen(eq=False)
class Relation:
    left: Variable
    name: str
    right: Variable
    limit: int | None
    negated: bool


@attrs.frozen(eq=False)
class Either:
    """Met if all the conditions of any one branch are."""

    branches: tuple[tuple[Condition, ...], ...]


@attrs.frozen(eq=False)
class Block:
    """Variables, and conditions that must all be met. As a condition itself, it is `exists` or `not exists`."""

    variables: tuple[Variable, ...]
    conditions: tuple[Condition, ...]
    negated: bool = False


Condition = Comparison | Presence | Relation | Either | Block


@attrs.frozen
class Ordering:
    attribute: Attribute | None
    """None for `certain`."""
    descending: bool


@attrs.frozen(eq=False)
class Query:
    block: Block
    columns: dict[str, Attribute]
    distinct: tuple[Attribute, ...]
    """What tells one row from another. Every column follows from these."""
    order: tuple[Ordering, ...]
    limit: int | None

    @property
    def variables(self) -> list[Variable]:
        return [variable for each in within(self.block) if isinstance(each, Block) for variable in each.variables]

    @property
    def relations(self) -> list[Relation]:
        return [each for each in within(self.block) if isinstance(each, Relation)]

    @property
    def graded(self) -> bool:
        """Whether its rows say if they are certain."""
        return any(relation.name == INFLUENCES for relation in self.relations)


def within(condition: Condition) -> Iterator[Condition]:
    """The condition, and all those inside it."""
    yield condition
    if isinstance(condition, Either | Block):
        for branch in condition.branches if isinstance(condition, Either) else [condition.conditions]:
            for part in branch:
                yield from within(part)


def attributes(condition: Condition) -> Iterator[Attribute]:
    for each in within(condition):
        if isinstance(each, Comparison | Presence):
            terms = [each.left, each.right] if isinstance(each, Comparison) else [each.term]
            yield from (term for term in terms if isinstance(term, Attribute))


def is_filter(condition: Condition, variable: Variable) -> bool:
    """Whether that variable's attributes are all that the condition depends on."""
    plain = not any(isinstance(each, Relation | Block) for each in within(condition))
    return plain and {attribute.variable for attribute in attributes(condition)} == {variable}


def _folded(name: str) -> str:
    return re.sub("[_-]", "", name).casefold()

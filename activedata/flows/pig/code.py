"""A statement's work on one record, as one Python function.

Its text is put together from this package's templates and from numbers alone. Whatever comes from the script, be it a
literal, a name or a function, is a constant that the text knows as `c0`, `c1` and so on. In it `r` is the record, and
`w` the list of what did not fit.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from activedata.dataflow.rows import Rows
from activedata.flows.pig import values
from activedata.flows.pig.schemas import BYTES, NULL, NUMBERS, TEXT, UNTYPED, WHOLE, Field, Mistake, Type, holds

Steps = tuple[str, ...]


class Term(NamedTuple):
    """After `steps`, `value` is an expression that costs next to nothing."""

    value: str
    type: Type
    steps: Steps = ()
    name: str | None = None

    @property
    def field(self) -> Field:
        return Field(self.name, BYTES if self.type == NULL else self.type)


def indented(steps: Iterable[str]) -> Steps:
    return tuple(f" {step}" for step in steps)


def steps_of(terms: Iterable[Term]) -> Steps:
    return tuple(step for term in terms for step in term.steps)


def tuple_of(parts: Iterable[str]) -> str:
    return f"({''.join(f'{part}, ' for part in parts)})"


class Code:
    def __init__(self) -> None:
        self.is_fallible = False
        """Whether anything is added to `w`."""
        self.literals: dict[str, Any] = {}
        self._constants: dict[str, Any] = {"null": None}  # of `None[0]` Python would warn, though it is never reached
        self._numbers = itertools.count()

    def variable(self) -> str:
        return f"v{next(self._numbers)}"

    def constant(self, value: object) -> str:
        self._constants[name := f"c{len(self._constants)}"] = value
        return name

    def literal(self, value: object, type: Type) -> Term:
        if value is None:
            return Term("null", NULL)
        self.literals[name := self.constant(value)] = value
        return Term(name, type)

    def let(self, expression: str, type: Type, *terms: Term) -> Term:
        name = self.variable()
        return Term(name, type, (*steps_of(terms), f"{name} = {expression}"))

    def strict(self, expression: str, type: Type, *terms: Term) -> Term:
        """Null if any of the terms is."""
        if any(term.type == NULL for term in terms):
            return Term("null", type)
        nulls = " or ".join(f"{term.value} is None" for term in terms if term.value not in self.literals)
        return self.let(f"None if {nulls} else {expression}" if nulls else expression, type, *terms)

    def cast(self, term: Term, type: Type) -> Term:
        """As the script asks for it. What does not fit is null, and is reported."""
        value, source = term.value, term.type
        if holds(type, source):
            return term._replace(type=type)
        if source not in UNTYPED and source.kind != type.kind and (source.is_complex or type.is_complex):
            raise Mistake(f"{source.noun.capitalize()} cannot be cast to {type.noun}.")
        if source in WHOLE and type in NUMBERS and type not in WHOLE:
            made = self.strict(f"float({value})", type, term)
        elif source in NUMBERS and type in WHOLE:
            made = self.fitted(self.strict(f"int({value})", type, term)._replace(name=term.name), type)
        elif source in (TEXT, BYTES) and type in NUMBERS:
            made = self._parsed(term, type)
        elif type in (TEXT, BYTES):
            made = self.strict(f"{self.constant(values.text)}({value})", type, term)
        else:
            made = self.fitted(term, type)
        return made._replace(name=term.name)

    def fitted(self, term: Term, type: Type) -> Term:
        """Whatever it holds."""
        return self.let(self._fit(term, type), type, term)

    def _fit(self, term: Term, type: Type) -> str:
        self.is_fallible = True
        return f"{self.constant(functools.partial(values.fit, type, term.name or 'a value'))}({term.value}, w)"

    def _parsed(self, term: Term, type: Type) -> Term:
        """The usual forms of a number cost no call."""
        text, slowly, name = term.value, self._fit(term, type), self.variable()
        if type in WHOLE:
            digits = 10 if type == WHOLE[0] else 19
            usual = f"{text} and len({text}) < {digits} and {text}.isdecimal()"
            return self.let(f"int({text}) if {usual} else {slowly}", type, term)
        steps = (
            f"try: {name} = float({text}) + 0.0",
            f"except (TypeError, ValueError): {name} = None",
            f"if {name} is None or {name} - {name} or '_' in {text}: {name} = {slowly}",
        )
        return Term(name, type, term.steps + steps)

    def function(self, steps: Sequence[str], result: str, parameters: str = "r") -> Callable[..., Any]:
        scope = dict(self._constants)
        text = "\n".join([f"def run({parameters}):", *indented([*steps, f"return {result}"])])
        exec(compile(text, "<activedata statement>", "exec"), scope)  # noqa: S102 - templates and numbers alone
        made: Callable[..., Any] = scope["run"]
        return made

    def map(self, rows: Rows[Any], steps: Sequence[str], row: str, **hints: Any) -> Rows[Any]:
        """`row` is an expression for a tuple."""
        hints = self._hints() | hints
        if not self.is_fallible:
            return rows.map(self.function(steps, row), **hints)
        result = f"{self.constant(values.flawed)}({row}, w) if w else {row}"
        made = rows.map(self.function(["w = []", *steps], result), **hints)
        # Both are Python's own, so a record with no flaw pays for no call of a function in Python.
        reported = made.report(f"did not fit {rows.name} at {rows.site}", values.Flawed.__instancecheck__)
        return reported.map(tuple, quiet=True)

    def flat_map(self, rows: Rows[Any], steps: Sequence[str], made: str) -> Rows[Any]:
        if not self.is_fallible:
            return rows.flat_map(self.function(steps, made), **self._hints())
        return self.map(rows, steps, f"({made},)", quiet=True).flat_map(operator.itemgetter(0), **self._hints())

    def filter(self, rows: Rows[Any], test: Term) -> Rows[Any]:
        if not self.is_fallible:
            return rows.filter(self.function(test.steps, test.value), **self._hints())
        judged = self.map(rows, test.steps, f"({test.value}, r)", quiet=True)
        return judged.filter(operator.itemgetter(0), **self._hints()).map(operator.itemgetter(1), quiet=True)

    def _hints(self) -> dict[str, Any]:
        return {"constants": tuple(self.literals.values())} if self.literals else {}

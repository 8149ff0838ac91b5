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
from activedata.flows.pig.schemas import (
    ANY,
    BOOLEAN,
    BOUNDS,
    BYTES,
    DOUBLE,
    FLOAT,
    INT,
    LONG,
    NULL,
    NUMBERS,
    TEXT,
    UNTYPED,
    WHOLE,
    Field,
    Mistake,
    Type,
    field_at,
    holds,
)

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
        term = self.widened(term, type)
        value, source = term.value, term.type
        if holds(type, source):
            return term._replace(type=type)
        if source not in UNTYPED and source.kind != type.kind and (source.is_complex or type.is_complex):
            raise Mistake(f"{source.noun.capitalize()} cannot be cast to {type.noun}.")
        if source in WHOLE and type in (FLOAT, DOUBLE):
            made = self._fractional(term, type)
        elif source in NUMBERS and type == BOOLEAN:
            made = self.strict(f"{value} != 0", type, term)
        elif source in NUMBERS and type in WHOLE:
            fits = f"-{BOUNDS[type]} <= {value} < {BOUNDS[type]}"
            made = self.strict(f"int({value}) if {fits} else {self._fit(term, type)}", type, term)
        elif source in (TEXT, BYTES) and type in NUMBERS:
            made = self._parsed(term, type)
        elif type in (TEXT, BYTES):
            made = self.strict(f"{self.constant(values.text)}({value})", type, term)
        else:
            made = self.fitted(term, type)
        return made._replace(name=term.name)

    def widened(self, term: Term, target: Type | None = None) -> Term:
        """With doubles for its floats: all of them, or those that `target` has as another kind of number."""
        expression, type = self._widened(term.value, term.type, target)
        if type == term.type:
            return term
        if term.value in self.literals:
            return self.literal(values.widened(self.literals[term.value]), type)
        return self.let(expression, type, term)._replace(name=term.name)

    def _widened(self, value: str, type: Type, target: Type | None) -> tuple[str, Type]:
        if type == FLOAT and target in (None, INT, LONG, DOUBLE):
            return f"{value} and {self.constant(values.widened)}({value})", DOUBLE
        if target is not None and target.kind != type.kind:
            return value, type
        if type.values:
            each, inner = self._widened("x", type.values, target and (target.values or ANY))
            return f"{value} and {{k: {each} for k, x in {value}.items()}}", type._replace(values=inner)
        if not type.fields or (target and len(target.fields or ()) != len(type.fields)):
            return value, type
        row, parts, fields = value if type.kind == "tuple" else "x", [], []
        for index, (name, inner) in enumerate(type.fields):
            each, inner = self._widened(f"{row}[{index}]", inner, target and field_at(target.fields, index).type)
            parts.append(each)
            fields.append(Field(name, inner))
        made = tuple_of(parts) if type.kind == "tuple" else f"[{tuple_of(parts)} for x in {value}]"
        return f"{value} and {made}", Type(type.kind, tuple(fields))

    def _fractional(self, whole: Term, type: Type) -> Term:
        convert, value = values.narrowed if type == FLOAT else float, whole.value
        if value in self.literals:
            return self.literal(convert(self.literals[value]), type)
        rounded = f" if abs({value}) < {2**24} else {self.constant(convert)}({value})" if type == FLOAT else ""
        return self.strict(f"float({value}){rounded}", type, whole)

    def bounded(self, result: Term) -> Term:
        """A result of arithmetic. One that is too large for its type crashes its record."""
        value, type = result.value, result.type
        if value == "null":
            return result
        if type == FLOAT:
            return self.strict(f"{self.constant(values.narrowed)}({value})", type, result)
        is_beyond = f"not -{BOUNDS[type]} <= {value} < {BOUNDS[type]}" if type in WHOLE else f"{value} - {value}"
        check = f"if {value} and {is_beyond}: {self.constant(functools.partial(values.too_large, type))}()"
        return result._replace(steps=(*result.steps, check))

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
            digits = len(bound := str(BOUNDS[type]))
            fits = f"(len({text}) < {digits} or len({text}) == {digits} and {text} < '{bound}')"
            is_whole = f"({text}.isdecimal() or {text}[0] == '-' and {text}[1:].isdecimal())"
            usual = f"{text} and {fits} and {is_whole} and {text}.isascii()"
            return self.let(f"int({text}) if {usual} else {slowly}", type, term)
        odd = f"{name} is None or {name} - {name} or '_' in {text} or not {text}.isascii()"
        if type == FLOAT:
            odd += f" or abs({name}) > 3e38"
        steps: Steps = (
            f"try: {name} = float({text}) + 0.0",
            f"except (TypeError, ValueError): {name} = None",
            f"if {odd}: {name} = {slowly}",
        )
        if type == FLOAT:  # which holds any number that is written in so few characters
            is_long = f"len({text}) > 7 or 'e' in {text} or 'E' in {text}"
            steps += (f"elif {is_long}: {name} = {self.constant(values.narrowed)}({name})",)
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

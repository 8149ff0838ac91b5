"""Expressions: their types are checked and their code is written in one walk.

Null spreads through every operator but IS NULL, AND and OR. A bytearray takes the type of what it meets.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Sequence
from typing import Any

import attrs

from activedata.errors import quote
from activedata.flows.pig import functions, schemas, values
from activedata.flows.pig.code import Code, Term, indented, steps_of, tuple_of
from activedata.flows.pig.grammar import Node, line_of, type_of
from activedata.flows.pig.schemas import (
    ANY,
    BOOLEAN,
    BYTES,
    DOUBLE,
    EMPTY,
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
    Schema,
    Type,
)
from activedata.flows.pig.source import unquoted

_COMPARISONS = {"eq": "==", "neq": "!=", "gt": ">", "gte": ">=", "lt": "<", "lte": "<="}
_COMPARISONS |= {sign: sign for sign in _COMPARISONS.values()}
_ARITHMETIC = {"PLUS": "+", "MINUS": "-", "STAR": "*", "SLASH": "/", "PERCENT": "%"}
_WORDS = {"null": None, "true": True, "false": False}

REST = Type("rest")
"""Not one field, but however many a tuple holds: what `*` means where there is no schema."""


@attrs.define
class Scope:
    """The names that an expression can use. `row` is the variable that holds the fields of `schema`."""

    schema: Schema
    call: Callable[[Scope, str, list[Node]], Term]
    relations: Container[str] = ()
    code: Code = attrs.field(factory=Code)
    row: str = "r"
    outer: Scope | None = None
    named: dict[str, Term] = attrs.field(factory=dict)
    """By the statements in a FOREACH block."""
    alias: str | None = None
    """Of the relation whose records these are."""

    def inside(self, bag: Term) -> Scope:
        return Scope(bag.type.fields, self.call, self.relations, self.code, self.code.variable(), self)

    def term(self, node: Node) -> Term:
        try:
            made: Term = getattr(self, f"_{node.data}")(*node.children)
            schemas.check_size(made.type)
        except Mistake as mistake:
            mistake.line = mistake.line or line_of(node)
            raise
        return made

    def terms(self, nodes: Sequence[Node]) -> list[Term]:
        """With `*` and ranges spelled out."""
        found = []
        for node in nodes:
            if node.data in ("star", "range"):
                ends = [each and schemas.position(self.schema, each.children[0]) for each in node.children]
                found += self._between(*ends)
            else:
                found.append(self.term(node))
        return found

    def condition(self, node: Node) -> Term:
        return self.expect(self.term(node), BOOLEAN, "A condition")

    def expect(self, term: Term, type: Type, what: str) -> Term:
        """Casts it only as Pig does unasked."""
        is_wider = term.type in NUMBERS and type in NUMBERS and NUMBERS.index(term.type) <= NUMBERS.index(type)
        if not (is_wider or term.type in (*UNTYPED, NULL) or term.type.kind == type.kind):
            raise Mistake(f"{what} must be {type.noun}, and {term.name or 'this'} is {term.type.noun}.")
        return term if term.type.kind == type.kind else self.code.cast(term, type)

    def field(self, index: int) -> Term:
        name, type = schemas.field_at(self.schema, index)
        if self.schema is None:
            return self.code.let(_element(self.row, None, index), ANY)
        return Term(f"{self.row}[{index}]", type, name=name)

    def pattern(self, term: Term) -> Term:
        """A regular expression, compiled now if it is a literal."""
        term = self.expect(term, TEXT, "A regular expression")
        if (written := self.code.literals.get(term.value)) is None:
            return self.code.strict(f"{self.code.constant(functions.regex)}({term.value})", ANY, term)
        try:
            return Term(self.code.constant(functions.regex(written)), ANY)
        except (re.error, ValueError, OverflowError, RecursionError) as error:
            raise Mistake(f"{quote(written)} is no regular expression that is supported: {error}.") from None

    def packed(self, terms: Sequence[Term]) -> Term:
        is_known = all(each.type != REST for each in terms)
        type = Type("tuple", tuple(each.field for each in terms) if is_known else None)
        return self.code.let(tuple_of("*" * (each.type == REST) + each.value for each in terms), type, *terms)

    def bagged(self, terms: Sequence[Term]) -> Term:
        """Nothing is cast, so where the values differ in type the bag's fields have none."""
        if not terms:
            return self.code.let("[]", EMPTY)
        rows = [each if each.type.kind == "tuple" else self.packed([each]) for each in terms]
        type = schemas.common(*(each.type for each in rows))
        if not all(schemas.holds(type, each.type) for each in rows):
            type = Type("tuple", tuple(Field(name, ANY) for name, _ in type.fields or ()))
        nulls = self.code.constant((None,) * len(type.fields or ()))
        return self.code.let(f"[{', '.join(f'{e.value} or {nulls}' for e in rows)}]", Type("bag", type.fields), *rows)

    def _between(self, first: int | None = None, last: int | None = None) -> list[Term]:
        if last is None and self.schema is None:
            return [Term(f"{self.row}[{first or 0}:]", REST)]
        if last is not None and last < (first or 0):
            raise Mistake("This range ends before it starts.")
        return [*map(self.field, range(first or 0, len(self.schema or ()) if last is None else last + 1))]

    def _star(self, *_: Any) -> Term:
        raise Mistake("This stands for several fields, and one value is wanted here.")

    _range = _star

    def _reference(self, name: str, field: str | None = None) -> Term:
        """`field` is what follows it after a dot."""
        if name in self.named:
            return self.named[name]
        if not name.startswith("$") and not schemas.matches(self.schema, name):
            if self.outer and (name in self.outer.named or schemas.matches(self.outer.schema, name)):
                return self.outer._reference(name)
            if name == self.alias:
                raise Mistake(f"{name} is this statement's input, and no field of it. {self._instead(field)}")
            if name in self.relations:
                advice = "Using a relation as a scalar is not supported: JOIN it BY 1. After a JOIN, write"
                raise Mistake(f"{name} is a relation, and no field here. {advice} {name}::field.")
        return self.field(schemas.position(self.schema, str(name)))

    def _instead(self, field: str | None) -> str:
        """What to write for `input.field`, or for the input's name alone."""
        if field is None:
            bags = [each.name for each in self.schema or () if each.name and each.type.kind == "bag"]
            return f"Write {' or '.join(bags)} for the bag." if bags else "Name a field, or GROUP it first for a bag."
        try:
            schemas.position(self.schema, field)
        except Mistake as mistake:
            return str(mistake)
        return f"Write {field}, not {self.alias}.{field}."

    def _number(self, written: str) -> Term:
        if re.fullmatch(r"\d+[lL]?", written):
            if len(digits := written.rstrip("lL").lstrip("0") or "0") > 19 or (whole := int(digits)) >= 2**63:
                raise Mistake(f"{quote(str(written))} is too large for a long.")
            return self.code.literal(whole, INT if written[-1].isdigit() and whole < 2**31 else LONG)
        if lacking := {"bi": "biginteger", "bd": "bigdecimal"}.get(written[-2:].lower()):
            raise Mistake(f"The type {lacking} is not supported. Use long or double.")
        if not re.fullmatch(r"[\d.]+([eE][+-]?\d+)?[fF]?", written):
            raise Mistake(f"{quote(str(written))} is no int, long, float or double.")
        type = FLOAT if written[-1] in "fF" else DOUBLE
        if (number := values.fit(type, "", float(written.rstrip("fF")), [])) is None:
            raise Mistake(f"{quote(str(written))} is too large for {type.noun}.")
        return self.code.literal(number, type)

    def _string(self, written: str) -> Term:
        return self.code.literal(unquoted(written), TEXT)

    def _word(self, written: str) -> Term:
        return self.code.literal(_WORDS[written.lower()], BOOLEAN)

    def _tuple(self, *nodes: Node) -> Term:
        return self.packed(self.terms(nodes))

    def _bag(self, *nodes: Node) -> Term:
        return self.bagged(self.terms(nodes))

    def _map(self, *parts: Any) -> Term:
        keys, terms = [self.code.constant(unquoted(each)) for each in parts[::2]], self.terms(parts[1::2])
        types = {each.field.type for each in terms}
        entries = ", ".join(f"{key}: {term.value}" for key, term in zip(keys, terms, strict=True))
        return self.code.let(f"{{{entries}}}", Type("map", values=types.pop() if len(types) == 1 else ANY), *terms)

    def _call(self, callee: Node, *arguments: Node) -> Term:
        if (name := function_name(callee)) is None:
            raise Mistake("Only a function can be called. Is an operator or a comma missing before the bracket?")
        return self.call(self, name, list(arguments))

    def _cast(self, type: Node, operand: Node) -> Term:
        term, target = self.term(operand), type_of(type, BYTES)
        return self.code.cast(term, schemas.refined(term.type, target))

    def _projection(self, operand: Node, *references: Node) -> Term:
        if operand.data == "reference":
            whole = self._reference(operand.children[0], str(references[0].children[0]))
        else:
            whole = self.term(operand)
        if whole.type in UNTYPED:
            whole = self.code.cast(whole, Type("tuple"))
        if whole.type.kind not in ("tuple", "bag"):
            raise Mistake(f"{whole.name or 'This'} is {whole.type.noun}, which has no fields.")
        schema, row = whole.type.fields, whole.value if whole.type.kind == "tuple" else self.code.variable()
        indexes = [schemas.position(schema, str(each.children[0])) for each in references]
        fields = tuple(schemas.field_at(schema, each) for each in indexes)
        parts = [_element(row, schema, each) for each in indexes]
        if whole.type.kind == "bag":
            made = self.code.strict(f"[{tuple_of(parts)} for {row} in {whole.value}]", Type("bag", fields), whole)
            return made._replace(name=whole.name)
        if len(fields) == 1:
            return self.code.strict(parts[0], fields[0].type, whole)._replace(name=fields[0].name)
        nulls = self.code.constant((None,) * len(fields))
        return self.code.let(f"{nulls} if {row} is None else {tuple_of(parts)}", Type("tuple", fields), whole)

    def _lookup(self, operand: Node, key: Node) -> Term:
        whole = self.expect(self.term(operand), Type("map", values=ANY), "What stands before #")
        name = self.expect(self.term(key), TEXT, "A map's key")
        return self.code.strict(f"{whole.value}.get({name.value})", whole.type.values or ANY, whole, name)

    def _signed(self, sign: str, operand: Node) -> Term:
        [term] = self._numbers(self.term(operand))
        if sign == "+":
            return term
        if term.value in self.code.literals:
            return self.code.literal(0 - self.code.literals.pop(term.value), term.type)
        made = self.code.strict(f"0 - {term.value}", term.type, term)
        return self.code.bounded(made) if term.type in WHOLE else made

    def _sum(self, first: Node, *rest: Any) -> Term:
        result = self.term(first)
        for sign, operand in zip(rest[::2], rest[1::2], strict=True):
            result = self._arithmetic(_ARITHMETIC[sign.type], *self._numbers(result, self.term(operand)))
        return result

    _product = _sum

    def _numbers(self, *terms: Term) -> list[Term]:
        if wrong := next((each for each in terms if each.type not in (*NUMBERS, *UNTYPED, NULL)), None):
            advice = " Cast it, or join texts with CONCAT." * (wrong.type == TEXT)
            raise Mistake(f"Arithmetic takes numbers, and {wrong.name or 'this'} is {wrong.type.noun}.{advice}")
        type = schemas.common(*(each.type for each in terms))
        return [self._promoted(each, type if type in NUMBERS else DOUBLE) for each in terms]

    def _promoted(self, operand: Term, type: Type) -> Term:
        """Python itself treats an int beside a double as Java does."""
        return operand if (operand.type, type) == (INT, DOUBLE) else self.code.cast(operand, type)

    def _arithmetic(self, sign: str, left: Term, right: Term) -> Term:
        code, type = self.code, schemas.common(left.type, right.type)
        left, right = code.widened(left), code.widened(right)
        a, b = left.value, right.value
        if sign == "%" and type not in WHOLE:
            raise Mistake(f"% takes ints or longs, not {type.noun}. Cast it.")
        if type not in WHOLE:
            expression = f"{a} {sign} {b} + 0.0"
        elif sign in "/%":
            expression = f"{code.constant(functions.quotient if sign == '/' else functions.remainder)}({a}, {b})"
        else:
            expression = f"{a} {sign} {b}"
        made = code.strict(f"{expression} if {b} else None" if sign in "/%" else expression, type, left, right)
        return code.bounded(made)

    def _comparison(self, left: Node, sign: str, right: Node) -> Term:
        return self._compared(self.term(left), _COMPARISONS[sign.lower()], self.term(right))

    def _compared(self, left: Term, sign: str, right: Term) -> Term:
        type = schemas.common(left.type, right.type)
        if sign not in ("==", "!=") and (type.is_complex or type == BOOLEAN):
            raise Mistake(f"{type.noun.capitalize()} can be compared only with == and !=.")
        a, b = self._promoted(left, type), self._promoted(right, type)
        if type == ANY:
            key = self.code.constant(values.rank_beside)
            return self.code.strict(f"{key}({a.value}, {b.value}) {sign} {key}({b.value}, {a.value})", BOOLEAN, a, b)
        key = "" if type.is_flat else self.code.constant(values.rank)
        return self.code.strict(f"{key}({a.value}) {sign} {key}({b.value})", BOOLEAN, a, b)

    def _matches(self, left: Node, right: Node) -> Term:
        text, pattern = self.expect(self.term(left), TEXT, "What MATCHES looks at"), self.pattern(self.term(right))
        return self.code.strict(f"{pattern.value}.fullmatch({text.value}) is not None", BOOLEAN, text, pattern)

    def _is_null(self, operand: Node, negated: str | None) -> Term:
        term = self.term(operand)
        return self.code.let(f"{term.value} is {'not ' if negated else ''}None", BOOLEAN, term)

    def _among(self, operand: Node, *nodes: Node) -> Term:
        term, choices = self.term(operand), self.terms(nodes)
        type, *others = {schemas.common(term.type, each.type) for each in choices}
        if not others and type not in UNTYPED:
            known = [self.code.literals.get(self._promoted(each, type).value) for each in choices]
            if None not in known:
                term = self._promoted(term, type)
                return self.code.strict(f"{term.value} in {self.code.constant(frozenset(known))}", BOOLEAN, term)
        made = self.decided(True, [self._compared(term._replace(steps=()), "==", each) for each in choices])
        return made._replace(steps=term.steps + made.steps)

    def _opposite(self, operand: Node) -> Term:
        term = self.condition(operand)
        return self.code.strict(f"not {term.value}", BOOLEAN, term)

    def _either(self, *nodes: Node) -> Term:
        return self.decided(True, [*map(self.condition, nodes)])

    def _both(self, *nodes: Node) -> Term:
        return self.decided(False, [*map(self.condition, nodes)])

    def decided(self, by: bool, terms: Sequence[Term]) -> Term:
        """That value as soon as one of them has it. Otherwise null if any is null, and else its opposite."""
        result = self.code.variable()
        steps = [*terms[0].steps, f"{result} = {terms[0].value}"]
        for term in terms[1:]:
            settle = f"if {term.value} is not {not by}: {result} = {term.value}"
            steps += [f"if {result} is not {by}:", *indented([*term.steps, settle])]
        return Term(result, BOOLEAN, tuple(steps))

    def _choice(self, condition: Node, then: Node, otherwise: Node) -> Term:
        return self._chosen([self.condition(condition)], self.terms([then, otherwise]))

    def _case(self, subject: Node | None, *rest: Any) -> Term:
        *whens, otherwise = rest
        results = self.terms([each.children[1] for each in whens])
        results.append(self.term(otherwise) if otherwise else Term("null", NULL))
        if subject is None:
            return self._chosen([self.condition(each.children[0]) for each in whens], results)
        term = self.term(subject)
        tests = [self._compared(term._replace(steps=()), "==", self.term(each.children[0])) for each in whens]
        made = self._chosen(tests, results)
        return made._replace(steps=term.steps + made.steps)

    def _chosen(self, tests: Sequence[Term], results: Sequence[Term]) -> Term:
        """The result of the first test that is true, or the last if all are false. One that is null gives null."""
        type = schemas.common(*(each.type for each in results))
        result, last = self.code.variable(), self.code.variable()
        steps = [f"{result}, {last} = None, False"]
        for test, each in zip([*tests, Term("True", BOOLEAN)], results, strict=True):
            chosen = self.code.cast(each, type)
            take = indented([*chosen.steps, f"{result} = {chosen.value}"])
            steps += [f"if {last} is False:", *indented([*test.steps, f"if {last} := {test.value}:", *take])]
        return Term(result, type, tuple(steps), results[0].name)

    def sort_key(self, nodes: Sequence[Node]) -> tuple[Term, bool]:
        """With whether to sort in reverse. Nulls are least."""
        keys = [
            (term, (node.children[1] or "").lower() == "desc")
            for node in nodes
            for term in self.terms(node.children[:1])
        ]
        reverse, parts = keys[0][1], []
        for term, descends in keys:
            if term.type.kind in ("bag", "map"):
                raise Mistake(f"{term.name or 'This'} is {term.type.noun}, which has no order.")
            if term.type.is_flat and term.type.kind not in ("tuple", REST.kind):
                part = f"{term.value} is not None, {term.value}"
            else:
                part = f"{self.code.constant(values.rank)}({term.value}),"
            parts.append(f"*({part})" if descends == reverse else f"{self.code.constant(values.Descending)}(({part}))")
        return Term(tuple_of(parts), ANY, steps_of(term for term, _ in keys)), reverse


def function_name(callee: Node) -> str | None:
    """To the grammar, a name with dots is a chain of projections."""
    if callee.data == "reference":
        return str(callee.children[0])
    if callee.data == "projection" and len(callee.children) == 2 and (start := function_name(callee.children[0])):
        return f"{start}.{callee.children[1].children[0]}"
    return None


def _element(row: str, schema: Schema, index: int) -> str:
    return f"{row}[{index}]" if schema is not None else f"({row}[{index}] if len({row}) > {index} else None)"

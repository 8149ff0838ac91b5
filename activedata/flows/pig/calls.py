"""What the name of a function means in a script, and the code for a call of it."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable
from typing import Any

from activedata import InvalidInput
from activedata.errors import quote, suggest
from activedata.flows.modules import Modules
from activedata.flows.pig import aggregates, functions, udfs, values
from activedata.flows.pig.code import Term
from activedata.flows.pig.expressions import REST, Scope
from activedata.flows.pig.functions import BUILTINS, Builtin
from activedata.flows.pig.grammar import Node, fields_of, parse
from activedata.flows.pig.paths import path_of
from activedata.flows.pig.schemas import (
    ANY,
    BOOLEAN,
    BYTES,
    DOUBLE,
    LONG,
    NUMBERS,
    TEXT,
    UNTYPED,
    WHOLE,
    Field,
    Mistake,
    Type,
)
from activedata.flows.pig.source import unquoted

_SPECIAL = "ABS", "CONCAT", "IsEmpty", "ROUND", "SIZE", "TOBAG", "TOTUPLE"
_PACKAGES = "org.apache.pig.builtin.", "org.apache.pig.piggybank.storage."
_PYTHONS = "jython", "streaming_python", "python", "org.apache.pig.scripting.jython.jythonscriptengine"


class Unusable(Exception):
    """A statement depends on one whose problem has been told."""


class Library:
    def __init__(self, folder: str) -> None:
        self.modules = Modules(folder)
        self.used: list[object] = []
        """What each name was found to mean, since this was last emptied."""
        self._own: dict[str, Callable[..., Any]] = {}
        self._defined: dict[str, tuple[str, tuple[str, ...]]] = {}
        self._broken: set[str] = set()

    def register(self, path: str, language: Node | None, namespace: str | None) -> None:
        path, prefix = path_of(path), f"{namespace}." if namespace else ""
        if path.endswith(".jar") and "piggybank" in path.lower():  # for CSVExcelStorage, which is built in here
            return
        try:
            if path.endswith(".jar") or (language and ".".join(language.children).lower() not in _PYTHONS):
                what = ".".join(language.children) if language else "Java"
                raise InvalidInput(f"Functions in {what} are not supported. Register a Python file.")
            self._own |= {prefix + name: each for name, each in udfs.functions_of(self.modules, path).items()}
        except InvalidInput as error:
            self._broken.add(namespace or "")
            raise Mistake(str(error)) from None

    def define(self, alias: str, function: Node) -> None:
        self._defined[str(alias)] = self.constructed(function)

    def constructed(self, function: Node) -> tuple[str, tuple[str, ...]]:
        """The name and arguments that it stands for, after USING or DEFINE."""
        dotted, *arguments = function.children
        name, defined = self.resolve(".".join(dotted.children))
        return name, tuple(map(unquoted, arguments)) or defined

    def resolve(self, written: str) -> tuple[str, tuple[str, ...]]:
        name, arguments = self._defined.get(written, (written, ()))
        for package in _PACKAGES:
            name = name.removeprefix(package)
        self.used.append((name, arguments, self._own.get(name)))
        return name, arguments

    def aggregate(self, written: str) -> str | None:
        name, _ = self.resolve(written)
        return name if name in aggregates.NAMES and name not in self._own else None

    def call(self, scope: Scope, written: str, nodes: list[Node]) -> Term:
        name, arguments = self.resolve(written)
        if name not in (known := [*self._own, *BUILTINS, *aggregates.NAMES, *_SPECIAL]):
            if name.rpartition(".")[0] in self._broken:
                raise Unusable
            longer = [each for each in self._own if each.endswith(f".{name}")]
            advice = suggest(longer[0] if longer else name, [*known, *self._defined])
            advice = advice if "Did you" in advice else ""
            raise Mistake(f"The function {quote(name)} is not built in here, and no REGISTER has given it.{advice}")
        if arguments:
            raise Mistake(f"{name} takes no arguments in DEFINE. Give them in the call.")
        terms = scope.terms(nodes)
        if name in self._own:
            return _own(scope, name, self._own[name], terms)
        if name == "TOTUPLE":
            if not terms:
                raise Mistake("TOTUPLE takes at least one argument.")
            return scope.packed(terms)
        if any(each.type == REST for each in terms):
            raise Mistake(f"The number of fields is not known here, so {name} cannot take them all.")
        if name in aggregates.NAMES and any(each.data == "star" for each in nodes):
            raise Mistake(f"{name} takes a bag, not *. After GROUP A, write {name}(A).")
        return _builtin(scope, name, BUILTINS[name], terms) if name in BUILTINS else _special(scope, name, terms)


def _count(name: str, terms: list[Term], least: int, most: int) -> None:
    if not least <= len(terms) <= most:
        wanted = f"{least} to {most} arguments" if least < most else f"{most} argument{'s' * (most > 1)}"
        raise Mistake(f"{name} takes {wanted}, not {len(terms)}.")


def _builtin(scope: Scope, name: str, builtin: Builtin, terms: list[Term]) -> Term:
    _count(name, terms, len(builtin.takes) - builtin.optional, len(builtin.takes))
    given = [
        scope.pattern(term) if index == builtin.pattern else scope.expect(term, type, f"Argument {index + 1} of {name}")
        for index, (term, type) in enumerate(zip(terms, builtin.takes, strict=False))
    ]
    call = f"{scope.code.constant(builtin.function)}({', '.join(each.value for each in given)})"
    return scope.code.strict(call, builtin.gives, *given)


def _special(scope: Scope, name: str, terms: list[Term]) -> Term:
    if name == "TOBAG":
        return scope.bagged(terms)
    if name == "CONCAT":
        _count(name, terms, 2, 100)
        texts = [scope.expect(each, TEXT, "An argument of CONCAT") for each in terms]
        type = BYTES if all(each.type in UNTYPED for each in terms) else TEXT
        return scope.code.strict(" + ".join(each.value for each in texts), type, *texts)
    _count(name, terms, 1, 1)
    [term] = terms
    code = scope.code
    if name == "SIZE":
        return code.strict(f"{'len' if term.type == TEXT else code.constant(functions.size)}({term.value})", LONG, term)
    if name == "ABS":
        term = term if term.type in NUMBERS else scope.expect(term, DOUBLE, "The argument of ABS")
        made = code.strict(f"abs({term.value})", term.type, term)
        return code.bounded(made) if term.type in WHOLE else made
    if name == "ROUND":
        term = term if term.type in WHOLE else scope.expect(term, DOUBLE, "The argument of ROUND")
        return code.bounded(code.strict(f"{code.constant(functions.rounded)}({term.value})", LONG, term))
    if name == "IsEmpty":
        term = term if term.type.kind == "map" else scope.expect(term, Type("bag"), "The argument of IsEmpty")
        return code.strict(f"not {term.value}", BOOLEAN, term)
    return aggregates.of_bag(scope, name, term)


def _own(scope: Scope, name: str, function: Callable[..., Any], terms: list[Term]) -> Term:
    code, (field, type) = scope.code, _declared(name, function)
    if all(each.type != REST for each in terms):
        with contextlib.suppress(ValueError):  # some of Python's own have no signature
            try:
                inspect.signature(function).bind(*terms)
            except TypeError as error:
                raise Mistake(f"{name} cannot take {len(terms)} argument{'s' * (len(terms) != 1)}: {error}.") from None
    arguments, terms = [], [*map(code.widened, terms)]
    for term in terms:
        is_shallow = term.type.kind == "bag" and Type("tuple", term.type.fields).is_flat
        copy = "" if term.type.is_flat and term.type != REST else code.constant(values.copied)
        shallow = f"None if {term.value} is None else {term.value}[:]"
        arguments.append(shallow if is_shallow else f"{'*' * (term.type == REST)}{copy}({term.value})")
    result = code.let(f"{code.constant(function)}({', '.join(arguments)})", ANY, *terms)
    made = code.fitted(result._replace(name=f"the result of {name}", steps=()), type)
    if type in (TEXT, BOOLEAN):  # the usual results cost no second call
        usual = f"if type({result.value}) is {'str' if type == TEXT else 'bool'}: {made.value} = {result.value}"
        made = made._replace(steps=(usual, f"else: {made.steps[0]}"))
    return made._replace(name=field, steps=result.steps + made.steps)


def _declared(name: str, function: Callable[..., Any]) -> Field:
    if (schema := getattr(function, "outputSchema", None)) is None:
        return Field(None, ANY)
    try:
        fields = fields_of(parse(str(schema), "fields"), ANY) or ()
    except Mistake as mistake:
        raise Mistake(f"The outputSchema of {name}, {quote(schema)}, is wrong. {mistake}") from None
    return fields[0] if len(fields) == 1 else Field(None, Type("tuple", fields))

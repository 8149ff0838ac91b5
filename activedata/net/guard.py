"""`where` expressions: a small subset of Python, parsed into closures and never passed to `eval`.

The logic has three values. A missing fact or a wrong type gives None, for unknown; `not` keeps it unknown;
`and` and `or` are decided only if the known operands decide them. A guard matches only when it is True.
"""

from __future__ import annotations

import ast
import functools
import math
import operator
import warnings
from collections.abc import Callable, Collection, Mapping
from typing import Any

from activedata import limits
from activedata.errors import InvalidInput, quote, suggest
from activedata.net.text import check_text

Term = Callable[[Collection[str], Mapping[str, Any], str], Any]

_ALLOWED = (
    'A guard may use tags, facts.NAME, id, has("NAME"), literals, comparisons, in, + - * / % **, '
    "startswith, endswith, and, or, not."
)
_ORDERINGS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,  # in floats, so that no power takes long
}
_KINDS: dict[type, str] = {int: "number", float: "number", str: "string", bool: "boolean", list: "list", dict: "map"}


class Guard:
    """A parsed `where` expression."""

    def __init__(self, source: str) -> None:
        self.source = check_text(source, "where", limits.GUARD_LENGTH)
        self._tree = self._parse()
        self._term = self._condition(self._tree, 0)

    def judge(self, tags: Collection[str], facts: Mapping[str, Any], id: str) -> bool | None:
        """True, False, or None for unknown."""
        verdict = self._term(tags, facts, id)
        return verdict if type(verdict) is bool else None

    def explain(self, tags: Collection[str], facts: Mapping[str, Any], id: str) -> str:
        """The verdict in words, with the values that it rests on."""
        verdict = {True: "true", False: "false", None: "unknown"}[self.judge(tags, facts, id)]
        nodes = [node for node in ast.walk(self._tree) if isinstance(node, ast.expr) and _fact_path(node)]
        inner = {node.value for node in nodes if isinstance(node, ast.Attribute | ast.Subscript)}
        values = {ast.unparse(node): self._compile(node, 0)(tags, facts, id) for node in nodes if node not in inner}
        seen = ", ".join(f"{name} is {'missing' if value is None else quote(value)}" for name, value in values.items())
        return f"{self.source} is {verdict}" + (f" ({seen})" if seen else "")

    def _parse(self) -> ast.expr:
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(f"({self.source}\n)", mode="eval").body
        except SyntaxError as error:
            column = min(max((error.offset or 1) - 1, 1), len(self.source))
            raise InvalidInput(
                f"The guard {quote(self.source)} is malformed at column {column}: {error.msg}."
            ) from None
        except (RecursionError, MemoryError):
            raise InvalidInput(f"The guard is nested more than {limits.GUARD_DEPTH} deep.") from None

    def _refuse(self, node: ast.expr, reason: str) -> InvalidInput:
        column = max(node.col_offset + (node.lineno > 1), 1)
        return InvalidInput(f"The guard {quote(self.source)} is not allowed at column {column}: {reason}")

    def _condition(self, node: ast.expr, depth: int) -> Term:
        """Like `_compile`, where only true or false can be meant."""
        term = self._compile(node, depth)
        literal = isinstance(node, ast.Constant) and not isinstance(node.value, bool)
        if literal or isinstance(node, ast.Name | ast.List | ast.Tuple | ast.Set | ast.BinOp):
            raise self._refuse(node, f'{ast.unparse(node)} is not a condition, as "jpg" in tags or facts.size > 0 are.')
        return term

    def _compile(self, node: ast.expr, depth: int) -> Term:
        if depth > limits.GUARD_DEPTH:
            raise self._refuse(node, f"it is nested more than {limits.GUARD_DEPTH} deep.")
        depth += 1
        if path := _fact_path(node):
            return _fact(path)
        match node:
            case ast.Constant(value=str() | int() | float() as value):
                return lambda tags, facts, id: value
            case ast.Constant(value=None):
                raise self._refuse(node, 'a fact is never None. Ask has("NAME").')
            case ast.Name(id="id"):
                return lambda tags, facts, id: id
            case ast.Name(id="tags" | "facts" as name):
                usage = '"NAME" in tags' if name == "tags" else 'facts.NAME or has("NAME")'
                raise self._refuse(node, f"write {usage}.")
            case ast.Name(id=name):
                near = suggest(name, ["tags", "facts", "id", "True", "False"])
                hint = near if "Did" in near else f' Write facts.{name} for a fact, or "{name}" for a string.'
                raise self._refuse(node, f"{name} is not a known name.{hint}")
            case ast.List(elts=nodes) | ast.Tuple(elts=nodes) | ast.Set(elts=nodes):
                elements = [self._compile(element, depth) for element in nodes]
                return lambda tags, facts, id: [element(tags, facts, id) for element in elements]
            case ast.BoolOp(op=op, values=nodes):
                return _junction([self._condition(value, depth) for value in nodes], isinstance(op, ast.Or))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return _negation(self._condition(operand, depth))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return _apply(_calculation(operator.sub), lambda tags, facts, id: 0, self._compile(operand, depth))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                calculate = _calculation(_ARITHMETIC[type(op)])
                return _apply(calculate, self._compile(left, depth), self._compile(right, depth))
            case ast.Compare(left=left, ops=ops, comparators=rights):
                pairs = zip([left, *rights], ops, rights, strict=False)
                links = [self._comparison(a, op, b, depth) for a, op, b in pairs]
                return links[0] if len(links) == 1 else _junction(links, False)
            case ast.Call(func=ast.Name(id="has"), args=[ast.Constant(value=str(name))], keywords=[]):
                return lambda tags, facts, id: name in facts
            case ast.Call(func=ast.Attribute(value=text, attr="startswith" | "endswith" as end), args=[affix]) if (
                not node.keywords
            ):
                return _apply(_affix(getattr(str, end)), self._compile(text, depth), self._compile(affix, depth))
            case ast.Attribute(value=ast.Name() as owner) | ast.Subscript(value=ast.Name() as owner):
                self._compile(owner, depth)  # a misspelt "facts" has a better message of its own
        raise self._refuse(node, _ALLOWED)

    def _comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr, depth: int) -> Term:
        first = self._compile(left, depth)
        if isinstance(op, ast.In | ast.NotIn) and isinstance(right, ast.Name) and right.id == "tags":
            term = _apply(lambda tag, tags: tag in tags if type(tag) is str else None, first, lambda tags, *_: tags)
        elif isinstance(op, ast.In | ast.NotIn):
            term = _apply(_within, first, self._compile(right, depth))
        elif isinstance(op, ast.Eq | ast.NotEq):
            term = _apply(_equal, first, self._compile(right, depth))
        elif type(op) in _ORDERINGS:
            term = _apply(_ordering(_ORDERINGS[type(op)]), first, self._compile(right, depth))
        else:
            raise self._refuse(left, 'write == for "is", and has("NAME") to ask whether a fact is there.')
        return _negation(term) if isinstance(op, ast.NotIn | ast.NotEq) else term


@functools.lru_cache(maxsize=4_096)
def _parsed(source: str) -> Guard:
    return Guard(source)


def guard(source: object) -> Guard:
    """The guard that this text spells. Raises `InvalidInput`, with the column, if it is not allowed."""
    if callable(source):
        raise InvalidInput('where must be text, such as "facts.size > 0": no code travels to the service.')
    return _parsed(check_text(source, "where", limits.GUARD_LENGTH))


def _fact_path(node: ast.AST) -> list[str]:
    """["a", "b"] for facts.a["b"], and nothing for any other kind of expression."""
    path: list[str] = []
    while True:
        match node:
            case (
                ast.Attribute(value=owner, attr=name) | ast.Subscript(value=owner, slice=ast.Constant(value=str(name)))
            ):
                path.insert(0, name)
                node = owner
            case ast.Name(id="facts") if path and path[-1] not in ("startswith", "endswith"):
                return path
            case _:
                return []


def _fact(path: list[str]) -> Term:
    def look_up(tags: Collection[str], facts: Mapping[str, Any], id: str) -> Any:
        value: Any = facts
        for name in path:
            value = value.get(name) if type(value) is dict else None
        return value

    return look_up


def _apply(function: Callable[[Any, Any], Any], left: Term, right: Term) -> Term:
    return lambda tags, facts, id: function(left(tags, facts, id), right(tags, facts, id))


def _negation(term: Term) -> Term:
    return lambda tags, facts, id: not value if type(value := term(tags, facts, id)) is bool else None


def _junction(terms: list[Term], decisive: bool) -> Term:
    """`or` if `decisive` is True, `and` if it is False."""

    def judge(tags: Collection[str], facts: Mapping[str, Any], id: str) -> bool | None:
        verdict: bool | None = not decisive
        for term in terms:
            value = term(tags, facts, id)
            if value is decisive:
                return bool(decisive)
            if type(value) is not bool:
                verdict = None
        return verdict

    return judge


def _shared_kind(left: Any, right: Any) -> str | None:
    kind = _KINDS.get(type(left))
    return kind if kind == _KINDS.get(type(right)) else None


def _equal(left: Any, right: Any) -> bool | None:
    return bool(left == right) if _shared_kind(left, right) else None


def _ordering(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool | None]:
    return lambda left, right: compare(left, right) if _shared_kind(left, right) in ("number", "string") else None


def _within(part: Any, whole: Any) -> bool | None:
    if type(whole) is list and part is not None:
        verdicts = {_equal(part, element) for element in whole}
        return True if True in verdicts else None if None in verdicts else False
    return part in whole if type(part) is str and type(whole) in (str, dict) else None


def _affix(test: Callable[[str, tuple[str, ...]], bool]) -> Callable[[Any, Any], bool | None]:
    def judge(text: Any, affix: Any) -> bool | None:
        affixes = tuple(affix) if type(affix) is list else (affix,)
        return test(text, affixes) if all(type(each) is str for each in (text, *affixes)) else None

    return judge


def _calculation(calculate: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def number(left: Any, right: Any) -> Any:
        if _shared_kind(left, right) != "number":
            return None
        try:
            result = calculate(left, right)
            return result if math.isfinite(result) else None
        except (ArithmeticError, ValueError):
            return None

    return number

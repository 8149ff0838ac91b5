"""From the text of an argument to its value. The block's annotation decides what the text means."""

from __future__ import annotations

import contextlib
import enum
import inspect
import json
import pathlib
import re
import types
import typing
import warnings
from collections import abc
from collections.abc import Callable, Mapping
from typing import Any

from activedata import InvalidInput
from activedata.errors import quote, suggest
from activedata.flows.topologies import datatypes
from activedata.flows.topologies.declaring import Check
from activedata.flows.topologies.documents import LARGEST, Node

_PARAMETER = re.compile(r"\$(\$?)(?:\{([^{}]*)\}|(\w+))")
_JSON = re.compile(r"true|false|null|-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_POSIX_CLASS = re.compile(r"(?<!\\)(\[:(?:alnum|alpha|blank|cntrl|x?digit|graph|lower|print|punct|space|upper):\])")
_NULLS = ("null", "Null", "NULL", "~")
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SCALARS: dict[Any, tuple[Callable[[str], Any], str]] = {
    str: (str, "text"),
    int: (int, "a whole number"),
    float: (float, "a number"),
    bool: (lambda text: _TRUTHS[text.lower()], "true or false"),
    bytes: (str.encode, "text"),
    pathlib.Path: (pathlib.Path, "a path"),
}
_LISTS: dict[Any, type] = {list: list, set: set, frozenset: frozenset, tuple: tuple, abc.Set: frozenset}
_LISTS |= dict.fromkeys([abc.Sequence, abc.Iterable, abc.Collection], list)


class Parameters:
    """Those of one copy of a topology: what it was given, else what its user has, else its own defaults."""

    def __init__(self, defaults: Mapping[str, str], given: Mapping[str, str], outer: Parameters | None = None) -> None:
        self.values: dict[str, str] = {**defaults, **(outer.values if outer else {}), **given}
        self.known = set(defaults)
        """The names that it declares or has been asked for."""
        self.given, self._outer = given, outer
        for name in defaults:
            self._note(name)

    def fill(self, text: str) -> str:
        """Once only, so a value is never read for further names. `$${name}` stands for itself, less a dollar.

        So does `$$name`, of a parameter's name. With one dollar that is refused, as a slip for `${name}`.
        """
        marks = [each for each in _PARAMETER.finditer(text) if each[3] is None or each[3] in self.values]
        if bare := next((each[3] for each in marks if each[3] and not each[1]), None):
            raise InvalidInput(f"Write ${{{bare}}} for the parameter, or $${bare} for the text ${bare}.")
        names = [each[2] for each in marks if not each[1]]
        for name in names:
            self._note(name)
        if (missing := next((name for name in names if name not in self.values), None)) is not None:
            raise InvalidInput(
                f"The parameter {quote(missing)} has no value. Give it with --param, or a default under params."
            )
        if sum(len(self.values[name]) for name in names) > LARGEST // 64:
            raise InvalidInput("Its parameters come to more than 65,536 characters.")
        return _PARAMETER.sub(self._filling, text)

    def _filling(self, found: re.Match[str]) -> str:
        if found[3] and found[3] not in self.values:
            return found[0]
        return found[0][1:] if found[1] else self.values[found[2]]

    def _note(self, name: str) -> None:
        self.known.add(name)
        if self._outer is not None and name not in self.given:
            self._outer._note(name)


class Converter:
    """`function` finds one by its name. Every method raises `InvalidInput`, with a sentence about "it"."""

    def __init__(self, params: Parameters, function: Callable[[str], Callable[..., Any]]) -> None:
        self._params, self._function = params, function

    def filled(self, node: Node) -> Node:
        if isinstance(node.value, str):
            text = self._params.fill(node.value)
            return (
                node if text == node.value else node._replace(value=text, is_plain=node.is_plain and text not in _NULLS)
            )
        if isinstance(node.value, list):
            return node._replace(value=[*map(self.filled, node.value)])
        return node._replace(value={key: self.filled(each) for key, each in node.value.items()})

    def convert(self, node: Node, annotation: Any) -> Any:
        """The node is already `filled`."""
        origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
        kind = origin or annotation
        if origin is typing.Annotated:
            value = self.convert(node, parts[0])
            if failed := next((each for each in parts if isinstance(each, Check) and not each.test(value)), None):
                raise _wrong(failed.wanted, node)
            return value
        if datatypes.of(annotation) == datatypes.ANY or isinstance(annotation, typing.TypeVar):
            return plain(node)
        if origin in (typing.Union, types.UnionType):
            return self._either(node, parts)
        if origin is typing.Literal:
            return _chosen(node, {str(each): each for each in parts})
        if isinstance(kind, enum.EnumType):
            return _chosen(node, kind.__members__)
        if kind in _LISTS:
            return self._list(node, kind, parts)
        if kind in (dict, abc.Mapping) or typing.is_typeddict(kind):
            return self._mapping(node, *(parts or (str, Any)))
        if isinstance(annotation, typing.NewType):
            return self.convert(node, annotation.__supertype__)
        return self._scalar(node, kind)

    def _scalar(self, node: Node, kind: Any) -> Any:
        if kind is abc.Callable and isinstance(node.value, str):
            return self._function(node.value)
        if kind is re.Pattern and isinstance(node.value, str):
            return _pattern(node.value)
        if kind in (abc.Callable, re.Pattern):
            raise _wrong("a function's name" if kind is abc.Callable else "a regular expression, in quotes", node)
        if kind not in _SCALARS:
            raise InvalidInput(f"The block wants a {datatypes.of(kind)}, which a topology cannot give.")
        read, wanted = _SCALARS[kind]
        if isinstance(node.value, str):
            with contextlib.suppress(ValueError, KeyError):
                return read(node.value)
        raise _wrong(wanted, node)

    def _either(self, node: Node, choices: tuple[Any, ...]) -> Any:
        if types.NoneType in choices and node.is_plain and node.value in _NULLS:
            if node.value == "~" and any(datatypes.of(each).kind is str for each in choices):
                raise InvalidInput('A bare ~ is unclear here. Write "~" for the sign, or null for no value.')
            return None
        if str in choices and type(value := plain(node)) in {*choices} - {list, dict, types.NoneType}:
            return value
        errors = []
        for choice in sorted(set(choices) - {types.NoneType}, key=lambda each: (each is float, choices.index(each))):
            try:
                return self.convert(node, choice)
            except InvalidInput as error:
                errors.append(error)
        raise errors[-1 if isinstance(node.value, list) else 0]

    def _list(self, node: Node, kind: Any, parts: tuple[Any, ...]) -> Any:
        if not isinstance(node.value, list):
            raise _wrong("a list, as in [a, b]", node)
        if kind is not tuple or not parts or ... in parts:
            parts = (parts[0] if parts else Any,) * len(node.value)
        if len(parts) != len(node.value):
            raise InvalidInput(f"It must be a list of {len(parts)}, not of {len(node.value)}.")
        values = [*map(self.convert, node.value, parts)]
        try:
            return _LISTS[kind](values)
        except TypeError:
            raise InvalidInput("A set cannot hold lists or mappings.") from None

    def _mapping(self, node: Node, keys: Any, values: Any) -> dict[Any, Any]:
        if not isinstance(node.value, dict):
            raise _wrong("a mapping", node)
        entries = node.value.items()
        made = {self.convert(Node(key, each.line), keys): self.convert(each, values) for key, each in entries}
        if len(made) < len(entries):
            raise InvalidInput("Two of its keys are equal.")
        return made


def plain(node: Node) -> Any:
    """With no annotation to go by, a scalar is text unless it is a number, a truth or null just as JSON writes them."""
    if isinstance(node.value, str):
        return json.loads(node.value) if node.is_plain and _JSON.fullmatch(node.value) else node.value
    if isinstance(node.value, list):
        return [*map(plain, node.value)]
    return {key: plain(each) for key, each in node.value.items()}


def wanted(parameter: inspect.Parameter) -> Any:
    """Its annotation, or else what its default suggests."""
    annotation, default = parameter.annotation, parameter.default
    if annotation is not parameter.empty:
        return annotation | None if default is None and isinstance(annotation, type) else annotation
    if default is not parameter.empty and callable(default):
        return Callable
    return {str: str, bool: bool, int: int | float, float: float}.get(type(default), Any)


def _pattern(text: str) -> re.Pattern[str]:
    if found := _POSIX_CLASS.search(text):  # Python would take it for a set of those letters
        raise InvalidInput(rf"Python's regular expressions have no {found[1]}. Write a range, or \d, \s or \w.")
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise InvalidInput(f"{quote(text)} is no regular expression: {error}.") from None


def _chosen(node: Node, choices: Mapping[str, Any]) -> Any:
    if isinstance(node.value, str) and node.value in choices:
        return choices[node.value]
    raise InvalidInput(f"It cannot be {node}.{suggest(node.value, choices)}")


def _wrong(wanted: str, node: Node) -> InvalidInput:
    return InvalidInput(f"It must be {wanted}, not {node}.")

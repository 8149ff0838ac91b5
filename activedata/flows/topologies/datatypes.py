"""The types of inputs and outputs, and whether one fits another.

Checking is gradual: what is not annotated fits anything. Type variables carry what is known through generic blocks, so
lines that have been filtered and sorted are still known to be text.
"""

from __future__ import annotations

import inspect
import types
import typing
from collections import abc, deque
from typing import Any, NamedTuple, TypeVar

from activedata.dataflow.rows import Rows

_UNION = typing.Union
_COLLECTIONS = (tuple, set, frozenset, deque, abc.Set, abc.MutableSequence, abc.KeysView, abc.ValuesView, abc.ItemsView)
_LARGEST = 200
"""Parts in a type. Each block of a chain may double them, so a larger one is forgotten."""


class Type(NamedTuple):
    kind: Any
    """A class, a type variable, `Any`, `Union`, or the `...` of a tuple."""
    parts: tuple[Type, ...] = ()

    def __str__(self) -> str:
        if self.kind is _UNION:
            return " | ".join(map(str, self.parts))
        name = {types.NoneType: "None", ...: "..."}.get(self.kind) or self.kind.__name__
        return f"{name}[{', '.join(map(str, self.parts))}]" if self.parts else name

    @property
    def size(self) -> int:
        return 1 + sum(part.size for part in self.parts)


ANY, _MORE = Type(Any), Type(...)
Bound = dict[Any, Type]


def of(annotation: Any) -> Type:
    """`Rows` are a list. What cannot be checked is `ANY`."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is None or annotation is ... or isinstance(annotation, TypeVar):
        return Type(types.NoneType if annotation is None else annotation)
    if origin is typing.Annotated:
        return of(parts[0])
    if origin in (_UNION, types.UnionType, typing.Literal):
        return union(*(Type(type(each)) if origin is typing.Literal else of(each) for each in parts))
    if isinstance(annotation, typing.NewType):
        return of(annotation.__supertype__)
    kind = origin or annotation
    if not isinstance(kind, type) or kind in (Any, object, inspect.Parameter.empty):
        return ANY
    if origin is abc.ItemsView and parts:
        return Type(origin, (Type(tuple, tuple(map(of, parts))),))
    if origin is abc.Callable or typing.is_typeddict(kind):
        return Type(origin if origin is abc.Callable else dict)
    return Type(list if kind is Rows else kind, tuple(map(of, parts)))


def union(*members: Type) -> Type:
    flat = dict.fromkeys(part for each in members for part in (each.parts if each.kind is _UNION else [each]))
    return ANY if ANY in flat else next(iter(flat)) if len(flat) == 1 else Type(_UNION, tuple(flat))


def fits(given: Type, wanted: Type, bound: Bound) -> bool:
    """Adds to `bound` what it learns of the variables in `wanted`. One that is met twice stands for either type."""
    if isinstance(wanted.kind, TypeVar):
        bound[wanted.kind] = union(bound.get(wanted.kind, given), given)
        return True
    if ANY in (given, wanted):
        return all(fits(ANY, part, bound) for part in wanted.parts)
    if given.kind is _UNION:
        return all(fits(each, wanted, bound) for each in given.parts)
    if wanted.kind is _UNION:
        choices = sorted(wanted.parts, key=lambda each: isinstance(each.kind, TypeVar))
        chosen = next((each for each in choices if fits(given, each, dict(bound))), None)
        return chosen is not None and fits(given, chosen, bound)
    if given.kind is list and wanted.kind is tuple and len(wanted.parts) == 2 and _MORE not in wanted.parts:
        given = Type(tuple, (element(given), _MORE))  # a line that was split in two is a pair, as in Spark
    if not _is_kind_of(given.kind, wanted.kind):
        return False
    pairs = _paired(given, wanted)
    return pairs is not None and all(fits(one, other, bound) for one, other in pairs)


def filled(generic: Type, bound: Bound) -> Type:
    if isinstance(generic.kind, TypeVar):
        return bound.get(generic.kind, ANY)
    parts = tuple(filled(part, bound) for part in generic.parts)
    made = union(*parts) if generic.kind is _UNION else Type(generic.kind, parts)
    return made if made.size <= _LARGEST else Type(generic.kind) if generic.kind is not _UNION else ANY


def element(collection: Type) -> Type:
    return collection.parts[0] if collection.parts else ANY


def as_records(given: Type) -> Type:
    """What an input of `Rows` makes of a value: any collection but text or a mapping gives its elements."""
    if given.kind is _UNION:
        return union(*map(as_records, given.parts))
    if given.kind not in _COLLECTIONS:
        return given
    return Type(list, (union(*(part for part in given.parts if part != _MORE)) if given.parts else ANY,))


def is_immutable(given: Type) -> bool:
    if given.kind in (tuple, _UNION):
        return bool(given.parts) and all(map(is_immutable, given.parts))
    return given.kind in (str, bytes, int, float, bool, types.NoneType, ...)


def _is_kind_of(given: type, wanted: type) -> bool:
    try:
        return issubclass(given, (int, float) if wanted is float else wanted)
    except TypeError:  # a protocol, which only an instance could be tested against
        return True


def _paired(given: Type, wanted: Type) -> list[tuple[Type, Type]] | None:
    """Which of their parts must fit. None for tuples of different lengths."""
    own = (Type(str),) if given.kind is str else given.parts
    others = [part for part in wanted.parts if part != _MORE]
    if not own or not others:
        return [(ANY, part) for part in others]
    if given.kind is not tuple:
        return list(zip(own, others, strict=False))
    if wanted.kind is not tuple or _MORE in wanted.parts:
        return [(part, others[0]) for part in own if part != _MORE]
    if _MORE in own:
        return [(own[0], part) for part in others]
    return list(zip(own, others, strict=True)) if len(own) == len(others) else None

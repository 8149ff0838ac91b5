"""A digest of a value in memory that is the same in every process, however deep the value is.

It stops at functions, classes and modules. Whether their insides count is the fingerprint's to say.
"""

from __future__ import annotations

import contextlib
import copyreg
import dis
import functools
import hashlib
import inspect
import itertools
import logging
import marshal
import sqlite3
import sys
from collections.abc import Callable, ItemsView, Iterator, KeysView, ValuesView
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any, NamedTuple

Definition = FunctionType | type | ModuleType

_PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes, type(...)})
_AMBIENT = (("os", "environ"), ("random", "_inst"), ("numpy.random.mtrand", "_rand"))
"""The process's own, which `from random import choice` names as much as `random.choice` does."""
_UNREAD, _GAP = object(), b"not read"
"""The part and the token that stand for the contents of an object which does not give them."""
_SORTED_BY = 200
"""How many of its first parts give a member of a set its rank."""


class Digest(NamedTuple):
    own: bytes
    definitions: list[Definition]
    """Those that it refers to, in order."""
    is_partial: bool
    """Whether it holds an object that could not be read."""


def digest(value: object, is_users: Callable[[type], bool]) -> Digest:
    hashed, definitions, is_partial = hashlib.sha256(), list[Definition](), False
    for token in _tokens(value, is_users, definitions):
        is_partial |= token is _GAP
        hashed.update(b"%d:" % len(token))
        hashed.update(token)
    return Digest(hashed.digest(), definitions, is_partial)


def _tokens(value: Any, is_users: Callable[[type], bool], definitions: list[Definition] | None) -> Iterator[bytes]:
    """With no list for `definitions`, it only ranks a member of a set, and stays out of further sets."""
    stack, seen = [value], dict[int, tuple[int, object]]()
    while stack:
        kind = type(value := stack.pop())
        if kind is bytes or kind is bytearray:
            yield from (b"bytes", value)
        elif value is _UNREAD:
            yield _GAP
        elif kind in _PLAIN:
            yield _plain(value)
        elif issubclass(kind, FunctionType | type | ModuleType):
            yield ascii([value.__name__ if issubclass(kind, ModuleType) else value.__qualname__]).encode()
            if definitions is not None:
                definitions.append(value)
        elif id(value) in seen:
            yield b"again %d" % seen[id(value)][0]
        else:
            if kind not in (tuple, frozenset, CodeType):  # whether equal constants are one object is chance
                seen[id(value)] = len(seen), value
            if issubclass(kind, set | frozenset):  # their order differs from one process to the next
                parts = [] if definitions is None else _in_order(value, is_users)
            else:
                parts = _parts(value, is_users)
            yield f"<{kind.__name__} of {len(parts)}>".encode()
            if _PLAIN.issuperset(map(type, parts)):  # a large table of words or numbers goes in one step
                yield _plain(parts)
            else:
                stack += reversed(parts)
            if kind.__module__ != "builtins" and is_users(kind):
                stack += [kind, getattr(value, "__dict__", None)] if issubclass(kind, set | frozenset) else [kind]


def _plain(value: Any) -> bytes:
    return marshal.dumps(value, 2)  # later formats say which strings are shared, and that is chance


def _in_order(members: set[object] | frozenset[object], is_users: Callable[[type], bool]) -> list[object]:
    if _PLAIN.issuperset(map(type, members)):
        return sorted(members, key=_plain)
    return sorted(members, key=lambda member: list(itertools.islice(_tokens(member, is_users, None), _SORTED_BY)))


def _parts(value: Any, is_users: Callable[[type], bool]) -> list[Any]:
    kind = type(value)
    if kind is list or kind is tuple:
        return list(value)
    if kind is dict or kind is MappingProxyType:
        return [*value, *value.values()]
    if kind is CodeType:
        return _instructions(value)
    if issubclass(kind, KeysView | ValuesView | ItemsView):
        return list(value)
    if issubclass(kind, property):
        return [value.fget, value.fset, value.fdel]
    if issubclass(kind, functools.cached_property):
        return [value.func]
    if issubclass(kind, staticmethod | classmethod):
        return [value.__func__]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if issubclass(kind, logging.Logger):  # it is named after its module, whose name depends on how that was started
        return []
    if any(value is getattr(sys.modules.get(module), name, None) for module, name in _AMBIENT):
        return []
    if not is_users(kind) and callable(wrapped := inspect.getattr_static(value, "__wrapped__", None)):
        return [wrapped]  # the rest is a library's, such as what it has cached or compiled
    return [] if kind.__module__.startswith("activedata.") else _contents(value, is_users(kind))


def _instructions(code: CodeType) -> list[object]:
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    parts: list[object] = [arguments, code.co_flags & ~inspect.CO_NESTED, code.co_exceptiontable]
    for step in dis.get_instructions(code):
        parts += step.opcode, code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else str(step.argval)
    return parts


def _contents(value: object, is_users: bool) -> list[object]:
    """What a copy of it would be made from, or else what it will tell."""
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        recipe = reducer(value) if reducer else value.__reduce_ex__(4)
        return [recipe] if isinstance(recipe, str) else [list(p) if isinstance(p, Iterator) else p for p in recipe]
    except Exception:  # noqa: BLE001 - each type refuses in its own way
        if type(value).__module__ in ("_thread", "_io"):  # a lock or a file holds nothing that counts
            return []
        return [getattr(value, "__dict__", None) if is_users else _told(value), _UNREAD]


def _told(value: Any) -> object:
    """What a hash has been fed, or what a database in memory holds."""
    with contextlib.suppress(Exception):
        if hasattr(type(value), "hexdigest"):
            return value.name, value.copy().digest()
        if isinstance(value, sqlite3.Connection):
            (cursor := value.cursor()).row_factory = None
            return [value.serialize(name=name) for _, name, file in cursor.execute("PRAGMA database_list") if not file]
    return None

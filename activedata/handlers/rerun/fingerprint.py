"""A digest of what a function would do: its code, and all of the user's own code and values that it names.

It is taken from the objects in memory, which are what will run. Comments, docstrings and line numbers do not count, and
neither does the inside of a library.
"""

from __future__ import annotations

import contextlib
import copyreg
import dis
import functools
import hashlib
import importlib
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

_PLAIN = (type(None), bool, int, float, complex, str, type(...))
_BOOKKEEPING = frozenset({"__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__", "__slotnames__"})
_DEPTH = 100

_state: dict[int, tuple[object, bytes]] = {}
"""Objects that tasks have been seen to change, such as a cache, each with the digest that it had before."""


class Fingerprint:
    def __init__(self, function: Callable[..., object], *values: object) -> None:
        self._package = str(getattr(function, "__module__", None)).partition(".")[0]
        self._done: dict[int, tuple[object, bytes]] = {}
        self._named: dict[int, object] = {}
        self.text = "sha256:" + self._all([function, *values], 0).hex()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """What the function changes in the block is its working state, and no reason to run it again."""
        before = {key: self._alone(value) for key, value in self._named.items() if key not in _state}
        try:
            yield
        finally:
            for key, digest in before.items():
                if self._alone(self._named[key]) != digest:
                    _state[key] = self._done[key]

    def _alone(self, value: object) -> bytes:
        other = Fingerprint(len)
        other._package = self._package
        return other._of(value, 0)

    def _all(self, values: Iterable[object], depth: int) -> bytes:
        return hashlib.sha256(b"".join(self._of(value, depth + 1) for value in values)).digest()

    def _of(self, value: object, depth: int) -> bytes:
        if type(value) in _PLAIN:
            return hashlib.sha256(ascii(hex(value) if type(value) is int else [value]).encode()).digest()
        if isinstance(value, bytes | bytearray):
            return hashlib.sha256(value).digest()
        if known := _state.get(id(value)) or self._done.get(id(value)):
            return known[1]
        self._done[id(value)] = value, b"a cycle"
        if isinstance(value, set | frozenset):  # their order differs from one process to the next
            parts: Iterable[object] = sorted(self._of(each, depth + 1) for each in value)
        else:
            parts = list(self._parts(value)) if depth < _DEPTH else []
        self._done[id(value)] = value, (digest := self._all([type(value).__name__, *parts], depth))
        return digest

    def _parts(self, value: Any) -> Iterator[object]:
        if isinstance(value, FunctionType):
            yield from self._function(value)
        elif isinstance(value, CodeType):
            arguments = value.co_varnames[: value.co_argcount + value.co_kwonlyargcount]
            yield from (arguments, value.co_flags & ~inspect.CO_NESTED, value.co_exceptiontable)
            for step in dis.get_instructions(value):
                yield step.opcode, value.co_consts[step.arg or 0] if step.opcode in dis.hasconst else str(step.argval)
        elif isinstance(value, ModuleType):
            yield value.__name__
        elif isinstance(value, type):
            yield value.__qualname__
            if self._is_users(vars(sys.modules[value.__module__]) if value.__module__ in sys.modules else {}):
                yield value.__bases__
                yield from (self._note(pair) for pair in vars(value).items() if pair[0] not in _BOOKKEEPING)
        elif type(value) in (list, tuple):
            yield from value
        elif type(value) is dict:
            yield from value.items()
        elif isinstance(value, property):
            yield value.fget, value.fset
        elif inspect.ismethod(value):
            yield value.__func__, self._note(("self", value.__self__))
        elif callable(wrapped := inspect.getattr_static(value, "__wrapped__", None)) or _is_descriptor(value):
            yield wrapped if callable(wrapped) else getattr(value, "__func__", None) or value.func
        elif not type(value).__module__.startswith("activedata."):
            yield from _contents(value)

    def _function(self, function: FunctionType) -> Iterator[object]:
        cells = dict(_cells(function))
        if not self._is_users(function.__globals__):  # but a library's decorator may hold a function that is
            yield function.__qualname__, [each for each in cells.values() if isinstance(each, FunctionType)]
            return
        steps = [step for code in _nested(function.__code__) for step in dis.get_instructions(code)]
        rebound = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
        loaded = dict.fromkeys(step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
        named = {name: function.__globals__[name] for name in loaded if name in function.__globals__} | cells
        attributes = sorted({name for code in _nested(function.__code__) for name in code.co_names})
        yield function.__code__
        yield from map(self._note, enumerate(function.__defaults__ or ()))
        yield from map(self._note, (function.__kwdefaults__ or {}).items())
        yield from (self._note(pair) for pair in named.items() if pair[0] not in rebound)
        modules = [value for value in named.values() if isinstance(value, ModuleType)]
        modules += self._imported(function, steps)
        for module in modules:  # the list grows as it is read
            for name in attributes if self._is_users(vars(module)) else ():
                if isinstance(found := vars(module).get(name), ModuleType):
                    modules += [found] * (found not in modules)
                elif found is not None and name not in _BOOKKEEPING:
                    yield self._note((name, found))

    def _imported(self, function: FunctionType, steps: list[dis.Instruction]) -> Iterator[ModuleType]:
        """The user's modules that the function imports as it runs. Libraries are left unloaded."""
        for index, step in enumerate(steps):
            if step.opname == "IMPORT_NAME":
                level, names = (each.argval for each in [s for s in steps[:index] if s.opname != "EXTENDED_ARG"][-2:])
                with contextlib.suppress(Exception):  # the task will meet it too, and say so
                    name = importlib.util.resolve_name("." * level + step.argval, function.__globals__["__package__"])
                    top = importlib.util.find_spec(name.partition(".")[0])
                    place = top and (top.origin or next(iter(top.submodule_search_locations or ()), None))
                    if top and place and self._is_users({"__name__": top.name, "__file__": place}):
                        yield __import__(name, fromlist=names or ["__name__"])

    def _note(self, pair: tuple[object, object]) -> tuple[object, object]:
        if not isinstance(pair[1], (*_PLAIN, bytes, FunctionType, ModuleType, type)):
            self._named[id(pair[1])] = pair[1]
        return pair

    def _is_users(self, module: dict[str, Any]) -> bool:
        """Whether it is neither installed nor Python's own, or is in the package of the task itself."""
        package, file = str(module.get("__name__")).partition(".")[0], module.get("__file__")
        if package == "activedata" or package in sys.builtin_module_names or file in ("built-in", "frozen"):
            return False
        if file is None or (package == self._package and package not in sys.stdlib_module_names):
            return True
        return not (file.startswith(_standard_library()) or "/site-packages/" in file or "/dist-packages/" in file)


@functools.cache
def _standard_library() -> str:
    return sysconfig.get_path("stdlib") + "/"


def _is_descriptor(value: object) -> bool:
    return isinstance(value, staticmethod | classmethod | functools.cached_property)


def _contents(value: object) -> list[object]:
    """What a copy of it would be made from. A file, a lock or a connection has nothing to give."""

    try:
        reducer = copyreg.dispatch_table.get(type(value))
        recipe = reducer(value) if reducer else value.__reduce_ex__(4)
        return [recipe] if isinstance(recipe, str) else [list(p) if isinstance(p, Iterator) else p for p in recipe]
    except Exception:  # noqa: BLE001 - each type refuses in its own way
        return []


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _cells(function: FunctionType) -> Iterator[tuple[str, object]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it has not been assigned yet
            yield name, cell.cell_contents

"""A digest of what a function would do: its code, and all of the user's own code and values that it names.

It is taken from the objects in memory, which are what will run. Comments, docstrings and line numbers do not count, and
neither does the inside of a library. A module can be handed from one function to another, so a member of one counts if
any of the code that is reached uses its name. What those modules did as they were imported is for `toplevel` to say.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import hashlib
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from activedata.handlers.rerun import toplevel
from activedata.handlers.rerun.toplevel import Declarer, Members
from activedata.handlers.rerun.values import Definition, Digest, digest

_BOOKKEEPING = frozenset(
    {"__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__", "__slotnames__", "__signature__"}
    | {f"__pydantic_{name}__" for name in ("core_schema", "validator", "serializer", "decorators", "parent_namespace")}
    | {"__pydantic_setattr_handlers__", "__builtins__", "__name__", "__spec__", "__loader__"}
)
"""Names that say nothing of their own, and whose values may differ from one process to the next."""

Variable = tuple[Any, str]
"""A dict and a key, or any other object and an attribute."""

_REMEMBERED = 10_000
_changed: dict[tuple[int, str], tuple[object, Digest, Digest]] = {}
"""Variables that tasks have changed, such as a cache: the holder, what tasks left there, and what it counts as."""


class Fingerprint:
    def __init__(
        self,
        function: Callable[..., object],
        *values: object,
        declarer: Declarer | None = None,
        beside: Iterable[ModuleType] = (),
    ) -> None:
        """If it reaches any of the user's code, the top level of the modules `beside` it counts too."""
        self._is_users, self._is_blind = functools.partial(_is_users, _package(function)), False
        self._hash = hashlib.sha256()
        self._definitions: list[Definition] = []
        self._numbers: dict[int, int] = {}
        self._variables: dict[tuple[int, str], tuple[object, Digest, Digest]] = {}
        """The holder, what it holds, and what that counts as."""
        self._names: set[str] = set()
        self._is_users_class = functools.cache(self._defined_by_user)
        self._add([function, *values])
        self._follow()
        if reached := [each for each in map(_module_of, self._definitions) if each and self._is_users(each)]:
            roots = [*([declarer.module] if declarer else []), *map(vars, beside), *reached]
            self._hash.update(toplevel.digest(toplevel.with_imports(roots, self._is_users), declarer, self._is_blind))
        self.text = "sha256:" + self._hash.hexdigest()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """What is changed in the block is working state, and no reason to run again unless others change it."""
        try:
            yield
        finally:
            for key, (holder, before, counted) in self._variables.items():
                if (after := self._read(holder, key[1])) != before:
                    _changed[key] = holder, after, counted
            for key in list(_changed)[:-_REMEMBERED]:
                _changed.pop(key, None)

    def _follow(self) -> None:
        done = 0
        while done < len(self._definitions):
            while done < len(self._definitions):
                self._add_definition(self._definitions[done])
                done += 1
            for module in [each for each in self._definitions if isinstance(each, ModuleType)]:
                if self._is_users(members := vars(module)):
                    for name in sorted(self._names.intersection(members) - _BOOKKEEPING):
                        if (id(members), name) not in self._variables:
                            self._add_variable(members, name)

    def _add_definition(self, definition: Definition) -> None:
        if isinstance(definition, type) and self._is_users_class(definition):
            self._add([type(definition), definition.__bases__])
            self._add_variable(definition, "__dict__")
        elif isinstance(definition, FunctionType) and self._is_users(definition.__globals__):
            self._add_function(definition)
        elif isinstance(definition, FunctionType):  # a library's decorator may hold functions that are the user's
            held = [_value(cell, "cell_contents") for cell in definition.__closure__ or ()]
            self._add([each for each in held if callable(each) and not inspect.ismethod(each)])
            self._add([vars(definition).get(name) for name in ("__wrapped__", "registry")])

    def _add_function(self, function: FunctionType) -> None:
        codes = list(_nested(function.__code__))
        steps = [step for code in codes for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        self._names.update(step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM"))
        self._add([function.__code__, *self._imported(function, steps)])
        loaded = dict.fromkeys(step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
        variables: list[Variable] = [(function, name) for name in ("__defaults__", "__kwdefaults__", "__dict__")]
        variables += [(cell, "cell_contents") for cell in function.__closure__ or ()]
        variables += [(function.__globals__, name) for name in loaded if name not in _BOOKKEEPING]
        for variable in variables:
            self._add_variable(*variable)

    def _add_variable(self, holder: object, name: str) -> None:
        if (key := (id(holder), name)) not in self._variables:
            now, known = self._read(holder, name), _changed.get(key)
            self._variables[key] = holder, now, known[2] if known and known[1] == now else now
        self._take(self._variables[key][2])

    def _add(self, value: object) -> None:
        self._take(digest(value, self._is_users_class))

    def _take(self, found: Digest) -> None:
        self._is_blind |= found.is_partial
        for each in found.definitions:
            if self._numbers.setdefault(id(each), len(self._definitions)) == len(self._definitions):
                self._definitions.append(each)
        self._hash.update(found.own + ascii([self._numbers[id(each)] for each in found.definitions]).encode())

    def _read(self, holder: object, name: str) -> Digest:
        value = _value(holder, name)
        if name == "__dict__":
            value = {key: each for key, each in value.items() if key not in _BOOKKEEPING and not _is_salted(key, each)}
        return digest(value, self._is_users_class)

    def _imported(self, function: FunctionType, steps: list[dis.Instruction]) -> Iterator[ModuleType]:
        """The user's modules that the function imports as it runs. Libraries are left unloaded."""
        for index, step in enumerate(steps):
            if step.opname == "IMPORT_NAME":
                level, names = (each.argval for each in steps[index - 2 : index])
                with contextlib.suppress(Exception):  # the task will meet it too, and say so
                    package = function.__globals__.get("__package__")
                    name = importlib.util.resolve_name("." * level + step.argval, package)
                    top = importlib.util.find_spec(name.partition(".")[0])
                    place = top and (top.origin or next(iter(top.submodule_search_locations or ()), None))
                    if top and place and self._is_users({"__name__": top.name, "__file__": place}):
                        yield from (__import__(name, fromlist=names or ()), sys.modules[name])

    def _defined_by_user(self, kind: type) -> bool:
        module = sys.modules.get(kind.__module__)
        return module is None or self._is_users(vars(module))


def declared(function: Callable[..., object]) -> Declarer | None:
    """Who is declaring it as a task, if the user is. Their sources are read now, before an edit can come between."""
    declarer, is_users = Declarer.here(), functools.partial(_is_users, _package(function))
    return declarer if toplevel.with_imports([declarer.module], is_users) else None


def _is_users(own_package: str, module: Members) -> bool:
    """Whether it is neither installed nor Python's own, or is in the package of the task itself."""
    package, file = str(module.get("__name__")).partition(".")[0], module.get("__file__")
    if package == "activedata" or package in sys.builtin_module_names or file in ("built-in", "frozen"):
        return False
    if file is None or (package == own_package and package not in sys.stdlib_module_names):
        return True
    return not (file.startswith(_standard_library()) or "/site-packages/" in file or "/dist-packages/" in file)


def _package(function: Callable[..., object]) -> str:
    return str(getattr(function, "__module__", None)).partition(".")[0]


def _module_of(definition: Definition) -> Members | None:
    if isinstance(definition, FunctionType):
        return definition.__globals__
    module = definition if isinstance(definition, ModuleType) else sys.modules.get(definition.__module__)
    return getattr(module, "__dict__", None)


@functools.cache
def _standard_library() -> str:
    return sysconfig.get_path("stdlib") + "/"


def _value(holder: Any, name: str) -> Any:
    """`...` if it has not been assigned yet."""
    try:
        return holder[name] if type(holder) is dict else getattr(holder, name)
    except (KeyError, ValueError):
        return ...


def _is_salted(name: str, member: object) -> bool:
    """The `__hash__` that attrs writes holds a number that is new in each process."""
    return name == "__hash__" and isinstance(member, FunctionType) and member.__code__.co_filename.startswith("<attrs")


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)

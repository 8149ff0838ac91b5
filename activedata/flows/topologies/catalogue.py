"""What the names in a topology stand for: the blocks, functions and hooks of its file's modules, and the library's."""

from __future__ import annotations

import hashlib
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from activedata import InvalidInput
from activedata.errors import quote, suggest
from activedata.flows.blocks import files, lists, spark
from activedata.flows.blocks.functions import FUNCTIONS
from activedata.flows.flow import Hooks, Problem
from activedata.flows.modules import Modules
from activedata.flows.topologies.declaring import declaration, moments
from activedata.flows.topologies.definitions import Definition
from activedata.flows.topologies.documents import LAMBDA
from activedata.flows.topologies.outline import Outline

T = TypeVar("T")

_THE_LIBRARY = re.compile(r"(?:lb|activedata\.flows)\.blocks(?:\..+)?")
_HOOKS = {"before_graph": ["flow"], "after_graph": ["results"], "before_block": ["block"]}
_HOOKS["after_block"] = ["block", "results"]


def definitions(module: ModuleType) -> dict[str, Definition]:
    marked = ((member, declaration(member)) for member in [*vars(module).values()])
    return {declared.name: Definition(member, declared) for member, declared in marked if declared}


LIBRARY = {name: each for module in (files, lists, spark) for name, each in definitions(module).items()}


class Catalogue:
    """That of one file. Its own blocks and functions come before the library's."""

    def __init__(self, outline: Outline, modules: Modules, problems: list[Problem]) -> None:
        self.modules: dict[str, ModuleType] = {}
        self.is_complete = True
        """If not, a name that is unknown may be in a module that could not be imported."""
        self._outline, self._problems = outline, problems
        self._lines: dict[str, int] = {}
        for node in (each for topology in outline.topologies.values() for each in topology.modules):
            if not _THE_LIBRARY.fullmatch(name := str(node.value)):
                try:
                    self.modules[name], self._lines[name] = self._load(name, modules), node.line
                except InvalidInput as error:
                    problems.append(Problem(outline.file, node.line, str(error)))
                    self.is_complete = False
        self.blocks = {name: definitions(module) for name, module in self.modules.items()}
        """By module."""
        self.installed = [_digest(each) for each in self.modules.values() if each not in modules.own]
        """The cache does not look inside installed code, so it is told of those modules' files."""

    def block(self, name: str) -> Definition:
        """Raises `InvalidInput`."""
        own = {module: found[name] for module, found in self.blocks.items() if name in found}
        if found := _unique(name, own, lambda each: each.function) or LIBRARY.get(name):
            return found
        if any(name in _functions(each) for each in self.modules.values()):
            raise InvalidInput(f"{name} is a function, not a block. Mark it with @block, or give it to map_list.")
        known = [*LIBRARY, *(each for found in self.blocks.values() for each in found)]
        hint = suggest(name, known)
        hint = hint if hint.endswith("?") else " `activedata flow blocks` lists them."
        raise UnknownName(f"There is no block {quote(name)}.{hint}")

    def function(self, name: str) -> Callable[..., Any]:
        """Raises `InvalidInput`."""
        if not name.isidentifier():
            raise InvalidInput(f"{quote(name)} is not a function's name. {LAMBDA}")
        functions = {module: _functions(each) for module, each in self.modules.items()}
        own = {module: found[name] for module, found in functions.items() if name in found}
        if found := _unique(name, own, lambda each: each):
            return found
        if name in FUNCTIONS:
            return FUNCTIONS[name][0]
        if holder := next((module for module, each in self.modules.items() if callable(vars(each).get(name))), None):
            raise InvalidInput(f"{quote(name)} is not a plain function that {holder} itself defines. Wrap it in one.")
        known = [*FUNCTIONS, *(each for found in functions.values() for each in found)]
        raise UnknownName(f"There is no function {quote(name)}.{suggest(name, known)}")

    def hooks(self) -> Iterable[tuple[str, Callable[..., Any]]]:
        for name, module in self.modules.items():
            for moment, hook in [(moment, each) for each in [*vars(module).values()] for moment in moments(each)]:
                try:
                    inspect.signature(hook).bind(*_HOOKS[moment])
                except TypeError:
                    message = f"The hook {hook.__name__} of {name} must take ({', '.join(_HOOKS[moment])})."
                    self._problems.append(Problem(self._outline.file, self._lines[name], message))
                yield moment, hook

    def _load(self, name: str, modules: Modules) -> ModuleType:
        if not name.endswith(".py"):
            if not all(map(str.isidentifier, name.split("."))):
                raise InvalidInput(f"{quote(name)} is neither a module's name nor a file that ends in .py.")
            beside = os.path.join(os.path.dirname(self._outline.file), f"{name.replace('.', os.sep)}.py")
            if name.partition(".")[0] in sys.stdlib_module_names and not os.path.isfile(beside):
                raise InvalidInput(f"{name} is one of Python's own modules. List a module of yours that uses it.")
        return modules.load(name)


class UnknownName(InvalidInput):
    """No module that could be imported has it."""


def hooks(catalogues: Iterable[Catalogue]) -> Hooks:
    """Each once, in the order of the modules and of their text."""
    found = dict.fromkeys(each for catalogue in catalogues for each in catalogue.hooks())
    return Hooks(**{moment: [hook for when, hook in found if when == moment] for moment in _HOOKS})


def _functions(module: ModuleType) -> dict[str, Callable[..., Any]]:
    """What it defines, and not what it imports."""
    return {
        name: member
        for name, member in vars(module).items()
        if callable(member) and getattr(member, "__module__", None) == module.__name__ and not declaration(member)
    }


def _unique(name: str, by_module: dict[str, T], identity: Callable[[T], object]) -> T | None:
    if len({id(identity(each)) for each in by_module.values()}) > 1:
        raise InvalidInput(f"{quote(name)} is defined in {' and in '.join(by_module)}. Rename one.")
    return next(iter(by_module.values()), None)


def _digest(module: ModuleType) -> str:
    file = Path(getattr(module, "__file__", None) or "")
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else module.__name__

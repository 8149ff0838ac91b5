"""What the user's modules do when they are imported, beyond giving values to names.

A value in memory does not show all of that: a statement may set a library's state, or fill an object that cannot be
read. So each statement that may have an effect counts by its source, and so does whatever binds a name in one, in any
of the modules. A function that is named in that way has its body read as if it were at the top.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import hashlib
import importlib.util
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from activedata.handlers.rerun.statements import Statement, parse

Members = dict[str, Any]
"""A module's."""

_SOURCE = "__activedata_source__"
_UNREADABLE = SyntaxError, ValueError, RecursionError


class Declarer(NamedTuple):
    """The code that has declared a task, and may have set things up for it."""

    module: Members
    functions: tuple[str, ...]
    """The one that it did so in, and those around that."""

    @classmethod
    def here(cls) -> Declarer:
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__package__") == __package__:
            frame = frame.f_back
        return cls(frame.f_globals, tuple(frame.f_code.co_qualname.split(".")))


def source(module: Members) -> bytes:
    """As it was when first asked for, since a later edit does not change what is in memory. A reload does."""
    holder = getattr(module.get("__spec__"), "__dict__", module)
    if _SOURCE not in holder and str(file := module.get("__file__")).endswith(".py"):
        with contextlib.suppress(OSError):
            holder[_SOURCE] = Path(str(file)).read_bytes()
    text: bytes = holder.get(_SOURCE, b"")
    return text


def with_imports(modules: Iterable[Members], is_users: Callable[[Members], bool]) -> list[Members]:
    """Those that are the user's, and the user's that they import at their top."""
    found: dict[int, Members] = {}
    fringe = list(modules)[::-1]
    while fringe:
        if id(module := fringe.pop()) not in found and is_users(module):
            found[id(module)] = module
            names = _imports(source(module), module.get("__package__"))
            fringe += [getattr(sys.modules[name], "__dict__", {}) for name in names[::-1] if name in sys.modules]
    return list(found.values())


def digest(modules: Iterable[Members], declarer: Declarer | None, is_blind: bool) -> bytes:
    """Empty if nothing counts. `is_blind` says that an object could not be read, which may hold any function."""
    scripts = {id(declarer.module)} if declarer else set()
    sources = tuple((source(each), id(each) in scripts or each.get("__name__") == "__main__") for each in modules)
    return _digest(sources, declarer.functions if declarer else (), is_blind)


@functools.lru_cache(256)
def _digest(sources: tuple[tuple[bytes, bool], ...], called: tuple[str, ...], is_blind: bool) -> bytes:
    try:
        statements = [
            each for text, is_script in sources for each in parse(text) if is_script or not each.is_for_script
        ]
        kept = [name for each in statements if is_blind and each.is_handed_over for name in each.binds]
        counted = _counted(statements, [*called, *kept])
        texts = [each.text.encode() for each in statements if each in counted]
    except _UNREADABLE:
        texts = [text for text, _ in sources]
    return hashlib.sha256(b"\0".join(texts)).digest() if texts else b""


def _counted(statements: list[Statement], called: list[str]) -> set[Statement]:
    """Each rule only adds, so it ends when a round has named nothing new."""
    inside: defaultdict[Statement | None, list[Statement]] = defaultdict(list)
    for each in statements:
        inside[each.function].append(each)
    names, counted, running, known = set(called), set[Statement](), inside.pop(None, []), -1
    while known < len(names):
        known = len(names)
        for each in running:
            if is_named := not names.isdisjoint(each.binds):
                running += inside.pop(each, ())
            enclosing = each if each.acts or is_named else None
            while enclosing is not None and enclosing not in counted:
                counted.add(enclosing)
                names |= enclosing.names
                enclosing = enclosing.parent
    return counted


@functools.lru_cache(256)
def _imports(text: bytes, package: str | None) -> list[str]:
    with contextlib.suppress(*_UNREADABLE):
        nodes = [each.node for each in parse(text) if each.function is None and not each.is_for_script]
        names = [name.split(".") for node in nodes for name in _imported(node, package)]
        return [".".join(parts[: end + 1]) for parts in names for end in range(len(parts))]
    return []


def _imported(node: ast.AST, package: str | None) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (each.name for each in node.names)
    elif isinstance(node, ast.ImportFrom):
        with contextlib.suppress(ImportError):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{each.name}" for each in node.names)

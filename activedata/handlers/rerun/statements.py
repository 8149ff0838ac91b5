"""A module's source as statements, each with what it binds, what it names, and whether it may have an effect.

Any call may have one, unless it is known here to do no more than make a value, print, log or use activedata.
"""

from __future__ import annotations

import ast
import copy
import functools
import warnings
from collections.abc import Iterator
from typing import Any

import attrs

_OBJECTS = ("activedata", "argparse", "logging", "pathlib", "structlog", "pig_util")
"""Calls of these have no effect on a result, and nor have the methods of what they give."""
_FUNCTIONS = (
    *("attr", "attrs", "collections", "dataclasses", "datetime", "enum", "fractions", "math", "re", "typing"),
    *("contextlib.contextmanager", "decimal.Decimal", "functools", "json.loads", "os.environ.get", "os.getenv"),
    *("os.path", "sys.exit", "time.monotonic", "time.perf_counter", "time.time"),
    *("click.echo", "json.dumps", "pprint", "sys.stderr.write", "sys.stdout.flush", "sys.stdout.write"),
    *("threading.Lock", "threading.RLock", "threading.Semaphore", "threading.local"),
    *(f"builtins.{name}" for name in ("bool", "bytes", "dict", "float", "frozenset", "int", "list", "set", "str")),
    *(f"builtins.{name}" for name in ("abs", "len", "max", "min", "range", "round", "sorted", "sum", "tuple", "zip")),
    *(f"builtins.{name}" for name in ("all", "any", "enumerate", "format", "isinstance", "repr", "reversed")),
    *(f"builtins.{name}" for name in ("classmethod", "outputSchema", "print", "property", "staticmethod")),
)
_DECLARATIONS = ("task", "map_reduce")
_VIEWS = ("items", "keys", "values")
_LIBRARIES = ("csv", "json", "os", "pickle", "shutil", "sys", "tomllib")
"""A member of one of these is none of the user's, though a task may have its name, as `load` has."""
_PIPELINE = "activedata.handlers.rerun.Pipeline"
_BODIES = ("body", "handlers", "cases", "orelse", "finalbody")
_FUNCTION = ast.FunctionDef, ast.AsyncFunctionDef
_ACTS = ast.AugAssign, ast.Return, ast.Yield, ast.YieldFrom, ast.Await, ast.Break, ast.Continue, ast.Raise
_GUARDS = {"__name__ == '__main__'", "'__main__' == __name__"}


@attrs.define(eq=False, slots=False)
class Statement:
    """Of one that holds others, this is only the heading."""

    node: Any
    place: str
    """In which parts of which others it is."""
    parent: Statement | None
    function: Statement | None
    """That whose call runs it, if importing does not."""
    binds: set[str]
    names: set[str]
    acts: bool
    is_for_script: bool
    """Whether it is under `if __name__ == "__main__"`."""

    @functools.cached_property
    def text(self) -> str:
        return self.place + ast.dump(self.node)

    @property
    def is_handed_over(self) -> bool:
        """Whether it defines a function that an unknown decorator may keep."""
        return self.acts and isinstance(self.node, _FUNCTION)


@functools.lru_cache(256)
def parse(source: bytes) -> list[Statement]:
    """In order, less docstrings. Raises `SyntaxError`, `ValueError` or `RecursionError`."""
    with warnings.catch_warnings(action="ignore"):
        return list(_Reader().read(ast.parse(source).body, "", None))


class _Reader:
    def __init__(self) -> None:
        self._meanings: dict[str, str] = {}
        """For each name that has been bound, the dotted name of what it came from, or nothing if that is unknown."""
        self._builders: set[str] = set()
        """The functions that return a pipeline."""

    def read(self, nodes: list[Any], place: str, parent: Statement | None) -> Iterator[Statement]:
        for node in (each for whole in nodes for each in _singly(whole)):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                continue
            yield (statement := self._statement(node, place, parent))
            outside = self._meanings
            if isinstance(node, _FUNCTION):
                own = {each.arg: each.annotation for each in ast.walk(node.args) if isinstance(each, ast.arg)}
                self._meanings = outside | {name: self._made_by(kind) for name, kind in own.items()}
            for field in _BODIES:
                yield from self.read(getattr(node, field, []), f"{place}{field} ", statement)
            self._meanings = outside

    def _statement(self, node: Any, place: str, parent: Statement | None) -> Statement:
        head = copy.copy(node)
        vars(head).update({field: [] for field in _BODIES if hasattr(node, field)})
        tasks = [each for call in ast.walk(head) for each in _declared(call)]
        parts = [each for each in ast.walk(head) if each not in tasks]
        acts = any(map(self._acts, _evaluated(head))) or not all(
            map(self._is_quiet, vars(head).get("decorator_list", ()))
        )
        binds = {each.id for each in parts if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Load)}
        names = {each.id for each in parts if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)}
        members = [each for each in parts if isinstance(each, ast.Attribute)]
        names |= {each.attr for each in members if self._dotted(each.value) not in _LIBRARIES}
        if isinstance(node, (*_FUNCTION, ast.ClassDef)):
            binds.add(node.name)
        value = node.items[0].context_expr if isinstance(node, ast.With) else getattr(node, "value", None)
        value = node.iter if isinstance(node, ast.For) else value
        self._meanings |= dict.fromkeys(binds, self._made_by(value) if len(binds) == 1 else "")
        for alias in (each for each in parts if isinstance(each, ast.alias)):
            binds.add(name := alias.asname or alias.name.partition(".")[0])
            start = f"{'.' * node.level}{node.module}." if isinstance(node, ast.ImportFrom) else ""
            self._meanings[name] = start + (alias.name if alias.asname else name)
            names |= {alias.name} if alias.asname else set()
        if self._made_by(value).endswith(".Pipeline.run"):  # a report sets nothing up, whoever looks at it
            binds.clear()
        if isinstance(node, ast.AugAssign):
            names |= binds
        is_for_script = False
        if parent is not None:
            binds |= parent.binds if isinstance(parent.node, ast.ClassDef) else set()
            is_guard = isinstance(parent.node, ast.If) and ast.unparse(parent.node.test) in _GUARDS
            is_for_script = parent.is_for_script or (is_guard and place.endswith("body "))
        function = parent and (parent if isinstance(parent.node, _FUNCTION) else parent.function)
        if function and isinstance(node, ast.Return) and self._made_by(value) == _PIPELINE:
            self._builders.add(function.node.name)
        return Statement(head, place, parent, function, binds, names, acts or "*" in binds, is_for_script)

    def _acts(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Attribute | ast.Subscript):
            return not isinstance(node.ctx, ast.Load)
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.GeneratorExp):
            return True  # its value cannot be read
        return not self._is_quiet(node.func) if isinstance(node, ast.Call) else isinstance(node, _ACTS)

    def _is_quiet(self, callee: ast.expr) -> bool:
        while isinstance(callee, ast.Call):
            callee = callee.func
        if isinstance(callee, ast.Attribute) and callee.attr in _DECLARATIONS:
            return True
        if isinstance(callee, ast.Attribute) and callee.attr in _VIEWS and not self._dotted(callee.value):
            return True
        return _is_among(self._dotted(callee), _OBJECTS + _FUNCTIONS)

    def _made_by(self, value: ast.expr | None) -> str:
        return dotted if _is_among(dotted := self._dotted(value), _OBJECTS) else ""

    def _dotted(self, node: ast.expr | None) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._dotted(node.value)}.{node.attr}"
        if isinstance(node, ast.Call):
            is_built = isinstance(node.func, ast.Name) and node.func.id in self._builders
            return _PIPELINE if is_built else self._dotted(node.func)
        if isinstance(node, ast.BinOp) and _is_among(left := self._dotted(node.left), ("pathlib",)):
            return left
        if isinstance(node, ast.Name):
            return self._meanings.get(node.id, f"builtins.{node.id}")
        return "builtins.str" if isinstance(node, ast.Constant | ast.JoinedStr) else ""


def _singly(node: ast.AST) -> list[ast.AST]:
    """An import of several names is a statement for each."""
    if isinstance(node, ast.ImportFrom):
        return [ast.ImportFrom(node.module, [alias], node.level) for alias in node.names]
    return [ast.Import([alias]) for alias in node.names] if isinstance(node, ast.Import) else [node]


def _declared(node: ast.AST) -> list[ast.expr]:
    """The function in `pipe.task(...)(function)`, which is not called there and counts for its own task."""
    match node:
        case ast.Call(func=ast.Call(func=ast.Attribute(attr="task")), args=[ast.Name() as function]):
            return [function]
    return []


def _evaluated(head: ast.AST) -> Iterator[ast.AST]:
    """Its parts, less the bodies of lambdas."""
    fringe = [head]
    while fringe:
        yield (node := fringe.pop())
        fringe += [node.args] if isinstance(node, ast.Lambda) else ast.iter_child_nodes(node)


def _is_among(dotted: str, known: tuple[str, ...]) -> bool:
    return any(f"{dotted}.".startswith(f"{each}.") for each in known)

"""The user's own Python functions: how they declare their results, and the names by which a script knows them."""

from __future__ import annotations

import builtins
import contextlib
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from activedata import InvalidInput
from activedata.flows.modules import Modules

F = TypeVar("F", bound=Callable[..., Any])


def outputSchema(schema: str) -> Callable[[F], F]:
    """Declares the name and type of a function's result, such as `"url:chararray"` or `"b:{(word:chararray)}"`.

    Each result is cast to that type. One that does not fit becomes null, and is reported.
    """
    if not isinstance(schema, str):
        raise InvalidInput('outputSchema takes a schema, as in @outputSchema("url:chararray").')

    def declare(function: F) -> F:
        function.outputSchema = schema  # type: ignore[attr-defined]
        return function

    return declare


def functions_of(modules: Modules, name: str) -> dict[str, Callable[..., Any]]:
    """The public ones of a file or module. Raises `InvalidInput`."""
    with _as_in_pig():
        module = modules.load(name)
    return {
        name: each
        for name, each in vars(module).items()
        if not name.startswith("_") and each is not outputSchema
        if inspect.isroutine(each) or (callable(each) and hasattr(each, "outputSchema"))
    }


@contextlib.contextmanager
def _as_in_pig() -> Iterator[None]:
    """Files written for Jython use the decorator without importing it, and the others import it from `pig_util`."""
    pig_util = types.ModuleType("pig_util")
    vars(pig_util)["outputSchema"] = outputSchema
    places: list[tuple[dict[str, Any], str, object]] = [
        (vars(builtins), "outputSchema", outputSchema),
        (sys.modules, "pig_util", pig_util),
    ]
    with contextlib.ExitStack() as stack:
        for holder, name, value in places:
            if holder.setdefault(name, value) is value:
                stack.callback(holder.pop, name, None)
        yield

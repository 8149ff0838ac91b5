"""The values on which a function may turn, read from its code and its variables, and the values near those."""

from __future__ import annotations

import dis
import functools
import heapq
import itertools
import math
import os
import re
import sysconfig
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

_OBJECTS, _MEMBERS, _LONGEST = 2_000, 12, 200
_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_NUMBER = re.compile(r"[-+]?\d{1,18}(\.\d{1,18})?")
_DIGITS = re.compile(r"\d+")
_CLASSES = {"d": "1", "w": "a", "s": " ", "S": "a", "D": "a", "W": "-", "b": "", "A": "", "Z": ""}
_PIECE = re.compile(r"(?:\\(.)|\[\^?\\?(.)[^\]]*\]|\(\?(?:P<\w+>|\w*[:)])|([^()^$]))(?:\{(\d\d?),?\d*\}|([*?])|\+)?\??")


class Reading:
    """`constants` are what some functions mention. `functions` names those among them that are the user's."""

    def __init__(self, functions: Iterable[Callable[..., Any]]) -> None:
        self.constants: list[Any] = []
        self.functions: list[str] = []
        seen, queue = set(), list[Any](functions)
        for value in itertools.islice(queue, _OBJECTS):  # it grows
            if id(value) not in seen:
                seen.add(id(value))
                queue += self._within(value)

    def _within(self, value: Any) -> Iterable[Any]:
        if isinstance(value, str | int | float):
            self.constants.append(value)
        elif isinstance(value, re.Pattern):
            return [value.pattern]
        elif isinstance(value, set | frozenset):
            return heapq.nsmallest(_MEMBERS, value, key=repr)
        elif isinstance(value, tuple | list):
            return value[:_MEMBERS]
        elif isinstance(value, dict):
            return [each for pair in itertools.islice(value.items(), _MEMBERS) for each in pair]
        elif isinstance(value, functools.partial):
            return [value.func, *value.args, *value.keywords.values()]
        elif isinstance(value, types.MethodType | types.BuiltinMethodType):
            return [getattr(value, "__func__", None), value.__self__]
        elif isinstance(value, types.FunctionType):
            return list(self._of_function(value))
        elif not isinstance(value, type) and (callable(value) or isinstance(value, types.SimpleNamespace)):
            return [getattr(value, "__dict__", None), vars(type(value)).get("__call__")]
        return ()

    def _of_function(self, function: types.FunctionType) -> Iterator[Any]:
        code, module = function.__code__, function.__module__ or "activedata"  # code that was generated has none
        if module.partition(".")[0] != "activedata" and not code.co_filename.startswith(_LIBRARIES):
            name = "the lambda" if code.co_name == "<lambda>" else code.co_name
            self.functions.append(f"{name} at {os.path.basename(code.co_filename)}:{code.co_firstlineno}")
            yield from _mentioned(code, function.__globals__)
        elif code.co_filename.startswith("<activedata"):  # a script's literals come as hints, and the rest is plumbing
            yield from _called(_mentioned(code, function.__globals__))
        elif code.co_filename.startswith("<"):
            yield from _mentioned(code, function.__globals__)
        yield from function.__defaults__ or ()
        for cell in function.__closure__ or ():
            try:
                yield cell.cell_contents
            except ValueError:  # its variable is not yet set
                continue


def _mentioned(code: types.CodeType, variables: dict[str, Any]) -> Iterator[Any]:
    """Less subscripts, which say where to look and not what for."""
    for step, following in itertools.pairwise(dis.get_instructions(code)):
        if isinstance(step.argval, types.CodeType):
            yield from _mentioned(step.argval, variables)
        elif step.opname == "LOAD_GLOBAL":
            yield variables.get(step.argval)
        elif step.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and not (
            following.opname == "BINARY_SUBSCR" or following.argrepr == "[]"
        ):
            yield step.argval


def _called(values: Iterable[Any]) -> Iterator[Any]:
    """The functions among them, less the values that those are bound to."""
    for value in values:
        if isinstance(value, functools.partial):
            yield from _called([value.func, *value.args, *value.keywords.values()])
        elif callable(value):
            yield value


def usable(constants: Iterable[Any]) -> list[Any]:
    """Each once, in order."""
    found = {(type(each), each): each for each in constants if isinstance(each, str | int | float)}
    return [
        each
        for each in found.values()
        if (len(each) <= _LONGEST if isinstance(each, str) else abs(each) < 1e30 and not isinstance(each, bool))
    ]


def near(old: Any, constants: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Values of the same sort to try in its place: the likely ones, and the long shots."""
    texts = [each for each in constants if isinstance(each, str)]
    numbers = [each for each in constants if not isinstance(each, str)]
    if isinstance(old, bool):
        return [not old], [None]
    if isinstance(old, int | float):
        return _numbers(numbers, isinstance(old, int)), [*_extremes(old), None]
    if old is None:
        return [*texts, *_numbers(numbers, True)], ["a", 1]
    if not isinstance(old, str):
        return [], [None]
    if _NUMBER.fullmatch(old):
        value = float(old) if "." in old else int(old)
        likely = [*filter(_NUMBER.fullmatch, texts), *map(str, _numbers(numbers, isinstance(value, int)))]
        return likely, [*map(str, _extremes(value)), "", *texts]
    likely = [*texts, *(each for text in texts for each in _matching(text))]
    if not old:
        return [*likely, *map(str, _numbers(numbers, True))], ["a", "1"]
    return likely, list(_altered(old, likely, [each for each in _numbers(numbers, True) if each >= 0]))


def other(old: Any, serial: int) -> Any:
    """A value of the same sort, which differs for each serial number."""
    if isinstance(old, str) and _NUMBER.fullmatch(old):
        return str(other(float(old) if "." in old else int(old), serial))
    if isinstance(old, str):
        return f"{old}{serial}"
    return old + serial if isinstance(old, int | float) and not isinstance(old, bool) else old


def _numbers(constants: list[Any], is_whole: bool) -> list[Any]:
    between = [(a + b) / 2 for a, b in itertools.pairwise(sorted(constants))]
    if is_whole:
        return [*(math.floor(each) + step for each in constants for step in (0, 1, -1)), *map(int, between)]
    steps = [(each, 1 if abs(each) >= 10 else abs(each) / 10 or 0.1) for each in constants]
    return [*(round(float(each + sign * step), 10) for each, step in steps for sign in (0, 1, -1)), *between]


def _extremes(old: float) -> list[float]:
    return [old * 0, old + 1, old - 1, -old, *(round((old or 1) * 10**power, 6) for power in (1, 3, 6))]


def _altered(old: str, texts: list[str], numbers: list[int]) -> Iterator[str]:
    """For tests of nulls, of parts, of order, of length and of the numbers within a date."""
    yield ""
    for text in filter(None, texts):
        yield from (text + old, old + text, text[:-1] + chr(min(ord(text[-1]) + 1, 0x10FFFF)), text[:-1])
    for number in numbers:
        for run in itertools.islice(_DIGITS.finditer(old), 6):
            if len(digits := str(number).zfill(len(run[0]))) == len(run[0]):
                yield old[: run.start()] + digits + old[run.end() :]
        if number <= _LONGEST:
            yield (old[:number] * number)[:number]
    yield from (old.upper(), old.lower(), old + "x")


def _matching(pattern: str) -> Iterator[str]:
    """A guess at what it would match, if it is a regular expression."""

    def piece(found: re.Match[str]) -> str:
        escaped, member, plain, times, optional = found.groups()
        text = _CLASSES.get(escaped, escaped) if escaped else member or plain or ""
        return "" if optional else text * int(times or 1)

    if any(sign in pattern for sign in "\\*+?[^$|("):
        whole = re.sub(r"\(([^()|]*)\|[^()]*\)", r"(\1)", pattern).partition("|")[0]
        yield "".join(map(piece, _PIECE.finditer(whole)))

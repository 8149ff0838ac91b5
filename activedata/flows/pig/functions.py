"""Pig's built-in functions of single values. None of them is called with a null: the result is then null."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from activedata.flows.pig.schemas import ANY, BOOLEAN, DOUBLE, INT, LONG, TEXT, Field, Type


class Builtin(NamedTuple):
    function: Callable[..., Any]
    takes: tuple[Type, ...]
    gives: Type
    optional: int = 0
    """How many of the last arguments may be left out."""
    pattern: int | None = None
    """Which argument is a regular expression."""


def quotient(a: int, b: int) -> int:
    """Rounded towards zero."""
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def remainder(a: int, b: int) -> int:
    return a - b * quotient(a, b)


def too_large() -> None:
    raise OverflowError("a result is too large for a double")


def regex(pattern: str) -> re.Pattern[str]:
    """As in Java, classes such as `\\d` and `\\w` hold only ASCII."""
    return re.compile(pattern, re.ASCII)


def _size(value: Any) -> int:
    return len(value) if isinstance(value, str | tuple | list | dict) else 1


def _tokenize(text: str, separators: str = ' ",()*') -> list[tuple[str]]:
    for each in separators[1:]:
        text = text.replace(each, separators[0])
    return [(word,) for word in (text.split(separators[0]) if separators else [text]) if word]


def _substring(text: str, start: int, end: int) -> str | None:
    return text[start:end] if 0 <= start <= min(end, len(text)) else None


def _trim(text: str) -> str:
    return text.strip(_BLANKS)


def _index(text: str, part: str, start: int = 0) -> int:
    return text.find(part, max(start, 0))


def _replace(text: str, pattern: re.Pattern[str], replacement: str) -> str:
    def filled(match: re.Match[str]) -> str:
        return re.sub(r"\\(.)|\$(\d)", lambda mark: mark[1] or match[int(mark[2])] or "", replacement)

    return pattern.sub(filled, text)


def _split(text: str, pattern: re.Pattern[str] | None = None, limit: int = 0) -> tuple[str, ...]:
    """With no limit, empty parts at the end are dropped."""
    parts, start = list[str](), 0
    for match in (pattern or regex(r"\s")).finditer(text):
        if match.end() and len(parts) != limit - 1:
            parts.append(text[start : match.start()])
            start = match.end()
    parts.append(text[start:])
    while not limit and text and parts and not parts[-1]:
        parts.pop()
    return tuple(parts)


def _extract(text: str, pattern: re.Pattern[str], group: int) -> str | None:
    match = pattern.search(text)
    return match[group] if match and 0 <= group <= pattern.groups else None


def _round(number: float) -> int:
    """Halves go up."""
    return (whole := math.floor(number)) + (number - whole >= 0.5)


def _floor(number: float) -> float:
    return float(math.floor(number))


def _ceil(number: float) -> float:
    return float(math.ceil(number))


_BLANKS = "".join(map(chr, range(33)))

BUILTINS = {
    "CEIL": Builtin(_ceil, (DOUBLE,), DOUBLE),
    "ENDSWITH": Builtin(str.endswith, (TEXT, TEXT), BOOLEAN),
    "FLOOR": Builtin(_floor, (DOUBLE,), DOUBLE),
    "INDEXOF": Builtin(_index, (TEXT, TEXT, LONG), INT, optional=1),
    "LOWER": Builtin(str.lower, (TEXT,), TEXT),
    "REGEX_EXTRACT": Builtin(_extract, (TEXT, TEXT, LONG), TEXT, pattern=1),
    "REPLACE": Builtin(_replace, (TEXT, TEXT, TEXT), TEXT, pattern=1),
    "ROUND": Builtin(_round, (DOUBLE,), LONG),
    "SIZE": Builtin(_size, (ANY,), LONG),
    "STARTSWITH": Builtin(str.startswith, (TEXT, TEXT), BOOLEAN),
    "STRSPLIT": Builtin(_split, (TEXT, TEXT, LONG), Type("tuple"), optional=2, pattern=1),
    "SUBSTRING": Builtin(_substring, (TEXT, LONG, LONG), TEXT),
    "TOKENIZE": Builtin(_tokenize, (TEXT, TEXT), Type("bag", (Field("token", TEXT),)), optional=1),
    "TRIM": Builtin(_trim, (TEXT,), TEXT),
    "UPPER": Builtin(str.upper, (TEXT,), TEXT),
}

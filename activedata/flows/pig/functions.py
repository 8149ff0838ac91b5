"""Pig's built-in functions of single values. None of them is called with a null: the result is then null."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from activedata.flows.pig.schemas import BOOLEAN, DOUBLE, INT, LONG, TEXT, Field, Type
from activedata.flows.pig.values import BLANKS

_PIECE = re.compile(r"\[\^?\]?(?:\\.|[^\\\]])*+\]?|\\[0-7]{3}|\\.|\{,", re.DOTALL)
"""Of a pattern: a class, an escape, or a count with no least."""
_UNLIKE = re.compile(r"\\[vZ0]|\\[0-7]{3}|\{,")
_UNLIKE_IN_CLASS = re.compile(r"(\\[v0-9b]|\[|&&|--|\|\||~~)|\\.", re.DOTALL)
_INSERTED = re.compile(r"\\(.)|\$([0-9]+)|[\\$]", re.DOTALL)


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


@functools.lru_cache(256)
def regex(pattern: str) -> re.Pattern[str]:
    """As in Java, `\\d` and `\\w` hold only ASCII, yet `\\b` knows all letters. Raises `re.error`."""
    return re.compile(_PIECE.sub(_translated, pattern), re.ASCII)


def _translated(match: re.Match[str]) -> str:
    if (piece := match[0]).startswith("["):
        is_unlike = any(_UNLIKE_IN_CLASS.findall(piece, 1))
    else:
        is_unlike = bool(_UNLIKE.fullmatch(piece))
    if is_unlike:
        raise re.error(f"Java and Python read {piece} in different ways")
    return f"(?u:{piece})" if piece in (r"\b", r"\B") else piece


def size(value: Any) -> int:
    """Text here is a bytearray."""
    if isinstance(value, str):
        return len(value.encode())
    return len(value) if isinstance(value, tuple | list | dict) else 1


def rounded(number: float) -> int:
    """Halves go up."""
    return (whole := math.floor(number)) + (number - whole >= 0.5)


def _tokenize(text: str, separators: str = ' ",()*') -> list[tuple[str]]:
    for each in separators[1:]:
        text = text.replace(each, separators[0])
    return [(word,) for word in (text.split(separators[0]) if separators else [text]) if word]


def _substring(text: str, start: int, end: int) -> str | None:
    return text[start:end] if 0 <= start <= min(end, len(text)) else None


def _trim(text: str) -> str:
    return text.strip(BLANKS)


def _index(text: str, part: str, start: int = 0) -> int:
    return text.find(part, min(max(start, 0), len(text)))


def _replace(text: str, pattern: re.Pattern[str], replacement: str) -> str:
    if "$" not in replacement and "\\" not in replacement:
        return pattern.sub(replacement, text)
    return pattern.sub(lambda match: _INSERTED.sub(functools.partial(_inserted, match), replacement), text)


def _inserted(match: re.Match[str], mark: re.Match[str]) -> str:
    """After a `$`, as many digits are taken as name a group."""
    digits = mark[2] or ""
    for end in range(len(digits), 0, -1):
        if (group := int(digits[:end])) <= match.re.groups:
            return (match[group] or "") + digits[end:]
    if mark[1] is None:
        raise ValueError(f"The {mark[0]} in the replacement names no group. To mean it, put a backslash before it.")
    return mark[1]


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


def _floor(number: float) -> float:
    return float(math.floor(number))


def _ceil(number: float) -> float:
    return float(math.ceil(number))


BUILTINS = {
    "CEIL": Builtin(_ceil, (DOUBLE,), DOUBLE),
    "ENDSWITH": Builtin(str.endswith, (TEXT, TEXT), BOOLEAN),
    "FLOOR": Builtin(_floor, (DOUBLE,), DOUBLE),
    "INDEXOF": Builtin(_index, (TEXT, TEXT, LONG), INT, optional=1),
    "LOWER": Builtin(str.lower, (TEXT,), TEXT),
    "REGEX_EXTRACT": Builtin(_extract, (TEXT, TEXT, LONG), TEXT, pattern=1),
    "REPLACE": Builtin(_replace, (TEXT, TEXT, TEXT), TEXT, pattern=1),
    "STARTSWITH": Builtin(str.startswith, (TEXT, TEXT), BOOLEAN),
    "STRSPLIT": Builtin(_split, (TEXT, TEXT, LONG), Type("tuple"), optional=2, pattern=1),
    "SUBSTRING": Builtin(_substring, (TEXT, LONG, LONG), TEXT),
    "TOKENIZE": Builtin(_tokenize, (TEXT, TEXT), Type("bag", (Field("token", TEXT),)), optional=1),
    "TRIM": Builtin(_trim, (TEXT,), TEXT),
    "UPPER": Builtin(str.upper, (TEXT,), TEXT),
}

"""Values as a script runs: their text, their order, and how they take a type.

A null is None, a tuple a tuple, a bag a list of tuples and a map a dict. A double is always finite and never -0.0, so
that equal values are the same value, whichever of them an engine meets first.

A float has 32 bits, and is held as the double with the same text: 0.1, and not 0.10000000149011612. So it is written,
compared and shuffled with no need of its type. It must be `widened` before it is used as a number.
"""

from __future__ import annotations

import bisect
import decimal
import math
import numbers
import re
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

from activedata.errors import quote
from activedata.flows.pig.schemas import ANY, BOUNDS, BYTES, FLOAT, Schema, Type

Row = tuple[Any, ...]

_NUMBER = re.compile(r"([+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,4})?)([fFdDlL]?)", re.ASCII)
_MARKS = re.compile(r"[][(){},]")
_BRACKETS = {"tuple": "()", "bag": "{}", "map": "[]"}
_SHOWN_FLAWS = 3
_DECADES = [10.0**power for power in range(-3, 6)]
_SCALES: list[list[float]] = [[10.0 ** (digits - power) for digits in range(6, 10)] for power in range(-3, 7)]
"""For each decade, what makes whole numbers of 6 to 9 digits. Nine tell any two floats apart."""
_pack, _unpack = struct.Struct("<f").pack, struct.Struct("<f").unpack

BLANKS = "".join(map(chr, range(33)))
"""What Java trims."""


class Flawed(Row):
    """A record in whose making something did not fit. It lives only until it has been reported."""

    flaws: list[str]

    def __repr__(self) -> str:
        more = len(self.flaws) - _SHOWN_FLAWS
        return "; ".join(self.flaws[:_SHOWN_FLAWS]) + f"; and {more} more" * (more > 0)


def flawed(row: Row, flaws: list[str]) -> Flawed:
    made = Flawed(row)
    made.flaws = list(dict.fromkeys(flaws))
    return made


def too_large(type: Type) -> NoReturn:
    advice = {"int": " Cast an operand to long.", "float": " Cast an operand to double."}.get(type.kind, "")
    raise OverflowError(f"A result is too large for {type.noun}.{advice}")


def narrowed(number: float) -> float:
    """The nearest float. Raises OverflowError."""
    try:
        exact: float = _unpack(bits := _pack(number))[0]
    except OverflowError:
        too_large(FLOAT)
    if 1e-4 <= (size := abs(exact)) < 1e6:  # where these products are exact, and twice as quick as text
        for scale in _SCALES[bisect.bisect(_DECADES, size)]:
            if _pack(short := round(exact * scale) / scale) == bits:
                return short
    shorter = (float(f"{exact:.{digits}g}") + 0.0 for digits in range(1 if size < 1e-37 else 6, 9))
    return next((each for each in shorter if _pack(each) == bits), None) or float(f"{exact:.9g}") + 0.0


def widened(number: float) -> Any:
    """The double that is equal to a float."""
    return _unpack(_pack(number))[0]


def text(value: Any) -> str:
    """As DUMP and STORE write it."""
    kind = type(value)
    if kind is str or kind is int:
        return str(value)
    if value is None:
        return ""
    if kind is float:
        return repr(value) if 1e-3 <= abs(value) < 1e7 or not value else _scientific(value)
    if kind is bool:
        return "true" if value else "false"
    if isinstance(value, tuple):
        return f"({','.join(map(text, value))})"
    if isinstance(value, dict):
        return f"[{','.join(f'{key}#{text(each)}' for key, each in value.items())}]"
    return f"{{{','.join(map(text, value))}}}" if isinstance(value, list) else str(value)


def _scientific(value: float) -> str:
    exact = decimal.Decimal(repr(abs(value)))
    digits = "".join(map(str, exact.as_tuple().digits)).rstrip("0")
    return f"{'-' * (value < 0)}{digits[0]}.{digits[1:] or 0}E{exact.adjusted()}"


def rank(value: Any) -> Row:
    """A key by which any two values can be ordered, nulls first. It can be hashed, and ignores the order in a bag."""
    if value is None:
        return (0,)
    if isinstance(value, tuple):
        return 4, len(value), *map(rank, value)
    if isinstance(value, list):
        return 5, *sorted(map(rank, value))
    if isinstance(value, dict):
        return 6, *sorted(map(rank, value.items()))
    return 3 if isinstance(value, str) else 1 if isinstance(value, bool) else 2, value


class Descending:
    """A sort key that goes the other way."""

    __slots__ = ("key",)

    def __init__(self, key: Row) -> None:
        self.key = key

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Descending) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __lt__(self, other: Descending) -> bool:
        return other.key < self.key


def bag(rows: Iterable[Row]) -> list[Row]:
    """In the order of `rank`, so that none depends on the engine. For flat rows, Python's own is that, or raises."""
    made = list(rows)
    try:
        made.sort()
    except TypeError:
        made.sort(key=rank)
    return made


def mixed_bag(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (rank(row), repr(row)))


def unique(rows: list[Row]) -> list[Row]:
    """In order, as Pig leaves them for a LIMIT."""
    return [row for _, row in sorted({rank(row): row for row in rows}.items())]


def hashable(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(hashable, value))
    return text(value) if isinstance(value, list | dict) else value


def as_text(value: Any) -> Any:
    """A key of no known type, such that a function's number or boolean matches the same one from a file."""
    if isinstance(value, tuple):
        return tuple(map(as_text, value))
    return None if value is None else text(int(value) if type(value) is float and value.is_integer() else value)


def rank_beside(value: Any, other: Any) -> Row:
    """For comparing two values of no known type. If either is text, both are."""
    return rank(text(value) if isinstance(other, str) else value)


def copied(value: Any) -> Any:
    """For a user's function, which may change it."""
    if isinstance(value, dict):
        return {key: copied(each) for key, each in value.items()}
    return type(value)(map(copied, value)) if isinstance(value, list | tuple) else value


def spread(value: Any) -> list[Row]:
    """What FLATTEN makes of a value whose type was not known."""
    if isinstance(value, dict):
        return list(value.items())
    return value if isinstance(value, list) else [value if isinstance(value, tuple) else (value,)]


def fit(type: Type, label: str, value: Any, flaws: list[str]) -> Any:
    """The value as one of that type, or else null. `flaws` is told of all that is lost."""
    if value is None:
        return None
    try:
        if type.kind == "any":
            type = _own_type(value)
        if isinstance(value, str) and not value:
            return "" if type.kind in ("chararray", "bytearray") else None
        if type.kind in _BRACKETS:
            return _complex(type, label, value, flaws)
        if isinstance(value, bytes | bytearray):
            value = value.decode()
        if type.kind in ("chararray", "bytearray"):
            is_plain = isinstance(value, str) or not isinstance(value, Iterable | numbers.Number)
            return str(value) if is_plain else text(fit(ANY, label, value, flaws))
        return _boolean(value) if type.kind == "boolean" else _number(type, label, value, flaws)
    except _Unfit:
        flaws.append(f"{label}: {quote(value)} is not {type.noun}, so it is null")
    except UnicodeDecodeError:
        if not isinstance(value, bytes | bytearray):
            raise
        flaws.append(f"{label}: {quote(value)} is not UTF-8 text, so it is null")
    return None


class _Unfit(Exception):
    """No error of Python's own, since a user's generator may raise those, and they must get through."""


def _own_type(value: Any) -> Type:
    if isinstance(value, str | bytes | bytearray):
        return BYTES
    kinds = (bool, "boolean"), (numbers.Integral, "long"), (numbers.Number, "double"), (tuple, "tuple")
    found = (kind for python, kind in (*kinds, (Mapping, "map"), (Iterable, "bag")) if isinstance(value, python))
    return Type(next(found, "bytearray"))


def _boolean(value: Any) -> bool:
    if isinstance(value, str) and (word := value.strip(BLANKS).lower()) in ("true", "false"):
        return word == "true"
    if isinstance(value, str | Iterable) or value not in (False, True):
        raise _Unfit
    return bool(value)


def _number(type: Type, label: str, value: Any, flaws: list[str]) -> int | float:
    """As in Pig, text may end with the letter of a Java literal. That is as likely a unit, so it is told."""
    number, letter = value, ""
    if isinstance(value, str):
        match = _NUMBER.fullmatch(value.strip(BLANKS))
        if not match or (match[2] in ("l", "L") and type.kind != "long"):
            raise _Unfit
        number, letter = decimal.Decimal(match[1]), match[2]
    elif not isinstance(value, numbers.Real | decimal.Decimal):
        raise _Unfit
    try:
        made: float = float(number) + 0.0
        made = int(number) if type in BOUNDS else narrowed(made) if type == FLOAT else made
    except (OverflowError, ValueError):
        raise _Unfit from None
    if not (-BOUNDS[type] <= made < BOUNDS[type] if type in BOUNDS else math.isfinite(made)):
        raise _Unfit
    if letter or (type in BOUNDS and made != number):
        flaws.append(f"{label}: {quote(value)} is cut to the {type} {text(made)}")
    return made


def _complex(type: Type, label: str, value: Any, flaws: list[str]) -> Any:
    if isinstance(value, str):
        value = _parsed(type.kind, value.strip())
    if isinstance(value, Mapping) != (type.kind == "map") or not isinstance(value, Iterable):
        raise _Unfit
    if isinstance(value, Mapping):
        return {str(key): fit(type.values or ANY, label, each, flaws) for key, each in value.items()}
    if type.kind == "tuple":
        return _row(type.fields, label, tuple(value), flaws)
    rows = (each if isinstance(each, tuple | list) else (each,) for each in value)
    made = [_row(type.fields, label, each, flaws) for each in rows]
    return mixed_bag(made) if isinstance(value, set | frozenset) else made


def _row(fields: Schema, label: str, values: Sequence[Any], flaws: list[str]) -> Row:
    if fields is None:
        return tuple([fit(ANY, label, each, flaws) for each in values])
    if len(values) != len(fields):
        flaws.append(f"{label}: a tuple of {len(values)} fields is made one of {len(fields)}: {quote(text(values))}")
        values = [*values, *[None] * len(fields)]
    return tuple([fit(type, name or label, each, flaws) for (name, type), each in zip(fields, values, strict=False)])


def _parsed(kind: str, written: str) -> Any:
    """One level of the text that `text` writes. The values inside stay text."""
    if written[:1] + written[-1:] != _BRACKETS[kind]:
        raise _Unfit
    parts = list(_parts(written[1:-1])) if written[1:-1] or kind == "tuple" else []
    if kind == "tuple":
        return tuple(each or None for each in parts)
    if kind == "bag":
        return [_parsed("tuple", each.strip()) for each in parts]
    pairs = [each.partition("#") for each in parts]
    if len({key for key, mark, _ in pairs if key and mark}) < len(pairs):
        raise _Unfit
    return {key: each or None for key, _, each in pairs}


def _parts(written: str) -> Iterator[str]:
    depth = start = 0
    for mark in _MARKS.finditer(written):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        if depth < 0:
            raise _Unfit
        if depth == 0 and mark[0] == ",":
            yield written[start : mark.start()]
            start = mark.end()
    if depth:
        raise _Unfit
    yield written[start:]


def compact(terms: list[float]) -> None:
    """Leaves a few doubles with exactly the same sum. So a sum is rounded once, whatever the order of its terms."""
    kept = []
    while total := math.fsum(terms):
        kept.append(total)
        terms.append(-total)
    terms[:] = kept

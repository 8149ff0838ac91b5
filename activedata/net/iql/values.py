"""The values of a query, in a form that any database compares exactly as a guard would.

Facts have no declared type, 64-bit integers do not fit in a float, and databases disagree on collation. So each value
goes to SQL as a key: one byte for its kind, then bytes that sort as the values of that kind do.
"""

from __future__ import annotations

import fnmatch
import functools
import re
import struct
from typing import Any

import attrs

NUMBER, STRING, BOOLEAN, LIST, MAPPING, MISSING = (bytes([kind]) for kind in range(1, 7))
UNORDERED = BOOLEAN
"""The keys from here on can be equal or not, but neither is less than another."""

_END = b"\0"
"""No string holds it, and it sorts before every kind."""
_SIGN = 1 << 63
_WILDCARDS = {"%": "*", "_": "?"}


def key(value: Any) -> bytes:
    """Equal for equal values, such as 2 and 2.0, and for no others."""
    match value:
        case str():
            return STRING + value.encode() + _END
        case None:
            return MISSING
        case bool():
            return BOOLEAN + bytes([value])
        case int() | float():
            nearest = float(value) + 0.0  # the sum drops the sign of a zero
            [bits] = struct.unpack("!Q", struct.pack("!d", nearest))
            rest = value - int(nearest) if isinstance(value, int) else 0
            return NUMBER + struct.pack("!QH", bits ^ (2 * _SIGN - 1 if bits & _SIGN else _SIGN), rest + 2**15)
        case dict():
            return MAPPING + b"".join([key(name) + key(value[name]) for name in sorted(value)]) + _END
    return LIST + b"".join(map(key, value)) + _END


@attrs.frozen(slots=False)
class Among:
    """`ATTRIBUTE in (...)`. Like each probe, it gives True, False, or None for unknown."""

    choices: tuple[Any, ...] = attrs.field(eq=False)
    keys: frozenset[bytes] = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "keys", frozenset(map(key, self.choices)))

    @functools.cached_property
    def _kinds(self) -> set[bytes]:
        return {each[:1] for each in self.keys}

    def __call__(self, value: Any) -> bool | None:
        if value is None:
            return None
        own = key(value)
        return own in self.keys or (False if self._kinds <= {own[:1]} else None)


@attrs.frozen
class Holding:
    """`VALUE in ATTRIBUTE`: an element of a list, a name in a mapping, or a part of a string."""

    part: Any = attrs.field(eq=key)

    def __call__(self, whole: Any) -> bool | None:
        if isinstance(whole, list):
            return Among(tuple(whole))(self.part)
        return self.part in whole if isinstance(self.part, str) and isinstance(whole, str | dict) else None


@attrs.frozen(slots=False)
class Like:
    """`ATTRIBUTE like PATTERN`, where `%` is any text, `_` any character, and a backslash makes the next plain."""

    pattern: str

    @functools.cached_property
    def _expression(self) -> re.Pattern[str]:
        # fnmatch's expressions never backtrack, however many wildcards they have.
        signs = re.findall(r"\\?.", self.pattern, re.DOTALL)
        plain = (_WILDCARDS.get(sign) or re.sub(r"[*?[]", r"[\g<0>]", sign[-1]) for sign in signs)
        return re.compile(fnmatch.translate("".join(plain)))

    def __call__(self, value: Any) -> bool | None:
        return bool(self._expression.match(value)) if isinstance(value, str) else None


Probe = Among | Holding | Like

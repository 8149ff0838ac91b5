"""A key's state as bytes, which come back as the same values of the same types. Unpacking runs no code."""

from __future__ import annotations

from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import msgpack

from activedata.errors import InvalidInput

_FORMS: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    tuple: (list, tuple),
    set: (list, set),
    frozenset: (list, frozenset),
    Counter: (dict, Counter),
    OrderedDict: (lambda value: dict(value.items()), OrderedDict),
    deque: (lambda value: [list(value), value.maxlen], lambda plain: deque(*plain)),
    int: (hex, lambda plain: int(plain, 16)),  # only those beyond 64 bits come here
    Decimal: (str, Decimal),
    date: (date.isoformat, date.fromisoformat),
    datetime: (datetime.isoformat, datetime.fromisoformat),
    bytearray: (bytes, bytearray),
}
"""For each type that msgpack lacks, the way to a plain value and the way back. Its position is its code."""

_TYPES = list(_FORMS)
_SCALARS = frozenset({type(None), bool, int, float, str, bytes})


def pack(state: object) -> bytes:
    """Raises `InvalidInput` for a value that would come back as another type, such as a subclass."""
    return bytes(msgpack.packb(_native(state), default=_extension, strict_types=True, unicode_errors="surrogatepass"))


def unpack(packed: bytes) -> Any:
    return msgpack.unpackb(packed, ext_hook=_value, strict_map_key=False, unicode_errors="surrogatepass")


def _native(value: Any) -> Any:
    """Left to itself, msgpack takes some other types for its own: a bytearray would come back as bytes."""
    kind = type(value)
    if kind in _SCALARS:
        return value
    if kind is list:
        return value if _SCALARS.issuperset(map(type, value)) else [_native(each) for each in value]
    if kind is dict:
        if _SCALARS.issuperset(map(type, value)) and _SCALARS.issuperset(map(type, value.values())):
            return value
        return {_native(key): _native(each) for key, each in value.items()}
    return _extension(value)


def _extension(value: object) -> Any:
    kind = type(value)
    if kind not in _FORMS:
        raise InvalidInput(
            f"A state that holds a {kind.__name__} cannot move. Use plain values, or define pack_state and "
            "unpack_state."
        )
    return msgpack.ExtType(_TYPES.index(kind), pack(_FORMS[kind][0](value)))


def _value(code: int, packed: bytes) -> Any:
    return _FORMS[_TYPES[code]][1](unpack(packed))

"""Delta debugging: a part of the input that still shows something, and from which no single record can go."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def shrink(things: list[T], shows: Callable[[list[T]], bool]) -> list[T]:
    """Takes out ever smaller stretches. For an answer of k among n, that is about k log n tries.

    Without one record the rest may show it again, so single records are tried until a whole round takes none out.
    """
    size = len(things)
    while things:
        size, start, before = (size + 1) // 2, 0, len(things)
        while start < len(things):
            if shows(rest := things[:start] + things[start + size :]):
                things = rest
            else:
                start += size
        if size == 1 and len(things) == before:
            break
    return things

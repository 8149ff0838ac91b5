"""Cutting bulk work into commits or writes."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def chunks(things: Iterable[T], size: int = 1_000) -> Iterator[list[T]]:
    rest = iter(things)
    while chunk := list(itertools.islice(rest, size)):
        yield chunk

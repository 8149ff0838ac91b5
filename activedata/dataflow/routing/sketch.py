"""What a task counts between two plans, in bounded memory: its keys, and the pairs (key in, key out)."""

from __future__ import annotations

from collections.abc import Hashable
from statistics import median_high
from typing import Generic, TypeVar

import msgspec

K = TypeVar("K", bound=Hashable)

CAPACITY = 20_000
"""Entries in one sketch, by default."""
MOST_CAPACITY = 200_000
LONGEST_LABEL = 256
"""A longer key is only counted in the totals, so it is always hashed. That bounds the bytes of sketches and tables."""


class Sketch(Generic[K]):
    """The frequent entries of a stream, after Misra and Gries, with the decrements done in batches.

    A count is never too high, and is too low by at most `2 * total / capacity`.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.counts: dict[K, int] = {}
        self.total = 0

    def add(self, entry: K) -> None:
        self.total += 1
        if entry in self.counts:
            self.counts[entry] += 1
            return
        if len(self.counts) >= self.capacity:
            # Half of the entries lose all of `cut`, which gives the bound. Half are freed, which pays for the pass.
            cut = median_high(self.counts.values())
            self.counts = {kept: count - cut for kept, count in self.counts.items() if count > cut}
        self.counts[entry] = 1


class Link(msgspec.Struct, frozen=True):
    """The tuples that a task sent to one operator: how many, and the frequent (key in, key out, count)."""

    total: int
    pairs: list[tuple[str, str, int]]


class Sample(msgspec.Struct, frozen=True):
    """One task's period: how many tuples it processed, their frequent keys, and its links by receiving operator."""

    operator: str
    total: int
    keys: dict[str, int]
    links: dict[str, Link]


class Tally:
    """One task's sketches: one of keys, and one of pairs for each operator that it sends to.

    Keys are counted apart from pairs because a hot key may have only rare partners, and must still be balanced.
    """

    def __init__(self, operator: str, capacity: int = CAPACITY) -> None:
        self._operator, self._capacity = operator, capacity
        self._keys: Sketch[str] = Sketch(capacity)
        self._pairs: dict[str, Sketch[tuple[str, str]]] = {}

    def key(self, label: str) -> None:
        if len(label) > LONGEST_LABEL:
            self._keys.total += 1
        else:
            self._keys.add(label)

    def pair(self, label: str, target: str, sent: str) -> None:
        if (sketch := self._pairs.get(target)) is None:
            sketch = self._pairs[target] = Sketch(self._capacity)
        if len(label) > LONGEST_LABEL or len(sent) > LONGEST_LABEL:
            sketch.total += 1
        else:
            sketch.add((label, sent))

    def take(self) -> Sample:
        """Ends the period."""
        keys, pairs = self._keys, self._pairs
        self._keys, self._pairs = Sketch(self._capacity), {}
        links = {
            target: Link(sketch.total, [(*pair, count) for pair, count in sketch.counts.items()])
            for target, sketch in pairs.items()
        }
        return Sample(self._operator, keys.total, keys.counts, links)

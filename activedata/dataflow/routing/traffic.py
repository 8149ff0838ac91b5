"""The counts of all tasks together, as a graph of keys, and what given tables would make of them."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from operator import itemgetter
from random import Random
from typing import NamedTuple, TypeVar

from activedata.dataflow.routing.sketch import Sample
from activedata.dataflow.routing.tables import Layout, Tables

K = TypeVar("K", bound=Hashable)
Vertex = tuple[str, str]
"""An operator, and the label of one of its keys."""

MOST_KEYS = 50_000
"""Keys that the planner remembers, and so the entries in a set of tables."""
MOST_PAIRS = 200_000
"""Pairs that the planner remembers."""

_MOST_DRAWS = 4_096


class Quality(NamedTuple):
    locality: float
    """The share of the tuples between keyed operators that stay on their server."""
    imbalance: float
    """The load of the busiest task over the mean of its operator's tasks, for the worst operator."""


class Traffic:
    """`processed` and `sent` count every tuple. `keys` and `pairs` have only those that the sketches kept."""

    def __init__(self, samples: Iterable[Sample] = ()) -> None:
        self.keys: dict[Vertex, float] = defaultdict(float)
        self.pairs: dict[tuple[Vertex, Vertex], float] = defaultdict(float)
        self.processed: dict[str, float] = defaultdict(float)
        self.sent: dict[tuple[str, str], float] = defaultdict(float)
        for sample in samples:
            self.processed[sample.operator] += sample.total
            for label, count in sample.keys.items():
                self.keys[sample.operator, label] += count
            for target, link in sample.links.items():
                self.sent[sample.operator, target] += link.total
                for label, sent, count in link.pairs:
                    self.pairs[(sample.operator, label), (target, sent)] += count

    def add(self, other: Traffic, keys: float = 1.0, pairs: float = 1.0) -> None:
        """Adds `other` with these weights, then forgets the rarest keys and pairs that are over the bounds."""
        self.keys = _merged(self.keys, other.keys, keys, MOST_KEYS)
        self.pairs = _merged(self.pairs, other.pairs, pairs, MOST_PAIRS)
        self.processed = _merged(self.processed, other.processed, keys, MOST_KEYS)
        self.sent = _merged(self.sent, other.sent, pairs, MOST_PAIRS)

    def hold_out(self, random: Random) -> Traffic:
        """Takes away each tuple with a chance of one in four, and returns those taken."""
        taken = Traffic()
        taken.keys, taken.pairs = _thinned(self.keys, random), _thinned(self.pairs, random)
        taken.processed, taken.sent = _thinned(self.processed, random), _thinned(self.sent, random)
        return taken

    def quality(self, tables: Tables, layout: Layout) -> Quality:
        """Tuples that the sketches did not keep are taken to fall evenly, as hashing has them."""
        vertices = {*self.keys, *(vertex for pair in self.pairs for vertex in pair)}
        slots = {vertex: tables.slot(*vertex, len(layout[vertex[0]])) for vertex in vertices}

        local, unknown = 0.0, defaultdict(float, self.sent)
        for (a, b), count in self.pairs.items():
            unknown[a[0], b[0]] -= count
            if layout[a[0]][slots[a]] == layout[b[0]][slots[b]]:
                local += count
        local += sum(count * _chance(layout[source], layout[target]) for (source, target), count in unknown.items())

        loads = {operator: [0.0] * len(servers) for operator, servers in layout.items()}
        for vertex, count in self.keys.items():
            loads[vertex[0]][slots[vertex]] += count
        imbalance = 1.0
        for operator, load in loads.items():
            if total := max(self.processed.get(operator, 0), sum(load)):
                imbalance = max(imbalance, (max(load) * len(load) + total - sum(load)) / total)
        sent = sum(self.sent.values())
        return Quality(min(1.0, max(0.0, local / sent)) if sent else 0.0, imbalance)


def _chance(senders: list[str], receivers: list[str]) -> float:
    """That two tasks taken at random share a server."""
    there = Counter(receivers)
    return sum(there[server] for server in senders) / (len(senders) * len(receivers))


def _merged(counts: dict[K, float], more: dict[K, float], weight: float, most: int) -> dict[K, float]:
    for entry, count in more.items():
        counts[entry] += count * weight
    if len(counts) <= most:
        return counts
    return defaultdict(float, heapq.nlargest(most, counts.items(), key=itemgetter(1)))


def _thinned(counts: dict[K, float], random: Random) -> dict[K, float]:
    taken: dict[K, float] = defaultdict(float)
    for entry, count in list(counts.items()):
        draws = int(count)
        # Two random bits are both set one time in four. Of a large count, the exact quarter does as well.
        part = count / 4 if draws > _MOST_DRAWS else (random.getrandbits(draws) & random.getrandbits(draws)).bit_count()
        if part:
            taken[entry] = part
        if part == count:
            del counts[entry]
        else:
            counts[entry] -= part
    return taken

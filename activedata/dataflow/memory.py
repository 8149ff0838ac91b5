"""Collections in this process, with the few methods of an RDD that a lowered plan calls.

So a job in this process runs the very stages that it would on Spark, and has the same tools. Narrow steps stream. A
shuffle is held in memory, and is made once.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from activedata.dataflow.local import Group

Function = Callable[..., Any]


class Context:
    defaultParallelism = 1

    def parallelize(self, records: Iterable[Any], partitions: int | None = None) -> Collection:
        held, count = records if isinstance(records, list) else list(records), partitions or 1
        size = len(held)
        return Collection(count, lambda n: held if count == 1 else held[n * size // count : (n + 1) * size // count])

    def runJob(self, collection: Collection, function: Function, partitions: Sequence[int]) -> list[Any]:
        made = collection.mapPartitions(function)
        return [each for partition in partitions for each in made.partition(partition)]


class Collection:
    ctx = Context()

    def __init__(self, size: int, compute: Callable[[int], Iterable[Any]]) -> None:
        self._size, self._compute, self.is_cached = size, compute, False
        self._kept: dict[int, list[Any]] = {}

    def getNumPartitions(self) -> int:
        return self._size

    def partition(self, index: int) -> Iterable[Any]:
        if not self.is_cached:
            return self._compute(index)
        if index not in self._kept:
            self._kept[index] = list(self._compute(index))
        return self._kept[index]

    def persist(self) -> Collection:
        self.is_cached = True
        return self

    def mapPartitionsWithIndex(self, function: Function, preservesPartitioning: bool = False) -> Collection:
        def compute(index: int) -> Iterator[Any]:
            with _closing(self.partition(index)) as records:  # so that a task which feeds one that fails ends too
                yield from function(index, records)

        return Collection(self._size, compute)

    def mapPartitions(self, function: Function, preservesPartitioning: bool = False) -> Collection:
        return self.mapPartitionsWithIndex(lambda _, records: function(records))

    def map(self, function: Function) -> Collection:
        return self.mapPartitions(functools.partial(map, function))

    def filter(self, function: Function) -> Collection:
        return self.mapPartitions(functools.partial(filter, function))

    def flatMap(self, function: Function) -> Collection:
        return Collection(self._size, lambda n: itertools.chain.from_iterable(map(function, self.partition(n))))

    def union(self, other: Collection) -> Collection:
        own = self._size
        return Collection(own + other._size, lambda n: self.partition(n) if n < own else other.partition(n - own))

    def coalesce(self, partitions: int) -> Collection:
        return Collection(1, lambda _: self.toLocalIterator())

    repartition = coalesce

    def combineByKey(self, first: Function, add: Function, merge: Function) -> Collection:
        def combined() -> Iterable[Any]:
            results: dict[Any, Any] = {}
            with _closing(self.toLocalIterator()) as pairs:
                for key, value in pairs:
                    results[key] = add(results[key], value) if key in results else first(value)
            return results.items()

        return _shuffled(combined)

    def groupByKey(self) -> Collection:
        return _shuffled(lambda: self._groups().items())

    def groupWith(self, *others: Collection) -> Collection:
        def grouped() -> Iterator[Any]:
            sides = [each._groups() for each in (self, *others)]
            return ((key, tuple([side[key] for side in sides])) for key in dict.fromkeys(itertools.chain(*sides)))

        return _shuffled(grouped)

    def _join(self, other: Collection, outer: tuple[bool, bool]) -> Collection:
        def pairs(entry: tuple[Any, tuple[Group, Group]]) -> Iterator[Any]:
            key, (left, right) = entry
            both = itertools.product(left or [None] * outer[1], right or [None] * outer[0])
            return zip(itertools.repeat(key), both)

        return self.groupWith(other).flatMap(pairs)

    cogroup = groupWith
    join = functools.partialmethod(_join, outer=(False, False))
    leftOuterJoin = functools.partialmethod(_join, outer=(True, False))
    rightOuterJoin = functools.partialmethod(_join, outer=(False, True))
    fullOuterJoin = functools.partialmethod(_join, outer=(True, True))

    def sortByKey(self, ascending: bool = True) -> Collection:
        return _shuffled(lambda: sorted(self.collect(), key=operator.itemgetter(0), reverse=not ascending))

    def toLocalIterator(self) -> Iterator[Any]:
        for index in range(self._size):
            yield from self.partition(index)

    def collect(self) -> list[Any]:
        records: list[Any] = []
        for index in range(self._size):
            records += self.partition(index)
        return records

    def count(self) -> int:
        return sum(1 for _ in self.toLocalIterator())

    def take(self, count: int) -> list[Any]:
        with _closing(self.toLocalIterator()) as records:
            return list(itertools.islice(records, count))

    def _groups(self) -> defaultdict[Any, Group]:
        groups: defaultdict[Any, Group] = defaultdict(Group)
        with _closing(self.toLocalIterator()) as pairs:
            for key, value in pairs:
                groups[key].append(value)
        return groups


def _shuffled(make: Callable[[], Iterable[Any]]) -> Collection:
    """It is made now, so that a long chain of shuffles is no deep stack."""
    return Collection.ctx.parallelize(make())


@contextlib.contextmanager
def _closing(records: Iterable[Any]) -> Iterator[Iterator[Any]]:
    try:
        yield (iterator := iter(records))
    finally:
        if close := getattr(iterator, "close", None):
            close()

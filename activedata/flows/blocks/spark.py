"""Blocks named after the methods of an RDD. They run on either engine, and give the same on both.

So none of them depends on partitions, or on the order in which a shuffle delivers: groups are sorted, a sample is drawn
by record, and what Spark would hand a partition is handed all the records.
"""

import functools
import operator
import random
import subprocess
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any

from activedata.dataflow.local import fresh
from activedata.dataflow.rows import Rows, in_order
from activedata.dataflow.texts import Text
from activedata.flows.blocks.files import Encoding, File
from activedata.flows.blocks.functions import Count, K, Positive, T, U, V, first, pair, same, second, steady, swap
from activedata.flows.blocks.lists import constants, counted, kept, tallied
from activedata.flows.flow import Write
from activedata.flows.topologies.declaring import Check, Value, block

_Fraction = Annotated[float, Check(lambda share: 0 <= share <= 1_000, "from 0 to 1, or to 1,000 with replacement")]
_Command = Annotated[list[str], Check(bool, "a program and its arguments")]


@block(pure=True)
def get_spark_context(master: str | None = None, appname: str | None = None) -> Callable[..., Any]:
    """Does nothing: --engine and Spark's own settings choose where a flow runs."""

    def inner() -> Any:
        return None

    return inner


@block
def spark_readfile(filename: File, encoding: Encoding = "utf-8") -> Callable[..., Any]:
    """The same as readfile."""

    def inner(spark_context: Value[Any] | None = None) -> Text:
        return Text(filename, encoding)

    return inner


@block
def spark_text_to_words(lowercase: bool = False) -> Callable[..., Any]:
    """The words of each line."""

    def inner(data: Rows[str]) -> Rows[str]:
        return data.flat_map((lambda line: line.lower().split()) if lowercase else str.split)

    return inner


@block
def spark_map(func: Callable[[T], U]) -> Callable[..., Any]:
    """What a function makes of each record."""

    def inner(data: Rows[T]) -> Rows[U]:
        return data.map(func)

    return inner


@block
def spark_filter(func: Callable[[T], Any]) -> Callable[..., Any]:
    """The records for which a function is true."""

    def inner(data: Rows[T | None]) -> Rows[T]:
        return kept(data, func, constants(func))

    return inner


@block
def spark_flatMap(func: Callable[[T], Iterable[U]]) -> Callable[..., Any]:
    """All that a function gives for each record."""

    def inner(data: Rows[T]) -> Rows[U]:
        return data.flat_map(steady(func))

    return inner


@block
def spark_mapPartitions(func: Callable[[Iterator[T]], Iterable[U]]) -> Callable[..., Any]:
    """All that a function gives for an iterator of the records, which are one partition."""

    def inner(data: Rows[T]) -> Rows[U]:
        return data.whole(lambda records: steady(func)(map(fresh, records)))

    return inner


@block
def spark_sample(fraction: _Fraction, withReplacement: bool = False, seed: int = 0) -> Callable[..., Any]:
    """Each record with this chance, or with replacement this many times on average."""
    if fraction > 1 and not withReplacement:
        raise ValueError("A fraction above 1 needs withReplacement.")

    def inner(data: Rows[T]) -> Rows[T]:
        equals = data.map(lambda record: (repr(record), record), quiet=True).group(quiet=True)
        return equals.flat_map(functools.partial(_drawn, fraction, withReplacement, seed))

    return inner


@block
def spark_union() -> Callable[..., Any]:
    """The records of both inputs."""

    def inner(data1: Rows[T], data2: Rows[T]) -> Rows[T]:
        return data1.union(data2)

    return inner


@block
def spark_intersection() -> Callable[..., Any]:
    """The records that are in both inputs, each once."""

    def inner(data1: Rows[T], data2: Rows[U]) -> Rows[T]:
        both = data1.map(pair, quiet=True).cogroup(data2.map(pair, quiet=True))
        return both.filter(lambda entry: all(map(len, entry[1])), quiet=True).map(first, quiet=True)

    return inner


@block
def spark_distinct() -> Callable[..., Any]:
    """Each different record once."""

    def inner(data: Rows[T]) -> Rows[T]:
        return data.distinct()

    return inner


@block
def spark_groupByKey() -> Callable[..., Any]:
    """Each key with a sorted list of its values."""

    def inner(data: Rows[tuple[K, V]]) -> Rows[tuple[K, list[V]]]:
        return data.group().map_values(_listed, quiet=True)

    return inner


@block
def spark_reduceByKey(func: Callable[[V, V], V]) -> Callable[..., Any]:
    """Each key with its values merged, by a function to which their order is nothing."""

    def inner(data: Rows[tuple[K, V]]) -> Rows[tuple[K, V]]:
        return data.aggregate(fresh, func, func)

    return inner


@block
def spark_aggregateByKey(
    zeroValue: Any, seqFunc: Callable[[U, V], U], combFunc: Callable[[U, U], U]
) -> Callable[..., Any]:
    """Each key with its values added to zeroValue by seqFunc. combFunc merges two such results."""

    def inner(data: Rows[tuple[K, V]]) -> Rows[tuple[K, U]]:
        return data.aggregate(lambda value: seqFunc(fresh(zeroValue), value), seqFunc, combFunc)

    return inner


@block
def spark_add() -> Callable[..., Any]:
    """Each key with the sum of its values."""

    def inner(data: Rows[tuple[K, V]]) -> Rows[tuple[K, V]]:
        return data.aggregate(same, operator.add, operator.add)

    return inner


@block
def spark_swap() -> Callable[..., Any]:
    """Each pair the other way round."""

    def inner(data: Rows[tuple[K, V]]) -> Rows[tuple[V, K]]:
        return data.map(swap)

    return inner


@block
def spark_sortByKey(ascending: bool = True) -> Callable[..., Any]:
    """The pairs in the order of their keys."""

    def inner(data: Rows[tuple[K, V]]) -> Rows[tuple[K, V]]:
        return data.sort(first, not ascending)

    return inner


@block
def spark_join() -> Callable[..., Any]:
    """Each key that both inputs have, with each pair of their values."""

    def inner(data1: Rows[tuple[K, V]], data2: Rows[tuple[K, U]]) -> Rows[tuple[K, tuple[V, U]]]:
        return data1.join(data2)

    return inner


@block
def spark_cogroup() -> Callable[..., Any]:
    """Each key with a sorted list of its values in each input."""

    def inner(data1: Rows[tuple[K, V]], data2: Rows[tuple[K, U]]) -> Rows[tuple[K, tuple[list[V], list[U]]]]:
        return data1.cogroup(data2).map_values(lambda groups: tuple(map(_listed, groups)), quiet=True)

    return inner


@block
def spark_cartesian() -> Callable[..., Any]:
    """Each record of one input with each of the other."""

    def inner(data1: Rows[T], data2: Rows[U]) -> Rows[tuple[T, U]]:
        left, right = (each.map(_under_one_key, quiet=True) for each in (data1, data2))
        return left.join(right, quiet=True).map(second, quiet=True)

    return inner


@block
def spark_pipe(command: _Command) -> Callable[..., Any]:
    """The lines that a program prints when it is given the records as lines. There is no shell."""

    def inner(data: list[Any]) -> list[str]:
        lines = "".join(f"{record}\n" for record in data)
        printed = subprocess.run(command, input=lines, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
        return printed.removesuffix("\n").split("\n") if printed else []

    return inner


@block
def spark_coalesce(numPartitions: Positive) -> Callable[..., Any]:
    """The same records in fewer partitions."""

    def inner(data: Rows[T]) -> Rows[T]:
        return data.partitioned(numPartitions, shuffle=False)

    return inner


@block
def spark_repartition(numPartitions: Positive) -> Callable[..., Any]:
    """The same records, shuffled into this many partitions."""

    def inner(data: Rows[T]) -> Rows[T]:
        return data.partitioned(numPartitions, shuffle=True)

    return inner


@block
def spark_reduce(func: Callable[[T, T], T]) -> Callable[..., Any]:
    """All the records merged, by a function to which their order is nothing."""

    def inner(data: Rows[T]) -> Value[T]:
        return data.map(_under_one_key, quiet=True).aggregate(fresh, func, func).map(second, quiet=True).whole(_some)

    return inner


@block
def spark_collect() -> Callable[..., Any]:
    """The same records. Any block can take them without this."""

    def inner(data: Rows[T]) -> Rows[T]:
        return data

    return inner


@block
def spark_count() -> Callable[..., Any]:
    """How many records there are."""

    def inner(data: Rows[Any]) -> Value[int]:
        return counted(data)

    return inner


@block
def spark_first() -> Callable[..., Any]:
    """The first record."""

    def inner(data: Rows[T]) -> Value[T]:
        return data.limit(1).whole(_some)

    return inner


@block
def spark_take(num: Count) -> Callable[..., Any]:
    """The first records."""

    def inner(data: Rows[T]) -> Rows[T]:
        return data.limit(num)

    return inner


@block
def spark_takeSample(num: Count, withReplacement: bool = False, seed: int = 0) -> Callable[..., Any]:
    """This many records at random."""

    def inner(data: Rows[T]) -> Rows[T]:
        return data.whole(functools.partial(_taken, num, withReplacement, seed))

    return inner


@block
def spark_takeOrdered(num: Count, key: Callable[[T], Any] | None = None) -> Callable[..., Any]:
    """The least records, in order."""

    def inner(data: Rows[T]) -> Rows[T]:
        return data.sort(key or same).limit(num)

    return inner


@block
def spark_countByKey() -> Callable[..., Any]:
    """A dict of how many pairs have each key."""

    def inner(data: Rows[tuple[K, V]]) -> Value[dict[K, int]]:
        return tallied(data.map(first, quiet=True)).whole(lambda counts: [dict(counts)])

    return inner


@block
def spark_foreach(func: Callable[[T], Any]) -> Callable[..., Any]:
    """Calls a function with each record, in this process and in every run."""

    def inner(data: list[T]) -> None:
        for record in data:
            func(record)

    return inner


@block
def spark_saveAsTextFile(path: File) -> Callable[..., Any]:
    """Writes a new folder, with a file for each partition."""

    def inner(data: Rows[Any]) -> Write:
        return Write(data, path, in_parts=True)

    return inner


def _drawn(fraction: float, replaces: bool, seed: int, equals: tuple[str, Iterable[T]]) -> Iterator[T]:
    """Equal records share a generator, so each has a draw of its own, wherever it was read."""
    text, records = equals
    generator = random.Random(f"{seed} {text}")
    for record in records:
        if not replaces:
            yield from [record] * (generator.random() < fraction)
            continue
        time = 0.0  # the arrivals of a Poisson process
        while (time := time + generator.expovariate(1)) < fraction:
            yield record


def _taken(count: int, replaces: bool, seed: int, records: list[T]) -> list[T]:
    generator = random.Random(seed)
    if replaces and records:
        return generator.choices(records, k=count)
    return generator.sample(records, min(count, len(records)))


def _listed(values: Iterable[T]) -> list[T]:
    return in_order(list(values))


def _under_one_key(record: T) -> tuple[int, T]:
    return 0, record


def _some(records: list[T]) -> list[T]:
    if not records:
        raise ValueError("Its input has no records.")
    return records

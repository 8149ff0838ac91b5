"""Blocks on lines of text, and on records of any kind."""

import operator
import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from activedata.dataflow.rows import Rows
from activedata.flows.blocks.functions import Count, Positive, T, U, elements, pair, same, second, steady
from activedata.flows.topologies.declaring import Check, Either, Value, block

_Separator = Annotated[
    str,
    Check(bool, "one character or more"),
    Check(lambda text: text not in (r"\t", r"\n"), "in double quotes, where a backslash is an escape"),
]
_Fields = Positive | Annotated[list[Positive], Check(bool, "one field or more")]


@block
def split(sep: _Separator | None = None) -> Callable[..., Any]:
    """The pieces of a text, or of each line. By default they are its words."""

    def inner(data: Either[str]) -> Rows[str]:
        return data.flat_map(str.split if sep is None else operator.methodcaller("split", sep))

    return inner


@block
def cut(fields: _Fields, sep: _Separator = "\t") -> Callable[..., Any]:
    """Some fields of each line, counted from 1. A field that a line lacks is empty."""

    def inner(data: Rows[str]) -> Rows[str]:
        numbers = [fields] if isinstance(fields, int) else fields
        return data.map(lambda line: _cut(line, sep, numbers))

    return inner


@block
def grep(pattern: re.Pattern[str], invert: bool = False) -> Callable[..., Any]:
    """The lines in which a regular expression is found, or with invert the others."""

    def inner(data: Rows[str]) -> Rows[str]:
        search = pattern.search
        words = dict.fromkeys([pattern.pattern, *re.findall(r"(?<![\\\w])\w[\w ]*", pattern.pattern)])
        return data.filter((lambda line: not search(line)) if invert else search, constants=tuple(words))

    return inner


@block(name="filter")
def filter_(contains: str | None = None, func: Callable[[T], Any] | None = None) -> Callable[..., Any]:
    """The records whose text contains this, or for which a function is true."""
    if (contains is None) == (func is None):
        raise ValueError('Give either "contains" or "func".')

    def inner(data: Rows[T | None]) -> Rows[T]:
        if contains is not None:
            return kept(data, lambda record: contains in str(record), (contains,))
        assert func is not None
        return kept(data, func, constants(func))

    return inner


@block
def head(n: Count = 10) -> Callable[..., Any]:
    """The first records."""

    def inner(data: Rows[T]) -> Rows[T]:
        return data.limit(n)

    return inner


@block
def tail(n: Count = 10) -> Callable[..., Any]:
    """The last records."""

    def inner(data: Rows[T]) -> Rows[T]:
        return data.whole(lambda records: records[-n:] if n else [])

    return inner


@block
def concatenate() -> Callable[..., Any]:
    """The records of one input, and then those of the other."""

    def inner(data1: Rows[T], data2: Rows[T]) -> Rows[T]:
        return data1.union(data2)

    return inner


@block
def map_list(func: Callable[[T], U]) -> Callable[..., Any]:
    """What a function makes of each record."""

    def inner(data: Rows[T]) -> Rows[U]:
        return data.map(func)

    return inner


@block
def flatMap(func: Callable[[T], Iterable[U]]) -> Callable[..., Any]:
    """All that a function gives for each record."""

    def inner(data: Rows[T]) -> Rows[U]:
        return data.flat_map(steady(func))

    return inner


@block
def flatten_list() -> Callable[..., Any]:
    """The elements of each record."""

    def inner(data: Rows[list[T] | tuple[T, ...] | set[T] | frozenset[T]]) -> Rows[T]:
        return data.flat_map(elements)

    return inner


@block
def group_by_count() -> Callable[..., Any]:
    """Each different record, with how often it occurs."""

    def inner(data: Rows[T]) -> Rows[tuple[T, int]]:
        return tallied(data)

    return inner


@block
def sort(key: Callable[[T], Any] | None = None, reverse: bool = False) -> Callable[..., Any]:
    """The records in order. Those with equal keys go by their text."""

    def inner(data: Rows[T]) -> Rows[T]:
        return data.sort(key or same, reverse)

    return inner


@block
def count() -> Callable[..., Any]:
    """How many records there are."""

    def inner(data: Rows[Any]) -> Value[int]:
        return counted(data)

    return inner


def kept(data: Rows[Any], test: Callable[[Any], Any], turns_on: tuple[Any, ...]) -> Rows[Any]:
    """A filter is how None is dropped, so its block does not hold that type against the blocks after it."""
    return data.filter(test, constants=turns_on)


def tallied(data: Rows[T]) -> Rows[tuple[T, int]]:
    return data.map(pair, quiet=True).aggregate(same, operator.add, operator.add)


def counted(data: Rows[Any]) -> Rows[int]:
    """No key comes out of no records, so a zero is added to the total."""
    total = data.map(lambda _: (0, 1), quiet=True).aggregate(same, operator.add, operator.add)
    both = total.union(Rows.of([(0, 0)], data.name, data.site))
    return both.aggregate(same, operator.add, operator.add, quiet=True).map(second, quiet=True)


def constants(function: Callable[..., Any]) -> tuple[Any, ...]:
    """The text and numbers in its code, on which it may well turn."""
    written = getattr(getattr(function, "__code__", None), "co_consts", ())
    flat = (part for each in written for part in (each if isinstance(each, tuple | frozenset) else [each]))
    return tuple(each for each in flat if type(each) in (str, int, float) and each != function.__doc__)


def _cut(line: str, sep: str, numbers: list[int]) -> str:
    fields = line.split(sep)
    return sep.join([fields[number - 1] if number <= len(fields) else "" for number in numbers])

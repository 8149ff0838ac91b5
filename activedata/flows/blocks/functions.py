"""The functions that any topology may name, and the types that the library's blocks share."""

import inspect
import operator
from collections.abc import Callable, Iterable, Mapping, Sized
from typing import Annotated, Any, TypeVar, get_origin

from activedata.dataflow.rows import in_order
from activedata.flows.topologies.declaring import Check

T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K")
V = TypeVar("V")
Count = Annotated[int, Check(lambda number: 0 <= number < 2**63, "0 or more")]
Positive = Annotated[int, Check(lambda number: 1 <= number < 2**31, "1 or more")]

_SETS = frozenset({set, frozenset})

first, second = operator.itemgetter(0), operator.itemgetter(1)


def same(value: T) -> T:
    return value


def pair(value: T) -> tuple[T, int]:
    return value, 1


def swap(both: tuple[K, V]) -> tuple[V, K]:
    key, value = both
    return value, key


def elements(value: Any) -> Iterable[Any]:
    """Text is refused, since it would come apart into letters, and a mapping, since it would lose its values."""
    if type(value) is list:
        return value
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise TypeError(f"A list is needed here, not a {type(value).__name__}.")
    return in_order(list(value)) if isinstance(value, set | frozenset) else value


def steady(function: Callable[[T], Iterable[U]]) -> Callable[[T], Iterable[U]]:
    """If it gives a set, that is put in order: each process has its own order for one."""
    returned = getattr(function, "__annotations__", {}).get("return")
    if function is str.split or inspect.isgeneratorfunction(function) or (get_origin(returned) or returned) is list:
        return function

    def ordered(record: T) -> Iterable[U]:
        made = function(record)
        return in_order(list(made)) if type(made) in _SETS else made

    return ordered


FUNCTIONS: dict[str, tuple[Callable[..., Any], object]] = {
    "abs": (abs, Callable[[float], Any]),
    "add": (operator.add, Callable[[T, T], T]),
    "first": (first, Callable[[Any], Any]),
    "float": (float, Callable[[Any], float]),
    "int": (int, Callable[[Any], int]),
    "len": (len, Callable[[Sized], int]),
    "lower": (str.lower, Callable[[str], str]),
    "max": (max, Callable[[T, T], T]),
    "min": (min, Callable[[T, T], T]),
    "multiply": (operator.mul, Callable[[T, T], T]),
    "pair": (pair, Callable[[T], tuple[T, int]]),  # type: ignore[valid-type]
    "second": (second, Callable[[Any], Any]),
    "str": (str, Callable[[Any], str]),
    "strip": (str.strip, Callable[[str], str]),
    "swap": (swap, Callable[[tuple[K, V]], tuple[V, K]]),  # type: ignore[valid-type]
    "upper": (str.upper, Callable[[str], str]),
    "words": (str.split, Callable[[str], list[str]]),
}
"""Each with its type."""

"""How tags and origins cross a shuffle: in a box, `(value, tags, origin)`, that takes the place of a pair's value.

Whether values are boxed follows from the plan, so a job with no tags and no lineage shuffles just what it would have.
A pair with no tags has None in their place: the garbage collector stops visiting a tuple of plain values, but never one
that holds a set, and a shuffle keeps millions.

An origin says where a record entered its stage. It is a source's position as a number; `(operator, key)` for the result
of a key; `(None, left, right)` for a joined pair; or `(operator,)` for whatever an opaque operator gave. The boxes in a
shuffle's files hold the step before, so a trace reads those files again and nothing else is stored.

This module travels to the workers by value too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from activedata.dataflow.task import POSITION_BITS

Box = tuple[Any, frozenset[str], Any]
Shuffled = tuple[Any, frozenset[str] | None, Any]
Unpack = Callable[[Any], Box]

_NO_TAGS = frozenset[str]()
_EMPTY = None, None, None


def of_values(pair: tuple[Any, Shuffled]) -> Box:
    key, (value, tags, origin) = pair
    return (key, value), tags or _NO_TAGS, origin


def of_join(pair: tuple[Any, tuple[Shuffled | None, Shuffled | None]]) -> Box:
    key, (left, right) = pair
    (a, a_tags, a_origin), (b, b_tags, b_origin) = left or _EMPTY, right or _EMPTY
    tags = a_tags | b_tags if a_tags and b_tags else a_tags or b_tags or _NO_TAGS
    return (key, (a, b)), tags, (None, a_origin, b_origin)


def of_aggregate(operator: int) -> Unpack:
    return lambda pair: ((pair[0], pair[1][0]), pair[1][1], (operator, pair[0]))


def of_groups(operator: int, wrap: Callable[[list[Any]], Any], many: bool) -> Unpack:
    """`wrap` makes the engine's own type of group. With `many`, each key has a tuple of groups."""

    def unpack(pair: tuple[Any, Any]) -> Box:
        groups = pair[1] if many else [pair[1]]
        tags = _NO_TAGS.union(*(box[1] for group in groups for box in group if box[1]))
        values = tuple([wrap([box[0] for box in group]) for group in groups])
        return (pair[0], values if many else values[0]), tags, (operator, pair[0])

    return unpack


def of_opaque(operator: int) -> Unpack:
    origin = (operator,)
    return lambda record: (record, _NO_TAGS, origin)


def merging(combine: Callable[[Any, Any], Any], boxed: bool, blame: Callable[[Any, Exception], None]) -> Any:
    """The function that merges two partial results of one key."""

    def merge(left: Any, right: Any) -> Any:
        a, b = (left[0], right[0]) if boxed else (left, right)
        try:
            value = combine(a, b)
        except Exception as error:
            blame((a, b), error)
            raise
        if not boxed:
            return value
        left[2].extend(right[2])
        return value, left[1] | right[1] if right[1] else left[1], left[2]

    return merge


def contributors(kind: str, value: Any) -> Iterator[Any]:
    """The origins of all that went into one key's result."""
    if kind == "aggregate":
        for block in value[2]:
            if isinstance(block, bytes):  # a partition's number, and then positions in it
                number, *positions = memoryview(block).cast("I")
                yield from ((number << POSITION_BITS) + position for position in dict.fromkeys(positions))
            else:
                yield from dict.fromkeys(block)
    else:
        groups: Iterable[Iterable[Shuffled]] = value if kind == "cogroup" else [value]
        yield from (box[2] for group in groups for box in group)


def leaves(origins: Iterable[Any]) -> Iterator[Any]:
    """With each joined pair taken apart."""
    stack = list(origins)[::-1]
    while stack:
        if type(origin := stack.pop()) is tuple and origin[0] is None:
            stack += origin[:0:-1]
        elif origin is not None:
            yield origin

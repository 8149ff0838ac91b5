"""Whether a replay gave what the job did, allowing for what an engine leaves open: orders, and so roundings."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable
from typing import Any


def alike(a: Any, b: Any) -> bool:
    try:
        if type(a) is type(b) and a == b:
            return True
    except (TypeError, ValueError):  # an array has no one truth
        return alike(a.tolist(), b.tolist()) if hasattr(a, "tolist") and hasattr(b, "tolist") else _by_parts(a, b)
    return _by_parts(a, b)


def missing(wanted: Iterable[Any], found: Iterable[Any]) -> list[Any]:
    """Those of the first that the second lacks, each as often as it does."""
    rest: dict[int, list[Any]] = {}
    for each in found:
        rest.setdefault(_rough(each), []).append(each)
    lacking = []
    for each in wanted:
        near = rest.get(_rough(each), [])
        if (index := next((n for n in reversed(range(len(near))) if alike(each, near[n])), None)) is None:
            lacking.append(each)
        else:
            del near[index]
    return lacking


def _by_parts(a: Any, b: Any) -> bool:
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, abs_tol=1e-12) or (a != a and b != b)
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(alike, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(alike(value, b[key]) for key, value in a.items())
    if _is_bag(a) and _is_bag(b):
        return len(a) == len(b) and not missing(a, b)
    if type(a) is type(b) and dataclasses.is_dataclass(type(a)):
        return all(
            alike(getattr(a, each.name), getattr(b, each.name)) for each in dataclasses.fields(a) if each.compare
        )
    if type(a) is type(b) and a.__eq__(b) is NotImplemented and hasattr(a, "__dict__"):
        return alike(vars(a), vars(b))
    return False


def _is_bag(value: Any) -> bool:
    return isinstance(value, list) or type(value).__name__ == "ResultIterable"


def _rough(value: Any) -> int:
    """Equal for values that are alike."""
    if isinstance(value, tuple):
        return hash(tuple(map(_rough, value)))
    return hash(value) if isinstance(value, str | bytes | int) else 0

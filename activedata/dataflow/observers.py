"""What can be gathered about the records that pass a point, in bounded memory.

Each task has an observer of its own, whose `state` is sent to the driver and merged there. This module travels to the
workers by value.
"""

from __future__ import annotations

import heapq
import math
import random
import resource
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

_FIELDS = 100
_KEYS = 10_000
_EVERY = 100


class Observer:
    def add(self, record: Any) -> None:
        raise NotImplementedError

    def state(self) -> Any:
        raise NotImplementedError

    def merge(self, left: Any, right: Any) -> Any:
        raise NotImplementedError

    def result(self, state: Any) -> Any:
        return state


class Total(Observer):
    """The sum of a number for each record."""

    def __init__(self, value: Callable[[Any], Any] | None) -> None:
        self._value, self._sum = value, 0

    def add(self, record: Any) -> None:
        self._sum += 1 if self._value is None else self._value(record)

    def state(self) -> Any:
        return self._sum

    def merge(self, left: Any, right: Any) -> Any:
        return left + right


class Sample(Observer):
    """Each record draws a lot, and the lowest win, so partitions of any sizes give a uniform sample."""

    def __init__(self, size: int) -> None:
        self._size, self._draw = size, random.Random().random
        self._kept: list[tuple[float, Any]] = []

    def add(self, record: Any) -> None:
        lot = self._draw()
        if len(self._kept) < self._size:
            heapq.heappush(self._kept, (lot, record))
        elif lot > self._kept[0][0]:
            heapq.heapreplace(self._kept, (lot, record))

    def state(self) -> Any:
        return self._kept

    def merge(self, left: Any, right: Any) -> Any:
        return heapq.nlargest(self._size, left + right, key=lambda pair: pair[0])

    def result(self, state: Any) -> Any:
        return [record for _, record in state]


class Summary(Observer):
    """For each field of a tuple, row or mapping, or else for the record itself: its types, and its numbers' range."""

    def __init__(self) -> None:
        self._fields: dict[Any, list[Any]] = {}

    def add(self, record: Any) -> None:
        names = getattr(record, "__fields__", None) or getattr(record, "_fields", None)
        if isinstance(record, Mapping):
            fields: Any = record.items()
        else:
            fields = (
                zip(names or range(_FIELDS), record, strict=False)
                if isinstance(record, tuple | list)
                else [("", record)]
            )
        for name, value in fields:
            if name not in self._fields and len(self._fields) >= _FIELDS:
                continue
            field = self._fields.get(name) or self._fields.setdefault(name, [Counter(), 0, 0, math.inf, -math.inf])
            field[0][type(value).__name__] += 1
            if isinstance(value, int | float) and value == value:
                field[1:] = field[1] + 1, field[2] + value, min(field[3], value), max(field[4], value)

    def state(self) -> Any:
        return self._fields

    def merge(self, left: Any, right: Any) -> Any:
        for name, b in right.items():
            a = left.get(name)
            left[name] = [a[0] + b[0], a[1] + b[1], a[2] + b[2], min(a[3], b[3]), max(a[4], b[4])] if a else b
        return left

    def result(self, state: Any) -> Any:
        return {
            name: {"count": types.total(), "nulls": types["NoneType"], "types": dict(types)}
            | ({"min": least, "max": most, "mean": total / numbers} if numbers else {})
            for name, (types, numbers, total, least, most) in state.items()
        }


class HeavyKeys(Observer):
    """Misra and Gries's counters: exact up to 10,000 keys, and beyond that short by at most 1 in 5,000 records."""

    def __init__(self, top: int) -> None:
        self._top, self._counts = top, Counter[Any]()

    def add(self, record: Any) -> None:
        self._counts[record[0]] += 1
        if len(self._counts) > _KEYS:
            self._counts = _thinned(self._counts)

    def state(self) -> Any:
        return self._counts

    def merge(self, left: Any, right: Any) -> Any:
        return _thinned(both) if len(both := left + right) > _KEYS else both

    def result(self, state: Any) -> Any:
        return state.most_common(self._top)


class Memory(Observer):
    """The peak of any worker, and the largest of every hundredth record, in bytes."""

    def __init__(self) -> None:
        self._seen = self._largest = 0

    def add(self, record: Any) -> None:
        if self._seen % _EVERY == 0:
            self._largest = max(self._largest, _size(record, 4))
        self._seen += 1

    def state(self) -> Any:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1_024)
        return {"worker": peak, "record": self._largest}

    def merge(self, left: Any, right: Any) -> Any:
        return {name: max(left[name], right[name]) for name in left}


class Times(Observer):
    """How many records took up to each power of two of microseconds. `lap` gives the last one's seconds, if new."""

    def __init__(self, lap: Callable[[], float | None]) -> None:
        self._lap, self._counts = lap, Counter[float]()

    def add(self, record: Any) -> None:
        if (seconds := self._lap()) is not None:
            self._counts[2 ** int(seconds * 1e6).bit_length() / 1e6] += 1

    def state(self) -> Any:
        return self._counts

    def merge(self, left: Any, right: Any) -> Any:
        return left + right

    def result(self, state: Any) -> Any:
        return dict(sorted(state.items()))


class Metronome:
    """True on every so many calls. Each task has its own copy."""

    def __init__(self, period: int) -> None:
        self._period, self._calls = period, 0

    def __call__(self, record: Any) -> bool:
        self._calls += 1
        return self._calls % self._period == 0


class Stopwatch:
    """Shared by a tagger before an operator and an agent after it, which travel to a task together."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._began: float | None = None
        self._laps, self._sum = 0, 0.0

    def start(self, record: Any) -> None:
        self._began = self._clock()

    def lap(self) -> float | None:
        """None for all but the first result of a record."""
        began, self._began = self._began, None
        return None if began is None else self._clock() - began

    def is_slow(self, factor: float, least: float) -> bool:
        if (seconds := self.lap()) is None:
            return False
        slow = self._laps > 0 and seconds > max(least, factor * self._sum / self._laps)
        self._laps, self._sum = self._laps + 1, self._sum + seconds
        return slow


class Examiner:
    """Like the stopwatch, it has a part on each side of an operator."""

    def __init__(self, reference: Callable[[Any], Any], every: int) -> None:
        self._reference, self._every = reference, every
        self._seen, self._expected = 0, list[Any]()

    def before(self, record: Any) -> None:
        self._expected = [self._reference(record)] if self._seen % self._every == 0 else []
        self._seen += 1

    def differs(self, result: Any) -> bool:
        return bool(self._expected) and bool(result != self._expected[0])


def _thinned(counts: Counter[Any]) -> Counter[Any]:
    cut = heapq.nlargest(_KEYS // 2, counts.values())[-1]
    return Counter({key: count - cut for key, count in counts.items() if count > cut})


def _size(value: Any, depth: int) -> int:
    value = getattr(value, "data", value) if type(value).__name__ == "ResultIterable" else value
    parts = value.items() if isinstance(value, dict) else value if isinstance(value, list | tuple | set) else ()
    return sys.getsizeof(value) + (sum(_size(part, depth - 1) for part in parts) if depth else 0)

"""The newest points of many metrics, in two arrays with a row for each. Times are seconds from the Unix epoch."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from activedata.handlers.forecasts.regression import Floats

Rows = NDArray[np.intp]

_CELLS = 2**19


def in_order(times: Floats, values: Floats) -> tuple[Floats, Floats]:
    """The points by time. Of those with one time, the last given is kept, as a correction would be."""
    order = np.argsort(times, kind="stable")
    times, values = times[order], values[order]
    last = np.append(times[1:] != times[:-1], True)[: len(times)]
    return times[last], values[last]


def grow(array: NDArray[Any], rows: int) -> None:
    """Gives an array at least that many rows, the new ones zero. It is done in place, so memory is never doubled."""
    if rows > len(array):
        array.resize((max(rows, len(array) + len(array) // 8), *array.shape[1:]), refcheck=False)


class Windows:
    """Each row is a ring, in order of time. No view of the arrays leaves this class, since they move as they grow."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._times, self._values = np.zeros((0, width)), np.zeros((0, width))
        self._added = np.zeros(0, np.intp)
        """For each row, how many points have gone round its ring."""

    def reserve(self, rows: int) -> None:
        for array in self._times, self._values, self._added:
            grow(array, rows)

    def clear(self, row: int) -> None:
        self._added[row] = 0

    def forget(self, row: int, since: float) -> int:
        """Drops a row's points of that time and later, and counts them."""
        times, values = self.points(row)
        count = self._added[row] = np.searchsorted(times, since)
        self._times[row, :count], self._values[row, :count] = times[:count], values[:count]
        return len(times) - int(count)

    def newest(self, rows: Rows) -> Floats:
        """The time of each row's newest point, or NaN."""
        added = self._added[rows]
        return np.where(added > 0, self._times[rows, (added - 1) % self.width], np.nan)

    def add(self, rows: Rows, times: Floats, values: Floats) -> None:
        """Adds points, in any order. The usual case, one new point for each of many rows, takes no loop."""
        if len(rows) > 1 and not (rows[1:] > rows[:-1]).all():
            order = np.argsort(rows, kind="stable")
            rows, times, values = rows[order], times[order], values[order]
        bounds = np.flatnonzero(np.diff(rows, prepend=-1, append=-1))
        starts, ends = bounds[:-1], bounds[1:]
        added = self._added[rows[starts]]
        newest = self._times[rows[starts], (added - 1) % self.width]
        plain = (ends - starts == 1) & ((added == 0) | (times[starts] > newest))
        chosen = starts[plain]
        cells = rows[chosen], added[plain] % self.width
        self._times[cells], self._values[cells] = times[chosen], values[chosen]
        self._added[rows[chosen]] += 1
        for start, end in zip(starts[~plain], ends[~plain], strict=True):
            self._merge(rows[start], times[start:end], values[start:end])

    def points(self, row: int) -> tuple[Floats, Floats]:
        """A row's times and values, oldest first."""
        added = int(self._added[row])
        columns = np.arange(max(added - self.width, 0), added) % self.width
        return self._times[row, columns], self._values[row, columns]

    def blocks(self, rows: Rows) -> Iterator[tuple[Rows, Floats, Floats]]:
        """Those rows with their times and values, in blocks of equally many points. Empty rows are left out."""
        counts = np.minimum(self._added[rows], self.width)
        for count in map(int, np.unique(counts[counts > 0])):
            alike, step = rows[counts == count], max(_CELLS // count, 1)
            for start in range(0, len(alike), step):
                block = alike[start : start + step]
                cells = (self._added[block, None] + np.arange(-count, 0)) % self.width + self.width * block[:, None]
                yield block, self._times.take(cells), self._values.take(cells)

    def _merge(self, row: int, times: Floats, values: Floats) -> None:
        old_times, old_values = self.points(row)
        times, values = in_order(np.append(old_times, times), np.append(old_values, values))
        count = self._added[row] = min(len(times), self.width)
        self._times[row, :count], self._values[row, :count] = times[-count:], values[-count:]

"""The newest points of many metrics, in two arrays with a row for each, and which of them are yet to be judged. Times
are seconds from the Unix epoch."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from activedata.handlers.forecasts.regression import RUN, Floats

Rows = NDArray[np.intp]

_CELLS = 2**19


class Runs(NamedTuple):
    """Stretches of `RUN` points: the time and the value of the last, and the least and the greatest value."""

    at: Floats
    value: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, times: Floats, values: Floats) -> Runs:
        """All that there are along the last axis."""
        shifted = sliding_window_view(values, values.shape[-1] - RUN + 1, axis=-1)
        return cls(times[..., RUN - 1 :], values[..., RUN - 1 :], shifted.min(axis=-2), shifted.max(axis=-2))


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
        self._judged = np.zeros(0)
        """For each row, the time of the newest point when it was last judged. Infinity before the first time, so that
        the past which a metric starts with is not news."""
        self._lost: dict[int, list[list[float]]] = {}
        """For a row whose ring has gone round between two judgements, the highest and the lowest run that left it."""

    def reserve(self, rows: int) -> None:
        known = len(self._judged)
        for array in self._times, self._values, self._added, self._judged:
            grow(array, rows)
        self._judged[known:] = np.inf

    def judged(self, rows: Rows) -> Floats:
        return self._judged[rows]

    def settle(self, rows: Rows) -> None:
        """Notes that all the points of these rows have been judged. None may be empty."""
        self._judged[rows] = self.newest(rows)
        if self._lost:
            for row in rows.tolist():
                self._lost.pop(row, None)

    def missed(self, rows: Rows, times: Floats, values: Floats, since: Floats) -> Runs | None:
        """For a block, the runs that ended after `since`, but for the newest. Others have a time of NaN."""
        if times.shape[1] < RUN or not (times[:, -2] > since).any():
            return None
        lost = np.full((len(rows), 2, len(Runs._fields)), np.nan)
        for n, row in enumerate(rows.tolist()):
            if kept := self._lost.get(row):
                lost[n, : len(kept)] = kept
        runs = Runs(*(np.hstack([lost[:, :, n], each[:, :-1]]) for n, each in enumerate(Runs.of(times, values))))
        runs.at[runs.at <= since[:, None]] = np.nan
        return runs

    def clear(self, row: int) -> None:
        self._added[row] = 0
        self._lost.pop(row, None)

    def forget(self, row: int, since: float) -> int:
        """Drops a row's points of that time and later, and counts them."""
        times, values = self.points(row)
        count = self._added[row] = np.searchsorted(times, since)
        self._times[row, :count], self._values[row, :count] = times[:count], values[:count]
        if row in self._lost:
            self._lost[row] = [run for run in self._lost[row] if run[0] < since]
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
        self._lose_oldest(rows[chosen[added[plain] >= self.width]])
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
        end = len(times) - count + RUN - 1
        if len(times) > count and times[end - 1] > self._judged[row]:
            runs = Runs.of(times[:end], values[:end])
            table = np.column_stack(runs)[runs.at > self._judged[row]][::-1]
            self._lose(int(row), table[[table[:, 2].argmax(), table[:, 3].argmin()]].tolist())

    def _lose_oldest(self, rows: Rows) -> None:
        """Before the oldest point of each of these full rows is overwritten."""
        rows = rows[self._times[rows, (self._added[rows] + RUN - 1) % self.width] > self._judged[rows]]
        if len(rows):
            cells = rows[:, None], (self._added[rows, None] + np.arange(RUN)) % self.width
            runs = np.hstack(Runs.of(self._times[cells], self._values[cells]))
            for row, run in zip(rows.tolist(), runs.tolist(), strict=True):
                self._lose(row, [run])

    def _lose(self, row: int, runs: list[list[float]]) -> None:
        runs = sorted([*runs, *self._lost.get(row, [])], reverse=True)  # of equals, the newest is kept
        self._lost[row] = sorted([max(runs, key=lambda run: run[2]), min(runs, key=lambda run: run[3])])

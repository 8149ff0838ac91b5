"""Robust lines through the recent points of many metrics at once. Each row of an array is one metric.

A line starts from medians, which a minority of wild points cannot move, and is then refined by least squares with
Tukey's biweight, which wins back most of the precision that medians lose. It is fitted to the whole window and to ever
shorter ends of it, and the longest stretch that it still describes is kept: a long ramp is measured precisely, and a
disk that was emptied or has just begun to fill is not judged by its past.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

FEWEST = 8
"""Points that a line needs."""

RUN = 3
"""Points in a row that are believed, however far off they are. Fewer are a spike."""

SHORTEST = 16
"""Points in the shortest end of a window that is fitted on its own."""

_CELLS = 32_768  # so that the arrays of one pass stay in the processor's cache
_BIWEIGHT = 4.685
_MEDIAN_TO_DEVIATION = 1.4826
_OFF_LINE = 3.0
_MUCH_CLOSER = 3.0
_ROUNDING = 1e-12
_OUTAGE = 5.0  # a gap of this many usual steps

STEADY = 6.0
"""The `steadiness` at which a slope is a trend. A clean step falls short, and noise seldom reaches it."""

_RUSH = 4 * STEADY
_RUSH_PACE = 1.25  # times the trend so far


class Lines(NamedTuple):
    level: Floats
    """The line's value at the time of the newest point."""
    slope: Floats
    """For each second."""
    error: Floats
    """The root mean square of the points' distances from the line, where the worst tenth count as the next."""
    steadiness: Floats
    """The slope in standard errors, which are taken from eight blocks of points, as neighbours are not independent."""
    span: Floats
    """Seconds from the first point that was used to the last."""
    points: Floats
    """How many were used."""

    @classmethod
    def unknown(cls, count: int) -> Lines:
        return cls(*np.full((len(cls._fields), count), np.nan))

    def put(self, where: slice | NDArray[np.intp], lines: Lines) -> None:
        for mine, theirs in zip(self, lines, strict=True):
            mine[where] = theirs

    @property
    def trend(self) -> Floats:
        """The slope where it is steady, and otherwise zero."""
        return np.where(self.steadiness >= STEADY, self.slope, 0.0)


def fit(times: Floats, values: Floats) -> Lines:
    """A line for each row. Times are in seconds and rise strictly. With too few points, all is NaN."""
    count, width = values.shape
    lines = Lines.unknown(count)
    if width >= FEWEST:
        step = max(_CELLS // width, 1)
        for start in range(0, count, step):
            part = slice(start, start + step)
            ages = times[part] - times[part, -1:]
            lines.put(part, _check_outage(_choose(ages, values[part]), ages, values[part]))
    return lines


def _choose(times: Floats, values: Floats) -> Lines:
    width = values.shape[1]
    best, broken = _line(times, values)
    for size in (SHORTEST << n for n in reversed(range(width.bit_length()))):
        if 1.5 * size <= width:
            shorter, also_broken = _line(times[:, -size:], values[:, -size:])
            # A staircase is flat between its steps, so a mere lull does not overrule a trend.
            lull = (best.steadiness >= STEADY) & (shorter.steadiness < STEADY)
            better = broken | ((shorter.error * _MUCH_CLOSER < best.error) & ~lull)
            best = Lines(*(np.where(better, new, old) for new, old in zip(shorter, best, strict=True)))
            broken = np.where(better, also_broken, broken)
    if width > FEWEST:
        _follow_rush(best, times[:, -FEWEST:], values[:, -FEWEST:])
    return best


def _follow_rush(lines: Lines, times: Floats, values: Floats) -> None:
    """A runaway writer may fill a disk before `SHORTEST` points show it. Fewer will do if they are very straight."""
    steps = np.diff(values, axis=1)
    faster = np.abs(values[:, -1] - values[:, 0]) > _RUSH_PACE * np.abs(lines.trend * times[:, 0])
    rows = np.flatnonzero(faster & ((steps > 0).all(axis=1) | (steps < 0).all(axis=1)))
    if len(rows):
        rush, _ = _line(times[rows], values[rows])
        taken = (rush.steadiness >= _RUSH) & (np.abs(rush.slope) > _RUSH_PACE * np.abs(lines.trend[rows]))
        lines.put(rows[taken], Lines(*(each[taken] for each in rush)))


def _check_outage(lines: Lines, times: Floats, values: Floats) -> Lines:
    """The first points after an outage are too few to move the line, which has run on without them. If they show that
    the metric did not keep up with it, there is no trend until more have come."""
    steps = np.diff(times[:, -SHORTEST:], axis=1)
    rows, longest = np.arange(len(steps)), steps.argmax(axis=1)
    gap = steps[rows, longest]
    foreseen = np.abs(lines.slope) * gap
    seen = np.sign(lines.slope) * np.diff(values[:, -SHORTEST:], axis=1)[rows, longest]
    recent = steps.shape[1] - longest < FEWEST
    stale = recent & (gap > _OUTAGE * median(steps)) & (seen < foreseen / 2 - _BIWEIGHT * lines.error)
    return lines._replace(
        level=np.where(stale, values[:, -1], lines.level), steadiness=np.where(stale, 0.0, lines.steadiness)
    )


def _line(times: Floats, values: Floats) -> tuple[Lines, NDArray[np.bool_]]:
    """The line through all of these points, and whether the newest have left it."""
    count, width = values.shape
    lag = (width + 1) // 2
    slope = median((values[:, lag:] - values[:, :-lag]) / (times[:, lag:] - times[:, :-lag]))
    rest = values - slope[:, None] * times
    level = median(rest)
    rest -= level[:, None]
    span = -times[:, 0]
    rounding = _ROUNDING * (np.abs(level) + np.abs(slope) * span) + 1e-100
    scale = np.maximum(_MEDIAN_TO_DEVIATION * median(np.abs(rest)), rounding)

    # Half of the points are within the scale, so the weights never all vanish.
    weights = np.minimum(np.abs(rest) / (_BIWEIGHT * scale)[:, None], 1.0)
    weights = np.square(1 - np.square(weights))
    total = weights.sum(axis=1)
    centre = _dot(weights, times) / total
    offsets = times - centre[:, None]
    lift = _dot(weights, rest) / total
    weights *= offsets
    tilt = _dot(weights, rest) / _dot(weights, offsets)
    rest -= lift[:, None] + tilt[:, None] * offsets
    slope, level = slope + tilt, level + lift - tilt * centre

    newest = rest[:, -RUN:]
    broken = np.maximum(newest.min(axis=1), -newest.max(axis=1)) > _OFF_LINE * scale
    level = np.where(broken, level + median(newest), level)

    bound = np.sort(np.abs(rest), axis=1)[:, -1 - max(width // 10, 1), None]
    rest = np.clip(rest, -bound, bound)
    error = np.sqrt(_dot(rest, rest) / width)
    steadiness = np.abs(slope) / _slope_error(times, rest, rounding)
    return Lines(level, slope, np.maximum(error, rounding), steadiness, span, np.full(count, float(width))), broken


def _slope_error(times: Floats, residuals: Floats, rounding: Floats) -> Floats:
    edges = np.linspace(0, times.shape[1], FEWEST + 1).astype(int)
    when, off = (np.add.reduceat(each, edges[:-1], axis=1) / np.diff(edges) for each in (times, residuals))
    when -= when.mean(axis=1, keepdims=True)
    return np.sqrt((_dot(off, off) / (FEWEST - 2) + rounding**2) / _dot(when, when))


def median(rows: Floats) -> Floats:
    """For rows this short, sorting is several times faster than `np.median`."""
    ordered, width = np.sort(rows, axis=1), rows.shape[1]
    return (ordered[:, width // 2] + ordered[:, (width - 1) // 2]) / 2


def _dot(a: Floats, b: Floats) -> Floats:
    products: Floats = np.einsum("ij,ij->i", a, b)
    return products

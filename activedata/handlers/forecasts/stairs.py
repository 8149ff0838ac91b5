"""What a flat stretch at the end of a window means: a tread of a staircase, or the end of a climb.

A line cannot tell. Through a few rare steps, as a whole percentage takes, it is steady or not by where they lie in the
window. Through a climb that has ended, it comes back whenever it splits the difference. The steps themselves say more:
a metric keeps its pace until the next is overdue.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from activedata.handlers.forecasts.regression import FEWEST, SHORTEST, STEADY, Floats, Lines, median

_SHEER = 8.0  # a step is this many times the usual change between points
_FEW = 5.5  # a line does well through more steps than this
_SLACK = 1.5  # times the wait for a step, or the pace
_FLAT = 0.25  # of the rise that the trend gives


def follow_stairs(lines: Lines, times: Floats, values: Floats, pace: Floats) -> Lines:
    """The lines, mended for the rows that climb stairs or have stopped. `pace` is the published slope, or NaN.

    Steps only correct a trend or keep it up. They never begin one.
    """
    rows = np.flatnonzero((lines.trend > 0) | (pace > 0))
    if values.shape[1] < FEWEST or not len(rows):
        return lines
    times, values, fitted = times[rows], values[rows], Lines(*(each[rows] for each in lines))
    usual = median(np.abs(np.diff(values, axis=1)))
    smooth, ages = _without_spikes(values), times[:, -1:] - times[:, 2:-2]

    fitted.steadiness[_stopped(ages, smooth, fitted.slope)] = 0
    start, slope, step, age = _stairs(ages, smooth, usual, pace[rows], fitted)
    overdue = slope * age > _SLACK * step
    fitted.steadiness[overdue & np.isnan(pace[rows])] = 0  # what is published is left to the line, as steps may vary
    slope[overdue] = np.nan
    level = np.maximum(smooth[:, -1], start + np.minimum(slope * age, step))
    span, ones = times[:, -1] - times[:, 0], np.ones(len(rows))
    climbing = Lines(level, slope, step / np.sqrt(12), STEADY * ones, span, times.shape[1] * ones)
    mended = Lines(*(each.copy() for each in lines))
    mended.put(rows, Lines(*(np.where(np.isnan(slope), old, new) for old, new in zip(fitted, climbing, strict=True))))
    return mended


def _without_spikes(values: Floats) -> Floats:
    """The median of each five points in a row, which two wild ones cannot move."""
    low, high = np.minimum(values[:, :-1], values[:, 1:]), np.maximum(values[:, :-1], values[:, 1:])
    one, other = np.maximum(low[:, :-3], low[:, 3:]), np.minimum(high[:, :-3], high[:, 3:])
    return np.clip(values[:, 2:-2], np.minimum(one, other), np.maximum(one, other))


def _stopped(ages: Floats, values: Floats, slope: Floats) -> NDArray[np.bool_]:
    """Whether the newest points are flat after a climb with no pause. After several spurts, another may come."""
    if values.shape[1] <= SHORTEST:
        return np.zeros(len(values), bool)
    due = slope[:, None] * (ages[:, :-SHORTEST] - ages[:, SHORTEST:])
    rises = values[:, SHORTEST:] - values[:, :-SHORTEST]
    flat, rising = rises < _FLAT * due, rises > (1 - _FLAT) * due
    paused = np.logical_or.accumulate(flat & np.logical_or.accumulate(rising, axis=1), axis=1)
    still = flat[:, -1] & (np.ptp(values[:, -SHORTEST:], axis=1) < 2 * _FLAT * due[:, -1])
    stopped: NDArray[np.bool_] = still & ~(paused & rising).any(axis=1)
    return stopped


def _stairs(ages: Floats, values: Floats, usual: Floats, pace: Floats, fitted: Lines) -> tuple[Floats, ...]:
    """The top step's first value, the slope, and that step's height and age. A slope of NaN leaves it to the line."""
    rows, changes = np.arange(len(values)), np.diff(values, axis=1)
    steps = np.where(np.abs(changes) > _SHEER * usual[:, None], changes, 0.0)
    step = steps[rows, -1 - (steps[:, ::-1] > 0).argmax(axis=1)]
    top, rise = values[:, -1], values[:, -1] - values[:, 0]

    first = (values > (values[:, 0] + step / 2)[:, None]).argmax(axis=1)
    last = -(values[:, ::-1] < (top - step / 2)[:, None]).argmax(axis=1)
    lead, age = ages[:, 0] - ages[rows, first], ages[rows, last]
    climbed, took = top - values[rows, first], ages[rows, first] - age
    regular = (climbed > step / 2) & (took > 0) & (climbed * lead <= _SLACK * step * took)
    slope = np.divide(climbed, took, out=pace.copy(), where=regular)
    # Treads are flat. A ramp with one large file in it has risen between its steps, and would count that twice.
    creep = np.abs(rise - steps.sum(axis=1))
    stairs = (step > 0) & (rise > step / 2) & (creep < np.minimum(step, slope * ages[:, 0]) / 2)

    faster = (fitted.trend > _SLACK * slope) & (fitted.trend * fitted.span > _SLACK * step) & (rise > _SLACK * step)
    plenty = (fitted.trend > 0) & (rise > _FEW * step)
    slope = np.where(stairs & ~faster & ~plenty, slope, np.where(_leapt(ages, values, steps, pace), pace, np.nan))
    return values[rows, last], slope, step, age


def _leapt(ages: Floats, values: Floats, steps: Floats, pace: Floats) -> NDArray[np.bool_]:
    """Whether one large file is all that the newest points add to the pace. A short line through it is too steep, or
    not steady, by where it lies."""
    recent = min(2 * SHORTEST, steps.shape[1])
    leap, most = steps[:, -recent:].max(axis=1), 2 * pace * ages[:, -1 - recent]
    leapt: NDArray[np.bool_] = (leap > most) & (np.abs(values[:, -1] - values[:, -1 - recent] - leap) < most)
    return leapt

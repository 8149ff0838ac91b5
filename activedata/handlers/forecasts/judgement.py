"""From points to standings: where each metric is, and what is expected of it. No clock and no I/O.

A metric's next standing depends on its last. It is harder to enter a state than to stay in it, and a published crossing
time stands until it is well out, so a metric that hovers does not fill the log. All times are the points' own. Values
and thresholds of falling metrics are negated here, so that higher is always worse.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from activedata.handlers.forecasts.model import ASIDE, CALM, EXPECTED, LEVELS, REACH, THRESHOLDS, Forecast, Thresholds
from activedata.handlers.forecasts.regression import FEWEST, RUN, SHORTEST, STEADY, Floats, Lines, fit
from activedata.handlers.forecasts.stairs import follow_stairs
from activedata.handlers.forecasts.windows import Runs

Records = NDArray[np.void]

LIMITS = np.dtype([("sign", float), ("thresholds", float, 2), ("max_error", float)])
"""`Thresholds` in an array. NaN is none."""

STANDING = np.dtype(
    [("level", np.int8), ("retry_at", float), ("crossings", float, 2), ("as_of", float), ("pace", float)]
)
"""What has been published: the index in `LEVELS`; if it is set aside, until when; the expected crossings, when they
were foreseen, and the slope that leads to them. NaN is none."""

FRESH = (0, math.nan, (math.nan, math.nan), math.nan, math.nan)

_TOLERATED = 0.1
_RESUME = 0.8
_STILL_STEADY = STEADY / 2
_STILL_NEAR = 1.5
_MOVED = 0.25
_MARKS = np.array([600, 1_800, 3_600, 6 * 3_600, 86_400, 7 * 86_400])  # the waits that guards are likely to name
_FARTHEST = 100 * 365 * 86_400.0


@attrs.frozen
class Policy:
    """In seconds: how far ahead a crossing is published, and how long a metric stays aside at the least."""

    horizon: float
    retry: float


class Visit(NamedTuple):
    """A level that a metric reached and left again between two updates, and the point that took it there."""

    level: int
    at: float
    value: float


class Verdicts(NamedTuple):
    standings: Records
    changed: NDArray[np.bool_]
    lines: Lines
    trend: Floats
    max_error: Floats
    crossings: Floats
    """When each threshold would be crossed, near or far."""
    at: Floats
    value: Floats
    visits: dict[int, list[Visit]]
    """By row, for those that have any."""

    def forecast(self, row: int, id: str, thresholds: Thresholds) -> Forecast:
        sign, standing, lines = -1 if thresholds.falling else 1, self.standings[row], self.lines
        near = expected(standing)
        known = not math.isnan(lines.level[row])
        warning_at, critical_at = (None if math.isnan(each) else moment(each) for each in self.crossings[row].tolist())
        return Forecast(
            id=id,
            thresholds=thresholds,
            level=LEVELS[standing["level"]],
            outlook=ASIDE if is_aside(standing) else EXPECTED if near else CALM,
            expected=near,
            at=moment(self.at[row]),
            value=sign * float(self.value[row]),
            fitted=sign * float(lines.level[row]) if known else None,
            per_hour=sign * 3_600 * float(self.trend[row]) + 0.0 if known else None,
            error=float(lines.error[row]) if known else None,
            max_error=float(self.max_error[row]) if known else None,
            points=int(lines.points[row]) if known else 0,
            warning_at=warning_at,
            critical_at=critical_at,
        )


def limits_of(thresholds: Thresholds) -> tuple[Any, ...]:
    """An entry of a `LIMITS` array."""
    sign = -1 if thresholds.falling else 1
    pair = tuple(math.nan if each is None else sign * each for each in (thresholds.warning, thresholds.critical))
    return sign, pair, thresholds.max_error or math.nan


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def expected(standing: np.void) -> tuple[str, ...]:
    return tuple(name for name, at in zip(THRESHOLDS, standing["crossings"].tolist(), strict=True) if at == at)


def is_aside(standing: np.void) -> bool:
    return not math.isnan(standing["retry_at"])


def judge(
    times: Floats, values: Floats, limits: Records, before: Records, policy: Policy, missed: Runs | None = None
) -> Verdicts:
    """The new standing of each row, all of which have equally many points, and the grounds for it.

    `missed` has the runs that came between the standing `before` and the newest point.
    """
    values, thresholds, now = values * limits["sign"][:, None], limits["thresholds"], times[:, -1]
    lines = fit(times, values)
    size = np.sort(np.abs(values), axis=1)[:, (values.shape[1] - 1) * 9 // 10]
    size = np.fmax(size, np.fmax.reduce(np.abs(thresholds), axis=1))
    max_error = np.where(np.isnan(limits["max_error"]), _TOLERATED * size + 1e-99, limits["max_error"])

    after = before.copy()
    after["retry_at"] = _retry_times(times, values, lines, max_error, before["retry_at"], policy)
    sound = np.isnan(after["retry_at"]) & (lines.error <= max_error)
    visits = {} if missed is None else _replay(missed, limits, np.where(sound, lines.error, 0), before["level"])
    for row, path in visits.items():
        after["level"][row] = path[-1].level
    after["level"] = _levels(values, lines, sound, thresholds, after["level"])
    for row, path in visits.items():
        if path[-1].level == after["level"][row]:
            path.pop()  # it is still there, which is published with the present forecast
    visits = {row: path for row, path in visits.items() if path}

    awaited = ~np.isnan(before["crossings"])
    lines = follow_stairs(lines, times, values, np.where(awaited.any(axis=1), before["pace"], np.nan))
    steady = sound & (lines.steadiness >= np.where(awaited.any(axis=1), _STILL_STEADY, STEADY))
    trend = np.where(steady, lines.slope, 0.0)
    with np.errstate(over="ignore"):
        waits = np.maximum(thresholds - lines.level[:, None], 0) / np.where(trend > 0, trend, np.nan)[:, None]
    waits[(after["level"][:, None] > np.arange(2)) | (waits > _FARTHEST)] = np.nan
    sight = np.minimum(policy.horizon, REACH * lines.span)[:, None] * np.where(awaited, _STILL_NEAR, 1)
    near = np.where(waits <= sight, waits, np.nan)

    news = (awaited == np.isnan(near)).any(axis=1) | _outdated(before, near, now, lines)
    after["crossings"][news], after["as_of"][news] = (now[:, None] + near)[news], now[news]
    changed = news | (after["level"] != before["level"]) | (np.isnan(after["retry_at"]) != np.isnan(before["retry_at"]))
    changed[list(visits)] = True
    after["pace"][changed] = trend[changed]
    return Verdicts(after, changed, lines, trend, max_error, now[:, None] + waits, now, values[:, -1], visits)


def judge_one(id: str, times: Floats, values: Floats, thresholds: Thresholds, policy: Policy) -> Forecast:
    """The forecast from a window of points, with no past."""
    limits, before = np.array([limits_of(thresholds)], LIMITS), np.array([FRESH], STANDING)
    return judge(times[None], values[None], limits, before, policy).forecast(0, id, thresholds)


def transitions(before: np.void, visits: Sequence[Visit], after: np.void) -> Iterator[tuple[str, tuple[str, ...]]]:
    """What to publish for one metric, in order: each transition, and the thresholds that it is tagged with.

    The first ones are those of the `visits`, one for each.
    """
    for was, level in pairwise([int(before["level"]), *(each.level for each in visits), int(after["level"])]):
        if level != was:
            yield (
                ("recover", "warn" if was < level else "ease", "alert")[level],
                THRESHOLDS[level - 1 : level] if level else (),
            )
    if is_aside(after):
        if not is_aside(before):
            yield "set_aside", ()
        return
    if is_aside(before):
        yield "resume", ()
    old, new = expected(before), expected(after)
    moved = not np.array_equal(before["crossings"], after["crossings"], equal_nan=True)
    if set(new) - set(old):
        yield "predict", new
    elif old and not new:
        highest = max([after["level"], *(each.level for each in visits)])
        yield "fulfil" if set(old) <= set(THRESHOLDS[:highest]) else "withdraw", ()
    elif new and (moved or before["as_of"] != after["as_of"]):
        yield "revise", new


def _retry_times(
    times: Floats, values: Floats, lines: Lines, max_error: Floats, retry_at: Floats, policy: Policy
) -> Floats:
    """Any sudden change spoils the fit until enough points follow it. So the fit before those must be bad too."""
    now, erratic = times[:, -1], np.isnan(retry_at) & (lines.error > max_error)
    if values.shape[1] >= SHORTEST + FEWEST:
        erratic[erratic] = fit(times[erratic, :-SHORTEST], values[erratic, :-SHORTEST]).error > max_error[erratic]
    calmed = (now >= retry_at) & (lines.error <= _RESUME * max_error)
    return np.where(erratic, now + policy.retry, np.where(calmed, np.nan, retry_at))


def _levels(
    values: Floats, lines: Lines, sound: NDArray[np.bool_], thresholds: Floats, before: NDArray[np.int8]
) -> NDArray[np.int8]:
    """A threshold is reached by a run of points, or by one that the trend agrees with. A run well short leaves it."""
    newest = values[:, -RUN:]
    if newest.shape[1] < RUN:
        return before
    agreed = np.where(sound & (lines.steadiness >= STEADY), np.minimum(lines.level, newest[:, -1]), -np.inf)
    entered = np.maximum(newest.min(axis=1), agreed)[:, None] >= thresholds
    stays = (newest.max(axis=1) + np.where(sound, lines.error, 0))[:, None] >= thresholds
    past = entered | (stays & (before[:, None] > np.arange(2)))
    return np.where(past[:, 1], 2, past[:, 0]).astype(np.int8)


def _replay(runs: Runs, limits: Records, error: Floats, before: NDArray[np.int8]) -> dict[int, list[Visit]]:
    """The levels that these runs take each row through, by the rule of `_levels`."""
    sign, thresholds = limits["sign"][:, None], limits["thresholds"]
    low, high = np.where(sign > 0, runs.low, -runs.high), np.where(sign > 0, runs.high, -runs.low)
    floor, ceiling = (
        np.where(each >= thresholds[:, 1:], 2, each >= thresholds[:, :1]) for each in (low, high + error[:, None])
    )
    present = ~np.isnan(runs.at)
    moves = present & ((floor > before[:, None]) | (ceiling < before[:, None]))
    visits: dict[int, list[Visit]] = {}
    for row in np.flatnonzero(moves.any(axis=1)).tolist():
        level, columns = int(before[row]), (each[row, present[row]].tolist() for each in (floor, ceiling, *runs[:2]))
        for least, most, at, value in zip(*columns, strict=True):
            if not least <= level <= most:
                level = min(max(level, least), most)
                visits.setdefault(row, []).append(Visit(level, at, value))
    return visits


def _outdated(before: Records, waits: Floats, now: Floats, lines: Lines) -> NDArray[np.bool_]:
    """Whether a published crossing has moved by a quarter and by more than a run of points, is half as far off, or has
    come within a mark. Guards see only the wait that was published, so nothing holds back the last two."""
    said = before["crossings"] - before["as_of"][:, None]
    left = np.maximum(before["crossings"] - now[:, None], 0)  # one that is overdue is still "now"
    least = (RUN * lines.span / (lines.points - 1))[:, None]
    moved = np.abs(waits - left) > np.maximum(_MOVED * np.maximum(waits, said), least)
    said, waits = np.round(said), np.round(waits)  # as the facts have them
    within = np.searchsorted(_MARKS, waits, "right") < np.searchsorted(_MARKS, said, "right")
    nearer = (waits < said) & (within | (waits <= said / 2))
    outdated: NDArray[np.bool_] = (moved | nearer).any(axis=1)  # type: ignore[assignment,unused-ignore]
    return outdated

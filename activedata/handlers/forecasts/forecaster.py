"""The forecaster: it takes points, refits the metrics that have new ones, and publishes what has changed.

Points are not events. They stay in memory, with a copy in a checkpoint, and the log gets only changes of standing. The
standings held here merely pick out the metrics that may have changed: those are read from the store and judged again
before anything is published. So a restart, a commit whose outcome is unknown or a transition published by hand
leads to no repeat and no refusal.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from itertools import zip_longest
from typing import Any

import attrs
import numpy as np

from activedata import Batch, BatchError, Client, Event, InvalidInput, Item, NotEnabled, UnknownItem, limits
from activedata.chunks import chunks
from activedata.errors import quote
from activedata.handlers.forecasts import silence as alarms
from activedata.handlers.forecasts.facts import checkpoint_of, facts_of, facts_of_visit, level_since, standing_of
from activedata.handlers.forecasts.judgement import (
    LIMITS,
    STANDING,
    Policy,
    Verdicts,
    Visit,
    judge,
    limits_of,
    moment,
    transitions,
)
from activedata.handlers.forecasts.model import (
    HORIZON,
    LARGEST,
    LONGEST_WINDOW,
    METRIC,
    RETRY,
    THRESHOLDS,
    WINDOW,
    Forecast,
    Thresholds,
)
from activedata.handlers.forecasts.regression import FEWEST, Floats
from activedata.handlers.forecasts.windows import Rows, Windows, grow
from activedata.net.model import CREATED
from activedata.net.text import check_count, check_list, check_tags, check_text
from activedata.net.times import SECOND, Duration, instant, seconds

EARLIEST, LATEST = -8e9, 3e10
"""Seconds from the epoch between which a point lies: from 1716 to 2920."""

_PER_COMMIT = 250  # metrics and visits. The longest ids and windows still fit in a batch
_LEVEL_MOVES = {"warn", "alert", "ease", "recover"}


class Forecaster:
    """Follows metrics, and publishes when they will cross their thresholds. Several threads may share it.

    Each metric's line is fitted to at most its newest `window` points, which take 16 bytes each. A crossing is
    published once it is within `horizon`. An erratic metric stays aside for at least `retry`. With `keep_points`, each
    `update` saves the windows that changed, and a later forecaster goes on from them. A metric whose newest point is
    older than `silence` has an alarm. `on_event` is called with each event that is published. One forecaster at a time
    should feed a metric.
    """

    def __init__(
        self,
        ad: Client,
        *,
        window: int = WINDOW,
        horizon: Duration = HORIZON,
        retry: Duration = RETRY,
        silence: Duration | None = None,
        keep_points: bool = True,
        on_event: Callable[[Event], None] | None = None,
    ) -> None:
        self._windows = Windows(check_count(window, "window", FEWEST, LONGEST_WINDOW))
        self._policy = Policy(seconds(horizon, "horizon"), seconds(retry, "retry"))
        self._ad, self._keep_points, self._on_event = ad, keep_points, on_event
        self._lock = threading.RLock()
        self._rows: dict[str, int] = {}
        self._ids: list[str] = []
        self._thresholds: list[Thresholds] = []
        self._limits, self._standings = np.zeros(0, LIMITS), np.zeros(0, STANDING)
        self._due = np.zeros(0, bool)
        self._silence = None if silence is None else seconds(silence, "silence")
        self._tracked_at = np.zeros(0)
        self._heard = np.zeros(0, np.int8)
        """1 if the store is known to have no alarm of silence for the metric, -1 if it has one, and otherwise 0."""
        if METRIC.name not in ad.models():
            ad.register(METRIC)

    def track(self, ids: str | Iterable[str], thresholds: Thresholds, *, tags: Iterable[str] = ()) -> None:
        """Follows one metric or many, and creates the items that the store lacks. A repeat changes the thresholds."""
        if not isinstance(thresholds, Thresholds):
            raise InvalidInput(f"Give thresholds as Thresholds(warning=80, critical=95), not {quote(thresholds)}.")
        listed = [ids] if isinstance(ids, str) else check_list(ids, "ids")
        named = dict.fromkeys(check_text(id, "A metric's id", limits.ID_LENGTH) for id in listed)
        facts, tags, entry = attrs.asdict(thresholds), check_tags(tags), limits_of(thresholds)
        with self._lock:
            needed = len(self._ids) + sum(id not in self._rows for id in named)
            self._windows.reserve(needed)
            for array in self._limits, self._standings, self._due, self._tracked_at, self._heard:
                grow(array, needed)
            for part in chunks(named, _PER_COMMIT):
                items = self._ad.items([(METRIC.name, id) for id in part])
                with self._ad.batch() as batch:
                    for id, item in zip(part, items, strict=True):
                        self._enrol(batch, id, item, facts, tags)
                rows = [self._place(id, item, thresholds) for id, item in zip(part, items, strict=True)]
                self._limits[rows], self._due[rows] = entry, True
                self._standings[rows] = np.array([standing_of(item) for item in items], STANDING)
                self._report(batch)

    def record(self, id: str, value: float | None, at: datetime | None = None) -> None:
        """Adds a point, by default of now. Points may come in any order. One that repeats a time replaces the earlier,
        and None or NaN is a gap. Nothing reaches the store before `update`."""
        self.record_many(id, [value], at)

    def record_many(
        self, ids: str | Sequence[str], values: Iterable[float | None], at: datetime | Iterable[datetime] | None = None
    ) -> None:
        """As `record`, and far quicker. `ids` and `at` are each one for all values, or one for each. If it raises
        `InvalidInput` or `UnknownItem`, no point is added."""
        numbers = _numbers(values)
        if at is None:
            times = np.array(time.time())
        elif isinstance(at, Iterable) and not isinstance(at, str):
            times = np.array([instant(each, "Each of at") for each in at]) / SECOND
        else:
            times = np.array(instant(at, "at") / SECOND)
        if not ((times > EARLIEST) & (times < LATEST)).all():
            raise InvalidInput("A point's time must lie between the years 1717 and 2919.")
        with self._lock:
            rows = np.array(self._row(ids) if isinstance(ids, str) else self._rows_of(ids), np.intp)
            for what, given in ("ids", rows), ("times", times):
                if given.ndim and len(given) != len(numbers):
                    raise InvalidInput(f"There are {len(given):,} {what} for {len(numbers):,} values.")
            present = ~np.isnan(numbers)
            rows, times = (np.broadcast_to(each, numbers.shape)[present] for each in (rows, times))
            self._windows.add(rows, times, numbers[present])
            self._due[rows] = True

    def forget(self, id: str, since: datetime) -> None:
        """Drops the metric's points of that time and later. One that was dated in the future by mistake would
        otherwise stay the newest, and hide the true ones."""
        with self._lock:
            row = self._row(id)
            dropped = self._windows.forget(row, instant(since, "since") / SECOND)
            self._due[row] = True
            if self._keep_points and dropped and not len(self._windows.points(row)[0]):  # `update` skips an empty one
                with self._ad.batch() as batch:
                    batch.checkpoint(checkpoint_of(id), None)

    def update(self) -> int:
        """Refits the metrics that have new points, and publishes what has changed. Returns how many events that took.

        A level that was reached and left since the last update is published too, at its own time. A metric's first
        update judges only the present. If the store fails it, call it again: no point is lost, and nothing is
        published twice.
        """
        published = 0
        with self._lock:
            for rows, times, values in self._windows.blocks(np.flatnonzero(self._due)):
                verdicts = self._judge(rows, times, values)
                busy = np.flatnonzero(verdicts.changed | self._keep_points)
                self._settle(np.delete(rows, busy))
                load = np.cumsum([1 + len(verdicts.visits.get(n, ())) for n in busy.tolist()]) - 1
                for part in np.split(busy, np.flatnonzero(np.diff(load // _PER_COMMIT)) + 1) if len(busy) else ():
                    published += self._commit(rows[part], times[part], values[part], verdicts.changed[part])
            if self._silence is not None:
                published += self._listen(self._silence)
        return published

    def forecast(self, id: str) -> Forecast | None:
        """What the metric's points say now, whether or not it has been published. None if it has no point."""
        with self._lock:
            row = self._row(id)
            for block in self._windows.blocks(np.array([row])):
                return self._judge(*block).forecast(0, id, self._thresholds[row])
        return None

    def judged(self, id: str) -> datetime | None:
        """The time of the metric's newest point at its last update, if it has had one."""
        with self._lock:
            [at] = self._windows.judged(np.array([self._row(id)]))
        return moment(at) if np.isfinite(at) else None

    def retire(self, id: str) -> None:
        """Ends the metric's item, and forgets its points."""
        with self._lock:
            row = self._row(id)
            with contextlib.suppress(BatchError), self._ad.batch() as batch:  # refused if it has ended already
                batch.publish("metric.retire", id)
                batch.checkpoint(checkpoint_of(id), None)
            del self._rows[id]
            self._windows.clear(row)
            self._report(batch)
            self._announce(alarms.clear(self._ad, [id]))

    def _listen(self, silence: float) -> int:
        """Raises and clears the alarms of silence. A metric with no point is timed from when it was tracked."""
        rows = np.fromiter(self._rows.values(), np.intp, len(self._rows))
        newest = self._windows.newest(rows)
        last = np.where(np.isnan(newest), self._tracked_at[rows], newest)
        silent = last < time.time() - silence
        lost, back = silent & (self._heard[rows] >= 0), ~silent & ~np.isnan(newest) & (self._heard[rows] <= 0)
        events = alarms.sound(self._ad, {self._ids[row]: at for row, at in zip(rows[lost], last[lost], strict=True)})
        events += alarms.clear(self._ad, [self._ids[row] for row in rows[back]])
        self._heard[rows[lost]], self._heard[rows[back]] = -1, 1
        self._announce(events)
        return len(events)

    def _row(self, id: str) -> int:
        if not isinstance(id, str) or id not in self._rows:
            raise UnknownItem(f"The metric {quote(id)} is not tracked. Call track first.")
        return self._rows[id]

    def _rows_of(self, ids: Sequence[str]) -> list[int]:
        listed = check_list(ids, "ids")
        try:
            return list(map(self._rows.__getitem__, listed))
        except (KeyError, TypeError):
            return list(map(self._row, listed))

    def _enrol(self, batch: Batch, id: str, item: Item | None, facts: dict[str, Any], tags: tuple[str, ...]) -> None:
        if item is None or not item.live:
            batch.create(METRIC.name, id, facts=facts, tags=tags)
            if item is not None:
                batch.checkpoint(checkpoint_of(id), None)
        elif any(item.facts.get(name) != value for name, value in facts.items()) or not set(tags) <= set(item.tags):
            batch.annotate(METRIC.name, id, facts=facts, tags=tags)
        if item is None or not item.live or CREATED in item.places:
            batch.publish("metric.begin", id)

    def _place(self, id: str, item: Item | None, thresholds: Thresholds) -> int:
        """The metric's row. A new one starts with the points that were kept."""
        if id not in self._rows:
            kept = self._ad.checkpoint(checkpoint_of(id)) if self._keep_points and item and item.live else None
            row = self._rows[id] = len(self._ids)
            self._ids.append(id)
            self._tracked_at[row] = time.time()
            self._thresholds.append(thresholds)
            if kept:
                self._windows.add(np.full(len(kept[0]), row), np.array(kept[0], float), np.array(kept[1], float))
                self._windows.settle(np.array([row]))
        self._thresholds[self._rows[id]] = thresholds
        return self._rows[id]

    def _judge(self, rows: Rows, times: Floats, values: Floats, told: Floats | None = None) -> Verdicts:
        """`told` is when each level was last published. That is after the last update if its answer was lost."""
        since = self._windows.judged(rows)
        if told is not None:
            told = told + 1 / SECOND  # it was rounded
            since = np.where(told <= times[:, -1] + 2 / SECOND, np.maximum(since, told), since)  # or it was a mistake
        missed = self._windows.missed(rows, times, values, since)
        return judge(times, values, self._limits[rows], self._standings[rows], self._policy, missed)

    def _settle(self, rows: Rows) -> None:
        self._due[rows] = False
        self._windows.settle(rows)

    def _commit(self, rows: Rows, times: Floats, values: Floats, changed: Any) -> int:
        """Publishes the changes of some metrics, and keeps their points, in one commit."""
        movers = rows[changed]
        items = self._ad.items([(METRIC.name, self._ids[row]) for row in movers])
        before = self._standings[movers] = np.array([standing_of(item) for item in items], STANDING)
        verdicts = self._judge(movers, times[changed], values[changed], np.array([level_since(item) for item in items]))
        try:
            with self._ad.batch() as batch:
                for n, (row, item) in enumerate(zip(movers.tolist(), items, strict=True)):
                    id, thresholds = self._ids[row], self._thresholds[row]
                    if item is None or not item.live or CREATED in item.places:
                        self._enrol(batch, id, item, attrs.asdict(thresholds), ())
                    forecast, visits = verdicts.forecast(n, id, thresholds), verdicts.visits.get(n, [])
                    _publish(batch, forecast, before[n], visits, verdicts.standings[n])
                if self._keep_points:
                    for row, *points in zip(rows.tolist(), times.tolist(), values.tolist(), strict=True):
                        batch.checkpoint(checkpoint_of(self._ids[row]), points)
        except BatchError:
            if not all(isinstance(each, NotEnabled) for each in batch.refused.values()):
                raise
            # Someone has published since the items were read. They stay due, and the next update reads them again.
        else:
            self._standings[movers] = verdicts.standings
            self._settle(rows)
        self._report(batch)
        return len(batch) - len(batch.refused)

    def _report(self, batch: Batch) -> None:
        self._announce(result for result in batch.results if isinstance(result, Event))

    def _announce(self, events: Iterable[Event]) -> None:
        if self._on_event is not None:
            for event in events:
                self._on_event(event)


def _publish(batch: Batch, forecast: Forecast, before: np.void, visits: Sequence[Visit], after: np.void) -> None:
    for (name, tags), visit in zip_longest(transitions(before, visits, after), visits):
        if visit is None:
            at, facts = forecast.at, facts_of(forecast, float(after["retry_at"]), outlook=name not in _LEVEL_MOVES)
        else:
            at, facts = moment(visit.at), facts_of_visit(visit, forecast)
        if name in ("warn", "alert"):
            facts[f"{tags[0]}_in"] = 0  # so a guard on the wait also catches what nobody foresaw
        others = [each for each in THRESHOLDS if each not in tags]
        batch.publish(f"metric.{name}", forecast.id, tags=tags, remove_tags=others, facts=facts, at=at)


def _numbers(values: Iterable[float | None]) -> Floats:
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "iuf":
        numbers = values.astype(float)
    else:
        numbers = np.array([_number(each) for each in check_list(values, "values")])
    if (huge := np.abs(numbers) > LARGEST).any():
        raise InvalidInput(f"A value must be finite and at most {LARGEST:g} in size, not {numbers[huge][0]}.")
    return numbers


def _number(value: Any) -> float:
    if not isinstance(value, str | bytes):
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            return float("nan" if value is None else value)
    raise InvalidInput(f"A value must be a number, or None for a gap, not {quote(value)}.")

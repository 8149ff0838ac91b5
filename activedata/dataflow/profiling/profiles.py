"""Profiles: of a whole run, of each window of it, or of each window as it closes."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from math import isfinite, log
from typing import Any, Generic, NamedTuple, TypeVar

import attrs

from activedata.dataflow.profiling.activities import SECOND, Activity, Source
from activedata.dataflow.profiling.causes import Finding, findings
from activedata.dataflow.profiling.participation import Participation, participation
from activedata.errors import InvalidInput
from activedata.net.times import Duration, microseconds

K = TypeVar("K")

MOST_WINDOWS = 100_000
_POLL = 0.2


class Share(NamedTuple):
    """Of the critical path, and of all the time for which workers were busy."""

    critical: float
    time: float


@attrs.frozen
class Profile:
    """Each table has its largest critical share first. `start` and `end` are microseconds on the log's clock."""

    start: int
    end: int
    findings: list[Finding]
    by_activity: dict[str, Share]
    by_stage: dict[str, Share]
    by_worker: dict[str, Share]
    by_pair: dict[str, Share]
    """Messages alone, as "sender → receiver"."""
    graph: Participation = attrs.field(repr=False)

    @property
    def finding(self) -> str:
        return self.findings[0].text if self.findings else "nothing is known to have run"

    @property
    def tables(self) -> dict[str, dict[str, Share]]:
        return {"activity": self.by_activity, "stage": self.by_stage, "worker": self.by_worker, "pair": self.by_pair}

    def document(self) -> dict[str, Any]:
        """Plain data, with times in seconds."""
        tables, paths = self.tables.items(), self.graph.log_paths
        return {
            "start": self.start / SECOND,
            "end": self.end / SECOND,
            "finding": self.finding,
            "findings": [attrs.asdict(finding) for finding in self.findings],
            "log10_paths": paths / log(10) if isfinite(paths) else None,
            **{f"by_{by}": {name: share.critical for name, share in table.items()} for by, table in tables},
            **{f"time_by_{by}": {name: share.time for name, share in table.items()} for by, table in tables},
        }


def analyse(activities: Iterable[Activity], start: int, end: int) -> Profile:
    """The profile of one window of a graph. A message counts for the worker that sent it."""
    graph = participation(activities, start, end)
    kinds, stages, pairs = _Tally[str](), _Tally[str | None](), _Tally[tuple[str, str]]()
    critical, busy = [], 0
    for activity, share in zip(graph.activities, graph.shares, strict=True):
        length, pair = activity.end - activity.start, (activity.worker, activity.to)
        busy += length
        kinds.time[activity.kind] += length
        stages.time[activity.stage] += length
        pairs.time[pair] += length
        if share:
            critical.append((activity, share))
            kinds.critical[activity.kind] += share
            stages.critical[activity.stage] += share
            pairs.critical[pair] += share
    return Profile(
        start,
        end,
        findings(critical),
        kinds.table(busy, lambda kind: kind),
        stages.table(busy, lambda stage: "(none)" if stage is None else stage),
        pairs.table(busy, lambda pair: pair[0]),
        pairs.table(busy, lambda pair: None if pair[0] == pair[1] else " → ".join(pair)),
        graph,
    )


class _Tally(Generic[K]):
    def __init__(self) -> None:
        self.critical: defaultdict[K, float] = defaultdict(float)
        self.time: defaultdict[K, int] = defaultdict(int)

    def table(self, busy: int, label: Callable[[K], str | None]) -> dict[str, Share]:
        """Keys with one label share a row, and those with none have no row."""
        rows: dict[str, Share] = {}
        for key, length in self.time.items():
            if (name := label(key)) is not None:
                had = rows.get(name, Share(0.0, 0.0))
                rows[name] = Share(had.critical + self.critical[key], had.time + length / (busy or 1))
        return dict(sorted(rows.items(), key=lambda row: row[1], reverse=True))


def whole(source: Source) -> Profile:
    """Reads all that has been written, and profiles it as one window."""
    for _ in source.read():
        pass
    return analyse(source.activities(), source.start or 0, source.clock or 0)


def windows(run: Profile, length: Duration) -> Iterator[Profile]:
    """Cuts a run into windows, of which the last may be shorter."""
    step = _step(length)
    if (number := -((run.start - run.end) // step)) > MOST_WINDOWS:
        raise InvalidInput(f"That makes {number:,} windows, and {MOST_WINDOWS:,} is the most. Give a longer window.")
    return _cut(run.graph.activities, run.start, run.end, step)


def live(
    source: Source, length: Duration, *, grace: Duration = 1, pause: Callable[[float], object] = time.sleep
) -> Iterator[Profile]:
    """Follows a log until it ends, and holds only what the open windows need.

    A window closes when the log's own clock is `grace` past its end, since events are written a little out of order.
    """
    step, slack = _step(length), microseconds(grace, "The grace")
    done: int | None = None
    while True:
        was_over = source.is_over  # asked first, so that what is written meanwhile is still read
        for _ in source.read():
            if source.start is None or source.clock is None:
                continue
            begin = source.start if done is None else done
            if (ripe := (source.clock - slack - begin) // step) > 0:
                done = begin + ripe * step
                yield from _cut(source.activities(), begin, done, step)
                source.forget(done)
        if was_over:
            break
        if not source.is_over:
            pause(_POLL)
    if source.start is not None and source.clock is not None:
        yield from _cut(source.activities(), source.start if done is None else done, source.clock, step)


def _step(length: Duration) -> int:
    if (step := microseconds(length, "The window")) < SECOND // 1000:
        raise InvalidInput("A window must last a millisecond or more.")
    return step


def _cut(activities: list[Activity], start: int, end: int, step: int) -> Iterator[Profile]:
    ahead = sorted(activities, key=lambda activity: activity.start, reverse=True)
    current: list[Activity] = []
    for left in range(start, end, step):
        right = min(left + step, end)
        while ahead and ahead[-1].start < right:
            current.append(ahead.pop())
        yield analyse(current, left, right)
        current = [activity for activity in current if activity.end > right]

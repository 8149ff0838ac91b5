"""What a job's tasks have reported, each thing once.

A partition may be computed many times: by retries, by speculation, or for several actions. So everything is kept by
operator and partition, and a later account takes the place of an earlier one instead of adding to it.
"""

from __future__ import annotations

import contextlib
import functools
import linecache
import pickle
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import attrs

from activedata.dataflow.plan import Operator, Site
from activedata.dataflow.task import SAMPLES

QUARANTINE = 10_000
"""Skipped records that are kept."""
QUARANTINE_BYTES = 256 * 2**20
_ACTIONS = 8
"""Actions that may run at once over one row without being confused."""
_SEEN = ("error", "tags", "traceback", "origin", "note", "whole", "file", "line", "unit", "alone", "mark")

Place = tuple[Operator, int]
"""An operator, and a partition."""


@attrs.frozen
class Record:
    """An input record. `line` counts from 1, and for a source that is no file it is the record's position."""

    record: Any
    file: str | None
    line: int | None


@attrs.define(eq=False)
class Suspect:
    """A record that crashed an operator, or that a sniffer picked out."""

    shown: str
    """Shortened, and redacted if the job says so."""
    operator: str
    """Its name and where it was made, as in "map at job.py:12"."""
    error: str | None = None
    file: str | None = None
    line: int | None = None
    """With `file`, the input that it came from. Past a shuffle that takes `lineage=True`, and one input."""
    tags: frozenset[str] = frozenset()
    traceback: str | None = attrs.field(default=None, repr=False)
    code: str = attrs.field(default="", repr=False)
    """The operator's line of source."""
    name: str = attrs.field(default="", repr=False)
    """Tells it from the job's other suspects."""
    origin: Any = attrs.field(default=None, repr=False)
    note: str = attrs.field(default="", repr=False)
    unit: str = attrs.field(default="line", repr=False)
    """What `line` counts in the file."""
    alone: bool = attrs.field(default=True, repr=False)
    """False if no single record fails, and this stands for several."""
    mark: str = attrs.field(default="", repr=False)
    """Text that is in the engine's error if that error is this crash."""
    _whole: bytes | None = attrs.field(default=None, repr=False)

    @classmethod
    def of(cls, operator: Operator, name: str, seen: dict[str, Any]) -> Suspect:
        given, site = {key: seen[key] for key in _SEEN if key in seen}, operator.site
        if at := seen.get("at"):  # the very line that raised
            site = Site(site.file, at, linecache.getline(site.file, at).strip())
        return cls(seen["shown"], f"{operator.name} at {site}", code=site.text, name=f"{operator.id}/{name}", **given)

    @property
    def record(self) -> Any:
        """Whole. One that is over 1 MiB, or cannot be pickled, is as it is `shown`."""
        with contextlib.suppress(Exception):
            if self._whole is not None:
                return pickle.loads(self._whole)  # noqa: S301 - from this job's own task, in the user's own process
        return self.shown

    @property
    def size(self) -> int:
        return len(self._whole or b"")

    def __str__(self) -> str:
        what = f"{self.operator} {'failed on' if self.error else 'met'} {self.shown}"
        lines = [what, f"  operator  {self.code}" * bool(self.code), f"  error     {self.error}" * bool(self.error)]
        if self.file or self.line:
            place = [self.file or "", f"{self.unit if self.file else 'record'} {self.line}" * bool(self.line)]
            lines.append(f"  input     {', '.join(filter(None, place))}")
        return "\n".join(filter(None, [*lines, f"  {self.note}" * bool(self.note)]))


class Attempt:
    """One computation of one partition of one stage."""

    def __init__(self, stage: int, partition: int, operators: list[Operator]) -> None:
        self.stage, self.partition, self.operators = stage, partition, operators
        self.skipped: defaultdict[Operator, list[Suspect]] = defaultdict(list)
        self.ended = False
        self.position = 0
        self.last: Suspect | None = None
        """In a hunt, how far it got, and what it was about to do."""
        self.action = ""
        self.rows: Counter[bytes | None] = Counter()
        """For a table's function, the action that it serves, and how often it has skipped each row."""


class Copies:
    """How many equal rows an operator has skipped: the most that any one action has met.

    A table is partitioned anew for each action, so its rows are known by their contents, not by their positions.
    """

    def __init__(self) -> None:
        self.count = 0
        self._met: dict[str, Counter[int]] = {}

    def is_new(self, attempt: Attempt, nth: int) -> bool:
        """Whether the attempt's nth copy is one more than have been counted."""
        met = self._met.get(attempt.action, Counter())
        return nth > met[attempt.partition] and met.total() >= self.count

    def add(self, attempt: Attempt, nth: int) -> None:
        met = self._met.setdefault(attempt.action, Counter())
        met[attempt.partition] = max(met[attempt.partition], nth)
        self.count = max(self.count, met.total())
        if len(self._met) > _ACTIONS:
            del self._met[next(iter(self._met))]


class Findings:
    """Safe from any thread."""

    def __init__(self, most_skipped: int | None) -> None:
        self._most = most_skipped
        self._lock = threading.RLock()
        self._counts: dict[Place, int] = {}
        self._complete: set[Place] = set()
        self._states: dict[Place, bytes] = {}
        self._skipped: dict[Place, list[Suspect]] = {}
        self._copies: dict[tuple[Operator, bytes | None], Copies] = {}
        self._kept = self._bytes = 0
        self._overflows = False
        self._crashed: dict[Place, Suspect] = {}
        self._samples: defaultdict[Operator, dict[str, Suspect]] = defaultdict(dict)

    @property
    def culprits(self) -> list[Suspect]:
        with self._lock:
            found = {place: list(each) for place, each in self._skipped.items()}
            for place, suspect in self._crashed.items():
                found.setdefault(place, []).append(suspect)
        places = sorted((place for place in found if not place[0].aside), key=lambda place: (place[1], place[0].id))
        return sorted((each for place in places for each in found[place]), key=_in_order)

    @property
    def suspects(self) -> list[Suspect]:
        with self._lock:
            return sorted((each for samples in self._samples.values() for each in samples.values()), key=_in_order)

    def counts(self) -> dict[Operator, int]:
        """Of what each sniffer matched, and each other operator skipped."""
        totals: defaultdict[Operator, int] = defaultdict(int)
        with self._lock:
            for (operator, _), count in self._counts.items():
                totals[operator] += count
        return {operator: count for operator, count in totals.items() if not operator.aside}

    def sampled(self) -> list[int]:
        """The sniffers that need send no more."""
        with self._lock:
            return [operator.id for operator, samples in self._samples.items() if len(samples) >= SAMPLES]

    def observed(self, operator: Operator, merge: Callable[[Any, Any], Any]) -> tuple[Any, int]:
        """An observer's merged state, or None, and how many whole partitions that covers."""
        with self._lock:
            places = sorted((place for place in self._states if place[0] is operator), key=lambda place: place[1])
            states, whole = [self._states[place] for place in places], len(self._complete.intersection(places))
        return functools.reduce(merge, map(pickle.loads, states)) if states else None, whole

    def sample(self, operator: Operator, suspect: Suspect) -> bool:
        """Whether it is news."""
        with self._lock:
            samples = self._samples[operator]
            return len(samples) < SAMPLES and samples.setdefault(suspect.name, suspect) is suspect

    def crash(self, place: Place, suspect: Suspect) -> None:
        with self._lock:
            self._crashed[place] = suspect

    def skip(self, attempt: Attempt, operator: Operator, suspect: Suspect) -> dict[str, Any]:
        """Returns the task's new orders: "limit" if it must fail instead, and "counting" if it need tell no more."""
        place, own = (operator, attempt.partition), attempt.skipped[operator]
        with self._lock:
            if operator.aside or len(own) < len(self._skipped.get(place, ())):  # it is going over known ground
                own.append(suspect)
                return {}
            if not (orders := self._keep(place, suspect)):
                own.append(suspect)
            return orders

    def skip_row(self, attempt: Attempt, operator: Operator, key: bytes | None, suspect: Suspect) -> dict[str, Any]:
        """As `skip`, for a table's row, which `key` stands for. "kept" says that it is new to the quarantine."""
        with self._lock:
            if (
                (operator, key) not in self._copies
                and self._most is None
                and (self._overflows or self._is_full(suspect))
            ):
                self._overflows, key = True, None  # all that are not kept are counted as one row's copies
            copies, nth, place = self._copies.get((operator, key)) or Copies(), attempt.rows[key] + 1, (operator, 0)
            orders: dict[str, Any] = {}
            if copies.is_new(attempt, nth):
                suspect.name += f"/{self._counts.get(place, 0) + 1}"
                orders = {"counting": True} if key is None else self._keep(place, suspect) or {"kept": True}
                if "limit" in orders:
                    return orders
                self._counts[place] = self._counts.get(place, 0) + 1
            copies.add(attempt, nth)
            self._copies[operator, key], attempt.rows[key] = copies, nth
            return orders

    def _is_full(self, suspect: Suspect) -> bool:
        return self._kept >= (self._most or QUARANTINE) or self._bytes + suspect.size > QUARANTINE_BYTES

    def _keep(self, place: Place, suspect: Suspect) -> dict[str, Any]:
        if self._is_full(suspect) and self._most is None:
            return {"counting": True}
        if self._is_full(suspect):
            return {"limit": f"It is not skipped, since {self._kept:,} have been. Raise max_skipped to go on."}
        self._skipped.setdefault(place, []).append(suspect)
        self._kept, self._bytes = self._kept + 1, self._bytes + suspect.size
        return {}

    def end(self, attempt: Attempt, complete: bool, counts: dict[int, int], states: dict[int, bytes]) -> None:
        with self._lock:
            for operator in attempt.operators:
                place = operator, attempt.partition
                if place in self._complete and not complete:
                    continue
                count, own = counts.get(operator.id, 0), attempt.skipped.get(operator, [])
                if operator.kind != "sniff" and not complete:  # the one that it failed on was not skipped
                    count = max(count - (place in self._crashed), 0)
                if count or place in self._counts:
                    self._counts[place] = count if complete else max(count, self._counts.get(place, 0))
                if operator.id in states:
                    self._states[place] = states[operator.id]
                if complete:
                    self._settle(place, [] if operator.aside else own)

    def _settle(self, place: Place, skipped: list[Suspect]) -> None:
        """After a shuffle records come in any order, so only one attempt's account is sure to have each once."""
        before = self._skipped.pop(place, [])
        self._kept += len(skipped) - len(before)
        self._bytes += sum(each.size for each in skipped) - sum(each.size for each in before)
        if skipped:
            self._skipped[place] = skipped
        self._crashed.pop(place, None)
        if place in self._counts or place in self._states:
            self._complete.add(place)


def _in_order(suspect: Suspect) -> tuple[float, str, int]:
    if suspect.origin is None:
        return float("inf"), suspect.file or "", suspect.line or 0
    return suspect.origin if type(suspect.origin) is int else float("inf"), "", 0

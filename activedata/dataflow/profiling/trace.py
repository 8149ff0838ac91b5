"""A trace from any engine: JSON Lines, with one activity or message on each."""

from __future__ import annotations

import codecs
import os
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, pairwise
from operator import itemgetter
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from msgspec.structs import replace

from activedata.dataflow.profiling.activities import SECOND, Activity, Size, Task
from activedata.errors import InvalidInput, quote

_LONGEST_LINE = 1 << 20
_IN_TRANSIT = 60 * SECOND
"""How long a trace that is followed remembers a sending."""
_QUEUED = SECOND // 50
"""What was sent this long before a wait began had arrived already."""
_Seconds = Annotated[float, msgspec.Meta(ge=-1e11, le=1e11)]
_Count = Annotated[float, msgspec.Meta(ge=0, le=1e18)]
_Name = str | int | float


class _Line(msgspec.Struct, forbid_unknown_fields=True):
    worker: _Name
    start: _Seconds
    end: _Seconds
    activity: str | None = None
    to: _Name | None = None
    stage: _Name | None = None
    task: _Name | None = None
    bytes: _Count | None = None
    records: _Count | None = None
    sends: _Name | None = None
    receives: _Name | None = None


class _Entry(NamedTuple):
    number: int
    line: _Line
    activity: Activity


_decode = msgspec.json.Decoder(_Line).decode


def _name(value: _Name) -> str:
    """A data frame writes 3 as 3.0 in a column that has nulls."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def is_trace(path: str | os.PathLike[str]) -> bool:
    """Whether it is meant as one: its first line is no Spark event, and names a worker or is in a *.jsonl."""
    try:
        with open(path, "rb") as file:
            head = file.read(4096).removeprefix(codecs.BOM_UTF8).lstrip().partition(b"\n")[0]
    except OSError:
        return False
    is_named = Path(path).suffix.lower() in (".jsonl", ".ndjson")
    return b'"Event"' not in head and (is_named or (head.startswith(b"{") and b'"worker"' in head))


class Trace:
    """A `Source`. A line that is wrong raises `InvalidInput` with its number, unless it is the last and is torn."""

    is_over = False
    """A trace has no last line, so it is followed until the reader stops."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = Path(path).stem
        self.start: int | None = None
        self.clock: int | None = None
        self._path, self._lines, self._rest = str(path), 0, b""
        self._entries: list[_Entry] = []
        self._sent: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
        self._received: list[tuple[str, _Entry]] = []
        self._tasks = 0
        try:
            self._file = Path(path).open("rb")  # noqa: SIM115
        except OSError as error:
            raise InvalidInput(f"{quote(self._path)} cannot be read: {error.strerror}.") from None

    def close(self) -> None:
        self._file.close()

    @property
    def counts(self) -> dict[str, int]:
        return {"jobs": 0, "failed_jobs": 0, "tasks": self._tasks, "failed_tasks": 0}

    @property
    def warnings(self) -> list[str]:
        return ["The last line is unfinished, and was left out."] if self._rest.strip() else []

    def read(self) -> Iterator[None]:
        while more := self._file.readline(_LONGEST_LINE):
            text, self._rest = (self._rest + more).removeprefix(codecs.BOM_UTF8), b""
            if len(text) >= _LONGEST_LINE:
                raise self._wrong(self._lines + 1, "it is longer than 1 MiB")
            try:
                line = _decode(text) if text.strip() else None
            except (msgspec.DecodeError, UnicodeError) as error:
                if text.endswith(b"\n") or isinstance(error, msgspec.ValidationError):
                    raise self._wrong(self._lines + 1, str(error)) from None
                self._rest = text
                return
            number, self._lines = self._lines + 1, self._lines + text.endswith(b"\n")
            if line is not None:
                self._take(number, line)
                yield

    def _take(self, number: int, line: _Line) -> None:
        start, end, worker = round(line.start * SECOND), round(line.end * SECOND), _name(line.worker)
        if end < start:
            raise self._wrong(number, f"it ends at {line.end}, before it starts at {line.start}")
        self.start = start if self.start is None else min(self.start, start)
        self.clock = end if self.clock is None else max(self.clock, end)
        if line.sends is not None:
            self._sent[_name(line.sends)].append((end, worker))
        if line.receives is not None:
            stage = None if line.stage is None else _name(line.stage)
            wait = _Entry(number, line, Activity(worker, worker, start, end, "delivery", stage))
            self._received.append((_name(line.receives), wait))
            return
        to = worker if line.to is None else _name(line.to)
        kind = line.activity or ("compute" if to == worker else "message")
        if kind != "waiting" and (end > start or to != worker):
            stage = None if line.stage is None else _name(line.stage)
            self._tasks += line.task is not None
            self._entries.append(_Entry(number, line, Activity(worker, to, start, end, kind, stage)))

    def forget(self, before: int) -> None:
        self._entries = [entry for entry in self._entries if entry.activity.end > before]
        self._received = [each for each in self._received if each[1].activity.end > before]
        kept = ((key, [each for each in sent if each[0] > before - _IN_TRANSIT]) for key, sent in self._sent.items())
        self._sent = defaultdict(list, {key: sent for key, sent in kept if sent})

    def _matched(self) -> Iterator[_Entry]:
        """A message for each wait, from the latest sending under its key. One that was queued was not waited for."""
        for sent in self._sent.values():
            sent.sort()
        for key, entry in self._received:
            wait, sent = entry.activity, self._sent.get(key, [])
            if index := bisect_right(sent, wait.end, key=itemgetter(0)):
                start, worker = sent[index - 1]
                is_queued = start < wait.start - _QUEUED or worker == wait.to
                if not is_queued or wait.end > wait.start:
                    message = Activity(worker, wait.to, start, wait.end, "message")
                    yield entry if is_queued else entry._replace(activity=message)

    def activities(self) -> list[Activity]:
        """Work is cut where a message leaves or arrives. A gap is waiting if an arrival ends it, or else `unknown`."""
        graph: list[Activity] = []
        work: defaultdict[str, list[tuple[int, Activity]]] = defaultdict(list)
        times: defaultdict[str, set[int]] = defaultdict(lambda: {self.start or 0})
        arrivals = set()
        peers: defaultdict[str | None, list[Size]] = defaultdict(list)
        for number, line, each in chain(self._entries, self._matched()):
            if line.task is not None:
                peers[each.stage].append(
                    size := Size(each.end - each.start, int(line.bytes or 0), int(line.records or 0))
                )
                each = replace(each, task=Task(f"task {_name(line.task)}", each.worker, size, peers[each.stage]))
            times[each.worker].add(each.start)
            times[each.to].add(each.end)
            if each.to == each.worker:
                work[each.worker].append((number, each))
            else:
                graph.append(each)
                arrivals.add((each.to, each.end))
        for worker, unsorted in times.items():
            moments, covered = sorted(unsorted), set()
            own = sorted(work[worker], key=lambda pair: pair[1].start)
            for (earlier, a), (later, b) in pairwise(own):
                if b.start < a.end:
                    raise self._wrong(
                        later, f"{quote(worker)} is still busy with line {earlier}. Make each thread a worker"
                    )
            for _, each in own:
                for start, end in pairwise(moments[bisect_left(moments, each.start) : bisect_right(moments, each.end)]):
                    graph.append(replace(each, start=start, end=end))
                    covered.add(end)
            graph += [
                Activity(worker, worker, start, end, "unknown", note=f"on {worker}, in a gap that no message ends")
                for start, end in pairwise(moments)
                if end not in covered and (worker, end) not in arrivals
            ]
        return graph

    def _wrong(self, number: int, why: str) -> InvalidInput:
        return InvalidInput(f"Line {number} of the trace {quote(self._path)} is wrong: {why}.")

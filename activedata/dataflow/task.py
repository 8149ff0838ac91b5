"""A stage as it runs on one partition, and what it tells the coordinator.

Everything that is sent is made of built-in types. Like `fusion`, this module imports only the standard library.
"""

from __future__ import annotations

import array
import contextlib
import itertools
import pickle
import reprlib
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection
from typing import Any, NamedTuple

from activedata.dataflow.fusion import COMBINED, NUMBERED, PAIRED, fuse

SAMPLES = 100
"""Records that each sniffer sends out. The rest are only counted."""
WHOLE_BYTES = 2**20
"""A record that is larger when pickled is reported only in its shortened form."""
SHOWN = 500
STEP = "stepping"
"""The tag of a record that is to halt again after the next operator."""
POSITION_BITS = 32
"""An origin is a number: the record's position in its partition, with the partition's own number above that."""
COARSE = 1_000
_CHUNK = 10_000

Tags = frozenset[str]


class Tagged(NamedTuple):
    """What a sniffer is given."""

    record: Any
    tags: Tags


class Idle:
    """Takes the place of an engine's accumulator in a replay, which must not add to the job's."""

    def add(self, term: object) -> Idle:
        return self

    __iadd__ = add


class Step(NamedTuple):
    id: int
    kind: str
    title: str
    functions: tuple[Callable[..., Any], ...]
    on_crash: str
    stepped: bool
    label: str | None
    action: str | None


class Line(NamedTuple):
    """How tasks reach their coordinator, and what they may tell it."""

    address: tuple[str, int] | Callable[[], Connection]
    """For a task in the coordinator's own process, it is what connects it."""
    secret: bytes
    dumps: Callable[[Any], bytes]
    redact: Callable[[Any], object] | None

    def connect(self) -> Connection | None:
        with contextlib.suppress(OSError, EOFError, AuthenticationError):
            return self.address() if callable(self.address) else Client(self.address, authkey=self.secret)
        return None

    def sighting(self, record: Any, error: BaseException | None = None) -> dict[str, Any]:
        """It never raises, whatever the record and the redactor do."""
        seen: dict[str, Any] = {"shown": "(it cannot be shown)"}
        with contextlib.suppress(Exception):
            seen["shown"] = shorten(record) if self.redact is None else str(self.redact(record))[:SHOWN]
        with contextlib.suppress(Exception):
            seen["whole"] = whole if len(whole := self.dumps(record)) <= WHOLE_BYTES else None
        if error is not None:
            lines = traceback.format_exception_only(error)  # a syntax error quotes its source first, indented
            seen["error"] = next((line for line in lines if not line.startswith(" ")), "").strip()[:2_000]
            frames = [each for each in traceback.extract_tb(error.__traceback__) if "activedata" not in each.filename]
            seen["traceback"] = "".join(traceback.format_list(frames))[-4_000:]
        return seen

    def blame(self, id: int, title: str, record: Any, error: Exception) -> None:
        """Reports a crash that happens outside any stage's loop, as when partial results are merged."""
        seen = _noted(error, title, self.sighting(record, error), "")
        if connection := self.connect():
            with connection, contextlib.suppress(OSError, EOFError):
                connection.send(("crash", id, seen))
                connection.recv()


def _noted(error: Exception, title: str, seen: dict[str, Any], note: str) -> dict[str, Any]:
    """The mark comes back in the engine's error, and so tells which of the tasks' crashes that error is."""
    error.add_note(text := f"{title} failed on {seen['shown']}. {note}".strip())
    return seen | {"note": note, "mark": text.splitlines()[0]}


def shorten(record: Any) -> str:
    brief = reprlib.Repr()
    brief.maxstring = brief.maxother = brief.maxlong = SHOWN
    brief.maxtuple = brief.maxlist = brief.maxdict = brief.maxset = 20
    return text if len(text := brief.repr(record)) <= SHOWN else text[: SHOWN - 3] + "..."


class Stage(NamedTuple):
    """Called with a partition's number and its records, it gives that partition's output."""

    id: int
    line: Line
    steps: list[Step]
    entry: str
    unpack: Callable[[Any], tuple[Any, Tags, Any]] | None
    exit: str
    boxes: bool
    """Whether merged values leave in boxes."""
    origins: bool
    first: int
    """The number of partition 0 among those of all sources."""
    is_full: Callable[[], bool]
    """Whether the worker is short of memory."""

    def __call__(self, partition: int, records: Iterable[Any]) -> Iterator[Any]:
        return Task(self, partition).run(records)


class Task:
    SKIP = object()

    def __init__(self, stage: Stage, partition: int) -> None:
        self.read = 0
        self.unpack = stage.unpack
        self.merge = stage.steps[-1].functions[1] if stage.exit == COMBINED else None
        self.merged: dict[Any, Any] = {}
        self.marks: defaultdict[Any, Tags] = defaultdict(frozenset)
        self.entry_of = self.merged.get
        self._stage, self._steps, self._partition = stage, stage.steps, partition
        self._base = (stage.first + partition) << POSITION_BITS
        self._counts: Counter[int] = Counter()
        self._observers = {step.id: step.functions[0]() for step in stage.steps if step.kind == "observe"}
        self._functions = [
            self._observers[step.id].add if step.kind == "observe" else step.functions[0] if step.functions else None
            for step in stage.steps
        ]
        self._connection: Connection | None = None
        self._orders: dict[str, Any] = {}

    def run(self, records: Iterable[Any]) -> Iterator[Any]:
        stage, complete = self._stage, False
        self._connection = stage.line.connect()
        self._orders = self._ask("begin", stage.id, self._partition) or {"halting": False}
        kinds, stepped = [step.kind for step in self._steps], [step.stepped for step in self._steps]
        hunting = self._orders.get("hunt") is not None
        loop = fuse(kinds, stage.entry, stage.exit, stepped=stepped, origins=stage.origins, hunting=hunting)
        numbered = enumerate(records)
        try:
            if stage.exit != COMBINED:
                yield from loop(numbered, self, self._base, *self._functions)
            while stage.exit == COMBINED and not complete:
                before = self.read
                loop(itertools.islice(numbered, _CHUNK), self, self._base, *self._functions)
                if (complete := self.read - before < _CHUNK) or stage.is_full():
                    yield from self._flush()
            complete = True
        finally:
            self._end(complete)

    def crash(self, index: int, record: Any, error: Exception, tags: Tags, origin: Any) -> tuple[Any, Any]:
        """Returns the record, which may have been repaired, with what the operator makes of it or else `SKIP`."""
        step = self._steps[index]
        while True:
            seen = self._stage.line.sighting(record, error) | {"tags": tags - {STEP}, "origin": origin}
            detail: Any
            verdict, detail = "fail", ""
            if step.on_crash == "pause":
                verdict, detail = self._ask("pause", step.id, seen) or (verdict, detail)
            if step.on_crash == "skip" or verdict == "skip":
                self._counts[step.id] += 1
                if self._skip(step, seen):
                    return record, self.SKIP
                verdict, detail = (
                    "fail",
                    self._orders.get("limit", "It cannot be quarantined: the driver is out of reach."),
                )
            if verdict == "fail":
                self._ask("crash", step.id, _noted(error, step.title, seen, detail))
                raise error
            record = pickle.loads(detail) if verdict == "repair" else record  # noqa: S301 - the driver's own word
            try:
                return record, self._redo(step, self._functions[index], record, origin)
            except Exception as again:  # noqa: BLE001
                error = again

    def spread(self, index: int, record: Any, results: Iterable[Any], tags: Tags, origin: Any) -> Iterable[Any]:
        """A record that is skipped must have given nothing, so then its results are all made before any goes on."""
        if self._steps[index].on_crash != "fail" or self._orders.get("hunt") is not None:
            return list(results)
        return self._guarded(index, record, iter(results), tags, origin)

    def tagged(self, index: int, tags: Tags, given: Any) -> Tags:
        label = self._steps[index].label
        if label is not None:
            return tags | {label}
        return tags.union([given] if isinstance(given, str) else map(str, given))

    def inspect(self, indexes: tuple[int, ...], record: Any, tags: Tags, origin: Any) -> Tags | None:
        """Returns the tags with which the record goes on, or None if it does not."""
        for index in indexes:
            step = self._steps[index]
            if step.kind != "sniff":
                action = "halt" if STEP in tags else None
            elif step.functions[0](Tagged(record, tags)) if step.functions else step.label in tags:
                action = step.action or ("halt" if "pause" in tags else "skip" if "skip" in tags else "send")
                self._counts[step.id] += 1
            else:
                continue
            if action == "halt" and (self._orders["halting"] or STEP in tags):
                seen = self._stage.line.sighting(record) | {"tags": tags - {STEP}, "origin": origin}
                verdict, _ = self._ask("halt", step.id, seen) or ("resume", None)
                self._orders["halting"] &= verdict != "resume"
                tags = tags | {STEP} if verdict == "next_operator" else tags - {STEP}
                action = "skip" if verdict == "skip" else None
            if action and self._counts[step.id] <= SAMPLES and step.id not in self._orders.get("sampled", ()):
                seen = self._stage.line.sighting(record) | {"tags": tags - {STEP}, "origin": origin}
                self._tell("sample", step.id, self._counts[step.id], seen | {"action": action})
            if action == "skip":
                return None
        return tags

    def hunt(self, index: int | None, record: Any, tags: Tags, origin: Any, position: int) -> None:
        """Before each call in a rerun that is to find what killed a worker: first coarsely, and then exactly."""
        if position >= self._orders["hunt"]:
            seen = self._stage.line.sighting(record) | {"tags": tags - {STEP}, "origin": origin}
            self._tell("reached", position, None if index is None else self._steps[index].id, seen)
        elif position >= self._orders.setdefault("next", 0):
            self._orders["next"] = position + COARSE
            self._tell("reached", position, None, None)

    def _guarded(self, index: int, record: Any, results: Iterator[Any], tags: Tags, origin: Any) -> Iterator[Any]:
        try:
            yield from results
        except Exception as error:  # noqa: BLE001 - it is raised again
            self.crash(index, record, error, tags, origin)

    def _redo(self, step: Step, function: Any, record: Any, origin: Any) -> Any:
        if step.kind == COMBINED:
            key, value = record
            if not self._stage.origins:
                self.merged[key] = step.functions[1](self.merged[key], value) if key in self.merged else function(value)
                return None
            entry = self.merged.get(key)
            merged = step.functions[1](entry[0], value) if entry else function(value)
            own = origin - self._base if self._stage.entry == NUMBERED else origin
            self.merged[key] = [merged, *(entry or [None])[1:], own]
            return None
        if step.kind == PAIRED:
            key, value = record
            return key, value
        if function is None:
            return record[0], record[1]
        result = function(record[1] if step.kind.endswith("_values") else record)
        if step.kind.startswith("flat"):
            return list(result)
        return (record[0], result) if step.kind == "map_values" else not result if step.kind == "filter" else result

    def _skip(self, step: Step, seen: dict[str, Any]) -> bool:
        """Once the quarantine is full, and only if there is no limit, a record is just counted."""
        if not self._orders.get("counting"):
            self._orders |= self._ask("skip", step.id, seen) or {}
        return self._connection is not None and "limit" not in self._orders

    def _flush(self) -> Iterator[Any]:
        stage, marks, nothing = self._stage, self.marks.get, frozenset[str]()
        if not stage.boxes:
            yield from self.merged.items()
        elif not stage.origins:
            yield from ((key, (value, marks(key, nothing), [])) for key, value in self.merged.items())
        elif stage.entry != NUMBERED:
            yield from ((key, (entry[0], marks(key, nothing), [entry[1:]])) for key, entry in self.merged.items())
        else:  # as bytes, which are far quicker to pickle than an array
            number = self._base >> POSITION_BITS
            for key, entry in self.merged.items():
                value, entry[0] = entry[0], number
                yield key, (value, marks(key, nothing), [array.array("I", entry).tobytes()])
        self.merged.clear()
        self.marks.clear()

    def _end(self, complete: bool) -> None:
        """A task that has skipped records succeeds only once the driver is known to have counted them."""
        states = {id: self._stage.line.dumps(observer.state()) for id, observer in self._observers.items()}
        counted = self._ask("end", complete, self.read, dict(self._counts), states)
        if self._connection is not None:
            self._connection.close()
        if complete and not counted and any(self._counts[step.id] for step in self._steps if step.kind != "sniff"):
            raise ConnectionError("Records were skipped, and the driver could not be told.")

    def _tell(self, *message: object) -> None:
        try:
            if self._connection is not None:
                self._connection.send(message)
        except OSError:
            self._connection = None

    def _ask(self, *message: object) -> Any:
        self._tell(*message)
        try:
            return self._connection.recv() if self._connection is not None else None
        except (OSError, EOFError):
            self._connection = None
            return None

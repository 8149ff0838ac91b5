"""A watched job, whatever its engine: its findings, its coordinator, and its suspects in the store."""

from __future__ import annotations

import contextlib
import threading
import uuid
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from activedata import Client, InvalidInput
from activedata.dataflow import boxes
from activedata.dataflow.coordinator import Coordinator, Verdict
from activedata.dataflow.findings import Attempt, Findings, Suspect
from activedata.dataflow.lowering import Lowering
from activedata.dataflow.plan import OnCrash, Operator, Site
from activedata.dataflow.queries import Queries
from activedata.dataflow.suspects import Registry
from activedata.dataflow.task import Line, shorten
from activedata.errors import quote
from activedata.logs import logger
from activedata.net.text import check_count, check_text
from activedata.net.times import SECOND, Duration, microseconds

_SETTLE = 3.0
_CULPRIT = "_activedata_culprit"


class Session:
    """An engine's adapter fills in the methods that raise `NotImplementedError`."""

    engine = ""
    """The name of the engine's Python package."""
    lowering: Lowering
    queries: Queries

    def __init__(
        self,
        ad: Client,
        name: str,
        *,
        hosts: tuple[str, str] | None,
        dumps: Callable[[Any], bytes],
        on_crash: OnCrash,
        lineage: bool,
        max_skipped: int | None,
        pause_limit: Duration,
        redact: bool | Callable[[Any], object],
    ) -> None:
        """`hosts` are the address to listen on, and the one at which tasks reach that. Tasks here need none."""
        if on_crash not in ("fail", "skip", "pause"):
            raise InvalidInput(f'on_crash must be "fail", "skip" or "pause", not {quote(on_crash)}.')
        self.name, self.id = check_text(name, "A job's name"), str(uuid.uuid4())
        self.on_crash, self.lineage = on_crash, bool(lineage)
        self._pause_limit = microseconds(pause_limit, "pause_limit") / SECOND
        self._findings = Findings(None if max_skipped is None else check_count(max_skipped, "max_skipped"))
        self.ad, self._redacted, self._pausing = ad, bool(redact), True
        self.has_repairs = False
        """Whether someone has put another record in the place of one that crashed."""
        self._registry: Registry | None = None
        self._observers: dict[str, Operator] = {}
        self._locating = threading.Lock()
        self.coordinator = Coordinator(hosts and hosts[0], self._findings, weakref.proxy(self))
        weakref.finalize(self, self.coordinator.close)
        hide = (redact if callable(redact) else lambda record: f"<{type(record).__name__}>") if redact else None
        address = (hosts[1], self.coordinator.port) if hosts else self.coordinator.attach
        self.line = Line(address, self.coordinator.secret, dumps, hide)

    def __enter__(self) -> Self:
        if self._registry is not None:
            raise InvalidInput("A job runs once. Make another for the next run.")
        self._registry = Registry(self.ad, self.name, self.id, self._redacted, self._file_item)
        self._began()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        assert self._registry is not None, "it has been entered"
        self._pausing = False
        self._account_for(error)
        self._ended(error)
        self._registry.close()
        if skipped := self.skipped:
            first = next(iter(self.culprits), None)
            example = first and {
                "first": first.shown,
                "operator": first.operator,
                "file": first.file,
                "line": first.line,
            }
            logger(__name__).warning("records were skipped", job=self.name, count=skipped, **example or {})

    @property
    def culprits(self) -> list[Suspect]:
        """The records that crashed an operator, in the order of the input."""
        return self._located(self._findings.culprits)

    @property
    def suspects(self) -> list[Suspect]:
        """Up to 100 of the records that each sniffer matched, and each table that failed its check."""
        return self._located(self._findings.suspects)

    @property
    def skipped(self) -> int:
        """How many records crashed an operator and were left out."""
        return sum(count for operator, count in self._findings.counts().items() if operator.kind != "sniff")

    @property
    def counts(self) -> Counter[str]:
        """Exactly how many records each sniffer matched, by its name."""
        counts = Counter[str]()
        for operator, count in self._findings.counts().items():
            if operator.kind == "sniff":
                counts[operator.options["name"]] += count
        return counts

    @property
    def observed(self) -> dict[str, Any]:
        """What each sample, summary and profile has gathered so far, by its name."""
        found = {name: self._observation(operator) for name, operator in self._observers.items()}
        return {name: result for name, (result, _) in found.items() if result is not None}

    def site(self) -> Site:
        return Site.here(self.engine)

    def note_observer(self, name: str, operator: Operator) -> None:
        self._observers[name] = operator

    # What is found in the driver, with no task to report it.

    def note_crash(self, operator: Operator, seen: dict[str, Any]) -> Suspect:
        self._findings.crash((operator, 0), culprit := Suspect.of(operator, "crash", seen))
        self.found("crash", culprit)
        return culprit

    def note_matches(self, sniffer: Operator, count: int, samples: Iterable[dict[str, Any]]) -> None:
        self._findings.end(Attempt(0, 0, [sniffer]), True, {sniffer.id: count}, {})
        for number, seen in enumerate(samples, 1):
            if self._findings.sample(sniffer, suspect := Suspect.of(sniffer, str(number), seen)):
                self.found("send", suspect)

    def note_result(self, name: str, observer: Operator, state: Any) -> None:
        self._findings.end(Attempt(0, 0, [observer]), True, {}, {observer.id: self.line.dumps(state)})
        self.note_observer(name, observer)

    @contextlib.contextmanager
    def acting(self) -> Iterator[None]:
        """Around whatever may make the engine run. An error keeps its type, and gains the culprit in its message."""
        coordinator = self.coordinator
        coordinator.crashes.clear()
        coordinator.vanished.clear()
        try:
            yield
        except Exception as error:
            coordinator.settle(_SETTLE)
            if culprit := self._marked(error) or self._hunt(error):
                self.blame(error, culprit)
            raise
        else:
            coordinator.settle(_SETTLE)
            self._check_tables()
        finally:
            self._place_suspects()

    def blame(self, error: BaseException, culprit: Suspect) -> None:
        self._located([culprit])
        self.found("crash", culprit)
        setattr(error, _CULPRIT, True)
        kind, told = type(error), str(culprit)
        text = {"__str__": lambda own: f"{told}\n\n{kind.__str__(own)}", "__module__": kind.__module__}
        try:
            error.__class__ = type(kind.__name__, (kind,), text)
        except TypeError:  # a built-in type
            error.add_note(told)

    # What the coordinator tells.

    def found(self, how: str, suspect: Suspect) -> None:
        if self._registry is not None:
            self._place(suspect, may_read=False)
            self._registry.publish(how, suspect)

    def pause(self, suspect: Suspect, is_waiting: Callable[[], bool]) -> Verdict:
        """Once a pause has lapsed nobody is there, so no other is waited for."""
        name, replacement = "lapse", None
        if self._registry is not None and self._pausing:
            self._place(suspect, may_read=False)
            logger(__name__).warning("paused; see `activedata debug`", job=self.name, record=suspect.shown)
            name, replacement = self._registry.pause(suspect, self._pause_limit, lambda: self._pausing and is_waiting())
            self._pausing &= name != "lapse" or not is_waiting()
        if suspect.error is None:
            return {"lapse": "resume", "repair": "next_record"}.get(name, name), None
        if name == "lapse":
            return "fail", "Nobody repaired or skipped it in time."
        if name == "repair":
            self.has_repairs = True
        return (name, self.line.dumps(replacement)) if name in ("repair", "skip") else ("retry", None)

    def counted(self, stage: int, partition: int, records: int) -> None:
        if source := self.lowering.stages[stage][1]:
            source.counts[partition] = records

    def file_versions(self, files: Iterable[str]) -> dict[str, tuple[str, str, int]]:
        """Those of the files that the job is recorded to have read."""
        if self._registry is not None:
            self._registry.settle()
        read = {each.other[:2]: each.other for each in self.ad.related([("run", self.id)], "source")}
        return {file: read[item] for file in files if (item := self._file_item(file)) in read}

    def _place(self, suspect: Suspect, may_read: bool) -> None:
        """Fills in its file and line. Unless it `may_read` the input, only as far as they are known.

        A joined pair is placed by its left half.
        """
        if type(position := next(boxes.leaves([suspect.origin]), None)) is int:
            suspect.file, suspect.line = self.lowering.sources.place(position, may_read)

    def _hunt(self, error: Exception) -> Suspect | None:
        """What killed a worker, if the error says that one died."""
        return None

    def _account_for(self, error: BaseException | None) -> None:
        """Some actions, such as a table's, run outside `acting`. So crashes are told at the end, even if caught."""
        is_news = not hasattr(error, _CULPRIT)
        if isinstance(error, Exception) and is_news and (culprit := self._marked(error) or self._search(error)):
            self.blame(error, culprit)
        for each in self._findings.culprits:
            if each.mark:
                self.found("crash", each)
        self._place_suspects()

    def _place_suspects(self) -> None:
        if self._registry is not None:
            self._registry.place(lambda suspect: self._located([suspect]))

    def _search(self, error: Exception) -> Suspect | None:
        """The record behind an error that leaves the block with no task's report of it."""
        return None

    def _marked(self, error: Exception) -> Suspect | None:
        """The crash that this very error tells of, and not one that was caught earlier or that a retry got past."""
        crashes = list(self.coordinator.crashes)
        text = str(error) if crashes else ""
        return next((each for each in reversed(crashes) if each.mark in text), None)

    def _file_item(self, file: str) -> tuple[str, str]:
        raise NotImplementedError

    def _began(self) -> None:
        """Here and in `_ended`, a job records its run, unless its caller does."""

    def _ended(self, error: BaseException | None) -> None:
        pass

    def _located(self, suspects: list[Suspect]) -> list[Suspect]:
        with self._locating:
            for suspect in suspects:
                if suspect.line is None:
                    self._place(suspect, may_read=True)
        return suspects

    def _observation(self, operator: Operator) -> tuple[Any, int]:
        observer = operator.functions[0]()
        state, whole = self._findings.observed(operator, observer.merge)
        return None if state is None else observer.result(state), whole

    def _check_tables(self) -> None:
        for name, operator in self._observers.items():
            if (test := operator.options.get("test")) is not None:
                result, whole = self._observation(operator)
                if whole and whole == self.queries.partitions(operator) and not test(result):
                    seen = {"shown": shorten(result), "whole": self.line.dumps(result), "tags": frozenset([name])}
                    if self._findings.sample(operator, suspect := Suspect.of(operator, "table", seen)):
                        self.found("send", suspect)

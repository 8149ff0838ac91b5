"""Suspect records as items, and debugging as transitions on them.

Only text is published: a record's shortened form, never its pickle. All of it goes through one background thread, so a
service that is slow or down holds no task up.
"""

from __future__ import annotations

import ast
import contextlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any

from activedata import Client, InvalidInput, Model, NotEnabled, Transition, limits
from activedata.dataflow.findings import Suspect
from activedata.dataflow.outbox import Outbox
from activedata.dataflow.task import SAMPLES
from activedata.errors import quote
from activedata.logs import logger
from activedata.net.model import ANY_PLACE, CREATED, TERMINATED
from activedata.net.text import storable

PAUSED = "Paused"
ACTIONS = ("resume", "next_record", "next_operator", "repair", "skip")
"""What may be done with a paused record."""

SUSPECT = Model(
    "suspect",
    places=["Sent", "Quarantined", "Crashed", PAUSED, "Passed", "Repaired"],
    transitions=[
        Transition("send", CREATED, "Sent"),
        Transition("quarantine", CREATED, "Quarantined"),
        Transition("crash", CREATED, "Crashed"),
        Transition("pause", CREATED, PAUSED),
        *(Transition(name, PAUSED, "Passed") for name in ("resume", "next_record", "next_operator", "lapse")),
        Transition("repair", PAUSED, "Repaired"),
        Transition("skip", PAUSED, "Quarantined"),
        Transition("dismiss", ANY_PLACE, TERMINATED),
    ],
)
"""`repair` takes the fact `replacement`, which is any JSON value, or `literal`, which is one in Python's notation."""

PATIENCE = 5.0
"""Seconds for which a pause, or the end of a job, waits for the service."""
_PER_JOB = 2_000
_LITERAL = 32_000
_POLL = 0.1


def literal(text: object) -> Any:
    """The value that a repair spells out. Nothing is run. Raises `InvalidInput`."""
    with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        if isinstance(text, str) and len(text) <= _LITERAL:
            return ast.literal_eval(text.strip())
    raise InvalidInput(f"A record is written as in Python, as \"a line\" or ('key', 1) is, not as {quote(text)}.")


def describe(suspect: Suspect, job: str, run: str, redacted: bool) -> tuple[list[str], dict[str, Any]]:
    """The tags and facts of its item. If `redacted`, its error is only a type."""
    error = suspect.error and (suspect.error.partition(":")[0] if redacted else suspect.error)
    texts = {"job": job, "run": run, "record": suspect.shown, "operator": suspect.operator, "code": suspect.code}
    texts |= {"error": error or "", "traceback": suspect.traceback or "", "file": suspect.file or ""}
    facts = {name: storable(text, 4_000) for name, text in texts.items() if text}
    return storable_tags(suspect.tags), facts | {"line": suspect.line}


def storable_tags(tags: Iterable[str]) -> list[str]:
    return [storable(tag, 100) for tag in sorted(tags)[: limits.TAGS // 2] if tag.isprintable() and tag]


class Registry:
    """`file_of` gives the item of an input file. With `redacted`, no error's message is published."""

    def __init__(
        self, ad: Client, job: str, run: str, redacted: bool, file_of: Callable[[str], tuple[str, str]]
    ) -> None:
        self._ad, self._job, self._run, self._redacted, self._file_of = ad, job, run, redacted, file_of
        self._published: dict[str, Suspect] = {}
        self._unplaced: list[Suspect] = []
        self._tally: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._outbox = Outbox(lambda: ad, job)
        self.later(lambda: SUSPECT.name in ad.models() or ad.register(SUSPECT))

    def later(self, work: Callable[[], Any]) -> Future[Any]:
        """Has it done in its turn, and again after an outage. It must be harmless to repeat."""
        return self._outbox.later(lambda _: work())

    def publish(self, how: str, suspect: Suspect) -> Future[Any] | None:
        """Passes over one that it has, and any beyond the samples of its operator."""
        with self._lock:
            is_many = (
                self._tally[operator := suspect.name.partition("/")[0]] >= SAMPLES or self._tally.total() >= _PER_JOB
            )
            if suspect.name in self._published or (is_many and how not in ("pause", "crash")):
                return None
            self._tally[operator] += how != "pause"
            self._published[suspect.name] = suspect
            self._unplaced += [suspect] * (suspect.line is None and suspect.origin is not None)
        return self.later(lambda: self._create(how, suspect))

    def place(self, locate: Callable[[Suspect], object]) -> None:
        """Adds the lines that were not known when their suspects were published."""
        with self._lock:
            unplaced, self._unplaced = self._unplaced, []
        for suspect in unplaced:
            locate(suspect)
            if suspect.line is not None:
                self.later(lambda each=suspect: self._add_line(each))  # type: ignore[misc]

    def pause(self, suspect: Suspect, limit: float, is_waiting: Callable[[], bool]) -> tuple[str, Any]:
        """Waits for a transition from `Paused`, and returns its name with the replacement, if any. Else "lapse"."""
        deadline = time.monotonic() + limit
        try:
            published = None if self._outbox.is_down else self.publish("pause", suspect)
            seq = published.result(PATIENCE) if published else None
        except TimeoutError:
            seq = None
        while seq is not None and time.monotonic() < deadline and is_waiting() and self._outbox.is_open:
            try:
                verdict = self.later(lambda: self._verdict(suspect, seq)).result(PATIENCE)
            except TimeoutError:
                break
            if verdict is not None:
                return verdict  # type: ignore[no-any-return]
            time.sleep(_POLL)
        with contextlib.suppress(TimeoutError):  # someone may have been just in time
            lapsed = self.later(lambda: self._lapse(suspect, seq or 0))
            return lapsed.result(0 if seq is None or self._outbox.is_down else PATIENCE) or ("lapse", None)
        return "lapse", None

    def settle(self) -> None:
        """Waits a little for what has been handed over so far."""
        with contextlib.suppress(TimeoutError):
            self.later(lambda: None).result(PATIENCE if self._outbox.is_open else 0)

    def close(self) -> None:
        """Waits for as long as the service goes on answering."""
        if not self._outbox.close(PATIENCE, persist=True):
            logger(__name__).warning("the service is out of reach, so the job is not fully recorded", job=self._job)

    def _id(self, suspect: Suspect) -> str:
        return f"{self._run}/{suspect.name.replace(' ', '-')}"

    def _create(self, how: str, suspect: Suspect) -> int:
        tags, facts = describe(suspect, self._job, self._run, self._redacted)
        id = self._id(suspect)
        with self._ad.batch(atomic=True) as batch:
            sources = [self._file_of(suspect.file)] if suspect.file and suspect.error else []
            batch.create(SUSPECT.name, id, tags=tags, facts=facts, derived_from=sources, key=f"{id}/create")
            batch.publish(f"{SUSPECT.name}.{how}", id, key=f"{id}/{how}")
        return int(getattr(batch.results[1], "seq", 0))

    def _add_line(self, suspect: Suspect) -> None:
        with contextlib.suppress(NotEnabled):  # it has been dismissed
            self._ad.annotate(SUSPECT.name, self._id(suspect), facts={"line": suspect.line})

    def _verdict(self, suspect: Suspect, since: int) -> tuple[str, Any] | None:
        id = self._id(suspect)
        if PAUSED in self._ad.item(SUSPECT.name, id).places:
            return None
        for event in self._ad.history(SUSPECT.name, id):
            name = event.transition.partition(".")[2]
            if event.seq > since and name == "repair":
                try:
                    facts = event.facts
                    return name, facts["replacement"] if "replacement" in facts else literal(facts.get("literal"))
                except InvalidInput as error:  # trying the same record again pauses again
                    logger(__name__).warning("a repair was not understood", error=str(error))
                    return "next_record", None
            if event.seq > since and name in ACTIONS:
                return name, None
        return "lapse", None

    def _lapse(self, suspect: Suspect, since: int) -> tuple[str, Any] | None:
        if suspect.name in self._published and self._verdict(suspect, since) is None:
            with contextlib.suppress(NotEnabled):
                self._ad.publish(f"{SUSPECT.name}.lapse", self._id(suspect))
        return self._verdict(suspect, since) if since else None

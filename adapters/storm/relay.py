"""The Python half of the task hook. It reads what one worker's hooks have counted, and reports as any task would.

The hook writes a `Report` for each task four times a second, as a line of JSON. Reporters never wait for the service,
so neither does this, and the worker's pipe stays clear.
"""

from __future__ import annotations

import json
import threading
from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from activedata import InvalidInput
from activedata.adapters.storm.messages import Messages
from activedata.dataflow.streams import Identity, Reporter, Settings
from activedata.errors import quote, suggest
from activedata.logs import logger
from activedata.net.text import storable

REMEMBERED = 50_000
"""Tuples that are known to have a life cycle. An older one must be afforded again."""
_SETTINGS = [f"activedata.hook.{name}" for name in ("watch", "relay", "id", "origin", "immutable")]


class Step(msgspec.Struct, frozen=True):
    """Of a message that is sampled or failing. A bolt has "processed" or "rejected" it. The rest are its spout's."""

    step: Literal["emitted", "processed", "rejected", "acked", "failed"]
    id: str
    replays: int
    """How often it had failed before this delivery. Only its spout knows."""
    sampled: bool
    values: str
    """Empty if they are unknown or redacted."""


class Report(msgspec.Struct, frozen=True):
    """Who a task is, and what it has done since its last report."""

    topology: str
    run: str
    component: str
    task: int
    spout: str
    """The component that all its tuples come from, if there is just one and the hook watches it. Else it is empty."""
    began: int
    """In milliseconds since 1970, by the worker's clock as it is now set."""
    timeout: int
    """Storm fails a tuple that has been in flight for between once and twice so many seconds."""
    settings: dict[str, Any]
    counts: dict[str, int | float]
    steps: list[Step]
    fates: list[str | list[str]]
    """If ids name their input: in order, each that was acked and, in a list, each that failed."""
    pending: int
    """How many of a spout's tuples have a fate that is yet to be reported. It includes any that has no id."""
    unread: str
    """A stream on which the spout has emitted to no bolt, if there is one."""
    stopped: bool


class Relay:
    """`url` is for a topology that names none."""

    def __init__(self, url: str | None = None) -> None:
        self._defaults = {"activedata.url": url} if url else {}
        self._reporters: dict[tuple[str, int], Reporter | None] = {}
        """None for a task whose settings are wrong."""
        self._messages: dict[tuple[str, str], Messages] = {}
        """By spout, so that its tasks in this worker can share a file."""
        self._followed: dict[str, None] = {}
        self._closing: list[threading.Thread] = []

    def take(self, report: Report) -> None:
        if (task := (report.run, report.task)) not in self._reporters:
            self._reporters[task] = self._begin(report)
        if (reporter := self._reporters[task]) is not None:
            for name, count in report.counts.items():
                reporter.counts[name] += count
            if report.spout:
                self._follow(reporter, report)
        if report.stopped:
            self._end(task)

    def close(self) -> None:
        """Ends the tasks that are left, as their worker has. It takes three seconds at most."""
        for task in [*self._reporters]:
            self._end(task)
        for thread in self._closing:
            thread.join()

    def _begin(self, report: Report) -> Reporter | None:
        who, conf = Identity(report.topology, report.run, report.component, report.task), report.settings
        try:
            settings = Settings.of(self._defaults | conf)
            for key in (key for key in conf if key.startswith("activedata.hook.") and key not in _SETTINGS):
                raise InvalidInput(f"There is no setting {quote(key)}.{suggest(key, _SETTINGS)}")
            if report.spout and (report.run, report.spout) not in self._messages:
                spout = Identity(report.topology, report.run, report.spout, report.task)
                self._messages[report.run, report.spout] = Messages(spout, conf)
        except InvalidInput as error:
            logger(__name__).error("a task is not watched", task=who.id, error=str(error))
            return None
        return Reporter(who, settings)

    def _end(self, task: tuple[str, int]) -> None:
        if (reporter := self._reporters.pop(task)) is not None:
            self._closing = [*filter(threading.Thread.is_alive, self._closing), threading.Thread(target=reporter.close)]
            self._closing[-1].start()

    def _follow(self, reporter: Reporter, report: Report) -> None:
        messages = self._messages[report.run, report.spout]
        if is_spout := report.component == report.spout:
            messages.join(report.settings, report.began / 1000, report.unread)
        for step in report.steps:
            self._tell(reporter, messages, step)
        if is_spout:
            messages.settled(reporter, report.fates, report.pending, report.timeout)

    def _tell(self, reporter: Reporter, messages: Messages, step: Step) -> None:
        id, values = messages.item(step.id), storable(step.values, 4_000)
        if id not in self._followed:
            if not reporter.may_follow():
                return
            if len(self._followed) >= REMEMBERED:
                del self._followed[next(iter(self._followed))]
            self._followed[id] = None
        facts: dict[str, Any] = {"message": storable(step.id, 4_000)}
        if step.step == "processed":
            facts["processed"] = 1  # a bolt cannot tell one delivery from another, so a replay is never "Processed"
        elif step.step == "rejected":
            facts |= {"failed_in": reporter.who.component} | ({"failed_on": values} if values else {})
        else:
            facts |= {"record": values} if values else {}
            messages.opened(reporter, step.id)
        reporter.tuple(id, None, facts, ["sampled"] * step.sampled)
        # A second verdict proves a replay. If its emission was seen too, it has moved already and this is no news.
        if step.replays:
            reporter.tuple(id, "replay", {"attempt": step.replays + 1})
        if step.step in ("acked", "failed"):
            reporter.tuple(id, step.step.removesuffix("ed"))


def relay_lines(lines: Iterable[bytes], url: str | None = None) -> None:
    """Until they end. One that is no `Report`, such as a killed worker's torn last line, is logged and left out."""
    relay = Relay(url)
    try:
        for line in lines:
            try:
                report = msgspec.convert(json.loads(line), Report)  # msgspec's parser refuses half a surrogate pair
            except (ValueError, msgspec.ValidationError) as error:
                logger(__name__).warning("a line is not from this version's hook", error=str(error))
            else:
                relay.take(report)
    finally:
        relay.close()

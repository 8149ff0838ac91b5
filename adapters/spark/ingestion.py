"""Recording an event log: the one road from Spark's events to the store, for live sessions too."""

from __future__ import annotations

import os
import threading
from typing import Self

import attrs

from activedata import Client, Config, OutcomeUnknown, Unavailable
from activedata.adapters.spark import events
from activedata.adapters.spark.application import Application
from activedata.adapters.spark.eventlog import EventLog
from activedata.adapters.spark.interpreter import Interpreter
from activedata.adapters.spark.lifecycles import FAILED, SPARK_JOB, SPARK_STAGE, SPARK_TASK
from activedata.adapters.spark.recorder import Recorder

POLL, RETRY = 0.1, 1.0
"""Seconds between looks at a growing log, and between tries of a service that is down."""
_STEPS, _RUNS = 1_000, 100
"""About how many go into one commit."""
_KEPT = 100


@attrs.frozen
class Report:
    """What a log holds, whether or not it was known already. Jobs, stages and tasks count once they have ended."""

    application: str
    has_ended: bool
    jobs: int
    failed_jobs: int
    stages: int
    failed_stages: int
    tasks: int
    failed_tasks: int
    damaged_lines: int
    """Those that were torn or malformed, and were passed over."""
    incomplete_runs: int
    """Those that read or wrote something which the log does not name in full."""
    refused: int
    problems: tuple[str, ...]
    """The causes of the first hundred refusals."""


def ingest(
    ad: Client,
    path: str | os.PathLike[str],
    *,
    tasks: bool = False,
    follow: bool = False,
    stop: threading.Event | None = None,
    host: str | None = None,
    config: Config | None = None,
) -> Report:
    """Records the application in an event log, which is a file or a rolling folder. A repeat changes nothing.

    With `follow` it goes on, through outages, until the application has ended or `stop` is set. `host` is the machine
    whose local files the log names, if not this one. Raises `InvalidInput` for what is not a log that can be read.
    """
    with Ingestion(path, tasks=tasks, follow=follow, host=host, config=config) as ingestion:
        if follow:
            ingestion.follow(ad, stop or threading.Event())
        return ingestion.finish(ad)


class Ingestion:
    """One reading of one log. After `Unavailable` or `OutcomeUnknown`, the next call goes on from where it was."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        tasks: bool,
        follow: bool = False,
        host: str | None = None,
        config: Config | None = None,
    ) -> None:
        self.tasks = tasks
        unused = () if tasks else (events.TaskStart,)
        shapes = {kind: shape for kind, shape in events.SHAPES.items() if shape not in unused}
        self.log = EventLog(path, shapes, follow=follow)
        self._interpreter = Interpreter(Application(self.log.name, host or ""), tasks)
        self._config = config
        self._recorder: tuple[Client, Recorder] | None = None
        self._refused = 0
        self._problems: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.log.close()

    @property
    def is_idle(self) -> bool:
        """Whether nothing that has been read is still under way."""
        return self._interpreter.is_idle

    def catch_up(self, ad: Client) -> bool:
        """Records what has been written so far. Returns whether the application is over, and no more has come."""
        interpreter, before = self._interpreter, self.log.lines
        self._commit(ad)
        for event in self.log:
            interpreter.hear(event)
            if len(interpreter.steps) >= _STEPS or len(interpreter.actions.news) >= _RUNS:
                self._commit(ad)
        self._commit(ad)
        return interpreter.has_ended and self.log.lines == before

    def follow(self, ad: Client, stop: threading.Event) -> None:
        pause = 0.0
        while not stop.wait(pause):
            try:
                if self.catch_up(ad):
                    return
                pause = POLL
            except (Unavailable, OutcomeUnknown):
                pause = RETRY

    def finish(self, ad: Client) -> Report:
        self.catch_up(ad)
        if self._interpreter.has_ended:
            self._interpreter.conclude()
        else:
            self._interpreter.pause()
        self._commit(ad)
        return self.report

    @property
    def report(self) -> Report:
        interpreter = self._interpreter

        def ended(model: str) -> int:
            return sum(count for (name, _), count in interpreter.outcomes.items() if name == model)

        return Report(
            application=interpreter.application.id,
            has_ended=interpreter.has_ended,
            jobs=ended(SPARK_JOB.name),
            failed_jobs=interpreter.outcomes[SPARK_JOB.name, FAILED],
            stages=ended(SPARK_STAGE.name),
            failed_stages=interpreter.outcomes[SPARK_STAGE.name, FAILED],
            tasks=ended(SPARK_TASK.name),
            failed_tasks=interpreter.outcomes[SPARK_TASK.name, FAILED],
            damaged_lines=self.log.damaged + self.log.is_torn,
            incomplete_runs=interpreter.actions.incomplete,
            refused=self._refused,
            problems=tuple(self._problems),
        )

    def _commit(self, ad: Client) -> None:
        steps, runs = self._interpreter.steps, self._interpreter.actions.news
        while steps or runs:
            if self._recorder is None or self._recorder[0] is not ad:
                self._recorder = ad, Recorder(ad, self._config)
            problems = self._recorder[1].record(steps[: 2 * _STEPS], runs)
            del steps[: 2 * _STEPS], runs[:]
            self._refused += len(problems)
            self._problems += problems[: _KEPT - len(self._problems)]

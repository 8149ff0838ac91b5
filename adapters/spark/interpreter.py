"""From Spark's events to steps in life cycles, with no I/O. It remembers only what is under way, or has just ended."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from activedata.adapters.provenance.model import RUN
from activedata.adapters.spark import events
from activedata.adapters.spark import lifecycles as places
from activedata.adapters.spark.actions import Actions
from activedata.adapters.spark.application import Application, moment, remember, text
from activedata.adapters.spark.lifecycles import SPARK_APP, SPARK_JOB, SPARK_STAGE, SPARK_TASK
from activedata.net.model import CREATED

Ref = tuple[str, str]
Attempt = tuple[int, int]
"""The number of a stage, and of an attempt at it."""

COUNTS = {places.SUCCEEDED: "completed_tasks", places.FAILED: "failed_tasks", places.KILLED: "killed_tasks"}
_OUTCOMES = {"Success": places.SUCCEEDED, "TaskKilled": places.KILLED, "TaskCommitDenied": places.KILLED}
_RECENT = 1_000
"""How many ended stages still count their tasks, some of which end later."""


class Step(NamedTuple):
    """An item had come at least as far as this place, by this time."""

    ref: Ref
    place: str
    time: int
    facts: dict[str, Any]
    part_of: tuple[Ref, ...]


class Interpreter:
    def __init__(self, application: Application, tasks: bool) -> None:
        self.application = application
        self.actions = Actions(application)
        self.steps: list[Step] = []
        """For the caller to take."""
        self.outcomes = Counter[tuple[str, str]]()
        """How many jobs, stages and tasks have ended, by model and place."""
        self.has_ended = False
        self._wants_tasks = tasks
        self._has_begun = False
        self._jobs: dict[int, dict[int, int]] = {}
        """The stages of each running job, with the attempt that each was at when it started."""
        self._running: dict[Attempt, Counter[str]] = {}
        self._recent: dict[Attempt, Counter[str]] = {}
        self._tasks: dict[int, Attempt] = {}
        self._marker: int | None = None

    @property
    def is_idle(self) -> bool:
        return not (self._jobs or self._running) and self.actions.is_idle

    def hear(self, event: events.Event) -> None:
        match event:
            case events.TaskEnd():
                self._end_task(event)
            case events.TaskStart():
                self._start_task(event.task_info, (event.stage_id, event.stage_attempt_id))
            case events.StageSubmitted():
                self._start_stage(event.stage_info)
            case events.StageCompleted():
                self._end_stage(event.stage_info)
            case events.JobStart():
                self._start_job(event, event.properties or events.Properties())
            case events.JobEnd():
                self._end_job(event)
            case events.ExecutionStart():
                self.actions.start_execution(event)
            case events.ExecutionEnd():
                self.actions.end_execution(event)
            case events.QueryProgress():
                self.actions.progress(event.progress)
            case events.QueryTerminated():
                self.actions.end_query(event)
            case _:
                self._hear_of_application(event)

    def pause(self) -> None:
        """The reading stops here, though the application may go on. Running stages give their counts so far."""
        for attempt, counts in self._running.items():
            self._step(self._stage(attempt), places.RUNNING, None, _counted(counts))

    def conclude(self) -> None:
        """The application has ended, and all its events have been heard. What is still running has lost its end."""
        for number in self._tasks:
            self._step(self._ref(SPARK_TASK.name, number), places.LOST, None)
        for attempt, counts in self._running.items():
            self._step(self._stage(attempt), places.LOST, None, _counted(counts))
        for number in self._jobs:
            self._step(self._ref(SPARK_JOB.name, number), places.LOST, None)
        self._tasks, self._running, self._jobs = {}, {}, {}
        self.actions.conclude()

    def _hear_of_application(self, event: events.Event) -> None:
        application = self.application
        match event:
            case events.LogStart():
                application.version = text(event.spark_version) or ""
            case events.Environment():
                application.folder = event.system_properties.folder
                application.file_system = event.hadoop_properties.file_system
            case events.ApplicationStart():
                if event.app_id:
                    application.id = "_".join(filter(None, (event.app_id, event.app_attempt_id)))
                application.name, self._has_begun = text(event.app_name) or "", True
                facts = {"name": application.name, "user": text(event.user), "spark": application.version or None}
                self._step(self._app, places.RUNNING, event.timestamp, facts)
            case events.ApplicationEnd():
                self.has_ended = True
                self._step(self._app, places.ENDED, event.timestamp, {"exit_code": event.exit_code})

    def _start_job(self, event: events.JobStart, properties: events.Properties) -> None:
        time = self.application.time(event.submission_time)
        self.application.redacts |= bool(properties.redact)
        if properties.save and properties.saved is not None:
            self._marker = event.job_id
            self.actions.end_save(properties.save, properties.saved, time)
            return
        run = self.actions.start_job(event, properties, time)
        stages = sorted(event.stage_infos, key=lambda stage: stage.stage_id)
        remember(self._jobs, event.job_id, {stage.stage_id: stage.stage_attempt_id for stage in stages})
        facts = {
            "name": text(properties.call_site or (stages[-1].stage_name if stages else None)),
            "description": text(properties.description),
            "group": text(properties.group),
            "query": text(properties.query),
            "batch": int(properties.batch[:18]) if properties.batch and properties.batch.isdecimal() else None,
        }
        job = self._ref(SPARK_JOB.name, event.job_id)
        self._step(job, places.RUNNING, time, facts, [self._app, *([(RUN.name, run)] if run else [])])
        for stage in stages:
            self._step(self._stage(_attempt(stage)), CREATED, time, _described(stage), [job])

    def _end_job(self, event: events.JobEnd) -> None:
        if event.job_id == self._marker:
            return
        time, result, error = self.application.time(event.completion_time), event.job_result, None
        if result.result != "JobSucceeded":
            error = (result.exception and result.exception.message) or result.result
        for attempt in self._jobs.pop(event.job_id, {}).items():
            is_awaited = any(attempt[0] in stages for stages in self._jobs.values())
            if not (is_awaited or attempt in self._running or attempt in self._recent):
                self._step(self._stage(attempt), places.SKIPPED, time)
        job, place = self._ref(SPARK_JOB.name, event.job_id), places.FAILED if error else places.SUCCEEDED
        self.outcomes[SPARK_JOB.name, place] += 1
        self._step(job, place, time, {"error": self.application.error(error)}, [self._app])
        self.actions.end_job(event.job_id, time, error)

    def _start_stage(self, stage: events.Stage) -> None:
        attempt = _attempt(stage)
        self._counts(attempt)
        self._step(self._stage(attempt), places.RUNNING, stage.submission_time, _described(stage), self._users(attempt))

    def _end_stage(self, stage: events.Stage) -> None:
        attempt, place = _attempt(stage), places.SUCCEEDED if stage.failure_reason is None else places.FAILED
        counts = remember(self._recent, attempt, self._counts(attempt), _RECENT)
        self._running.pop(attempt, None)
        facts = _described(stage) | _counted(counts) | {"error": self.application.error(stage.failure_reason)}
        self.outcomes[SPARK_STAGE.name, place] += 1
        self._step(self._stage(attempt), place, stage.completion_time, facts, self._users(attempt))

    def _start_task(self, task: events.Task, attempt: Attempt) -> None:
        if self._wants_tasks:
            remember(self._tasks, task.task_id, attempt)
            facts = {"index": task.index, "attempt": task.attempt, "speculative": task.speculative}
            facts_of_place = {"executor": task.executor_id, "host": task.host}
            ref = self._ref(SPARK_TASK.name, task.task_id)
            self._step(ref, places.RUNNING, task.launch_time, facts | facts_of_place, [self._stage(attempt)])

    def _end_task(self, event: events.TaskEnd) -> None:
        task, why, attempt = event.task_info, event.task_end_reason, (event.stage_id, event.stage_attempt_id)
        if why.reason == "Resubmitted":  # it ended before, and its output has been lost since
            return
        place = _OUTCOMES.get(why.reason, places.FAILED)
        self.outcomes[SPARK_TASK.name, place] += 1
        counts = self._counts(attempt)
        counts[place] += 1
        if attempt in self._recent:
            self._step(self._stage(attempt), CREATED, task.finish_time, _counted(counts))
        if self._wants_tasks:
            if task.task_id not in self._tasks:
                self._start_task(task, attempt)
            del self._tasks[task.task_id]
            error = why.description or why.kill_reason or why.loss_reason or why.reason
            facts = {} if place == places.SUCCEEDED else {"error": self.application.error(error)}
            self._step(self._ref(SPARK_TASK.name, task.task_id), place, task.finish_time, facts)

    def _counts(self, attempt: Attempt) -> Counter[str]:
        counts = self._running.get(attempt, self._recent.get(attempt))
        return remember(self._running, attempt, Counter()) if counts is None else counts

    def _users(self, attempt: Attempt) -> list[Ref]:
        return [self._ref(SPARK_JOB.name, number) for number, stages in self._jobs.items() if attempt[0] in stages]

    @property
    def _app(self) -> Ref:
        return SPARK_APP.name, self.application.id

    def _ref(self, model: str, number: object) -> Ref:
        return model, f"{self.application.id}/{model.removeprefix('spark_')}/{number}"

    def _stage(self, attempt: Attempt) -> Ref:
        return self._ref(SPARK_STAGE.name, f"{attempt[0]}.{attempt[1]}")

    def _step(
        self, ref: Ref, place: str, given: int | None, facts: dict[str, Any] | None = None, part_of: Iterable[Ref] = ()
    ) -> None:
        time = self.application.time(given)
        if not self._has_begun:  # the log has lost its beginning
            self._has_begun = True
            self.steps.append(Step(self._app, places.RUNNING, time, {}, ()))
        known = {name: value for name, value in (facts or {}).items() if value is not None}
        if given and places.RANKS[place] >= places.RANKS[places.RUNNING]:
            known["started" if place == places.RUNNING else "ended"] = moment(time).isoformat()
        self.steps.append(Step(ref, place, time, known, tuple(part_of)))


def _attempt(stage: events.Stage) -> Attempt:
    return stage.stage_id, stage.stage_attempt_id


def _described(stage: events.Stage) -> dict[str, Any]:
    return {"name": text(stage.stage_name), "tasks": stage.tasks}


def _counted(counts: Counter[str]) -> dict[str, Any]:
    return {name: counts[place] for place, name in COUNTS.items()}

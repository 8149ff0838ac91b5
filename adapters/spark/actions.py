"""From Spark's events to provenance, with no I/O.

What reads and writes data is not a job but an action, which may take several jobs and commits its output after the
last of them: an SQL execution, a streaming batch, the saving of an RDD, or failing those a job by itself. Each action
that names data is told as a run in OpenLineage's terms, whose recorder finds the versions of files that were meant.
"""

from __future__ import annotations

import re
from typing import Any

import attrs

from activedata.adapters.spark import events, plans
from activedata.adapters.spark.application import Application, moment, remember

_CANCELLED = re.compile(r"(?:\[\w+\] )?Job \d+ cancelled")


@attrs.define
class Action:
    id: str
    began: int
    touched: plans.Touched = attrs.Factory(plans.Touched)
    is_nested: bool = False
    is_told: bool = False
    jobs: set[int] = attrs.Factory(set)
    """Those that have not ended. Its own end may be logged before theirs."""
    ended: int | None = None
    error: str | None = None
    cancellation: str | None = None
    """Of one of its jobs. An adaptive query cancels those that it finds it can do without, and may yet succeed."""
    is_vouched: bool = False
    """Whether Spark has said outright that it succeeded."""
    batch: tuple[str, str] | None = None
    """The run of a streaming query and the batch's number, until its progress is reported."""

    @property
    def failure(self) -> str | None:
        return self.error or (None if self.is_vouched else self.cancellation)


class Actions:
    def __init__(self, application: Application) -> None:
        self.news: list[dict[str, Any]] = []
        """OpenLineage events, for the caller to take."""
        self.incomplete = 0
        """How many actions touched something that the log does not name in full."""
        self._application = application
        self._open: dict[str, Action] = {}
        self._of_job: dict[int, Action] = {}
        self._batches: dict[str, Action] = {}
        """For each run of a streaming query, the batch that it is at."""

    @property
    def is_idle(self) -> bool:
        return not self._open

    def start_execution(self, event: events.ExecutionStart) -> None:
        action = self._begin(self._id("sql", event.execution_id), event.time)
        action.touched = plans.of_plan(event.spark_plan_info)
        root = self._open.get(self._id("sql", event.root_execution_id))
        if root and root is not action:  # as in foreachBatch, where only the outer plan shows the source
            action.is_nested = True
            action.touched.reads |= root.touched.reads
        self._announce(action)

    def end_execution(self, event: events.ExecutionEnd) -> None:
        if action := self._open.get(self._id("sql", event.execution_id)):
            action.ended, action.is_vouched = event.time, event.error_message == ""
            action.error = event.error_message or action.error
            self._settle(action)

    def start_job(self, event: events.JobStart, properties: events.Properties, time: int) -> str | None:
        """Returns the id of the run that the job is part of, if there is one."""
        action = self._open.get(self._id("sql", properties.execution))
        if action is None:
            id = self._id("save", properties.save) if properties.save else self._id("job", event.job_id)
            action = self._open.get(id) or self._begin(id, time)
        elif properties.group and properties.batch and not action.is_nested:
            self._enter_batch(action, properties.group, properties.batch)
        action.touched.reads.update(plans.of_stages(event.stage_infos))
        action.jobs.add(event.job_id)
        remember(self._of_job, event.job_id, action)
        self._announce(action, anyway=bool(properties.save or action.batch))
        return action.id if action.is_told else None

    def end_job(self, number: int, time: int, error: str | None) -> None:
        if action := self._of_job.pop(number, None):
            action.jobs.discard(number)
            if error and _CANCELLED.match(error):
                action.cancellation = error
            else:
                action.error = action.error or error
            if action.id == self._id("job", number):
                action.ended = time
            self._settle(action)

    def end_save(self, save: str, path: str, time: int) -> None:
        if action := self._open.get(self._id("save", save)):
            action.ended, action.is_vouched = time, bool(path)
            if path:
                action.touched.writes[path] = True
            else:
                action.error = action.error or "The RDD was not saved."
            self._settle(action)

    def progress(self, progress: events.Progress) -> None:
        action = self._batches.get(progress.run_id)
        if action and action.batch == (progress.run_id, str(progress.batch_id)):
            if folder := plans.of_sink(progress.sink.description):
                action.touched.writes[folder] = False
            self._leave_batch(progress.run_id)

    def end_query(self, event: events.QueryTerminated) -> None:
        if action := self._batches.get(event.run_id):
            action.error = action.error or event.exception
            self._leave_batch(event.run_id)

    def conclude(self) -> None:
        """No more will be heard. An action that is not known to have succeeded produces nothing."""
        for action in list(self._open.values()):
            self._finish(action, "COMPLETE" if action.is_vouched else "ABORT")

    def _id(self, kind: str, number: object) -> str:
        return f"{self._application.id}/{kind}/{number}"

    def _begin(self, id: str, time: int) -> Action:
        return remember(self._open, id, Action(id, self._application.time(time)))

    def _enter_batch(self, action: Action, run: str, number: str) -> None:
        if self._batches.get(run, action) is not action:
            self._leave_batch(run)
        remember(self._batches, run, action).batch = run, number

    def _leave_batch(self, run: str) -> None:
        action = self._batches.pop(run)
        action.batch = None
        self._settle(action)

    def _announce(self, action: Action, anyway: bool = False) -> None:
        touched = action.touched
        if not action.is_told and (anyway or touched.reads or touched.writes or touched.unnamed):
            action.is_told = True
            self._tell(action, "START", action.began)

    def _settle(self, action: Action) -> None:
        if action.ended is not None and (action.error or not (action.jobs or action.batch)):
            self._finish(action, "COMPLETE")

    def _finish(self, action: Action, outcome: str) -> None:
        if self._open.pop(action.id, None) and action.is_told:
            time = self._application.time(action.ended)
            self.incomplete += bool(self._tell(action, "FAIL" if action.failure else outcome, time))

    def _tell(self, action: Action, kind: str, time: int) -> int:
        """Returns how many of its inputs and outputs have no name."""
        application, touched = self._application, action.touched
        inputs = [found for path in sorted(touched.reads) if (found := application.dataset(path))]
        outputs = [
            {
                "namespace": found["namespace"],
                "name": found["name"].rstrip("/") + "/",
                "facets": {"lifecycleStateChange": {"lifecycleStateChange": "OVERWRITE" if replaces else None}},
            }
            for path, replaces in touched.writes.items()
            if (found := application.dataset(path))
        ]
        unnamed = touched.unnamed + len(touched.reads) - len(inputs) + len(touched.writes) - len(outputs)
        facets = {
            "processing_engine": {"name": "spark", "version": application.version},
            "errorMessage": {"message": application.error(action.failure)},
            "activedata": {"params": {"application": application.id} | ({"unnamed": unnamed} if unnamed else {})},
        }
        self.news.append(
            {
                "eventType": kind,
                "eventTime": moment(time).isoformat(),
                "run": {"runId": action.id, "facets": facets},
                "job": {"namespace": "spark", "name": application.name or application.id},
                "inputs": inputs,
                "outputs": outputs if kind == "COMPLETE" else [],
            }
        )
        return unnamed

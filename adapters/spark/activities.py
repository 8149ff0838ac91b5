"""A Spark event log as an activity graph.

The driver is a worker, and so is each core of each executor. A task is a launch message, its phases on a core, and a
result message. The driver's time is named for what ends it: a result ends waiting, a launch ends scheduling, and a
job's start ends the program's own work. No event is needed to make sense of another, so a hole does only local harm.
"""

from __future__ import annotations

import heapq
import os
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from activedata.adapters.spark.eventlog import EventLog
from activedata.adapters.spark.timings import (
    SHAPES,
    ApplicationEvent,
    ExecutorEvent,
    JobEvent,
    Metrics,
    Shape,
    StageEnd,
    StageInfo,
    TaskEvent,
)
from activedata.dataflow.profiling.activities import DRIVER, SPECULATION, Activity, Size, Task

_MS = 1000
_PEERS = 1001
"""How many of a stage's latest tasks give its medians."""
_HANDOVER = 100 * _MS
"""How long after giving a core away the driver may log the end of its last task, if the cores were not announced."""
_KILLED = ("TaskKilled", "TaskCommitDenied")
_RESULT, _JOB_START, _LAUNCH, _JOB_END, _HORIZON = range(5)
"""Of the things that the driver does in one instant, the earliest in this order names the time before."""


class _Stage:
    def __init__(self, name: str) -> None:
        self.name = name
        self.peers: deque[Size] = deque(maxlen=_PEERS)
        self.succeeded = self.failed = 0
        self.end: int | None = None
        self.awaited_all = False
        """Whether what was still running at its end is what it waited for: it was cancelled, or results are missing."""


class _Executor(NamedTuple):
    added: int = 0
    cores: int = 0
    removed: int | None = None


class _Attempt(msgspec.Struct, gc=False):
    """A task as the graph has it. `reports` says that the driver was waiting for its result."""

    launch: int
    finish: int
    reports: bool
    stage: _Stage
    event: TaskEvent
    worker: str = ""


class _Mark(msgspec.Struct, gc=False):
    """Something that the driver did, and what it is called in the time that led up to it."""

    rank: int
    kind: str
    stage: str | None = None
    note: str = ""


class _Untimed(msgspec.Struct, gc=False):
    """An open job whose start has no time, as in early versions of Spark. It began when its first stage did."""

    stages: frozenset[int]
    mark: _Mark
    start: int | None = None


class SparkLog:
    """A `Source`. Raises `InvalidInput` for what is not an event log."""

    def __init__(self, path: str | os.PathLike[str], *, follow: bool = False) -> None:
        self._log: EventLog[Shape] = EventLog(path, SHAPES, follow=follow)
        self.name = self._log.name
        self.start: int | None = None
        self.clock: int | None = None
        self.counts = {"jobs": 0, "failed_jobs": 0, "tasks": 0, "failed_tasks": 0}
        self._has_ended, self._was_growing = False, self._log.is_growing
        self._tasks: dict[int, tuple[TaskEvent, _Stage]] = {}
        self._stages: dict[tuple[int, int], _Stage] = {}
        self._executors: dict[str, _Executor] = {}
        self._open_jobs: set[int] = set()
        self._job_marks: list[tuple[int, _Mark]] = []
        self._untimed: dict[int, _Untimed] = {}
        self._holes = 0

    def close(self) -> None:
        self._log.close()

    @property
    def is_over(self) -> bool:
        return not self._log.is_growing and (self._has_ended or self._was_growing)

    @property
    def warnings(self) -> list[str]:
        holes = self._holes + sum(
            event.task_end_reason is None and stage.end is not None and stage.awaited_all
            for event, stage in self._tasks.values()
        )
        sentences = {
            "The application has not ended in this log: it is still running, or it crashed.": not self._has_ended,
            "The last line is unfinished, and was left out.": self._log.is_torn,
            f"Damaged lines were left out: {self._log.damaged:,}.": self._log.damaged,
            f"The log has holes. Starts or ends that are missing: {holes:,}.": holes,
        }
        return [sentence for sentence, holds in sentences.items() if holds]

    def read(self) -> Iterator[None]:
        for event in self._log:
            if isinstance(event, TaskEvent):
                self._on_task(event)
            elif isinstance(event, StageEnd):
                self._on_stage(event.stage_info)
            elif isinstance(event, JobEvent):
                self._on_job(event)
            elif isinstance(event, ExecutorEvent):
                self._on_executor(event)
            elif isinstance(event, ApplicationEvent):
                self._tick(event.timestamp)
                self._has_ended |= event.event.endswith("End")
                if event.app_id:
                    self.name = f"{event.app_id}_{event.attempt}" if event.attempt else event.app_id
            yield

    def _tick(self, milliseconds: int | None) -> int:
        """Early versions of Spark leave some times out. Such an event is put at the last time known."""
        if milliseconds is None or milliseconds <= 0:
            return self.clock or 0
        time = milliseconds * _MS
        if self.start is None or time < self.start:
            self.start = time
        if self.clock is None or time > self.clock:
            self.clock = time
        return time

    def _stage(self, number: int, attempt: int) -> _Stage:
        if (stage := self._stages.get((number, attempt))) is None:
            stage = self._stages[number, attempt] = _Stage(f"{number}.{attempt}" if attempt else str(number))
        return stage

    def _on_task(self, event: TaskEvent) -> None:
        info, outcome = event.task_info, event.task_end_reason
        if info.launch_time <= 0 or (outcome and outcome.reason == "Resubmitted"):
            return  # the second is news of an old success, whose output was lost with its executor
        known = self._tasks.get(info.task_id)
        if known and known[0].task_end_reason:
            return
        stage = known[1] if known else self._stage(event.stage_id, event.stage_attempt_id)
        self._tasks[info.task_id] = event, stage
        if not known:
            self._date_jobs(event.stage_id, self._tick(info.launch_time))
        if outcome is not None:
            finish = self._tick(info.finish_time)
            self.counts["tasks"] += 1
            self._holes += not known and outcome.reason == "Success"
            if outcome.reason == "Success":
                stage.succeeded += 1
                stage.peers.append(_size(finish - info.launch_time * _MS, event.task_metrics))
            elif outcome.reason not in _KILLED:
                stage.failed += 1
                self.counts["failed_tasks"] += 1

    def _on_stage(self, info: StageInfo) -> None:
        stage = self._stage(info.stage_id, info.stage_attempt_id)
        stage.end = self._tick(info.completion_time)
        if info.submission_time:
            self._date_jobs(info.stage_id, self._tick(info.submission_time))
        stage.awaited_all = not stage.failed if info.failure_reason else stage.succeeded < info.number_of_tasks

    def _date_jobs(self, stage: int, time: int) -> None:
        """A stage's submission may be logged only at its end. Until then, its first launch stands in."""
        for job in self._untimed.values():
            if stage in job.stages and (job.start is None or time < job.start):
                job.start = time

    def _on_job(self, event: JobEvent) -> None:
        job = event.job_id
        self.counts["jobs"] += job not in self._open_jobs
        if event.job_result is None:
            self._open_jobs.add(job)
            time, mark = event.submission_time, _Mark(_JOB_START, DRIVER, note=f"before job {job}")
            if not time:
                self._untimed[job] = _Untimed(event.stage_ids, mark)
        else:
            self._holes += job not in self._open_jobs
            self.counts["failed_jobs"] += event.job_result.result != "JobSucceeded"
            self._open_jobs.discard(job)
            if (untimed := self._untimed.pop(job, None)) and untimed.start:
                self._job_marks.append((untimed.start, untimed.mark))
            time, mark = event.completion_time, _Mark(_JOB_END, "scheduling", note=f"at the end of job {job}")
        if time:
            self._job_marks.append((self._tick(time), mark))

    def _on_executor(self, event: ExecutorEvent) -> None:
        name, time = event.executor_id, self._tick(event.timestamp)
        if event.executor_info is not None:
            self._executors[name] = _Executor(time, event.executor_info.total_cores)
        else:
            self._executors[name] = self._executors.get(name, _Executor())._replace(removed=time)

    def forget(self, before: int) -> None:
        kept = [attempt for attempt in self._attempts() if attempt.finish >= before]
        self._tasks = {each.event.task_info.task_id: (each.event, each.stage) for each in kept}
        self._job_marks = [pair for pair in self._job_marks if pair[0] >= before]
        self._stages = {key: each for key, each in self._stages.items() if each.end is None or each.end >= before}
        self._executors = {
            name: each for name, each in self._executors.items() if each.removed is None or each.removed >= before
        }

    def _attempts(self) -> Iterator[_Attempt]:
        clock = self.clock or 0
        for event, stage in self._tasks.values():
            info, outcome = event.task_info, event.task_end_reason
            launch = info.launch_time * _MS
            if outcome is not None:
                finish, reports = info.finish_time * _MS, outcome.reason not in _KILLED
                if stage.end is not None and finish > stage.end:
                    finish, reports = (stage.end, True) if stage.awaited_all else (finish, False)
            else:
                removed = self._executors.get(info.executor_id, _Executor()).removed
                finish = min(clock, stage.end or clock, removed or clock)
                reports = stage.end is None or stage.awaited_all
            if finish > launch:
                yield _Attempt(launch, finish, reports, stage, event)
            elif finish == clock:  # just launched: it has no activity yet, but must not be forgotten
                yield _Attempt(launch, launch, False, stage, event)

    def activities(self) -> list[Activity]:
        if self.start is None or self.clock is None:
            return []
        attempts = sorted(self._attempts(), key=lambda attempt: attempt.launch)
        self._seat(attempts)
        graph: list[Activity] = []
        last = "after the last job, when it may have been idle" if self._has_ended else "at the end of the log"
        marks = {self.clock: _Mark(_HORIZON, DRIVER, note=last)}
        for time, mark in self._job_marks + [(job.start, job.mark) for job in self._untimed.values() if job.start]:
            if time not in marks or mark.rank < marks[time].rank:
                marks[time] = mark
        result, used = _Mark(_RESULT, ""), set()
        for attempt in attempts:
            info = attempt.event.task_info
            if attempt.launch not in marks or marks[attempt.launch].rank > _LAUNCH:
                kind = SPECULATION if info.speculative else "scheduling"
                marks[attempt.launch] = _Mark(_LAUNCH, kind, attempt.stage.name)
            if info.executor_id not in used:
                used.add(info.executor_id)
                added = self._executors.get(info.executor_id, _Executor()).added
                if added and 0 <= attempt.launch - added <= 5 * _HANDOVER and marks[attempt.launch].rank == _LAUNCH:
                    marks.setdefault(added, _Mark(_LAUNCH, "executor start", note=f"for {_place(info.executor_id)}"))
            if attempt.finish > attempt.launch:
                _add_task(graph, attempt)
                if attempt.reports:
                    marks[attempt.finish] = result
        before = self.start
        for time in sorted(marks):
            if (mark := marks[time]) is not result and time > before:
                graph.append(Activity(DRIVER, DRIVER, before, time, mark.kind, mark.stage, None, mark.note))
            before = time
        return graph

    def _seat(self, attempts: list[_Attempt]) -> None:
        """In launch order, each task takes the core of its executor that was freed last.

        Spark gives a core away on hearing that its task is done, and logs that task's finish a moment later. Such a
        finish is moved back to the launch. Otherwise the driver's whole wait for the core would pass for scheduling.
        """
        busy: defaultdict[str, list[tuple[int, int, _Attempt]]] = defaultdict(list)
        free: defaultdict[str, list[str]] = defaultdict(list)
        for order, attempt in enumerate(attempts):
            name, launch = attempt.event.task_info.executor_id, attempt.launch
            running, idle = busy[name], free[name]
            while running and running[0][0] <= launch:
                idle.append(heapq.heappop(running)[2].worker)
            if idle:
                attempt.worker = idle.pop()
            elif running and self._hands_over(running[0][2], launch, len(running)):
                previous = heapq.heappop(running)[2]
                previous.finish, previous.reports, attempt.worker = launch, True, previous.worker
            else:
                attempt.worker = f"{_place(name)} core {len(running)}"
            heapq.heappush(running, (attempt.finish, order, attempt))

    def _hands_over(self, previous: _Attempt, launch: int, busy: int) -> bool:
        if previous.launch >= launch:
            return False
        executor, metrics = self._executors.get(previous.event.task_info.executor_id), previous.event.task_metrics
        if executor and 0 < executor.cores <= busy:
            return True
        if metrics is None or previous.finish - launch > _HANDOVER:
            return False
        return previous.launch + (metrics.executor_deserialize_time + metrics.executor_run_time) * _MS <= launch


def _place(executor: str) -> str:
    return "local executor" if executor == "driver" else f"executor {executor}"


def _size(duration: int, metrics: Metrics | None) -> Size:
    if metrics is None:
        return Size(duration)
    fetch, read = metrics.shuffle_read_metrics, metrics.input_metrics
    size = fetch.remote_bytes_read + fetch.local_bytes_read + read.bytes_read
    return Size(duration, size, fetch.total_records_read + read.records_read)


def _add_task(graph: list[Activity], attempt: _Attempt) -> None:
    """The log gives the lengths of phases but not their times. What they leave over is shared by the two messages."""
    event, worker, stage = attempt.event, attempt.worker, attempt.stage.name
    info, metrics, outcome = event.task_info, event.task_metrics, event.task_end_reason
    launch, finish = attempt.launch, attempt.finish
    failed = outcome is not None and outcome.reason != "Success" and outcome.reason not in _KILLED
    size = _size(finish - launch, metrics)
    task = Task(f"task {info.task_id}", _place(info.executor_id), size, attempt.stage.peers, failed)
    room = finish - launch - 2  # each message takes a microsecond at least, so that there is no cycle
    phases: tuple[tuple[str, int], ...]
    if metrics is None or (failed and not metrics.executor_run_time):
        phases, spare = (("compute", room),), 0
    else:
        run = metrics.executor_run_time * _MS
        fetch = min(run, metrics.shuffle_read_metrics.fetch_wait_time * _MS)
        write = min(run - fetch, metrics.shuffle_write_metrics.shuffle_write_time // 1000)
        before, after = metrics.executor_deserialize_time * _MS, metrics.result_serialization_time * _MS
        phases = (
            ("deserialize", before),
            ("fetch wait", fetch),
            ("compute", run - fetch - write),
            ("shuffle write", write),
            ("serialize", after),
        )
        getting = max(0, finish - info.getting_result_time * _MS) if info.getting_result_time > 0 else 0
        spare = min(room, max(0, room - before - run - after - getting))
    time = launch + 1 + spare // 2
    graph.append(Activity(DRIVER, worker, launch, time, "launch", stage, task))
    for kind, length in phases:
        if length > 0 and (end := min(time + length, finish - 1)) > time:
            graph.append(Activity(worker, worker, time, end, kind, stage, task))
            time = end
    graph.append(Activity(worker, DRIVER if attempt.reports else worker, time, finish, "result", stage, task))

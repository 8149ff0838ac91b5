"""The fields of Spark's events that say when things happened, and how long they took."""

from __future__ import annotations

from typing import Any

import msgspec
from msgspec import field


def _spelled(name: str) -> str:
    return " ".join("ID" if word == "id" else word.capitalize() for word in name.split("_"))


class Shape(msgspec.Struct, rename=_spelled, frozen=True, gc=False):
    pass


class _Fetch(Shape, frozen=True):
    fetch_wait_time: int = 0
    remote_bytes_read: int = 0
    local_bytes_read: int = 0
    total_records_read: int = 0


class _Write(Shape, frozen=True):
    shuffle_write_time: int = 0
    """Nanoseconds, where all else is in milliseconds."""


class _Input(Shape, frozen=True):
    bytes_read: int = 0
    records_read: int = 0


class Metrics(Shape, frozen=True):
    executor_deserialize_time: int = 0
    executor_run_time: int = 0
    result_serialization_time: int = 0
    shuffle_read_metrics: _Fetch = _Fetch()
    shuffle_write_metrics: _Write = _Write()
    input_metrics: _Input = _Input()


class _Info(Shape, frozen=True):
    task_id: int
    launch_time: int
    finish_time: int = 0
    getting_result_time: int = 0
    executor_id: str = "?"
    speculative: bool = False


class _Outcome(Shape, frozen=True):
    reason: str = "Success"
    result: str = "JobSucceeded"


class TaskEvent(Shape, frozen=True):
    stage_id: int
    task_info: _Info
    stage_attempt_id: int = 0
    task_end_reason: _Outcome | None = None
    task_metrics: Metrics | None = None


class StageInfo(Shape, frozen=True):
    stage_id: int
    stage_attempt_id: int = 0
    number_of_tasks: int = 0
    submission_time: int | None = None
    completion_time: int | None = None
    failure_reason: str | None = None


class StageEnd(Shape, frozen=True):
    stage_info: StageInfo


class JobEvent(Shape, frozen=True):
    job_id: int
    stage_ids: frozenset[int] = field(name="Stage IDs", default=frozenset())
    submission_time: int | None = None
    completion_time: int | None = None
    job_result: _Outcome | None = None


class _Cores(Shape, frozen=True):
    total_cores: int = 0


class ExecutorEvent(Shape, frozen=True):
    executor_id: str
    timestamp: int = 0
    executor_info: _Cores | None = None


class ApplicationEvent(Shape, frozen=True):
    timestamp: int
    event: str
    app_id: str | None = None
    attempt: str | None = field(name="App Attempt ID", default=None)


SHAPES: dict[str, Any] = {
    f"SparkListener{kind}": shape
    for shape, kinds in [
        (TaskEvent, ["TaskStart", "TaskEnd"]),
        (StageEnd, ["StageCompleted"]),
        (JobEvent, ["JobStart", "JobEnd"]),
        (ExecutorEvent, ["ExecutorAdded", "ExecutorRemoved"]),
        (ApplicationEvent, ["ApplicationStart", "ApplicationEnd"]),
    ]
    for kind in kinds
}

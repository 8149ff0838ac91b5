"""The parts of Spark's events that life cycles are made from. Times are in milliseconds.

A field that is not declared here is never decoded, so Spark's configuration, with its secrets, goes no further.
"""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct, field

SAVE, SAVED = "activedata.save", "activedata.saved"
"""Local properties that say what Spark's own events do not: where an RDD was saved. See `saves`."""
REDACT = "activedata.redact"
"""The local property of the jobs of a `Job` that redacts."""

Time = Annotated[int, Meta(ge=0, lt=253_402_300_800_000)]


def _titled(name: str) -> str:
    return " ".join(word.upper() if word in ("id", "rdd") else word.title() for word in name.split("_"))


class Event(Struct, rename=_titled):
    """Of the scheduler, whose fields are spelt as "Stage Attempt ID" is. Its parts are spelt so too."""


class LogStart(Event):
    spark_version: str = ""


class System(Struct):
    folder: str = field(name="user.dir", default="")


class Hadoop(Struct):
    file_system: str = field(name="fs.defaultFS", default="file:///")


class Environment(Event):
    system_properties: System = field(default_factory=System)
    hadoop_properties: Hadoop = field(default_factory=Hadoop)


class ApplicationStart(Event):
    timestamp: Time
    app_name: str = ""
    app_id: str | None = None
    app_attempt_id: str | None = None
    user: str = ""


class ApplicationEnd(Event):
    timestamp: Time
    exit_code: int | None = field(name="ExitCode", default=None)


class Rdd(Event):
    rdd_id: int
    name: str = ""
    callsite: str = ""
    parents: list[int] = field(name="Parent IDs", default_factory=list)


class Stage(Event):
    stage_id: int
    stage_attempt_id: int = 0
    stage_name: str = ""
    tasks: int = field(name="Number of Tasks", default=0)
    rdd_info: list[Rdd] = []
    submission_time: Time | None = None
    completion_time: Time | None = None
    failure_reason: str | None = None


class StageSubmitted(Event):
    stage_info: Stage


class StageCompleted(Event):
    stage_info: Stage


class Properties(Struct):
    description: str | None = field(name="spark.job.description", default=None)
    call_site: str | None = field(name="callSite.short", default=None)
    group: str | None = field(name="spark.jobGroup.id", default=None)
    execution: str | None = field(name="spark.sql.execution.id", default=None)
    query: str | None = field(name="sql.streaming.queryId", default=None)
    batch: str | None = field(name="streaming.sql.batchId", default=None)
    save: str | None = field(name=SAVE, default=None)
    saved: str | None = field(name=SAVED, default=None)
    redact: str | None = field(name=REDACT, default=None)


class JobStart(Event):
    job_id: int
    submission_time: Time | None = None
    stage_infos: list[Stage] = []
    properties: Properties | None = None


class Failure(Event):
    message: str | None = None


class JobResult(Event):
    result: str
    exception: Failure | None = None


class JobEnd(Event):
    job_id: int
    job_result: JobResult
    completion_time: Time | None = None


class Task(Event):
    task_id: int
    launch_time: Time
    finish_time: Time = 0
    index: int = 0
    attempt: int = 0
    executor_id: str = ""
    host: str = ""
    speculative: bool = False


class TaskStart(Event):
    stage_id: int
    task_info: Task
    stage_attempt_id: int = 0


class Reason(Event):
    reason: str
    description: str | None = None
    kill_reason: str | None = None
    loss_reason: str | None = None


class TaskEnd(Event):
    stage_id: int
    task_info: Task
    task_end_reason: Reason
    stage_attempt_id: int = 0


class SqlEvent(Event, rename="camel"):
    """Of SQL and of streaming, whose fields are spelt as "executionId" is."""


class Metadata(Struct):
    location: str | None = field(name="Location", default=None)


class Plan(SqlEvent):
    node_name: str = ""
    simple_string: str = ""
    children: list[Plan] = []
    metadata: Metadata | None = None


class ExecutionStart(SqlEvent):
    execution_id: int
    time: Time
    spark_plan_info: Plan
    root_execution_id: int | None = None


class ExecutionEnd(SqlEvent):
    execution_id: int
    time: Time
    error_message: str | None = None
    """Empty after a success. Spark before 3.4 does not say."""


class Sink(SqlEvent):
    description: str = ""


class Progress(SqlEvent):
    run_id: str
    batch_id: int
    sink: Sink


class QueryProgress(SqlEvent):
    progress: Progress


class QueryTerminated(SqlEvent):
    run_id: str
    exception: str | None = None


_SQL, _STREAMING = "org.apache.spark.sql.execution.ui.", "org.apache.spark.sql.streaming.StreamingQueryListener$"

SHAPES: dict[str, type[Event]] = {
    "SparkListenerLogStart": LogStart,
    "SparkListenerEnvironmentUpdate": Environment,
    "SparkListenerApplicationStart": ApplicationStart,
    "SparkListenerApplicationEnd": ApplicationEnd,
    "SparkListenerJobStart": JobStart,
    "SparkListenerJobEnd": JobEnd,
    "SparkListenerStageSubmitted": StageSubmitted,
    "SparkListenerStageCompleted": StageCompleted,
    "SparkListenerTaskStart": TaskStart,
    "SparkListenerTaskEnd": TaskEnd,
    f"{_SQL}SparkListenerSQLExecutionStart": ExecutionStart,
    f"{_SQL}SparkListenerSQLExecutionEnd": ExecutionEnd,
    f"{_STREAMING}QueryProgressEvent": QueryProgress,
    f"{_STREAMING}QueryTerminatedEvent": QueryTerminated,
}

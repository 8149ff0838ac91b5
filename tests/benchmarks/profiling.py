"""Profiling a large Spark event log, against decoding it."""

import heapq
import json
import random
import time

from activedata.adapters.spark.activities import SparkLog
from activedata.dataflow.profiling import whole

EPOCH = 1_700_000_000_000
_ACCUMULATED = [
    "executorDeserializeTime",
    "executorDeserializeCpuTime",
    "executorRunTime",
    "executorCpuTime",
    "resultSize",
    "shuffle.read.localBytesRead",
    "shuffle.read.fetchWaitTime",
    "shuffle.read.recordsRead",
    "shuffle.write.bytesWritten",
    "shuffle.write.recordsWritten",
    "shuffle.write.writeTime",
]


def event(kind, **fields):
    return {"Event": f"SparkListener{kind}", **{name.replace("_", " "): value for name, value in fields.items()}}


def task(number, stage, launch, finish, executor="1", reason="Success", size=1000, speculative=False):
    """Its start and its end, with the fields that Spark 3 writes. Times are milliseconds from `EPOCH`."""
    run = finish - launch - 8
    info = {
        "Task ID": number,
        "Index": number,
        "Attempt": 0,
        "Launch Time": EPOCH + launch,
        "Executor ID": executor,
        "Host": "worker.example",
        "Locality": "PROCESS_LOCAL",
        "Speculative": speculative,
        "Getting Result Time": 0,
        "Finish Time": 0,
        "Failed": False,
        "Killed": False,
        "Accumulables": [],
    }
    accumulated = [
        {
            "ID": index,
            "Name": f"internal.metrics.{name}",
            "Update": run,
            "Value": run * number,
            "Internal": True,
            "Count Failed Values": True,
        }
        for index, name in enumerate(_ACCUMULATED)
    ]
    metrics = {
        "Executor Deserialize Time": 2,
        "Executor Deserialize CPU Time": 1_900_000,
        "Executor Run Time": run,
        "Executor CPU Time": run * 900_000,
        "Result Size": 1123,
        "JVM GC Time": 0,
        "Result Serialization Time": 1,
        "Memory Bytes Spilled": 0,
        "Disk Bytes Spilled": 0,
        "Shuffle Read Metrics": {
            "Remote Blocks Fetched": 0,
            "Local Blocks Fetched": 8,
            "Fetch Wait Time": 3,
            "Remote Bytes Read": 0,
            "Local Bytes Read": size,
            "Total Records Read": 10,
        },
        "Shuffle Write Metrics": {
            "Shuffle Bytes Written": 900,
            "Shuffle Write Time": 4_000_000,
            "Shuffle Records Written": 9,
        },
        "Input Metrics": {"Bytes Read": 0, "Records Read": 0},
        "Output Metrics": {"Bytes Written": 0, "Records Written": 0},
        "Updated Blocks": [],
    }
    where = {"Stage_ID": stage, "Stage_Attempt_ID": 0}
    ended = info | {"Finish Time": EPOCH + finish, "Accumulables": accumulated}
    return (
        event("TaskStart", **where, Task_Info=info),
        event(
            "TaskEnd",
            **where,
            Task_Type="ShuffleMapTask",
            Task_End_Reason={"Reason": reason},
            Task_Info=ended,
            Task_Metrics=metrics,
        ),
    )


def application(tasks, per_job=500, cores=32):
    """Events in the order of time: jobs of one stage each, on executors of four cores."""
    chance, now = random.Random(1), 0
    yield event("ApplicationStart", App_ID="app", Timestamp=EPOCH)
    for job in range(tasks // per_job):
        now += 50
        yield event("JobStart", Job_ID=job, Submission_Time=EPOCH + now)
        free, timed = [(now + 5, core) for core in range(cores)], []
        for number in range(job * per_job, (job + 1) * per_job):
            launch, core = heapq.heappop(free)
            finish = launch + chance.randint(50, 150)
            heapq.heappush(free, (finish + chance.randint(-2, 2), core))
            timed += zip((launch, finish), task(number, job, launch, finish, str(core // 4)), strict=True)
        timed.sort(key=lambda pair: pair[0])
        yield from (each for _, each in timed)
        now = timed[-1][0] + 1
        yield event(
            "StageCompleted", Stage_Info={"Stage ID": job, "Number of Tasks": per_job, "Completion Time": EPOCH + now}
        )
        yield event("JobEnd", Job_ID=job, Completion_Time=EPOCH + now, Job_Result={"Result": "JobSucceeded"})
    yield event("ApplicationEnd", Timestamp=EPOCH + now + 10)


def save(path, events):
    with path.open("a") as file:
        file.writelines(json.dumps(each, separators=(",", ":")) + "\n" for each in events)
    return path


def _profile(path, tasks):
    began = time.perf_counter()
    source = SparkLog(path)
    document = whole(source).document()
    seconds = time.perf_counter() - began
    source.close()
    assert source.counts["tasks"] == tasks and abs(sum(document["by_activity"].values()) - 1) < 1e-6
    return seconds


def large_log(folder):
    """Seconds to profile 100,000 tasks, to decode their log with `json.loads`, and to profile 25,000."""
    large, small = (save(folder / f"log-{tasks}", application(tasks)) for tasks in (100_000, 25_000))
    try:
        began = time.perf_counter()
        with large.open() as lines:
            for line in lines:
                json.loads(line)
        decoding = time.perf_counter() - began
        return _profile(large, 100_000), decoding, _profile(small, 25_000)
    finally:
        large.unlink()
        small.unlink()

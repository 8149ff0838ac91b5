"""A profile in the Trace Event format, which Perfetto opens."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from activedata.dataflow.profiling.profiles import Profile

_WORK, _MESSAGES = 1, 2


def perfetto(profile: Profile, name: str) -> Iterator[str]:
    """Each worker is a thread. Messages overlap, so they are asynchronous slices of a process of their own."""
    yield '{"displayTimeUnit":"ms","traceEvents":['
    for index, event in enumerate(_events(profile, name)):
        yield ("," if index else "") + "\n" + json.dumps(event, separators=(",", ":"))
    yield "\n]}\n"


def _events(profile: Profile, name: str) -> Iterator[dict[str, Any]]:
    for pid, title in (_WORK, name), (_MESSAGES, "messages"):
        yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": title}}
    threads = {worker: number for number, worker in enumerate(sorted(profile.by_worker), _MESSAGES + 1)}
    for worker, tid in threads.items():
        yield {"ph": "M", "name": "thread_name", "pid": _WORK, "tid": tid, "args": {"name": worker}}
    for index, (each, share) in enumerate(zip(profile.graph.activities, profile.graph.shares, strict=True)):
        args = {"critical_participation": share, "stage": each.stage, "task": each.task and each.task.name}
        args = {key: value for key, value in args.items() if value is not None}
        event = {"name": each.kind, "cat": "critical" if share else "other", "ts": each.start - profile.start}
        if each.to == each.worker:
            where = {"pid": _WORK, "tid": threads[each.worker]}
            yield {**event, **where, "ph": "X", "dur": each.end - each.start, "args": args}
        else:
            event |= {"pid": _MESSAGES, "tid": _MESSAGES, "id": hex(index + 1)}
            yield {**event, "ph": "b", "args": {**args, "from": each.worker, "to": each.to}}
            yield {**event, "ph": "e", "ts": each.end - profile.start}

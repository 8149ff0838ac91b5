"""From shares to sentences: what held the run up, and why."""

from __future__ import annotations

from collections import defaultdict
from math import sqrt
from statistics import median_low
from typing import TypeVar

import attrs
from msgspec.structs import astuple

from activedata.dataflow.profiling.activities import DRIVER, SPECULATION, Activity, Task, span

K = TypeVar("K")

_FINDINGS = 5
_LEAST = 0.02
"""The share below which only the first finding, and the first stage, are told."""
_OUTLIER = 2.0
"""How many times the median makes a task stand out."""
_DOMINANT = 0.4
"""How much of its stage's share a task must have to be blamed for it."""

Critical = list[tuple[Activity, float]]


@attrs.frozen
class Finding:
    """`cause` is `straggler`, `skew`, `failure`, or else the activity that takes most of the subject's share."""

    cause: str
    subject: str
    share: float
    text: str
    stage: str | None = None
    worker: str | None = None


def findings(critical: Critical) -> list[Finding]:
    """The stages, and the activities outside any stage, that have the largest shares. The largest is first."""
    groups: defaultdict[tuple[str | None, str], Critical] = defaultdict(list)
    for pair in critical:
        stage = pair[0].stage
        groups[stage, pair[0].kind if stage is None else ""].append(pair)
    totals = {key: sum(share for _, share in group) for key, group in groups.items()}
    ranked = sorted(totals, key=lambda key: -totals[key])[:_FINDINGS]
    # A shell that was left open dwarfs its jobs, which are still what the reader came for.
    first_stage = next((key for key in ranked if key[0] is not None), None)
    found = []
    for rank, key in enumerate(ranked):
        if rank == 0 or key == first_stage or totals[key] >= _LEAST:
            name, kind = key
            group, total = groups[key], totals[key]
            found.append(_outside(kind, group, total) if name is None else _within(name, group, total))
    return found


def _outside(kind: str, group: Critical, total: float) -> Finding:
    longest, _ = max(group, key=lambda pair: pair[1])
    subject = "the driver's own work" if kind == DRIVER else kind
    text = (
        f"{subject} is {_percent(total)} of the critical path; its longest stretch is "
        f"{span(longest.end - longest.start)} {longest.note or f'on {longest.worker}'}"
    )
    return Finding(kind, subject, total, text, worker=longest.worker)


def _within(stage: str, group: Critical, total: float) -> Finding:
    kinds: defaultdict[str, float] = defaultdict(float)
    tasks: defaultdict[Task, float] = defaultdict(float)
    for activity, share in group:
        kinds[activity.kind] += share
        if activity.task is not None:
            tasks[activity.task] += share
    cause, worker = _largest(kinds), None
    why = f"{kinds[cause] / total:.0%} of that is {cause}"
    if cause == SPECULATION:
        cause, why = "straggler", "most of that passed before a slow task was given a speculative attempt"
    elif (failed := sum(share for task, share in tasks.items() if task.failed)) >= _DOMINANT * total:
        cause, why = "failure", f"{failed / total:.0%} of that went on attempts that failed"
    elif tasks and tasks[task := _largest(tasks)] >= _DOMINANT * total and (verdict := _outlier(task)):
        (cause, why), worker = verdict, task.place
        if cause == "straggler" and (phase := _main_phase(task, group)) not in (None, "compute"):
            why += f", mostly in {phase}"
    subject = f"stage {stage}"
    return Finding(cause, subject, total, f"{subject} is {_percent(total)} of the critical path; {why}", stage, worker)


def _main_phase(task: Task, group: Critical) -> str | None:
    phases: defaultdict[str, float] = defaultdict(float)
    for activity, share in group:
        if activity.task is task:
            phases[activity.kind] += share
    return phase if phases[phase := _largest(phases)] > sum(phases.values()) / 2 else None


def _outlier(task: Task) -> tuple[str, str] | None:
    if not task.peers:
        return None
    duration, size, records = (median_low(column) for column in zip(*map(astuple, task.peers), strict=True))
    if (slower := task.size.duration / max(duration, 1)) < _OUTLIER:
        return None
    ran = f"one task on {task.place} ran {_times(slower)} the median ({task.name}, {span(task.size.duration)})"
    larger, usual, unit = max(
        (task.size.bytes / max(size, 1), size, "bytes"), (task.size.records / max(records, 1), records, "records")
    )
    # A little more input does not explain a great deal more time.
    if larger < max(_OUTLIER, sqrt(slower)):
        return "straggler", ran
    read = f"{_times(larger)} the median's {unit}" if usual else "data where most tasks read none"
    return "skew", f"{ran} and read {read}, so the data is skewed"


def _largest(shares: dict[K, float]) -> K:
    return max(shares, key=shares.__getitem__)


def _percent(share: float) -> str:
    return f"{share:.0%}" if share > 0.005 else "under 1%"


def _times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 5 else f"{ratio:.1f}×"

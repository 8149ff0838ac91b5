"""What a run of a pipeline came to."""

from __future__ import annotations

from pathlib import Path

import attrs

from activedata.handlers.rerun.plan import Step


@attrs.frozen
class TaskRun:
    """One task on one input, or on all that it gathers."""

    task: str
    output: str
    """From the root."""
    reason: str
    """Why it ran, or did not."""
    error: str | None = None
    traceback: str | None = attrs.field(default=None, repr=False)
    _root: str = attrs.field(default="", repr=False)
    _step: Step | None = attrs.field(default=None, repr=False, eq=False)

    @property
    def target(self) -> Path:
        return Path(self._root, self.output)

    @property
    def sources(self) -> list[Path]:
        return [Path(self._root, source) for source in (self._step.sources if self._step else ())]


@attrs.frozen
class Report:
    """In a dry run, `ran` and `withdrawn` are what would be, and `blocked` is what may have to run after that."""

    ran: list[TaskRun] = attrs.Factory(list)
    skipped: list[TaskRun] = attrs.Factory(list)
    """Up to date, or made meanwhile by another runner."""
    failed: list[TaskRun] = attrs.Factory(list)
    stale: list[TaskRun] = attrs.Factory(list)
    """An input changed while it ran, so what it made was thrown away."""
    blocked: list[TaskRun] = attrs.Factory(list)
    """It needs an output that is not fresh."""
    withdrawn: list[TaskRun] = attrs.Factory(list)
    notes: list[str] = attrs.Factory(list)
    """What was done with files that the pipeline did not write."""

    @property
    def ok(self) -> bool:
        """Whether every result is fresh."""
        return not (self.failed or self.stale or self.blocked)

    def __str__(self) -> str:
        counts = {
            name: len(getattr(self, name)) for name in ("ran", "skipped", "failed", "stale", "blocked", "withdrawn")
        }
        return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count or name == "ran")

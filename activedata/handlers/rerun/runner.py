"""One run of a pipeline: deciding each step when all that it needs is fresh, and taking those that must be taken.

What is decided is always decided from the files and the store as they are then. So a run that follows a crash, or goes
beside another, is like any other.
"""

from __future__ import annotations

import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

from activedata.adapters.files import content
from activedata.adapters.provenance.files import Sight
from activedata.errors import quote
from activedata.handlers.rerun.attempts import Attempt, Attempts
from activedata.handlers.rerun.model import FAILED, ORPHANED
from activedata.handlers.rerun.plan import Recipe, Step, Task
from activedata.handlers.rerun.presence import Presence
from activedata.handlers.rerun.report import Report, TaskRun
from activedata.handlers.rerun.results import Results
from activedata.handlers.rerun.workers import Outcome, Workers
from activedata.handlers.rerun.workspace import Workspace

Progress = Callable[[str, TaskRun, int, int], None]
"""Told of each task run that ends: its list in the report, the run, and how many are done of how many that were due."""

_POLL = 0.05


class Options(NamedTuple):
    jobs: int = 1
    progress: Progress | None = None
    retry: bool = True
    """Whether a task that failed is tried again though nothing has changed."""
    is_ready: Callable[[Sight], bool] | None = None
    """Whether a source is complete."""
    stopping: Callable[[], bool] = lambda: False


class Runner:
    def __init__(
        self,
        steps: Mapping[str, Step],
        recipes: Mapping[Task, Recipe],
        workspace: Workspace,
        results: Results,
        presence: Presence,
        options: Options,
    ) -> None:
        self.report = Report()
        self._steps, self._recipes, self._files, self._results = steps, recipes, workspace, results
        self._presence, self._options = presence, options
        self._attempts = Attempts(workspace, results, presence, self.report.notes)
        self._workers = Workers(lambda output, draft: self._attempts.make(steps[output], draft), options.jobs)
        self._needs: dict[str, set[str]] = {}
        """For each step that is not settled, the outputs that it still waits for."""
        self._dependants: defaultdict[str, list[str]] = defaultdict(list)
        self._ready: deque[str] = deque()
        self._elsewhere: dict[str, None] = {}
        self._early: dict[str, str] = {}
        """For each step that has an incomplete source, that source. It is asked again while there is nothing to do."""
        self._taken: dict[str, Attempt] = {}
        self._seen_running: set[str] = set()
        self._due = 0

    def rehearse(self, obsolete: list[str]) -> Report:
        """Says what a run would do."""
        self._survey()
        for output in obsolete:
            if (result := self._results.known[output]).place != ORPHANED:
                self.report.withdrawn.append(self._task_run(output, "nothing makes it any more", result.task))
        for output, needs in self._needs.items():
            step = self._steps[output]
            if reason := self._results.why(step, self._recipes[step.task]):
                self.report.ran.append(self._task_run(output, reason))
            else:
                self.report.blocked.append(self._task_run(output, f"if {_some(needs)} comes out different"))
        return self.report

    def run(self, obsolete: list[str]) -> Report:
        try:
            fresh = self._survey()
            self._results.outdate(map(self._steps.__getitem__, self._needs))
            self._results.confirm(fresh)
            self._files.look(obsolete)
            for output in obsolete:
                task = self._results.known[output].task
                if self._attempts.withdraw(output):
                    self.report.withdrawn.append(self._task_run(output, "nothing makes it any more", task))
            while self._taken or ((self._ready or self._elsewhere) and not self._options.stopping()):
                self._turn()
            for output, name in self._early.items():
                self._settle("blocked", self._task_run(output, f"{quote(name)} is still being written"))
        finally:
            self._workers.close()
            for attempt in self._taken.values():
                self._attempts.abandon(attempt)
            self._presence.leave()
            content.pass_tick()
        for output, needs in self._needs.items():
            reason = f"it needs {_some(needs)}" if needs else "the run was stopped"
            self.report.blocked.append(self._task_run(output, reason))
        return self.report

    def _survey(self) -> list[Step]:
        """Sorts the steps into those that are up to date, which it returns, and those that may not be."""
        steps, fresh = self._steps, []
        self._files.look(dict.fromkeys([*(name for step in steps.values() for name in step.inputs), *steps]))
        for output, step in steps.items():
            needs = {name for name in step.inputs if name in self._needs}
            if needs or self._results.why(step, self._recipes[step.task], name_inputs=False):
                self._needs[output] = needs
                for name in needs:
                    self._dependants[name].append(output)
                self._ready += [output] * (not needs)
            else:
                fresh.append(step)
                self.report.skipped.append(self._task_run(output, "it is up to date"))
        self._due = len(self._needs)
        return fresh

    def _turn(self) -> None:
        while self._ready and self._workers.room and not self._options.stopping():
            self._decide(self._ready.popleft())
        if self._taken:
            for outcome in self._workers.collect(_POLL if self._elsewhere else None):
                self._conclude(outcome)
        elif self._elsewhere and not self._ready:
            time.sleep(_POLL)
            self._elsewhere |= dict.fromkeys(self._early)
            self._early.clear()
        if not self._ready:
            self._ready += self._elsewhere
            self._elsewhere.clear()

    def _decide(self, output: str) -> None:
        step, results, files = self._steps[output], self._results, self._files
        results.refresh([output])
        if (runner := results.is_running(output)) and self._presence.is_alive(runner):
            self._elsewhere[output] = None
            self._seen_running.add(output)
            return
        files.look([*step.inputs, output])
        recipe, before = self._recipes[step.task], results.known.get(output)
        if (reason := results.why(step, recipe)) is None:
            results.confirm([step])
            self._settle("skipped", self._task_run(output, "it is up to date"))
        elif early := next((name for name in step.inputs if not self._is_ready(name)), None):
            self._early[output] = early
        elif before and before.place == FAILED and reason == "it failed last time" and not self._may_retry(output):
            self._settle("failed", self._task_run(output, reason, error=before.error))
        else:
            self._take(step, recipe, reason)

    def _may_retry(self, output: str) -> bool:
        return self._options.retry and output not in self._seen_running

    def _is_ready(self, name: str) -> bool:
        sight, is_ready = self._files.sights[name], self._options.is_ready
        return is_ready is None or name in self._steps or not isinstance(sight, Sight) or is_ready(sight)

    def _take(self, step: Step, recipe: Recipe, reason: str) -> None:
        if (attempt := self._attempts.begin(step, recipe, reason)) is None:
            self._elsewhere[step.output] = None
            return
        self._taken[step.output] = attempt
        if attempt.obstacle:
            self._conclude(Outcome(step.output, error=attempt.obstacle))
        else:
            self._workers.submit(step.output, self._files.draft(step.output, attempt.token))

    def _conclude(self, outcome: Outcome) -> None:
        verdict = self._attempts.conclude(self._taken[output := outcome.output], outcome)
        del self._taken[output]
        if verdict is None:
            self._elsewhere[output] = None
        else:
            traceback = verdict.error and outcome.traceback
            self._settle(verdict.kind, self._task_run(output, verdict.reason, error=verdict.error, traceback=traceback))

    def _settle(self, kind: str, run: TaskRun) -> None:
        getattr(self.report, kind).append(run)
        del self._needs[run.output]
        for output in self._dependants.pop(run.output, ()) if kind in ("ran", "skipped") else ():
            self._needs[output].discard(run.output)
            self._ready += [output] * (not self._needs[output])
        if self._options.progress:
            self._options.progress(kind, run, self._due - len(self._needs), self._due)

    def _task_run(
        self, output: str, reason: str, task: str = "", error: str | None = None, traceback: str | None = None
    ) -> TaskRun:
        step = self._steps.get(output)
        return TaskRun(step.task.name if step else task, output, reason, error, traceback, self._files.root, step)


def _some(outputs: set[str]) -> str:
    return quote(min(outputs)) + f" (or {len(outputs) - 1:,} more)" * (len(outputs) > 1)

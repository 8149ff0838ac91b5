"""One run of a pipeline: deciding each step when all that it needs is fresh, and taking those that must be taken.

What is decided is always decided from the files and the store as they are then. So a run that follows a crash, or goes
beside another, is like any other.
"""

from __future__ import annotations

import contextlib
import os
import secrets
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from activedata import ActiveDataError, InvalidInput
from activedata.adapters.files import content
from activedata.adapters.provenance.description import without_secrets
from activedata.adapters.provenance.files import Sight
from activedata.errors import quote
from activedata.handlers.rerun.model import FAILED, ORPHANED
from activedata.handlers.rerun.plan import Recipe, Step, Task
from activedata.handlers.rerun.presence import Presence
from activedata.handlers.rerun.report import Report, TaskRun
from activedata.handlers.rerun.results import Results
from activedata.handlers.rerun.workers import Outcome, TaskFailed, Workers
from activedata.handlers.rerun.workspace import Workspace
from activedata.net.text import storable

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


class _Taken(NamedTuple):
    version: int
    token: str
    reason: str
    inputs: list[Sight | InvalidInput]
    own: object
    """The checksum of the output that the pipeline put there before."""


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
        self._workers = Workers(self._work, options.jobs)
        self._needs: dict[str, set[str]] = {}
        """For each step that is not settled, the outputs that it still waits for."""
        self._dependants: defaultdict[str, list[str]] = defaultdict(list)
        self._ready: deque[str] = deque()
        self._elsewhere: dict[str, None] = {}
        self._taken: dict[str, _Taken] = {}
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
                self._withdraw(output)
            while self._taken or ((self._ready or self._elsewhere) and not self._options.stopping()):
                self._turn()
        finally:
            self._workers.close()
            for output, taken in self._taken.items():
                self._files.discard(output, taken.token)
                with contextlib.suppress(ActiveDataError):  # the next run finds that this one has left
                    self._results.move(output, "abandon", taken.version)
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
            self._settle("blocked", self._task_run(output, f"{quote(early)} is still being written"))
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
        output, results, files, token = step.output, self._results, self._files, secrets.token_hex(6)
        before = results.known.get(output)
        if before and before.draft and not before.made:
            files.discard(output, before.draft)
        self._presence.appear()
        if not results.start(step, recipe, self._presence.id, token, reason):
            self._elsewhere[output] = None
            return
        result, inputs = results.known[output], [files.sights[name] for name in step.inputs]
        self._taken[output] = _Taken(result.version, token, reason, inputs, result.checksum)
        if error := next((str(each) for each in inputs if isinstance(each, InvalidInput)), files.obstacle(output)):
            self._conclude(Outcome(output, error=error))
        else:
            self._workers.submit(output, files.draft(output, token))

    def _work(self, output: str, draft: str) -> str:
        """It may run in a forked process."""
        step = self._steps[output]
        os.makedirs(os.path.dirname(draft))
        (step.call or step.task.action)([Path(self._files.path(name)) for name in step.sources], Path(draft))
        if content.regular_status(draft) is None:
            raise TaskFailed("It returned without writing a file at its target.")
        content.sync(draft)
        return content.checksum(draft)

    def _conclude(self, outcome: Outcome) -> None:
        output, taken, files = outcome.output, self._taken[outcome.output], self._files
        inputs = zip(self._steps[output].inputs, taken.inputs, strict=True)
        moved = [name for name, was in inputs if isinstance(was, Sight) and was.stamp != files.stamp(name)]
        if moved:  # whether it failed or not, it may have read half of each content
            kind, kept = "stale", self._results.move(output, "abandon", taken.version)
            run = self._task_run(output, f"{quote(moved[0])} changed while it ran")
        elif outcome.error is not None or isinstance(placed := self._place(outcome, taken), str):
            error = storable(without_secrets(outcome.error or str(placed)), 2_000)
            trace = outcome.traceback and storable(without_secrets(outcome.traceback[-8_000:]), 8_000)
            kind, kept = "failed", self._results.move(output, "fail", taken.version, {"error": error, "trace": trace})
            run = self._task_run(output, taken.reason, error=error, traceback=outcome.traceback)
        else:
            kind, kept, run = "ran", placed, self._task_run(output, taken.reason)
        files.discard(output, self._taken.pop(output).token)
        if kept:
            self._settle(kind, run)
        else:
            self._presence.check()
            self._elsewhere[output] = None

    def _place(self, outcome: Outcome, taken: _Taken) -> bool | str:
        """Whether the result is still this runner's, or else what went wrong."""
        output, files, checksum = outcome.output, self._files, str(outcome.checksum)
        files.look([output])
        if obstacle := files.obstacle(output):
            return obstacle
        if not self._results.move(output, "stage", taken.version, {"staged": checksum}):
            return False
        try:
            aside = files.place(output, files.draft(output, taken.token), checksum, [taken.own])
        except OSError as error:
            return f"{quote(output)} cannot be written: {error.strerror}."
        if aside:
            self.report.notes.append(
                f"{quote(output)} was not as the pipeline wrote it, and is kept as {quote(aside)}."
            )
        if isinstance(sight := files.sights[output], InvalidInput):
            return str(sight)
        facts = {"checksum": checksum, "staged": None, "made": True}
        return self._results.move(output, "finish", taken.version, facts, produces=[sight.ref])

    def _settle(self, kind: str, run: TaskRun) -> None:
        getattr(self.report, kind).append(run)
        del self._needs[run.output]
        for output in self._dependants.pop(run.output, ()) if kind in ("ran", "skipped") else ():
            self._needs[output].discard(run.output)
            self._ready += [output] * (not self._needs[output])
        if self._options.progress:
            self._options.progress(kind, run, self._due - len(self._needs), self._due)

    def _withdraw(self, output: str) -> None:
        results, files = self._results, self._files
        result, runner = results.known[output], results.is_running(output)
        present = os.path.lexists(files.path(output))
        removable = present and files.is_own(output, (result.checksum, result.staged)) and not files.obstacle(output)
        if (runner and self._presence.is_alive(runner)) or (result.place == ORPHANED and present and not removable):
            return
        self._presence.appear()
        files.discard(output, result.draft)
        if not results.seize(output, self._presence.id):
            return
        try:
            if removable:
                files.remove(output)
        except OSError:
            removable = False
        if present and not removable:
            results.move(output, "orphan", result.version + 1)
            self.report.notes.append(
                f"Nothing makes {quote(output)} any more. It is altered or protected, so it is left, and ignored."
            )
        else:
            results.move(output, "withdraw", result.version + 1)
            self.report.withdrawn.append(self._task_run(output, "nothing makes it any more", result.task))

    def _task_run(
        self, output: str, reason: str, task: str = "", error: str | None = None, traceback: str | None = None
    ) -> TaskRun:
        step = self._steps.get(output)
        return TaskRun(step.task.name if step else task, output, reason, error, traceback, self._files.root, step)


def _some(outputs: set[str]) -> str:
    return quote(min(outputs)) + f" (or {len(outputs) - 1:,} more)" * (len(outputs) > 1)

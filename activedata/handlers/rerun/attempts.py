"""Changing one output: taking its result, making it, and putting it in place or taking it away.

The store is told before each change to a file, so that whatever a crash leaves is known to be the pipeline's.
"""

from __future__ import annotations

import contextlib
import os
import secrets
from pathlib import Path
from typing import NamedTuple

from activedata import ActiveDataError, InvalidInput
from activedata.adapters.files import content
from activedata.adapters.provenance.description import without_secrets
from activedata.adapters.provenance.files import Sight
from activedata.errors import quote
from activedata.handlers.rerun.model import ORPHANED
from activedata.handlers.rerun.plan import Recipe, Step
from activedata.handlers.rerun.presence import Presence
from activedata.handlers.rerun.results import Results
from activedata.handlers.rerun.workers import Outcome, TaskFailed
from activedata.handlers.rerun.workspace import Workspace
from activedata.net.text import storable


class Attempt(NamedTuple):
    step: Step
    version: int
    token: str
    reason: str
    inputs: dict[str, Sight]
    own: object
    """The checksum of the output that the pipeline put there before."""
    obstacle: str | None
    """Why it fails without running."""


class Verdict(NamedTuple):
    kind: str
    """Its list in the report."""
    reason: str
    error: str | None = None


class Attempts:
    """What is done with files that the pipeline did not write is added to `notes`."""

    def __init__(self, workspace: Workspace, results: Results, presence: Presence, notes: list[str]) -> None:
        self._files, self._results, self._presence, self._notes = workspace, results, presence, notes

    def begin(self, step: Step, recipe: Recipe, reason: str) -> Attempt | None:
        """None if another runner was first."""
        output, results, files, token = step.output, self._results, self._files, secrets.token_hex(6)
        if (before := results.known.get(output)) and before.draft and not before.made:
            files.discard(output, before.draft)
        self._presence.appear()
        if not results.start(step, recipe, self._presence.id, token, reason):
            return None
        result, sights = results.known[output], {name: files.sights[name] for name in step.inputs}
        inputs = {name: sight for name, sight in sights.items() if isinstance(sight, Sight)}
        obstacle = next((str(sight) for name, sight in sights.items() if name not in inputs), files.obstacle(output))
        return Attempt(step, result.version, token, reason, inputs, result.checksum, obstacle)

    def make(self, step: Step, draft: str) -> str:
        """Returns the draft's checksum. It may run in a forked process."""
        os.makedirs(os.path.dirname(draft))
        (step.call or step.task.action)([Path(self._files.path(name)) for name in step.sources], Path(draft))
        if content.regular_status(draft) is None:
            raise TaskFailed("It returned without writing a file at its target.")
        content.sync(draft)
        return content.checksum(draft)

    def conclude(self, attempt: Attempt, outcome: Outcome) -> Verdict | None:
        """None if another runner has taken the result over."""
        output, error = outcome.output, outcome.error
        if name := self._give_back(attempt):
            error = f"It moved its input {quote(name)} to its target. That has been put back: have it copy the file."
        elif moved := [name for name, was in attempt.inputs.items() if was.stamp != self._files.stamp(name)]:
            # Whether it failed or not, it may have read half of each content.
            kept = self._results.move(output, "abandon", attempt.version)
            return self._end(attempt, Verdict("stale", f"{quote(moved[0])} changed while it ran"), kept)
        if error is None:
            if not isinstance(placed := self._place(attempt, str(outcome.checksum)), str):
                return self._end(attempt, Verdict("ran", attempt.reason), placed)
            error = placed
        error = storable(without_secrets(error), 2_000)
        trace = outcome.traceback and storable(without_secrets(outcome.traceback[-8_000:]), 8_000)
        kept = self._results.move(output, "fail", attempt.version, {"error": error, "trace": trace})
        return self._end(attempt, Verdict("failed", attempt.reason, error), kept)

    def abandon(self, attempt: Attempt) -> None:
        self._give_back(attempt)
        self._files.discard(attempt.step.output, attempt.token)
        with contextlib.suppress(ActiveDataError):  # the next run finds that this one has left
            self._results.move(attempt.step.output, "abandon", attempt.version)

    def withdraw(self, output: str) -> bool:
        """Whether the result has ended."""
        results, files = self._results, self._files
        result, runner = results.known[output], results.is_running(output)
        present = os.path.lexists(files.path(output))
        removable = present and files.is_own(output, (result.checksum, result.staged)) and not files.obstacle(output)
        if (runner and self._presence.is_alive(runner)) or (result.place == ORPHANED and present and not removable):
            return False
        self._presence.appear()
        if not results.seize(output, self._presence.id):
            return False
        files.discard(output, result.draft)
        try:
            if removable:
                files.remove(output)
        except OSError:
            removable = False
        if stays := present and not removable:
            self._notes.append(
                f"Nothing makes {quote(output)} any more. It is altered or protected, so it is left, and ignored."
            )
        results.move(output, "orphan" if stays else "withdraw", result.version + 1)
        return not stays

    def _give_back(self, attempt: Attempt) -> str | None:
        """Returns the input that the task renamed to its target, if any. Discarding that would lose the only copy."""
        files = self._files
        if status := content.regular_status(draft := files.draft(attempt.step.output, attempt.token)):
            found = content.Stamp.of(status)[:3]  # a rename changes only the last of a stamp
            for name, was in attempt.inputs.items():
                if was.stamp and was.stamp[:3] == found and not os.path.lexists(files.path(name)):
                    os.rename(draft, files.path(name))
                    return name
        return None

    def _place(self, attempt: Attempt, checksum: str) -> bool | str:
        """Whether the result is still this runner's, or else what went wrong."""
        output, files = attempt.step.output, self._files
        files.look([output])
        if obstacle := files.obstacle(output):
            return obstacle
        if not self._results.move(output, "stage", attempt.version, {"staged": checksum}):
            return False
        try:
            aside = files.place(output, files.draft(output, attempt.token), checksum, [attempt.own])
        except OSError as error:
            return f"{quote(output)} cannot be written: {error.strerror}."
        if aside:
            self._notes.append(f"{quote(output)} was not as the pipeline wrote it, and is kept as {quote(aside)}.")
        if isinstance(sight := files.sights[output], InvalidInput):
            return str(sight)
        facts = {"checksum": checksum, "staged": None, "made": True}
        return self._results.move(output, "finish", attempt.version, facts, produces=[sight.ref])

    def _end(self, attempt: Attempt, verdict: Verdict, kept: bool) -> Verdict | None:
        self._files.discard(attempt.step.output, attempt.token)
        if not kept:
            self._presence.check()
        return verdict if kept else None

"""From tasks and the files on the disk to the steps that there are to take, in an order that works."""

from __future__ import annotations

import contextlib
import graphlib
import os
import posixpath
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import attrs

from activedata import InvalidInput
from activedata.errors import quote
from activedata.handlers.rerun.patterns import OWN, Output, Pattern


class Recipe(NamedTuple):
    """What a task does, as far as that decides its results."""

    code: str
    params: str
    """A digest, or nothing."""
    facts: dict[str, object]
    """For people to read."""


class Action(Protocol):
    def __call__(self, sources: list[Path], target: Path) -> object: ...

    def prepared(self) -> contextlib.AbstractContextManager[Recipe]:
        """Lasts for one run of the pipeline."""


@attrs.frozen(eq=False)
class Task:
    name: str
    inputs: tuple[Pattern, ...]
    gathers: bool
    output: Output
    uses: tuple[Pattern, ...]
    action: Action


@attrs.define(eq=False)
class Step:
    """One task on one input, or on all that it gathers."""

    task: Task
    output: str
    sources: list[str]
    used: Sequence[str] = ()
    content: str | None = None
    """If it reads only a stretch of its source: the checksum of that."""
    call: Callable[[list[Path], Path], object] | None = None
    """In place of the task's action."""

    @property
    def inputs(self) -> list[str]:
        return [*self.sources, *self.used]


def plan(tasks: Sequence[Task], root: str, made: Collection[str], given: Sequence[Step] = ()) -> dict[str, Step]:
    """The steps by their outputs, each after those that it needs. Files that were `made` earlier are no sources.

    Raises `InvalidInput` for a cycle, two steps with one output, or an output outside the root.
    """
    for number, task in enumerate(tasks):  # a cycle is a mistake even while there are no files to go round it
        if not task.gathers:
            _Planner(tasks).steps([task.inputs[0].example(f"example{number}")], [], probing=True)
    patterns = {pattern.text: pattern for task in tasks for pattern in (*task.inputs, *task.uses)}
    found = {path for pattern in patterns.values() for path in pattern.files() if path not in made}
    steps = _Planner(tasks).steps(sorted(found), given, probing=False)
    _check_places(steps, root)
    return steps


def sources(patterns: Sequence[Pattern], made: Collection[str]) -> list[str]:
    return _matching(patterns, {path for pattern in patterns for path in pattern.files() if path not in made})


class _Planner:
    def __init__(self, tasks: Sequence[Task]) -> None:
        self._tasks = tasks
        self._steps: dict[str, Step] = {}

    def steps(self, found: list[str], given: Sequence[Step], probing: bool) -> dict[str, Step]:
        gathering = [Step(task, task.output.name({}), []) for task in self._tasks if task.gathers]
        for step in (*given, *gathering):
            self._add(step, probing)
        files = dict.fromkeys([*found, *self._steps])
        fringe: list[tuple[str, tuple[Task, ...]]] = [(path, ()) for path in files]
        for path, before in fringe:  # the list grows as it is read
            for task in self._tasks:
                if not task.gathers and (pattern := next((p for p in task.inputs if p.matches(path)), None)):
                    if task in before:
                        raise _cycle([each.name for each in (*before[before.index(task) :], task)], path)
                    self._add(step := Step(task, task.output.name(pattern.fields(path)), [path]), probing)
                    if step.output not in files:
                        files[step.output] = None
                        fringe.append((step.output, (*before, task)))
        for step in gathering:
            step.sources = _matching(step.task.inputs, files)
        used = {task: _matching(task.uses, files) for task in self._tasks}
        for step in self._steps.values():
            step.used = used.get(step.task, step.used)
        return self._ordered()

    def _add(self, step: Step, probing: bool) -> None:
        if (other := self._steps.setdefault(step.output, step)) is step or probing:
            return
        if other.task is not step.task:
            raise InvalidInput(
                f"The tasks {other.task.name} and {step.task.name} would both write {quote(step.output)}."
            )
        raise InvalidInput(
            f"The task {step.task.name} would write {quote(step.output)} for both {quote(other.sources[0])} and "
            f"{quote(step.sources[0])}. Tell them apart in its output, with {{stem}}, {{name}} or {{parent}}."
        )

    def _ordered(self) -> dict[str, Step]:
        steps = self._steps
        needs = {output: [path for path in step.inputs if path in steps] for output, step in steps.items()}
        try:
            return {output: steps[output] for output in graphlib.TopologicalSorter(needs).static_order()}
        except graphlib.CycleError as error:
            raise _cycle([steps[output].task.name for output in error.args[1]], error.args[1][0]) from None


def _matching(patterns: Sequence[Pattern], files: Collection[str]) -> list[str]:
    """A plain name is an input even if there is no such file, so that its task fails and says so."""
    found = {path for pattern in patterns for path in files if pattern.matches(path)}
    return sorted(found.union(pattern.example("") for pattern in patterns if pattern.is_literal))


def _cycle(names: list[str], path: str) -> InvalidInput:
    return InvalidInput(
        f"There is a cycle, {' -> '.join(names)}: the output {quote(path)} would be an input on the way to itself."
    )


def _check_places(steps: dict[str, Step], root: str) -> None:
    folders = {posixpath.dirname(output): step for output, step in steps.items()}
    real: dict[str, str] = {}
    for folder, step in folders.items():
        real[folder] = os.path.realpath(os.path.join(root, folder))
        if not Path(real[folder]).is_relative_to(root):
            raise InvalidInput(f"The output {quote(step.output)} is outside the root: a link leads to {real[folder]}.")
        if taken := next((each for each in _upwards(folder) if each in steps), None):
            raise InvalidInput(f"{quote(taken)} would be an output, and also the folder of {quote(step.output)}.")
    places: dict[tuple[str, str], Step] = {}
    for output, step in steps.items():
        folder, name = posixpath.split(output)
        if (other := places.setdefault((real[folder], name), step)) is not step:
            raise InvalidInput(f"The outputs {quote(other.output)} and {quote(output)} are one file, through a link.")
        if OWN in output and step.call is None:
            raise InvalidInput(f"The output {quote(output)} has a name that is kept for the pipeline's own files.")


def _upwards(folder: str) -> Iterator[str]:
    while folder:
        yield folder
        folder = posixpath.dirname(folder)

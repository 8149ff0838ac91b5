"""Runs the tasks that are due.

A run is two commits. The first names it as its task's one running run, and pins the positions that it reads. The
second, if it still is that run, adds its output blocks and moves its cursors. Whoever starts the task again in
between, because the runner died, aborts it.
"""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
from msgspec.structs import replace

from activedata import Batch, InvalidInput
from activedata.handlers.rerun.channels import tables
from activedata.handlers.rerun.channels.channel import Blocks, Draft, View, tidy
from activedata.handlers.rerun.channels.ledger import State
from activedata.handlers.rerun.channels.model import RUN, TASK
from activedata.handlers.rerun.channels.storage import Storage
from activedata.handlers.rerun.channels.tables import Table
from activedata.handlers.rerun.channels.task import Port, Task, upstream
from activedata.net.text import storable

log = logging.getLogger("activedata")
_CROWD = 32
"""A task that had to open more blocks than this for a snapshot compacts the channel, for the next one's sake."""
_ERROR_LENGTH = 2_000


@attrs.frozen
class Report:
    """What became of the tasks that were due, by name and in order."""

    ran: list[str] = attrs.Factory(list)
    failed: dict[str, Exception] = attrs.Factory(dict)
    blocked: list[str] = attrs.Factory(list)
    """Those that depend on a failed task, whether or not they were due."""


@attrs.frozen
class Run:
    id: str
    task: Task
    views: list[View]
    starts_over: bool
    started: float
    followed: dict[str, int]


@attrs.frozen
class Runner:
    storage: Storage
    channels: Mapping[str, Blocks]

    def run_due(self, tasks: Mapping[str, Task], retry: float = 0) -> Report:
        """One pass is enough, as each task comes after all that can trigger it.

        A task that failed less than `retry` seconds ago is left alone, and still blocks its dependants.
        """
        report, stuck, crowded = Report(), set[str](), list[Blocks]()
        for name, earlier in upstream(tasks).items():
            if earlier & stuck:
                report.blocked.append(name)
                stuck.add(name)
                continue
            with self.storage.folder.turn(f"task.{name}"):
                state, now = self.storage.ledger.read(), self.storage.ledger.now()
                if not self._is_due(tasks[name], state, now):
                    continue
                if (retry and now < state.tasks[name].failed + retry) or not self._attempt(
                    tasks[name], report, crowded
                ):
                    stuck.add(name)
        tidy(self.storage, crowded)
        return report

    def _is_due(self, task: Task, state: State, now: float) -> bool:
        known = state.tasks.get(task.name)
        if known is None or known.declaration != task.first_state().declaration:
            raise InvalidInput(
                f'Another process has retired or redeclared task "{task.name}". Restart this one with the same code.'
            )
        return task.is_due(state, now)

    def _attempt(self, task: Task, report: Report, crowded: list[Blocks]) -> bool:
        """False if the task failed."""
        with contextlib.ExitStack() as reading:
            reading.enter_context(self.storage.folder.in_use())
            if (run := self.storage.change(functools.partial(self._start, task))) is None:
                return True
            try:
                arguments = task.load(run.views)
                reading.close()
                committed = self._finish(run, _outputs(task, task.function(*arguments)))
            except Exception as error:
                log.exception("Run %s failed.", run.id)
                self.storage.change(functools.partial(self._fail, run, error))
                report.failed[task.name] = error
                return False
        if committed:
            report.ran.append(task.name)
            crowded += [self.channels[name] for name in task.outputs if self.channels[name].eager]
            reads = zip(task.reads, run.views, strict=True)
            crowded += [view.blocks for port, view in reads if port.mode != "NEW" and len(view.slots) > _CROWD]
        return True

    def _start(self, task: Task, state: State, batch: Batch) -> Run | None:
        ledger = self.storage.ledger
        if not self._is_due(task, state, now := ledger.now()):
            return None
        own, id = state.tasks[task.name], ledger.id(task.name, state.version)
        over = own.starts_over(state.channels)
        views = [self._view(port, task, state, over) for port in task.reads]
        abort(own.running, batch)
        batch.create(
            RUN.name,
            id,
            facts={"task": task.name, "from_nothing": over},
            part_of=[(TASK.name, ledger.id(task.name))],
            derived_from=[ref for view in views for ref in ledger.sources(view.blocks.name, view.slots, len(views))],
        )
        heads = {view.blocks.name: view.state.head for view in views}
        state.tasks[task.name] = replace(own, running=id, reading=heads)
        return Run(id, task, views, over, now, task.followed(state))

    def _view(self, port: Port, task: Task, state: State, over: bool) -> View:
        blocks, channel = self.channels[port.channel], state.channels[port.channel]
        if over and (port.mode == "OLD" or port.channel in task.outputs):
            return View(blocks, channel, [])
        if over or port.mode == "ALL":
            return blocks.all(state)
        cursor = state.tasks[task.name].cursors[port.channel]
        slots = channel.snapshot(cursor) if port.mode == "OLD" else channel.deltas(cursor, channel.head)
        return View(blocks, channel, slots)

    def _finish(self, run: Run, outputs: Sequence[Table]) -> bool:
        """False if another run has taken this one's place. Its files then stay pending, and so are collected."""
        drafts: dict[str, Draft] = {}
        with self.storage.folder.in_use():
            state = self.storage.ledger.read()
            for port, table in zip(run.task.writes, outputs, strict=True):
                is_base = port.mode == "ALL" or (run.starts_over and state.channels[port.channel].head > 0)
                if draft := self.channels[port.channel].draft(table, state, is_base=is_base):
                    drafts[port.channel] = draft
            if committed := self.storage.change(functools.partial(self._complete, run, drafts)):
                for channel, draft in drafts.items():
                    self.storage.folder.settle(channel, draft.file)
        return committed

    def _complete(self, run: Run, drafts: Mapping[str, Draft], state: State, batch: Batch) -> bool:
        own = state.tasks.get(run.task.name)
        if own is None or own.running != run.id:
            return False
        made = [self.channels[name].add(draft, state, batch, derived=True) for name, draft in drafts.items()]
        batch.publish(f"{RUN.name}.complete", run.id, produces=made)
        state.tasks[run.task.name] = replace(
            own,
            cursors=own.reading,
            followed=run.followed,
            completed=state.version,
            started=run.started,
            failed=0,
            running="",
            reading={},
        )
        return True

    def _fail(self, run: Run, error: Exception, state: State, batch: Batch) -> None:
        own = state.tasks.get(run.task.name)
        if own is not None and own.running == run.id:
            message = storable(f"{type(error).__name__}: {error}", _ERROR_LENGTH)
            batch.publish(f"{RUN.name}.fail", run.id, facts={"error": message})
            state.tasks[run.task.name] = replace(own, failed=self.storage.ledger.now(), running="", reading={})


def abort(run: str, batch: Batch) -> None:
    """Ends a task's running run, if it has one."""
    if run:
        batch.publish(f"{RUN.name}.abort", run)


def _outputs(task: Task, result: Any) -> list[Table]:
    """One table for each channel that the task writes."""
    if not task.writes:
        if result is not None:
            raise InvalidInput(f'Task "{task.name}" returned something, and has no channel to write it to.')
        return []
    results = (result,) if len(task.writes) == 1 else result
    if not isinstance(results, tuple | list) or len(results) != len(task.writes):
        raise InvalidInput(f'Task "{task.name}" must return a tuple, with records for each of {list(task.writes)}.')
    return [tables.as_table(records, name) for records, name in zip(results, task.outputs, strict=True)]

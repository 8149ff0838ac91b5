"""What a user declares and runs."""

from __future__ import annotations

import contextvars
import inspect
import logging
import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from activedata import Batch, Client, Event, InvalidInput, InvalidStore, OutcomeUnknown, TimedOut, Unavailable
from activedata.errors import quote
from activedata.handlers.rerun.channels import tables
from activedata.handlers.rerun.channels.channel import Blocks, Channel, View
from activedata.handlers.rerun.channels.join import Join
from activedata.handlers.rerun.channels.ledger import State
from activedata.handlers.rerun.channels.model import BLOCK, RUN
from activedata.handlers.rerun.channels.runner import Report, Runner, abort
from activedata.handlers.rerun.channels.storage import Storage
from activedata.handlers.rerun.channels.tables import Merge, Schema
from activedata.handlers.rerun.channels.task import ALL, NEW, OLD, Port, Task, name_of, upstream
from activedata.net.text import check_name, check_text
from activedata.net.times import Duration, seconds

log = logging.getLogger("activedata")
F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
Some: TypeAlias = T | Sequence[T]
"""One, or a list."""
Named = str | Callable[..., Any]


class Workflow:
    """Channels of records, and the tasks that keep some of them up to date from others.

    Blocks are files under `root`/`name`, and all else is in the store. Any number of processes may declare the same
    workflow. One that only reads or writes channels need not declare the tasks.
    """

    def __init__(self, ad: Client, name: str, *, root: str | os.PathLike[str]) -> None:
        tables.arrow()
        self.name = check_name(name, "A workflow's name")
        self._ad = ad
        self._storage = Storage(ad, self.name, Path(root).absolute())
        self._channels: dict[str, Blocks] = {}
        self._tasks: dict[str, Task] = {}
        self._runner = Runner(self._storage, self._channels)

    def channel(
        self,
        name: str,
        *,
        key: Some[str] = (),
        merge: Merge | None = None,
        eager: bool = False,
        schema: Schema | None = None,
    ) -> Channel:
        """Declares a channel. Its blocks merge by appending, unless it has a `key` or a `merge`.

        With `key`, the last record for each value of those fields wins. `merge` takes records, oldest first, and
        returns what they amount to. It is applied in stages, so merging some of them first must not change its result.
        An `eager` channel merges after each write, and any other when it is read. An Arrow `schema` fixes the fields.
        """
        fields = tuple(check_text(field, "A key's field") for field in _listed(key))
        if merge is not None and (fields or not callable(merge)):
            raise InvalidInput(f"Channel {quote(name)} takes a key or a merge function, and not both.")
        if schema is not None and not (isinstance(schema, tables.arrow().Schema) and set(fields) <= set(schema.names)):
            raise InvalidInput(f"The schema of channel {quote(name)} must be a pyarrow.Schema, with any key in it.")
        blocks = Blocks(self._storage, check_name(name, "A channel's name"), fields, merge, eager, schema)
        self._storage.change(blocks.declare)
        self._channels[name] = blocks
        return Channel(blocks)

    def task(
        self,
        *,
        reads: Some[Port] = (),
        writes: Some[Port] = (),
        on: Some[Channel | str] | None = None,
        every: Duration | None = None,
        after: Some[Named] = (),
        arrow: bool = False,
        name: str | None = None,
        version: str | int = "",
    ) -> Callable[[F], F]:
        """A decorator that declares a task, and leaves the function as it is.

        The function gets one list of dicts, or with `arrow` one table, for each of `reads`. It returns or yields
        records, or returns a tuple of lists for several `writes`. It runs when a block arrives `on` a channel,
        `every` so often, or `after` a run of another task. Given none of these, its triggers are the channels
        that it reads as NEW or, without any, all that it reads and does not write.
        A change of `version`, `reads` or `writes` makes it forget its cursors.
        """
        inputs, outputs = self._ports(reads, "reads"), self._ports(writes, "writes")

        def load(views: Sequence[View]) -> list[Any]:
            return [view.table() if arrow else view.table().to_pylist() for view in views]

        def declare(function: F) -> F:
            title = _title(function if name is None else name)
            try:
                inspect.signature(function).bind(*inputs)
            except TypeError:
                raise InvalidInput(f'Task "{title}" must take one argument for each of {list(inputs)}.') from None
            triggers = self._triggers(inputs, outputs, on, every, after)
            self._declare(
                Task(
                    name=title,
                    reads=inputs,
                    writes=outputs,
                    load=load,
                    function=function,
                    version=str(version),
                    **triggers,
                )
            )
            return function

        return declare

    def join(
        self,
        left: Channel | str,
        right: Channel | str,
        *,
        by: Some[str],
        into: Channel | str,
        suffix: str = "",
        name: str | None = None,
        every: Duration | None = None,
        after: Some[Named] = (),
    ) -> None:
        """Declares a task, by default named like `into`, that keeps the inner join of two channels there.

        The right side's other fields get `suffix`, which is needed if the left side has any of the same names.
        Both sides must merge by appending, because a delta cannot take back the pairs that an updated record was in.
        """
        reads = self._ports([NEW(left), ALL(right), OLD(left), NEW(right)], "reads")
        writes = self._ports(NEW(into), "writes")
        for port in reads:
            if self._channels[port.channel].merge_kind != "append":
                raise InvalidInput(
                    f'Channel "{port.channel}" updates its records, and an incremental join cannot take back the pairs '
                    "that they were in. Join it in a task that reads ALL of both sides and writes ALL."
                )
        if not (fields := tuple(dict.fromkeys(check_text(field, "A field to join by") for field in _listed(by)))):
            raise InvalidInput("A join needs at least one field in `by`.")
        join = Join(fields, suffix)
        self._declare(
            Task(
                name=_title(name_of(into) if name is None else name),
                reads=reads,
                writes=writes,
                load=join.load,
                function=join,
                version=repr((fields, suffix)),
                probes=True,
                **self._triggers(reads, writes, None, every, after),
            )
        )

    def retire(self, task: Named) -> None:
        """Forgets a task, declared here or not, so that its cursors hold no blocks. What it wrote stays."""
        name = _title(task)

        def forget(state: State, batch: Batch) -> None:
            if name not in state.tasks:
                raise InvalidInput(f'Workflow "{self.name}" has no task "{name}". It has: {_names(state.tasks)}.')
            abort(state.tasks.pop(name).running, batch)

        if followers := [each.name for each in self._tasks.values() if name in each.after]:
            raise InvalidInput(f'Task "{followers[0]}" runs after "{name}". Retire or change that one first.')
        self._storage.change(forget)
        self._tasks.pop(name, None)

    def undeclared(self) -> list[str]:
        """The tasks that the store knows and this object does not. Until they are retired, they hold blocks."""
        return [name for name in self._storage.ledger.read().tasks if name not in self._tasks]

    def run(self) -> Report:
        """Runs tasks until all that had arrived is dealt with, and collects. A failure is reported, not raised."""
        return self._run(retry=0)

    def attach(self, *, retry: Duration = "1m") -> None:
        """Subscribes, so that tasks run as blocks arrive whenever the client runs its handlers.

        A task that failed is left alone for `retry`.
        """
        pause, served = seconds(retry, "retry"), 0

        @self._ad.on(
            [f"{BLOCK.name}.create", f"{RUN.name}.complete"],
            name=f"workflow-{self.name}",
            where=f'id.startswith("{self.name}/") and "merged" not in tags',
            since=0,
        )
        def react(event: Event) -> None:
            nonlocal served
            if event.seq > served:  # a pass deals with all that came before it
                latest = self._ad.status().seq
                self._run(pause)
                served = latest

    def serve(self, *, until: threading.Event | None = None, retry: Duration = "1m", tick: Duration = 1) -> None:
        """Attaches and runs the client's handlers until Ctrl-C or `until`. Each `tick`, it runs what time made due."""
        stop, pause, period = until or threading.Event(), seconds(retry, "retry"), seconds(tick, "tick")
        self.attach(retry=retry)
        self._ad.start()
        try:
            while not stop.is_set():
                try:
                    self._run(pause)
                except InvalidStore:
                    raise
                except (Unavailable, OutcomeUnknown) as error:
                    log.warning('Workflow "%s" waits for its store: %s', self.name, error)
                stop.wait(period)
        finally:
            self._ad.stop()

    def collect(self, *, timeout: Duration = 10) -> int:
        """Removes the blocks that no read can need and those that killed writers left. Returns how many.

        Raises `TimedOut` if files are being read or written for all of `timeout`.
        """
        if (count := self._storage.collect(seconds(timeout, "timeout"))) is None:
            raise TimedOut(f'The files of workflow "{self.name}" are in use, so none was collected. Try again later.')
        return count

    def _run(self, retry: float) -> Report:
        tasks = dict(self._tasks)
        for task in tasks.values():
            if unknown := [name for name in task.after if name not in tasks]:
                raise InvalidInput(f'Task "{task.name}" runs after "{unknown[0]}", which is not declared.')
        # One pass serves many events, so what tasks publish must not be keyed by the one that is being handled.
        return contextvars.Context().run(self._runner.run_due, tasks, retry)

    def _ports(self, given: Some[Port], what: str) -> tuple[Port, ...]:
        ports = _listed(given)
        for port in ports:
            if not isinstance(port, Port):
                raise InvalidInput(f"{what} takes ALL(channel) or NEW(channel), not {quote(port)}.")
            if port.channel not in self._channels:
                raise InvalidInput(
                    f'Workflow "{self.name}" has no channel {quote(port.channel)}. It has: {_names(self._channels)}.'
                )
        return ports

    def _triggers(
        self,
        reads: Sequence[Port],
        writes: Sequence[Port],
        on: Some[Channel | str] | None,
        every: Duration | None,
        after: Some[Named],
    ) -> dict[str, Any]:
        if on is None and every is None and not after:
            outputs = {port.channel for port in writes}
            on = [port.channel for port in reads if port.mode == "NEW"]
            on = on or [port.channel for port in reads if port.channel not in outputs]
        return {
            "on": tuple(map(name_of, _listed(on or ()))),
            "every": None if every is None else seconds(every, "every"),
            "after": tuple(map(_title, _listed(after))),
        }

    def _declare(self, task: Task) -> None:
        task.check()
        known = self._tasks.get(task.name)
        if known is not None and _origin(known.function) != _origin(task.function):
            raise InvalidInput(f'Two functions are declared as task "{task.name}". Give one another `name`.')
        upstream(self._tasks | {task.name: task})

        def record(state: State, batch: Batch) -> None:
            for name in task.outputs:
                if (writer := state.writer(name)) not in (None, task.name):
                    raise InvalidInput(
                        f'Tasks "{writer}" and "{task.name}" both write channel "{name}", and either would erase the '
                        f'other\'s work by starting over. Give each its own channel, or retire "{writer}".'
                    )
                if writer is None and state.channels[name].head and not state.channels[name].derived:
                    raise InvalidInput(
                        f'Channel "{name}" has records that no task made, which task "{task.name}" would replace. '
                        "Have it write to another channel."
                    )
            old, new = state.tasks.get(task.name), task.first_state()
            if old is None or old.declaration != new.declaration:
                abort(old.running if old else "", batch)
                state.tasks[task.name] = new

        self._storage.change(record)
        self._tasks[task.name] = task


def _listed(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, list | tuple) else (given,)


def _title(task: Named) -> str:
    return check_name(getattr(task, "__name__", task), "A task's name")


def _origin(function: Callable[..., Any]) -> object:
    """The same for a function and its redefinition, as when a notebook's cell is run again."""
    return getattr(function, "__module__", None), getattr(function, "__qualname__", type(function))


def _names(named: dict[str, Any]) -> str:
    return ", ".join(named) or "none"

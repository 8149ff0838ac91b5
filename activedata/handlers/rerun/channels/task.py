"""What a task declares, and the order that follows from all the declarations. Pure."""

from __future__ import annotations

import graphlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from activedata import InvalidInput
from activedata.errors import quote
from activedata.handlers.rerun.channels.channel import Channel, View
from activedata.handlers.rerun.channels.ledger import State
from activedata.handlers.rerun.channels.state import TaskState


@attrs.frozen(repr=False)
class Port:
    """One way to read or write one channel."""

    mode: str
    channel: str

    def __repr__(self) -> str:
        return f"{self.mode}({self.channel})"


def name_of(channel: Channel | str) -> str:
    if not isinstance(channel, Channel | str):
        raise InvalidInput(f"Give a channel or its name, not {quote(channel)}.")
    return channel if isinstance(channel, str) else channel.name


def ALL(channel: Channel | str) -> Port:
    """Reads a channel's whole content, or writes a base that replaces it."""
    return Port("ALL", name_of(channel))


def NEW(channel: Channel | str) -> Port:
    """Reads the merge of the deltas that came after the task's last run, or writes a delta."""
    return Port("NEW", name_of(channel))


def OLD(channel: Channel | str) -> Port:
    """Reads a channel's content as it was at the task's last run."""
    return Port("OLD", name_of(channel))


@attrs.frozen(kw_only=True)
class Task:
    name: str
    reads: tuple[Port, ...]
    writes: tuple[Port, ...]
    load: Callable[[Sequence[View]], Sequence[Any]]
    """Makes the function's arguments, so that it runs with no hold on any file."""
    function: Callable[..., Any]
    on: tuple[str, ...]
    every: float | None
    after: tuple[str, ...]
    version: str = ""
    probes: bool = False

    @property
    def outputs(self) -> list[str]:
        return [port.channel for port in self.writes]

    def first_state(self) -> TaskState:
        reads, writes = (tuple((port.mode, port.channel) for port in ports) for ports in (self.reads, self.writes))
        return TaskState(reads, writes, self.version, self.probes)

    def check(self) -> None:
        """Raises `InvalidInput` for what is wrong whatever the other tasks are."""
        inputs, outputs = {port.channel for port in self.reads}, self.outputs
        fault = None
        if any(port.mode == "OLD" for port in self.writes):
            fault = "cannot write OLD. Write NEW for a delta, or ALL for a base"
        elif len(set(outputs)) < len(outputs):
            fault = "writes one channel twice"
        elif own := [port for port in self.reads if port.channel in outputs and port.mode != "ALL"]:
            fault = f"reads {own[0]}, which it writes. A task may read only ALL of its own output"
        elif stray := [name for name in self.on if name not in inputs]:
            fault = f'is triggered by "{stray[0]}", which it does not read'
        elif not (self.on or self.after or self.every):
            fault = "would never run. Give it a channel to read, or `every` or `after`"
        if fault:
            raise InvalidInput(f'Task "{self.name}" {fault}.')

    def is_due(self, state: State, now: float) -> bool:
        own = state.tasks[self.name]
        return (
            any(state.channels[name].head > own.cursors.get(name, 0) for name in self.on)
            or any(last > own.followed.get(name, 0) for name, last in self.followed(state).items())
            or (self.every is not None and (not own.completed or now >= own.started + self.every))
        )

    def followed(self, state: State) -> dict[str, int]:
        return {name: state.tasks[name].completed for name in self.after if name in state.tasks}


def upstream(tasks: Mapping[str, Task]) -> dict[str, set[str]]:
    """The tasks that each one depends on, in an order to run them in. Raises `InvalidInput` for a cycle.

    Triggers and incremental reads must form none: either would go round for ever. A read of ALL that triggers
    nothing may close a loop, and then sees what the last round left.
    """
    writers = {channel: task.name for task in tasks.values() for channel in task.outputs}
    graph = {}
    for name, task in tasks.items():
        driving = [*task.on, *(port.channel for port in task.reads if port.mode != "ALL")]
        graph[name] = {writers[each] for each in driving if each in writers} | (tasks.keys() & task.after)
    if cycle := _cycle(graph):
        raise InvalidInput(
            f"These tasks would feed each other without end: {' -> '.join(cycle)}. "
            "To break the cycle, read one of its channels as ALL and leave it out of `on`."
        )
    for name, task in tasks.items():
        for port in task.reads:
            if port.channel in writers and not _cycle(graph | {name: (wider := graph[name] | {writers[port.channel]})}):
                graph[name] = wider
    ordered = graphlib.TopologicalSorter({name: sorted(earlier) for name, earlier in graph.items()})
    return {name: graph[name] for name in ordered.static_order()}


def _cycle(graph: Mapping[str, set[str]]) -> list[str]:
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return list(error.args[1])
    return []

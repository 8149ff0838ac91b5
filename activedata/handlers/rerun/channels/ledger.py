"""A workflow's state in the store, and the one way to change it.

Every change is an atomic batch that also moves the workflow's item to its next version, on condition that it is
still at the version that was read. So changes are serial, whatever becomes of locks and processes, and one that
loses a race is decided again from the new state.
"""

from __future__ import annotations

import contextvars
import uuid
from collections.abc import Callable, Sequence
from typing import TypeVar

import attrs
import msgspec

from activedata import Batch, BatchError, Client, Stale, Unavailable, limits
from activedata.handlers.rerun.channels.model import BLOCK, CHANNEL, MODELS, TASK, WORKFLOW
from activedata.handlers.rerun.channels.state import ChannelState, Slot, TaskState

T = TypeVar("T")
Ref = tuple[str, str]
_TRIES = 200


@attrs.frozen
class Block:
    id: str
    file: str
    """Its name in the channel's folder."""


@attrs.frozen
class State:
    """A workflow at one version of its item. A change edits the two mappings of its own copy."""

    version: int
    channels: dict[str, ChannelState]
    tasks: dict[str, TaskState]

    def writer(self, channel: str) -> str | None:
        return next((name for name, task in self.tasks.items() for _, to in task.writes if to == channel), None)

    def is_probed(self, channel: str) -> bool:
        return any(task.probes and name == channel for task in self.tasks.values() for _, name in task.reads)


class Ledger:
    def __init__(self, ad: Client, name: str) -> None:
        self.ad, self.name = ad, name
        self.identity: str = contextvars.Context().run(self._open)
        """What tells this workflow from one of the same name in another store."""

    def _open(self) -> str:
        self.ad.register(*MODELS)
        if self.ad.items([(WORKFLOW.name, self.name)]) == [None]:
            try:
                facts = {"identity": uuid.uuid4().hex, "channels": [], "tasks": []}
                self.ad.create(WORKFLOW.name, self.name, facts=facts, if_version=0)
            except Stale:
                pass  # another process was first
        return str(self.ad.item(WORKFLOW.name, self.name).facts["identity"])

    def id(self, *parts: object) -> str:
        return "/".join(map(str, (self.name, *parts)))

    def now(self) -> float:
        return self.ad.status().now.timestamp()

    def read(self) -> State:
        for _ in range(_TRIES):
            flow = self.ad.item(WORKFLOW.name, self.name)
            names = [(model.name, name) for model, fact in _LISTS for name in flow.facts[fact]]
            *items, again = self.ad.items([*((model, self.id(name)) for model, name in names), flow.ref[:2]])
            if again is not None and again.version == flow.version:
                facts = {name: dict(item.facts) for name, item in zip(names, items, strict=True) if item is not None}
                return State(
                    flow.version,
                    {name: msgspec.convert(facts[CHANNEL.name, name], ChannelState) for name in flow.facts["channels"]},
                    {name: msgspec.convert(facts[TASK.name, name], TaskState) for name in flow.facts["tasks"]},
                )
        raise self._busy()

    def blocks(self, channel: str, slots: Sequence[Slot]) -> list[Block]:
        blocks = []
        for item in self.ad.items([(BLOCK.name, self.id(channel, slot)) for slot in slots]):
            assert item is not None, "a channel and its blocks commit together"
            blocks.append(Block(item.id, item.facts["file"]))
        return blocks

    def sources(self, channel: str, slots: Sequence[Slot], share: int = 1) -> list[Ref]:
        """The far ends of edges to these blocks. The channel stands for more than a `share` of one command can name."""
        if len(slots) > limits.SOURCES // share:
            return [(CHANNEL.name, self.id(channel))]
        return [(BLOCK.name, self.id(channel, slot)) for slot in slots]

    def change(self, decide: Callable[[State, Batch], T]) -> T:
        """Commits the entries that `decide` adds, its edits to the state, and the release of blocks that follows.

        It may be called more than once. If it does neither, or raises, nothing is committed.
        """
        # A handler's commands are keyed by its event, which would pass off a second change as a repeat of the first.
        return contextvars.Context().run(self._change, decide)

    def _change(self, decide: Callable[[State, Batch], T]) -> T:
        for _ in range(_TRIES):
            before = self.read()
            after = State(before.version, dict(before.channels), dict(before.tasks))
            try:
                with self.ad.batch(atomic=True) as batch:
                    result = decide(after, batch)
                    if len(batch) or after != before:
                        self._release(after, batch)
                        self._record(before, after, batch)
            except BatchError:
                if self.ad.item(WORKFLOW.name, self.name).version == before.version:
                    raise
            else:
                return result
        raise self._busy()

    def _release(self, state: State, batch: Batch) -> None:
        for name, channel in state.channels.items():
            pins = [pin for task in state.tasks.values() for pin in task.pins(name)]
            state.channels[name], slots = channel.released(pins)
            for slot in slots:
                batch.publish(f"{BLOCK.name}.release", self.id(name, slot))

    def _record(self, before: State, after: State, batch: Batch) -> None:
        for model, fact in _LISTS:
            old, new = getattr(before, fact), getattr(after, fact)
            for name, value in new.items():
                if value != old.get(name):
                    write = batch.annotate if name in old else batch.create
                    write(model.name, self.id(name), facts=msgspec.to_builtins(value))
        for name in before.tasks.keys() - after.tasks.keys():
            batch.publish(f"{TASK.name}.retire", self.id(name))
        names = {"channels": list(after.channels), "tasks": list(after.tasks)}
        batch.publish(f"{WORKFLOW.name}.commit", self.name, facts=names, if_version=before.version)

    def _busy(self) -> Unavailable:
        return Unavailable(f'Others changed workflow "{self.name}" first, {_TRIES} times in a row. Try again.')


_LISTS = ((CHANNEL, "channels"), (TASK, "tasks"))
"""Each model whose items hold state, with the workflow's fact that lists them."""

"""Which blocks a read takes, and which no read can need again. Pure: no store, files or clock.

A channel is a sequence of blocks at positions 1, 2, 3... A delta adds to what came before, and a base replaces it.
Compaction takes no position: it writes a *merged* block that stands for the channel's content at one. So cursors,
which are positions, never see it, and it can only shorten the list of blocks that a snapshot takes.

A cursor from before the last base means nothing any more. Its task starts over, so it holds no block.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

_BLOCKS_PER_COMMIT = 1_000


class Slot(NamedTuple):
    """Names a block within its channel."""

    position: int
    merged: bool = False

    def __str__(self) -> str:
        return f"{self.position}.merged" if self.merged else str(self.position)


class Pin(NamedTuple):
    """A position after which a task will want the deltas and at which, if it reads OLD, it will want the snapshot."""

    position: int
    snapshot: bool


class ChannelState(Struct, frozen=True):
    """The facts of a channel's item."""

    merge: str
    key: tuple[str, ...] = ()
    schema: str = ""
    head: int = 0
    """The position of the last block."""
    base: int = 0
    """The position of the last base, if there is one."""
    floor: int = 1
    """The blocks at earlier positions have been released."""
    merged: tuple[int, ...] = ()
    """The positions, in order, that have a merged block."""
    collected: int = 0
    """The blocks up to this position have been removed."""
    spent: tuple[int, ...] = ()
    """The positions of merged blocks that have been released, and have yet to be removed."""
    derived: bool = False
    """Whether tasks made all of its content, so that they can make it again."""

    def snapshot(self, position: int) -> list[Slot]:
        """The blocks whose merge is the content at a position, oldest first."""
        start = self._merged_by(position)
        return (
            [Slot(start, merged=True), *self.deltas(start, position)] if start else self.deltas(self._start, position)
        )

    def deltas(self, after: int, until: int) -> list[Slot]:
        return [Slot(position) for position in range(after + 1, until + 1)]

    def released(self, pins: Iterable[Pin]) -> tuple[ChannelState, list[Slot]]:
        """The blocks that neither these pins nor a read of ALL can need, and the state without them."""
        kept, last = set(), min(self.head, self.floor + _BLOCKS_PER_COMMIT)
        for position, snapshot in [Pin(self.head, snapshot=True), *pins]:
            if position >= self.base:
                start = self._merged_by(position) if snapshot else 0
                kept.add(start)
                last = min(last, (start or self._start) if snapshot else position)
        merged = tuple(at for at in self.merged if at in kept)
        spent = tuple(at for at in self.merged if at not in kept)
        slots = self.deltas(self.floor - 1, last) + [Slot(at, merged=True) for at in spent]
        return replace(self, floor=max(self.floor, last + 1), merged=merged, spent=self.spent + spent), slots

    def swept(self) -> tuple[ChannelState, list[Slot]]:
        """Released blocks that are still on disk, as many as suit one commit, and the state once they are gone."""
        last = min(self.floor - 1, self.collected + _BLOCKS_PER_COMMIT)
        slots = self.deltas(self.collected, last) + [Slot(at, merged=True) for at in self.spent]
        return replace(self, collected=last, spent=()), slots

    @property
    def has_garbage(self) -> bool:
        return bool(self.spent) or self.collected < self.floor - 1

    @property
    def _start(self) -> int:
        """The position after which the present content begins."""
        return max(self.base - 1, 0)

    def _merged_by(self, position: int) -> int:
        return max((at for at in self.merged if self.base <= at <= position), default=0)


class TaskState(Struct, frozen=True):
    """The facts of a task's item. Times are seconds since the epoch, by the store's clock."""

    reads: tuple[tuple[str, str], ...]
    """Pairs of a mode and a channel, like `writes`."""
    writes: tuple[tuple[str, str], ...]
    version: str = ""
    probes: bool = False
    """Whether it looks records up in its inputs, which therefore keep mirrors."""
    cursors: dict[str, int] = {}
    """The head of each input, as its last complete run saw it."""
    followed: dict[str, int] = {}
    """The `completed` of each task that it comes after, likewise."""
    completed: int = 0
    """The workflow's version when its last run completed."""
    started: float = 0
    """When its last complete run started."""
    failed: float = 0
    """When its last run failed, if it did."""
    running: str = ""
    """The one run that may commit."""
    reading: dict[str, int] = {}
    """The cursors that this run will commit."""

    @property
    def declaration(self) -> object:
        return self.reads, self.writes, self.version, self.probes

    def pins(self, channel: str) -> Iterator[Pin]:
        modes = {mode for mode, name in self.reads if name == channel} - {"ALL"}
        for cursors in (self.cursors, self.reading):
            if modes and channel in cursors:
                yield Pin(cursors[channel], snapshot="OLD" in modes)

    def starts_over(self, channels: dict[str, ChannelState]) -> bool:
        """Whether it is incremental, and has yet to read some input since that was last replaced."""
        return any(self.cursors.get(name, -1) < channels[name].base for mode, name in self.reads if mode != "ALL")

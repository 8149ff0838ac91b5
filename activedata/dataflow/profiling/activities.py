"""The activity graph. A node is a worker at a time, and each activity is an edge. Times are whole microseconds.

Waiting is never on a critical path, so it has no edge: it is a gap in a worker's activities that a message ends.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Protocol

import msgspec

SECOND = 1_000_000
DRIVER = "driver"
"""The program's own work between jobs."""
SPECULATION = "speculation"
"""The time until a slow task was given a second attempt."""


class Size(msgspec.Struct, frozen=True, gc=False):
    """Not a tuple: there is one for each task, and the collector would walk them all, again and again."""

    duration: int
    bytes: int = 0
    records: int = 0


class Task(msgspec.Struct, frozen=True, eq=False, gc=False):
    """What some activities are part of. `peers` is a sample of its stage's finished tasks, to compare it with."""

    name: str
    place: str
    size: Size
    peers: Sequence[Size]
    failed: bool = False


class Activity(msgspec.Struct, frozen=True, gc=False):
    """An edge from (`worker`, `start`) to (`to`, `end`). It is a message if those are different workers."""

    worker: str
    to: str
    start: int
    end: int
    kind: str
    stage: str | None = None
    task: Task | None = None
    note: str = ""


class Source(Protocol):
    """A log, finished or growing. `start` and `clock` are the first and last times in it, or None before any."""

    name: str
    start: int | None
    clock: int | None

    @property
    def is_over(self) -> bool:
        """Whether the log says that nothing more will come."""

    @property
    def counts(self) -> dict[str, int]:
        """Of `jobs`, `failed_jobs`, `tasks` and `failed_tasks`, so far."""

    @property
    def warnings(self) -> list[str]:
        """Sentences on what the log lacks."""

    def read(self) -> Iterator[None]:
        """Takes in what has been written since the last call, and yields after each event."""

    def activities(self) -> list[Activity]:
        """The graph of all that has been read and not forgotten."""

    def forget(self, before: int) -> None:
        """Frees what only earlier times need."""

    def close(self) -> None: ...


def span(microseconds: float) -> str:
    seconds = microseconds / SECOND
    if seconds < 1:
        return f"{microseconds / 1000:.3g} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:,.1f} min"

"""A spout's tuples until they are settled, and which of them the spout means by an id of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import attrs

from activedata import Client
from activedata.dataflow.task import Tags

FAILED = 100_000
"""Failed tuples that wait for the spout's own replay. Past that the oldest is forgotten, and its input never ends."""
_NO_TAGS = frozenset[str]()

Link = Callable[[Client, str], bool]
"""Links the `stream_input` of that id to what it stands for, and says whether that is still what was opened."""


@attrs.define(eq=False)
class Input:
    """One task's account of one file or item."""

    name: str
    """As in the names of its tuples, less the run."""
    share: int
    link: Link | None
    """None if it goes unreported."""
    tuples: int = 0
    unsettled: int = 0
    is_ended: bool = False
    has_lost: bool = False
    line: int = 0
    repeats: int = 0


@attrs.define(eq=False)
class Flight:
    """A tuple, from its first emission until it is settled."""

    name: str
    """The id of its item, less `run`."""
    run: str
    values: Sequence[Any]
    stream: str
    task: int | None
    """The one that it is aimed at, if any."""
    id: Any = None
    """The spout's own name for it. With none, the feed replays it."""
    input: Input | None = None
    line: int | None = None
    tags: Tags = _NO_TAGS
    attempt: int = 1
    failures: int = 0
    is_followed: bool = False
    is_repaired: bool = False
    suffix: str = ""
    """What was added to its name, since the store would not quarantine it under the first."""

    @property
    def item(self) -> str:
        return f"{self.run}/{self.name}"


class OwnIds:
    """Ids may repeat, as line numbers do from file to file.

    A spout keeps its tuples by id, so it can replay one only if no other was out under that id at the same time.
    """

    def __init__(self) -> None:
        self._out: dict[str, int] = {}
        self._shared: set[str] = set()
        self.failed: dict[tuple[str, str], list[Flight]] = {}
        self.failing: Flight | None = None
        """The one whose failure the spout is hearing of."""

    def take(self, id: Any) -> None:
        if (key := repr(id)) in self._out:
            self._shared.add(key)
        self._out[key] = self._out.get(key, 0) + 1

    def give_back(self, id: Any) -> None:
        if others := self._out.pop(key := repr(id), 1) - 1:
            self._out[key] = others
        else:
            self._shared.discard(key)

    def await_replay(self, flight: Flight) -> bool:
        """False if the spout cannot be asked for one."""
        if flight.id is None or repr(flight.id) in self._shared:
            return False
        self.give_back(flight.id)
        if len(self.failed) >= FAILED:
            del self.failed[next(iter(self.failed))]
        self.failed.setdefault((repr(flight.id), ascii([*flight.values])), []).append(flight)
        self.failing = flight
        return True

    def replayed(
        self, id: Any, values: Sequence[Any], stream: str, input: Input | None, line: int | None
    ) -> Flight | None:
        """A replay has the same stream, input and line, and the same values unless it answers that very failure."""

        def fits(flight: Flight) -> bool:
            is_on_its_line = None in (line, flight.line) or line == flight.line
            return flight.stream == stream and input in (None, flight.input) and is_on_its_line

        if self.failing is not None and self.failing.id == id and fits(self.failing):
            values = self.failing.values
        waiting = self.failed.get(key := (repr(id), ascii([*values])), [])
        if (flight := next(filter(fits, reversed(waiting)), None)) is not None:
            waiting.remove(flight)
            self.failing = None
            if not waiting:
                del self.failed[key]
        return flight

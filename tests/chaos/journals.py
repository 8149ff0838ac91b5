"""What the publishers and workers of a fault run do, and the files in which they say so.

Each publisher process is a *writer* with a number of its own, and numbers its steps from 0. A step is a transition
from a place to itself, so nothing but the machinery under test keeps it from firing twice.
"""

import enum
import os
import struct
from pathlib import Path

from tests.faults.tally import RUN

ITEMS = 1_000
SUBSCRIPTION = "echo"
_IN_A_ROW = 4


class Fate(enum.IntEnum):
    """What a writer knows of a step. The last word counts."""

    ATTEMPTED = 1
    ACKNOWLEDGED = 2
    DENIED = 3
    """It raised `Unavailable`, so it must not be in the log."""
    UNKNOWN = 4
    """It raised `OutcomeUnknown`, so it may be there once."""
    SPOOLED = 5
    """It was submitted and its client closed without complaint, so a later client must deliver it."""


def item_of(writer, number):
    """All writers share the items. Neighbouring steps share one, so that a handler's order has something to show."""
    return (writer * 389 + number // _IN_A_ROW) % ITEMS


def is_echoed(number):
    """Whether the handler publishes an echo of the step. That costs a round trip, so it does for two in a hundred."""
    return number % 100 < 2


def prepare(ad):
    ad.register(RUN)
    with ad.batch() as batch:
        for item in range(ITEMS):
            batch.create("run", str(item))
    ad.subscribe("run.step", name=SUBSCRIPTION, since=0)


def step(verb, writer, number, **options):
    return verb("run.step", str(item_of(writer, number)), facts={"writer": writer, "n": number}, **options)


class Journal:
    """Rows of integers in an append-only file. Each `add` is one system call, which a kill cannot take back."""

    suffix, columns = "", 0

    def __init__(self, folder, number):
        self.number = int(number)
        self.path = Path(folder, f"{number}.{self.suffix}")
        self._row = struct.Struct(f"<{self.columns}q")

    @classmethod
    def all_in(cls, folder):
        return [cls(folder, path.stem) for path in sorted(Path(folder).glob(f"*.{cls.suffix}"))]

    def add(self, *rows):
        data = b"".join(self._row.pack(*row) for row in rows)
        descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        try:
            if os.write(descriptor, data) != len(data):
                raise OSError(f"{self.path} took only part of a write")
        finally:
            os.close(descriptor)

    def __len__(self):
        return self.path.stat().st_size // self._row.size if self.path.exists() else 0

    def __iter__(self):
        """Leaves out a last row that a kill has torn."""
        if self.path.exists():
            with self.path.open("rb") as file:
                while chunk := file.read(1024 * self._row.size):
                    yield from self._row.iter_unpack(chunk[: len(chunk) - len(chunk) % self._row.size])


class Attempts(Journal):
    """A writer's rows of a step's number and a `Fate`, apart from acknowledgements."""

    suffix, columns = "attempts", 2

    def note(self, fate, numbers):
        self.add(*((number, fate) for number in numbers))


class Acknowledgements(Journal):
    """A writer's rows of a step's number and the seq that it was told."""

    suffix, columns = "acknowledgements", 2


class Sightings(Journal):
    """A worker's rows of the machine's monotonic time, seq, writer, number and `redriven`: one per finished call."""

    suffix, columns = "sightings", 5

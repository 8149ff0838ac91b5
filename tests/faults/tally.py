"""What the processes in a fault test say that they did, and how that compares with the log."""

import itertools
import os
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from activedata import Model, Transition

ITEMS = 5
RUN = Model(
    "run",
    transitions=[
        Transition("step", "Created", "Created"),
        Transition("echo", "Created", "Created"),
        Transition("finish", "Created", "Terminated"),
    ],
)


@dataclass(frozen=True)
class Tally:
    lost: int = 0
    doubled: int = 0
    invented: int = 0
    out_of_order: int = 0


class Journal:
    """Numbers in a file. Each write is one system call, which a kill cannot take back."""

    def __init__(self, folder, name):
        self.path = Path(folder, f"{name}.journal")
        self.path.touch()

    def add(self, *numbers):
        descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND)
        os.write(descriptor, b"".join(number.to_bytes(8) for number in numbers))
        os.close(descriptor)

    def read(self):
        data = self.path.read_bytes()
        return [int.from_bytes(data[start : start + 8]) for start in range(0, len(data), 8)]

    def __len__(self):
        return self.path.stat().st_size // 8


def item_of(writer, number):
    return f"{writer}/{number % ITEMS}"


def prepare(ad, *writers):
    ad.register(RUN)
    for writer, number in itertools.product(writers, range(ITEMS)):
        ad.create("run", item_of(writer, number))


def step(verbs, writer, number, **options):
    return verbs.publish("run.step", item_of(writer, number), facts={"n": number}, **options)


def steps_of(ad, writer):
    """The writer's steps as the log has them, each an item and a number."""
    events = ad.follow("run.step", since=0, timeout=0)
    return [(event.id, event.facts["n"]) for event in events if event.id.startswith(f"{writer}/")]


def tally(found, *, promised, attempted):
    """Compares (item, number) pairs with the numbers that must be among them, and with those that may be."""
    counts, by_item = Counter(number for _, number in found), defaultdict(list)
    for item, number in found:
        by_item[item].append(number)
    return Tally(
        lost=len(set(promised) - set(counts)),
        doubled=counts.total() - len(counts),
        invented=len(set(counts) - set(attempted)),
        out_of_order=sum(a > b for numbers in by_item.values() for a, b in itertools.pairwise(numbers)),
    )

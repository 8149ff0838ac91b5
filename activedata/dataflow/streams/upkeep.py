"""Ends the items that a stream is done with, since retention drops nothing of a live one.

The task that made an item cannot be the one to end it: other tasks' news of it may be yet to come, and the task may
die. So one task of each run goes over the whole store once a round, and ends what has lain still by the service's
clock. It never ends a tuple in quarantine, or an input that anything live could require.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Iterator

from activedata import Claim, Claimed, Client, Item
from activedata.chunks import chunks
from activedata.dataflow.streams import models, recording
from activedata.dataflow.streams.models import INPUT, SHARE, TASK, TOPOLOGY, TUPLE

ROUND = 3_600.0
"""Seconds from one round to the next, and for which an item must have lain still."""
_SILENT = 3
"""Rounds after which a task that has not renewed itself is taken for dead."""
_UNREAD = 7 * 24
"""Rounds for which an input may be on `Reading` with nothing live linked to it."""
_SLICE = 0.1
_PER_COMMIT = 200


class Upkeep:
    """One task's part in it. Its methods run in the outbox."""

    def __init__(self, run: str) -> None:
        self._run = run
        self._claim: Claim | None = None
        self._steps: Iterator[None] = iter(())
        self._inputs: Iterator[None] | None = None
        """Each live input is looked at, so this may take more than a round, and then goes on in the next."""

    def resign(self) -> None:
        if self._claim is not None:
            self._claim.release()
            self._claim = None

    def stand(self, ad: Client) -> None:
        """Begins a round, unless another task of the run has."""
        try:
            self._claim = ad.claim(TOPOLOGY.name, self._run, ttl=ROUND)
        except Claimed:
            return
        self._inputs = self._inputs or sweep_inputs(ad, ROUND)
        self._steps = itertools.chain(sweep(ad, ROUND), self._inputs)

    def work(self, ad: Client) -> None:
        """A little at a time, so that the task's own reports do not wait. An outage may cut the round short."""
        deadline = time.monotonic() + _SLICE
        for _ in self._steps:
            if time.monotonic() >= deadline:
                return
        self._inputs = None


def sweep(ad: Client, still: float) -> Iterator[None]:
    """One round, but for inputs, in steps. `still` is its length in seconds."""
    yield from _fire(ad, "lapse", ad.find(TASK.name, place=models.RUNNING, older_than=_SILENT * still))
    for run in ad.find(TOPOLOGY.name, place=models.STOPPED, older_than=still):
        tasks = ad.find(TASK.name, place=models.STOPPED, part_of=run.ref)
        yield from _fire(ad, "retire", itertools.chain(tasks, [run]))
    for place in models.SPENT:
        yield from _fire(ad, "retire", ad.find(TUPLE.name, place=place, older_than=still))


def sweep_inputs(ad: Client, still: float) -> Iterator[None]:
    for place, age in (models.PROCESSED, still), (models.READING, _UNREAD * still):
        for input in ad.find(INPUT.name, place=place, older_than=age):
            if not _is_needed(ad, input):
                yield from _fire(ad, "retire", [*ad.find(SHARE.name, part_of=input.ref, live=True), input])
            yield


def _is_needed(ad: Client, input: Item) -> bool:
    if any(each.live and each.model != INPUT.name for each in ad.lifecycle(INPUT.name, input.id).items):
        return True
    marking = ad.members(INPUT.name, input.id).marking
    return any(f"{TUPLE.name}.{place}" in marking for place in models.HELD)


def _fire(ad: Client, move: str, items: Iterable[Item]) -> Iterator[None]:
    """By their keys, the runs that race here do it once."""
    for some in chunks(items, _PER_COMMIT):
        commands = [
            (
                "publish",
                f"{each.model}.{move}",
                each.id,
                {"key": f"stream/{move}/{each.seq}", "if_version": each.version},
            )
            for each in some
        ]
        recording.commit(ad, commands)
        yield

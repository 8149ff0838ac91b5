"""The input records chosen so far, and the pruning that keeps them few.

A record may undo a case that others show, by moving an average or matching what had no match. So a set of records is
only ever judged by replaying it, and the choice changes only for a set that is judged better.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from activedata.dataflow.illustrating.cases import Case, conciseness
from activedata.dataflow.illustrating.replay import Outcome, Replay, TooLarge, is_made_up
from activedata.dataflow.shrinking import shrink

MOST_RECORDS = 256
"""Input records for one case."""
_FEW = 24
"""So many are cheap to prune for each candidate."""


class Merit(NamedTuple):
    """More is better, and each field outweighs all that follow."""

    cases: int
    soundness: int
    realism: int
    conciseness: float
    brevity: int


class _Spent(Exception):
    pass


class Choice:
    """`allowance` is the work that one pruning may take."""

    def __init__(self, replay: Replay, cases: Sequence[Case], allowance: int) -> None:
        self.numbers: list[int] = []
        self.outcome = replay.exactly([])
        self._replay, self._cases, self._allowance = replay, cases, allowance
        self.merit = self._merit([], self.outcome)

    def lacks(self, case: Case) -> bool:
        return not case.is_shown(self.outcome)

    def offer(self, candidates: Iterable[Sequence[int]]) -> bool:
        """One step of a greedy cover: takes the candidate that does most good, if any does."""
        before, chosen = self.merit, self.numbers
        for candidate in candidates:
            both = list(dict.fromkeys([*chosen, *candidate]))
            self.consider(self._pruned(both) if len(both) <= _FEW else both)
        if len(self.numbers) > _FEW and self.merit > before:
            self.consider(self._pruned(self.numbers))
        return self.merit > before

    def consider(self, numbers: list[int]) -> bool:
        with contextlib.suppress(TooLarge):
            if (merit := self._merit(numbers, outcome := self._replay.exactly(numbers))) > self.merit:
                self.numbers, self.outcome, self.merit = numbers, outcome, merit
                return True
        return False

    @contextlib.contextmanager
    def trying(self, more: Sequence[int]) -> Iterator[None]:
        """Adds those records even if they do harm. Unless the block then makes up for it, all is as it was."""
        before = self.numbers, self.outcome, self.merit
        with contextlib.suppress(TooLarge):
            self.outcome = self._replay.exactly(numbers := list(dict.fromkeys([*self.numbers, *more])))
            self.numbers, self.merit = numbers, self._merit(numbers, self.outcome)
        yield
        if self.merit <= before[2]:
            self.numbers, self.outcome, self.merit = before

    def prune(self) -> None:
        self.consider(self._pruned(self.numbers))

    def least(self, case: Case, numbers: Iterable[int], thoroughly: bool = True) -> list[int] | None:
        """A few of those that show the case by themselves. Short beginnings are tried before the whole."""
        nodes, rest = self._replay.upstream([case.node.id]), iter(numbers)
        first = list(itertools.islice(rest, MOST_RECORDS))

        def shows(some: list[int]) -> bool:
            return self._holds(lambda: case.is_shown(self._replay.exactly(some, nodes)))

        sizes = sorted({min(4**power, len(first)) for power in range(1, 5)})
        for size in sizes:
            if shows(first[:size]):
                return self._shrunk(first[:size], shows)
        if not thoroughly or len(whole := [*first, *rest]) == len(first):
            return None
        return found if len(found := self._shrunk(whole, shows)) <= MOST_RECORDS else None

    def _pruned(self, numbers: list[int]) -> list[int]:
        """Made-up records are the first to go."""
        try:
            outcome = self._replay.exactly(numbers)
        except TooLarge:
            return numbers
        shown = [case for case in self._cases if case.is_shown(outcome)]

        def shows(some: list[int]) -> bool:
            again = self._replay.exactly(some)
            return all(case.is_shown(again) for case in shown) and _crashes(again) <= _crashes(outcome)

        for number in filter(is_made_up, numbers) if len(numbers) <= _FEW else ():
            if self._holds(lambda: shows([each for each in numbers if each != number])):  # noqa: B023
                numbers = [each for each in numbers if each != number]
        return self._shrunk(numbers, lambda some: self._holds(lambda: shows(some)))

    def _shrunk(self, numbers: list[int], shows: Callable[[list[int]], bool]) -> list[int]:
        """As far as the allowance goes."""
        best, limit = numbers, self._replay.work + self._allowance

        def attempt(some: list[int]) -> bool:
            nonlocal best
            if self._replay.work > limit:
                raise _Spent
            best = some if shows(some) else best
            return best is some

        with contextlib.suppress(_Spent):
            shrink(numbers, attempt)
        return best

    @staticmethod
    def _holds(test: Callable[[], bool]) -> bool:
        try:
            return test()
        except TooLarge:
            return False

    def _merit(self, numbers: list[int], outcome: Outcome) -> Merit:
        return Merit(
            sum(case.is_shown(outcome) for case in self._cases),
            -_crashes(outcome),
            -sum(map(is_made_up, numbers)),
            conciseness(self._cases, outcome),
            -sum(map(len, outcome.run.rows.values())),
        )


def _crashes(outcome: Outcome) -> int:
    return sum(map(len, outcome.run.crashes.values()))

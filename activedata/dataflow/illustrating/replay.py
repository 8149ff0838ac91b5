"""The plan, run again and again on chosen input records, with a count of the work that it has taken.

An input record is known by a number, which gives its source and its place there, and says whether it is made up.
"""

from __future__ import annotations

import gc
import itertools
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from activedata.dataflow import local, plan
from activedata.dataflow.local import Node, Row, Run

_MADE_UP = 1 << 79
_SOURCE_BITS = 80
_REMEMBERED = 50_000
"""A run on more input records than this is seldom repeated."""
_PAIRS = 16
"""A key with more pairs than this has only some of them in a survey."""


class TooLarge(Exception):
    """An operator gave more records than a replay holds. The argument is its title."""


class Outcome(NamedTuple):
    run: Run
    dropped: dict[int, list[Row]]
    """What each narrow operator made nothing of, crashes aside."""

    def inputs(self, rows: Iterable[Row], thin: tuple[random.Random, int] | None = None) -> Iterator[int]:
        """The input records behind the rows. With `thin`, only so many members of each group are followed."""
        seen, stack = set(), [iter([row.origin for row in rows])]
        while stack:
            origin: Any = next(stack[-1], stack)
            if origin is stack:
                stack.pop()
            elif type(origin) is tuple and origin[0] is None:
                stack.append(iter(origin[1:]))
            elif origin is not None and origin not in seen:
                seen.add(origin)
                if isinstance(origin, int):
                    yield origin
                    continue
                sides = self.run.keyed[origin[0]][origin[1]]
                if thin:
                    sides = [thin[0].sample(side, min(thin[1], len(side))) for side in sides]
                stack.append(row.origin for turn in itertools.zip_longest(*sides) for row in turn if row)


class Replay:
    """`most` bounds the records after each operator. `work` counts those that operators have been given."""

    def __init__(self, nodes: Sequence[Node], most: int) -> None:
        self.nodes, self.work = {node.id: node for node in nodes}, 0
        self._most, self._rows, self._serial = most, dict[int, Row](), itertools.count()
        self._made: dict[int, dict[int, list[Row] | BaseException]] = {}
        """Of operators that see only single input records: what became of each row, by its identity."""
        self.overflowed: set[int] = set()
        """The operators that have given more than `most`."""
        self.direct: set[int] = set()
        """Those operators, and the sources."""
        for node in nodes:
            if node.kind in (plan.SOURCE, plan.PASS, *plan.NARROW) and self.direct.issuperset(node.inputs):
                self.direct.add(node.id)

    def real(self, source: int, placed: Iterable[tuple[int, Any]]) -> list[int]:
        rows = (Row(record, source << _SOURCE_BITS | position) for position, record in placed)
        return [self._rows.setdefault(row.origin, row).origin for row in rows]

    def made_up(self, source: int, record: Any) -> int:
        number = source << _SOURCE_BITS | _MADE_UP | next(self._serial)
        self._rows[number] = Row(record, number)
        return number

    def record(self, number: int) -> Any:
        return self._rows[number].record

    def upstream(self, lasts: Iterable[int]) -> list[Node]:
        wanted = set(lasts)
        for node in reversed(self.nodes.values()):
            if node.id in wanted:
                wanted.update(node.inputs)
        return [node for node in self.nodes.values() if node.id in wanted]

    def exactly(self, numbers: Iterable[int], nodes: Sequence[Node] | None = None) -> Outcome:
        """Raises `TooLarge`."""
        return self._run(sorted(numbers), nodes, is_survey=False)

    def afresh(self, numbers: Iterable[int]) -> Outcome:
        """With no result remembered from an earlier run."""
        self._made.clear()
        return self.exactly(numbers)

    def survey(self, numbers: Iterable[int], nodes: Sequence[Node]) -> Outcome:
        """For finding candidates: a large join is thinned, and a large table cut off. It counts as no work."""
        work, was_collecting = self.work, gc.isenabled()
        gc.disable()  # it would go through all the rows again and again, for a third of the time
        try:
            return self._run(numbers, nodes, is_survey=True)
        finally:
            self.work = work
            if was_collecting:
                gc.enable()

    def _run(self, numbers: Iterable[int], nodes: Sequence[Node] | None, is_survey: bool) -> Outcome:
        outcome, given = Outcome(Run({}, {}, {}), {}), dict[int, list[Row]]()
        done = outcome.run
        for number in numbers:
            given.setdefault(number >> _SOURCE_BITS, []).append(self._rows[number])
        is_small = sum(map(len, given.values())) <= _REMEMBERED
        for node in self.nodes.values() if nodes is None else nodes:
            if node.kind == plan.SOURCE:
                done.rows[node.id] = given.get(node.id, [])
                continue
            if node.kind in plan.NARROW:
                rows = self._narrow(node, outcome, is_small and node.id in self.direct)
            else:
                made = local.apply(node, done, pairing=_some_pairs if is_survey else local.every_pair)
                rows = list(itertools.islice(made, self._most + 1))
            self.work += 1 + max(len(rows), sum(len(done.rows[each]) for each in node.inputs))
            if len(rows) > self._most and not is_survey:
                self.overflowed.add(node.id)
                raise TooLarge(node.title)
            done.rows[node.id] = rows
        return outcome

    def _narrow(self, node: Node, outcome: Outcome, remembers: bool) -> list[Row]:
        most, is_flat = self._most, node.kind.startswith("flat")
        known = self._made.setdefault(node.id, {})
        rows, dropped = list[Row](), outcome.dropped.setdefault(node.id, [])
        for row in outcome.run.rows[node.inputs[0]]:
            if (made := known.get(id(row))) is None:
                try:
                    records = local.through(node, row.record)
                    made = []
                    for each in itertools.islice(records, most + 1) if is_flat else records:
                        made.append(row if each is row.record else Row(each, row.origin))
                except local.FAILURES as error:
                    made = error.with_traceback(None)
                if remembers:  # such a row is held here or as an input record, so its identity is never reused
                    known[id(row)] = made
            if isinstance(made, BaseException):
                outcome.run.crashed(node, row, made)
            elif not made:
                dropped.append(row)
            else:
                rows += made
                if len(rows) > most:
                    break
        return rows


def source_of(number: int) -> int:
    return number >> _SOURCE_BITS


def is_made_up(number: int) -> bool:
    return bool(number & _MADE_UP)


def is_first(number: int) -> bool:
    """Whether it starts its source, where a header would be."""
    return not number & ((1 << _SOURCE_BITS) - 1)


def _some_pairs(left: list[Row], right: list[Row]) -> Iterable[tuple[Row, Row]]:
    """Each record is in one at least."""
    if len(left) * len(right) <= _PAIRS:
        return itertools.product(left, right)
    return itertools.islice(zip(itertools.cycle(left), itertools.cycle(right)), max(len(left), len(right)))

"""Made-up records. A constraint is pushed upstream by trial: change real input records, replay, and see.

The records that are changed are a few that already reach the operator, so their other fields stay real, and already
suit every operator on the way. Likely changes come first: the other side's key, copies, one field, then several.
"""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from activedata.dataflow import local
from activedata.dataflow.illustrating.cases import Case
from activedata.dataflow.illustrating.choice import MOST_RECORDS
from activedata.dataflow.illustrating.constants import near, other
from activedata.dataflow.illustrating.fields import Fields, leaves
from activedata.dataflow.illustrating.replay import Outcome, Replay, TooLarge, is_made_up, source_of
from activedata.dataflow.local import Node
from activedata.dataflow.shrinking import shrink

_FIELDS = 200
_Slot = tuple[tuple[int, int], ...]
"""Fields that change together, each as its record's number and its index there."""


class Edit(NamedTuple):
    number: int
    field: int
    value: Any
    copy: int = 0
    """Unless 0, the record stays, and this is which copy of it is changed."""


class Invention(NamedTuple):
    numbers: list[int]
    needles: list[tuple[int, str]]
    """For finding real records like the made-up ones: a source, and some text to look for in it."""


class Clues(NamedTuple):
    own: list[Any]
    """The constants of the operator that is in the way."""
    earlier: list[Any]
    """Those of the operators before it."""
    delimiters: Mapping[int, str | None]
    sample: Mapping[int, Sequence[int]]
    """These two are by source."""


class Trials:
    """`base` is input records that reach `front`, the operator that is in the way, with those best changed first.

    The records in `beside` are in every trial, unchanged.
    """

    def __init__(
        self, replay: Replay, case: Case, front: Node, base: list[int], clues: Clues, beside: Sequence[int]
    ) -> None:
        self.count, self._beside = 0, beside
        self._replay, self._case, self._front, self._base, self._clues = replay, case, front, base, clues
        self._nodes, self._random = replay.upstream([case.node.id]), random.Random(len(base))
        self._fields = {number: self._cut(number) for number in sorted(base, key=lambda each: not is_made_up(each))}
        self._harmless: dict[_Slot, dict[Any, int]] = {}
        """The values with which records still reach the operator, each with a weight."""
        self._reaches = False
        self._rows: dict[int, list[list[Any]]] = {}

    def inventions(self, most: int, may_go_on: Callable[[], bool]) -> Iterator[Invention]:
        """Sets of input records that show the case, found within `most` trials. None has a change to spare."""
        guesses = itertools.chain(
            itertools.islice(self._keys(), most // 8),
            itertools.islice(self._copies(), most // 8),
            itertools.islice(self._singles(), most // 2),
            self._mixtures(),
        )
        for edits in guesses:
            if self.count >= most or not may_go_on():
                return
            if self._shows(edits):
                edits = shrink(edits, self._shows) if len(edits) <= 50 else edits
                changed = [each for each in edits if not each.copy]
                needles = [(source_of(e.number), self._fields[e.number].needle(e.field, e.value)) for e in changed]
                yield Invention(self._made(edits), sorted(needles, key=lambda each: -len(each[1])))

    def _shows(self, edits: list[Edit]) -> bool:
        self.count += 1
        if (outcome := self._outcome(self._made(edits))) is None:
            self._reaches = False
            return False
        self._reaches = all(outcome.run.rows[each] for each in self._front.inputs) and not outcome.run.crashes
        return self._case.is_shown(outcome) and not outcome.run.crashes

    def _outcome(self, numbers: list[int]) -> Outcome | None:
        try:
            return self._replay.exactly({*self._beside, *numbers}, self._nodes)
        except TooLarge:
            return None

    def _made(self, edits: list[Edit]) -> list[int]:
        changes: dict[tuple[int, int], dict[int, Any]] = {}
        for edit in edits:
            changes.setdefault((edit.number, edit.copy), {})[edit.field] = edit.value
        numbers = [number for number in self._base if (number, 0) not in changes]
        for (number, _), values in changes.items():
            try:
                numbers.append(self._replay.made_up(source_of(number), self._fields[number].changed(values)))
            except Exception:  # noqa: BLE001 - the record's own class may refuse the value
                numbers.append(number)
        return numbers

    def _cut(self, number: int) -> Fields:
        return Fields(self._replay.record(number), self._clues.delimiters.get(source_of(number)))

    def _keys(self) -> Iterator[list[Edit]]:
        """Gives one side of a join the other's key: where its own is written, and failing that, anywhere."""
        if len(self._front.inputs) < 2 or (outcome := self._outcome(self._base)) is None:
            return
        keys = list(outcome.run.keyed.get(self._front.id, {}))[:4]
        pairs = [list(zip(leaves(old), leaves(new), strict=False)) for old, new in itertools.permutations(keys, 2)]
        for (number, fields), swaps in itertools.product(self._fields.items(), pairs):
            written = {str(old): new for old, new in swaps if old != new}
            edits = [
                Edit(number, index, _like(value, written[str(value)]))
                for index, value in enumerate(fields.values)
                if str(value) in written
            ]
            if edits and all(fields.accepts(each.value) for each in edits):
                yield edits
        theirs = [*leaves(keys), *(value for fields in self._fields.values() for value in fields.values)]
        for new, (number, fields) in itertools.product(theirs, self._fields.items()):
            for index, value in enumerate(fields.values):
                if fields.accepts(fitted := _like(value, new)):
                    yield [Edit(number, index, fitted)]

    def _copies(self) -> Iterator[list[Edit]]:
        """One that differs in a field is the better example of a group. A count may want many."""
        if not any(node.kind in (*local.BY_KEY, local.WHOLE) for node in self._nodes):
            return
        for number, fields in self._fields.items():
            for index, value in reversed(list(enumerate(fields.values))):
                real = next((each for each in self._column(number, index) if repr(each) != repr(value)), value)
                yield [Edit(number, index, real if fields.accepts(real) else value, 1)]
        counts = {int(each) + step for each in self._clues.own if not isinstance(each, str) for step in (-1, 0)}
        for count in sorted(each for each in counts | {1, 2} if 0 < each < MOST_RECORDS):
            for number, fields in self._fields.items():
                for index, value in reversed(list(enumerate(fields.values))):
                    yield [Edit(number, index, other(value, n), n) for n in range(1, count + 1)]
                yield from ([Edit(number, 0, v, n) for n in range(1, count + 1)] for v in fields.values[:1])

    def _singles(self) -> Iterator[list[Edit]]:
        """Every field gets its best guess before any gets its second."""
        guesses = [[(slot, *each) for each in self._values(slot).items()] for slot in self._slots()]
        for slot, value, weight in filter(None, itertools.chain(*itertools.zip_longest(*guesses))):
            yield [Edit(number, index, value) for number, index in slot]
            if self._reaches:
                self._harmless.setdefault(slot, {})[value] = weight

    def _mixtures(self) -> Iterator[list[Edit]]:
        """For a test of several fields at once, of which no single change gives a sign."""
        choices = [(slot, [*each], [*itertools.accumulate(each.values())]) for slot, each in self._harmless.items()]
        for chance in itertools.cycle((0.9, 0.6, 0.9, 0.3)) if len(choices) > 1 else ():
            edits = []
            for slot, values, weights in choices:
                if self._random.random() < chance:
                    [value] = self._random.choices(values, cum_weights=weights)
                    edits += [Edit(number, index, value) for number, index in slot]
            yield edits

    def _slots(self) -> list[_Slot]:
        """Each field alone, those that may be one key, and the columns that may be summed."""
        alone, same, columns = list[_Slot](), dict[str, _Slot](), dict[tuple[int, int], _Slot]()
        for number, fields in self._fields.items():
            for index, value in enumerate(fields.values):
                alone.append(place := ((number, index),))
                same[repr(value)] = same.get(repr(value), ()) + place
                columns[source_of(number), index] = columns.get((source_of(number), index), ()) + place
        return list(dict.fromkeys([*alone[:_FIELDS], *same.values(), *columns.values()]))[: 2 * _FIELDS]

    def _values(self, slot: _Slot) -> dict[Any, int]:
        number, index = slot[0]
        old, clues, column = self._fields[number].values[index], self._clues, self._column(number, index)
        (likely, remote), (earlier, last) = near(old, clues.own), near(old, clues.earlier)
        weights = dict[Any, int]()
        for weight, values in (
            (200, [each for each in likely if isinstance(each, str) and each in column]),
            (40, likely),
            (8, earlier[:12]),
            (2, remote[:24]),
            (2, [*column[:8], *earlier[12:], *remote[24:], *last]),
        ):
            for value in values:
                if repr(value) != repr(old) and all(self._fields[each].accepts(value) for each, _ in slot):
                    weights.setdefault(value, weight)
        return weights

    def _column(self, number: int, index: int) -> list[Any]:
        """What real records have in that field."""
        rows = self._real(source_of(number))
        found = (row[index] for row in rows if index < len(row) and isinstance(row[index], str | int | float))
        return list(dict.fromkeys(found))

    def _real(self, source: int) -> list[list[Any]]:
        if source not in self._rows:
            self._rows[source] = [self._cut(number).values for number in self._clues.sample[source][:100]]
        return self._rows[source]


def _like(old: Any, new: Any) -> Any:
    return str(new) if isinstance(old, str) and new is not None else new

"""The four passes: run a sample downstream, prune it, make up what is still lacking, and prune again.

The sample grows only while some case is lacking, so a plain program costs a few hundred calls of its functions. Every
budget is a count, and a multiple of `sample`, so the same input always gives the same example.
"""

from __future__ import annotations

import contextlib
import itertools
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence

from activedata.dataflow import plan
from activedata.dataflow.illustrating.cases import Case, gives
from activedata.dataflow.illustrating.choice import MOST_RECORDS, Choice
from activedata.dataflow.illustrating.constants import Reading, usable
from activedata.dataflow.illustrating.replay import Outcome, Replay, TooLarge, is_first, source_of
from activedata.dataflow.illustrating.supplies import Supply
from activedata.dataflow.illustrating.synthesis import Clues, Invention, Trials
from activedata.dataflow.local import Crash, Node
from activedata.dataflow.plan import Operator

FURTHER = 10
"""The sample may grow to so many times its size before any record is made up."""
_SEARCHED_BYTES = 50_000
"""For each record of the sample, over all searches for text. One search may take half."""
_RANKED, _CANDIDATES, _PARTS, _BASES, _INVENTIONS, _SWAPS = 300, 12, 90, 2, 3, 200
_CONSTANTS = 40


class Search:
    def __init__(
        self,
        replay: Replay,
        operators: Mapping[int, Operator],
        supplies: Mapping[int, Supply],
        cases: Sequence[Case],
        sample: int,
    ) -> None:
        self.choice = Choice(replay, cases, 10 * max(sample, 1_000))
        self.sampled: dict[int, list[int]] = {source: [] for source in supplies}
        self.crashes: dict[int, list[Crash]] = {}
        """Of real input records, at operators that see them singly. A run would meet these too."""
        self.oversized: set[Case] = set()
        """The sample shows these, and no small part of it was found to."""
        self._replay, self._operators, self._supplies, self._cases = replay, operators, supplies, cases
        self._sample, self._random = sample, random.Random(0)
        self._most_work, self._trials_left = 100 * max(sample, 1_000), sample
        self._bytes_left, self._searched = sample * _SEARCHED_BYTES, set[tuple[int, str]]()
        self._found: list[int] = []
        self._surveys: dict[int, Outcome] = {}
        """For each operator, the last that reached it."""

    def run(self) -> list[int]:
        for size in sorted({min(self._sample, 200), min(self._sample, 2_000), self._sample, FURTHER * self._sample}):
            nodes = self._replay.upstream(case.node.id for case in (self._lacking() if self._surveys else self._cases))
            sources = [node.id for node in nodes if node.kind == plan.SOURCE]
            if any([self._grow(source, size) for source in sources]) or not self._surveys:  # noqa: C419 - each grows
                self._cover(self._survey(nodes, itertools.chain(*map(self.sampled.__getitem__, sources))))
        failed: dict[Case, Node] = {}
        for case in [*self._cases, *self._cases]:  # twice, since what is made up for one case may undo an earlier one
            if case not in failed and not self._take(case, self._surveys[case.node.id]):
                front = self.front(case)
                if (front is not case.node and front in failed.values()) or not self._invent(case, front):
                    failed[case] = front
        self._polish()
        return self.choice.numbers

    def front(self, case: Case) -> Node:
        """The operator that is in the way of a case: its own, or an earlier one that nothing gets past."""
        node, needed = case.node, case.node.inputs if case.side is None else [case.node.inputs[case.side]]
        while empty := [each for each in needed if not any(o.run.rows[each] for o in self._outcomes(each))]:
            node = self._replay.nodes[empty[0]]
            needed = node.inputs
        return node

    def _outcomes(self, node: int) -> list[Outcome]:
        return [self.choice.outcome, self._surveys[node]]

    def _lacking(self) -> list[Case]:
        return [case for case in self._cases if self.choice.lacks(case)]

    def _may_go_on(self) -> bool:
        return self._replay.work < self._most_work

    def _grow(self, source: int, size: int) -> bool:
        new = self._replay.real(source, self._supplies[source].more(size - len(self.sampled[source])))
        self.sampled[source] += sorted(new, key=is_first)  # a header is the last resort as an example
        return bool(new)

    def _survey(self, nodes: Sequence[Node], numbers: Iterable[int], is_of_sample: bool = True) -> Outcome:
        outcome = self._replay.survey(dict.fromkeys(itertools.chain(self.choice.numbers, numbers)), nodes)
        if is_of_sample:
            self._surveys |= dict.fromkeys(outcome.run.rows, outcome)
            self.crashes |= {node: each for node, each in outcome.run.crashes.items() if node in self._replay.direct}
        return outcome

    def _cover(self, survey: Outcome) -> None:
        """The last operators go first, since what reaches them shows much of the others on its way."""
        for case in reversed(self._cases):
            if case.node.id in survey.run.rows:
                self._take(case, survey)

    def _take(self, case: Case, survey: Outcome) -> bool:
        """Whether the case is shown, by the choice as it was or with more records from the survey."""
        if self.choice.lacks(case):
            self.choice.offer(self._witnesses(case, survey))
        if self.choice.lacks(case) and not self._replay.direct.issuperset(case.node.inputs):
            self.choice.offer(itertools.islice(self._parts(case, survey), _CANDIDATES))
        return not self.choice.lacks(case)

    def _witnesses(self, case: Case, survey: Outcome) -> Iterator[list[int]]:
        """The records behind rows that show it, starting with those that add the fewest to the choice."""
        chosen, ranked = set(self.choice.numbers), {}
        for rows in itertools.islice(case.evidence(survey), _RANKED):
            first = tuple(itertools.islice(survey.inputs(rows), MOST_RECORDS + 1))
            ranked[first] = (any(map(is_first, first)), len(set(first) - chosen)), rows
        limit = self._replay.work + 5 * max(self._sample, 1_000)
        for first, (_, rows) in sorted(ranked.items(), key=lambda each: each[1][0])[:_CANDIDATES]:
            if self._replay.work > limit:
                return
            if (found := self.choice.least(case, survey.inputs(rows), case not in self.oversized)) is not None:
                yield found
            elif len(first) > MOST_RECORDS:
                self.oversized.add(case)
            if not self._may_go_on():  # each case still gets its one best candidate
                return

    def _parts(self, case: Case, survey: Outcome) -> Iterator[list[int]]:
        """A part of a group may do what no whole one does, such as fail a test of its size."""
        nodes = self._replay.upstream([case.node.id])
        rows = survey.run.rows[case.node.inputs[case.side or 0]]
        for turn in range(_PARTS if rows else 0):
            thin = self._random, 1 + 3 * turn // _PARTS
            some = list(itertools.islice(survey.inputs([self._random.choice(rows)], thin), MOST_RECORDS))
            with contextlib.suppress(TooLarge):
                if self._may_go_on() and case.is_shown(self._replay.exactly(some, nodes)):
                    yield some

    def _invent(self, case: Case, front: Node) -> bool:
        clues = self._clues(case, front)
        for base in self._bases(case, front):
            trials = Trials(self._replay, case, front, base, clues)
            inventions = trials.inventions(min(self._sample // 8 + 50, self._trials_left), self._may_go_on)
            for invention in itertools.islice(inventions, 4 * _INVENTIONS):
                self._seek(invention)
                if self.choice.lacks(case):
                    self.choice.offer([invention.numbers])
                if not self.choice.lacks(case):
                    break
            self._trials_left = max(self._trials_left - trials.count, 50)
            if not self.choice.lacks(case):
                return True
        return False

    def _seek(self, invention: Invention) -> None:
        """What a made-up record needed says what to look for in the rest of the input."""
        for source, text in invention.needles[:1]:
            if not text.strip() or self._supplies[source].is_spent or (source, text) in self._searched:
                return
            self._searched.add((source, text))
            most = min(self._bytes_left, self._sample * _SEARCHED_BYTES // 2)
            placed, read = self._supplies[source].find(text, most)
            self._bytes_left -= read
            if placed:
                self._found += self._replay.real(source, placed)
                others = [each for each in invention.numbers if source_of(each) != source]
                known = (numbers[: self._sample] for numbers in self.sampled.values())
                nodes = self._replay.upstream(case.node.id for case in self._lacking())
                self._cover(self._survey(nodes, itertools.chain(self._found, others, *known), is_of_sample=False))

    def _bases(self, case: Case, front: Node) -> Iterator[list[int]]:
        """Few records that reach each input. The larger side comes first, as the likelier to hold any key."""
        needed = [front.inputs[case.side]] if case.side is not None and front is case.node else front.inputs
        sides = sorted(needed, key=lambda each: -len(self._surveys[each].run.rows[each]))
        for base in itertools.islice(zip(*map(self._reaching, sides), strict=False), _BASES):
            yield list(dict.fromkeys(itertools.chain(*base)))

    def _reaching(self, node: int) -> Iterator[list[int]]:
        """One from the choice and one from the sample, or as many from either."""
        found = []
        for outcome, turn in itertools.product(self._outcomes(node), range(_BASES)):
            for row in outcome.run.rows[node][turn : turn + 1]:
                if numbers := self.choice.least(gives(self._replay.nodes[node]), outcome.inputs([row])):
                    found.append((any(map(is_first, numbers)), turn, numbers))
        return itertools.cycle(numbers for _, _, numbers in sorted(found, key=lambda each: each[:2]))

    def _clues(self, case: Case, front: Node) -> Clues:
        def constants(nodes: Iterable[Node]) -> Iterator[object]:
            for node in nodes:
                yield from self._operators[node.id].options.get("constants", ())
                yield from Reading(node.functions).constants

        own = usable(constants([front, case.node]))[:_CONSTANTS]
        earlier = usable(constants(reversed(self._replay.upstream(front.inputs))))[:_CONSTANTS]
        delimiters = {source: self._operators[source].options.get("delimiter") for source in self._supplies}
        return Clues(own, earlier, delimiters, self.sampled)

    def _polish(self) -> None:
        """Tries other real records in the place of each, for one that says as much with fewer rows."""
        self.choice.prune()
        for turn in range(min(_SWAPS, self._sample) if self.choice.numbers else 0):
            numbers = self.choice.numbers
            old = numbers[turn % len(numbers)]
            for new in self.sampled[source_of(old)][turn // len(numbers) :][:1]:
                if self._may_go_on() and new not in numbers and not is_first(new):
                    self.choice.consider([new if each == old else each for each in numbers])
        self.choice.prune()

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
from activedata.dataflow.illustrating.replay import Outcome, Replay, TooLarge, is_first, is_made_up, source_of
from activedata.dataflow.illustrating.supplies import Supply
from activedata.dataflow.illustrating.synthesis import Clues, Invention, Trials
from activedata.dataflow.local import Crash, Node, Row
from activedata.dataflow.plan import Operator

FURTHER = 10
"""The samples of the sources in the way may grow, between them, to so many times the size of one."""
_SEARCHED_BYTES = 50_000
"""For each record of the sample, over all searches for text. One search may take half."""
_RANKED, _CANDIDATES, _PARTS = 300, 12, 90
"""For one case: rows that are looked at, sets of records that are judged, and parts of groups that are tried."""
_BASES, _KEYS, _INVENTIONS, _CONSTANTS = 2, 40, 3, 40
"""Sets of records that are changed, a join's keys that are sought, successes wanted of one set, and values tried."""
_SWAPS = 200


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
        """Of real input records, at operators that see them singly, and at any that is in the way of a case."""
        self.oversized: set[Case] = set()
        """The sample shows these, and no small part of it was found to."""
        self._replay, self._operators, self._supplies, self._cases = replay, operators, supplies, cases
        self._sample, self._random = sample, random.Random(0)
        self._most_work, self._trials_left = 100 * max(sample, 1_000), sample
        self._bytes_left, self._searched = sample * _SEARCHED_BYTES, set[tuple[int, str]]()
        self._found: list[int] = []
        self._finds = self.choice.outcome
        """What searches for text have turned up, and a survey of that."""
        self._surveys: dict[int, Outcome] = {}
        """For each operator, the last that reached it."""

    def run(self) -> list[int]:
        for size in 200, 2_000, self._sample:
            self._widen(self._lacking() if self._surveys else self._cases, None, min(size, self._sample))
        lacking = self._lacking()
        behind = self._replay.upstream(self.front(case).id for case in lacking)
        if sources := [each.id for each in behind if len(self.sampled.get(each.id, ())) == self._sample]:
            self._widen(lacking, sources, self._sample + (FURTHER - 1) * self._sample // len(sources))
        failed: dict[Case, Node] = {}
        for case in [*self._cases, *self._cases]:  # twice, since what is made up for one case may undo an earlier one
            if case not in failed and not self._take(case, self._surveys[case.node.id]):
                front = self.front(case)
                if (front is not case.node and front in failed.values()) or not self._reach(case, front):
                    failed[case] = front
        self._polish()
        for front in map(self.front, self._lacking()):
            if crashes := self._surveys[front.id].run.crashes.get(front.id):
                self.crashes.setdefault(front.id, crashes)
        return self.choice.numbers

    def front(self, case: Case) -> Node:
        """The operator that is in the way of a case: its own, or an earlier one that nothing gets past."""
        node, needed = case.node, case.node.inputs if case.side is None else [case.node.inputs[case.side]]
        while empty := [each for each in needed if not any(o.run.rows[each] for o in self._outcomes(each))]:
            node = self._replay.nodes[empty[0]]
            needed = node.inputs
        return node

    def surveyed(self, node: int) -> list[Row]:
        """What that operator makes of the sample."""
        return self._surveys[node].run.rows[node]

    def _outcomes(self, node: int) -> list[Outcome]:
        return [self.choice.outcome, self._finds, self._surveys[node]]

    def _lacking(self) -> list[Case]:
        return [case for case in self._cases if self.choice.lacks(case)]

    def _may_go_on(self) -> bool:
        return self._replay.work < self._most_work

    def _widen(self, cases: Sequence[Case], sources: list[int] | None, size: int) -> None:
        """Brings the samples of those sources, or of all that the cases need, to that size."""
        nodes = self._replay.upstream(case.node.id for case in cases)
        needed = [node.id for node in nodes if node.kind == plan.SOURCE]
        if sum(self._grow(source, size) for source in sources or needed) or not self._surveys:
            survey = self._survey(nodes, itertools.chain(*map(self.sampled.__getitem__, needed)))
            self._surveys |= dict.fromkeys(survey.run.rows, survey)
            self.crashes |= {node: each for node, each in survey.run.crashes.items() if node in self._replay.direct}
            self._cover(survey)

    def _grow(self, source: int, size: int) -> bool:
        new = self._replay.real(source, self._supplies[source].more(size - len(self.sampled[source])))
        self.sampled[source] += sorted(new, key=is_first)  # a header is the last resort as an example
        return bool(new)

    def _survey(self, nodes: Sequence[Node], numbers: Iterable[int]) -> Outcome:
        return self._replay.survey(dict.fromkeys(itertools.chain(self.choice.numbers, numbers)), nodes)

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

    def _reach(self, case: Case, front: Node) -> bool:
        """A record that has no match by itself may have one in the choice, so that case is tried beside it too."""
        return self._invent(case, front) or (case.side is not None and self._invent(case, front, is_undone=True))

    def _invent(self, case: Case, front: Node, is_undone: bool = False) -> bool:
        """Real records come first even here: a join may have a real partner for any of several keys.

        A case that the choice has undone is tried beside the choice, since its old records would still show it alone.
        """
        clues, inventions = self._clues(case, front), list[list[int]]()
        for turn, base in enumerate(self._bases(case, front)):
            if turn >= _BASES and not (inventions and self._may_seek(base)):
                break
            trials = Trials(self._replay, case, front, base, clues, self.choice.numbers if is_undone else ())
            most = min(self._sample // 8 + 50, self._trials_left)
            for invention in itertools.islice(trials.inventions(most, self._may_go_on), _INVENTIONS):
                inventions.append(invention.numbers)
                self._seek(invention)
                if not self.choice.lacks(case):
                    return True
                if turn:
                    break
            self._trials_left = max(self._trials_left - trials.count, 50)
        self.choice.offer(inventions[:_CANDIDATES])
        for numbers in () if is_undone else inventions[:_BASES]:
            if self.choice.lacks(case) and self._may_go_on():
                self._trade(numbers)
        return not self.choice.lacks(case)

    def _trade(self, numbers: list[int]) -> None:
        """Records for one case may undo another, as by matching the only unmatched record. That is shown anew."""
        shown = [case for case in self._cases if not self.choice.lacks(case)]
        with self.choice.trying(numbers):
            for case in shown:
                if not self._take(case, self._surveys[case.node.id]):
                    self._invent(case, self.front(case), is_undone=True)

    def _may_seek(self, numbers: Iterable[int]) -> bool:
        return self._bytes_left > 0 and not all(self._supplies[source_of(each)].is_spent for each in numbers)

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
                others = [each for each in invention.numbers if not is_made_up(each)]
                self._finds = self._survey(list(self._replay.nodes.values()), [*self._found[-1_000:], *others])
                self._cover(self._finds)

    def _bases(self, case: Case, front: Node) -> Iterator[list[int]]:
        """Few records that reach each input. The larger side comes first, as the likelier to hold any key."""
        needed = [front.inputs[case.side]] if case.side is not None and front is case.node else front.inputs
        sides = sorted(needed, key=lambda each: -len(self._surveys[each].run.rows[each]))
        reaching = [self._reaching(side, _KEYS if len(sides) > 1 else _BASES) for side in sides]
        for turn in range(max(map(len, reaching)) if reaching and all(reaching) else 0):
            yield list(dict.fromkeys(itertools.chain(*(each[turn % len(each)] for each in reaching))))

    def _reaching(self, node: int, count: int) -> list[list[int]]:
        """The choice, the finds and the sample take turns."""
        found, case, outcomes = dict[tuple[int, ...], None](), gives(self._replay.nodes[node]), self._outcomes(node)
        for turn, outcome in itertools.product(range(count), outcomes):
            for row in outcome.run.rows[node][turn : turn + 1] if len(found) < count and self._may_go_on() else ():
                if numbers := self.choice.least(case, outcome.inputs([row]), thoroughly=not found):
                    found[tuple(numbers)] = None
        return sorted(map(list, found), key=lambda numbers: any(map(is_first, numbers)))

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

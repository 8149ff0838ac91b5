"""What an example has to show of each operator, and the measures of how well it does."""

from __future__ import annotations

import itertools
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from activedata.dataflow import local, plan
from activedata.dataflow.illustrating.replay import Outcome, is_made_up
from activedata.dataflow.local import Node, Row
from activedata.dataflow.plan import Operator

Evidence = Iterator[Sequence[Row]]


class Case(NamedTuple):
    node: Node
    name: str
    find: Callable[[Case, Outcome], Evidence]
    side: int | None = None
    """The input that it is about, if it is about one."""

    def evidence(self, outcome: Outcome) -> Evidence:
        """Each set of rows that shows it."""
        return self.find(self, outcome)

    def is_shown(self, outcome: Outcome) -> bool:
        return next(self.find(self, outcome), None) is not None

    @property
    def is_measured(self) -> bool:
        return self.name != _GIVES


class Measures(NamedTuple):
    realism: float
    """The share of the input records that are real."""
    conciseness: float
    """The mean of min(1, cases / records after it), over the operators that have cases."""
    completeness: float
    """The mean share of their cases that is shown."""
    strict_conciseness: float
    """As `conciseness`, over every table. One that has no cases, as of a load or a map, counts as having one."""

    def labelled(self) -> dict[str, float]:
        return {name.replace("_", " "): value for name, value in self._asdict().items()}


_GIVES = "a record comes out"


def gives(node: Node) -> Case:
    """Every table should have a record, whether or not its operator has cases."""
    return Case(node, _GIVES, _outputs)


def cases_of(operator: Operator, node: Node) -> list[Case]:
    if operator.options.get("quiet"):
        return []
    if node.kind == "filter":
        return [Case(node, "a record passes", _outputs), Case(node, "a record fails", _dropped)]
    if node.kind in (plan.GROUP, plan.AGGREGATE):
        name = "a duplicate is dropped" if operator.options.get("distinct") else "a group has two records"
        return [Case(node, name, _twins)]
    if node.kind == plan.COGROUP:
        return [Case(node, "a group has two records", _matches if len(node.inputs) > 1 else _twins)]
    if node.kind == local.SUBTRACT:
        return [Case(node, "a record stays", _unmatched, 0), Case(node, "a record is taken away", _matches)]
    if node.kind == plan.JOIN:
        outer = [(side, name) for side, name in enumerate(("left", "right")) if node.outer[side]]
        lone = [Case(node, f"a {name} record has no match", _unmatched, side) for side, name in outer]
        return [Case(node, "two records match", _matches), *lone]
    if node.kind == plan.PASS and len(node.inputs) > 1:
        return [Case(node, f"a record comes from input {n + 1}", _arrivals, n) for n in range(len(node.inputs))]
    return []


def measure(tables: Sequence[Sequence[Case]], numbers: Sequence[int], outcome: Outcome) -> Measures:
    """Each table's cases end with that it `gives` a record.

    An operator with no cases is incomplete in one event only: it is given records and leaves none.
    """
    cases = list(dict.fromkeys(itertools.chain(*tables)))
    shown: dict[int, list[bool]] = {}
    rows, plain = outcome.run.rows, []
    for case in cases:
        if case.is_measured:
            shown.setdefault(case.node.id, []).append(case.is_shown(outcome))
        else:
            plain.append(case.node)
    barren = [n for n in plain if not rows[n.id] and all(rows[each] for each in n.inputs) and n.id not in shown]
    return Measures(
        _mean([not is_made_up(number) for number in numbers]),
        conciseness(cases, outcome),
        _mean([*map(_mean, shown.values()), *[0] * len(barren)]),
        _mean([_share(len({case.name for case in own[:-1]}) or 1, rows[own[-1].node.id]) for own in tables]),
    )


def conciseness(cases: Iterable[Case], outcome: Outcome) -> float:
    counts = Counter(case.node.id for case in cases if case.is_measured)
    return _mean([_share(count, outcome.run.rows[node]) for node, count in counts.items()])


def _share(cases: int, rows: Sequence[Row]) -> float:
    return min(1, cases / max(len(rows), 1))


def _mean(values: Sequence[float]) -> float:
    return statistics.fmean(values) if values else 1.0


def _outputs(case: Case, outcome: Outcome) -> Evidence:
    return zip(outcome.run.rows[case.node.id])


def _dropped(case: Case, outcome: Outcome) -> Evidence:
    return zip(outcome.dropped[case.node.id])


def _arrivals(case: Case, outcome: Outcome) -> Evidence:
    return zip(outcome.run.rows[case.node.inputs[case.side or 0]])


def _twins(case: Case, outcome: Outcome) -> Evidence:
    for (rows,) in outcome.run.keyed[case.node.id].values():
        yield from itertools.islice(itertools.pairwise(rows), 4)


def _matches(case: Case, outcome: Outcome) -> Evidence:
    for sides in outcome.run.keyed[case.node.id].values():
        if len(present := [rows for rows in sides if rows]) > 1:
            yield from itertools.product(*(rows[:2] for rows in present[:2]))


def _unmatched(case: Case, outcome: Outcome) -> Evidence:
    own = case.side or 0
    for sides in outcome.run.keyed[case.node.id].values():
        if not sides[1 - own]:
            yield from zip(sides[own][:2])

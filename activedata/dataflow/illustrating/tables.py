"""From a plan to its illustration. Every table comes from one last replay of the chosen records."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from activedata import InvalidInput
from activedata.dataflow import local, plan
from activedata.dataflow.illustrating.cases import Case, Measures, cases_of, gives, measure
from activedata.dataflow.illustrating.choice import MOST_RECORDS
from activedata.dataflow.illustrating.constants import Reading
from activedata.dataflow.illustrating.illustration import PLAIN_SAMPLE, Example, Illustration, Table, Unreached
from activedata.dataflow.illustrating.replay import Outcome, Replay, TooLarge, is_made_up
from activedata.dataflow.illustrating.search import Search
from activedata.dataflow.illustrating.supplies import Supply, scattered
from activedata.dataflow.local import Crash, Node, Row
from activedata.dataflow.plan import Functions, Operator, Site
from activedata.net.text import check_count

SAMPLE = 10_000
"""Records of each source, by default."""
_MOST_SAMPLE, _MOST_ROWS, _CELL, _NAMED = 100_000, 200_000, 200, 3

Redact = Callable[[Any], object]


class View(NamedTuple):
    """A table that is wanted. It has the cases of all the operators since the tables before it."""

    name: str
    kind: str
    site: Site
    operator: Operator
    columns: tuple[str, ...] = ()
    show: Callable[[Any], str] = repr
    inputs: tuple[str, ...] | None = None
    """As the user wrote them, if the plan may take a short cut."""


class Check(NamedTuple):
    """What a run would report of the records after an operator, though no table shows it."""

    operator: Operator
    told: str
    """It follows "3 of 200 records in the sample"."""
    fault: Callable[[Any], str | None]
    """What is wrong with a record, if anything. That is not redacted."""
    of_synthetic: bool = False
    """Whether the fault of a made-up record says anything of the real ones."""


def checked(sample: int) -> int:
    return check_count(sample, "sample", most=_MOST_SAMPLE)


def illustrate(
    name: str,
    views: Sequence[View],
    supplies: Mapping[Operator, Supply],
    sample: int,
    *,
    functions_of: Callable[[Operator], Functions] = lambda operator: operator.functions,
    left_out: Mapping[str, str] | None = None,
    redact: Redact | None = None,
    checks: Sequence[Check] = (),
) -> Illustration:
    """Each view comes after those that it is made from. An operator with a supply counts as a source."""
    operators = {each.id: each for each in since([view.operator for view in views], supplies)}
    given = {each.id: supply for each, supply in supplies.items() if each.id in operators}
    replay = Replay([_node(each, each in supplies, functions_of) for each in operators.values()], _MOST_ROWS)
    owned, inputs = _owned(views, replay, operators)
    cases = sorted(dict.fromkeys(case for own in owned for case in own), key=lambda case: case.node.id)
    try:
        search = Search(replay, operators, given, cases, sample)
        outcome = replay.afresh(numbers := search.run())
    except TooLarge as error:
        raise InvalidInput(f"{error} makes over {_MOST_ROWS:,} records of next to none, too many to show.") from None
    teller = _Teller(replay, search, outcome, redact)
    crashes = [teller.warning(*each) for each in sorted((outcome.run.crashes | search.crashes).items())]
    faults = [told for each in checks if each.operator.id in operators and (told := teller.fault(each))]
    return Illustration(
        name,
        tuple(map(teller.table, views, owned, inputs)),
        measure(owned, numbers, outcome),
        _of_plain_sample(replay, search, owned),
        tuple(each for view, own in zip(views, owned, strict=True) for each in teller.unreached(view, own)),
        dict(left_out or {}),
        (*faults, *crashes),
    )


def since(lasts: Sequence[Operator], starts: Mapping[Operator, object]) -> list[Operator]:
    """Those operators and all that they depend on, as far back as the starts, each after its inputs."""
    found, fringe = set(lasts), list(lasts)
    while fringe:
        new = set(() if (operator := fringe.pop()) in starts else operator.inputs) - found
        found |= new
        fringe += new
    return sorted(found, key=lambda each: each.id)


def _node(operator: Operator, is_supplied: bool, functions_of: Callable[[Operator], Functions]) -> Node:
    if is_supplied:
        return Node(operator.id, plan.SOURCE, str(operator), (), ())
    if operator.kind == plan.SOURCE:  # constants, which are in every replay
        return Node(operator.id, local.WHOLE, str(operator), (), (operator.options["records"].copy,))
    node = local.exact(operator, functions_of)
    assert node is not None, "what only an engine can run has a supply"
    return node


def _owned(
    views: Sequence[View], replay: Replay, operators: Mapping[int, Operator]
) -> tuple[list[list[Case]], list[tuple[str, ...]]]:
    """Each view's cases, and the names of the views that it is made from."""
    names: dict[int, str] = {}
    owned, inputs = [], []
    for view in views:
        seen, before, queue = set(), [], [view.operator.id]
        for each in queue:  # it grows
            if each in names:
                before.append(names[each])
            elif each not in seen:
                seen.add(each)
                queue += replay.nodes[each].inputs
        constants = {each for each in seen if replay.nodes[each].kind == local.WHOLE and not replay.nodes[each].inputs}
        own = [each for each in sorted(seen) if constants.isdisjoint(replay.nodes[each].inputs)]
        cases = [case for each in own for case in cases_of(operators[each], replay.nodes[each])]
        owned.append([*cases, gives(replay.nodes[view.operator.id])])
        inputs.append(tuple(dict.fromkeys(before)) if view.inputs is None else view.inputs)
        names[view.operator.id] = view.name
    return owned, inputs


def _of_plain_sample(replay: Replay, search: Search, owned: Sequence[Sequence[Case]]) -> Measures:
    samples = [each[:200] for each in search.sampled.values()]
    numbers = [each[index] for each in samples for index in list(scattered(len(each)))[:PLAIN_SAMPLE]]
    try:
        return measure(owned, numbers, replay.exactly(numbers))
    except TooLarge:
        return measure(owned, numbers, replay.survey(sorted(numbers), list(replay.nodes.values())))


class _Teller:
    """Puts what was found into words. No record and no error's message leaves it unredacted."""

    def __init__(self, replay: Replay, search: Search, outcome: Outcome, redact: Redact | None) -> None:
        self._replay, self._search, self._outcome, self._redact = replay, search, outcome, redact
        self._has_synthetic = any(map(is_made_up, search.choice.numbers))

    def table(self, view: View, cases: list[Case], inputs: tuple[str, ...]) -> Table:
        rows = tuple(self._example(view, row) for row in self._outcome.run.rows[view.operator.id])
        measured = [case for case in cases if case.is_measured]
        shown = {c.name: all(e.is_shown(self._outcome) for e in measured if e.name == c.name) for c in measured}
        columns = () if self._redact else view.columns
        return Table(view.name, view.kind, str(view.site), view.site.text, inputs, columns, rows, shown)

    def unreached(self, view: View, cases: list[Case]) -> list[Unreached]:
        """That a table is empty is told only where it is that table's doing, and no case says so already."""
        lacking = [case for case in cases if not case.is_shown(self._outcome)]
        if lacking and not lacking[-1].is_measured:
            is_own = self._search.front(lacking[-1]).title == lacking[-1].node.title
            lacking = lacking if is_own and len(lacking) == 1 else lacking[:-1]
        return [Unreached(view.name, case.name, *self._reason(case)) for case in lacking]

    def warning(self, node: int, crashes: list[Crash]) -> str:
        row, error = crashes[0]
        if isinstance(error, local.Uncopyable):
            return f"{self._replay.nodes[node].title} is not shown in full, though a run may work: {error}"
        cause = type(error).__name__ + ("" if self._redact else _cut(f": {error}").removesuffix(": "))
        record = "" if row is None else f" on {self._shown(row.record, repr)}"
        more = f", and on {len(crashes) - 1:,} more of the sample" * (len(crashes) > 1)
        return f"{self._replay.nodes[node].title} raises{record}{more}: {cause}"

    def fault(self, check: Check) -> str | None:
        chosen = self._outcome.run.rows[check.operator.id]
        chosen = [row for row in chosen if check.of_synthetic or not self._is_synthetic(row)]
        for name, rows in ("sample", self._search.surveyed(check.operator.id)), ("example", chosen):
            if faults := [fault for row in rows if (fault := check.fault(row.record))]:
                count = f"{len(faults):,} of {len(rows):,} record{'s' * (len(rows) > 1)}"
                return f"{count} in the {name} {check.told}: {faults[0]}"
        return None

    def _is_synthetic(self, row: Row) -> bool:
        return self._has_synthetic and any(map(is_made_up, self._outcome.inputs([row])))

    def _reason(self, case: Case) -> tuple[str, tuple[str, ...]]:
        front = self._search.front(case)
        if front.kind == plan.SOURCE:
            return f"{front.title} has no records.", ()
        if case in self._search.oversized:
            return f"The sample has one, but no {MOST_RECORDS} of its records were found to give it.", ()
        nodes = self._replay.upstream([front.id])[::-1]
        if prolific := next((node for node in nodes if node.id in self._replay.overflowed), None):
            return f"{prolific.title} makes over {_MOST_ROWS:,} records of those that were tried.", ()
        names = tuple(dict.fromkeys(name for node in nodes for name in Reading(node.functions).functions))[:_NAMED]
        told = "No record that was read or made up " + (
            "gives one." if front is case.node else f"gets past {front.title}."
        )
        return told + f" In the way: {', '.join(names)}." * bool(names), names

    def _example(self, view: View, row: Row) -> Example:
        is_synthetic = self._is_synthetic(row)
        if self._redact:
            return Example(shown := self._shown(row.record, view.show), (shown,), is_synthetic)
        fits = isinstance(row.record, tuple | list) and len(row.record) == len(view.columns) > 0
        cells = tuple(self._shown(each, view.show) for each in (row.record if fits else [row.record]))
        return Example(row.record, cells, is_synthetic)

    def _shown(self, record: Any, show: Callable[[Any], str]) -> str:
        with contextlib.suppress(Exception):
            return _cut(str(self._redact(local.fresh(record))) if self._redact else show(record))
        return f"<{type(record).__name__}>"


def _cut(text: str) -> str:
    return text if len(text) <= _CELL else text[: _CELL - 3] + "..."

"""Finds the candidates for each variable, and the pairs for each relation.

It may find too much, since the final SELECT judges every condition, but never too little. So it draws only on the
conditions that a block cannot do without, and a block inside another never narrows the outer one's variables.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from activedata.net.iql.query import (
    INFLUENCES,
    Attribute,
    Block,
    Comparison,
    Condition,
    Constant,
    Either,
    Query,
    Relation,
    Variable,
    is_filter,
)
from activedata.net.iql.values import Among, Holding
from activedata.service.iql import walks
from activedata.service.iql.elements import CONTAINERS, PARTS, Element, Elements, pages, read
from activedata.service.iql.tables import Tables
from activedata.store.records import Version

Pages = Iterable[list[Version]]
_SELECTIVITY = 10
"""By how much a condition on a variable's attributes is taken to narrow it."""


class Search:
    def __init__(self, query: Query, graph: Elements, tables: Tables) -> None:
        """Raises `InvalidQuery` for an unknown type."""
        self._graph, self._tables = graph, tables
        self._types = {each: [type.models(graph.processes) for type in each.types] for each in query.variables}
        self._candidates: dict[Variable, set[Element]] = {}
        self._paired: set[Relation] = set()

    def fill(self, block: Block) -> None:
        """Fills the tables of a block and of those inside it."""
        while waiting := [variable for variable in block.variables if variable not in self._candidates]:
            if not (self._look_up(block, waiting) or self._follow(block)):
                self._scan(block, waiting)
            if not all(self._candidates.get(variable, True) for variable in block.variables):
                return  # the block has no rows, whatever the others are
        self._finish(block.conditions)

    def _look_up(self, block: Block, waiting: list[Variable]) -> bool:
        for variable in waiting:
            if (ids := self._ids(variable, block.conditions)) is not None:
                models = self._graph.processes if variable.intersection else self._types[variable][0]
                self._admit(block, variable, self._graph.named(models, ids))
                return True
        return False

    def _follow(self, block: Block) -> bool:
        """Walks a relation from a side that is known, and is the smallest such, to one that is not."""
        known = self._candidates
        ways = [
            (relation, near, far)
            for relation in block.conditions
            if isinstance(relation, Relation) and not relation.negated
            for near, far in itertools.permutations([relation.left, relation.right])
            if near in known and far not in known
        ]
        if not ways:
            return False
        relation, near, far = min(ways, key=lambda way: len(known[way[1]]))
        forward = near is relation.left
        self._admit(block, far, self._versions(walks.reach(self._graph, relation, known[near], forward)))
        matched = self._pair(relation, forward)
        if near in block.variables:
            known[near] = matched
        return True

    def _scan(self, block: Block, waiting: list[Variable]) -> None:
        """With nothing to start from, reads all of a tag, or else of the type that seems smallest."""
        graph = self._graph
        for variable, condition in itertools.product(waiting, block.conditions):
            match condition:
                case Comparison(Attribute(owner, ("tags",), Holding(str(tag))), "=", Constant(True)) if (
                    owner is variable
                ):
                    return self._admit(block, variable, graph.tagged(tag))

        def cost(variable: Variable) -> float:
            size = min(map(graph.estimate, self._types[variable])) * (_SELECTIVITY if variable.intersection else 1)
            return float(size / _SELECTIVITY ** len(_filters(block, variable)))

        variable = min(waiting, key=cost)
        found: Pages = graph.of(min(self._types[variable], key=graph.estimate))
        if variable.intersection:
            found = self._versions(walks.closure(graph, [graph.keep(v) for page in found for v in page], PARTS))
        return self._admit(block, variable, found)

    def _ids(self, variable: Variable, conditions: Sequence[Condition]) -> set[str] | None:
        """The ids to which the conditions confine a variable, if they do."""
        options: list[Iterable[Any]] = []
        own = Attribute(variable, ("id",))
        for condition in conditions:
            match condition:
                case Comparison(Attribute(owner, ("id",), Among(ids)), "=", Constant(True)) if owner is variable:
                    options.append(ids)
                case Comparison(left, "=", right) if own in (left, right):
                    other = right if left == own else left
                    if isinstance(other, Constant):
                        options.append([other.value])
                    elif other.variable in self._candidates:
                        options.append([read(self._graph.versions[e], other) for e in self._candidates[other.variable]])
                case Either(branches):
                    found = [self._ids(variable, branch) for branch in branches]
                    if None not in found:
                        options.append([id for each in found for id in each or ()])
        return min(({id for id in ids if isinstance(id, str)} for ids in options), key=len, default=None)

    def _admit(self, block: Block, variable: Variable, found: Pages) -> None:
        """Takes as candidates those that have the variable's type, and meet the conditions on it alone."""
        graph, filters = self._graph, _filters(block, variable)
        candidates = self._candidates[variable] = set()
        for page in found:
            present = [version for version in page if version.tokens or not version.key]  # the others were pruned
            fit = {graph.number(version): version for version in self._typed(variable, present)}
            candidates.update(graph.keep(fit[element]) for element in self._tables.add(variable, fit, filters))

    def _typed(self, variable: Variable, versions: list[Version]) -> Iterator[Version]:
        graph, types = self._graph, self._types[variable]
        if not variable.intersection:
            yield from (version for version in versions if version.model in types[0])
            return
        walks.closure(graph, elements := list(map(graph.keep, versions)), CONTAINERS)  # one fetch for all
        for element in elements:
            around = {graph.versions[each].model for each in walks.closure(graph, [element], CONTAINERS)}
            if all(around & models for models in types):
                yield graph.versions[element]

    def _finish(self, conditions: Iterable[Condition]) -> None:
        for condition in conditions:
            if isinstance(condition, Block):
                self.fill(condition)
            elif isinstance(condition, Either):
                self._finish(itertools.chain(*condition.branches))
            elif isinstance(condition, Relation) and condition not in self._paired:
                left, right = self._candidates[condition.left], self._candidates[condition.right]
                forward = len(left) <= len(right)
                walks.reach(self._graph, condition, left if forward else right, forward)  # one fetch for all
                self._pair(condition, forward)

    def _pair(self, relation: Relation, forward: bool) -> set[Element]:
        """Records the related pairs of candidates. Returns those on the side it walked from that are in any."""
        graph, matched = self._graph, set()
        near, far = (self._candidates[side] for side in [relation.left, relation.right][:: 1 if forward else -1])

        def pairs() -> Iterator[tuple[Element, Element, int]]:
            for start in near if far else ():
                if ends := walks.reach(graph, relation, [start], forward) & far:
                    matched.add(start)
                    graded = relation.name == INFLUENCES
                    sure = walks.reach_for_certain(graph, relation, [start], forward) if graded else ends
                    for end in ends:
                        yield (start, end, int(end in sure)) if forward else (end, start, int(end in sure))

        self._tables.relate(relation, pairs())
        self._paired.add(relation)
        return matched

    def _versions(self, elements: Iterable[Element]) -> Pages:
        return pages(self._graph.versions[element] for element in sorted(elements))


def _filters(block: Block, variable: Variable) -> list[Condition]:
    return [condition for condition in block.conditions if is_filter(condition, variable)]

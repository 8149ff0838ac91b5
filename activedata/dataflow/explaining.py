"""Iterative backward tracing: a part of the input on which the job gives the chosen outputs.

First the outputs are traced back, but where some of a key's values give its result by themselves, as with `min`, only
those are followed. Among equals, that is the one with the fewest inputs behind it: in a loop, the round that first
derived it. Then the job is replayed on what was found. While that fails, the first operator is found at which the
replay went astray on the way to the outputs, and what the real run had there is traced too.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from activedata import Refused
from activedata.dataflow import boxes, local, plan
from activedata.dataflow.findings import Record
from activedata.dataflow.likeness import alike, missing
from activedata.dataflow.local import Node, Run
from activedata.dataflow.plan import Operator
from activedata.dataflow.queries import Queries
from activedata.dataflow.task import shorten

Key = tuple[int, Any]
"""An operator, and one of its keys. That is also the origin of the key's result."""
Sources = dict[int, dict[int, Record]]
"""The chosen records of each source, by position."""

_ABSENT = object()


class NotDeterministic(Refused):
    """A replay that has all that the job had gives another result."""


def values(sources: Sources) -> dict[int, dict[int, Any]]:
    return {id: {position: each.record for position, each in records.items()} for id, records in sources.items()}


class Search:
    def __init__(self, queries: Queries, last: Operator) -> None:
        self.nodes = local.nodes(last, lambda each: queries.functions(each, detached=True))
        self._queries, self._last = queries, last
        self._operators = {each.id: each for each in last.upstream()}
        self._records: dict[int, Record] = {}
        self._results: defaultdict[int, dict[Any, Any]] = defaultdict(dict)
        self._contributors: dict[Key, list[Any]] = {}
        """These three are the real run's, as far as they have been asked for."""
        self._chosen: dict[Key, list[Any]] = {}
        self._weights: dict[Key, int] = {}
        self._settled: set[Key] = set()
        """The keys that have been given all that they lacked."""

    @property
    def traced(self) -> int:
        """How many input records plain backward tracing has reached."""
        return len(self._records)

    def explain(self, outputs: list[tuple[Any, Any]]) -> Sources:
        """Takes each output with its origin. Raises `NotDeterministic`."""
        wanted, roots = [record for record, _ in outputs], [origin for _, origin in outputs]
        self._learn(roots)
        while True:
            needed = self._needed(roots)
            sources = self._sources(origin for origin in needed if type(origin) is int)
            replay = local.run(self.nodes, values(sources))
            if not (lacking := missing(wanted, (row.record for row in replay.rows[self._last.id]))):
                break
            if (more := self._mend(replay, needed)) is None:
                raise self._unsteady(f"its replay does not give {shorten(lacking[0])}", replay, sources)
            self._learn(more)
            roots += more
        if missing(wanted, (row.record for row in local.run(self.nodes, values(sources)).rows[self._last.id])):
            raise self._unsteady("two replays of the same records differ", replay, sources)
        return sources

    def _learn(self, origins: Iterable[Any]) -> None:
        """Traces them all the way back, and chooses among the contributors of each key on the way."""
        keys: defaultdict[int, set[Any]] = defaultdict(set)
        positions: set[int] = set()
        while True:
            for origin in boxes.leaves(origins):
                if type(origin) is int:
                    positions.add(origin)
                elif origin not in self._contributors:
                    keys[origin[0]].add(origin[1])
            if not keys:
                break
            origins, latest = list[Any](), max(keys)  # so that each shuffle is read once
            asked = keys.pop(latest)
            self._contributors |= {(latest, key): [] for key in asked}
            for key, result, contributors in self._queries.contributors(self._operators[latest], asked):
                self._results[latest][key], self._contributors[latest, key] = result, contributors
                origins += contributors
        self._records |= self._queries.records(positions.difference(self._records))
        if undecided := self._contributors.keys() - self._chosen.keys():
            real = local.run(self.nodes, values(self._sources(self._records)), self._results)
            nodes = {node.id: node for node in self.nodes}
            for key in sorted(undecided, key=lambda key: key[0]):
                self._chosen[key] = self._choose(nodes[key[0]], key, real)
                self._weights[key] = sum(map(self._weight, self._chosen[key]))

    def _choose(self, node: Node, key: Key, real: Run) -> list[Any]:
        everyone, result = self._contributors[key], self._results[node.id].get(key[1], _ABSENT)
        if node.kind != plan.AGGREGATE or len(everyone) < 2:
            return everyone
        known, [rows] = set(everyone), real.keyed[node.id].get(key[1], [[]])
        rows = [row for row in rows if row.origin in known]

        def gives(some: list[local.Row]) -> bool:
            try:
                return alike(local.fold(node, [row.record[1] for row in some]), result)
            except Exception:  # noqa: BLE001 - then they do not
                return False

        if winners := [row.origin for row in rows if gives([row])]:
            return [min(winners, key=self._weight)]
        if isinstance(result, list | tuple | set | frozenset) and len(result) < len(rows):  # such as the top few
            rows.sort(key=lambda row: self._weight(row.origin))
            top = [next((row for row in rows if _holds(row.record[1], each)), None) for each in result]
            if None not in top and top and gives(kept := [row for row in top if row is not None]):
                return [row.origin for row in kept] if len(set(map(id, kept))) == len(kept) else everyone
        return everyone

    def _weight(self, origin: Any) -> int:
        return sum(1 if type(leaf) is int else self._weights[leaf] for leaf in boxes.leaves([origin]))

    def _needed(self, roots: list[Any]) -> set[Any]:
        """Every origin that those rest on."""
        needed, fringe = set(), list(roots)
        while fringe:
            if (origin := fringe.pop()) is not None and origin not in needed:
                needed.add(origin)
                if type(origin) is tuple:
                    fringe += origin[1:] if origin[0] is None else self._chosen[origin]
        return needed

    def _mend(self, replay: Run, needed: set[Any]) -> list[Any] | None:
        """The origins to add, for the first operator that has gone astray. None if there is nothing left to add."""
        relevant = self._relevant(replay, needed)
        for node in self.nodes:
            if not (keys := {key for key in relevant.get(node.id, ()) if (node.id, key) not in self._settled}):
                continue
            mended = self._mend_results if node.kind in local.BY_KEY else self._mend_absences
            if more := mended(node, keys, replay):
                return more
        return None

    def _mend_results(self, node: Node, keys: set[Any], replay: Run) -> list[Any]:
        real = self._results[node.id]
        if unknown := keys.difference(real):
            found = self._queries.origins(self._operators[node.id], lambda pair: pair[0] in unknown)
            real = real | dict(pair for pair, _ in found)
        made = dict(row.record for row in replay.rows[node.id])
        astray = [(node.id, key) for key in keys if key in real and not alike(made.get(key, _ABSENT), real[key])]
        self._learn(astray)
        self._chosen |= {key: self._contributors[key] for key in astray}
        self._settled.update(astray)
        return astray

    def _mend_absences(self, node: Node, keys: set[Any], replay: Run) -> list[Any]:
        """Where a pair came out for want of a partner that the real run had, one such partner is enough."""
        partners: dict[Any, Any] = {}
        for side, keeps in enumerate(node.outer):
            keyed = replay.keyed[node.id]
            if keeps and (alone := {key for key in keys if keyed[key][side] and not keyed[key][1 - side]}):
                other = self._operators[node.inputs[1 - side]]
                found = self._queries.origins(other, lambda pair, alone=alone: pair[0] in alone, each_key_once=True)  # type: ignore[misc]
                partners |= {pair[0]: origin for pair, origin in found}
                self._settled.update((node.id, key) for key in alone)
        return list(partners.values())

    def _relevant(self, replay: Run, needed: set[Any]) -> dict[int, set[Any]]:
        """The keys of the replay that lie on the way to the outputs, and all that fed those."""
        fringe = [origin for origin in needed if type(origin) is tuple and origin[0] is not None]
        for node in self.nodes:
            for key, sides in replay.keyed[node.id].items() if node.kind in (plan.JOIN, local.SUBTRACT) else ():
                fringe += [(node.id, key)] * any(row.origin in needed for rows in sides for row in rows)
        relevant: defaultdict[int, set[Any]] = defaultdict(set)
        while fringe:
            id, key = fringe.pop()
            if key not in relevant[id]:
                relevant[id].add(key)
                fringe += [row.trail for rows in replay.keyed[id].get(key, ()) for row in rows if row.trail]
        return relevant

    def _sources(self, positions: Iterable[int]) -> Sources:
        chosen = sorted(positions)
        spans = {id: self._queries.span(each) for id, each in self._operators.items() if each.kind == plan.SOURCE}
        return {id: {each: self._records[each] for each in chosen if each in span} for id, span in spans.items()}

    def _unsteady(self, what: str, replay: Run, sources: Sources) -> NotDeterministic:
        again = local.run(self.nodes, values(sources))

        def differs(node: Node) -> bool:
            a, b = ([row.record for row in run.rows[node.id]] for run in (replay, again))
            return len(a) != len(b) or bool(missing(a, b))

        cause = next((f"{node.title} gives other records each time" for node in self.nodes if differs(node)), None)
        guess = "An operator may depend on chance, time or the order of records, or the input may have changed"
        return NotDeterministic(f"The job is not deterministic: {what}. {cause or guess}.")


def _holds(value: Any, part: Any) -> bool:
    return alike(value, part) or (isinstance(value, list | tuple) and len(value) == 1 and alike(value[0], part))

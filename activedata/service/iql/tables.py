"""One query's temporary tables, which only its own connection sees."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence

from activedata.net.iql import values
from activedata.net.iql.query import Condition, Query, Relation, Variable
from activedata.service.iql.budget import Budget
from activedata.service.iql.elements import PAGE, Element, read
from activedata.service.iql.statements import Statements
from activedata.store.database import Database, Row
from activedata.store.records import Version


class Tables:
    """Make and drop them outside the snapshot: in there, PostgreSQL lets them be filled and no more."""

    def __init__(self, db: Database, query: Query, budget: Budget) -> None:
        self._db, self._budget = db, budget
        self._statements = Statements(query)
        self._pages = itertools.count()
        for definition in self._statements.definitions():
            db.define(definition)

    def add(self, variable: Variable, page: Mapping[Element, Version], filters: Sequence[Condition]) -> set[Element]:
        """Adds the candidates that pass the filters, and returns them. None may have been added before."""
        named, number = self._statements.attributes[variable], next(self._pages)
        rows: list[Row] = []
        for element, version in page.items():
            rows.append((element, number, *[values.key(read(version, attribute)) for attribute in named]))
            self._budget.check()
        self._db.insert(self._statements.tables[variable], rows)
        kept = set(page)
        if rows and filters:
            sift = self._statements.sift(variable, number, filters)
            kept.difference_update(element for (element,) in self._db.rows(sift.text, *sift.parameters))
        self._budget.spend(len(kept), sum(len(key) for row in rows if row[0] in kept for key in row[2:]))
        return kept

    def relate(self, relation: Relation, pairs: Iterator[Row]) -> None:
        while rows := list(itertools.islice(pairs, PAGE)):
            self._budget.spend(len(rows))
            self._db.insert(self._statements.tables[relation], rows)

    def select(self, limit: int) -> Iterator[tuple[dict[Variable, Element], bool]]:
        """For each row of the answer, elements that have its values, and whether it is certain."""
        self._db.prepare_join(list(self._statements.tables.values()))
        select = self._statements.select(limit, self._budget.room + 1)
        rows = self._db.rows(select.text, *select.parameters)
        self._budget.spend(rows[0][0] if rows else 0)  # raises if the bindings were cut short
        for _, certain, *elements in rows:
            yield dict(zip(self._statements.shown, elements, strict=True)), bool(certain)

    def drop(self) -> None:
        for table in self._statements.tables.values():
            self._db.rows(f"DROP TABLE {table}")

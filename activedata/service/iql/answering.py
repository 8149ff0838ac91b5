"""From a question to its answer."""

from __future__ import annotations

import threading
from collections.abc import Iterator

from activedata import limits
from activedata.errors import InvalidInput, QueryStopped
from activedata.net import facts
from activedata.net.iql.parser import parse
from activedata.net.iql.query import CERTAIN, Query
from activedata.net.times import SECOND
from activedata.service.iql.budget import Budget
from activedata.service.iql.elements import Elements, read
from activedata.service.iql.records import Answer, Question, encode
from activedata.service.iql.search import Search
from activedata.service.iql.tables import Tables
from activedata.service.ledger import Ledger


def answer(ledger: Ledger, question: Question, cancelled: threading.Event) -> Answer:
    """The ledger must be the caller's alone. If this raises, close its database and use neither again."""
    if not 0 < question.timeout <= limits.QUERY_SECONDS * SECOND:
        raise InvalidInput(f"A query's timeout must be above 0 and at most {limits.QUERY_SECONDS} s.")
    query = parse(question.text, facts.unpack(facts.pack(question.parameters, "params")))
    db, budget = ledger.db, Budget(question.timeout / SECOND, cancelled)
    with db.watched(budget.check):
        tables = Tables(db, query, budget)
        ledger.begin(write=False)
        graph = Elements(ledger, budget)
        Search(query, graph, tables).fill(query.block)
        rows = list(_rows(query, graph, tables, budget))
    ledger.commit()
    tables.drop()
    ledger.trim()
    return Answer([*query.columns, *[CERTAIN] * query.graded], rows)


def _rows(query: Query, graph: Elements, tables: Tables, budget: Budget) -> Iterator[bytes]:
    most, room, graded = limits.QUERY_ROWS, limits.QUERY_BYTES, query.graded
    limit = most + 1 if query.limit is None else min(query.limit, most + 1)
    for count, (elements, certain) in enumerate(tables.select(limit)):
        row = [read(graph.versions[elements[column.variable]], column) for column in query.columns.values()]
        packed = encode(row + [certain] * graded)
        room -= len(packed)
        if count == most or room < 0:
            excess = f"{most:,} rows" if count == most else f"{limits.QUERY_BYTES:,} bytes"
            raise QueryStopped(f"The query was stopped, as its answer has over {excess}. Narrow it, or add a limit.")
        budget.check()
        yield packed

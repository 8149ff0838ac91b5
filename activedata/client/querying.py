"""Asking in IQL, the provenance query language."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from activedata import limits
from activedata.client.session import Session
from activedata.net import facts
from activedata.net.text import check_text
from activedata.net.times import Duration, microseconds
from activedata.service.iql.records import Question, decode


class Rows(list[dict[str, Any]]):
    """The answer to a query. Each row maps the names in `columns` to values, with None for what is missing."""

    def __init__(self, columns: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
        self.columns = tuple(columns)
        super().__init__(dict(zip(self.columns, row, strict=True)) for row in rows)


class Querying:
    _session: Session

    def iql(self, query: str, params: Mapping[str, Any] | None = None, *, timeout: Duration = 30) -> Rows:
        """Answers a query from one snapshot of the store, while publishers go on. `params` gives each `:name`.

        Raises `InvalidQuery` with the place and the cause, or `QueryStopped` once it has run for `timeout` seconds
        or outgrown a limit.
        """
        question = Question(
            check_text(query, "A query", limits.QUERY_LENGTH),
            facts.unpack(facts.pack({} if params is None else params, "params")),
            microseconds(timeout, "timeout"),
        )
        self._session.check_open()
        self._session.outbox.settle()
        answer = self._session.transport.iql(question)
        return Rows(answer.columns, map(decode, answer.rows))

"""What the tools that look afterwards ask of an engine."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from activedata.dataflow.findings import Record
from activedata.dataflow.plan import Functions, Operator

TRACED = 1_000_000
"""Records that a trace holds in the driver at one step."""


class Queries(Protocol):
    def collect(self, operator: Operator, limit: int | None = None, tagged: bool = False) -> list[Any]:
        """Its records: all, the first few, or those that have a tag."""

    def count(self, operator: Operator) -> int: ...

    def partitions(self, operator: Operator) -> int: ...

    def source_of(self, records: list[Any]) -> Operator: ...

    def origins(
        self, operator: Operator, test: Callable[[Any], object], limit: int | None = None, each_key_once: bool = False
    ) -> list[tuple[Any, Any]]:
        """Its records that pass the test, each with its origin. Of pairs, a few of each key may do."""

    def contributors(self, operator: Operator, keys: set[Any]) -> list[tuple[Any, Any, list[Any]]]:
        """Each of those keys, with its result and the origins of all that went into it."""

    def records(self, positions: Iterable[int]) -> dict[int, Record]: ...

    def span(self, source: Operator) -> range:
        """The positions that its records may have."""

    def functions(self, operator: Operator, detached: bool = False) -> Functions:
        """Its functions as the job ran them, whatever their variables hold now. If `detached`, they need no engine."""

"""An example as its reader gets it: tables of text, which need neither the plan nor an engine."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from activedata import InvalidInput
from activedata.dataflow.illustrating.cases import Measures
from activedata.errors import quote, suggest
from activedata.net.drawing.lettering import visible

SHOWN_ROWS = 20
"""Of one table, in the terminal and in HTML."""
PLAIN_SAMPLE = 10
"""Records of each source, in the plain sample that an example is compared with."""
LEGEND = "synthetic, or made from a synthetic record"


@attrs.frozen
class Example:
    record: Any
    """If the job redacts, this is only what may be shown of it."""
    cells: tuple[str, ...]
    """One for each column, or just one."""
    is_synthetic: bool
    """Whether it is made up, or made from a record that is."""


@attrs.frozen
class Table:
    name: str
    kind: str
    site: str
    code: str
    inputs: tuple[str, ...]
    """The names of the tables that it is made from."""
    columns: tuple[str, ...]
    rows: tuple[Example, ...]
    cases: Mapping[str, bool]
    """Whether each is shown."""

    @property
    def records(self) -> list[Any]:
        return [row.record for row in self.rows]

    @property
    def about(self) -> str:
        return f"{self.kind} of {', '.join(self.inputs)}" if self.inputs else self.kind


@attrs.frozen
class Unreached:
    table: str
    case: str
    reason: str
    functions: tuple[str, ...]
    """The user's own that are in the way, nearest first."""

    def __str__(self) -> str:
        return f"{self.table}: no example in which {self.case}. {self.reason}"


@attrs.frozen(repr=False)
class Illustration:
    """`illustration[name]` is a table. Printed, it is all of them, and in Jupyter it shows itself as HTML."""

    name: str
    tables: tuple[Table, ...]
    measures: Measures
    sampling: Measures
    """The same measures of a plain sample."""
    unreached: tuple[Unreached, ...]
    left_out: Mapping[str, str]
    """Blocks and operators that have no table, each with the reason."""
    warnings: tuple[str, ...]
    """Of records that make an operator raise, do not fit their types, or cannot be written."""

    def __getitem__(self, name: str) -> Table:
        if name not in (named := {table.name: table for table in self.tables}):
            raise InvalidInput(f"The example has no table {quote(name)}.{suggest(str(name), named)}")
        return named[name]

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def _repr_html_(self) -> str:
        from activedata.dataflow.illustrating.page import fragment

        return "".join(fragment(self))

    def html(self) -> str:
        """A whole page, with no script and nothing to fetch."""
        from activedata.dataflow.illustrating.page import page

        return page(self)

    def document(self) -> dict[str, Any]:
        """Plain values, for JSON. It has every row."""
        tables = [
            attrs.asdict(table, recurse=False)
            | {"rows": [{"cells": row.cells, "synthetic": row.is_synthetic} for row in table.rows]}
            for table in self.tables
        ]
        return {
            "name": self.name,
            **self.measures._asdict(),
            "sampling": self.sampling._asdict(),
            "tables": tables,
            "unreached": [attrs.asdict(each) for each in self.unreached],
            "left_out": dict(self.left_out),
            "warnings": self.warnings,
        }

    @property
    def has_synthetic(self) -> bool:
        return any(row.is_synthetic for table in self.tables for row in table.rows)

    @property
    def remarks(self) -> list[str]:
        left_out = [f"{name} is left out: {reason}." for name, reason in self.left_out.items()]
        return [*self.warnings, *map(str, self.unreached), *left_out]

    def _lines(self) -> Iterator[str]:
        for table in self.tables:
            yield from _table(table)
            yield ""
        if self.has_synthetic:
            yield f"* {LEGEND}"
        yield from map(visible, self.remarks)
        for title, measures in (("This example", self.measures), ("Plain sample", self.sampling)):
            yield f"{title}: " + ", ".join(f"{name} {value:.2f}" for name, value in measures.labelled().items())


def _table(table: Table) -> Iterator[str]:
    from rich.cells import cell_len

    yield visible(table.name + f" ({table.about}, {table.site})" * (table.site not in table.name))
    marked = [("*" if row.is_synthetic else " ", row.cells) for row in table.rows[:SHOWN_ROWS]]
    heading = [(" ", table.columns)] if table.columns and marked else []
    rows = [(mark, [*map(visible, cells)]) for mark, cells in (*heading, *marked)]
    widths = [max(map(cell_len, column)) for column in zip(*(c for _, c in rows if len(c) > 1), strict=True)]
    for mark, cells in rows:
        padded = [cell + " " * (width - cell_len(cell)) for cell, width in zip(cells[:-1], widths, strict=False)]
        yield f"  {mark} {'  '.join([*padded, cells[-1]])}".rstrip()
    if len(table.rows) > SHOWN_ROWS:
        yield f"    and {len(table.rows) - SHOWN_ROWS:,} more"
    if not rows:
        yield "    no records"
    if shown := [case for case, is_shown in table.cases.items() if is_shown]:
        yield f"  Shows: {'; '.join(shown)}"

"""The metrics in a CSV file: a column of times, and either a column for each metric or one that names them."""

from __future__ import annotations

import contextlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

import attrs
import numpy as np

from activedata import InvalidInput
from activedata.adapters.tables import Table, open_table
from activedata.errors import quote
from activedata.handlers.forecasts.cells import BadCell, Clock, decimal_mark, is_gap, is_number, numbers
from activedata.handlers.forecasts.regression import RUN, Floats
from activedata.handlers.forecasts.windows import Rows, in_order

CELLS = 10_000_000
"""Cells that are read from a file. They are all held in memory."""

_TIME_NAME = re.compile(r"[\W_]*(date[ _]?time|time[ _]?stamp|time|date|day|ts|at|epoch)([\W_].*)?|.*_at", re.I)
_SOURCE_NAME = re.compile(
    r"(host|node|server|machine|instance|pod|device|sensor|metric|file ?system|mount(ed on|.?point)?)[ _]?(id|name)?",
    re.I,
)
_NUMBERED_NAME = re.compile(r"host|node|machine|instance|pod|.*id", re.I)
_DATE = re.compile(r"\d+([-/.])\d+\1\d+.*")
_COMPACT_DATE = re.compile(r"(19|20)\d{6}")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d.*")
_TWELVE_HOUR_TIME = re.compile(r"(.* )?(0?[1-9]|1[0-2])(:\d\d){1,2}(\.\d+)?")
_HALF_OF_DAY = re.compile(r"[ap]\.? ?m\.?", re.I)
_UNIX_TIME = re.compile(r"\d{8,}(\.\d+)?")
_DIGIT = re.compile(r"\d")
_FIGURE = re.compile(r"\W*\d")
_SUMMARIES = {"total", "totals", "grand total", "sum", "average", "mean"}


@attrs.frozen(eq=False)
class Series:
    """One metric's points in order of time, and how many rows had no value, or the time of another."""

    name: str
    times: Floats
    values: Floats
    gaps: int
    repeats: int


def read_series(
    path: str | os.PathLike[str],
    clock: Clock,
    *,
    time: Sequence[str] = (),
    values: Sequence[str] = (),
    by: Sequence[str] = (),
    decimal: str | None = None,
    on_skip: Callable[[str], None] = lambda message: None,
) -> list[Series]:
    """The columns are found by their names and contents unless they are given. Raises `InvalidInput`.

    `on_skip` is told of each column that is passed over though it may be meant as a metric. A metric with nothing but
    gaps has no points, and at least one has some.
    """
    with open_table(path, [*time, *values, *by]) as table:
        when, what, labels = ([table.index(name) for name in names] for names in (time, values, by))
        sheet = _Sheet(table)
    when = when or sheet.time_columns(besides=[*what, *labels])
    when += sheet.half_of_day(after=when[-1])
    rest = [n for n, name in enumerate(table.header) if name and n not in [*when, *what, *labels]]
    numeric = [n for n in rest if sheet.is_numeric(n)]
    what = list(dict.fromkeys(what)) or numeric
    for column in [] if values else [n for n in rest if n not in numeric]:
        if cell := sheet.figure(column):
            name = quote(table.header[column])
            on_skip(f"The column {name} is left out, as it is not one of numbers, though it has {quote(cell)}.")
    for column in [] if values else range(1, len(sheet.columns)):  # the first may be a data frame's index
        if not table.header[column] and column not in when and (cell := sheet.figure(column)):
            on_skip(f"Column {column + 1} is left out, as it has no name, though it has {quote(cell)}.")
    if not what:
        raise InvalidInput(f"{quote(table.name)} has no column of numbers beside the times. Name one with --value.")
    with sheet.blame(when[0]):
        times = clock.read([" ".join(parts) for parts in zip(*(sheet.columns[n] for n in when), strict=True)])

    groups = sheet.groups(labels)
    for column in rest:
        if sheet.names_sources(column, column in numeric) and set(what) - {column}:
            sheet.check_unmixed(column, times, groups, "rename that column")
        elif column not in numeric:
            sheet.check_unmixed(column, times, groups, None if values else "name the column of numbers with --value")
        elif set(what) - {column} and sheet.tells_apart(column, times, groups):
            sheet.check_unmixed(column, times, groups, None)
    found = []
    for column in what:
        table.index(table.header[column])  # two of one name could not be told apart
        with sheet.blame(column):
            cells = sheet.columns[column]
            read = numbers(cells, decimal or decimal_mark(cells, table.delimiter))
        for label, rows in groups.items():
            present = rows[~np.isnan(read[rows])]
            name = "/".join([*label, table.header[column]])
            points = in_order(times[present], read[present])
            found.append(Series(name, *points, len(rows) - len(present), len(present) - len(points[0])))
    if not any(len(each.times) for each in found):
        raise InvalidInput(f"{quote(table.name)} has no value in {quote(table.header[what[0]])}.")
    for column in [] if values else [n for n in rest if all(map(is_gap, sheet.columns[n]))]:
        for label, rows in groups.items():
            found.append(Series("/".join([*label, table.header[column]]), times[:0], times[:0], len(rows), 0))
    return found


def _is_summary(cells: tuple[str, ...]) -> bool:
    """A row that has a time is a point, even of a host that is called "total"."""
    return cells[0].lower() in _SUMMARIES and all(is_gap(each) or _is_amount(each) for each in cells[1:])


def _is_amount(cell: str) -> bool:
    return is_number(cell) and not _UNIX_TIME.fullmatch(cell)


class _Sheet:
    """A table's cells, by column."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._lines: list[int] = []
        self.columns: list[list[str]] = [[] for _ in table.header]
        width = max(n for n, name in enumerate(table.header) if name) + 1
        for line, cells in table.read(range(width)):
            if _is_summary(cells) or not (self._lines or any(map(_DIGIT.search, cells))):
                continue  # a row of totals, or of units under the header
            self._lines.append(line)
            if len(self._lines) * width > CELLS:
                raise table.fault(line, f"the file has more than {CELLS:,} cells. Keep only its newest rows.")
            for column, cell in zip(self.columns, cells, strict=False):
                column.append(cell)
        if not self._lines:
            raise InvalidInput(f"{quote(table.name)} has a header and no rows.")
        del self.columns[width:]

    @contextlib.contextmanager
    def blame(self, column: int) -> Iterator[None]:
        try:
            yield
        except BadCell as bad:
            name = quote(self._table.header[column])
            raise self._table.fault(self._lines[bad.index], f"in the column {name}, {bad.cause}") from None

    def time_columns(self, besides: Sequence[int]) -> list[int]:
        """The first column of dates, and the times of day beside it. Failing that, one by its name, or the first."""
        firsts = {n: column[0] for n, column in enumerate(self.columns) if n not in besides}
        dates = [n for n, cell in firsts.items() if _DATE.fullmatch(cell) and not is_number(cell)]
        named = [n for n in firsts if _TIME_NAME.fullmatch(self._table.header[n])]
        if not firsts:
            raise InvalidInput(f"{quote(self._table.name)} has no column left for the times.")
        chosen = next(
            iter([n for n in dates if n in named] or [n for n in dates if ":" in firsts[n]] or named or dates or firsts)
        )
        hours = [n for n, cell in firsts.items() if n != chosen and _TIME_OF_DAY.fullmatch(cell)]
        whole = ":" in firsts[chosen] or (firsts[chosen].isdigit() and not _COMPACT_DATE.fullmatch(firsts[chosen]))
        hours.sort(key=lambda n: self._table.header[n].casefold() != "time")  # another may be a duration
        return [chosen] if whole else [chosen, *hours[:1]]

    def half_of_day(self, after: int) -> list[int]:
        """The next column, if it has the AM and PM of these times."""
        times, *halves = self.columns[after : after + 2]
        fits = halves and all(map(_HALF_OF_DAY.fullmatch, halves[0])) and all(map(_TWELVE_HOUR_TIME.fullmatch, times))
        return [after + 1] if fits else []

    def is_numeric(self, column: int) -> bool:
        """Whether most cells are, or a run's worth and half of the different ones. A stray word is then reported,
        however often it stands in for a value, and does not make the column vanish."""
        filled = {cell: count for cell, count in Counter(self.columns[column]).items() if not is_gap(cell)}
        counts = [count for cell, count in filled.items() if is_number(cell)]
        return 2 * sum(counts) > sum(filled.values()) or (sum(counts) >= RUN and 2 * len(counts) >= len(filled))

    def figure(self, column: int) -> str | None:
        """The newest cell that starts like a number, and is no date or time."""
        figures = filter(_FIGURE.match, reversed(self.columns[column]))
        return next((cell for cell in figures if not (_DATE.fullmatch(cell) or _TIME_OF_DAY.fullmatch(cell))), None)

    def groups(self, columns: Sequence[int]) -> dict[tuple[str, ...], Rows]:
        if not columns:
            return {(): np.arange(len(self._lines))}
        rows = defaultdict(list)
        for row, label in enumerate(zip(*(self.columns[n] for n in columns), strict=True)):
            rows[label].append(row)
        return {label: np.array(each) for label, each in rows.items()}

    def names_sources(self, column: int, is_numeric: bool) -> bool:
        """By its name. Numbers must also be whole, and all come about as often, or they may be measurements."""
        if not _SOURCE_NAME.fullmatch(name := self._table.header[column]):
            return False
        if not is_numeric:
            return True
        counts = Counter(self.columns[column])
        is_roster = all(map(str.isdecimal, counts)) and 2 * min(counts.values()) >= max(counts.values())
        return is_roster and bool(_NUMBERED_NAME.fullmatch(name))

    def tells_apart(self, column: int, times: Floats, groups: dict[tuple[str, ...], Rows]) -> bool:
        """Whether many rows share a time, and never also their cell in this column, as with hosts that are numbered."""
        cells = self.columns[column]
        if 3 * sum(len(np.unique(times[rows])) for rows in groups.values()) > 2 * len(times):
            return False
        return all(len({(times[row], cells[row]) for row in rows.tolist()}) == len(rows) for rows in groups.values())

    def check_unmixed(
        self, column: int, times: Floats, groups: dict[tuple[str, ...], Rows], way_out: str | None
    ) -> None:
        """A line through the rows of two hosts means nothing. They show as a few labels that keep taking turns.

        A column of states can look the same. So unless the user has a `way_out`, only turns at one time count.
        """
        cells = self.columns[column]
        for rows in groups.values():
            order = rows[np.argsort(times[rows], kind="stable")].tolist()
            labels = [cells[row] for row in order]
            turns = [n for n in range(1, len(order)) if labels[n] != labels[n - 1] and labels[n] and labels[n - 1]]
            shared = [n for n in turns if times[order[n]] == times[order[n - 1]]]
            turns = shared if way_out is None or 3 * len(shared) >= len(order) else turns
            if 3 * len(turns) >= len(order) >= 2 * len(set(labels)) and turns:
                name, n = self._table.header[column], turns[0]
                raise self._table.fault(
                    self._lines[order[n]],
                    f"the column {quote(name)} switches between {quote(labels[n - 1])} and {quote(labels[n])}, so the "
                    f"rows seem to be of several metrics. Give --by {quote(name)}"
                    + ("." if turns is shared else f", or {way_out} if they are of one."),
                )

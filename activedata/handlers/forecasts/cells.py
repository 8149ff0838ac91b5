"""Columns of text as numbers and times. What one cell leaves open, such as 1,234 or 01/02/2024, the others may settle.
If none does, nothing is guessed."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np
from dateutil import parser  # type: ignore[import-untyped,unused-ignore]

from activedata.errors import quote
from activedata.handlers.forecasts.forecaster import EARLIEST, LATEST
from activedata.handlers.forecasts.model import LARGEST
from activedata.handlers.forecasts.regression import Floats

_GAPS = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "#div/0!", "#value!", "#num!"}
_GAPS |= {"offline", "unavailable", "unknown", "missing", "no data", "timeout"}
# Any word would also take in labels and states, such as 1a and 200 OK.
_UNIT = r"%|(?:[kKMGTP]i?[Bb]?|B|[Bb]ytes)(?:/s)?|[kKMGT]?bps|[mµun]?s|°[CF]"
_MARKS = [(".", ","), (",", ".")]
_GROUP_MARKS = " '’\u00a0\u202f\u2009"
_NUMBERS = {
    mark: re.compile(
        rf"([-+−]?(?:[1-9]\d{{0,2}}(?:[{other}{_GROUP_MARKS}]\d{{3}})+|\d+|(?=[{mark}]\d))(?:[{mark}]\d*)?"
        rf"(?:[eE][-+]?\d+)?)(?:\s?({_UNIT}))?"
    )
    for mark, other in _MARKS
}
_PLAIN = {
    mark: str.maketrans({**dict.fromkeys(f"{other}{_GROUP_MARKS}"), mark: ".", "−": "-"}) for mark, other in _MARKS
}

_DAY_AND_MONTH = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)(.*)")
_NAMED_OFFSET = re.compile(r"(?:GMT|UTC)(?=[-+])")  # the parser would read GMT+2 as POSIX does, two hours behind
_COUNT = re.compile(r"\d+(?:\.\d+)?")
_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_EXCEL = datetime(1899, 12, 30)  # noqa: DTZ001
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 1)  # noqa: DTZ001


class BadCell(Exception):
    """What is wrong with the cell at an index."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index, self.cause = index, cause


class _Unclear(ValueError):
    """Why a cell that looks like a time is none, as the rest of a sentence about it."""


def is_gap(cell: str) -> bool:
    return cell.lower() in _GAPS


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _NUMBERS.values())


def numbers(cells: Sequence[str], mark: str) -> Floats:
    """The cells' values, with NaN for a gap. `mark` is the decimal one. They must agree in their unit, since the
    thresholds have none."""
    pattern, plain, found = _NUMBERS[mark], _PLAIN[mark], np.empty(len(cells))
    units: dict[str | None, str] = {}
    for index, cell in enumerate(cells):
        if match := pattern.fullmatch(cell):
            found[index] = number = float(match[1].translate(plain))
            if number and (unit := None if match[2] == "%" else match[2]) not in units:
                for other in units.values():
                    raise BadCell(index, f"{quote(cell)} is not in the unit of {quote(other)}. Write all in one unit.")
                units[unit] = cell
        elif is_gap(cell):
            found[index] = math.nan
        else:
            why = f" with {quote(mark)} as its decimal mark" * is_number(cell)
            raise BadCell(index, f"{quote(cell)} is not a number{why}. For a gap, leave the cell empty.")
    for index in map(int, np.flatnonzero(np.abs(found) > LARGEST)):
        raise BadCell(index, f"{quote(cells[index])} is larger than {LARGEST:g}.")
    return found


def decimal_mark(cells: Sequence[str], delimiter: str) -> str:
    """By the first cell that can be read only one way. Where commas part the cells, 1.234 has a decimal point."""
    doubt = None
    for index, cell in enumerate(cells):
        if "." in cell or "," in cell:
            marks = [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
            if marks and doubt is None and ("," in cell or delimiter == ";"):
                doubt = index
    if doubt is not None:
        raise BadCell(
            doubt, f"{quote(cells[doubt])} may hold decimals or thousands. Give --decimal point or --decimal comma."
        )
    return "."


class Clock:
    """Reads times. `form` is "dmy", "mdy", "excel", a unit since the Unix epoch or a `strptime` format, and is by
    default worked out. A time that states no zone is in `zone`, and sets `assumed`."""

    def __init__(self, form: str | None, zone: tzinfo) -> None:
        self.assumed = False
        self._form, self._zone = form, zone

    def read(self, cells: Sequence[str]) -> Floats:
        parse, found = self._parser(cells), np.empty(len(cells))
        last, latest = None, -math.inf
        for index, cell in enumerate(cells):
            if cell != last:
                try:
                    last, latest = cell, self._seconds(parse(cell), latest)
                except _Unclear as unclear:
                    raise BadCell(index, f"{quote(cell)} {unclear}") from None
                except (ValueError, OverflowError, OSError, re.error):
                    form = (
                        f"in the format {quote(self._form)}" if self._form else "with a date, such as 2031-05-17 09:30"
                    )
                    advice = "" if self._form else " Name the column with --time, or its form with --time-format."
                    raise BadCell(index, f"{quote(cell)} is not a time {form}.{advice}") from None
                if not EARLIEST < latest < LATEST:
                    raise BadCell(index, f"{quote(cell)} is not between the years 1717 and 2919.")
            found[index] = latest
        return found

    def _seconds(self, moment: datetime, previous: float) -> float:
        if moment.tzinfo is not None:
            return moment.timestamp()
        self.assumed = True
        first = moment.replace(tzinfo=self._zone).timestamp()
        if first > previous:
            return first
        return max(first, moment.replace(tzinfo=self._zone, fold=1).timestamp())  # an hour that the clocks repeat

    def _parser(self, cells: Sequence[str]) -> Callable[[str], datetime]:
        form = self._form or _unit(cells[0]) or _order(cells)
        if form in _UNITS:
            return lambda cell: datetime.fromtimestamp(float(cell) * _UNITS[form], UTC)
        if form == "excel":
            return lambda cell: _EXCEL + timedelta(seconds=round(float(cell.replace(",", ".")) * 86_400))
        if form in ("dmy", "mdy"):
            return lambda cell: _spelt(cell, self._zone, day_first=form == "dmy")
        return lambda cell: datetime.strptime(cell, form)  # noqa: DTZ007


def _unit(cell: str) -> str | None:
    """Of a count since the epoch, if that puts it between 1973 and 2286. Digits that spell a date are one."""
    if not _COUNT.fullmatch(cell) or (len(cell) in (8, 12, 14) and cell.isdigit() and cell[:2] in ("19", "20")):
        return None
    for unit, length in _UNITS.items():
        if 1e8 <= float(cell) * length < 1e10:
            return unit
    raise BadCell(
        0,
        f"{quote(cell)} is a number, and no recent Unix time. Name the column of times with --time, or give "
        "--time-format s for seconds, or --time-format excel for a spreadsheet's days.",
    )


def _order(cells: Sequence[str]) -> str:
    if (index := _year_may_be_first(cells)) is not None:
        raise BadCell(
            index,
            f"{quote(cells[index])} may have the year first. Give --time-format dmy or mdy if not, or else a "
            "format such as '%y-%m-%d %H:%M'.",
        )
    doubt = None
    for index, cell in enumerate(cells):
        if date := _DAY_AND_MONTH.fullmatch(cell):
            first, second = int(date[1]), int(date[3])
            if max(first, second) > 12:
                return "dmy" if first > 12 else "mdy"
            if first != second and doubt is None:
                doubt = index
    if doubt is not None:
        raise BadCell(
            doubt, f"{quote(cells[doubt])} may have the day or the month first. Give --time-format dmy or mdy."
        )
    return "dmy"


def _year_may_be_first(cells: Sequence[str]) -> int | None:
    """The index of a cell that suggests it: rows would else be whole years apart, or no change of day shows where the
    day is."""
    for index, (one, other) in enumerate(itertools.pairwise(map(_DAY_AND_MONTH.fullmatch, cells)), 1):
        if one and other and len(one[4]) == 2 and one[4] != other[4] and one.group(1, 3) == other.group(1, 3):
            return index
    if not (first := _DAY_AND_MONTH.fullmatch(cells[0])) or len(first[1]) != 2 or len(first[4]) != 2:
        return None
    dates = {date.group(1, 3, 4) for date in map(_DAY_AND_MONTH.fullmatch, cells) if date}
    could_be = all(year == first[1] and int(month) <= 12 and 1 <= int(day) <= 31 for year, month, day in dates)
    return 0 if could_be and any(year != day for year, _, day in dates) else None


def _spelt(cell: str, zone: tzinfo, *, day_first: bool) -> datetime:
    if date := _DAY_AND_MONTH.fullmatch(cell):
        day, month = (date[1], date[3]) if day_first else (date[3], date[1])
        year = int(date[4]) if len(date[4]) == 4 else 1969 + (int(date[4]) - 69) % 100
        try:
            cell = datetime(year, int(month), int(day)).date().isoformat() + date[5]  # noqa: DTZ001
        except ValueError:
            raise _Unclear(f"is no date with the {'day' if day_first else 'month'} first.") from None
    try:
        return datetime.fromisoformat(cell)
    except ValueError:
        return _worded(_NAMED_OFFSET.sub("", cell), zone)


def _worded(cell: str, zone: tzinfo) -> datetime:
    abbreviations = []

    def offset_of(name: str | None, offset: int | None) -> int | None:
        """Left to itself, the parser drops a zone that it does not know."""
        if offset is None and name is not None:
            abbreviations.append(name)
        return offset

    one, other = (parser.parse(cell[:100], default=default, tzinfos=offset_of) for default in _DEFAULTS)
    if one.month != other.month or len(cell) > 100:
        raise ValueError("the month is missing")
    if one != other:
        raise _Unclear("has no year. Write the times with one.")
    moment: datetime = one
    if not abbreviations:
        return moment
    for fold in 0, 1:
        if (local := moment.replace(tzinfo=zone, fold=fold)).tzname() == abbreviations[0]:
            return local
    raise _Unclear(
        f"has the abbreviation {quote(abbreviations[0])}, which may stand for several zones. Give a --zone that uses "
        "it at that time, as Europe/Paris uses CET in winter."
    )

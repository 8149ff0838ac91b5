"""Delimited files with a header row, as people and spreadsheets save them, read a row at a time.

The text is UTF-8, with or without a byte order mark, and may be gzipped. The header decides the delimiter, and
whatever stands above it is a title. Empty rows and repeats of the header are passed over, cells lose the spaces around
them, and names match whatever their case and spacing. Cells stay text: what they mean is the caller's business.
"""

from __future__ import annotations

import contextlib
import csv
import gzip
import io
import itertools
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import IO

from activedata.errors import InvalidInput, quote, suggest

HEADER_LINES = 100
"""The header is among this many lines at the top."""

LINE_LENGTH = 2**20
"""Characters in a line. A cell has at most `csv.field_size_limit()`, which is 131,072."""

_DELIMITERS = "\t;|,"  # the comma is last, since it also turns up in the cells of the others
_GZIP = b"\x1f\x8b"
_FIGURES = re.compile(r"[-+]?[.,]?\d[-+\d.,:/ eETZ%]*")
_DATE_COLUMNS = 100  # dates in words are looked for in so many, since that is slow
_DATE_LIKE = re.compile(r"\d\D+\d|\b(19|20)\d\d\b")
_DIGITS, _LETTERS = re.compile(r"\d+"), re.compile(r"[^\W\d]+")
_UNIT = re.compile(r"\W+|\[.*\]|\(.*\)")

Row = tuple[int, tuple[str, ...]]
"""The number of the line on which a row begins, from 1, and some of its cells."""


class Table:
    """An open file, read as far as its `header`. `read` goes through the rest, once."""

    def __init__(self, name: str, lines: Iterator[str], names: Sequence[str]) -> None:
        self.name = name
        top = list(itertools.islice(lines, HEADER_LINES))
        self.header_line, self.delimiter, self.header = self._find_header(top, names)
        self._lines = itertools.chain(top[self.header_line :], lines)
        self._keys = [_key(each) for each in self.header]

    def index(self, name: str) -> int:
        """Which column has this name. Raises `InvalidInput` unless exactly one does."""
        found = [n for n, key in enumerate(self._keys) if key == _key(name)]
        if len(found) > 1 and self.header.count(name) == 1:
            return self.header.index(name)
        if len(found) > 1:
            raise self.fault(self.header_line, f"{len(found)} columns are called {quote(name)}. Rename one.")
        if not found:
            shown = [quote(each)[1:-1] for each in self.header if each]
            raise self.fault(self.header_line, f"there is no column {quote(name)}.{suggest(name, shown)}")
        return found[0]

    def read(self, indexes: Sequence[int]) -> Iterator[Row]:
        """Those columns of each row. Raises `InvalidInput` at a row that lacks one, or is wider than the header."""
        reader = csv.reader(self._lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        width, needed, first = len(self.header), max(indexes, default=0) + 1, self.header[0]
        last = self.header_line
        try:
            for cells in reader:
                line, last = last + 1, self.header_line + reader.line_num
                if not cells or (cells[0].strip(" \t\ufeff") in ("", first) and self._is_filler(cells)):
                    continue
                if len(cells) < needed or (len(cells) > width and "".join(cells[width:]).strip()):
                    raise self._misfit(line, len(cells))
                yield line, tuple([cells[n].strip() for n in indexes])
        except csv.Error as error:
            raise self.fault(last + 1, f"the row cannot be read: {error}. Look for a stray quote.") from None

    def fault(self, line: int, cause: str) -> InvalidInput:
        """The error for something wrong on a line."""
        return InvalidInput(f"{quote(self.name)}, line {line}: {cause}")

    def _is_filler(self, cells: list[str]) -> bool:
        """An empty row, or the header again, as in files that were joined end to end."""
        filled = [cell for each in cells if (cell := each.strip(" \t\ufeff"))]
        return not filled or filled == [each for each in self.header if each]

    def _misfit(self, line: int, count: int) -> InvalidInput:
        cause = f"the row has {count} cell{'s' * (count != 1)}, and the header has {len(self.header)}."
        if count > len(self.header):
            example = ", such as a number with a comma in it," * (self.delimiter == ",")
            cause += f" A cell that holds {quote(self.delimiter)}{example} needs double quotes around it."
        return self.fault(line, cause)

    def _find_header(self, top: list[str], names: Sequence[str]) -> tuple[int, str, tuple[str, ...]]:
        """The first line that has all of `names`. Failing that, the one with words above the most usual row."""
        filled = [(n, line) for n, line in enumerate(top, 1) if line.strip(_DELIMITERS + ' "\r\n')]
        if not filled:
            raise InvalidInput(f"{quote(self.name)} is empty.")
        wanted = set(map(_key, names))
        found = []
        for delimiter in _DELIMITERS:
            rows = [_split(line, delimiter) for _, line in filled]
            shapes = [_shape(cells, rows[at + 1 : at + 2] + rows[:at][-1:]) for at, cells in enumerate(rows)]
            usual = Counter(shapes)
            for at, ((n, _), cells) in enumerate(zip(filled, rows, strict=True)):
                below = at + 1 + any(map(_is_units, rows[at + 1 : at + 2]))
                under = shapes[below] if below < len(shapes) else ()
                words = any(cells[1:]) and not any(shapes[at])  # the first may be unnamed, as a data frame's index is
                named = len(wanted.intersection(map(_key, cells)))
                if words or named:
                    fits = words and len(under) > 1 and any(under)
                    merit = (named, fits, len(cells) == len(under) > 1, usual[under] * fits, -n, len(cells))
                    found.append((merit, (n, delimiter, cells)))
        if not found:
            raise InvalidInput(
                f"{quote(self.name)} has no header in its first {HEADER_LINES} lines. It needs a row of column names, "
                "with commas, semicolons, tabs or bars between them."
            )
        # Of lines that have every name, the first is the header, and the rest are repeats.
        whole = [header[0] for merit, header in found if wanted and merit[0] == len(wanted)]
        return max((each for each in found if not whole or each[1][0] == min(whole)), key=lambda each: each[0])[1]


@contextlib.contextmanager
def open_table(path: str | os.PathLike[str], names: Sequence[str] = ()) -> Iterator[Table]:
    """The file as a `Table`. `names` are columns that it should have, by which the header is known.

    Whatever is wrong with the file is an `InvalidInput` that names it and, where there is one, the line.
    """
    name = os.fspath(path)
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(open(name, "rb"))
            packed = file.peek(2).startswith(_GZIP)
        except OSError as error:
            raise InvalidInput(f"{quote(name)} cannot be read: {error.strerror}.") from None
        text = io.TextIOWrapper(gzip.GzipFile(fileobj=file) if packed else file, encoding="utf-8-sig", newline="")
        yield Table(name, _lines(name, stack.enter_context(text)), names)


def columns(path: str | os.PathLike[str], names: Sequence[str]) -> Iterator[Row]:
    """Each row's line number, and its cells in the named columns. An empty cell is "". Raises `InvalidInput`."""
    with open_table(path, names) as table:
        yield from table.read([table.index(name) for name in names])


def _lines(name: str, text: IO[str]) -> Iterator[str]:
    try:
        for number, line in enumerate(iter(lambda: text.readline(LINE_LENGTH + 1), ""), 1):
            if len(line) > LINE_LENGTH:
                raise InvalidInput(f"{quote(name)}, line {number}: it is longer than {LINE_LENGTH:,} characters.")
            if "\x00" in line:
                raise InvalidInput(f'{quote(name)}, line {number}: it holds a NUL. Save the file as "CSV UTF-8".')
            yield line
    except UnicodeDecodeError:
        raise InvalidInput(f'{quote(name)} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidInput(f"{quote(name)} cannot be read to its end: {error}.") from None


def _split(line: str, delimiter: str) -> tuple[str, ...]:
    try:
        return tuple(cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), ()))
    except csv.Error:  # no header has such a cell, and in a row it is reported with its line
        return ()


def _shape(cells: tuple[str, ...], near: Sequence[tuple[str, ...]]) -> tuple[bool, ...]:
    """Which cells are data: figures, and what is spelt like the cell above or below it, as dates in words are."""

    def is_like(n: int, cell: str) -> bool:
        return any(_spelling(other) == _spelling(cell) for row in near if row != cells for other in row[n : n + 1])

    return tuple(
        bool(_FIGURES.fullmatch(cell) or (n < _DATE_COLUMNS and _DATE_LIKE.search(cell) and is_like(n, cell)))
        for n, cell in enumerate(cells)
    )


def _spelling(cell: str) -> str:
    return " ".join(_DIGITS.sub("0", _LETTERS.sub("a", cell)).split())


def _is_units(cells: tuple[str, ...]) -> bool:
    """Whether a row reads like "-, %, [GB]". Under a header it is left to the caller, but it is not the header."""
    return any(map(_UNIT.fullmatch, cells)) and not any(map(_FIGURES.fullmatch, cells))


def _key(name: str) -> str:
    return re.sub(r"[\s_]+", " ", name).strip().casefold()

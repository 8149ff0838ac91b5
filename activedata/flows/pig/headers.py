"""Which lines SKIP_INPUT_HEADER skips: a file's header, with the titles and empty rows above it, and never a record.

The evidence is the schema's names, its types, and the header of the first file that the same path names. Where that
leaves a doubt, the run stops.
"""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from activedata import InvalidInput
from activedata.dataflow.texts import Part, Text
from activedata.errors import quote
from activedata.flows.pig import values
from activedata.flows.pig.schemas import BOOLEAN, NUMBERS, Field

USUAL = {"\t": "\\t", ",": ",", ";": ";", "|": "|"}
"""Delimiters, each as a script writes it."""
_TOP = 100
"""Lines of a file in which its header is looked for."""
_SPACING = re.compile(r'[\s_"-]')


class _Line(NamedTuple):
    number: int
    text: str
    cells: list[str]
    """As `plain` leaves them."""
    named: int
    """How many of the schema's names it has."""
    is_record: bool | None
    """Whether any number or boolean is where the schema has one. None if it has nothing in those places."""

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


class Header(NamedTuple):
    delimiter: str
    fields: Sequence[Field]

    def skipped(self, records: Iterator[str | None], part: Part) -> Iterator[str | None]:
        """With None for each that is skipped. Raises `InvalidInput`."""
        top = list(itertools.islice(records, _TOP))
        count = self._count(top, part)
        return itertools.chain([None] * count, top[count:], records)

    @property
    def _names(self) -> list[str]:
        return plain(each.name or "" for each in self.fields)

    def _count(self, top: list[str | None], part: Part) -> int:
        if (line := self._likeliest(top)) is None:
            return 0
        lead = None
        if line.cells != self._names and part.first not in ("", part.file):
            lead = self._likeliest(itertools.islice(Text(part.first).read(Part(part.first)), _TOP))
        if lead and line.is_record and not lead.is_record:  # as `split` leaves a file
            if not line.cells[0] or line.cells[0] != lead.cells[0]:
                return 0
            doubt = f"has numbers, yet begins as the header of {quote(part.first)} does. Give it a LOAD of its own."
        else:
            doubt = _doubt(line, lead, part, is_first=line == next(self._filled(top)))
        if doubt:
            raise InvalidInput(f"Line {line.number} of {quote(part.file)}, {quote(line.text)}, {doubt}")
        told = f"The header of {quote(part.file)} is {quote(line.text)}, and"
        if (moved := _moved(self._names, line.cells)) is not None:
            raise InvalidInput(
                f"{told} the schema has {quote(self.fields[moved].name)} in another place. Fields are read by their"
                " position, so list them as the file does."
            )
        if lead and _moved(lead.cells, line.cells) is not None:
            raise InvalidInput(
                f"{told} that of {quote(part.first)} is {quote(lead.text)}. Fields are read by their position, so give"
                " each file a LOAD of its own."
            )
        return line.number

    def _likeliest(self, top: Iterable[str | None]) -> _Line | None:
        """The line with most of the names, if only titles are above it. Failing that, the first that is no title."""
        width, lines, seen = len(self.fields), self._filled(top), list[_Line]()
        for line in lines:
            is_widest = all(each.filled < line.filled for each in seen)  # if not, the table began above it
            if width == 1 or (2 * line.named > width and is_widest):  # with one field, a title is like any record
                return line
            seen.append(line)
            if line.filled > 1 and (line.filled >= width or line.is_record):
                break
        for line, following in zip(seen, [*seen[1:], next(lines, None)], strict=False):
            if not self._is_title(line):
                # Words where numbers belong are also what a wrong delimiter gives, and then no record follows.
                is_bare = line.is_record is False and not line.named and not (following and following.is_record)
                return seen[0] if is_bare else line
        return seen[0] if seen else None

    def _is_title(self, line: _Line) -> bool:
        """STORE gives a field that has no name an empty heading, so "group," is a header of its making."""
        is_split = any(line.text.count(each) >= max(len(self.fields) - 1, 1) for each in {*USUAL} - {self.delimiter})
        return not (line.named or any(line.cells[1:]) or line.cells[0] == "group" or is_split)

    def _filled(self, top: Iterable[str | None]) -> Iterator[_Line]:
        for number, text in enumerate(top, 1):
            fields = next(csv.reader((text or "",), delimiter=self.delimiter))
            if text and any(cells := plain(fields)):
                fits = [
                    values.fit(type, "", each, []) is not None
                    for (_, type), each in zip(self.fields, fields, strict=False)
                    if type in (*NUMBERS, BOOLEAN) and each.strip()
                ]
                named = len({*self._names} & {*cells} - {""})
                yield _Line(number, text, cells, named, any(fits) if fits else None)


def plain(names: Iterable[str]) -> list[str]:
    """Such that "Order ID" is order_id."""
    return [_SPACING.sub("", each).casefold() for each in names]


def _doubt(line: _Line, lead: _Line | None, part: Part, is_first: bool) -> str:
    """Why it may be a record, if it may. Only the schema's names show that the text above a line is titles."""
    if line.named:
        return ""
    naming = "If it is the header, give a field of the schema the name that it has there."
    if line.is_record and not (is_first and _is_numbering(line.cells)):
        return f"reads as a record, and 'SKIP_INPUT_HEADER' would drop it. If it is one, leave that out. {naming}"
    if lead and not {*lead.cells} & {*line.cells} - {""}:
        return f"is not the header of {quote(part.first)}. If it is a record, put that header above it. {naming}"
    if not is_first or (line.is_record is None and line.number > 1):
        return f"may be a record, or a header below a title or an empty row. {naming}"
    return ""


def _is_numbering(cells: list[str]) -> bool:
    """Whether they are the headings that pandas gives to columns with no names."""
    headings = cells[not cells[0] :]
    return headings == [*map(str, range(len(headings)))]


def _moved(wanted: list[str], found: list[str]) -> int | None:
    return next((n for n, name in enumerate(wanted) if name and name in found and found[n:][:1] != [name]), None)

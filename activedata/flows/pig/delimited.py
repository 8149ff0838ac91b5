"""Lines of delimited fields, read and written by `csv`."""

from __future__ import annotations

import csv
import threading
import types
from collections.abc import Iterator, Sequence
from typing import Any

from activedata import InvalidInput
from activedata.dataflow.texts import LONGEST_LINE, Part
from activedata.errors import quote
from activedata.flows.pig.headers import USUAL, Header, plain
from activedata.flows.pig.values import Row, text


class Format(threading.local):
    """`names` are those of the schema's fields, if there is one. `header` is given if files have one to skip.

    Making a reader costs as much as reading a line, so each thread keeps one. `reader` gives the fields of the line
    that `feed` was given, and raises IndexError if that ends inside quotes.
    """

    def __init__(
        self, delimiter: str, is_quoted: bool, names: Sequence[str] = (), ending: str = "", header: Header | None = None
    ) -> None:
        self.delimiter, self.is_quoted, self.names, self.ending = delimiter, is_quoted, tuple(names), ending
        self.header = header
        quoting: dict[str, Any] = {} if is_quoted else {"quoting": csv.QUOTE_NONE, "quotechar": None}
        self.dialect = csv.reader((), delimiter=delimiter, strict=True, **quoting).dialect
        waiting = list[str]()
        self.feed, self.reader = waiting.append, csv.reader(iter(waiting.pop, None), self.dialect)
        self._writer = csv.writer(types.SimpleNamespace(write=str), self.dialect)
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))

    def __reduce__(self) -> tuple[Any, ...]:
        return Format, (self.delimiter, self.is_quoted, self.names, self.ending, self.header)

    def mended(self, line: str, flaws: list[str]) -> Sequence[str | None]:
        """The fields of a line that may be out of the ordinary, as many as the schema has."""
        try:
            fields = next(csv.reader((line,), self.dialect))
        except csv.Error:
            fields = next(csv.reader((line,), self.dialect, strict=False))
            flaws.append(f"a quote is out of place in {quote(line)}")
        if not (wanted := len(self.names)):
            return fields or [""]
        if wanted > 1 and not line.strip(f"{self.delimiter} "):
            flaws.append(
                f"the line {'has only delimiters' if line.strip(' ') else 'is blank'}, so no field has a value"
            )
        elif plain(fields) == plain(self.names):
            advice = "CSVExcelStorage skips with 'SKIP_INPUT_HEADER'"
            flaws.append(f"this looks like a header, which {'is skipped only at the top' if self.header else advice}")
        elif line and len(fields) < wanted:
            others = [name for each, name in USUAL.items() if each != self.delimiter and line.count(each) >= wanted - 1]
            guess = f" Is the delimiter '{others[0]}'?" if others else ""
            flaws.append(f"{quote(line)} has {len(fields)} of {wanted} fields, so the rest are null.{guess}".strip("."))
        elif any(extra := fields[wanted:]):
            flaws.append(f"{len(fields)} fields for {wanted}, so {quote(self.delimiter.join(extra))} is left out")
        return [*(fields or [""]), *[None] * wanted][:wanted]

    def records(self, is_multiline: bool, lines: Iterator[str], part: Part) -> Iterator[str | None]:
        """For each line of a file, the text of the record that starts there, or None."""
        records = self._joined(lines) if is_multiline else lines
        return self.header.skipped(records, part) if self.header else records

    def _joined(self, lines: Iterator[str]) -> Iterator[str | None]:
        """A quote that is not closed as it should be takes no other line with it.

        A record that began on one of the lines it ran over would fail in the same place, so only the last is tried.
        """
        waiting, taken = list[str](), list[str]()

        def following() -> Iterator[str]:
            yield taken[0]
            for line in lines:
                taken.append(line)
                yield line

        while (line := waiting.pop() if waiting else next(lines, None)) is not None:
            if '"' not in line:
                yield line
                continue
            taken[:] = [line]
            try:
                next(csv.reader(following(), self.dialect))
            except csv.Error:
                if len(taken) > 1:
                    waiting.append(taken.pop())
                yield from taken
            else:
                yield from ("\n".join(taken), *[None] * (len(taken) - 1))

    def line(self, row: Row) -> str:
        """Raises `InvalidInput` if it would be read back as other fields."""
        fields = [each if type(each) is str else text(each) for each in row]
        if self.is_quoted:
            return (str(self._writer.writerow(fields))[:-2] if fields != [""] else "") + self.ending
        line = self.delimiter.join(fields)
        if line.count(self.delimiter) >= max(len(fields), 1) or "\n" in line or "\r" in line:
            wrong = next(each for each in fields if self.delimiter in each or "\n" in each or "\r" in each)
            what = "the delimiter" if self.delimiter in wrong else "a line break"
            raise InvalidInput(f"{quote(wrong)} holds {what}, which PigStorage cannot write. Use CSVExcelStorage.")
        return line

"""Where real records come from: a sample that can grow, and a search for some text. Both repeat exactly.

A record comes with a position, which orders it in its source, and keeps a line that is found twice from counting twice.
"""

from __future__ import annotations

import bisect
import contextlib
import itertools
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from activedata import InvalidInput
from activedata.dataflow.texts import LONGEST_LINE, Part, Text, is_packed, unreadable
from activedata.errors import quote

Placed = tuple[int, Any]

OFFSET_BITS = 48
_CELL, _BLOCK = 2**10, 2**20
_SAMPLED_BYTES = 64 * 2**20
"""Of one source, however long its lines."""
_TOP = 2**14
"""Bytes of a file in which a reader is to find its first record."""
_HITS = 100
_FILES = 32
"""Of those that can only be read from the start."""
_LINE_COST = 2**9
"""A line that is unpacked or parsed to be searched counts as so many bytes."""


class Supply:
    """`is_spent` once the sample holds every record."""

    def __init__(self) -> None:
        self.is_spent = False
        self._records = self._spread()

    def more(self, count: int) -> list[Placed]:
        """The next records of the sample."""
        return list(itertools.islice(self._records, count))

    def find(self, text: str, most_bytes: int) -> tuple[list[Placed], int]:
        """Records that hold the text, and how many bytes were read for them."""
        return [], 0

    def _spread(self) -> Iterator[Placed]:
        raise NotImplementedError


class Listed(Supply):
    def __init__(self, records: Sequence[Any]) -> None:
        super().__init__()
        self._all = records

    def _spread(self) -> Iterator[Placed]:
        yield from ((index, self._all[index]) for index in scattered(len(self._all)))
        self.is_spent = True


class Seekable(Supply):
    """Text files, read in cells of 1 KiB from all over. A line belongs to the cell in which it starts."""

    def __init__(self, text: Text, files: list[str], errors: str) -> None:
        super().__init__()
        self._text, self._files, self._errors = text, files, errors
        self._sizes = [os.path.getsize(file) for file in files]
        self._firsts: dict[int, int] = {}

    def find(self, text: str, most_bytes: int) -> tuple[list[Placed], int]:
        needle, found, read = text.encode(self._text.encoding, "replace"), list[Placed](), 0
        for number, start in self._stretches(_BLOCK):
            if read >= most_bytes or len(found) >= _HITS:
                break
            offset, data = self._read(number, start, _BLOCK)
            read, end = read + max(len(data), _CELL), 0
            while len(found) < _HITS and (at := data.find(needle, end)) >= 0:
                begin, end = data.rfind(b"\n", 0, at + 1) + 1, data.find(b"\n", at) + 1 or len(data)
                if not found:  # a few are enough, and the next may be far off
                    most_bytes = min(most_bytes, read + 16 * _BLOCK)
                found += self._records_of(number, offset + begin, data[begin:end])
        return found, read

    def _spread(self) -> Iterator[Placed]:
        read = 0
        for number, start in self._stretches(_CELL):
            offset, data = self._read(number, start, _CELL)
            yield from self._records_of(number, offset, data)
            if (read := read + max(len(data), _CELL)) > _SAMPLED_BYTES:
                return
        self.is_spent = True

    def _stretches(self, size: int) -> Iterator[tuple[int, int]]:
        firsts = [0, *itertools.accumulate(-(-each // size) for each in self._sizes)]
        for index in scattered(firsts[-1]):
            number = bisect.bisect(firsts, index) - 1
            yield number, (index - firsts[number]) * size

    def _read(self, number: int, start: int, size: int) -> tuple[int, bytes]:
        """The lines that start in that stretch, and where the first does."""
        with _reading(self._files[number]) as stream:
            if start:
                stream.seek(start - 1)
                if not stream.readline(size).endswith(b"\n"):
                    return start, b""
            data = stream.read(start + size - (offset := stream.tell()))
            if data and not data.endswith(b"\n"):
                if len(rest := stream.readline(LONGEST_LINE)) == LONGEST_LINE:
                    raise InvalidInput(f"{quote(self._files[number])} has a line of over 64 MiB.")
                data += rest
            return offset, data

    def _records_of(self, number: int, offset: int, data: bytes) -> Iterable[Placed]:
        raw, file = data.splitlines(keepends=True), self._files[number]
        positions = itertools.accumulate(map(len, raw), initial=(number << OFFSET_BITS) + offset)
        placed = zip(positions, lines := self._decoded(file, offset, raw), strict=False)
        if self._text.reader is None:
            return placed
        if number not in self._firsts:
            top = self._read(number, 0, _TOP)[1].splitlines(keepends=True)
            records = self._text.reader(iter(self._decoded(file, 0, top)), Part(file, first=self._files[0]))
            skipped = sum(1 for _ in itertools.takewhile(lambda record: record is None, records))
            self._firsts[number] = (number << OFFSET_BITS) + sum(map(len, top[:skipped]))
        if any(line.count('"') % 2 for line in lines):
            return ()
        return (each for each in placed if each[0] >= self._firsts[number])

    def _decoded(self, file: str, offset: int, raw: list[bytes]) -> list[str]:
        encoding = self._text.encoding
        try:
            lines = [line.rstrip(b"\r\n").decode(encoding, self._errors) for line in raw]
        except UnicodeDecodeError as error:
            at = offset + b"".join(raw).find(error.object) + error.start
            raise unreadable(file, f"{quote(file)} is not {encoding} text near byte {at:,}.") from None
        if lines and not offset:
            lines[0] = lines[0].removeprefix("\ufeff")
        return lines


class Streamed(Supply):
    """Files that can only be read from the start, so the sample is from all over their first `most` lines."""

    def __init__(self, text: Text, files: list[str], most: int) -> None:
        super().__init__()
        self._text, self._files, self._most = text, files, most
        self._chosen = sorted(itertools.islice(scattered(len(files)), _FILES))

    def find(self, text: str, most_bytes: int) -> tuple[list[Placed], int]:
        found, read = list[Placed](), 0
        for position, record in self._starts(most_bytes // _LINE_COST):
            read += _LINE_COST
            if text in f"\n{record}":
                found.append((position, record))
                if len(found) == _HITS:
                    break
        return found, read

    def _spread(self) -> Iterator[Placed]:
        held, size = [], 0
        for placed in self._starts(self._most):
            held.append(placed)
            if (size := size + len(str(placed[1]))) > _SAMPLED_BYTES:
                break
        yield from map(held.__getitem__, scattered(len(held)))

    def _starts(self, lines: int) -> Iterator[Placed]:
        for number in self._chosen:
            records = self._text.read(Part(self._files[number], first=self._files[0]))
            placed = enumerate(itertools.islice(records, -(-lines // len(self._chosen))), number << OFFSET_BITS)
            yield from (each for each in placed if each[1] is not None)


def of_files(text: Text, files: list[str], most: int, errors: str = "strict") -> Supply:
    """`most` is how many records may come to be wanted."""
    if any(map(is_packed, files)) or (text.reader and any(map(_quotes_span_lines, files[:_FILES]))):
        return Streamed(text, files, most)
    return Seekable(text, files, errors)


def scattered(count: int) -> Iterator[int]:
    """Each number below it, from 0, in steps of the golden ratio, so that however many are taken they lie evenly."""
    step = next(each for each in itertools.count(round(count * 0.6180339887) or 1) if math.gcd(each, count or 1) == 1)
    return (index * step % count for index in range(count))


def _quotes_span_lines(file: str) -> bool:
    with _reading(file) as stream:
        return any(line.count(b'"') % 2 for line in stream.read(_BLOCK).splitlines()[:-1])


@contextlib.contextmanager
def _reading(file: str) -> Iterator[Any]:
    try:
        with open(file, "rb", buffering=2 * _CELL) as stream:
            yield stream
    except OSError as error:
        raise InvalidInput(f"{quote(file)} cannot be read: {error.strerror}.") from None

"""Cutting a file into chunks by its content, so that an edit moves no boundary but those beside it.

Whether a line ends a chunk depends on that line alone: its checksum, modulo the usual size of a chunk, is below its
length. A least and a greatest size keep a file of equal lines from giving chunks of one line, or one chunk.
"""

from __future__ import annotations

import bisect
import hashlib
import itertools
import operator
import re
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

_READ = 4 * 2**20
_LEAST, _MOST = 1 / 8, 8


class Chunk(NamedTuple):
    start: int
    size: int
    checksum: str


def first_record(file: BinaryIO, quote: bytes | None = None) -> bytes:
    """Leaves the file just after it. A lone carriage return ends it too, or it could take in the whole file."""
    record, quotes = bytearray(), 0
    while line := file.readline():
        for piece in re.finditer(rb"[^\r\n]*(\r\n?|\n|\Z)", line):
            record += piece[0]
            if (quotes := quotes + (piece[0].count(quote) if quote else 0)) % 2 == 0:
                file.seek(len(record))
                return bytes(record)
    file.seek(0)  # a quote that never closes is an ordinary character
    return first_record(file) if record else b""


def cut(file: BinaryIO, size: int, quote: bytes | None = None) -> Iterator[Chunk]:
    """From where the file is now. With `quote`, a boundary between a pair of those moves to the record's end."""
    start = offset = file.tell()
    digest, quotes, overdue = hashlib.sha256(), 0, False
    while lines := file.readlines(_READ):
        data, ends = b"".join(lines), list(itertools.accumulate(map(len, lines), initial=offset))[1:]
        rolls = map(operator.mod, map(zlib.crc32, lines), itertools.repeat(size))
        chosen = list(itertools.compress(ends, map(operator.lt, rolls, map(len, lines))))
        taken = counted = offset
        while (end := _next_end(ends if overdue else chosen, ends, start, counted, size)) is not None:
            quotes += data.count(quote, counted - offset, end - offset) if quote else 0
            counted = end
            if not (overdue := quotes % 2 == 1):
                digest.update(data[taken - offset : end - offset])
                yield Chunk(start, end - start, digest.hexdigest())
                digest, start, taken = hashlib.sha256(), end, end
        quotes += data.count(quote, counted - offset) if quote else 0
        digest.update(data[taken - offset :])
        offset = ends[-1]
    if offset > start:
        yield Chunk(start, offset - start, digest.hexdigest())


def _next_end(chosen: list[int], ends: list[int], start: int, after: int, size: int) -> int | None:
    by_content = bisect.bisect(chosen, max(after, start + size * _LEAST))
    by_force = bisect.bisect(ends, max(after, start + size * _MOST))
    return min(chosen[by_content : by_content + 1] + ends[by_force : by_force + 1], default=None)

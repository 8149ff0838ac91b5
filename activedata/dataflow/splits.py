"""From a record's position in a source to its file and line.

A task knows only how far it is into its own split. The line is that plus the sizes of the file's earlier splits, which
tasks report as they end. Any that no task has finished are counted when a line is wanted.
"""

from __future__ import annotations

import bisect
import contextlib
import functools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from activedata.dataflow.findings import Record
from activedata.dataflow.task import POSITION_BITS

_BLOCK = 2**16
_INDEXED_BYTES = 2**31
_COMPRESSED = (".gz", ".bz2", ".zst", ".lz4", ".snappy", ".deflate")

Split = Callable[[int], tuple[str | None, int]]


class Lines:
    """A local text file, with how many lines end before each block of it, so that any line is one read away."""

    def __init__(self, file: str, ends: list[int]) -> None:
        self._file, self._ends = file, ends
        self._last: tuple[int, list[bytes]] = -1, []

    @classmethod
    def of(cls, file: str, expected: int) -> Lines | None:
        """None if the lines are not as many, as in a file that has changed or has other line ends."""
        with contextlib.suppress(OSError), open(file, "rb") as stream:
            if os.fstat(stream.fileno()).st_size <= _INDEXED_BYTES and not file.lower().endswith(_COMPRESSED):
                ends, last = [0], b"\n"
                while block := stream.read(_BLOCK):
                    ends.append(ends[-1] + block.count(b"\n"))
                    last = block[-1:]
                return cls(file, ends) if ends[-1] + (last != b"\n") == expected else None
        return None

    def read(self, index: int) -> str:
        block = max(bisect.bisect_left(self._ends, index) - 1, 0)  # in which the line before it ends
        if block != self._last[0]:
            with open(self._file, "rb") as stream:
                stream.seek(block * _BLOCK)
                self._last = block, (stream.read(_BLOCK) + stream.readline()).split(b"\n")
        line = self._last[1][index - self._ends[block]].removesuffix(b"\r")
        return line.decode("utf-8-sig" if index == 0 else "utf-8", "replace")


class Source:
    """`split` gives a partition's file, if it is a part of one, and the byte at which it starts.

    With `is_text`, its records are that file's lines, as UTF-8.
    """

    def __init__(self, rdd: Any, first: int, split: Split | None, is_text: bool) -> None:
        self.rdd, self.first = rdd, first
        self.size: int = rdd.getNumPartitions()
        self.counts: dict[int, int] = {}
        self.split: Split = functools.cache(split) if split else lambda partition: (None, partition)
        self.is_text = is_text
        self._lines: dict[str, Lines | None] = {}

    @property
    def positions(self) -> range:
        return range(self.first << POSITION_BITS, (self.first + self.size) << POSITION_BITS)

    def files(self) -> list[str]:
        return list(dict.fromkeys(file for each in range(self.size) if (file := self.split(each)[0])))

    def lines(self, partition: int) -> Lines | None:
        """Its file, if this process can read that and finds as many lines in it as the engine did."""
        if (file := self.split(partition)[0]) is not None and file not in self._lines:
            counts = [self.counts.get(each) for each in range(self.size) if self.split(each)[0] == file]
            if None in counts or not self.is_text:
                return None
            self._lines[file] = Lines.of(file, sum(filter(None, counts)))
        return self._lines.get(file or "")

    def lines_before(self, partition: int, may_read: bool) -> int | None:
        first = partition
        while self.split(first)[1] > 0:
            first -= 1
        if (unknown := [each for each in range(first, partition) if each not in self.counts]) and may_read:
            with contextlib.suppress(Exception):  # the engine may have been stopped
                counts = self.rdd.ctx.runJob(self.rdd, lambda records: [sum(1 for _ in records)], unknown)
                self.counts |= dict(zip(unknown, counts, strict=True))
        known = [self.counts.get(each) for each in range(first, partition)]
        return None if None in known else sum(filter(None, known))


class Sources:
    """Their partitions are numbered in one series, so that one number gives a source, a partition and a position."""

    def __init__(self) -> None:
        self._all: list[Source] = []

    def add(self, rdd: Any, split: Split | None = None, is_text: bool = False) -> Source:
        self._all.append(Source(rdd, self._all[-1].first + self._all[-1].size if self._all else 0, split, is_text))
        return self._all[-1]

    def place(self, position: int, may_read: bool) -> tuple[str | None, int | None]:
        source, partition, index = self._parts(position)
        before = source.lines_before(partition, may_read)
        return source.split(partition)[0], None if before is None else before + index + 1

    def records(self, positions: Iterable[int]) -> dict[int, Record]:
        """Reads only the partitions that hold them, and each no further than it must."""
        wanted: defaultdict[Source, dict[int, list[int]]] = defaultdict(dict)
        for position in sorted(positions):
            source, partition, index = self._parts(position)
            wanted[source].setdefault(partition, []).append(index)
        found = {}
        for source, indexes in wanted.items():
            before = {partition: source.lines_before(partition, True) or 0 for partition in indexes}
            near = {partition: lines for partition in indexes if (lines := source.lines(partition))}
            picked = [(p, n, lines.read(before[p] + n)) for p, lines in near.items() for n in indexes[p]]
            if far := [partition for partition in indexes if partition not in near]:
                picked += source.rdd.ctx.runJob(source.rdd.mapPartitionsWithIndex(_picker(indexes)), iter, far)
            for partition, index, record in sorted(picked, key=lambda each: each[:2]):
                position = ((source.first + partition) << POSITION_BITS) + index
                found[position] = Record(record, source.split(partition)[0], before[partition] + index + 1)
        return found

    def _parts(self, position: int) -> tuple[Source, int, int]:
        number, index = divmod(position, 1 << POSITION_BITS)
        source = self._all[bisect.bisect(self._all, number, key=lambda each: each.first) - 1]
        return source, number - source.first, index


def _picker(indexes: dict[int, list[int]]) -> Any:
    def pick(partition: int, records: Iterable[Any]) -> Iterator[tuple[int, int, Any]]:
        wanted = set(indexes[partition])
        for index, record in zip(range(indexes[partition][-1] + 1), records, strict=False):
            if index in wanted:
                yield partition, index, record

    return pick

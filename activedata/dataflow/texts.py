"""Text files as a source, cut into parts that any engine reads in the same way."""

from __future__ import annotations

import bz2
import codecs
import glob
import gzip
import itertools
import os
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

from activedata import InvalidInput
from activedata.errors import quote

LONGEST_LINE = 64 * 2**20
_BLOCK = 2**18
_LEAST_PART, _MOST_PART = 2**20, 64 * 2**20
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open}
_FORMATS = {
    b"PK\x03\x04": "an .xlsx or .ods workbook, or another ZIP archive. Save the sheet as CSV, or unpack the archive",
    b"\xd0\xcf\x11\xe0": "an .xls workbook, or another Office file. Save the sheet as CSV",
    b"PAR1": "a Parquet file. Export it as CSV",
    b"\x1f\x8b": "compressed by gzip. Unpack it, or end its name in .gz",
    b"BZh91AY": "compressed by bzip2. Unpack it, or end its name in .bz2",
    b"\xfd7zXZ": "compressed by xz. Unpack it",
    b"\x28\xb5\x2f\xfd": "compressed by zstd. Unpack it",
}
"""By their first bytes. These only word an error."""


class Part(NamedTuple):
    """The lines of a file that begin in a stretch of it."""

    file: str
    start: int = 0
    end: int | None = None
    first: str = ""
    """The first file of those that it is read with, for a reader."""


class Text(NamedTuple):
    """A file, a folder or a pattern. A line ends with LF, CRLF or CR, which is not part of it."""

    path: str
    encoding: str = "utf-8"
    """One that extends ASCII."""
    reader: Callable[[Iterator[str], Part], Iterator[Any]] | None = None
    """Turns a whole file's lines into records. It gives one for each line, so that each knows its line.

    That is None where no record starts. Below the first record, a line whose quotes pair up is left as it is.
    """

    @property
    def is_plain(self) -> bool:
        return self.reader is None and codecs.lookup(self.encoding).name == "utf-8"

    def files(self) -> list[str]:
        """In order. Names that start with a dot or an underscore are left out of a folder. Raises `InvalidInput`."""
        if "://" in self.path:
            raise InvalidInput(f"{quote(self.path)} is a URL. A flow reads only files that this machine can open.")
        path = os.path.expanduser(self.path)
        if not (named := [path] if os.path.exists(path) else sorted(glob.glob(path, recursive=True))):
            raise InvalidInput(f"There is no file {quote(self.path)}.")
        return list(dict.fromkeys(os.path.realpath(file) for each in named for file in _within(each)))

    def parts(self, workers: int) -> list[Part]:
        """An empty folder has one part, with no lines."""
        sizes = {file: os.path.getsize(file) for file in self.files()}
        step = min(max(sum(sizes.values()) // workers + 1, _LEAST_PART), _MOST_PART)
        parts = []
        for file, size in sizes.items():
            if workers == 1 or self.reader or is_packed(file) or size <= step:
                parts.append(Part(file, first=next(iter(sizes))))
            else:
                parts += [Part(file, start, start + step) for start in range(0, size, step)]
        return parts or [Part(os.devnull)]

    def read(self, part: Part) -> Iterator[Any]:
        lines = itertools.chain.from_iterable(self._blocks(part))
        return lines if self.reader is None else self.reader(lines, part)

    def _blocks(self, part: Part) -> Iterator[list[str]]:
        try:
            with _open(part.file) as stream:
                if part.start:
                    stream.seek(part.start - 1)
                    _rest_of_line(stream, part.file)
                while (at := stream.tell()) < (part.end or at + 1):
                    if not (data := stream.read(min(_BLOCK, (part.end or at + _BLOCK) - at))):
                        return
                    data += b"" if data.endswith(b"\n") else _rest_of_line(stream, part.file)
                    text = self._decoded(data, part.file, at)
                    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
                    text = text if at else text.removeprefix("\ufeff")
                    yield text.removesuffix("\n").split("\n") if text else []
        except (OSError, EOFError, zlib.error) as error:
            raise InvalidInput(
                f"{quote(part.file)} cannot be read: {getattr(error, 'strerror', None) or error}."
            ) from None

    def _decoded(self, data: bytes, file: str, at: int) -> str:
        try:
            return data.decode(self.encoding)
        except UnicodeDecodeError as error:
            with _open(file) as stream:
                sizes = (min(_BLOCK, at + error.start - done) for done in range(0, at + error.start, _BLOCK))
                line = 1 + sum(stream.read(size).count(b"\n") for size in sizes)
            raise unreadable(file, f"Line {line:,} of {quote(file)} is not {self.encoding} text.") from None


def is_packed(file: str) -> bool:
    return _suffix(file) in _OPENERS


def unreadable(file: str, problem: str) -> InvalidInput:
    """The error for a file that cannot be decoded. If it is no text at all, that is told in the problem's place."""
    with _open(file) as stream:
        start = stream.read(8)
    format = next((told for mark, told in _FORMATS.items() if start.startswith(mark)), None)
    return InvalidInput(f"{quote(file)} is not text: it is {format}." if format else f"{problem} Save it as UTF-8.")


def _suffix(file: str) -> str:
    return os.path.splitext(file)[1].lower()


def _open(file: str) -> IO[bytes]:
    stream: IO[bytes] = _OPENERS.get(_suffix(file), open)(file, "rb")
    return stream


def _rest_of_line(stream: IO[bytes], file: str) -> bytes:
    if len(rest := stream.readline(LONGEST_LINE)) == LONGEST_LINE:
        raise InvalidInput(f"{quote(file)} has a line of over 64 MiB.")
    return rest


def _within(path: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    if os.path.isfile(path):
        yield path
    elif (real := os.path.realpath(path)) in above:
        raise InvalidInput(f"{quote(path)} is a link to a folder that holds it.")
    elif not os.path.isdir(path):
        raise InvalidInput(f"{quote(path)} is neither a regular file nor a folder.")
    else:
        try:
            names = sorted(name for name in os.listdir(path) if not name.startswith((".", "_")))
        except OSError as error:
            raise InvalidInput(f"{quote(path)} cannot be listed: {error.strerror}.") from None
        for name in names:
            yield from _within(os.path.join(path, name), (*above, real))

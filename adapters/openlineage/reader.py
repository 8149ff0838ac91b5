"""Finding events in files: alone, in an array, one to a line, or one after another however they are laid out."""

from __future__ import annotations

import codecs
import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from activedata import InvalidInput

EVENT_CHARACTERS = 64 * 2**20
_CHUNK = 2**20
_INDENT = 16
_SUFFIXES = tuple(each + packed for each in (".json", ".jsonl", ".ndjson") for packed in ("", ".gz"))
_BETWEEN = re.compile(r"[\s,\[\]\x1e\ufeff]*")
"""An array's own punctuation is passed over, so one of any length streams, and a bad event spoils only itself."""
_UNDECODED = re.compile("[\udc80-\udcff]")
_decode = json.JSONDecoder().raw_decode


class Found(NamedTuple):
    """An event, or the reason why there is none, and where."""

    place: str
    document: object = None
    problem: str | None = None


def read(source: str | os.PathLike[str] | IO[bytes]) -> Iterator[Found]:
    """The events of a file, of a stream, or of the JSON files under a folder. A `.gz` file is inflated.

    What cannot be read is yielded as a problem, and reading goes on. Raises `InvalidInput` at once if nothing is there.
    """
    if not isinstance(source, str | os.PathLike):
        return _events(source, "standard input" if getattr(source, "name", "") == "<stdin>" else "the stream")
    if not os.path.exists(source):
        raise InvalidInput(f"There is no file or folder {os.fspath(source)}.")
    paths = [Path(source)]
    if os.path.isdir(source):
        paths = sorted(each for each in paths[0].rglob("*") if each.name.lower().endswith(_SUFFIXES) and each.is_file())
        if not paths:
            raise InvalidInput(f"The folder {os.fspath(source)} has no .json, .jsonl or .ndjson files.")
    return (found for path in paths for found in _file(path))


def _file(path: Path) -> Iterator[Found]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            yield from _events(stream, str(path))
    except (OSError, EOFError, zlib.error) as error:
        yield Found(str(path), problem=f"It cannot be read: {getattr(error, 'strerror', None) or error}.")


def _events(stream: IO[bytes] | io.BufferedIOBase, name: str) -> Iterator[Found]:
    window = _Window(stream)
    try:
        while window.skip(_BETWEEN):
            line, column = window.line, window.column
            place = f"{name}, line {line:,}" + f", column {column + 1:,}" * (column > _INDENT)
            indent = min(column, _INDENT) if window.opens_an_object else _INDENT
            try:
                document, is_text = window.value()
            except InvalidInput as error:
                if window.recover(indent):
                    yield Found(place, problem=f"{error} Reading goes on at line {window.line:,}.")
                    continue
                yield Found(place, problem=f"{error} No later line begins an event.")
                return
            yield Found(place, document) if is_text else Found(place, problem="It is not UTF-8, as JSON must be.")
    except UnicodeError as error:
        yield Found(f"{name}, line {window.line:,}", problem=f"It is not {window.encoding} text: {error}.")


class _Window:
    """The part of a stream that has been read and not yet passed, and where in the whole that is."""

    def __init__(self, stream: IO[bytes] | io.BufferedIOBase) -> None:
        self._stream, start = stream, stream.read(_CHUNK)
        self.encoding = json.detect_encoding(start)
        self._decoder = codecs.getincrementaldecoder(self.encoding)("surrogateescape")
        self._text, self._at, self._unread = "", 0, start
        self.line, self.column = 1, 0

    def skip(self, pattern: re.Pattern[str]) -> bool:
        """False at the end of the stream."""
        while True:
            self._advance(found.end() if (found := pattern.match(self._text, self._at)) else self._at)
            if self._at < len(self._text):
                return True
            if not self._extend():
                return False

    @property
    def opens_an_object(self) -> bool:
        return self._text.startswith("{", self._at)

    def value(self) -> tuple[object, bool]:
        """The next, and whether all its bytes were text."""
        while True:
            try:
                document, end = _decode(self._text, self._at)
                break
            except json.JSONDecodeError as error:
                may_go_on = self._text.find("\n", error.pos) < 0  # no token runs past the end of a line
                if may_go_on and len(self._text) - self._at > EVENT_CHARACTERS:
                    raise InvalidInput(f"It is not JSON, or has over {EVENT_CHARACTERS:,} characters.") from None
                if not (may_go_on and self._extend()):
                    line = self.line + self._text.count("\n", self._at, error.pos)
                    raise InvalidInput(f"It is not JSON: {error.msg.removesuffix(' at')} at line {line:,}.") from None
            except (RecursionError, ValueError):
                raise InvalidInput("It is nested too deeply, or has a number that is too long.") from None
        is_text = not _UNDECODED.search(self._text, self._at, end)
        self._advance(end)
        return document, is_text

    def recover(self, indent: int) -> bool:
        """Goes to the next line that opens an object and is indented no further than that, if there is one."""
        opening = re.compile(rf"\n(?=[ \t,\[\x1e]{{0,{indent}}}\{{)")
        while not (found := opening.search(self._text, self._at)):
            self._advance(max(self._at, len(self._text) - 2 * _INDENT))
            if not self._extend():
                return False
        self._advance(found.end())
        return True

    def _advance(self, to: int) -> None:
        last = self._text.rfind("\n", self._at, to)
        self.line += self._text.count("\n", self._at, to)
        self.column = self.column + to - self._at if last < 0 else to - last - 1
        self._at = to

    def _extend(self) -> bool:
        """At least doubles what is held, so that a long event is not parsed many times over."""
        more, self._unread = self._unread or self._stream.read(max(_CHUNK, len(self._text) - self._at)), b""
        if text := self._decoder.decode(more, final=not more):
            self._text, self._at = self._text[self._at :] + text, 0
        return bool(more or text)

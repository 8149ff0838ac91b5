"""Reading Spark's event logs, finished or growing. It knows nothing of what the events mean.

A log is a file of JSON lines, plain or zstd, or a rolling folder of such files. Each line starts with its kind, so
those that the caller has no use for are never decoded, and of the rest only the fields that it declares.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Generic, Self, TypeVar

import msgspec
import zstandard

from activedata import InvalidInput
from activedata.errors import quote

T = TypeVar("T")

_START = b'{"Event":"'
_OPENING = re.compile(rb'\s*\{\s*"Event"\s*:')
_PART = re.compile(r"events_(\d+)_.*")
_UNFINISHED = ".inprogress"
_ZSTD = b"\x28\xb5\x2f\xfd"
_OTHER_CODECS = {b"LZ4Block": "lz4", b"\x82SNAPPY": "snappy", b"ZV": "lzf", b"\x1f\x8b": "gzip"}
_HEAD = 16
"""Bytes that are enough to tell a codec, or an event."""
_PLAIN_READ, _PACKED_READ = 1 << 18, 1 << 12
_LONGEST_LINE = 1 << 27


class _Kind(msgspec.Struct):
    kind: str = msgspec.field(name="Event")


class EventLog(Generic[T]):
    """Each pass over it yields the events that have been written since the last. It holds one line at a time.

    `shapes` maps the kinds that are wanted, as the field `Event` spells them, to msgspec types. Raises
    `InvalidInput`, here or in a pass, for what is not an event log or cannot be decompressed. So is an empty
    file refused, unless Spark has it open or it is to be followed.
    """

    def __init__(self, path: str | os.PathLike[str], shapes: Mapping[str, type[T]], *, follow: bool = False) -> None:
        self.path = Path(path)
        self.lines = 0
        self.damaged = 0
        """How many lines were torn or malformed, and so were passed over."""
        self._decoders = {kind.encode(): msgspec.json.Decoder(shape).decode for kind, shape in shapes.items()}
        self._is_rolling = self.path.is_dir()
        if not (parts := self._parts()):
            raise InvalidInput(
                f"{quote(str(path))} is not a Spark event log: the folder has no file named events_N_APPLICATION. "
                "If it holds several logs, name each."
            )
        self._number, first = parts[0]
        self._part = _Part(first)
        try:
            if not self._part.open() and not (follow or self.is_growing):
                raise _no_log(first, "it is empty")
        except InvalidInput:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._part.close()

    @property
    def name(self) -> str:
        """The application's id, as far as the log's name gives it."""
        return self.path.resolve().name.removeprefix("eventlog_v2_").removesuffix(_UNFINISHED).removesuffix(".zstd")

    @property
    def is_growing(self) -> bool:
        """Whether Spark has yet to close it. The log of a driver that crashed stays so."""
        if self._is_rolling:
            return any(self.path.glob(f"appstatus_*{_UNFINISHED}"))
        return self.path.name.endswith(_UNFINISHED) and self.path.exists()

    @property
    def parts_read(self) -> list[Path]:
        """The files of a rolling log that lie wholly behind."""
        return [path for number, path in self._parts() if number < self._number]

    def __iter__(self) -> Iterator[T]:
        while True:
            # Asked before reading: a part is whole only if the next was there already.
            following = next((part for part in self._parts() if part[0] > self._number), None)
            for line in self._part.lines(is_whole=following is not None):
                self.lines += 1
                if (event := self._decode(line)) is not None:
                    yield event
            if following is None:
                return
            part = _Part(following[1])
            self._part.close()
            self._number, self._part = following[0], part

    def _decode(self, line: bytes) -> T | None:
        try:
            if line.startswith(_START):
                kind = line[len(_START) : line.find(b'"', len(_START))]
            else:
                kind = msgspec.json.decode(line, type=_Kind).kind.encode()
            decode = self._decoders.get(kind)
            return decode(line) if decode else None
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            self.damaged += 1
            return None

    @property
    def is_torn(self) -> bool:
        """Whether the last pass stopped in the middle of a line."""
        return bool(self._part.rest)

    def _parts(self) -> list[tuple[int, Path]]:
        if not self._is_rolling:
            return [(0, self.path)]
        try:
            parts = sorted(
                (int(found[1]), path) for path in self.path.iterdir() if (found := _PART.fullmatch(path.name))
            )
        except OSError as error:
            raise _unreadable(self.path, error) from None
        # A compacted part stands for itself and all before it.
        compacted = [part for part in parts if part[1].suffix == ".compact"][-1:]
        return compacted + [part for part in parts if not compacted or part[0] > compacted[0][0]]


class _Part:
    """One file. It stays open, so that it is still read after Spark has renamed it."""

    def __init__(self, path: Path) -> None:
        self.rest = bytearray()
        self._path = path
        self._ready: Iterator[bytes] = iter(())
        self._zstd: zstandard.ZstdDecompressionObj | None = None
        self._is_open = False
        try:
            self._file = path.open("rb", buffering=0)
        except OSError as error:
            raise _unreadable(path, error) from None

    def close(self) -> None:
        self._file.close()

    def open(self) -> bool:
        """Returns whether enough has been written to see that it is a log."""
        if self._is_open:
            return True
        self._file.seek(0)
        head = self._file.read(_HEAD)
        self._file.seek(0)
        for mark, codec in _OTHER_CODECS.items():
            if head.startswith(mark):
                raise InvalidInput(
                    f"{quote(str(self._path))} is compressed with {codec}, and only plain and zstd logs can be read. "
                    "Decompress it, or set spark.eventLog.compression.codec=zstd."
                )
        if _ZSTD.startswith(head):
            return False
        is_packed = head.startswith(_ZSTD)
        self._zstd = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True) if is_packed else None
        text = b""
        while len(text) < _HEAD and (more := self._read()) is not None:
            text += more
        if _START.startswith(text):
            return False
        if not _OPENING.match(text):
            raise _no_log(self._path, 'its first line is not a JSON object that starts with "Event"')
        self._take(text)
        self._is_open = True
        return True

    def lines(self, is_whole: bool) -> Iterator[bytes]:
        """A pass that is abandoned loses no line."""
        if not self.open():
            return
        yield from self._ready
        while (text := self._read()) is not None:
            self._take(text)
            yield from self._ready
        if self.rest and (is_whole or _is_json(self.rest)):
            line, self.rest = bytes(self.rest), bytearray()
            yield line

    def _take(self, text: bytes) -> None:
        *lines, rest = text.split(b"\n")
        if lines:
            lines[0], self.rest = bytes(self.rest) + lines[0], bytearray()
        self.rest += rest
        self._ready = filter(bytes.strip, lines)
        if len(self.rest) > _LONGEST_LINE:
            raise _no_log(self._path, f"it has a line of more than {_LONGEST_LINE >> 20} MiB")

    def _read(self) -> bytes | None:
        try:
            if not (raw := self._file.read(_PACKED_READ if self._zstd else _PLAIN_READ)):
                return None
            return self._zstd.decompress(raw) if self._zstd else raw
        except OSError as error:
            raise _unreadable(self._path, error) from None
        except zstandard.ZstdError as error:
            raise InvalidInput(f"{quote(str(self._path))} is damaged, and cannot be read further: {error}.") from None


def _is_json(text: bytearray) -> bool:
    try:
        msgspec.json.decode(text, type=_Kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return False
    return True


def _no_log(path: Path, why: str) -> InvalidInput:
    return InvalidInput(f"{quote(str(path))} is not a Spark event log: {why}.")


def _unreadable(path: Path, error: OSError) -> InvalidInput:
    return InvalidInput(f"{quote(str(path))} cannot be read: {error.strerror}.")

"""Reading a file once, for its checksum and its type, and knowing whether it held still meanwhile."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import stat
import threading
from typing import NamedTuple

import attrs

_CHUNK = 1 << 20
_HEAD = 4_096
_CONTROL = bytes(set(range(32)) - set(b"\t\n\f\r\x1b"))


class Stamp(NamedTuple):
    """What changes when a file's content may have. The device is left out, since a reboot can renumber it."""

    inode: int
    size: int
    mtime: int
    ctime: int

    @classmethod
    def of(cls, status: os.stat_result) -> Stamp:
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    @classmethod
    def parse(cls, fact: object) -> Stamp | None:
        """The stamp that `str` gave this text, if it did."""
        try:
            return cls(*map(int, fact.split(":"))) if isinstance(fact, str) else None
        except (TypeError, ValueError):
            return None

    def __str__(self) -> str:
        return ":".join(map(str, self))


@attrs.frozen
class Content:
    checksum: str
    type: str | None


def checksum(path: str | os.PathLike[str]) -> str:
    """The checksum of a regular file, as "sha256:<hex>". Raises `OSError`, also if it changes while it is read."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", os.fspath(path))
    found = _digest(os.path.realpath(path), Stamp.of(status), None)
    if found is None:
        raise OSError(errno.EBUSY, "The file changed while it was read", os.fspath(path))
    return found[0]


def read(path: str, stamp: Stamp, stop: threading.Event) -> Content | None:
    """None unless the file had that stamp from first byte to last, and nobody said stop. Raises `OSError`."""
    try:
        found = _digest(path, stamp, stop)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return None if found is None else Content(found[0], _content_type(found[1], path))


def _digest(path: str, stamp: Stamp, stop: threading.Event | None) -> tuple[str, bytes] | None:
    # The flags matter if a FIFO or a link has just taken the file's place.
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    try:
        digest, head = hashlib.sha256(), b""
        while Stamp.of(os.fstat(descriptor)) == stamp and not (stop and stop.is_set()):
            if not (chunk := os.read(descriptor, min(_CHUNK, stamp.size + 1))):
                return (f"sha256:{digest.hexdigest()}", head) if Stamp.of(os.fstat(descriptor)) == stamp else None
            digest.update(chunk)
            head = head or chunk[:_HEAD]
        return None
    finally:
        os.close(descriptor)


def _content_type(head: bytes, path: str) -> str | None:
    """The name only decides between types with the same signature, such as the many kinds of zip file."""
    import puremagic

    if not head:
        return None
    textual = len(head.translate(None, _CONTROL)) == len(head)
    with contextlib.suppress(puremagic.PureError, ValueError):
        # Text may well start with a short signature: "BMI,age" is no bitmap.
        guesses = [g for g in puremagic.magic_string(head) if g.mime_type and len(g.byte_match) > 3 * textual]
        if guesses:
            extension = os.path.splitext(path)[1].lower()
            return str(next((guess for guess in guesses if guess.extension == extension), guesses[0]).mime_type)
    return "text/plain" if textual else "application/octet-stream"

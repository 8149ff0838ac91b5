"""Reading a file once, for its checksum and its type, and knowing whether it held still meanwhile."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import stat
import sys
import threading
import time
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

import attrs

from activedata.adapters.files.signatures import media_type

_CHUNK = 1 << 20
_HEAD = 4_096
_SECOND = 10**9
_COARSE_CLOCK = 5
"""Linux's CLOCK_REALTIME_COARSE."""

Pace = Callable[[int], None]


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
        return f"{self[0]}:{self[1]}:{self[2]}:{self[3]}"


@attrs.frozen
class Content:
    checksum: str
    type: str | None
    read_at: datetime | None = None
    """When it was read, unless that was just now."""


def regular_status(path: str | os.PathLike[str] | None) -> os.stat_result | None:
    """None unless the name itself is a regular file that can be looked at."""
    with contextlib.suppress(OSError):
        if path and stat.S_ISREG((status := os.lstat(path)).st_mode):
            return status
    return None


def pass_tick(time_ns: int | None = None) -> None:
    """Waits until no write could get that time, by default now, as its stamp. Only then does a stamp fix a content.

    The system stamps files by a clock that moves every few milliseconds, and some file systems keep whole seconds.
    """
    moment = time.time_ns() if time_ns is None else time_ns
    moment += _SECOND if moment % _SECOND == 0 else 0
    while 0 <= moment - _stamping_clock() <= _SECOND:
        time.sleep(0.001)


def _stamping_clock() -> int:
    return time.clock_gettime_ns(_COARSE_CLOCK) if sys.platform == "linux" else time.time_ns()


def checksum(path: str | os.PathLike[str]) -> str:
    """The checksum of a regular file, as "sha256:<hex>". Raises `OSError`, also if it changes while it is read."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", os.fspath(path))
    found = _digest(os.path.realpath(path), Stamp.of(status), None)
    if found is None:
        raise OSError(errno.EBUSY, "The file changed while it was read", os.fspath(path))
    return found[0]


def read(path: str, stamp: Stamp, stop: threading.Event | None = None, pace: Pace | None = None) -> Content | None:
    """None unless the file had that stamp from first byte to last, and nobody said stop. Raises `OSError`.

    With `pace`, which is told of each stretch of bytes, they come from the disk and not from the system's cache.
    """
    try:
        found = _digest(path, stamp, stop, pace)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return None if found is None else Content(found[0], media_type(found[1], path))


def _digest(
    path: str, stamp: Stamp, stop: threading.Event | None, pace: Pace | None = None
) -> tuple[str, bytes] | None:
    # The flags matter if a FIFO or a link has just taken the file's place.
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    try:
        digest, head = hashlib.sha256(), b""
        if pace and hasattr(os, "posix_fadvise"):
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        while Stamp.of(os.fstat(descriptor)) == stamp and not (stop and stop.is_set()):
            if not (chunk := os.read(descriptor, min(_CHUNK, stamp.size + 1))):
                return (f"sha256:{digest.hexdigest()}", head) if Stamp.of(os.fstat(descriptor)) == stamp else None
            digest.update(chunk)
            head = head or chunk[:_HEAD]
            if pace:
                pace(len(chunk))
        return None
    finally:
        os.close(descriptor)


def sync(path: str | os.PathLike[str]) -> None:
    """Makes a file's content, or a folder's names, outlast a power cut. Raises `OSError`."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.EROFS, errno.ENOTSUP):  # it has nothing to sync
            raise
    finally:
        os.close(descriptor)

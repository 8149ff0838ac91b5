"""Submitted commands on the local disk, while the service is out of reach.

A spool is a folder with one subfolder for each client that has had to use it. That holds files of numbered
requests, and a lock that the client keeps while it lives. The subfolder's name is the name under which the requests
are sent, so whoever takes it over after a crash is known to the service as the same sender.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import time
import uuid
import zlib
from pathlib import Path

import msgspec

from activedata.logs import logger
from activedata.service.senders import Parcel
from activedata.store.sqlite import sync

BLOCK = 4_096
"""The least room that a file takes."""
_SUFFIX = ".v1"
_decode = msgspec.msgpack.Decoder(Parcel).decode


class Shelf:
    """One client's subfolder. Its methods raise `OSError`."""

    def __init__(self, spool: Path, name: str | None = None) -> None:
        self.name = name or f"{time.time_ns():020}-{uuid.uuid4().hex}"  # so that the oldest sorts first
        self._folder = spool / self.name
        self._lock: int | None = None

    def take(self) -> bool:
        """Locks it, unless another client has it."""
        if self._lock is None:
            descriptor = os.open(self._folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                os.close(descriptor)
                return False
            self._lock = descriptor
        return True

    def store(self, parcel: Parcel) -> Path:
        """Returns once the parcel is on disk."""
        if self._lock is None:
            self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder.mkdir(mode=0o700, exist_ok=True)
            if not self.take():
                raise OSError(0, "its lock cannot be taken")
            sync(self._folder.parent)
        body = msgspec.msgpack.encode(parcel)
        draft, path = self._folder / "draft", self._folder / f"{parcel.first:020}{_SUFFIX}"
        draft.write_bytes(zlib.crc32(body).to_bytes(4) + body)
        sync(draft)
        draft.rename(path)
        sync(self._folder)
        return path

    def files(self) -> list[Path]:
        return sorted(self._folder.glob(f"*{_SUFFIX}"))

    def release(self) -> None:
        """Unlocks it, and removes it if nothing is left."""
        if self._lock is not None:
            with contextlib.suppress(OSError):
                if {path.name for path in self._folder.iterdir()} <= {"lock", "draft"}:
                    for path in self._folder.iterdir():
                        path.unlink()
                    self._folder.rmdir()
            self.disown()

    def disown(self) -> None:
        descriptor, self._lock = self._lock, None
        if descriptor is not None:
            os.close(descriptor)


def load(path: Path) -> Parcel | None:
    """The parcel in a file. A damaged file is set aside, never deleted, and does not hold up the rest."""
    data = path.read_bytes()
    if len(data) > 4 and zlib.crc32(data[4:]).to_bytes(4) == data[:4]:
        return _decode(data[4:])
    logger(__name__).error("a file in the spool is damaged, and its commands are lost", path=str(path))
    path.rename(path.with_suffix(".damaged"))
    return None


def adopt(spool: Path) -> list[Shelf]:
    """The shelves that ended clients have left, oldest first, each now locked."""
    shelves = []
    for name in sorted({path.parent.name for path in _files(spool)}):
        with contextlib.suppress(OSError):  # another client has just emptied it
            if (shelf := Shelf(spool, name)).take():
                shelves.append(shelf)
    return shelves


def size(spool: Path) -> int:
    """The bytes that wait in it, from all clients."""
    total = 0
    for path in _files(spool):
        with contextlib.suppress(OSError):
            total += max(path.stat().st_size, BLOCK)
    return total


def examine(spool: Path) -> tuple[bool, str]:
    """Whether all is well with it, and its state in words."""
    nearest = next(folder for folder in (spool, *spool.parents) if os.path.lexists(folder))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return False, f"{spool} cannot be written. Name another folder with ?spool= in the URL."
    if damaged := list(spool.glob("*/*.damaged")):
        return False, f"{damaged[0]} was damaged, and its commands were lost. Delete it once you have made up for that."
    waiting = size(spool)
    return (
        not waiting,
        f"{waiting >> 10:,} KiB of commands are waiting in {spool}." if waiting else f"{spool} is empty.",
    )


def _files(spool: Path) -> list[Path]:
    try:
        return list(spool.glob(f"*/*{_SUFFIX}"))
    except OSError:
        return []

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
_ASIDE = {"damaged": "was damaged", "foreign": "was meant for another store"}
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
                if self.name != "." and {path.name for path in self._folder.iterdir()} <= {"lock", "draft"}:
                    for path in self._folder.iterdir():
                        path.unlink()
                    self._folder.rmdir()
            self.disown()

    def disown(self) -> None:
        descriptor, self._lock = self._lock, None
        if descriptor is not None:
            os.close(descriptor)


def load(path: Path) -> Parcel | None:
    """The parcel in a file. A damaged file is set aside, and does not hold up the rest."""
    data = path.read_bytes()
    with contextlib.suppress(msgspec.DecodeError):
        if zlib.crc32(data[4:]).to_bytes(4) == data[:4]:
            return _decode(data[4:])
    set_aside(path, "damaged")
    return None


def set_aside(path: Path, reason: str) -> None:
    """Keeps a file that cannot be sent. Nothing here deletes it."""
    logger(__name__).error(f"a file in the spool {_ASIDE[reason]}, and was not sent", path=str(path))
    path.rename(path.with_suffix(f".{reason}"))


def adopt(spool: Path) -> list[Shelf]:
    """The shelves that ended clients have left, oldest first, each now locked.

    One client at a time has any, which keeps their order. It holds one more, that stands for the spool itself.
    """
    shelves: list[Shelf] = []
    with contextlib.suppress(OSError):
        if (names := sorted({path.parent.name for path in waiting(spool)})) and (whole := Shelf(spool, ".")).take():
            for name in names:
                with contextlib.suppress(OSError):  # its owner has just emptied it
                    shelves += [shelf] if (shelf := Shelf(spool, name)).take() else []
            return [*shelves, whole]
    return shelves


def size(spool: Path) -> int:
    """The bytes that wait in it, from all clients."""
    total = 0
    for path in waiting(spool):
        with contextlib.suppress(OSError):
            total += max(path.stat().st_size, BLOCK)
    return total


def examine(spool: Path) -> tuple[bool, str]:
    """Whether all is well with it, and its state in words."""
    nearest = next(folder for folder in (spool, *spool.parents) if os.path.lexists(folder))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return False, f"{spool} cannot be written. Name another folder with ?spool= in the URL."
    for reason, words in _ASIDE.items():
        for path in spool.glob(f"*/*.{reason}"):
            return False, f"{path} {words}, and was not sent. Delete it once you have made up for that."
    used = size(spool)
    return not used, f"{used >> 10:,} KiB of commands are waiting in {spool}." if used else f"{spool} is empty."


def waiting(spool: Path) -> list[Path]:
    """The files of all clients."""
    try:
        return list(spool.glob(f"*/*{_SUFFIX}")) if os.access(spool, os.F_OK) else []
    except OSError:
        return []

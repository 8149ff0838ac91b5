"""File locks beside a SQLite store. The kernel frees them when their process dies, however it dies."""

from __future__ import annotations

import contextlib
import fcntl
import os
import time
from pathlib import Path

from activedata.errors import Unavailable


def _open(path: Path) -> int:
    try:
        path.parent.mkdir(exist_ok=True)
        return os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)
    except OSError as error:
        raise Unavailable(f"Cannot open the lock {path}: {error.strerror}.") from error


def _try(descriptor: int, mode: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _is_locked(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    try:
        return not _try(descriptor, fcntl.LOCK_SH)
    finally:
        os.close(descriptor)


class WriteLock:
    """Lets one connection at a time write or checkpoint.

    A writer first passes a turnstile, which it holds while it waits. So a busy writer cannot take the lock
    again and again ahead of one that is waiting, as it could with SQLite's own.
    """

    def __init__(self, folder: Path, patience: float) -> None:
        self._folder = folder
        self.patience = patience
        self._descriptors: tuple[int, int] | None = None

    def acquire(self) -> None:
        if self._descriptors is None:
            self._descriptors = _open(self._folder / "turnstile"), _open(self._folder / "write")
        turnstile, lock = self._descriptors
        try:
            if not _try(turnstile):
                self._wait(turnstile)
            if not _try(lock):
                self._wait(lock)
        finally:
            fcntl.flock(turnstile, fcntl.LOCK_UN)

    def release(self) -> None:
        if self._descriptors is not None:
            fcntl.flock(self._descriptors[1], fcntl.LOCK_UN)

    def close(self) -> None:
        descriptors, self._descriptors = self._descriptors or (), None
        for descriptor in descriptors:
            os.close(descriptor)

    def _wait(self, descriptor: int) -> None:
        start = time.monotonic()
        while not _try(descriptor):
            waited = time.monotonic() - start
            if waited > self.patience:
                raise Unavailable(
                    f"Another process has held the store's write lock for {self.patience:g} s. "
                    f"It may be suspended: `fuser {self._folder / 'write'}` lists the candidates."
                )
            time.sleep(min(0.0001 + waited / 10, 0.002))


class FileAttendance:
    """An `Attendance` in which each worker holds a lock on a file of its own for as long as it runs."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: dict[str, int] = {}

    def join(self, worker: str) -> None:
        if worker in self._held:
            return
        for path in self._folder.glob("worker-*"):
            with contextlib.suppress(OSError):  # a young file may be about to be locked
                if time.time() - path.stat().st_mtime > 60 and not self.is_alive(path.name.removeprefix("worker-")):
                    path.unlink()
        self._held[worker] = _open(self._path(worker))
        fcntl.flock(self._held[worker], fcntl.LOCK_EX)

    def leave(self, worker: str) -> None:
        if worker in self._held:
            with contextlib.suppress(OSError):
                self._path(worker).unlink()
            os.close(self._held.pop(worker))

    def is_alive(self, worker: str) -> bool:
        return worker in self._held or _is_locked(self._path(worker))

    def disown(self) -> None:
        while self._held:
            os.close(self._held.popitem()[1])

    def close(self) -> None:
        for worker in list(self._held):
            self.leave(worker)

    def _path(self, worker: str) -> Path:
        return self._folder / f"worker-{worker}"


class FileSeat:
    """A `Seat` that is freed only by its holder's end. A suspended one keeps it."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "seat"
        self._descriptor: int | None = None

    def take(self) -> bool:
        if self._descriptor is None:
            self._descriptor = _open(self._path)
            if not _try(self._descriptor):
                self.close()
        return self.hold()

    def hold(self) -> bool:
        return self._descriptor is not None

    def is_taken(self) -> bool:
        return _is_locked(self._path)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

"""A workflow's files, and the locks that keep collection away from those in use.

    CHANNEL/TOKEN.parquet    a block
    CHANNEL/.TOKEN.arrow     its mirror, if a join looks records up in it
    .IDENTITY/pending/       CHANNEL.TOKEN for each block that is being written, from before its first byte until
                             it is known to be committed
    .IDENTITY/*.lock

A file is removed only if the store or `pending` names it, so nothing of anyone else's ever is. The locks are
`flock`s, which end with their process: a kill leaves nothing to time out.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from activedata.handlers.rerun.channels import tables
from activedata.handlers.rerun.channels.tables import Table

_FILE = re.compile(r"[0-9a-f]{32}\.parquet")
_MIRRORED_ROWS = 1_000
"""A smaller block is decoded about as fast as a mirror is opened."""
_POLL = 0.01


class Folder:
    def __init__(self, path: Path, identity: str) -> None:
        self.path = path
        self._own = path / f".{identity}"
        self._pending = self._own / "pending"

    def exists(self) -> bool:
        return self._pending.is_dir()

    def make(self) -> None:
        _make(self._pending)

    def in_use(self) -> AbstractContextManager[bool]:
        """Held from choosing blocks until they are read, and from writing blocks until they are committed."""
        return self._lock("files", fcntl.LOCK_SH)

    def unused(self, patience: float) -> AbstractContextManager[bool]:
        """Keeps all readers and writers out. Gives False if they have not left within that many seconds."""
        return self._lock("files", fcntl.LOCK_EX, patience)

    def turn(self, name: str) -> AbstractContextManager[bool]:
        """Spares others work that the store would refuse to commit."""
        return self._lock(name, fcntl.LOCK_EX)

    @contextlib.contextmanager
    def _lock(self, name: str, kind: int, patience: float | None = None) -> Iterator[bool]:
        with (self._own / f"{name}.lock").open("a+b") as file:
            deadline, held = time.monotonic() + (patience or 0), False
            while not held:
                try:
                    fcntl.flock(file, kind if patience is None else kind | fcntl.LOCK_NB)
                    held = True
                except BlockingIOError:
                    if time.monotonic() >= deadline:
                        break
                    time.sleep(_POLL)
            try:
                yield held
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # closing would not do, if a task has forked

    def write(self, channel: str, table: Table, *, mirrored: bool) -> str:
        """Puts a block on disk, whole and synced, and returns its file's name. It is pending until `settle`."""
        file = f"{uuid.uuid4().hex}.parquet"
        block, mirror, partial = self._paths(channel, file)
        (self._pending / f"{channel}.{file}").touch()
        _sync(self._pending)
        _make(block.parent)

        def put(write: Callable[[Table, Path], None], path: Path) -> None:
            write(table, partial)
            _sync(partial)
            partial.replace(path)

        put(tables.write_parquet, block)
        if mirrored and len(table) >= _MIRRORED_ROWS:
            put(tables.write_mirror, mirror)
        _sync(block.parent)
        return file

    def read(self, channel: str, file: str) -> Table:
        block, mirror, _ = self._paths(channel, file)
        return tables.map_mirror(mirror) if mirror.exists() else tables.read_parquet(block)

    def pending(self) -> list[tuple[str, str]]:
        """Pairs of a channel and a file. While the folder is `unused`, their writers have all gone."""
        pairs = (path.name.partition(".") for path in self._pending.iterdir())
        return [(channel, file) for channel, _, file in pairs if _FILE.fullmatch(file)]

    def settle(self, channel: str, file: str) -> None:
        (self._pending / f"{channel}.{file}").unlink(missing_ok=True)

    def remove(self, channel: str, file: str) -> None:
        if _FILE.fullmatch(file):  # anyone can annotate a block, and no fact may lead out of the folder
            for path in self._paths(channel, file):
                path.unlink(missing_ok=True)

    def _paths(self, channel: str, file: str) -> tuple[Path, Path, Path]:
        """A block, its mirror, and either while it is written. Spark passes over names that start with a dot."""
        block = self.path / channel / file
        return block, block.with_name(f".{block.stem}.arrow"), block.with_name(f".{block.stem}.partial")


def _make(folder: Path) -> None:
    if not folder.is_dir():
        _make(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync(folder.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

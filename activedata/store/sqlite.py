"""A store in one SQLite file, which any number of processes on one machine may share."""

from __future__ import annotations

import contextlib
import itertools
import os
import sqlite3
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from activedata.errors import ActiveDataError, AlreadyExists, InvalidStore, OutcomeUnknown, Unavailable
from activedata.filesystems import mount_of
from activedata.store import schema
from activedata.store.database import Progress, Row
from activedata.store.locks import FileAttendance, FileSeat, WriteLock

_NETWORK_FILE_SYSTEMS = frozenset(
    [
        "9p",
        "afpfs",
        "afs",
        "beegfs",
        "blobfuse",
        "blobfuse2",
        "ceph",
        "ceph-fuse",
        "cifs",
        "daos",
        "davfs",
        "fhgfs",
        "gcsfuse",
        "gfs2",
        "glusterfs",
        "gpfs",
        "juicefs",
        "lustre",
        "mfs",
        "mountpoint-s3",
        "ncpfs",
        "nfs",
        "nfs3",
        "nfs4",
        "ocfs2",
        "orangefs",
        "panfs",
        "pvfs2",
        "rclone",
        "s3fs",
        "smb3",
        "smbfs",
        "sshfs",
        "vboxsf",
        "webdav",
        "wekafs",
    ]
)
_LIST_LENGTH = 250
_ROWS = 64
_PATIENCE = 30.0
_STEPS = 100_000
"""Instructions of SQLite's between two checks on a watched statement: about a millisecond."""


class SQLite:
    """A `Database`. It opens its connection on first use, and again after `close`."""

    generation = 0
    poll_interval = 0.01

    def __init__(self, path: Path, *, create: bool, patience: float = _PATIENCE) -> None:
        self.path = Path(os.path.realpath(path))
        self.name = str(self.path)
        self.locks = Path(f"{self.path}-locks")
        self.created = False
        self._patience = patience
        self._lock = WriteLock(self.locks, patience)
        self._connection: sqlite3.Connection | None = None
        self._locked = False
        if self.path.is_dir():
            raise InvalidStore(f"{self.path} is a folder. A store is a file, such as {self.path / 'activedata.db'}.")
        if not self.path.parent.is_dir():
            raise InvalidStore(f"There is no store at {self.path}: its folder does not exist.")
        if not create and not self.path.exists():
            raise InvalidStore(f"There is no store at {self.path}.")
        check_local(self.path)
        try:
            self._connection = self._connect("rwc" if create else "rw")
            self._file = self._identify()
            self._prepare(create)
        except BaseException:
            self.close()
            raise

    def begin(self, write: bool) -> None:
        if write:
            self._locked = True
            self._lock.acquire()
        self.rows("BEGIN IMMEDIATE" if write else "BEGIN")

    def commit(self) -> None:
        if self._identify() != self._file:  # or it would go on, alone, with a file that nobody else can find
            raise InvalidStore(f"{self.path} has been moved, deleted or replaced since it was opened. Connect again.")
        try:
            self._open().execute("COMMIT")
        except sqlite3.Error as error:
            # A failed write leaves no commit record. After any other I/O error one may be on disk.
            if self._locked and _code(error).startswith("SQLITE_IOERR") and _code(error) != "SQLITE_IOERR_WRITE":
                raise OutcomeUnknown(
                    f"The disk failed while {self.path} was committing ({error}). Send it again with the same key."
                ) from error
            raise self._explain(error) from error
        self._unlock()

    def rollback(self) -> None:
        try:
            if self._connection is not None and self._connection.in_transaction:
                with contextlib.suppress(sqlite3.Error):
                    self._connection.execute("ROLLBACK")
        finally:
            self._unlock()

    def rows(self, sql: str, *parameters: Any) -> list[Row]:
        try:
            return (self._connection or self._open()).execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def among(self, sql: str, values: Sequence[Any], *parameters: Any) -> list[Row]:
        found = []
        for start in range(0, len(values), _LIST_LENGTH):
            some = values[start : start + _LIST_LENGTH]
            found += self.rows(sql.replace("IN (*)", f"IN ({_marks(len(some))})"), *parameters, *some)
        return found

    def many(self, sql: str, rows: Sequence[Row]) -> None:
        try:
            self._open().executemany(sql, rows)
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        if not rows:
            return
        # A statement for many rows at once is about twice as fast per row.
        one, whole = f"({_marks(len(rows[0]))})", len(rows) - len(rows) % _ROWS
        if whole:
            bundles = [tuple(itertools.chain(*rows[start : start + _ROWS])) for start in range(0, whole, _ROWS)]
            self.many(f"INSERT OR FAIL INTO {table} VALUES {','.join([one] * _ROWS)}", bundles)
        self.many(f"INSERT INTO {table} VALUES {one}", rows[whole:])

    def update(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
        if rows:
            self.many(f"UPDATE {table} SET {' = ?, '.join(columns)} = ? WHERE key = ?", rows)

    def define(self, sql: str) -> None:
        self.rows(sql)

    def prepare_join(self, tables: Sequence[str]) -> None:
        for table in tables:
            self.rows(f"ANALYZE temp.{table}")

    @contextlib.contextmanager
    def watched(self, check: Callable[[], None]) -> Iterator[None]:
        # sqlite3 swallows what a handler raises. Only a signal can strike outside the `try`.
        cause: BaseException = KeyboardInterrupt()

        def should_stop() -> bool:
            nonlocal cause
            try:
                check()
            except BaseException as error:  # noqa: BLE001 - it is raised below
                cause = error
                return True
            return False

        connection = self._open()
        connection.set_progress_handler(should_stop, _STEPS)
        try:
            yield
        except Unavailable as error:
            if isinstance(error.__cause__, sqlite3.Error) and _code(error.__cause__) == "SQLITE_INTERRUPT":
                raise cause from None
            raise
        finally:
            connection.set_progress_handler(None, 0)

    def another(self) -> SQLite:
        return SQLite(self.path, create=False, patience=self._patience)

    def damage(self) -> list[str]:
        return [finding for (finding,) in self.rows("PRAGMA integrity_check(20)") if finding != "ok"]

    def backup(self, target: Path, progress: Progress) -> None:
        with new_backup(target) as draft:
            with contextlib.closing(sqlite3.connect(draft)) as copy:
                self._open().backup(copy, pages=4_096, progress=lambda _, left, total: progress(total - left, total))
                with copy:
                    copy.execute(schema.NEW_EDITION, [uuid.uuid4().hex[:12]])
            draft.chmod(self.path.stat().st_mode & 0o777)

    def attendance(self) -> FileAttendance:
        return FileAttendance(self.locks)

    def seat(self) -> FileSeat:
        return FileSeat(self.locks)

    def owns(self, path: Path) -> bool:
        own = [self.path, *(Path(f"{self.path}-{suffix}") for suffix in ("wal", "shm", "journal"))]
        real = Path(os.path.realpath(path))
        return real in own or real.is_relative_to(self.locks) or any(_same_file(real, each) for each in own)

    def close(self) -> None:
        self.rollback()
        connection, self._connection = self._connection, None
        try:
            if connection is not None:
                # The last connection to close checkpoints, and that must not overlap with a write.
                if self.locks.is_dir():
                    with contextlib.suppress(Unavailable):
                        self._lock.acquire()
                connection.close()
        finally:
            self._lock.release()
            self._lock.close()

    def drop(self) -> None:
        self._lock.patience = 0
        self.close()

    def _open(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = self._connect("rw")
        return self._connection

    def _connect(self, mode: str) -> sqlite3.Connection:
        try:
            connection = sqlite3.connect(
                f"{self.path.as_uri()}?mode={mode}",
                uri=True,
                timeout=self._patience,
                isolation_level=None,
                check_same_thread=False,
                cached_statements=512,
            )
        except sqlite3.Error as error:
            raise self._explain(error) from error
        try:
            connection.executescript(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA cache_size = -65536;"
                "PRAGMA journal_size_limit = 134217728"
            )
        except sqlite3.Error as error:
            connection.close()
            raise self._explain(error) from error
        return connection

    def _prepare(self, create: bool) -> None:
        """Checks that the file is a store of a known format, or makes an empty file into one."""
        if self._is_blank() and create:
            self._locked = True
            self._lock.acquire()
            self.rows("PRAGMA journal_mode = WAL")
            self.rows("BEGIN IMMEDIATE")
            if self._is_blank():  # unless another process was first
                for statement in schema.TABLES.split(";"):
                    self.rows(statement)
                self.rows("INSERT INTO head (store) VALUES (?)", uuid.uuid4().hex)
                self.rows(f"PRAGMA application_id = {schema.APPLICATION_ID}")
                self.rows(f"PRAGMA user_version = {schema.FORMAT}")
                self.created = True
            self.commit()
        [(application, version)] = self.rows("SELECT * FROM pragma_application_id, pragma_user_version")
        if application != schema.APPLICATION_ID:
            kind = "empty" if self._is_blank() else "another program's SQLite database"
            raise InvalidStore(f"{self.path} is not an activedata store: it is {kind}.")
        if version > schema.FORMAT:
            raise InvalidStore(
                f"{self.path} has store format {version}, and this release of activedata reads up to format "
                f"{schema.FORMAT}. Upgrade activedata; the store has not been touched."
            )

    def _identify(self) -> tuple[int, int] | None:
        try:
            status = os.stat(self.name)
        except OSError:
            return None
        return status.st_dev, status.st_ino

    def _is_blank(self) -> bool:
        # SQLite takes a file of one byte for an empty database.
        return not self.rows("SELECT 1 FROM sqlite_master LIMIT 1") and self.path.stat().st_size != 1

    def _unlock(self) -> None:
        if self._locked:
            self._lock.release()
            self._locked = False

    def _explain(self, error: sqlite3.Error) -> ActiveDataError:
        code = _code(error)
        if code == "SQLITE_NOTADB":
            return InvalidStore(f"{self.path} is not an activedata store: it is not a SQLite database.")
        if code.startswith("SQLITE_CORRUPT"):
            return InvalidStore(f"The store {self.path} is damaged ({error}). Restore it from a backup.")
        if code == "SQLITE_FULL":
            return Unavailable(f"The disk that holds {self.path} is full. Nothing was written; free some space.")
        if code.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY")):
            return Unavailable(f"Cannot use {self.path} ({error}). Check that you may write to it and to its folder.")
        return Unavailable(f"The store {self.path} failed: {error}.")


@contextlib.contextmanager
def new_backup(target: Path) -> Iterator[Path]:
    """Yields an empty, private file to fill. It gets the target's name only once it is whole and on disk."""
    # A write-ahead log left under the target's name would be replayed into the copy.
    for taken in (target, Path(f"{target}-wal")):
        if os.path.lexists(taken):
            raise AlreadyExists(f"{taken} exists already, and a backup never overwrites. Choose another name.")
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as scratch:
            (draft := Path(scratch, "copy")).touch(0o600)
            yield draft
            sync(draft)
            draft.rename(target)
        sync(target.parent)
    except (OSError, sqlite3.Error) as error:
        raise Unavailable(f"Cannot write the backup {target}: {getattr(error, 'strerror', error)}.") from error


def check_local(path: Path) -> None:
    """Refuses a network file system, where SQLite's write-ahead log would silently lose commits."""
    if (mount := mount_of(path)) and mount.kind.removeprefix("fuse.") in _NETWORK_FILE_SYSTEMS:
        raise InvalidStore(
            f"{path} is on a network file system ({mount.kind}, mounted at {mount.point}), where a store "
            "can be corrupted. Put the store on a local disk, and name it with ACTIVEDATA_URL or with url in "
            "activedata.toml. The files that it tracks can stay where they are."
        )


def _same_file(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:
        return False


def _code(error: sqlite3.Error) -> str:
    return getattr(error, "sqlite_errorname", "")


def _marks(count: int) -> str:
    return ("?," * count)[:-1]


def sync(path: Path) -> None:
    """Waits until a file, or a folder's list of names, is on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

"""A run of a program, told by the program itself."""

from __future__ import annotations

import contextlib
import contextvars
import os
import socket
import time
import uuid
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, Self, TypeVar

from activedata import ActiveDataError, Client, Config, InvalidInput, InvalidModel, limits
from activedata.adapters.files.content import Stamp, pass_tick
from activedata.adapters.files.locations import Locations
from activedata.adapters.files.model import FILE
from activedata.adapters.provenance import description, remote, tables
from activedata.adapters.provenance.files import File, Files, Name, VersionRef, is_pattern
from activedata.adapters.provenance.model import FOLDER, JOB, RUN, TABLE
from activedata.adapters.stock import provide
from activedata.chunks import chunks
from activedata.errors import quote
from activedata.logs import logger
from activedata.net.text import check_text, storable

Data = Name | tuple[str, str] | VersionRef
"""A file, a folder, a pattern, a URI or `host:path`; or an item of any model."""
D = TypeVar("D", bound=Data)

PARENT = "ACTIVEDATA_RUN"
"""The environment variable that names the run of which this program's runs are parts."""
_PER_COMMIT = 5_000

_current: contextvars.ContextVar[str | None] = contextvars.ContextVar("activedata_run", default=None)


class Run:
    """One item of the model `run`, for the length of a `with` block.

    What it reads is recorded at once. What it writes is recorded with its completion, so a run that raises or is killed
    produces nothing. Files get their ids from `config`, by default the nearest.
    """

    def __init__(
        self,
        ad: Client,
        name: str,
        *,
        params: Mapping[str, Any] | None = None,
        code: str | None = None,
        caller: str | None = None,
        tags: Iterable[str] = (),
        facts: Mapping[str, Any] | None = None,
        config: Config | None = None,
    ) -> None:
        self.id = str(uuid.uuid4())
        self.name = check_text(name, "A process's name", limits.ID_LENGTH)
        self.outputs: list[VersionRef] = []
        """Filled once it has completed."""
        self._ad, self._tags, self._config = ad, tags, config
        self._facts = {"job": name, "host": socket.gethostname(), **description.code(caller), **(facts or {})}
        self._facts |= {} if code is None else {"code": check_text(code, "code")}
        self._facts |= {} if params is None else {"params": description.parameters(params)}
        self._inputs: dict[VersionRef, None] = {}
        self._read: dict[File, Stamp | None] = {}
        self._items: list[tuple[str, str] | VersionRef] = []
        self._overwritten: list[Data] = []
        self._names: list[tuple[Name, str]] = []
        self._token: contextvars.Token[str | None] | None = None
        self._started = 0

    @property
    def ref(self) -> VersionRef:
        return RUN.name, self.id, 1

    @property
    def inputs(self) -> list[VersionRef]:
        return list(self._inputs)

    def __enter__(self) -> Self:
        if self._started:
            raise InvalidInput("A run happens once. Call process again for another.")
        ad, locations = self._ad, Locations.from_config(self._config)
        models = provide(ad, [RUN, JOB, FOLDER, FILE, TABLE], locations, self._config or Config.find())
        if not models[RUN.name].covers(RUN):
            raise InvalidModel('This store has a model "run" of its own. To record runs, give it extends = "run".')
        self._files = Files(ad, locations, models)
        parent = _current.get() or os.environ.get(PARENT)
        [job] = ad.items([(JOB.name, self.name)])
        with ad.batch(atomic=True) as batch:
            if job is None:
                batch.create(JOB.name, self.name, exist_ok=True)
            parents = [(JOB.name, self.name), *([(RUN.name, parent)] if parent else [])]
            batch.create(RUN.name, self.id, tags=self._tags, facts=self._facts, part_of=parents)
            batch.publish(f"{RUN.name}.start", self.id)
        self._started, self._token = time.time_ns(), _current.set(self.id)
        pass_tick(self._started)  # so that what is stamped before that was written before, and nothing else
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        token, self._token = self._token, None
        with contextlib.suppress(ValueError):  # the block may have ended in another context
            _current.reset(token) if token else None
        if error is not None and not (isinstance(error, SystemExit) and error.code in (None, 0)):
            self._give_up(error)
            return
        try:
            self._complete()
        except BaseException as obstacle:
            self._give_up(obstacle)
            raise

    def reads(self, data: D, *more: Data) -> D:
        """Records the present version of each as an input, so call it before reading. Returns the first.

        A folder or a pattern stands for its files. Raises `InvalidInput` if a name on this machine matches nothing.
        """
        self._check_running()
        files, refs = list[File](), list[VersionRef]()
        for each in (data, *more):
            if isinstance(each, tuple):
                refs.append(self._version_read(each))
            elif (found := self._files.named(_name(each), os.getcwd())) is not None:
                files += found
            else:
                raise InvalidInput(f"{self.name} is to read {quote(os.fspath(each))}, and there is no such file.")
        if afar := [file for file in files if file.path is None]:
            afar, implied = remote.sources(self._ad, afar)
            files, refs = [*(file for file in files if file.path), *afar], refs + implied
        stamps = {file: file.stamp() for file in files}
        self._record_inputs([*refs, *self._files.versions(files).values()])
        for file, stamp in stamps.items():
            self._read.setdefault(file, stamp)
        return data

    def writes(self, data: D, *more: Data, overwrite: bool = False) -> D:
        """Declares outputs, before or after they are written. Returns the first.

        Their versions are taken as the block ends. A folder or a pattern stands for the files that have changed since
        the run began. If a file is missing then, the run fails with `InvalidInput`. A table is taken to keep some of
        what it held, unless `overwrite`.
        """
        self._check_running()
        for each in (data, *more):
            if isinstance(each, tuple):
                self._ad.items([each])  # so that a mistake is raised before the work is done
                self._items.append(each)
                self._overwritten += [each] * overwrite
            else:
                self._names.append((_name(each), os.getcwd()))
        return data

    def note(self, **facts: Any) -> None:
        """Adds facts to the run, such as how many rows it kept."""
        self._check_running()
        self._ad.annotate(RUN.name, self.id, facts=facts)

    def _check_running(self) -> None:
        if self._token is None:
            raise InvalidInput("A run reads and writes only inside its `with` block.")

    def _version_read(self, ref: tuple[str, str] | VersionRef) -> VersionRef:
        if ref[:1] == (TABLE.name,) and len(ref) == 2:
            return tables.snapshot_to_read(self._ad, ref[1])
        [item] = self._ad.items([ref])
        return item.ref if item else (ref[0], ref[1], ref[2] if len(ref) == 3 else 1)

    def _version_written(self, ref: tuple[str, str] | VersionRef) -> VersionRef:
        if ref[0] == TABLE.name and len(ref) == 2:
            return tables.snapshot_written(self._ad, ref[1], self.id, overwrite=ref in self._overwritten)
        [item] = self._ad.items([ref])
        if len(ref) == 2 and (item is None or not item.live):
            return ref[0], ref[1], self._ad.create(*ref, exist_ok=True).version
        return self._version_read(ref)

    def _record_inputs(self, refs: list[VersionRef]) -> None:
        for chunk in chunks([ref for ref in dict.fromkeys(refs) if ref not in self._inputs], _PER_COMMIT):
            self._ad.annotate(RUN.name, self.id, derived_from=chunk)
            self._inputs |= dict.fromkeys(chunk)

    def _complete(self) -> None:
        written = [file for name, base in self._names for file in self._written(name, base)]
        if len(written) > limits.SOURCES:
            raise InvalidInput(f"{self.name} wrote {len(written):,} files, and the limit is {limits.SOURCES:,}.")
        own = {file.address for file in written}
        # There is no telling whether it read the old content or the new, so it depends on both.
        moved = [f for f, was in self._read.items() if f.address not in own and f.stamp() not in (was, None)]
        self._record_inputs(list(self._files.versions(moved).values()))
        since = datetime.fromtimestamp(self._started / 1e9, UTC)
        files = self._files.versions(written, since).values()
        outputs = list(dict.fromkeys([*map(self._version_written, self._items), *files]))
        self._ad.publish(f"{RUN.name}.complete", self.id, produces=outputs)
        self.outputs = outputs

    def _written(self, name: Name, base: str) -> list[File]:
        found = self._files.named(name, base)
        if found is None and not is_pattern(name):
            raise InvalidInput(f"{self.name} was to write {quote(os.fspath(name))}, and there is no such file.")
        if found and not found[0].folder and (not is_pattern(name) or os.path.lexists(os.path.join(base, name))):
            return found
        return [f for f in found or () if f.path is None or ((stamp := f.stamp()) and stamp.ctime >= self._started)]

    def _give_up(self, error: BaseException) -> None:
        """The error that ended the run matters more than any in recording that."""
        ending = "abort" if isinstance(error, KeyboardInterrupt) else "fail"
        text = description.without_secrets(f"{type(error).__name__}: {error}".removesuffix(": "))
        try:
            self._ad.publish(f"{RUN.name}.{ending}", self.id, facts={"error": storable(text, 2_000)})
        except ActiveDataError as outage:
            logger(__name__).error("the end of a run was not recorded", run=self.id, error=str(outage))


def _name(data: object) -> Name:
    if not isinstance(data, str | os.PathLike):
        raise InvalidInput(f"Give a path or a (model, id), each as an argument of its own, not {quote(data)}.")
    return data

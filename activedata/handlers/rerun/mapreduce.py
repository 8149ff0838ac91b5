"""MapReduce over large files, as steps of a pipeline: one for each distinct chunk, and one that reduces them.

A chunk's result is named by the chunk's checksum, so it stays good wherever the chunk moves to. Chunks are read from
their file, and never copied.
"""

from __future__ import annotations

import codecs
import contextlib
import functools
import hashlib
import io
import json
import os
import posixpath
import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs
import msgpack

from activedata import InvalidInput
from activedata.adapters.provenance.files import Sight
from activedata.errors import quote
from activedata.handlers.rerun.actions import Function
from activedata.handlers.rerun.chunking import Chunk, cut, first_record
from activedata.handlers.rerun.patterns import Output, Pattern
from activedata.handlers.rerun.plan import Step, Task, sources
from activedata.handlers.rerun.workers import TaskFailed
from activedata.handlers.rerun.workspace import STATE, Workspace

Mapper = Callable[[Iterator[str]], Mapping[Any, Any] | Iterable[tuple[Any, Any]]]
Reducer = Callable[[Any, list[Any]], Any]


@attrs.frozen
class Format:
    chunk_size: int
    header: bool
    quoted: bool
    encoding: str

    @property
    def quote(self) -> bytes | None:
        return b'"' if self.quoted else None


def check_encoding(name: object) -> str:
    """Its usual name. Files are cut as bytes, so line ends and quotes must be as in ASCII."""
    with contextlib.suppress(LookupError, ValueError):
        if isinstance(name, str) and b'\r\n"'.decode(name) == '\r\n"':
            return codecs.lookup(name).name.removesuffix("-sig")
    raise InvalidInput(f'encoding must be one that extends ASCII, such as "utf-8" or "cp1252", not {quote(name)}.')


class MapReduce:
    def __init__(
        self, name: str, inputs: tuple[Pattern, ...], output: Output, map: Mapper, reduce: Reducer, format: Format
    ) -> None:
        self.inputs = inputs
        self._map, self._reduce, self._format = map, reduce, format
        self._folder = posixpath.join(STATE, hashlib.sha256(output.text.encode()).hexdigest()[:16])
        reading = format.quoted, format.encoding
        self.mapping = Task(f"{name}-map", (), False, output, (), Function(_nothing, False, {}, map, *reading))
        self.reducing = Task(name, (), True, output, (), Function(_nothing, True, {}, reduce))

    def steps(self, files: Workspace, made: Collection[str], remember: bool) -> list[Step]:
        """A file is cut again only when it has changed. One that cannot be read gets a step that fails and says so."""
        files.look(names := sources(self.inputs, made))
        known, index = self._load(files), {}
        maps: dict[str, Step] = {}
        order = []
        for name in names:
            if not isinstance(sight := files.sights[name], Sight):
                order.append(name)
                continue
            key = f"{sight.checksum} {attrs.astuple(self._format)}"
            index[key] = known.get(key) or self._cut(files.path(name))
            head, *chunks = (Chunk(*each) for each in index[key])
            if sight.stamp != files.stamp(name):  # it changed under the knife, and each step will find that out
                del index[key]
            for chunk in chunks:
                first = f"{head.checksum} {chunk.checksum} {chunk.start == 0}"
                order.append(output := f"{self._folder}/{hashlib.sha256(first.encode()).hexdigest()[:32]}.msgpack")
                call = functools.partial(self._map_chunk, head, chunk)
                maps.setdefault(output, Step(self.mapping, output, [name], (), first, call))
        if remember and index != known:
            self._save(files, index)
        return [
            *maps.values(),
            Step(self.reducing, self.reducing.output.name({}), order, names, None, self._reduce_all),
        ]

    def _cut(self, path: str) -> list[list[Any]]:
        """The header, which may be empty, and then the chunks."""
        with open(path, "rb") as file:
            head = first_record(file, self._format.quote) if self._format.header else b""
            chunks = cut(file, self._format.chunk_size, self._format.quote)
            return [[0, len(head), hashlib.sha256(head).hexdigest()], *map(list, chunks)]

    def _load(self, files: Workspace) -> dict[str, list[list[Any]]]:
        with contextlib.suppress(OSError, ValueError):
            return dict(json.loads(Path(files.path(self._folder), "chunks.json").read_text()))
        return {}

    def _save(self, files: Workspace, index: dict[str, list[list[Any]]]) -> None:
        (folder := Path(files.path(self._folder))).mkdir(parents=True, exist_ok=True)
        (draft := folder / f"{secrets.token_hex(6)}.tmp").write_text(json.dumps(index))
        os.replace(draft, folder / "chunks.json")

    def _map_chunk(self, head: Chunk, chunk: Chunk, sources: list[Path], target: Path) -> None:
        with sources[0].open("rb") as file:
            parts = [os.pread(file.fileno(), each.size, each.start) for each in (head, chunk)]
        if [hashlib.sha256(part).hexdigest() for part in parts] != [head.checksum, chunk.checksum]:
            raise TaskFailed(f"{quote(str(sources[0]))} has changed since it was cut. Run the pipeline again.")
        data, encoding = b"".join(parts), self._format.encoding
        if encoding == "utf-8" and (head.size or chunk.start == 0):
            data = data.removeprefix(codecs.BOM_UTF8)
        try:
            data.decode(encoding)
        except UnicodeDecodeError as error:
            at = chunk.start + chunk.size - (len(data) - error.start)
            raise TaskFailed(
                f"{quote(str(sources[0]))} is not {encoding} text near byte {max(at, 0):,}. Give map_reduce its "
                'encoding=, which is "cp1252" for most of what Excel saves as CSV.'
            ) from None
        found = self._map(io.TextIOWrapper(io.BytesIO(data), encoding=encoding))
        groups = defaultdict(list)
        for key, value in found.items() if isinstance(found, Mapping) else found:
            groups[key].append(value)
        target.write_bytes(msgpack.packb(list(groups.items())))

    def _reduce_all(self, sources: list[Path], target: Path) -> None:
        groups: defaultdict[Any, list[Any]] = defaultdict(list)
        for source in sources:
            for key, values in msgpack.unpackb(source.read_bytes(), strict_map_key=False):
                groups[_hashable(key) if type(key) is list else key] += values
        with target.open("w", encoding="utf-8") as file:
            for key, values in groups.items():
                file.write(json.dumps({"key": key, "value": self._reduce(key, values)}, ensure_ascii=False) + "\n")


def _nothing(sources: object, target: object) -> None:
    """Each step has a call of its own."""


def _hashable(key: Any) -> Any:
    return tuple(map(_hashable, key)) if isinstance(key, list) else key

"""A flow's outputs. Nothing is replaced unasked, and what the flow writes is made beside its place and then renamed."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from typing import Any

from activedata import Client, InvalidInput, Item, NotEnabled, Refused, Stale
from activedata.adapters.files import content
from activedata.adapters.files.locations import Locations
from activedata.adapters.files.model import HOLD, RELIED_ON
from activedata.chunks import chunks
from activedata.dataflow.texts import Text
from activedata.errors import quote
from activedata.flows.flow import Block, Flow, Write

_PART = re.compile(r"part-(?:[mr]-)?\d+|_SUCCESS")
_CHUNK = 10_000

_Stamps = set[tuple[str, content.Stamp]]


class Outputs:
    def __init__(self, ad: Client, flow: Flow, locations: Locations, overwrite: bool) -> None:
        self._ad, self._flow, self._locations, self._overwrite = ad, flow, locations, overwrite

    def check_all(self, inputs: Iterable[str]) -> None:
        """Before anything runs. `inputs` are the files that the flow reads and does not make itself."""
        paths: list[str] = []
        read = {os.path.realpath(self._flow.file), *inputs}
        for block in self._flow.blocks:
            for given, path in places(block):
                if any(is_within(path, each) or is_within(each, path) for each in paths):
                    raise InvalidInput(f"The flow writes {quote(given)} twice, or inside another of its outputs.")
                if any(is_within(each, path) for each in read):
                    raise Refused(f"The flow reads {quote(given)}, so it cannot write there. Choose another place.")
                paths.append(path)
            if isinstance(block.effect, Write):
                self._check(block.effect)
            for given, path in declared(block):
                self._check_declared(given, path)

    @contextlib.contextmanager
    def left_to(self, block: Block) -> Iterator[None]:
        """Around a block that opens its outputs itself. What it writes is the flow's own, even if it then fails."""
        theirs = {path: self._check_declared(given, path) for given, path in declared(block)}
        try:
            yield
        finally:
            for path, before in theirs.items():
                if before.isdisjoint(after := _stamps(path)):
                    with self._ad.batch() as batch:
                        batch.checkpoint(self._name(path), [_digest(after)])

    def write_parts(self, write: Write, lines: Any) -> list[str]:
        """`lines` is the engine's collection, whose tasks write. Returns the files."""
        with self._draft(write) as draft:
            os.mkdir(made := os.path.join(draft, "new"))
            names = lines.mapPartitionsWithIndex(functools.partial(_write_part, draft, write.header)).collect()
            for index, name in enumerate(names):  # of a partition's attempts, only the one that counted
                os.rename(name, os.path.join(made, f"part-{index:05}"))
            _write(os.path.join(made, "_SUCCESS"), None, ())
            content.sync(made)
            self._check(write)
            gone: set[str] = set()
            if os.path.lexists(path := place(write)):
                gone = {os.path.join(path, name) for name in set(os.listdir(path)) - set(os.listdir(made))}
                os.rename(path, os.path.join(draft, "old"))
            os.rename(made, path)
        for item in self._items(gone):
            with contextlib.suppress(NotEnabled, Stale):  # a watcher was first
                self._ad.publish(f"{item.model}.remove", item.id, if_version=item.version)
        return [os.path.join(path, name) for name in sorted(os.listdir(path))]

    def write_file(self, write: Write, lines: Iterable[str]) -> list[str]:
        with self._draft(write) as draft:
            checksum = content.checksum(made := _write(os.path.join(draft, "new"), write.header, lines))
            self._check(write)
            with self._ad.batch() as batch:  # first, so that no crash makes the flow's own file a stranger's
                known = self._ad.checkpoint(name := self._name(place(write)), [])
                batch.checkpoint(name, [checksum, *(each for each in known if each != checksum)][:2])
            if os.path.exists(path := place(write)):
                shutil.copymode(path, made)
            os.rename(made, path)
        return [path]

    def _check(self, write: Write) -> None:
        if not os.path.lexists(path := place(write)):
            return
        name, is_folder = quote(write.path), os.path.isdir(path)
        files = [os.path.join(path, each) for each in os.listdir(path)] if is_folder else [path]
        if is_folder != write.in_parts or not all(content.regular_status(each) for each in files):
            raise Refused(f"{name} exists, and is not a {'folder of parts' if write.in_parts else 'file'}.")
        if is_folder and not all(_PART.fullmatch(os.path.basename(each)) for each in files):
            raise Refused(f"{name} exists, and holds more than a flow writes, so it is never replaced.")
        is_own = write.replaces_own and content.checksum(path) in self._ad.checkpoint(self._name(path), [])
        self._check_files(name, files, is_own)

    def _check_declared(self, given: str, path: str) -> _Stamps:
        """Returns the files there that are not the flow's own."""
        found = _stamps(path)
        is_own = not found or _digest(found) in self._ad.checkpoint(self._name(path), [])
        self._check_files(quote(given), [file for file, _ in found], is_own)
        return set() if is_own else found

    def _check_files(self, name: str, files: list[str], is_own: bool) -> None:
        if any(map(self._ad.owns, files)):
            raise Refused(f"{name} is a file of the store.")
        if not (self._overwrite or is_own):
            raise Refused(f"{name} exists. Remove it, choose another place, or give overwrite=True.")
        if any(not {HOLD, RELIED_ON}.isdisjoint(item.tags) for item in self._items(files)):
            raise Refused(f"{name} is held, or a release relied on it. `activedata unhold` lifts that.")

    def _items(self, files: Iterable[str]) -> list[Item]:
        known = self._ad.models()
        refs = [(each.model, each.id) for each in map(self._locations.resolve_real, files) if each.model in known]
        return [item for item in self._ad.items(refs) if item and item.live]

    def _name(self, path: str) -> str:
        paths = os.fsencode(f"{os.path.realpath(self._flow.file)}\0{path}")
        return f"flow.wrote.{hashlib.sha256(paths).hexdigest()}"

    @contextlib.contextmanager
    def _draft(self, write: Write) -> Iterator[str]:
        folder = os.path.dirname(place(write))
        try:
            os.makedirs(draft := os.path.join(folder, f".activedata-{secrets.token_hex(6)}.partial"))
        except OSError as error:
            raise InvalidInput(f"{quote(write.path)} cannot be written: {error.strerror}.") from None
        try:
            yield draft
            content.sync(folder)
        finally:
            if os.path.exists(old := os.path.join(draft, "old")) and not os.path.lexists(place(write)):
                os.rename(old, place(write))
            shutil.rmtree(draft, ignore_errors=True)


def place(write: Write) -> str:
    if "://" in write.path:
        raise InvalidInput(f"{quote(write.path)} is a URL. A flow writes only where this machine can.")
    return _real(write.path)


def places(block: Block) -> list[tuple[str, str]]:
    """Each path that the block writes, as it was given and as it really is."""
    written = [(block.effect.path, place(block.effect))] if isinstance(block.effect, Write) else []
    return written + declared(block)


def makes(block: Block, text: Text) -> bool:
    """Whether the block writes that input, or a folder that holds it."""
    return any(is_within(_real(text.path), path) for _, path in places(block))


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


def declared(block: Block) -> list[tuple[str, str]]:
    """Those of its `places` that its functions open by themselves."""
    return [(each, _real(each)) for each in block.writes if "://" not in each]


def _real(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))


def _stamps(path: str) -> _Stamps:
    """Of the regular files at that path or below it."""
    below = (os.path.realpath(os.path.join(folder, name)) for folder, _, names in os.walk(path) for name in names)
    return {(file, content.Stamp.of(status)) for file in (path, *below) if (status := content.regular_status(file))}


def _digest(stamps: _Stamps) -> str:
    return hashlib.sha256(os.fsencode("\0".join(f"{file}\0{stamp}" for file, stamp in sorted(stamps)))).hexdigest()


def _write_part(draft: str, header: str | None, index: int, lines: Iterable[str]) -> list[str]:
    return [_write(os.path.join(draft, f"{index}-{secrets.token_hex(4)}"), header, lines)]


def _write(path: str, header: str | None, lines: Iterable[str]) -> str:
    rest = itertools.chain([] if header is None else [header], lines)
    with open(path, "x", encoding="utf-8", newline="") as file:
        for chunk in chunks(rest, _CHUNK):
            file.write("\n".join(chunk) + "\n")
        file.flush()
        os.fsync(file.fileno())
    return path

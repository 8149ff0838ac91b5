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
from activedata.errors import quote
from activedata.flows import inputs
from activedata.flows.flow import Block, Flow, Write
from activedata.flows.places import Place, declared, place

_PART = re.compile(r"part-(?:[mr]-)?\d+|_SUCCESS")
_CHUNK = 10_000

_Stamps = set[tuple[str, content.Stamp]]


class Outputs:
    def __init__(self, ad: Client, flow: Flow, locations: Locations, overwrite: bool) -> None:
        self._ad, self._flow, self._locations, self._overwrite = ad, flow, locations, overwrite

    def check_all(self) -> None:
        """Before anything runs."""
        for _, error in inputs.clashes(self._flow):
            raise error
        for block in self._flow.blocks:
            if isinstance(block.effect, Write):
                self._check(block.effect)
            for own in declared(block):
                self._check_declared(own)

    @contextlib.contextmanager
    def left_to(self, block: Block) -> Iterator[list[str]]:
        """Around a block that opens its outputs itself. What it writes is the flow's own, even if it then fails.

        The list is given the paths that it has written.
        """
        found, written = {each: self._check_declared(each) for each in declared(block)}, list[str]()
        try:
            yield written
        finally:
            for own, (before, is_own) in found.items():
                after = _stamps(own)
                written += sorted(file for file, _ in after - before) if own.rest else own.found()
                if is_own or before.isdisjoint(after):
                    self._remember(own.path, _digest(after))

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
            known = self._ad.checkpoint(self._name(path := place(write)), [])
            self._remember(path, checksum, *known[:1])  # first, so that no crash makes the flow's own file a stranger's
            if os.path.exists(path):
                shutil.copymode(path, made)
            os.rename(made, path)
        if known:
            self._remember(path, checksum)
        return [path]

    def _remember(self, path: str, *digests: str) -> None:
        with self._ad.batch() as batch:
            batch.checkpoint(self._name(path), list(digests))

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

    def _check_declared(self, own: Place) -> tuple[_Stamps, bool]:
        """Returns the files there, and whether they are the flow's own."""
        found = _stamps(own)
        is_own = not found or _digest(found) in self._ad.checkpoint(self._name(own.path), [])
        self._check_files(quote(own.given), [file for file, _ in found], is_own)
        return found, is_own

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


def _stamps(own: Place) -> _Stamps:
    """Of the regular files there or below."""
    paths = own.found()
    below = (os.path.join(folder, name) for path in paths for folder, _, names in os.walk(path) for name in names)
    files = map(os.path.realpath, (*paths, *below))
    return {(file, content.Stamp.of(status)) for file in files if (status := content.regular_status(file))}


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

"""Which version of a file a run has before it.

A version stands for one content, so the file is read for its checksum unless its stamp is known. It is never reported
`ready`: whether a file is complete is for its watcher to say.
"""

from __future__ import annotations

import contextlib
import contextvars
import glob
import os
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path

import attrs

from activedata import AlreadyExists, Batch, BatchError, Client, InvalidInput, Item, Model, NotEnabled, Stale
from activedata.adapters.chunks import chunks
from activedata.adapters.files import content, evidence
from activedata.adapters.files.content import Content, Stamp
from activedata.adapters.files.locations import Address, Locations
from activedata.adapters.files.model import is_aside
from activedata.adapters.provenance.model import FOLDER
from activedata.errors import quote
from activedata.net.model import CREATED

VersionRef = tuple[str, str, int]
Name = str | os.PathLike[str]

_PER_COMMIT = 1_000
_ROUNDS = 5
_OVERTAKEN = (AlreadyExists, NotEnabled, Stale)


@attrs.frozen
class File:
    address: Address
    path: str | None
    """None if this machine does not reach it."""
    folder: str | None = None
    """The id of the folder through which it was named."""

    def stamp(self) -> Stamp | None:
        status = content.regular_status(self.path)
        return Stamp.of(status) if status else None


class Files:
    def __init__(self, ad: Client, locations: Locations, models: Mapping[str, Model]) -> None:
        self._ad = ad
        self._locations = locations
        self._models = models

    def named(self, name: Name, base: str) -> list[File] | None:
        """The files that a path, folder, pattern, URI or `host:path` stands for. None if it names nothing here.

        `base` is the folder from which a relative name starts.
        """
        address, text = self._locations.resolve(name), os.fspath(name)
        text = os.path.expanduser(text) if isinstance(name, str) else text
        is_path = os.path.lexists(os.path.join(base, text)) or address == self._locations.resolve(Path(text))
        if not is_path:
            if (reached := self._locations.path(address.id)) is None:
                return [File(address, None)]
            text = str(reached)
        if os.path.lexists(os.path.join(base, text)) or not is_pattern(text):  # a bracket may be part of a name
            return list(self._local(path)) if os.path.exists(path := os.path.join(base, text)) else None
        found = (os.path.join(base, match) for match in sorted(glob.glob(text, root_dir=base, recursive=True)))
        return list({file.path: file for path in found for file in self._local(path)}.values()) or None

    def versions(self, files: list[File], written_since: datetime | None = None) -> dict[File, VersionRef]:
        """Brings their items up to date. With `written_since`, one that is out of reach is taken to be rewritten."""
        found: dict[File, VersionRef] = {}
        for chunk in chunks(files, _PER_COMMIT):
            # What is so on the disk is no effect of a handler's, to be swallowed when that is tried again.
            found |= contextvars.Context().run(self._converge, chunk, written_since)
        return found

    def _local(self, path: str) -> Iterator[File]:
        if not os.path.isdir(path):
            if not os.path.isfile(path):
                raise InvalidInput(f"{quote(path)} is neither a regular file nor a folder, so it has no version.")
            yield from self._file(path, None)
            return
        folder = self._locations.resolve(Path(path)).id
        for top, folders, names in os.walk(path, onerror=_unreadable):
            folders.sort()
            for each in (os.path.join(top, name) for name in sorted(names) if not is_aside(name)):
                yield from self._file(each, folder) if os.path.isfile(each) else ()

    def _file(self, path: str, folder: str | None) -> Iterator[File]:
        if not self._ad.owns(real := os.path.realpath(path)):
            yield File(self._locations.resolve_real(real), real, folder)

    def _converge(self, files: list[File], written_since: datetime | None) -> dict[File, VersionRef]:
        """Each command is conditional on the version that was seen, so losing a race only costs another round."""
        self._provide_folders({file.folder for file in files if file.folder})
        readings: dict[tuple[str, Stamp], Content] = {}
        for _ in range(_ROUNDS):
            distinct = {file.address: file for file in files}
            items = self._ad.items([(address.model, address.id) for address in distinct])
            with contextlib.suppress(BatchError), self._ad.batch() as batch:
                numbers = {
                    address: self._plan(batch, file, item, readings, written_since)
                    for (address, file), item in zip(distinct.items(), items, strict=True)
                }
            for error in batch.refused.values():
                if not isinstance(error, _OVERTAKEN):
                    raise error
            if not batch.refused:
                return {file: (file.address.model, file.address.id, numbers[file.address]) for file in files}
        raise next(iter(batch.refused.values()))

    def _provide_folders(self, ids: set[str]) -> None:
        refs = [(FOLDER.name, id) for id in sorted(ids)]
        for ref, item in zip(refs, self._ad.items(refs), strict=True):
            if item is None:
                self._ad.create(*ref, exist_ok=True)

    def _plan(
        self,
        batch: Batch,
        file: File,
        item: Item | None,
        readings: dict[tuple[str, Stamp], Content],
        written_since: datetime | None,
    ) -> int:
        """Adds what the item lacks, and returns the number of the version that the file then is."""
        model, id, number = file.address.model, file.address.id, item.version if item else 0
        live, folders = item if item and item.live else None, [(FOLDER.name, file.folder)] if file.folder else []
        facts, at, is_new = {}, None, bool(live and written_since and live.began < written_since)
        if file.path is not None:
            stamp, reading = self._look(file.path, file.address, live, readings)
            facts, at = evidence.noticed(file.path, stamp) | {"size": stamp.size}, evidence.changed_at(stamp)
            facts |= {"checksum": reading.checksum} if reading else {}
            if live and not (is_new := _differs(live, stamp, reading)) and reading:
                self._confirm(batch, file, live, stamp, reading)
        if live is None:
            marks, inherited = evidence.legacy(item)
            batch.create(model, id, tags=marks, facts=facts | inherited, part_of=folders, at=at, if_version=number)
        elif is_new:
            batch.publish(f"{model}.modify", id, facts=facts, part_of=folders, at=at, if_version=number)
        elif not {parent[:2] for parent in live.part_of}.issuperset(folders):
            batch.annotate(model, id, part_of=folders, if_version=number)
        return number + (live is None or is_new)

    def _look(
        self, path: str, address: Address, item: Item | None, readings: dict[tuple[str, Stamp], Content]
    ) -> tuple[Stamp, Content | None]:
        """The file is not read if its item knows this very stamp, or if its location is offline."""
        location = self._locations.location(address.id)
        for _ in range(_ROUNDS):
            try:
                stamp = Stamp.of(os.stat(path))
                is_known = item and "checksum" in item.facts and evidence.stamp_of(item.facts) == stamp
                if is_known or (location and location.offline):
                    return stamp, None
                if reading := readings.get((path, stamp)) or content.read(path, stamp):
                    return stamp, readings.setdefault((path, stamp), reading)
            except OSError as error:
                raise InvalidInput(f"{quote(path)} cannot be read: {error.strerror}.") from None
        raise InvalidInput(f"{quote(path)} is being written to, so there is no telling which content is meant.")

    def _confirm(self, batch: Batch, file: File, item: Item, stamp: Stamp, reading: Content) -> None:
        assert file.path is not None, "it has been read"
        if CREATED in item.places:
            facts = evidence.noticed(file.path, stamp) | {"size": stamp.size, "checksum": reading.checksum}
            batch.annotate(item.model, item.id, facts=facts, if_version=item.version)
        else:
            facts = evidence.was_read(file.path, stamp, reading, file.address.domain)
            evidence.vouch(batch, self._models[item.model], item, facts)


def is_pattern(name: Name) -> bool:
    return glob.escape(text := os.fspath(name)) != text


def _differs(item: Item, stamp: Stamp, reading: Content | None) -> bool:
    if reading and "checksum" in item.facts:
        return bool(reading.checksum != item.facts["checksum"])
    known = evidence.stamp_of(item.facts)
    return known is not None and known[1:3] != stamp[1:3]


def _unreadable(error: OSError) -> None:
    raise InvalidInput(f"{quote(error.filename)} cannot be listed: {error.strerror}.")

"""Which version of a file a run has before it.

A version stands for one content, so the file is read for its checksum unless its stamp is known. It is never reported
`ready`: whether a file is complete is for its watcher to say.
"""

from __future__ import annotations

import contextlib
import contextvars
import glob
import itertools
import os
import stat
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import attrs

from activedata import AlreadyExists, Batch, BatchError, Client, InvalidInput, Item, Model, NotEnabled, Stale
from activedata.adapters.files import content, evidence
from activedata.adapters.files.content import Content, Stamp
from activedata.adapters.files.locations import Address, Locations, decode, encode
from activedata.adapters.files.model import is_aside
from activedata.adapters.provenance.model import FOLDER
from activedata.chunks import chunks
from activedata.errors import quote
from activedata.net.model import CREATED

VersionRef = tuple[str, str, int]
Name = str | os.PathLike[str]
Readings = dict[tuple[str | None, Stamp | None], Content]

_PER_COMMIT = 1_000
_ROUNDS = 5
_STRANGERS = 4
"""How many items of a folder are worth reading through for each that is wanted."""
_OVERTAKEN = (AlreadyExists, NotEnabled, Stale)


class _Rehearsal(Exception):
    """Ends a batch unsent."""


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


class Sight(NamedTuple):
    """What a file was found to be."""

    ref: VersionRef
    checksum: str
    """For a file that is not read, its version stands in."""
    stamp: Stamp | None


class Files:
    """With `rehearse`, nothing is published, and the versions are those that there would be."""

    def __init__(self, ad: Client, locations: Locations, models: Mapping[str, Model], rehearse: bool = False) -> None:
        self._ad = ad
        self._locations = locations
        self._models = models
        self._rehearse = rehearse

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
        """As `observe`, but raises `InvalidInput` for a file that cannot be read."""
        refs = {}
        for file, sight in self.observe(files, written_since).items():
            if isinstance(sight, InvalidInput):
                raise sight
            refs[file] = sight.ref
        return refs

    def observe(
        self, files: list[File], written_since: datetime | None = None, known: Mapping[File, Content] | None = None
    ) -> dict[File, Sight | InvalidInput]:
        """Brings their items up to date. With `written_since`, one that is out of reach is taken to be rewritten.

        `known` gives the contents that the caller has just put there, which spares reading them.
        """
        found: dict[File, Sight | InvalidInput] = {}
        readings = {(file.path, file.stamp()): reading for file, reading in (known or {}).items()}
        for chunk in chunks(files, _PER_COMMIT):
            # What is so on the disk is no effect of a handler's, to be swallowed when that is tried again.
            found |= contextvars.Context().run(self._converge, chunk, written_since, dict(readings))
        return found

    def unchanged(self, folder: str, names: Collection[str]) -> dict[str, Sight]:
        """Some of those files in a real folder whose items are up to date. For many, it is quicker than `observe`."""
        home, found = self._locations.resolve_real(folder), {}
        if home.model not in self._models:
            return {}
        start, top = len(home.id) + 1, os.path.join(folder, "")
        rows = self._ad.rows(home.model, prefix=f"{home.id}/", facts=("checksum", "stat", "seen"))
        for id, version, _, _, checksum, read, seen in itertools.islice(rows, _STRANGERS * len(names)):
            if checksum and (name := decode(id[start:])) in names and (status := content.regular_status(top + name)):
                stamp = Stamp.of(status)
                if (read or seen) == str(stamp) and id[start:] == encode(name):
                    found[name] = Sight((home.model, id, version), checksum, stamp)
        return found

    def removed(self, sight: Sight) -> None:
        """Reports that the caller has removed the file, unless a watcher has been first."""
        model, id, version = sight.ref
        with contextlib.suppress(*_OVERTAKEN):
            if self._ad.item(model, id).live:
                self._ad.publish(f"{model}.remove", id, if_version=version)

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

    def _converge(
        self, files: list[File], written_since: datetime | None, readings: Readings
    ) -> dict[File, Sight | InvalidInput]:
        """Each command is conditional on the version that was seen, so losing a race only costs another round."""
        self._provide_folders({file.folder for file in files if file.folder})
        distinct = {(file.address.model, file.address.id): file for file in files}
        refs = [ref for ref in distinct if ref[0] in self._models]
        for _ in range(_ROUNDS):
            items = dict(zip(refs, self._ad.items(refs), strict=True))
            sights: dict[tuple[str, str], Sight | InvalidInput] = {}
            with contextlib.suppress(BatchError, _Rehearsal), self._ad.batch() as batch:
                for ref, file in distinct.items():
                    try:
                        sights[ref] = self._plan(batch, file, items.get(ref), readings, written_since)
                    except InvalidInput as error:
                        sights[ref] = error
                if self._rehearse:
                    raise _Rehearsal
            for refusal in batch.refused.values():
                if not isinstance(refusal, _OVERTAKEN):
                    raise refusal
            if not batch.refused:
                return {file: sights[file.address.model, file.address.id] for file in files}
        raise next(iter(batch.refused.values()))

    def _provide_folders(self, ids: set[str]) -> None:
        refs = [(FOLDER.name, id) for id in sorted(ids)]
        for ref, item in zip(refs, self._ad.items(refs), strict=True):
            if item is None:
                self._ad.create(*ref, exist_ok=True)

    def _plan(
        self, batch: Batch, file: File, item: Item | None, readings: Readings, written_since: datetime | None
    ) -> Sight:
        """Adds what the item lacks, and returns what the file then is."""
        model, id, number = file.address.model, file.address.id, item.version if item else 0
        live, folders = item if item and item.live else None, [(FOLDER.name, file.folder)] if file.folder else []
        facts, at, is_new = {}, None, bool(live and written_since and live.began < written_since)
        stamp, reading = (None, None) if file.path is None else self._look(file.path, file.address, live, readings)
        if file.path and stamp:
            if live and not (is_new := _differs(live, stamp, reading)) and reading:
                self._confirm(batch, file, live, stamp, reading)
            if is_new or not live:
                facts, at = evidence.noticed(file.path, stamp) | {"size": stamp.size}, evidence.changed_at(stamp)
                facts |= {"checksum": reading.checksum} if reading else {}
        if live is None:
            marks, inherited = evidence.legacy(item)
            batch.create(model, id, tags=marks, facts=facts | inherited, part_of=folders, at=at, if_version=number)
        elif is_new:
            batch.publish(f"{model}.modify", id, facts=facts, part_of=folders, at=at, if_version=number)
        elif not {parent[:2] for parent in live.part_of}.issuperset(folders):
            batch.annotate(model, id, part_of=folders, if_version=number)
        number += live is None or is_new
        kept = live.facts.get("checksum") if live and not is_new else None
        return Sight((model, id, number), reading.checksum if reading else kept or f"version {number}", stamp)

    def _look(self, path: str, address: Address, item: Item | None, readings: Readings) -> tuple[Stamp, Content | None]:
        """The file is not read if its item knows this very stamp, or if its location is offline."""
        for _ in range(_ROUNDS):
            try:
                stamp = Stamp.of(status := os.stat(path))
                if item and "checksum" in item.facts and evidence.stamp_of(item.facts) == stamp:
                    return stamp, None
                if not stat.S_ISREG(status.st_mode) or self._ad.owns(path):
                    raise InvalidInput(f"{quote(path)} is no regular file, or is part of the store.")
                if (location := self._locations.location(address.id)) and location.offline:
                    return stamp, None
                if (path, stamp) not in readings:
                    content.pass_tick(stamp.ctime)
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

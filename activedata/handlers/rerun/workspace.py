"""The pipeline's files: what they hold now, and putting outputs in place and taking them away.

Nothing is destroyed that the pipeline did not write. A stranger in an output's place is set aside.
"""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable

from activedata import Client, InvalidInput
from activedata.adapters.files import content
from activedata.adapters.files.content import Content, Stamp
from activedata.adapters.files.locations import Locations, encode
from activedata.adapters.files.model import HOLD, RELIED_ON
from activedata.adapters.provenance.files import File, Files, Sight
from activedata.errors import quote
from activedata.handlers.rerun.patterns import OWN

STATE = f"{OWN}rerun"
_MANY = 20
_DRAFTS = re.compile(rf"{re.escape(OWN)}[0-9a-f]+\.tmp")


class Workspace:
    """Paths start from the root."""

    def __init__(self, ad: Client, root: str, locations: Locations, files: Files) -> None:
        self.root = root
        self.prefix = locations.resolve_real(root).id + "/"
        self.sights: dict[str, Sight | InvalidInput] = {}
        """What each file was found to be, or why it could not be read."""
        self._ad, self._locations, self._files = ad, locations, files
        self._folders: dict[str, str] = {}

    def id(self, output: str) -> str:
        """Of the result. Unless a link or a location lies between, that is its file's id too."""
        return self.prefix + encode(output)

    def path(self, name: str) -> str:
        return os.path.join(self.root, name)

    def look(self, names: Iterable[str]) -> None:
        """Brings `sights` up to date. Only files whose stamps have changed are read."""
        due: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for name in names:
            known = self.sights.get(name)
            if not isinstance(known, Sight) or known.stamp != self.stamp(name):
                folder, slash, own = name.rpartition("/")
                due[folder + slash][own] = name
        for folder, within in due.items():
            for own, sight in self._files.unchanged(self._real(folder), within).items() if len(within) > _MANY else ():
                self.sights[within.pop(own)] = sight
        files = {name: self._file(name) for within in due.values() for name in within.values()}
        found = self._files.observe(list(files.values()))
        self.sights |= {name: found[file] for name, file in files.items()}

    def checksum(self, name: str) -> str | None:
        """None for a file that is missing or cannot be read."""
        return sight.checksum if isinstance(sight := self.sights[name], Sight) else None

    def stamp(self, name: str) -> Stamp | None:
        try:
            return Stamp.of(os.stat(self.path(name)))
        except OSError:
            return None

    def draft(self, output: str, token: str) -> str:
        """Where to write an output: under its own name, in a folder beside it that watchers pass over."""
        folder, name = posixpath.split(output)
        return self.path(posixpath.join(folder, f"{OWN}{token}.tmp", name))

    def discard(self, output: str, token: object) -> None:
        folder = os.path.dirname(self.draft(output, str(token)))
        if _DRAFTS.fullmatch(os.path.basename(folder)):
            shutil.rmtree(folder, ignore_errors=True)

    def obstacle(self, output: str) -> str | None:
        """Why the file that is there now must be neither replaced nor removed."""
        if os.path.isdir(self.path(output)) or self._ad.owns(self.path(output)):
            return f"{quote(output)} is a folder, or a file of the store."
        if isinstance(sight := self.sights[output], Sight) and not os.path.islink(self.path(output)):
            tags = self._ad.item(*sight.ref[:2]).tags
            if HOLD in tags or RELIED_ON in tags:
                return f"{quote(output)} is held, or a release relied on it. `activedata unhold` lifts that."
        return None

    def is_own(self, output: str, checksums: Iterable[object]) -> bool:
        found = self.checksum(output)
        return found is not None and found in checksums and not os.path.islink(self.path(output))

    def place(self, output: str, draft: str, checksum: str, own: Iterable[object]) -> str | None:
        """Returns where it has put what was there, if that was not the pipeline's. Raises `OSError`."""
        self.look([output])
        path, aside = self.path(output), None
        if self.is_own(output, [checksum]):  # so that the file keeps its times, and nothing else need read it again
            return None
        if os.path.lexists(path) and not self.is_own(output, own):
            aside = posixpath.join(STATE, "replaced", os.path.basename(os.path.dirname(draft))[len(OWN) : -4], output)
            os.makedirs(os.path.dirname(self.path(aside)), exist_ok=True)
            shutil.move(path, self.path(aside))
        os.replace(draft, path)
        content.sync(os.path.dirname(path))
        file = self._file(output)
        self.sights[output] = self._files.observe([file], known={file: Content(checksum, None)})[file]
        return aside

    def remove(self, output: str) -> None:
        """Takes the folders that this leaves empty too. Raises `OSError`."""
        os.unlink(self.path(output))
        if isinstance(sight := self.sights.pop(output), Sight):
            self._files.removed(sight)
        with contextlib.suppress(OSError):
            while "/" in (output := posixpath.dirname(output)):
                os.rmdir(self.path(output))

    def _file(self, name: str) -> File:
        folder, own = posixpath.split(name)
        path = os.path.join(self._real(folder), own)
        real = os.path.realpath(path) if os.path.islink(path) else path
        return File(self._locations.resolve_real(real), real)

    def _real(self, folder: str) -> str:
        if folder not in self._folders:
            self._folders[folder] = os.path.realpath(self.path(folder))
        return self._folders[folder]

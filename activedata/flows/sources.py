"""Inputs whose files are not found as those of a plain text are."""

from __future__ import annotations

import glob
import itertools
import os
from collections.abc import Iterator

from activedata.dataflow.texts import Text

_OWN = ".activedata-"


class Listed(Text):
    """One that keeps the files which it had, so that what is read is what was recorded."""

    _files: list[str]

    @classmethod
    def of(cls, text: Text) -> Listed:
        listed = cls(*text)
        listed._files = text.files()
        return listed

    def files(self) -> list[str]:
        return self._files


class Opened(Text):
    """One that a block opens by itself. It may read any file there, whatever its name starts with."""

    def files(self) -> list[str]:
        path, seen = os.path.expanduser(self.path), set[str]()
        named = [path] if os.path.exists(path) else sorted(glob.glob(path, recursive=True, include_hidden=True))
        return [file for each in named for file in _below(each, seen)] or super().files()


def _below(path: str, seen: set[str]) -> Iterator[str]:
    if (real := os.path.realpath(path)) in seen or os.sep + _OWN in real:
        return
    seen.add(real)
    if os.path.isfile(real):
        yield real
    for folder, folders, names in itertools.islice(os.walk(real), 1):
        for name in sorted(folders + names):
            yield from _below(os.path.join(folder, name), seen)

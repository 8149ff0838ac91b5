"""Where a flow reads and writes, judged by names, so that it can be told before the files exist."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
from typing import NamedTuple

from activedata import InvalidInput
from activedata.dataflow.texts import Text
from activedata.errors import quote
from activedata.flows.flow import Block, Write
from activedata.flows.sources import Opened

_WILD = re.compile(r"[*?]|\[.+?\]")
_ANY_DEPTH = "**"

Names = tuple[str, ...]


class _Literal(str):
    """A name in which no sign is a wildcard."""

    __slots__ = ()


class Place(NamedTuple):
    """A file, a folder or a pattern."""

    given: str
    top: str
    """Its real path, as far as the first wildcard."""
    rest: Names = ()
    inside: Names = ()
    """What is going to be in it, if it is a folder that is written."""

    @classmethod
    def of(cls, given: str) -> Place:
        names = (path := os.path.expanduser(given)).split(os.sep)
        wild = [index for index, name in enumerate(names) if _WILD.search(name)]
        if not wild or os.path.lexists(path):
            return cls(given, os.path.realpath(path))
        top = os.path.realpath("".join(name + os.sep for name in names[: wild[0]]))
        return cls(given, top, tuple(name for name in names[wild[0] :] if name not in ("", ".")))

    @property
    def path(self) -> str:
        return os.path.join(self.top, *self.rest)

    def found(self) -> list[str]:
        """The files and folders that it stands for now."""
        if not self.rest:
            return [self.top] * os.path.lexists(self.top)
        matches = glob.glob(os.path.join(*self.rest), root_dir=self.top, recursive=True, include_hidden=True)
        named = {self.path, *(os.path.join(self.top, each) for each in matches)}  # a bracket may be part of a name
        return sorted(map(os.path.realpath, filter(os.path.lexists, named)))

    def holds(self, file: str) -> bool:
        """Of a real path."""
        if not self.rest or not is_within(file, self.top):
            return is_within(file, self.top)
        return is_within(file, self.path) or _meet(self._names, Place(file, file)._names, hidden=True, below=True)

    def takes(self, written: Place, hidden: bool = True) -> bool:
        """Whether anything written there could be among its files. Without `hidden`, it is read as an input is."""
        is_file = bool(os.path.splitext(self.path)[1]) if self.rest else os.path.isfile(self.top)
        below = not (is_file and written.rest)  # a wildcard is not taken to make a folder with a file's name
        paths = {(*written._names, *written.inside), *[written._names] * (not below)}
        return written.holds(self.top) or any(_meet(self._names, each, hidden, below) for each in paths)

    @property
    def _names(self) -> Names:
        return (*(_Literal(name) for name in self.top.split(os.sep) if name), *self.rest)


def place(write: Write) -> str:
    if "://" in write.path:
        raise InvalidInput(f"{quote(write.path)} is a URL. A flow writes only where this machine can.")
    return os.path.realpath(os.path.expanduser(write.path))


def places(block: Block) -> list[Place]:
    """All that the block writes."""
    if not isinstance(write := block.effect, Write):
        return declared(block)
    return [Place(write.path, place(write), (), ("part-00000",) * write.in_parts), *declared(block)]


def declared(block: Block) -> list[Place]:
    """Those of its `places` that its functions open by themselves. A new name with no suffix may become a folder."""
    found = [Place.of(each) for each in block.writes if "://" not in each]
    return [each._replace(inside=(_ANY_DEPTH, "*")) if _may_be_folder(each) else each for each in found]


def reads(text: Text, written: Place) -> bool:
    """Whether that input would take in anything that is written there, also by a link that its pattern matches."""
    own = Place.of(text.path)
    links = [each for each in glob.glob(os.path.expanduser(text.path)) if os.path.islink(each)] if own.rest else []
    return any(each.takes(written, isinstance(text, Opened)) for each in (own, *map(Place.of, links)))


def makes(block: Block, text: Text) -> bool:
    """Whether the block writes that input, or a part of it."""
    return any(reads(text, each) for each in places(block))


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


def _may_be_folder(place: Place) -> bool:
    if os.path.lexists(place.path):
        return os.path.isdir(place.path)
    return place.given.endswith(os.sep) or not os.path.splitext(place.path)[1]


def _meet(read: Names, written: Names, hidden: bool, below: bool) -> bool:
    """Whether a file that is written could be one that is read, or with `below`, be in a folder that is."""
    if not written:
        return read in ((), (_ANY_DEPTH,))
    if not read:
        return below and (hidden or not any(name.startswith((".", "_")) for name in written))
    if _ANY_DEPTH not in (read[0], written[0]):
        return _fit(read[0], written[0], hidden) and _meet(read[1:], written[1:], hidden, below)
    may_pass = read[0] != _ANY_DEPTH or _fit("*", written[0], hidden)
    return _meet(read[1:], written, hidden, below) or (may_pass and _meet(read, written[1:], hidden, below))


def _fit(read: str, written: str, hidden: bool) -> bool:
    """Two patterns are taken to share a name unless they begin or end differently."""
    if written.startswith(".") and not (hidden or read.startswith(".")):
        return False
    one, other = ([each] if isinstance(each, _Literal) else _WILD.split(each) for each in (read, written))
    if len(one) == 1 or len(other) == 1:
        name, pattern = (read, written) if len(one) == 1 else (written, read)
        return name == pattern or (len(one) != len(other) and fnmatch.fnmatchcase(name, pattern))
    begin = one[0].startswith(other[0]) or other[0].startswith(one[0])
    return begin and (one[-1].endswith(other[-1]) or other[-1].endswith(one[-1]))

"""The patterns that choose a task's inputs, and the templates that name its outputs. Paths start from the root."""

from __future__ import annotations

import fnmatch
import os
import posixpath
import re
from collections.abc import Iterator

from activedata import InvalidInput
from activedata.errors import quote
from activedata.handlers.rules.template import Template

OWN = ".activedata-"
"""What the names of a pipeline's own folders start with. Nothing in one is an input."""
FIELDS = ("name", "stem", "suffix", "parent")
_WILD = re.compile(r"[*?\[]")
_ANY_DEPTH = "**"


def check_path(text: object, what: str) -> str:
    if not isinstance(text, str | os.PathLike) or not (path := os.fspath(text)) or "\0" in path:
        raise InvalidInput(f"{what} must be one path, not {quote(text)}.")
    return str(path)


class Pattern:
    """As in a shell, with `**` for any number of folders. A wildcard never matches a name that starts with a dot."""

    def __init__(self, text: object, root: str, what: str) -> None:
        self.text = check_path(text, what)
        path = posixpath.normpath(self.text)
        parts = (path.removeprefix(os.path.join(root, "")) if os.path.isabs(path) else path).split("/")
        parts += ["*"] * (parts[-1] == _ANY_DEPTH)
        fixed = next((index for index, part in enumerate(parts) if _WILD.search(part)), len(parts) - 1)
        self._root, self._parts = root, parts[fixed:]
        self._top = "".join(f"{part}/" for part in parts[:fixed])
        self._tests = [
            re.compile(("" if part.startswith(".") else r"(?!\.)") + fnmatch.translate(part)).match
            for part in self._parts
        ]
        self.is_literal = not _WILD.search(parts[-1]) and len(self._parts) == 1

    def matches(self, path: str) -> bool:
        return path.startswith(self._top) and self._fits(path[len(self._top) :].split("/"), 0)

    def files(self) -> Iterator[str]:
        """Those on the disk. A folder that cannot be listed is an error: taken for empty, it would withdraw results."""
        return self._below(self._top, 0)

    def example(self, word: str) -> str:
        """A path that it is likely to match."""
        parts = (re.sub(r"\[(.)[^]]*\]", r"\1", part) for part in self._parts if part != _ANY_DEPTH)
        return self._top + "/".join(part.replace("*", word).replace("?", "0") for part in parts)

    def fields(self, path: str) -> dict[str, str]:
        parent, _, name = path[len(self._top) :].rpartition("/")
        stem, suffix = posixpath.splitext(name)
        return {"name": name, "stem": stem, "suffix": suffix, "parent": parent or "."}

    def _fits(self, names: list[str], index: int) -> bool:
        if index == len(self._parts) or not names:
            return index == len(self._parts) and not names
        if self._parts[index] == _ANY_DEPTH and self._fits(names, index + 1):
            return True
        onward = index + (self._parts[index] != _ANY_DEPTH)
        return bool(self._tests[index](names[0])) and not names[0].startswith(OWN) and self._fits(names[1:], onward)

    def _below(self, folder: str, index: int) -> Iterator[str]:
        deep, last = self._parts[index] == _ANY_DEPTH, index == len(self._parts) - 1
        if deep:
            yield from self._below(folder, index + 1)
        try:
            with os.scandir(os.path.join(self._root, folder)) as listing:
                entries = [each for each in listing if self._tests[index](each.name) and not each.name.startswith(OWN)]
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            raise InvalidInput(f"{quote(error.filename)} cannot be listed: {error.strerror}.") from None
        for entry in entries:
            if last and (entry.is_file() or not os.path.exists(entry.path)):  # a broken link is an input that fails
                yield folder + entry.name
            elif not last and entry.is_dir(follow_symlinks=not deep):
                yield from self._below(f"{folder}{entry.name}/", index + (not deep))


class Output:
    """Raises `InvalidInput` for a path that leaves the root."""

    def __init__(self, text: object, root: str, fields: tuple[str, ...]) -> None:
        self.text = check_path(text, "output")
        self._root = root
        self._template = Template.parse(self.text.removeprefix(os.path.join(root, "")), known=fields)
        self.name(dict.fromkeys(fields, "x"))

    def name(self, fields: dict[str, str]) -> str:
        path = posixpath.normpath(self._template.fill(fields.__getitem__))
        if path.startswith(("/", "../")) or path in (".", ".."):
            raise InvalidInput(f"The output {quote(path)} is outside the root, {self._root}.")
        return path

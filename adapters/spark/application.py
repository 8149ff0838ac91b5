"""What one application has said of itself, and how its words are put into ids and facts."""

from __future__ import annotations

import posixpath
import re
from datetime import UTC, datetime, timedelta
from typing import TypeVar

import attrs

from activedata.adapters.provenance.secrets import without_secrets

K = TypeVar("K")
V = TypeVar("V")

_REMEMBERED = 20_000
_ERROR = 4_000
_URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*):(?://([^/]*))?(/.*)?", re.DOTALL)
_JAVA_FRAME = re.compile(r"\n\s+(?:at \S+\(.*|\.\.\. \d+ more)")
_JDBC_LOGIN = re.compile(r"(jdbc:[\w:]{1,60}:)[^\s/:@]{1,200}/[^\s@]{1,200}@")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@attrs.define
class Application:
    id: str
    host: str = ""
    """The machine whose local files it names, if not this one."""
    name: str = ""
    version: str = ""
    folder: str = ""
    file_system: str = "file:///"
    now: int = 0
    """The latest time that it has given, which stands in where an event has none."""
    redacts: bool = False
    """Whether it has run a job that hides its records. A later job may meet the same ones, so this lasts."""

    def error(self, words: str | None) -> str | None:
        """Spark's errors quote the values that caused them."""
        return "(redacted)" if words and self.redacts else text(words, _ERROR)

    def time(self, given: int | None) -> int:
        self.now = max(self.now, given or 0)
        return given or self.now

    def dataset(self, path: str) -> dict[str, str] | None:
        """A path as OpenLineage names it. None if it is relative to a folder that is not known."""
        if not _URI.fullmatch(path):
            if not path.startswith("/"):
                if not (self.folder and self.file_system.startswith("file:")):
                    return None
                path = posixpath.join(self.folder, path)
            path = self.file_system.removesuffix("/") + posixpath.normpath(path)
        if not (uri := _URI.fullmatch(path)):
            return None
        scheme, host = uri[1], uri[2]
        if not host and (default := _URI.fullmatch(self.file_system)) and default[1] == scheme:
            host = default[2]
        return {"namespace": f"{scheme}://{host or (self.host if scheme == 'file' else '')}", "name": uri[3] or "/"}


def moment(milliseconds: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=milliseconds)


def text(words: str | None, most: int = 500) -> str | None:
    """Fit to be a fact: without Java's stack frames and secrets, and of at most so many characters."""
    if not words:
        return None
    # Twice as much is screened as is kept, so that the cut leaves no half of a password unrecognised.
    kept = _JAVA_FRAME.sub("", words)[: 2 * most + 2_500]
    kept = without_secrets(_JDBC_LOGIN.sub(r"\1@", kept)).replace("\0", "").strip()
    return kept if len(kept) <= most else kept[: most - 3] + "..."


def remember(known: dict[K, V], key: K, value: V, most: int = _REMEMBERED) -> V:
    """Forgets the oldest entry if there are too many, as there come to be when a log has lost their ends."""
    known[key] = value
    if len(known) > most:
        del known[next(iter(known))]
    return value

"""From OpenLineage's namespaces and names to ids, and back."""

from __future__ import annotations

import fnmatch
import itertools
import os
import re
from typing import Literal, NamedTuple

from activedata import InvalidInput
from activedata.adapters.files.locations import Locations, decode, encode
from activedata.adapters.openlineage.schema import OWN, Named
from activedata.adapters.provenance.model import FOLDER, TABLE
from activedata.adapters.provenance.secrets import without_secrets
from activedata.errors import quote
from activedata.net.text import check_text

_STORAGES = {name: name for name in ("file", "s3", "gs", "hdfs", "dbfs", "oss", "abfss", "wasbs", "ftp", "sftp")}
_STORAGES |= {"s3a": "s3", "s3n": "s3", "gcs": "gs", "abfs": "abfss", "wasb": "wasbs"}
_NAMESPACE = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)(?::|://([^/]*)(.*))?", re.DOTALL)
_ID = re.compile(r"([^/]+://[^/]*|[^/]+)/(.+)", re.DOTALL)
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
NOTHING = "."
"""A pattern that no name matches."""
_ALTERNATIVES = 1_000
_LENGTH = 5_000
"""Characters in the id of a data set or the name of a column. A column's id holds both, and a run's."""


class Data(NamedTuple):
    """A data set. A `path` may be a file or a folder. An `item` is one version of another model's, from an export."""

    kind: Literal["table", "item", "path", "file", "folder"]
    id: str
    model: str = TABLE.name
    pattern: str = ""
    """If only some of a folder is meant."""

    @property
    def is_stored(self) -> bool:
        return self.kind not in ("table", "item")


def qualified(named: Named) -> str:
    """The id of a job or a table."""
    namespace = re.sub(r"(://[^?;]*)[?;].*", r"\1", without_secrets(named.namespace), flags=re.DOTALL)
    name = without_secrets(named.name) if "://" in named.name else named.name
    return checked(f"{namespace.rstrip('/')}/{name}", "A namespace with its name")


def checked(text: str, what: str) -> str:
    return check_text(text, what, _LENGTH)


def identify(named: Named, locations: Locations, model: str | None = None, *, written: bool = False) -> Data:
    """`model` is what the event says that it is, if it does. Raises `InvalidInput`."""
    found = _NAMESPACE.fullmatch(named.namespace)
    if found and found[1] == OWN and found[2]:
        return Data("item", qualified(named))
    if not found or model == TABLE.name or (found[1].lower() not in _STORAGES and not (model and found[2])):
        return Data("table", qualified(named))
    scheme, host, path = _STORAGES.get(found[1].lower(), found[1]), found[2] or "", f"{found[3] or ''}/{named.name}"
    if whole := re.fullmatch(r"\w+://([^/]*)(.*)|file:()(/.*)", named.name, re.DOTALL):  # a name that repeats it all
        host, path = whole[1] or host, whole[2] or whole[4] or "/"
    container, _, host = host.rpartition("@")
    if container and scheme in ("abfss", "wasbs"):  # Azure puts the container where a user would be
        path = f"/{container}/{path}"
    path = checked(re.split(r"\?(?=[\w-]+=)", path)[0] if whole else path, "A path")
    top, pattern = f"{scheme}://{host}", ""
    address = locations.resolve(top + encode(path))
    wild = None if model else re.search(r"[^/]*\*" if written else r"[^/]*[*?\[{]", path)
    if wild and not ((local := locations.path(address.id)) and os.path.lexists(local)):
        address, pattern = locations.resolve(top + encode(path[: wild.start()])), path[wild.start() :].rstrip("/")
        _alternatives(pattern)
    id = checked(address.id, "A file's id")
    if pattern or model == FOLDER.name or path.endswith("/") or id.count("/") < 3:
        return Data("folder", id, address.model, "" if written else pattern)
    return Data("file" if model else "path", id, address.model)


def named(id: str, *, stored: bool) -> dict[str, str]:
    """The namespace and the name that `identify` or `qualified` would make that id of."""
    if stored and (uri := re.fullmatch(r"([^/]+://[^/]*)(.*)", id, re.DOTALL)):
        path = decode(uri[2]).encode(errors="replace").decode()
        is_object = not id.startswith(("file:", "hdfs:", "dbfs:"))
        return {"namespace": uri[1], "name": (path.lstrip("/") if is_object else path) or "/"}
    found = _ID.fullmatch(id)
    return {"namespace": found[1], "name": found[2]} if found else {"namespace": OWN, "name": id}


class Glob:
    """As Hadoop reads it: `*`, `?`, `[a-z]` and `{a,b}`, and also `**`. A folder that matches brings all it holds."""

    def __init__(self, folder: Data) -> None:
        self._start = len(folder.id) + 1
        self._patterns = [each.split("/") for each in _alternatives(folder.pattern)] if folder.pattern else [[]]

    def matches(self, id: str) -> bool:
        names = decode(id[self._start :]).split("/")
        return any(_reaches(pattern, names) for pattern in self._patterns)


def _reaches(pattern: list[str], names: list[str]) -> bool:
    reached = {0}
    for part in pattern:
        if part == "**":
            reached = set(range(min(reached, default=len(names) + 1), len(names) + 1))
        else:
            fit = (n for n in reached if n < len(names) and (names[n] == part or fnmatch.fnmatchcase(names[n], part)))
            reached = {n + 1 for n in fit}
    return bool(reached)


def _alternatives(pattern: str) -> list[str]:
    pieces = [piece.split(",") if index % 2 else [piece] for index, piece in enumerate(_BRACES.split(pattern))]
    found = list(itertools.islice(map("".join, itertools.product(*pieces)), _ALTERNATIVES + 1))
    if len(found) > _ALTERNATIVES:
        raise InvalidInput(f"The pattern {quote(pattern)} has more than {_ALTERNATIVES:,} alternatives.")
    return found

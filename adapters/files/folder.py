"""A watched folder's settings: which names in it are data, and when a file is complete."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import os
import re
from collections.abc import Iterable, Mapping

import attrs

from activedata import Config, InvalidInput, InvalidModel, limits
from activedata.adapters.files.locations import Locations
from activedata.adapters.files.model import ASIDE, FILE, check_watchable
from activedata.errors import quote
from activedata.net.notation import check_table
from activedata.net.text import check_list, check_text
from activedata.net.times import SECOND, Duration, microseconds

_TEMPORARY = (
    *("*.partial", "*.part", "*.filepart", "*.crdownload", "*.tmp", "*~", ".*.sw[a-p]"),
    *(".nfs[0-9a-f]???????*", ".fuse_hidden*", ".~tmp~", ".rsync-partial", "_temporary"),
)
# Six random characters are hardly ever all small letters, and the end of ".env.backup" is.
_RSYNC = r"(?s:\..+\.(?![a-z]{6})[A-Za-z0-9]{6})\Z"
_OWN = ".activedata-rerun"
"""Where a pipeline keeps its own files."""
_NOTHING = "(?!)"


def _real(path: str | os.PathLike[str]) -> str:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\x00" in os.fspath(path):
        raise InvalidInput(f"A watched folder is given by its path, not by {quote(path)}.")
    return os.path.realpath(path)


def _settle(duration: Duration) -> float:
    return microseconds(duration, "settle") / SECOND


def _rescan(duration: Duration) -> float:
    if not (length := microseconds(duration, "rescan")):
        raise InvalidInput('rescan must be longer than zero, as "1m" is.')
    return length / SECOND


def _patterns(patterns: Iterable[str]) -> tuple[str, ...]:
    return tuple(check_text(pattern, "A pattern in ignore") for pattern in check_list(patterns, "ignore"))


@attrs.frozen(slots=False)
class Folder:
    """A folder to watch, with everything below it.

    A file is complete once it has not changed for `settle`, no process that the watcher can see has it open for
    writing, and its `marker` exists beside it: a name such as "_SUCCESS", "{name}.done" or "{stem}.ok". The whole
    folder is scanned every `rescan`. `ignore` holds shell-style patterns for the names of files and folders or,
    if they have a slash, for their paths from here. Temporary names are ignored too, unless `ignore_temporary` is
    false. `forecast` is true, or a table of settings, if `activedata watch` is to run a `DiskGauge` beside it.
    """

    path: str = attrs.field(converter=_real)
    settle: float = attrs.field(default=5.0, converter=_settle, kw_only=True)
    rescan: float = attrs.field(default=60.0, converter=_rescan, kw_only=True)
    marker: str | None = attrs.field(default=None, kw_only=True)
    ignore: tuple[str, ...] = attrs.field(default=(), converter=_patterns, kw_only=True)
    ignore_temporary: bool = attrs.field(default=True, kw_only=True)
    forecast: bool | Mapping[str, object] = attrs.field(default=False, kw_only=True, hash=False)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.ignore_temporary, bool):
            raise InvalidInput(f"ignore_temporary must be true or false, not {quote(self.ignore_temporary)}.")
        if not isinstance(self.forecast, bool | Mapping):
            raise InvalidInput(f"forecast must be true, false or a table, not {quote(self.forecast)}.")
        if self.marker is not None:
            own = re.sub(r"\{name\}|\{stem\}", "", check_text(self.marker, "marker"))
            if not own.strip(".") or re.search(r"[/{}*]", own):
                raise InvalidInput(
                    'marker must name a file beside the data, as "_SUCCESS", "{name}.done" and "{stem}.ok" do, '
                    f"not {quote(self.marker)}."
                )

    @classmethod
    def from_config(cls, config: Config | None = None) -> list[Folder]:
        """The `[watch.NAME]` tables of a configuration, by default the nearest.

        Raises `InvalidInput`, also if a folder would get the stock model while one that extends it goes unused.
        """
        config = config or Config.find()
        unused, locations = unused_models(config), Locations.from_config(config)
        with config.blame():
            tables = config.tables.get("watch", {})
            if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
                raise InvalidInput("Each watched folder has a table with a name of its own, such as [watch.landing].")
            folders = {name: _folder(f"[watch.{name}]", table, config) for name, table in tables.items()}
            for name, folder in folders.items():
                location = locations.resolve_real(folder.path).location
                if unused and (location is None or "model" not in config.tables["locations"][location]):
                    paths = "" if location else f"paths = [{quote(tables[name]['path'])}] and "
                    raise InvalidInput(
                        f'[watch.{name}] would use the stock model "file", while no location uses {quote(unused[0])}. '
                        f"A folder has its location's model: give [locations.{location or name}] {paths}"
                        f'model = {quote(unused[0])}, or model = "file" if that is meant.'
                    )
            return list(folders.values())

    @functools.cached_property
    def top(self) -> str:
        """What the paths of its files start with."""
        return os.path.join(self.path, "")

    def skips(self, path: str, name: str) -> bool:
        """Whether to pass over a file or folder, given that the one it is in is not passed over."""
        return bool(self._names.match(name) or (self._paths and self._paths.match(path, len(self.top))))

    def is_marker(self, name: str) -> bool:
        return bool(self._markers.match(name))

    def lacks_marker(self, path: str) -> bool:
        if self.marker is None:
            return False
        folder, name = os.path.split(path)
        marker = self.marker.format(name=name, stem=os.path.splitext(name)[0])
        return not os.path.exists(os.path.join(folder, marker))

    @functools.cached_property
    def _markers(self) -> re.Pattern[str]:
        if self.marker is None:
            return re.compile(_NOTHING)
        return re.compile("(?s:" + ".+".join(map(re.escape, re.split(r"\{\w+\}", self.marker))) + r")\Z")

    @functools.cached_property
    def _names(self) -> re.Pattern[str]:
        globs = [ASIDE, _OWN, *(pattern.rstrip("/") for pattern in self.ignore if "/" not in pattern.rstrip("/"))]
        temporary = [_RSYNC, *map(fnmatch.translate, _TEMPORARY)] if self.ignore_temporary else []
        return re.compile("|".join([self._markers.pattern, *temporary, *map(fnmatch.translate, globs)]))

    @functools.cached_property
    def _paths(self) -> re.Pattern[str] | None:
        globs = [pattern.removeprefix("./").strip("/") for pattern in self.ignore if "/" in pattern.rstrip("/")]
        return re.compile("|".join(map(fnmatch.translate, globs))) if globs else None


def unused_models(config: Config) -> list[str]:
    """The configuration's models for files that no location has, and that no other model extends."""
    used = {FILE.name, *(location.model for location in Locations.from_config(config).locations)}
    used |= {table.get("extends") for table in config.tables.get("models", {}).values()}
    unused = []
    for model in config.models:
        with contextlib.suppress(InvalidModel):
            check_watchable(model)
            unused += [model.name] * (model.name not in used)
    return unused


def _folder(where: str, table: dict[str, object], config: Config) -> Folder:
    if "model" in table:
        raise InvalidInput(f"{where}: A folder has its location's model. Move model to a [locations.NAME] table.")
    fields = dict(check_table(table, attrs.fields_dict(Folder), where))
    try:
        if "path" not in fields:
            raise InvalidInput('It needs the folder, as in path = "/data/landing".')
        path = os.path.expanduser(check_text(fields.pop("path"), "path", limits.ID_LENGTH))
        return Folder(config.folder / path, **fields)
    except InvalidInput as error:
        raise InvalidInput(f"{where}: {error}") from None

"""`activedata.toml`, and how the store is found when no URL is given."""

from __future__ import annotations

import contextlib
import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from activedata import limits
from activedata.errors import InvalidInput, InvalidModel, InvalidStore, quote, suggest
from activedata.net import notation
from activedata.net.catalog import named_by
from activedata.net.model import Model
from activedata.net.times import microseconds

CONFIG = "activedata.toml"
STORE = "activedata.db"
_KEYS = (
    *("url", "retention", "models", "locations", "watch", "serve", "access"),
    *("rules", "datasets", "logs", "globus", "check", "recalls", "pipelines"),
)
_STOCK_MODELS = "activedata.models"


@attrs.frozen
class Config:
    """A configuration file. Adapters read their own tables from it, inside `blame`."""

    path: Path | None = None
    tables: Mapping[str, Any] = attrs.field(factory=dict, hash=False, repr=False)
    models: tuple[Model, ...] = attrs.field(default=(), repr=False)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Config:
        """Reads and checks a file. Errors name the file, and the line or the key."""
        config = cls(Path(os.path.abspath(path)))
        with config.blame():
            tables = notation.check_table(_read(Path(path)), _KEYS, "The file")
            if "url" in tables:
                _check_url(tables["url"])
            if not isinstance(tables.get("recalls", False), bool):
                raise InvalidInput(f"recalls must be true or false, not {quote(tables['recalls'])}.")
            if tables.get("retention", "forever") != "forever":
                microseconds(keep := tables["retention"], 'Unless it is "forever", retention')
                if not str(keep).strip()[-1].isalpha():
                    raise InvalidInput(f'retention needs a unit, as in "{keep}d".')
            return cls(config.path, tables, _models(notation.check_table(tables.get("models", {}), None, "models")))

    @classmethod
    def for_store(cls, url: str | None) -> Config:
        """The file that the URL names, or that lies beside its store, or else the nearest, if any."""
        if url and names_config(url):
            return cls.load(url)
        if url and "://" not in url and not os.environ.get("ACTIVEDATA_CONFIG"):
            beside = os.path.join(os.path.dirname(os.path.abspath(url)), CONFIG)
            if os.path.exists(beside) and os.path.realpath((config := cls.load(beside)).url) == os.path.realpath(url):
                return config
        return cls.find()

    @classmethod
    def find(cls, start: str | os.PathLike[str] = ".") -> Config:
        """The file that `ACTIVEDATA_CONFIG` names, or the nearest in or above a folder. Without one, an empty one."""
        if named := os.environ.get("ACTIVEDATA_CONFIG"):
            return cls.load(named)
        folder = _nearest(Path(start))
        return cls.load(folder / CONFIG) if folder and os.path.lexists(folder / CONFIG) else cls()

    @property
    def folder(self) -> Path:
        """What the file's relative paths start from."""
        return self.path.parent if self.path else Path.cwd()

    @property
    def url(self) -> str:
        """The file's `url`, or else the store beside it."""
        url = str(self.tables.get("url", STORE))
        return url if "://" in url else str(self.folder / os.path.expanduser(url))

    @contextlib.contextmanager
    def blame(self) -> Iterator[None]:
        """Puts the file's name in front of any complaint about its contents."""
        try:
            yield
        except (InvalidInput, InvalidModel) as error:
            raise type(error)(f"{self.path}: {error}" if self.path else str(error)) from None


def default_url() -> str:
    """`ACTIVEDATA_URL`, or the nearest configuration's store, or the nearest store, or a new one here."""
    if url := os.environ.get("ACTIVEDATA_URL"):
        return url
    config = Config.find()
    return config.url if config.path else str((_nearest(Path()) or Path.cwd()) / STORE)


def names_config(url: str) -> bool:
    """Whether a URL is the path of a configuration file."""
    return url.endswith(".toml") and "://" not in url


def stock_model(name: str) -> Model:
    """A model that an installed adapter provides, such as "file"."""
    from importlib.metadata import entry_points

    points = entry_points(group=_STOCK_MODELS)
    if name not in points.names:
        raise InvalidModel(f"There is no stock model {quote(name)}.{suggest(name, points.names)}")
    model: Model = points[name].load()
    return model


def stock_named_by(models: Iterable[Model], known: Iterable[str] = ()) -> list[Model]:
    """The stock models that those name, directly or not, and that are neither among them nor known."""
    found, fringe = list[Model](), list(models)
    seen = {*known, *(model.name for model in fringe)}
    for model in fringe:  # the list grows as it is read
        for name in [each.partition(".")[0] for transition in model.transitions for each in named_by(transition)]:
            if name not in seen:
                seen.add(name)
                with contextlib.suppress(InvalidModel):  # whoever composes them says that it is missing
                    found.append(stock_model(name))
                    fringe.append(found[-1])
    return found


def _check_url(url: object) -> None:
    """Never quotes it, since it may hold a password."""
    if not isinstance(url, str) or not url or not url.isprintable():
        raise InvalidInput("url must be a path or a URL, in quotes and on one line.")


def _nearest(start: Path) -> Path | None:
    try:
        start = Path(os.path.abspath(start))
    except OSError as error:
        raise InvalidStore(f"The working folder cannot be read: {error.strerror}.") from None
    marked = (f for f in (start, *start.parents) if os.path.lexists(f / CONFIG) or os.path.lexists(f / STORE))
    return next(marked, None)


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limits.CONFIG_BYTES + 1)
        if len(text) > limits.CONFIG_BYTES:
            raise InvalidInput(f"It is larger than the limit of {limits.CONFIG_BYTES >> 20} MiB.")
        return tomllib.loads(text)
    except OSError as error:
        raise InvalidInput(f"{error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidInput(f"Line {line} is not UTF-8 text, which TOML must be. Save the file as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"It is not valid TOML: {error}.") from None


def _models(tables: Mapping[str, Any]) -> tuple[Model, ...]:
    """`extends` names a model earlier in the file, or else a stock one."""
    models: dict[str, Model] = {}
    for name, table in tables.items():
        models[name] = notation.from_table(name, table, lambda base: models.get(base) or stock_model(base))
    return tuple(models.values())

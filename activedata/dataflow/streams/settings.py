"""Who a task is, and what its topology has asked for."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Annotated, Any, Self
from urllib.parse import quote as percent

import attrs
import msgspec

from activedata import InvalidInput
from activedata.errors import quote, suggest

PREFIX = "activedata."


@attrs.frozen
class Identity:
    topology: str
    run: str
    """Tells this submission of the topology from others. It has no slash."""
    component: str
    task: int
    """Unique in the run."""
    index: int = 0
    peers: int = 1
    """Its position among its component's tasks, and their number."""

    def __attrs_post_init__(self) -> None:
        if not self.run or "/" in self.run or not self.component:
            raise InvalidInput(f"A task needs a component, and a run with no slash in it: {quote(self.id)}.")

    @property
    def slug(self) -> str:
        """The component's name, with nothing in it that has a meaning in an id."""
        return percent(self.component, safe="")

    @property
    def id(self) -> str:
        return f"{self.run}/{self.slug}/{self.task}"


class Settings(msgspec.Struct, frozen=True):
    url: str
    sample: Annotated[int, msgspec.Meta(ge=0)] = 1_000
    """One tuple in so many gets a life cycle, or with 0 none."""
    window: Annotated[float, msgspec.Meta(ge=0.25, le=86_400)] = 10
    replays: Annotated[int, msgspec.Meta(ge=0, le=1_000)] = 3
    backoff: Annotated[float, msgspec.Meta(ge=0, le=3_600)] = 1
    """Seconds before the first of the adapter's own replays. It doubles for each later one."""
    redact: bool = False
    activities: str | None = None
    """A folder in which to write a trace."""

    @classmethod
    def of(cls, conf: Mapping[str, Any]) -> Self:
        """From the keys that start with "activedata.". Those with a further dot are others'. Raises `InvalidInput`."""
        own = {key.removeprefix(PREFIX): value for key, value in conf.items() if key.startswith(PREFIX)}
        own = {key: value for key, value in own.items() if "." not in key and value is not None}
        for key in own.keys() - set(cls.__struct_fields__):
            raise InvalidInput(f"There is no setting {quote(PREFIX + key)}.{suggest(key, cls.__struct_fields__)}")
        try:
            settings = msgspec.convert({"url": os.environ.get("ACTIVEDATA_URL", "")} | own, cls, strict=False)
        except msgspec.ValidationError as error:
            raise InvalidInput(f"A setting is wrong: {str(error).replace('$.', PREFIX)}.") from None
        # A worker's own folder is deleted with its topology, and a quarantine there would go with it.
        if "://" not in settings.url and not os.path.isabs(settings.url):
            raise InvalidInput(f"Set {PREFIX}url, or ACTIVEDATA_URL in the workers, to a URL or an absolute path.")
        if settings.activities is not None and not os.path.isabs(settings.activities):
            raise InvalidInput(f"{PREFIX}activities must be an absolute path, not {quote(settings.activities)}.")
        return settings

"""Runs taggers: those that a model declares, and the plug-ins installed beside the service."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import attrs

from activedata import limits
from activedata.errors import InvalidInput
from activedata.logs import logger
from activedata.net import facts
from activedata.net.catalog import Net
from activedata.net.dealing import Tags, Tokens, tags_of
from activedata.net.model import ALARM
from activedata.net.text import check_tags, storable

ENTRY_POINTS = "activedata.taggers"


@attrs.frozen
class Subject:
    """What a plug-in tagger sees: an item whose tokens have just moved."""

    model: str
    id: str
    transition: str
    """With its model, as in "storage.write"."""
    tags: frozenset[str]
    facts: dict[str, Any]


Plugin = Callable[[Subject], Iterable[str] | None]


class Taggers:
    """A tagger that fails is reported in `failures`, and costs the event only that tagger's tags."""

    def __init__(self, plugins: Mapping[str, Plugin] | None = None) -> None:
        self._given = dict(plugins or {})
        self.failures: dict[str, str] = {}
        """Messages by tagger, for whoever raises the alarms."""

    @functools.cached_property
    def plugins(self) -> dict[str, Plugin]:
        from importlib.metadata import entry_points

        installed = {point.name: _loaded(point.load) for point in entry_points(group=ENTRY_POINTS)}
        return dict(sorted((installed | self._given).items()))

    def run(self, net: Net, name: str, id: str, produced: Tokens, known: facts.Packed) -> tuple[Tags, str]:
        """The tags to add to the produced tokens, and a note of any failures."""
        # A failing plug-in raises an alarm, so none is run on alarms.
        if not (produced and (net.model.taggers or self.plugins)) or net.model is ALARM:
            return (), ""
        model = net.model.name
        tags, values = set(tags_of(produced)), facts.unpack(known)
        added: set[str] = set()
        notes = []

        def take(tagger: str, judge: Callable[..., Iterable[str] | None], *arguments: Any) -> None:
            try:
                given = check_tags(judge(*arguments) or (), "What it returned")
                if len(tags.union(given)) > limits.TAGS:
                    raise InvalidInput(f"The item would have more than {limits.TAGS} tags.")
            except Exception as error:  # noqa: BLE001 - a plug-in may raise anything, and the transition must stand
                notes.append(storable(f"The tagger {tagger} failed: {type(error).__name__}: {error}", 1_000))
                self.failures[tagger] = notes[-1]
                logger(__name__).warning("tagger failed", tagger=tagger, model=model, id=id, error=repr(error))
            else:
                tags.update(given)
                added.update(given)

        for declared in net.model.taggers:
            tag = declared.judge(tags, values, id)
            if tag is not None and (tag not in tags or len(produced) > 1):
                take(f"{model}/{declared.tag}", list, [tag])
        for tagger, plugin in self.plugins.items():
            take(tagger, plugin, Subject(model, id, f"{model}.{name}", frozenset(tags), facts.unpack(known)))
        return tuple(sorted(added)), " ".join(notes)


def _loaded(load: Callable[[], Plugin]) -> Plugin:
    """The plug-in, or one that fails as its import did, so that a broken install is reported like any failure."""
    try:
        return load()
    except Exception as error:  # noqa: BLE001
        message = f"it could not be loaded: {error!r}"

    def broken(subject: Subject) -> None:
        raise ImportError(message)

    return broken

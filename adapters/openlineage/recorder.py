"""Recording OpenLineage events."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from activedata import Client, Config, Forbidden, InvalidInput, InvalidModel, Refused, Unavailable
from activedata.adapters.files.locations import Locations
from activedata.adapters.files.model import FILE
from activedata.adapters.openlineage import files
from activedata.adapters.openlineage.accounts import Told, hear
from activedata.adapters.openlineage.graph import Graph
from activedata.adapters.openlineage.reader import Found
from activedata.adapters.provenance.model import COMPLETED
from activedata.adapters.provenance.revision import MODELS, RACES, revising
from activedata.adapters.stock import provide
from activedata.chunks import chunks

_PER_COMMIT = 100
_ROUNDS = 5
_KEPT = 1_000


@attrs.define
class Recorded:
    """What recording some events came to."""

    events: Counter[str] = attrs.Factory(Counter)
    """How many were recorded, or known already, of each kind: `run`, `job` and `dataset`."""
    refused: int = 0
    problems: list[tuple[str, str]] = attrs.Factory(list)
    """The place and the cause of the first thousand refusals."""

    def refuse(self, place: str, cause: object) -> None:
        self.refused += 1
        if len(self.problems) < _KEPT:
            self.problems.append((place, str(cause)))


class Recorder:
    """It registers the models of `config`, and the stock models that the store lacks. Any number may work at once."""

    def __init__(self, ad: Client, locations: Locations | None = None, config: Config | None = None) -> None:
        self.locations = locations or Locations.from_config(config)
        self._ad = ad
        self._models = provide(ad, [FILE, *MODELS], self.locations, config)
        for stock in MODELS:
            own = self._models[stock.name]
            if not own.covers(stock):
                raise InvalidModel(f'To record lineage, the model "{own.name}" needs extends = "{own.name}".')

    def record(self, events: Iterable[Mapping[str, Any] | Found]) -> Recorded:
        """Takes events as JSON gives them, or as `read` does, and returns once the good ones are committed.

        Raises `Unavailable` or `OutcomeUnknown`, and can then be called again.
        """
        if isinstance(events, Mapping | str | bytes):
            raise InvalidInput("record takes a list of events. Put a single one in a list, and open a file with read.")
        done = Recorded()
        found = (each if isinstance(each, Found) else Found(f"event {n:,}", each) for n, each in enumerate(events, 1))
        heard = ((each.place, told) for each in found if (told := self._hear(each, done)))
        for chunk in chunks(heard, _PER_COMMIT):
            self._commit(chunk, done)
        return done

    def _hear(self, found: Found, done: Recorded) -> list[Told]:
        try:
            if found.problem is None:
                return hear(found.document, self.locations)
            done.refuse(found.place, found.problem)
        except InvalidInput as error:
            done.refuse(found.place, error)
        return []

    def _commit(self, events: list[tuple[str, list[Told]]], done: Recorded) -> None:
        """If they are refused together, or are too large together, each half is tried by itself."""
        news = [each for _, told in events for each in told]
        touched = [each.inputs | each.outputs if COMPLETED in each.times else each.inputs for _, _, each in news]
        try:
            files.catch_up(self._ad, self._models, self.locations, frozenset().union(*touched))
            unfinished = self._revise(news)
        except (Forbidden, InvalidModel):
            raise
        except Refused as error:
            if len(events) == 1:
                done.refuse(events[0][0], error)
            else:
                self._commit(events[: len(events) // 2], done)
                self._commit(events[len(events) // 2 :], done)
            return
        done.events.update(told[0][0] for _, told in events)
        while unfinished:
            unfinished = self._revise([])

    def _revise(self, news: list[Told]) -> bool:
        for _ in range(_ROUNDS):
            try:
                with revising(self._ad) as revision:
                    graph = Graph(revision, self.locations)
                    if written := list(files.appeared(self._ad, self.locations, graph.writes(news))):
                        files.catch_up(self._ad, self._models, self.locations, written)
                    return graph.revise(news)
            except RACES as error:
                cause = error
        raise Unavailable(f"The lineage was not recorded, because its items kept changing: {cause}")

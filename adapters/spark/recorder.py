"""Committing steps. Each is compared with its item, and only what is news is sent, so a repeat changes nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs

from activedata import AlreadyExists, Batch, BatchError, Client, Config, InvalidModel, Item, NotEnabled, Refused
from activedata.adapters import openlineage
from activedata.adapters.spark.application import moment
from activedata.adapters.spark.interpreter import COUNTS, Ref, Step
from activedata.adapters.spark.lifecycles import MODELS, RANKS, SPARK_STAGE, TRANSITIONS
from activedata.adapters.stock import provide
from activedata.net.model import CREATED

_ROUNDS = 4
_PAST_ALL = max(RANKS.values()) + 1


@attrs.define
class _Standing:
    rank: int
    facts: dict[str, Any]
    parents: set[Ref]

    @classmethod
    def of(cls, item: Item) -> _Standing:
        """On a place that the user has added to the model, an item is past all that Spark can say."""
        return cls(
            max((RANKS.get(place, _PAST_ALL) for place in item.places), default=_PAST_ALL), {**item.facts}, set()
        )


class Recorder:
    """It registers the models of `config`, and the stock models that the store lacks."""

    def __init__(self, ad: Client, config: Config | None) -> None:
        self._ad = ad
        self._lineage = openlineage.Recorder(ad, config=config)
        models = provide(ad, MODELS, self._lineage.locations, config)
        for stock in MODELS:
            if not models[stock.name].covers(stock):
                raise InvalidModel(f'To record Spark\'s work, the model "{stock.name}" needs extends = "{stock.name}".')

    def record(self, steps: Sequence[Step], runs: Sequence[dict[str, Any]]) -> list[str]:
        """Returns the causes of any refusals. After `Unavailable` or `OutcomeUnknown` it can be called again."""
        problems = [cause for _, cause in self._lineage.record(runs).problems] if runs else []
        refusals: list[Refused] = []
        for _ in range(_ROUNDS if steps else 0):
            refusals = self._commit(steps)
            if not any(isinstance(each, AlreadyExists | NotEnabled) for each in refusals):
                break  # else another reader of the same application may have been first
        return problems + [str(each) for each in refusals]

    def _commit(self, steps: Sequence[Step]) -> list[Refused]:
        refs = list(dict.fromkeys(step.ref for step in steps))
        known = {ref: _Standing.of(item) for ref, item in zip(refs, self._ad.items(refs), strict=True) if item}
        stages = [ref for ref in known if ref[0] == SPARK_STAGE.name]  # only they gain parents as they go
        for ref, parents in zip(stages, self._ad.parents(stages) if stages else (), strict=True):
            known[ref].parents.update(parent[:2] for parent in parents)
        try:
            with self._ad.batch() as batch:
                for step in steps:
                    _advance(batch, step, known)
        except BatchError as error:
            return [each for each in error.results if isinstance(each, Refused)]
        return []


def _advance(batch: Batch, step: Step, known: dict[Ref, _Standing]) -> None:
    (model, id), at, rank = step.ref, moment(step.time), RANKS[step.place]
    if (standing := known.get(step.ref)) is None:
        batch.create(model, id, facts=step.facts, part_of=step.part_of, at=at)
        standing = known[step.ref] = _Standing(RANKS[CREATED], dict(step.facts), set(step.part_of))
    moves = rank > standing.rank
    facts = {name: value for name, value in step.facts.items() if moves or _is_news(name, value, standing.facts)}
    parents = [ref for ref in step.part_of if ref not in standing.parents and (moves or model == SPARK_STAGE.name)]
    if moves:
        batch.publish(f"{model}.{TRANSITIONS[step.place]}", id, facts=facts, part_of=parents, at=at)
        standing.rank = rank
    elif (facts or parents) and standing.rank < _PAST_ALL:
        batch.annotate(model, id, facts=facts, part_of=parents, at=at)
    standing.facts |= facts
    standing.parents.update(parents)


def _is_news(name: str, value: Any, facts: dict[str, Any]) -> bool:
    return name not in facts or (name in COUNTS.values() and value > facts[name])

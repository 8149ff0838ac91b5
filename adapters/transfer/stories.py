"""The item that stands for one outcome: a transfer, a failure or a deletion."""

from __future__ import annotations

import functools
import urllib.parse
from collections.abc import Mapping
from typing import NamedTuple

from activedata import Batch, Item
from activedata.adapters.files.model import DELETION
from activedata.adapters.transfer.model import TRANSFER, route, versioned
from activedata.adapters.transfer.outcomes import End, Outcome
from activedata.adapters.transfer.sightings import Sightings, when
from activedata.adapters.transfer.timeline import SLACK, Era, Timeline
from activedata.net.model import CREATED
from activedata.net.text import storable

Ref = tuple[str, str]
_UNKNOWN = "?"


class Known(NamedTuple):
    """Such an item, as the store has it or as it will."""

    version: int
    time: float
    """When the last outcome that it stands for happened."""
    live: bool
    sized: bool = True
    untold: bool = False
    """Whether it says nothing after all: its transition was refused, or it is of a release that was abandoned."""

    @classmethod
    def of(cls, item: Item) -> Known:
        time = item.began if "#" in item.id else item.fired or item.began
        untold = CREATED in item.places if item.model == TRANSFER.name else not item.live and "reason" in item.facts
        return cls(item.version, time.timestamp(), item.live, "size" in item.facts, untold)


class Story(NamedTuple):
    """An outcome whose ends have been placed among their files' versions."""

    outcome: Outcome
    links: list[tuple[str, str, int]]
    own: Ref | None
    """The item for the success or the deletion. For a failure, the success that would have made it good."""
    failure: Ref | None

    @property
    def is_unlinked(self) -> bool:
        outcome = self.outcome
        named = bool(outcome.source) + bool(outcome.destination)
        return outcome.kind == "copied" and len(self.links) < named

    def tell(self, batch: Batch, items: dict[Ref, Known | None]) -> None:
        """Adds to the batch what the items lack, and keeps them up to date with it."""
        if self.outcome.kind == "failed":
            self._fail(batch, items)
        elif self.own is not None and self.outcome.kind != "deleted":
            self._succeed(self.own, batch, items)
        elif self.own is not None and ((known := items[self.own]) is None or known.untold):
            facts, at = {"file": self.links[0][1], "by": self.outcome.tool}, when(self.outcome)
            batch.create(*self.own, same_as=self.links, facts=facts, at=at)
            batch.publish(f"{DELETION.name}.report", self.own[1], at=at)
            items[self.own] = Known(1, self.outcome.at, live=False)

    def _succeed(self, own: Ref, batch: Batch, items: dict[Ref, Known | None]) -> None:
        outcome, known, at = self.outcome, items[own], when(self.outcome)
        if known is None:
            written = self.links[-1:] if self._verb() != "send" else None
            batch.create(*own, same_as=self.links, produces=written, facts=self._facts(), at=at)
        if known is None or known.untold:
            batch.publish(f"{TRANSFER.name}.{self._verb()}", own[1], at=at)
            items[own] = Known(1, outcome.at, True, outcome.size is not None)
        elif known.live and not known.sized and outcome.size is not None:
            batch.annotate(*own, facts={"size": outcome.size})
            items[own] = known._replace(sized=True)
        failure = self.failure and items[self.failure]
        if self.failure and failure and failure.live and outcome.at + (not known) * outcome.resolution >= failure.time:
            self._resolve(self.failure, failure.version, outcome.at + outcome.resolution, batch, items)

    def _fail(self, batch: Batch, items: dict[Ref, Known | None]) -> None:
        assert self.failure is not None, "a failure has its route"
        outcome, known, at = self.outcome, items[self.failure], when(self.outcome)
        if known and not known.untold and outcome.at <= known.time + (SLACK if known.live else 1e-6):
            return
        version = known.version if known else 0
        if not (known and known.live):
            batch.create(*self.failure, same_as=self.links, facts=self._facts(), at=at, if_version=version)
            version += 1
        error = storable(outcome.error or "no reason was given", 2_000)
        batch.publish(f"{TRANSFER.name}.fail", self.failure[1], facts={"error": error}, at=at, if_version=version)
        items[self.failure] = Known(version, outcome.at, live=True)
        success = self.own and items[self.own]
        if success and success.time >= outcome.at + outcome.resolution:
            self._resolve(self.failure, version, success.time, batch, items)

    def _resolve(self, failure: Ref, version: int, time: float, batch: Batch, items: dict[Ref, Known | None]) -> None:
        """No failure up to that time is news any more."""
        at = when(self.outcome._replace(at=time))
        batch.publish(f"{TRANSFER.name}.resolve", failure[1], at=at, if_version=version)
        items[failure] = Known(version, time, live=False)

    def _verb(self) -> str:
        if len(self.links) == 2:
            return "copy" if self.outcome.kind == "copied" else "skip"
        return "send" if self.own and "#" in self.own[1].partition(" -> ")[0] else "receive"

    def _facts(self) -> dict[str, object]:
        outcome = self.outcome
        facts: dict[str, object] = {"tool": outcome.tool}
        if outcome.source:
            facts["source"] = outcome.source.id
        if outcome.destination:
            facts["destination"] = outcome.destination.id
        if outcome.size is not None and outcome.kind != "failed":
            facts["size"] = outcome.size
        if outcome.peer and not (outcome.source and outcome.destination):
            facts["peer"] = storable(outcome.peer, 500)
        return facts


def place(outcome: Outcome, lines: Mapping[str, Timeline], sightings: Sightings) -> Story:
    """Finds the versions that an outcome is about, and plans any that are lacking. `lines` is by id."""
    source, destination, kind = outcome.source, outcome.destination, outcome.kind
    if source and destination and source.id == destination.id:
        return Story(outcome._replace(kind="present"), [], None, None)
    if kind == "deleted":
        if destination and (era := sightings.deleted(destination, lines[destination.id], outcome)):
            own = DELETION.name, versioned(destination.id, era.number)
            return Story(outcome, [(destination.model, destination.id, era.number)], own, None)
        return Story(outcome, [], None, None)

    if destination is None:
        written = None
    elif kind == "failed":
        written = sightings.attempted(destination, lines[destination.id], outcome)
    else:
        find = sightings.written if kind == "copied" else sightings.existing
        written = find(destination, lines[destination.id], outcome)
    read = source and sightings.existing(source, lines[source.id], outcome, None if kind == "failed" else written)
    pairs = [(source, read), (destination, None if kind == "failed" else written)]
    links = [(end.model, end.id, era.number) for end, era in pairs if end and era]
    peer = _peer(outcome.peer)
    own = TRANSFER.name, route(_name(source, read, peer), _name(destination, written, peer))
    failure = TRANSFER.name, route(_name(source, None, peer), _name(destination, None, peer))
    return Story(outcome, links, own if own != failure else None, failure)


def _name(end: End | None, era: Era | None, peer: str) -> str:
    return peer if end is None else end.id if era is None else versioned(end.id, era.number)


@functools.lru_cache(maxsize=1_024)
def _peer(peer: str | None) -> str:
    return urllib.parse.quote(storable(peer, 500), safe=":/@") if peer else _UNKNOWN

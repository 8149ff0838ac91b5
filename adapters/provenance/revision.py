"""One atomic change to provenance that later news may overturn.

Each *owner*, such as a run, states all the edges that it stands for, and the revision publishes the difference from
what it stated before. So the graph depends on what is known, and not on the order in which it became known. Revisions
of one store take turns, under a fenced claim.
"""

from __future__ import annotations

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

import attrs

from activedata import AlreadyExists, Batch, BatchError, Claimed, Client, Item, Refused, Stale, Unavailable
from activedata.adapters.provenance.model import (
    COLUMN,
    FOLDER,
    JOB,
    PROVENANCE,
    RUN,
    SNAPSHOT,
    TABLE,
    WITHDRAWN,
)
from activedata.adapters.provenance.notes import Notes

MODELS = (JOB, RUN, FOLDER, TABLE, SNAPSHOT, COLUMN, PROVENANCE)
DERIVED_FROM, PRODUCES, PART_OF = "derived_from", "produces", "part_of"
OF = "of"
"""No edge of the store's: it keeps a snapshot or a column in being, and gives its data set and its field."""

Name = tuple[str, str]
Ref = tuple[str, str, int]
"""Version zero is the newest."""

_TURN = (PROVENANCE.name, "revisions")
_CLAIM_SECONDS = 60.0
_REVOCABLE = (SNAPSHOT.name, COLUMN.name)


class Edge(NamedTuple):
    model: str
    id: str
    kind: str
    far_model: str
    far_id: str
    far_version: int = 0


@attrs.define
class _Change:
    """What one item is to become."""

    facts: dict[str, Any] = attrs.Factory(dict)
    parents: set[Name] = attrs.Factory(set)
    edges: dict[Edge, bool] = attrs.Factory(dict)
    """Whether each now stands."""
    transition: str | None = None
    at: datetime | None = None
    withdrawn: bool = False


class Revision:
    def __init__(self, ad: Client) -> None:
        self.ad, self.notes = ad, Notes(ad)
        self._items: dict[Name, Item | None] = {}
        self._changes: defaultdict[Name, _Change] = defaultdict(_Change)

    def item(self, model: str, id: str) -> Item | None:
        """As it was before this revision."""
        self.fetch([(model, id)])
        return self._items[model, id]

    def fetch(self, names: Iterable[Name]) -> None:
        """Reads many items at once, for `item` to give."""
        if wanted := [name for name in names if name not in self._items]:
            self._items.update(zip(wanted, self.ad.items(wanted), strict=True))

    def has(self, model: str, id: str) -> bool:
        """Whether the item exists, or is about to."""
        return (model, id) in self._changes or self.item(model, id) is not None

    def ensure(self, model: str, id: str, facts: Mapping[str, Any] | None = None, part_of: Iterable[Name] = ()) -> None:
        """Makes the item exist, with at least these facts and containers, for good."""
        change = self._changes[model, id]
        change.facts.update(facts or {})
        change.parents.update(part_of)

    def fire(self, model: str, id: str, transition: str, at: datetime) -> None:
        """The firing carries the item's new facts and edges, so that its handlers see them."""
        change = self._changes[model, id]
        change.transition, change.at = transition, at

    def remove(self, file: Item) -> None:
        """Ends a file's item, and takes it out of its folders."""
        change = self._changes[file.model, file.id]
        change.transition = "remove"
        change.edges.update({Edge(file.model, file.id, PART_OF, *parent): False for parent in file.part_of})

    def hold(self, owner: str, edges: Iterable[Edge]) -> None:
        """Replaces the owner's edges. One of a snapshot or a column stands for as long as any owner holds it."""
        before, after = held(self.notes, owner), set(edges)
        if before != after:
            self.notes.put(sorted(after), "held", owner)
        moves: defaultdict[Name, dict[Edge, int]] = defaultdict(dict)
        for edge in before ^ after:
            moves[edge.model, edge.id][edge] = 1 if edge in after else -1
        for name, steps in moves.items():
            change = self._changes[name]
            if name[0] not in _REVOCABLE:
                change.edges.update({edge: step > 0 for edge, step in steps.items()})
                continue
            counts = {Edge(*name, *rest): count for count, *rest in self.notes.get("holders", *name) or ()}
            for edge, step in steps.items():
                counts[edge] = counts.get(edge, 0) + step
                if counts[edge] == (step > 0):
                    change.edges[edge] = step > 0
            self.notes.put(kept := [[count, *edge[2:]] for edge, count in counts.items() if count], "holders", *name)
            change.withdrawn = not kept

    def commit(self) -> None:
        """Raises the refusal that spoilt the batch."""
        self.fetch(self._changes)
        try:
            with self.ad.batch(atomic=True) as batch:
                for name in sorted(self._changes, key=lambda name: (name[0] == RUN.name, name)):
                    _publish(batch, name, self._items[name], self._changes[name])
                if len(batch) or self.notes.changed:
                    batch.annotate(*_TURN)  # the fence: it is stale if the claim has run out
                    self.notes.save(batch)
        except BatchError as error:
            refusals = [each for each in error.results if isinstance(each, Refused)]
            raise next((each for each in refusals if not str(each).startswith("Not applied")), error) from None


def held(notes: Notes, owner: str) -> set[Edge]:
    return {Edge(*each) for each in notes.get("held", owner) or ()}


def _publish(batch: Batch, name: Name, item: Item | None, change: _Change) -> None:
    """Publishes only what the item lacks, so that old news logs nothing."""
    known, parents = (item.facts, {ref[:2] for ref in item.part_of}) if item else ({}, set())
    facts = dict(change.facts)
    options: dict[str, Any] = defaultdict(list)
    for edge, stands in sorted(change.edges.items()):
        if edge.kind == OF:
            facts |= {"dataset": edge.far_model, "field": edge.far_id or None}
        elif stands or item is not None:
            options[edge.kind if stands else f"remove_{edge.kind}"].append(edge[3:] if edge.far_version else edge[3:5])
    if joined := sorted(change.parents - parents):
        options[PART_OF] += joined
    if facts := {key: value for key, value in facts.items() if known.get(key) != value}:
        options["facts"] = facts
    transition = change.transition
    if item is None:
        if change.withdrawn:
            return
        basics = {key: options.pop(key) for key in ("facts", PART_OF) if key in options} if transition else options
        batch.create(*name, at=change.at, **basics)
    elif name[0] in _REVOCABLE and change.withdrawn != (WITHDRAWN in item.places):
        transition = "withdraw" if change.withdrawn else "restore"
    if transition:
        batch.publish(f"{name[0]}.{transition}", name[1], at=change.at, **options)
    elif item is not None and options:
        batch.annotate(*name, if_version=item.version, **options)


@contextlib.contextmanager
def revising(ad: Client) -> Iterator[Revision]:
    """Waits its turn, and commits as the block ends. `MODELS` must be registered.

    Raises `Unavailable` if the turn does not come. Raises one of `RACES` if someone else changed an item meanwhile, or
    the claim ran out: nothing has happened then, and the block may be run again.
    """
    if ad.items([_TURN]) == [None]:
        ad.create(*_TURN, exist_ok=True)
    pause, deadline = 0.002, time.monotonic() + 1.5 * _CLAIM_SECONDS
    while True:
        try:
            claim = ad.claim(*_TURN, ttl=_CLAIM_SECONDS)
            break
        except Claimed as error:
            if time.monotonic() > deadline:
                raise Unavailable(f"Provenance cannot be recorded just now: {error}") from None
            time.sleep(pause)
            pause = min(pause * 1.5, 0.05)
    with claim:
        yield (revision := Revision(ad))
        revision.commit()


RACES = (AlreadyExists, Stale)

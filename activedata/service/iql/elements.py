"""The elements that a query ranges over: every item version, and every one that an edge names and nobody published."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from activedata.net import facts
from activedata.net.dealing import is_terminated, tags_of
from activedata.net.iql.query import Attribute
from activedata.service import neighbours
from activedata.service.iql.budget import Budget
from activedata.service.ledger import Ledger
from activedata.service.neighbours import Node, Way
from activedata.store.records import Version, VersionRef
from activedata.store.versions import NOWHERE

T = TypeVar("T")
Element = int
"""A version's key. One that was never published has a negative number, which lasts for one query."""

PAGE = 500
PARTS, CONTAINERS, DOWN, UP = "parts", "containers", "down", "up"
_WAYS: dict[str, tuple[Way, ...]] = {
    PARTS: ("part",),
    CONTAINERS: ("container",),
    DOWN: ("derived", "product", "older", "younger"),
    UP: ("source", "producer", "older", "younger"),
}
_AGAINST = {DOWN: -1, UP: 1}
"""The flow of a link that cannot be followed in that direction."""
_COUNTED = 20_000

_BUILT_IN: dict[str, Callable[[Version], Any]] = {
    "id": lambda v: v.id,
    "model": lambda v: v.model,
    "version": lambda v: facts.unpack(v.facts).get("version", v.number),
    "version_number": lambda v: v.number,
    "facts": lambda v: facts.unpack(v.facts),
    "tags": lambda v: [] if v.superseded else sorted(tags_of(v.tokens)),
    "places": lambda v: [] if v.superseded else sorted({token.place for token in v.tokens}),
    "live": lambda v: bool(v.tokens) and not (v.superseded or is_terminated(v.tokens)),
    "superseded": lambda v: v.superseded,
    "published": lambda v: v.key > 0,
}


def read(version: Version, attribute: Attribute) -> Any:
    """The attribute's value, or None if it is missing."""
    if not attribute.path:
        return list(version.ref)
    first, *rest = attribute.path
    value = _BUILT_IN[first](version) if first in _BUILT_IN else facts.unpack(version.facts).get(first)
    for name in rest:
        value = value.get(name) if isinstance(value, dict) else None
    return value if attribute.probe is None else attribute.probe(value)


def pages(things: Iterable[T]) -> Iterator[list[T]]:
    every = list(things)
    return (every[start : start + PAGE] for start in range(0, len(every), PAGE))


class Elements:
    """One snapshot's graph, read a set at a time. It remembers what it has kept, and each one's neighbours."""

    def __init__(self, ledger: Ledger, budget: Budget) -> None:
        self.processes = {name: net.model.process for name, net in ledger.catalog.nets.items()}
        self.versions: dict[Element, Version] = {}
        self._ledger, self._items, self._budget = ledger, ledger.items, budget
        self._unpublished: dict[VersionRef, Element] = {}
        self._adjacent: dict[str, dict[Element, Sequence[Element]]] = {direction: {} for direction in _WAYS}

    def number(self, version: Version) -> Element:
        return version.key or self._unpublished.setdefault(version.ref, -1 - len(self._unpublished))

    def keep(self, version: Version) -> Element:
        if (element := self.number(version)) not in self.versions:
            self._budget.spend(1, len(version.facts) + len(version.id))
            self.versions[element] = version
        return element

    def is_process(self, element: Element) -> bool:
        return self.processes.get(self.versions[element].model, False)

    def step(self, elements: Collection[Element], direction: str) -> set[Element]:
        """Whatever is one edge or link away from any of them."""
        self._budget.check()
        known = self._adjacent[direction]
        if unknown := [element for element in elements if element not in known]:
            for some in pages(unknown):
                known.update(self._fetch(some, direction))
        return {far for element in elements for far in known[element]}

    def named(self, models: Iterable[str], ids: Collection[str]) -> Iterator[list[Version]]:
        """Every version of those items, in pages, like the other ways to find elements."""
        for model in models:
            for some in pages(ids):
                self._items.prefetch((model, id) for id in some)
                found = [version for id in some for version in self._items.versions(model, id)]
                yield from pages([*found, *self._only_named(model, some)])
                self._budget.check()

    def tagged(self, tag: str) -> Iterator[list[Version]]:
        """Those that have the tag, and perhaps others."""
        unsaved = self._items.unsaved
        yield from self._paged(functools.partial(self._items.table.keys_tagged, tag))
        for some in pages(unsaved.values()):
            yield [version for version in some if tag in tags_of(version.tokens)]

    def of(self, models: Collection[str]) -> Iterator[list[Version]]:
        table = self._items.table
        yield from pages(version for version in self._items.unsaved.values() if version.model in models)
        for model in sorted(models):
            for places in (NOWHERE, *table.combinations(model)):
                yield from self._paged(functools.partial(table.keys_on, model, [places]))
            for ids in self._ledger.referrers.target_ids(model, PAGE):
                yield self._only_named(model, ids)
                self._ledger.trim()

    def estimate(self, models: Iterable[str]) -> int:
        """Roughly how many elements those have. Large models count alike."""
        return sum(self._items.table.count(model, _COUNTED) + self._unsaved_counts[model] for model in models)

    @functools.cached_property
    def _unsaved_counts(self) -> Counter[str]:
        return Counter([version.model for version in self._items.unsaved.values()])

    def _paged(self, keys_after: Callable[[int, int], list[int]]) -> Iterator[list[Version]]:
        """Those of the saved versions that have not changed since."""
        last = 0
        while keys := keys_after(last, PAGE):
            yield self._items.table.by_key([key for key in keys if key not in self._items.unsaved])
            last = keys[-1]

    def _only_named(self, model: str, ids: list[str]) -> list[Version]:
        ends = neighbours.load(self._ledger, set(self._ledger.referrers.targets(model, ids)))
        return [version for version in ends.values() if not version.key]

    def _fetch(self, elements: list[Element], direction: str) -> dict[Element, Sequence[Element]]:
        found: defaultdict[Element, list[Element]] = defaultdict(list)
        for way in _WAYS[direction]:
            asked = [element for element in elements if _may_lead(self.versions[element], way)]
            nodes = [Node(v.ref, v.key, v.cycle > 0) for v in map(self.versions.__getitem__, asked)]
            done, after = 0, None
            while done < len(nodes):
                page = neighbours.page(self._ledger, nodes[done:], way, after)
                self._budget.spend(len(page.far))
                for near, far, flow in zip(page.near, page.far, page.flows, strict=True):
                    if flow != _AGAINST.get(direction):
                        found[asked[done + near]].append(self.keep(far))
                done, after = done + page.done, page.after
        return {element: found.get(element, ()) for element in elements}


def _may_lead(version: Version, way: Way) -> bool:
    if way in ("older", "younger"):
        return version.cycle > 0
    return bool(version.parents) or way != "container"

"""A store's provenance, or one item's, as a graph in memory. Exports are made from it."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, Literal

from activedata import Client, Item
from activedata.adapters.files.model import is_file
from activedata.adapters.provenance.model import ABORTED, COMPLETED, FAILED, JOB, RUN, RUNNING
from activedata.adapters.provenance.revision import Ref
from activedata.chunks import chunks
from activedata.net.model import CREATED

_REVERSE = {"source": "derived", "product": "producer", "container": "part", "original": "copy", "same": "same"}
_WAYS: tuple[Literal["up", "down"], ...] = ("up", "down")


class Extract:
    """Every version that is a process or has an edge or a link. Relations are named as for `Client.related`.

    With `item`, only that item, all that is upstream and downstream of it, what contains those, and the direct inputs
    and outputs of the processes among them. Raises `UnknownItem`.
    """

    def __init__(self, ad: Client, item: tuple[str, str] | Ref | None = None) -> None:
        models = ad.models()
        self._processes = {name for name, model in models.items() if model.process} - {JOB.name}
        self._files = {name for name, model in models.items() if is_file(model)}
        self._near: defaultdict[tuple[Ref, str], set[Ref]] = defaultdict(set)
        chosen = None if item is None else self._around(ad, item)
        refs = set(chosen or ())
        for chunk in chunks(_versions(ad) if chosen is None else chosen):
            refs.update(filter(self.is_process, chunk))
            for ref, relation, other in ad.related(chunk, *_REVERSE):
                if chosen is None or other in chosen:
                    self._near[ref, relation].add(other)
                    self._near[other, _REVERSE[relation]].add(ref)
                    refs.update((ref, other))
        self.items: dict[Ref, Item | None] = dict(zip(ordered := sorted(refs), ad.items(ordered), strict=True))
        """None for one that has not been published."""

    def near(self, ref: Ref, *relations: str) -> list[Ref]:
        return sorted({other for relation in relations for other in self._near.get((ref, relation), ())})

    def is_process(self, ref: Ref) -> bool:
        """A job is not one: it is only the plan of its runs."""
        return ref[0] in self._processes

    def is_file(self, ref: Ref) -> bool:
        return ref[0] in self._files

    def facts(self, ref: Ref) -> dict[str, Any]:
        return item.facts if (item := self.items.get(ref)) else {}

    def span(self, ref: Ref) -> tuple[datetime, datetime] | None:
        """When a process began, and when it last moved on."""
        if (item := self.items[ref]) is None:
            return None
        began = _time(item.facts.get("started")) or item.began
        return began, max(began, _time(item.facts.get("ended")) or item.fired or began)

    def ending(self, ref: Ref) -> str | None:
        """`Completed`, `Failed` or `Aborted`, or None for a process that is under way.

        One of another model than `run` has failed if it is on a place of that name, and is done once it has an output.
        """
        places = {*item.places, *item.ended_on} if (item := self.items[ref]) else set()
        if ending := next((place for place in (FAILED, ABORTED, COMPLETED) if place in places), None):
            return ending
        is_done = ref[0] != RUN.name and (self.near(ref, "product", "copy", "derived") or places - {CREATED, RUNNING})
        return COMPLETED if is_done else None

    def _around(self, ad: Client, item: tuple[str, str] | Ref) -> set[Ref]:
        version = item[2] if len(item) == 3 else None
        steps = [step for way in _WAYS for step in ad.lineage(item[0], item[1], way, version=version, containers=True)]
        found = ad.items([item])[0]
        refs = {found.ref if found else (item[0], item[1], version or 1)}
        for step in steps:  # with the parts and containers that the trace passed through
            refs.update(each.ref for each in (step, step.via) if each)
        refs.update(_others(ad, filter(self.is_process, refs), "source", "product", "original", "copy"))
        newest = set(refs)
        while newest := _others(ad, newest, "container") - refs:
            refs |= newest
        return refs


def _others(ad: Client, refs: Iterable[Ref], *relations: str) -> set[Ref]:
    return {each.other for each in ad.related(list(refs), *relations)}


def _versions(ad: Client) -> Iterator[Ref]:
    return ((item.model, item.id, number) for item in ad.find() for number in range(1, item.version + 1))


def _time(fact: object) -> datetime | None:
    with contextlib.suppress(ValueError):
        if isinstance(fact, str) and (time := datetime.fromisoformat(fact)).tzinfo:
            return time
    return None

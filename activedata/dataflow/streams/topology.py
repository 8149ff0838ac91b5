"""What the store knows of a topology."""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import attrs

from activedata import Client, Event, Item, UnknownItem
from activedata.dataflow.findings import Record
from activedata.dataflow.streams.agents import BACKWARD, FORWARD
from activedata.dataflow.streams.marks import Origin
from activedata.dataflow.streams.models import HELD, INPUT, TASK, TOPOLOGY, TUPLE
from activedata.dataflow.streams.reporter import COUNTS
from activedata.dataflow.suspects import SUSPECT
from activedata.errors import quote, suggest


@attrs.frozen
class Finding:
    """A tuple that crashed a bolt, or that a sniffer sent out."""

    shown: str
    component: str
    operator: str
    error: str | None
    tags: frozenset[str]
    inputs: list[Record]
    """The spouts' tuples that it was made from. Each has its text as its `record`, if it has a life cycle."""
    partial: bool
    """Whether it has more inputs than are known."""


@attrs.frozen
class Window:
    start: datetime
    component: str
    counts: dict[str, Any]


class Topology:
    """The latest run of the topology of that name, or the run with that id. Raises `UnknownItem`."""

    def __init__(self, ad: Client, name: str) -> None:
        known = runs(ad)
        if not (found := [each for each in known if name in (each.id, each.facts.get("topology"))]):
            near = suggest(name, {str(each.facts.get("topology")) for each in known})
            raise UnknownItem(f"No topology called {quote(name)} has reported.{near}")
        self._ad, self.id, self.name = ad, found[-1].id, found[-1].facts.get("topology")

    def tasks(self) -> list[Item]:
        return sorted(self._find(TASK.name), key=lambda item: item.facts.get("task", 0))

    def inputs(self) -> list[Item]:
        return list(self._find(INPUT.name))

    def tuples(self, place: str | None = None) -> Iterator[Item]:
        """One that has been retired counts as on the places where it ended."""
        found = self._find(TUPLE.name, place=place if place in HELD else None)
        return (each for each in found if place in (None, *each.places, *each.ended_on))

    def windows(self, last: int = 1_000) -> list[Window]:
        """Each component's counts, summed over its tasks, oldest first. It reads so many events of each task."""
        sums: defaultdict[tuple[str, str], dict[str, Any]] = defaultdict(lambda: dict.fromkeys(COUNTS, 0))
        for task in self.tasks():
            for event in itertools.islice(self._events(task, last), last):
                if event.transition == f"{TASK.name}.count":
                    counts = sums[event.facts["window"], event.facts["component"]]
                    counts.update({name: counts[name] + event.facts[name] for name in COUNTS})
        return [Window(datetime.fromisoformat(at), name, counts) for (at, name), counts in sorted(sums.items())]

    def culprits(self) -> list[Finding]:
        return self._findings(place="Crashed")

    def suspects(self, tag: str | None = None) -> list[Finding]:
        """What the sniffers have sent out or skipped: all of it, or what has that tag."""
        found = self._findings(tags=[tag] if tag else [], where="not has('error')")
        return [each for each in found if not each.operator.startswith("trace at ")]

    def trace_forward(self, name: str, to: str | None = None) -> list[Finding]:
        """What each component, or that one, made of the tuples that `trace_forward` chose under that name."""
        found = self._findings(tags=[FORWARD + name], where="not has('error')")
        return [each for each in found if each.operator.startswith("trace at ") and to in (None, each.component)]

    def trace_back(self, name: str) -> list[Finding]:
        """The tuples that `trace_back` chose under that name, each with its `inputs`."""
        return self.suspects(BACKWARD + name)

    def _events(self, task: Item, most: int) -> Iterator[Event]:
        """Newest first, over all its versions, as far back as retention has left them."""
        with contextlib.suppress(UnknownItem):
            for version in range(task.version, 0, -1):
                if not (events := self._ad.history(TASK.name, task.id, version=version, limit=most)):
                    return
                yield from reversed(events)

    def _find(self, model: str, **options: Any) -> Iterator[Item]:
        return self._ad.find(model, prefix=f"{self.id}/", **options)

    def _findings(self, **options: Any) -> list[Finding]:
        found = []
        for item in sorted(self._find(SUSPECT.name, **options), key=lambda item: item.seq):
            refs = [ref[:2] for ref in self._ad.sources(SUSPECT.name, item.id) if ref[0] == TUPLE.name]
            inputs = [
                Record(known.facts.get("record") if known else None, *Origin.of(ref[1])[2:])
                for ref, known in zip(refs, self._ad.items(refs), strict=True)
            ]
            inputs.sort(key=lambda record: (record.file or "", record.line or 0))
            facts = item.facts
            texts = facts["record"], facts["component"], facts["operator"], facts.get("error")
            found.append(Finding(*texts, frozenset(item.tags), inputs, bool(facts.get("partial"))))
        return found


def runs(ad: Client) -> list[Item]:
    """Of all topologies, oldest first."""
    return sorted(ad.find(TOPOLOGY.name), key=lambda item: item.seq) if TOPOLOGY.name in ad.models() else []

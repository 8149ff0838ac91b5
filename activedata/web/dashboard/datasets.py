"""How far each data set has got."""

from __future__ import annotations

import heapq
from typing import NamedTuple

from activedata import Item, Members, Model
from activedata.handlers.datasets.model import CLOSED, is_dataset, state
from activedata.handlers.datasets.progress import Progress, progress
from activedata.net.model import CREATED
from activedata.web.dashboard.item import Subject, section
from activedata.web.dashboard.site import Menu, page
from activedata.web.dashboard.visit import Context, Visit, first

_SHOWN = {"live": "Live", "open": "Open", "overdue": "Overdue", "all": "All"}
_SORTED = 3_000
"""The store gives the oldest first, so to show them in another order is to read them all, up to this many."""


class Standing(NamedTuple):
    item: Item
    state: str
    members: Members
    goals: list[Progress]


def standing(visit: Visit, item: Item) -> Standing:
    counts = visit.ad.members(item.model, item.id, version=item.version)
    model = visit.pulse.models.get(item.model)
    return Standing(item, state(item), counts, progress(model, counts) if model else [])


@page("datasets", "datasets.html", Menu("Data sets", "Data", 40))
def datasets(visit: Visit) -> Context:
    shown, after = visit.choice("show", _SHOWN), visit.number("after") or 0
    each_model = [
        visit.ad.find(
            name,
            place=CREATED if shown == "open" else None,
            live=None if shown == "all" else True,
            overdue=shown == "overdue",
            after=after,
        )
        for name, model in visit.pulse.models.items()
        if is_dataset(model)
    ]
    stretch, later = first(heapq.merge(*each_model, key=lambda item: item.seq), _SORTED)
    goals = {name: _goals(visit.pulse.models[name]) for name in {item.model for item in stretch}}
    ranked = sorted(stretch, key=lambda item: (not item.live or goals[item.model] <= set(item.places), -item.seq))
    sets, more = first(ranked[(skip := visit.number("skip") or 0) :])
    return {
        "sets": [standing(visit, item) for item in sets],
        "choices": _SHOWN,
        "shown": shown,
        "onward": more and visit.url(skip=skip + len(sets)),
        "stretched": (later or after) and _SORTED,
        "later": later and visit.url(after=stretch[-1].seq, skip=None),
    }


@section("item/members.html", 10)
def members(visit: Visit, subject: Subject) -> Context | None:
    """Anything may have members, and a data set always shows them."""
    found, model = standing(visit, subject.item), visit.pulse.models.get(subject.item.model)
    return {"standing": found} if found.members.total or (model and is_dataset(model)) else None


def _goals(model: Model) -> set[str]:
    """The places that a finished set is on."""
    return {CLOSED, *(place for step in model.transitions if step.reached for place, _ in step.outputs)}

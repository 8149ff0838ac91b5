"""Where an item came from, and what it touched."""

from __future__ import annotations

import heapq
from collections import Counter

from activedata import Step
from activedata.handlers.provenance import BAD, TAINTED
from activedata.handlers.provenance.outline import Row, outline, title
from activedata.web.dashboard.item import named
from activedata.web.dashboard.site import page
from activedata.web.dashboard.visit import Context, Visit, first

_WAYS = {"up": "Where it came from", "down": "What it touched"}
_DEPTHS = {"all": "Any depth", "1": "1 step", "2": "2", "3": "3", "5": "5"}
_STEPS, _ROWS, _SAMPLES = 50_000, 400, 10


@page("lineage", "lineage.html")
def lineage(visit: Visit) -> Context:
    item, way, depth = named(visit), visit.choice("way", _WAYS), visit.choice("depth", _DEPTHS)
    trace = visit.ad.lineage(
        item.model,
        item.id,
        "down" if way == "down" else "up",
        version=item.version,
        depth=None if depth == "all" else int(depth),
        certain=bool(visit.number("certain")),
    )
    steps, unread = first(trace, _STEPS)
    rows, unshown = first(outline(steps), _ROWS)
    return {
        "item": item,
        "ways": _WAYS,
        "way": way,
        "depths": _DEPTHS,
        "depth": depth,
        "counts": Counter(step.ref[0] for step in steps).most_common(),
        "doubtful": sum(not step.certain for step in steps),
        "rows": [(row, row.marks, _samples(row)) for row in rows],
        "cut": unread or unshown,
        "title": title,
    }


def _samples(row: Row) -> list[Step]:
    """The members that an opened fold shows. The bad ones are what a reader looks for."""
    return heapq.nlargest(_SAMPLES, row.steps, key=lambda step: (BAD in (tags := step.tags), TAINTED in tags))

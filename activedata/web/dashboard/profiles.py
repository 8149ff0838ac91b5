"""What holds each profiled run up, as far as that has been published."""

from __future__ import annotations

from activedata import Item
from activedata.dataflow.profiling.bottlenecks import BALANCED, LIMITED, PROFILE
from activedata.web.dashboard.site import Menu, page
from activedata.web.dashboard.visit import Context, Visit

_PLACES = {LIMITED: "With a bottleneck", BALANCED: "Balanced"}


@page("profiles", "profiles.html", Menu("Critical paths", "Activity", 65))
def profiles(visit: Visit) -> Context:
    place = visit.choice("place", _PLACES)
    found, onward = visit.on_place(PROFILE.name, place)
    return {
        "places": _PLACES,
        "place": place,
        "runs": [(item, _shares(item)) for item in found],
        "onward": onward,
    }


def _shares(item: Item) -> list[tuple[str, float, float]]:
    """Anyone may publish facts, so rows of another shape are left out."""
    rows, shares = item.facts.get("activities"), []
    for row in rows if isinstance(rows, list | tuple) else ():
        match row:
            case [str(name), int() | float() as critical, int() | float() as time]:
                shares.append((name, float(critical), float(time)))
    return shares

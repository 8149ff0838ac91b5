"""What holds each profiled run up, as far as that has been published."""

from __future__ import annotations

from activedata import Item
from activedata.dataflow.profiling.bottlenecks import BALANCED, LIMITED, PROFILE
from activedata.web.dashboard.site import Menu, page
from activedata.web.dashboard.visit import Context, Visit, first

_PLACES = {LIMITED: "With a bottleneck", BALANCED: "Balanced"}


@page("profiles", "profiles.html", Menu("Critical paths", "Activity", 65))
def profiles(visit: Visit) -> Context:
    place, after = visit.choice("place", _PLACES), visit.number("after") or 0
    found, more = first(
        visit.ad.find(PROFILE.name, place=place, after=after) if PROFILE.name in visit.pulse.models else ()
    )
    return {
        "places": _PLACES,
        "place": place,
        "runs": [(item, _shares(item)) for item in found],
        "onward": more and visit.url(after=found[-1].seq),
    }


def _shares(item: Item) -> list[tuple[str, float, float]]:
    """Anyone may publish facts, so rows of another shape are left out."""
    rows, shares = item.facts.get("activities"), []
    for row in rows if isinstance(rows, list | tuple) else ():
        match row:
            case [str(name), int() | float() as critical, int() | float() as time]:
                shares.append((name, float(critical), float(time)))
    return shares

"""Paused jobs with the buttons that drive them, and the records that jobs have reported."""

from __future__ import annotations

from activedata.dataflow import debugging
from activedata.dataflow.suspects import ACTIONS, PAUSED, SUSPECT
from activedata.web.dashboard.links import url
from activedata.web.dashboard.site import Menu, action, page
from activedata.web.dashboard.visit import Context, Visit

_PLACES = {PAUSED: "Paused", "Crashed": "Crashed", "Quarantined": "Quarantined", "Sent": "Sent out"}


@page(
    "debugger", "debugger.html", Menu("Debugger", "Handlers", 110, lambda p: p.at(SUSPECT.name, PAUSED).items, "paused")
)
def debugger(visit: Visit) -> Context:
    place = visit.choice("place", _PLACES)
    found, onward = visit.on_place(SUSPECT.name, place)
    return {
        "places": _PLACES,
        "place": place,
        "suspects": [(item, debugging.actions(item) if place == PAUSED else ()) for item in found],
        "onward": onward,
    }


@action("debug")
def debug(visit: Visit) -> str:
    item = visit.ad.item(SUSPECT.name, visit.required("id"))
    debugging.act(visit.ad, item, visit.choice("do", dict.fromkeys(ACTIONS)), visit.text("record"))
    return url("debugger")

"""A stream's routing as an item, whose transitions are the steps of a reconfiguration."""

from __future__ import annotations

from datetime import datetime
from typing import Any, NamedTuple

from activedata import Client, Model, Transition
from activedata.net.model import ANY_PLACE, TERMINATED

STEADY, COLLECTING, PLANNING, PREPARING, SWITCHING = "Steady", "Collecting", "Planning", "Preparing", "Switching"

ROUTING = Model(
    "routing",
    places=[STEADY, COLLECTING, PLANNING, PREPARING, SWITCHING],
    deadlines={COLLECTING: "2m", PLANNING: "10m", PREPARING: "2m", SWITCHING: "2m"},
    process=True,
    transitions=[
        Transition("start", ANY_PLACE, STEADY),
        Transition("resume", ANY_PLACE, PREPARING),
        Transition("collect", ANY_PLACE, COLLECTING, changes=True, carries=["epoch", "servers"]),
        Transition("plan", COLLECTING, PLANNING),
        Transition("keep", PLANNING, STEADY),
        Transition("prepare", PLANNING, PREPARING),
        Transition("stall", PREPARING, PREPARING),
        Transition("switch", PREPARING, SWITCHING),
        Transition("jam", SWITCHING, SWITCHING),
        Transition("settle", SWITCHING, STEADY),
        Transition("dismiss", ANY_PLACE, TERMINATED),
    ],
)
"""A new coordinator fires `start`, or `resume` if it finds a plan under way. `collect` is enabled everywhere, so an
item that missed steps in a long outage is right again from the next period on. Each period is a version, so that
retention can drop the old ones.
"""


class Step(NamedTuple):
    """An instruction: report this transition of `ROUTING`, or "annotate". The protocol never waits for that."""

    transition: str
    facts: dict[str, Any]

    def publish(self, ad: Client, id: str, key: str, at: datetime) -> None:
        """Makes the item if need be. With the same `key` it applies once, so it can be retried."""
        if ROUTING.name not in ad.models():
            ad.register(ROUTING)
        item = ad.items([(ROUTING.name, id)])[0]
        if item is None or not item.live:
            ad.create(ROUTING.name, id, exist_ok=True, at=at)
        if self.transition == "annotate":
            ad.annotate(ROUTING.name, id, facts=self.facts, key=key, at=at)
        else:
            ad.publish(f"{ROUTING.name}.{self.transition}", id, facts=self.facts, key=key, at=at)

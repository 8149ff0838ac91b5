"""A profiled run as an item, whose transitions say what holds it up."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from activedata import Client, Model, Transition
from activedata.dataflow.profiling.activities import SECOND
from activedata.net.model import ANY_PLACE, TERMINATED
from activedata.net.text import storable

if TYPE_CHECKING:
    from activedata.dataflow.profiling.profiles import Profile

LIMITED, BALANCED = "Limited", "Balanced"
PROFILE = Model(
    "profile",
    places=[LIMITED, BALANCED],
    transitions=[
        Transition("bottleneck", ANY_PLACE, LIMITED),
        Transition("persist", LIMITED, LIMITED),
        Transition("balance", ANY_PLACE, BALANCED),
        Transition("dismiss", ANY_PLACE, TERMINATED),
    ],
)
"""Each window fires `bottleneck` if it has a new one, `persist` if it has the last window's, or else `balance`."""

THRESHOLD = 0.5
_ROWS, _TEXT = 8, 400


class Publisher:
    """Publishes one run's windows. A bottleneck is a finding with `threshold` of the critical path or more.

    It passes over windows that the store has had, so reading a log again fires no rule twice.
    """

    def __init__(self, ad: Client, run: str, *, threshold: float = THRESHOLD) -> None:
        self._ad, self._id, self._threshold = ad, _text(run), threshold
        if PROFILE.name not in ad.models():
            ad.register(PROFILE)
        self._facts = dict(ad.create(PROFILE.name, self._id, exist_ok=True).facts)

    def publish(self, window: Profile) -> None:
        last = self._facts
        if not window.findings or ("end" in last and window.end / SECOND <= last["end"]):
            return
        first = window.findings[0]
        facts: dict[str, Any] = {
            "start": window.start / SECOND,
            "end": window.end / SECOND,
            "finding": _text(first.text),
            "cause": _text(first.cause),
            "subject": _text(first.subject),
            "share": first.share,
            "stage": first.stage and _text(first.stage),
            "worker": first.worker and _text(first.worker),
            "activities": [[_text(name), *share] for name, share in list(window.by_activity.items())[:_ROWS]],
        }
        if first.share < self._threshold:
            transition, facts["windows"] = "balance", 0
        elif last.get("windows") and all(last.get(name) == facts[name] for name in ("cause", "subject")):
            transition, facts["windows"] = "persist", last["windows"] + 1
        else:
            transition, facts["windows"] = "bottleneck", 1
        self._ad.publish(f"{PROFILE.name}.{transition}", self._id, facts=facts)
        self._facts = facts


def _text(text: str) -> str:
    return storable(text, _TEXT)

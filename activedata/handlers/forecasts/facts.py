"""A metric as the store has it: the facts of a forecast, and the standing that they are read back to."""

from __future__ import annotations

import hashlib
import math
from datetime import datetime
from typing import Any

from activedata import Item
from activedata.handlers.forecasts.judgement import FRESH, moment
from activedata.handlers.forecasts.model import ASIDE, EXPECTED, LEVELS, THRESHOLDS, Forecast


def facts_of(forecast: Forecast, retry_at: float, outlook: bool) -> dict[str, Any]:
    """None removes a fact. The crossings go only with a transition of the `outlook`, and stand until the next."""
    shown = forecast.in_sight()
    near = shown.crossings
    facts = {name: getattr(forecast, name) for name in ("value", "per_hour", "error")} | {"message": shown.message}
    if outlook:
        facts["as_of"] = forecast.at.isoformat() if near else None
        facts["retry_at"] = None if math.isnan(retry_at) else moment(retry_at).isoformat()
        for name in THRESHOLDS:
            facts[f"{name}_at"] = near[name].isoformat() if name in near else None
            facts[f"{name}_in"] = round((near[name] - forecast.at).total_seconds()) if name in near else None
    return facts


def standing_of(item: Item | None) -> tuple[Any, ...]:
    """An entry of a `STANDING` array. The marking decides, since anyone may have published, with any facts or none."""
    if item is None or not item.live:
        return FRESH
    places = item.places
    level = max((n for n, place in enumerate(LEVELS) if place in places), default=0)
    if ASIDE in places:
        return level, _seconds(item, "retry_at", 0.0), *FRESH[2:]
    if EXPECTED not in places:
        return level, *FRESH[1:]
    crossings = tuple(_seconds(item, f"{name}_at", math.nan) for name in THRESHOLDS)
    if all(map(math.isnan, crossings)):
        crossings = (0.0, 0.0)
    return level, math.nan, crossings, _seconds(item, "as_of", 0.0)


def checkpoint_of(id: str) -> str:
    """The name under which a metric's points are kept. An id may be longer than a name."""
    return f"metric/{hashlib.sha256(id.encode()).hexdigest()[:32]}"


def _seconds(item: Item, fact: str, default: float) -> float:
    try:
        return datetime.fromisoformat(item.facts[fact]).timestamp()
    except (KeyError, TypeError, ValueError):
        return default

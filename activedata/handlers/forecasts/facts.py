"""A metric as the store has it: the facts of a forecast, and the standing that they are read back to."""

from __future__ import annotations

import hashlib
import math
from datetime import datetime
from typing import Any

from activedata import Item
from activedata.handlers.forecasts.judgement import FRESH, Visit, moment
from activedata.handlers.forecasts.model import ASIDE, EXPECTED, LEVELS, THRESHOLDS, Forecast


def facts_of(forecast: Forecast, retry_at: float, outlook: bool) -> dict[str, Any]:
    """None removes a fact. Crossing times go only with a transition of the `outlook`, and stand until the next."""
    shown = forecast.in_sight()
    near = shown.crossings
    facts = {name: getattr(forecast, name) for name in ("value", "per_hour", "error")} | {"message": shown.message}
    facts |= _waits({name: (when - forecast.at).total_seconds() for name, when in near.items()})
    if outlook:
        facts["as_of"] = forecast.at.isoformat() if near else None
        facts["retry_at"] = None if math.isnan(retry_at) else moment(retry_at).isoformat()
        for name in THRESHOLDS:
            facts[f"{name}_at"] = near[name].isoformat() if name in near else None
    else:
        facts["level_since"] = forecast.at.isoformat()
    return facts


def facts_of_visit(visit: Visit, forecast: Forecast) -> dict[str, Any]:
    """It is over by the time it is published, so the message says when it was."""
    at = moment(visit.at)
    where = f"past {forecast.threshold(THRESHOLDS[visit.level - 1])}" if visit.level else "back to normal"
    message = f"Was {where} at {at:%Y-%m-%d %H:%M:%S} UTC."
    return {"value": visit.value, "message": message, "level_since": at.isoformat()} | _waits({})


def level_since(item: Item | None) -> float:
    """The points up to this time have had their say on the level."""
    return -math.inf if item is None or not item.live else _seconds(item, "level_since", -math.inf)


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
    per_hour = item.facts.get("per_hour")
    pace = abs(per_hour) / 3_600 if isinstance(per_hour, int | float) else math.nan
    return level, math.nan, crossings, _seconds(item, "as_of", 0.0), pace


def checkpoint_of(id: str) -> str:
    """The name under which a metric's points are kept. An id may be longer than a name."""
    return f"metric/{hashlib.sha256(id.encode()).hexdigest()[:32]}"


def _waits(waits: dict[str, float]) -> dict[str, int | None]:
    return {f"{name}_in": round(waits[name]) if name in waits else None for name in THRESHOLDS}


def _seconds(item: Item, fact: str, default: float) -> float:
    try:
        return datetime.fromisoformat(item.facts[fact]).timestamp()
    except (KeyError, TypeError, ValueError):
        return default

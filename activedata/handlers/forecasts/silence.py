"""Alarms for metrics that have stopped reporting, whose last forecast would otherwise stand unquestioned."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Mapping

from activedata import Client, Event, NotEnabled, limits
from activedata.handlers.forecasts.judgement import moment

_PREFIX = "silent:"


def sound(ad: Client, silent: Mapping[str, float]) -> list[Event]:
    """Raises the alarm of each of these metrics, unless it stands. They map to when they were last heard of."""
    events, standing = [], _standing(ad) if silent else set()
    for id, since in silent.items():
        if _alarm_of(id) not in standing:
            message = f"The metric has had no point since {moment(since):%Y-%m-%d %H:%M:%S} UTC."
            events.append(ad.create("alarm", _alarm_of(id), facts={"message": message, "metric": id}, exist_ok=True))
    return [each for each in events if isinstance(each, Event)]


def clear(ad: Client, ids: list[str]) -> list[Event]:
    """Clears the alarms that stand for these metrics."""
    events, standing = [], _standing(ad) if ids else set()
    for alarm in map(_alarm_of, ids if standing else ()):
        if alarm in standing:
            with contextlib.suppress(NotEnabled):  # someone has just cleared it
                events.append(ad.publish("alarm.clear", alarm))
    return [each for each in events if isinstance(each, Event)]


def _standing(ad: Client) -> set[str]:
    return {each.id for each in ad.find("alarm", prefix=_PREFIX, live=True)}


def _alarm_of(id: str) -> str:
    """An id that would be too long ends in a digest."""
    name = _PREFIX + id
    if len(name) <= limits.ID_LENGTH:
        return name
    return name[: limits.ID_LENGTH - 32] + hashlib.sha256(id.encode()).hexdigest()[:32]

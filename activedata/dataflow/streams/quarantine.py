"""Tuples that failed too often: finding them, and having them sent again or given up."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from activedata import Client, Event, InvalidInput, Item
from activedata.dataflow.streams.models import QUARANTINED, REPAIRED, TUPLE
from activedata.dataflow.suspects import literal
from activedata.errors import quote

WHOLE = 16_000
"""Characters of JSON in the largest tuple that the store keeps whole."""


def quarantined(ad: Client, topology: str | None = None) -> Iterator[Item]:
    where = None if topology is None else f"facts.topology == {topology!r}"
    return iter(ad.find(TUPLE.name, place=QUARANTINED, where=where) if TUPLE.name in ad.models() else ())


def repair(ad: Client, id: str, values: Sequence[Any] | str | None = None) -> Event:
    """Has the spout send the tuple again, as it was or with these values, which may be spelt as in Python.

    Raises `InvalidInput` if they do not fit its stream, or `NotEnabled` if it is not in quarantine.
    """
    item, given = ad.item(TUPLE.name, id), values if values is None or isinstance(values, str) else repr(list(values))
    if QUARANTINED in item.places:
        replacement({**item.facts, "literal": given}, item.facts.get("fields", ()))
    return ad.publish(f"{TUPLE.name}.repair", id, facts={"literal": given})


def discard(ad: Client, id: str) -> Event:
    """Gives the tuple up, so that its input no longer waits for it."""
    return ad.publish(f"{TUPLE.name}.discard", id)


def repaired(ad: Client, topology: str, spout: str) -> Iterator[Item]:
    return ad.find(TUPLE.name, place=REPAIRED, where=f"facts.topology == {topology!r} and facts.spout == {spout!r}")


def whole(values: Sequence[Any]) -> str | None:
    try:
        return text if len(text := json.dumps(list(values))) <= WHOLE else None
    except (TypeError, ValueError):
        return None


def replacement(facts: Mapping[str, Any], fields: Sequence[str]) -> list[Any]:
    """What to send for a repaired tuple. A tuple of the wrong shape would end the engine's worker."""
    if facts.get("literal") is None and not facts.get("values"):
        raise InvalidInput(
            "The store does not have this tuple whole, since it is redacted or too large. Give its values."
        )
    values = json.loads(facts["values"]) if facts.get("literal") is None else literal(facts["literal"])
    values = list(values) if isinstance(values, list | tuple) else [values]
    if len(values) != len(fields):
        raise InvalidInput(f"The tuple needs one value for each of {', '.join(fields)}, and has {len(values)}.")
    try:
        json.dumps(values, allow_nan=False)
    except (TypeError, ValueError):
        raise InvalidInput(f"A tuple holds only what JSON can, and not {quote(values)}.") from None
    return values

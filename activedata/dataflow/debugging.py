"""The debugger's side of a pause. The command and the dashboard do no more than this."""

from __future__ import annotations

from collections.abc import Iterator

from activedata import Client, InvalidInput, Item
from activedata.dataflow.suspects import PAUSED, SUSPECT, literal


def paused(ad: Client, job: str | None = None) -> Iterator[Item]:
    found = ad.find(SUSPECT.name, place=PAUSED) if SUSPECT.name in ad.models() else ()
    return (item for item in found if job in (None, item.facts.get("job")))


def actions(item: Item) -> tuple[str, ...]:
    """What makes sense for it. To resume a crash is to try the same record again."""
    return ("repair", "skip", "resume") if "error" in item.facts else ("next_record", "next_operator", "resume", "skip")


def act(ad: Client, item: Item, action: str, record: str | None = None) -> None:
    """`record` is a repair's, as a Python literal. Raises `InvalidInput`, or `NotEnabled` if the pause is over."""
    if action not in actions(item):
        choices = ", ".join(name.replace("_", "-") for name in actions(item))
        raise InvalidInput(
            f"This record has {'' if 'error' in item.facts else 'not '}crashed, so choose from: {choices}."
        )
    if action == "repair":
        literal(record)
    ad.publish(f"{SUSPECT.name}.{action}", item.id, facts={"literal": record} if action == "repair" else None)

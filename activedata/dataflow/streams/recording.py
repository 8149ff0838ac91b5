"""Committing what a task has to tell. It runs in the outbox, and any call may be repeated after an outage."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from activedata import AlreadyExists, BatchError, Client, InvalidModel, Refused
from activedata.dataflow.findings import Suspect
from activedata.dataflow.streams import models
from activedata.dataflow.streams.marks import Origin
from activedata.dataflow.streams.models import INPUT, SHARE, TASK, TOPOLOGY, TUPLE
from activedata.dataflow.streams.settings import Identity
from activedata.dataflow.suspects import SUSPECT, describe
from activedata.logs import logger
from activedata.net.model import CREATED

_MOVES = {
    "ack": (models.ACKED, {*models.IN_FLIGHT, models.FAILED, models.QUARANTINED, models.REPAIRED}),
    "fail": (models.FAILED, {*models.IN_FLIGHT}),
    "replay": (models.REPLAYED, {models.FAILED}),
    "quarantine": (models.QUARANTINED, {*models.IN_FLIGHT, models.FAILED}),
    "resend": (models.REPAIRED, {models.REPAIRED}),
    "quarantine again": (models.QUARANTINED, {models.REPAIRED}),
}
"""Where each leads, and from where it is news. A spout that restarts goes over tuples whose fate is known."""


class News(NamedTuple):
    """Of one tuple. With no `move` it only gives facts and tags, which any task may."""

    id: str
    move: str | None
    at: datetime
    facts: Mapping[str, Any]
    tags: Collection[str]
    key: str


class Sighting(NamedTuple):
    id: str
    how: str
    suspect: Suspect
    origins: Sequence[str]
    facts: Mapping[str, Any]


def start(ad: Client, who: Identity, move: str, facts: Mapping[str, Any], key: str) -> None:
    """`move` is "start" or "renew". Either brings back a task and a run that were taken for dead."""
    known = ad.models()
    for stock in (*models.MODELS, SUSPECT):
        if not known.get(stock.name, stock).covers(stock):
            raise InvalidModel(f'To record streams, the model "{stock.name}" needs extends = "{stock.name}".')
    if missing := [stock for stock in (*models.MODELS, SUSPECT) if stock.name not in known]:
        ad.register(*missing)
    topology, task = ad.items([(TOPOLOGY.name, who.run), (TASK.name, who.id)])
    with ad.batch() as batch:
        if topology is None or not topology.live:
            batch.create(TOPOLOGY.name, who.run, facts={"topology": who.topology}, exist_ok=True)
        if task is None or not task.live:
            batch.create(TASK.name, who.id, exist_ok=True)
        own = {"topology": who.topology, "component": who.component, "task": who.task, **facts}
        batch.publish(f"{TASK.name}.{move}", who.id, facts=own, part_of=[(TOPOLOGY.name, who.run)], key=key)


def tuples(ad: Client, who: Identity, news: Sequence[News]) -> set[str]:
    """Returns the ids of the tuples that it leaves in quarantine, repaired or not.

    News of one that has been retired is passed over, so that a file which is read again doubles nothing.
    """
    refs = [(TUPLE.name, id) for id in dict.fromkeys(each.id for each in news)]
    items = {ref[1]: item for ref, item in zip(refs, ad.items(refs), strict=True) if item}
    news = [each for each in news if each.id not in items or items[each.id].live]
    facts = {id: dict(item.facts) for id, item in items.items()}
    tags = {id: set(item.tags) for id, item in items.items()}
    told: dict[str, Any] = {}
    for each in news:
        if each.id not in facts:
            origin = Origin.of(each.id)
            own = {"topology": who.topology, "spout": origin.spout, "file": origin.file, "line": origin.line}
            sources = [(INPUT.name, origin.input)] if origin.input else []
            told.setdefault(each.id, {"facts": own, "tags": set(), "at": each.at, "derived_from": sources})
        given = {} if each.move else each.facts
        new_facts = {name: value for name, value in given.items() if facts.get(each.id, {}).get(name) != value}
        if (new_tags := set(each.tags) - tags.get(each.id, set())) or new_facts:
            entry = told.setdefault(each.id, {"facts": {}, "tags": set(), "at": each.at})
            entry["facts"] |= new_facts
            entry["tags"] |= new_tags
    # To create one that was retired a moment ago would begin a version without the facts by which it is found.
    creations = [("create", TUPLE.name, id, {"exist_ok": True, **told[id]}) for id in told if id not in items]
    commit(ad, [*creations, *(("annotate", TUPLE.name, id, told[id]) for id in told if id in items)])
    # Only now, when the service has emitted the new ones, can they move.
    places, moves = {id: set(item.places) for id, item in items.items()}, []
    for each in news:
        if each.move and not _MOVES[each.move][1].isdisjoint(places.get(each.id, {models.EMITTED})):
            places[each.id], name = {_MOVES[each.move][0]}, each.move.partition(" ")[0]
            input = Origin.of(each.id).input if name == "quarantine" else None
            options = {"facts": each.facts, "at": each.at, "key": each.key}
            moves.append(("publish", f"{TUPLE.name}.{name}", each.id, options | {"part_of": _input(input)}))
    return {id for id, own in places.items() if not own.isdisjoint(models.HELD)} - commit(ad, moves)


def suspects(ad: Client, who: Identity, sightings: Sequence[Sighting], redacted: bool) -> None:
    """One whose id is known is a replay's, and is passed over."""
    distinct = {each.id: each for each in reversed(sightings)}
    known = ad.items([(SUSPECT.name, id) for id in distinct])
    for each in reversed([each for each, item in zip(distinct.values(), known, strict=True) if item is None]):
        tags, facts = describe(each.suspect, who.topology, who.run, redacted)
        inputs = dict.fromkeys(ref for origin in each.origins for ref in _input(Origin.of(origin).input))
        sources = [*((TUPLE.name, origin) for origin in each.origins), *inputs]
        try:
            with ad.batch(atomic=True) as batch:
                batch.create(SUSPECT.name, each.id, tags=tags, facts={**facts, **each.facts}, derived_from=sources)
                batch.publish(f"{SUSPECT.name}.{each.how}", each.id)
        except BatchError as error:
            if not isinstance(error.results[0], AlreadyExists):  # else the replay went to a quicker task
                raise


def open_input(ad: Client, who: Identity, id: str, shares: int, facts: Mapping[str, Any]) -> None:
    """It begins with all its shares, so it cannot be finished by the first task alone."""
    if ad.items([(INPUT.name, id)]) != [None]:
        return
    own = {"topology": who.topology, "spout": who.slug, **facts}
    with ad.batch(atomic=True) as batch:  # by their keys, the tasks that race here do it once
        batch.create(INPUT.name, id, facts=own, key=f"{id}/create")
        for share in range(shares):
            batch.create(SHARE.name, f"{id}/{share}", part_of=_input(id), key=f"{id}/{share}")
        batch.publish(f"{INPUT.name}.read", id, key=f"{id}/read")


def settle_share(ad: Client, input: str, share: int, tuples: int) -> None:
    if CREATED in ad.item(SHARE.name, id := f"{input}/{share}").places:
        _inherit(ad, input)
        ad.publish(f"{SHARE.name}.settle", id, facts={"tuples": tuples})


def dispute(ad: Client, input: str, note: str) -> None:
    """Gives it a share that nobody settles, so that it leaves `Processed` and no later reading finishes it."""
    known, share = ad.items([(INPUT.name, input), (SHARE.name, id := f"{input}/disputed")])
    if known and known.live and share is None:
        with ad.batch(atomic=True) as batch:
            batch.annotate(INPUT.name, input, facts={"note": note})
            batch.create(SHARE.name, id, part_of=_input(input), exist_ok=True)


def _inherit(ad: Client, input: str) -> None:
    """Has it wait for what other readings of that path have in quarantine, since a spout resumes past that.

    The edition does not matter: a file that has grown, or only had its mode changed, still holds those lines.
    """
    facts = ad.item(INPUT.name, input).facts
    where = " and ".join(f"facts.{name} == {facts[name]!r}" for name in ("topology", "spout", "file"))
    places = models.QUARANTINED, models.REPAIRED, models.QUARANTINED  # a tuple may move either way meanwhile
    for id in {item.id for place in places for item in ad.find(TUPLE.name, place=place, where=where)}:
        if Origin.of(id).input != input:
            ad.annotate(TUPLE.name, id, part_of=_input(input))


def _input(id: str | None) -> list[tuple[str, str]]:
    return [(INPUT.name, id)] if id else []


def commit(ad: Client, commands: Sequence[tuple[str, str, str, dict[str, Any]]]) -> set[str]:
    """Returns the ids for which a command was refused."""
    try:
        with ad.batch() as batch:
            for verb, what, id, options in commands:
                getattr(batch, verb)(what, id, **options)
    except BatchError as error:
        logger(__name__).warning("a report was refused", error=str(error))
        return {each[2] for each, result in zip(commands, error.results, strict=True) if isinstance(result, Refused)}
    return set()

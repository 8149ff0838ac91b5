"""The JSON form of each value. Scripts depend on these fields: add to them, and never rename or remove one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import attrs

from activedata import DeadLetter, Event, Item, Subscription, Token
from activedata.cli.deadlines import Deadlines

Record = dict[str, Any]
Ref = tuple[str, str] | tuple[str, str, int]


def ref(each: Ref) -> Record:
    return {"model": each[0], "id": each[1], "version": each[2] if len(each) == 3 else None}


def refs(several: Iterable[Ref]) -> list[Record]:
    return [ref(each) for each in several]


def token(each: Token) -> Record:
    return {"replica": each.replica, "place": each.place, "tags": each.tags}


def item(each: Item, deadlines: Deadlines) -> Record:
    return {
        **ref((each.model, each.id, each.version)),
        "live": each.live,
        "superseded": each.superseded,
        "marking": each.marking,
        "tags": each.tags,
        "facts": each.facts,
        "tokens": [{**token(t), "since": t.since, "overdue": deadlines.passed(t)} for t in each.tokens],
        "part_of": refs(each.part_of),
    }


def event(each: Event) -> Record:
    return {
        "seq": each.seq,
        "transition": each.transition,
        **ref((each.model, each.id, each.version)),
        "consumed": [token(t) for t in each.consumed],
        "produced": [token(t) for t in each.produced],
        "tags": each.tags,
        "facts": each.facts,
        "at": each.at,
        "recorded": each.recorded,
        "publisher": each.publisher,
        "cause": each.cause,
        "linked": each.linked and ref(each.linked),
        "derived_from": refs(each.derived_from),
        "part_of": refs(each.part_of),
        "note": each.note or None,
    }


def subscription(each: Subscription) -> Record:
    names = "name", "patterns", "tags", "where", "position", "lag", "unread", "running", "waiting", "dead", "workers"
    return {**{name: getattr(each, name) for name in names}, "lifecycle": each.lifecycle and ref(each.lifecycle)}


def dead_letter(each: DeadLetter) -> Record:
    return {**attrs.asdict(each, recurse=False), "event": event(each.event)}

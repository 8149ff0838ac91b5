"""Values as JSON. Other programs depend on these fields: add to them, and never rename or remove one."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

import attrs

from activedata.client.values import DeadLetter, Event, Item, ItemRef, Subscription, Token
from activedata.errors import ActiveDataError, NotEnabled

Document = dict[str, Any]


def to_json(value: object) -> str:
    """JSON in ASCII, which is safe on any terminal. Times are ISO 8601, and sets are sorted lists."""
    return json.dumps(value, default=_plain)


def ref_document(ref: ItemRef) -> Document:
    return {"model": ref[0], "id": ref[1], "version": ref[2] if len(ref) == 3 else None}


def ref_documents(refs: Iterable[ItemRef]) -> list[Document]:
    return [ref_document(ref) for ref in refs]


def token_document(token: Token) -> Document:
    return {"replica": token.replica, "place": token.place, "tags": token.tags}


def event_document(event: Event) -> Document:
    return {
        "seq": event.seq,
        "transition": event.transition,
        **ref_document((event.model, event.id, event.version)),
        "consumed": [token_document(token) for token in event.consumed],
        "produced": [token_document(token) for token in event.produced],
        "tags": event.tags,
        "facts": event.facts,
        "at": event.at,
        "recorded": event.recorded,
        "publisher": event.publisher,
        "user": event.user,
        "cause": event.cause,
        "linked": event.linked and ref_document(event.linked),
        "derived_from": ref_documents(event.derived_from),
        "produces": ref_documents(event.produces),
        "part_of": ref_documents(event.part_of),
        "note": event.note or None,
        "backfill": event.backfill,
    }


def item_document(item: Item, is_late: Callable[[Token], bool] = lambda token: token.overdue) -> Document:
    return {
        **ref_document(item.ref),
        "live": item.live,
        "superseded": item.superseded,
        "marking": item.marking,
        "tags": item.tags,
        "facts": item.facts,
        "tokens": [{**token_document(each), "since": each.since, "overdue": is_late(each)} for each in item.tokens],
        "part_of": ref_documents(item.part_of),
    }


def subscription_document(each: Subscription) -> Document:
    names = "name", "patterns", "tags", "where", "position", "lag", "unread", "running", "waiting", "dead", "workers"
    lifecycle = each.lifecycle and ref_document(each.lifecycle)
    return {**{name: getattr(each, name) for name in names}, "lifecycle": lifecycle}


def dead_letter_document(letter: DeadLetter) -> Document:
    return {**attrs.asdict(letter, recurse=False), "event": event_document(letter.event)}


def error_document(error: ActiveDataError) -> Document:
    document: Document = {"error": type(error).__name__, "message": str(error)}
    if isinstance(error, NotEnabled):
        document.update(missing=error.missing, marking=error.marking, enabled=error.enabled)
    return document


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="microseconds")
    if isinstance(value, set | frozenset):
        return sorted(value)
    raise TypeError(f"A {type(value).__name__} has no JSON form.")

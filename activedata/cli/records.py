"""The JSON form of each value. Scripts depend on these fields: add to them, and never rename or remove one."""

from __future__ import annotations

from typing import Any

import attrs

from activedata import DeadLetter, Item, Subscription
from activedata.cli.deadlines import Deadlines
from activedata.client.documents import event_document, ref_document, ref_documents, token_document

event, ref, refs, token = event_document, ref_document, ref_documents, token_document

Record = dict[str, Any]
Ref = tuple[str, str] | tuple[str, str, int]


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


def subscription(each: Subscription) -> Record:
    names = "name", "patterns", "tags", "where", "position", "lag", "unread", "running", "waiting", "dead", "workers"
    return {**{name: getattr(each, name) for name in names}, "lifecycle": each.lifecycle and ref(each.lifecycle)}


def dead_letter(each: DeadLetter) -> Record:
    return {**attrs.asdict(each, recurse=False), "event": event(each.event)}

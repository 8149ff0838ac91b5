"""What each subscription has yet to do, and what became of one event."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from activedata.errors import InvalidInput
from activedata.service import subscriptions
from activedata.service.deliveries import decode_lease, weight
from activedata.service.ledger import Ledger
from activedata.service.subscriptions import Subscription
from activedata.store.records import Entry, Record

PAGE = 200
_PAGE_BYTES = 4 * 2**20


class Backlog(Record):
    subscription: Subscription
    unread: int
    leased: int
    held: int
    dead: int
    floor: int
    """Every matching event up to here has been handled, or is a dead letter."""
    workers: int
    """How many live workers hold a lease."""


class Letter(Record):
    subscription: str
    entry: Entry
    attempts: int
    died: int
    error: str
    trace: str


class Verdict(Record):
    entry: Entry
    status: str
    reasons: list[str]


def backlogs(ledger: Ledger, is_alive: Callable[[str], bool]) -> list[Backlog]:
    db = ledger.db
    held = {name: rest for name, *rest in db.rows("SELECT subscription, count(*), min(seq) FROM held GROUP BY 1")}
    dead: dict[str, int] = dict(db.rows("SELECT subscription, count(*) FROM dead_letters GROUP BY 1"))
    leased: defaultdict[str, list[int]] = defaultdict(list)
    workers: defaultdict[str, int] = defaultdict(int)
    for name, worker, body in db.rows("SELECT subscription, worker, body FROM leases"):
        leased[name] += [delivery.seq for delivery in decode_lease(body)]
        workers[name] += is_alive(worker)
    found = []
    for each in subscriptions.every(ledger):
        name, following = each.name, each.position + 1
        waiting, first = held.get(name, (0, following))
        floor = min(following, first, *leased[name]) - 1
        unread = max(ledger.seq - each.position, 0)  # a reader may trail the log
        found.append(Backlog(each, unread, len(leased[name]), waiting, dead.get(name, 0), floor, workers[name]))
    return found


def dead_letters(ledger: Ledger, name: str | None, after: tuple[str, int], limit: int) -> list[Letter]:
    """One page, in order of subscription and seq."""
    sql, values = "SELECT * FROM dead_letters WHERE (subscription, seq) > (?, ?)", [*after]
    if name is not None:
        sql, values = sql + " AND subscription = ?", [*after, subscriptions.get(ledger, name).name]
    letters, room, limit = [], _PAGE_BYTES, max(1, min(limit, PAGE))
    for subscription, seq, *rest in ledger.db.rows(f"{sql} ORDER BY subscription, seq LIMIT ?", *values, limit):
        if room > 0 and (entry := ledger.entry(seq)) is not None:
            letters.append(Letter(subscription, entry, *rest))
            room -= weight(entry)
    return letters


def explain(ledger: Ledger, name: str, seq: int) -> Verdict:
    """Whether the subscription takes the event, and how far it has got with it."""
    subscription, db = subscriptions.get(ledger, name), ledger.db
    entry = ledger.entry(seq)
    if entry is None:
        cause = f"the log ends at {ledger.seq}" if seq > ledger.seq else "retention has dropped it"
        raise InvalidInput(f"There is no event {seq}: {cause}.")
    for (error,) in db.rows("SELECT error FROM dead_letters WHERE subscription = ? AND seq = ?", name, seq):
        return Verdict(entry, "dead", [error])
    for (front,) in db.rows("SELECT front FROM held WHERE subscription = ? AND seq = ?", name, seq):
        return Verdict(entry, "waiting", ["it is to be tried" if front else "an earlier event of its item comes first"])
    for (body,) in db.rows("SELECT body FROM leases WHERE subscription = ?", name):
        if any(delivery.seq == seq for delivery in decode_lease(body)):
            return Verdict(entry, "running", [])
    if reasons := subscriptions.objections(ledger, subscription.filter, entry):
        return Verdict(entry, "unmatched", reasons)
    if seq <= subscription.start:
        return Verdict(entry, "earlier", [f"the subscription began after event {subscription.start}"])
    return Verdict(entry, "handled" if seq <= subscription.position else "unread", [])

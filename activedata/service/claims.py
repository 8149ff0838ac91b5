"""Fenced leases on items. Each grant has a higher fence than any before, so a holder that lost its own is known."""

from __future__ import annotations

from activedata.errors import Claimed, Stale, quote
from activedata.net.times import SECOND, spell
from activedata.service.ledger import Ledger


def grant(ledger: Ledger, now: int, model: str, id: str, holder: str, token: str, ttl: int) -> int:
    """Returns the fence. Raises `Claimed` while another claim on the item runs. Only its holder knows the token."""
    ledger.catalog.net(model)
    ledger.items.get(model, id)
    ledger.db.rows("DELETE FROM claims WHERE expires <= ?", now)
    sql = "SELECT holder, token, fence, expires FROM claims WHERE model = ? AND id = ?"
    for other, other_token, granted, expires in ledger.db.rows(sql, model, id):
        if other_token == token:
            return int(granted)
        left = spell(-((now - expires) // SECOND) * SECOND)
        raise Claimed(f"{model} item {quote(id)} is claimed by {quote(other)} for another {left}.")
    fence = ledger.serial()
    ledger.db.insert("claims", [(model, id, holder, token, fence, now + ttl)])
    return fence


def check(ledger: Ledger, now: int, model: str, id: str, fence: int) -> None:
    sql = "SELECT 1 FROM claims WHERE model = ? AND id = ? AND fence = ? AND expires > ?"
    if not ledger.db.rows(sql, model, id, fence, now):
        raise Stale(
            f"Your claim on {model} item {quote(id)} has run out, and another worker may have acted since. "
            "Release it, or claim the item again."
        )


def renew(ledger: Ledger, now: int, model: str, id: str, token: str, ttl: int) -> None:
    fences = ledger.db.rows("SELECT fence FROM claims WHERE model = ? AND id = ? AND token = ?", model, id, token)
    check(ledger, now, model, id, fences[0][0] if fences else 0)
    ledger.db.rows("UPDATE claims SET expires = ? WHERE model = ? AND id = ?", now + ttl, model, id)


def release(ledger: Ledger, model: str, id: str, token: str) -> None:
    ledger.db.rows("DELETE FROM claims WHERE model = ? AND id = ? AND token = ?", model, id, token)

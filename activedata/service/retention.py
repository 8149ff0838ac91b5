"""Drops the history of life cycles that are over, in short steps between which others may write.

It marks, then sweeps. Marking forgets the versions of each life cycle that ended before the horizon. Sweeping
then passes over the log once, and drops the events of forgotten versions. `head.swept` and `head.horizon` hold
the stretch still to be swept, so a prune that is killed is finished by the next.
"""

from __future__ import annotations

from msgspec.structs import replace

from activedata.net import facts
from activedata.net.dealing import is_terminated
from activedata.net.times import spell
from activedata.service import alarms, backlog
from activedata.service.keys import handler_keys
from activedata.service.ledger import Ledger
from activedata.service.turn import Turn
from activedata.store import census
from activedata.store.records import Entry, Record, Version

_MARK = 2_000
_SWEEP = 8_192


class Pruning(Record):
    """How far a prune has got. Each step returns the next."""

    cutoff: int
    """The last seq that is old enough."""
    horizon: int = 0
    """The last seq that is old enough and that every subscription is done with."""
    marked: int = 0
    """The key up to which versions have been looked at."""
    swept: int = 0
    versions: int = 0
    events: int = 0
    lagging: tuple[str, ...] = ()
    finished: bool = False


def begin(turn: Turn, keep: int) -> Pruning:
    """Finds the horizon, and raises or clears an alarm for each subscription as it holds that back or not."""
    ledger = turn.ledger
    cutoff = ledger.log.last_before(turn.now - keep)
    cutoff = ledger.seq if cutoff is None else cutoff
    lagging = []
    for each in backlog.backlogs(ledger, lambda worker: False):
        name = each.subscription.name
        if each.floor < cutoff:
            lagging.append(name)
            message = (
                f"The subscription {name} has yet to handle events older than {spell(keep)}, and nothing after event "
                f"{each.floor} can be pruned until it has. Run its handler, or unsubscribe it."
            )
            alarms.raise_alarm(turn, f"lag/{name}", message)
        else:
            alarms.clear_alarm(turn, f"lag/{name}")
    return Pruning(cutoff, cutoff, lagging=tuple(lagging))


def step(ledger: Ledger, state: Pruning) -> Pruning:
    return _mark(ledger, state) if state.marked < state.horizon else _sweep(ledger, state)


def _mark(ledger: Ledger, state: Pruning) -> Pruning:
    # Subscriptions and dead letters may have changed since the last step, so each step looks again.
    horizon = min(state.horizon, _floor(ledger))
    ledger.save()
    items = ledger.items
    page = items.table.after(state.marked, _MARK)
    doomed: dict[int, Version] = {}
    stubs: dict[int, Version] = {}
    seen: set[int] = set()
    needed = None
    for version in page:
        if version.superseded and not version.tokens:  # a stub whose successor now remembers its numbers
            doomed[version.key] = version
        if version.key in seen or not _is_over(version, horizon) or version.pruned >= version.last:
            continue
        members = items.lifecycle(version)
        seen.update(member.key for member in members)
        needed = _needed(ledger) if needed is None else needed
        if all(_is_over(member, horizon) and member.key not in needed for member in members):
            is_provenance = any(map(ledger.relations.is_provenance, members))
            for member in members:
                doomed[member.key] = member
                if is_provenance:
                    stubs[member.key] = replace(member, pruned=member.last)
                elif not member.superseded:  # its numbers must never be given out again
                    stubs[member.key] = replace(
                        member, tokens=(), since=(), facts=facts.NONE, cycle=0, pruned=member.last
                    )
    if doomed:
        ledger.rewrite_tables()
        items.table.delete(list(doomed.values()))
        items.table.save(stubs.values(), 0, ledger.due)
        ledger.census.add(census.occupancy(census.shapes(stubs.values(), doomed.values())))
        ledger.relations.drop_links(key for key in doomed if key not in stubs or not stubs[key].tokens)
        start = min(version.key - 1 if version.tokens else horizon for version in doomed.values())
        ledger.db.rows("UPDATE head SET swept = ? WHERE swept > ?", start, start)
    ledger.db.rows("UPDATE head SET horizon = ? WHERE horizon < ?", horizon, horizon)
    marked = page[-1].key if len(page) == _MARK else horizon
    return replace(
        state, horizon=horizon, marked=marked, versions=state.versions + sum(bool(v.tokens) for v in doomed.values())
    )


def _sweep(ledger: Ledger, state: Pruning) -> Pruning:
    [(swept, horizon)] = ledger.db.rows("SELECT swept, horizon FROM head")
    end = min(horizon, swept + _SWEEP, _floor(ledger))
    if end <= swept:
        return replace(state, swept=state.horizon, finished=True)
    dead = {seq for (seq,) in ledger.db.rows("SELECT seq FROM dead_letters WHERE seq BETWEEN ? AND ?", swept, end)}

    def keep(entries: list[Entry]) -> set[int]:
        pruned = {version.key: version.pruned for version in ledger.items.by_key(entry.item.key for entry in entries)}
        return dead | {entry.seq for entry in entries if entry.seq > pruned.get(entry.item.key, entry.seq)}

    ledger.save()  # the tail that other processes replay must have no gaps
    dropped = ledger.log.sift(swept, end, keep)
    ledger.keys.drop(dropped)
    ledger.relations.drop_refusals(dropped)
    ledger.db.rows("UPDATE head SET swept = ?, dropped = dropped + ?", end, len(dropped))
    return replace(state, swept=end, events=state.events + len(dropped))


def _floor(ledger: Ledger) -> int:
    return min((each.floor for each in backlog.backlogs(ledger, lambda worker: False)), default=ledger.seq)


def _is_over(version: Version, horizon: int) -> bool:
    return version.last <= horizon and (version.superseded or is_terminated(version.tokens))


def _needed(ledger: Ledger) -> set[int]:
    """The versions that dead letters are about, and those whose keys would make a redrive apply once."""
    dead = [seq for (seq,) in ledger.db.rows("SELECT DISTINCT seq FROM dead_letters ORDER BY seq")]
    effects = [seq for cause in dead for seq in ledger.keys.saved_between(handler_keys(cause), handler_keys(cause + 1))]
    return {entry.item.key for seq in sorted(dead + effects) if (entry := ledger.entry(seq))}

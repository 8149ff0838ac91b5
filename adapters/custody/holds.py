"""Holds, and asking before a tool deletes or overwrites a file.

A tool's run tags the files that it means to destroy, and then reads them back. A hold or a release tags first too, and
then looks for that tag. So whichever comes second sees the other.
"""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from activedata import AlreadyExists, BatchError, Client, Item, NotEnabled, Stale
from activedata.adapters.files import evidence
from activedata.adapters.files.content import Stamp, regular_status
from activedata.adapters.files.model import CLEARED, DAMAGED, HOLD, READY, RELEASING, RELIED_ON
from activedata.chunks import chunks

Ref = tuple[str, str]
_ACCEPTED = "custody/restored"


class Protection(enum.Enum):
    HELD = "it is held"
    RELIED_ON = "another file was released because this copy exists"


class Denial(NamedTuple):
    """Why a tool must leave a file alone. As text, it says so."""

    protection: Protection
    item: Item

    def __str__(self) -> str:
        why = self.item.facts.get(HOLD) if self.protection is Protection.HELD else None
        return self.protection.value + (f" ({why})" if why else "")


class Stake(NamedTuple):
    """A file that a tool means to delete or, if `replaced`, to overwrite."""

    ref: Ref
    others: tuple[Ref, ...] = ()
    """The other items that may stand for it: in other models, and under the ids that other configurations give it."""
    path: str | None = None
    replaced: bool = False


def hold(ad: Client, items: Iterable[Item], reason: str | None = None) -> list[Item]:
    """Holds files. Returns those for which it may be too late: they have gone, or their deletion has begun."""
    late = []
    for chunk in chunks(items):
        with contextlib.suppress(BatchError), ad.batch() as batch:
            for item in chunk:
                batch.annotate(item.model, item.id, tags=[HOLD], facts=None if reason is None else {HOLD: reason})
        for item, now in zip(chunk, ad.items([item.ref[:2] for item in chunk]), strict=True):
            if now is None or not now.live or RELEASING in now.places or any(t.startswith(CLEARED) for t in now.tags):
                late.append(item)
            elif HOLD not in now.tags and batch.refused:
                raise next(iter(batch.refused.values()))
    return late


def unhold(ad: Client, items: Iterable[Item], relied_on: bool = False) -> int:
    """Lifts holds or, with `relied_on`, the marks of copies that a release counted on. Returns how many."""
    mark, count = RELIED_ON if relied_on else HOLD, 0
    for chunk in chunks(item for item in items if mark in item.tags):
        with ad.batch() as batch:
            for item in (item for item in chunk if item.live):
                batch.annotate(item.model, item.id, remove_tags=[mark], facts={mark: None})
        with ad.batch(atomic=True, backfill=True) as batch:
            for item in (item for item in chunk if not item.live):  # an ended version cannot change, so one follows it
                marks, facts = evidence.legacy(item)
                marks.remove(mark)
                facts |= {mark: None, "seen": item.facts.get("stat") or item.facts.get("seen")}
                batch.create(item.model, item.id, tags=marks, facts=facts, if_version=item.version)
                batch.publish(f"{item.model}.rename", item.id)  # not `remove`, which handlers have heard already
        count += len(chunk)
    return count


def protection(item: Item | None, replaced: bool = False, path: str | None = None) -> Denial | None:
    """Why a tool must not delete the file with this item's name or, if `replaced`, overwrite it.

    The marks outlast the item, since its file may have come back. A copy that is known to have lost the content
    that was relied on may be replaced, which is how it is repaired. That is no longer known once the file at `path`
    has changed: someone may have repaired it by hand.
    """
    if item is not None and HOLD in item.tags:
        return Denial(Protection.HELD, item)
    if item is None or RELIED_ON not in item.tags:
        return None
    spoilt = (
        item.live and item.places[0] in (READY, DAMAGED) and item.facts.get("checksum") != item.facts.get(RELIED_ON)
    )
    if replaced and spoilt and path and (stamp := _stamp(path)):
        spoilt = stamp == evidence.stamp_of(item.facts)
    return None if replaced and spoilt else Denial(Protection.RELIED_ON, item)


def surrender(ad: Client, run: str, stakes: Sequence[Stake]) -> dict[Ref, Denial]:
    """Asks whether a tool may destroy these files, and returns why not for each `ref` that it may not.

    No release counts on any of them until `keep` is called for that `run`, with their refs and their others.
    """
    denied: dict[Ref, Denial] = {}
    for chunk in chunks(stakes):
        refs = list({ref: None for stake in chunk for ref in (stake.ref, *stake.others)})
        while not _mark(ad, run, chunk, dict(zip(refs, ad.items(refs), strict=True))):
            pass  # someone else has just created or ended one of the items
        items = dict(zip(refs, ad.items(refs), strict=True))
        for stake in chunk:
            denials = (protection(items[ref], stake.replaced, stake.path) for ref in (stake.ref, *stake.others))
            if denial := next(filter(None, denials), None):
                denied[stake.ref] = denial
    return denied


def keep(ad: Client, run: str, refs: Iterable[Ref]) -> None:
    """Says that a run is over. Call it once its outcomes are recorded."""
    for chunk in chunks(refs):
        with contextlib.suppress(BatchError), ad.batch() as batch:
            for item in ad.items(chunk):
                if item and item.live and CLEARED + run in item.tags:
                    batch.annotate(item.model, item.id, remove_tags=[CLEARED + run])


def is_unsure(ad: Client) -> bool:
    """Whether the store has been restored, so that it may have forgotten marks, and nobody has accepted that yet."""
    restored = ad.status().restored
    return bool(restored) and ad.checkpoint(_ACCEPTED) != restored


def accept_restore(ad: Client) -> None:
    with ad.batch() as batch:
        batch.checkpoint(_ACCEPTED, ad.status().restored)


def _mark(ad: Client, run: str, stakes: Sequence[Stake], items: dict[Ref, Item | None]) -> bool:
    """A file that the store does not know is made known, or it could be verified and relied on meanwhile."""
    tags = [CLEARED + run]
    with contextlib.suppress(BatchError), ad.batch() as batch:
        for stake in stakes:
            for item in (items[ref] for ref in (stake.ref, *stake.others)):
                is_free = not protection(item, stake.replaced, stake.path)
                if item and item.live and is_free and tags[0] not in item.tags:
                    batch.annotate(item.model, item.id, tags=tags)
            own = items[stake.ref]
            if not (own and own.live) and stake.path and (stamp := _stamp(stake.path)):
                marks, facts = evidence.legacy(own)
                facts |= evidence.noticed(stake.path, stamp)
                at, version = evidence.changed_at(stamp), own.version if own else 0
                batch.create(*stake.ref, tags=marks or tags, facts=facts, at=at, if_version=version)
    for refusal in batch.refused.values():
        if not isinstance(refusal, AlreadyExists | NotEnabled | Stale):
            raise refusal
    return not batch.refused


def _stamp(path: str) -> Stamp | None:
    return Stamp.of(status) if (status := regular_status(path)) else None

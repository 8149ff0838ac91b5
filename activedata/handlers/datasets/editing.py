"""Making, changing and closing a set by hand."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Sequence

from activedata import AlreadyExists, Client, Item, Refused, UnknownItem
from activedata.adapters.custody import selection
from activedata.adapters.files import Folder, Locations, escape_path
from activedata.adapters.files.disk import Disk
from activedata.chunks import chunks
from activedata.errors import quote
from activedata.handlers.datasets.closing import Closing
from activedata.handlers.datasets.gathering import Gatherings
from activedata.handlers.datasets.model import BY_HAND, CLOSED, KEPT_OPEN, REASON, RULE, by_hand
from activedata.handlers.datasets.sets import roll


def files_at(ad: Client, locations: Locations, folders: list[Folder], names: Sequence[str]) -> list[Item]:
    """The live files at or below these paths. Raises `UnknownItem` if that would leave out one that is on the disk."""
    found = list(selection.files(ad, locations, names))
    ids = {file.id for file in found}
    for name in names:
        if (path := locations.path(locations.resolve(name).id)) is None or not path.exists():
            continue
        around = [each for each in folders if os.path.join(path, "").startswith(each.top)]
        nearest = max(around, key=lambda each: len(each.top), default=Folder(path))
        listing = Disk(nearest, ad.url, ad.owns).walk({}, str(path)) if path.is_dir() else None
        for problem, why in listing.unreadable.items() if listing else ():
            raise UnknownItem(f"{escape_path(problem)} cannot be looked at ({why}), so files could be left out.")
        there = listing.files if listing else [str(path)]
        if unseen := sorted(file for file in there if locations.resolve_real(file).id not in ids):
            more = f" and {len(unseen) - 1:,} more" if len(unseen) > 1 else ""
            raise UnknownItem(
                f"The store does not know {escape_path(unseen[0])}{more}. Run `activedata watch --once` there first."
            )
    return found


def members_at(ad: Client, dataset: Item, locations: Locations, names: Sequence[str]) -> list[Item]:
    """The members at or below these paths, gone or changed ones too. Raises `UnknownItem` for a path that has none."""
    tops: dict[str, str] = {}
    for name in names:
        path = locations.path(id := locations.resolve(name).id)
        nested = [inner.id for inner in locations.within(str(path)).values()] if path else []
        tops |= dict.fromkeys([id, *nested], name)
    found, used = [], set()
    for member in roll(ad, dataset):
        id, named = member.id, set()
        while id:
            named |= {tops[id]} if id in tops else set()
            id = id.rpartition("/")[0]
        if named:
            found.append(member)
            used |= named
    for name in [name for name in tops.values() if name not in used]:
        raise UnknownItem(f"The data set {quote(dataset.id)} has no member at or below {quote(name)}.")
    return found


def begin(ad: Client, model: str, name: str) -> Item:
    """The live set with that name, which is created if there is none."""
    with contextlib.suppress(AlreadyExists):
        ad.create(model, name)
    return ad.item(model, name)


def add(ad: Client, dataset: Item, files: Iterable[Item]) -> int:
    """Returns how many were no members before. Raises `Refused` if the set is closed, and `BatchError`."""
    new = (file for file in files if dataset.ref not in file.part_of)
    count = 0
    for chunk in chunks(new):
        if CLOSED in ad.item(dataset.model, dataset.id).places:
            raise Refused(f"The data set {quote(dataset.id)} is closed. Run `activedata dataset reopen` on it first.")
        with ad.batch() as batch:
            for file in chunk:
                facts = _choice(dataset, file, True)
                batch.annotate(file.model, file.id, part_of=[dataset.ref], facts=facts, if_version=file.version)
        count += len(chunk)
    _announce(ad, dataset, count)
    return count


def remove(ad: Client, dataset: Item, files: Iterable[Item]) -> int:
    """Takes out these members, which need not be live, and returns how many. Raises `BatchError`."""
    count = 0
    for chunk in chunks(files):
        with ad.batch() as batch:
            for file in chunk:
                facts = _choice(dataset, file, False)
                batch.annotate(file.model, file.id, remove_part_of=[dataset.ref], facts=facts, if_version=file.version)
        count += len(chunk)
    _announce(ad, dataset, count)
    return count


def close(ad: Client, dataset: Item, gatherings: Gatherings, force: bool = False) -> None:
    """Raises `Refused` if the set is empty or, unless `force`, if a table gives it a file that has not joined."""
    name = quote(dataset.id)
    if not ad.members(dataset.model, dataset.id).total:
        raise Refused(f"The data set {name} has no members, so it could never be archived.")
    if not force and RULE in dataset.facts and dataset.facts[RULE] not in gatherings.tables:
        raise Refused(
            f"{name} is gathered by [datasets.{dataset.facts[RULE]}], which this configuration lacks, so there is no "
            "telling whether all its files have joined. Pass --force to close it anyway."
        )
    if not force and (outsider := Closing(ad, gatherings).outsider(dataset)):
        raise Refused(
            f"{name} is not complete: {outsider}. "
            "Let `activedata watch` and `activedata run` catch up, or pass --force."
        )
    facts = {REASON: "it was closed by hand", KEPT_OPEN: None}
    ad.publish(f"{dataset.model}.close", dataset.id, facts=facts, if_version=dataset.version)


def reopen(ad: Client, dataset: Item) -> None:
    """The set then stays open until it is closed by hand, whatever its table says."""
    facts = {REASON: "it was reopened by hand", KEPT_OPEN: True}
    ad.publish(f"{dataset.model}.reopen", dataset.id, facts=facts, if_version=dataset.version)


def _choice(dataset: Item, file: Item, member: bool) -> dict[str, object] | None:
    return {BY_HAND: by_hand(file) | {dataset.id: member}} if file.live and RULE in dataset.facts else None


def _announce(ad: Client, dataset: Item, count: int) -> None:
    """Makes the table's handler look again, since the change may have made the set complete."""
    if count and RULE in dataset.facts:
        ad.annotate(dataset.model, dataset.id, facts={RULE: dataset.facts[RULE]}, if_version=dataset.version)

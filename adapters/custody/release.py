"""Deleting files where the service grants it.

The service is asked twice. Its first grant takes the file off the place where it counts. The file is then set aside
under another name, and its copies are looked at again: one that has vanished with it was the same file. Only after
the second grant is it unlinked, and until then every failure puts it back.
"""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta

import attrs

from activedata import Batch, BatchError, Client, InvalidModel, Item, NotEnabled, Refused, Stale
from activedata.adapters.custody import deletions, holds
from activedata.adapters.custody.audit import Throttle
from activedata.adapters.custody.selection import file_models
from activedata.adapters.custody.storage import State, Storage
from activedata.adapters.files import content, evidence
from activedata.adapters.files.content import Stamp
from activedata.adapters.files.disk import open_for_writing, reason
from activedata.adapters.files.locations import Locations, escape_path
from activedata.adapters.files.model import DELETION, HIDDEN, HOLD, READY, RELEASING, RELIED_ON, aside
from activedata.adapters.stock import provide
from activedata.chunks import chunks
from activedata.net.copies import Witness, census, shortfall

_PER_COMMIT = 200
_NAMED = 20


@attrs.frozen
class Verdict:
    """What became of one file or, in a dry run, what would."""

    item: Item
    released: bool
    reason: str = ""
    """Why it is kept."""
    copies: tuple[str, ...] = ()
    """The ids of the verified copies that remain."""


@attrs.define
class _Case:
    item: Item
    path: str = ""
    stamp: Stamp | None = None
    copies: list[Item] = attrs.Factory(list)
    withdrawn: list[str] = attrs.Factory(list)
    objection: str = ""


class Releaser:
    """It deletes only regular files on this machine, and never a folder."""

    def __init__(self, ad: Client, locations: Locations | None = None) -> None:
        self._ad = ad
        self._locations = locations or Locations.from_config()
        self._storage = Storage(self._locations, ad.owns)
        provide(ad, [DELETION], self._locations)
        self._models = file_models(ad)

    def release(self, items: Iterable[Item], *, delete: bool = False) -> Iterator[Verdict]:
        """Yields a verdict for each file. Without `delete` it is a dry run, which touches no file.

        Either way, a file or copy that is found to be gone or changed is recorded as in doubt.
        """
        spared = set[tuple[str, str, int]]()
        for chunk in chunks(items, _PER_COMMIT):
            fresh = self._ad.items([item.ref[:2] for item in chunk])
            cases = [_Case(item) for item in fresh if item and item.live]
            self._look_at_sources(cases)
            self._look_at_copies(_open(cases))
            self._rehearse(_open(cases), spared)
            self._count(_open(cases))
            if delete:
                self._read_sources(_open(cases))
                self._delete(_open(cases))
            else:
                spared.update(case.item.ref for case in _open(cases))
            for case in cases:
                copies = () if case.objection else tuple(copy.id for copy in case.copies)
                yield Verdict(case.item, not case.objection, case.objection, copies)

    def _look_at_sources(self, cases: list[_Case]) -> None:
        with self._observations() as batch:
            for case, glance in zip(cases, self._storage.glance(case.item for case in cases), strict=True):
                item, location = case.item, self._locations.location(case.item.id)
                if item.model not in self._models:
                    raise InvalidModel(f'Model {item.model} does not extend "file", so it has no files to release.')
                if HOLD in item.tags:
                    case.objection = str(holds.protection(item))
                elif glance.path is None:
                    case.objection = "it is not on this machine"
                elif location and location.offline:
                    case.objection = "its location is offline, so it cannot be read first"
                elif glance.state is not State.SAME and item.attested:
                    changed = glance.state is State.OTHER and not glance.why
                    case.objection = "it has changed since its checksum" if changed else f"it {glance.words}"
                    evidence.doubt(batch, self._models[item.model], item, None if changed else {HIDDEN: True})
                elif READY not in item.places:
                    case.objection = f"it is on {item.places[0]}, and only a file on {READY} is released"
                elif self._ad.owns(glance.path):
                    case.objection = "it is one of the store's own files"
                case.path, case.stamp = glance.path or "", glance.stamp

    def _look_at_copies(self, cases: list[_Case], durably: bool = False) -> None:
        """Withdraws the copies that this machine can see to be gone or changed. The service judges the rest."""
        pairs = [(case, copy) for case in cases for copy in self._copies(case.item)]
        for case in cases:
            case.copies = []
        with self._observations() as batch:
            for (case, copy), glance in zip(
                pairs, self._storage.glance((copy for _, copy in pairs), durably), strict=True
            ):
                location = self._locations.location(copy.id)
                trouble = None if glance.state in (State.SAME, State.FAR) else glance.words
                if durably and glance.path and not trouble and not (location and location.offline):
                    trouble = _make_durable(glance.path)
                if trouble:
                    evidence.doubt(batch, self._models[copy.model], copy, {HIDDEN: True} if glance.lacking else None)
                    case.withdrawn.append(f"{copy.id} {trouble}")
                    if durably and glance.state is State.ABSENT:
                        case.objection = f"{copy.id} vanished when it was set aside, and may be the same file"
                    continue
                if location is None or location.model != copy.model:
                    if "domain" in copy.facts:
                        case.withdrawn.append(f"{copy.id} is in no location of this configuration with its model")
                    continue
                if location.domain != copy.facts.get("domain"):
                    batch.annotate(copy.model, copy.id, facts={"domain": location.domain}, if_version=copy.version)
                sizes = {each.facts.get("size", case.item.facts["size"]) for each in (copy, case.item)}
                if len(sizes) > 1:
                    case.withdrawn.append(f"{copy.id} has another size")
                elif location.domain is not None and copy.facts.get("stat") != case.item.facts.get("stat"):
                    case.copies.append(attrs.evolve(copy, facts=copy.facts | {"domain": location.domain}))

    def _count(self, cases: list[_Case]) -> None:
        """The service may count a copy that has not been looked at here, so there must be enough without those."""
        status = self._ad.status()

        def witness(item: Item) -> Witness:
            age = (status.now - item.attested) // timedelta(microseconds=1) if item.attested else None
            return Witness(item.id, item.places, item.tags, item.facts, age, item.attested_in <= status.restored)

        for case in cases:
            model = self._models[case.item.model]
            if model.copies is None:
                continue
            found = census(model.copies, model.identity, witness(case.item), map(witness, case.copies), fresh=True)
            if not found.enough:
                case.objection = "; ".join([shortfall(model.copies, found), *case.withdrawn])

    def _copies(self, item: Item) -> list[Item]:
        linked = self._ad.lifecycle(item.model, item.id, version=item.version).items
        ready = (each for each in linked if each.model in self._models and READY in each.places)
        return [each for each in ready if each.ref != item.ref and each.facts.get("checksum") == item.facts["checksum"]]

    def _rehearse(self, cases: list[_Case], spared: set[tuple[str, str, int]]) -> None:
        """`spared` holds the files that a dry run has passed, which would be gone by now."""
        with self._ad.batch(rehearse=True) as batch:
            for model, id, _ in sorted({copy.ref for case in cases for copy in case.copies} & spared):
                batch.publish(f"{model}.release", id)
            entries = [batch.publish(f"{c.item.model}.release", c.item.id, if_version=c.item.version) for c in cases]
        refused = batch.refused
        going = spared | {case.item.ref for case, entry in zip(cases, entries, strict=True) if entry not in refused}
        for case, entry in zip(cases, entries, strict=True):
            case.copies = [copy for copy in case.copies if copy.ref not in going]
            if entry in refused:
                case.objection = self._explain(case, refused[entry])

    def _read_sources(self, cases: list[_Case]) -> None:
        """A stamp can stay the same through a write, and a deletion cannot be undone."""
        with self._observations() as batch:
            for case in cases:
                item = case.item
                try:
                    found = content.read(case.path, case.stamp, pace=Throttle(math.inf)) if case.stamp else None
                except OSError as error:
                    case.objection = f"it cannot be read: {reason(error)}"
                    continue
                if found is None or case.stamp is None:
                    case.objection = "it has changed since its checksum"
                    evidence.doubt(batch, self._models[item.model], item)
                elif found.checksum != item.facts["checksum"]:
                    case.objection = "it was read with another checksum. Audit it"

    def _delete(self, cases: list[_Case]) -> None:
        self._ask(cases, self._first_question)
        granted, unlinked, stranded = _open(cases), set[str](), set[str]()
        hidden: list[_Case] = []
        try:
            for case in granted:
                self._set_aside(case, hidden)
            writing = open_for_writing("/") if hidden else set()
            for case in _open(hidden):
                case.objection = "a process has it open for writing" if aside(case.path) in writing else ""
            self._look_at_copies(_open(hidden), durably=True)
            self._count(_open(hidden))
            self._ask(_open(hidden), self._last_question)
            for case in _open(hidden):
                self._unlink(case, unlinked)
        finally:
            for case in hidden:
                try:
                    if case.path not in unlinked and os.path.lexists(aside(case.path)):
                        deletions.put_back(case.path)
                except OSError as error:
                    stranded.add(case.path)
                    where = escape_path(aside(case.path))
                    case.objection += f"; it could not be put back, and is at {where}: {reason(error)}"
            self._settle([case for case in granted if case.path not in stranded], unlinked)

    def _settle(self, cases: list[_Case], unlinked: set[str]) -> None:
        for folder in {os.path.dirname(case.path) for case in cases}:
            with contextlib.suppress(OSError):
                content.sync(folder)
        now = self._ad.items([case.item.ref for case in cases])
        with self._observations() as batch:
            for case, item in zip(cases, now, strict=True):
                if case.path in unlinked:
                    deletions.finish(batch, item or case.item)
                else:
                    deletions.abandon(batch, item or case.item, case.objection or "the release was interrupted")

    def _first_question(self, batch: Batch, cases: list[_Case]) -> None:
        for case in cases:
            batch.publish(f"{case.item.model}.release", case.item.id, if_version=case.item.version)
            deletions.begin(batch, case.item, self._models[case.item.model])

    def _last_question(self, batch: Batch, cases: list[_Case]) -> None:
        """The copies are marked in the same commit, so that no tool is cleared to delete one afterwards."""
        for case in cases:
            item = case.item
            batch.publish(f"{item.model}.delete", item.id, if_version=item.version)
            copies = [copy.id for copy in case.copies[:_NAMED]]
            batch.annotate(DELETION.name, deletions.record_id(item), facts={"copies": copies})
        for copy in {copy.ref: copy for case in cases for copy in case.copies}.values():
            facts = {RELIED_ON: copy.facts["checksum"]}
            batch.annotate(copy.model, copy.id, tags=[RELIED_ON], facts=facts, if_version=copy.version)

    def _ask(self, cases: list[_Case], question: Callable[[Batch, list[_Case]], None]) -> None:
        """Asks for all at once and, if any is refused, for each half in turn."""
        try:
            with self._ad.batch(atomic=True) as batch:
                question(batch, cases)
        except BatchError:
            if len(cases) == 1:
                errors = sorted(batch.refused.values(), key=lambda error: type(error) is Refused)  # the culprit first
                cases[0].objection = self._explain(cases[0], errors[0])
            else:
                self._ask(cases[: len(cases) // 2], question)
                self._ask(cases[len(cases) // 2 :], question)

    def _explain(self, case: _Case, refusal: Refused) -> str:
        [now] = self._ad.items([case.item.ref[:2]])
        if now is None or not now.live or (RELEASING in now.places and not os.path.lexists(aside(case.path))):
            return "someone else is deleting it, or has"
        if HOLD in now.tags:
            return str(holds.protection(now))
        words = "; ".join(refusal.missing) if isinstance(refusal, NotEnabled) else str(refusal)
        return "; ".join([words, *case.withdrawn])

    def _set_aside(self, case: _Case, hidden: list[_Case]) -> None:
        try:
            if os.path.lexists(aside(case.path)):
                case.objection = f"an earlier file of its name is still at {escape_path(aside(case.path))}"
            elif Stamp.of(os.lstat(case.path)) != case.stamp:
                case.objection = "it has changed since its checksum"
            else:
                hidden.append(case)
                os.rename(case.path, aside(case.path))
        except OSError as error:
            case.objection = f"it cannot be deleted: {reason(error)}"

    def _unlink(self, case: _Case, unlinked: set[str]) -> None:
        try:
            if case.stamp is None or Stamp.of(os.lstat(aside(case.path)))[:3] != case.stamp[:3]:
                case.objection = "it has changed since its checksum"
                return
            try:
                os.unlink(aside(case.path))
            finally:  # even if Ctrl-C comes just now, the record must say what is so
                if not os.path.lexists(aside(case.path)) and not _is_at(case):
                    unlinked.add(case.path)
        except OSError as error:
            case.objection = f"it cannot be deleted: {reason(error)}"

    @contextlib.contextmanager
    def _observations(self) -> Iterator[Batch]:
        """A refusal of one means that someone else has seen the same, or something newer."""
        with contextlib.suppress(BatchError), self._ad.batch() as batch:
            yield batch
        for refusal in batch.refused.values():
            if not isinstance(refusal, NotEnabled | Stale):
                raise refusal


def _open(cases: list[_Case]) -> list[_Case]:
    return [case for case in cases if not case.objection]


def _is_at(case: _Case) -> bool:
    with contextlib.suppress(OSError):
        return case.stamp is not None and Stamp.of(os.lstat(case.path))[:3] == case.stamp[:3]
    return False


def _make_durable(path: str) -> str | None:
    """A copy that was made a moment ago may be only in memory."""
    try:
        content.sync(path)
        content.sync(os.path.dirname(path))
    except OSError as error:
        return f"cannot be made durable: {reason(error)}"
    return None

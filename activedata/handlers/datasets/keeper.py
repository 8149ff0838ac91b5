"""Keeping data sets true to a `[datasets.NAME]` table.

An event only says which items are worth a look. What to do is decided from their present state, so it does not matter
how late or how often an event comes, and one call can deal with thousands that are still to be delivered.
"""

from __future__ import annotations

import contextlib
import contextvars
import hashlib
import itertools
import time
from collections.abc import Iterable

from activedata import AlreadyExists, Batch, BatchError, Client, Config, Event, Item, NotEnabled, Stale
from activedata.adapters.files.model import FILE, RELEASING
from activedata.adapters.stock import provide
from activedata.chunks import chunks
from activedata.errors import quote
from activedata.handlers.datasets.closing import Closing
from activedata.handlers.datasets.gathering import Gathering, Gatherings
from activedata.handlers.datasets.model import ARCHIVED, CLOSED, DATASET, REASON, RULE, by_hand
from activedata.net.model import ALARM, CREATED
from activedata.net.text import storable

Ref = tuple[str, str]

_READ_AHEAD = 10_000
_RETRIES = 8
_OVERTAKEN = (AlreadyExists, NotEnabled, Stale)
"""Refusals which mean that someone else was first. Whatever they did is an event, and leads to another look."""
_SUBSCRIPTION = "datasets.{}"


def subscriptions(config: Config) -> list[str]:
    """The names that `attach` will return. Raises `InvalidInput`."""
    return [_SUBSCRIPTION.format(name) for name in Gatherings.from_config(config).tables]


def attach(ad: Client, config: Config) -> list[str]:
    """Binds a handler for each `[datasets.NAME]`, and returns the names of their subscriptions.

    It registers the configuration's models and `dataset`. If a table is new or has changed, the files that exist
    already join their sets before this returns. Raises `InvalidInput` or `InvalidModel`.
    """
    gatherings = Gatherings.from_config(config)
    patterns = [
        pattern for table in gatherings.tables.values() for pattern in (*table.patterns, table.marker) if pattern
    ]
    plain = any(model == FILE.name for pattern in patterns for model, _, _ in pattern.regions)
    with config.blame():
        models = provide(ad, [DATASET, *[FILE] * plain], gatherings.locations, config)
    # A rename can take a file out of any of these models and into another.
    files = {model for pattern in patterns for model, _, _ in pattern.regions}
    files |= {location.model for location in gatherings.locations.locations} | (models.keys() & {FILE.name})
    keepers = [Keeper(ad, gatherings, table, files) for table in gatherings.tables.values()]
    for keeper in keepers:
        keeper.begin(config.tables["datasets"][keeper.table.name])
    return [keeper.subscription for keeper in keepers]


class Keeper:
    def __init__(self, ad: Client, gatherings: Gatherings, table: Gathering, files: Iterable[str]) -> None:
        self.table = table
        self.subscription = _SUBSCRIPTION.format(table.name)
        self._ad = ad
        self._peers = gatherings.of_model(table.model)
        self._closing = Closing(ad, gatherings)
        self._events = [*(f"{model}.*" for model in sorted({*files, table.model})), f"{table.model}.annotate"]
        self._done = range(0)
        """The seqs of the events that need no further look."""

    def begin(self, settings: object) -> None:
        """Subscribes and then catches up, so that no file falls between the two."""
        ad, regions = self._ad, sorted({region[:2] for pattern in self.table.patterns for region in pattern.regions})
        digest = hashlib.sha256(ascii((settings, regions, self._events)).encode()).hexdigest()
        if all(each.name != self.subscription for each in ad.subscriptions()):
            self._note(None)
        ad.on(self._events, name=self.subscription, replace=True, retries=_RETRIES)(self._handle)
        if ad.checkpoint(self.subscription) != digest:
            restated: set[str] = set()
            for model, prefix in regions:
                existing = (item for item in ad.find(model, prefix=prefix) if item.live or _was_put_away(item))
                for chunk in chunks(existing):
                    self._gather(chunk, restated)
            self._note(digest)
        still_open = ad.find(self.table.model, place=CREATED)
        self._close([each.id for each in still_open if each.facts.get(RULE) == self.table.name])

    def _note(self, digest: str | None) -> None:
        with self._ad.batch() as batch:
            batch.checkpoint(self.subscription, digest)

    def _handle(self, event: Event) -> None:
        if event.seq not in self._done:
            # Outside the handler's context, where a second run's commands would be taken for repeats of the first's.
            contextvars.Context().run(self._catch_up, event)

    def _catch_up(self, first: Event) -> None:
        table, last = self.table, first.seq
        files: dict[Ref, None] = {}
        names: set[str | None] = set()
        ahead = itertools.islice(self._ad.follow(self._events, since=first.seq, timeout=0), _READ_AHEAD)
        for event in itertools.chain([first], ahead):
            ref, last = (event.model, event.id), event.seq
            if event.model == table.model:
                names.add(event.id)
            elif ref not in files:
                names |= {name := table.set_of(*ref), table.marks(*ref)}
                if name is not None or "renamed_from" in event.facts:
                    files[ref] = None
        for refs in chunks(files):
            names |= self._gather([item for item in self._ad.items(refs) if item and item.tokens])
        self._close(sorted(filter(None, names)))
        self._done = range(first.seq, last + 1)

    def _gather(self, files: list[Item], restated: set[str] | None = None) -> set[str]:
        """Puts the files where their paths say, in one commit, and returns the sets that it looked at.

        With `restated`, each set that is not in it is also given the table's facts anew.
        """
        table, model = self.table, self.table.model
        placed = [(file, fields := table.fields_of(file.model, file.id), table.named(fields)) for file in files]
        names = {name for _, _, name in placed if name} | {
            id for file in files for m, id, _ in file.part_of if m == model
        }
        sets = dict(zip(names, self._ad.items([(model, name) for name in names]), strict=True))
        with contextlib.suppress(BatchError), self._ad.batch() as batch:
            plan = _Plan(batch, model, sets)
            for file, fields, name in placed:
                for former in self._left(file, name, sets):
                    plan.leave(file, former)
                if name is None or fields is None or not _belongs(file, name, model, sets[name]):
                    continue
                known, facts = sets[name], table.facts_for(fields)
                if (
                    known
                    and known.live
                    and (RULE not in known.facts or (restated is not None and name not in restated))
                ):
                    plan.restate(known, facts)
                    if restated is not None:
                        restated.add(name)
                plan.join(file, name, facts)
        for refusal in batch.refused.values():
            if not isinstance(refusal, _OVERTAKEN):
                raise refusal
        return names

    def _left(self, file: Item, name: str | None, sets: dict[str, Item | None]) -> list[Item]:
        """The table's sets that the file should no longer be part of."""
        mine = [each for each in (sets[id] for m, id, _ in file.part_of if m == self.table.model) if each and each.live]
        if file.live:
            if "renamed_from" not in file.facts:
                return []
            right = {peer.set_of(file.model, file.id) for peer in self._peers}
            mine = [each for each in mine if each.id not in right and not by_hand(file).get(each.id)]
            return [each for each in mine if each.facts.get(RULE) == self.table.name]
        own = sets[name] if name else None
        if "renamed_to" in file.facts:  # if it had changed and not joined again, the set still waits for this name
            return [own] if own and own.live and file.version > 1 else []
        return [each for each in mine if each is own] if _never_was(file) else []

    def _close(self, names: list[str]) -> None:
        for chunk in chunks(names):
            for dataset in self._ad.items([(self.table.model, name) for name in chunk]):
                if dataset and CREATED in dataset.places and not self._closing.obstacle(dataset, time.sleep):
                    with contextlib.suppress(*_OVERTAKEN):
                        facts = {REASON: "it is complete"}
                        self._ad.publish(f"{dataset.model}.close", dataset.id, facts=facts, if_version=dataset.version)


class _Plan:
    """One batch of changes. A set is created or reopened before the first change to its members."""

    def __init__(self, batch: Batch, model: str, sets: dict[str, Item | None]) -> None:
        self._batch = batch
        self._model = model
        self._sets = sets
        self._opened: set[str] = set()
        self._restated: set[str] = set()

    def restate(self, dataset: Item, facts: dict[str, object]) -> None:
        if dataset.id not in self._restated and any(dataset.facts.get(name) != facts[name] for name in facts):
            self._batch.annotate(self._model, dataset.id, facts=facts, if_version=dataset.version)
        self._restated.add(dataset.id)

    def join(self, file: Item, name: str, facts: dict[str, object]) -> None:
        known = self._sets[name]
        if known and known.live:
            if known.ref in file.part_of:
                return
            self._reopen(known, f"{file.id} {'arrived' if file.version == 1 else 'changed'}")
            version = known.version
        else:
            version = known.version + 1 if known else 1
            if name not in self._opened:
                self._batch.create(self._model, name, facts=facts, if_version=version - 1)
                self._opened.add(name)
        self._batch.annotate(file.model, file.id, part_of=[(self._model, name, version)], if_version=file.version)

    def leave(self, file: Item, dataset: Item) -> None:
        if file.live:
            self._reopen(dataset, f"{file.facts['renamed_from']} was moved out")
        self._batch.annotate(file.model, file.id, remove_part_of=[dataset.ref], if_version=file.version)

    def _reopen(self, dataset: Item, cause: str) -> None:
        if CLOSED not in dataset.places or dataset.id in self._opened:
            return
        self._opened.add(dataset.id)
        reason = storable(f"{cause} after it was closed", 2_000)
        self._batch.publish(f"{self._model}.reopen", dataset.id, facts={REASON: reason}, if_version=dataset.version)
        message = f"The data set {quote(dataset.id)} was reopened, because {reason}. Check what was done with it."
        self._batch.create(ALARM.name, f"reopened:{dataset.id}", facts={"message": message}, exist_ok=True)


def _belongs(file: Item, name: str, model: str, dataset: Item | None) -> bool:
    """Whether the file should be in the set that its path names. It need not be live, since a handler can be late."""
    if by_hand(file).get(name) is False:
        return False
    if not file.live and ("renamed_to" in file.facts or _never_was(file) or (dataset and not dataset.live)):
        return False
    versions = {version for m, id, version in file.part_of if (m, id) == (model, name)}
    return not versions or (dataset is not None and dataset.live and dataset.version in versions)  # else withdrawn


def _never_was(file: Item) -> bool:
    """Whether it went before it was ever complete, so that nothing was lost."""
    return file.version == 1 and "checksum" not in file.facts


def _was_put_away(file: Item) -> bool:
    return bool({ARCHIVED, RELEASING} & {*file.ended_on})

"""A task that takes tuples in: a bolt. Most tuples only have their mark passed on, as the string that it came as."""

from __future__ import annotations

import traceback
from collections.abc import Hashable, Sequence
from typing import Any

from activedata.dataflow.findings import Suspect
from activedata.dataflow.streams.agents import Plan
from activedata.dataflow.streams.marks import Mark
from activedata.dataflow.streams.reporter import EDGES, Reporter
from activedata.dataflow.suspects import describe
from activedata.dataflow.task import Tags

HELD = 100_000
"""Tuples that are neither acked nor failed. Past that, the older half lose their marks."""
REMEMBERED = 250_000
"""Origins that `by_key` keeps. Past that it begins again, and its traces say that they are partial."""
_RECENT = 1_000


class Skipped(Exception):
    """A sniffer has dropped the tuple."""


class _Key:
    __slots__ = "origins", "partial", "tags"

    def __init__(self, partial: bool) -> None:
        self.origins: dict[str, None] = {}
        self.tags: Tags = frozenset()
        self.partial = partial


class Processor:
    """A `delivery` is whatever the engine calls one arrival of a tuple. Call it from one thread at a time."""

    def __init__(self, reporter: Reporter, plan: Plan, *, is_sink: bool = False) -> None:
        self._reporter, self._plan, self._is_sink = reporter, plan, is_sink
        self._counts, self._run, self._is_idle = reporter.counts, reporter.who.run, plan.is_idle
        self._held: dict[Hashable, str | Mark | None] = {}
        self._keys: dict[Hashable, _Key] = {}
        self._keyed: dict[Hashable, _Key] = {}
        """The same, by delivery."""
        self._remembered, self._has_forgotten = 0, False
        self._told: dict[object, bool] = {}

    def receive(self, delivery: Hashable, text: str | None) -> bool:
        """Returns whether the tuple must be shown to `admit`, which spares making a record of the others."""
        self._counts["executed"] += 1
        if len(self._held) >= HELD:
            self._held = dict([*self._held.items()][HELD // 2 :])
            self._keyed = {each: key for each, key in self._keyed.items() if each in self._held}
        if self._is_idle and (not text or text[0] != "["):
            self._held[delivery] = text
            return False
        self._held[delivery] = Mark.read(text, self._run)
        return True

    def admit(self, delivery: Hashable, record: Any) -> None:
        """Raises `Skipped`, and then the engine acks it unprocessed."""
        mark = self._pass(self._plan.arriving.show(record, before := self.mark(delivery)), before)
        if self._plan.key is not None:
            self._keyed[delivery] = self._remember(self._plan.key(record), mark)
        self._held[delivery] = mark
        if self._is_sink and mark.tags:
            self._plan.tracing.show(record, mark)

    def emit(self, anchors: Sequence[Hashable], record: Any, wrap: Any = tuple) -> str | None:
        """Returns the mark for a tuple that is made from those deliveries, or raises `Skipped`.

        `wrap` makes the record that agents see.
        """
        if self._is_idle and len(anchors) == 1 and not isinstance(text := self._held.get(anchors[0]), Mark):
            self._counts["emitted"] += 1
            return text
        own = whole = Mark.merged([self.mark(each) for each in anchors])
        keys = [self._keyed[each] for each in anchors if each in self._keyed]
        if keys:
            tags = own.tags.union(*(key.tags for key in keys))
            whole = own._replace(origins=_Origins(own, keys), tags=tags, partial=any(key.partial for key in keys))
            own = own._replace(tags=tags, partial=whole.partial or any(len(key.origins) > 1 for key in keys))
        record = wrap(record)
        shown = self._plan.leaving.show(record, whole)
        own = self._pass(shown and own._replace(tags=shown.tags), own)
        if own.tags:
            self._plan.tracing.show(record, whole._replace(tags=own.tags))
        self._counts["emitted"] += 1
        return own.write(self._run)

    def done(self, record: Any, mark: Mark) -> None:
        """After the work on a tuple that was admitted, with what `mark` gave then."""
        self._pass(self._plan.done.show(record, mark), mark)

    def is_suspected(self, delivery: Hashable) -> bool:
        """Whether it has failed twice, or has no other try to come."""
        held = self._held.get(delivery)
        return isinstance(held, Mark) and held.attempt > max(1, min(2, self._reporter.settings.replays))

    def holds(self, delivery: Hashable) -> bool:
        """Whether it has yet to be acked or failed."""
        return delivery in self._held

    def ack(self, delivery: Hashable) -> None:
        if (mark := self._held.pop(delivery, self)) is not self:  # else it was no tuple of the stream's, but a tick
            self._counts["acked"] += 1
            if isinstance(mark, Mark):
                self._keyed.pop(delivery, None)
                if mark.attempt:
                    self._follow(mark, {"processed": mark.attempt}, frozenset(), is_new=False)

    def fail(self, delivery: Hashable) -> None:
        if self._held.pop(delivery, self) is not self:
            self._counts["failed"] += 1
            self._keyed.pop(delivery, None)

    def crash(self, deliveries: Sequence[Hashable], record: Any, error: BaseException, engine: str) -> None:
        """The work on those deliveries raised. Call it before they are failed."""
        assert self._plan.work is not None, "it is a bolt"
        mark, who = Mark.merged([self.mark(each) for each in deliveries]), self._reporter.who
        seen = self._reporter.line.sighting(record, error) | {"tags": mark.tags, "alone": len(deliveries) == 1}
        frames = [each for each in traceback.extract_tb(error.__traceback__) if f"/{engine}/" not in each.filename]
        lines = [each.lineno for each in frames if each.filename == self._plan.work.site.file]
        suspect = Suspect.of(self._plan.work, "", seen | {"at": lines[-1] if lines else None})
        suspect.name, suspect.origin = "crash", suspect.shown
        self._reporter.suspect("crash", suspect, mark)
        _, facts = describe(suspect, who.topology, who.run, self._reporter.settings.redact)
        if len(mark.origins) == 1:
            told = {"error": facts.get("error"), "operator": facts["operator"]}
            self._follow(mark, told, frozenset(), is_new=not mark.attempt)

    def mark(self, delivery: Hashable) -> Mark:
        held = self._held.get(delivery)
        return held if isinstance(held, Mark) else Mark.read(held, self._run)

    def _pass(self, mark: Mark | None, before: Mark) -> Mark:
        """A tuple that gains a tag has its origin followed from then on."""
        if mark is None:
            raise Skipped
        if mark.tags == before.tags or len(mark.origins) != 1:
            return mark
        attempt = mark.attempt or 1
        is_followed = self._follow(mark, {"processed": attempt}, mark.tags - before.tags, is_new=not mark.attempt)
        return mark._replace(attempt=attempt) if is_followed else mark

    def _follow(self, mark: Mark, facts: dict[str, Any], tags: Tags, is_new: bool) -> bool:
        """A line's many words make one report."""
        if (known := self._told.get(news := (mark.origins, mark.attempt, *facts, tags))) is not None:
            return known
        if len(self._told) >= _RECENT:
            self._told.clear()
        self._told[news] = is_followed = not is_new or self._reporter.may_follow()
        if is_followed:
            self._reporter.tuple(mark.origins[0], None, facts, tags)
        return is_followed

    def _remember(self, name: Hashable, mark: Mark) -> _Key:
        if self._remembered >= REMEMBERED:
            self._keys, self._remembered, self._has_forgotten = {}, 0, True
        if (key := self._keys.get(name)) is None:
            key = self._keys[name] = _Key(self._has_forgotten)
            self._remembered += 1
        before = len(key.origins)
        key.origins.update(dict.fromkeys(mark.origins))
        key.tags, key.partial = key.tags | mark.tags, key.partial or mark.partial
        self._remembered += len(key.origins) - before
        return key


class _Origins(Sequence[str]):
    """All that went into some keys, with the tuple's own last. It is listed only for a tuple that is sent out."""

    def __init__(self, own: Mark, keys: Sequence[_Key]) -> None:
        self._own, self._keys = own.origins, keys

    def __len__(self) -> int:
        return sum(len(key.origins) for key in self._keys)

    def __getitem__(self, index: Any) -> Any:
        earlier = {
            each: None for key in self._keys for each, _ in zip(reversed(key.origins), range(EDGES), strict=False)
        }
        return (*(each for each in reversed(earlier) if each not in self._own), *self._own)[index]

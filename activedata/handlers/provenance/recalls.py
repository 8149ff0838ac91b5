"""Tagging everything that bad data has touched.

A recall is an item that says which version is bad. It is needed because a version loses its tags when it is
superseded, and what was made from it is no better for that. An item is tainted while it lies downstream of a live
recall, so the tags can always be worked out afresh, and it does not matter how late or how often an event comes.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Iterator

from activedata import BatchError, Client, Event, Item, Model, NotEnabled, Stale, Transition
from activedata.chunks import chunks
from activedata.net.model import CREATED, TERMINATED

VersionRef = tuple[str, str, int]

BAD, TAINTED = "bad", "tainted"
RECALL = Model("recall", transitions=[Transition("lift", CREATED, TERMINATED)])
SUBSCRIPTION = "recalls"

_PER_COMMIT = 1_000
_BACKLOG = 2_000
"""With more events than this still to come, one look at everything is cheaper than one at each."""


class Recalls:
    """Raises `UnknownItem` for a version that does not exist."""

    def __init__(self, ad: Client) -> None:
        self._ad = ad
        self._spread_at: dict[VersionRef, int] = {}
        """For each recalled version, the seq up to which its taint is known to have followed."""
        self._swept_at = self._cleared_at = 0
        if RECALL.name not in ad.models():
            ad.register(RECALL)

    def attach(self) -> None:
        """Binds the handler, which recalls whatever is tagged `bad`, and keeps the tags true as provenance grows."""
        is_new = all(each.name != SUBSCRIPTION for each in self._ad.subscriptions())
        self._ad.on(["*", "*.annotate", "*.link", "*.unlink"], name=SUBSCRIPTION, retries=8)(self._handle)
        if is_new:
            for item in self._ad.find(tags=[BAD]):
                self._open(item.ref, None)
            self._sweep()

    def recall(self, model: str, id: str, *, version: int | None = None, reason: str | None = None) -> int:
        """Marks a version bad, and tags what is downstream of it now. Returns how many items that tagged."""
        item = self._ad.item(model, id, version=version)
        self._open(item.ref, reason)
        self._retag([item], tags=[BAD])
        return self._spread(item.ref)

    def lift(self, model: str, id: str, *, version: int | None = None) -> int:
        """Takes a recall back. Returns how many items lost their taint, having no other cause for it."""
        item = self._ad.item(model, id, version=version)
        self._retag([item], remove_tags=[BAD])
        self._close(item.ref)
        return self._clear()

    def standing(self) -> dict[VersionRef, Item]:
        """The live recalls, by the version that each is about."""
        found = self._ad.find(RECALL.name, live=True)
        return {(each.facts["model"], each.facts["id"], each.facts["version"]): each for each in found}

    def _handle(self, event: Event) -> None:
        ref, name = (event.model, event.id, event.version), event.transition.partition(".")[2]
        if event.model == RECALL.name:
            if name == "lift":
                self._clear()
            elif name == "create":
                self._follow(event, [(event.facts["model"], event.facts["id"], event.facts["version"])])
            return
        if BAD in event.tags and self._open(ref, None):
            self._spread(ref)
        unmarked = BAD not in event.tags and any(BAD in token.tags for token in event.consumed)
        if unmarked and BAD not in self._ad.item(*ref[:2], version=ref[2]).tags:  # another replica may have it still
            self._close(ref)
        changed = event.derived_from or event.produces or event.part_of or event.linked or event.taken_back
        if (changed or name == "create") and event.seq > self._swept_at and (recalled := self.standing()):
            self._reconsider(event, ref, set(recalled))

    def _reconsider(self, event: Event, ref: VersionRef, recalled: set[VersionRef]) -> None:
        if self._ad.status().seq - event.seq > _BACKLOG:
            self._sweep()
            return
        ends = [ref, *filter(None, [event.linked])]
        causes = {cause for end in ends for cause in self._causes(end, recalled)}
        overlaps = recalled & self._holders(ends) or self._holders(recalled).intersection(ends)
        self._follow(event, recalled if overlaps else causes)
        # A new version inherits the tag, and sheds it once it is known to have been made from good data.
        made = self._ad.items([*event.produces, *ends * bool(event.derived_from or event.linked)])
        tagged = [item for item in made if item and TAINTED in item.tags]
        self._retag([item for item in tagged if not any(self._causes(item.ref, recalled))], remove_tags=[TAINTED])
        if (event.taken_back or event.transition.endswith(".unlink")) and event.seq > self._cleared_at:
            self._clear()

    def _follow(self, event: Event, recalled: Iterable[VersionRef]) -> None:
        for ref in recalled:
            if self._spread_at.get(ref, 0) < event.seq and self._is_open(ref):
                self._spread(ref)

    def _sweep(self) -> None:
        seq = self._ad.status().seq
        for ref in self.standing():
            self._spread(ref)
        self._clear()
        self._swept_at = seq

    def _causes(self, ref: VersionRef, recalled: set[VersionRef]) -> Iterator[VersionRef]:
        steps = self._ad.lineage(*ref[:2], "up", version=ref[2], containers=True)
        return (step.ref for step in steps if step.ref in recalled)

    def _holders(self, refs: Iterable[VersionRef]) -> set[VersionRef]:
        """Those, and all that they are under."""
        found = fringe = set(refs)
        while fringe := {each.other for each in self._ad.related(list(fringe), "container")} - found:
            found = found | fringe
        return found

    def _downstream(self, ref: VersionRef) -> Iterator[Item]:
        steps = self._ad.lineage(*ref[:2], "down", version=ref[2])
        return (item for step in steps if step.live and (item := step.item))

    def _spread(self, ref: VersionRef) -> int:
        seq = self._ad.status().seq
        count = self._retag(self._downstream(ref), tags=[TAINTED])
        self._spread_at[ref] = seq
        return count

    def _clear(self) -> int:
        """Takes the tag from whatever no recall reaches. A version of unknown origin keeps one that it inherited."""
        seq, tagged = self._ad.status().seq, list(self._ad.find(tags=[TAINTED], live=True))
        steps = (self._ad.lineage(*ref[:2], "down", version=ref[2]) for ref in self.standing())
        reached = {step.ref for step in itertools.chain.from_iterable(steps)} if tagged else set()
        once = {ref[:2] for ref in reached}
        heirs = {item.ref for item in tagged if item.ref not in reached and item.ref[:2] in once}
        heirs -= {each.ref for each in self._ad.related(list(heirs), "source", "producer", "original")}
        clean = [item for item in tagged if item.ref not in reached and item.ref not in heirs]
        count = self._retag(clean, remove_tags=[TAINTED])
        self._cleared_at = seq
        return count

    def _retag(self, items: Iterable[Item], **change: list[str]) -> int:
        """An item that has changed or ended meanwhile is passed over: the verdict was not about what it is now."""
        [(how, [tag])] = change.items()
        count = 0
        for chunk in chunks((i for i in items if i.live and (tag in i.tags) != (how == "tags")), _PER_COMMIT):
            with contextlib.suppress(BatchError), self._ad.batch() as batch:
                for item in chunk:
                    batch.annotate(item.model, item.id, if_version=item.version, **change)  # type: ignore[arg-type]
            for error in batch.refused.values():
                if not isinstance(error, Stale | NotEnabled):
                    raise error
            count += len(chunk) - len(batch.refused)
        return count

    def _is_open(self, ref: VersionRef) -> bool:
        [recall] = self._ad.items([(RECALL.name, _id(ref))])
        return recall is not None and recall.live

    def _open(self, ref: VersionRef, reason: str | None) -> bool:
        """Whether it is new."""
        if (is_new := not self._is_open(ref)) or reason:
            facts = {"model": ref[0], "id": ref[1], "version": ref[2]} | ({"reason": reason} if reason else {})
            self._ad.create(RECALL.name, _id(ref), exist_ok=True, facts=facts)
        return is_new

    def _close(self, ref: VersionRef) -> None:
        """A renamed file was recalled under its former names too, and nobody can take a tag from those."""
        names = fringe = {ref}
        while fringe:
            others = self._ad.items([each.other for each in self._ad.related(list(fringe), "same")])
            fringe = {item.ref for item in others if item and not item.live} - names
            names = names | fringe
        for each in filter(self._is_open, sorted(names)):
            with contextlib.suppress(NotEnabled):
                self._ad.publish(f"{RECALL.name}.lift", _id(each))


def _id(ref: VersionRef) -> str:
    return f"{ref[0]}/{ref[1]}#{ref[2]}"

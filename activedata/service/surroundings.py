"""What lies around an item, as the conditions of its transitions see it."""

from __future__ import annotations

from collections.abc import Collection

from activedata.net import copies, facts
from activedata.net.copies import Census, Linked, Witness
from activedata.net.dealing import is_terminated, tags_of
from activedata.service.ledger import Ledger
from activedata.store.records import Version
from activedata.store.relations import ALL_MEMBERS, ENDED_ON, OVERDUE

Memo = dict[tuple[int, str, bool, bytes], dict[int, Witness]]


class Around:
    """The `Surroundings` of one item, for one moment. Those of several items at the same moment may share a `memo`."""

    def __init__(self, ledger: Ledger, now: int, item: Version, memo: Memo | None = None) -> None:
        self._memo = {} if memo is None else memo
        self._ledger = ledger
        self._now = now
        self._item = item
        self._verdicts: Collection[str] | None = None

    def others(self, model: str, place: str) -> int:
        return self._ledger.items.count_on(self._item, model, place)

    def members(self, place: str) -> tuple[int, int]:
        counts = self._member_counts()
        return counts.get(place, 0), counts.get(ALL_MEMBERS, 0)

    def reached(self, place: str) -> tuple[int, int]:
        counts = self._member_counts()
        names = ((name.removeprefix(ENDED_ON), count) for name, count in counts.items() if not name.startswith(OVERDUE))
        return sum(n for name, n in names if place in (name, name.partition(".")[2])), counts.get(ALL_MEMBERS, 0)

    def copies(self, fresh: bool) -> Census:
        ledger, item = self._ledger, self._item
        model = ledger.catalog.net(item.model).model
        assert model.copies is not None, "a model that has no rule for copies has no transition that counts them"
        restored = ledger.restored if fresh else 0
        own = self._witness(item, restored)
        key = item.cycle, item.model, fresh, facts.only(item.facts, model.identity)
        if key not in self._memo or not item.cycle:
            holders = [name for name, net in ledger.catalog.nets.items() if net.could_copy(model)]
            others = (other for name in holders for other in ledger.items.neighbours(item, name))
            witnesses = {other.key: self._witness(other, restored) for other in others}
            found = copies.census(model.copies, model.identity, own, witnesses.values(), fresh)
            # Only what could count for some item of this content is kept, which in a large life cycle is little.
            everyone = (witnesses | {item.key: own}).items()
            self._memo[key] = {other: each for other, each in everyone if copies.is_eligible(model.copies, each)}
            return found
        others_kept = (each for other, each in self._memo[key].items() if other != item.key)
        return copies.census(model.copies, model.identity, own, others_kept, fresh)

    def links(self) -> Collection[str]:
        if self._verdicts is None:
            self._verdicts = self._compare() if self._ledger.items.may_tell(self._item.cycle) else ()
        return self._verdicts

    def _compare(self) -> set[str]:
        ledger, linked = self._ledger, []
        ledger.relate()
        for version in ledger.items.by_key(ledger.relations.linked(self._item.key)):
            if names := ledger.catalog.net(version.model).model.identity:
                identity = facts.unpack(facts.only(version.facts, names)) if version.attested_in else None
                linked.append(Linked(identity, is_terminated(version.tokens), version.superseded))
        return copies.compare(linked)

    def _member_counts(self) -> dict[str, int]:
        self._ledger.relate()
        return self._ledger.relations.members(self._item.ref)

    def _witness(self, version: Version, restored: int) -> Witness:
        age = self._now - version.attested if version.attested_in else None
        places = [token.place for token in version.tokens]
        return Witness(
            version.id,
            places,
            tags_of(version.tokens),
            facts.unpack(version.facts),
            age,
            version.attested_in <= restored,
        )

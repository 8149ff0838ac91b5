"""Reading items and events, a bounded page at a time."""

from __future__ import annotations

import bisect
import functools
import heapq
import itertools
import operator
import sys
from collections.abc import Callable
from typing import Any

import msgspec

from activedata import limits
from activedata.errors import InvalidInput
from activedata.net import facts
from activedata.net.dealing import Tags, is_terminated, tags_of
from activedata.net.guard import guard
from activedata.net.times import SECOND
from activedata.service import subscriptions
from activedata.service.deliveries import weight
from activedata.service.ledger import Ledger
from activedata.service.statistics import Statistics
from activedata.service.subscriptions import Filter
from activedata.store.census import MINUTE
from activedata.store.records import Entry, Record, Version, VersionRef
from activedata.store.relations import PART_OF
from activedata.store.versions import ENDED, LATE, glance, token_places, unpack_places

PAGE = 2_000
_SHOWN = 1_000
_PAGE_BYTES = 4 * 2**20
_NO_FACTS = msgspec.msgpack.encode({})


class Search(Record):
    """Which newest versions to find. Place, tags and age are judged on the same tokens."""

    model: str | None = None
    place: str | None = None
    tags: Tags = ()
    where: str | None = None
    prefix: str = ""
    live: bool | None = None
    older_than: int | None = None
    part_of: VersionRef | None = None
    awaited: bool = False
    """In place of the members, those that have changed and whose new version has not joined. One may repeat."""
    overdue: bool = False


class Found(Record):
    versions: list[Version]
    after: int
    """The search is finished when this reaches `upto`."""
    upto: int


class Rows(Record):
    """Live items, column by column, which costs no object for each."""

    ids: list[str]
    versions: list[int]
    places: list[tuple[str, ...]]
    attested_in: list[int]
    facts: list[list[Any]]
    """A column for each fact that was asked for, with None where an item lacks it."""
    last: str | None
    """The id after which to go on, unless this is the end."""


class Stretch(Record):
    entries: list[Entry]
    after: int
    head: int


class Excerpt(Record):
    versions: list[Version]
    size: int
    """Of the whole life cycle."""


class Trace(Record):
    entries: list[Entry]
    rest: list[int]


def find(ledger: Ledger, now: int, search: Search, after: int, upto: int | None, limit: int) -> Found:
    """The next matches in order of key. Versions begun after the first page are left out, so a search always ends."""
    upto, limit = ledger.seq if upto is None else upto, min(limit, PAGE)
    model, place = _where(ledger, search)
    test = None if search.where is None else guard(search.where)
    items, table = ledger.items, ledger.items.table

    # Each index offers its next keys. The one whose offer reaches furthest is the most selective just here.
    on_places = []
    for name in [model] if model else ledger.catalog.nets:
        combinations = [
            places
            for places in table.combinations(name)
            if (place is None or place in unpack_places(places))
            and search.live in (None, places != ENDED)
            and (not search.overdue or LATE + (place or "") in places)
        ]
        on_places += table.keys_on(name, combinations, after, limit)
    offers = [sorted(on_places)[:limit], *(table.keys_tagged(tag, after, limit) for tag in search.tags)]
    parent = None if search.part_of is None else items.get(*search.part_of).ref
    if parent is not None:
        offers.append(ledger.referrers.keys(parent, PART_OF, after, limit))
    keys = max(offers, key=lambda keys: (keys[-1] if len(keys) == limit else upto, -len(keys)))
    reach = min(keys[-1], upto) if len(keys) == limit else upto

    candidates = {version.key: version for version in table.by_key([key for key in keys if key <= reach])}
    unsaved, tags = items.unsaved, frozenset(search.tags)
    found, room = [], _PAGE_BYTES
    last = 0
    for key in sorted([*candidates, *items.unsaved_keys(model, after, reach)]):
        if key == last or (version := unsaved.get(key) or candidates.get(key)) is None:
            continue
        last = key
        if search.awaited:
            newest = items.newest(version.model, version.id) if parent in version.parents else None
            if newest is None or parent not in newest.former or parent in newest.parents:
                continue
            version = newest
        elif version.superseded or (parent and parent not in version.parents):
            continue
        tokens = version.tokens
        if model and version.model != model:
            continue
        if place is not None and len(tokens) == 1 and tokens[0].place != place:  # the usual case, at the least cost
            continue
        if search.older_than is not None:
            tokens = tuple(
                [t for t, since in zip(tokens, version.since, strict=True) if now - since > search.older_than]
            )
        if search.overdue:
            tokens = tuple([token for token in tokens if token.replica in version.noticed])
        if place is not None:
            tokens = tuple([token for token in tokens if token.place == place])
        if (
            tokens
            and tags.issubset(tags_of(tokens))
            and search.live in (None, not is_terminated(tokens))
            and version.id.startswith(search.prefix)
            and (test is None or test.judge(tags_of(tokens), facts.unpack(version.facts), version.id))
        ):
            found.append(version)
            room -= len(version.facts) + len(version.id) + 100 * len(version.tokens)
            if len(found) == limit or room < 0:
                return Found(found, key, upto)
    return Found(found, reach, upto)


def items(ledger: Ledger, refs: list[VersionRef]) -> list[Version | None]:
    """Those versions, or None for one that is not there. It stops short once the answer is large."""
    refs = refs[:PAGE]
    for model in {ref[0] for ref in refs}:
        ledger.catalog.net(model)
    ledger.items.prefetch([ref[:2] for ref in refs])
    found: list[Version | None] = []
    room = _PAGE_BYTES
    for model, id, number in refs:
        version = ledger.items.newest(model, id)
        if version and number and number != version.number:
            version = next(iter(ledger.items.past(model, id, number, number)), None)
        found.append(version)
        if version and (room := room - len(version.facts) - len(id) - 100 * len(version.tokens)) < 0:
            break
    return found


def lifecycle(ledger: Ledger, version: Version, limit: int | None) -> Excerpt:
    """Oldest first. Where some must be left out, it keeps this version, then the live ones, then the newest."""
    whole = ledger.items.lifecycle(version)
    if limit is None or len(whole) <= limit:
        return Excerpt(whole, len(whole))
    kept = heapq.nlargest(
        limit, whole, key=lambda v: (v.key == version.key, not (v.superseded or is_terminated(v.tokens)), v.key)
    )
    return Excerpt(sorted(kept, key=operator.attrgetter("key")), len(whole))


def parents(ledger: Ledger, refs: list[VersionRef]) -> list[list[VersionRef]]:
    """For each version, what anything in its life cycle is part of. It stops short once the answer is large."""
    by_cycle: dict[int, list[VersionRef]] = {}
    found, room = [], _PAGE_BYTES
    for version in items(ledger, refs):
        if version is None or not version.cycle:
            found.append(sorted(version.parents if version else ()))
        else:
            if version.cycle not in by_cycle:
                linked = ledger.items.lifecycle(version)
                by_cycle[version.cycle] = sorted({parent for each in linked for parent in each.parents})
            found.append(by_cycle[version.cycle])
        if (room := room - sum(len(parent[1]) + 100 for parent in found[-1])) < 0:
            break
    return found


def rows(ledger: Ledger, model: str, prefix: str, names: tuple[str, ...], after: str) -> Rows:
    """The next live items in order of id. Only the index entries below the prefix are visited."""
    ledger.catalog.net(model)
    if len(names) > limits.TAGS or len(set(names)) < len(names):
        raise InvalidInput(f"facts must name at most {limits.TAGS} facts, and none twice.")
    found = ledger.items.table.live_between(model, max(prefix, after), end := _past(prefix), PAGE)
    more = len(found) == PAGE
    last = found[-1].id if more else end
    if found and found[0].id == after:
        del found[0]
    unsaved, ordered = ledger.items.unsaved, ledger.items.unsaved_from(model, max(prefix, after))
    within = itertools.takewhile(lambda v: v.id <= last and v.id.startswith(prefix), ordered)
    if news := [v for v in within if v.id != after]:
        found = [each for each in found if each.key not in unsaved]
        found += [glance(v) for v in news if not (v.superseded or is_terminated(v.tokens))]
        found.sort(key=operator.attrgetter("id"))
    sizes = [len(each.facts) + len(each.id) + len(each.tokens) for each in found]
    if sum(sizes) > _PAGE_BYTES:
        del found[bisect.bisect(list(itertools.accumulate(sizes)), _PAGE_BYTES) + 1 :]
        more, last = True, found[-1].id
    return Rows(
        [each.id for each in found],
        [each.number for each in found],
        [token_places(bytes(each.tokens)) for each in found],
        [each.attested_in for each in found],
        _picker(names)([each.facts or _NO_FACTS for each in found]),
        last if more else None,
    )


def read(ledger: Ledger, filter: Filter, after: int | None) -> Stretch:
    """The matching events in the next stretch of the log. With no `after`, only where the log ends."""
    subscriptions.check_filter(ledger, filter)
    if after is None or after >= ledger.seq:
        return Stretch([], ledger.seq if after is None else after, ledger.seq)
    matches, end = subscriptions.matcher(ledger, filter), min(ledger.seq, after + PAGE)
    found, room = [], _PAGE_BYTES
    for entry in ledger.log.between(after, end):
        if matches(entry):
            found.append(entry)
            if (room := room - weight(entry)) < 0:
                return Stretch(found, entry.seq, ledger.seq)
    return Stretch(found, end, ledger.seq)


def search(ledger: Ledger, prefix: str, limit: int) -> list[Version]:
    """The items of any model whose ids start with that, in order of id."""
    limit = min(limit, _SHOWN)
    found = [version for model in ledger.catalog.nets for version in ledger.items.starting(model, prefix, limit)]
    return sorted(found, key=lambda version: version.id)[:limit]


def latest(ledger: Ledger, before: int | None, limit: int, refused: bool) -> list[Entry]:
    """The last events, or refusals, before that seq, newest first."""
    end, limit = ledger.seq + 1 if before is None else min(before, ledger.seq + 1), min(limit, _SHOWN)
    if refused:
        return [entry for entry in ledger.log.entries(ledger.relations.refusals(end, limit)) if entry]
    return ledger.log.before(end, limit)


def statistics(ledger: Ledger, now: int, window: int) -> Statistics:
    first = (now - window) // (60 * SECOND)
    counts = ledger.census.read(first)
    counts.update(ledger.unsaved_counts())
    rows = [(*key, count) for key, count in counts.items() if count and (key[0] != MINUTE or key[3] >= first)]
    return Statistics(ledger.seq, now, rows)


def trace(ledger: Ledger, seqs: list[int], limit: int) -> Trace:
    """Follows chains of history backwards from these events, newest first. `rest` is where to go on from."""
    heap = sorted(-seq for seq in seqs)
    found: list[Entry] = []
    room = _PAGE_BYTES
    while heap and len(found) < min(limit, PAGE) and room > 0:
        if (entry := ledger.entry(-heapq.heappop(heap))) is not None:
            found.append(entry)
            room -= weight(entry)
            if entry.previous:
                heapq.heappush(heap, -entry.previous)
    return Trace(found, [-seq for seq in heap])


def _past(prefix: str) -> str:
    """The first text after all that start with this."""
    if not (stem := prefix.rstrip(chr(sys.maxunicode))):
        return chr(sys.maxunicode) * (limits.ID_LENGTH + 1)
    following = ord(stem[-1]) + 1
    return stem[:-1] + chr(0xE000 if following == 0xD800 else following)


@functools.lru_cache(maxsize=32)
def _picker(names: tuple[str, ...]) -> Callable[[list[bytes]], list[list[Any]]]:
    """Makes columns of these facts. If their names can be fields, the others are stepped over and never built."""
    fields = {f"fact_{index}": name for index, name in enumerate(names)}
    decode: Callable[[bytes], Any] = facts.unpack
    getters: list[Callable[[Any], Any]] = [operator.methodcaller("get", name) for name in names]
    if all(name.isidentifier() for name in names):
        chosen = msgspec.defstruct("Chosen", [(field, Any, None) for field in fields], rename=fields, gc=False)
        decode, getters = msgspec.msgpack.Decoder(chosen).decode, [operator.attrgetter(field) for field in fields]

    def pick(packed: list[bytes]) -> list[list[Any]]:
        decoded = list(map(decode, packed))
        return [list(map(getter, decoded)) for getter in getters]

    return pick


def _where(ledger: Ledger, search: Search) -> tuple[str | None, str | None]:
    """The model and the bare place, either of which may have been given inside the other."""
    model, place = search.model, search.place
    if model is None and place is not None:
        if "." not in place:
            raise InvalidInput(f'Say which model the place belongs to, as in "storage.{place}".')
        model = place.partition(".")[0]
    if model is not None:
        net = ledger.catalog.net(model)
        place = None if place is None else net.place(place)
    return model, place

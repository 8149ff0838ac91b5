"""The client's queries. None of them writes, and each sees everything that was committed before it."""

from __future__ import annotations

import contextlib
import itertools
import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from activedata import limits
from activedata.client import values
from activedata.client.session import Session
from activedata.client.statistics import Statistics, as_statistics
from activedata.client.values import Event, Item, ItemRef, LifeCycle, VersionRef
from activedata.errors import InvalidInput
from activedata.net import facts, notation
from activedata.net.guard import guard
from activedata.net.model import Model
from activedata.net.text import check_count, check_list, check_tags, check_text
from activedata.net.times import SECOND, Duration, microseconds, moment, patience
from activedata.service.commands import check_ref
from activedata.service.queries import PAGE, Rows, Search
from activedata.service.service import TRAILING
from activedata.service.subscriptions import Filter, selector
from activedata.store.relations import ALL_MEMBERS, AWAITED, ENDED_ON, OVERDUE

Patterns = str | Iterable[str]


class Reading:
    """Queries that name an item show its newest version unless given `version`, and raise `UnknownItem`."""

    _session: Session

    @contextlib.contextmanager
    def trailing(self, lag: Duration) -> Iterator[None]:
        """Lets this thread's queries fall behind while another process is flooding the store, and for `lag` after.

        Keeping up with a flood costs nearly as much as making it. Use this for a display, and never for a decision.
        """
        token = TRAILING.set(microseconds(lag, "lag"))
        try:
            yield
        finally:
            TRAILING.reset(token)

    def models(self) -> dict[str, Model]:
        """The registered models, each at its newest revision."""
        return {name: notation.from_json(name, text) for name, text in self._session.service.models()}

    def item(self, model: str, id: str, *, version: int | None = None) -> Item:
        return values.as_item(self._session.service.item(ref(model, id, version)))

    def items(self, refs: Iterable[ItemRef]) -> list[Item | None]:
        """Many items at once, in that order, with None for each that does not exist.

        One that retention has emptied has its version, and no tokens or facts.
        """
        wanted = [check_ref(each, "each item of refs") for each in check_list(refs, "refs")]
        found: list[Item | None] = []
        while len(found) < len(wanted):
            page = self._session.service.items(wanted[len(found) : len(found) + PAGE])
            found += [None if version is None else values.as_item(version) for version in page]
        return found

    def lifecycle(self, model: str, id: str, *, version: int | None = None, limit: int | None = None) -> LifeCycle:
        """The datum in every system. Any of its ids finds all of it.

        With `limit`, it has no more items than that: this one, then live ones, then the newest.
        """
        found = self._session.service.lifecycle(ref(model, id, version), _most(limit))
        return values.as_lifecycle(found.versions, self.models, found.size)

    def history(
        self, model: str, id: str, *, version: int | None = None, limit: int | None = None, before: int | None = None
    ) -> list[Event]:
        """The whole life cycle's events, oldest first. Or only the last `limit` of those `before` a seq."""
        service, events = self._session.service, list[Event]()
        most, end = _most(limit) or math.inf, math.inf if before is None else check_count(before, "before")
        members = service.lifecycle(ref(model, id, version), None).versions
        rest = [member.last for member in members if member.last > member.pruned and member.key < end]
        while rest and len(events) < most:
            page = service.trace(rest, int(min(most, PAGE)) if max(rest) < end else PAGE)
            events += [values.as_event(entry, self._session.name) for entry in page.entries if entry.seq < end]
            rest = page.rest
        return events[:limit][::-1]

    def enabled(self, model: str, id: str) -> list[str]:
        """The item's transitions whose own arcs and guard let them fire now, by bare name."""
        return self._session.service.enabled(ref(model, id))

    def members(self, model: str, id: str, *, version: int | None = None) -> values.Members:
        """How many items are `part_of` this one, in all and on each place."""
        counts = self._session.service.members(ref(model, id, version))
        total, awaited, reached = counts.pop(ALL_MEMBERS, 0), counts.pop(AWAITED, 0), Counter[str]()
        overdue = {name.removeprefix(OVERDUE): counts.pop(name) for name in list(counts) if name.startswith(OVERDUE)}
        for place, count in counts.items():
            reached[place.removeprefix(ENDED_ON)] += count
        marking = {place: count for place, count in counts.items() if not place.startswith(ENDED_ON)}
        return values.Members(total, marking, dict(reached), overdue, awaited)

    def parents(self, refs: Iterable[ItemRef]) -> list[list[VersionRef]]:
        """For each of many items, what it or anything in its life cycle is `part_of`. An unknown one has nothing."""
        wanted = [check_ref(each, "each item of refs") for each in check_list(refs, "refs")]
        found: list[list[VersionRef]] = []
        while len(found) < len(wanted):
            found += self._session.service.parents(wanted[len(found) : len(found) + PAGE])
        return found

    def sources(self, model: str, id: str, *, version: int | None = None, limit: int | None = None) -> list[VersionRef]:
        """What the item was `derived_from`."""
        return self._session.service.sources(ref(model, id, version), _most(limit))

    def find(
        self,
        model: str | None = None,
        *,
        place: str | None = None,
        tags: Iterable[str] = (),
        where: str | None = None,
        prefix: str | None = None,
        live: bool | None = None,
        older_than: Duration | None = None,
        part_of: ItemRef | None = None,
        awaited: bool = False,
        overdue: bool = False,
        after: int = 0,
    ) -> Iterator[Item]:
        """The newest version of each matching item, in the order in which they began, fetched page by page.

        `tags`, `where` and `older_than` (time on the place) are judged on the tokens that are on `place`. `prefix`
        is the start of the id. `live` keeps only the items that have not terminated, or only those that have.
        `part_of` keeps the members of that item or, with `awaited`, those whose new version has yet to join it.
        `overdue` keeps the tokens that are past their deadline. `after` is the `seq` of the item after which to go on.
        Versions that begin after the call are left out, so it is safe to publish while iterating.
        """
        if awaited and (part_of is None or model or place or tags):
            raise InvalidInput("awaited needs part_of, and goes with no model, place or tags.")
        search = Search(
            None if model is None else check_text(model, "A model's name"),
            None if place is None else check_text(place, "place"),
            check_tags(tags),
            None if where is None else guard(where).source,
            check_text(prefix, "prefix", limits.ID_LENGTH) if prefix else "",
            None if live is None else bool(live),
            None if older_than is None else microseconds(older_than, "older_than"),
            None if part_of is None else check_ref(part_of, "part_of"),
            bool(awaited),
            bool(overdue),
        )
        first = self._session.service.find(
            search, check_count(after, "after", least=0), None, 100
        )  # now, so that a mistake is raised here

        def pages() -> Iterator[Item]:
            page = first
            yield from map(values.as_item, page.versions)
            while page.after < page.upto:
                page = self._session.service.find(search, page.after, page.upto, PAGE)
                yield from map(values.as_item, page.versions)

        return _each_once(pages()) if awaited else pages()

    def rows(self, model: str, *, prefix: str | None = None, facts: Iterable[str] = ()) -> Iterator[tuple[Any, ...]]:
        """The live items of a model in order of id, several times faster than `find`, fetched page by page.

        Each is a plain tuple: `id`, `version`, `places`, `attested_in`, and then the value of each named fact, or None
        where the item lacks it. `prefix` is the start of the id. A page shows the moment at which it is fetched.
        """
        wanted = (
            check_text(model, "A model's name"),
            check_text(prefix, "prefix", limits.ID_LENGTH) if prefix else "",
            tuple(check_text(name, "A fact's name") for name in check_list(facts, "facts")),
        )
        first = self._session.service.rows(*wanted, "")  # now, so that a mistake is raised here

        def pages() -> Iterator[Rows]:
            yield (page := first)
            while page.last is not None:
                yield (page := self._session.service.rows(*wanted, page.last))

        return itertools.chain.from_iterable(
            zip(page.ids, page.versions, page.places, page.attested_in, *page.facts, strict=True) for page in pages()
        )

    def search(self, prefix: str, *, limit: int = 50) -> list[Item]:
        """The items of any model whose ids start with that, in order of id. `limit` is at most 1,000."""
        found = self._session.service.search(check_text(prefix, "prefix", limits.ID_LENGTH), _limit(limit))
        return [values.as_item(version) for version in found]

    def latest(self, limit: int = 50, *, before: int | None = None, refused: bool = False) -> list[Event]:
        """The last events, or only the refusals, newest first. `limit` is at most 1,000."""
        end = None if before is None else check_count(before, "before")
        found = self._session.service.latest(end, _limit(limit), bool(refused))
        return [values.as_event(entry, self._session.name) for entry in found]

    def statistics(self, window: Duration = "1h") -> Statistics:
        """Counts for each place and transition, and for each minute of the `window`, of at most a day.

        They are kept as events are logged, so the time that this takes does not grow with the store.
        """
        return as_statistics(self._session.service.statistics(microseconds(window, "window")))

    def event(self, seq: int) -> Event:
        entry = self._session.service.entry(check_count(seq, "seq"))
        if entry is None:
            raise InvalidInput(f"There is no event {seq}: it has not happened yet, or has been pruned.")
        return values.as_event(entry, self._session.name)

    def follow(
        self,
        pattern: Patterns | None = None,
        *,
        tags: Iterable[str] = (),
        where: str | None = None,
        lifecycle: ItemRef | LifeCycle | None = None,
        since: int | None = None,
        timeout: Duration | None = None,
    ) -> Iterator[Event]:
        """A passing stream of events, from now or after `since`. Without a pattern it has notices too.

        It ends when the client is closed, or once it has caught up and had no event for `timeout` seconds. So
        `follow(since=0, timeout=0)` reads the log. While it waits, it logs deadlines that pass.
        """
        session, wanted = self._session, event_filter(pattern, tags, where, lifecycle)
        limit = patience(timeout)
        first = session.service.read(wanted, None if since is None else check_count(since, "since", least=0))

        def stream() -> Iterator[Event]:
            page, transport, quiet_since = first, session.transport, time.monotonic()
            while True:
                for entry in page.entries:
                    yield values.as_event(entry, session.name)
                    quiet_since = time.monotonic()
                if session.closed:
                    return
                rung = transport.bell.rung
                page = transport.service.read(wanted, page.after)
                if not page.entries and page.after >= page.head:
                    if limit is not None and time.monotonic() - quiet_since >= limit:
                        return
                    transport.service.tick()
                    transport.bell.wait(rung, transport.poll_interval)

        return stream()

    def checkpoint(self, name: str, default: Any = None) -> Any:
        """The value that a batch last stored under this name."""
        packed = self._session.service.checkpoint(check_text(name, "A checkpoint's name"))
        return default if packed is None else facts.unpack_value(packed)

    def status(self) -> values.Status:
        status = self._session.service.status()
        keep = None if status.retention is None else status.retention / SECOND
        return values.Status(status.seq, moment(status.now), keep, status.parked, status.copied_at)


def _each_once(items: Iterable[Item]) -> Iterator[Item]:
    seen = set()
    for item in items:
        if item.ref[:2] not in seen:
            seen.add(item.ref[:2])
            yield item


def ref(model: str, id: str, version: int | None = None) -> VersionRef:
    number = 0 if version is None else check_count(version, "version")
    return check_text(model, "A model's name"), check_text(id, "An id", limits.ID_LENGTH), number


def _most(limit: int | None) -> int | None:
    return None if limit is None else check_count(limit, "limit")


def _limit(limit: int) -> int:
    return check_count(limit, "limit", most=1_000)


def event_filter(
    pattern: Patterns | None, tags: Iterable[str], where: str | None, lifecycle: ItemRef | LifeCycle | None
) -> Filter:
    patterns = () if pattern is None else [pattern] if isinstance(pattern, str) else check_list(pattern, "pattern")
    if pattern is not None and not 0 < len(patterns) <= limits.TAGS:
        raise InvalidInput(f'Give from 1 to {limits.TAGS} patterns. "*" matches every transition.')
    if isinstance(lifecycle, LifeCycle):
        lifecycle = lifecycle.items[0].model, lifecycle.items[0].id, lifecycle.items[0].version
    wanted = Filter(
        tuple(sorted({check_text(each, "A pattern") for each in patterns})),
        check_tags(tags),
        None if where is None else guard(where).source,
        None if lifecycle is None else check_ref(lifecycle, "lifecycle"),
    )
    selector(wanted)
    return wanted

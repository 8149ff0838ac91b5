"""Finding out which files a tool may delete or overwrite, and telling the user about the others."""

from __future__ import annotations

import collections
import enum
import fnmatch
import functools
import itertools
import os
import re
import secrets
import shlex
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import attrs

from activedata import Client, Item, Unavailable
from activedata.adapters.custody import holds
from activedata.adapters.files import evidence
from activedata.adapters.files.aliases import Aliases
from activedata.adapters.files.content import Stamp, regular_status
from activedata.adapters.files.locations import Locations, unescape_path
from activedata.adapters.files.model import ASIDE, HOLD, RELIED_ON, is_file
from activedata.adapters.transfer.outcomes import End, Ends
from activedata.adapters.transfer.wrappers.courier import Courier
from activedata.chunks import chunks

_PER_REQUEST = 500
_NAMED = 20
_KEPT = re.compile(r"\.activedata-\d{8}T\d{6}-[0-9a-f]+~")
_RELEASING = re.compile(fnmatch.translate(f"*/{ASIDE}"))
_UNHOLD = {holds.Protection.HELD: "unhold", holds.Protection.RELIED_ON: "unhold --relied-on"}
_RESTORED = (
    "The store was restored from a backup, and may have forgotten which files are protected. "
    "Place the holds again, and then end this with: activedata unhold --restored"
)


class Harm(enum.Enum):
    """What a tool would do to a file."""

    DELETE = enum.auto()
    REPLACE = enum.auto()
    """Its name is given to a new file."""
    REWRITE = enum.auto()
    """It is written in place, and so is every hard link to it."""


class Objection(NamedTuple):
    """Why a file must stay as it is, as a clause, and what its owner can do, as a sentence."""

    reason: str
    advice: str = ""


def aside_suffix() -> str:
    """For the old content of the files that a run replaces when nobody can say whether they are protected."""
    return time.strftime(f".activedata-%Y%m%dT%H%M%S-{secrets.token_hex(4)}~", time.gmtime())


def is_releasing(name: str) -> bool:
    """Whether a path or an id is the passing name of a file that `activedata release` is deleting."""
    return ASIDE[-10:] in name and bool(_RELEASING.match(f"/{name.rpartition('/')[2]}"))


def is_fresh(path: str) -> bool:
    """Whether there is certainly nothing to lose at a local destination."""
    try:
        with os.scandir(path) as entries:
            return next(entries, None) is None
    except OSError as error:
        return isinstance(error, FileNotFoundError)


class Guard:
    """Its questions raise `Unavailable` if the service gives no answer, or may have forgotten the right one."""

    def __init__(self, courier: Courier, locations: Locations) -> None:
        self._courier, self._locations = courier, locations
        self._names: _Names | None = None
        self._notes: list[str] = []
        self._unnamed = 0

    def check(self) -> None:
        """Raises `Unavailable` unless files can be cleared."""
        self._naming()

    def knows_any(self, top: str) -> bool:
        """Whether there is a file, or a protected name, at or below that name."""
        names = self._naming()
        return self._courier.ask(lambda ad: any(names.find(ad, top, live=True))) or self.protects_any(top)

    def protects_any(self, top: str | None = None) -> bool:
        """At or below that name, or else anywhere."""
        return any(self._protected(top))

    def clear(self, harms: Mapping[End, Harm]) -> dict[End, Objection]:
        """The objection to each file that must stay as it is. No release counts on the others until the run is over."""
        names = self._naming()
        denied = {end: objection for end in harms if (objection := _by_name(end))}
        stakes = {end: names.stake(end, harm) for end, harm in harms.items() if end not in denied}
        if stakes:
            self._courier.promise([ref for stake in stakes.values() for ref in (stake.ref, *stake.others)])
        for chunk in chunks(stakes, _PER_REQUEST):
            asked = [stakes[end] for end in chunk]
            answer = self._courier.ask(functools.partial(holds.surrender, run=self._courier.run, stakes=asked))
            denied |= {end: _objection(end, denial) for end in chunk if (denial := answer.get(stakes[end].ref))}
        return denied | self._by_inode({end: harm for end, harm in harms.items() if end not in denied})

    def spare(self, action: str, end: End, objection: Objection, cause: End | None = None) -> None:
        """Notes that a file was not deleted or not overwritten, because it is protected or because `cause` is."""
        if len(self._notes) == _NAMED:
            self._unnamed += 1
            return
        subject = f"{_shown(cause)} would be lost, and " if cause and cause != end else ""
        self._notes.append(
            f"Not {action}: {_shown(end)}, since {subject}{objection.reason}. {objection.advice}".rstrip()
        )

    def report(self) -> list[str]:
        more = f"And {self._unnamed:,} more. `activedata unhold` also takes a folder."
        return self._notes + [more] * bool(self._unnamed)

    def _by_inode(self, harms: Mapping[End, Harm]) -> dict[End, Objection]:
        """Finds the files that are protected ones under another name. They may have been moved from anywhere."""
        files: dict[tuple[int, ...], list[tuple[End, os.stat_result]]] = collections.defaultdict(list)
        for end in harms:
            if status := regular_status(end.path):
                files[Stamp.of(status)[:3]].append((end, status))
        denied = {}
        for item, stamp in self._protected_files() if files else ():
            for end, status in files.get(stamp, ()):
                harm = harms[end]
                if self._outlives(item, end, status, harm):
                    continue
                if item.superseded and not self._courier.ask(functools.partial(_was_marked, item=item)):
                    continue
                if denial := holds.protection(item, replaced=harm is not Harm.DELETE, path=end.path):
                    objection = _objection(end, denial)
                    denied[end] = objection._replace(reason=f"it is the same file as {item.id}, and {denial}")
        return denied

    def _outlives(self, item: Item, end: End, status: os.stat_result, harm: Harm) -> bool:
        """Whether the protected name is another entry for the same content, and would still have it afterwards."""
        path = self._locations.path(item.id) or unescape_path(item.facts.get("path", ""))
        there = regular_status(path)
        if not there or Stamp.of(there)[:3] != Stamp.of(status)[:3]:
            return False
        if not os.path.samestat(there, status):
            return True
        is_link = status.st_nlink > 1 and os.path.realpath(path) != os.path.realpath(end.path or "")
        return is_link and harm is not Harm.REWRITE

    def _protected_files(self) -> Iterator[tuple[Item, tuple[int, ...]]]:
        """The inode, size and time of each file that has had a protected name, with its newest version.

        A name's earlier files count, since one may have been moved away just before the name was used again.
        """
        for page in chunks(self._protected(None), _PER_REQUEST):
            seen: set[tuple[str, str, tuple[int, ...]]] = set()
            while page:
                for item in page:
                    if (stamp := evidence.stamp_of(item.facts)) and (item.model, item.id, stamp[:3]) not in seen:
                        seen.add((item.model, item.id, stamp[:3]))
                        yield item, stamp[:3]
                page = self._courier.ask(functools.partial(_earlier, items=page))

    def _protected(self, top: str | None) -> Iterator[Item]:
        names = self._naming()
        for mark in (HOLD, RELIED_ON):
            items = self._courier.ask(functools.partial(names.find, top=top, mark=mark))
            while page := self._courier.ask(_pager(items)):
                yield from page

    def _naming(self) -> _Names:
        self._names = self._names or self._courier.ask(lambda ad: _Names(ad, self._locations))
        return self._names


class _Names:
    """Every model and id under which the store may have a file, whatever the configuration of this run."""

    def __init__(self, ad: Client, locations: Locations) -> None:
        if holds.is_unsure(ad):
            raise Unavailable(_RESTORED)
        self._locations, self._aliases = locations, Aliases(ad, locations)
        self._models = [model.name for model in ad.models().values() if is_file(model)]

    def stake(self, end: End, harm: Harm) -> holds.Stake:
        own, ids = (end.model, end.id), (end.id, *self._aliases.of(end.id))
        others = tuple(ref for ref in itertools.product(self._models, ids) if ref != own)
        return holds.Stake(own, others, end.path, replaced=harm is not Harm.DELETE)

    def find(self, ad: Client, top: str | None, mark: str | None = None, live: bool | None = None) -> Iterator[Item]:
        """The items at or below a name, or else all."""
        tags = [mark] if mark else []
        for model, start in itertools.product(self._models, [None] if top is None else self._starts(top)):
            item = ad.items([(model, start)])[0] if start else None
            if item and live in (None, item.live) and mark in (None, *item.tags):
                yield item
            yield from ad.find(model, tags=tags, prefix=start and f"{start}/", live=live)

    def _starts(self, top: str) -> set[str]:
        """What the ids start with in a folder, and in each location that is nested in it."""
        locations, end = self._locations, Ends(self._locations).named(top)
        ways = (f"{Locations(host=locations.host, base=locations.base).resolve(top).id}/", f"{end.id}/")
        own = {end.id, *(prefix for uri, prefix in locations.routes().items() if uri.startswith(ways))}
        own |= {address.id for address in locations.within(end.path).values()} if end.path else set()
        return own | {other for id in own for _, other in self._aliases.below(id)}


def _by_name(end: End) -> Objection | None:
    if _KEPT.search(end.id):
        advice = "Remove it yourself once you know that it is not needed."
        return Objection("it was put aside by a run that could not ask whether it is protected", advice)
    return Objection("a release has put it aside, and may yet put it back") if is_releasing(end.id) else None


def _objection(end: End, denial: holds.Denial) -> Objection:
    name = _shown(end) if denial.item.id == end.id else denial.item.id
    return Objection(str(denial), f"To allow it: activedata {_UNHOLD[denial.protection]} {shlex.quote(name)}")


def _earlier(ad: Client, items: Iterable[Item]) -> list[Item]:
    """The versions just before these. Each is given the later one's tokens, and so the marks that are there now."""
    later = [item for item in items if item.version > 1]
    found = zip(ad.items([(item.model, item.id, item.version - 1) for item in later]), later, strict=True)
    return [attrs.evolve(old, tokens=new.tokens, superseded=True) for old, new in found if old]


def _was_marked(ad: Client, item: Item) -> bool:
    """Whether a version from `_earlier` ended with one of those marks. If its events have been dropped, it may have."""
    events = ad.history(item.model, item.id, version=item.version)
    own = [event for event in events if (event.model, event.id, event.version) == item.ref]
    return not own or bool({HOLD, RELIED_ON}.intersection(item.tags, own[-1].tags))


def _pager(items: Iterator[Item]) -> Callable[[Client], list[Item]]:
    return lambda _: list(itertools.islice(items, _PER_REQUEST))


def _shown(end: End) -> str:
    """A name that can be typed as it is printed."""
    return end.path if end.path and end.path.isprintable() else end.id

"""Keeping one folder's items true to its files.

Nothing is remembered here that the store and a scan could not tell again, so the tracker may be stopped, or lose
its store, between any two steps. Only a scan removes or renames; a hint that suggests either asks for one.
"""

from __future__ import annotations

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import Executor

from activedata import AlreadyExists, Client, Event, Refused
from activedata.adapters.files import renames
from activedata.adapters.files.content import Content, Stamp
from activedata.adapters.files.disk import Disk, Listing, Probe, reason
from activedata.adapters.files.folder import Folder
from activedata.adapters.files.locations import Locations, escape_path
from activedata.adapters.files.model import aside
from activedata.adapters.files.mounts import Mounts
from activedata.adapters.files.orphans import Orphans
from activedata.adapters.files.records import Changes, Record, Records
from activedata.adapters.files.settling import Settling, Wait
from activedata.chunks import chunks
from activedata.net.model import CREATED

_REST_PER_SCAN = 2
"""However many hints ask for scans, the tracker spends this many times as long on other things."""


class Interrupted(Exception):
    """The watcher was stopped in the middle of a step."""


class Tracker:
    def __init__(
        self, ad: Client, folder: Folder, locations: Locations, report: Callable[[Event], None], stop: threading.Event
    ) -> None:
        self.folder = folder
        self.id = locations.resolve_real(folder.path).id
        self.records = Records(ad, locations, folder.path, report)
        self.mounts = Mounts(ad, folder, locations.host)
        self.orphans = Orphans(ad, locations, folder.path, report)
        self.settling = Settling(folder, ad.owns, stop)
        self.disk = Disk(folder, ad.url, ad.owns)
        self._renames = renames.Renames(ad, self.records, locations, self._read_now)
        self._stop = stop
        self._unreadable: dict[str, str] = {}
        self._folders: set[str] = set()
        self._hidden: set[str] = set()
        """Doubted since the last scan began. Once is enough, or a watcher that can see them would be fought."""
        self._rested = 0.0
        self.scan_due = 0.0
        self.scan_wanted = True
        self.scans = self.skipped = 0

    @property
    def problems(self) -> dict[str, str]:
        """Why each file or folder cannot be recorded."""
        return self._unreadable | {path: wait.problem for path, wait in self.settling.waits.items() if wait.problem}

    def want_scan(self) -> None:
        self.scan_wanted = True
        self.scan_due = min(self.scan_due, self._rested)

    def reset(self) -> None:
        """After a step that broke off, when there is no knowing how much of it was committed."""
        self.records.forget()
        self.settling.waits.clear()
        self.scan_due, self.scan_wanted = 0.0, True

    def step(self, hints: Collection[str], pool: Executor, wake: Callable[[], None]) -> None:
        """Does whatever is due, without waiting for any file to be read."""
        if self.folder.path in hints:
            self.want_scan()
        if time.monotonic() >= self.scan_due:
            self.scan()
        if any(self.folder.is_marker(os.path.basename(path)) for path in hints):
            self.settling.retry()
        paths = self.records.catch_up() | {p for p in hints if p in self.records.known or self.disk.wants(p)}
        if self.mounts.moved():  # an unmounting may give no hint
            self.scan()
        self._look(paths | set(self.settling.finished()))
        self.settling.start(pool, wake)

    def scan(self, accept_missing: bool = False, end_orphans: bool = False) -> None:
        self.orphans.review(end_orphans)
        news, known = self.records.catch_up(), self.records.known
        for path in news:
            self.records.fetch(path)
        started = time.monotonic()
        listing, missing, unseen = self._walk()
        late: set[str] = set()
        if missing:  # a file that moves during a walk can escape it, but hardly two in a row
            listing, still, unseen = self._walk()
            missing, late = missing & still, still - missing
        now = time.monotonic()
        self._rested = now + _REST_PER_SCAN * (now - started)
        self.scan_due, self.scan_wanted = max(now + self.folder.rescan, self._rested), False
        if late:
            self.want_scan()

        self.mounts.review(known, missing | late, accept_missing)
        self._unreadable, self._folders, self.skipped = listing.unreadable, listing.folders, listing.skipped
        gone = {path for path in missing if not self.mounts.hides(path)}
        changed = {
            path: stamp
            for path, stamp in listing.files.items()
            if not ((record := known.get(path)) and record.settled and record.stamp == stamp)
            and not self.mounts.hides(path)
        }
        found = (path for path in self.records.unstated if path in known and path not in listing.unlisted)
        unstated = {path: listing.files.get(path) or known[path].stamp for path in found}
        self._hidden = set()
        self._hide({*unseen, *filter(self.mounts.hides, known)} if self.mounts.away else unseen)
        self._follow_renames(gone, changed)
        waits = self.settling.waits
        fresh = [p for p, stamp in changed.items() if p not in known or p not in waits or waits[p].stamp != stamp]
        self._look({*gone, *fresh, *news, *(waits.keys() - changed.keys())}, gone, changed)
        self._restate(unstated)
        self.settling.retry()
        self.scans += 1

    def _restate(self, stamps: dict[str, Stamp | None]) -> None:
        """Tells the store that it is still right about these files. One that has changed is read anyway."""
        records = self.records
        for chunk in chunks(sorted(stamps)):
            with records.changes() as changes:
                for path in chunk:
                    item, record = records.item(path), records.known.get(path)
                    if item and item.attested and record and record.stamp == stamps[path]:
                        changes.restate(path, record, item.attested)
            records.unstated.difference_update(chunk)

    def _walk(self) -> tuple[Listing, set[str], set[str]]:
        """The files that are there, the known ones that certainly are not, and those that could not be looked at."""
        known = self.records.known
        listing, probe, missing = self.disk.walk(known), Probe(), set()
        unlisted = set(listing.unlisted)
        for path in unlisted:
            try:
                if stamp := probe(path):  # ignored, or in a folder that cannot be listed
                    listing.files[path] = stamp
                    del listing.unlisted[path]
                elif not known[path].expected:
                    missing.add(path)
            except OSError as error:
                if not _is_below(path, listing.unreadable):
                    listing.unreadable[path] = reason(error)
        return listing, missing, unlisted.difference(listing.files, missing)

    def _hide(self, paths: set[str]) -> None:
        """Takes these files off the places that count, before anything slower is done."""
        counting = sorted(filter(self._counts, paths))
        for chunk in chunks(counting):
            with self.records.changes() as changes:
                for path in chunk:
                    self._unseen(changes, path, self.records.fetch(path))
            self._unreadable |= {path: str(no) for path, no in changes.refused.items() if self._counts(path)}

    def _counts(self, path: str) -> bool:
        record = self.records.known.get(path)
        return record is not None and bool(self.records.family(record, "doubt"))

    def _unseen(self, changes: Changes, path: str, record: Record | None) -> None:
        self.settling.waits.pop(path, None)
        if record is not None and path not in self._hidden and self._counts(path):
            self._hidden.add(path)
            changes.hide(path, record)

    def _follow_renames(self, gone: set[str], changed: dict[str, Stamp]) -> None:
        known, waits = self.records.known, self.settling.waits
        departed, arrived = {}, {}
        for path in (*gone, *changed):
            record, stamp = known.get(path), changed.get(path)
            replaced = record is not None and _is_replaced(record, stamp)
            if record and record.stamp and replaced:
                departed[path] = waits[path].stamp if path in waits and not record.checksum else record.stamp
            if stamp and (record is None or record.checksum is None or CREATED in record.places or replaced):
                arrived[path] = stamp
        if pairs := renames.pair(departed, arrived):
            for path in (*pairs, *pairs.values()):
                waits.pop(path, None)
            for path, (stamp, content) in self._renames.record(pairs, departed).items():
                waits[path] = Wait(stamp, quiet=0, due=0, doubted=False, content=content)

    def _read_now(self, path: str, stamp: Stamp) -> Content | None:
        verdict = self.settling.read(path, stamp)
        if self._stop.is_set():
            raise Interrupted
        return verdict if isinstance(verdict, Content) else None

    def _look(self, paths: set[str], gone: Collection[str] = (), scanned: Collection[str] = ()) -> None:
        """Brings these files' items up to date. A scan has shown the `gone` and the `scanned` to be no renames."""
        for chunk in chunks(sorted(paths)):
            if self._stop.is_set():
                raise Interrupted
            probe, before = Probe(), {}
            with self.records.changes() as changes:
                for path in chunk:
                    before[path] = record = self.records.fetch(path)  # first, so the file is never the older news
                    try:
                        stamp = probe(path)
                    except OSError as error:
                        if not _is_below(path, self._unreadable):
                            self._unreadable[path] = reason(error)
                        self._unseen(changes, path, record)
                        continue
                    if self.mounts.hides(path):
                        self._unseen(changes, path, record)
                    elif stamp is None:
                        self._absent(changes, path, record, path in gone)
                    elif record and _is_replaced(record, stamp) and not (path in scanned or self._awaits(path, stamp)):
                        changes.doubt(path, record)
                        self.want_scan()
                    else:
                        self._present(changes, path, record, stamp)
            for path, refusal in changes.refused.items():
                self._refused(path, before[path], refusal)

    def _awaits(self, path: str, stamp: Stamp) -> bool:
        return path in self.settling.waits and self.settling.waits[path].stamp.inode == stamp.inode

    def _absent(self, changes: Changes, path: str, record: Record | None, certain: bool) -> None:
        if record is None or record.expected:
            self.settling.waits.pop(path, None)
            if path in self._folders or os.path.isdir(path):  # one hint stands for all that moved with it
                self.want_scan()
        elif certain and (os.path.lexists(aside(path)) or _is_back(path)):
            self.settling.waits.pop(path, None)  # it is being released, and may yet be kept
        elif certain:
            self.settling.waits.pop(path, None)
            changes.publish("remove", path, record)
        else:
            self.want_scan()

    def _present(self, changes: Changes, path: str, record: Record | None, stamp: Stamp) -> None:
        wait = self.settling.waits.get(path)
        content = wait.content if wait and wait.stamp == stamp and not wait.problem else None
        if record is None:
            if self.disk.wants(path):
                changes.create(path, stamp)
                self.settling.note(path, stamp, doubted=False)
            else:
                self.settling.waits.pop(path, None)
        elif record.settled and record.stamp == stamp:
            self.settling.waits.pop(path, None)
        elif record.hidden and record.stamp == stamp:
            self.settling.waits.pop(path, None)
            self._hidden.discard(path)
            changes.reveal(path, record)
        elif wait is None or content is None:
            changes.differ(path, record, stamp)
            same_size = record.stamp is None or record.stamp.size == stamp.size
            self.settling.note(path, stamp, doubted=same_size and CREATED not in record.places)
        elif record.checksum not in (None, content.checksum):
            changes.modify(path, record, stamp)
            wait.doubted, wait.due = False, wait.quiet
        elif CREATED in record.places and (time.monotonic() < wait.quiet or self.folder.lacks_marker(path)):
            wait.doubted, wait.due = False, wait.quiet
        else:
            changes.complete(path, record, stamp, content)
            del self.settling.waits[path]

    def _refused(self, path: str, before: Record | None, refusal: Refused) -> None:
        """If the item has changed, someone else was first. If not, the model itself said no, and would again.

        One that someone else has both created and removed looks unchanged.
        """
        if isinstance(refusal, AlreadyExists) or self.records.known.get(path) != before:
            self.settling.waits.pop(path, None)
            self.want_scan()
            return
        self._unreadable[path] = str(refusal)
        with contextlib.suppress(OSError):
            if stamp := Probe()(path):
                self.settling.waits[path] = Wait(stamp, 0, math.inf, False, problem=str(refusal), refused=True)

    def describe_problems(self) -> str | None:
        if not (problems := self.problems):
            return None
        path, more = min(problems), len(problems) - 1
        others = f" So it is with {more:,} more in {escape_path(self.folder.path)}." if more else ""
        return f"{escape_path(path)} cannot be recorded: {problems[path].rstrip('.')}.{others}"


def _is_replaced(record: Record, stamp: Stamp | None) -> bool:
    """Whether the file that the record is about no longer has this name."""
    return stamp is None or (record.stamp is not None and record.stamp.inode != stamp.inode)


def _is_back(path: str) -> bool:
    with contextlib.suppress(OSError):
        return Probe()(path) is not None
    return False


def _is_below(path: str, folders: Collection[str]) -> bool:
    while path := path.rpartition("/")[0]:
        if path in folders:
            return True
    return False

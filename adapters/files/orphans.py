"""Items that were left behind when their folder was given another model or prefix.

No watcher follows them any more, so they must not count. They are doubted and not ended, since the change may be a
mistake, such as a watcher started away from its configuration: going back then confirms them, with all their links.
To find them, the store remembers each way in which this machine has named files.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import shlex
from collections.abc import Callable, Iterator
from typing import NamedTuple

from activedata import BatchError, Client, Event, Item, Refused
from activedata.adapters.files.locations import Address, Locations, decode, encode, escape_path, unescape_path
from activedata.adapters.files.model import HIDDEN, family

_PER_COMMIT = 200


class _Naming(NamedTuple):
    """Below the folder `top`, files were items of `model`, with ids that start with `prefix`."""

    top: str
    model: str
    prefix: str

    @classmethod
    def of(cls, top: str, address: Address) -> _Naming:
        """Taken as far up as it holds, so that all the folders of one location share one."""
        prefix = address.id
        while top and prefix.count("/") > 2 and prefix.endswith(last := encode(top[top.rindex("/") :])):
            top, prefix = top[: top.rindex("/")], prefix.removesuffix(last)
        return cls(top, address.model, prefix)


class Orphans:
    def __init__(self, ad: Client, locations: Locations, folder: str, report: Callable[[Event], None]) -> None:
        self._ad = ad
        self._locations = locations
        self._folder = folder.rstrip("/")
        self._report = report
        self._checkpoint = "watch-namings:" + hashlib.sha256(os.fsencode(locations.host)).hexdigest()
        self._present = {_Naming.of(top, address) for top, address in locations.within(folder).items()}
        self._searched = False
        self.alarm = f"orphans:file://{locations.host}{encode(self._folder)}"
        """Not named by the folder's id, which is what changes."""
        self.message: str | None = None

    def review(self, end: bool) -> None:
        """Doubts the orphans, or ends them. It must come before any item is made under the present naming."""
        namings = self._remember()
        if self._searched and self.message is None:
            return
        found = list(self._find(namings))
        for start in range(0, len(found), _PER_COMMIT):
            self._publish(found[start : start + _PER_COMMIT], end)
        left = list(self._find(namings)) if end else found
        self.message, self._searched = self._describe(left) if left else None, True

    def _remember(self) -> set[_Naming]:
        saved = self._ad.checkpoint(self._checkpoint, [])
        namings = {_Naming(top and str(unescape_path(top)), model, prefix) for top, model, prefix in saved}
        if not self._present <= namings:
            namings |= self._present
            with self._ad.batch() as batch:
                batch.checkpoint(self._checkpoint, [[escape_path(top), *rest] for top, *rest in sorted(namings)])
        return namings

    def _find(self, namings: set[_Naming]) -> Iterator[tuple[Item, Address]]:
        """Each orphan, with the address that its file has now."""
        seen = set()
        for naming in sorted(namings):
            outer, inner = sorted((naming.top, self._folder), key=len)
            if {naming} == self._present or not f"{inner}/".startswith(f"{outer}/"):
                continue
            start = f"{naming.prefix}{encode(inner.removeprefix(naming.top))}/"
            for item in self._ad.find(naming.model, prefix=start, live=True):
                path = naming.top + decode(item.id.removeprefix(naming.prefix))
                address, ref = self._locations.resolve_real(path), (item.model, item.id)
                if ref != (address.model, address.id) and ref not in seen and self._is_orphan(item, path):
                    seen.add(ref)
                    yield item, address

    def _is_orphan(self, item: Item, path: str) -> bool:
        """Whether a watcher saw it at that path, and its id has not gone with its storage to another one."""
        if item.facts.get("path") != escape_path(path) or not item.facts.keys() & {"stat", "seen"}:
            return False
        elsewhere = self._locations.path(item.id)
        address = elsewhere and self._locations.resolve_real(str(elsewhere))
        return not address or (address.model, address.id) != (item.model, item.id)

    def _publish(self, orphans: list[tuple[Item, Address]], end: bool) -> None:
        models, batch = self._ad.models(), self._ad.batch()
        with contextlib.suppress(BatchError), batch:  # one that is refused stays an orphan, and keeps up the alarm
            for item, address in orphans:
                # Never `remove`, which would tell handlers that the file is gone.
                names = ["rename"] if end else family(models[item.model], "doubt", [t.place for t in item.tokens])
                facts = {"renamed_to": address.id} if end else {HIDDEN: True}
                for name in names:
                    batch.publish(f"{item.model}.{name}", item.id, facts=facts, if_version=item.version)
        for result in batch.results:
            if not isinstance(result, Refused):
                self._report(result)

    def _describe(self, orphans: list[tuple[Item, Address]]) -> str:
        (item, address), folder = orphans[0], escape_path(self._folder or "/")
        others = f", and so it is with {len(orphans) - 1:,} more" if len(orphans) > 1 else ""
        return (
            f"{folder} was watched with another model or prefix: {item.model} {item.id} is now {address.model} "
            f"{address.id}{others}. Nothing follows the old items, so they are in doubt. Go back to the old "
            f"[locations], or end them with: activedata watch --once --end-orphans {shlex.quote(folder)}"
        )

"""Telling files that were deleted from storage that is not there.

The store remembers which folder stood at the watched path, and at each mount point below it. Files that vanish
from that same folder were deleted. If another folder stands there and most of the files are missing, the storage
is taken to be away, and nothing below that path is believed.
"""

from __future__ import annotations

import hashlib
import os
import shlex
from collections.abc import Collection, Mapping

from activedata import Client
from activedata.adapters.files.folder import Folder
from activedata.adapters.files.locations import escape_path, unescape_path
from activedata.adapters.files.records import Record


class Mounts:
    def __init__(self, ad: Client, folder: Folder, host: str) -> None:
        self._ad = ad
        self._folder = folder
        self._checkpoint = "watch:" + hashlib.sha256(os.fsencode(f"{host}:{folder.path}")).hexdigest()
        self._seen: dict[str, str | None] = {}
        self.away: dict[str, str] = {}
        """A message for each path whose storage is away."""

    def hides(self, path: str) -> bool:
        return bool(self.away) and any(path.startswith(os.path.join(point, "")) for point in self.away)

    def moved(self) -> bool:
        """Whether anything has come or gone since the last `review`."""
        return any(_identity(point) != seen for point, seen in self._seen.items())

    def disk(self) -> str | None:
        """The `disk_of` the folder, as the last `review` by any process believed it to be."""
        trusted: str = self._ad.checkpoint(self._checkpoint, {}).get(escape_path(self._folder.path), "")
        return trusted.partition(":")[0] or None

    def review(self, known: Mapping[str, Record], missing: Collection[str], accept_missing: bool) -> None:
        """Decides what is away, just after a walk that did not find the `missing` ones among the `known` files."""
        saved = self._ad.checkpoint(self._checkpoint, {})
        trusted = {str(unescape_path(point)): identity for point, identity in saved.items()}
        mounted = {self._folder.path, *self._mount_points()}
        self._seen = {point: _identity(point) for point in sorted(mounted | trusted.keys())}
        self.away = {}
        for point, identity in self._seen.items():
            if self.hides(point) or (identity is not None and identity == trusted.get(point)):
                continue
            top = os.path.join(point, "")
            lost = sum(path.startswith(top) for path in missing)
            total = sum(path.startswith(top) and not record.expected for path, record in known.items())
            if 2 * lost > total and not accept_missing:
                self.away[point] = self._message(point, identity, lost, total)
            elif identity is not None and point in mounted:
                trusted[point] = identity
            elif identity is not None or lost or not total:  # else it could only not be looked at
                trusted.pop(point, None)
        if (value := {escape_path(point): identity for point, identity in trusted.items()}) != saved:
            with self._ad.batch() as batch:
                batch.checkpoint(self._checkpoint, value)

    def _mount_points(self) -> list[str]:
        import psutil

        return [m.mountpoint for m in psutil.disk_partitions(all=True) if m.mountpoint.startswith(self._folder.top)]

    def _message(self, point: str, identity: str | None, lost: int, total: int) -> str:
        what = "has vanished" if identity is None else "is not the folder that was there before"
        return (
            f"{escape_path(point)} {what}, and {lost:,} of its {total:,} files are missing. Is it mounted? "
            "Its files are in doubt until it is back. If they really are gone, run: "
            f"activedata watch --once --accept-missing {shlex.quote(escape_path(self._folder.path))}"
        )


def disk_of(path: str) -> str:
    """The file system's own id outlives a reboot and tells two disks in one slot apart, where there is one."""
    return str(os.statvfs(path).f_fsid or os.lstat(path).st_dev)


def _identity(path: str) -> str | None:
    try:
        return f"{disk_of(path)}:{os.lstat(path).st_ino}"
    except OSError:
        return None

"""Which file system a path is on."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import psutil


class Mount(NamedTuple):
    point: str
    kind: str


def mount_of(path: Path) -> Mount | None:
    """Of a path with no links in it. Where several are mounted at one point, the last is on top."""
    mounts = [each for each in psutil.disk_partitions(all=True) if path.is_relative_to(each.mountpoint)]
    found = max(reversed(mounts), key=lambda each: len(each.mountpoint), default=None)
    return None if found is None else Mount(found.mountpoint, found.fstype)

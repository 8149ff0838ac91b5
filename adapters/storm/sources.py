"""The file or item that a spout's tuples come from."""

from __future__ import annotations

import os
import time
import uuid
import zlib
from collections.abc import Callable, Sequence
from typing import IO, Any

from activedata import Client, Config, InvalidInput, Item
from activedata.adapters.files.content import Stamp
from activedata.adapters.files.locations import Locations
from activedata.adapters.files.model import FILE
from activedata.adapters.provenance.files import File, Files, Sight
from activedata.adapters.stock import provide
from activedata.adapters.storm.spouts import UNNAMED, SpoutSide
from activedata.dataflow.streams import INPUT
from activedata.dataflow.streams.flights import Link
from activedata.errors import quote

Readable = str | os.PathLike[str] | IO[Any] | tuple[str, str] | tuple[str, str, int]


class Source:
    """It counts as processed once `end` has been called, and every tuple that it emitted has been acked."""

    def __init__(self, side: SpoutSide, emit: Callable[..., Any], what: Readable, shared: bool, url: str) -> None:
        name, edition, link = _of_item(what, shared) if isinstance(what, tuple) else of_file(what, url)
        self._side, self._emit, self._strays = side, emit, side.strays
        self._input = side.feed.open(name, edition, shared, link)

    def emit(self, values: Sequence[Any], *, line: int | None = None, tup_id: Any = None, **options: Any) -> Any:
        """As the spout's own. `line` is by default the tuple's number. With no `tup_id`, the adapter replays it."""
        self._side.source = self._input, line
        try:
            return self._emit(values, tup_id=UNNAMED if tup_id is None else tup_id, **options)
        except Exception:  # the spout may go on to its next line, and to `end`
            self._side.feed.lose(self._input)
            raise
        finally:
            self._side.source = None, None

    def end(self) -> None:
        """Says that all of it, or all of this task's share, has been emitted."""
        if not self._input.is_ended and not self._input.tuples and self._side.strays > self._strays:
            raise InvalidInput("This source has emitted nothing, while the spout has. Call source.emit, not self.emit.")
        self._side.feed.end(self._input)


def of_file(what: Any, url: str) -> tuple[str, str, Link]:
    """Its name, its edition and its link, as `Feed.open` takes them."""
    try:
        path = os.path.realpath(what.name if hasattr(what, "fileno") else what)
        stamp = Stamp.of(os.fstat(what.fileno()) if hasattr(what, "fileno") else os.stat(path))
    except OSError as error:
        raise InvalidInput(f"{quote(str(what))} cannot be a source: {error.strerror}.") from None
    except (TypeError, AttributeError):
        raise InvalidInput(f"A source is a path, an open file or a (model, id), not {quote(what)}.") from None

    def link(ad: Client, id: str) -> bool:
        """It may run long after the file was opened, and other content must not count as processed."""
        config = Config.for_store(url)
        locations = Locations.from_config(config)
        file = File(locations.resolve_real(path), path)
        if (now := file.stamp()) is not None and now[1:3] != stamp[1:3]:
            _remark(ad, id, "It changed after it was opened, so it never counts as processed.")
            return False
        if not _is_linked(ad, id):
            files = Files(ad, locations, provide(ad, [FILE], locations, config))
            sight = files.observe([file])[file] if now == stamp else None
            _link(ad, id, sight.ref if isinstance(sight, Sight) and sight.stamp == stamp else None)
        return True

    # The inode is left out, since the tasks that share a file may see it through different mounts.
    return path, f"{zlib.crc32(repr(stamp[1:]).encode()):08x}", link


def _of_item(ref: tuple[Any, ...], shared: bool) -> tuple[str, str, Link]:
    if [type(part) for part in ref] not in ([str, str], [str, str, int]) or (shared and len(ref) == 2):
        raise InvalidInput(
            f"An item is a (model, id) or, as it must be if shared, a (model, id, version): {quote(ref)}."
        )
    opened = time.monotonic()

    def link(ad: Client, id: str) -> bool:
        if not _is_linked(ad, id):
            [item] = ad.items([ref])
            _link(ad, id, item.ref if item and (len(ref) == 3 or was_current(ad, item, opened)) else None)
        return True

    return f"{ref[0]}:{ref[1]}", f"v{ref[2]}" if len(ref) == 3 else uuid.uuid4().hex[:8], link


def was_current(ad: Client, item: Item, moment: float) -> bool:
    """Whether no earlier version can have been read at that `time.monotonic()`.

    It compares two ages, each by one clock: neither this host's nor the publisher's need agree with the service's.
    """
    if item.version == 1:
        return True
    first = next(ad.follow(since=item.seq - 1, timeout=0), None)
    return first is not None and (ad.status().now - first.recorded).total_seconds() > time.monotonic() - moment


def _is_linked(ad: Client, id: str) -> bool:
    return ad.lifecycle(INPUT.name, id, limit=1).size > 1


def _link(ad: Client, id: str, ref: tuple[str, str, int] | None) -> None:
    if ref is None:
        _remark(ad, id, "It is linked to nothing: what was opened is unknown, or has moved.")
    else:
        ad.link((INPUT.name, id), ref)


def _remark(ad: Client, id: str, note: str) -> None:
    if ad.item(INPUT.name, id).facts.get("note") != note:
        ad.annotate(INPUT.name, id, facts={"note": note})

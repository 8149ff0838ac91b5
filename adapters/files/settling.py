"""The files that are waiting to be complete, and the reading of those whose time has come.

Quiet is measured on this process's own clock, from when it first saw a stamp. A file's times come from another
machine's clock, or from `rsync -t`, and say nothing about how long it has been still.
"""

from __future__ import annotations

import errno
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future

import attrs

from activedata.adapters.files import content
from activedata.adapters.files.content import Content, Stamp
from activedata.adapters.files.disk import open_for_writing, reason
from activedata.adapters.files.folder import Folder

_FILES_PER_JOB = 500
_BYTES_PER_JOB = 64 << 20
_COARSEST_TIMES = 2.0
"""Seconds. Until its times have had a chance to tick, a file can change and keep its stamp."""
_SHORTEST_RETRY = 0.05


@attrs.define
class Wait:
    stamp: Stamp
    quiet: float
    """When it will have been still for long enough."""
    due: float
    """When to take it up next. Infinite if only news can help."""
    doubted: bool
    content: Content | None = None
    problem: str | None = None
    refused: bool = False
    """Whether the problem is that the model said no, which asking again would not change."""


Verdict = Content | OSError | None


class Settling:
    def __init__(self, folder: Folder, owns: Callable[[str], bool], stop: threading.Event) -> None:
        self._folder = folder
        self._owns = owns
        self._stop = stop
        self._job: Future[list[tuple[str, Wait, Verdict]]] | None = None
        self.waits: dict[str, Wait] = {}
        self.deadline = math.inf
        """After this, a file that is still being written gets no more time."""

    @property
    def next_due(self) -> float:
        return math.inf if self._job else min((wait.due for wait in self.waits.values()), default=math.inf)

    @property
    def busy(self) -> bool:
        return self._job is not None or any(wait.due < math.inf for wait in self.waits.values())

    def note(self, path: str, stamp: Stamp, doubted: bool) -> None:
        """Starts the wait, or starts it again if the file has changed. A `doubted` file was complete before."""
        old, now, settle = self.waits.get(path), time.monotonic(), self._folder.settle
        if old is None or old.stamp != stamp:
            due = now + (min(settle, _COARSEST_TIMES) if doubted else settle)
            self.waits[path] = Wait(stamp, now + settle, math.inf if old and now > self.deadline else due, doubted)
        elif old.doubted and not doubted:
            old.doubted, old.due = False, old.quiet

    def postpone(self, wait: Wait) -> None:
        now = time.monotonic()
        wait.due = math.inf if now > self.deadline else now + max(min(self._folder.settle, 1), _SHORTEST_RETRY)

    def retry(self) -> None:
        """Takes up again the files that lacked a marker or could not be read."""
        for wait in self.waits.values():
            if wait.due == math.inf and not wait.refused:
                wait.due = wait.quiet

    def read(self, path: str, stamp: Stamp) -> Verdict:
        try:
            if self._owns(path):
                return OSError(errno.EPERM, "It is another name for one of the store's own files")
            return content.read(path, stamp, self._stop)
        except OSError as error:
            return error

    def start(self, pool: Executor, done: Callable[[], None]) -> None:
        """Has the next files that are due read in the background, unless some are being read."""
        if self._job is not None:
            return
        now, room = time.monotonic(), _BYTES_PER_JOB
        chosen: list[tuple[str, Wait]] = []
        for path, wait in self.waits.items():
            if wait.due > now:
                continue
            if not wait.doubted and self._folder.lacks_marker(path):
                wait.due = math.inf
                continue
            room -= 0 if wait.content else wait.stamp.size
            if chosen and (room < 0 or len(chosen) == _FILES_PER_JOB):
                break
            chosen.append((path, wait))
        if chosen:
            self._job = pool.submit(self._read_all, chosen)
            self._job.add_done_callback(lambda _: done())

    def finished(self) -> list[str]:
        """The files whose reading has ended. Those that were read whole have their `content`."""
        if self._job is None or not self._job.done():
            return []
        job, self._job = self._job, None
        current = [(path, wait, verdict) for path, wait, verdict in job.result() if self.waits.get(path) is wait]
        for _, wait, verdict in current:
            if isinstance(verdict, OSError):
                wait.due, wait.problem = math.inf, reason(verdict)
            else:
                wait.content, wait.problem = verdict, None
                self.postpone(wait)
        return [path for path, _, _ in current]

    def _read_all(self, chosen: list[tuple[str, Wait]]) -> list[tuple[str, Wait, Verdict]]:
        unfinished = open_for_writing(self._folder.top)
        return [
            (path, wait, None if path in unfinished else wait.content or self.read(path, wait.stamp))
            for path, wait in chosen
        ]

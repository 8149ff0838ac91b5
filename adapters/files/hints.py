"""The system's notifications. They only make the watcher quicker: any of them may be lost."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable

from activedata.adapters.files.folder import Folder
from activedata.logs import logger

_MOST = 10_000
_FIRST_PAUSE = 0.25


class Hints:
    """Listens on a thread of its own from `start` to `close`, and calls `wake` when there is something to `take`."""

    def __init__(self, folder: Folder, matters: Callable[[str], bool], wake: Callable[[], None]) -> None:
        self._folder = folder
        self._matters = matters
        self._wake = wake
        self._closed = threading.Event()
        self._lock = threading.Lock()
        self._paths: set[str] = set()
        self._incomplete = False
        self._thread = threading.Thread(target=self._listen, name="activedata-hints", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def take(self) -> tuple[set[str], bool]:
        """The paths that may have changed, and whether others are known to have been missed."""
        with self._lock:
            taken = self._paths, self._incomplete
            self._paths, self._incomplete = set(), False
        return taken

    def _give(self, paths: set[str], incomplete: bool) -> None:
        if paths or incomplete:
            with self._lock:
                self._paths |= paths
                self._incomplete |= incomplete
                if len(self._paths) > _MOST:
                    self._paths, self._incomplete = set(), True
            self._wake()

    def _listen(self) -> None:
        import watchfiles

        pause, warned = _FIRST_PAUSE, False
        while not self._closed.is_set():
            listening = False
            try:
                root = os.stat(self._folder.path)
                for changes in watchfiles.watch(
                    self._folder.path,
                    watch_filter=None,
                    debounce=200,
                    step=20,
                    rust_timeout=200,
                    yield_on_timeout=True,
                    stop_event=self._closed,
                    ignore_permission_denied=True,
                ):
                    # What happened before the listening began was missed.
                    self._give({path for _, path in changes if self._matters(path)}, not listening)
                    listening, pause = True, _FIRST_PAUSE
                    if not os.path.samestat(root, os.stat(self._folder.path)):
                        break
            except Exception as error:  # noqa: BLE001 - no folder, no watches left, a name that is not UTF-8, ...
                listening |= "Unable to decode path" in str(error)  # that was a notification
                if not (listening or warned or isinstance(error, FileNotFoundError)):
                    warned = True
                    logger(__name__).warning("no notifications, only scans", folder=self._folder.path, error=str(error))
            self._give(set(), listening)
            self._closed.wait(pause)
            pause = min(2 * pause, max(self._folder.rescan, _FIRST_PAUSE))

"""A task's activities, as a trace for `activedata profile`.

Work with no pause in it is one activity, however many tuples it covers. A tuple or an ack is a message only if it ends
a pause, since no other can be on a critical path. Its two ends are logged by two tasks, and matched by its origin.
"""

from __future__ import annotations

import json
import os
import threading
import time
import zlib
from collections import deque
from typing import Any

from activedata.dataflow.streams.settings import Identity
from activedata.logs import logger

LARGEST = 256 * 2**20
"""Bytes at which a run's trace on one machine stops growing."""
_PAUSE = 0.001
_LONGEST = 0.5
_WAITING = 100_000


class Activities:
    """The tasks on one machine append to one file, each from a thread of its own."""

    def __init__(self, folder: str, who: Identity) -> None:
        self._path, self._worker, self._stage = os.path.join(folder, f"{who.run}.jsonl"), who.task, who.component
        self._name = f"{who.component}/{who.task}"
        self._lines: deque[dict[str, Any]] = deque(maxlen=_WAITING)
        self._began = self._ended = time.time()
        self._sent: dict[object, tuple[object, float]] = {}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._write, name="activedata activities", daemon=True)
        self._thread.start()

    def work(self, start: float, end: float, sender: object, origin: object, pause: str | None = None) -> None:
        """It began with a message from a task, or from "ack". Or `pause` says what the time before it went on."""
        start, end = max(start, self._ended), max(end, self._ended)
        if start - self._ended >= _PAUSE:
            self._flush()
            if sender is not None:
                self._add(self._ended, start, receives=_key(sender, origin), stage=self._stage)
            elif pause is not None:
                self._add(self._ended, start, activity=pause, stage=self._stage)
            self._began = start
        self._ended = max(start, end)
        if end - self._began >= _LONGEST:
            self._flush()

    def send(self, origin: object, *, is_ack: bool = False) -> None:
        sender, now = "ack" if is_ack else self._worker, time.time()
        last, at = self._sent.get(sender, (None, 0.0))
        if origin != last or now - at >= _PAUSE:
            self._sent[sender] = origin, now
            self._add(now, now, sends=_key(sender, origin))

    def close(self) -> None:
        self._flush()
        self._stop.set()
        self._thread.join(1)

    def _flush(self) -> None:
        if self._ended > self._began:
            self._add(self._began, self._ended, stage=self._stage)
        self._began = self._ended

    def _add(self, start: float, end: float, **fields: str) -> None:
        self._lines.append({"worker": self._name, "start": start, "end": end, **fields})

    def _write(self) -> None:
        try:
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            with open(self._path, "ab", buffering=0) as file:
                is_last = False
                while not is_last and os.fstat(file.fileno()).st_size < LARGEST:
                    is_last = self._stop.wait(0.25)
                    file.write(
                        "".join(f"{json.dumps(self._lines.popleft())}\n" for _ in range(len(self._lines))).encode()
                    )
        except OSError as error:
            logger(__name__).warning("activities are not recorded", file=self._path, error=error.strerror)


def _key(sender: object, origin: object) -> str:
    return f"{sender}/{zlib.crc32(ascii(origin).encode()):x}"

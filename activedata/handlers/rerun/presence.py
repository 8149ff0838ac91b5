"""Which runners are alive. One claim covers all of a runner's tasks, so a task costs no more than its transitions."""

from __future__ import annotations

import contextlib
import functools
import os
import socket
import threading
import time
import uuid
from pathlib import Path

import psutil

from activedata import ActiveDataError, Claim, Claimed, Client, NotEnabled, Stale
from activedata.handlers.rerun.model import RUNNER

TTL = 30.0
"""Seconds of silence after which a runner on another machine is given up."""
_RENEWALS = 6
_ASK_EVERY = 1.0


class Presence:
    """It appears in the store only when it is first needed, so a run with nothing to do writes nothing."""

    def __init__(self, ad: Client, pipeline: str) -> None:
        self.id = uuid.uuid4().hex
        self._ad, self._pipeline = ad, pipeline
        self._over = threading.Event()
        self._thread: threading.Thread | None = None
        self._alive_at: dict[str, float] = {}

    def appear(self) -> None:
        if self._thread is None:
            facts = {"pipeline": self._pipeline, "host": socket.gethostname(), "pid": os.getpid()}
            self._ad.create(RUNNER.name, self.id, facts=facts | {"machine": _machine(), "born": _born(os.getpid())})
            claim = self._ad.claim(RUNNER.name, self.id, ttl=TTL)
            self._thread = threading.Thread(target=self._renew, args=(claim,), name="activedata runner", daemon=True)
            self._thread.start()

    def leave(self) -> None:
        if self._thread is not None:
            self._over.set()
            self._thread.join()
            with contextlib.suppress(ActiveDataError):  # then its claim runs out
                self._ad.publish(f"{RUNNER.name}.leave", self.id)

    def is_alive(self, runner: str) -> bool:
        if runner == self.id:
            return False  # it asks only about tasks that it is not running
        if time.monotonic() - self._alive_at.get(runner, -_ASK_EVERY) < _ASK_EVERY / 5:
            return True
        [item] = self._ad.items([(RUNNER.name, runner)])
        if item is None or not item.live:
            return False
        facts = item.facts
        if facts["machine"] != _machine() or not facts["machine"] or _born(facts["pid"]) == facts["born"]:
            try:
                self._ad.claim(RUNNER.name, runner, ttl=_ASK_EVERY).release()
            except Claimed:
                self._alive_at[runner] = time.monotonic()
                return True
        with contextlib.suppress(NotEnabled):
            self._ad.publish(f"{RUNNER.name}.leave", runner)
        return False

    def check(self) -> None:
        """After it was given up for dead, it comes back under another name."""
        if self._thread is not None and not self._ad.item(RUNNER.name, self.id).live:
            self._over.set()
            self._thread.join()
            self.id, self._thread, self._over = uuid.uuid4().hex, None, threading.Event()

    def _renew(self, claim: Claim) -> None:
        over = self._over
        while not over.wait(TTL / _RENEWALS):
            with contextlib.suppress(ActiveDataError):  # an outage may end before the claim does
                try:
                    claim.renew()
                except Stale:
                    claim.release()
                    claim = self._ad.claim(claim.model, claim.id, ttl=TTL)
        with contextlib.suppress(ActiveDataError):
            claim.release()


@functools.cache
def _machine() -> str:
    """The same for processes that can see each other's ids, and for no others. Empty if there is no telling."""
    with contextlib.suppress(OSError):
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}/{os.stat('/proc/self/ns/pid').st_ino}"
    return ""


def _born(pid: int) -> int | None:
    """Seconds after the machine started, which tell a process from a later one with its id."""
    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else round(process.create_time() - psutil.boot_time())
    except psutil.Error:
        return None

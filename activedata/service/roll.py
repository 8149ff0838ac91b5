"""Who is alive, among the workers that open the store themselves and those that come through a broker."""

from __future__ import annotations

from collections.abc import Callable

from activedata.store.database import Attendance

REMOTE = "remote/"
"""The start of the name of every worker that comes through a broker."""
SERVE = "serve"
"""The name under which the active `serve` attends, on behalf of those."""


class Roll:
    """`hears` is the active `serve`'s own knowledge. Any other process trusts a remote worker while there is one."""

    def __init__(self, attendance: Attendance, hears: Callable[[str], bool] | None) -> None:
        self._attendance = attendance
        self._hears = hears

    def join(self, worker: str) -> None:
        self._attendance.join(SERVE if worker.startswith(REMOTE) else worker)

    def leave(self, worker: str) -> None:
        if not worker.startswith(REMOTE):
            self._attendance.leave(worker)

    def is_alive(self, worker: str) -> bool:
        if not worker.startswith(REMOTE):
            return self._attendance.is_alive(worker)
        return self._hears(worker) if self._hears else self._attendance.is_alive(SERVE)

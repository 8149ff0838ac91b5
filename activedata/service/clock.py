"""The service's source of time."""

from __future__ import annotations

import time


class Clock:
    """The system's clock. Tests pass one that they move themselves."""

    def microseconds(self) -> int:
        return time.time_ns() // 1_000

    def skip_to(self, moment: int) -> None:
        """Told when there is nothing to do until then but wait. A real clock cannot help."""

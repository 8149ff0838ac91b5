"""Notices a database that has gone back in time.

A process keeps items in memory and cursors into the log, and may have acted on any event that it has seen. After a
restore, or a failover to a replica that lagged, the same seqs are given to other events. So every transaction notes
how far the store has come, and a new connection is used only if that point is still in the store's past.
"""

from __future__ import annotations

from typing import NamedTuple

from activedata.store.log import RUN
from activedata.store.postgres_connection import Connection

LANDMARK = (
    "SELECT store, catalog, epoch, saved, swept, dropped, coalesce(last, 0), crc "
    "FROM head LEFT JOIN (SELECT last, crc FROM log ORDER BY last DESC LIMIT 1) AS newest ON true"
)


class Landmark(NamedTuple):
    """A row of `LANDMARK`."""

    store: str
    catalog: int
    epoch: int
    saved: int
    swept: int
    dropped: int
    last: int
    crc: int | None

    @property
    def seq(self) -> int:
        return max(self.saved, self.last)

    def is_behind(self, connection: Connection) -> bool:
        """Whether the store on that connection is at this point, or has gone on from it."""
        connection.queue("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        connection.queue(LANDMARK)
        connection.queue("SELECT crc FROM log WHERE last = $1", (self.last,))
        connection.queue("COMMIT")
        [row], checksums = connection.answers()
        now = Landmark(*row)
        if not (self.seq or self.catalog):  # nothing had happened, and a copy may have filled the store since
            return True
        if now.store != self.store or now.seq < self.seq or now.catalog < self.catalog or now.epoch < self.epoch:
            return False
        pruned = now.dropped > self.dropped and now.swept > self.last - RUN
        return self.crc is None or checksums == [(self.crc,)] or pruned

"""The store and the folder together: commits, and the removal of files that are no longer wanted."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from activedata import Batch, Client, InvalidInput
from activedata.handlers.rerun.channels.folder import Folder
from activedata.handlers.rerun.channels.ledger import Ledger, State
from activedata.handlers.rerun.channels.model import BLOCK, RELEASED, WORKFLOW

T = TypeVar("T")
_COLLECTED_PER_COMMIT = 5_000


class Storage:
    def __init__(self, ad: Client, name: str, root: Path) -> None:
        self.ledger = Ledger(ad, name)
        self.folder = Folder(root / name, self.ledger.identity)
        if any(channel.head for channel in self.ledger.read().channels.values()) and not self.folder.exists():
            raise InvalidInput(
                f'Workflow "{name}" has blocks, and they are not under {root}. Give the root that it had before, '
                "or move its whole folder here."
            )
        self.folder.make()

    def change(self, decide: Callable[[State, Batch], T]) -> T:
        """As `Ledger.change`. Taking turns keeps lost races, each of which is a refusal, out of the log."""
        with self.folder.turn("commit"):
            return self.ledger.change(decide)

    def collect(self, patience: float = 0) -> int | None:
        """Removes released and abandoned blocks. Returns how many, or None if readers or writers stayed too long."""
        if not self.folder.pending() and not self._released(1):
            return 0
        with self.folder.unused(patience) as alone:
            return self._remove_abandoned() + self._remove_released() if alone else None

    def _released(self, most: int) -> list[tuple[str, str]]:
        found = self.ledger.ad.find(BLOCK.name, place=RELEASED, prefix=self.ledger.id(""))
        return [(item.id, item.facts["file"]) for item in itertools.islice(found, most)]

    def _remove_released(self) -> int:
        def remove(_: State, batch: Batch) -> int:
            blocks = self._released(_COLLECTED_PER_COMMIT)
            for id, file in blocks:  # the file goes first, so that a kill leaves the record of what is still to do
                self.folder.remove(id.split("/")[1], file)
                batch.publish(f"{BLOCK.name}.collect", id)
            return len(blocks)

        count = 0
        while self._released(1):
            count += self.change(remove)
        return count

    def _remove_abandoned(self) -> int:
        ledger, count = self.ledger, 0
        if not (pending := self.folder.pending()):
            return 0
        # A dead writer's commit may still be on its way to the store. After this one, it can only be refused.
        self.change(lambda _, batch: batch.annotate(WORKFLOW.name, ledger.name, facts={"unsettled": len(pending)}))
        committed = {
            (channel, row[-1])
            for channel in {channel for channel, _ in pending}
            for row in ledger.ad.rows(BLOCK.name, prefix=ledger.id(channel, ""), facts=["file"])
        }
        for channel, file in pending:
            if (channel, file) not in committed:
                self.folder.remove(channel, file)
                count += 1
            self.folder.settle(channel, file)
        return count

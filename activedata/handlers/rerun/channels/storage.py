"""The store and the folder together: commits, and the removal of files that are no longer wanted."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from activedata import Batch, Client, InvalidInput
from activedata.handlers.rerun.channels.folder import Folder
from activedata.handlers.rerun.channels.ledger import Ledger, State
from activedata.handlers.rerun.channels.model import BLOCK, WORKFLOW

T = TypeVar("T")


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
        if not self.folder.pending() and not self._has_garbage():
            return 0
        with self.folder.unused(patience) as alone:
            return self._remove_abandoned() + self._remove_released() if alone else None

    def _has_garbage(self) -> bool:
        return any(channel.has_garbage for channel in self.ledger.read().channels.values())

    def _remove_released(self) -> int:
        def remove(state: State, batch: Batch) -> int:
            for name, channel in state.channels.items():
                state.channels[name], slots = channel.swept()
                for block in self.ledger.blocks(name, slots):
                    self.folder.remove(name, block.file)  # first, so that a kill leaves the record of what is to do
                    batch.publish(f"{BLOCK.name}.collect", block.id)
            return len(batch)

        count = 0
        while self._has_garbage():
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

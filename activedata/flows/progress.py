"""The blocks of one run, as the store is told of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from activedata import Client
from activedata.flows.flow import Block, Flow
from activedata.flows.model import BLOCK, FAILED, FINISHED, REUSED, SKIPPED
from activedata.flows.report import Outcome
from activedata.net.text import storable

_TRANSITIONS = {FINISHED: "finish", FAILED: "fail", REUSED: "reuse", SKIPPED: "skip"}


class Progress:
    """News waits for `send`, so that one block's end and the next one's start share a commit."""

    def __init__(self, ad: Client, flow: Flow, run: tuple[str, str, int]) -> None:
        self.outcomes: dict[Block, Outcome] = {}
        self._ad, self._flow, self._run = ad, flow, run
        self._uncreated, self._news = list(flow.blocks), list[tuple[str, Block, dict[str, Any]]]()
        if BLOCK.name not in ad.models():
            ad.register(BLOCK)

    def start(self, blocks: Sequence[Block]) -> None:
        self._news += [("start", block, {}) for block in blocks]
        self.send()

    def end(self, blocks: Sequence[Block], place: str, seconds: float | None = None, error: str | None = None) -> None:
        """The seconds are the last one's."""
        for block in blocks:
            own = seconds if block is blocks[-1] else None
            self.outcomes[block] = Outcome(block.name, block.kind, place, own)
            self._news.append((_TRANSITIONS[place], block, {"seconds": own, "error": error and storable(error, 4_000)}))

    def send(self) -> None:
        (uncreated, self._uncreated), (news, self._news) = (self._uncreated, []), (self._news, [])
        with self._ad.batch() as batch:
            for block in uncreated:
                texts = {"flow": self._flow.name, "name": block.name, "kind": block.kind, "site": str(block.site)}
                facts = {name: storable(text, 1_000) for name, text in texts.items()}
                batch.create(BLOCK.name, self._id(block), facts=facts, part_of=[self._run])
            for name, block, told in news:
                batch.publish(f"{BLOCK.name}.{name}", self._id(block), facts=told)

    def _id(self, block: Block) -> str:
        return f"{self._run[1]}/{storable(block.name, 4_000)}"

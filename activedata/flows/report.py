"""What became of a run."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import attrs

from activedata import ActiveDataError
from activedata.dataflow.findings import Suspect


class Outcome(NamedTuple):
    name: str
    kind: str
    place: str
    """As in the model `block`."""
    seconds: float | None = None
    """None for a block that ran inside the loop of a later one, whose seconds include it."""


@attrs.frozen
class Report:
    run: str
    """The id of its `run`."""
    blocks: list[Outcome]
    outputs: list[str]
    reported: Counter[str]
    """How many records were reported under each name, such as those with a value that does not fit its type."""
    suspects: list[Suspect]
    """Up to 100 of each, with their files and lines."""
    skipped: int
    culprits: list[Suspect]
    """With `on_crash="skip"`: how many records crashed a block, and those records."""


class FlowFailed(ActiveDataError):
    """A block or a hook raised. `culprit` is the record that did it, if one did, and the error is its `__cause__`."""

    def __init__(self, message: str, block: str | None = None, culprit: Suspect | None = None) -> None:
        super().__init__(message)
        self.block, self.culprit = block, culprit

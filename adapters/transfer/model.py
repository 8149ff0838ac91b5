"""The stock model `transfer`, and the ids of its items.

A transfer is linked to the version that was read and to the version that was written. A tool's word takes it no
further than `Copied`. The service moves it on by itself once both ends have a checksum, whoever reads them.
"""

from __future__ import annotations

from activedata import Model, Transition
from activedata.net.model import CREATED, TERMINATED

TRANSFER = Model(
    "transfer",
    places=["Copied", "Verified", "Mismatched", "Done", "Failed"],
    deadlines={"Failed": "1h", "Mismatched": "1h"},
    transitions=[
        Transition("copy", CREATED, "Copied"),
        Transition("skip", CREATED, "Copied"),
        Transition("send", CREATED, "Done"),
        Transition("receive", CREATED, "Done"),
        Transition("fail", [CREATED, "Failed"], "Failed"),
        Transition("resolve", ["Failed", "Mismatched"], TERMINATED),
        Transition("verify", "Copied", "Verified", automatic=True, links="agree"),
        Transition("reject", "Copied", "Mismatched", automatic=True, links="differ"),
        Transition("lapse", "Copied", "Done", automatic=True, links="unknowable"),
        Transition("supersede", "Mismatched", TERMINATED, automatic=True, links="outdated"),
    ],
    process=True,
)


def versioned(id: str, version: int) -> str:
    """One version of a file, as a part of an id. A file's own id has no bare `#` or space."""
    return f"{id}#{version}"


def route(source: str, destination: str) -> str:
    """A transfer's id. It depends on nothing but the ends, so all who report one transfer name the same item."""
    return f"{source} -> {destination}"

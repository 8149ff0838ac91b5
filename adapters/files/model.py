"""The stock models of files, and what a model that extends `file` must keep.

A file is on `Created` while it may still be written, and on `Ready` once its checksum is known. A change of size
proves new content. A change of times or inode proves nothing, so the token waits on `Doubted`, where it does not
count, until the file has been read again. It waits there too while the file cannot be looked at.

Only a file on `Ready` counts as a copy. Whoever would delete one first has it moved to `Releasing`, so of two
deletions that race, the second finds a copy fewer.
"""

from __future__ import annotations

import fnmatch
import hashlib
import os
from collections.abc import Collection

from activedata import Copies, InvalidModel, Model, Transition
from activedata.errors import quote
from activedata.net.model import ANY_PLACE, CREATED, TERMINATED

READY, DOUBTED, DAMAGED, RELEASING = "Ready", "Doubted", "Damaged", "Releasing"
HOLD = "hold"
"""The tag of a file that must not be deleted, and the fact that says why."""
RELIED_ON = "relied_on"
"""The tag of a copy that a release counted on, and the fact with the checksum that it had then."""
CLEARED = "cleared:"
"""The start of the tag by which one run of a tool says that it may destroy a file."""
EXPECTED = "expected"
"""The fact with the checksum that a damaged file had, in the version that its fact `intact_in` names."""
HIDDEN = "hidden"
"""The fact that a file is in doubt only because it could not be looked at, so an unchanged stamp clears it."""

ASIDE = ".activedata-*.releasing"
_UNHELD = f'"{HOLD}" not in tags'
_CARRIED = ["path", HOLD, RELIED_ON]

FILE = Model(
    "file",
    places=[READY, DOUBTED, DAMAGED, RELEASING],
    identity=["checksum"],
    copies=Copies(2, on=READY, distinct="domain", alias="stat", within="30d", barred=CLEARED),
    transitions=[
        Transition("ready", CREATED, READY),
        Transition("doubt", READY, DOUBTED),
        Transition("confirm", DOUBTED, READY),
        Transition("recheck", READY, READY),
        Transition("modify", ANY_PLACE, CREATED, changes=True, carries=_CARRIED),
        Transition("spoil", ANY_PLACE, DAMAGED, changes=True, carries=_CARRIED),
        Transition("rename", ANY_PLACE, TERMINATED),
        Transition("remove", ANY_PLACE, TERMINATED),
        Transition("release", READY, RELEASING, permission=True, copies="fresh", where=_UNHELD),
        Transition("delete", RELEASING, RELEASING, permission=True, copies="fresh", where=_UNHELD),
        Transition("keep", RELEASING, DOUBTED),
    ],
)

ORIGINAL = FILE.extend(
    "original",
    places=["Unarchived", "Archived"],
    deadlines={"Unarchived": "1d"},
    transitions=[
        Transition("ready", CREATED, [READY, "Unarchived"]),
        Transition("archive", "Unarchived", "Archived", automatic=True, copies="enough"),
        Transition("expose", "Archived", "Unarchived", automatic=True, copies="lacking"),
    ],
)
"""A file that wants copies. A second token says whether it has enough."""

DELETION = Model(
    "deletion",
    places=["Done", "Exposed", "WrittenOff"],
    identity=["checksum"],
    copies=Copies("facts.required", on=READY, distinct="domain", alias="stat"),
    deadlines={CREATED: "1h", "Exposed": "10m"},
    transitions=[
        Transition("finish", CREATED, "Done"),
        Transition("abandon", CREATED, TERMINATED),
        Transition("report", CREATED, TERMINATED),
        Transition("expose", "Done", "Exposed", automatic=True, copies="lacking"),
        Transition("secure", "Exposed", "Done", automatic=True, copies="enough"),
        Transition("write_off", "Exposed", "WrittenOff"),
    ],
    process=True,
)
"""The record of one version's deletion. A release's stays live, so retention never drops its life cycle, and it goes on
saying whether the copies are there.
"""


def aside(path: str) -> str:
    """The name that a file has while it is being released, in the same folder."""
    folder, name = os.path.split(path)
    return os.path.join(folder, ASIDE.replace("*", hashlib.sha256(os.fsencode(name)).hexdigest()[:24]))


def is_aside(name: str) -> bool:
    """Whether a path or an id is one that `aside` gives."""
    return name.endswith(".releasing") and fnmatch.fnmatchcase(name.rpartition("/")[2], ASIDE)


def is_file(model: Model) -> bool:
    """Whether the model extends `file`. The store does not remember `extends`, so this goes by its shape."""
    return model.covers(FILE)


def check_watchable(model: Model) -> None:
    """Raises `InvalidModel` unless the watcher could report whatever happens to a file of this model."""
    own = {transition.name: transition for transition in model.transitions}
    for stock in FILE.transitions:
        if stock.name not in own:
            raise InvalidModel(
                f"Model {quote(model.name)} has no transition {quote(stock.name)}, so files cannot be watched in it. "
                'Give it extends = "file".'
            )
        if stock.alternatives and (own[stock.name].alternatives, own[stock.name].changes) != (
            stock.alternatives,
            stock.changes,
        ):
            raise InvalidModel(
                f"{model.name}.{stock.name} reports what has happened to a file, wherever its tokens are. "
                f'It must keep from = "*"{" and changes = true" if stock.changes else ""}.'
            )


def family(model: Model, name: str, places: Collection[str]) -> list[str]:
    """The transitions called `name` or `name_...`, once for each of these tokens' places that they take from.

    This is how a model puts places of its own in doubt: `doubt_verified` and `confirm_verified`, for instance.
    """
    members = [each for each in model.transitions if each.name.partition("_")[0] == name]
    return [each.name for each in members for place in places if (place, 1) in each.inputs]

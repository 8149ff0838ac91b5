"""The stock model `file`, and what a model that extends it must keep.

A file is on `Created` while it may still be written, and on `Ready` once its checksum is known. A change of size
proves new content. A change of times or inode proves nothing, so the token waits on `Doubted`, where it does not
count, until the file has been read again. It waits there too while the file cannot be looked at.
"""

from __future__ import annotations

from collections.abc import Collection

from activedata import InvalidModel, Model, Transition
from activedata.errors import quote
from activedata.net.model import ANY_PLACE, CREATED, TERMINATED

READY = "Ready"
HIDDEN = "hidden"
"""The fact that a file is in doubt only because it could not be looked at, so an unchanged stamp clears it."""

FILE = Model(
    "file",
    places=[READY, "Doubted"],
    identity=["checksum"],
    transitions=[
        Transition("ready", CREATED, READY),
        Transition("doubt", READY, "Doubted"),
        Transition("confirm", "Doubted", READY),
        Transition("modify", ANY_PLACE, CREATED, changes=True, carries=["path"]),
        Transition("rename", ANY_PLACE, TERMINATED),
        Transition("remove", ANY_PLACE, TERMINATED),
    ],
)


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

"""A small, whole application: tag files as they land, copy the chosen ones to an archive, and verify each copy.

`activedata demo` and examples/archive_folder.py both run it. It never changes or deletes a source file.
"""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from activedata import Client, Event, InvalidInput, Model, Stale, Transition, taggers
from activedata.adapters.files.content import checksum
from activedata.adapters.files.locations import Location, Locations, escape_path, unescape_path
from activedata.adapters.files.model import FILE

COPY_ATTEMPTS = 3

LANDING = FILE.extend(
    "landing",
    places=["Released"],
    transitions=[
        Transition("ship", "Ready", starts="archive"),
        Transition("release", "Ready", "Released", requires={"archive.Verified": 1}, permission=True),
    ],
    taggers=taggers.by_content_type({"image/*": "image"}) + taggers.by_name({"*.csv": "table"}),
)
ARCHIVE = Model(
    "archive",
    places=["Copied", "Verified", "Corrupt"],
    identity=["checksum"],
    deadlines={"Created": "1h", "Copied": "1h", "Corrupt": "1h"},
    transitions=[
        Transition("copy", ["Created", "Corrupt"], "Copied"),
        Transition("verify", "Copied", "Verified"),
        Transition("reject", "Copied", "Corrupt"),
    ],
)


def locations_of(source: Path, archive: Path) -> Locations:
    """The two folders as locations. Raises `InvalidInput` if a copy could land among the source files."""
    source, archive = source.resolve(), archive.resolve()
    if source.is_relative_to(archive) or archive.is_relative_to(source):
        raise InvalidInput(f"The archive, {archive}, and the source, {source}, must not be inside one another.")
    return Locations([Location("landing", [source], model="landing"), Location("archive", [archive], model="archive")])


def archive_when_ready(
    ad: Client,
    locations: Locations,
    source: Path,
    archive: Path,
    *,
    where: str | None = None,
    copy: Callable[[Path, Path], object] = shutil.copyfile,
) -> None:
    """Registers the models and handlers that archive each file that satisfies `where`. `ad.drain()` runs them.

    The archive keeps one copy of each name: newer content takes the place of older.
    """
    ad.register(LANDING, ARCHIVE)

    @ad.on("landing.ready", name="ship", where=where, replace=True)
    def ship(event: Event) -> None:
        # Said before the copying, so that an older copy stops counting before it is overwritten.
        target = archive.resolve() / unescape_path(event.facts["path"]).relative_to(source.resolve())
        plan = {"path": escape_path(target), "source": event.facts["path"], "expected": event.facts["checksum"]}
        with contextlib.suppress(Stale):  # the file has changed since, and will be ready again
            ad.publish(
                "landing.ship",
                event.id,
                new_id=locations.resolve(target).id,
                new_facts=plan | {"attempts": 0},
                overwrite=True,
            )

    @ad.on(["archive.create", "archive.reject"], name="copy", where=f"facts.attempts < {COPY_ATTEMPTS}")
    def make_copy(event: Event) -> None:
        item = ad.item("archive", event.id)
        if (item.version, item.facts["attempts"]) != (event.version, event.facts["attempts"]):
            return  # an event can come twice, and a copy that has been made must not be touched
        target = unescape_path(event.facts["path"])
        target.parent.mkdir(parents=True, exist_ok=True)
        copy(unescape_path(event.facts["source"]), target)
        with target.open("rb") as written:
            os.fsync(written.fileno())
        with contextlib.suppress(Stale):
            ad.publish("archive.copy", event.id, facts={"attempts": event.facts["attempts"] + 1})

    @ad.on("archive.copy", name="verify")
    def verify(event: Event) -> None:
        found = checksum(unescape_path(event.facts["path"]))
        with contextlib.suppress(Stale):
            if found == event.facts["expected"]:
                ad.publish("archive.verify", event.id, facts={"checksum": found, "found": None})
            else:
                ad.publish("archive.reject", event.id, facts={"found": found})

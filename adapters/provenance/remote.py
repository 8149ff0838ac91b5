"""What a name stands for when this machine cannot look at it, so that the store is all there is to ask.

An engine names the folder that it writes, and not the files in it. Whoever reads the folder, one around it or a file of
unknown origin within it has read what that engine left there.
"""

from __future__ import annotations

import fnmatch

from activedata import Client
from activedata.adapters.files.locations import decode
from activedata.adapters.provenance import tables
from activedata.adapters.provenance.files import File, VersionRef, is_pattern
from activedata.adapters.provenance.model import FOLDER


def sources(ad: Client, names: list[File]) -> tuple[list[File], list[VersionRef]]:
    """Those that are files, and the versions and snapshots that reading all of them means besides."""
    files, refs, folders = list[File](), list[VersionRef](), set[str]()
    bare = list[File]()  # folders in which nothing is known, and which stand for themselves unless they have a snapshot
    around = [(FOLDER.name, id) for id in {id for each in names for id in _and_above(each.address.id)}]
    known = {item.id for item in ad.items(around) if item}
    items = ad.items([(each.address.model, each.address.id) for each in names])
    made = {each.ref for each in ad.related([item.ref for item in items if item], "producer", "original")}
    for name, item in zip(names, items, strict=True):
        model, id = name.address.model, name.address.id
        may_hold = id in known or "." not in id.rpartition("/")[2]
        inner = [row[0] for row in ad.rows(FOLDER.name, prefix=f"{id}/")] if may_hold else []
        held = [(model, row[0], row[1]) for row in ad.rows(model, prefix=f"{id}/")] if may_hold else []
        refs += held + _matches(ad, model, id)
        is_folder, is_explained = inner or held or id in known, item and item.ref in made
        if is_folder or not is_explained:
            folders.update(inner, known.intersection(_and_above(id)))
        if not is_folder or (item and item.live):  # a run of Python's names a folder that it writes as a file
            files.append(name)
        elif not (inner or held):
            bare.append(name)
    refs += tables.snapshots_of_folders(ad, sorted(folders))
    named = {id.rpartition("@")[0] for _, id, _ in refs}
    return files + [each for each in bare if each.address.id not in named], refs


def _matches(ad: Client, model: str, id: str) -> list[VersionRef]:
    """The known files that a pattern stands for."""
    parts = decode(id).split("/")
    if (wild := next((index for index, part in enumerate(parts) if is_pattern(part)), None)) is None:
        return []
    pattern = "/".join(parts).replace("/**/", "/*")
    rows = ad.rows(model, prefix="/".join(id.split("/")[:wild]) + "/")
    known = (row for row in rows if "**" in parts or row[0].count("/") == id.count("/"))
    return [(model, row[0], row[1]) for row in known if fnmatch.fnmatchcase(decode(row[0]), pattern)]


def _and_above(id: str) -> list[str]:
    return [*tables.folders_above(id), id]

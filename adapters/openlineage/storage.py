"""Files and folders as data sets, such that reading by folder, by glob and by name agree.

A folder has a table's history, for runs that write it whole. To read it is also to read the files and folders within
it, and the folders around it, as they were at the time. So news of a path bears on the readers above and below it.
"""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterable, Iterator

from activedata.adapters.files.locations import Locations
from activedata.adapters.files.model import FILE
from activedata.adapters.openlineage.files import Content, File
from activedata.adapters.openlineage.naming import Data, Glob
from activedata.adapters.provenance.model import FOLDER
from activedata.adapters.provenance.notes import Entry, Index
from activedata.adapters.provenance.revision import Name, Revision
from activedata.adapters.provenance.tables import Tables, folders_above, run_of
from activedata.net.times import instant

_has_suffix = re.compile(r"[^/]\.\d?[A-Za-z]\w{0,9}$").search


class Storage:
    """Valid within one revision."""

    def __init__(self, revision: Revision, tables: Tables, locations: Locations) -> None:
        self._revision, self._tables, self._locations = revision, tables, locations
        self._models = sorted({FILE.name, *(each.model for each in locations.locations)})
        self._named = Index(revision.notes, "paths")
        """The id and the model of every path that an event has named."""
        self._met: set[Data] = set()
        self._listings: dict[str, list[File]] = {}

    def is_folder(self, id: str) -> bool:
        return self._revision.has(FOLDER.name, id)

    def introduce(self, data: Data) -> None:
        """Settles whether a path is a folder. Do this for all paths before anything else."""
        if data in self._met:
            return
        self._met.add(data)
        above = folders_above(data.id)
        self._revision.fetch([(data.model, data.id), *((FOLDER.name, id) for id in (data.id, *above))])
        if self._named.add([data.id, data.model]):
            for id in above:
                if (self._named.after([id]) or [None])[0] == id:
                    self._make_folder(id)
        if self.is_folder(data.id) or self._seems_a_folder(data):
            self._make_folder(data.id)

    def vouch(self, data: Data) -> None:
        """A run has read or written the path. If it is a file that nobody has seen, its item begins."""
        if not self.is_folder(data.id):
            if not self._revision.has(data.model, data.id):
                self._revision.notes.put(True, "hearsay", data.id)
            self._join((data.model, data.id), filter(self.is_folder, folders_above(data.id)))

    def file(self, model: str, id: str) -> File:
        return File(self._revision, self._tables, self._locations, model, id)

    def readers_within(self, folder: str) -> Index:
        return Index(self._revision.notes, "reads within", folder)

    def read(self, data: Data, moment: Entry) -> list[Content]:
        if not self.is_folder(data.id):
            file = self.file(data.model, data.id)
            content = file.read(moment)
            is_explained = file.is_observed or content.write
            return [content, *(() if is_explained else self._snapshots(folders_above(data.id), moment))]
        glob = Glob(data)
        files = [file for file in self._files(data.id) if glob.matches(file.id)]
        inner = [id for id, _ in self._named_within(data.id) if glob.matches(id) and self.is_folder(id)]
        found = [file.read(moment) for file in files if file.was_there(moment)]
        found += self._snapshots([*folders_above(data.id), data.id, *inner], moment)
        # A run that is older than all that is known is given the oldest, as it would be for a file that it named.
        found = found or [file.read(moment) for file in files if file.came_after(moment)]
        return found or [Content.of_table(data.id, None)]

    def written(self, data: Data, write: Entry) -> list[Content]:
        """The data set's own content comes first."""
        if not self.is_folder(data.id):
            return [self.file(data.model, data.id).written(write)]
        made = [ref for file in self._files(data.id) if (ref := file.made_during(write))]
        return [Content.of_table(data.id, write), *(Content(ref, ref[1], "") for ref in made)]

    def note_read(self, id: str, moment: Entry) -> None:
        """The first read of a file that nobody has seen shows that it was there."""
        if not self.is_folder(id) and not (reads := self._tables.reads(id)).before(moment):
            self._outdate(map(self._tables.reads, folders_above(id)), moment, reads.after(moment))

    def note_write(self, id: str, moment: Entry) -> None:
        """A write has come or gone."""
        writes, reads = self._tables.writes(id), self._tables.reads(id)
        start, indexes = moment, [self._tables.reads(each) for each in folders_above(id)]
        if self.is_folder(id):
            indexes.append(self.readers_within(id))
        else:  # what was there before may now be a snapshot, or no longer one
            if previous := writes.before(moment):
                self._tables.outdated.add(run_of(previous))
            start, indexes = previous or min(reads.after([]) or moment, moment), [*indexes, reads]
        self._outdate(indexes, start, writes.after(moment))

    def _outdate(self, readers: Iterable[Index], start: Entry, end: Entry | None) -> None:
        for index in readers:
            self._tables.outdated.update(map(run_of, index.between(start[:1], end and [end[0] + 1])))

    def _snapshots(self, folders: Iterable[str], moment: Entry) -> Iterator[Content]:
        for id in filter(self.is_folder, folders):
            if write := self._tables.writes(id).before(moment):
                yield Content.of_table(id, write)

    def _seems_a_folder(self, data: Data) -> bool:
        if data.kind != "path":
            return data.kind == "folder"
        path = self._locations.path(data.id)
        if (path and os.path.isdir(path)) or any(self._named_within(data.id)):
            return True
        if (item := self._revision.item(data.model, data.id)) and item.facts:
            return False
        is_like_a_file = _has_suffix(data.id) or self._revision.has(data.model, data.id)
        return not is_like_a_file or any(self._live_within(data.id))

    def _make_folder(self, id: str) -> None:
        if not self.is_folder(id):  # it may have been taken for a file
            touches = itertools.chain(self._tables.writes(id).between([]), self._tables.reads(id).between([]))
            self._tables.postpone(map(run_of, touches))
            for name in self._listed(id):
                self._join(name, [id])
            for model in self._models if self._revision.notes.get("hearsay", id) else ():
                if (item := self._revision.item(model, id)) and item.live and not self.file(model, id).is_observed:
                    self._revision.remove(item)
        self._tables.introduce(id, FOLDER.name)

    def _files(self, folder: str) -> list[File]:
        if folder not in self._listings:
            for name in (names := self._listed(folder)):
                self._join(name, [folder])
            self._listings[folder] = [self.file(*name) for name in names]
        return self._listings[folder]

    def _listed(self, folder: str) -> list[Name]:
        """The files that are known in it. One that has been removed is known if it was ever made a part."""
        parts = self._revision.ad.related([(FOLDER.name, folder)], "part")
        names = {each.other[:2] for each in parts if each.other[0] in self._models}
        named = [(model, id) for id, model in self._named_within(folder)]
        self._revision.fetch((FOLDER.name, id) for _, id in named)
        names.update(self._live_within(folder), (name for name in named if not self.is_folder(name[1])))
        self._revision.fetch(names)
        inside = (name for name in names if name[1].startswith(f"{folder}/") and self._revision.has(*name))
        return sorted(set(inside).difference(name for name in named if self.is_folder(name[1])))

    def _live_within(self, folder: str) -> Iterator[Name]:
        return ((model, row[0]) for model in self._models for row in self._revision.ad.rows(model, prefix=f"{folder}/"))

    def _named_within(self, folder: str) -> Iterator[Entry]:
        return self._named.between([f"{folder}/"], [f"{folder}0"])  # "0" follows "/"

    def _join(self, name: Name, folders: Iterable[str]) -> None:
        item = self._revision.item(*name)
        parents = {ref[:2] for ref in item.part_of} if item else set()
        new = [id for id in folders if (FOLDER.name, id) not in parents]
        if new or item is None:
            self._revision.ensure(*name, part_of=[(FOLDER.name, id) for id in new])
        for id in new:  # the watcher may have been slower than the run that wrote the folder
            if item and (write := self._tables.writes(id).after([instant(item.began, "began")])):
                self._tables.postpone([run_of(write)])

"""Whatever was released can be had from the archive, and a copy that is gone does not count."""

import shutil

import pytest

from activedata import NotEnabled
from activedata.adapters.files import Folder, Watcher
from activedata.adapters.files.archiving import Archiver, locations_of
from activedata.testing import TemporaryService


class Vault:
    def __init__(self, ad, top):
        self.ad, self.source, self.archive = ad, top / "source", top / "archive"
        self.source.mkdir()

    def watch(self, **options):
        self.locations = locations_of(self.source, self.archive)
        self.archiver = Archiver(self.ad, self.locations, self.source, self.archive, **options)
        Watcher(self.ad, Folder(self.source, settle=0.01), locations=self.locations).once()

    def run(self, files=(), **options):
        for name in files:
            (self.source / name).write_text(files[name])
        self.watch(**options)
        self.archiver.catch_up()
        assert self.ad.drain().dead == 0
        return len(list(self.archiver.safe())), [copy.tokens[0].place for copy in self.archiver.wanting()]

    def release(self, name):
        self.ad.publish("landing.release", self.locations.resolve(self.source / name).id)

    def contents(self):
        return sorted(path.read_text() for path in self.archive.iterdir())


@pytest.fixture
def vault(tmp_path):
    with TemporaryService() as service:
        yield Vault(service.client, tmp_path)


@pytest.mark.parametrize("name", ["out.csv", "x" * 255, "a." + "é" * 126], ids=["plain", "long", "long ending"])
def test_a_name_that_is_used_again_overwrites_nothing(vault, name):
    for day in ("day 1", "day 2", "day 1"):
        assert vault.run({name: day}) == (1, [])
        vault.release(name)
        (vault.source / name).unlink()
        assert vault.run() == (0, [])
    assert vault.contents() == ["day 1", "day 2"]


def test_a_file_that_is_renamed_away_and_back_keeps_its_own_copy(vault):
    f, g = vault.source / "f", vault.source / "g"
    vault.run({"f": "first"})
    f.rename(g)
    assert (vault.run(), vault.run({"f": "second"})) == ((1, []), (2, []))
    g.rename(f)
    assert (vault.run(), vault.contents()) == ((1, []), ["first", "second"])
    items = vault.ad.lifecycle("landing", vault.locations.resolve(f).id).items
    assert len({item.facts["checksum"] for item in items}) == 1


@pytest.mark.parametrize("harm", ["removed", "edited", "linked"])
def test_a_harmed_copy_stops_counting_and_is_made_again_from_the_renamed_source(vault, harm):
    vault.run({"a": "good"})
    (vault.source / "a").rename(vault.source / "b")
    [copy] = vault.archive.iterdir()
    copy.unlink()
    if harm == "edited":
        copy.write_text("edit")
    elif harm == "linked":
        copy.symlink_to(vault.source / "b")
    vault.watch()
    vault.archiver.catch_up()
    with pytest.raises(NotEnabled):
        vault.release("b")
    assert (vault.run(), copy.read_text(), copy.is_symlink()) == ((1, []), "good", False)
    assert ("edit" in vault.contents()) == (harm == "edited")
    vault.release("b")


def test_a_damaged_last_copy_is_kept_and_reported_until_the_source_is_back(vault):
    vault.run({"a": "good"})
    (vault.source / "a").unlink()
    [copy] = vault.archive.iterdir()
    copy.write_text("goad")
    assert (vault.run(), vault.run(), vault.contents()) == ((0, ["Damaged"]), (0, ["Damaged"]), ["goad"])
    assert (vault.run({"a": "good"}), vault.contents()) == ((1, []), ["goad", "good"])


def test_a_file_that_changes_before_it_is_copied_leaves_nothing_wanting(vault):
    (vault.source / "a").write_text("early")
    vault.watch()
    vault.archiver.catch_up()
    assert (vault.run({"a": "and later"}), vault.contents()) == ((1, []), ["and later"])


def test_a_copy_that_failed_is_tried_again_by_the_next_run(vault):
    assert vault.run({"a": "good"}, copy=lambda source, target: target.write_text("bad")) == (0, ["Corrupt"])
    assert (vault.run(), vault.contents()) == ((1, []), ["good"])


def test_a_moved_archive_is_not_written_to_at_its_old_place(vault):
    vault.run({"a": "good"})
    old, vault.archive = vault.archive, vault.archive.with_name("moved")
    shutil.move(old, vault.archive)
    assert (vault.run(), vault.contents(), old.exists()) == ((1, []), ["good"], False)

import contextlib
import sqlite3
import stat
import subprocess

import pytest

import activedata
from activedata.client.copying import copy_store
from activedata.errors import AlreadyExists, InvalidStore, Stale
from activedata.store.opening import open_store
from activedata.store.postgres_dialect import tables
from activedata.testing import TemporaryService
from tests.models import ARCHIVE, STORAGE
from tests.store.specimen import START, fill

pytestmark = pytest.mark.slow


@pytest.fixture
def source(tmp_path):
    """A store with something of every kind in it."""
    with TemporaryService(STORAGE, ARCHIVE, start=START) as service:
        fill(service).backup(tmp_path / "source.db")
    return tmp_path / "source.db"


@pytest.fixture
def url(postgres):
    return postgres.database()


def contents(store):
    with contextlib.closing(open_store(store, create=False)) as db:
        found = {table.name: sorted(db.rows(f"SELECT * FROM {table.name}")) for table in tables()}
    return found | {"head": [row[:1] + row[3:] for row in found["head"]]}  # each copy is an edition of its own


def is_empty(store):
    return [table for table, rows in contents(store).items() if rows] == ["head"]


def test_a_store_goes_to_postgresql_and_back_unchanged(source, url, tmp_path):
    original, reports = contents(source), []
    copied = copy_store(source, url, progress=lambda done, total: reports.append(done / total))
    with activedata.connect(source) as ad:
        verified = ad.verify()
    assert (copied.events, copied.versions) == (verified.events, verified.versions)
    assert reports == sorted(reports) and reports[0] < 0.1 and reports[-1] == 1

    copy_store(url, back := tmp_path / "back.db")
    with activedata.connect(url) as ad:
        ad.backup(backup := tmp_path / "backup.db")
        with pytest.raises(AlreadyExists):
            ad.backup(backup)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (back, backup)] == [0o600, 0o600]
    assert contents(source) == contents(url) == contents(back) == contents(backup) == original


def test_work_goes_on_in_the_copy_where_it_stopped(source, url):
    copy_store(source, url)
    with activedata.connect(url) as ad:
        assert ad.publish("storage.rewrite", "é.jpg", derived_from=[("storage", "é.jpg")], key="second").version == 2
        assert ad.checkpoint("reader") == {"offset": 7}
        seen = []
        ad.on("storage.write", name="copy", tags=["jpg"])(lambda event: seen.append(event.id))
        ad.create("storage", "new.jpg")
        ad.publish("storage.write", "new.jpg")
        ad.drain()
        assert seen == ["new.jpg"]
        assert ad.verify().problems == ()


def test_a_store_survives_pg_dump(source, url, postgres):
    copy_store(source, url)
    dump = subprocess.run([postgres.programs / "pg_dump", "-Fc", url], capture_output=True, check=True).stdout
    restored = postgres.database()
    subprocess.run([postgres.programs / "pg_restore", "--no-owner", "-d", restored], input=dump, check=True)
    assert contents(restored) == contents(source)
    with activedata.connect(restored) as ad:
        assert ad.verify().problems == ()


def test_a_target_that_holds_anything_is_left_alone(source, url, tmp_path):
    with activedata.connect(url) as ad:
        with pytest.raises(AlreadyExists, match="are the same store"):
            copy_store(url, url)
        ad.register(ARCHIVE)
    (file := tmp_path / "notes").write_text("mine")
    before = contents(url)
    for target in (url, file, source):
        with pytest.raises(AlreadyExists, match="never overwrites"):
            copy_store(source, target)
    assert (contents(url), file.read_text()) == (before, "mine")


@pytest.mark.parametrize("side", [0, 1], ids=["source", "target"])
def test_a_store_that_is_being_served_is_refused(source, url, side):
    with contextlib.closing(open_store([source, url][side], create=True)) as db, contextlib.closing(db.seat()) as seat:
        assert seat.take()
        with pytest.raises(Stale, match="`activedata serve` is running"):
            copy_store(source, url)


@pytest.mark.parametrize("write", [lambda ad: ad.create("archive", "late"), lambda ad: ad.redrive()])
def test_a_write_during_the_copy_undoes_it_even_if_it_logs_nothing(source, url, write):
    writes = [write]
    with activedata.connect(source) as ad, pytest.raises(Stale, match="written to during the copy"):
        copy_store(source, url, progress=lambda done, total: writes and writes.pop()(ad))
    assert is_empty(url)
    copy_store(source, url)
    assert contents(url) == contents(source)


def test_a_damaged_store_is_not_passed_on(source, url):
    with contextlib.closing(sqlite3.connect(source)) as damage, damage:
        damage.execute("DELETE FROM edges")
    with pytest.raises(InvalidStore, match="fails verification.*edges that the log records are missing"):
        copy_store(source, url)
    assert is_empty(url)


def test_an_interrupted_copy_leaves_no_file(source, tmp_path):
    def interrupt(done, total):
        if done > total / 4:
            raise KeyboardInterrupt

    (folder := tmp_path / "new").mkdir()
    with pytest.raises(KeyboardInterrupt):
        copy_store(source, folder / "copy.db", progress=interrupt)
    assert list(folder.iterdir()) == []

import contextlib
import sqlite3
from types import SimpleNamespace

import psutil
import pytest

import activedata
from activedata import AlreadyExists, InvalidStore, Unavailable
from activedata.store.sqlite import SQLite
from tests.models import ARCHIVE, STORAGE, archived, written


@pytest.fixture
def store(tmp_path):
    """A closed store, with enough in it that its tables have been saved."""
    with activedata.connect(tmp_path / "lab.db") as ad:
        ad.register(STORAGE, ARCHIVE)
        written(ad, "1", tags=["jpg"], key="k", part_of=[("storage", "set")])
        archived(ad, "1", "tape")
        with ad.batch() as batch:
            for number in range(3_000):
                batch.create("archive", str(number))
    return tmp_path / "lab.db"


def tamper(path, script):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


@pytest.mark.parametrize("content", [b"name,size\n" * 200, b"x"])
def test_a_file_that_is_not_a_store_is_refused_and_left_alone(tmp_path, content):
    (path := tmp_path / "data.csv").write_bytes(content)
    with pytest.raises(InvalidStore, match="not an activedata store"):
        activedata.connect(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (content, [path])


def test_another_programs_database_is_refused_and_left_alone(tmp_path):
    tamper(path := tmp_path / "other.db", "CREATE TABLE log (line)")
    before = path.read_bytes()
    with pytest.raises(InvalidStore, match="another program's SQLite database"):
        activedata.connect(path)
    assert path.read_bytes() == before


def test_a_newer_format_is_refused(store):
    tamper(store, "PRAGMA user_version = 99")
    with pytest.raises(InvalidStore, match="format 99.*Upgrade activedata"):
        activedata.connect(store)


def test_a_network_file_system_is_refused_with_the_remedy(tmp_path, monkeypatch):
    (tmp_path / "share" / "local").mkdir(parents=True)
    (tmp_path / "shortcut").symlink_to(tmp_path / "share")
    table = {"/": "ext4", tmp_path / "share": "nfs4", tmp_path / "share" / "local": "xfs"}
    mounts = [SimpleNamespace(mountpoint=str(point), fstype=kind) for point, kind in table.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    with pytest.raises(InvalidStore, match="network file system .nfs4.*Put the store on a local disk"):
        activedata.connect(tmp_path / "shortcut" / "lab.db")
    activedata.connect(tmp_path / "share" / "local" / "lab.db").close()
    assert [path.name for path in (tmp_path / "share").iterdir()] == ["local"]


def test_every_commit_is_synced(store):
    with contextlib.closing(SQLite(store, create=False)) as db:
        assert db.rows("PRAGMA synchronous") + db.rows("PRAGMA journal_mode") == [(2,), ("wal",)]


def test_a_stuck_writer_makes_others_give_up_and_holds_up_no_reader(store):
    stuck, waiting = SQLite(store, create=False), SQLite(store, create=False, patience=0.05)
    with activedata.connect(store) as reader, contextlib.closing(waiting), contextlib.closing(stuck):
        stuck.begin(write=True)
        with pytest.raises(Unavailable, match="has held the store's write lock"):
            waiting.begin(write=True)
        assert reader.item("storage", "1").marking == {"storage.Written": 1}


@pytest.mark.parametrize(
    ("damage", "finding"),
    [
        ("UPDATE log SET body = CAST(body || 'x' AS BLOB) WHERE last = 2", "fails its checksum"),
        ("DELETE FROM log WHERE last = 2", "should hold 3,005"),
        ("DELETE FROM versions WHERE id = '7'", "missing from the tables"),
        ("UPDATE versions SET places = 'Verified' WHERE id = '7'", "index entries"),
        ("UPDATE versions SET state = CAST(replace(state, 'jpg', 'png') AS BLOB) WHERE key = 1", "not what the log"),
        ("DELETE FROM tags", "index of tags"),
        ("INSERT INTO referrers VALUES ('storage', 'a', 1, 'part_of', 1)", "index of edges"),
        ("DELETE FROM links", "link between"),
        ("INSERT INTO links VALUES (1, 20, 0)", "never links"),
        ("DELETE FROM keys", "key of event 1"),
        ("DELETE FROM edges", "edges"),
        ("UPDATE members SET count = 5", "counts of members"),
    ],
)
def test_verify_finds_damage(store, damage, finding):
    with activedata.connect(store) as ad:
        assert ad.verify() == activedata.Verified(3_005, 3_002, ())
    with contextlib.closing(sqlite3.connect(store)) as connection, connection:
        connection.create_function("replace", 3, lambda blob, old, new: blob.replace(old.encode(), new.encode()))
        connection.execute(damage)
    with activedata.connect(store) as ad:
        assert finding in " ".join(ad.verify().problems)


def test_a_backup_is_a_store_and_never_overwrites(store, tmp_path):
    with activedata.connect(store) as ad:
        ad.create("storage", "last")
        ad.backup(tmp_path / "copy.db")
        with pytest.raises(AlreadyExists):
            ad.backup(tmp_path / "copy.db")
        with activedata.connect(tmp_path / "copy.db", create=False) as copy:
            assert copy.verify() == ad.verify() == activedata.Verified(3_006, 3_003, ())


@pytest.mark.parametrize("replaced", [False, True])
def test_nothing_is_acknowledged_into_a_store_that_has_been_moved_away(store, replaced):
    with activedata.connect(store) as ad:
        for path in store.parent.iterdir():
            path.rename(path.with_name("old-" + path.name))
        if replaced:
            activedata.connect(store).close()
        with pytest.raises(InvalidStore, match="moved, deleted or replaced"):
            ad.create("storage", "lost")


def test_a_client_that_only_reads_writes_nothing_when_it_closes(store):
    with activedata.connect(store) as writer, contextlib.closing(SQLite(store, create=False)) as db:
        with writer.batch() as batch:
            for number in range(3_000):
                batch.create("storage", f"more/{number}")
        with activedata.connect(store) as reader:
            assert reader.status().seq == 6_005
        assert db.rows("SELECT saved FROM head") == [(3_005,)]

import contextlib
import sqlite3
from datetime import UTC, datetime

from activedata.testing import TemporaryService
from tests.cli.terminal import Terminal


def test_prune_drops_what_ended_and_names_who_holds_it_back():
    with TemporaryService(start=datetime(2020, 1, 1, tzinfo=UTC)) as service:
        ad, cli = service.client, Terminal(service.path)
        ad.subscribe(name="slow")
        ad.create("alarm", "old")
        ad.publish("alarm.clear", "old")

        held = cli("prune", "--older-than", "30d")
        assert held.stdout == "Dropped 0 events and 0 item versions.\n"
        assert '"slow" is behind' in held.stderr
        ad.unsubscribe("slow")
        assert cli.one("prune", "--older-than", "30d") == {"events": 2, "versions": 1, "lagging": []}
        assert "pruned" in cli.error("show", "alarm", "old", status=4)


def test_a_backup_is_a_store_and_never_overwrites(cli, ad, tmp_path):
    ad.create("storage", "a")
    copy = tmp_path / "copy.db"
    assert cli.one("backup", copy) == {"path": str(copy), "bytes": copy.stat().st_size}
    assert Terminal(copy).one("verify") == {"ok": True, "events": 1, "versions": 1, "problems": []}
    assert "never overwrites" in cli.error("backup", copy, status=3)
    assert "Cannot write the backup" in cli.error("backup", tmp_path / "missing/copy.db", status=5)


def test_verify_fails_on_a_store_that_lost_an_event(cli, ad, tmp_path):
    ad.create("storage", "a")
    ad.publish("storage.write", "a")
    ad.publish("storage.replicate", "a")
    ad.backup(tmp_path / "copy.db")
    with contextlib.closing(sqlite3.connect(tmp_path / "copy.db")) as db, db:
        db.execute("DELETE FROM log WHERE last = 2")

    damaged = Terminal(tmp_path / "copy.db")
    assert damaged("verify", status=1).stdout.startswith("Found ")
    result = damaged.one("verify", status=1)
    assert not result["ok"] and result["problems"]

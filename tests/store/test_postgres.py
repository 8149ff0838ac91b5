"""What only a PostgreSQL store can get wrong. The scenarios that every store must pass are in tests/service."""

import contextlib
import random
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import activedata
from activedata import Model, Transition
from activedata.errors import InvalidStore, Unavailable
from activedata.store.opening import open_store
from activedata.store.postgres_url import Address
from tests.models import ARCHIVE, STORAGE
from tests.servers.process import free_port

pytestmark = pytest.mark.slow


@pytest.fixture
def url(postgres):
    return postgres.database()


def run(url, sql):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(sql)


def noise(length, seed):
    """Text of four bytes a character, which does not compress."""
    chance = random.Random(seed)
    return "".join(chr(chance.randrange(0x20000, 0x2A000)) for _ in range(length))


def test_racing_creators_make_one_store_and_number_their_events_in_turn(url):
    def work(number):
        with activedata.connect(url) as ad:
            ad.register(ARCHIVE)
            return ad.created, [ad.create("archive", f"{number}/{n}").seq for n in range(25)]

    with ThreadPoolExecutor(6) as pool:
        created, seqs = zip(*pool.map(work, range(6)), strict=True)
    assert sum(created) == 1
    assert sorted(seq for some in seqs for seq in some) == list(range(1, 151))


def test_the_longest_ids_stay_apart_in_every_table(url):
    stem = noise(16_381, seed=1)
    ids = [f"{stem}\\x1", f"{stem}\\x2", stem[:200], stem[:201]]
    with activedata.connect(url) as ad:
        ad.register(STORAGE, ARCHIVE)
        failed = set()

        @ad.on("storage.create", name=noise(255, seed=2), retries=1)
        def fail_once(event):
            if event.id not in failed:
                failed.add(event.id)
                raise OSError("not yet")

        for number, id in enumerate(ids):
            ad.create("storage", id, facts={"n": number}, part_of=[("archive", ids[0])], tags=[noise(255, seed=3)])
            ad.submit("archive.verify", id, park="1h")
            ad.claim("storage", id)
        ad.create("archive", ids[0], derived_from=[("storage", id) for id in ids])
        assert ad.drain().handled == 4
        ad._session.service.save()
    with activedata.connect(url) as ad:
        assert [ad.item("storage", id).facts["n"] for id in ids] == [0, 1, 2, 3]
        assert ad.members("archive", ids[0]).marking == {"storage.Created": 4}
        assert ad.sources("archive", ids[0]) == [("storage", id, 1) for id in sorted(ids)]
        assert ad.item("archive", ids[0]).marking == {"archive.Verified": 1}
        assert ad.verify().problems == ()


def test_an_item_on_more_places_than_an_index_entry_holds_is_found(url):
    chance = random.Random(1)
    places = [f"P{chance.getrandbits(380):x}" for _ in range(80)]
    spread = [Transition("all", "Created", places), Transition("most", "Created", places[:-1])]
    with activedata.connect(url) as ad:
        ad.register(Model("wide", places=places, transitions=spread))
        for name in ("all", "most"):
            ad.create("wide", name)
            ad.publish(f"wide.{name}", name)
        ad._session.service.save()
        assert [item.id for item in ad.find("wide", place=places[0])] == ["all", "most"]
        assert [item.id for item in ad.find("wide", place=places[-1])] == ["all"]


def test_commits_are_synchronous_whatever_the_url_says(url):
    for asked, used in [("off", "on"), ("remote_apply", "remote_apply")]:
        with contextlib.closing(open_store(f"{url}?options=-csynchronous_commit%3D{asked}", create=True)) as db:
            assert db.rows("SELECT current_setting('synchronous_commit')") == [(used,)]


def test_a_statement_that_fails_late_undoes_its_whole_transaction(url):
    with contextlib.closing(open_store(url, create=True)) as db:
        db.begin(write=True)
        db.insert("checkpoints", [("a", b"1"), ("b", b"2")])
        db.insert("checkpoints", [("a", b"3")])
        with pytest.raises(Unavailable, match="duplicate key"):
            db.commit()
        db.begin(write=False)
        assert db.rows("SELECT * FROM checkpoints") == []


def test_a_transaction_that_was_never_ended_is_not_committed_with_the_next(url):
    with contextlib.closing(open_store(url, create=True)) as db:
        for name in ("abandoned", "kept"):
            db.begin(write=True)
            db.insert("checkpoints", [(name, b"")])
        db.commit()
        assert db.rows("SELECT name FROM checkpoints") == [("kept",)]


def test_a_reader_keeps_its_snapshot_and_holds_up_no_writer(url):
    with activedata.connect(url) as ad, contextlib.closing(open_store(url, create=False)) as db:
        ad.register(ARCHIVE)
        for count in range(3):
            db.begin(write=False)
            ad.create("archive", str(count))
            assert db.rows("SELECT count(*) FROM log") == db.rows("SELECT count(*) FROM log") == [(count,)]
            db.commit()


def test_the_server_keeps_only_so_many_prepared_statements(url):
    with contextlib.closing(open_store(url, create=True)) as db:
        for _ in range(2):
            assert [db.rows(f"SELECT {number}") for number in range(600)] == [[(number,)] for number in range(600)]
        assert db.rows("SELECT count(*) <= 512 FROM pg_prepared_statements") == [(True,)]


def test_verify_notices_a_lost_index(url):
    with activedata.connect(url) as ad:
        run(url, "DROP INDEX activedata.versions_by_id")
        assert ad.verify().problems == ("The database is damaged: the index versions_by_id is missing or invalid",)


def test_only_a_store_of_a_known_format_is_opened(postgres, url):
    with pytest.raises(InvalidStore, match="There is no store in postgresql://"):
        activedata.connect(url, create=False)
    run(url, "CREATE SCHEMA activedata; CREATE TABLE activedata.mine ()")
    with pytest.raises(InvalidStore, match="not an activedata store"):
        activedata.connect(url)
    run(url, "DROP TABLE activedata.mine")
    activedata.connect(url.replace("postgresql:", "postgres:")).close()
    run(url, "UPDATE activedata.format SET version = 99")
    with pytest.raises(InvalidStore, match="has store format 99"):
        activedata.connect(url)
    with pytest.raises(InvalidStore, match="has the encoding SQL_ASCII"):
        activedata.connect(postgres.database(encoding="SQL_ASCII"))


def test_without_psycopg_the_error_says_what_to_install(url, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(InvalidStore, match=r'pip install "activedata\[postgres\]"'):
        activedata.connect(url)


@pytest.mark.parametrize(
    "pattern",
    [
        "postgresql://ada:SECRET@{server}/lab",
        "postgresql://ada:SECRET@127.0.0.1:{closed}/lab",
        "postgresql://ada:SECRET@SECRET@{server}/lab",
        "postgresql://ada:SECRET/SECRET@{server}/lab",
        "postgresql://ada:5432/SECRET@{server}/lab",
        "postgresql://ada:SECRET#SECRET@{server}/lab",
        "postgresql://ada:SECRET?SECRET@{server}/lab",
        "postgresql://ada:SECRET%zz@{server}/lab",
        "postgresql://ada:SECRET%ff@{server}/lab",
        "postgresql://ada:SECRET%00@{server}/lab",
        "postgresql://ada:SECRET\udcff@{server}/lab",
        "postgresql://ada:SECRET SECRET@{server}/lab",
        "postgresql://ada:SECRET@[::1/lab",
        "postgresql://127.0.0.1:SECRET",
        "postgresql://{server}/lab?user=ada&password=SECRET",
        "postgresql://{server}?password=SECRET@SECRET",
        "postgresql://{server}/lab?password=SECRET&SECRET",
        "postgresql://{server}/lab&password=SECRET",
        "postgresql://{server}/lab?sslmode=require?password=SECRET",
        "postgresql://ada:SECRET@{server}/lab?connect_timeout=soon",
        "postgresql+psycopg://ada:SECRET@{server}/lab",
        "postgresql:/ada:SECRET@{server}/lab",
        "host=127.0.0.1 password=SECRET",
    ],
)
def test_no_error_shows_a_password(postgres, pattern, caplog):
    caplog.set_level("DEBUG")
    with pytest.raises(Unavailable) as raised:
        open_store(pattern.format(server=f"127.0.0.1:{postgres.port}", closed=free_port()), create=False)
    assert raised.value.__context__ is raised.value.__cause__ is None
    assert "SECRET" not in "".join(traceback.format_exception(raised.value)) + caplog.text


def test_a_store_is_named_without_its_password():
    address = Address.parse("postgres://ada:SE%40CRET@one:5433,[::1]:5434/lab?sslpassword=SECRET&sslmode=require")
    assert repr(address) == "Address(name='postgresql://ada@one:5433,[::1]:5434/lab')"
    assert address.options["password"] == "SE@CRET"

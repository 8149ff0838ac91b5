"""Servers that restart or go back in time, connections that break, and processes that stop, die or fork."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import activedata
from activedata.errors import InvalidStore, OutcomeUnknown, Unavailable
from activedata.store.postgres import Postgres
from activedata.store.postgres_locks import AdvisoryAttendance, AdvisorySeat
from activedata.store.postgres_url import Address
from activedata.transport.embedded import Embedded
from tests.models import ARCHIVE
from tests.servers.postgres import PostgreSQL
from tests.servers.proxy import Proxy
from tests.support import eventually

pytestmark = pytest.mark.slow

SUSPENDED_SERVICE = """
import os, signal, sys
from activedata import Client
from activedata.transport.embedded import Embedded

transport = Embedded(sys.argv[1], create=False)
db, ad = transport.service.ledger.db, Client(transport)
assert (seat := db.seat()).take()
transport.service.begin_term()
commit = db.commit

def stop_before_committing():
    db.commit = commit
    assert db.rows("SELECT count(*) FROM log") == [(1,)]
    print("stopping", flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)
    commit()

db.commit = stop_before_committing
for id in ("in flight", "afterwards"):
    try:
        ad.create("archive", id)
    except Exception as error:
        print(type(error).__name__)
print(seat.hold())
"""
FORKING_WORKER = """
import os, sys
from activedata.store.opening import open_store

db = open_store(sys.argv[1], create=False)
(attendance := db.attendance()).join("parent")
assert (seat := db.seat()).take()
if not os.fork():
    attendance.disown()
    seat.close()
    db.close()
    sys.exit()
os.wait()
assert seat.hold() and db.rows("SELECT 1")
if os.fork():
    print("forked", flush=True)
sys.stdin.read()
"""


@pytest.fixture
def url(postgres):
    url = postgres.database()
    with activedata.connect(url) as ad:
        ad.register(ARCHIVE)
    return url


@pytest.fixture
def own_server(postgres, tmp_path):
    with PostgreSQL(tmp_path / "postgres") as server:
        yield server


def opened(url, **options):
    return contextlib.closing(Postgres(Address.parse(url), create=False, **options))


def attending(url, grace=0):
    return contextlib.closing(AdvisoryAttendance(Address.parse(url), grace))


@contextlib.contextmanager
def program(text, url):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", text, url], text=True, **pipes) as child:
        try:
            yield child
        finally:
            child.kill()


def ids(url):
    with activedata.connect(url) as ad:
        assert ad.verify().problems == ()
        return [item.id for item in ad.find("archive")]


def test_a_crash_of_the_server_goes_unnoticed_and_workers_get_time_to_come_back(own_server):
    url = own_server.database()
    with activedata.connect(url) as ad, attending(url) as worker, attending(url) as strict:
        ad.register(ARCHIVE)
        ad.create("archive", "before")
        worker.join("w")
        own_server.kill()
        with pytest.raises(Unavailable, match="Cannot reach the store"):
            ad.create("archive", "during")
        own_server.start()
        assert ad.create("archive", "after").seq == 2
        with attending(url, grace=600) as patient:
            assert (patient.is_alive("w"), strict.is_alive("w")) == (True, False)
        worker.join("w")
        assert strict.is_alive("w")
        own_server.stop()
        own_server.start()
        assert ad.publish("archive.verify", "before").seq == 3


def test_a_client_does_not_go_on_in_a_database_that_has_lost_what_it_saw(own_server, tmp_path):
    url = own_server.database()
    with activedata.connect(url) as early, activedata.connect(url) as late, activedata.connect(url) as unaffected:
        unaffected.register(ARCHIVE)
        unaffected.create("archive", "tape")
        own_server.stop()
        subprocess.run(["cp", "-a", own_server.data, tmp_path / "snapshot"], check=True)
        own_server.start()
        early.publish("archive.verify", "tape")
        assert late.item("archive", "tape").marking == {"archive.Verified": 1}
        own_server.stop()
        shutil.rmtree(own_server.data)
        subprocess.run(["cp", "-a", tmp_path / "snapshot", own_server.data], check=True)
        own_server.start()

        with pytest.raises(InvalidStore, match="no longer holds all that this process has seen"):
            early.publish("archive.expire", "tape")
        assert unaffected.create("archive", "other").seq == 2  # the log is as long as it was, and is another log
        for client in (early, late):
            with pytest.raises(InvalidStore, match="Restart this process"):
                client.publish("archive.expire", "tape")
    assert ids(url) == ["tape", "other"]


def test_pruning_during_an_outage_is_not_taken_for_a_restore(postgres, url):
    with Proxy(postgres.port) as proxy, activedata.connect(proxy.url(url)) as away, activedata.connect(url) as ad:
        away.create("archive", "1")
        away.publish("archive.verify", "1")
        ad.register(ARCHIVE.extend(transitions=[activedata.Transition("lose", "*")]))
        away.publish("archive.lose", "1")
        proxy.cut()
        assert eventually(lambda: ad.prune("0s").events) == 3
        assert away.create("archive", "1").version == 2


def test_a_connection_lost_before_the_commit_wrote_nothing_and_during_it_may_have(postgres, url):
    with Proxy(postgres.port) as proxy, opened(proxy.url(url)) as db, opened(url) as direct:
        db.begin(write=True)
        db.insert("checkpoints", [("lost", b"")])
        proxy.cut()
        with pytest.raises(Unavailable, match="was lost"):
            db.rows("SELECT 1")
        with pytest.raises(Unavailable, match="Nothing was written"):
            db.insert("checkpoints", [("rest", b"")])
        db.rollback()

        db.begin(write=True)
        db.insert("checkpoints", [("unanswered", b"")])
        proxy.freeze(requests=False)
        with ThreadPoolExecutor(1) as pool:
            committing = pool.submit(db.commit)
            assert eventually(lambda: direct.rows("SELECT name FROM checkpoints")) == [("unanswered",)]
            proxy.cut()
            assert isinstance(committing.exception(), OutcomeUnknown)


def test_a_server_that_hangs_is_given_up_on(postgres, url):
    with Proxy(postgres.port) as proxy, opened(proxy.url(url), patience=0.5) as db:
        db.begin(write=False)
        proxy.freeze()
        with pytest.raises(Unavailable, match="has not answered for 1 s"):
            db.rows("SELECT 1")


def test_a_silent_writer_is_evicted_and_a_busy_one_is_not(url):
    with opened(url) as holder, opened(url, patience=1.5) as waiter, ThreadPoolExecutor(1) as pool:
        holder.begin(write=True)
        holder.insert("checkpoints", [("stale", b"")])
        waiting = pool.submit(waiter.begin, write=True)
        while not waiting.done():
            holder.rows("SELECT pg_sleep(0.1)::text")
        assert "has held the write lock" in str(waiting.exception())

        waiter.begin(write=True)
        with pytest.raises((Unavailable, OutcomeUnknown)):  # it may not have heard yet
            holder.commit()
        assert waiter.rows("SELECT * FROM checkpoints") == []


def test_a_seat_stays_with_a_holder_that_shows_life_and_passes_when_it_is_given_up(postgres, url):
    with opened(url) as db, contextlib.closing(db.seat()) as first:
        second = AdvisorySeat(Address.parse(url), silence=2)
        assert not second.is_taken()
        assert first.take()
        for _ in range(25):
            assert (first.hold(), second.take(), second.hold(), second.is_taken()) == (True, False, False, True)
            time.sleep(0.1)
        with contextlib.closing(AdvisorySeat(Address.parse(postgres.database()))) as elsewhere:
            assert not elsewhere.is_taken()
        first.close()
        assert (second.take(), first.take()) == (True, False)
        second.close()
        assert first.take()


def test_a_service_that_was_suspended_inside_a_transaction_commits_nothing(url):
    with program(SUSPENDED_SERVICE, url) as old:
        assert old.stdout.readline() == "stopping\n"
        standby = Embedded(url, create=False)
        with activedata.Client(standby) as ad, contextlib.closing(standby.service.ledger.db.seat()) as seat:
            eventually(seat.take)
            standby.service.begin_term()
            assert ad.create("archive", "new").seq == 1
            old.send_signal(signal.SIGCONT)
            assert old.stdout.read().split() == ["Unavailable", "Deposed", "False"]
    assert ids(url) == ["new"]


def test_a_worker_is_alive_while_anyone_attends_under_its_name(url):
    with attending(url) as first, attending(url) as second, attending(url) as watcher:
        for attendance in (first, first, second):
            attendance.join("serve")
        first.join("other")
        second.leave("serve")
        assert watcher.is_alive("serve")
        first.leave("serve")
        assert (watcher.is_alive("serve"), watcher.is_alive("other")) == (False, True)


def test_a_child_neither_ends_its_parents_locks_nor_keeps_them(url):
    with program(FORKING_WORKER, url) as parent, attending(url) as watcher, opened(url) as db:
        assert parent.stdout.readline() == "forked\n"
        with contextlib.closing(db.seat()) as seat:
            assert (watcher.is_alive("parent"), seat.is_taken()) == (True, True)
            os.kill(parent.pid, signal.SIGKILL)  # the second child lives until its input is closed
            eventually(lambda: not watcher.is_alive("parent") and not seat.is_taken())

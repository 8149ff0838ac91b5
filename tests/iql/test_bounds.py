"""A query does only the work that it needs, and one that needs too much harms nobody else."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from activedata import QueryStopped, limits
from activedata.server import queries
from activedata.service.iql.records import Question
from tests.support import eventually

ENDLESS = f"select v0 from {', '.join(f'Any v{n}' for n in range(9))} where "
ENDLESS += " or ".join(f"v{n - 1}.id = v{n}.model" for n in range(1, 9))
"""It tries 300 ** 9 bindings, and none fits."""
SLOW = pytest.mark.slow
STORES = ["sqlite", pytest.param("postgresql", marks=SLOW)]


@pytest.fixture
def chain(ad):
    with ad.batch() as batch:
        for n in range(300):
            batch.create("storage", str(n), derived_from=[("storage", str(n - 1))] * bool(n))
    return ad


def running():
    return [thread for thread in threading.enumerate() if thread.name == "iql"]


@pytest.mark.parametrize("backend", [*STORES, pytest.param("http+sqlite", marks=SLOW)])
def test_publishers_backups_and_small_queries_go_on_beside_a_runaway(chain, tmp_path):
    with ThreadPoolExecutor() as pool:
        runaway, rounds = pool.submit(chain.iql, ENDLESS, timeout=4), 0
        chain.backup(tmp_path / "backup.db")
        while not runaway.done():
            chain.create("archive", id := str(rounds := rounds + 1))
            assert chain.iql("select x.id from Archive x where x.id = :id", {"id": id}) == [{"x.id": id}]
    assert rounds >= 3
    with pytest.raises(QueryStopped, match="time limit of 4 s"):
        runaway.result()


@pytest.mark.parametrize("backend", [*STORES, pytest.param("http+sqlite", marks=SLOW)])
def test_ctrl_c_stops_a_query_wherever_it_runs(chain, backend, request):
    interrupt = threading.Timer(0.4, os.kill, [os.getpid(), signal.SIGINT])
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        interrupt.start()
        chain.iql(ENDLESS, timeout=120)
    eventually(lambda: not running())
    if backend == "postgresql":
        with request.getfixturevalue("postgres").admin() as admin:
            busy = "SELECT 1 FROM pg_stat_activity WHERE state = 'active' AND query LIKE 'SELECT CAST(sum(%'"
            eventually(lambda: not admin.execute(busy).fetchall())
    assert time.monotonic() - start < 30
    assert len(chain.iql("select x from Any x")) == 300


def test_a_service_runs_a_few_at_once_and_stops_those_that_nobody_waits_for(chain, monkeypatch):
    served, endless = queries.Queries(chain._session.transport), Question(ENDLESS, {}, 120_000_000)
    assert [served.follow("ada", str(n), endless) for n in range(6)] == [None] * 6
    assert len(running()) == 4
    monkeypatch.setattr(queries, "_ABANDONED", 0)
    served.tidy()
    eventually(lambda: not running())


@pytest.mark.parametrize(
    ("limit", "cause"), [("QUERY_WORK", "200 working rows"), ("QUERY_ROWS", "200 rows"), ("QUERY_BYTES", "200 bytes")]
)
def test_a_large_query_is_stopped_where_a_selective_one_is_not(chain, monkeypatch, limit, cause):
    monkeypatch.setattr(limits, limit, 200)
    with pytest.raises(QueryStopped, match=cause):
        chain.iql("select a, b from Any a, Any b where a influences(2) b")
    for near, far in ("ab", "ba"):
        rows = chain.iql(f"select {far}.id from Any a, Any b where a influences(2) b and {near}.id = '100'")
        assert [row[f"{far}.id"] for row in rows] == (["101", "102"] if near == "a" else ["98", "99"])


def test_a_join_that_is_cut_short_gives_no_answer(chain, monkeypatch):
    monkeypatch.setattr(limits, "QUERY_WORK", 5_000)
    with pytest.raises(QueryStopped, match="5,000 working rows"):
        chain.iql("select a.id from Any a, Any b limit 1")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_both_sides_of_a_fork_can_ask(chain):
    query = "select x from Any x"
    assert len(chain.iql(query)) == 300
    if (child := os.fork()) == 0:
        try:
            chain.create("archive", f"the child saw {len(chain.iql(query))}")
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert chain.iql("select x.id from Archive x") == [{"x.id": "the child saw 300"}]

"""Whatever the statistics say, each statement walks the index that it was written for."""

import contextlib
import re

import pytest

import activedata
from activedata.store.opening import open_store
from activedata.store.postgres_connection import Array
from activedata.store.postgres_dialect import bulk_update, translate
from tests.models import ARCHIVE

pytestmark = pytest.mark.slow

SEARCHES = [
    ("SELECT state FROM versions WHERE model = ? AND past = 0 AND id IN (*)", ["m", ["a"]], ["versions_by_id"]),
    ("SELECT state FROM versions WHERE key IN (*)", [[1]], ["versions_pkey"]),
    ("SELECT min(places) FROM versions WHERE model = ? AND places > ?", ["m", ""], ["versions_by_place"]),
    (
        "SELECT key FROM versions WHERE model = ? AND places = ? AND key > ? ORDER BY key LIMIT ?",
        ["m", "p", 0, 9],
        ["versions_by_place"],
    ),
    (
        "SELECT state FROM versions WHERE cycle > 0 AND cycle = ? AND model = ? AND places > ?",
        [1, "m", "-"],
        ["versions_by_cycle"],
    ),
    (
        "SELECT id FROM versions WHERE model = ? AND id >= ? AND past = 0 ORDER BY id LIMIT ?",
        ["m", "a", 9],
        ["versions_by_id"],
    ),
    (
        "DELETE FROM edges WHERE key = ? AND kind = ? AND model = ? AND id = ? AND version = ?",
        [1, "k", "m", "a", 1],
        ["edges_pkey"],
    ),
    (
        "SELECT seq FROM held WHERE subscription = ? AND model = ? AND id IN (*) ORDER BY id, seq LIMIT 9",
        ["s", "m", ["a"]],
        ["held_by_item"],
    ),
    (
        "SELECT model, id, version FROM edges WHERE key = ? AND kind = ? AND (model, id, version) > (?, ?, ?) "
        "ORDER BY model, id, version LIMIT ?",
        [1, "k", "m", "a", 1, 9],
        ["edges_pkey"],
    ),
    (
        "SELECT id, key FROM referrers WHERE model = ? AND version = ? AND kind = ? AND id IN (*) LIMIT 9",
        ["m", 1, "k", ["a"]],
        ["referrers_pkey"],
    ),
    (
        "SELECT DISTINCT model, id, version FROM referrers WHERE model = ? AND id IN (*)",
        ["m", ["a"]],
        ["referrers_pkey"],
    ),
    ("SELECT id FROM referrers WHERE model = ? AND id > ? ORDER BY id LIMIT ?", ["m", "a", 9], ["referrers_pkey"]),
    ("SELECT high, flow FROM links WHERE low = ? AND high > ? ORDER BY high LIMIT ?", [1, 0, 9], ["links_by_low"]),
    ("SELECT body FROM parked WHERE model = ? AND id = ?", ["m", "a"], ["parked_by_item"]),
    (
        "UPDATE held SET front = 1 WHERE subscription = ? AND seq = "
        "(SELECT min(seq) FROM held WHERE subscription = ? AND model = ? AND id = ?)",
        ["s", "s", "m", "a"],
        ["held_by_item", "held_pkey"],
    ),
    (
        "SELECT subscription, due FROM held WHERE front = 1 AND subscription > ? ORDER BY 1, 2 LIMIT 1",
        [""],
        ["held_in_front"],
    ),
]


def plan(db, statement, parameters):
    """The plan that is kept for the prepared statement, whatever its parameters."""
    connection = db._open()
    values = [Array.of(value) if isinstance(value, list) else value for value in parameters]
    connection.queue(statement, values)
    [(name,)] = connection.ask("SELECT name FROM pg_prepared_statements WHERE statement = $1", statement)
    lines = connection.ask(f"EXPLAIN EXECUTE {name} ({', '.join(['NULL'] * len(values))})")
    return "\n".join(line for (line,) in lines)


@pytest.mark.parametrize("items", [None, 0, 3_000], ids=["never analysed", "analysed empty", "analysed full"])
def test_no_statement_reads_more_than_it_needs(postgres, items):
    url = postgres.database()
    with activedata.connect(url) as ad, ad.batch() as batch:
        ad.register(ARCHIVE)
        for number in range(items or 0):
            batch.create("archive", str(number))
    with contextlib.closing(open_store(url, create=False)) as db:
        if items is not None:
            db.rows("VACUUM ANALYZE")
        for sql, parameters, indexes in SEARCHES:
            text = plan(db, translate(sql)[0], parameters)
            assert sorted(re.findall(r"Scan (?:Backward )?using (\w+)", text)) == indexes, text
            assert not re.search(r"Filter: (?!\(num_nulls)|Sort|Seq Scan", text), text
        text = plan(db, bulk_update("versions", ["due"]), [[0], [1]])
        assert "Tid Scan on versions" in text
        assert not re.search(r"Filter|Seq Scan", text), text

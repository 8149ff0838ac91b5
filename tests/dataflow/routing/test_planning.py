"""Keys, sketches, packed state, and the planner's verdicts."""

import os
import subprocess
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from datetime import UTC, date, datetime
from decimal import Decimal
from random import Random

import msgpack
import pytest

from activedata import InvalidInput, Unavailable
from activedata.dataflow.routing import PlannerProcess, key_of, label_of, traffic
from activedata.dataflow.routing.packing import pack, unpack
from activedata.dataflow.routing.planner import Planner, Request
from activedata.dataflow.routing.sketch import Sketch, Tally
from activedata.dataflow.routing.tables import Tables, hashed

THREE = {"a": ["x", "y", "z"], "b": ["x", "y", "z"]}


def request(pairs, layout=THREE, tables=None, capacity=20_000, **options):
    a, b = Tally("a", capacity), Tally("b", capacity)
    for first, second in pairs:
        a.key(label_of(first))
        a.pair(label_of(first), "b", label_of(second))
        b.key(label_of(second))
    return Request([a.take(), b.take()], layout, tables or Tables(), **options)


def related(count=6_000, seed=0, shift=0):
    return [(user, user // 10**shift % 24) for user in Random(seed).choices(range(240), k=count)]


def quality(tables, pairs, layout=THREE):
    return traffic.Traffic(request(pairs).samples).quality(tables, layout)


def test_keys_are_equal_when_a_dictionary_or_json_takes_them_for_equal():
    same = [[1, 1.0, True], [0, -0.0, False], [("é", 2), ["é", 2.0]], [1e20, 10**20], ["1"], [None], ["null"], [0.1]]
    labels = [{label_of(key) for key in keys} for keys in same]
    assert len(set.union(*labels)) == sum(map(len, labels)) == len(same)
    assert [key_of(label) for [label] in labels] == [keys[0] for keys in same]


@pytest.mark.parametrize("key", [b"a", {"a": 1}, float("nan"), float("inf"), "\ud800", [{1}], Decimal(1)], ids=ascii)
def test_a_key_that_would_change_on_its_way_is_refused(key):
    with pytest.raises(InvalidInput, match="key"):
        label_of(key)


def test_the_hash_is_the_same_in_every_process():
    program = "from activedata.dataflow.routing.tables import hashed; print([hashed(str(n), 7) for n in range(40)])"
    printed = subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": "5"})
    assert printed.decode().strip() == str([hashed(str(n), 7) for n in range(40)])


def test_a_sketch_stays_within_its_size_and_its_error():
    random, sketch, exact = Random(1), Sketch(100), Counter()
    for _ in range(30_000):
        sketch.add(entry := int(random.paretovariate(0.3)))
        exact[entry] += 1
        assert len(sketch.counts) <= 100
    assert len(exact) > 2_000
    assert all(0 <= count - sketch.counts.get(entry, 0) <= 2 * 30_000 / 100 for entry, count in exact.items())


def test_a_very_long_key_is_counted_but_not_kept():
    [a, _] = request([("x" * 300, "y")]).samples
    assert (a.total, a.keys, a.links["b"].total, a.links["b"].pairs) == (1, {}, 1, [])


def test_state_comes_back_with_its_types():
    state = {
        (1, "a"): [{2}, frozenset([(3,)]), Counter("aab"), OrderedDict(b=1, a=2), deque([1], 5), -(2**80), 1.0, True],
        7: (b"\xff", "\udc80", None, Decimal("0.10"), date(2013, 1, 1), datetime(2013, 1, 1, tzinfo=UTC)),
        "registers": [bytearray(2), {"bits": bytearray(b"a")}, (bytearray(1),)],
    }
    assert repr(unpack(pack(state))) == repr(state)


@pytest.mark.parametrize("value", [defaultdict(int), memoryview(b"a"), msgpack.ExtType(0, b"\x90")])
def test_state_that_would_come_back_as_another_type_is_refused(value):
    for state in value, [value], {"a": (value,)}:
        with pytest.raises(InvalidInput, match=f"{type(value).__name__} cannot move.*pack_state"):
            pack(state)


def test_related_keys_come_to_share_a_server_and_then_stay():
    planner = Planner()
    tables = planner.decide(request(related())).tables
    locality, imbalance = quality(tables, related(seed=1))
    assert locality > 0.95 and imbalance < 1.1
    assert planner.decide(request(related(seed=2), tables=tables)).tables is None


def test_tables_follow_a_change_of_partners():
    planner, tables = Planner(), Tables()
    for seed, shift in enumerate([0, 0, 1, 1, 1, 1]):
        tables = planner.decide(request(related(3_000, seed, shift), tables=tables)).tables or tables
    assert quality(tables, related(seed=9, shift=1)).locality > 0.85


def test_unrelated_keys_are_not_moved_though_a_partition_fits_their_counts():
    random = Random(3)
    verdict = Planner().decide(request((random.randrange(1_500), random.randrange(1_500)) for _ in range(5_000)))
    assert (verdict.tables, verdict.reason) == (None, "there is no clear gain")
    assert verdict.moves > 500


def test_costly_state_is_not_moved_for_a_small_gain():
    cheap, dear, dearest = (Planner().decide(request(related(), move_cost=cost)) for cost in (1, 1_000, 10**6))
    assert cheap.moves > 100 > 30 > dear.moves > 0  # a few hot keys, which even the load
    assert dearest.tables is None


def test_each_operator_is_balanced_over_tasks_that_lie_unevenly():
    layout = {"a": ["x", "x", "y", "z"], "b": ["y", "x", "x"]}
    tables = Planner().decide(request(related(24_000), layout)).tables
    locality, imbalance = quality(tables, related(seed=1), layout)
    assert locality > 0.68 and imbalance < 1.1  # the quarter that is on z cannot be local


def test_on_one_server_tables_only_even_the_load():
    layout, pairs = {"a": ["x"] * 4, "b": ["x"] * 4}, [(n % 8, n % 8) for n in range(8_000)]
    verdict = Planner().decide(request(pairs, layout))
    assert verdict.reason == "the load is more even"
    assert quality(verdict.tables, pairs, layout) == (1, 1)


def test_hot_keys_are_balanced_though_their_pairs_are_too_rare_to_keep():
    pairs = [(n, n % 6) for n in range(9_000)]
    assert quality(Tables(), pairs).imbalance > 1.4
    assert quality(Planner().decide(request(pairs, capacity=50)).tables, pairs).imbalance < 1.05


def test_the_planner_remembers_a_bounded_number_of_keys(monkeypatch):
    monkeypatch.setattr(traffic, "MOST_KEYS", 200)
    planner = Planner()
    for period in range(3):
        verdict = planner.decide(request((f"{period}/{a}", f"{period}/{b}") for a, b in related()))
        assert sum(map(len, verdict.tables.placed.values())) <= 200


def test_the_planners_process_gives_the_same_verdicts_in_silence_and_outlives_a_failure(capfd):
    lopsided = request([(0, 0)] * 5_000 + [(n, n) for n in range(1, 9)] * 3, {name: [*"stuvwxyz"] for name in "ab"})
    process = PlannerProcess()
    try:
        with pytest.raises(Unavailable, match="planner failed: KeyError"):
            process.decide(request(related(), {"a": ["x"]}))
        assert process.decide(request(related())) == Planner().decide(request(related()))
        process.decide(lopsided)  # METIS complains of empty parts
    finally:
        process.close()
    assert capfd.readouterr() == ("", "")


def test_without_pymetis_the_error_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymetis", None)
    with pytest.raises(InvalidInput, match=r'pip install "activedata\[routing\]"'):
        PlannerProcess()

import random
import runpy
from collections import defaultdict
from operator import add
from pathlib import Path

import pytest

from activedata import InvalidInput
from activedata.adapters.spark import Job, minimize
from activedata.dataflow import NotDeterministic
from tests.web.dashboard.reader import Reader
from tests.web.serving import serving

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[3]
ROUTES = ROOT.parent / "shared/data/streams/openflights-routes.dat"


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(ROOT / "examples/spark_explanations.py"))


def records(explanation):
    return [each.record for each in explanation.records]


def test_a_label_is_explained_by_a_shortest_path_and_not_by_its_component(ad, sc, example):
    with Job(ad, sc, "components", lineage=True) as job:
        edges = job.watch(sc.parallelize([(0, 1), (1, 2), (2, 3), (1, 3)], 1))
        labels = example["reachable"](edges, job.watch(sc.parallelize([(n, n) for n in range(4)], 1)), 3)
        assert records(labels.explain(lambda pair: pair[0] == 3)) == [(0, 1), (1, 3), (0, 0)]


def test_a_real_route_has_as_few_flights_as_any(ad, sc, example):
    if not ROUTES.exists():
        pytest.skip(f"{ROUTES} is not here")
    explanation = example["route"](ad, sc, ROUTES, "HBA", "ANC", 4)
    onward, fringe, hops = defaultdict(set), {"HBA"}, 0
    for line in (lines := ROUTES.read_text().splitlines()):
        onward[line.split(",")[2]].add(line.split(",")[4])
    while "ANC" not in fringe:
        fringe, hops = set().union(*map(onward.__getitem__, fringe)), hops + 1
    flights = [each for each in explanation.records if each.file]
    assert (len(flights), [lines[each.line - 1] for each in flights]) == (hops, [each.record for each in flights])


def test_what_suppresses_a_record_is_part_of_the_explanation(ad, sc, example):
    assert records(example["unique_words"](ad, sc)) in (
        ["QUICK", "BROWN", "FOX"],
        ["THE", "QUICK", "BROWN", "FOX", "THE"],
    )
    with Job(ad, sc, "lines", lineage=True) as job:
        a = job.watch(sc.parallelize(["THE QUICK BROWN FOX"], 1)).flatMap(str.split).map(lambda word: (word, "A"))
        b = job.watch(sc.parallelize([(word, "B") for word in ("THE", "LAZY", "DOG")], 1))
        for own in (a.subtractByKey(b, 1), a.leftOuterJoin(b, 1).filter(lambda pair: pair[1][1] is None)):
            explanation = own.map(lambda pair: ("A", 1)).reduceByKey(add, 1).explain(bool)
            assert (records(explanation), explanation.replay()) == (["THE QUICK BROWN FOX", ("THE", "B")], [("A", 3)])


def test_a_match_is_reproduced_without_the_students_who_have_no_bearing(ad, sc, example):
    explanation = example["matching"](ad, sc)
    assert explanation.outputs == [("ann", "south", 2, 1)]
    assert explanation.outputs[0] in explanation.replay() and "cy" not in str(records(explanation))


def test_an_absurd_range_shrinks_to_a_pair_that_is_saved_recorded_and_shown(service, ad, sc, example, tmp_path):
    pair = example["absurd_range"](ad, sc)
    assert (len(pair.records), 322 in [each.line for each in pair.records], pair.traced) == (2, True, 500)
    case = runpy.run_path(str(pair.save(tmp_path / "test_range.py")))
    case["test_the_records_give_the_outputs"]()
    case["SOURCES"][0].pop()
    with pytest.raises(AssertionError):
        case["test_the_records_give_the_outputs"]()
    inputs = [step.item.facts["record"] for step in ad.lineage("record", f"{pair.id}:1", "up") if not step.process]
    assert sorted(inputs) == sorted(map(repr, records(pair)))
    with serving(service) as served:
        text = Reader(served).get("item", model="explanation", id=pair.id).text
    assert "2 input records, of 500" in text and "322 ('lake', 1250)" in text and "groupByKey at" in text


def test_the_top_few_are_explained_by_themselves_and_chance_is_reported(ad, sc):
    with Job(ad, sc, "top", lineage=True) as job:
        scores = job.watch(sc.parallelize([("k", n * 7 % 50) for n in range(50)], 2))
        top = scores.aggregateByKey([], lambda t, v: sorted([*t, v])[-2:], lambda a, b: sorted(a + b)[-2:], 1)
        assert sorted(records(top.explain(bool))) == [("k", 48), ("k", 49)]
        with pytest.raises(NotDeterministic, match="mapValues at test_explanations.py:.* other records each time"):
            scores.mapValues(lambda v: random.random()).reduceByKey(add, 1).explain(bool)
        with pytest.raises(InvalidInput, match="cross glom"):
            scores.glom().explain(bool)


def test_replays_use_functions_as_the_job_ran_them_and_change_nothing(ad, sc, tmp_path):
    calls, bonus = sc.accumulator(0), sc.broadcast(1_000)

    def counted(values):
        calls.add(1)
        values.append(bonus.value)
        return sum(values)

    with Job(ad, sc, "loop", lineage=True) as job:
        given = job.watch(sc.parallelize([("k", [1])], 1))
        sums = given.mapValues(counted)
        for step in (10, 100):
            sums = sums.map(lambda pair: (pair[0], pair[1] + step))  # noqa: B023 - as users do
            sums = sums.groupByKey(1).mapValues(lambda group: sum(group.data))
        assert sums.collect() == [("k", 1_111)]
        step, explanation = 0, sums.explain(bool)
        assert (explanation.replay(), explanation.flow()[0][1], calls.value) == ([("k", 1_111)], [("k", [1])], 1)
        assert given.cache().replay([("k", [2])], to=sums) == [("k", 1_112)]
    runpy.run_path(str(explanation.save(tmp_path / "case.py")))["test_the_records_give_the_outputs"]()


def test_a_function_of_dataframes_is_minimized_by_rerunning_it(spark):
    readings = spark.range(16, numPartitions=1).selectExpr("id % 2 AS lake", "if(id = 11, 900, id) AS t")

    def ranges(frame):
        return frame.groupBy("lake").agg({"t": "mean"})

    [few] = minimize([readings], ranges, lambda result: any(row[1] > 100 for row in result.collect()))
    assert [tuple(row) for row in few.collect()] == [(1, 900)]


def test_a_job_is_illustrated_with_a_table_for_each_call(ad, sc, tmp_path):
    (file := tmp_path / "visits.csv").write_text("".join(f"u{n % 50},p{n % 7},200\n" for n in range(500)))
    seen, ranks = sc.accumulator(0), sc.broadcast({"p3": 0.9})

    def fields(line):
        seen.add(1)
        return line.split(",")

    with Job(ad, sc, "visits") as job:
        good = job.text_file(file).map(fields).filter(lambda f: int(f[2]) == 418 and f[1] in ranks.value)
        ages = job.watch(sc.parallelize([(f"u{n}", n) for n in range(50)], 2))
        found = good.keyBy(lambda f: f[0]).join(ages).keys().distinct().illustrate()
    kinds = ["source", "map", "filter", "source", "keyBy", "join", "keys", "distinct"]
    assert ([table.kind for table in found.tables], found.measures.completeness, seen.value) == (kinds, 1, 0)
    assert [row.is_synthetic for row in found.tables[-1].rows] == [True]


def test_an_illustration_is_redacted_and_starts_after_what_only_spark_can_run(ad, sc):
    with Job(ad, sc, "secrets", redact=True) as job:
        words = job.watch(sc.parallelize(["secret", "secret", "top secret"], 1)).mapPartitions(sorted)
        found = words.sortBy(len, ascending=False, numPartitions=1).map(len).illustrate()
    assert [table.kind for table in found.tables] == ["mapPartitions", "sortBy", "map"]
    assert [table.records for table in found.tables] == [["<str>"], ["<str>"], ["<int>"]]
    assert "mapPartitions" in next(iter(found.left_out))

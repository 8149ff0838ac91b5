"""One module, so that one Spark session serves it all."""

import ast
import gc
import os
import random
import runpy
import socket
import threading
import time
from operator import add
from pathlib import Path

import pytest
from pyspark import TaskContext

import activedata
from activedata import InvalidInput
from activedata.adapters.spark import Job
from tests.support import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def numbers(tmp_path):
    """A line for each of 1 to 3,000, but that lines 1,234 and 2,900 are no numbers."""
    lines = ["oops" if n == 1_234 else "x" * 5_000 if n == 2_900 else str(n) for n in range(1, 3_001)]
    (path := tmp_path / "numbers.txt").write_bytes("\r\n".join(lines).encode())
    return path


@pytest.fixture
def poem(tmp_path):
    (path := tmp_path / "poem.txt").write_text("the cat\nthe dog\na cat sat\nnothing\n")
    return path


def suspects(ad):
    return [(item.places[0], item.facts.get("line")) for item in ad.find("suspect")]


def test_the_error_names_the_record_the_operator_the_file_and_the_line(ad, sc, numbers):
    with pytest.raises(Exception) as plain:
        sc.parallelize(["oops"], 1).map(int).sum()
    with pytest.raises(plain.type) as caught, Job(ad, sc, "sum") as job:
        parsed = job.text_file(numbers, 4).filter(lambda line: len(line) < 9).cache()
        parsed.map(int).sum()  # the operator that fails
    head = str(caught.value).partition("\n\n")[0]
    assert "failed on 'oops'" in head and "# the operator that fails" in head and f"{numbers}, line 1234" in head
    [culprit] = job.culprits
    assert (culprit.record, culprit.file, culprit.line) == ("oops", str(numbers), 1_234)
    assert culprit.operator.startswith("map at test_debugging.py:") and culprit.error.startswith("ValueError")
    assert (suspects(ad), ad.item("run", job.id).places) == ([("Crashed", 1_234)], ("Failed",))


def test_skipped_records_are_quarantined_whole_and_once(ad, sc, numbers, tmp_path, caplog):
    with Job(ad, sc, "sum", on_crash="skip") as job:
        parsed = job.text_file(numbers, 4).map(int)
        assert parsed.sum() == sum(range(3_001)) - 1_234 - 2_900
        assert parsed.first() == 1
        parsed.saveAsTextFile(str(tmp_path / "out"))
    assert [(each.record, each.line) for each in job.culprits] == [("oops", 1_234), ("x" * 5_000, 2_900)]
    assert (job.skipped, len(job.culprits[1].shown) <= 500, "count=2" in caplog.text) == (2, True, True)
    assert sorted(suspects(ad)) == [("Quarantined", 1_234), ("Quarantined", 2_900)]
    source = next(item for item in ad.find("file") if item.id.endswith("numbers.txt"))
    assert any("/out/part-" in step.ref[1] for step in ad.lineage("file", source.id, "down"))


def test_a_retried_task_doubles_nothing(ad, sc):
    def flaky(text):
        return os._exit(1) if text == "4" and TaskContext.get().attemptNumber() == 0 else text

    with Job(ad, sc, "retry", on_crash="skip") as job:
        texts = job.watch(sc.parallelize(["1", "2 +", "3", "4"], 1)).map(flaky)
        parsed = texts.map(ast.literal_eval).check("odd", lambda n: n % 2 == 0).check_table("rows", bool)
        assert parsed.collect() == [1, 3, 4]
    assert (job.skipped, job.counts, job.observed) == (1, {"odd": 2}, {"rows": 3})
    assert [each.error.partition(":")[0] for each in job.culprits] == ["SyntaxError"]
    assert sorted(suspects(ad)) == [("Quarantined", 2), ("Sent", 1), ("Sent", 3)]


def test_a_task_that_outlives_its_job_is_hung_up_on_quietly(ad, sc):
    with Job(ad, sc, "gone") as job:
        job.watch(sc.parallelize([1], 1)).map(str).getNumPartitions()
    with job.line.connect() as task:
        task.send(("begin", 1, 0))
        task.recv()
        del job
        gc.collect()
        task.send(("end", True, 1, {}, {}))
        with pytest.raises(EOFError):
            task.recv()


def test_a_crash_that_a_retry_got_past_is_not_blamed_for_another_error(ad, sc):
    with pytest.raises(Exception, match="ZeroDivision") as caught, Job(ad, sc, "retry") as job:
        once = job.watch(sc.parallelize([1], 1)).map(lambda n: n if TaskContext.get().attemptNumber() else int("x"))
        once.foreach(lambda n: n / 0)
    assert "failed on" not in str(caught.value)


def test_a_crash_is_named_when_a_dataframe_runs_the_rdd(ad, spark, sc, poem):
    with pytest.raises(Exception, match="poem.txt, line 1"), Job(ad, sc, "rows") as job:
        spark.createDataFrame(job.text_file(poem, 1).map(lambda line: (int(line),)), "n long").collect()
    assert suspects(ad) == [("Crashed", 1)]


def test_each_side_of_a_join_keeps_what_it_skipped(ad, sc):
    with Job(ad, sc, "join", on_crash="skip", lineage=True) as job:
        left, right = (job.watch(sc.parallelize([("k", 1), bad], 1)) for bad in (None, 7))
        assert left.join(right, 1).collect() == [("k", (1, 1))]
    assert (job.skipped, [each.record for each in job.culprits]) == (2, [None, 7])


def test_a_flood_is_counted_exactly_and_kept_within_bounds(ad, sc):
    with Job(ad, sc, "flood", on_crash="skip", max_skipped=5, redact=True) as job:
        many = job.watch(sc.range(200_000, numSlices=2))
        assert many.check("odd", lambda n: n % 2 == 0).count() == 200_000
        with pytest.raises(Exception, match="Raise max_skipped"):
            many.map(lambda n: int(f"secret {n}")).count()
    assert (job.counts, len(job.suspects)) == ({"odd": 100_000}, 100)
    assert len(suspects(ad)) <= 107 and "secret" not in str([item.facts.get("error") for item in ad.find("suspect")])
    assert {item.facts["record"] for item in ad.find("suspect")} == {"<int>"}


def test_a_record_that_kills_its_worker_is_found_by_reruns(ad, sc, numbers):
    with pytest.raises(Exception, match="failed on '2500'"), Job(ad, sc, "deadly") as job:
        job.text_file(numbers, 2).map(str.strip).map(lambda line: line == "2500" and os._exit(9)).count()
    assert [(each.line, each.error.partition(":")[0]) for each in job.culprits] == [(2_500, "WorkerDied")]


def test_a_crash_in_a_merge_or_a_generator_has_its_line(ad, sc, poem):
    def letters(line):
        yield line[0], None if "dog" in line else 1
        assert "sat" not in line

    with Job(ad, sc, "merge", on_crash="skip") as job:
        assert dict(job.text_file(poem, 1).flatMap(letters).reduceByKey(add).collect()) == {"t": 1, "n": 1}
    assert [(each.operator.split()[0], each.line) for each in job.culprits] == [("reduceByKey", 2), ("flatMap", 3)]


def test_tags_survive_shuffles_and_choose_the_action(ad, sc, poem):
    with Job(ad, sc, "wordcount") as job:
        lines = job.text_file(poem).tag(lambda line: {"the dog": "dog", "nothing": "skip"}.get(line))
        counts = lines.flatMap(str.split).map(lambda word: (word, 1)).reduceByKey(add)
        kinds = counts.join(sc.parallelize([("the", "article"), ("nothing", "noun"), ("cat", "noun")], 1))
        result = kinds.groupByKey(1).mapValues(list).sniff(lambda each: True, name="any").collect()
    assert dict(result) == {"the": [(2, "article")], "cat": [(2, "noun")]}
    assert {each.record[0]: each.tags for each in job.suspects} == {"the": {"dog"}, "nothing": {"skip"}}


def test_a_pause_is_driven_by_transitions(service, ad, sc, poem):
    seen, script = [], iter(["next_operator", "next_operator", "next_record", "resume"])
    debugger = service.connect()

    with Job(ad, sc, "steps") as job:
        eventually(lambda: "suspect" in ad.models())

        @debugger.on("suspect.pause", name="debugger", tags=["pause"])
        def step(event):
            seen.append((event.facts["record"], event.facts["line"]))
            debugger.publish(f"suspect.{next(script)}", event.id)

        debugger.start()
        lengths = job.text_file(poem, 1).pause(lambda line: True).map(str.upper).map(len)
        assert lengths.collect() == [7, 7, 9, 7]
    assert seen == [("'the cat'", 1), ("'THE CAT'", 1), ("7", 1), ("'the dog'", 2)]


def test_a_paused_crash_is_repaired_or_skipped_and_a_forgotten_one_lapses(service, ad, sc, numbers):
    def attend():
        for event in service.connect().follow("suspect.pause", since=0, timeout=90):
            if "oops" in event.facts["record"]:
                ad.publish("suspect.repair", event.id, facts={"literal": "'1234'"})
            else:
                return ad.publish("suspect.skip", event.id)
        return None

    with Job(ad, sc, "repair", on_crash="pause") as job:
        eventually(lambda: "suspect" in ad.models())
        (thread := threading.Thread(target=attend)).start()
        assert job.text_file(numbers, 1).map(int).sum() == sum(range(3_001)) - 2_900
        thread.join()
    assert [each.line for each in job.culprits] == [2_900]
    with Job(ad, sc, "forgotten", on_crash="pause", pause_limit=0.2) as job:
        lines = job.text_file(numbers, 1)
        assert lines.pause(lambda line: True).count() == 3_000
        with pytest.raises(Exception, match="Nobody repaired or skipped it in time"):
            lines.map(int).sum()
    assert not list(ad.find("suspect", place="Paused"))


def test_a_service_that_is_down_neither_fails_nor_stalls_a_job(sc, poem, monkeypatch):
    monkeypatch.setattr("activedata.dataflow.suspects.PATIENCE", 0.3)
    monkeypatch.setenv("ACTIVEDATA_TOKEN", "0123456789abcdef")
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        activedata.connect(f"http://127.0.0.1:{silent.getsockname()[1]}?timeout=600") as down,
        Job(down, sc, "alone", on_crash="skip") as job,
    ):
        assert job.text_file(poem, 1).pause(lambda line: True).map(lambda line: line.split()[1]).count() == 3
    assert [each.line for each in job.culprits] == [4]


def test_the_tools_that_watch(ad, sc):
    def slow(n):
        time.sleep(n == 70)
        return n % 3, n

    with Job(ad, sc, "tools") as job:
        pairs = job.watch(sc.range(100, numSlices=2)).map(slow).latency_alerts("slow", factor=10, least=0.9)
        pairs = pairs.map(lambda pair: pair).golden("gold", lambda pair: pair if pair[1] != 5 else None)
        pairs = pairs.filter(bool).latency_profile("times").peek("some", 4).summarize("fields").heavy_keys("keys", 1)
        pairs = pairs.memory("memory").check_table("enough", lambda rows: rows > 100).check_table("fine", bool)
        assert (pairs.count(), pairs.count()) == (100, 100)
    assert {min(each.tags): each.record for each in job.suspects} == {"gold": (2, 5), "slow": (1, 70), "enough": 100}
    found = job.observed
    assert (found["keys"], sum(found["times"].values()), len(found["some"])) == ([(0, 34)], 100, 4)
    assert found["fields"][1] == {"count": 100, "nulls": 0, "types": {"int": 100}, "min": 0, "max": 99, "mean": 49.5}
    assert found["memory"]["worker"] > 10**6 > found["memory"]["record"] > 0


def test_the_tools_that_look_afterwards(ad, sc, poem):
    with Job(ad, sc, "wordcount", lineage=True) as job:
        lines = job.text_file(poem, 2)
        words = lines.flatMap(str.split)
        counts = words.map(lambda word: (word, 1)).reduceByKey(add, 1)
        by_count = counts.map(lambda pair: pair[::-1]).groupByKey(1).mapValues(sorted)
        assert dict(by_count.collect())[2] == ["cat", "the"]
    traced = by_count.trace_back(lambda pair: pair[0] == 2)
    assert [(each.record, each.line) for each in traced] == [("the cat", 1), ("the dog", 2), ("a cat sat", 3)]
    assert sorted(lines.trace_forward(lambda line: "dog" in line, to=counts)) == [("dog", 1), ("the", 2)]
    assert dict(lines.replay(traced[:1], to=counts)) == {"the": 1, "cat": 1}
    assert list(words.trial(1).values()) == [["the cat"], ["the", "cat"]]
    assert [cost.records for cost in words.profile()] == [4, 8]
    with pytest.raises(AssertionError, match=r"\('sat', 1\) fails. It is from .*poem.txt:3"):
        counts.expect(lambda pair: pair[0] != "sat")
    numbered = words.zipWithIndex().keys()
    assert numbered.count() == 8
    for trace in (lambda: numbered.trace_back(bool), lambda: lines.trace_forward(bool, to=numbered)):
        with pytest.raises(InvalidInput, match="cross zipWithIndex at test_debugging.py"):
            trace()


def test_the_word_count_example(ad, sc, tmp_path, capsys):
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples/spark_wordcount.py"))
    example["count"](ad, sc, example["generate"](tmp_path / "diary.txt"))
    counts, skipped, sampled, traced = capsys.readouterr().out.splitlines()
    assert counts == "counts: [('a', 24999), ('day', 24999), ('rare', 1)]"
    assert skipped.startswith("skipped line 12345: 'no tab here', ValueError")
    assert sampled.startswith("sampled: [(10000, ('a', 1)), (10000, ('day', 1)), ")
    assert traced == "'rare' is from line 23456"


OPERATORS = [
    lambda a, b: a.map(lambda p: (p[1] % 5, p[0])).filter(lambda p: p[1] != 2),
    lambda a, b: a.flatMap(lambda p: (p for _ in range(p[1] % 3))).flatMapValues(lambda v: [v, v + 1]),
    lambda a, b: a.reduceByKey(max, 2).mapValues(abs),
    lambda a, b: a.aggregateByKey([], lambda l, v: [*l, v], add, numPartitions=1).mapValues(sum),  # noqa: E741
    lambda a, b: a.foldByKey(0, add, 1).cache(),
    lambda a, b: a.groupByKey(2).mapValues(len),
    lambda a, b: a.groupBy(lambda p: p[1] % 2, 1).mapValues(len),
    lambda a, b: a.join(b, 1).mapValues(sum),
    lambda a, b: a.fullOuterJoin(b, 2).mapValues(lambda v: sum(7 if n is None else n for n in v)),
    lambda a, b: a.cogroup(b, 1).mapValues(lambda v: len(v[0]) - len(v[1])),
    lambda a, b: a.subtract(b, 1),
    lambda a, b: a.subtractByKey(b.filter(lambda p: p[0] > 2), 1),
    lambda a, b: b.intersection(a).coalesce(1),
    lambda a, b: (a + b).distinct(2),
    lambda a, b: a.sortBy(lambda p: p, False, 1).zipWithIndex().map(lambda p: (p[0][0], p[1])),
    lambda a, b: a.partitionBy(2).mapPartitions(list).repartition(1),
]


@pytest.mark.parametrize("manner", ["bare", "tagged", "lineage"])
def test_watched_and_plain_jobs_agree(ad, sc, manner):
    rng = random.Random(manner)
    a, b = (sc.parallelize([(rng.randrange(6), rng.randrange(9)) for _ in range(n)], 1) for n in (30, 6))
    chosen = rng.sample(OPERATORS, len(OPERATORS))

    def results(a, b):
        chains = [second(first(a, b), b) for first, second in zip(chosen[::2], chosen[1::2], strict=True)]
        return sorted(sc.union([each.map(lambda p, n=n: (n, p)) for n, each in enumerate(chains)]).collect())

    with Job(ad, sc, "random", lineage=manner == "lineage") as job:
        watched = job.watch(a).tag("odd", lambda p: p[1] % 2) if manner == "tagged" else job.watch(a)
        assert results(watched, job.watch(b)) == results(a, b) != []

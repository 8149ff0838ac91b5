"""Whatever the order, repeats and batches, the same events give the same store."""

import bisect
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from activedata.adapters.openlineage import Recorder, graph, read
from activedata.adapters.provenance import notes
from activedata.testing import TemporaryService
from tests.adapters.openlineage.telling import (
    SAMPLES,
    dataset,
    event,
    near,
    needs_samples,
    picture,
    snapshot,
    tell,
)

TABLES = ["a", "b", "c"]
PATHS = [
    f"s3://lake/{name}" for name in ("d", "d/x.csv", "d/y.csv", "d/day=1", "d/day=1/z.csv", "e.orc", "e.orc/p.orc")
]


def story(rng, names, runs=12):
    """Runs that overlap, tie, nest, fail late and lose events."""
    events = []
    for number in range(runs):
        reads = rng.sample([*names, "s3://lake/d/*.csv"], rng.randint(0, 2))
        parent = f"r{rng.randrange(number)}" if number and rng.random() < 0.25 else None
        start, writes = rng.randrange(12), []
        for name in rng.sample(names, rng.randint(0, 2)):
            columns = {field: [f"{each}#{rng.choice('pq')}" for each in reads] for field in rng.sample("pq", 1)}
            writes.append(dataset(name, overwrite=rng.random() < 0.3, columns=columns if rng.random() < 0.7 else None))
        for kind, chance in (("START", 0.7), ("COMPLETE", 0.9), ("COMPLETE", 0.2), ("FAIL", 0.15), ("ABORT", 0.05)):
            if rng.random() < chance:
                at, told = (
                    start + rng.randrange(4) * (kind != "START"),
                    [reads, writes] * (rng.random() < 0.8) or [[], []],
                )
                sql = {"sql": {"query": f"select {rng.randrange(3)}"}}
                events.append(event(kind, f"r{number}", at, *told, parent, sql))
    return events


def jumbled(rng, events):
    events = events + rng.sample(events, len(events) // 4)
    rng.shuffle(events)
    while events:
        size = rng.choice([1, 1, 1, 2, 5])
        yield events[:size]
        del events[:size]


def outcome(batches):
    with TemporaryService() as service:
        recorder = Recorder(service.client)
        for batch in batches:
            assert recorder.record(batch).problems == []
        items, edges = picture(service.client)
    # A name like a file's is given an item before it is known to be a folder's. That item ends, with no lineage.
    mistaken = ("file", "s3://lake/e.orc", 1)
    if ("folder", *mistaken[1:]) in items and mistaken in items:
        assert items.pop(mistaken)[0] == ("Terminated",)
    return items, edges


@pytest.mark.parametrize("seed", range(16))
def test_order_repeats_and_batches_do_not_matter(seed, monkeypatch):
    monkeypatch.setattr(notes, "_FANOUT", 4)
    monkeypatch.setattr(graph, "_REVISITED", [2, 200][seed // 2 % 2])
    rng = random.Random(seed)
    events = story(rng, PATHS if seed % 2 else TABLES)
    expected = outcome([events])
    assert outcome(jumbled(rng, events)) == expected


@needs_samples
def test_nor_do_they_for_real_events():
    events = [found for name in ("airflow", "spark", "edge-cases") for found in read(SAMPLES / name)]
    assert outcome(jumbled(random.Random(0), events)) == outcome([events])


def test_recorders_that_race_agree_with_one_alone(service):
    rng = random.Random(1)
    events = story(rng, TABLES + PATHS[:3], runs=20)
    recorders = [Recorder(service.connect(f"recorder{n}")) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        done = pool.map(lambda batch: rng.choice(recorders).record(batch), list(jumbled(random.Random(2), events)))
        assert not any(each.refused for each in done)
    assert picture(service.client) == outcome([events])


def test_each_read_is_of_the_last_write_before_it(ad, monkeypatch):
    monkeypatch.setattr(notes, "_FANOUT", 4)
    rng = random.Random(3)
    minutes = rng.sample(range(1_000), 150)
    writes, reads = sorted(minutes[:75]), minutes[75:]
    events = [event("COMPLETE", f"w{at}", at, [], ["t"]) for at in writes]
    events += [event("COMPLETE", f"r{at}", at, ["t"]) for at in reads]
    events += [event("FAIL", f"w{at}", at) for at in writes[20:40]]
    for batch in jumbled(rng, events):
        tell(ad, *batch)
    del writes[20:40]
    history = [snapshot("t", None), *(snapshot("t", f"w{at}") for at in writes)]
    assert [near(ad, f"r{at}", "source") for at in reads] == [{history[bisect.bisect(writes, at)]} for at in reads]
    assert [ad.sources(*each[:2]) for each in history[1:]] == [[each] for each in history[:-1]]


def test_the_work_for_an_event_does_not_grow_with_the_history(ad, monkeypatch):
    def appended(minute):
        return event("COMPLETE", f"r{minute}", minute, ["t"], [dataset("t", columns={"a": ["t#a"]})])

    def work(minute):
        read, before, checkpoint = [], ad.status().seq, type(ad).checkpoint
        with monkeypatch.context() as patch:
            patch.setattr(type(ad), "checkpoint", lambda *given: read.append(given) or checkpoint(*given))
            tell(ad, appended(minute))
        return ad.status().seq - before, len(read)

    tell(ad, *map(appended, range(0, 200, 2)))
    commands, reads = work(101)
    tell(ad, *map(appended, range(200, 1_200, 2)))
    assert work(501) == (commands, pytest.approx(reads, abs=5))

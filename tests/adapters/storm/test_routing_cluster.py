"""Live reconfiguration on real Storm."""

import contextlib
import json
import socket
from collections import Counter

import pytest

import activedata
from tests.adapters.storm.trends import Trends, WatchedTrends, steps
from tests.storm import storm  # noqa: F401

pytestmark = pytest.mark.slow


def hashable(key):
    return tuple(key) if isinstance(key, list) else key


def rows(folder, component):
    return [row for file in folder.glob(f"{component}-*.json") for row in json.loads(file.read_text())]


def emitted(folder):
    return [json.loads(line) for line in (folder / "emitted.jsonl").read_text().split("\n")[:-1]]


def assert_counts_equal_one_process(topology, folder):
    topology.wait_until(lambda: (folder / "acked").exists() or (folder / "failed").exists())
    assert not (folder / "failed").exists()
    for column, component in enumerate(["users", "topics"]):
        expected = sorted(Counter(hashable(values[column]) for values in emitted(folder)).items())

        def is_exact(component=component, expected=expected):
            return sorted((hashable(key), count) for key, count, _ in rows(folder, component)) == expected

        topology.wait_until(is_exact, timeout=30)
    assert any(tasks > 1 for _, _, tasks in rows(folder, "users"))  # counted in one task, then in another


def assert_survives_a_crash_in_mid_switch(topology, folder):
    """The spout's worker has a keyed task too. Its successor has none of the lost tuples to wait out."""
    before = len(steps(folder))
    (folder / "jam").touch()
    (folder / "stop").unlink()
    topology.wait_until(lambda: "jam" in steps(folder)[before:])
    dead = topology.crash(int((folder / "spout").read_text()))
    old, before = {values[0] for values in emitted(folder)}, len(steps(folder))
    assert any((folder / f"users-{task}.json").exists() for task in dead)
    (folder / "jam").unlink()
    topology.wait_until(lambda: steps(folder)[before:].count("settle") >= 2)
    topology.wait_until(lambda: {values[0] for values in emitted(folder)} - old)
    (folder / "acked").unlink()
    (folder / "stop").touch()
    topology.wait_until((folder / "acked").exists)
    expected = sorted(Counter(values[0] for values in emitted(folder) if values[0] not in old).items())
    topology.wait_until(lambda: sorted((key, n) for key, n, _ in rows(folder, "users") if key not in old) == expected)
    assert not (folder / "failed").exists()
    return dead


def test_a_switch_ends_though_the_queues_are_full(storm, tmp_path):  # noqa: F811
    """In one worker, since local mode halts on back-pressure between two."""
    conf = {"folder": tmp_path, "burst": 200, "topics.micros": 2_000, "topology.executor.receive.buffer.size": 128}
    conf |= {"topology.max.spout.pending": 10_000, "topology.message.timeout.secs": 300}
    with storm.submit(Trends, conf) as topology:
        topology.wait_until(lambda: "settle" in steps(tmp_path))
        (tmp_path / "stop").touch()
        assert_counts_equal_one_process(topology, tmp_path)


def test_counts_stay_exact_across_reconfigurations_whether_the_service_or_a_worker_fails(storm, tmp_path):  # noqa: F811
    with contextlib.ExitStack() as stack:
        deaf = stack.enter_context(socket.socket())  # it never listens, so connections are refused
        deaf.bind(("127.0.0.1", 0))
        store, running = tmp_path / "lab.db", {}
        urls = {Trends: store, WatchedTrends: f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        for (kind, url), workers in zip(urls.items(), [3, 1], strict=True):
            (folder := tmp_path / kind.__name__).mkdir()
            conf = {"folder": folder, "activedata.url": url, "topology.max.spout.pending": 200}
            conf["topology.message.timeout.secs"] = 120
            conf["topology.kryo.register"] = ["org.apache.storm.shade.net.minidev.json.JSONArray"]  # lists as values
            running[folder] = stack.enter_context(storm.submit(kind, conf, name=kind.__name__, workers=workers))

        def stop_after_three():
            done = [folder for folder in running if steps(folder).count("settle") >= 3]
            for folder in done:
                (folder / "stop").touch()
            return len(done) == len(running)

        storm.wait_until(stop_after_three, timeout=150)
        for folder, topology in running.items():
            assert_counts_equal_one_process(topology, folder)

        ad = stack.enter_context(activedata.connect(store))
        storm.wait_until(lambda: len([*ad.follow("routing.settle", since=0, timeout=0)]) >= 3)
        history = [*ad.follow("routing.*", since=0, timeout=0)]

        running[tmp_path / "WatchedTrends"].kill(wait=False)
        dead = assert_survives_a_crash_in_mid_switch(running[tmp_path / "Trends"], tmp_path / "Trends")
        deaths = storm.wait_until(lambda: [*ad.follow("routing.annotate", since=0, timeout=0)])
        assert set(deaths[0].facts["died"]) < set(dead) and "handing over" in deaths[0].facts["trouble"]
    fired = [event.transition.removeprefix("routing.") for event in history]
    assert fired[1:] == steps(tmp_path / "Trends")[: len(fired) - 1]
    plans = [event.facts for event in history if event.transition == "routing.prepare"]
    assert all(facts["servers"] == 3 and facts["moves"] for facts in plans)
    assert any(facts["expected_locality"] > facts["locality"] for facts in plans)

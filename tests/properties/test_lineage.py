"""Traces of random graphs equal what the definitions give."""

import random

import pytest

from activedata.service import neighbours
from activedata.testing import TemporaryService
from tests.properties.graphs import Graph


@pytest.mark.parametrize("seed", range(6))
def test_a_trace_finds_what_the_definitions_do(seed, monkeypatch):
    monkeypatch.setattr(neighbours, *[("_ROWS", 2_000), ("_ROWS", 2), ("_PAGE_BYTES", 150)][seed % 3])
    rng, answers = random.Random(seed), 0
    with TemporaryService() as service:
        ad = service.client
        for _ in range(12):
            graph = Graph(ad, rng)
            if rng.random() < 0.5:
                ad._session.service.save()
            for start in graph.refs:
                down, depth = rng.random() < 0.5, rng.choice([None, 1, 2, 3])
                asked = (*start[:2], "down" if down else "up")
                options = {"version": start[2], "depth": depth}
                steps = list(ad.lineage(*asked, **options, containers=True))
                sure = graph.certain_influence(start, down, depth) - {start}
                assert sorted(step.ref for step in steps) == sorted(graph.influence(start, down, depth) - {start})
                assert {step.ref for step in steps if step.certain} == sure
                assert {step.ref for step in ad.lineage(*asked, **options, containers=True, certain=True)} == sure
                plain = {step.ref for step in ad.lineage(*asked, **options)}
                assert all(step.relation == "container" for step in steps if step.ref not in plain)
                answers += len(steps)
    assert answers > 100

"""Stages against a real coordinator, with no engine, so that a test decides how their attempts overlap."""

import contextlib
import itertools
import pickle
from unittest import mock

import pytest

from activedata.dataflow.coordinator import Coordinator
from activedata.dataflow.findings import Findings
from activedata.dataflow.fusion import KEYED, NUMBERED, PAIRED, PLAIN
from activedata.dataflow.plan import Operator, Site
from activedata.dataflow.task import Line, Stage, Step


@contextlib.contextmanager
def stage_of(kind, functions, exit=PLAIN):
    operator, findings = Operator(kind, kind, Site("job.py", 1, ""), on_crash="skip"), Findings(100)
    with contextlib.closing(Coordinator("127.0.0.1", findings, mock.Mock())) as coordinator:
        coordinator.stages[1], coordinator.operators[operator.id] = [operator], operator
        line = Line(("127.0.0.1", coordinator.port), coordinator.secret, pickle.dumps, None)
        steps = [Step(operator.id, kind, kind, functions, "skip", False, None, None)]
        yield Stage(1, line, steps, NUMBERED, None, exit, False, False, 0, lambda: False), findings


@pytest.mark.parametrize("loser_gets_to", [1, 3, 4])
def test_a_speculative_twin_doubles_nothing_however_far_it_gets(loser_gets_to):
    records = ["1", "a", "2", "b", "3", "c", "4"]
    with stage_of("map", (int,)) as (stage, findings):
        winner, loser = stage(0, records), stage(0, records[::-1])
        head = list(itertools.islice(winner, 2))
        assert len(list(itertools.islice(loser, loser_gets_to))) == loser_gets_to
        assert head + list(winner) == [1, 2, 3, 4]
        loser.close()
        assert ([each.record for each in findings.culprits], sum(findings.counts().values())) == (["a", "b", "c"], 3)


def test_a_record_that_is_more_than_a_pair_is_never_cut_down_to_one():
    with stage_of(PAIRED, (), KEYED) as (stage, findings):
        assert [(key, box[0]) for key, box in stage(0, [("a", 1), ("b", 2, 3)])] == [("a", 1)]
        assert [each.record for each in findings.culprits] == [("b", 2, 3)]

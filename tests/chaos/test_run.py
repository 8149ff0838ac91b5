"""A short fault run, and the schedule that it follows."""

import itertools

import pytest

from tests.chaos.__main__ import summary
from tests.chaos.faults import KINDS, episodes
from tests.chaos.run import run
from tests.faults.tally import Tally
from tests.servers.fixtures import require
from tests.servers.postgres import PostgreSQL
from tests.servers.rabbitmq import RabbitMQ


def schedule(seed):
    return list(itertools.islice(episodes(seed, KINDS), 100))


def test_a_seed_fixes_the_schedule():
    assert schedule(1) == schedule(1) != schedule(2)


def test_every_kind_of_fault_comes_before_any_comes_again():
    kinds = [fault.kind for episode in schedule(3) for fault in episode]
    assert set(kinds[: len(KINDS)]) == set(KINDS)


def test_faults_overlap_but_never_on_one_target():
    assert {len(episode) for episode in schedule(4)} == {1, 2, 3}
    assert all(len({fault.kind.target for fault in episode}) == len(episode) for episode in schedule(4))


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_deployment_under_every_kind_of_fault_loses_doubles_invents_and_reorders_nothing(tmp_path):
    require(RabbitMQ, PostgreSQL)
    result = run(tmp_path, seed=1, faults=len(KINDS), transitions=30_000, report=print)
    print(summary(result), f"Logs and journals are in {tmp_path}.", sep="\n")

    assert (result.verdict.log, result.verdict.handlers, result.verdict.echoes) == (Tally(), Tally(), Tally())
    assert result.problems == ()
    assert set(result.faults) == {kind.name for kind in KINDS}
    assert result.verdict.transitions >= 30_000

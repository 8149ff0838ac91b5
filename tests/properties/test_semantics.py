"""Random commands on random nets do exactly what the reference says."""

from unittest import mock

import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.properties.hunting import assert_reached, effort
from tests.properties.machine import NetMachine
from tests.properties.reference import World

FEATURES = ["requires", "unless", "members", "where", "changes", "starts", "carries", "ends", "alternatives", "weights"]
STATES = ["replicas", "link", "unlink", "annotate", "repeat", "atomic batch undone", "overdue", "pruned"]
REFUSALS = ["NotEnabled", "UnknownItem", "AlreadyExists", "Stale", "KeyReused"]


def test_a_few_random_nets_behave_as_the_reference_does():
    run_state_machine_as_test(NetMachine, settings=effort(8))


@pytest.mark.slow
def test_many_random_nets_behave_as_the_reference_does():
    run_state_machine_as_test(NetMachine, settings=effort(40, steps=40))
    assert_reached(NetMachine.reached, FEATURES + STATES + REFUSALS)


def test_the_machine_notices_a_disagreement_about_read_arcs():
    unshrunk = settings(effort(100), phases=[Phase.generate], report_multiple_bugs=False)
    with mock.patch.object(World, "_marked", return_value=0), pytest.raises(AssertionError):
        run_state_machine_as_test(NetMachine, settings=unshrunk)

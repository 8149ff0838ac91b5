"""One real Spark session for each test process, since starting one takes longer than most tests.

Each task has two attempts, so whatever fails is retried, as on a cluster.
"""

import pytest

from tests.spark import session


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    with session(tmp_path_factory.mktemp("spark"), "local[2,2]") as running:
        yield running


@pytest.fixture
def sc(spark):
    return spark.sparkContext

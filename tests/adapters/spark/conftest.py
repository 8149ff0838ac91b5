"""One real Spark session for each test process, since starting one takes longer than most tests."""

import pytest

from tests.spark import session


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    with session(tmp_path_factory.mktemp("spark")) as running:
        yield running


@pytest.fixture
def sc(spark):
    return spark.sparkContext

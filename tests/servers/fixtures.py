"""One broker and one database server for the whole test run. A test that stops either must start it again."""

import pytest

from tests.servers.postgres import PostgreSQL
from tests.servers.rabbitmq import RabbitMQ
from tests.support import lacking


def require(*kinds):
    """Skips the test unless each kind of server is installed."""
    for kind in kinds:
        if reason := kind.missing():
            lacking(reason)


@pytest.fixture(scope="session")
def rabbitmq(tmp_path_factory):
    require(RabbitMQ)
    with RabbitMQ(tmp_path_factory.mktemp("rabbitmq")) as server:
        yield server


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    require(PostgreSQL)
    with PostgreSQL(tmp_path_factory.mktemp("postgres")) as server:
        yield server

import contextlib

import pytest

import activedata
from tests.servers.proxy import Proxy


@pytest.fixture
def backend():
    return "amqp+sqlite"


@pytest.fixture
def proxy(rabbitmq):
    with Proxy(rabbitmq.port) as proxy:
        yield proxy


@pytest.fixture
def far(service, proxy):
    """Connects a client on the far side of a network that can fail."""
    with contextlib.ExitStack() as clients:
        yield lambda **options: clients.enter_context(
            activedata.connect(proxy.url(service.url_for("guest", **options)))
        )

import pytest

from tests.deployments import Plain


@pytest.fixture
def backend():
    return "amqp+sqlite"


@pytest.fixture
def plain(rabbitmq):
    with Plain(rabbitmq) as plain:
        yield plain


@pytest.fixture
def replies(service, plain):
    """A queue to which the service will answer the plain connection."""
    return plain.channel.queue_declare(f"{service.deployment}.reply.guest.test", exclusive=True).method.queue

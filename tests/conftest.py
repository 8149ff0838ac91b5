"""Fixtures for every test: no settings from the developer's shell, and a store that is checked afterwards.

The tests of the service and the client are the conformance suite: each runs on every store and transport.
"""

import functools
import os
import signal

import pytest

from activedata.testing import TemporaryService
from tests.deployments import Brokered, Direct, OverHttp
from tests.models import ARCHIVE, STORAGE
from tests.servers.fixtures import postgres, rabbitmq  # noqa: F401
from tests.spark import sc, spark  # noqa: F401

CONFORMANCE = ("service", "client", "taggers")
ON_REAL_FILES = ("tests/adapters/custody/", "tests/adapters/transfer/", "tests/handlers/")
"""Each of these is quick, but together they would double the time of `make quick`."""
SERVED = ("postgresql", "amqp+sqlite", "amqp+postgresql", "http+sqlite")


def pytest_configure():
    """A shell starts a background job with Ctrl-C ignored, which the programs that tests interrupt would inherit."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(ON_REAL_FILES):
            item.add_marker(pytest.mark.slow)


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames and metafunc.definition.path.parent.name in CONFORMANCE:
        others = [pytest.param(name, marks=pytest.mark.slow) for name in SERVED]
        metafunc.parametrize("backend", ["sqlite", *others * (not metafunc.definition.get_closest_marker("embedded"))])


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path_factory):
    for name in [name for name in os.environ if name.startswith("ACTIVEDATA_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def deploy(backend, request):
    """Like `TemporaryService`, on this test's back end."""
    store = request.getfixturevalue("postgres").database() if "postgresql" in backend else None
    if "http" in backend:
        return functools.partial(OverHttp, store)
    if "amqp" in backend:
        return functools.partial(Brokered, request.getfixturevalue("rabbitmq"), store)
    return functools.partial(Direct, store) if store else TemporaryService


@pytest.fixture
def service(deploy):
    """A service with the storage and archive models. Whatever a test does, its log must replay to its state."""
    with deploy(STORAGE, ARCHIVE) as service:
        yield service
        assert service.connect().verify().problems == ()


@pytest.fixture
def ad(service):
    return service.client

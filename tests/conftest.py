"""Fixtures for every test: no settings from the developer's shell, and a store that is checked afterwards."""

import os

import pytest

from activedata.testing import TemporaryService
from tests.models import ARCHIVE, STORAGE


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("ACTIVEDATA_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def service():
    """A service with the storage and archive models. Whatever a test does, its log must replay to its state."""
    with TemporaryService(STORAGE, ARCHIVE) as service:
        yield service
        assert service.connect().verify().problems == ()


@pytest.fixture
def ad(service):
    return service.client

"""Flows run in an empty working folder, with a store of their own."""

import pytest

import activedata
from tests.cli.terminal import Terminal
from tests.spark import session


@pytest.fixture
def ad(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with activedata.connect() as client:
        yield client


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Terminal()


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    """It takes seconds to start, so all that need it are in `test_engines.py`."""
    with session(tmp_path_factory.mktemp("spark")) as started:
        yield started

"""Flows run in an empty working folder, with a store of their own."""

import pytest

import activedata
from tests.cli.terminal import Terminal


@pytest.fixture
def ad(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with activedata.connect() as client:
        yield client


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Terminal()

import pytest

from tests.cli.terminal import Terminal


@pytest.fixture
def cli(service):
    """The command, on the store that `ad` is connected to."""
    return Terminal(service.path)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """The command, in an empty working folder."""
    monkeypatch.chdir(tmp_path)
    return Terminal()

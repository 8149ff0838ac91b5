"""A store on the real clock, and processes that are always gone when the test is."""

import subprocess
import sys

import pytest

import activedata


@pytest.fixture
def ad(tmp_path):
    with activedata.connect(tmp_path / "store.db") as ad:
        yield ad
    with activedata.connect(tmp_path / "store.db") as ad:
        assert ad.verify().problems == ()


@pytest.fixture
def launch(tmp_path, pytestconfig):
    """Starts one of `programs` on the test's folder."""
    processes = []

    def launch(program, *arguments):
        command = [sys.executable, "-m", "tests.faults.programs", program, tmp_path, *arguments]
        processes.append(subprocess.Popen(list(map(str, command)), cwd=pytestconfig.rootpath))
        return processes[-1]

    yield launch
    for process in processes:
        process.kill()
        process.wait()

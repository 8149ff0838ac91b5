"""The example archives a user's own folder, and never alters it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "archive_folder.py"
pytestmark = pytest.mark.slow


def run(*arguments):
    return subprocess.run([sys.executable, EXAMPLE, *arguments], capture_output=True, text=True)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine/deep").mkdir(parents=True)
    for name in ("a.csv", "deep/b.txt", os.fsdecode(b"odd\n\xff%FF")):
        (tmp_path / "mine" / name).write_bytes(os.fsencode(name))
    return tmp_path / "mine"


def test_it_archives_everything_and_then_what_has_changed(mine, tmp_path):
    before = {path: path.stat().st_ctime_ns for path in (mine, *mine.rglob("*"))}
    first = run(mine, tmp_path / "vault")
    assert (first.returncode, "3 of 3 files have a verified copy." in first.stdout) == (0, True), first.stderr
    assert {path: path.stat().st_ctime_ns for path in (mine, *mine.rglob("*"))} == before
    (mine / "a.csv").write_text("newer content")
    second = run(mine, tmp_path / "vault")
    assert (second.stdout.count("verified file:"), "3 of 3" in second.stdout) == (1, True)
    assert contents(tmp_path / "vault/archive") == contents(mine)


def test_a_guard_chooses_the_files(mine, tmp_path):
    assert "1 of 3 files" in run(mine, tmp_path / "vault", '"table" in tags').stdout
    assert os.listdir(tmp_path / "vault/archive") == ["a.csv"]


def test_it_writes_neither_among_the_sources_nor_over_a_strangers_archive(mine, tmp_path):
    (tmp_path / "archive").mkdir()
    before = sorted(tmp_path.rglob("*"))
    for vault in (mine, mine / "deep", tmp_path):
        assert "must be outside" in run(mine, vault).stderr
    assert sorted(tmp_path.rglob("*")) == before

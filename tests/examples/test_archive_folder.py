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
    return {(path.parent.relative_to(folder), path.read_bytes()) for path in folder.rglob("*") if path.is_file()}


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
    earlier = contents(mine)
    (mine / "a.csv").write_text("newer content")
    second = run(mine, tmp_path / "vault")
    assert (second.stdout.count("verified file:"), "3 of 3" in second.stdout) == (1, True)
    assert contents(tmp_path / "vault/archive") == earlier | contents(mine)


def test_a_guard_chooses_the_files_and_a_wider_one_takes_the_rest(mine, tmp_path):
    assert "1 of 3 files" in run(mine, tmp_path / "vault", '"table" in tags').stdout
    assert contents(tmp_path / "vault/archive") == {(Path(), b"a.csv")}
    assert "3 of 3 files" in run(mine, tmp_path / "vault").stdout


def test_a_lost_copy_is_made_again_or_else_reported(mine, tmp_path):
    run(mine, tmp_path / "vault")
    [copy] = (tmp_path / "vault/archive").glob("a.*.csv")
    copy.unlink()
    mended = run(mine, tmp_path / "vault")
    assert (mended.returncode, "LOST" in mended.stdout, copy.read_text()) == (0, True, "a.csv")
    copy.unlink()
    (mine / "a.csv").unlink()
    lost = run(mine, tmp_path / "vault")
    assert (lost.returncode, f"{copy.name} is on Lost" in lost.stdout) == (1, True)


def test_sources_that_share_a_vault_are_counted_apart_and_skipped_names_are_mentioned(mine, tmp_path):
    other = tmp_path / "mine too"
    other.mkdir()
    for name in ("a.csv", "draft.tmp"):
        (other / name).write_text("another")
    outputs = [run(source, tmp_path / "vault").stdout for source in (mine, other, mine)]
    assert ["3 of 3" in outputs[0], "1 of 1" in outputs[1], "3 of 3" in outputs[2]] == [True] * 3
    assert "NOT archived, and not counted: 1 more" in outputs[1] and "NOT" not in outputs[2]
    assert len(contents(tmp_path / "vault/archive")) == 4


def test_a_vault_that_cannot_be_a_folder_is_explained(mine, tmp_path):
    (tmp_path / "file").touch()
    for vault in (tmp_path / "file", tmp_path / "file/below"):
        done = run(mine, vault)
        assert (done.returncode, done.stderr.startswith(f"Cannot use {vault}: ")) == (1, True)


def test_it_writes_neither_among_the_sources_nor_over_a_strangers_archive(mine, tmp_path):
    (tmp_path / "archive").mkdir()
    before = sorted(tmp_path.rglob("*"))
    for vault in (mine, mine / "deep", tmp_path):
        assert "must be outside" in run(mine, vault).stderr
    assert sorted(tmp_path.rglob("*")) == before

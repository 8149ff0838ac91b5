"""`activedata demo` tells a true story, and the commands that it ends with work."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import activedata
from activedata.cli import main


def test_the_corrupt_copy_is_caught_and_made_again(tmp_path):
    result = CliRunner().invoke(main, ["demo", str(tmp_path)])
    assert result.exit_code == 0, result.output
    assert re.search(r"frame-002\.\w+\.pgm +CORRUPT", result.stdout) and "notes.txt      must be kept" in result.stdout
    copies = {re.sub(r"\.\w{16}", "", path.name): path.read_bytes() for path in (tmp_path / "archive").iterdir()}
    assert copies == {path.name: path.read_bytes() for path in (tmp_path / "landing").glob("[ef]*")}
    with activedata.connect(tmp_path / "activedata.toml") as ad:
        assert len(list(ad.find("archive", place="Verified"))) == len(copies) == 4
        assert [event.transition for event in ad.history("landing", "file://detector/frame-002.pgm")] == [
            *("landing.create", "landing.ready", "landing.ship"),
            *("archive.create", "archive.copy", "archive.reject", "archive.copy", "archive.verify"),
        ]


def test_a_folder_with_something_in_it_is_left_alone(tmp_path):
    (tmp_path / "mine").touch()
    result = CliRunner().invoke(main, ["demo", str(tmp_path)])
    assert (result.exit_code, "is not empty" in result.stderr, os.listdir(tmp_path)) == (2, True, ["mine"])


@pytest.mark.slow
def test_the_closing_commands_can_be_pasted_when_the_program_is_not_on_the_path(tmp_path):
    scratch = tmp_path / "it's scratch"
    scratch.mkdir()
    options = {"cwd": tmp_path, "env": {"PATH": os.defpath, "TMPDIR": str(scratch)}, "text": True}
    program = os.path.relpath(Path(sys.executable).with_name("activedata"), tmp_path)
    commands = subprocess.check_output([program, "demo"], **options).partition("To explore:\n")[2]
    shown = subprocess.check_output(["sh", "-ec", commands], **options)
    assert "file://vault/frame-003." in shown and "5 files: 1 ready, 1 modified." in shown

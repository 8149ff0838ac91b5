"""What users install works outside the checkout."""

import configparser
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support import lacking

ROOT = Path(__file__).parents[1]
FOLDERS = ("activedata", "adapters", "taggers")


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_every_package_is_listed():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    folders = {path.parent.relative_to(ROOT) for top in FOLDERS for path in (ROOT / top).rglob("*.py")}
    names = {".".join(dict.fromkeys(("activedata", *folder.parts))) for folder in folders}
    assert names == set(setup["options"]["packages"].split())


@pytest.mark.slow
@pytest.mark.parametrize("form", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo(form, tmp_path, monkeypatch):
    source = tmp_path / "source"
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    if form == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, cwd=source)  # by way of the source distribution
        [requirement] = tmp_path.glob("*.whl")
        with zipfile.ZipFile(requirement) as wheel:
            assert {name.split("/")[0].split("-")[0] for name in wheel.namelist()} == {"activedata"}
            assert "activedata/py.typed" in wheel.namelist()
    else:
        if not shutil.which("git"):
            lacking("git is not installed")
        author = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
        for step in (["init"], ["add", "."], [*author, "commit", "-m", "Snapshot"]):
            run("git", *step, cwd=source)
        requirement = f"git+{source.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    run(sys.executable, "-m", "pip", "--python", "env/bin/python", "install", "--no-compile", requirement, cwd=tmp_path)
    shutil.rmtree(source)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert "archive.reject" in run(tmp_path / "env/bin/activedata", "demo", cwd=tmp_path)

"""`activedata watch`, as a user runs it."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import activedata
from activedata.cli import main
from tests.support import eventually

CONFIG = """
[models.landing]
extends = "file"
taggers = [{ tag = "table", name = "*.csv" }]

[locations.here]
paths = ["data"]
prefix = "file://site"
model = "landing"

[watch.here]
path = "data"
settle = "10ms"
marker = "_SUCCESS"
"""


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    Path("data/a.csv").write_text("x,y\n")
    return tmp_path / "data"


def watch(*arguments):
    return CliRunner().invoke(main, ["watch", *arguments])


def ready():
    with activedata.connect(create=False) as ad:
        return list(ad.find("file", place="Ready"))


@contextlib.contextmanager
def watching():
    assert watch("data", "--once", "--settle", "10ms").exit_code == 0
    program = Path(sys.executable).with_name("activedata")
    command = [program, "watch", "data", "--json", "--settle", "50ms", "--rescan", "2s"]
    with (
        open("events", "w") as events,
        subprocess.Popen(command, stdout=events, stderr=subprocess.PIPE, text=True) as process,
    ):
        try:
            assert "Watching" in process.stderr.readline()
            yield process
        finally:
            process.kill()


def test_once_creates_the_store_and_sums_up():
    first = watch(".", "--once", "--settle", "10ms")
    assert (first.exit_code, "Created the store" in first.stderr) == (0, True)
    assert first.stdout.startswith("1 file: 1 new, 1 ready.")
    assert watch("data", "--once").stdout == "1 file: no change.\n"


def test_the_configuration_gives_folders_models_and_markers(data):
    Path("activedata.toml").write_text(CONFIG)
    Path("data/run").mkdir()
    Path("data/run/b").touch()
    part = watch("data/run", "--once")
    assert (part.exit_code, f"Waiting for a marker: {data}/run/b" in part.stderr) == (0, True)
    Path("data/_SUCCESS").touch()
    assert json.loads(watch("--once", "--json").stdout) == {
        "files": 2,
        "events": {"create": 1, "ready": 1},
        "skipped": 1,
        "unmarked": [f"{data}/run/b"],
        "unsettled": [],
        "alarms": [],
    }
    with activedata.connect() as ad:
        assert ad.item("landing", "file://site/a.csv").tags == {"table"}


def test_a_new_location_fails_until_the_old_items_are_ended():
    watch("data", "--once", "--settle", "10ms")
    Path("activedata.toml").write_text(CONFIG)
    alarmed = watch("--once")
    assert (alarmed.exit_code, ready()) == (1, [])
    assert watch(*alarmed.stderr.partition("with: activedata watch ")[2].split()).exit_code == 0


def test_a_model_that_no_location_uses_is_not_passed_over_in_silence():
    model, folder = '[models.landing]\nextends = "file"\n', '[watch.in]\npath = "data"\nsettle = "10ms"\n'
    location = '[locations.in]\npaths = ["data"]\n'
    for text, remedy in [("", '[locations.in] paths = ["data"] and model'), (location, "[locations.in] model")]:
        Path("activedata.toml").write_text(model + folder + text)
        refused = watch("--once")
        assert (refused.exit_code, f'{remedy} = "landing"' in refused.stderr) == (2, True)
    assert not Path("activedata.db").exists()
    Path("activedata.toml").write_text(model + folder + location + 'model = "file"\n')
    assert watch("--once").exit_code == 0
    Path("activedata.toml").write_text(model)
    assert 'have the model "file", not "landing"' in watch("data", "--once").stderr


def test_a_vanished_folder_fails_until_its_loss_is_accepted(data):
    watch("data", "--once", "--settle", "10ms")
    data.rename("elsewhere")
    alarmed = watch("data", "--once")
    assert (alarmed.exit_code, alarmed.stdout, ready()) == (1, "1 file: 1 doubted.\n", [])
    accepted = watch(*alarmed.stderr.partition("run: activedata watch ")[2].split())
    assert (accepted.exit_code, accepted.stdout) == (0, "0 files: 1 removed.\n")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["dta"], 'Did you mean "data"?'),
        (["data/a.csv"], "is not a folder"),
        ([], "Name a folder to watch"),
        (["data", "--settle", "soon"], "must be a duration"),
        (["data", "--marker", "{nam}.ok"], "marker must name a file"),
        (["data", "--accept-missing"], "needs --once"),
        (["data", "--end-orphans"], "needs --once"),
        (["--once", "--accept-missing"], "needs the DIR"),
    ],
)
def test_a_mistake_is_explained_and_creates_no_store(arguments, complaint):
    result = watch(*arguments)
    assert (result.exit_code, os.listdir()) == (2, ["data"])
    assert complaint in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_it_prints_events_and_stops_cleanly(ending):
    with watching() as process:
        Path(os.fsdecode(b"data/\xff\n")).write_text("odd")
        eventually(lambda: "file.ready" in Path("events").read_text())
        process.send_signal(ending)
        assert (process.wait(), process.stderr.read()) == (0, "")
    events = [json.loads(line) for line in Path("events").read_text().splitlines()]
    assert [(each["transition"], each["id"][-7:]) for each in events] == [
        ("file.create", "/%FF%0A"),
        ("file.ready", "/%FF%0A"),
    ]


@pytest.mark.slow
def test_more_files_than_the_kernel_queues_get_one_life_cycle_each():
    count = 6_000  # each gives three notifications, and Linux queues 16,384
    with watching() as process:
        Path("data/first").touch()
        eventually(lambda: len(ready()) == 2)
        process.send_signal(signal.SIGSTOP)
        for number in range(count):
            Path(f"data/{number}").write_text("x")
        for number in range(10):
            os.makedirs(f"data/new/{number}")
            Path(f"data/new/{number}/a").touch()
        process.send_signal(signal.SIGCONT)
        eventually(lambda: Path("events").read_text().count("file.ready") == count + 11, timeout=120)
    with activedata.connect() as ad:
        assert (len(ready()), ad.status().seq) == (count + 12, 2 * (count + 12))

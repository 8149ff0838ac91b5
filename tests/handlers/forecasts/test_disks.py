import os
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

import activedata
from activedata.adapters.files import Folder, Watcher
from activedata.handlers.forecasts import DiskGauge
from activedata.handlers.forecasts.disks import sampling
from tests.cli.terminal import Terminal
from tests.support import eventually


@pytest.fixture(autouse=True)
def landing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("landing").mkdir()


def test_readings_add_up_across_restarts_until_the_disk_is_seen_to_fill(ad, monkeypatch):
    start = datetime.now(UTC)
    for n in range(30):
        monkeypatch.setattr(shutil, "disk_usage", lambda path, n=n: (1_050, 781 + n, 219 - n))
        forecast = DiskGauge(ad, "landing").sample(start + timedelta(minutes=n))
    assert forecast.message == "Reaches warning (90) in 1h 30m, critical (99) in 3h."
    assert set(ad.item("metric", forecast.id).tags) == {"disk", "warning", "critical"}
    assert len(ad.history("metric", forecast.id)) == 4


def test_a_running_gauge_reads_the_real_disk_and_outlasts_its_absence(ad):
    gauge = DiskGauge(ad, Folder("away", forecast={"every": "5ms", "warning": 0.0001, "critical": 100}))
    assert gauge.sample() is None
    with sampling([gauge]):
        Path("away").mkdir()
        eventually(lambda: "Normal" not in ad.item("metric", gauge.id).places)


def test_a_bare_mount_point_does_not_pass_for_an_empty_disk(ad, monkeypatch):
    Path("landing/a").touch()
    Watcher(ad, [Folder("landing", settle="10ms")]).once()
    gauge = DiskGauge(ad, "landing")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: (100, 100, 0))
    assert [gauge.sample().level for _ in range(3)][-1] == "Critical"

    monkeypatch.setattr(shutil, "disk_usage", lambda path: (100, 10, 90))
    with monkeypatch.context() as unmounted:
        unmounted.setattr(os, "statvfs", lambda path: SimpleNamespace(f_fsid=1))
        assert {gauge.sample().level for _ in range(5)} == {"Critical"}
    assert [gauge.sample().level for _ in range(3)][-1] == "Normal"


def test_one_setting_turns_it_on():
    shell = Terminal()
    assert "disks" not in shell.one("watch", "landing", "--once")
    Path("activedata.toml").write_text('[watch.landing]\npath = "landing"\nforecast = { critical = 85 }\n')
    [disk] = shell.one("watch", "--once")["disks"]
    _, used, free = shutil.disk_usage("landing")
    assert disk["value"] == pytest.approx(100 * used / (used + free), abs=1)
    with activedata.connect() as ad:
        assert ad.item("metric", disk["id"]).facts == {"critical": 85, "falling": False}


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ('"yes"', "true, false or a table"),
        ("{ critcal = 90 }", 'Did you mean "critical"'),
        ("{ critical = 120 }", "must be a percentage"),
        ("{ warning = 90, critical = 80 }", "must warn first"),
    ],
)
def test_a_mistaken_setting_creates_no_store(setting, cause):
    Path("activedata.toml").write_text(f'[watch.landing]\npath = "landing"\nforecast = {setting}\n')
    assert cause in Terminal().error("watch", "--once", status=2)
    assert not Path("activedata.db").exists()


def test_a_reading_from_a_clock_that_was_ahead_hides_no_full_disk(ad, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: (100, 10, 90))
    DiskGauge(ad, "landing").sample(datetime.now(UTC) + timedelta(days=365))
    monkeypatch.setattr(shutil, "disk_usage", lambda path: (100, 100, 0))
    assert [DiskGauge(ad, "landing").sample().level for _ in range(3)][-1] == "Critical"

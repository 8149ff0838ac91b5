"""Storage that is away, or cannot be read, is an alarm and never a removal, and its files do not count meanwhile."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from activedata import Model, NotEnabled, Transition
from activedata.adapters.files import FILE, Location, Locations, content
from tests.support import eventually, lacking

BOTH = {"a": "Ready", "d/b": "Ready"}
DOUBTED = dict.fromkeys(BOTH, "Doubted")


@pytest.fixture
def away(scene):
    scene.write("a")
    scene.write("d/b")
    scene.once()
    return scene.root.with_name("away")


@pytest.mark.parametrize("stand_in", [None, [], ["stray"]], ids=["vanished", "empty", "written to"])
def test_a_root_that_is_swapped_raises_an_alarm_until_it_is_back(scene, away, stand_in):
    scene.root.rename(away)
    if stand_in is not None:
        scene.root.mkdir()
        for name in stand_in:
            scene.write(name)
    [alarm] = scene.once().alarms
    assert "2 of its 2 files are missing" in alarm and f"--accept-missing {scene.root}" in alarm
    assert (scene.once().events, scene.alarms(), scene.places()) == ({}, [alarm], DOUBTED)
    shutil.rmtree(scene.root, ignore_errors=True)
    away.rename(scene.root)
    assert (scene.once().events, scene.alarms(), scene.places()) == ({"confirm": 2}, [], BOTH)


def test_a_copy_that_is_away_grants_no_deletion_and_is_read_again_only_if_it_changed(scene, monkeypatch):
    vault = FILE.extend(
        "vault",
        places=["Verified", "Rechecking"],
        transitions=[
            Transition("verify", "Ready", ["Ready", "Verified"]),
            Transition("doubt_verified", "Verified", "Rechecking"),
            Transition("confirm_verified", "Rechecking", "Verified"),
        ],
    )
    delete = Transition("delete", "Created", "Terminated", requires={"vault.Verified": 1}, permission=True)
    ad, away = scene.ad, scene.root.with_name("away")
    ad.register(vault, Model("disk", transitions=[delete]))
    scene.locations = Locations([Location("v", [scene.root], model="vault")])
    for name in ("same", "edited", "suspect"):
        scene.write(name)
    scene.once()
    ad.publish("vault.verify", scene.ref("same")[1])
    ad.publish("vault.doubt", scene.ref("suspect")[1])
    ad.create("disk", "original")
    ad.link(("disk", "original"), scene.ref("same"))

    scene.root.rename(away)
    scene.once()
    with pytest.raises(NotEnabled):
        ad.publish("disk.delete", "original")

    (away / "edited").write_bytes(b"edit")
    away.rename(scene.root)
    reads, real = [], content.read
    monkeypatch.setattr(content, "read", lambda path, *rest: reads.append(Path(path).name) or real(path, *rest))
    scene.once()
    assert (sorted(reads), scene.item("edited").version) == (["edited", "suspect"], 2)
    assert "hidden" not in scene.item("same").facts
    ad.publish("disk.delete", "original")


@pytest.mark.slow
def test_a_running_watcher_needs_no_scan_to_see_its_root_go_and_come(scene, away):
    with scene.running(rescan="1h"):
        for _ in range(2):
            scene.root.rename(away)
            eventually(lambda: scene.places() == DOUBTED)
            away.rename(scene.root)
            eventually(lambda: scene.places() == BOTH)


def test_a_running_watcher_takes_the_word_that_the_files_are_gone(scene, away):
    with scene.running(rescan=0.05):
        scene.root.rename(away)
        eventually(scene.alarms)
        assert scene.places() == DOUBTED
        assert scene.watcher().once(accept_missing=True).events == {"remove": 2}
        scene.write("c")
        eventually(lambda: scene.places() == {"c": "Ready"} and not scene.alarms())


def test_emptying_the_same_folder_is_a_removal(scene, away):
    (scene.root / "a").unlink()
    shutil.rmtree(scene.root / "d")
    assert (scene.once().events, scene.alarms()) == ({"remove": 2}, [])


def test_a_folder_restored_from_a_copy_keeps_its_versions(scene, away):
    scene.root.rename(away)
    shutil.copytree(away, scene.root)
    assert (scene.once().events, scene.places()) == ({"doubt": 2, "confirm": 2}, BOTH)


def summaries(tmp_path, wrapper, script):
    """Runs a shell script in which `scan` watches the folder `data` once, and returns what each scan found."""
    program = Path(sys.executable).with_name("activedata")
    script = f'set -e; scan() {{ "$0" watch data --once --json --settle 10ms "$@" || test $? = 1; }}\n{script}'
    done = subprocess.run([*wrapper, "sh", "-c", script, program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [(each["events"], each["alarms"]) for each in map(json.loads, done.stdout.splitlines())]


@pytest.mark.slow
@pytest.mark.parametrize("point", ["data", "data/nested"])
def test_a_real_mount_that_goes_away(tmp_path, point):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        lacking("mounting needs `unshare -rm`")
    first, unmounted, back, other_disk, accepted = summaries(
        tmp_path,
        ["unshare", "-rm"],
        f"""
        mkdir -p {point} disk; mount -t tmpfs one disk; mount --bind disk {point}
        touch {point}/a {point}/b data/x data/y data/z; scan
        umount {point}; scan
        mount --bind disk {point}; scan
        umount {point}; mount -t tmpfs two {point}; scan
        scan --accept-missing
        """,
    )
    count = 5 if point == "data" else 2
    assert (first, back) == (({"create": 5, "ready": 5}, []), ({"confirm": count}, []))
    for events, [alarm] in (unmounted, other_disk):
        assert events == {"doubt": count} and alarm.startswith(f"{tmp_path / point} is not the folder that was there")
    assert accepted == ({"remove": count}, [])


@pytest.mark.slow
def test_what_cannot_be_read_is_neither_removed_nor_ready(tmp_path):
    wrapper = []
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            lacking("root reads everything, unless setpriv takes that away")
        wrapper = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    _, locked, mended = summaries(
        tmp_path,
        wrapper,
        """
        mkdir -p data/folder; touch data/folder/a; scan
        touch data/secret data/plain; chmod 000 data/folder data/secret; scan
        chmod 700 data/folder data/secret; scan
        """,
    )
    message = f"{tmp_path}/data/folder cannot be recorded: Permission denied. So it is with 1 more in {tmp_path}/data."
    assert locked == ({"create": 2, "ready": 1, "doubt": 1}, [message])
    assert mended == ({"ready": 1, "confirm": 1}, [])

"""Whatever happens to a folder, and however its watchers come and go, the store ends up true to it."""

import contextlib
import os
import random
import shutil
import time

import pytest

from activedata.adapters.files import checksum
from activedata.adapters.files.records import Changes, Records
from tests.support import eventually

NAMES = ["a", "b", "c", "d", "e", "d/a", "d/b", "e/a", "e/d", "e/d/a"]


def churn(scene, chance):
    path, other = (scene.root / name for name in chance.sample(NAMES, 2))
    data = chance.randbytes(chance.choice([1, 1, 2]))
    with contextlib.suppress(OSError):  # many of these make no sense just now
        chance.choice(
            [
                *[lambda: scene.write(path, data)] * 4,
                *[lambda: path.rename(other)] * 4,
                lambda: os.utime(path, (1, 1)),
                lambda: os.link(path, other),
                lambda: shutil.rmtree(path),
                path.unlink,
            ]
        )()


def on_disk(scene):
    return {str(path): {"file.Ready": 1, "sum": checksum(path)} for path in scene.root.rglob("*") if path.is_file()}


def in_store(scene):
    items = scene.ad.find("file", live=True)
    return {item.facts["path"]: {**item.marking, "sum": item.facts.get("checksum")} for item in items}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_one_scan_catches_up_with_anything(scene, seed):
    chance = random.Random(seed)
    for _ in range(25):
        for _ in range(chance.randint(1, 8)):
            churn(scene, chance)
        summary = scene.once()
        assert on_disk(scene) == in_store(scene) and not (summary.alarms or summary.unsettled)
    assert list(scene.ad.follow("file.refused", since=0, timeout=0)) == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_two_watchers_agree_in_the_end(scene, seed):
    chance = random.Random(seed)
    with scene.running(rescan=0.5):
        for _ in range(5):
            with scene.running(rescan=0.02):
                for _ in range(40):
                    churn(scene, chance)
                    time.sleep(chance.random() / 100)  # to vary what each scan sees
            try:
                eventually(lambda: on_disk(scene) == in_store(scene) and not scene.alarms())
            except AssertionError as error:
                error.add_note(f"On disk: {on_disk(scene)}\nIn the store: {in_store(scene)}\nAlarms: {scene.alarms()}")
                raise


def test_a_rival_that_creates_and_removes_an_item_meanwhile_is_not_taken_for_a_refusal(scene, monkeypatch):
    """The item is as absent afterwards as it was before, though the model has said no to nothing."""
    create, fetch, steps = Changes.create, Records.fetch, []

    def create_second(*arguments):
        if not steps:
            steps.append(scene.ad.create(*scene.ref("a")))
        create(*arguments)

    def fetch_late(*arguments):
        if len(steps) == 1:
            steps.append(scene.ad.publish("file.remove", scene.ref("a")[1]))
        return fetch(*arguments)

    monkeypatch.setattr(Changes, "create", create_second)
    monkeypatch.setattr(Records, "fetch", fetch_late)
    scene.write("a")
    assert scene.once().alarms == ()
    assert len(steps) == 2 and on_disk(scene) == in_store(scene)

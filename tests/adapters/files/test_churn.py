"""Whatever happens to a folder, and however its watchers come and go, the store ends up true to it."""

import contextlib
import os
import random
import shutil
import time

import pytest

from activedata.adapters.files import checksum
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


def is_true(scene):
    files = {str(path): {"file.Ready": 1, "sum": checksum(path)} for path in scene.root.rglob("*") if path.is_file()}
    items = scene.ad.find("file", live=True)
    return files == {item.facts["path"]: {**item.marking, "sum": item.facts.get("checksum")} for item in items}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_one_scan_catches_up_with_anything(scene, seed):
    chance = random.Random(seed)
    for _ in range(25):
        for _ in range(chance.randint(1, 8)):
            churn(scene, chance)
        summary = scene.once()
        assert is_true(scene) and not (summary.alarms or summary.unsettled)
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
            eventually(lambda: is_true(scene) and not scene.alarms())

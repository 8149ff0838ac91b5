"""A folder that gets another model or prefix leaves no item behind that counts."""

import pytest

from activedata.adapters.files import FILE, Folder, Location, Locations, Watcher


def locate(scene, below=None, **settings):
    scene.locations = Locations(
        [] if below is None else [Location("here", [scene.root / below], **settings)], host="lab"
    )


def marking(scene):
    return sorted(
        (item.facts["path"][-1], item.tokens[0].place) for item in scene.ad.find(live=True) if item.model != "alarm"
    )


@pytest.fixture(autouse=True)
def files(scene):
    scene.ad.register(FILE.extend("landing"))
    scene.write("a")
    scene.write("d e/b")


@pytest.mark.parametrize(
    ("before", "after", "orphans"),
    [
        ({}, {"below": ".", "model": "landing"}, "ab"),
        ({}, {"below": "..", "prefix": "file://site"}, "ab"),
        ({}, {"below": "d e", "model": "landing"}, "b"),
        ({"below": "d e", "prefix": "file://site"}, {}, "b"),
        ({"below": ".", "prefix": "file://one/landing"}, {"below": ".", "prefix": "s3://two"}, "ab"),
    ],
    ids=["model", "prefix above", "location added below", "location dropped below", "prefix"],
)
def test_the_old_items_are_doubted_until_they_are_ended(scene, before, after, orphans):
    ready = [("a", "Ready"), ("b", "Ready")]
    locate(scene, **before)
    scene.once()
    locate(scene, **after)
    [alarm] = scene.once().alarms
    assert f"--end-orphans {scene.root}" in alarm
    assert marking(scene) == sorted(ready + [(name, "Doubted") for name in orphans])
    assert (scene.once().events, scene.alarms()) == ({}, [alarm])
    assert scene.watcher().once(end_orphans=True).events == {"rename": len(orphans)}
    assert (marking(scene), scene.alarms()) == (ready, [])


def test_going_back_restores_the_old_items(scene):
    scene.once()
    scene.ad.annotate(*scene.ref("a"), tags=["kept"])
    locate(scene, ".", prefix="file://mistake")
    scene.once()
    locate(scene)
    assert scene.watcher().once(end_orphans=True).events == {"rename": 2, "confirm": 2}
    assert (scene.item("a").marking, scene.item("a").tags, scene.alarms()) == ({"file.Ready": 1}, {"kept"}, [])


def test_watching_a_part_orphans_only_that_part(scene):
    scene.once()
    locate(scene, ".", model="landing")
    Watcher(scene.ad, Folder(scene.root / "d e", settle=0.01), locations=scene.locations).once()
    assert marking(scene) == [("a", "Ready"), ("b", "Doubted"), ("b", "Ready")]


def test_storage_that_took_its_prefix_to_another_path_has_no_orphans(scene):
    locate(scene, "d e", prefix="file://site")
    scene.once()
    (scene.root / "d e").rename(scene.root / "moved")
    locate(scene, "moved", prefix="file://site")
    assert (scene.once().events, scene.alarms()) == ({}, [])

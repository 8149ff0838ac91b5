"""A renamed file keeps its tags and its lineage, and nothing else is taken for one."""

import os

import pytest

from activedata import Members
from activedata.adapters.files import content
from tests.support import eventually


def tagged(scene, *names):
    """Ready files, each with its name as its content and its tag."""
    for name in names:
        scene.write(name, name.encode())
    scene.once()
    for name in names:
        scene.ad.annotate(*scene.ref(name), tags=[name])


def move(scene, *steps):
    for source, target in steps:
        (scene.root / source).rename(scene.root / target)


def tags(scene):
    assert set(scene.places().values()) == {"Ready"}
    return {name: "".join(scene.item(name).tags) for name in scene.places()}


def test_a_rename_keeps_tags_facts_links_and_edges(scene):
    tagged(scene, "a")
    ad, old = scene.ad, scene.ref("a")
    ad.create("archive", "tape/1")
    ad.link(old, ("archive", "tape/1"))
    ad.annotate(*old, facts={"owner": "ada"}, derived_from=[("storage", "raw")], part_of=[("storage", "set")])
    move(scene, ("a", "b"))
    scene.once()
    item = scene.item("b")
    assert (item.tags, item.facts["owner"], item.facts["renamed_from"]) == ({"a"}, "ada", old[1])
    assert (item.facts["path"], scene.item("a").facts["renamed_to"]) == (str(scene.root / "b"), item.id)
    assert (item.part_of, ad.sources("file", item.id)) == ((("storage", "set", 1),), [("storage", "raw", 1)])
    assert ad.lifecycle("archive", "tape/1").marking == {"file.Terminated": 1, "file.Ready": 1, "archive.Created": 1}
    ad.create("storage", "set")
    assert ad.members("storage", "set") == Members(1, {"file.Ready": 1})


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([("a", "b")], {"b": "a", "c": "c"}),
        ([("a", "x"), ("b", "a"), ("x", "b")], {"a": "b", "b": "a", "c": "c"}),
        ([("c", "d"), ("b", "c"), ("a", "b")], {"b": "a", "c": "b", "d": "c"}),
        ([("c", "x"), ("b", "c"), ("a", "b"), ("x", "a")], {"a": "c", "b": "a", "c": "b"}),
    ],
    ids=["over another", "swap", "chain", "ring"],
)
def test_renames_that_share_names(scene, steps, expected):
    tagged(scene, "a", "b", "c")
    move(scene, *steps)
    scene.once()
    assert tags(scene) == expected
    for name, origin in expected.items():
        assert scene.ad.lifecycle(*scene.ref(name)).items[0].id == scene.ref(origin)[1]


def test_a_renamed_folder_is_not_read_again(scene, monkeypatch):
    tagged(scene, "d/a", "d/e/b")
    move(scene, ("d", "x"))
    monkeypatch.setattr(content, "read", lambda *_: pytest.fail("read"))
    scene.once()
    assert tags(scene) == {"x/a": "d/a", "x/e/b": "d/e/b"}


def test_a_new_file_under_the_old_name_starts_afresh(scene):
    tagged(scene, "log")
    move(scene, ("log", "log.1"))
    scene.write("log", b"new")
    scene.once()
    assert tags(scene) == {"log": "", "log.1": "log"}


def test_a_reused_inode_is_no_rename_even_with_the_same_size_and_time(scene):
    tagged(scene, "a")
    before = (scene.root / "a").stat()
    move(scene, ("a", "b"))  # the one certain way to get the same inode
    os.utime(scene.write("b", b"z"), ns=(before.st_atime_ns, before.st_mtime_ns))
    scene.once()
    assert (tags(scene), scene.story("a")[-1]) == ({"b": ""}, "remove")
    assert len(scene.ad.lifecycle(*scene.ref("b")).items) == 1


def test_a_hard_link_is_no_rename(scene):
    tagged(scene, "a")
    os.link(scene.root / "a", scene.root / "b")
    scene.once()
    assert tags(scene) == {"a": "a", "b": ""}
    (scene.root / "a").unlink()
    scene.once()
    assert (tags(scene), scene.item("b").version) == ({"b": ""}, 1)


def test_a_file_renamed_before_its_marker_still_waits(scene):
    scene.write("a")
    scene.once(marker="{name}.done")
    scene.ad.annotate(*scene.ref("a"), tags=["a"])
    move(scene, ("a", "b"))
    scene.once(marker="{name}.done")
    assert (scene.places(), scene.item("b").tags) == ({"b": "Created"}, {"a"})


def test_a_running_watcher_follows_a_swap(scene):
    tagged(scene, "a", "b")
    with scene.running(rescan="1h"):
        scene.write("c")
        eventually(lambda: scene.places().get("c") == "Ready")
        move(scene, ("a", "x"), ("b", "a"), ("x", "b"))
        eventually(lambda: scene.item("b").tags == {"a"} and list(scene.places().values()) == ["Ready"] * 3)
    assert tags(scene) == {"a": "b", "b": "a", "c": ""}

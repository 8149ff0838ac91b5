"""Files appear, are completed, change and go."""

import hashlib
import os
import threading
import time

import pytest

import activedata
from activedata import InvalidInput, InvalidModel, Model, Transition
from activedata.adapters.files import FILE, Location, Locations, Watcher, checksum, content, unescape_path
from tests.support import eventually

PNG = b"\x89PNG\r\n\x1a\n" + bytes(30)


def sha(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


@pytest.fixture
def reads(monkeypatch):
    """The names of the files that are read. A test may set `reads.before` to act just as one is."""

    class Reads(list):
        before = None

    def read(path, *rest):
        seen.append(os.path.basename(path))
        if seen.before:
            seen.before(path)
        return real(path, *rest)

    seen, real = Reads(), content.read
    monkeypatch.setattr(content, "read", read)
    return seen


def test_a_file_is_ready_with_its_facts(scene):
    path = scene.write("run 1/frame.dat", PNG)
    summary = scene.once()
    item = scene.item("run 1/frame.dat")
    assert item.id == f"file://lab{scene.root}/run%201/frame.dat"
    assert item.marking == {"file.Ready": 1}
    assert item.facts.pop("stat")
    assert item.facts == {"path": str(path), "size": 38, "checksum": sha(PNG), "content_type": "image/png"}
    assert (summary.files, summary.events, summary.alarms) == (1, {"create": 1, "ready": 1}, ())
    assert checksum(path) == sha(PNG)


@pytest.mark.parametrize(
    ("data", "kind"),
    [(b"", None), (b"BMI,age\n22,41\n", "text/plain"), (b"%PDF-1.4\n", "application/pdf")],
)
def test_content_type_comes_from_the_bytes(scene, data, kind):
    scene.write("picture.png", data)
    scene.once()
    assert scene.item("picture.png").facts.get("content_type") == kind


def test_a_rescan_reads_and_logs_nothing(scene, reads):
    for number in range(20):
        scene.write(f"{number % 3}/{number}")
    scene.once()
    seq = scene.ad.status().seq
    assert (scene.once().events, len(reads), scene.ad.status().seq) == ({}, 20, seq)


def test_touch_makes_no_new_version(scene):
    path = scene.write("a")
    scene.once()
    os.utime(path, (1, 1))
    scene.once()
    scene.once()
    assert scene.story("a") == ["create", "ready", "doubt", "confirm"]
    assert (scene.item("a").version, scene.places()) == (1, {"a": "Ready"})


def test_an_edit_that_hides_its_size_and_time_is_caught_and_stops_counting_before_it_is_read(scene, reads):
    path = scene.write("a", b"aaaa")
    scene.once()
    before = path.stat()
    path.write_bytes(b"bbbb")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    meanwhile = []
    reads.before = lambda _: meanwhile.append(scene.places())
    scene.once()
    assert meanwhile == [{"a": "Doubted"}]
    assert scene.story("a") == ["create", "ready", "doubt", "modify", "ready"]
    assert (scene.item("a").version, scene.item("a").facts["checksum"]) == (2, sha(b"bbbb"))


def test_a_file_that_changes_while_it_is_read_is_not_ready_until_it_is_read_again(scene, monkeypatch):
    path = scene.write("a", b"a" * 3_000_000)
    inode, real, struck = path.stat().st_ino, os.read, []

    def read(descriptor, size):
        chunk = real(descriptor, size)
        if not struck and os.fstat(descriptor).st_ino == inode:
            struck.append(path.write_bytes(b"b" * 3_000_000))
        return chunk

    monkeypatch.setattr(os, "read", read)
    scene.once()
    assert struck and scene.story("a") == ["create", "ready"]
    assert scene.item("a").facts["checksum"] == sha(b"b" * 3_000_000)


@pytest.mark.slow
def test_a_writer_that_pauses_for_longer_than_settle_gives_one_ready(scene):
    with scene.running():
        with (scene.root / "a").open("wb", buffering=0) as file:
            for _ in range(4):
                file.write(b"chunk")
                eventually(scene.places)
                time.sleep(0.2)  # the pause is the scenario
        eventually(lambda: scene.places() == {"a": "Ready"})
    assert (scene.story("a"), scene.item("a").facts["size"]) == (["create", "ready"], 20)


@pytest.mark.slow
def test_a_writer_that_reopens_the_file_for_each_chunk_gives_one_ready(scene):
    with scene.running(settle=2):
        for _ in range(25):
            with (scene.root / "a").open("ab") as file:
                file.write(b"chunk")
            time.sleep(0.1)
        eventually(lambda: scene.places() == {"a": "Ready"})
    assert (scene.story("a"), scene.item("a").facts["size"]) == (["create", "ready"], 125)


def test_once_gives_up_on_a_file_that_stays_open(scene):
    scene.write("done")
    with (scene.root / "log").open("w"):
        summary = scene.watcher().once(timeout=0)
    assert summary.unsettled == (scene.root / "log",)
    assert scene.places() == {"done": "Ready", "log": "Created"}


@pytest.mark.parametrize("temporary", [".a.dat.Xk3f9Q", "a.dat.4f2a91bc.partial", ".~tmp~/a.dat"])
def test_a_temporary_name_is_never_an_item(scene, temporary):
    path = scene.write(temporary)
    scene.write(".env.backup")
    assert scene.once().skipped == 1
    path.rename(scene.root / "a.dat")
    scene.once()
    assert {item.id.rpartition("/")[2] for item in scene.ad.find()} == {"a.dat", ".env.backup"}
    assert scene.story("a.dat") == ["create", "ready"]


def test_ignoring_a_known_file_is_no_removal(scene):
    for name in ("a.log", "cache/x", "raw/cache/y", "keep/b"):
        scene.write(name)
    scene.once(ignore=["/cache"])
    scene.write("b.log")
    scene.once(ignore=["*.log", "cache/"])
    assert scene.places() == dict.fromkeys(["a.log", "raw/cache/y", "keep/b"], "Ready")


@pytest.mark.parametrize(
    ("marker", "name"), [("{name}.done", "r/a.dat.done"), ("{stem}.ok", "r/a.ok"), ("_SUCCESS", "r/_SUCCESS")]
)
def test_ready_waits_for_the_marker(scene, reads, marker, name):
    waiting = scene.write("r/a.dat"), scene.write("s/a.dat")
    assert (scene.once(marker=marker).unmarked, reads) == (waiting, [])
    scene.write(name, b"")
    scene.once(marker=marker)
    assert scene.places() == {"r/a.dat": "Ready", "s/a.dat": "Created"}


def test_any_legal_name_works(scene):
    names = ["a\nb", "100%", "%FF", "%25", "#?&=", " ", "-rf", "host:x", "ナ/é", "\\", "x" * 255]
    names += [os.fsdecode(b"\xff\xfe/\x80"), os.fsdecode(b"%\xff")]
    for name in names:
        scene.write(name, os.fsencode(name))
    scene.once()
    assert scene.places() == dict.fromkeys(names, "Ready")
    for name in names:
        assert unescape_path(scene.item(name).facts["path"]).read_bytes() == os.fsencode(name)
    assert scene.once().events == {}
    for name in names:
        (scene.root / name).unlink()
    assert scene.once().events == {"remove": len(names)}


def test_links_and_special_files_are_skipped(scene):
    scene.write("real/a")
    replaced = scene.write("b")
    os.mkfifo(scene.root / "pipe")
    for name, target in {"link": "real/a", "loop": ".", "dangling": "nowhere"}.items():
        (scene.root / name).symlink_to(target)
    assert scene.once().skipped == 4
    replaced.unlink()
    replaced.symlink_to("real/a")
    (scene.root / "real").rename(scene.root / "moved")
    (scene.root / "real").symlink_to("moved")
    scene.once()
    assert scene.places() == {"moved/a": "Ready"}
    with pytest.raises(OSError, match="Not a regular file"):
        checksum(scene.root / "pipe")


def test_the_stores_own_files_are_never_read(scene, reads):
    scene.write("activedata.db.notes")
    with activedata.connect(scene.root / "activedata.db") as ad:
        os.link(scene.root / "activedata.db", scene.root / "alias")
        [alarm] = scene.watcher(ad).once().alarms
        assert "alias cannot be recorded: It is another name for one of the store's own files" in alarm
        assert [item.facts["path"] for item in ad.find("file", place="Ready")] == [f"{scene.root}/activedata.db.notes"]
    assert reads == ["activedata.db.notes"]


def test_a_removed_file_can_come_back(scene):
    scene.write("a")
    scene.once()
    (scene.root / "a").unlink()
    assert scene.once().alarms == ()
    scene.write("a")
    scene.once()
    assert (scene.story("a"), scene.item("a").version) == (["create", "ready", "remove", "create", "ready"], 2)


def test_a_file_that_someone_announced_is_waited_for(scene):
    watcher = scene.watcher()
    scene.ad.create(*scene.ref("a"), tags=["ordered"])
    assert (watcher.once().events, scene.places()) == ({}, {"a": "Created"})
    scene.write("a")
    watcher.once()
    assert (scene.places(), scene.item("a").tags, scene.item("a").version) == ({"a": "Ready"}, {"ordered"}, 1)


VAULT = FILE.extend(
    "vault",
    places=["Verified", "Rechecking"],
    transitions=[
        Transition("verify", "Ready", ["Ready", "Verified"]),
        Transition("doubt_verified", "Verified", "Rechecking"),
        Transition("confirm_verified", "Rechecking", "Verified"),
    ],
)


def test_a_nested_location_has_its_own_model_whose_places_are_doubted_and_lost_too(scene, reads):
    scene.ad.register(VAULT)
    scene.locations = Locations([Location("v", [scene.root / "v"], prefix="file://vault", model="vault")])
    scene.write("a")
    path = scene.write("v/b")
    scene.once()
    scene.ad.publish("vault.verify", "file://vault/b")
    path.chmod(0o600)
    meanwhile = []
    reads.before = lambda _: meanwhile.append(scene.places()["v/b"])
    scene.once()
    assert (meanwhile, scene.places()) == (["Doubted+Rechecking"], {"a": "Ready", "v/b": "Ready+Verified"})
    path.write_bytes(b"something else")
    scene.once()
    assert scene.item("v/b").marking == {"vault.Ready": 1}
    scene.ad.publish("vault.verify", "file://vault/b")
    path.unlink()
    scene.once()
    assert scene.item("v/b").marking == {"vault.Terminated": 1}


def test_a_revised_file_model_is_kept_and_its_refusals_are_an_alarm(scene):
    picky = FILE.extend(transitions=[Transition("ready", "Created", "Ready", where='"wanted" in tags')])
    scene.ad.register(picky)
    scene.write("a")
    [alarm] = scene.once().alarms
    assert "file.ready is not enabled" in alarm
    assert (scene.ad.models()["file"], scene.story("a")) == (picky, ["create", "refused"])


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        (Model("landing"), 'Give it extends = "file"'),
        (FILE.extend("landing", transitions=[Transition("remove", "Ready", "Terminated")]), r'keep from = "\*"'),
        (FILE.extend("landings"), 'not registered. Did you mean "landings"'),
    ],
)
def test_a_model_that_cannot_follow_files_is_refused(scene, model, complaint):
    scene.ad.register(model)
    scene.locations = Locations([Location("here", [scene.root], model="landing")])
    with pytest.raises(InvalidModel, match=complaint):
        scene.watcher()


def test_a_mistyped_folder_is_an_error(scene):
    with pytest.raises(InvalidInput, match='Did you mean "landing"'):
        Watcher(scene.ad, scene.root.with_name("landng"))
    with pytest.raises(InvalidInput, match="is not a folder"):
        Watcher(scene.ad, scene.write("a"))


def test_notifications_alone_follow_a_file_through_its_life(scene):
    with scene.running(rescan="1h", marker="_SUCCESS"):
        path = scene.write("new/a")
        eventually(lambda: scene.places() == {"new/a": "Created"})
        scene.write("new/_SUCCESS")
        eventually(lambda: scene.places() == {"new/a": "Ready"})
        path.write_bytes(b"longer than before")
        eventually(lambda: scene.item("new/a").facts.get("size") == 18)
        path.parent.rename(scene.root.with_name("outside"))
        eventually(lambda: not scene.places())


def test_scans_alone_do_too(scene, monkeypatch):
    def exhausted(*paths, **options):
        raise OSError("OS file watch limit reached")

    monkeypatch.setattr("watchfiles.watch", exhausted)
    with scene.running(rescan=0.02):
        path = scene.write("a")
        eventually(lambda: scene.places() == {"a": "Ready"})
        path.unlink()
        eventually(lambda: not scene.places())


def test_a_watcher_undoes_a_false_report(scene):
    scene.write("a")
    with scene.running(rescan="1h"):
        eventually(lambda: scene.places() == {"a": "Ready"})
        scene.ad.publish("file.remove", scene.ref("a")[1])
        eventually(lambda: scene.places() == {"a": "Ready"})


def test_an_idle_watcher_logs_deadlines(scene):
    scene.ad.register(FILE.extend(deadlines={"Ready": "1h"}))
    scene.write("a")
    with scene.running():
        eventually(lambda: scene.places() == {"a": "Ready"})
        scene.service.clock.advance("2h")
        eventually(lambda: "overdue" in scene.story("a"))


@pytest.mark.parametrize("failure", [activedata.Unavailable, activedata.OutcomeUnknown])
def test_a_store_that_is_away_loses_nothing(scene, monkeypatch, failure):
    ad, away, tried = scene.service.connect(), threading.Event(), threading.Event()
    real = ad._session.transport.write

    def write(requests):
        if not away.is_set():
            return real(requests)
        if failure is activedata.OutcomeUnknown:
            real(requests)
        tried.set()
        raise failure("The disk is full.")

    monkeypatch.setattr(ad._session.transport, "write", write)
    old = scene.write("old")
    with scene.running(ad, rescan="1h"):
        eventually(lambda: scene.places() == {"old": "Ready"})
        away.set()
        scene.write("new", b"other data")
        old.unlink()
        eventually(tried.is_set)
        away.clear()
        eventually(lambda: scene.places() == {"new": "Ready"})
    assert (scene.story("new"), scene.story("old")[-1]) == (["create", "ready"], "remove")


@pytest.mark.slow
def test_two_watchers_report_each_thing_once(scene):
    names = [f"d/{number}" for number in range(150)]

    def all_hold(folder, size):
        items = list(scene.ad.find("file", live=True))
        fine = [i for i in items if f"/{folder}/" in i.id and "file.Ready" in i.marking and i.facts["size"] == size]
        return len(fine) == len(items) == len(names)

    with scene.running(settle=0.2), scene.running(settle=0.2):
        for data in (b"first", b"and second"):
            for name in names:
                scene.write(name, data)
            eventually(lambda data=data: all_hold("d", len(data)))
        (scene.root / "d").rename(scene.root / "e")
        eventually(lambda: all_hold("e", 10))
    counts = {
        name: len(list(scene.ad.follow(f"file.{name}", since=0, timeout=0)))
        for name in ("create", "ready", "modify", "rename", "remove")
    }
    assert counts == {"create": 300, "ready": 450, "modify": 150, "rename": 150, "remove": 0}

import pytest

from activedata import InvalidInput, Model, Transition
from activedata.taggers import by_content_type, by_fact, by_name, by_size

PHOTO = Model(
    "photo",
    ["Read"],
    [Transition("read", "Created", "Read")],
    taggers=by_name({"*.jpg": "jpg", "dark_*": "dark"})
    + by_size("large", at_least="1.5 kB")
    + by_size("small", under="1 KiB")
    + by_fact("run", "run-{}")
    + by_content_type({"image/*": "image"}),
)


@pytest.mark.parametrize(
    ("id", "facts", "tags"),
    [
        ("a/B.JPG", {}, {"jpg"}),
        ("dark_frames/a.tif", {"size": 1_500}, {"large"}),
        ("7", {"path": "/x/dark_1.jpg", "size": 1_023}, {"dark", "jpg", "small"}),
        ("7", {"size": "big", "run": 12, "content_type": "image/png"}, {"run-12", "image"}),
    ],
)
def test_declared_taggers_run_before_guards_see_the_event(ad, id, facts, tags):
    ad.register(PHOTO)
    seen = []
    ad.on("photo.read", name="tagged", tags=tags)(seen.append)
    ad.create("photo", id)
    ad.publish("photo.read", id, facts=facts)
    ad.drain()
    assert [event.tags for event in seen] == [tags]


def test_an_unclear_size_is_refused():
    with pytest.raises(InvalidInput, match='"10 MB"'):
        by_size("large", at_least="1,5 GB")


def test_a_tagger_that_raises_is_reported_and_the_transition_stands(deploy):
    taggers = {"broken": lambda subject: 1 / 0, "bare": lambda subject: "jpg", "fine": lambda subject: [subject.id]}
    with deploy(Model("m"), taggers=taggers) as service:
        ad = service.client
        first, second = ad.create("m", "1"), ad.create("m", "2")
        assert (first.tags, second.tags) == ({"1"}, {"2"})
        assert "The tagger broken failed: ZeroDivisionError" in second.note
        assert sorted(alarm.id for alarm in ad.find("alarm")) == ["tagger/bare", "tagger/broken"]


@pytest.mark.embedded
def test_an_installed_plugin_runs_once_and_the_log_keeps_its_result(service, tmp_path, monkeypatch):
    (tmp_path / "lab_taggers.py").write_text("def origin(subject):\n    return ['seen-' + subject.transition]\n")
    (info := tmp_path / "lab_taggers-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: lab-taggers\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[activedata.taggers]\norigin = lab_taggers:origin\ngone = no_module:f\n")
    with monkeypatch.context() as installed:
        installed.syspath_prepend(tmp_path)
        assert "gone failed: ImportError" in service.connect().create("storage", "1").note
    assert service.connect().publish("storage.write", "1").tags == {"seen-storage.create"}

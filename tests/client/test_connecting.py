"""Finding the store, and reading activedata.toml."""

import pytest

import activedata
from activedata import Config, InvalidInput, InvalidModel, InvalidStore

TOML = """
[models.storage]
places = ["Written"]
deadlines = { Created = "10m" }
transitions.write = { from = "Created", to = "Written" }
transitions.replicate = { from = "Written", to = { Written = 2 } }

[models.landing]
extends = "file"
transitions.ship = { from = "Ready", starts = "storage", unless = { storage.Written = 1 } }
"""


def url_from(folder, monkeypatch):
    monkeypatch.chdir(folder)
    with activedata.connect() as ad:
        return ad.url


def test_the_store_is_named_by_the_environment_or_else_by_the_nearest_file(tmp_path, monkeypatch):
    deep = tmp_path / "project" / "deep"
    deep.mkdir(parents=True)
    assert url_from(tmp_path, monkeypatch) == url_from(deep, monkeypatch) == str(tmp_path / "activedata.db")
    (deep.parent / "activedata.toml").write_text("")
    assert url_from(deep, monkeypatch) == str(deep.parent / "activedata.db")
    (deep.parent / "activedata.toml").write_text('url = "lab.db"')
    assert url_from(deep, monkeypatch) == str(deep.parent / "lab.db")
    monkeypatch.setenv("ACTIVEDATA_URL", "named.db")
    assert url_from(deep, monkeypatch) == str(deep / "named.db")


def test_a_reader_creates_nothing(tmp_path):
    with pytest.raises(InvalidStore, match="There is no store at"):
        activedata.connect(tmp_path / "lab.db", create=False)
    assert list(tmp_path.iterdir()) == []


def test_an_unknown_url_is_refused_without_showing_its_password():
    with pytest.raises(InvalidStore, match="mysql://") as caught:
        activedata.connect("mysql://me:secret@localhost/db")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("saved", [TOML.encode(), TOML.replace("\n", "\r\n").encode("utf-8-sig")])
def test_models_can_be_written_in_toml(tmp_path, saved):
    (tmp_path / "activedata.toml").write_bytes(saved)
    with activedata.connect(tmp_path / "activedata.toml") as ad:
        ad.register(*Config.find(tmp_path).models)
        ad.create("storage", "1")
        ad.publish("storage.write", "1")
        assert len(ad.publish("storage.replicate", "1").produced) == 2
        assert ad.models()["landing"].transitions[-1].unless == (("storage.Written", 1),)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('places = ["Written"]', 'places = ["Written"', r"not valid TOML.*line 4"),
        ("[models.storage]", "[model.storage]", 'unknown key "model". Did you mean "models"'),
        ("deadlines", "deadline", 'Model "storage": .*Did you mean "deadlines"'),
        ('from = "Created"', 'form = "Created"', 'Transition "write" has the unknown key "form". Did you mean "from"'),
        ('to = "Written"', 'to = "written"', 'unknown place "written". Did you mean "Written"'),
        ('["Written"]', '"Written"', "places must be a list"),
        ('["Written"]', '[["Written"]]', "A place's name"),
        ('"file"', '"files"', 'no stock model "files". Did you mean "file"'),
        ("10m", "10 monts", "deadline of Created must be a duration"),
        ("[models.storage]", "retention = 30\n[models.storage]", 'retention needs a unit, as in "30d"'),
        ("landing", "caf\udce9", "Line 8 is not UTF-8"),
    ],
)
def test_a_mistake_in_the_file_is_named_with_its_place(tmp_path, old, new, message):
    path = tmp_path / "activedata.toml"
    path.write_text(TOML.replace(old, new), errors="surrogateescape")
    with pytest.raises((InvalidInput, InvalidModel), match=message) as caught:
        Config.load(path)
    assert str(caught.value).startswith(f"{path}: ")

"""Every way to name a file leads to one id, and back."""

import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from activedata import Config, InvalidInput
from activedata.adapters.files import Address, Folder, Location, Locations, escape_path, unescape_path

NAS = Locations(
    [
        Location("nas", ["/mnt/nas", "nas:/export", "box:lab", "nas::data"], prefix="file://nas/data", domain="cellar"),
        Location("cold", ["/mnt/nas/cold", "s3://cold"], prefix="s3://cold", model="tape", domain="cloud"),
        Location("theirs", ["other:/scratch"]),
    ],
    host="lab",
)


@pytest.mark.parametrize(
    "name",
    [
        "/mnt/nas/run 1/a#b",
        Path("/mnt/nas/x/../run 1//a#b"),
        "file:///mnt/nas/run%201/a%23b",
        "file://localhost/mnt/nas/run 1/a#b",
        "lab:/mnt/nas/run 1/a#b",
        "ada@NAS:/export/run 1/a#b",
        "box:lab/run 1/a#b/",
        "nas::data/run 1/a#b",
        "rsync://ada@nas/data/run%201/a%23b",
        "file://nas/data/run%201/a%23b",
    ],
)
def test_each_way_to_a_file_gives_one_address(name):
    address = NAS.resolve(name)
    assert address == Address("file", "file://nas/data/run%201/a%23b", "cellar", "nas")
    assert NAS.path(address.id) == Path("/mnt/nas/run 1/a#b")


@pytest.mark.parametrize("name", ["/mnt/nas/cold/a", "s3://cold/a", "nas:/export/cold/a", "file://nas/data/cold/a"])
def test_the_innermost_location_wins_by_every_way(name):
    assert NAS.resolve(name) == Address("tape", "s3://cold/a", "cloud", "cold")


def test_outside_every_location_there_is_no_domain():
    assert NAS.resolve("/mnt/nasty/a") == Address("file", "file://lab/mnt/nasty/a")
    assert NAS.resolve("far:/a") == Address("file", "file://far/a")
    assert [NAS.path(id) for id in ("file://far/a", "file://other/scratch/a", "tape/77")] == [None] * 3


def test_links_are_followed_and_a_path_object_is_never_remote(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("link").symlink_to("real")
    assert NAS.resolve("link/a").id == f"file://lab{tmp_path}/real/a"
    assert NAS.resolve(Path("12:30")) == NAS.resolve("./12:30") == Address("file", f"file://lab{tmp_path}/12%3A30")


@given(st.lists(st.sampled_from([b"%", b"25", b"FF", b"8", b"\xff", b"\xc3", b"\xa9", b"\n", b"#", b":", b"."])))
def test_any_name_comes_back_from_its_id_and_its_fact(pieces):
    path = Path(os.fsdecode(b"/mnt/nas/x" + b"".join(pieces)))
    assert NAS.path(NAS.resolve(path).id) == path
    assert unescape_path(escape_path(path).encode().decode()) == path


def test_an_ordinary_path_is_its_own_fact():
    assert escape_path("/données/100% a%20b\n") == "/données/100% a%20b\n"


def test_paths_in_a_configuration_start_from_its_folder(tmp_path):
    (tmp_path / "a.toml").write_text(
        '[locations.here]\npaths = ["in"]\nprefix = "file://site/"\n[watch.here]\npath = "in"\nsettle = "1m"'
    )
    config = Config.load(tmp_path / "a.toml")
    assert Locations.from_config(config).resolve(tmp_path / "in/a").id == "file://site/a"
    assert Folder.from_config(config) == [Folder(tmp_path / "in", settle=60)]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[locations.a]\npath = ["/x"]', 'unknown key "path". Did you mean "paths"'),
        ('[locations.a]\npaths = "/x"', "paths must be a list"),
        ("[locations.a]", r"\[locations.a\]: It needs paths"),
        ('[locations.a]\npaths = ["/x"]\nprefix = "nas"', "prefix must be a URI"),
        ('[locations.a]\npaths = ["/x"]\n[locations.b]\npaths = ["/x/"]', '"a" and "b" both claim'),
        ('[watch]\npath = "x"', r"such as \[watch.landing\]"),
        ("[watch.a]", "It needs the folder"),
        ('[watch.a]\npath = "x"\nsetle = 1', 'Did you mean "settle"'),
        ('[watch.a]\npath = "x"\nsettle = "soon"', r"\[watch.a\]: settle must be a duration"),
        ('[watch.a]\npath = "x"\nrescan = 0', "longer than zero"),
        ('[watch.a]\npath = "x"\nmarker = "*.done"', "marker must name a file"),
        ('[watch.a]\npath = "x"\nignore = "*.log"', "ignore must be a list"),
        ('[watch.a]\npath = "x"\nmodel = "m"', r"Move model to a \[locations.NAME\]"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(tmp_path, text, complaint):
    (tmp_path / "a.toml").write_text(text)
    config = Config.load(tmp_path / "a.toml")
    with pytest.raises(InvalidInput, match=f"a.toml: .*{complaint}"):
        Locations.from_config(config), Folder.from_config(config)

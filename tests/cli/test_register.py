import sys

import pytest

import activedata
from activedata.net import notation
from tests.cli.terminal import CONFIG
from tests.models import STORAGE


def test_the_nearest_configuration_is_registered_in_a_store_beside_it(shell, tmp_path, monkeypatch):
    (tmp_path / "activedata.toml").write_text(CONFIG)
    (tmp_path / "deep").mkdir()
    monkeypatch.chdir("deep")

    first, second = shell("register"), shell("register")

    assert first.stderr == f"Created the store {tmp_path}/activedata.db\n"
    assert first.stdout == "storage: registered as revision 1\narchive: registered as revision 1\n"
    assert (second.stderr, second.stdout.splitlines()[0]) == ("", "storage: unchanged at revision 1")


def test_another_projects_configuration_goes_to_that_projects_store_unless_one_is_named(shell, tmp_path):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/activedata.toml").write_text(CONFIG)
    assert shell.one("register", "lab/activedata.toml")["url"] == f"{tmp_path}/lab/activedata.db"
    assert shell.one("register", "lab", "--url", "other.db")["url"] == f"{tmp_path}/other.db"


def test_retention_is_applied_only_when_the_file_has_one(shell, tmp_path):
    for line, seconds in [('retention = "2d"', 172_800), ("", 172_800), ('retention = "forever"', None)]:
        (tmp_path / "activedata.toml").write_text(f"{line}\n{CONFIG}")
        assert shell.one("register")["retention"] == seconds


def test_a_python_file_gives_its_public_models_and_is_not_run_as_a_program(shell, tmp_path):
    (tmp_path / "lab.py").write_text(
        "from activedata import Model\nprint('hello')\ntape = alias = Model('tape')\n_base = Model('base')\n"
        "if __name__ == '__main__':\n    raise SystemExit('ran')\n"
    )
    path = list(sys.path)
    assert shell.one("register", "lab.py")["models"] == [{"model": "tape", "revision": 1, "changed": True}]
    assert sys.path == path


def test_a_stock_model_is_registered_by_name(shell):
    assert shell("register", "file").stdout == "file: registered as revision 1\n"


@pytest.mark.parametrize(
    ("name", "text", "typed", "complaint"),
    [
        ("m.toml", "[models.a\n", "m.toml", "line 1"),
        ("m.toml", "", "m.toml", "has no models"),
        ("m.toml", CONFIG.replace('"archive"', '"archiv"'), "m.toml", 'Did you mean "archive"?'),
        ("m.toml", "[models.alarm]\n", "m.toml", "alarm is taken"),
        ("models.toml", CONFIG, "modles.toml", 'Did you mean "models.toml"?'),
        ("m.yaml", "a: 1", "m.yaml", "not a .toml or a .py file"),
        ("m.py", "x = 1\n1 / 0\n", "m.py", "m.py, line 2: ZeroDivisionError"),
        ("m.py", "def (\n", "m.py", "SyntaxError"),
        ("m.py", "raise SystemExit(0)\n", "m.py", "line 1: SystemExit"),
        ("m.py", "x = 1\n", "m.py", "defines no model"),
        ("m.py", "from activedata import Model\na, b = Model('a'), Model('a', ['P'])\n", "m.py", "both named a"),
        ("m.py", "", "fiel", 'Did you mean "file"?'),
        ("m.py", "", None, "no activedata.toml in or above"),
    ],
)
def test_a_broken_file_is_explained_and_leaves_no_store(shell, tmp_path, name, text, typed, complaint):
    (tmp_path / name).write_text(text)
    assert complaint in shell.error("register", *filter(None, [typed]), status=2)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_place_with_tokens_is_renamed_with_the_flag_that_the_error_gives(shell, tmp_path):
    config = tmp_path / "activedata.toml"
    config.write_text(CONFIG)
    shell("register")
    shell("create", "storage", "a")
    shell("publish", "storage.write", "a")
    config.write_text(CONFIG.replace("Written", "Stored"))

    assert "--rename storage.Written=NEW." in shell.error("register", status=2)
    assert "storage: changed to revision 2" in shell("register", "--rename", "storage.Written=Stored").stdout
    with activedata.connect() as ad:
        assert ad.item("storage", "a").marking == {"storage.Stored": 1}


def test_models_are_described_in_words_and_in_their_notation(cli):
    text = cli("models").stdout
    assert "  places     Created (deadline 10m), Written, Terminated\n" in text
    assert "  delete     Written → Terminated, requires archive.Verified, is a permission\n" in text
    assert notation.from_table("storage", cli.one("models", "storage")["definition"]) == STORAGE
    assert 'Did you mean "storage"?' in cli.error("models", "storag", status=2)

"""A service that is away never fails the copy, and nothing is lost by it."""

import os
import shutil
import socket
import stat
from pathlib import Path

import pytest

import activedata
from activedata import Config
from activedata.adapters.transfer import End, Outcome
from activedata.adapters.transfer.wrappers.journal import Journal, replay

OUTCOME = Outcome("copied", "rsync", End("file", "file://a/x"), End("file", "file://b/x", "/no/bad\udcff"), 1e9)


@pytest.mark.slow
@pytest.mark.parametrize("line", ["rsync -a --delete src/ dst", "rclone sync src dst"])
def test_it_copies_and_destroys_nothing_and_the_next_run_catches_up(site, line):
    site.write("src/new", "src/changed", "dst/old")
    site.write("dst/changed", text="the only copy")
    Path("activedata.toml").write_text("[locations.vault\n")
    [said] = site(line).splitlines()
    assert "Nothing was deleted" in said and "2 outcomes are in the journal" in said and said.count("valid TOML") == 1
    [aside] = Path("dst").glob("changed.activedata-*~")
    assert (aside.read_text(), site.files("dst")) == ("the only copy", {"new", "changed", "old", aside.name})
    assert {stat.S_IMODE(path.stat().st_mode) for path in Path("state").rglob("*.outcomes")} == {0o600}

    Path("activedata.toml").write_text('[locations.vault]\npaths = ["dst"]\nprefix = "file://vault"\n')
    assert "put aside" in site(line)
    assert site.files("dst") == {"new", "changed", aside.name}
    copied = {("copied", f"src/{name}", f"file://vault/{name}") for name in ("new", "changed")}
    assert site.told() == {*copied, ("deleted", "file://vault/old")}
    assert not list(Path("state").rglob("*.*"))


@pytest.mark.parametrize("line", ["rclone purge dst", "rsync -r --delete --existing --ignore-existing src/ dst"])
def test_a_command_that_only_deletes_is_refused_and_a_mistyped_store_is_not_made(site, line):
    site.write("src/a", "dst/old")
    assert "Nothing was deleted" in site(f"--url mistyped.db {line}", status=5)
    assert site.files("dst") == {"old"} and not Path("mistyped.db").exists()


@pytest.mark.slow
def test_a_service_that_hangs_costs_a_few_seconds(site):
    site.write("src/a", "dst/old")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        site.cli.before = ["--url", f"amqp://ada:secret@127.0.0.1:{silent.getsockname()[1]}/?timeout=600"]
        with site.cli.process("rsync", "-a", "--delete", "src/", "dst") as wrapper:
            _, said = wrapper.communicate()
    assert "did not answer within 4 s" in said
    assert (wrapper.returncode, site.files("dst"), len(said.splitlines())) == (0, {"a", "old"}, 1)
    assert "1 outcome is in the journal" in said and "secret" not in said


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        *("rsync -a --backup src/ dst", "rsync -a --backup-dir=../shelf src/ dst", "rsync -ab --suffix=.old src/ dst"),
        *("rclone copy --suffix=.old src dst", "rclone copy --backup-dir=shelf --no-check-dest src dst"),
    ],
)
def test_the_users_own_backups_do_not_replace_each_other(site, line):
    site.write("dst/f", text="the only copy")
    for text in ("1", "22"):
        site.write("src/f", text=text)
        assert "What was replaced is kept" in site(f"--url away.db {line}")
    kept = Path("shelf" if "shelf" in line else "dst").glob("f*.activedata-*~")
    assert sorted(path.read_text() for path in kept) == ["1", "the only copy"]


@pytest.mark.parametrize("flag", ["--link-dest", "--compare-dest"])
def test_a_match_in_an_earlier_snapshot_does_not_cost_the_old_content(site, flag):
    site.write("src/f", "src/new")
    shutil.copytree("src", "monday")
    site.write("dst/f", text="the only copy")
    site(f"--url away.db rsync -a {flag}=../monday src/ dst")
    assert [path.read_text() for path in Path("dst").glob("f.activedata-*~")] == ["the only copy"]
    assert Path("dst/f").read_text() == "f"
    assert os.stat("monday/new").st_nlink == 1 + (flag == "--link-dest")


@pytest.mark.slow
@pytest.mark.parametrize("line", ["rsync -a --delete src/ dst", "rclone sync src dst"])
def test_a_restored_store_allows_no_harm_until_that_is_accepted(site, line):
    site.write("src/changed", "dst/old")
    site.write("dst/changed", text="the only copy")
    site.watch("dst")
    site.cli("backup", "restored.db")
    said = site(f"--url restored.db {line}")
    assert "Nothing was deleted" in said and "activedata unhold --restored" in said and "journal" not in said
    [aside] = Path("dst").glob("changed.activedata-*~")
    assert (aside.read_text(), Path("dst/old").exists()) == ("the only copy", True)
    with activedata.connect("restored.db") as ad:
        assert [each.facts["destination"].endswith("dst/changed") for each in ad.find("transfer")] == [True]
    site.cli("--url", "restored.db", "unhold", "--restored")
    site(f"--url restored.db {line}")
    assert site.files("dst") == {"changed", aside.name}


def test_a_job_in_the_wrong_folder_makes_no_store_that_would_allow_anything(site, monkeypatch, tmp_path_factory):
    site.write("src/new", "dst/relied")
    monkeypatch.chdir(tmp_path_factory.mktemp("cron"))
    for flags in ("-a", "-a --delete"):
        assert "There is no store" in site(f"rsync {flags} {site.top}/src/ {site.top}/dst")
    assert (os.listdir(), site.files(site.top / "dst")) == ([], {"new", "relied"})


def test_each_store_has_one_journal_however_it_is_written(site):
    assert Journal("amqp://ada:x@Broker/%2F?timeout=3").folder == Journal("amqp://ada@broker:5672/").folder
    assert Journal("postgres://ada:x@db/lab?sslmode=require").folder == Journal("postgresql://ada@db:5432/lab").folder
    assert Journal("amqp://broker/?deployment=test").folder != Journal("amqp://broker/").folder
    Journal("other.db").add([OUTCOME])
    assert replay(site.ad, Config()) == 0
    Journal("activedata.db").add([OUTCOME])
    assert (replay(site.ad, Config()), replay(site.ad, Config())) == (1, 0)
    assert site.told() == {("copied", "file://a/x", "file://b/x")}


def test_what_cannot_be_recorded_holds_up_nothing_else(site, caplog):
    journal = Journal("activedata.db")
    journal.add([OUTCOME._replace(source=End("file", "file://a/" + "x" * 100_000)), OUTCOME])
    (journal.folder / "0.outcomes").write_text("[{")
    replay(site.ad)
    assert site.told() == {("copied", "file://a/x", "file://b/x")}
    assert journal.is_empty() and "damaged" in caplog.text and "refused" in caplog.text


def test_the_journal_is_bounded(site):
    journal = Journal("activedata.db", limit=1_000)
    with pytest.raises(OSError, match="it is full"):
        for _ in range(10):
            journal.add([OUTCOME])
    assert 0 < sum(path.stat().st_size for path in journal.folder.iterdir()) <= 1_000


def test_the_files_that_a_killed_wrapper_had_surrendered_are_given_back(site):
    site.write("dst/a")
    site.watch("dst")
    running = Journal("activedata.db").promise("killed", [site.item("dst/a").ref[:2]])
    site.ad.annotate("file", site.item("dst/a").id, tags=["cleared:killed", "cleared:another"])
    replay(site.ad)
    assert set(site.item("dst/a").tags) == {"cleared:killed", "cleared:another"}
    os.close(running)
    replay(site.ad)
    assert set(site.item("dst/a").tags) == {"cleared:another"}

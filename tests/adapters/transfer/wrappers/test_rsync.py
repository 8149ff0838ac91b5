"""`activedata rsync` with nothing to guard: what it records, and what it leaves as it was."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import activedata
from activedata.adapters.files import Locations
from activedata.adapters.transfer import Ends, Recorder
from activedata.adapters.transfer.logs.reader import Origin
from activedata.adapters.transfer.logs.rsync import RsyncReader
from tests.support import eventually

pytestmark = pytest.mark.slow
AWKWARD = ["a b", "new\nline", "日本語", "bad\udcff", "-dash", "\\#012", "*deleting   a", "sender removed a", "a => b"]


def copies(*pairs, kind="copied"):
    return {(kind, *pair.split(">")) for pair in pairs}


def test_every_name_is_recorded_as_it_is_with_no_dry_run(site):
    site.write(*(f"src/{name}" for name in AWKWARD))
    assert site("rsync -a src/ dst") == ""
    assert site.told() == {("copied", f"src/{name}", f"dst/{name}") for name in AWKWARD}
    assert (site.out, site.err, site.dry_runs()) == (b"", b"", 0)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("-a src dst", ["src/a>dst/src/a", "src/sub/b>dst/src/sub/b"]),
        ("-a src/sub/ more/ dst", ["src/sub/b>dst/b", "more/c>dst/c"]),
        ("src/a renamed", ["src/a>renamed"]),
        ("src/a more", ["src/a>more/a"]),
        ("-R src/./sub/b more/c dst", ["src/sub/b>dst/sub/b", "more/c>dst/more/c"]),
        ("--files-from list . dst", ["src/sub/b>dst/sub/b", "more/c>dst/more/c"]),
        ("-r --inplace src/sub dst", ["src/sub/b>dst/sub/b"]),
        ("-r --delay-updates src/sub dst", ["src/sub/b>dst/sub/b"]),
        ("-an src dst", []),
        ("-r -e rsh src/sub/ nas:dst", ["src/sub/b>file://nas/~/dst/b"]),
        ("-r -e rsh ada@nas:src/sub dst", ["file://nas/~/src/sub/b>dst/sub/b"]),
        ("-e rsh src/a nas:more", ["src/a>file://nas/~/more/a"]),
        ("-e rsh src/a nas:renamed", ["src/a>file://nas/~/renamed"]),
    ],
)
def test_what_people_type(site, line, expected):
    site.write("src/a", "src/sub/b", "more/c")
    site.write("list", text="src/./sub/b\nmore/c\n")
    site(f"rsync {line}")
    assert site.told() == copies(*expected)


def test_a_daemon_and_its_errors(site, daemon):
    site.write("src/a", "src/shut/b", "vault/shut/x")
    Path("vault/shut").chmod(0o555)
    site("rsync -r src/", daemon, status=23)
    assert site.told() == copies(f"src/a>{daemon}/a") | copies(f"src/shut/b>{daemon}/shut/b", kind="failed")


@pytest.mark.parametrize(("destination", "top"), [("dst", "dst"), ("nas:", "file://nas/~")])
def test_a_file_that_is_logged_and_never_arrives_is_a_failure(site, destination, top):
    site.write("src/shut/b", "dst/shut/x", "shut/x")
    for folder in ("dst/shut", "shut"):
        Path(folder).chmod(0o555)
    site("rsync -r -e rsh src/", destination, status=23)
    assert site.told() == copies(f"src/shut/b>{top}/shut/b", kind="failed")
    assert b"mkstemp" in site.err


def test_a_file_that_cannot_take_the_place_of_a_folder_is_still_an_error(site):
    site.write("src/a", "dst/a/old")
    os.link("src/a", "src/b")
    site("rsync -aH src/ dst", status=23)
    assert (site.err, site.files("dst")) == (b"could not make way for new regular file: a\n", {"a/old", "b"})


def test_one_exit_code_with_many_meanings(site):
    site.write(*(f"src/{number}" for number in range(100)))
    Path("src/7").chmod(0)
    site("rsync -a wrong/ dst", status=23)
    assert site.told() == set()
    site("rsync -a src/ dst", status=23)
    good = copies(*(f"src/{number}>dst/{number}" for number in range(100) if number != 7))
    assert site.told() == good | copies("src/7>dst/7", kind="failed")
    assert not list(site.ad.find("transfer", place="Verified"))


def test_only_files_that_are_skipped_as_identical_are_present(site):
    site.write("src/same", "src/newer", "src/large-file", "src/excluded")
    shutil.copytree("src", "dst")
    os.utime("src/newer", (0, 0))
    site("rsync -aq --update --max-size=9 --exclude=excluded src/ dst")
    assert site.told() == copies("src/same>dst/same", kind="present")


def test_a_snapshot_has_its_linked_files_and_a_difference_has_not(site):
    site.write("src/same")
    shutil.copytree("src", "monday")
    site("rsync -a --link-dest=../monday src/ tuesday")
    site("rsync -a --compare-dest=../monday src/ difference")
    assert site.told() == copies("src/same>tuesday/same", kind="present")


@pytest.mark.parametrize(
    "flags",
    [
        *("-q", "-v", "-vv", "-i", "-ii", "-P", "--info=progress2", "--info=del", "--out-format=%o:%n:%l"),
        *("-i --log-file-format=%o:%f", "--log-file-format=%n"),
    ],
)
def test_the_output_and_the_users_log_are_rsyncs_own(site, flags):
    def prepare():
        for folder in ("src", "dst"):
            shutil.rmtree(folder, ignore_errors=True)
        site.write("src/same", "src/new\nline", "src/sub/b", "dst/old")
        os.link("src/sub/b", "src/sub/hard")
        os.symlink("same", "src/link")
        shutil.copy2("src/same", "dst")
        os.utime("dst", (0, 0))

    def steady(text):
        text = re.sub(rb"(?m)^\S+ \S+ \[\d+\] |sent \d.*|speedup.*|[\d.]+[kMG]B/s", b"", text)
        lines = [line.split() for line in text.split(b"\n") if not line.startswith((b"[sender]", b"[generator]"))]
        return sorted(lines) if flags in ("-vv", "-ii") else lines  # unchanged files come first

    words = f"rsync -aH --delete {flags} src/ dst --log-file"
    prepare()
    bare = subprocess.run([*words.split(), "bare.log"], capture_output=True, check=True)
    prepare()
    site(words, "wrapped.log")
    assert (steady(site.out), site.err) == (steady(bare.stdout), bare.stderr)
    logged = [line for line in steady(Path("bare.log").read_bytes()) if b"same" not in line[:2]]
    assert steady(Path("wrapped.log").read_bytes()) == logged
    assert ("present", "src/same", "dst/same") in site.told()


@pytest.mark.parametrize("flags", ["-vi", "-vi --remove-source-files"])
def test_a_copy_in_several_runs_has_one_heading_and_each_line_once(site, flags):
    def lines(text):
        return sorted(line for line in text.splitlines() if line and not line.startswith((b"sent ", b"total size")))

    site.write("src/sub/same", "src/sub/mode", "src/sub/changed", "src/sub/new", "src/more/new")
    shutil.copytree("src", "dst", ignore=lambda *_: ["new", "more"])
    site.write("dst/sub/changed", "dst/old", text="old")
    os.chmod("dst/sub/mode", 0o600)
    for folder in ("dst", "dst/sub"):
        os.utime(folder, (0, 0))
    for folder in ("src", "dst"):
        shutil.copytree(folder, f"bare/{folder}")
    line = f"rsync -a --delete {flags} src/ dst"
    bare = subprocess.run(line.split(), cwd="bare", capture_output=True, check=True)
    site(line)
    said = lines(site.out)
    if "remove" in flags:  # a removal moves its folder's time, and if that is a new second, a later run copies it
        said = [each for n, each in enumerate(said) if not (each.startswith(b".d..t") and each in said[:n])]
    assert said == lines(bare.stdout)


def test_help_and_mistakes_are_rsyncs_too(site):
    site("rsync --help")
    assert b"Usage: rsync" in site.out
    site("rsync --no-such-flag a b", status=1)
    assert site.err.count(b"unknown option") == 1


def test_the_log_of_a_wrapped_run_tells_the_same_story(site):
    site.write("src/a", "src/new\nline", "src/shut", "dst/old")
    Path("src/shut").chmod(0)
    site("rsync -a --delete --ignore-errors --log-file=log --log-file-format", "%i %l %n", "src/", "dst", status=23)
    reader = RsyncReader(Origin("src/", "dst"), Ends(Locations()), format="%i %l %n")
    outcomes = [each for line in Path("log").read_text().splitlines() for each in reader.read(line)]

    def state(ad):
        return {
            (each.id, each.version): (each.marking, each.live and each.facts, len(ad.lifecycle(*each.ref[:2]).items))
            for each in ad.find()
        }

    with activedata.connect("other.db") as other:
        Recorder(other).record(outcomes)
        assert state(other) == state(site.ad)
    assert Recorder(site.ad).record(outcomes).commands == 0


def test_outcomes_come_while_it_runs_and_a_signal_reaches_rsync(site):
    site.write("src/a", "src/b", text="x" * 300_000)
    site.write("src/c", text="x" * 20_000_000)
    with site.cli.process("rsync", "-a", "--bwlimit=1m", "src/", "dst") as wrapper:
        eventually(lambda: ("copied", "src/a", "dst/a") in site.told())
        wrapper.send_signal(signal.SIGTERM)
        assert wrapper.wait() == 20
    assert ("copied", "src/c", "dst/c") not in site.told()

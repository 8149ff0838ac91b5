import contextlib
import signal

import pytest

import activedata
from tests.cli.terminal import Terminal
from tests.handlers.rerun.counting import write
from tests.support import eventually

CONFIG = """
[watch.work]
path = "work"
settle = "0.05s"

[pipelines.shout]
root = "work"
tasks.upper = { each = "chunks/*.txt", output = "upper/{name}", run = ["sh", "upper.sh", "{source}", "{target}"] }
tasks.join = { gather = "upper/*", output = "all.txt", run = ["cat", "{sources}"] }
"""
UPPER = 'grep -q boom "$1" && { echo no good >&2; exit 3; }; tr a-z A-Z < "$1" > "$2"'


@pytest.fixture
def shell(root, monkeypatch):
    monkeypatch.chdir(root.parent)
    write(root.parent, "activedata.toml", CONFIG)
    write(root.parent, "upper.sh", UPPER)
    return Terminal()


def test_commands_run_again_when_their_input_or_script_changes(shell, root):
    assert shell("rerun", "--dry-run").stdout.count("would run") == 3 and not (root.parent / "activedata.db").exists()
    assert shell("rerun", "-j", 2).stderr.endswith("shout: 3 ran.\n")
    assert (root / "all.txt").read_text() == "X YY Z"
    write(root, "chunks/a.txt", "boom")
    assert shell("rerun", "--dry-run", "--why").stdout.splitlines() == [
        'would run  upper  upper/a.txt  ("chunks/a.txt" changed)',
        'may run  join  all.txt  (if "upper/a.txt" comes out different)',
    ]
    failed, blocked = shell.rows("rerun", "shout", status=1)
    assert (failed["error"], blocked["outcome"]) == ("sh exited with status 3: no good", "blocked")
    write(root.parent, "upper.sh", 'cp "$1" "$2"')
    assert shell("rerun", "--why").stdout.count("(its code changed)") == 2
    assert "Fresh" in shell("show", "result", "work/all.txt").stdout


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"sh", "upper.sh", "{source}"', '"sh", "-c", "cat {source}"', "would run {source} as code"),
        ('["cat", "{sources}"]', '"cat {sources}"', "list of arguments"),
        ('"cat"', '"no-such-program"', "no program"),
        ("gather =", "gathre =", 'Did you mean "gather"'),
        ('output = "all.txt", ', "", "[pipelines.shout.tasks.join]: output must be"),
    ],
)
def test_a_mistake_in_the_file_is_named(shell, root, old, new, cause):
    write(root.parent, "activedata.toml", CONFIG.replace(old, new))
    assert cause in shell.error("rerun", status=2)


def test_a_python_file_is_run_with_the_same_flags(shell, root):
    script = "import activedata\nfrom tests.handlers.rerun.counting import wordcount\n"
    write(root.parent, "count.py", script + "pipe = wordcount(activedata.connect(), 'work')\n")
    assert [len(shell.rows("rerun", "count.py")) for _ in range(2)] == [3, 0]


def test_followers_share_the_work_as_files_arrive(shell, root):
    # No task ends until two have begun, so one follower alone would never finish.
    write(
        root.parent, "upper.sh", 'echo "$1" >> begun; until [ $(wc -l < begun) -ge 2 ]; do sleep 0.02; done; ' + UPPER
    )
    for name in "ab":
        (root / f"chunks/{name}.txt").unlink()
    with contextlib.ExitStack() as stack:
        followers = [stack.enter_context(shell.process("rerun", "--follow", "--no-watch")) for _ in range(2)]
        for each in followers:
            assert any("event=ready" in line for line in each.stderr)
        for name in "ab":
            write(root, f"chunks/{name}.txt", name)
        shell("watch", "--once")
        eventually(lambda: (root / "all.txt").read_text() == "AB")
        assert len((root.parent / "begun").read_text().splitlines()) == 2
        for each in followers:
            each.send_signal(signal.SIGTERM)
        assert [each.wait() for each in followers] == [0, 0]
    with shell.process("rerun", "--follow") as follower:
        (root / "chunks/a.txt").unlink()
        write(root, "chunks/c.txt", "c")
        eventually(lambda: (root / "all.txt").read_text() == "BC")
        follower.send_signal(signal.SIGINT)
        assert follower.wait() == 0
    with activedata.connect() as ad:
        assert ad.dead_letters() == []

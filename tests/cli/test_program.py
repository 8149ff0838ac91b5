"""What every command has in common."""

import contextlib
import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import click
import pytest

import activedata
from activedata.cli import COMMANDS, main
from activedata.cli.failures import Exit

NAMES = [name for section in COMMANDS.values() for name in section]
HOSTILE = "[bold]x[/oops] \x1b[2J\x9b\r\nforged\u202e {0} %s"


def test_help_lists_every_command(shell):
    assert all(f"\n  {name} " in shell("--help").stdout for name in NAMES)
    assert "Usage:" in shell.error(status=2)


def test_the_reference_names_every_command_flag_and_status():
    page = (Path(__file__).parents[2] / "docs/reference/cli.md").read_text()
    for name in NAMES:
        assert f"`{name}" in page
        if name not in ("watch", "demo"):  # these have pages of their own
            options = [each for each in main.get_command(None, name).params if isinstance(each, click.Option)]
            assert [flag for each in options for flag in each.opts + each.secondary_opts if flag not in page] == []
    assert all(f"| {status} |" in page for status in Exit)


def test_near_misses_are_suggested(shell):
    assert 'Did you mean "show"?' in shell.error("shwo", status=2)
    assert "--tag" in shell.error("ls", "--tga", "x", status=2)


def test_url_and_json_go_before_or_after_the_command(shell, service, ad, monkeypatch):
    ad.create("storage", "a")
    monkeypatch.setenv("ACTIVEDATA_URL", "elsewhere.db")
    assert json.loads(shell("--url", service.path, "--json", "ls").stdout)["id"] == "a"
    assert shell.one("--url", "wrong.db", "ls", "--url", service.path)["id"] == "a"
    assert "elsewhere.db" in shell.error("ls", status=5)
    assert "not a file's path" in shell.error("ls", "--url", "", status=5)


@pytest.mark.parametrize(
    "line",
    ["show a b", "ls", "tail", "models", "subs", "verify", "backup b.db", "prune", "create a b", "publish a.b c"],
)
def test_a_command_that_needs_a_store_makes_none(shell, tmp_path, line):
    assert "There is no store" in shell.error(*line.split(), status=5)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("line", "error", "status"),
    [("ls --nope --json", "Usage", 2), ("--json nope", "Usage", 2), ("show storage a --json", "UnknownItem", 4)],
)
def test_errors_are_json_on_request(cli, line, error, status):
    record = json.loads(cli.error(*line.split(), status=status))
    assert (record["error"], record["status"]) == (error, status) and record["message"]


def test_only_a_bug_gets_a_traceback(cli, monkeypatch):
    monkeypatch.setattr(activedata.Client, "find", lambda *_, **__: 1 / 0)
    assert "Traceback" in cli("ls", status=70).stderr


def test_other_peoples_text_stays_text(cli, ad, service):
    @ad.on(name=HOSTILE, retries=0, tags=[HOSTILE])
    def fail(event):
        raise ValueError(HOSTILE + "\udcff")

    other = service.connect(HOSTILE)
    other.create("storage", HOSTILE, tags=[HOSTILE], facts={HOSTILE: [HOSTILE]}, part_of=[("archive", HOSTILE)])
    other.create("alarm", HOSTILE, facts={"message": HOSTILE})
    ad.drain()

    commands = [["show", "storage", HOSTILE], ["ls"], ["tail"], ["subs"], ["subs", HOSTILE, "--why", 1]]
    commands += [["dead-letters"], ["dead-letters", "-t"], ["annotate", "storage", HOSTILE, "--tag", "x"]]
    outputs = [cli(*words).output for words in commands]
    outputs += [cli("alarms", status=1).output, cli.error("show", "archive", HOSTILE, status=4)]
    for output in outputs:
        assert "[bold]x[/oops] \\x1b[2J\\x9b\\r\\nforged\\u202e" in output
        assert output.replace("\n", "").isprintable() and "\nforged" not in output
    assert cli.one("ls", "storage")["facts"] == {HOSTILE: [HOSTILE]}


@pytest.mark.slow
def test_show_imports_nothing_that_it_does_not_need(cli, ad):
    ad.create("storage", "a")
    command = [sys.executable, "-X", "importtime", "-m", "activedata", *cli.before, "show", "storage", "a"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split()[-1] for line in report.splitlines()}
    assert "click" in imported and not imported & {"rich", "structlog", "watchfiles", "activedata.adapters.files"}


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_tail_follows_until_a_signal_ends_it_quietly(cli, ad, stop):
    ad.create("storage", "a")
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts by ignoring it
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(signal.signal, signal.SIGINT, inherited)
        child = cleanup.enter_context(cli.process("tail", "-f", "--json"))
        assert json.loads(child.stdout.readline())["seq"] == 1
        ad.publish("storage.write", "a")
        assert json.loads(child.stdout.readline())["transition"] == "storage.write"
        child.send_signal(stop)
        assert (child.stderr.read(), child.wait()) == ("", -stop)


@pytest.mark.slow
def test_a_closed_pipe_ends_a_listing_quietly(cli, ad):
    with ad.batch() as batch:
        for n in range(3_000):
            batch.create("archive", f"{n:0100}")
    with cli.process("ls") as child:
        assert child.stdout.readline().startswith("MODEL")
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == ("", -signal.SIGPIPE)


@pytest.mark.slow
def test_a_progress_bar_is_drawn_on_a_terminal_and_nowhere_else():
    script = (
        "from activedata.cli import output\noutput._QUIET_START = 0\n"
        "with output.progress('Copying [a]') as report:\n    report(1, 2)"
    )
    command, environment = [sys.executable, "-c", script], {**os.environ, "TERM": "xterm"}
    assert subprocess.run(command, capture_output=True, env=environment, check=True).stderr == b""
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as screen, open(terminal, "wb") as terminal:
        assert subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env=environment).stdout == b""
        drawn = b""
        while b"50%" not in drawn:
            drawn += screen.read(4096)
    assert b"Copying [a]" in drawn

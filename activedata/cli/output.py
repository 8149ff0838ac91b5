"""Writing to the terminal. Results go to stdout, and everything about them to stderr.

Ids, tags, facts and errors are other people's text. Each passes through `safe` or JSON on its way out, and none is
ever read as markup, so none can move the cursor or forge a line.
"""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

import click

from activedata.cli import invocation
from activedata.client.documents import to_json

_QUIET_START = 0.3

json_line = to_json


def safe(text: object) -> str:
    """The text on one line, with whatever is not printable written as an escape such as `\\n` or `\\x1b`."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def safe_lines(text: str) -> str:
    """As `safe`, for text whose line breaks are meant."""
    return "\n".join(map(safe, text.rstrip("\n").split("\n")))


def emit_json(value: object) -> None:
    click.echo(json_line(value))


def answer(sentence: str, record: object) -> None:
    """A command's one result, in whichever form was asked for."""
    click.echo(json_line(record) if invocation.current().json else safe(sentence))


def note(message: str, *, urgent: bool = False) -> None:
    """Tells the user something that is not part of the result."""
    if invocation.current().json:
        click.echo(json_line({"note": message}), err=True)
    else:
        click.secho(safe(message), err=True, fg="red" if urgent else None, bold=urgent or None)


@contextlib.contextmanager
def progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yields `report(done, total)`. If stderr is a terminal, a bar appears there once the work proves slow."""
    if invocation.current().json or not (sys.stderr and sys.stderr.isatty()):
        yield lambda done, total: None
        return
    began = time.monotonic()
    with contextlib.ExitStack() as cleanup:
        update: Callable[[int, int], None] | None = None

        def report(done: int, total: int) -> None:
            nonlocal update
            if update is None and time.monotonic() - began >= _QUIET_START:
                update = cleanup.enter_context(_bar(description))
            if update is not None:
                update(done, total)

        yield report


@contextlib.contextmanager
def _bar(description: str) -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(safe(description), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total or None)

"""Columns and paragraphs that never cut or fold a word, so an id can always be copied whole.

Cells and words are already `safe`, and may be styled. Tables are written as their rows arrive.
"""

from __future__ import annotations

import itertools
import shutil
import sys
from collections.abc import Iterable, Sequence

import click

_SAMPLE = 500
_WIDEST_COLUMN = 32
_WIDEST_PAGE = 120
_OWN_SIGNS = str.maketrans("", "", "→×…")


def dim(text: str) -> str:
    return click.style(text, dim=True)


def bold(text: str) -> str:
    return click.style(text, bold=True)


def alert(text: str) -> str:
    return click.style(text, fg="red", bold=True)


def width(text: str) -> int:
    """How many terminal cells the text takes."""
    plain = click.unstyle(text) if "\x1b" in text else text
    if plain.isascii() or plain.translate(_OWN_SIGNS).isascii():
        return len(plain)
    from rich.cells import cell_len

    return cell_len(plain)


def pad(text: str, cells: int) -> str:
    return text + " " * (cells - width(text))


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> bool:
    """Writes a table, unless there are no rows, and returns whether it did.

    The first rows set the widths, so memory is constant. A wider cell pushes the rest of its own row along.
    """
    rest = iter(rows)
    sample = list(itertools.islice(rest, _SAMPLE))
    if sample:
        widths = [min(max(map(width, column)), _WIDEST_COLUMN) for column in zip(headings, *sample, strict=True)]
        for row in itertools.chain([[bold(heading.upper()) for heading in headings]], sample, rest):
            click.echo("  ".join([*map(pad, row[:-1], widths), row[-1]]).rstrip(" "))
    return bool(sample)


def paragraph(lead: str, words: Iterable[str], *, indent: int | None = None, gap: str = " ") -> None:
    """Writes the words after the lead, going on to further lines at `indent`, by default under the first word."""
    room = min(shutil.get_terminal_size().columns, _WIDEST_PAGE) if sys.stdout and sys.stdout.isatty() else 80
    indent = width(lead) if indent is None else indent
    line, joint = lead, ""
    for word in words:
        if width(line) > indent and width(line + joint + word) > room:
            click.echo(line.rstrip(" "))
            line, joint = " " * indent, ""
        line, joint = line + joint + word, gap
    click.echo(line.rstrip(" "))


def listed(words: Iterable[str]) -> list[str]:
    """The words, with a comma after each but the last."""
    all_words = list(words)
    return [f"{word}," for word in all_words[:-1]] + all_words[-1:]

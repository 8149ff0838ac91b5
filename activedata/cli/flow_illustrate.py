"""`activedata flow illustrate`."""

from __future__ import annotations

import contextlib
import os

import click

from activedata import InvalidInput, flows
from activedata.cli.destination import write
from activedata.cli.flow import load, of_a_flow
from activedata.cli.options import wants_json
from activedata.cli.output import emit_json, note
from activedata.errors import quote


@click.command()
@of_a_flow
@click.argument("block", required=False)
@click.option("--html", type=click.Path(dir_okay=False, readable=False), metavar="FILE", help="Write it as a page.")
@click.option(
    "--sample",
    type=int,
    default=10_000,
    metavar="N",
    help="Records to read from each input. By default 10,000. Lower it for slow functions.",
)
def illustrate(file: str, params: tuple[str, ...], block: str | None, html: str | None, sample: int) -> None:
    """Show what each block would do, on a few records that cover its cases. With BLOCK, stop after that one.

    It writes none of the flow's outputs, and needs no store.
    """
    if html and os.path.isfile(html) and not _is_replaceable(html):
        raise InvalidInput(f"{quote(html)} exists, and is no page that illustrate wrote. Write to another file.")
    loaded = load(file, params)
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):  # functions are called many times
        illustration = flows.illustrate(loaded, block, sample=sample)
    if html:
        write([illustration.html()], html)
        note(f"Wrote {html}")
    if wants_json():
        emit_json(illustration.document())
    elif not html:
        click.echo(illustration)


def _is_replaceable(path: str) -> bool:
    """Any other page may be the user's own work, or an input of the flow."""
    from activedata.dataflow.illustrating.page import OPENING

    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(len(OPENING)) in (b"", OPENING.encode())
    return False


COMMANDS = [illustrate]

"""`activedata iql`."""

from __future__ import annotations

import json
import sys
from typing import Any, BinaryIO

import click

from activedata import InvalidQuery, limits
from activedata.cli.arguments import DURATION
from activedata.cli.failures import Exit
from activedata.cli.layout import table
from activedata.cli.options import json_option, open_client, url_option, wants_json
from activedata.cli.output import emit_json, json_line, note, safe, safe_lines
from activedata.errors import quote


def _parameters(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    parameters = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"{quote(pair)} is not NAME=TEXT or NAME:=JSON.")
        try:
            parameters[name.strip(":")] = json.loads(text) if name.endswith(":") else text
        except (ValueError, RecursionError):
            raise click.BadParameter(f"{quote(text)} is not JSON. For text, write = in place of :=.") from None
    return parameters


@click.command()
@click.argument("query", required=False)
@click.option("-f", "--file", type=click.File("rb"), help="Read the query from this file.")
@click.option(
    "-p",
    "--param",
    "params",
    multiple=True,
    metavar="NAME=TEXT",
    callback=_parameters,
    help="The value of :NAME. Write NAME:=JSON for a number or a list. Repeat for more.",
)
@click.option("--timeout", type=DURATION, default="30s", show_default=True, help="Stop the query after this long.")
@url_option
@json_option
def iql(query: str | None, file: BinaryIO | None, params: dict[str, Any], timeout: str) -> None:
    """Ask about provenance in IQL, a language like SQL.

    With no QUERY, or with -, it is read from standard input.

    \b
    select g.model, g.id
    from File f, AnyData g
    where f.id = :path and f influences(2) g
    """
    text = _text(query, file)
    try:
        rows = open_client().iql(text, params, timeout=timeout)
    except InvalidQuery as error:
        if wants_json():
            raise
        click.echo(f"Error: {safe_lines(str(error))}", err=True)  # the caret needs its own line
        raise click.exceptions.Exit(Exit.INVALID) from None
    if wants_json():
        for row in rows:
            emit_json(row)
    elif not table(list(map(safe, rows.columns)), (list(map(_cell, row.values())) for row in rows)):
        note("No rows match.")


def _text(query: str | None, file: BinaryIO | None) -> str:
    if query is not None and file is not None:
        raise click.UsageError("Give either QUERY or --file, not both.")
    if query is not None and query != "-":
        return query
    if query is None and file is None and (sys.stdin is None or sys.stdin.isatty()):
        raise click.UsageError("Give a query: as QUERY, with --file, or on standard input.")
    most = 4 * limits.QUERY_LENGTH
    if len(data := (file or sys.stdin.buffer).read(most + 1)) > most:
        raise click.UsageError(f"A query may have {limits.QUERY_LENGTH:,} characters, and this is longer.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise click.UsageError(f"The query is not UTF-8 text, from byte {error.start + 1}.") from None


def _cell(value: Any) -> str:
    return "-" if value is None else safe(value if isinstance(value, str) else json_line(value))

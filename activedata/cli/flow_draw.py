"""`activedata flow draw` and `activedata flow blocks`."""

from __future__ import annotations

import contextlib
import gzip
import os
import zlib
from collections.abc import Iterable
from typing import Any

import click

from activedata import InvalidInput, InvalidStore
from activedata.cli.destination import choose_format, output_option, spare_store, write
from activedata.cli.flow import load, of_a_flow
from activedata.cli.layout import bold, listed, paragraph
from activedata.cli.options import json_option, open_client, wants_json
from activedata.cli.output import answer, emit_json, safe
from activedata.errors import quote, suggest
from activedata.flows import inputs

_START = 8_192
_SUFFIXES = {".txt": "text", ".svg": "svg", ".dot": "dot", ".gv": "dot", ".mmd": "mermaid", ".mermaid": "mermaid"}


@click.command()
@of_a_flow
@output_option
@click.option(
    "--format",
    "form",
    type=click.Choice([*dict.fromkeys(_SUFFIXES.values())]),
    help="By default the suffix's, or text.",
)
def draw(file: str, params: tuple[str, ...], output: str | None, form: str | None) -> None:
    """Draw a flow's blocks and what feeds what: as text, SVG, DOT or Mermaid."""
    from activedata.flows import drawing

    form = choose_format(output, form, _SUFFIXES)
    text = getattr(drawing, form)(flow := load(file, params))
    if output is None and wants_json():
        emit_json({"format": form, "drawing": text})
        return
    if output is not None and os.path.exists(output):
        if os.path.samefile(file, output):
            raise InvalidInput(f"{quote(output)} is the flow itself. Write to another file.")
        if os.path.realpath(output) in inputs.files(flow):
            raise InvalidInput(f"The flow reads {quote(output)}. Write to another file.")
        with contextlib.suppress(InvalidStore):
            spare_store(open_client(), output)
        if os.path.isfile(output) and not _is_replaceable(output):
            raise InvalidInput(f"{quote(output)} exists, and is no drawing of a flow. Write to another file.")
    write([text], output)
    if output is not None:
        answer(f"Wrote {output}.", {"format": form, "output": click.format_filename(output)})


@click.command()
@click.argument("words", nargs=-1, metavar="[FILE] [BLOCK]...")
@json_option
def blocks(words: tuple[str, ...]) -> None:
    """List the blocks that a topology can use: the library's, and those of FILE's modules."""
    from activedata.flows.topologies.catalogue import LIBRARY
    from activedata.flows.topologies.reading import own_blocks

    files = [each for each in words if each.lower().endswith((".yml", ".yaml"))]
    found = {name: ("library", each) for name, each in LIBRARY.items()}
    for module, own in (each for file in files for each in own_blocks(file).items()):
        found = {name: each for name, each in found.items() if name not in own}
        found |= {name: (module, each) for name, each in own.items()}
    names = [each for each in words if each not in files]
    if (unknown := next((each for each in names if each not in found), None)) is not None:
        raise InvalidInput(f"There is no block {quote(unknown)}.{suggest(unknown, found)}")
    for index, name in enumerate(names or found):
        module, definition = found[name]
        try:
            record = {"block": name, "module": module, **definition.described()}
        except InvalidInput as error:
            raise InvalidInput(f"{name} of {module}: {error}") from None
        if wants_json():
            emit_json(record)
        else:
            click.echo("\n" * bool(index), nl=False)
            _show(record)


def _is_replaceable(path: str) -> bool:
    from activedata.flows.drawing import is_drawing

    with contextlib.suppress(OSError, EOFError, zlib.error), open(path, "rb") as file:
        start = (gzip.GzipFile(fileobj=file) if path.lower().endswith(".gz") else file).read(_START)
        return not start or is_drawing(start.decode(errors="replace"))
    return False


def _show(record: dict[str, Any]) -> None:
    origin = "" if record["module"] == "library" else f" ({record['module']})"
    paragraph(f"{bold(safe(record['block']))}{safe(origin)}  ", safe(record["summary"]).split(), indent=2)
    for part in ("args", "inputs", "outputs"):
        if record[part] is None:
            click.echo(f"  {part:<9}known once it has its arguments")
        elif record[part]:
            paragraph(f"  {part:<9}", listed(_declarations(record[part])))


def _declarations(parts: Iterable[dict[str, Any]]) -> Iterable[str]:
    for each in parts:
        default = "" if each.get("required", True) else f" = {each['default']}" if "default" in each else " (optional)"
        yield safe(f"{each['name']}: {each['type']}{default}")


COMMANDS = [draw, blocks]

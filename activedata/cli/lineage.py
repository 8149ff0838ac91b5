"""`activedata lineage`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import click

from activedata import Item, Step
from activedata.cli.options import json_option, open_client, url_option, wants_json
from activedata.cli.output import emit_json, note, safe
from activedata.cli.phrases import count
from activedata.cli.show import subject
from activedata.client.documents import Document, ref_document, ref_documents
from activedata.client.tracing import Direction
from activedata.handlers.provenance import BAD, TAINTED
from activedata.handlers.provenance.outline import Row, outline, title


@click.command()
@click.argument("model", metavar="[MODEL]")
@click.argument("id", required=False, metavar="ID")
@click.option("--up", is_flag=True, help="What it came from. This is the default.")
@click.option("--down", is_flag=True, help="What came of it.")
@click.option("--depth", type=click.IntRange(1), metavar="N", help="Go no further than this many runs or copies.")
@click.option("--version", type=click.IntRange(1), metavar="N", help="An earlier version, in place of the newest.")
@click.option("--certain", is_flag=True, help="Leave out what only may depend, through a whole or a part.")
@click.option("--all", "whole", is_flag=True, help="List every item, and fold none into its data set.")
@url_option
@json_option
def lineage(
    model: str, id: str | None, up: bool, down: bool, depth: int | None, version: int | None, certain: bool, whole: bool
) -> None:
    """Show where an item came from, or what it touched, in every system.

    For a file, ID may be its path on this machine. MODEL may be left out if only one has that id.
    """
    if up and down:
        raise click.UsageError("Give --up or --down, not both.")
    ad = open_client()
    model, id = subject(ad, model, id)
    direction: Direction = "down" if down else "up"
    steps = ad.lineage(model, id, direction, version=version, depth=depth, certain=certain)
    [item] = ad.items([(model, id, version) if version else (model, id)])
    if wants_json():
        for step in steps:
            emit_json(step_document(step))
    else:
        click.echo(f"{model}  {click.style(safe(id), bold=True)}{_state(item)}")
        _print(outline(steps, fold=not whole), down)
    if item and item.version > 1 and version is None and down:
        note(f"This is version {item.version}. What came of an earlier one is shown by --version.")


def step_document(step: Step) -> Document:
    """`via` is the nearest step that is listed itself, or the start, and `through` holds what lies between."""
    via, through = step.via, []
    while via is not None and via.via is not None and (via.depth == 0 or via.relation == "container"):
        through.append(via.ref)
        via = via.via
    item = step.item
    return {
        **ref_document(step.ref),
        "depth": step.depth,
        "relation": step.relation,
        "via": via and ref_document(via.ref),
        "through": ref_documents(reversed(through)),
        "certain": step.certain,
        "process": step.process,
        "published": item is not None,
        "live": step.live,
        "marking": item.marking if item else {},
        "tags": item.tags if item else [],
        "facts": item.facts if item else {},
        "part_of": ref_documents(step.part_of),
    }


def _print(rows: Iterable[Row], down: bool) -> None:
    shown = folded = 0
    for row in rows:
        shown, folded = shown + 1, folded + (len(row.steps) > 1)
        guides = "".join("│  " if more else "   " for more in row.guides[:-1]) + ("├─ " if row.guides[-1] else "└─ ")
        click.echo(click.style(f"{guides}{'maybe ' * row.maybe}{row.phrase} ", dim=True) + "".join(_words(row)))
    if not shown:
        note("Nothing is known to have come of it." if down else "Nothing is known of where it came from.")
    if folded:
        note("--all lists the items of each fold.")


def _words(row: Row) -> Iterator[str]:
    step, home = row.steps[0], row.home
    if len(row.steps) == 1:
        name = title(step)
        yield f"{step.ref[0]}  {safe(name) + '  ' if name else ''}{safe(step.ref[1])}{_state(step.item, step.ref[2])}"
        return
    yield click.style(count(len(row.steps), f"{step.ref[0]} item"), bold=True)
    if home is not None:
        yield safe(f" in {home[0]} {home[1]}" if isinstance(home, tuple) else f" under {home}")
    for tag, marked in row.marks.items():
        yield click.style(f"  {marked:,} {tag}", fg="red")


def _state(item: Item | None, version: int = 1) -> str:
    if item is None:
        return f"  {f'v{version}  ' * (version > 1)}(not published)"
    places = "superseded" if item.superseded else ", ".join(dict.fromkeys(item.places))
    words = [f"v{item.version}"] * (item.version > 1 or item.superseded) + [f"({places})"] * (places != "Created")
    return "".join(f"  {word}" for word in words) + "".join(
        click.style(f"  {tag}", fg="red") for tag in (BAD, TAINTED) if tag in item.tags
    )

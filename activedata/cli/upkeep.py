"""`activedata prune`, `backup` and `verify`. Publishers and handlers go on while any of them runs."""

from __future__ import annotations

import os

import attrs
import click

from activedata.cli.arguments import DURATION
from activedata.cli.failures import Exit
from activedata.cli.layout import alert
from activedata.cli.listing import mention_alarms
from activedata.cli.options import json_option, open_client, url_option, wants_json
from activedata.cli.output import answer, emit_json, note, progress, safe
from activedata.cli.phrases import count
from activedata.errors import quote


@click.command()
@click.option("--older-than", type=DURATION, help="How long ago they ended. By default, the store's retention.")
@url_option
@json_option
def prune(older_than: str | None) -> None:
    """Drop the history of life cycles that ended long ago.

    It keeps live life cycles, events that a subscription has yet to handle, dead letters, and edges with their ends.
    """
    ad = open_client()
    with progress("Pruning") as report:
        pruned = ad.prune(older_than, progress=report)
    answer(
        f"Dropped {count(pruned.events, 'event')} and {count(pruned.versions, 'item version')}.", attrs.asdict(pruned)
    )
    for name in pruned.lagging:
        note(f"The subscription {quote(name)} is behind, so the events that it has yet to handle were kept.")


@click.command()
@click.argument("path", type=click.Path(readable=False))
@url_option
@json_option
def backup(path: str) -> None:
    """Write a consistent copy of the store to a new file.

    The copy is itself a store. To check it: activedata verify --url PATH
    """
    ad, path = open_client(), os.path.abspath(path)
    with progress("Copying") as report:
        ad.backup(path, progress=report)
    size = os.path.getsize(path)
    answer(f"Wrote {path} ({count(size, 'byte')}).", {"path": path, "bytes": size})


@click.command()
@url_option
@json_option
def verify() -> None:
    """Replay the log, and compare the result with the stored state.

    It exits with status 1 if they differ.
    """
    ad = open_client()
    with progress("Verifying") as report:
        result = ad.verify(progress=report)
    checked = f"{count(result.events, 'event')} and {count(result.versions, 'item version')}"
    if wants_json():
        emit_json({"ok": not result.problems, **attrs.asdict(result)})
    elif result.problems:
        click.echo(alert(f"Found {count(len(result.problems), 'problem')} in {checked}:"))
        for problem in result.problems:
            click.echo(f"  - {safe(problem)}")
    else:
        click.echo(f"Checked {checked}: the state matches the log.")
    if result.problems:
        raise click.exceptions.Exit(Exit.PROBLEMS)
    mention_alarms(ad)

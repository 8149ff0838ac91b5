"""`activedata copy`."""

from __future__ import annotations

import attrs
import click

from activedata.cli.options import json_option
from activedata.cli.output import answer, note, progress
from activedata.cli.phrases import count
from activedata.client.copying import copy_store


@click.command()
@click.argument("source")
@click.argument("target")
@json_option
def copy(source: str, target: str) -> None:
    """Copy a whole store, from SQLite to PostgreSQL or back.

    SOURCE and TARGET are each a file's path or a postgresql:// URL. The target must be a new file, or a database
    with no store or an empty one. Stop everything that writes to the source first.

    The copy keeps every seq, key and subscription's position. It is verified, and is all or nothing.
    """
    with progress("Copying") as report:
        copied = copy_store(source, target, progress=report)
    what = f"{count(copied.events, 'event')} and {count(copied.versions, 'item version')}"
    answer(f"Copied and verified {what} from {copied.source} to {copied.target}.", attrs.asdict(copied))
    note("The source is unchanged. Point every client at the target before you start any of them.")

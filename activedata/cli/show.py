"""`activedata show`."""

from __future__ import annotations

import click

from activedata import Client
from activedata.cli.listing import mention_alarms
from activedata.cli.options import json_option, open_client, url_option, wants_json
from activedata.cli.output import emit_json
from activedata.cli.story import Story


@click.command()
@click.argument("model")
@click.argument("id")
@click.option("--version", type=click.IntRange(1), metavar="N", help="An earlier version, in place of the newest.")
@click.option("--all", "whole", is_flag=True, help="Leave nothing out of a long story.")
@url_option
@json_option
def show(model: str, id: str, version: int | None, whole: bool) -> None:
    """Show where an item is, in every system, and how it got there.

    For a file, ID may be its path on this machine.
    """
    ad = open_client()
    story = Story(ad, model, _identify(ad, model, id), version, whole=whole)
    if wants_json():
        emit_json(story.record())
    else:
        story.print()
    mention_alarms(ad)


def print_story(ad: Client, model: str, id: str) -> None:
    """What `show` prints."""
    Story(ad, model, id).print()


def _identify(ad: Client, model: str, id: str) -> str:
    return id

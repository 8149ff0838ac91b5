"""`activedata show`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from activedata import Client, InvalidInput, InvalidModel, UnknownItem
from activedata.cli.listing import mention_alarms
from activedata.cli.options import json_option, load_config, open_client, url_option, wants_json
from activedata.cli.output import emit_json
from activedata.cli.story import Story
from activedata.errors import quote

if TYPE_CHECKING:
    from activedata.adapters.files import Address


@click.command()
@click.argument("model", metavar="[MODEL]")
@click.argument("id", required=False, metavar="ID")
@click.option("--version", type=click.IntRange(1), metavar="N", help="An earlier version, in place of the newest.")
@click.option("--all", "whole", is_flag=True, help="Leave nothing out of a long story.")
@url_option
@json_option
def show(model: str, id: str | None, version: int | None, whole: bool) -> None:
    """Show where an item is, in every system, and how it got there.

    For a file, ID may be its path on this machine. MODEL may be left out if only one has that id.
    """
    ad = open_client()
    story = Story(ad, *subject(ad, model, id), version, whole=whole)
    if wants_json():
        emit_json(story.record())
    else:
        story.print()
    mention_alarms(ad)


def print_story(ad: Client, model: str, id: str) -> None:
    """What `show` prints."""
    Story(ad, model, id).print()


def subject(ad: Client, model: str, id: str | None) -> tuple[str, str]:
    """The item that `[MODEL] ID` names."""
    if id is None:
        model, id = _owner(ad, model), model
    return model, identify(ad, model, id)


def _owner(ad: Client, id: str) -> str:
    models = ad.models()
    owners = [model for model in models if _exists(ad, model, id)]
    if not owners and (address := _address(id)):
        if _exists(ad, address.model, address.id):
            return address.model
        owners = [model for model in models if _exists(ad, model, address.id)]
    if not owners and id in models:
        raise click.UsageError(f"Give an id too, as in: activedata {click.get_current_context().info_name} {id} ID")
    if not owners:
        raise UnknownItem(f"There is no item or known file {quote(id)}.")
    if len(owners) > 1:
        raise click.UsageError(f"{' and '.join(owners)} each have an item {quote(id)}. Put the model before it.")
    return owners[0]


def identify(ad: Client, model: str, id: str) -> str:
    """The id as typed, if there is such an item. Failing that, the id of the file that it names."""
    if _exists(ad, model, id):
        return id
    if (address := _address(id)) is None:
        return id
    if address.model != model and not _exists(ad, model, address.id) and _exists(ad, address.model, address.id):
        raise UnknownItem(f"There is no {model} item {quote(id)}. That file is an item of the model {address.model}.")
    return address.id if address.model == model or _exists(ad, model, address.id) else id


def path_hint(ad: Client, model: str, id: str) -> str:
    """A sentence to append to an error, if there is no such item and the id is the path of a file that is one."""
    if _exists(ad, model, id):
        return ""
    try:
        address = _address(id)
    except (InvalidInput, InvalidModel):  # a broken configuration must not hide the error itself
        return ""
    if address is None:
        return ""
    owner = next((each for each in (model, address.model) if _exists(ad, each, address.id)), None)
    return "" if owner is None else f' The file {quote(id)} is the {owner} item "{address.id}".'


def _address(id: str) -> Address | None:
    from activedata.adapters.files import Locations

    locations = Locations.from_config(load_config())
    try:
        return locations.resolve(Path(id) if os.path.lexists(id) else id)  # a local name may hold a colon
    except InvalidInput:
        return None


def _exists(ad: Client, model: str, id: str) -> bool:
    try:
        ad.item(model, id)
    except (UnknownItem, InvalidInput, InvalidModel):  # if it is a mistake, asking for the story will say so
        return False
    return True

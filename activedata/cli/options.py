"""The options that every command takes, before or after its name, and the store that they lead to."""

from __future__ import annotations

import getpass
import os

import click

import activedata
from activedata import Client, Config
from activedata.cli import invocation
from activedata.cli.output import note

_REPORTERS = ("watch", "rsync", "rclone", "ingest", "globus", "audit", "release", "run", "exec", "rerun")


def _keep_url(context: click.Context, option: click.Parameter, url: str | None) -> None:
    if url is not None:
        invocation.current().url = url


def _keep_json(context: click.Context, option: click.Parameter, given: bool) -> None:
    invocation.current().json |= given


url_option = click.option(
    "--url",
    metavar="URL",
    expose_value=False,
    callback=_keep_url,
    help="The store, or its configuration file. By default $ACTIVEDATA_URL, or the nearest activedata.toml or "
    "activedata.db.",
)
json_option = click.option(
    "--json",
    is_flag=True,
    expose_value=False,
    callback=_keep_json,
    help="Write JSON: one object, or one a line for a list.",
)


def wants_json() -> bool:
    return invocation.current().json


def named_url() -> str | None:
    """The store that the user chose, by `--url` or `ACTIVEDATA_URL`."""
    url = invocation.current().url
    return (os.environ.get("ACTIVEDATA_URL") or None) if url is None else url


def load_config() -> Config:
    """The configuration file that the URL names, or that lies beside its store, or else the nearest, if any."""
    return Config.for_store(named_url())


def open_client(create: bool = False, *, default: str | None = None) -> Client:
    """A client that is closed when the command ends. `default` is the store to use unless the user named one."""
    context, url = click.get_current_context(), named_url()
    client = activedata.connect(default if url is None else url, name=_publisher(context), create=create)
    context.with_resource(client)
    if client.created:
        note(f"Created the store {client.url}")
    return client


def _publisher(context: click.Context) -> str:
    """Who to ask about an event: "cli:ada" if she typed it, "watch:ada" if her watcher saw it."""
    try:
        user = getpass.getuser().encode(errors="replace").decode()[:100]
    except (KeyError, OSError):  # a container may run as a user who has no name
        user = str(os.getuid())
    return f"{context.info_name if context.info_name in _REPORTERS else 'cli'}:{user}"

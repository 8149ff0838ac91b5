"""`activedata rsync` and `activedata rclone`."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import NoReturn

import click

from activedata import ActiveDataError, Client, Config, InvalidInput
from activedata.adapters.files import Locations
from activedata.adapters.transfer.wrappers.process import Tool
from activedata.adapters.transfer.wrappers.session import Session
from activedata.cli import failures
from activedata.cli.options import load_config, named_url, open_client, wants_json
from activedata.cli.output import note
from activedata.cli.tools import attended, end, find
from activedata.client import config as configuration


class _Wrapper(click.Command):
    """Every word after the name is the tool's, even `--` and `--help`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.params["words"] = args
        return []


@click.command(cls=_Wrapper, add_help_option=False)
@click.argument("words", nargs=-1, metavar="ARGS...")
def rsync(words: list[str]) -> None:
    """Run rsync, record what becomes of each file, and keep it from destroying a protected one."""
    from activedata.adapters.transfer.wrappers.rsync import Rsync
    from activedata.adapters.transfer.wrappers.rsync_command import RsyncCommand

    tool = find("rsync")
    if (command := RsyncCommand.parse(words)) is None:
        end(attended(tool, lambda: tool.run(words)))
    _wrap(tool, words, lambda session: Rsync(session, command).run())


@click.command(cls=_Wrapper, add_help_option=False)
@click.argument("words", nargs=-1, metavar="ARGS...")
def rclone(words: list[str]) -> None:
    """Run rclone, record what becomes of each file, and keep it from destroying a protected one."""
    from activedata.adapters.transfer.wrappers.rclone import Rclone
    from activedata.adapters.transfer.wrappers.rclone_command import RcloneCommand

    tool = find("rclone")
    if (command := RcloneCommand.parse(words)) is None:
        end(attended(tool, lambda: tool.run(words)))
    _wrap(tool, words, lambda session: Rclone(session, command).run())


def _wrap(tool: Tool, words: list[str], work: Callable[[Session], int]) -> NoReturn:
    session = _open(tool, words)

    def attempt() -> int:
        try:
            return work(session)
        except ActiveDataError as error:
            return failures.report(error, wants_json(), words)
        finally:
            session.close()

    end(attended(tool, attempt), abruptly=session.courier.is_stuck)


def _open(tool: Tool, words: list[str]) -> Session:
    """Never fails for the store's sake, or the configuration's."""
    context, url = click.get_current_context(), named_url()
    config: Config | None
    try:
        config = load_config()
        locations, fault = Locations.from_config(config), None
        store = config.url if url and configuration.names_config(url) else url or configuration.default_url()
    except ActiveDataError as error:
        config, locations, fault = None, Locations(), error
        store = url or os.environ.get("ACTIVEDATA_CONFIG") or _nearest_configuration()

    def connect() -> Client:
        if fault:
            raise InvalidInput(str(fault))
        # A store that is made by mistake protects nothing, so only one that somebody has described is made.
        described = config is not None and config.path is not None and config.url == store
        with context.scope(cleanup=False):
            return open_client(create=described)

    return Session(tool, words, lambda text: note(f"activedata: {text}"), store, connect, locations, config)


def _nearest_configuration() -> str:
    folder = os.path.abspath(".")
    while not os.path.lexists(path := os.path.join(folder, configuration.CONFIG)) and folder != "/":
        folder = os.path.dirname(folder)
    return path

"""`activedata ui`: the dashboard and the HTTP API, until SIGTERM or Ctrl-C."""

from __future__ import annotations

import contextlib
import importlib.util
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import attrs
import click

from activedata import Client, Config, InvalidInput, InvalidStore
from activedata.cli.journal import journal, stopped_by_signals
from activedata.cli.options import json_option, load_config, open_client, url_option, wants_json
from activedata.cli.output import emit_json, note, safe
from activedata.errors import how_to_install
from activedata.server.settings import Frontage, Settings

Command = TypeVar("Command", bound=Callable[..., Any])

_PORT = 8765
_LOOK_EVERY = 0.05
_OPTIONS = [
    click.option(
        "--public-url", "public_urls", metavar="URL", multiple=True, help="How users reach it, as by a proxy."
    ),
    click.option(
        "--token-file", metavar="FILE", help="Holds the token. By default $ACTIVEDATA_TOKEN, or a random one."
    ),
    click.option("--certfile", metavar="FILE", help="A certificate in PEM, with which it speaks TLS."),
    click.option("--keyfile", metavar="FILE", help="The certificate's key, unless that file holds it."),
]


class Site(NamedTuple):
    url: str
    address: str
    """Where it listens, which is `url` unless there is a public one."""
    link: str | None
    """Signs a browser in. There is none through a proxy, whose log would keep it."""
    token_source: str
    risks: list[str]


def frontage_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def with_options(frontage: Frontage, options: Mapping[str, Any]) -> Frontage:
    return attrs.evolve(frontage, **{name: value for name, value in options.items() if value})


@click.command()
@click.option("--host", default=Frontage().host, metavar="ADDRESS", help="Where to listen. By default 127.0.0.1.")
@click.option("--port", type=click.IntRange(0, 65_535), default=_PORT, metavar="N", help="By default 8765. 0 is any.")
@frontage_options
@url_option
@json_option
def ui(host: str, port: int, **options: Any) -> None:
    """Serve the dashboard and the HTTP API, and print a link that signs you in.

    --url is a store, a broker or another HTTP service. Whoever has the token may do whatever that URL allows.
    """
    require_web()
    config, stopping = load_config(), list[bool]()
    settings = attrs.evolve(Settings.from_config(config), frontage=with_options(Frontage(host, port), options))
    ad = _open_store()
    with (
        journal(),
        stopped_by_signals(lambda: stopping.append(True), lambda: None),
        open_site(ad, config, settings) as site,
    ):
        for risk in site.risks:
            note(risk, urgent=True)
        if wants_json():
            emit_json({"url": site.address, "link": site.link, "token_in": site.token_source, "store": ad.url})
        else:
            note(f"Serving {ad.url} at {site.address}. The token is in {site.token_source}. Ctrl-C stops.")
            click.echo(safe(site.link or site.url))
        while not stopping:
            time.sleep(_LOOK_EVERY)


def _open_store() -> Client:
    """This is often a user's first command, in a folder with no activedata.toml to register."""
    try:
        return open_client()
    except InvalidStore as error:
        where = str(error).removeprefix("There is no store at ")
        if where == str(error) or where.endswith("does not exist."):
            raise
        raise InvalidStore(
            f"There is no store yet at {where} Name one with --url, or start one with `activedata register file` "
            "or `activedata watch FOLDER`."
        ) from None


def require_web() -> None:
    if not all(map(importlib.util.find_spec, ("fastapi", "jinja2", "uvicorn"))):
        raise InvalidInput(f"The dashboard and the HTTP API need FastAPI. {how_to_install('web')}")


@contextlib.contextmanager
def open_site(ad: Client, config: Config, settings: Settings) -> Iterator[Site]:
    from activedata.web.app import create_app
    from activedata.web.listener import Listener
    from activedata.web.signin import link
    from activedata.web.tokens import Token

    frontage = settings.frontage
    token = Token.find(ad.url, frontage.token_file)
    names = frontage.host, socket.gethostname()
    app = create_app(
        ad, config, token=token, public=frontage.public_urls, names=names, worker_timeout=settings.worker_timeout
    )
    with Listener(app, frontage.host, frontage.port or 0, frontage.certfile, frontage.keyfile) as listener:
        risks = risks_of(listener.is_local, listener.is_secure)
        if public := app.state.origins.public:
            yield Site(public[0], listener.url, None, token.source, risks)
        else:
            yield Site(listener.url, listener.url, link(listener.url, token), token.source, risks)


def risks_of(is_local: bool, is_secure: bool) -> list[str]:
    reach = "Other machines can reach this service. Whoever has its token can read and change everything in the store."
    clear = "It has no TLS, so the token and the data cross the network in clear. Use --certfile, or a proxy with TLS."
    return [] if is_local else [reach] if is_secure else [reach, clear]

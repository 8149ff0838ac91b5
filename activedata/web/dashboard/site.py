"""How a function and a template become a page, with its place in the menu, its errors and its live updates.

A person who opens a page always gets it fresh. An open page then asks for its own address again and again, with
the header `X-Refresh`, and those requests share their answers.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from importlib import resources
from pathlib import PurePath
from typing import Annotated, NamedTuple, TypeVar

import attrs
import jinja2
from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from markupsafe import Markup, escape
from starlette.datastructures import QueryParams

from activedata import (
    ActiveDataError,
    Client,
    Forbidden,
    InvalidModel,
    OutcomeUnknown,
    Refused,
    UnknownItem,
    UnknownSubscription,
)
from activedata.net import drawing
from activedata.web.dashboard import faults, links, phrases, pulse
from activedata.web.dashboard.backlogs import Backlogs
from activedata.web.dashboard.pulse import Pulse
from activedata.web.dashboard.sharing import Shared
from activedata.web.dashboard.visit import Context, Visit

View = TypeVar("View", bound=Callable[[Visit], Context | str])
Action = TypeVar("Action", bound=Callable[[Visit], str])

_SHARED_PAGES = 32
_TRAIL = "2s"
"""How far a page may be behind a flood of events. An action is never behind."""
_MEDIA = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_UNCACHED = {"Cache-Control": "no-store"}
_FAILURES: list[tuple[tuple[type[ActiveDataError], ...], int, str]] = [
    ((UnknownItem, UnknownSubscription, InvalidModel), 404, "Not found"),
    ((Forbidden,), 403, "Not allowed"),
    ((Refused,), 400, "The request was refused"),
    ((OutcomeUnknown,), 503, "It may or may not have been done"),
    ((ActiveDataError,), 503, "The store is not answering"),
]


class Menu(NamedTuple):
    """A page's entry in the menu. Entries go by `order`, and `badge` counts what is `wrong` there."""

    label: str
    group: str
    order: int
    badge: Callable[[Pulse], int] | None = None
    wrong: str = ""


class Answer(NamedTuple):
    status: int
    text: str
    """The HTML, or where a redirection leads."""


class Office:
    """What all the tabs that are open on one application share."""

    def __init__(self, ad: Client) -> None:
        self.ad = ad
        self.pages: Shared[Answer] = Shared(_SHARED_PAGES)
        self._pulse: Shared[Pulse] = Shared(1)
        self._backlogs = Backlogs(ad)

    def visit(self, request: Request, path: str, fresh: bool) -> Visit:
        reading = self._pulse.get("", lambda: pulse.take(self.ad), fresh=fresh)
        return Visit(self.ad, request.app.state.config, reading, path, request.query_params, self._backlogs)


router = APIRouter(include_in_schema=False)
_menu: dict[str, Menu] = {}
_opening = threading.Lock()


def page(path: str, template: str, menu: Menu | None = None) -> Callable[[View], View]:
    """Serves a page at `path`, which has no slash. The function gives the template's variables, or a URL to go to."""

    def register(view: View) -> View:
        def answer(request: Request, office: Office, fresh: bool) -> Answer:
            visit = None
            try:
                with office.ad.trailing(_TRAIL):
                    found = view(visit := office.visit(request, path, fresh))
            except ActiveDataError as error:
                return _failure(error, request, path, visit)
            return Answer(303, found) if isinstance(found, str) else Answer(200, _render(template, path, visit, found))

        @router.get(f"/{path}")
        def serve(request: Request) -> Response:
            office, fresh = _office(request), "x-refresh" not in request.headers
            key = f"{path}?{request.query_params}"
            try:
                return _respond(office.pages.get(key, lambda: answer(request, office, fresh), fresh=fresh))
            except ActiveDataError as error:
                return _respond(_failure(error, request, path))

        if menu is not None:
            _menu[path] = menu
        return view

    return register


def action(path: str) -> Callable[[Action], Action]:
    """Serves a POST, whose arguments are in the query or its form. The function acts, and gives the URL to go to."""

    def register(act: Action) -> Action:
        @router.post(f"/{path}")
        def serve(request: Request, form: Annotated[QueryParams, Depends(_form)]) -> Response:
            office, query = _office(request), QueryParams(form.multi_items() + request.query_params.multi_items())
            try:
                return _respond(Answer(303, act(attrs.evolve(office.visit(request, path, True), query=query))))
            except ActiveDataError as error:
                return _respond(_failure(error, request, path))
            finally:
                office.pages.clear()

        return act

    return register


async def _form(request: Request) -> QueryParams:
    return QueryParams(await request.body())


def missing(request: Request) -> Response:
    """For an address that no route has. It may be at any depth, and the links of a page are relative."""
    root = "../" * (request.scope["raw_path"].count(b"/") - 1)
    message = f"There is no page at {phrases.shorten(request.scope['path'], 200)}."
    context = {"heading": "Not found", "message": message, "status": 404, "source": "", "root": root}
    return _respond(Answer(404, _render("failure.html", "missing", None, context)))


@router.get("/static/{name}")
def static(name: str) -> Response:
    if (content := _files().get(name)) is None:
        return Response(status_code=404)
    return Response(content, media_type=_MEDIA[PurePath(name).suffix], headers={"Cache-Control": "max-age=300"})


@functools.cache
def _files() -> dict[str, bytes]:
    folder = resources.files(__package__) / "static"
    files = {each.name: each.read_bytes() for each in folder.iterdir() if PurePath(each.name).suffix in _MEDIA}
    return files | {"net.css": drawing.STYLE.encode()}


def _office(request: Request) -> Office:
    state = request.app.state
    with _opening:
        if getattr(state, "dashboard", None) is None or state.dashboard.ad is not state.ad:
            state.dashboard = Office(state.ad)
        office: Office = state.dashboard
    return office


def _respond(answer: Answer) -> Response:
    if answer.status == 303:
        return RedirectResponse(answer.text, 303, _UNCACHED)
    return HTMLResponse(answer.text, answer.status, _UNCACHED)


def _failure(error: ActiveDataError, request: Request, path: str, visit: Visit | None = None) -> Answer:
    status, heading = next((status, heading) for kinds, status, heading in _FAILURES if isinstance(error, kinds))
    source = f"{path or './'}?{request.query_params}" if request.method == "GET" else ""
    context = {"heading": heading, "message": str(error), "status": status, "source": source}
    return Answer(status, _render("failure.html", path, visit, context))


def _render(template: str, path: str, visit: Visit | None, context: Context) -> str:
    menu = sorted(_menu.items(), key=lambda entry: entry[1].order)
    frame = {"path": path, "root": "", "menu": menu, "visit": visit, "pulse": visit and visit.pulse}
    return _templates.get_template(template).render(frame | context)


def _shown(value: object) -> object:
    """Every value passes through this on its way into a page, before it is escaped."""
    return phrases.visible(value) if type(value) is str else value


def _lines(text: str) -> Markup:
    """For text whose line breaks are meant."""
    return escape("\n".join(map(phrases.visible, text.rstrip("\n").expandtabs().splitlines())))


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    finalize=_shown,
    undefined=jinja2.StrictUndefined,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(phrases.FILTERS, fault=faults.tone_of, lines=_lines, verbatim=escape)
_templates.globals.update(
    url=links.url, item_url=links.item_url, lineage_url=links.lineage_url, place_url=links.place_url
)
for _name in ("parts.html", "base.html", "overview.html"):  # to compile these would be most of the first page's time
    _templates.get_template(_name)

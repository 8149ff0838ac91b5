"""Subscriptions, and their dead letters."""

from __future__ import annotations

import re
from typing import Annotated

from fastapi import Query, Request, Response

from activedata import DeadLetter, InvalidInput
from activedata.client.documents import dead_letter_document, subscription_document
from activedata.client.values import as_event
from activedata.net.notation import check_table
from activedata.net.text import check_text
from activedata.net.times import moment
from activedata.server import documents
from activedata.service.backlog import PAGE
from activedata.service.service import Service
from activedata.web.api import schemas
from activedata.web.api.failures import answer
from activedata.web.api.routing import Body, Connected, Parameters, failures, section, takes

router = section("Subscriptions")


class Letters(Parameters):
    subscription: str | None = None
    """By default all."""
    after: str = "0:"
    """The `next` of the page before."""


@router.get("/subscriptions", response_model=schemas.Subscriptions)
def list_subscriptions(ad: Connected) -> Response:
    return answer({"subscriptions": list(map(subscription_document, ad.subscriptions()))})


@router.get("/dead-letters", response_model=schemas.DeadLetters, responses=failures(404))
def list_dead_letters(request: Request, wanted: Annotated[Letters, Query()]) -> Response:
    """A page of up to 200 events whose handler gave up, by subscription and seq."""
    if not (after := re.fullmatch(r"([0-9]{1,18}):([^\0]*)", wanted.after)):
        raise InvalidInput("after must be the next of an earlier page.")
    service: Service = request.app.state.counter.transport.service
    name = None if wanted.subscription is None else check_text(wanted.subscription, "subscription")
    page = service.dead_letters(name, (after[2], int(after[1])), PAGE)
    letters = [
        DeadLetter(it.subscription, as_event(it.entry, ""), it.attempts, moment(it.died), it.error, it.trace)
        for it in page
    ]
    more = page and service.dead_letters(name, (page[-1].subscription, page[-1].entry.seq), 1)
    following = f"{page[-1].entry.seq}:{page[-1].subscription}" if more else None
    return answer({"dead_letters": list(map(dead_letter_document, letters)), "next": following})


@router.post(
    "/redrive",
    response_model=schemas.Redriven,
    responses=failures(404, 413, 504),
    openapi_extra=takes(schemas.named(schemas.Redrive)),
)
def redrive(ad: Connected, body: Body, _: Annotated[Parameters, Query()]) -> Response:
    """Gives dead letters a fresh set of tries, when their handler next runs."""
    wanted = check_table(documents.decode(body, "The body"), tuple(schemas.Redrive.model_fields), "The body")
    if "subscription" not in wanted:
        raise InvalidInput('The body needs "subscription".')
    return answer({"redriven": ad.redrive(check_text(wanted["subscription"], "subscription"), seqs=wanted.get("seqs"))})

"""OpenLineage events, as its HTTP transports post them. No URL that an event names is ever fetched."""

from __future__ import annotations

import gzip
import io
import threading
import zlib
from typing import Annotated

from fastapi import Depends, Request, Response

from activedata import InvalidInput, limits
from activedata.adapters.openlineage import Recorder
from activedata.logs import logger
from activedata.server import documents
from activedata.web.api import schemas
from activedata.web.api.failures import answer
from activedata.web.api.routing import failures, section, takes
from activedata.web.gate import refusal

_SHOWN = 100
_EVENT = {"type": "object", "description": "A run, job or dataset event of OpenLineage 1 or 2."}

router = section("Publishing")
_recording = threading.Lock()
"""Recorders take turns anyway. Here they wait without polling, and only one body at a time is inflated."""


async def _sent(request: Request) -> bytes:
    return await request.body()


Sent = Annotated[bytes, Depends(_sent)]
"""The gate has bounded it as it came, which may be compressed."""


@router.post(
    "/lineage",
    response_model=schemas.Lineage,
    response_description="It is on disk.",
    responses=failures(413, 422, 504),
    openapi_extra=takes({"oneOf": [_EVENT, {"type": "array", "items": _EVENT}]}),
)
def record_lineage(request: Request, body: Sent) -> Response:
    """Records an OpenLineage event, which may be sent with `Content-Encoding: gzip`. Order and repeats are no matter.

    An array is taken as by `lineage/batch`.
    """
    state, encoding = request.app.state, request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise InvalidInput("The body must be compressed with gzip, or not at all.")
    with _recording:
        if len(body := _inflated(body) if encoding == "gzip" else body) > limits.BATCH_BYTES:
            return refusal(413, "TooLarge", f"The events take more than the limit of {limits.BATCH_BYTES:,} bytes.")
        document = documents.decode(body, "The body")
        if getattr(state, "lineage", None) is None:  # not sooner, since it registers models
            state.lineage = Recorder(state.ad, config=state.config)
        done = state.lineage.record(document if isinstance(document, list) else [document])
    if done.refused:  # most senders only log the status, and go on
        logger(__name__).warning("refused OpenLineage events", count=done.refused, error=done.problems[0][1])
        if not isinstance(document, list):
            raise InvalidInput(f"The event cannot be recorded. {done.problems[0][1]}")
    refused = [f"{place}: {cause}" for place, cause in done.problems[:_SHOWN]]
    record = {"recorded": done.events.total(), "refused": done.refused, "problems": refused}
    return answer(record, 207 if done.refused else 200)


@router.post(
    "/lineage/batch",
    response_model=schemas.Lineage,
    response_description="They are on disk.",
    responses={207: {"model": schemas.Lineage, "description": "Some were refused."}} | failures(413, 422, 504),
    openapi_extra=takes({"type": "array", "items": _EVENT}),
)
def record_lineage_batch(request: Request, body: Sent) -> Response:
    """Records an array of OpenLineage events. A bad one is named in `problems`, and the others are kept."""
    return record_lineage(request, body)


def _inflated(body: bytes) -> bytes:
    """It stops one byte past the limit, however much more there is."""
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(body)).read(limits.BATCH_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidInput(f"The body is not gzip, as its Content-Encoding says: {error}.") from None

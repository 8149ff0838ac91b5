"""Structured logging that leaves its configuration to the application."""

from __future__ import annotations

import logging
from collections.abc import MutableMapping
from typing import Any


def logger(name: str) -> Any:
    """A structlog logger that writes through the standard `logging` logger of that name.

    A record's message is in logfmt, and its attribute `fields` has the same as a dictionary. Call this where there
    is something to report: importing structlog takes longer than most commands do.
    """
    import structlog

    logfmt = structlog.processors.LogfmtRenderer(key_order=["event"])

    def render(logger: Any, level: str, fields: MutableMapping[str, Any]) -> Any:
        return (logfmt(logger, level, dict(fields)),), {"extra": {"fields": dict(fields)}}

    return structlog.wrap_logger(
        logging.getLogger(name),
        processors=[structlog.stdlib.filter_by_level, structlog.processors.format_exc_info, render],
        wrapper_class=structlog.stdlib.BoundLogger,
    )

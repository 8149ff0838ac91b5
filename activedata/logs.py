"""Structured logging that leaves its configuration to the application."""

from __future__ import annotations

import logging
from typing import Any


def logger(name: str) -> Any:
    """A structlog logger that writes through the standard `logging` logger of that name.

    Call it where there is something to report: importing structlog takes longer than most commands do.
    """
    import structlog

    renderer = structlog.processors.LogfmtRenderer(key_order=["event"])
    return structlog.wrap_logger(
        logging.getLogger(name),
        processors=[structlog.stdlib.filter_by_level, structlog.processors.format_exc_info, renderer],
        wrapper_class=structlog.stdlib.BoundLogger,
    )

"""What goes in and out. It is apart from the rest, which is imported only when a query is asked."""

from __future__ import annotations

from typing import Any

import msgspec

from activedata.store.records import Record

encode, decode = msgspec.msgpack.encode, msgspec.msgpack.decode


class Question(Record):
    text: str
    parameters: dict[str, Any]
    timeout: int
    """In microseconds."""


class Answer(Record):
    columns: list[str]
    rows: list[bytes]
    """Each is a packed array of values."""

"""What a tuple carries beside its values: where it came from, and its tags.

A tuple from a spout keeps its name over all its deliveries. One with a line has the same name when it is read again:

    RUN/SPOUT:INPUT@EDITION:LINE~DIGEST     if it is from a file or an item
    RUN/SPOUT#ID~SERIAL                     if not

That is the id of its item, if it gets one. On the wire a mark is one string, which every serialiser takes. Most are
just such a name less its run, and nobody looks into those. The rest are JSON.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from activedata.dataflow.task import Tags

CARRIED = 100
"""Origins that a tuple carries. One that is made from more is marked as partial."""
_NAME = re.compile(r"(?P<input>[^/]+/(?P<spout>[^:#]+)(?::(?P<name>.*)@\w+(?=:))?)(?::(?P<line>\d+)[^:@]*|#.*)", re.S)


def fit_edition(edition: str) -> str:
    """As it can stand in a name, from which the input must be read back."""
    return edition if re.fullmatch(r"\w+", edition) else hashlib.sha256(ascii(edition).encode()).hexdigest()[:16]


class Origin(NamedTuple):
    """What the name of a tuple says."""

    spout: str
    input: str | None
    """The id of its `stream_input`."""
    file: str | None
    """A path, or `model:id`."""
    line: int | None

    @classmethod
    def of(cls, name: str) -> Origin:
        if not (parts := _NAME.fullmatch(name)):
            return cls("", None, None, None)
        if parts["name"] is None or parts["line"] is None:
            return cls(parts["spout"], None, None, None)
        return cls(parts["spout"], parts["input"], parts["name"], int(parts["line"]))


class Mark(NamedTuple):
    origins: Sequence[str] = ()
    tags: Tags = frozenset()
    attempt: int = 0
    """Which delivery of its origin it is from, or 0 if nobody is keeping that one's life cycle."""
    partial: bool = False

    @classmethod
    def read(cls, text: str | None, run: str) -> Mark:
        if not text:
            return cls()
        if text[0] != "[":
            return cls((f"{run}/{text}",))
        origins, tags, attempt, partial = json.loads(text)
        return cls(tuple(origins), frozenset(tags), attempt, partial)

    @classmethod
    def merged(cls, marks: Sequence[Mark]) -> Mark:
        """What is made from several tuples has all their tags, and is not one tuple's life."""
        if len(marks) == 1:
            return marks[0]
        origins = tuple(dict.fromkeys(origin for mark in marks for origin in mark.origins))
        tags = frozenset[str]().union(*(mark.tags for mark in marks))
        attempt = max((mark.attempt for mark in marks), default=0) if len(origins) == 1 else 0
        return cls(origins, tags, attempt, any(mark.partial for mark in marks))

    def write(self, run: str) -> str:
        if len(self.origins) == 1 and not (self.tags or self.attempt or self.partial):
            own, _, rest = self.origins[0].partition("/")
            if own == run:
                return rest
        partial = self.partial or len(self.origins) > CARRIED
        return json.dumps([self.origins[:CARRIED], sorted(self.tags), self.attempt, partial])

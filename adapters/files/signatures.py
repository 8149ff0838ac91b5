"""A file's media type, by its first bytes.

puremagic tries each of its thousand signatures in turn, which takes longer than all else that is done for a small
file. Its answer depends only on which of them match, so an index finds those, and it is asked once for each set.
"""

from __future__ import annotations

import contextlib
import functools
import os

_CONTROL = bytes(set(range(32)) - set(b"\t\n\f\r\x1b"))
_MOST_REMEMBERED = 1_000

_Signature = tuple[int, bytes]
"""An offset, from the end if it is negative, and what must be there."""
_Guess = tuple[str, str, int]
"""A media type, its extension, and the length of its signature."""

_remembered: dict[tuple[_Signature, ...], list[_Guess]] = {}


def media_type(head: bytes, path: str) -> str | None:
    """The name only decides between types with the same signature, such as the many kinds of zip file."""
    if not head:
        return None
    textual = len(head.translate(None, _CONTROL)) == len(head)
    matches = _matches(head)
    if (guesses := _remembered.get(matches)) is None:
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        guesses = _remembered[matches] = _ask(head)
    # Text may well start with a short signature: "BMI,age" is no bitmap.
    if likely := [(kind, extension) for kind, extension, length in guesses if length > 3 * textual]:
        own = os.path.splitext(path)[1].lower()
        return next((kind for kind, extension in likely if extension == own), likely[0][0])
    return "text/plain" if textual else "application/octet-stream"


def _ask(head: bytes) -> list[_Guess]:
    import puremagic

    with contextlib.suppress(puremagic.PureError, ValueError):
        return [(g.mime_type, g.extension, len(g.byte_match)) for g in puremagic.magic_string(head) if g.mime_type]
    return []


def _matches(head: bytes) -> tuple[_Signature, ...]:
    return tuple(
        [
            (offset, signature)
            for offset, by_first_byte in _index().items()
            if -len(head) <= offset < len(head)
            for signature in by_first_byte.get(head[offset], ())
            if head.startswith(signature, offset)
        ]
    )


@functools.cache
def _index() -> dict[int, dict[int, set[bytes]]]:
    import puremagic

    index: dict[int, dict[int, set[bytes]]] = {}
    for rows in (puremagic.magic_header_array, puremagic.magic_footer_array, *puremagic.multi_part_dict.values()):
        for row in rows:
            if row.byte_match:
                index.setdefault(row.offset, {}).setdefault(row.byte_match[0], set()).add(row.byte_match)
    return index

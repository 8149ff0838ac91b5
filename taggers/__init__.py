"""Ready-made taggers. Each function returns a list to put in a model's `taggers`; add lists to combine them.

For anything that these and `Tagger` cannot say, install a plug-in beside the service: a function from a `Subject`
to tags, named in the entry point group `activedata.taggers`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

from activedata import InvalidInput, Subject, Tagger
from activedata.errors import quote

__all__ = ["Subject", "Tagger", "by_content_type", "by_fact", "by_name", "by_size"]

_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,20})?) *(?:([kmgtp])(i?)b|b)?", re.IGNORECASE)


def by_name(tags: Mapping[str, str]) -> list[Tagger]:
    """Tags by file name, whatever its case: `by_name({"*.jpg": "jpg", "dark_*": "calibration"})`."""
    return [Tagger(tag, name=pattern) for pattern, tag in tags.items()]


def by_size(tag: str, *, at_least: int | str | None = None, under: int | str | None = None) -> list[Tagger]:
    """Tags by the fact `size`, in bytes or with a unit: `by_size("large", at_least="1.5 GB")`."""
    bounds = [
        f"facts.size {sign} {_bytes(size)}" for sign, size in ((">=", at_least), ("<", under)) if size is not None
    ]
    if not bounds:
        raise InvalidInput("by_size needs at_least, under or both.")
    return [Tagger(tag, where=" and ".join(bounds))]


def by_fact(fact: str, tag: str = "{}", *, like: str | None = None) -> list[Tagger]:
    """Tags by a fact, whose value stands for `{}` in the tag: `by_fact("beamline", "beamline-{}")`.

    With `like`, only values that match that pattern give the tag.
    """
    return [Tagger(tag, fact=fact, like=() if like is None else like)]


def by_content_type(tags: Mapping[str, str]) -> list[Tagger]:
    """Tags by what a file holds, whatever its name: `by_content_type({"image/*": "image"})`.

    It reads the fact `content_type`, which the watcher takes from the file's first bytes.
    """
    return [Tagger(tag, fact="content_type", like=pattern) for pattern, tag in tags.items()]


def _bytes(size: int | str) -> int:
    match = _SIZE.fullmatch(str(size).strip())
    if match is None:
        raise InvalidInput(f'A size is a number of bytes, or has a unit as "10 MB" and "2 GiB" do, not {quote(size)}.')
    number, prefix, binary = match.groups()
    power = "kmgtp".index(prefix.lower()) + 1 if prefix else 0
    return round(float(number) * int((1024 if binary else 1000) ** power))

"""Taggers that a model declares. They are data, so the service runs them without receiving any code."""

from __future__ import annotations

import fnmatch
import functools
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import attrs

from activedata import limits
from activedata.errors import InvalidInput, quote
from activedata.net.guard import guard
from activedata.net.text import check_list, check_text


def _patterns(value: Iterable[str] | str) -> tuple[str, ...]:
    patterns = (value,) if isinstance(value, str) else check_list(value, "A tagger's patterns")
    return tuple(check_text(pattern, "A tagger's pattern") for pattern in patterns)


@attrs.frozen
class Tagger:
    """Gives `tag` to the tokens that an event produces, if all of its conditions hold.

    `name` holds shell-style patterns for the last part of the item's `path` fact or, without that fact, of its id.
    `fact` names a fact that must be known, and `like` holds patterns for its value; `{}` in the tag stands for
    that value. Patterns ignore case. `where` is a guard.
    """

    tag: str
    name: tuple[str, ...] = attrs.field(default=(), converter=_patterns, kw_only=True)
    fact: str | None = attrs.field(default=None, kw_only=True)
    like: tuple[str, ...] = attrs.field(default=(), converter=_patterns, kw_only=True)
    where: str | None = attrs.field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        check_text(self.tag, "A tagger's tag")
        if self.fact is not None:
            check_text(self.fact, "A tagger's fact")
        elif self.like or "{}" in self.tag:
            raise InvalidInput(f"The tagger {quote(self.tag)} uses a fact's value, so it must name the fact.")
        if self.where is not None:
            guard(self.where)

    def judge(self, tags: Collection[str], facts: Mapping[str, Any], id: str) -> str | None:
        """The tag to give, if any."""
        if self.where is not None and not guard(self.where).judge(tags, facts, id):
            return None
        if self.name:
            path = facts.get("path")
            if not _glob(self.name).match((path if isinstance(path, str) else id).rpartition("/")[2]):
                return None
        if self.fact is None:
            return self.tag
        value = facts.get(self.fact)
        if value is None or isinstance(value, list | dict):
            return None
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if self.like and not _glob(self.like).match(text):
            return None
        return self.tag.replace("{}", text[: limits.LABEL_LENGTH + 1]) or None


@functools.lru_cache(maxsize=1_024)
def _glob(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)), re.IGNORECASE)

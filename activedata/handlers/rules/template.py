"""Text with placeholders, and what they stand for in one event.

A template is split once, when the file is read. A value is put in its slot and never looked at again, so one that
holds braces or a `$` stays as it is.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from activedata import Event, InvalidInput
from activedata.adapters.files import Locations, escape_path, unescape_path
from activedata.adapters.files.locations import decode
from activedata.errors import quote, suggest
from activedata.handlers.rules.failure import ActionFailed

NAMES = ("id", "model", "version", "transition", "path", "name", "place", "tags", "seq", "at", "note", "rule")
_WORD = r"facts\.[^{}]+|[A-Za-z_]\w*(?:[.:!\[][^{}\s]*)?"
# Other braces are left alone: they belong to JSON, awk, find, or a shell's ${VARIABLE}.
_SLOT = re.compile(rf"\{{(\{{(?:{_WORD})\}})\}}|(?<!\$)\{{({_WORD})\}}")
_SHOWN = 1_000


@attrs.frozen
class Template:
    """`literals` are the text before, between and after the `slots`, so there is one more of them."""

    literals: tuple[str, ...]
    slots: tuple[str, ...]

    @classmethod
    def parse(cls, text: object, also: tuple[str, ...] = (), *, known: tuple[str, ...] | None = None) -> Template:
        """The placeholders are an event's and `also`, or else just those that are `known`."""
        names = (*NAMES, *also, "facts.NAME") if known is None else known
        if not isinstance(text, str):
            raise InvalidInput(f"{quote(text)} must be text, in quotes.")
        if "\x00" in text:
            raise InvalidInput("It holds a NUL character.")
        literals, slots, position = [""], [], 0
        for found in _SLOT.finditer(text):
            literals[-1] += text[position : found.start()] + (found[1] or "")
            position = found.end()
            if (name := found[2]) is not None:
                if name not in names and not (known is None and name.startswith("facts.")):
                    near = suggest(name, names)
                    raise InvalidInput(
                        f"There is no placeholder {{{name}}}.{near} For that text, write {{{{{name}}}}}."
                    )
                slots.append(name)
                literals.append("")
        literals[-1] += text[position:]
        return cls(tuple(literals), tuple(slots))

    def __str__(self) -> str:
        return self.fill(lambda slot: f"{{{slot}}}")

    def fill(self, value: Callable[[str], str]) -> str:
        return self.literals[0] + "".join(
            value(slot) + after for slot, after in zip(self.slots, self.literals[1:], strict=True)
        )


@attrs.frozen
class Values:
    """What the placeholders stand for, in three forms."""

    event: Event
    rule: str
    locations: Locations
    error: str = ""

    def exact(self, slot: str) -> str:
        """As a program needs it, with a file name's very bytes. Raises `ActionFailed` if there is no such value."""
        event = self.event
        match slot:
            case "path":
                return self._path()
            case "name":
                last = event.id.rstrip("/").rpartition("/")[2]
                name = decode(last) if "://" in event.id else last
                if "/" in name or name in (".", ".."):
                    raise ActionFailed(f"{{name}} would be {quote(name)}, which is not the name of a file.")
                return name
            case "place":
                return ",".join(dict.fromkeys(token.place for token in event.produced))
            case "tags":
                return ",".join(sorted(event.tags))
            case "at":
                return event.at.isoformat(timespec="seconds")
            case "rule" | "error":
                return str(getattr(self, slot))
            case _ if slot in NAMES:
                return str(getattr(event, slot))
        fact = _fact(event.facts, slot.removeprefix("facts."))
        if fact is None:
            guard = f'has("{slot.removeprefix("facts.")}")'
            raise ActionFailed(f"The item has no {{{slot}}}. To pass over such items, give the rule where = '{guard}'.")
        return fact if isinstance(fact, str) else json.dumps(fact, ensure_ascii=False)

    def storable(self, slot: str) -> str:
        """As a fact or a tag can hold it."""
        return escape_path(self.exact(slot)) if slot in ("path", "name") else self.exact(slot)

    def shown(self, slot: str) -> str:
        """On one line, for people. An alert is worth more than a value that is missing from it."""
        try:
            return one_line(self.storable(slot))
        except ActionFailed:
            return one_line(self.event.id) if slot in ("path", "name") else "(none)"

    def _path(self) -> str:
        """A file's `path` fact is where its watcher saw it, and on this machine that may be another file."""
        id, fact = self.event.id, self.event.facts.get("path")
        try:
            path = self.locations.path(id)
        except InvalidInput as error:
            raise ActionFailed(str(error)) from None
        if path is None and "://" not in id and isinstance(fact, str) and os.path.isabs(fact):
            path = unescape_path(fact)
        if path is None:
            raise ActionFailed(f"This machine has no {{path}} to {quote(id)}. Add one to its [locations.NAME].")
        return os.fspath(path)


def one_line(text: str, limit: int = _SHOWN) -> str:
    """Cut in the middle if long, and with whatever is not printable written as an escape such as `\\n`."""
    if len(text) > limit:
        text = f"{text[: limit // 2]}...{text[-limit // 2 :]}"
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _fact(facts: Mapping[str, Any], name: str) -> Any:
    if name in facts:
        return facts[name]
    outer, _, inner = name.partition(".")
    return _fact(facts[outer], inner) if isinstance(facts.get(outer), Mapping) else None

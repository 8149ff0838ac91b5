"""The paths that a script names."""

from __future__ import annotations

import re

from activedata.errors import quote
from activedata.flows.pig.schemas import Mistake
from activedata.flows.pig.source import unquoted

_MOST = 1_000
_COMMA = re.compile(r"\{[^{}]*\}|(,)")
_CHOICE = re.compile(r"\{([^{}]*)\}")


def path_of(literal: str) -> str:
    if "\0" in (path := unquoted(literal) if literal.startswith("'") else str(literal)):
        raise Mistake("A path cannot hold a null character.")
    return path


def local_path(literal: str) -> str:
    if "://" in (path := path_of(literal)):
        raise Mistake(f"{quote(path)} is a URL. A script reads and writes only files that this machine can open.")
    return path


def paths_of(written: str) -> list[str]:
    """Commas separate paths, and in braces the choices for a part of one, as in `logs/{2023,2024}/*`."""
    found, written = list[str](), written.replace("[^", "[!")  # Hadoop's way to say "none of these", and glob's
    for path in _COMMA.sub(lambda mark: "\0" if mark[1] else mark[0], written).split("\0"):
        made = [""]
        for index, part in enumerate(_CHOICE.split(path)):
            choices = dict.fromkeys(part.split(",")) if index % 2 else [part]
            if len(found) + len(made) * len(choices) > _MOST:
                raise Mistake(f"One LOAD names at most {_MOST:,} paths. Use a folder or a pattern.")
            made = [start + choice for start in made for choice in choices]
        found += made
    return found

"""The facts that say what ran: the version of its code, and its parameters less their secrets."""

from __future__ import annotations

import contextlib
import json
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from activedata import InvalidInput
from activedata.adapters.files.content import checksum
from activedata.adapters.files.locations import escape_path
from activedata.adapters.provenance.secrets import HIDDEN, is_secret, without_secrets
from activedata.errors import quote

__all__ = ["code", "command", "parameters", "without_secrets"]


def code(script: str | None) -> dict[str, str]:
    """The script's path and checksum, and the commit that its git repository is on, as far as they can be had."""
    facts: dict[str, str] = {}
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        if script is not None:
            facts = {"code": checksum(script), "script": escape_path(script := os.path.realpath(script))}
            git = ["git", "-C", os.path.dirname(script), "rev-parse", "--verify", "--quiet", "HEAD"]
            facts["commit"] = subprocess.run(git, capture_output=True, text=True, timeout=5, check=True).stdout.strip()
    return facts


def parameters(params: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON, in which a value of any other type is its text."""
    if not isinstance(params, Mapping):
        raise InvalidInput(f"params must be a mapping, such as vars(arguments), not {quote(params)}.")
    try:
        text = json.dumps(dict(params), default=str)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"params cannot be recorded: {error}.") from None
    plain: dict[str, Any] = json.loads(text, parse_constant=str)
    return {name: _screened(name, value) for name, value in plain.items()}


def command(words: Sequence[str]) -> list[str]:
    return [_word(before, escape_path(word)) for before, word in zip(["", *words], words, strict=False)]


def _word(before: str, word: str) -> str:
    """A secret that is a word's value runs to the word's end, whatever spaces and quotes it holds."""
    if re.fullmatch(r"-[\w.-]+", before) and is_secret(before) and not word.startswith("--"):
        return HIDDEN
    if (assigned := re.match(r"[\w.-]+=", word)) and is_secret(assigned[0][:-1]):
        return assigned[0] + HIDDEN
    if before in ("-u", "--user"):
        return without_secrets(f"-u {word}").removeprefix("-u ")
    return without_secrets(word)


def _screened(name: str, value: Any) -> Any:
    if is_secret(name, value):
        return HIDDEN
    if isinstance(value, dict):
        return {inner: _screened(inner, each) for inner, each in value.items()}
    if isinstance(value, list):
        return [_screened(name, each) for each in value]
    return without_secrets(value) if isinstance(value, str) else value

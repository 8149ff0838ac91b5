"""Keeping credentials out of the store, which forgets nothing. A secret that nothing marks as one is not recognised."""

from __future__ import annotations

import re

HIDDEN = "***"

_SECRET = (
    r"(?:passw(?:or)?ds?|passphrase|pwd|secrets?|token|credentials?|authorization|cookies?|signature|(?<![a-z])sig"
    r"|(?:api|access|account|private|sas|secret)[_ .-]?key)(?:[_-]?(?:key|id))?"
)
_NAME = re.compile(rf"{_SECRET}(?-i:(?![a-z]|(?<=[A-Z])[A-Z]))|(?<![a-z])(?:pass|auth)$", re.I)
_ENVIRONMENT = re.compile(r"(?<![a-z])env(?:iron\w*)?$", re.I)
_USER = re.compile(r"(?<=://)(?:[^/\s@]{1,2000}|[^/\s:@]{0,200}:(?!\d+/)[^\s@]{1,200})@(?:[^/\s@]{0,200}@)*")
_MARKS = (
    rf"""(?:{_SECRET}|(?<=[_-])pass)["']?\s{{0,9}}(?:=>?|:|\s(?=['"]))\s{{0,9}}(?:(?:bearer|basic)\s{{1,9}})?""",
    rf"(?<!\S)--?[\w-]{{0,40}}?{_SECRET}\s{{1,9}}(?!-)",
    r"""(?<!\S)(?:-u|--user)[\s=]{1,9}['"]?[^\s:]{0,200}:(?!\d+(?!\S))""",
    r"\bidentified\s{1,9}by\s{1,9}",
    r"\bbearer\s",
)
"""What comes before a secret: an assignment, an option, a user's name as curl takes it, SQL's phrase, and HTTP's."""
_MARKED = re.compile(rf"""({"|".join(_MARKS)})(?:'(?:[^']|'')*+'?|"[^"]*+"?|[^\s&;,'")]++)""", re.I)


def is_secret(name: str, value: object = "") -> bool:
    """Whether a parameter is to be hidden whole: `db_password` is, and `max_tokens` is not. So is an environment."""
    return value is not None and bool(
        _NAME.search(name) or (isinstance(value, dict | list) and _ENVIRONMENT.search(name))
    )


def without_secrets(text: str) -> str:
    """Less the users and passwords of URLs, and with the values of `password=...` and its like hidden."""
    return _MARKED.sub(rf"\1{HIDDEN}", _USER.sub("", text))

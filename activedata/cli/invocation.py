"""What one run was told by the options that every command shares."""

from __future__ import annotations

import attrs
import click


@attrs.define
class Invocation:
    url: str | None = None
    json: bool = False


def current() -> Invocation:
    """That of the running command. Outside one, the defaults."""
    context = click.get_current_context(silent=True)
    return context.find_root().ensure_object(Invocation) if context else Invocation()

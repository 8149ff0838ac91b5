"""What the user is told when a command fails, and the exit status, which says whose fault it was."""

from __future__ import annotations

import enum
import re
import traceback
from collections.abc import Sequence
from typing import Any

import click

from activedata import errors
from activedata.cli.output import json_line, safe, safe_lines


class Exit(enum.IntEnum):
    PROBLEMS = 1
    """The command worked, and what it found is bad."""
    INVALID = 2
    REFUSED = 3
    UNKNOWN = 4
    UNAVAILABLE = 5
    UNCERTAIN = 6
    BUG = 70


_STATUSES: list[tuple[tuple[type[Exception], ...], Exit]] = [
    ((errors.InvalidInput, errors.InvalidModel), Exit.INVALID),
    ((errors.UnknownItem, errors.UnknownSubscription), Exit.UNKNOWN),
    ((errors.Refused,), Exit.REFUSED),
    ((errors.Unavailable,), Exit.UNAVAILABLE),
    # An OSError is the output failing, which comes after the commit.
    ((errors.ActiveDataError, OSError), Exit.UNCERTAIN),
]

# The library's messages name Python arguments. Each pattern is anchored to an end of the message, where the user's
# own text never is, so an id that happens to say "new_id" stays as it is.
_FLAGS = [
    (r"exist_ok=True( to accept that, or )key=( to make a repeat harmless\.)$", r"--exist-ok\1--key\2"),
    (r"overwrite=True( if it has been replaced, or link the two if they are the same datum\.)$", r"--overwrite\1"),
    (r"or give overwrite=True\.$", "or give --overwrite."),
    (r"new_id, new_facts or overwrite\.$", "--new-id, --new-fact or --overwrite."),
    (r"id as new_id\.$", "id as --new-id."),
    (r"and if_version is (\d+)\.$", r"and --if-version is \1."),
    (r'rename=\{"([\w.-]+)": "NEW"\}\.$', r"--rename \1=NEW."),
    (r'older_than="30d"\.$', "--older-than 30d."),
    (r"is published by calling (\w+)\.$", r"is published by `activedata \1`."),
    (r"Escape it, as Locations\.resolve does for file names\.$", "It is not UTF-8 text."),
    (r"^(There is no store at .*)(?<!does not exist)\.$", r"\1. Name one with --url, or run `activedata register`."),
    (r"^(new_id|derived_from|produces|part_of|if_version|park|at) ", lambda match: f"--{match[1].replace('_', '-')} "),
    (r"^(replica|remove_tag|tag)s ", lambda match: f"--{match[1].replace('_', '-')} "),
    (r"^(fact|new_fact)s\.", lambda match: f"--{match[1].replace('_', '-')} "),
]


def reworded(message: str) -> str:
    """A message from the library, with flags in place of Python arguments."""
    for pattern, replacement in _FLAGS:
        message = re.sub(pattern, replacement, message)  # type: ignore[call-overload]
    return message


def without_passwords(text: str, words: Sequence[str]) -> str:
    """A URL typed in the wrong place would be quoted back, as an unknown argument or a missing file."""
    for word in words:
        if found := re.search(r"(?:\w+:/+)?[^/:@\s]*:(?!/)(.+)@[^@]*$", word):
            text = re.sub(rf":{re.escape(found[1]).replace('//', '/+')}@", ":***@", text)
        elif found := re.search(r"https?:/+([^/:@\s]+)@", word, re.IGNORECASE):  # a token alone
            text = text.replace(f"{found[1]}@", "***@")
    return text


def report(error: Exception, as_json: bool, words: Sequence[str]) -> int:
    """Says on stderr what went wrong, and returns the exit status. Only a bug gets a traceback."""
    if isinstance(error, click.exceptions.NoArgsIsHelpError) and not as_json:
        error.show()
        return Exit.INVALID
    record = _describe(error)
    record.update({name: without_passwords(record[name], words) for name in ("message", "traceback") if name in record})
    if as_json:
        click.echo(json_line(record), err=True)
    else:
        if "traceback" in record:
            click.echo(safe_lines(record["traceback"]), err=True)
        click.echo(f"Error: {safe(record['message'])}", err=True)
        if isinstance(error, click.UsageError) and error.ctx is not None:
            click.echo(f"See `{error.ctx.command_path} --help`.", err=True)
    return int(record["status"])


def _describe(error: Exception) -> dict[str, Any]:
    if isinstance(error, click.ClickException):
        kind = "Usage" if isinstance(error, click.UsageError) else "Failed"
        return {"error": kind, "message": error.format_message(), "status": error.exit_code}
    status = next((status for kinds, status in _STATUSES if isinstance(error, kinds)), Exit.BUG)
    record: dict[str, Any] = {"error": type(error).__name__, "message": reworded(str(error)), "status": status}
    if isinstance(error, errors.NotEnabled):
        record.update(missing=error.missing, marking=error.marking, enabled=error.enabled)
    elif isinstance(error, OSError):
        record.update(
            message=f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
        )
    elif status is Exit.BUG:
        message = f"This is a bug in activedata ({error!r}). Please report it, with the traceback."
        record.update(message=message, traceback="".join(traceback.format_exception(error)))
    return record

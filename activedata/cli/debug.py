"""`activedata debug`."""

from __future__ import annotations

import itertools
import sys

import click

from activedata import Client, InvalidInput, Item, NotEnabled, UnknownItem
from activedata.cli.options import json_option, open_client, url_option, wants_json
from activedata.cli.output import answer, emit_json, note, safe, safe_lines
from activedata.client.documents import item_document
from activedata.dataflow.debugging import act, actions, paused
from activedata.dataflow.suspects import ACTIONS, SUSPECT
from activedata.errors import quote

_SHOWN = 50
_KEYS = {"next_record": "n", "next_operator": "o", "resume": "c", "repair": "r", "skip": "s"}


@click.command()
@click.argument("action", required=False, type=click.Choice([name.replace("_", "-") for name in ACTIONS]))
@click.argument("id", required=False)
@click.option("--record", metavar="LITERAL", help="With repair: the record to use, as in Python, such as \"'42'\".")
@click.option("--job", metavar="NAME", help="Only the records of this job.")
@click.option("-i", "--interactive", is_flag=True, help="Wait for each pause, and ask what to do.")
@url_option
@json_option
def debug(action: str | None, id: str | None, record: str | None, job: str | None, interactive: bool) -> None:
    """Show the records on which jobs are paused, or act on one.

    ID may be left out while only one is paused.
    """
    if (action == "repair") != (record is not None) or (interactive and action):
        raise click.UsageError("repair needs --record, which goes with nothing else. --interactive takes no action.")
    ad = open_client()
    if interactive:
        _converse(ad, job)
    elif action is not None:
        item = _chosen(ad, id, job)
        act(ad, item, action.replace("-", "_"), record)
        answer(f"Sent {action} to {item.facts.get('job')}.", {"id": item.id, "action": action})
    else:
        found = list(itertools.islice(paused(ad, job), _SHOWN))
        for item in found:
            emit_json(item_document(item)) if wants_json() else _show(item)
        if not found:
            note("No job is paused. `activedata ls suspect` lists the records that jobs have reported.")


def _chosen(ad: Client, id: str | None, job: str | None) -> Item:
    if id is not None:
        return ad.item(SUSPECT.name, id)
    found = list(itertools.islice(paused(ad, job), 2))
    if not found:
        raise UnknownItem("No job is paused.")
    if len(found) > 1:
        raise click.UsageError(f"Several records are paused. Give the id of one, such as {quote(found[0].id)}.")
    return found[0]


def _show(item: Item) -> None:
    facts = item.facts
    number = f"{'line' if 'file' in facts else 'record'} {facts['line']}" if "line" in facts else None
    place = ", ".join(str(part) for part in (facts.get("file"), number) if part)
    click.secho(safe(f"{facts.get('job')} is paused at {facts.get('operator')}"), bold=True)
    rows = {"record": facts.get("record"), "error": facts.get("error"), "code": facts.get("code"), "input": place}
    for name, value in (rows | {"tags": ", ".join(sorted(item.tags)), "id": item.id}).items():
        if value:
            click.echo(f"  {name:<7}{safe(value)}")
    if facts.get("traceback"):
        click.echo(safe_lines(str(facts["traceback"])))


def _converse(ad: Client, job: str | None) -> None:
    while True:
        seq = ad.status().seq
        if (item := next(paused(ad, job), None)) is None:
            note("Waiting for a job to pause. Ctrl-C stops.")
            next(ad.follow(since=seq) if SUSPECT.name not in ad.models() else ad.follow("suspect.pause", since=seq))
            continue
        _show(item)
        choices = {_KEYS[name]: name for name in actions(item)}
        click.echo("  ".join(f"[{key}] {name.replace('_', ' ')}" for key, name in choices.items()) + "  [q] quit")
        if (key := _read("> ")) in (None, "q"):
            return
        try:
            if key in choices:
                act(ad, item, choices[key], _read("record, as in Python: ") if key == "r" else None)
        except (InvalidInput, NotEnabled) as error:
            note(str(error), urgent=True)


def _read(prompt: str) -> str | None:
    """None at the end of the input."""
    click.echo(prompt, nl=False)
    return line.strip() if (line := sys.stdin.readline()) else None

"""`activedata stream`."""

from __future__ import annotations

import itertools
from collections import defaultdict
from datetime import UTC, datetime

import click

from activedata import Client, Item, UnknownItem
from activedata.cli import phrases, stream_hook
from activedata.cli.layout import bold, dim, table
from activedata.cli.options import json_option, open_client, url_option, wants_json
from activedata.cli.output import answer, emit_json, note, safe
from activedata.client.documents import item_document
from activedata.dataflow import streams
from activedata.dataflow.streams.models import PROCESSED, RUNNING, STOPPED, TOPOLOGY, TUPLE
from activedata.dataflow.streams.topology import runs
from activedata.errors import quote

_COLUMNS = ("emitted", "executed", "acked", "failed", "replayed")
_SHOWN = 50


@click.group(commands=stream_hook.COMMANDS)
@url_option
@json_option
def stream() -> None:
    """Look at Storm topologies, and repair the tuples in their quarantine."""


@stream.command()
@click.argument("topology", required=False)
@url_option
@json_option
def status(topology: str | None) -> None:
    """Show each component's latest window, and how far the inputs are, for one topology or all."""
    ad = open_client()
    names = [topology] if topology else dict.fromkeys(each.facts.get("topology", each.id) for each in runs(ad))
    if not names:
        note("No topology has reported.")
    for name in names:
        _show(ad, streams.Topology(ad, name))


def _show(ad: Client, run: streams.Topology) -> None:
    state = RUNNING if RUNNING in ad.item(TOPOLOGY.name, run.id).places else STOPPED
    tasks: defaultdict[str, list[Item]] = defaultdict(list)
    for task in run.tasks():
        tasks[task.facts["component"]].append(task)
    latest, inputs = {window.component: window for window in run.windows(last=3)}, run.inputs()
    done = sum(PROCESSED in (*each.places, *each.ended_on) for each in inputs)
    held = sum(1 for _ in streams.quarantined(ad, run.name))
    running = {name: sum(RUNNING in each.places for each in own) for name, own in tasks.items()}
    if wants_json():
        components = {
            name: {"tasks": len(own), "running": running[name]}
            | ({"window": latest[name].start, **latest[name].counts} if name in latest else {})
            for name, own in tasks.items()
        }
        totals = {"inputs": len(inputs), "processed": done, "quarantined": held}
        emit_json({"topology": run.name, "id": run.id, "state": state, "components": components, **totals})
        return
    click.echo(f"{bold(safe(run.name))} is {state.lower()} {dim(f'({safe(run.id)})')}")
    rows = [[safe(name), f"{running[name]}/{len(own)}", *_cells(latest.get(name))] for name, own in tasks.items()]
    table(["component", "tasks", *_COLUMNS, "window"], rows)
    click.echo(f"{done:,} of {phrases.count(len(inputs), 'input')} processed, {held:,} in quarantine")


def _cells(window: streams.Window | None) -> list[str]:
    if window is None:
        return [""] * (len(_COLUMNS) + 1)
    return [*(f"{window.counts[name]:,}" for name in _COLUMNS), f"{phrases.age(datetime.now(UTC) - window.start)} ago"]


@stream.command()
@click.argument("topology", required=False)
@url_option
@json_option
def quarantine(topology: str | None) -> None:
    """List the tuples that failed too often, each with its input and its last error."""
    found = streams.quarantined(ad := open_client(), topology)
    if topology is not None:
        streams.Topology(ad, topology)
    shown = 0
    for shown, item in enumerate(found if wants_json() else itertools.islice(found, _SHOWN), 1):  # noqa: B007
        emit_json(item_document(item)) if wants_json() else _show_tuple(item)
    if not shown:
        note("No tuple is in quarantine.")
    elif more := sum(1 for _ in found):
        note(f"And {more:,} more, which --json lists.")


def _show_tuple(item: Item) -> None:
    facts = item.facts
    click.echo(bold(safe(facts.get("record", item.id))))
    rows: dict[str, object] = {"input": "file" in facts and f"{facts['file']}, line {facts.get('line')}"}
    rows |= {name: facts.get(name) for name in ("operator", "error", "note")} | {"id": item.id}
    for name, value in rows.items():
        if value:
            click.echo(f"  {name:<9}{safe(value)}")


@stream.command()
@click.argument("id", required=False)
@click.option("--values", metavar="LITERAL", help="What to send in its place, as in Python, such as \"['a', 1]\".")
@click.option("--all", "topology", metavar="TOPOLOGY", help="Send all of that topology's again, as they were.")
@url_option
@json_option
def repair(id: str | None, values: str | None, topology: str | None) -> None:
    """Have a quarantined tuple sent again, as it was or with other values.

    ID may be left out while only one is in quarantine. If its topology is not running, the next run sends it.
    """
    if topology is not None and (id is not None or values is not None):
        raise click.UsageError("--all goes with neither an ID nor --values.")
    ad = open_client()
    name = None if topology is None else streams.Topology(ad, topology).name
    ids = [_chosen(ad, id)] if name is None else [each.id for each in streams.quarantined(ad, name)]
    for each in ids:
        streams.repair(ad, each, values)
    answer(f"{phrases.count(len(ids), 'tuple')} will be sent again.", {"repaired": ids})


@stream.command()
@click.argument("id")
@url_option
@json_option
def discard(id: str) -> None:
    """Give a quarantined tuple up. Its input then counts as processed without it."""
    streams.discard(open_client(), id)
    answer(f"Discarded {TUPLE.name} {quote(id)}.", {"discarded": id})


def _chosen(ad: Client, id: str | None) -> str:
    if id is not None:
        return id
    found = list(itertools.islice(streams.quarantined(ad), 2))
    if not found:
        raise UnknownItem("No tuple is in quarantine.")
    if len(found) > 1:
        raise click.UsageError("Several tuples are in quarantine. `activedata stream quarantine` gives their ids.")
    return found[0].id

"""`activedata stream`."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from datetime import UTC, datetime
from typing import Any

import click

from activedata import Client, InvalidInput, Item, NotEnabled, UnknownItem
from activedata.cli import phrases, stream_hook
from activedata.cli.layout import bold, dim, table
from activedata.cli.options import json_option, open_client, url_option, wants_json
from activedata.cli.output import answer, emit_json, note, safe
from activedata.client.documents import item_document
from activedata.dataflow import streams
from activedata.dataflow.streams.models import HELD, PROCESSED, RUNNING, STOPPED, TOPOLOGY, TUPLE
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
    latest = {window.component: window for window in run.windows(last=3)}
    own_tuples = f"facts.topology == {run.name!r}"
    held, repaired = (
        Counter(each.facts.get("file") for each in ad.find(TUPLE.name, place=place, where=own_tuples)) for place in HELD
    )
    waiting = held + repaired
    files = [_file(each, waiting) for each in sorted(run.inputs(), key=lambda item: (_is_done(item), -item.seq))]
    done = sum(each["processed"] for each in files)
    running = {name: sum(RUNNING in each.places for each in own) for name, own in tasks.items()}
    if wants_json():
        components = {
            name: {"tasks": len(own), "running": running[name]}
            | ({"window": latest[name].start, **latest[name].counts} if name in latest else {})
            for name, own in tasks.items()
        }
        totals = {"inputs": len(files), "processed": done, "quarantined": held.total(), "repaired": repaired.total()}
        emit_json(
            {"topology": run.name, "id": run.id, "state": state, "components": components, **totals, "files": files}
        )
        return
    click.echo(f"{bold(safe(run.name))} is {state.lower()} {dim(f'({safe(run.id)})')}")
    rows = [[safe(name), f"{running[name]}/{len(own)}", *_cells(latest.get(name))] for name, own in tasks.items()]
    table(["component", "tasks", *_COLUMNS, "window"], rows)
    table(["input", "state", "note"], [_file_cells(each) for each in files[:_SHOWN]])
    counts = f"{held.total():,} in quarantine" + f", {repaired.total():,} to be sent again" * bool(repaired)
    click.echo(f"{done:,} of {phrases.count(len(files), 'input')} processed, {counts}")
    if len(files) > _SHOWN:
        note(f"The first {_SHOWN} are shown, and --json lists them all.")


def _is_done(input: Item) -> bool:
    return PROCESSED in (*input.places, *input.ended_on)


def _file(input: Item, waiting: Counter[object]) -> dict[str, Any]:
    """A note says what keeps it from being processed."""
    file, is_done = input.facts["file"], _is_done(input)
    held = f"It waits for {phrases.count(waiting[file], 'poison tuple')}." if waiting[file] else None
    why = None if is_done else input.facts.get("note") or held
    return {"id": input.id, "file": file, "processed": is_done, "note": why}


def _file_cells(file: dict[str, Any]) -> list[str]:
    return [safe(file["file"]), "processed" if file["processed"] else "not processed", safe(file["note"] or "")]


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
    refused = {}
    for each in ids:
        try:
            streams.repair(ad, each, values)
        except (InvalidInput, NotEnabled) as error:
            if name is None:
                raise
            refused[each] = error
    ids = [each for each in ids if each not in refused]
    answer(f"{phrases.count(len(ids), 'tuple')} will be sent again.", {"repaired": ids})
    for each, why in itertools.islice(refused.items(), 1):
        raise InvalidInput(f"{phrases.count(len(refused), 'tuple')} cannot be, such as {each}: {why}")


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

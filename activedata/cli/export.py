"""`activedata export`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import datetime

import click

from activedata import Client, Event
from activedata.cli import phrases
from activedata.cli.arguments import TIME, reference
from activedata.cli.destination import choose_format, output_option, spare_store, write
from activedata.cli.options import json_option, open_client, url_option, wants_json
from activedata.cli.output import answer, note, progress
from activedata.cli.show import identify
from activedata.client.values import ItemRef
from activedata.handlers import history

_FORMATS = {"csv": history.to_csv, "xes": history.to_xes}
_PROVENANCE = ("openlineage", "prov")
_SUFFIXES = {f".{name}": name for name in _FORMATS} | {".jsonl": "openlineage", ".provjson": "prov"}
_REPORT_EVERY = 1_000


@click.command()
@click.argument("patterns", nargs=-1, metavar="[PATTERN]...")
@output_option
@click.option("--format", "form", type=click.Choice([*_FORMATS, *_PROVENANCE]), help="By default the suffix's, or csv.")
@click.option("--from", "start", type=TIME, help="Only what happened at this time or later.")
@click.option("--until", "end", type=TIME, help="Only what happened before this time.")
@click.option("--item", nargs=2, metavar="MODEL ID", help="Only this item's life cycle, or as provenance its lineage.")
@click.option(
    "--case",
    type=click.Choice(["lifecycle", "item"]),
    default="lifecycle",
    show_default=True,
    help="What the events of one case have in common.",
)
@url_option
@json_option
def export(
    patterns: tuple[str, ...],
    output: str | None,
    form: str | None,
    start: datetime | None,
    end: datetime | None,
    item: tuple[str, str] | None,
    case: history.Case,
) -> None:
    """Write the history as CSV or XES, or provenance as OpenLineage or W3C PROV-JSON.

    A PATTERN is a transition, such as storage.write or 'storage.*'. Without one, every event is written; '*' leaves
    out notices, such as refusals.
    """
    form = choose_format(output, form, _SUFFIXES)
    if wants_json() and output is None:
        raise click.UsageError("--json needs --output. For the events as JSON: activedata tail --since 0 --json")
    if form in _PROVENANCE and (patterns or start or end):
        raise click.UsageError(f"{form} takes no PATTERN, --from or --until. To narrow it, give --item.")
    ad = open_client()
    spare_store(ad, output)
    lifecycle = item and reference(item[0], identify(ad, reference(*item)[0], item[1]))
    if form in _PROVENANCE:
        _export_provenance(ad, form, lifecycle, output)
        return
    events = history.select(ad, patterns, start=start, end=end, lifecycle=lifecycle)
    last, written = ad.status().seq, 0

    def counted() -> Iterator[Event]:
        nonlocal written
        with progress("Reading the log") as report:
            for event in events:
                written += 1
                if output is not None and not written % _REPORT_EVERY:
                    report(event.seq, last)
                yield event

    write(_FORMATS[form](ad, counted(), case=case), output)
    if output is not None:
        record = {"events": written, "format": form, "output": click.format_filename(output)}
        answer(f"Wrote {phrases.count(written, 'event')} to {output}.", record)
    elif not written:
        note("No events match.")


def _export_provenance(ad: Client, form: str, item: ItemRef | None, output: str | None) -> None:
    from activedata.adapters import openlineage
    from activedata.adapters.provenance import w3c

    if form == "prov":
        document = w3c.document(ad, item)
        noun, count, pieces = "record", len(document.get_records()), [f"{document.serialize(indent=1)}\n"]
    else:
        pieces = [json.dumps(event, ensure_ascii=False) + "\n" for event in openlineage.events(ad, item)]
        noun, count = "event", len(pieces)
    write(pieces, output)
    if output is not None:
        record = {f"{noun}s": count, "format": form, "output": click.format_filename(output)}
        answer(f"Wrote {phrases.count(count, noun)} to {output}.", record)
    elif not count:
        note("No provenance has been recorded.")

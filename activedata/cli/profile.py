"""`activedata profile`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import click

from activedata.adapters.spark.activities import SparkLog
from activedata.cli.arguments import DURATION
from activedata.cli.destination import spare_store, write
from activedata.cli.options import json_option, open_client, url_option, wants_json
from activedata.cli.output import emit_json, note, safe
from activedata.cli.phrases import count
from activedata.dataflow.profiling import Profile, Publisher, Source, Trace, live, whole, windows
from activedata.dataflow.profiling.activities import SECOND, span
from activedata.dataflow.profiling.bottlenecks import THRESHOLD
from activedata.dataflow.profiling.perfetto import perfetto
from activedata.dataflow.profiling.report import report
from activedata.dataflow.profiling.trace import is_trace
from activedata.errors import InvalidInput, quote

_ROWS = 8
_FILE = click.Path(dir_okay=False, readable=False)


@click.command()
@click.argument("log")
@click.option(
    "--window", type=DURATION, help="Profile each stretch of this length. With --follow it is 10s by default."
)
@click.option("--follow", "-f", is_flag=True, help="Report each window as it closes, until the application ends.")
@click.option("--html", type=_FILE, metavar="FILE", help="Write a report with a timeline and charts.")
@click.option("--perfetto", "trace", type=_FILE, metavar="FILE", help="Write a trace for Perfetto.")
@click.option("--publish", is_flag=True, help="Publish bottlenecks to the store, for rules and the dashboard.")
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    default=THRESHOLD,
    metavar="SHARE",
    help=f"How much of the critical path makes a bottleneck. By default {THRESHOLD}.",
)
@url_option
@json_option
def profile(
    log: str, window: str | None, follow: bool, html: str | None, trace: str | None, publish: bool, threshold: float
) -> None:
    """Find what a job was waiting for: its critical path, by activity, stage and worker.

    LOG is a Spark event log, finished or growing, or a trace in JSON Lines. Only --publish needs a store.
    """
    outputs = [output for output in (html, trace) if output]
    if follow and outputs:
        raise click.UsageError("--follow keeps only the open window, so it cannot write --html or --perfetto.")
    for output in outputs:
        if Path(output).resolve().is_relative_to(Path(log).resolve()):
            raise InvalidInput(f"{quote(output)} is the log, or is in it. Write to another file.")
    source: Source = Trace(log) if is_trace(log) else SparkLog(log, follow=follow)
    with contextlib.closing(source):
        ad = open_client(create=True) if publish else None
        for output in outputs:
            spare_store(ad, output)
        publisher = None

        def send(part: Profile) -> None:
            nonlocal publisher
            if ad is not None:  # begun late, since the log gives the run's name only once it is read
                publisher = publisher or Publisher(ad, source.name, threshold=threshold)
                publisher.publish(part)

        if follow:
            with contextlib.suppress(KeyboardInterrupt):  # SIGTERM comes as one too
                for part in live(source, window or "10s"):
                    send(part)
                    _show_window(part, source)
        else:
            run = whole(source)
            if isinstance(source, Trace) and source.start is None:
                raise InvalidInput(f"The trace {quote(log)} has no whole line. To wait for some, add --follow.")
            if ad is not None:
                for part in windows(run, window) if window else [run]:
                    send(part)
            for file, render in (html, report(run, source)), (trace, perfetto(run, source.name)):
                if file:
                    write(render, file)
                    note(f"Wrote {file}")
            _show_run(run, source, windows(run, window) if window else None)
        for warning in source.warnings:
            note(warning)


def _show_window(part: Profile, source: Source) -> None:
    if wants_json():
        emit_json({"name": source.name, **source.counts, **part.document()})
    else:
        click.echo(f"{(part.start - (source.start or 0)) / SECOND:>9.3f} s  {safe(part.finding)}")


def _show_run(run: Profile, source: Source, parts: Iterable[Profile] | None) -> None:
    counts = source.counts
    if wants_json():
        more = {} if parts is None else {"windows": [part.document() for part in parts]}
        emit_json({"name": source.name, **counts, **run.document(), "warnings": source.warnings, **more})
        return
    click.secho(safe(run.finding), bold=True)
    for finding in run.findings[1:]:
        click.echo(safe(finding.text))
    totals = [
        count(counts[f"{noun}s"], noun) + (f" ({failed:,} failed)" if (failed := counts[f"failed_{noun}s"]) else "")
        for noun in ("job", "task")
        if counts[f"{noun}s"]
    ]
    click.echo(f"\n{safe(source.name)}: {', '.join([span(run.end - run.start), *totals])}")
    width = max([11, *(len(safe(name)) for table in run.tables.values() for name in islice(table, _ROWS))])
    for by, table in run.tables.items():
        if table:
            click.secho(f"\n{'worker pair' if by == 'pair' else by:<{width}}  critical path  total time", dim=True)
        for name, share in islice(table.items(), _ROWS):
            click.echo(f"{safe(name):<{width}}  {share.critical:>13.1%}  {share.time:>10.1%}")
        if len(table) > _ROWS:
            click.secho(f"and {len(table) - _ROWS:,} more, which --json lists", dim=True)
    if parts is not None:
        click.secho("\nwindow from", dim=True)
        for part in parts:
            _show_window(part, source)

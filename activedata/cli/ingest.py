"""`activedata ingest`."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import attrs
import click

from activedata import Client, InvalidInput, InvalidStore
from activedata.adapters.files import escape_path
from activedata.adapters.transfer.logs.clock import time_zone
from activedata.adapters.transfer.logs.follower import Follower, unfit
from activedata.adapters.transfer.logs.kinds import interpreter_for
from activedata.adapters.transfer.logs.reader import Origin
from activedata.adapters.transfer.logs.report import Remarks, Report
from activedata.cli.arguments import DURATION, TIME
from activedata.cli.failures import Exit
from activedata.cli.options import json_option, load_config, open_client, url_option, wants_json
from activedata.cli.output import answer, note

_SHOWN = 20


def _horizon(context: click.Context, option: click.Parameter, text: str | None) -> datetime | str | None:
    if text is None:
        return None
    value: datetime | str = (TIME if "-" in text or ":" in text else DURATION).convert(text, option, context)
    return value


horizon_option = click.option(
    "--horizon",
    metavar="WHEN",
    callback=_horizon,
    help="What is older is backfill: a time, or how long before the first run.  [default: 1d]",
)


@click.command()
@click.argument("kind")
@click.argument("paths", nargs=-1, required=True, metavar="FILE...")
@click.option("--follow", is_flag=True, help="Go on reading as lines are written, until Ctrl-C.")
@click.option("--source", metavar="FOLDER", help="Where the files were copied from, as it was given to the tool.")
@click.option("--destination", metavar="FOLDER", help="Where they were copied to; or the folder that is a server's /.")
@click.option("--host", metavar="NAME", help="The machine whose files the log names, if not this one.")
@click.option("--timezone", metavar="ZONE", help="Of times that state none, as in Europe/Paris.  [default: local]")
@click.option("--format", metavar="FORMAT", help="rsync's --log-file-format, if it is not recognised.")
@click.option("--command", "verb", metavar="NAME", help="rclone's command, such as move, for a log made without -vv.")
@horizon_option
@click.option("--from-start", is_flag=True, help="Read the files again, for lines that were not understood.")
@click.option("--tasks", is_flag=True, help="Make an item of each of Spark's tasks too.")
@url_option
@json_option
def ingest(
    kind: str,
    paths: tuple[str, ...],
    follow: bool,
    timezone: str | None,
    horizon: datetime | str | None,
    from_start: bool,
    tasks: bool,
    **origin: str | None,
) -> None:
    """Record what is in a log, from where the last run stopped.

    KIND is rsync, rclone, xferlog, gridftp, s3, or the NAME of a [logs.NAME] in activedata.toml. The exit status is
    2 if none of a file's new lines is understood, and 1 if a line was refused or lines may have been missed.

    KIND may also be openlineage. A FILE then holds events as JSON, or is a folder of such files, or - for standard
    input. It is read whole each time, and what is known already changes nothing.

    Or it may be spark. A FILE is then an event log, plain or zstd, or a rolling log's folder. It too is read whole.
    """
    if kind == "spark":
        from activedata.cli.spark_logs import ingest_spark

        host = origin.pop("host")
        if timezone or horizon or any(origin.values()):
            raise click.UsageError("spark takes only logs, --follow, --tasks, --host, --url and --json.")
        ingest_spark(paths, follow=follow, tasks=tasks, host=host)
        return
    if tasks:
        raise click.UsageError("--tasks is only for spark.")
    if kind == "openlineage":
        if follow or timezone or horizon or any(origin.values()):
            raise click.UsageError("openlineage takes only files, --url and --json. Post live events to `ui`.")
        _ingest_lineage(paths)
        return
    if follow and from_start:
        raise click.UsageError("--from-start does not go with --follow.")
    zone = None if timezone is None else time_zone(timezone)
    interpreter = interpreter_for(kind, Origin(zone=zone, **origin), load_config())
    follower = Follower(_open(paths, follow), interpreter, paths, horizon=horizon)
    if follow:
        with contextlib.suppress(KeyboardInterrupt):  # SIGTERM comes as one too
            named = [path if os.path.exists(path) else f"{path} (not there yet)" for path in paths]
            note(f"Following {', '.join(named)}. Ctrl-C stops.")
            follower.run(_print_news)
        return
    report = follower.once(from_start=from_start)
    if report.lines or not report.failures:
        _print(report)
    _remark("Left until it is finished with a line break", report.unfinished)
    for message in report.gaps + report.failures[:-1]:
        note(message, urgent=True)
    if report.failures:
        raise InvalidInput(report.failures[-1])
    if report.refused.count or report.gaps:
        click.get_current_context().exit(Exit.PROBLEMS)


def _ingest_lineage(paths: tuple[str, ...]) -> None:
    from activedata.adapters import openlineage

    sources = [openlineage.read(sys.stdin.buffer if path == "-" else path) for path in paths]
    done = openlineage.Recorder(open_client(create=True), config=load_config()).record(itertools.chain(*sources))
    problems = [{"place": escape_path(place), "cause": cause} for place, cause in done.problems]
    sentence = f"{counted(done.events.total(), 'event')}: {tally(done.events)}."
    record = {"recorded": dict(done.events), "refused": done.refused, "problems": problems}
    answer(sentence + f" {done.refused:,} refused." * bool(done.refused), record)
    if not wants_json():
        for each in problems[:_SHOWN]:
            note(f"Refused: {each['place']}: {each['cause']}", urgent=True)
        if done.refused > _SHOWN:
            note(f"... and {done.refused - _SHOWN:,} more.")
    if done.refused:
        click.get_current_context().exit(Exit.PROBLEMS if done.events else Exit.INVALID)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items())) or "nothing to record"


def _open(paths: tuple[str, ...], follow: bool) -> Client:
    """A mistyped file creates no store. One that is only absent may have been rotated, or be yet to come."""
    for path in paths:
        if (why := unfit(path)) and (os.path.exists(path) or not os.path.isdir(os.path.dirname(path) or ".")):
            raise InvalidInput(why)
    try:
        return open_client()
    except InvalidStore:
        if not follow and (why := next(filter(None, map(unfit, paths)), None)):
            raise InvalidInput(why) from None
        return open_client(create=True)


def _print_news(report: Report) -> None:
    if report.lines:
        _print(report)
    for message in report.gaps + report.failures:
        note(message, urgent=True)


def _print(report: Report) -> None:
    sentence = f"{counted(report.lines, 'new line')}: {tally(report.recorded)}." if report.lines else "No new lines."
    counts = {"backfill": report.backfill, "not understood": report.not_understood.count}
    for label, count in (counts | {"refused": report.refused.count}).items():
        sentence += f" {count:,} {label}." if count else ""
    answer(sentence, {"lines": report.lines, **attrs.asdict(report, value_serializer=_plain)})
    if report.unlinked and not wants_json():
        note(
            f"For {report.unlinked:,} of the copies, a file was not there at the log's time as far as is known, so it "
            "is not linked. If that is a surprise, check --timezone, and the final slash of --source."
        )
    _remark("Not understood", report.not_understood)
    _remark("Refused", report.refused)


def _plain(owner: object, field: object, value: Any) -> Any:
    """Text with the bytes that are not UTF-8 escaped, and a counter as a plain mapping."""
    return escape_path(value) if isinstance(value, str) else dict(value) if isinstance(value, dict) else value


def _remark(label: str, remarks: Remarks) -> None:
    if wants_json():
        return
    for each in remarks.first:
        text = each.text if len(each.text) <= 120 else f"{each.text[:120]}..."
        note(f"{label}: {each.file}, line {each.line:,}: {' '.join(filter(None, [each.reason, text and f'[{text}]']))}")
    if more := remarks.count - len(remarks.first):
        note(f"... and {more:,} more.")

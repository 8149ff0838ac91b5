"""`activedata ingest spark`."""

from __future__ import annotations

import threading
from collections.abc import Sequence

import attrs
import click

from activedata.adapters.files import escape_path
from activedata.adapters.spark.ingestion import Ingestion, Report
from activedata.cli.failures import Exit
from activedata.cli.options import load_config, open_client, wants_json
from activedata.cli.output import answer, note

_SHOWN = 20


def ingest_spark(paths: Sequence[str], *, follow: bool, tasks: bool, host: str | None) -> None:
    if follow and len(paths) > 1:
        raise click.UsageError("--follow takes one Spark event log.")
    config, refused = load_config(), 0
    for path in paths:  # a mistyped name records nothing, and creates no store
        Ingestion(path, tasks=tasks, follow=follow).log.close()
    ad = open_client(create=True)
    for path in paths:
        with Ingestion(path, tasks=tasks, follow=follow, host=host, config=config) as ingestion:
            try:
                if follow:
                    note(f"Following {escape_path(path)} until its application ends. Ctrl-C stops.")
                    ingestion.follow(ad, threading.Event())
                ingestion.finish(ad)
            except KeyboardInterrupt:  # SIGTERM comes as one too
                if not follow:
                    raise
            refused += ingestion.report.refused
            _print(ingestion.report)
    if refused:
        click.get_current_context().exit(Exit.PROBLEMS)


def _print(report: Report) -> None:
    counts = [
        f"{count:,} {noun}{'s' * (count != 1)}" + f" ({failed:,} failed)" * bool(failed)
        for noun, count, failed in (
            ("job", report.jobs, report.failed_jobs),
            ("stage", report.stages, report.failed_stages),
            ("task", report.tasks, report.failed_tasks),
        )
    ]
    ending = "" if report.has_ended else " The log stops before the application's end."
    answer(f"{report.application}: {', '.join(counts)}.{ending}", attrs.asdict(report))
    if wants_json():
        return
    if report.damaged_lines:
        note(f"Lines that are torn or malformed, and were passed over: {report.damaged_lines:,}.")
    if report.incomplete_runs:
        note(
            f"Runs that read or wrote something which the log does not name in full: {report.incomplete_runs:,}. "
            "If those are files, raise spark.sql.maxMetadataStringLength."
        )
    for cause in report.problems[:_SHOWN]:
        note(f"Refused: {cause}", urgent=True)
    if report.refused > _SHOWN:
        note(f"... and {report.refused - _SHOWN:,} more.")

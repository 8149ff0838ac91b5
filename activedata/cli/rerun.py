"""`activedata rerun`."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from pathlib import Path

import click

from activedata import Client, InvalidInput
from activedata.cli.definitions import run_file
from activedata.cli.failures import Exit
from activedata.cli.journal import journal, stopped_by_signals
from activedata.cli.options import json_option, load_config, open_client, url_option, wants_json
from activedata.cli.output import emit_json, note, progress, safe, safe_lines
from activedata.errors import quote, suggest
from activedata.handlers.rerun import Pipeline, Report, TaskRun
from activedata.handlers.rerun.following import Follower
from activedata.handlers.rerun.runner import Options, Progress
from activedata.logs import logger

_REHEARSED = {"ran": "would run", "blocked": "may run", "withdrawn": "would withdraw"}


@click.command()
@click.argument("names", nargs=-1, metavar="[PIPELINE | FILE.py]...")
@click.option("--dry-run", is_flag=True, help="List what would run, and change nothing.")
@click.option("--why", is_flag=True, help="Give the reason for each.")
@click.option("-j", "--jobs", type=click.IntRange(1, 1_024), default=1, metavar="N", help="Run this many at once.")
@click.option("--follow", is_flag=True, help="Keep running, and react as files change. Others may share the work.")
@click.option("--no-watch", is_flag=True, help="With --follow, rely on a watcher that runs elsewhere.")
@url_option
@json_option
def rerun(names: tuple[str, ...], dry_run: bool, why: bool, jobs: int, follow: bool, no_watch: bool) -> None:
    """Bring results up to date, and redo only what a change has touched.

    It runs the pipelines in activedata.toml, or those that a Python file assigns to names. The exit status is 1 unless
    every result is then fresh.
    """
    if (dry_run and follow) or (no_watch and not follow):
        raise click.UsageError("--dry-run does not go with --follow, and --no-watch goes only with it.")
    pipelines = _pipelines(names, dry_run)
    if follow:
        _follow(pipelines, jobs, not no_watch)
        return
    reports = [(_rehearse if dry_run else _run)(pipeline, jobs, why) for pipeline in pipelines]
    if not dry_run and not all(report.ok for report in reports):
        click.get_current_context().exit(Exit.PROBLEMS)


def _pipelines(names: tuple[str, ...], dry_run: bool) -> list[Pipeline]:
    found: list[Pipeline] = []
    for file in [name for name in names if name.endswith(".py")]:
        # As with `python FILE`, __file__ is absolute, or values made from it would count as other code.
        own = [value for value in run_file(Path(file).absolute()).values() if isinstance(value, Pipeline)]
        if not own:
            raise InvalidInput(f"{file} has no pipeline. Assign one to a name at its top level.")
        found += dict.fromkeys(own)
    if (wanted := [name for name in names if not name.endswith(".py")]) or not names:
        config = load_config()
        if not config.tables.get("pipelines"):
            raise InvalidInput("There is no [pipelines.NAME] in activedata.toml. Declare one, or give a Python file.")
        is_new = "://" not in config.url and not Path(config.url).exists()
        ad = _scratch_client() if dry_run and is_new else open_client(create=not dry_run)
        declared = {each.name: each for each in Pipeline.from_config(ad, config)}
        for name in wanted:
            if name not in declared:
                raise InvalidInput(f"There is no pipeline {quote(name)}.{suggest(name, declared)}")
        found += [declared[name] for name in wanted or declared]
    return found


def _scratch_client() -> Client:
    """Before the first run there is no store, and a dry run makes none."""
    from activedata.cli.options import named_url
    from activedata.testing import TemporaryService

    return open_client() if named_url() else click.get_current_context().with_resource(TemporaryService()).client


def _rehearse(pipeline: Pipeline, jobs: int, why: bool) -> Report:
    report = pipeline.run(dry_run=True)
    for kind, words in _REHEARSED.items():
        for run in getattr(report, kind):
            _tell(pipeline, words, run, why)
    counts = f"{len(report.ran):,} would run, {len(report.blocked):,} may run, {len(report.skipped):,} up to date"
    note(f"{pipeline.name}: {counts}.")
    return report


def _run(pipeline: Pipeline, jobs: int, why: bool) -> Report:
    with progress(pipeline.name) as advance:
        report = pipeline.run(jobs=jobs, progress=_teller(pipeline, why, advance))
    for kind in ("withdrawn", "blocked"):
        for run in getattr(report, kind):
            _tell(pipeline, kind, run, why or kind == "blocked")
    for message in report.notes:
        note(message, urgent=True)
    note(f"{pipeline.name}: {report}.")
    return report


def _teller(pipeline: Pipeline, why: bool, advance: Callable[[int, int], None]) -> Progress:
    def tell(kind: str, run: TaskRun, done: int, due: int) -> None:
        if kind not in ("skipped", "blocked"):
            _tell(pipeline, kind, run, why or kind == "stale")
        advance(done, due)

    return tell


def _tell(pipeline: Pipeline, outcome: str, run: TaskRun, why: bool) -> None:
    if wants_json():
        names = {"pipeline": pipeline.name, "task": run.task, "output": run.output}
        emit_json({**names, "outcome": outcome, "reason": run.reason, "error": run.error, "traceback": run.traceback})
        return
    words = click.style(outcome, fg="red" if run.error else None)
    click.echo(f"{words}  {run.task}  {safe(run.output)}" + safe(f"  ({run.reason})" * why))
    if run.error:
        click.echo("\n".join(f"    {line}" for line in safe_lines(run.traceback or run.error).split("\n")), err=True)
        if run.traceback and run.error.partition("\n")[0] not in run.traceback:
            click.echo(f"    {safe(run.error)}", err=True)


def _follow(pipelines: list[Pipeline], jobs: int, watch: bool) -> None:
    clients, stopping = list(dict.fromkeys(each.ad for each in pipelines)), threading.Event()

    def stop() -> None:
        stopping.set()
        clients[0].stop(0)

    def log(kind: str, run: TaskRun, done: int, due: int) -> None:
        if kind in ("ran", "stale") or (kind == "failed" and run.reason != "it failed last time"):
            write = logger(__name__).error if run.error else logger(__name__).info
            write(kind, task=run.task, output=run.output, reason=run.error or run.reason)

    with journal(), stopped_by_signals(stop, lambda: None), contextlib.ExitStack() as stack:
        for pipeline in pipelines:
            stack.enter_context(Follower(pipeline, Options(jobs, log, stopping=stopping.is_set), watch))
        for ad in clients[1:]:
            ad.start()
            stack.callback(ad.stop)
        logger(__name__).info("ready", pipelines=", ".join(each.name for each in pipelines))
        if not stopping.is_set():
            clients[0].run()
        logger(__name__).info("stopped")

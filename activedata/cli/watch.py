"""`activedata watch`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from typing import Any

import attrs
import click

from activedata import Client, Config, Event, InvalidInput, InvalidStore
from activedata.adapters.files import FILE, Folder, Locations, Summary, Watcher, escape_path
from activedata.adapters.files.folder import unused_models
from activedata.adapters.files.watcher import no_such_folder
from activedata.cli import records
from activedata.cli.arguments import DURATION
from activedata.cli.failures import Exit
from activedata.cli.options import json_option, load_config, open_client, url_option, wants_json
from activedata.cli.output import emit_json, note, progress, safe
from activedata.cli.phrases import event_line
from activedata.handlers import forecasts

_NAMED = 5
_OUTCOMES = {
    "create": "new",
    "ready": "ready",
    "modify": "modified",
    "rename": "renamed",
    "remove": "removed",
    "doubt": "doubted",
    "confirm": "confirmed",
}


@click.command()
@click.argument("paths", nargs=-1, metavar="[DIR]...")
@click.option("--once", is_flag=True, help="Scan, wait until what was found has settled, and stop.")
@click.option("--settle", type=DURATION, help="How long a file must be still to be complete.  [default: 5s]")
@click.option("--marker", metavar="NAME", help="Also wait for this file beside it: _SUCCESS, {name}.done, {stem}.ok.")
@click.option("--ignore", multiple=True, metavar="PATTERN", help="Pass over these names. Repeat for more.")
@click.option("--rescan", type=DURATION, help="The time between full scans.  [default: 1m]")
@click.option("--timeout", type=DURATION, help="With --once, how long to wait for writers.  [default: 10m]")
@click.option("--accept-missing", is_flag=True, help="With --once, record as removed the files of vanished storage.")
@click.option("--end-orphans", is_flag=True, help="With --once, end the items left by another model or prefix.")
@click.option("--forecast", is_flag=True, help="Also sample how full each folder's disk is, and say when it fills.")
@url_option
@json_option
def watch(
    paths: tuple[str, ...],
    once: bool,
    ignore: tuple[str, ...],
    timeout: str | None,
    accept_missing: bool,
    end_orphans: bool,
    forecast: bool,
    **settings: Any,
) -> None:
    """Follow the files in folders as they appear, become complete, change, move and go.

    Without DIR, it watches the folders in activedata.toml. It only ever reads them. With --once, the exit status is 1
    if there is an alarm or a file is still being written.
    """
    for flag, used in {"--accept-missing": accept_missing, "--end-orphans": end_orphans, "--timeout": timeout}.items():
        if used and not once:
            raise click.UsageError(f"{flag} needs --once.")
    if accept_missing and not paths:
        raise click.UsageError("--accept-missing needs the DIR whose files are gone.")
    config = load_config()
    locations = Locations.from_config(config)
    given = {name: value for name, value in settings.items() if value is not None}
    folders = [attrs.evolve(each, ignore=each.ignore + ignore, **given) for each in _folders(paths, config)]
    gauged = [each for each in folders if forecast or each.forecast is not False]
    if gauged:
        forecasts.require("numpy")
        from activedata.handlers.forecasts import disks

        for folder in gauged:
            disks.Settings.of(folder)  # a mistake in them creates no store
    ad = _open(folders, config)
    for folder in folders:
        if locations.resolve_real(folder.path).location is None and (unused := unused_models(config)):
            note(f'{folder.path} is in no location, so its files have the model "file", not "{unused[0]}".')
    if not once:
        watcher = Watcher(ad, folders, locations=locations, on_event=_print_event)
        with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:  # SIGTERM comes as one too
            note(f"Watching {', '.join(folder.path for folder in watcher.folders)}. Ctrl-C stops.")
            if gauged:
                gauges = [disks.DiskGauge(ad, each, locations=locations, on_event=_print_event) for each in gauged]
                stack.enter_context(disks.sampling(gauges))
            watcher.run()
        return
    with progress("Settling and reading") as report:
        summary = Watcher(ad, folders, locations=locations).once(
            timeout="10m" if timeout is None else timeout,
            accept_missing=accept_missing,
            end_orphans=end_orphans,
            progress=report,
        )
    sampled = [disks.DiskGauge(ad, each, locations=locations).sample() for each in gauged]
    _print_summary(summary, [each.in_sight() for each in sampled if each])
    if summary.alarms or summary.unsettled:
        click.get_current_context().exit(Exit.PROBLEMS)


def _folders(paths: Sequence[str], config: Config) -> list[Folder]:
    configured = Folder.from_config(config)
    if not paths and not configured:
        raise InvalidInput("Name a folder to watch, or describe one in activedata.toml under [watch.NAME].")
    return [_with_settings(Folder(path), configured) for path in paths] or configured


def _with_settings(folder: Folder, configured: list[Folder]) -> Folder:
    """A part of a configured folder has its settings, so that naming it never gets round a marker."""
    around = [each for each in configured if folder.top.startswith(each.top)]
    if not around:
        return folder
    nearest = max(around, key=lambda each: len(each.top))
    below = folder.top.removeprefix(nearest.top)
    return attrs.evolve(nearest, path=folder.path, ignore=[each.removeprefix(below) for each in nearest.ignore])


def _open(folders: list[Folder], config: Config) -> Client:
    """The store, with the configuration's models. A mistyped folder creates no store."""
    try:
        ad = open_client()
    except InvalidStore:
        for folder in folders:
            if not os.path.isdir(folder.path):
                raise no_such_folder(folder.path) from None
        ad = open_client(create=True)
    if config.models:
        lacking = FILE.name not in {*ad.models(), *(model.name for model in config.models)}
        with config.blame():
            ad.register(*config.models, *[FILE] * lacking)
    return ad


def _print_event(event: Event) -> None:
    if wants_json():
        emit_json(records.event(event))
    else:
        message = event.facts.get("message") if event.model == forecasts.METRIC.name else None
        line = event_line(event, kind_width=len(f"{event.model}.confirm"))
        click.echo(f"{line}  {safe(message)}" if message else line)


def _print_summary(summary: Summary, disks: list[forecasts.Forecast]) -> None:
    if wants_json():
        lists = {"unmarked": summary.unmarked, "unsettled": summary.unsettled}
        record = attrs.asdict(summary) | {name: list(map(escape_path, paths)) for name, paths in lists.items()}
        outlooks = [attrs.asdict(each) | {"message": each.message} for each in disks]
        emit_json(record | {"disks": outlooks} if disks else record)
        return
    news = [f"{summary.events[name]:,} {word}" for name, word in _OUTCOMES.items() if name in summary.events]
    skipped = f" Skipped {summary.skipped:,} (ignored names, links, special files)." if summary.skipped else ""
    click.echo(f"{summary.files:,} file{'s' * (summary.files != 1)}: {', '.join(news) or 'no change'}.{skipped}")
    for disk in disks:
        click.echo(safe(f"{disk.id} is {disk.value:.1f}% full. {disk.message}"))
    for label, paths in (("Waiting for a marker", summary.unmarked), ("Still being written", summary.unsettled)):
        if paths:
            more = f" and {len(paths) - _NAMED:,} more" if len(paths) > _NAMED else ""
            note(f"{label}: {', '.join(map(str, paths[:_NAMED]))}{more}")
    for message in summary.alarms:
        note(f"Alarm: {message}", urgent=True)

"""`activedata flow`."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any, Literal, NoReturn, TypeVar

import click

from activedata import InvalidInput, flows
from activedata.cli.arguments import mapping
from activedata.cli.failures import Exit
from activedata.cli.layout import table
from activedata.cli.options import json_option, load_config, open_client, url_option, wants_json
from activedata.cli.output import answer, emit_json, note, safe, safe_lines
from activedata.cli.phrases import count
from activedata.dataflow.findings import Suspect
from activedata.dataflow.task import shorten
from activedata.errors import quote
from activedata.flows import inputs
from activedata.flows.engines import ENGINES
from activedata.flows.flow import Flow, InvalidFlow, Problem
from activedata.flows.model import REUSED
from activedata.flows.report import FlowFailed, Report

F = TypeVar("F", bound=Callable[..., Any])

_COMMANDS = {
    "check": None,
    "draw": "flow_draw",
    "illustrate": "flow_illustrate",
    "run": None,
    "explain": None,
    "blocks": "flow_draw",
}
_SHOWN = 5
_EXPLAINED = 100
_engine = click.option("--engine", type=click.Choice(ENGINES), default="local", help="By default, this process.")


def of_a_flow(command: F) -> F:
    """Gives it `file` and `params`, for `load`."""
    params = click.option("--param", "-p", "params", multiple=True, metavar="NAME=VALUE", help="Give a parameter.")
    return click.argument("file")(params(url_option(json_option(command))))


def load(file: str, params: tuple[str, ...], status: Exit = Exit.INVALID) -> Flow:
    """If it has problems, lists them and exits."""
    if wrong := next((each for each in params if "=" not in each), None):
        raise click.UsageError(f"A parameter is written NAME=VALUE, not {quote(wrong)}.")
    try:
        return flows.load(file, mapping((each.partition("=")[::2] for each in params), "parameter"))
    except InvalidFlow as error:
        _reject(error.problems, status)


def _reject(problems: list[Problem], status: Exit) -> NoReturn:
    if wants_json():
        emit_json({"ok": False, "problems": [each._asdict() for each in problems]})
    for problem in () if wants_json() else problems:
        click.echo(safe(problem), err=status != Exit.PROBLEMS)
    sys.exit(status)


class _Group(click.Group):
    """It takes in the commands of the modules that build on this one."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if (module := _COMMANDS.get(cmd_name)) and cmd_name not in self.commands:
            for command in importlib.import_module(f"{__package__}.{module}").COMMANDS:
                self.add_command(command)
        return super().get_command(ctx, cmd_name)


@click.group(cls=_Group)
@url_option
@json_option
def flow() -> None:
    """Check, preview and run a job that a file describes: a topology in YAML, or a script in Pig Latin."""


@flow.command()
@of_a_flow
def check(file: str, params: tuple[str, ...]) -> None:
    """Find a flow's mistakes, each with its line, and run nothing."""
    checked = load(file, params, Exit.PROBLEMS)
    try:
        inputs.check(checked)
    except InvalidInput as error:
        note(f"{error} It must be there when the flow runs.")
    if clashes := [Problem(block.site.file, block.site.line, str(error)) for block, error in inputs.clashes(checked)]:
        _reject(clashes, Exit.PROBLEMS)
    blocks = [block.name for block in checked.blocks]
    record = {"ok": True, "problems": [], "name": checked.name, "blocks": blocks}
    answer(f"{checked.name} is sound: {count(len(blocks), 'block')}.", record)


@flow.command()
@of_a_flow
@_engine
@click.option("--overwrite", is_flag=True, help="Replace outputs that exist.")
@click.option("--cache", is_flag=True, help="Keep blocks' results, and reuse those that no change has touched.")
@click.option("--timings", is_flag=True, help="Run one block at a time, and say how long each took.")
@click.option(
    "--on-crash",
    type=click.Choice(["fail", "skip", "pause"]),
    default="fail",
    help="What to do with a record that makes a block raise. A pause waits for `activedata debug`.",
)
def run(
    file: str,
    params: tuple[str, ...],
    engine: str,
    overwrite: bool,
    cache: bool,
    timings: bool,
    on_crash: Literal["fail", "skip", "pause"],
) -> None:
    """Run a flow, and record the run, its blocks and its files."""
    loaded, printed = load(file, params), list[str]()
    options: dict[str, Any] = {"overwrite": overwrite, "cache": cache, "timings": timings, "on_crash": on_crash}
    if not any(block.is_target for block in loaded.blocks):
        note("The flow prints and writes nothing, so no block runs. A script needs a DUMP or a STORE.")
    show = printed.append if wants_json() else _print_safely if sys.stdout.isatty() else _print
    try:
        report = flows.run(open_client(create=True), loaded, engine=engine, show=show, config=load_config(), **options)
    except FlowFailed as error:
        _fail(error)
    if wants_json():
        found: dict[str, Any] = {"reported": report.reported, "suspects": [*map(_document, report.suspects)]}
        found |= {"skipped": report.skipped, "culprits": [*map(_document, report.culprits)]}
        blocks = [each._asdict() for each in report.blocks]
        emit_json(
            {"ok": True, "run": report.run, "blocks": blocks, "outputs": report.outputs, "printed": printed, **found}
        )
    else:
        _summarize(report, timings)


def _fail(error: FlowFailed) -> NoReturn:
    if wants_json():
        culprit = error.culprit and _document(error.culprit)
        emit_json({"ok": False, "block": error.block, "error": str(error), "culprit": culprit})
    else:
        click.echo(safe_lines(str(error)), err=True)
    sys.exit(Exit.PROBLEMS)


def _print(line: str) -> None:
    sys.stdout.write(f"{line}\n")


def _print_safely(line: str) -> None:
    _print("\t".join(map(safe_lines, line.split("\t"))))


def _summarize(report: Report, timings: bool) -> None:
    sys.stdout.flush()
    if timings:
        times = ["" if each.seconds is None else f"{each.seconds * 1000:,.1f} ms" for each in report.blocks]
        rows = [
            [safe(each.name), safe(each.kind), each.place, time]
            for each, time in zip(report.blocks, times, strict=True)
        ]
        table(["block", "kind", "outcome", "time"], rows)
    elif reused := [each.name for each in report.blocks if each.place == REUSED]:
        note(f"Reused {', '.join(reused)}.")
    for name, number in (+report.reported).items():
        note(f"{count(number, 'record')}: {name}", urgent=True)
        _list([each for each in report.suspects if name in each.tags], number)
    _list_skipped(report.culprits, report.skipped)
    for output in report.outputs:
        note(f"Wrote {output}")


def _list_skipped(culprits: list[Suspect], total: int) -> None:
    if total:
        note(f"{count(total, 'record')} skipped, for crashing a block", urgent=True)
        _list(culprits, total)


def _list(suspects: list[Suspect], total: int) -> None:
    for each in suspects[:_SHOWN]:
        where = f"{each.file}:{each.line}" if each.file else each.operator
        note(f"  {where}: {each.shown}" + f" ({each.error})" * bool(each.error))
    if total > _SHOWN:
        note("  `activedata ls suspect` lists up to 100.")


def _document(suspect: Suspect) -> dict[str, Any]:
    places = {"file": suspect.file, "line": suspect.line, "operator": suspect.operator}
    return {"record": suspect.shown, "error": suspect.error, **places}


@flow.command()
@of_a_flow
@click.argument("block")
@click.argument("text")
@_engine
def explain(file: str, params: tuple[str, ...], block: str, text: str, engine: str) -> None:
    """Give just enough input lines for the records of BLOCK that contain TEXT. It writes no output.

    Records that crash a block are skipped. If only such records contain TEXT, it gives their lines.
    """
    loaded = load(file, params)
    loaded.output(block)  # so that a wrong name makes no store
    try:
        with flows.debug(open_client(create=True), loaded, engine=engine, on_crash="skip", config=load_config()) as own:
            explanation, outputs, crashed = own.explain(block, text)
            culprits, skipped = own.crashes.culprits(), own.job.skipped
    except FlowFailed as error:
        _fail(error)
    if wants_json():
        records = [
            {"file": each.file, "line": each.line, "record": shorten(each.record)} for each in explanation.records
        ]
        found = {"skipped": skipped, "culprits": [*map(_document, crashed or culprits)]}
        emit_json({"id": explanation.id, "outputs": outputs, "records": records, **found})
        return
    _list_skipped(culprits, skipped)
    shown, lead = outputs or [each.shown for each in crashed], "The crash on " * bool(crashed)
    click.echo(safe(lead + ", ".join(shown[:_SHOWN]) + ", ..." * (len(shown) > _SHOWN)) + " comes from:")
    for each in explanation.records[:_EXPLAINED]:
        click.echo(safe(f"  {each.file or 'record'}:{each.line}  {shorten(each.record)}"))
    if len(explanation.records) > _EXPLAINED:
        note(f"And {len(explanation.records) - _EXPLAINED:,} more, which --json lists.")

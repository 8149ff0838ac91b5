"""`activedata exec`."""

from __future__ import annotations

import os
import shutil
import signal
from typing import Any

import click

from activedata.adapters.provenance import Run, description
from activedata.adapters.provenance.run import PARENT
from activedata.adapters.transfer.wrappers.process import Tool
from activedata.cli.arguments import FACT, mapping, reference
from activedata.cli.options import json_option, load_config, open_client, url_option, wants_json
from activedata.cli.output import json_line
from activedata.cli.tools import attended, end, find
from activedata.client.documents import ref_documents

_SCRIPT_WITHIN = 4
"""How many of a command's first words may be its script, as in `uv run python train.py`."""
_SOURCE = (".py", ".sh", ".bash", ".r", ".jl", ".pl", ".rb", ".js", ".m", ".awk", ".sql", ".jar", ".ipynb")


class CommandFailed(Exception):
    pass


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.option("--reads", multiple=True, metavar="PATH", help="An input: a file, folder, quoted pattern or URI.")
@click.option("--writes", multiple=True, metavar="PATH", help="An output, named in the same ways.")
@click.option("--reads-item", multiple=True, nargs=2, metavar="MODEL ID", help="An input that is no file.")
@click.option("--writes-item", multiple=True, nargs=2, metavar="MODEL ID", help="An output that is no file.")
@click.option("--name", metavar="JOB", help="The job that this is a run of. By default, the script's name.")
@click.option("--param", "params", multiple=True, type=FACT, help="A parameter to record, beside the command line.")
@click.option("--code", metavar="VERSION", help="The code's version. By default, the script's checksum.")
@url_option
@json_option
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- COMMAND...")
def exec(
    reads: tuple[str, ...],
    writes: tuple[str, ...],
    reads_item: tuple[tuple[str, str], ...],
    writes_item: tuple[tuple[str, str], ...],
    name: str | None,
    params: tuple[tuple[str, Any], ...],
    code: str | None,
    command: tuple[str, ...],
) -> None:
    """Run a command, and record what it read and wrote.

    It ends as the command does. Unless that is with status 0, the run has failed and produces nothing.
    """
    tool, script = find(command[0]), _script(command, {*reads, *writes})
    run = Run(
        open_client(create=True),
        name or description.command([os.path.basename(script)])[0],
        params=mapping(params, "parameter") or None,
        code=code,
        caller=script,
        facts={"command": [word[:1_000] for word in description.command(command[:50])]},
        config=load_config(),
    )
    status = 0
    try:
        with run:
            if inputs := [*reads, *(reference(*pair) for pair in reads_item)]:
                run.reads(*inputs)
            if outputs := [*writes, *(reference(*pair) for pair in writes_item)]:
                run.writes(*outputs)
            status = _attend(tool, command, run)
            if status in (-signal.SIGINT, -signal.SIGTERM):
                raise KeyboardInterrupt
            if status:
                raise CommandFailed(f"exit status {status}" if status > 0 else f"killed by signal {-status}")
    except (CommandFailed, KeyboardInterrupt):
        if not status:
            raise
    if wants_json():  # stdout is the command's
        record = {"run": run.id, "status": status, "inputs": ref_documents(run.inputs)}
        click.echo(json_line(record | {"outputs": ref_documents(run.outputs)}), err=True)
    end(status)


def _attend(tool: Tool, command: tuple[str, ...], run: Run) -> int:
    return attended(tool, lambda: tool.run(command[1:], os.environ | {PARENT: run.id}))


def _script(command: tuple[str, ...], data: set[str]) -> str:
    """The first file among the leading words that has the suffix of source code, or else the program."""
    for word in command[1:_SCRIPT_WITHIN]:
        if word not in data and word.lower().endswith(_SOURCE) and os.path.isfile(word):
            return word
    return shutil.which(command[0]) or command[0]

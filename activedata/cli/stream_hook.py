"""`activedata stream hook` and `relay`: the two halves of watching a JVM topology."""

from __future__ import annotations

import sys

import click

from activedata.cli.options import json_option, named_url, url_option
from activedata.cli.output import answer


@click.command()
@click.option("--classpath", metavar="PATH", help="Storm's jars. By default $STORM_HOME/lib-worker/*.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False),
    default="activedata-storm.jar",
    show_default=True,
    metavar="FILE",
    help="The jar to write.",
)
@url_option
@json_option
def hook(classpath: str | None, output: str) -> None:
    """Build the task hook for JVM topologies.

    This takes a JDK. Put the jar on the workers' class path, and name activedata.storm.Hook in the topology's
    topology.auto.task.hooks.
    """
    from activedata.adapters.storm.hook import HOOK, build_hook

    build_hook(output, classpath)
    answer(f"Wrote {output}. Name {HOOK} in topology.auto.task.hooks.", {"jar": output, "class": HOOK})


@click.command()
@url_option
@json_option
def relay() -> None:
    """Report what a worker's task hooks write to stdin.

    The hook runs this by itself. The topology's activedata.url comes before --url.
    """
    from activedata.adapters.storm.relay import relay_lines

    relay_lines(sys.stdin.buffer, named_url())


COMMANDS = [hook, relay]

"""The `activedata` command. To add a command, write it in a module of this package and list it in `COMMANDS`."""

import click

from activedata.cli.options import json_option, url_option
from activedata.cli.program import Program

COMMANDS = {
    "Start": {"demo": "demo", "register": "models", "watch": "watch"},
    "Look": {"show": "show", "ls": "listing", "tail": "listing", "alarms": "listing", "models": "models"},
    "Exchange": {"check": "check", "draw": "draw", "export": "export", "pnml": "pnml"},
    "Transfers": {"rsync": "wrappers", "rclone": "wrappers", "ingest": "ingest", "globus": "globus"},
    "Surveillance": {"run": "run", "stuck": "stuck", "dataset": "datasets"},
    "Provenance": {"lineage": "lineage", "iql": "iql", "exec": "execute", "recall": "recalls"},
    "Jobs": {"flow": "flow", "rerun": "rerun", "debug": "debug", "profile": "profile"},
    "Streams": {"stream": "stream", "route": "route", "forecast": "forecast"},
    "Custody": {"audit": "audit", "release": "release", "hold": "holds", "unhold": "holds"},
    "Report": dict.fromkeys(["create", "publish", "annotate", "link", "unlink"], "writing"),
    "Handlers": dict.fromkeys(["subs", "dead-letters", "redrive"], "subscriptions"),
    "Deploy": {"ui": "ui", "serve": "serve", "status": "health", "doctor": "health"},
    "Upkeep": dict.fromkeys(["prune", "backup", "verify"], "upkeep") | {"copy": "copy"},
}
"""Under each heading of the help, each command and its module, which is imported only when it is needed."""


@click.group("activedata", cls=Program, sections=COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@url_option
@json_option
@click.version_option(package_name="activedata", message="%(package)s %(version)s")
def main() -> None:
    """Know where each piece of data is in its life, across every system that touches it."""

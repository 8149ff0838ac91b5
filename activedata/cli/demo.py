"""`activedata demo`: the archiving story, on files made for it and with one copy spoilt on purpose."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import click

import activedata
from activedata import Client, Event, InvalidInput
from activedata.adapters.files import Folder, Locations, Watcher
from activedata.adapters.files.archiving import Archiver
from activedata.cli.options import wants_json
from activedata.cli.output import safe
from activedata.cli.show import print_story
from activedata.errors import quote

_UNLUCKY = "frame-002.pgm"
_GUARD = '"image" in tags or "table" in tags'
_CONFIG = """\
[locations.detector]
paths = ["landing"]
prefix = "file://detector"
model = "landing"

[locations.vault]
paths = ["archive"]
prefix = "file://vault"
model = "archive"

[watch.detector]
path = "landing"
settle = "0.2s"
"""


@click.command()
@click.argument("folder", required=False, metavar="[DIR]")
def demo(folder: str | None) -> None:
    """Follow a few real files from a detector into an archive, where one bad copy is caught.

    Everything is made in DIR, which must be new or empty, or else in a temporary folder. It is left for you to explore.
    """
    if wants_json():
        raise click.UsageError("The demo tells a story, and has no JSON form.")
    scratch = _scratch(folder)
    landing, archive = scratch / "landing", scratch / "archive"
    (scratch / "activedata.toml").write_text(_CONFIG)
    config = activedata.Config.load(scratch / "activedata.toml")
    locations = Locations.from_config(config)

    with activedata.connect(config.url, name="demo") as ad:
        Archiver(ad, locations, landing, archive, where=_GUARD, copy=_UnreliableCopy())

        _heading(f"1. Files land in {landing}. The watcher checksums each, and taggers label it.")
        _land(landing)
        Watcher(ad, Folder.from_config(config), locations=locations).once()
        for item in ad.find("landing", place="Ready"):
            tags = ", ".join(sorted(item.tags)) or "no tags"
            _row(item.id, f"{item.facts['size']:>6,} bytes  {item.facts['checksum'][:19]}...  {tags}")

        _heading(f"2. Handlers copy and verify the files where {_GUARD}.")
        click.echo("   Each copy has its checksum in its name, so no later file can overwrite it.")
        if ad.drain().dead:
            raise click.ClickException(f"A handler failed: {ad.dead_letters()[0].error}")
        for event in ad.follow(["archive.verify", "archive.reject"], since=0, timeout=0):
            _row(event.id, _verdict(event), width=32)

        _heading("3. The net grants a source file's release only once it has a verified copy.")
        _print_permissions(ad)

        _heading(f"4. The life of {_UNLUCKY}, across both systems:")
        unlucky = locations.resolve(landing / _UNLUCKY).id
        print_story(ad, "landing", unlucky)
        [copy] = [item.id for item in ad.lifecycle("landing", unlucky).items if item.model == "archive"]

    _heading("It is all still there. To explore:")
    program = shlex.quote(_program())
    for command in (
        f"cd {shlex.quote(str(scratch))}",
        f"{program} ls archive --place Verified",
        f"{program} show archive {copy}",
        f"echo 'one more line' >> landing/notes.txt && {program} watch --once",
        f"{program} tail",
    ):
        click.echo(f"  {safe(command)}")


class _UnreliableCopy:
    """Flips one bit in the first copy of one file. Its size stays right, so only a checksum can tell."""

    def __init__(self) -> None:
        self._struck = False

    def __call__(self, source: Path, target: Path) -> None:
        content = bytearray(source.read_bytes())
        if source.name == _UNLUCKY and not self._struck:
            self._struck = True
            content[len(content) // 2] ^= 1
        target.write_bytes(content)


def _scratch(folder: str | None) -> Path:
    if folder is None:
        return Path(tempfile.mkdtemp(prefix="activedata-demo-")).resolve()
    try:
        os.makedirs(folder, exist_ok=True)
        if os.listdir(folder):
            raise InvalidInput(f"{quote(folder)} is not empty. Name a new folder, or none.")
    except OSError as error:
        raise InvalidInput(f"The demo cannot use {quote(folder)}: {error.strerror}.") from None
    return Path(folder).resolve()


def _land(landing: Path) -> None:
    landing.mkdir()
    for number in (1, 2, 3):
        rings = bytes(((x - 64) ** 2 + (y - 64) ** 2) * number // 8 % 256 for y in range(128) for x in range(128))
        (landing / f"frame-{number:03}.pgm").write_bytes(b"P5\n128 128\n255\n" + rings)
    (landing / "exposures.csv").write_text("frame,seconds\n1,0.5\n2,0.5\n3,1.0\n")
    (landing / "notes.txt").write_text("The beam drifted after the second frame.\n")


def _verdict(event: Event) -> str:
    if event.transition == "archive.reject":
        found, expected = event.facts["found"][:19], event.facts["expected"][:19]
        return click.style(f"CORRUPT: {found}... is not {expected}...", fg="red", bold=True)
    return click.style("verified" + " on the second try" * (event.facts["attempts"] > 1), fg="green")


def _print_permissions(ad: Client) -> None:
    for item in ad.find("landing", place="Ready"):
        granted = "release" in ad.enabled("landing", item.id)
        _row(item.id, "may be deleted" if granted else click.style("must be kept: it has no copy", fg="yellow"))


def _program() -> str:
    """How to run this installation from any folder, whether or not it is on the PATH."""
    script = Path(sys.argv[0])
    if script.name != "activedata":
        script = Path(sys.executable).with_name("activedata")
    found = shutil.which("activedata")
    on_path = found and os.path.isabs(found) and (not script.exists() or script.samefile(found))
    return "activedata" if on_path else os.path.abspath(script)


def _heading(text: str) -> None:
    click.secho(f"\n{safe(text)}", bold=True)


def _row(id: str, text: str, width: int = 15) -> None:
    click.echo(f"   {id.rpartition('/')[2]:<{width}}{text}")

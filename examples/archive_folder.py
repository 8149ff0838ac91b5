"""Archive a folder of your own, and verify every copy. Your files are only read.

    python examples/archive_folder.py ~/photos /tmp/vault ['"image" in tags']

The second folder gets the copies, in archive/, and the store. Run it again to take up what has changed.
The models and handlers are in activedata.adapters.files.archiving: copy that file to make them your own.
"""

import argparse
import shlex
import sys
from pathlib import Path

import activedata
from activedata.adapters.files import Folder, Watcher
from activedata.adapters.files.archiving import archive_when_ready, locations_of


def main(source: Path, vault: Path, where: str | None) -> int:
    store, archive = vault / "activedata.db", vault / "archive"
    if not source.is_dir():
        sys.exit(f"{source} is not a folder.")
    if vault.resolve().is_relative_to(source.resolve()) or (archive.exists() and not store.exists()):
        sys.exit(f"{vault} must be outside {source}, and hold no archive/ that this program did not make.")
    locations = locations_of(source, archive)
    vault.mkdir(parents=True, exist_ok=True)

    with activedata.connect(store) as ad:
        archive_when_ready(ad, locations, source, archive, where=where)

        @ad.on(["archive.verify", "archive.reject"], name="report")
        def report(event: activedata.Event) -> None:
            print("verified" if event.transition == "archive.verify" else "CORRUPT ", event.id)

        summary = Watcher(ad, Folder(source, settle="1s"), locations=locations).once()
        ad.drain()

        problems = [*summary.alarms, *(f"{letter.event.id}: {letter.error}" for letter in ad.dead_letters())]
        problems += [f"{item.id} is corrupt" for item in ad.find("archive", place="Corrupt")]
        safe = sum("release" in ad.enabled("landing", item.id) for item in ad.find("landing", place="Ready"))

    print(*problems, f"{safe} of {summary.files} files have a verified copy.", sep="\n")
    print(f"Explore with: activedata ls --url {shlex.quote(str(store))}")
    return 1 if problems else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("vault", type=Path)
    parser.add_argument("where", nargs="?", help="archive only the files that satisfy this guard")
    try:
        sys.exit(main(**vars(parser.parse_args())))
    except activedata.ActiveDataError as error:
        sys.exit(str(error))

"""Archive a folder of your own, and verify every copy. Your files are only read.

    python examples/archive_folder.py ~/photos /tmp/vault ['"image" in tags']

The second folder gets the store, and the copies in archive/, each with its checksum in its name. Run it again to
take up what has changed: it also reads every copy, and makes again any that is lost or damaged.
The models and handlers are in activedata.adapters.files.archiving: copy that file to make them your own.
"""

import argparse
import shlex
import sys
from pathlib import Path

import activedata
from activedata.adapters.files import Folder, Watcher
from activedata.adapters.files.archiving import Archiver, locations_of

NEWS = {"archive.verify": "verified", "archive.reject": "CORRUPT", "archive.lose": "LOST", "archive.modify": "DAMAGED"}


def main(source: Path, vault: Path, where: str | None) -> int:
    store, archive = vault / "activedata.db", vault / "archive"
    if not source.is_dir():
        sys.exit(f"{source} is not a folder.")
    if vault.resolve().is_relative_to(source.resolve()) or (archive.exists() and not store.exists()):
        sys.exit(f"{vault} must be outside {source}, and hold no archive/ that this program did not make.")
    locations = locations_of(source, archive)
    vault.mkdir(parents=True, exist_ok=True)

    with activedata.connect(store) as ad:
        archiver = Archiver(ad, locations, source, archive, where=where)

        @ad.on(list(NEWS), name="report", replace=True)
        def report(event: activedata.Event) -> None:
            print(f"{NEWS[event.transition]:<8}", event.id)

        summary = Watcher(ad, Folder(source, settle="1s"), locations=locations).once()
        archiver.catch_up()
        ad.drain()

        problems = [*summary.alarms, *(f"{letter.event.id}: {letter.error}" for letter in ad.dead_letters())]
        problems += [f"{path} is still being written." for path in summary.unsettled]
        problems += [f"No good copy: {copy.id} is on {copy.tokens[0].place}." for copy in archiver.wanting()]
        safe = sum(1 for _ in archiver.safe())

    print(*problems, f"{safe} of {summary.files} files have a verified copy.", sep="\n")
    if summary.skipped:
        print(f"NOT archived, and not counted: {summary.skipped} more (temporary names, links, special files).")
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
    except OSError as error:
        sys.exit(f"Cannot use {error.filename or 'a folder'}: {error.strerror}.")

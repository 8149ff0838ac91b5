"""Writes the fixture for the present format: a store with something of every kind in it.

Run it once for a format, with `python -m tests.store.specimen`. A released format's fixture is never written again.
"""

import contextlib
import gzip
import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from activedata import NotEnabled, Tagger, Transition
from activedata.store.schema import FORMAT
from activedata.testing import TemporaryService
from tests.models import ARCHIVE, STORAGE, archived, written

FIXTURES = Path(__file__).parents[1] / "fixtures"
START = datetime(2026, 1, 1, tzinfo=UTC)


def fill(service):
    ad = service.client
    ad.register(STORAGE.extend(identity=["checksum"], taggers=[Tagger("jpg", name="*.jpg")]))
    ad.register(ARCHIVE.extend(transitions=[Transition("lose", "*")]))
    ad.create("archive", "pruned")
    ad.publish("archive.lose", "pruned")
    ad.create("storage", "stuck")
    service.advance("2d")
    ad.prune("1d")
    ad.retain("365d")

    @ad.on("storage.write", name="copy", tags=["jpg"], retries=0)
    def copy(event):
        ad.publish("storage.replicate", event.id)
        raise OSError("no tape")

    written(ad, "é.jpg", facts={"checksum": "abc", "exif": {"iso": [200, 0.5]}}, key="first")
    ad.drain()
    archived(ad, "é.jpg", "tape")
    with ad.batch() as batch:
        for number in range(2_000):
            batch.create("archive", str(number), part_of=[("archive", "tape")] if number < 3 else [])
        batch.checkpoint("reader", {"offset": 7})
    ad.close()  # which saves the tables, so that what follows is only in the log

    ad = service.connect("later")
    ad.publish("storage.rewrite", "é.jpg", derived_from=[("storage", "é.jpg")], key="second")
    ad.link(("storage", "stuck"), ("archive", "0"))
    with contextlib.suppress(NotEnabled):
        ad.publish("storage.delete", "é.jpg")
    ad.submit("storage.write", "early.jpg", park="1h")
    ad.claim("storage", "stuck", ttl="1h")
    return ad


def main():
    with TemporaryService(STORAGE, ARCHIVE, start=START) as service, tempfile.TemporaryDirectory() as scratch:
        fill(service).backup(copy := Path(scratch, "copy.db"))
        with copy.open("rb") as plain, gzip.GzipFile(FIXTURES / f"format-{FORMAT}.db.gz", "wb", mtime=0) as packed:
            shutil.copyfileobj(plain, packed)


if __name__ == "__main__":
    main()

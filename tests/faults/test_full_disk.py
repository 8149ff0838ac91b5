"""A real disk fills up: writing is refused, reading goes on, and nothing is lost when space returns.

Each scenario runs in a process of its own, in a private mount namespace with a small tmpfs.
"""

import contextlib
import itertools
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import activedata
from activedata import Unavailable
from activedata.service import ledger
from tests.faults.tally import Tally, item_of, prepare, step, steps_of, tally
from tests.support import eventually, lacking

pytestmark = pytest.mark.slow


@contextlib.contextmanager
def filled(folder, but=0):
    """Takes all the free space for the length of the block, but for so many bytes."""
    ballast = folder / "ballast"
    ballast.write_bytes(bytes(max(0, shutil.disk_usage(folder).free - but)))
    try:
        yield
    finally:
        ballast.unlink()


def publish_until_refused(ad, first):
    """Returns the number of the first step that was not acknowledged."""
    with pytest.raises(Unavailable, match="full"):
        for number in itertools.count(first):
            step(ad, "a", number)
    return number


def assert_exactly(ad, count):
    assert tally(steps_of(ad, "a"), promised=range(count), attempted=range(count)) == Tally()
    assert ad.verify().problems == ()


def publishing(ad, folder):
    count, other = 5, activedata.connect(ad.url)
    for number in range(count):
        step(ad, "a", number)
    for room in range(0, 200_000, 13_000):  # so that the disk fills at many points of a commit, and of a save
        with filled(folder, but=room):
            count = publish_until_refused(ad, count)
            with pytest.raises(Unavailable), ad.batch() as batch:
                for number in range(2_000):
                    batch.create("run", f"never/{number}", key=f"never/{number}")
                batch.checkpoint("cursor", 1)
            for reader in (ad, other):
                assert reader.item("run", item_of("a", count - 1)).facts == {"n": count - 1}
                assert (list(reader.find("run", prefix="never")), reader.checkpoint("cursor")) == ([], None)
                assert_exactly(reader, count)
        step(other, "a", count)
        count += 1
    assert_exactly(ad, count)


def reopening(ad, folder):
    with filled(folder, but=100_000):
        count = publish_until_refused(ad, 0)
        ad.close()
        with activedata.connect(ad.url) as reader:
            assert_exactly(reader, count)
    with activedata.connect(ad.url) as later:
        step(later, "a", count)
        assert_exactly(later, count + 1)


def submitting(ad, folder):
    with filled(folder):
        count = publish_until_refused(ad, 0)
        numbers = range(count, count + 200)
        receipts = [ad.submit("run.step", item_of("a", number), facts={"n": number}) for number in numbers]
        with pytest.raises(Unavailable, match="full"):
            ad.flush()
        assert not receipts[-1].done()
        assert len(steps_of(ad, "a")) < numbers.stop
    assert [receipt.result(30).facts["n"] for receipt in receipts] == list(numbers)
    assert_exactly(ad, numbers.stop)


def handling(ad, folder):
    reached, full, failures = threading.Event(), threading.Event(), []
    for number in range(100):
        step(ad, "a", number)

    @ad.on("run.step", name="echo", since=0, retries=0)
    def echo(event):
        if event.facts["n"] == 30:
            reached.set()
            full.wait(30)
        try:
            ad.publish("run.echo", event.id, facts={"echoed": event.facts["n"]})
        except Unavailable:
            failures.append(event.seq)
            raise

    ad.start()
    assert reached.wait(30)
    with filled(folder):
        count = publish_until_refused(ad, 100)
        full.set()
        eventually(lambda: failures)
        assert_exactly(ad, count)
    eventually(lambda: ad.subscriptions()[0].lag == 0)

    assert ad.dead_letters() == [], "a full disk is not the fault of the event"
    echoes = [(event.id, event.facts["echoed"]) for event in ad.follow("run.echo", since=0, timeout=0)]
    assert tally(echoes, promised=range(count), attempted=range(count)) == Tally()
    assert_exactly(ad, count)


def backing_up(ad, folder):
    with filled(folder, but=20_000):
        with pytest.raises(Unavailable, match="full"):
            ad.backup(folder / "copy.db")
        assert [path.name for path in folder.iterdir() if "copy" in path.name] == []
    ad.backup(folder / "copy.db")
    with activedata.connect(folder / "copy.db", create=False) as copy:
        assert len(list(copy.find("run"))) == 5


@pytest.mark.parametrize("scenario", ["publishing", "reopening", "submitting", "handling", "backing_up"])
def test_a_full_disk_loses_nothing_and_work_resumes_when_space_returns(scenario, tmp_path, pytestconfig):
    on_small_disk = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=16m tmpfs "$0" && exec "$@"', tmp_path]
    if not shutil.which("unshare") or subprocess.run([*on_small_disk, "true"], capture_output=True).returncode:
        lacking("a small tmpfs cannot be mounted under `unshare -rm` here")

    command = [*on_small_disk, sys.executable, "-m", "tests.faults.test_full_disk", scenario, tmp_path]
    result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, timeout=120)

    assert result.returncode == 0, result.stderr[-3_000:]


if __name__ == "__main__":
    ledger.TAIL_BYTES = 3_000
    with activedata.connect(Path(sys.argv[2], "store.db")) as client:
        prepare(client, "a")
        globals()[sys.argv[1]](client, Path(sys.argv[2]))

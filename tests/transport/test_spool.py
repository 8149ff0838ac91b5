"""Publishing that must not wait."""

import contextlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import activedata
from activedata import InvalidInput, NotEnabled, Unavailable, limits
from tests.models import ARCHIVE, STORAGE, archived, written
from tests.support import eventually

pytestmark = pytest.mark.slow

SUBMITTER = """
import sys, activedata
ad = activedata.connect(sys.argv[1])
for number in range(int(sys.argv[2]), int(sys.argv[3])):
    ad.submit("storage.replicate", "1", facts={"n": number})
"""


@pytest.fixture(autouse=True)
def item(ad):
    written(ad, "1")


def submit(client, numbers):
    return [client.submit("storage.replicate", "1", facts={"n": number}) for number in numbers]


def arrived(ad):
    return [event.facts["n"] for event in ad.follow("storage.replicate", since=0, timeout=0)]


def spooled(service):
    return sorted((service.path.parent / "spool").rglob("*.v1"))


def test_a_burst_survives_the_brokers_death_and_drains_in_order_once(service, ad, rabbitmq):
    receipts = submit(ad, range(200))
    rabbitmq.kill()
    try:
        receipts += submit(ad, range(200, 400))
        eventually(lambda: spooled(service))
    finally:
        rabbitmq.start()
    ad.publish("storage.replicate", "1", facts={"n": 400})
    assert arrived(ad) == list(range(401))
    assert [receipt.result().facts["n"] for receipt in receipts] == list(range(400))
    assert spooled(service) == []


def test_what_programs_leave_in_the_spool_is_sent_first_by_the_next(service, ad):
    service.stop()
    for span in (("0", "20"), ("20", "40")):
        done = subprocess.run([sys.executable, "-c", SUBMITTER, service.url, *span], capture_output=True, text=True)
        assert done.returncode == 0 and "left in the spool" in done.stderr
    assert all(path.stat().st_mode & 0o77 == 0 for path in (spooled(service)[0].parent, spooled(service)[0].parents[1]))
    service.start()
    with service.connect() as later:
        later.publish("storage.replicate", "1", facts={"n": 40})
    assert arrived(ad) == list(range(41))
    assert [path for path in (service.path.parent / "spool").glob("*/*") if path.is_dir()] == []


def test_commands_that_were_applied_unanswered_and_then_spooled_apply_once(service, ad, far, proxy):
    client = far()
    submit(client, [0])[0].result()
    proxy.freeze(requests=False)
    submit(client, range(1, 5))
    eventually(lambda: len(arrived(ad)) > 1)
    submit(client, range(5, 10))
    client.close()
    assert spooled(service)
    proxy.thaw()
    far().flush()
    assert arrived(ad) == list(range(10))


def test_a_full_spool_refuses_more_and_loses_nothing_that_it_took(service, ad, monkeypatch):
    monkeypatch.setattr(limits, "SPOOL_BYTES", 3 * 4_096)
    monkeypatch.setattr(limits, "SUBMITTED", 10)
    service.stop()
    taken = []
    with pytest.raises(Unavailable, match="has reached its limit"):
        for number in range(1_000):
            taken += submit(ad, [number])
    service.start()
    ad.flush()
    assert 10 < len(taken) < 50 and arrived(ad) == list(range(len(taken)))


def test_a_damaged_file_is_set_aside_and_reported_and_the_rest_go_on(service, ad):
    service.stop()
    for numbers in ([0], [1]):
        with activedata.connect(service.url) as client:
            submit(client, numbers)
    spooled(service)[0].write_bytes(b"torn")
    service.start()
    (later := service.connect()).flush()
    assert arrived(ad) == [1]
    assert "was damaged" in later.examine()[-1].detail


def test_a_permission_is_never_granted_out_of_the_spool(service, ad):
    archived(ad, "1", "tape")
    service.stop()
    with activedata.connect(service.url) as unaware:  # it has never seen the models
        receipt = unaware.submit("storage.delete", "1")
        service.start()
        with pytest.raises(InvalidInput, match="is a permission"):
            receipt.result(30)
    assert ad.item("storage", "1").live


def test_a_permission_does_not_overtake_what_another_program_left_in_the_spool(service, ad):
    archived(ad, "1", "tape")
    service.stop()
    with activedata.connect(service.url) as editor:
        editor.submit("storage.rewrite", "1")
    service.start()
    with pytest.raises(NotEnabled):
        ad.publish("storage.delete", "1")
    assert ad.item("storage", "1").version == 2


def test_a_spool_does_not_drain_into_another_store(service, ad, tmp_path):
    service.stop()
    submit(ad, [0])
    ad.close()
    with activedata.connect(tmp_path / "other.db") as other:
        other.register(STORAGE, ARCHIVE)
        written(other, "1")
    service.store = tmp_path / "other.db"
    service.start()
    (later := service.connect()).flush()
    assert arrived(later) == []
    assert "meant for another store" in later.examine()[-1].detail


def test_whatever_submit_takes_while_the_client_is_closing_arrives(service, ad):
    client, taken = service.connect(), []

    def keep_submitting(first):
        with contextlib.suppress(Unavailable):
            for number in range(first, first + 300):
                submit(client, [number])
                taken.append(number)

    with ThreadPoolExecutor() as pool:
        for first in (0, 1_000, 2_000):
            pool.submit(keep_submitting, first)
        eventually(lambda: taken)
        client.close()
    service.connect().flush()
    assert sorted(arrived(ad)) == sorted(taken)

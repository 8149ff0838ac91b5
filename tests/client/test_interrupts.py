"""Ctrl-C may land anywhere."""

import contextlib
import random
import signal
import threading

import pytest

import activedata
from activedata.store.sqlite import SQLite
from tests.models import ARCHIVE, STORAGE
from tests.support import eventually


@pytest.fixture
def ad(tmp_path):
    previous = signal.signal(signal.SIGPROF, signal.default_int_handler)
    with activedata.connect(tmp_path / "lab.db") as ad:
        ad.register(STORAGE, ARCHIVE)
        ad.create("storage", "1")
        yield ad
        assert ad.verify().problems == ()
    signal.signal(signal.SIGPROF, previous)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # one may land in a finalizer
def test_an_interrupted_client_goes_on_working_in_every_thread(ad):
    chance = random.Random(1)
    for number in range(300):
        with contextlib.suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_PROF, chance.uniform(0.0001, 0.002))
            for _ in range(3_000):  # all of these only if the interrupt is lost in a finalizer
                ad.item("storage", "1") if number % 3 else ad.annotate("storage", "1", facts={"n": number})
        other = threading.Thread(target=ad.create, args=("archive", str(number)), daemon=True)
        other.start()
        other.join(30)
        assert not other.is_alive()
    assert len(list(ad.find("archive"))) == 300


def test_an_interrupted_command_is_not_sent_with_a_later_one(ad, tmp_path):
    transport = ad._session.transport
    with contextlib.closing(SQLite(tmp_path / "lab.db", create=False)) as busy:
        busy.begin(write=True)
        ahead = threading.Thread(target=ad.create, args=("storage", "2"))
        ahead.start()
        eventually(lambda: transport.service.ledger.busy)
        main = threading.get_ident()
        interrupt = lambda: eventually(lambda: transport._jobs) and signal.pthread_kill(main, signal.SIGPROF)  # noqa: E731
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=interrupt).start()
            ad.publish("storage.write", "1")
    ahead.join()
    ad.create("storage", "3")
    assert ad.item("storage", "1").marking == {"storage.Created": 1}


@pytest.mark.parametrize("waiting", ["run", "drain"])
def test_a_signal_that_does_not_wake_the_main_thread_still_ends_its_wait(ad, waiting, request):
    """One that goes to another thread stands for one that comes just as the main thread falls asleep."""
    request.addfinalizer((over := threading.Event()).set)

    @ad.on("storage.create", name="strike")
    def strike(event):
        over.wait(0.2)  # by when the main thread is likely to be asleep
        signal.pthread_kill(threading.get_ident(), signal.SIGPROF)
        return waiting == "drain" and over.wait()

    ad.create("storage", "2")
    with pytest.raises(KeyboardInterrupt):
        getattr(ad, waiting)()

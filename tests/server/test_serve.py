"""`activedata serve`, `status` and `doctor` as real processes, and workers that die or take long."""

import contextlib
import json
import re
import signal
import socket
import sys
import threading
import time
import uuid

import pytest
from click.testing import CliRunner

import activedata
from activedata.cli import main
from activedata.server import Settings
from tests.cli.terminal import Terminal
from tests.models import ARCHIVE, STORAGE, written
from tests.servers.process import Process, free_port
from tests.servers.proxy import Proxy
from tests.support import eventually

pytestmark = pytest.mark.slow

WORKER = """
import os, sys, activedata
with activedata.connect(sys.argv[1]) as ad:
    @ad.on("storage.create", name="work", retries=0)
    def work(event):
        if event.id == "kills":
            os._exit(1)
        assert event.id != "raises"
        ad.publish("storage.write", event.id)
    ad.drain()
"""


@pytest.fixture
def url(rabbitmq):
    return rabbitmq.url(deployment=f"t{uuid.uuid4().hex[:12]}")


@pytest.fixture
def serve(tmp_path):
    """Starts a service, and returns it once it has logged an event, if one is named."""
    with contextlib.ExitStack() as started:

        def serve(store, url, until="ready"):
            command = [sys.executable, "-m", "activedata", "serve", "--json", "--url", store, "--broker", url]
            service = Process(command, tmp_path / f"{uuid.uuid4()}.log")
            started.callback(service.kill)
            service.wait_until(lambda: until in logged(service) if until else not service.running)
            return service

        yield serve


def logged(service):
    return [json.loads(line).get("event") for line in service.log.read_text().splitlines() if line.endswith("}")]


def test_it_says_when_it_is_ready_and_stops_cleanly(serve, url, tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{(name := uuid.uuid4().hex)}")
        systemd.settimeout(30)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
        service = serve(tmp_path / "lab.db", url)
        assert systemd.recv(100) == b"READY=1\nSTATUS=ready"
    with activedata.connect(url) as ad:
        ad.register(STORAGE, ARCHIVE)
        written(ad, "1")
    assert (service.stop(), logged(service)) == (0, ["created the store", "ready", "stopped"])
    with activedata.connect(tmp_path / "lab.db") as ad:
        assert ad.item("storage", "1").marking == {"storage.Written": 1}


@pytest.mark.parametrize(
    ("store", "fault"), [("sqlite", "SIGKILL"), ("postgresql", "SIGKILL"), ("postgresql", "SIGSTOP")]
)
def test_a_standby_takes_over_and_the_old_service_commits_nothing_stale(serve, url, request, tmp_path, store, fault):
    store = request.getfixturevalue("postgres").database() if store == "postgresql" else tmp_path / "lab.db"
    first, second = serve(store, url), serve(store, url, "standby")
    with activedata.connect(url) as ad:
        ad.register(STORAGE, ARCHIVE)
        written(ad, "1")
        first.send(signal.Signals[fault])
        for _ in range(5):
            ad.publish("storage.replicate", "1")
        assert "ready" in logged(second)
        if fault == "SIGSTOP":  # it wakes with copies of those requests in hand
            first.send(signal.SIGCONT)
            first.wait_until(lambda: "standby" in logged(first))
            second.stop()
        ad.publish("storage.replicate", "1")
        assert (ad.item("storage", "1").marking, ad.verify().problems) == ({"storage.Written": 7}, ())


def test_a_service_with_another_store_cannot_join_a_deployment(serve, url, tmp_path):
    serve(tmp_path / "right.db", url)
    wrong = serve(tmp_path / "wrong.db", url, until=None)
    assert (wrong.returncode, "ready" in logged(wrong)) == (5, False)
    assert "A service with another store, or a copy of this one, is answering" in wrong.log.read_text()


def test_a_wrong_password_ends_it_and_is_never_shown(serve, rabbitmq, tmp_path, monkeypatch):
    monkeypatch.setenv("ACTIVEDATA_LOG", "debug")
    service = serve(tmp_path / "lab.db", rabbitmq.url(password="hunter2"), until=None)
    said = service.log.read_text()
    assert service.returncode == 5 and "refused the user or the password" in said and "hunter2" not in said


def test_status_and_doctor_say_which_step_fails(service, ad, rabbitmq):
    def faults(url):
        checks = Terminal(url).one("doctor", "--timeout", "1s", status=1)["checks"]
        return {check["subject"]: check["detail"] for check in checks if not check["ok"]}

    service.clock.skip_to(time.time_ns() // 1_000)
    assert Terminal(service.url).one("doctor")["ok"]
    ad.subscribe("storage.*", name="idle")
    written(ad, "1")
    service.advance("1h")
    assert "idle  2    0     1h" in Terminal(service.url)("status").stdout
    assert list(found := faults(service.url)) == ["clock", "handlers"]
    assert found["handlers"] == '"idle" lags by 2 events and 1h. Run its handler, or remove it.'
    assert "out of reach" in faults(f"amqp://127.0.0.1:{free_port()}")["broker"]
    assert "No service has ever run" in faults(rabbitmq.url(deployment="misspelt"))["broker"]
    service.stop()
    assert "No service is running" in faults(service.url)["service"]
    assert "FAULT  service" in Terminal(service.url)("status", "--timeout", "1s", status=5).stdout
    service.start()


def test_a_handler_that_outlasts_heartbeats_and_the_worker_timeout_runs_once(deploy):
    runs = []
    with deploy(STORAGE, ARCHIVE, settings=Settings(probation=0, worker_timeout=2)) as service:
        with contextlib.ExitStack() as clients:
            workers = [clients.enter_context(activedata.connect(service.url_for("guest", heartbeat=2))) for _ in "12"]
            for worker in workers:
                worker.on("storage.create", name="long")(lambda event, w=worker: (runs.append(w), time.sleep(20)))
                worker.start()
            service.client.create("storage", "1")
            eventually(lambda: runs)
            stopping = threading.Thread(target=runs[0].stop)  # which must not let go of the event either
            stopping.start()
            stopping.join()
            assert [worker._session.transport.caller.attempts for worker in workers] == [0, 0]
        assert (len(runs), service.client.subscriptions()[0].lag) == (1, 0)


def test_poison_among_good_events_is_tried_a_few_times_and_the_rest_arrive(deploy, plain, tmp_path):
    with deploy(STORAGE, ARCHIVE, settings=Settings(probation=0, worker_timeout=2)) as service:
        ad = service.client
        ad.subscribe("storage.create", name="work")
        for number, id in enumerate([*map(str, range(50)), None, "raises", "kills", *map(str, range(50, 100))]):
            body = json.dumps({"verb": "create", "model": "storage", "id": id}).encode() if id else b"\x00\xff"
            plain.send(f"{service.deployment}.json", body, message_id=str(number))
        eventually(lambda: len(list(ad.find("storage"))) == 102)
        for _ in range(6):
            worker = Process([sys.executable, "-c", WORKER, service.url], tmp_path / "worker.log")
            eventually(lambda worker=worker: not worker.running)
            worker.kill()
            if worker.returncode == 0:
                break
        assert {letter.event.id: letter.attempts for letter in ad.dead_letters()} == {"raises": 1, "kills": 3}
        assert len(list(ad.find("storage", place="Written"))) == 100
        assert plain.receive(f"{service.deployment}.rejected")[2] == b"\x00\xff"


def test_a_backup_can_be_taken_through_the_broker(ad, tmp_path):
    written(ad, "1")
    ad.backup(tmp_path / "copy.db")
    with activedata.connect(tmp_path / "copy.db", create=False) as copy:
        assert copy.verify() == activedata.Verified(2, 1, ())


def test_a_service_on_a_copy_answers_nothing_even_while_the_real_one_is_stalled(serve, url, rabbitmq, tmp_path):
    with Proxy(rabbitmq.port) as proxy, activedata.connect(url) as ad:
        serve(tmp_path / "real.db", proxy.url(url) + "&heartbeat=60")
        ad.register(STORAGE, ARCHIVE)
        ad.backup(tmp_path / "copy.db")
        proxy.freeze()
        copy = serve(tmp_path / "copy.db", url, until="another service still holds this deployment; waiting")
        proxy.thaw()
        written(ad, "1")
        eventually(lambda: not copy.running)
        assert (copy.returncode, "ready" in logged(copy)) == (5, False)
    with activedata.connect(tmp_path / "copy.db") as untouched:
        assert untouched.status().seq == 0


def test_clients_go_on_through_a_move_and_the_old_store_is_not_served_again(service, ad, serve, url, postgres):
    written(ad, "1")
    service.stop()
    service.store = postgres.database()
    activedata.copy_store(service.path, service.store)
    service.start()
    assert ad.publish("storage.replicate", "1").seq == 3
    old = serve(service.path, url, until=None)
    assert old.returncode == 5 and "has been copied to postgresql://" in old.log.read_text()


def test_a_client_that_has_seen_more_than_a_restored_store_is_turned_away(service, ad, tmp_path):
    ad.backup(tmp_path / "backup.db")
    written(ad, "lost")
    service.stop()
    service.store = tmp_path / "backup.db"
    service.start()
    for id in "12":  # so that the restored store is further on than the client
        written(service.connect(), id)
    for attempt in (lambda: ad.create("storage", "3"), ad.run):
        with pytest.raises(activedata.InvalidStore, match="has seen event 2, which the store no longer has"):
            attempt()


def test_a_database_that_turns_it_down_ends_it(serve, url, postgres):
    service = serve(re.sub(r":[^:@]*@", ":hunter2@", postgres.database()), url, until=None)
    said = service.log.read_text()
    assert service.returncode == 5 and "authentication failed" in said and "hunter2" not in said


@pytest.mark.parametrize(
    "line",
    [
        "status --url amqp:/ann:hunter2@host",
        "status --url ann:hunter2@host:5672",
        "status amqp://ann:hunter2@host",
        "register amqp://ann:hunter2@host",
        "backup postgresql://ann:hunter2@host/db",
        "serve --config postgresql://ann:hunter2@host/db",
    ],
    ids=range(6),
)
def test_a_url_in_the_wrong_place_does_not_show_its_password(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    activedata.connect().close()
    result = CliRunner().invoke(main, line.split())
    assert result.exit_code in (2, 5) and "hunter2" not in result.output

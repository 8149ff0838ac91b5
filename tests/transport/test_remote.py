"""A client and a network, a broker or a service that fails."""

import logging
import multiprocessing
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

import activedata
from activedata import InvalidStore, OutcomeUnknown, Stale, Unavailable
from tests.models import ARCHIVE, STORAGE, archived, written
from tests.support import eventually


@pytest.mark.slow
def test_a_command_whose_answer_is_lost_applies_once(ad, far, proxy):
    client, results = far(), []
    written(client, "1")
    proxy.freeze(requests=False)
    publisher = threading.Thread(target=lambda: results.append(client.publish("storage.replicate", "1")))
    publisher.start()
    eventually(lambda: ad.status().seq == 3)
    proxy.cut()
    proxy.thaw()
    publisher.join()
    assert ([event.seq for event in results], ad.status().seq) == ([3], 3)


@pytest.mark.slow
def test_an_error_says_whether_anything_may_have_happened(service, ad, far, proxy):
    written(ad, "1")
    client = far(timeout=3)
    client.status()
    service.stop()
    with pytest.raises(Unavailable, match="No service is running"):
        client.publish("storage.replicate", "1")
    service.start()
    proxy.freeze(requests=False)
    with pytest.raises(OutcomeUnknown, match="send it again with the same key"):
        client.publish("storage.replicate", "1", key="k")
    with pytest.raises(Unavailable, match="did not answer in time"):
        client.status()
    proxy.thaw()
    assert client.publish("storage.replicate", "1", key="k").seq == ad.status().seq == 3


@pytest.mark.slow
def test_a_memory_alarm_holds_a_publisher_for_a_bounded_time(rabbitmq, ad, far):
    written(ad, "1")
    client = far(timeout=3)
    client.status()
    rabbitmq.memory_alarm(True)
    try:
        with pytest.raises(OutcomeUnknown, match="taking no messages: low on memory"):
            for _ in range(100):  # the alarm reaches each connection in its own time
                client.annotate("storage", "1", tags=["before"])
        with pytest.raises(Unavailable, match="taking no messages"):
            client.publish("storage.replicate", "1")
    finally:
        rabbitmq.memory_alarm(False)
    assert ad.item("storage", "1").marking == {"storage.Written": 1}


@pytest.mark.slow
def test_handlers_go_on_after_the_service_restarts(service, ad):
    seen = []
    ad.on("storage.create", name="count")(lambda event: seen.append(event.id))
    ad.start()
    for id in "12":
        ad.create("storage", id)
        eventually(lambda id=id: id in seen)
        service.stop()
        service.start()
    ad.drain()
    assert seen == ["1", "2"]


@pytest.mark.slow
def test_a_forked_child_has_a_connection_of_its_own(ad):
    written(ad, "1")

    def replicate():
        ad.publish("storage.replicate", "1")
        ad.submit("storage.replicate", "1")

    children = [multiprocessing.get_context("fork").Process(target=replicate) for _ in range(3)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0, 0]
    assert ad.item("storage", "1").marking == {"storage.Written": 7}


@pytest.mark.slow
def test_deployments_on_one_broker_are_apart(deploy, ad):
    with deploy(STORAGE, ARCHIVE) as other:
        written(other.client, "1")
        assert (ad.status().seq, other.client.status().seq) == (0, 2)


@pytest.mark.slow
def test_tls_checks_the_certificate_and_the_hosts_name(service, rabbitmq):
    def status(**options):
        with activedata.connect(rabbitmq.tls_url(deployment=service.deployment, **options)) as client:
            return client.status()

    assert status(cacertfile=rabbitmq.ca_file).seq == 0
    with pytest.raises(InvalidStore, match="cannot be trusted: unable to get local issuer|cannot be trusted: self"):
        status()
    with pytest.raises(InvalidStore, match="cannot be trusted: IP address mismatch"):
        status(cacertfile=rabbitmq.ca_file, host="127.0.0.1")


@pytest.mark.slow
def test_a_wrong_password_is_refused_at_once_and_never_logged(rabbitmq, caplog):
    caplog.set_level(logging.DEBUG)
    with activedata.connect(rabbitmq.url(password="hunter2", timeout=3_600)) as client:
        with pytest.raises(InvalidStore, match="refused the user or the password") as caught:
            client.status()
        assert "hunter2" not in f"{caught.value} {client!r} {client.url} {caplog.text}"


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("amqp://me:hunter2/x@127.0.0.1", "malformed"),
        ("amqp://me:12/hunter2@127.0.0.1", "malformed"),
        ("amqp://me:12?hunter2@127.0.0.1", "malformed"),
        ("amqp://me:12#hunter2@127.0.0.1", "malformed"),
        ("amqp://me:[hunter2@127.0.0.1", "malformed"),
        ("amqp://me:hunter2", "malformed"),
        ("amqp://me:hunter2@127.0.0.1?deploymnet=a", 'Did you mean "deployment"'),
        ("amqp://me:hunter2@127.0.0.1?deployment=a.b", "letters, digits"),
        ("amqp://me:hunter2@127.0.0.1?timeout=never", "must be a duration"),
        ("amqp://me:hunter2@127.0.0.1?cacertfile=ca.pem", "must start with amqps://"),
        ("amqps://me:hunter2@127.0.0.1?cacertfile=missing.pem", "Cannot load the certificates in missing.pem"),
    ],
    ids=range(11),
)
def test_a_bad_url_is_refused_without_showing_its_password(url, message):
    with pytest.raises(InvalidStore, match=message) as caught:
        activedata.connect(url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["amqp+postgresql"])
def test_an_outage_of_the_database_is_never_taken_for_a_refusal(postgres, ad, far):
    written(ad, "1")
    client = far(timeout=3)
    client.status()
    postgres.kill()
    try:
        for _ in range(2):
            with pytest.raises((Unavailable, OutcomeUnknown)):
                client.publish("storage.replicate", "1")
    finally:
        postgres.start()
    assert ad.publish("storage.replicate", "1").seq == 3


@pytest.mark.slow
def test_a_permission_whose_answer_was_lost_is_judged_again_when_it_arrives(ad, far, proxy):
    client = far()
    written(client, "1")
    archived(client, "1", "tape")
    proxy.freeze(requests=False)
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(client.publish, "storage.delete", "1")
        eventually(lambda: not ad.item("storage", "1").live)
        written(ad, "1")
        proxy.cut()
        proxy.thaw()
        with pytest.raises(Stale, match="does not cover the newer content"):
            asking.result()

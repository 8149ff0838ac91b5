"""`connect("http://...")` when the network, the service or the far end is not as it should be."""

import contextlib
import logging
import multiprocessing
import shutil
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

import activedata
from activedata import Client, InvalidStore, OutcomeUnknown, Stale, Unavailable
from activedata.transport import courier, deputies
from activedata.transport.embedded import Embedded
from activedata.web.app import create_app
from activedata.web.listener import Listener
from activedata.web.tokens import Token
from tests.models import ARCHIVE, STORAGE, archived, written
from tests.servers.proxy import Proxy
from tests.support import eventually
from tests.web.talking import impostor

slow = pytest.mark.slow


@pytest.fixture
def backend():
    return "http+sqlite"


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def proxy(service):
    with Proxy(service.port) as proxy:
        yield proxy


@slow
def test_a_lost_answer_is_fetched_again_and_a_permission_is_then_judged_anew(service, ad, proxy, stack):
    client, pool = activedata.connect(service.url_for(proxy.port)), stack.enter_context(ThreadPoolExecutor())

    def losing_the_answer(transition, meanwhile):
        seq = ad.status().seq
        proxy.freeze(requests=False)
        asking = pool.submit(client.publish, transition, "1")
        eventually(lambda: ad.status().seq > seq)
        meanwhile()
        proxy.cut()
        proxy.thaw()
        return asking.result()

    with client:
        written(ad, "1")
        archived(ad, "1", "tape")
        with pytest.raises(Stale, match="does not cover the newer content"):
            losing_the_answer("storage.delete", lambda: written(ad, "1"))
        assert losing_the_answer("storage.replicate", lambda: None).seq == ad.status().seq
    assert ad.item("storage", "1").marking == {"storage.Written": 2}


@slow
def test_an_error_says_whether_anything_may_have_happened(service, ad, proxy, stack):
    near, far = (stack.enter_context(activedata.connect(service.url_for(at, timeout=2))) for at in (0, proxy.port))
    written(ad, "1")
    near.status()
    service.stop()
    with pytest.raises(Unavailable, match="No service is running"):
        near.publish("storage.replicate", "1")
    service.start()
    proxy.freeze(requests=False)
    with pytest.raises(OutcomeUnknown, match="send it again with the same key"):
        far.publish("storage.replicate", "1", key="k")
    with pytest.raises(Unavailable, match="did not answer in time"):
        far.status()
    eventually(lambda: ad.status().seq == 3)
    assert near.publish("storage.replicate", "1", key="k").seq == ad.status().seq == 3


@slow
def test_what_is_submitted_in_an_outage_is_spooled_and_applies_once_in_order(service, ad, stack):
    written(ad, "1")
    service.stop()
    code = "import sys, activedata\nad = activedata.connect(sys.argv[1])\n"
    code += "for n in range(50): ad.submit('storage.replicate', '1', facts={'n': n})\n"
    code += "assert not {'fastapi', 'requests', 'h11', 'pika'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code, service.url], check=True, capture_output=True)
    service.start()
    stack.enter_context(activedata.connect(service.url)).publish("storage.replicate", "1", facts={"n": 50})
    assert [event.facts["n"] for event in ad.follow("storage.replicate", since=0, timeout=0)] == list(range(51))


@slow
def test_threads_and_forked_children_each_have_a_connection(ad):
    def replicate(_=None):
        ad.publish("storage.replicate", "1")
        ad.submit("storage.replicate", "1")

    written(ad, "1")
    children = [multiprocessing.get_context("fork").Process(target=replicate) for _ in range(3)]
    for child in children:
        child.start()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(replicate, range(40)))
    for child in children:
        child.join()
    assert ad.item("storage", "1").marking == {"storage.Written": 87}


@slow
def test_a_client_notices_a_restored_store_but_not_a_process_that_lags(deploy, stack, tmp_path):
    service = stack.enter_context(deploy(STORAGE, ARCHIVE))
    with contextlib.ExitStack() as second, Proxy(service.port) as balancer:
        ad = stack.enter_context(activedata.connect(service.url_for(balancer.port)))
        other = service.listener(second)
        ad.backup(tmp_path / "old.db")
        written(ad, "1")
        balancer.target = other.port
        balancer.cut()
        assert ad.status().seq == 2

        service.store = shutil.copy(tmp_path / "old.db", tmp_path / "restored.db")
        balancer.target = service.listener(second).port
        balancer.cut()
        with pytest.raises(InvalidStore, match="has seen event 2"):
            ad.status()


@slow
@pytest.mark.parametrize("backend", ["http+sqlite", "http+postgresql"])
def test_a_worker_keeps_its_event_while_any_process_hears_it_and_no_longer(deploy, stack, monkeypatch):
    monkeypatch.setattr(courier, "_BEAT", 0.05)
    monkeypatch.setattr(deputies, "GRACE", 0.5)
    service = stack.enter_context(deploy(STORAGE, ARCHIVE, worker_timeout=0.5))
    other, balancer = service.listener(stack), stack.enter_context(Proxy(service.port))
    busy = stack.enter_context(activedata.connect(service.url_for(balancer.port, timeout=0.5)))
    rivals = [service.connect(), stack.enter_context(Client(Embedded(service.store or service.path, create=False)))]
    begun, over, taken = threading.Event(), threading.Event(), []
    stack.callback(over.set)
    stack.callback(balancer.thaw)

    busy.on("storage.create", name="work")(lambda event: (begun.set(), over.wait()))
    busy.start()
    service.client.create("storage", "1")
    assert begun.wait(30)
    for rival in rivals:
        rival.on("storage.create", name="work")(lambda event: taken.append(event.attempt))
        rival.start()
    balancer.target = other.port
    balancer.cut()
    with pytest.raises(activedata.TimedOut):
        rivals[1].drain(timeout=1.8)  # in which the first process gives it up
    assert taken == []
    balancer.freeze()
    assert eventually(lambda: taken) == [2]


@slow
def test_a_running_handler_keeps_its_event_across_a_restart(service, ad):
    runs, over = [], threading.Event()
    ad.on("storage.create", name="work")(lambda event: (runs.append((event.id, event.attempt)), over.wait()))
    ad.start()
    ad.create("storage", "1")
    eventually(lambda: runs)
    service.stop()
    service.start()
    rival = service.connect()
    rival.on("storage.create", name="work")(lambda event: runs.append((event.id, event.attempt)))
    rival.start()
    ad.create("storage", "2")
    eventually(lambda: len(runs) == 2)
    over.set()
    ad.drain()
    assert runs == [("1", 1), ("2", 1)]


@slow
@pytest.mark.parametrize("backend", ["http+sqlite", "amqp+sqlite"])
def test_a_service_can_stand_in_front_of_another(service, ad, stack):
    front = stack.enter_context(Listener(create_app(service.connect(), token=Token(token := "t" * 16))))
    client = stack.enter_context(activedata.connect(f"http://:{token}@127.0.0.1:{front.port}"))
    client.on("storage.create", name="write")(lambda event: client.publish("storage.write", event.id))
    client.create("storage", "1")
    assert client.drain().handled == 1
    with pytest.raises(activedata.NotEnabled):
        client.publish("storage.delete", "1")
    assert (client.verify().problems, ad.item("storage", "1").marking) == ((), {"storage.Written": 1})


@slow
def test_tls_checks_the_certificate_and_only_a_far_host_goes_through_a_proxy(service, stack, tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(tmp_path / "own.pem")
    secure = service.listener(stack, certfile=tmp_path / "own.pem").port
    port, asked = stack.enter_context(impostor(lambda request: request.reply(403)))
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{port}")
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("ACTIVEDATA_TOKEN", service.token)

    def seq(url):
        with activedata.connect(url) as client:
            return client.status().seq

    trusting = f"?cacertfile={tmp_path / 'ca.pem'}"
    assert seq(f"https://localhost:{secure}{trusting}") == seq(f"http://127.0.0.1:{service.port}") == 0
    for url, cause in [
        (f"https://localhost:{secure}", "cannot be trusted"),
        (f"https://127.0.0.1:{secure}{trusting}", "IP address mismatch"),
        (f"https://127.0.0.1:{service.port}", "does not speak TLS"),
    ]:
        with pytest.raises(InvalidStore, match=cause):
            seq(url)
    assert asked == []
    monkeypatch.setattr("activedata.transport.connection.is_loopback", lambda host: False)
    with pytest.raises(Unavailable, match="Tunnel connection failed: 403"):
        seq(f"https://localhost:{secure}?timeout=2")
    assert asked[0].command == "CONNECT" and service.token not in str(asked[0].headers)


def drip(request):
    """For so long that a client which waits for the end gets another error."""
    for _ in range(1200):
        request.wfile.write(b"H")
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("respond", "error", "message"),
    [
        (lambda it: it.reply(307, Location="/elsewhere"), InvalidStore, "redirect"),
        (lambda it: it.reply(200, str(it.headers)), InvalidStore, "not an activedata service"),
        (lambda it: it.reply(401, str(it.headers)), InvalidStore, "refused the token"),
        (lambda it: it.reply(502, str(it.headers)), OutcomeUnknown, "status 502"),
        (lambda it: it.wfile.write(it.headers["Authorization"].encode()), OutcomeUnknown, "hung up"),
        (drip, OutcomeUnknown, "did not answer in time"),
    ],
    ids=["redirect", "stranger", "wrong token", "gateway", "garbage", "drip"],
)
def test_whatever_answers_the_call_ends_in_time_and_the_token_is_not_shown(respond, error, message, caplog):
    caplog.set_level(logging.DEBUG)
    with impostor(respond) as (port, asked), activedata.connect(f"http://:hunter2@127.0.0.1:{port}?timeout=2") as ad:
        with pytest.raises(error, match=message) as caught:
            ad.create("storage", "1")
        assert {request.path for request in asked} == {"/api/v1/wire/deliver"}
        assert "hunter2" not in f"{traceback.format_exception(caught.value)} {ad!r} {ad.url} {caplog.text}"


@pytest.mark.parametrize(
    "url",
    [
        "http://:hunter2/x@127.0.0.1",
        "http://me:12/hunter2@127.0.0.1",
        "http://me:12?hunter2@127.0.0.1",
        "http://:hunter2%0D%0A@127.0.0.1",
        "http://:hunter2",
        "http://127.0.0.1?hunter2",
        "http://127.0.0.1/?signin=hunter2",
        "http://127.0.0.1/a b?token=hunter2",
        "http:/127.0.0.1/?token=hunter2",
        "http://:hunter2@127.0.0.1?cacertfile=ca.pem",
    ],
    ids=range(10),
)
def test_a_bad_url_is_refused_without_showing_its_token(url):
    with pytest.raises(InvalidStore) as caught:
        activedata.connect(url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))

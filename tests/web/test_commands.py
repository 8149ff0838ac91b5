"""`activedata ui` and `activedata serve --http`, as real processes."""

import contextlib
import importlib.util
import json
import signal
import socket
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import activedata
from activedata.cli.ui import risks_of
from activedata.web.tokens import Token
from tests.cli.terminal import CONFIG, Terminal
from tests.support import eventually
from tests.web.serving import Served, serving
from tests.web.talking import Api, dial

RULE = """
[serve]
http = 0
token_file = "token"

[rules.write]
on = "storage.create"
publish = "storage.write"
"""


@pytest.mark.slow
def test_ui_prints_a_link_that_lasts_and_stops_with_streams_open(service):
    links, path = [], Path(Token.find(service.client.url).source)
    path.unlink()
    for number in (signal.SIGTERM, signal.SIGINT):
        with Terminal(service.path).process("ui", "--port", "0") as ui:
            links.append(link := urlsplit(ui.stdout.readline().strip()))
            served = Served(f"http://{link.netloc}", token := path.read_text().strip())
            api = Api(served)
            assert link.geturl() == served.link and Terminal(f"http://:{token}@{link.netloc}").one("status")["ok"]
            with api.session, api.stream() as blocks, dial(api.url, "GET / HT"):
                next(blocks)
                ui.send_signal(number)
                assert list(blocks) == [] and ui.wait() == 0
            assert link.hostname == "127.0.0.1" and str(path) in (said := ui.stderr.read()) and token not in said
    assert links[0].query == links[1].query


@pytest.mark.slow
def test_serve_needs_no_broker_and_runs_its_rules(tmp_path):
    (config := tmp_path / "activedata.toml").write_text(CONFIG + RULE)
    (tmp_path / "token").write_text(token := "0123456789abcdef")
    with Terminal().process("serve", "--json", "--config", str(config)) as serve:
        said = {}
        while "running the rules" not in said:
            line = json.loads(serve.stderr.readline())
            said[line["event"]] = line
        with activedata.connect(said["listening"]["url"].replace("//", f"//:{token}@")) as ad:
            ad.create("storage", "1")
            eventually(lambda: ad.item("storage", "1").places == ("Written",))
        serve.terminate()
        assert (serve.wait(), "ready" in said, token in str(said) + serve.stderr.read()) == (0, True, False)


@pytest.mark.slow
def test_a_mistake_in_the_set_up_is_named(service, tmp_path, monkeypatch):
    terminal = Terminal(service.path)
    (config := tmp_path / "activedata.toml").write_text("[access]\nadmin = []")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for words, message in [
            (["ui", "--port", taken.getsockname()[1]], "already in use"),
            (["ui", "--public-url", "https://example.org/path"], "with no path"),
            (["ui", "--token-file", tmp_path / "absent"], "Cannot read the token"),
            (["ui", "--certfile", config], "not a certificate"),
            (["serve"], "or a port with --http"),
            (["serve", "--http", "eighty"], "--http must be a port"),
            (["serve", "--http", "0", "--config", config], "would restrict nobody"),
        ]:
            assert message in terminal.error(*words, status=2)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert 'pip install "activedata[web]"' in terminal.error("ui", status=2)


def test_listening_beyond_loopback_says_what_it_risks():
    assert risks_of(is_local=True, is_secure=False) == []
    assert ["in clear" in risk for risk in risks_of(is_local=False, is_secure=False)] == [False, True]


@pytest.mark.slow
def test_serve_answers_through_a_broker_and_over_http_at_once(rabbitmq, service, monkeypatch):
    monkeypatch.setenv("ACTIVEDATA_TOKEN", "0123456789abcdef")
    broker = rabbitmq.url(deployment=f"t{uuid.uuid4().hex[:12]}")
    with Terminal(service.path).process("serve", "--json", "--broker", broker, "--http", "127.0.0.1:0") as serve:
        url = json.loads(serve.stderr.readline())["url"]
        with activedata.connect(url) as over_http, activedata.connect(broker) as through_broker:
            over_http.create("storage", "1")
            assert through_broker.publish("storage.write", "1").user == "guest"
            assert over_http.item("storage", "1").places == ("Written",)


@pytest.mark.slow
def test_ui_in_a_new_folder_gives_advice_that_works(tmp_path):
    terminal = Terminal(tmp_path / "new.db")
    assert "start one with `activedata register file`" in terminal.error("ui", status=5)
    terminal("register", "file")
    assert terminal.one("status")["ok"]


@pytest.mark.slow
def test_ui_stops_quietly_while_a_page_waits_for_a_service_that_has_gone(service, monkeypatch):
    monkeypatch.setenv("ACTIVEDATA_TOKEN", token := "0123456789abcdef")
    with contextlib.ExitStack() as upstream:
        gone = urlsplit((served := upstream.enter_context(serving(service))).url)
        with Terminal(f"http://:{served.token}@{gone.netloc}?timeout=600").process("ui", "--port", "0") as ui:
            address = urlsplit(ui.stdout.readline().strip()).netloc
            upstream.close()
            request = f"GET / HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {token}\r\n\r\n"
            with socket.create_server((gone.hostname, gone.port)) as mute, dial(f"http://{address}", request):
                mute.settimeout(90)
                with mute.accept()[0]:
                    ui.terminate()
                    assert ui.wait(90) == 0
            assert "Traceback" not in ui.stderr.read()

"""Who gets in, and how much they can make the service hold."""

import contextlib
import logging
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from activedata import Client, InvalidInput, Unavailable
from activedata.service.service import Service
from activedata.testing import TemporaryService
from activedata.web import gate, listener, tokens
from activedata.web.tokens import Token
from tests.models import ARCHIVE, STORAGE
from tests.support import eventually
from tests.web.serving import serving
from tests.web.talking import dial, hung_up

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site():
    with TemporaryService(STORAGE, ARCHIVE) as service, serving(service) as served:
        yield served


def ask(site, path, method="GET", headers=None, **options):
    with requests.Session() as session:
        session.trust_env = False
        return session.request(method, site.url + path, headers=headers, allow_redirects=False, timeout=90, **options)


def cookie(site):
    return {"Cookie": ask(site, f"/?token={site.token}").headers["Set-Cookie"].partition(";")[0]}


def post(site, *headers, path="/api/v1/batch"):
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {site.token}", *headers]
    return dial(site.url, "\r\n".join([*lines, "", ""]))


def test_nothing_but_the_probes_and_the_sign_in_page_is_open(site):
    paths = ask(site, "/api/v1/openapi.json", headers=site.headers).json()["paths"]
    routes = [(path, method) for path in paths for method in paths[path] if not path.endswith("z")]
    routes += [(path, "GET") for path in ("/", "/items", "/api/v1/openapi.json", "/absent", "/static/%2e%2e%2fitems")]
    for path, method in [*routes, ("/redrive", "POST"), ("/api/v1/wire/status", "POST")]:
        for headers in ({}, {"Authorization": f"Bearer {site.token[:-1]}"}, {"Authorization": "Bearer é"}):
            assert ask(site, path, method, headers).status_code == 401, path
    assert ask(site, f"/api/v1/models?token={site.token}").status_code == 401
    assert [ask(site, path).text for path in ("/healthz", "/readyz")] == ["ok\n", "ok\n"]


def test_every_answer_has_the_policy_and_none_allows_another_origin(site, monkeypatch):
    monkeypatch.setattr(Client, "models", lambda self: 1 / 0)
    preflight = {"Origin": "http://localhost:1", "Access-Control-Request-Method": "POST"}
    answers = [ask(site, path, headers=site.headers) for path in ("/healthz", "/absent", "/api/v1/models")]
    answers += [ask(site, "/"), ask(site, "/api/v1/batch", "OPTIONS", preflight)]
    assert [answer.status_code for answer in answers] == [200, 404, 500, 401, 403]
    for answer in answers:
        policy = answer.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert not any(name.lower().startswith("access-control") for name in answer.headers)
    with dial(site.url, "nonsense\r\n\r\n") as line:
        assert b"Content-Security-Policy" in line.recv(4_096)


def test_the_link_gives_a_session_that_is_not_the_token(site, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.WARNING, "urllib3")
    answer = ask(site, f"/items?place=a%26b&token={site.token}")
    assert (answer.status_code, answer.headers["Location"]) == (303, "/items?place=a%26b")
    assert "HttpOnly" in answer.headers["Set-Cookie"] and "SameSite=lax" in answer.headers["Set-Cookie"]
    assert site.token not in f"{answer.headers} {caplog.text}"

    invitation = site.link.partition("=")[2]
    assert site.token not in site.link and ask(site, f"/?signin={invitation}").headers["Location"] == "/"
    assert ask(site, "/api/v1/models", headers={"Authorization": f"Bearer {invitation}"}).status_code == 401

    session = cookie(site)
    name, _, value = session["Cookie"].partition("=")
    assert ask(site, "/api/v1/models", headers={"Cookie": f"{name}=junk; {name}={value}; {name}=9{value}"}).ok
    assert ask(site, "/api/v1/models", headers={"Cookie": f"{name}=9{value}"}).status_code == 401
    assert ask(site, "/api/v1/batch", "POST", session | {"Origin": site.url}, json=[]).status_code == 401
    assert ask(site, "/sign-out", "POST", session).status_code == 403
    assert "Max-Age=0" in ask(site, "/sign-out", "POST", session | {"Origin": site.url}).headers["Set-Cookie"]
    monkeypatch.setattr(tokens, "SESSION_SECONDS", -2)
    assert ask(site, "/api/v1/models", headers=cookie(site)).status_code == 401


def test_signing_in_never_leads_to_another_site(site):
    for target in ("//a.invalid", "https://a.invalid", "/\\a.invalid", "/\t/a.invalid", "/\r\nX: y", "javascript:1"):
        where = ask(site, "/sign-in", "POST", data={"token": site.link, "next": target}).headers["Location"]
        assert where == "/" or where.startswith("/%")
    assert ask(site, f"//a.invalid/?token={site.token}").headers["Location"] == "/"
    page = ask(site, "/sign-in", "POST", data={"token": "<guess>", "next": '/"><script>'})
    assert page.status_code == 401 and "not the token" in page.text
    assert "guess" not in page.text and "<script>" not in page.text


def test_another_origin_or_name_is_refused_even_with_credentials(site):
    for credentials in (site.headers, cookie(site)):
        for headers, status in [
            ({"Host": "localhost:1234"}, 200),
            ({"Host": "rebound.invalid"}, 421),
            ({"Host": "localhost.rebound.invalid"}, 421),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": "null"}, 403),
            ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Mode": "no-cors", "Sec-Fetch-Dest": "script"}, 403),
            ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "iframe"}, 403),
            ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "document"}, 200),
        ]:
            assert ask(site, "/api/v1/models", headers=credentials | headers).status_code == status, headers


def test_behind_a_proxy_it_answers_to_its_public_url(service):
    with serving(service, public=["https://Data.example.org:443/"]) as site:
        for host in ("data.example.org", "127.0.0.1"):
            headers = {"Host": host, "Origin": "https://data.example.org"}
            given = ask(site, "/sign-in", "POST", headers, data={"token": site.token}).headers["Set-Cookie"]
            assert given.startswith("__Host-") and "Secure" in given


def test_an_oversized_body_is_refused_before_it_is_read(site):
    for path, size in (("/api/v1/batch", gate.API_BYTES + 1), ("/api/v1/s3", 10**12), ("/sign-in", 100_000)):
        with post(site, f"Content-Length: {size}", path=path) as line:
            assert line.recv(4_096).startswith(b"HTTP/1.1 413")
    with post(site, "Transfer-Encoding: chunked") as line:
        line.sendall((b"100000\r\n" + b"[" * 2**20 + b"\r\n") * 16)
        assert line.recv(4_096).startswith(b"HTTP/1.1 413")
        assert hung_up(line)
    assert ask(site, "/api/v1/batch", "POST", site.headers, data=b" " * 2**25).json()["error"] == "TooLarge"


def test_slow_clients_are_dropped_and_keep_nobody_out(site, monkeypatch):
    monkeypatch.setattr(listener, "CONNECTIONS", 5)
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(dial(site.url, "GET / HT")) for _ in range(20)]
        assert ask(site, "/healthz").ok and hung_up(silent[0])
        monkeypatch.setattr(listener, "HEAD_SECONDS", 0.1)
        assert hung_up(silent[-1])
    monkeypatch.undo()
    monkeypatch.setattr(gate, "BODY_SECONDS", 0.1)
    with post(site, "Content-Length: 10") as line:
        assert line.recv(4_096).startswith(b"HTTP/1.1 408")
    monkeypatch.setattr(gate, "HELD_BYTES", 2**20)
    assert ask(site, "/api/v1/batch", "POST", site.headers, data=b" " * 2**21).status_code == 503
    assert ask(site, "/api/v1/batch", "POST", site.headers, data=b" " * 2**19 + b"[]").ok


def test_a_stream_that_is_not_read_is_dropped(service, ad, monkeypatch):
    monkeypatch.setattr(listener, "STALL_SECONDS", 0.1)
    with ad.batch() as batch:
        for number in range(300):
            batch.create("storage", str(number), facts={"padding": "\x01" * 10_000})
    with serving(service) as site, dial(site.url) as line:
        head = f"GET /api/v1/events/stream?since=0 HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {site.token}"
        line.sendall(f"{head}\r\n\r\n".encode())
        line.recv(1, socket.MSG_PEEK)
        eventually(lambda: site.app.state.news.streams == 0)


def test_a_slow_query_holds_up_nobody_else_and_readiness_follows_the_store(site, monkeypatch):
    begun, over = threading.Event(), threading.Event()
    monkeypatch.setattr(Client, "search", lambda *_, **__: (begun.set(), over.wait(), [])[-1])
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(ask, site, "/api/v1/search?prefix=a", headers=site.headers)
        begun.wait()
        try:
            assert ask(site, "/api/v1/models", headers=site.headers).ok and not slow.done()
        finally:
            over.set()

    def fail(service):
        raise Unavailable("The disk is on fire.")

    monkeypatch.setattr(Service, "status", fail)
    eventually(lambda: ask(site, "/readyz").status_code == 503)
    assert [ask(site, path).text for path in ("/healthz", "/readyz")] == ["ok\n", "not ready\n"]
    monkeypatch.undo()
    eventually(lambda: ask(site, "/readyz").ok)


def test_each_store_keeps_a_private_token(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    token = Token.find("a.db")
    assert Token.find("a.db") == token != Token.find("b.db") and token.text not in repr(token)
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "activedata/tokens").iterdir()} == {0o600}
    (tmp_path / token.source).chmod(0o644)
    with pytest.raises(InvalidInput, match="Other users can read"):
        Token.find("a.db")

    (tmp_path / "saved").write_bytes(b"\xef\xbb\xbf0123456789abcdef\r\n\r\n")
    monkeypatch.setenv("ACTIVEDATA_TOKEN", "hunter2")
    assert Token.find("a.db", tmp_path / "saved").text == "0123456789abcdef"
    with pytest.raises(InvalidInput, match="16 to 512") as caught:
        Token.find("a.db")
    assert "hunter2" not in str(caught.value)

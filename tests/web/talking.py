"""Talking to the API as any HTTP client does, with every answer held to the OpenAPI description."""

import contextlib
import http.server
import json
import socket
import threading
from urllib.parse import urlsplit

import jsonschema
import requests


class Api:
    def __init__(self, served):
        self.url, self.session = served.url, requests.Session()
        self.session.trust_env = False
        self.session.headers.update(served.headers)
        self.description = self.session.get(f"{self.url}/api/v1/openapi.json").json()
        self._components = json.loads(json.dumps(self.description["components"]))
        for shape in self._components["schemas"].values():  # so that a field which is not described fails
            shape["additionalProperties"] = False

    def get(self, path, status=200, **query):
        return self.send("get", path, status, params=query)

    def post(self, path, body, status=200, key=None, **query):
        return self.send("post", path, status, json=body, params=query, headers={"Idempotency-Key": key})

    def send(self, method, path, status, **options):
        response = self.session.request(method, f"{self.url}/api/v1/{path}", timeout=30, **options)
        assert response.status_code == status, response.text
        operation = self.description["paths"][f"/api/v1/{path}"][method]
        self._check(response.json(), operation["responses"][str(status)])
        if status in (200, 202) and "json" in options:
            self._check(options["json"], operation["requestBody"])
        return response.json()

    @contextlib.contextmanager
    def stream(self, last=None, **query):
        """Gives the blocks of a stream, each as its fields."""
        url, headers = f"{self.url}/api/v1/events/stream", {"Last-Event-ID": last}
        with self.session.get(url, params=query, headers=headers, stream=True, timeout=30) as response:
            assert (response.status_code, response.headers["Content-Type"][:17]) == (200, "text/event-stream")
            yield _blocks(response.iter_lines(chunk_size=None))

    def _check(self, document, described):
        schema = described["content"]["application/json"]["schema"] | {"components": self._components}
        jsonschema.Draft202012Validator(schema).validate(document)


def _blocks(lines):
    block = {}
    for line in lines:
        if line:
            block.update([line.decode().split(": ", 1)])
        elif block:
            yield block
            block = {}


def dial(url, text=""):
    """A plain connection on which some text has been sent."""
    line = socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=90)
    line.sendall(text.encode())
    return line


def hung_up(line):
    """Waits until the far end has closed the connection."""
    with contextlib.suppress(ConnectionError):
        while line.recv(1 << 20):
            pass
    return True


@contextlib.contextmanager
def impostor(respond):
    """Another server on loopback. `respond` is given each request's handler. Gives its port, and those requests."""

    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            asked.append(self)
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with contextlib.suppress(OSError):
                respond(self)

        def reply(self, status, body="", **headers):
            self.send_response(status)
            for name, value in {"Content-Length": len(body.encode()), **headers}.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

        do_GET = do_POST = do_CONNECT = answer

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_port, asked
        finally:
            server.shutdown()

"""A TCP proxy on loopback that can fail as a network does."""

import contextlib
import socket
import threading
from urllib.parse import urlsplit

from tests.servers.process import free_port


class Proxy:
    """Passes connections to its own `port` on to `target`, a port on loopback. It runs until it is closed."""

    def __init__(self, target):
        self.target, self.port = target, free_port()
        self._listener = socket.create_server(("127.0.0.1", self.port), backlog=256)
        self._changed = threading.Condition()
        self._links = set()
        self._held = set()  # the directions in which nothing passes
        self._closed = False
        self._acceptor = _spawn(self._accept)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def connections(self):
        return len(self._links)

    def url(self, direct):
        """The same URL, through the proxy."""
        return direct.replace(f":{urlsplit(direct).port}/", f":{self.port}/", 1)

    def cut(self):
        """Ends every open connection and drops what was held back. Returns how many there were."""
        with self._changed:
            links, self._links = self._links, set()
            for link in links:
                _shut(*link)
            self._changed.notify_all()
        return len(links)

    def freeze(self, *, requests=True, replies=True):
        """Holds back all bytes, those of new connections too, and tells neither end."""
        with self._changed:
            self._held = {name for name, held in [("requests", requests), ("replies", replies)] if held}
            self._changed.notify_all()

    def thaw(self):
        self.freeze(requests=False, replies=False)

    def close(self):
        if self._closed:
            return
        self._closed = True
        socket.create_connection(("127.0.0.1", self.port)).close()  # wakes the acceptor
        self._acceptor.join()
        self._listener.close()
        self.cut()

    def _accept(self):
        while True:
            near, _ = self._listener.accept()
            if self._closed:
                near.close()
                return
            try:
                far = socket.create_connection(("127.0.0.1", self.target))
            except OSError:
                near.close()
                continue
            for end in near, far:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._changed:
                self._links.add((near, far))
            _spawn(self._carry, near, far)

    def _carry(self, near, far):
        link = near, far
        with near, far:
            replies = _spawn(self._pump, link, far, near, "replies")
            self._pump(link, near, far, "requests")
            replies.join()

    def _pump(self, link, source, sink, direction):
        with contextlib.suppress(OSError):
            while True:
                data = _receive(source)
                with self._changed:
                    self._changed.wait_for(lambda: direction not in self._held or link not in self._links)
                if not data:
                    break
                sink.sendall(data)
        with self._changed:
            self._links.discard(link)
            _shut(*link)
            self._changed.notify_all()


def _receive(source):
    try:
        return source.recv(1 << 18)
    except OSError:
        return b""


def _shut(*ends):
    for end in ends:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


def _spawn(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, name="proxy", daemon=True)
    thread.start()
    return thread

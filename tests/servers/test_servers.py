"""The private servers keep their data through a kill, stay on loopback and die with the run; the proxy fails on cue."""

import ipaddress
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import psycopg
import pytest

from tests.servers.fixtures import require
from tests.servers.postgres import PostgreSQL
from tests.servers.process import listening
from tests.servers.proxy import Proxy
from tests.servers.rabbitmq import RabbitMQ
from tests.support import eventually

OWNER = """
import sys
from tests.servers.postgres import PostgreSQL
from tests.servers.rabbitmq import RabbitMQ

servers = RabbitMQ(sys.argv[1]).start(), PostgreSQL(sys.argv[2]).start()
print(servers[1].data, flush=True)
sys.stdin.read()
"""


@pytest.mark.slow
def test_servers_listen_only_on_loopback_and_end_when_their_owner_is_killed(tmp_path):
    require(RabbitMQ, PostgreSQL)
    command = [sys.executable, "-c", OWNER, tmp_path / "rabbitmq", tmp_path / "postgres"]
    root = Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as owner:
        data = Path(owner.stdout.readline().strip())
        assert data.name == "data"
        family = psutil.Process(owner.pid).children(recursive=True)
        pids = {member.pid for member in family}
        addresses = [each.laddr for each in psutil.net_connections() if each.pid in pids and each.status == "LISTEN"]
        owner.kill()

    eventually(lambda: not any(map(is_running, family)))
    shutil.rmtree(data.parent)
    assert len({address.port for address in addresses}) == 5  # AMQP, TLS, distribution, epmd and PostgreSQL
    assert all(ipaddress.ip_address(address.ip).is_loopback for address in addresses)


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
def test_a_killed_database_comes_back_with_what_an_ordinary_user_committed(tmp_path):
    require(PostgreSQL)
    with PostgreSQL(tmp_path) as server:
        url = server.database()
        with psycopg.connect(url) as connection:
            connection.execute("CREATE TABLE kept AS SELECT current_setting('is_superuser') AS superuser")
        server.kill()
        assert not listening(server.port)
        server.start()
        with psycopg.connect(url) as connection:
            assert connection.execute("SELECT superuser FROM kept").fetchall() == [("off",)]


@pytest.fixture
def link():
    """A proxy, and the two ends of a connection through it."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        Proxy(listener.getsockname()[1]) as proxy,
        socket.create_connection(("127.0.0.1", proxy.port)) as client,
        listener.accept()[0] as server,
    ):
        eventually(lambda: proxy.connections == 1)
        yield proxy, client, server


def test_a_frozen_direction_delivers_when_it_thaws(link):
    proxy, client, server = link
    proxy.freeze(requests=False)
    server.sendall(b"reply")
    client.sendall(b"request")
    assert server.recv(100) == b"request"
    with pytest.raises(BlockingIOError):
        client.recv(100, socket.MSG_DONTWAIT)
    proxy.thaw()
    assert client.recv(100) == b"reply"


def test_a_cut_ends_both_sides_and_drops_what_was_held(link):
    proxy, client, server = link
    proxy.freeze()
    client.sendall(b"request")
    assert proxy.cut() == 1
    proxy.thaw()
    assert server.recv(100) == b""
    assert proxy.connections == 0

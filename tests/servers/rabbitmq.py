"""A private RabbitMQ node. TEST_RABBITMQ_SERVER may name another `rabbitmq-server` script than Debian's."""

import os
import secrets
import shutil
import subprocess
from pathlib import Path
from urllib.parse import quote, urlencode

import trustme

from tests.servers.process import Process, free_port, listening

# Not the one on PATH, which is a wrapper that switches to the system's own user and data.
DEBIAN_SCRIPT = "/usr/lib/rabbitmq/bin/rabbitmq-server"
MEMORY_WATERMARK = "0.6"


def server_script():
    return Path(os.environ.get("TEST_RABBITMQ_SERVER") or DEBIAN_SCRIPT).absolute()


class RabbitMQ:
    """Keeps its ports and data across restarts. `config` holds more lines for rabbitmq.conf.

    As a context manager it is started, and killed at the end.
    """

    def __init__(self, folder, config=()):
        self.folder = Path(folder).absolute()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port, self.tls_port = free_port(), free_port()
        self.ca_file = self.folder / "ca.pem"
        self.log = self.folder / "rabbitmq.log"
        self._epmd_port = free_port()
        self._passwords = {"guest": "guest"}
        self._node = self._epmd = None
        self._script = server_script()
        self._environment = self._make_environment()
        self._write_files([config] if isinstance(config, str) else config)

    @staticmethod
    def missing():
        """Why it cannot run here, or None."""
        if not server_script().exists():
            return f"RabbitMQ is not installed: there is no {server_script()} (Debian's package is rabbitmq-server)"
        return None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    @property
    def running(self):
        return self._node is not None and self._node.running

    def start(self):
        """Returns once it takes connections. Does nothing if it is running."""
        if self.running:
            return self
        self.kill()
        options = {"env": self._environment, "cwd": self.folder}
        epmd = shutil.which("epmd", path=self._environment["PATH"]) or "epmd"
        try:
            self._epmd = Process([epmd], self.folder / "epmd.log", **options)
            self._epmd.wait_until(lambda: listening(self._epmd_port))
            self._node = Process([self._script], self.log, **options)
            self._node.wait_until(lambda: listening(self.port) and listening(self.tls_port))
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        """A clean shutdown, which tells clients that their connections are closed."""
        if self._node:
            self._node.stop()
        self.kill()

    def kill(self):
        for process in filter(None, [self._node, self._epmd]):
            process.kill()
        self._node = self._epmd = None

    def url(self, user="guest", password=None, **query):
        """The password is by default the one that the user was added with."""
        return self._url("amqp", f"127.0.0.1:{self.port}", user, password, query)

    def tls_url(self, user="guest", password=None, *, host="localhost", **query):
        """The certificate is for `localhost` only, so `host="127.0.0.1"` gives a name that does not match."""
        return self._url("amqps", f"{host}:{self.tls_port}", user, password, query)

    def add_user(self, name, password, configure=".*", write=".*", read=".*"):
        self.ctl("add_user", "--", name, password)
        self.ctl("set_permissions", "--", name, configure, write, read)
        self._passwords[name] = password

    def memory_alarm(self, on):
        """Raises or clears the alarm that blocks publishing connections. A restart clears it too."""
        self.ctl("set_vm_memory_high_watermark", "0.000001" if on else MEMORY_WATERMARK)

    def ctl(self, *arguments):
        """Runs rabbitmqctl, which takes about a second, and returns what it prints."""
        command = [self._script.with_name("rabbitmqctl"), "--quiet", *map(str, arguments)]
        done = subprocess.run(
            command, env=self._environment, cwd=self.folder, capture_output=True, text=True, timeout=120
        )
        if done.returncode:
            raise RuntimeError(f"rabbitmqctl {arguments[0]} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def _url(self, scheme, address, user, password, query):
        password = self._passwords[user] if password is None else password
        login = f"{quote(user, safe='')}:{quote(password, safe='')}"
        return f"{scheme}://{login}@{address}/%2F" + (f"?{urlencode(query)}" if query else "")

    def _make_environment(self):
        return {
            # An installation under a prefix of its own has its Erlang there too.
            "PATH": os.pathsep.join([str(self._script.parent), os.environ.get("PATH", os.defpath)]),
            "HOME": str(self.folder),
            "LANG": "C.UTF-8",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(self._epmd_port),
            # For every Erlang node, rabbitmqctl's among them.
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CTL_DIST_PORT_MIN": "0",
            "RABBITMQ_CTL_DIST_PORT_MAX": "0",
            "RABBITMQ_CTL_ERL_ARGS": "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none",
            "RABBITMQ_SCHEDULER_BIND_TYPE": "u",
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_CONFIG_FILES": str(self.folder / "conf.d"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(self.folder / "advanced.config"),
            "RABBITMQ_CONF_ENV_FILE": str(self.folder / "rabbitmq-env.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "enabled_plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder),
            "RABBITMQ_LOGS": "-",
            "RABBITMQ_PID_FILE": str(self.folder / "rabbitmq.pid"),
        }

    def _write_files(self, config):
        authority = trustme.CA()
        certificate = authority.issue_cert("localhost")
        authority.cert_pem.write_to_path(self.ca_file)
        certificate.cert_chain_pems[0].write_to_path(self.folder / "certificate.pem")
        certificate.private_key_pem.write_to_path(self.folder / "key.pem")
        lines = [
            f"listeners.tcp.1 = 127.0.0.1:{self.port}",
            f"listeners.ssl.1 = 127.0.0.1:{self.tls_port}",
            "distribution.listener.interface = 127.0.0.1",
            f"ssl_options.cacertfile = {self.ca_file}",
            f"ssl_options.certfile = {self.folder / 'certificate.pem'}",
            f"ssl_options.keyfile = {self.folder / 'key.pem'}",
            "ssl_options.verify = verify_none",
            "ssl_options.fail_if_no_peer_cert = false",
            f"vm_memory_high_watermark.relative = {MEMORY_WATERMARK}",
            *config,
        ]
        (self.folder / "rabbitmq.conf").write_text("\n".join(lines) + "\n")
        (self.folder / "rabbitmq-env.conf").touch()
        (self.folder / "enabled_plugins").write_text("[].\n")
        cookie = self.folder / ".erlang.cookie"
        cookie.touch(0o600)
        cookie.write_text(secrets.token_hex(20))

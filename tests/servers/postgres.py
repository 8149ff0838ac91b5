"""A private PostgreSQL cluster. TEST_POSTGRES_BIN may name another folder of programs than Debian's."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
import weakref
from pathlib import Path

import psycopg

from tests.servers.process import Process, free_port


def programs():
    """The folder that holds `postgres` and `initdb`, or None."""
    if named := os.environ.get("TEST_POSTGRES_BIN"):
        return Path(named) if Path(named, "initdb").exists() else None
    found = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((path.parent for path in found), key=lambda folder: float(folder.parent.name), default=None)


class PostgreSQL:
    """Keeps its port and data across restarts. `config` holds more lines for postgresql.conf.

    As a context manager it is started, and stopped at the end.
    """

    def __init__(self, folder, config=()):
        self.folder = Path(folder).absolute()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.log = self.folder / "postgres.log"
        self.programs = programs()
        self._config = [config] if isinstance(config, str) else config
        self._password = secrets.token_hex(12)
        self._server = None
        self._home, self._identity = self.folder, {}
        if os.geteuid() == 0:
            self._leave_root()
        self.data = self._home / "data"

    @staticmethod
    def missing():
        """Why it cannot run here, or None."""
        return None if programs() else "PostgreSQL is not installed (Debian's package is postgresql)"

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    @property
    def running(self):
        return self._server is not None and self._server.running

    def start(self):
        """Returns once it takes connections, after any recovery. Does nothing if it is running."""
        if self.running:
            return self
        self.kill()
        if not self.data.exists():
            self._initialise()
        command = [self.programs / "postgres", "-D", self.data]
        # SIGQUIT ends it at once too, and lets it give back its shared memory.
        self._server = Process(command, self.log, last_signal="QUIT", **self._options())
        self._server.wait_until(self._answers)
        return self

    def stop(self):
        """A fast shutdown, which ends open connections."""
        if self._server:
            self._server.stop(signal.SIGINT)
        self._server = None

    def kill(self):
        if self._server:
            self._server.kill()
        self._server = None

    def database(self, encoding="UTF8"):
        """Makes an empty database with an ordinary owner of its own, and returns its URL."""
        name, password = f"db_{secrets.token_hex(6)}", secrets.token_hex(12)
        with self.admin() as connection:
            connection.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{password}'")
            connection.execute(f"CREATE DATABASE {name} OWNER {name} ENCODING '{encoding}' TEMPLATE template0")
        return f"postgresql://{name}:{password}@127.0.0.1:{self.port}/{name}"

    def admin(self, database="postgres"):
        """A superuser's connection, which commits each statement."""
        url = f"postgresql://admin:{self._password}@127.0.0.1:{self.port}/{database}"
        return psycopg.connect(url, autocommit=True, connect_timeout=30)

    def _answers(self):
        try:
            self.admin().close()
        except psycopg.OperationalError:
            return False
        return True

    def _leave_root(self):
        """PostgreSQL will not run as root, and another user may have no way into root's folder."""
        user = pwd.getpwnam("nobody")
        self._identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        self._home = Path(tempfile.mkdtemp(prefix="activedata-postgres-", dir="/tmp"))
        os.chown(self._home, user.pw_uid, user.pw_gid)
        weakref.finalize(self, _remove, self._home, os.getpid())

    def _options(self):
        return {"cwd": self._home, "env": {"PATH": os.defpath, "LANG": "C"}, **self._identity}

    def _initialise(self):
        password_file = self._home / "password"
        password_file.write_text(self._password)
        password_file.chmod(0o644)
        command = [self.programs / "initdb", "-D", self.data, "--username=admin", f"--pwfile={password_file}"]
        command += ["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, **self._options())
        password_file.unlink()
        if done.returncode:
            raise RuntimeError(f"initdb failed:\n{done.stdout}{done.stderr}")
        lines = ["listen_addresses = '127.0.0.1'", f"port = {self.port}", "unix_socket_directories = ''", *self._config]
        with (self.data / "postgresql.conf").open("a") as file:
            file.write("\n".join(lines) + "\n")


def _remove(home, owner):
    if os.getpid() == owner:  # and not a forked child of it
        shutil.rmtree(home, ignore_errors=True)

"""The processes of a fault run: a broker, a database, services, publishers and workers, with proxies between them."""

import contextlib
import itertools
import json
import os
import sys
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

import activedata
from tests.chaos.journals import Acknowledgements, Sightings, prepare
from tests.servers.postgres import PostgreSQL
from tests.servers.process import Process
from tests.servers.proxy import Proxy
from tests.servers.rabbitmq import RabbitMQ

WORKER_TIMEOUT = 3
_ROOT = Path(__file__).parents[2]
_PATIENCE = 120

# The program, its timeout in seconds, and whether it goes through a proxy. A short timeout makes commands fail in an
# outage, and a long one leaves them to the client's own retries.
_PUBLISHERS = [
    ("single", 1.5, True),
    ("single", 60, True),
    ("keyed", 1.5, False),
    ("batch", 1.5, True),
    ("batch", 60, True),
    ("submit", 1.5, True),
]
_WORKERS = [("worker", 1.5, True), ("worker", 60, True), ("worker", 10, False)]


class Stalled(Exception):
    """The deployment did not recover from a fault."""


class Member:
    """A role that one process after another fills. Each has a number, under which it keeps its log and journals."""

    def __init__(self, deployment, role, arguments):
        self.role = role
        self.process = self.number = None
        self._deployment = deployment
        self._arguments = arguments
        self._changing = threading.RLock()

    def __str__(self):
        return f"{self.role}-{self.number}"

    def start(self):
        with self._changing:
            self.number = next(self._deployment.numbers)
            command = [sys.executable, "-m", *self._arguments(self.number)]
            environment = {name: value for name, value in os.environ.items() if not name.startswith("ACTIVEDATA_")}
            self.process = Process(command, self._deployment.logs / f"{self}.log", cwd=_ROOT, env=environment)

    def kill(self):
        with self._changing:
            self.check()
            if self.process:
                self.process.kill()
            self.process = None

    def stop(self):
        """SIGTERM, on which it must end cleanly."""
        with self._changing:
            if (process := self.process) is None:
                return
            with contextlib.suppress(RuntimeError):  # one that has logged nothing yet may have no signal handler
                process.wait_until(lambda: process.log.stat().st_size)
            if (status := process.stop(timeout=_PATIENCE)) != 0:
                self._deployment.complain(f"{self} ended with status {status} on SIGTERM")
            self.process = None

    def check(self):
        """Reports a process that has ended by itself, and says whether it has."""
        if ended := self.process is not None and not self.process.running:
            self._deployment.complain(f"{self} ended by itself with status {self.process.returncode}")
        return ended

    def revive(self):
        if self._changing.acquire(blocking=False):
            try:
                if self.check():
                    self.process.kill()
                    self.start()
            finally:
                self._changing.release()

    def said(self):
        """The events of a service's log, in order."""
        events = []
        for line in (self._deployment.logs / f"{self}.log").read_text(errors="replace").splitlines():
            with contextlib.suppress(ValueError):  # a traceback, or a line that is still being written
                events += [json.loads(line)] if line.startswith("{") else []
        return events


class Deployment:
    """With the store `"postgres"` it has a standby service. With `"sqlite"` it has one service and no database."""

    def __init__(self, folder, store):
        self.folder = Path(folder).absolute()
        self.logs, self.journals = self.folder / "logs", self.folder / "journals"
        self.logs.mkdir(parents=True)
        self.journals.mkdir()
        self.numbers = itertools.count(1)
        self.problems = []
        self.broker = RabbitMQ(self.folder / "rabbitmq")
        self.database = PostgreSQL(self.folder / "postgres") if store == "postgres" else None
        self.store = str(self.folder / "store.db")
        self.proxies = {}
        self.services, self.publishers, self.workers = [], [], []
        self._spooling = []
        self._ending = contextlib.ExitStack()

    def __enter__(self):
        with self._ending:
            self._start()
            self._ending = self._ending.pop_all()
        return self

    def __exit__(self, *_):
        self._ending.close()

    @property
    def members(self):
        return [*self.publishers, *self.workers, *self.services]

    def note(self, text):
        with (self.logs / "run.log").open("a") as log:
            log.write(f"{datetime.now(UTC).isoformat(timespec='milliseconds')} {text}\n")

    def complain(self, problem):
        self.note(f"PROBLEM: {problem}")
        self.problems.append(problem)

    def connect(self):
        """A client that reaches the broker directly."""
        return activedata.connect(self._client_url("conductor", _PATIENCE, proxy=None), name="conductor")

    def drain_spools(self):
        """Does what the next run of each publisher would."""
        for url in self._spooling:
            with activedata.connect(url) as ad:
                self.wait_until(lambda: _flushed(ad), "a spool is drained")

    def active_service(self):
        """The one that has most recently said that it is ready."""

        def last_ready(service):
            return max((each["time"] for each in service.said() if each.get("event") == "ready"), default="")

        return max(self.services, key=last_ready)

    def acknowledged(self):
        return sum(map(len, Acknowledgements.all_in(self.journals)))

    def handled(self):
        return sum(map(len, Sightings.all_in(self.journals)))

    def done_by(self, member):
        """How many steps the member's present process has had acknowledged, or has handled."""
        return len(Acknowledgements(self.journals, member.number)) + len(Sightings(self.journals, member.number))

    def wait_until(self, condition, what, progress=lambda: None):
        """Raises `Stalled` if for two minutes neither the condition comes true nor `progress` changes."""
        mark, deadline = progress(), time.monotonic() + _PATIENCE
        while not condition():
            for member in self.members:
                member.revive()
            if (now := progress()) != mark:
                mark, deadline = now, time.monotonic() + _PATIENCE
            if time.monotonic() > deadline or len(self.problems) > 20:
                raise Stalled(f"Gave up waiting until {what}.")
            time.sleep(0.05)

    def _start(self):
        self._ending.enter_context(self.broker)
        for name in "publishers", "workers", "services":
            self.proxies[name] = self._ending.enter_context(Proxy(self.broker.port))
        store = self.store
        if self.database:
            self.store = self._ending.enter_context(self.database).database()
            self.proxies["store"] = self._ending.enter_context(Proxy(self.database.port))
            store = self.proxies["store"].url(self.store)
        self._ending.callback(self._kill_members)

        broker = self.proxies["services"].url(self.broker.url(deployment="chaos", heartbeat=4))
        serve = ["activedata", "serve", "--url", store, "--broker", broker, "--json"]
        serve += ["--worker-timeout", f"{WORKER_TIMEOUT}s"]
        self.services = [Member(self, "service", lambda _: serve) for _ in range(2 if self.database else 1)]
        for service in self.services:
            service.start()
        self.wait_until(lambda: any(e.get("event") == "ready" for e in self.active_service().said()), "it is ready")
        with self.connect() as ad:
            prepare(ad)

        self.publishers = [self._program("publishers", index, *row) for index, row in enumerate(_PUBLISHERS)]
        self.workers = [self._program("workers", index, *row) for index, row in enumerate(_WORKERS)]
        for member in self.publishers + self.workers:
            member.start()

    def _program(self, group, index, program, timeout, proxied):
        url = self._client_url(f"{group}-{index}", timeout, self.proxies[group] if proxied else None)
        if program == "submit":
            self._spooling.append(url)
        return Member(self, program, lambda number: ["tests.chaos.programs", program, self.journals, number, url])

    def _client_url(self, name, timeout, proxy):
        url = self.broker.url(deployment="chaos", timeout=timeout, heartbeat=4, spool=self.folder / "spools" / name)
        return proxy.url(url) if proxy else url

    def _kill_members(self):
        for member in self.members:
            member.kill()


def _flushed(ad):
    try:
        ad.flush()
    except activedata.Unavailable:
        return False
    return True

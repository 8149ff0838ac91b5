"""One JVM that runs Storm's LocalCluster, and the topologies on it."""

import base64
import contextlib
import itertools
import json
import os
import select
import socket
import sys
import time
from pathlib import Path

from tests.servers.process import Process
from tests.storm import jars

QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xms256m", "-Xmx1g")
SLOTS = 12
PATIENCE = 180


class Cluster:
    """Keeps its files in the folder. `path` has more folders for Python components to import from.

    Its JVM starts with the first topology, and again with the next one if it has halted.
    """

    def __init__(self, folder, *, path=(), env=(), jvm=QUICK_START):
        self.folder = Path(folder).absolute()
        self.log = self.folder / "storm.log"
        self.process = None
        self._jvm = jvm
        self._numbers = itertools.count(1)
        self._env = {
            **{name: value for name, value in os.environ.items() if not name.startswith("ACTIVEDATA_")},
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "PYTHONPATH": os.pathsep.join(map(str, [jars.ROOT, *path])),
            "XDG_STATE_HOME": str(self.folder / "state"),
            **dict(env),
        }

    def __enter__(self):
        (self.folder / "tmp").mkdir(parents=True, exist_ok=True)
        return self

    def __exit__(self, kind, error, traceback):
        self._explain(error)
        self.stop()

    def submit(self, topology, conf=(), *, name=None, workers=1):
        """Returns once Nimbus has it. Its workers start a second or two later."""
        from tests.storm.topologies import encoded

        if not (self.process and self.process.running):
            self._start()
        name = name or f"topology{next(self._numbers)}"
        conf = {"topology.workers": workers, **getattr(topology, "config", {}), **dict(conf)}
        self.ask("submit", name, conf=conf, thrift=base64.b64encode(encoded(topology, self.folder)).decode())
        return Running(self, name, conf["topology.workers"])

    def wait_until(self, condition, timeout=PATIENCE):
        """Returns the function's first true result. Fails, with the end of the log, as soon as the JVM halts."""
        deadline = time.monotonic() + timeout
        while not (result := condition()):
            if not self.process.running:
                self._fail(f"Storm halted with status {self.process.returncode}")
            if time.monotonic() > deadline:
                self._fail(f"still not so after {timeout} s")
            time.sleep(0.05)
        return result

    def ask(self, verb, name, **details):
        try:
            self._channel.write(json.dumps({"do": verb, "name": name, **details}, default=str) + "\n")
            self._channel.flush()
            answer = json.loads(self._channel.readline())
        except (OSError, ValueError) as error:
            answer = {"error": f"no answer ({error})"}
        if "error" in answer:
            self._fail(f"Storm did not {verb} {name}: {answer['error']}")
        return answer["result"]

    def stop(self):
        """Kills the JVM and all that it started, as a power cut would."""
        if self.process:
            self.process.kill()
            self.process = None
            with contextlib.suppress(OSError):
                self._channel.close()

    def _start(self):
        self.stop()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            command = [
                *("java", *self._jvm, "-XX:-UsePerfData", "-cp", jars.classpath()),
                f"-Djava.io.tmpdir={self.folder / 'tmp'}",
                f"-Dlog4j2.configurationFile={jars.HERE / 'log4j2.properties'}",
                *("-Djava.net.preferIPv4Stack=true", "-Dlog4j2.disableJmx=true", "-Dzookeeper.forceSync=no"),
                "-Dzookeeper.jmx.log4j.disable=true",
                *("tests.Cluster", listener.getsockname()[1], SLOTS),
            ]
            process = Process(command, self.log, cwd=self.folder, env=self._env)
            process.wait_until(lambda: select.select([listener], [], [], 0)[0])
            with listener.accept()[0] as connection:
                connection.settimeout(PATIENCE)
                self.process, self._channel = process, connection.makefile("rw", encoding="utf-8")

    def _fail(self, reason):
        error = AssertionError(reason)
        self._explain(error)
        raise error

    def _explain(self, error):
        heading = f"The end of {self.log}:"
        if error and self.log.exists() and not any(heading in note for note in getattr(error, "__notes__", ())):
            lines = self.log.read_text(errors="replace").splitlines()
            error.add_note("\n".join([heading, *[line for line in lines if not line.startswith("\tat ")][-60:]]))


class Running:
    """A submitted topology. As a context manager it is killed at the end, and a failure shows the end of the log."""

    def __init__(self, cluster, name, workers):
        self.cluster, self.name, self._workers, self._killed = cluster, name, workers, False
        self._process = cluster.process

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        self.cluster._explain(error)
        with contextlib.suppress(AssertionError) if error else contextlib.nullcontext():
            self.kill(wait=False)

    def wait_until(self, condition, timeout=PATIENCE):
        return self.cluster.wait_until(condition, timeout)

    def started(self):
        """Waits for all its workers, and their components."""
        self.wait_until(lambda: self.cluster.ask("ready", self.name) == self._workers)
        return self

    def activate(self):
        self.cluster.ask("activate", self.name)

    def deactivate(self):
        """Has Storm stop asking its spouts for tuples."""
        self.cluster.ask("deactivate", self.name)

    def crash(self, task):
        """Ends the worker that has that task, starts another in its place, and returns the ids of their tasks."""
        return [each for each in self.cluster.ask("crash", self.name, task=task) if each > 0]

    def kill(self, wait=True):
        """With `wait`, returns when its workers have shut their tasks down."""
        if not self._process.running:
            return
        if not self._killed:
            self._killed = True
            self.started()  # a shell component that is killed as it starts halts the JVM
            self.cluster.ask("kill", self.name)
        if wait:
            self.wait_until(lambda: not self._process.running or not self.cluster.ask("workers", self.name))

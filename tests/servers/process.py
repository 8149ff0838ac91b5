"""A child process that cannot outlive its parent, and a port for it."""

import contextlib
import random
import signal
import socket
import subprocess
import time
from pathlib import Path

import psutil

_given_ports = set()


def free_port():
    """A port below those of outgoing connections, so that none of them takes it while its server restarts."""
    while True:
        port = random.SystemRandom().randrange(16_000, 32_000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            if port not in _given_ports:
                _given_ports.add(port)
                return port


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    """Runs a command in its own process group, with its output appended to a log.

    A shell waits on a pipe from us and sends `last_signal` to the group when the pipe closes. That holds even when
    we are killed, which no `finally` does.
    """

    def __init__(self, command, log, *, last_signal="KILL", **options):
        self.log = Path(log)
        with self.log.open("ab") as output:
            self._child = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **options,
            )
        self.pid = self._child.pid
        self._lifeline = subprocess.Popen(
            ["sh", "-c", f"read _; kill -s {last_signal} -- -{self.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    @property
    def returncode(self):
        return self._child.poll()

    @property
    def running(self):
        return self.returncode is None

    def send(self, number):
        self._child.send_signal(number)

    def wait_until(self, condition, timeout=120):
        """Waits for the condition. Raises, with the end of the log, if the process or the time ends first."""
        deadline = time.monotonic() + timeout
        while not condition():
            if not self.running or time.monotonic() > deadline:
                fate = f"is not ready after {timeout} s" if self.running else f"ended with status {self.returncode}"
                self.kill()
                tail = self.log.read_text(errors="replace")[-3000:]
                raise RuntimeError(f"{self._child.args[0]} {fate}. The end of {self.log}:\n{tail}")
            time.sleep(0.05)

    def stop(self, number=signal.SIGTERM, timeout=60):
        """Asks it to end, and kills whatever is left after the timeout. Returns its status."""
        family = self._family()
        self.send(number)
        self.send(signal.SIGCONT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(timeout)
        self._end(family + self._family())
        return self.returncode

    def kill(self):
        """SIGKILL for it and all its descendants. Returns when they are gone."""
        self.send(signal.SIGSTOP)  # so that it starts no child that we would miss
        self._end(self._family())

    def _family(self):
        if not self.running:
            return []
        parent = psutil.Process(self.pid)
        return [parent, *parent.children(recursive=True)]

    def _end(self, family):
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        self._child.wait()
        while any(map(_alive, family)):
            time.sleep(0.01)
        self._lifeline.kill()
        self._lifeline.wait()
        self._lifeline.stdin.close()


def _alive(process):
    try:
        # A process shows as a zombie once its first thread has ended, while the others still hold its sockets.
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False

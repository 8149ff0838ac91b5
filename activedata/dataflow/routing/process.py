"""The planner in a process of its own, since METIS holds the interpreter's lock and writes to standard output.

Requests and verdicts are lines of JSON on pipes. The process ends when its input does, so it goes with its parent.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import threading

import msgspec

from activedata.dataflow.routing.partition import metis
from activedata.dataflow.routing.planner import Planner, Request, Verdict
from activedata.errors import Unavailable

PATIENCE = 300
"""Seconds that one verdict may take."""

_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from activedata.dataflow.routing.process import serve; serve()"


class PlannerProcess:
    """A `Planner` that cannot disturb its caller. If it dies, the next request starts another, with no memory."""

    def __init__(self) -> None:
        metis()  # says now, and here, if it is missing
        self._child: subprocess.Popen[bytes] | None = None

    def decide(self, request: Request) -> Verdict:
        """Waits for the verdict. Raises `Unavailable` if the process dies, or takes more than `PATIENCE`."""
        try:
            child = self._child = self._child or subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        except OSError as error:
            raise Unavailable(f"The planner could not be started: {error}") from None
        assert child.stdin and child.stdout
        watchdog = threading.Timer(PATIENCE, child.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            child.stdin.write(msgspec.json.encode(request) + b"\n")
            child.stdin.flush()
            answer: Verdict | str = msgspec.json.decode(child.stdout.readline(), type=Verdict | str)
        except (OSError, msgspec.DecodeError):
            answer = f"its process died, or took more than {PATIENCE} s"
        finally:
            watchdog.cancel()
        if isinstance(answer, str):
            self.close()
            raise Unavailable(f"The planner failed: {answer}.")
        return answer

    def close(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            with contextlib.suppress(OSError), child:
                child.kill()


def serve() -> None:
    """The child's whole life."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    planner = Planner()
    for line in sys.stdin.buffer:
        answer: Verdict | str
        try:
            answer = planner.decide(msgspec.json.decode(line, type=Request))
        except Exception as error:  # noqa: BLE001 - the parent reports it
            answer = repr(error)
        answers.write(msgspec.json.encode(answer) + b"\n")
        answers.flush()

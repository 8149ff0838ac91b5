"""Where tasks run: in this process, or in forked ones, of which any may die without harming the others."""

from __future__ import annotations

import contextlib
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import NamedTuple

_GRACE = 5.0


class Outcome(NamedTuple):
    output: str
    checksum: str | None = None
    error: str | None = None
    traceback: str | None = None


Work = Callable[[str, str], str]
"""Given an output and where to write it, returns the checksum of what was written."""


class TaskFailed(Exception):
    """A failure whose message says it all. `detail` takes the place of a traceback."""

    def __init__(self, message: str, detail: str | None = None) -> None:
        super().__init__(message)
        self.detail = detail


def attempt(work: Work, output: str, draft: str) -> Outcome:
    try:
        return Outcome(output, work(output, draft))
    except TaskFailed as error:
        return Outcome(output, None, str(error), error.detail)
    except (Exception, SystemExit) as error:  # noqa: BLE001 - it is the task's
        frames = error.__traceback__
        while frames and frames.tb_next and frames.tb_frame.f_globals.get("__name__", "").startswith("activedata."):
            frames = frames.tb_next
        text = "".join(traceback.format_exception(type(error), error, frames))
        return Outcome(output, None, f"{type(error).__name__}: {error}".removesuffix(": "), text)


class Workers:
    """With one job, `collect` runs the task itself. With more, workers are forked as they are needed, and kept."""

    def __init__(self, work: Work, jobs: int) -> None:
        self._work, self._jobs = work, jobs
        self._own: tuple[str, str] | None = None
        self._processes: dict[Connection, BaseProcess] = {}
        self._busy: dict[Connection, str] = {}
        self._lifeline = multiprocessing.Pipe(duplex=False)
        """Nothing is sent on it. It ends when the runner does, however that dies."""

    @property
    def room(self) -> int:
        return self._jobs - len(self._busy) - bool(self._own)

    def submit(self, output: str, draft: str) -> None:
        if self._jobs == 1:
            self._own = output, draft
            return
        pipe = next((each for each in self._processes if each not in self._busy), None) or self._fork()
        self._busy[pipe] = output
        with contextlib.suppress(OSError):  # `collect` will find it dead
            pipe.send((output, draft))

    def collect(self, patience: float | None) -> list[Outcome]:
        if self._own is not None:
            task, self._own = self._own, None
            return [attempt(self._work, *task)]
        ready = multiprocessing.connection.wait(list(self._busy), patience)
        return [self._receive(pipe) for pipe in list(self._busy) if pipe in ready]

    def close(self) -> None:
        for pipe, process in self._processes.items():
            pipe.close()
            if pipe in self._busy:
                process.terminate()
        for process in self._processes.values():
            process.join(_GRACE)
            process.kill()
            process.join()
        for end in self._lifeline:
            end.close()

    def _receive(self, pipe: Connection) -> Outcome:
        output = self._busy.pop(pipe)
        try:
            outcome: Outcome = pipe.recv()
        except (EOFError, OSError):
            (process := self._processes.pop(pipe)).join()
            pipe.close()
            status = process.exitcode or 0
            how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            return Outcome(output, None, f"Its process {how}.")
        return outcome

    def _fork(self) -> Connection:
        context = multiprocessing.get_context("fork")
        near, far = context.Pipe()
        self._processes[near] = process = context.Process(target=self._serve, args=(far,))
        process.start()
        far.close()
        return near

    def _serve(self, pipe: Connection) -> None:
        for other in self._processes:  # so that each pipe closes when the runner dies
            other.close()
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        self._lifeline[1].close()
        with contextlib.suppress(EOFError, OSError, KeyboardInterrupt):
            threading.Thread(target=_end_with, args=(self._lifeline[0],), daemon=True).start()
            while True:
                outcome = attempt(self._work, *pipe.recv())
                sys.stdout.flush()
                pipe.send(outcome)
        os._exit(0)


def _end_with(lifeline: Connection) -> None:
    """The next runner takes a dead one's tasks over at once, so its workers must not go on with them."""
    lifeline.poll(None)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(_GRACE)
    os._exit(1)

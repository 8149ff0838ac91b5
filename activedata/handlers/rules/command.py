"""The action `run`: a program with an argument list, in a process group of its own."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import IO

import attrs

from activedata import InvalidInput
from activedata.errors import quote
from activedata.handlers.rules import arguments
from activedata.handlers.rules.failure import ActionFailed
from activedata.handlers.rules.template import Template, Values, one_line
from activedata.net.times import SECOND, spell

_KEPT_BYTES = 8_000
"""The end of the output. It fits in a dead letter's traceback."""
_GRACE = 5.0


class Killed(ActionFailed):
    """A signal that the rule did not send ended the command."""


@attrs.frozen
class Command:
    words: tuple[Template, ...]
    folder: Path
    timeout: float
    _groups: set[int] = attrs.field(factory=set, init=False, eq=False)
    _starting: set[int] = attrs.field(factory=set, init=False, eq=False)
    """Threads whose program may be running, though its group is not known yet."""

    @classmethod
    def parse(cls, value: object, folder: Path, timeout: float) -> Command:
        if not isinstance(value, list) or not value:
            raise InvalidInput('It must be a list of arguments, as in ["gzip", "--keep", "{path}"]. No shell is used.')
        words = tuple(Template.parse(word) for word in value)
        arguments.check(words)
        program = os.path.expanduser(str(words[0]))
        if shutil.which(os.path.join(folder, program) if "/" in program else program) is None:
            where = f"from {folder}, or it is not executable" if "/" in program else "on the PATH"
            hint = " Each argument is a string of its own." if " " in program else ""
            raise InvalidInput(f"There is no program {quote(program)} {where}.{hint}")
        return cls((Template((program,), ()), *words[1:]), folder, timeout)

    @property
    def program(self) -> str:
        return str(self.words[0])

    @property
    def reads_file(self) -> bool:
        return any("path" in word.slots for word in self.words)

    def run(self, values: Values) -> None:
        """Returns if it exits with 0. Otherwise nothing of its process group is left to overlap with the next try."""
        self._starting.add(threading.get_ident())
        try:
            process = self._start([arguments.fill(word, values) for word in self.words], values.event.to_json())
            self._groups.add(process.pid)
        finally:
            self._starting.discard(threading.get_ident())
        tail = bytearray()
        reader = threading.Thread(target=_keep_tail, args=(process.stdout, tail), name="activedata output", daemon=True)
        reader.start()
        status = None
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = process.wait(self.timeout)
        finally:
            if status != 0:
                _end(process)
            self._groups.discard(process.pid)
        if status != 0:
            reader.join(1)
            raise self._failure(status, bytes(tail).decode(errors="backslashreplace").strip())

    def kill(self) -> None:
        """Ends whatever is running now. It takes no lock, so a signal handler may call it."""
        end = time.monotonic() + _GRACE
        while self._starting - {threading.get_ident()} and time.monotonic() < end:
            time.sleep(0.001)
        for group in list(self._groups):
            _signal(group, signal.SIGKILL)

    def _start(self, words: list[str], event: str) -> subprocess.Popen[bytes]:
        try:
            with tempfile.TemporaryFile() as stdin:  # unlike a pipe, it never waits for a program that does not read
                stdin.write(event.encode() + b"\n")
                stdin.seek(0)
                return subprocess.Popen(
                    words,
                    cwd=self.folder,
                    stdin=stdin,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
        except OSError as error:
            raise ActionFailed(f"{self.program} could not be started: {error.strerror}.") from None

    def _failure(self, status: int | None, output: str) -> ActionFailed:
        if status is None:
            what = f"was ended at its timeout of {spell(round(self.timeout * SECOND))}"
        else:
            what = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
        last = f": {one_line(output.splitlines()[-1], 300)}" if output else "."
        error = (Killed if status is not None and status < 0 else ActionFailed)(f"{self.program} {what}{last}")
        error.output = output
        return error


def _keep_tail(pipe: IO[bytes], tail: bytearray) -> None:
    with pipe:
        while chunk := os.read(pipe.fileno(), 2**16):
            tail[:] = (tail + chunk)[-_KEPT_BYTES:]


def _end(process: subprocess.Popen[bytes]) -> None:
    _signal(process.pid, signal.SIGTERM)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_GRACE)
    _signal(process.pid, signal.SIGKILL)
    with contextlib.suppress(subprocess.TimeoutExpired):  # it may be stuck on a dead mount
        process.wait(_GRACE)


def _signal(group: int, number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)

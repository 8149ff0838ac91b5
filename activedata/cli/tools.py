"""Standing in for another program: its signals are passed on, and the command ends as it did."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import NoReturn

import click

from activedata.adapters.transfer.wrappers.process import Stopped, Tool

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


class _Missing(click.ClickException):
    exit_code = 127


def find(program: str) -> Tool:
    if not shutil.which(program):
        raise _Missing(f"{program} is not installed, or is not on the PATH.")
    return Tool(program)


def attended(tool: Tool, work: Callable[[], int]) -> int:
    with _forwarding(tool):
        try:
            return work()
        except Stopped:
            return -(tool.signalled or signal.SIGTERM)


@contextlib.contextmanager
def _forwarding(tool: Tool) -> Iterator[None]:
    def forward(number: int, frame: object) -> None:
        tool.signal(number, forward=not (number in (signal.SIGINT, signal.SIGQUIT) and _has_the_terminal()))

    with contextlib.ExitStack() as undo:
        for number in _STOPPING if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                undo.callback(signal.signal, number, signal.signal(number, forward))
        yield


def _has_the_terminal() -> bool:
    """If so, the tool has had the signal from the keyboard too, and a second would cut its cleaning up short."""
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def end(status: int, abruptly: bool = False) -> NoReturn:
    """Ends as the tool did. Closing a client whose service hangs would hang too."""
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    if abruptly:
        sys.stderr.flush()
        os._exit(status)
    click.get_current_context().exit(status)

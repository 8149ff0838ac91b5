"""What a task does: call a function, or run a command."""

from __future__ import annotations

import contextlib
import hashlib
import inspect
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import psutil

from activedata import InvalidInput
from activedata.adapters.files import content
from activedata.adapters.provenance import description
from activedata.errors import quote
from activedata.handlers.rerun.fingerprint import Fingerprint, declared
from activedata.handlers.rerun.plan import Recipe
from activedata.handlers.rerun.workers import TaskFailed
from activedata.handlers.rules import arguments
from activedata.handlers.rules.template import Template, one_line

_KEPT_BYTES = 8_000


class Function:
    """`also` holds further code that it depends on."""

    def __init__(
        self, function: Callable[..., object], gathers: bool, params: Mapping[str, Any], *also: object
    ) -> None:
        self._function, self._gathers, self._params, self._also = function, gathers, params, also
        lazy = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
        if not callable(function) or any(test(function) for test in lazy):
            raise InvalidInput(f"A task is a plain function that writes its target, and {quote(function)} is not.")
        description.parameters(params)
        try:
            inspect.signature(function).bind(None, None, **params)
        except TypeError as error:
            wanted = ", ".join(["sources" if gathers else "source", "target", *map(str, params)])
            raise InvalidInput(f"A task's function must take ({wanted}): {error}.") from None
        self._declarer = declared(function)

    def __call__(self, sources: list[Path], target: Path) -> object:
        return self._function(sources if self._gathers else sources[0], target, **self._params)

    @contextlib.contextmanager
    def prepared(self) -> Iterator[Recipe]:
        code = Fingerprint(self._function, *self._also, declarer=self._declarer)
        params = Fingerprint(len, sorted(self._params.items())).text[7:39] if self._params else ""
        shown = description.parameters(self._params)
        with code.running():
            yield Recipe(code.text, params, {"params": shown} if shown and len(ascii(shown)) < 4_000 else {})


class Command:
    """No shell is used, and paths are absolute, so no file's name is ever read as code or as an option."""

    def __init__(self, words: object, gathers: bool, folder: str) -> None:
        if not isinstance(words, list | tuple) or not words:
            raise InvalidInput('A command is a list of arguments, as in ["wc", "-w", "{source}"]. No shell is used.')
        self._words = [Template.parse(word, known=("sources" if gathers else "source", "target")) for word in words]
        self._folder = folder
        arguments.check(self._words)
        if any("sources" in word.slots and str(word) != "{sources}" for word in self._words):
            raise InvalidInput("{sources} stands for many arguments, so it must be one by itself.")

    def __call__(self, sources: list[Path], target: Path) -> None:
        values = {"source": str(sources[0]) if sources else "", "target": str(target)}
        words: list[str] = []
        for word in self._words:
            words += map(str, sources) if "sources" in word.slots else [word.fill(values.__getitem__)]
        with contextlib.ExitStack() as stack:
            log = stack.enter_context(tempfile.TemporaryFile())
            is_told = any("target" in word.slots for word in self._words)
            stdout = log if is_told else stack.enter_context(target.open("wb"))
            try:
                process = subprocess.Popen(words, cwd=self._folder, stdin=subprocess.DEVNULL, stdout=stdout, stderr=log)
            except OSError as error:
                raise TaskFailed(f"{words[0]} could not be started: {error.strerror}.") from None
            if status := _wait(process):
                log.seek(max(0, os.fstat(log.fileno()).st_size - _KEPT_BYTES))
                said = log.read().decode(errors="backslashreplace").strip()
                what = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
                last = f": {one_line(said.splitlines()[-1], 300)}" if said else "."
                raise TaskFailed(f"{words[0]} {what}{last}", said or None)

    @contextlib.contextmanager
    def prepared(self) -> Iterator[Recipe]:
        """Its code is its words, and the content of any that is a file. A program on the PATH is as a library."""
        words = [str(word) for word in self._words]
        if shutil.which(os.path.join(self._folder, words[0]) if "/" in words[0] else words[0]) is None:
            raise InvalidInput(f"There is no program {quote(words[0])}.")
        paths = (os.path.join(self._folder, word) for word in words)
        scripts = [content.checksum(path) for path in paths if os.path.isfile(path) and os.access(path, os.R_OK)]
        digest = hashlib.sha256(ascii((words, scripts)).encode()).hexdigest()
        yield Recipe(f"sha256:{digest}", "", {"command": [word[:1_000] for word in description.command(words[:50])]})


def _wait(process: subprocess.Popen[bytes]) -> int:
    """If that is interrupted, it ends the command and what that has started, such as the steps of a script."""
    try:
        return process.wait()
    except BaseException:
        with contextlib.suppress(psutil.Error):
            own = psutil.Process(process.pid)
            for each in [own, *own.children(recursive=True)]:
                with contextlib.suppress(psutil.Error):
                    each.kill()
        process.wait()
        raise

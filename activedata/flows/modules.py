"""The user's own Python code, which a flow names and never holds."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
import traceback
import types
import uuid
from collections.abc import Iterable, Iterator

from activedata import InvalidInput
from activedata.errors import quote
from activedata.handlers.rerun import toplevel


class Modules:
    """Those of one flow, whose file is in `folder`. Each is run afresh for each flow, and so are its neighbours."""

    def __init__(self, folder: str) -> None:
        self.own: list[types.ModuleType] = []
        """For `Flow.modules`."""
        self._folder = os.path.abspath(folder)
        self._loaded: dict[str, types.ModuleType] = {}

    def load(self, name: str) -> types.ModuleType:
        """A `.py` file or a dotted name, beside the flow or else installed. Raises `InvalidInput`."""
        relative = name if name.endswith(".py") else name.replace(".", os.sep) + ".py"
        file = os.path.realpath(os.path.join(self._folder, os.path.expanduser(relative)))
        if name.endswith(".py") and not os.path.isfile(file):
            raise InvalidInput(f"There is no file {quote(file)}.")
        if file not in self._loaded:
            folder = os.path.dirname(file) if name.endswith(".py") else self._folder
            self._loaded[file] = self._import(name, file, folder)
        return self._loaded[file]

    def _import(self, name: str, file: str, folder: str) -> types.ModuleType:
        for each in [*_neighbours] if not self._loaded else ():
            sys.modules.pop(each, None)
            _neighbours.discard(each)
        before = set(sys.modules)
        sys.path.insert(0, folder)
        importlib.invalidate_caches()
        try:
            return _run(file) if os.path.isfile(file) else importlib.import_module(name)
        except (Exception, SystemExit) as error:
            if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
                raise InvalidInput(f"There is no module {quote(name)}, beside the flow or installed.") from None
            frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename.startswith(folder)]
            where = f" at {os.path.basename(frames[-1].filename)}:{frames[-1].lineno}" if frames else ""
            raise InvalidInput(f"{quote(name)} cannot be imported: {type(error).__name__}{where}: {error}") from error
        finally:
            sys.path.remove(folder)
            for each in set(sys.modules) - before:
                path = getattr(sys.modules[each], "__file__", None) or ""
                top = os.path.join(folder, each.partition(".")[0])
                if path in (file, f"{top}.py") or path.startswith(top + os.sep):
                    self.own.append(sys.modules[each])
                    _neighbours.add(each)
                    toplevel.source(vars(sys.modules[each]))  # for the cache, before an edit can come between


@contextlib.contextmanager
def importable(modules: Iterable[types.ModuleType]) -> Iterator[None]:
    """Lets their functions import their neighbours as they run."""
    folders = {os.path.dirname(each.__file__ or "") for each in modules if not each.__package__} - set(sys.path)
    before = set(sys.modules)
    sys.path[:0] = folders
    try:
        yield
    finally:
        sys.path[:] = [each for each in sys.path if each not in folders]
        for name in set(sys.modules) - before if folders else ():
            if os.path.dirname(getattr(sys.modules[name], "__file__", None) or "") in folders:
                _neighbours.add(name)


_neighbours: set[str] = set()
"""What the last flow has left in `sys.modules`, where pickling looks for it."""


def _run(file: str) -> types.ModuleType:
    """From its source, since Python's cache of bytecode misses an edit within the second that keeps the size."""
    module = types.ModuleType(
        f"{os.path.basename(file).partition('.')[0]}_{uuid.uuid5(uuid.NAMESPACE_URL, file).hex[:8]}"
    )
    module.__file__, sys.modules[module.__name__] = file, module
    with open(file, "rb") as source:
        exec(compile(source.read(), file, "exec", dont_inherit=True), vars(module))  # noqa: S102 - the user's own module
    return module

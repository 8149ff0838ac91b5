"""Running a pipeline whenever transitions say that there may be something to do.

Everyone who follows a pipeline shares one subscription. The follower that gets a file's event starts a task. That
event wakes another, and so on, and each takes tasks until none is left. If one dies, its event goes to another, who
takes its tasks over.
"""

from __future__ import annotations

import contextlib
import decimal
import hashlib
import threading
from typing import TYPE_CHECKING, Self

from activedata import Event
from activedata.adapters.files import FILE, Folder, Locations, Watcher
from activedata.adapters.files.model import DOUBTED
from activedata.adapters.provenance.files import Sight
from activedata.adapters.stock import provide
from activedata.handlers.rerun.model import RESULT
from activedata.handlers.rerun.patterns import OWN
from activedata.handlers.rerun.runner import Options
from activedata.logs import logger
from activedata.net.model import CREATED

if TYPE_CHECKING:
    from activedata.handlers.rerun.pipeline import Pipeline


class Follower:
    """Binds the handler and catches up as its `with` block begins. The caller then runs the client's handlers."""

    def __init__(self, pipeline: Pipeline, options: Options, watch: bool) -> None:
        self._pipeline, self._ad = pipeline, pipeline.ad
        self._locations = Locations.from_config(pipeline.config)
        self._prefix = self._locations.resolve_real(pipeline.root).id + "/"
        self._regions = {(each.model, each.id + "/") for each in self._locations.within(pipeline.root).values()}
        self._over = threading.Event()
        self._options = options._replace(retry=False, is_ready=self._is_ready, stopping=self._is_stopping)
        self._stopping = options.stopping
        self._watch, self._decimals = watch, decimal.getcontext()
        self._seen = 0
        """The seq up to which the last run has taken everything into account."""
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        pipeline, ad = self._pipeline, self._ad
        provide(ad, [FILE, RESULT], self._locations, pipeline.config)
        patterns = [*(f"{model}.*" for model, _ in self._regions), f"{RESULT.name}.start", f"{RESULT.name}.abandon"]
        name = f"rerun.{pipeline.name}.{hashlib.sha256(self._prefix.encode()).hexdigest()[:8]}"
        ad.on(patterns, name=name, replace=True)(self._handle)
        with contextlib.ExitStack() as stack:
            if self._watch:
                self._start_watcher(stack)
            self._run(self._options._replace(retry=True))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._over.set()
        self._stack.close()

    def _start_watcher(self, stack: contextlib.ExitStack) -> None:
        """With the settings of the configured folder that holds the root, if there is one."""
        top = self._pipeline.root + "/"
        own = Folder(self._pipeline.root, ignore=[f"{OWN}*"])
        folder = next((each for each in Folder.from_config(self._pipeline.config) if top.startswith(each.top)), own)
        watcher = Watcher(self._ad, folder, locations=self._locations)
        (thread := threading.Thread(target=watcher.run, name="activedata watcher", daemon=True)).start()
        stack.callback(thread.join)
        stack.callback(watcher.stop)

    def _handle(self, event: Event) -> None:
        if event.model == RESULT.name:
            matters = event.id.startswith(self._prefix)
        else:
            matters = self._is_inside(event.model, event.id) and OWN not in event.id
        if matters and event.seq > self._seen:
            self._run(self._options)

    def _run(self, options: Options) -> None:
        seq = self._ad.status().seq
        with decimal.localcontext(self._decimals):  # a handler's thread has its own
            report = self._pipeline.carry_out(options)
        self._seen = seq
        for note in report.notes:
            logger(__name__).warning(note)
        for each in report.failed if options.progress is None else ():
            if each.reason != "it failed last time" or options.retry:
                logger(__name__).error("a task failed", task=each.task, output=each.output, error=each.error)

    def _is_stopping(self) -> bool:
        return self._over.is_set() or self._stopping()

    def _is_inside(self, model: str, id: str) -> bool:
        return any(model == own and id.startswith(start) for own, start in self._regions)

    def _is_ready(self, sight: Sight) -> bool:
        """A file under the root is complete once its watcher has said so."""
        places = self._ad.item(*sight.ref[:2]).places if self._is_inside(*sight.ref[:2]) else ()
        return CREATED not in places and DOUBTED not in places

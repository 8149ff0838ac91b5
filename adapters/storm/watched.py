"""The mixin for pystorm's and streamparse's spouts and bolts."""

from __future__ import annotations

import contextlib
import logging
import signal
import sys
import threading
from collections import defaultdict
from typing import Any, NoReturn

import pystorm
import simplejson
from pystorm.exceptions import StormWentAwayError
from pystorm.serializers.json_serializer import JSONSerializer

from activedata import InvalidInput
from activedata.adapters.storm.bolts import BoltSide, Message, survive_exceptions
from activedata.adapters.storm.declaring import declaring
from activedata.adapters.storm.handshake import OWN_STREAMS, Streams, identity
from activedata.adapters.storm.sources import Readable, Source
from activedata.adapters.storm.spouts import SpoutSide
from activedata.dataflow.streams import Activities, Feed, Plan, Reporter, Settings, Skipped, Tuples

_NO_LOCK = contextlib.nullcontext()
_encode = simplejson.JSONEncoder(namedtuple_as_object=False).encode


class Watched:
    """Put it first among the bases: `class Split(Watched, Bolt)`.

    A bolt that raises fails its tuple and goes on, unless it sets `exit_on_exception` itself. If it ended the worker,
    as pystorm's do, a poison tuple's failures would never be counted.
    """

    exit_on_exception: bool
    serializer: Any
    _batches: dict[Any, list[Any]]
    _current_tups: list[Any]
    __side: Any = None
    __reporter: Reporter | None = None
    __activities: Activities | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        order = cls.__mro__
        if pystorm.Component in order[: order.index(Watched)]:
            raise TypeError(f"Watched must come before the spout or bolt among the bases of {cls.__name__}.")
        if issubclass(cls, pystorm.Bolt):
            survive_exceptions(cls)

    def watch(self, tuples: Tuples) -> Tuples:
        """Override it to add tools to what reaches a bolt, or what a spout emits. It runs before `initialize`."""
        return tuples

    def source(self, what: Readable, *, shared: bool | None = None) -> Source:
        """For a spout: an open file, a path or a `(model, id)` whose tuples it is about to emit.

        A spout with several tasks must say whether each emits a `shared` part of it, or this one emits it all.
        """
        if not isinstance(self.__side, SpoutSide) or self.__reporter is None:
            raise InvalidInput("Only a spout has sources, from `initialize` on.")
        if self.__conf.get("topology.acker.executors") == 0:
            raise InvalidInput("This topology has no ackers, so nothing can tell when a source is processed.")
        if shared is None and self.__reporter.who.peers > 1:
            raise InvalidInput(
                "This spout has several tasks. Give shared=True if each emits a part of the source, "
                "or shared=False if this one emits it all."
            )
        return Source(self.__side, self.emit, what, bool(shared), self.__reporter.settings.url)

    @classmethod
    def spec(cls, *arguments: Any, **options: Any) -> Any:
        """streamparse's."""
        return declaring(super().spec(*arguments, **options))  # type: ignore[misc]

    # The rest are pystorm's.

    def run(self) -> None:
        """Storm ends a component with SIGTERM, which would leave the last reports unsent."""
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, _terminate)
        try:
            self.__base.run()
        finally:
            self.__close()

    def emit(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().emit(*arguments, **options)  # type: ignore[misc]
        except Skipped:
            return [] if options.get("need_task_ids") else None

    def read_command(self) -> Message:
        return self.__side.read()  # type: ignore[no-any-return]

    def read_tuple(self) -> Any:
        while True:
            tup = super().read_tuple()  # type: ignore[misc]
            if self.__side.watched != tup.id:
                return tup
            with getattr(self, "_batch_lock", _NO_LOCK):  # a tickless bolt works on another thread
                try:
                    if self.__side.admit(tup):
                        return tup
                    self.__base.ack(tup)
                except Exception as error:  # noqa: BLE001 - an agent's, which fails the tuple as the bolt's own would
                    self.__side.processor.crash([tup.id], tup.values, error, "pystorm")
                    self.__base.raise_exception(error, tup)
                    self.__base.fail(tup)

    def process_batches(self) -> None:
        """A tuple that keeps failing gets a batch to itself, so that it takes no others into quarantine.

        An error ends only its own batch. Left to pystorm, it would end a tickless bolt's thread.
        """
        waiting, self._batches = self._batches, defaultdict(list)
        for key, tups in waiting.items():
            alone = {tup.id: [tup] for tup in tups if self.__side.processor.is_suspected(tup.id)}
            for batch in filter(None, [[tup for tup in tups if tup.id not in alone], *alone.values()]):
                self._batches = defaultdict(list, {key: batch})
                try:
                    self.__base.process_batches()
                except Exception as error:
                    if self.exit_on_exception or isinstance(error, StormWentAwayError):
                        raise
                    self._handle_run_exception(error)
        self._batches, self._current_tups = defaultdict(list), []

    def send_message(self, message: Message) -> None:
        if self.__side is None or not isinstance(message, dict):
            self.__base.send_message(message)
        else:
            self.__side.send(message)

    def _setup_component(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        streams, base = Streams(context), self.__base
        base._setup_component(conf, context)
        log_to_stderr()
        if type(self.serializer) is JSONSerializer:
            # The same text, from one encoder where pystorm makes one for each message. That helps to pay for the marks.
            self.serializer.serialize_dict = lambda message: f"{_encode(message)}\nend\n"
        self.__conf, settings, who = conf, Settings.of(conf), identity(conf, context)
        self.__reporter = reporter = Reporter(who, settings)
        self.__activities = activities = Activities(settings.activities, who) if settings.activities else None
        work = getattr(self, "process_batch", None) or getattr(self, "process", None)
        plan, channel = Plan(reporter, "pystorm", self.watch, work), (base.read_command, base.send_message)
        if isinstance(self, pystorm.Spout):
            feed = Feed(reporter, plan, streams.records, getattr(self, "max_fails", None))
            self.__side = SpoutSide(reporter, feed, streams, activities, *channel, self.ack)
        else:
            self.__side = BoltSide(reporter, plan, streams, activities, *channel)

    def _handle_run_exception(self, error: Exception) -> None:
        if not isinstance(side := self.__side, BoltSide) or not (tups := self._current_tups):
            self.__base._handle_run_exception(error)
            return
        record = tups[0].values if len(tups) == 1 else [tuple(tup.values) for tup in tups]
        side.processor.crash([tup.id for tup in tups], record, error, "pystorm")
        watched = [tup.id for tup in tups if not tup.stream.startswith(OWN_STREAMS)]
        side.answered = {id for id in watched if not side.processor.holds(id)}
        try:
            self.__base._handle_run_exception(error)
        finally:
            side.answered = ()

    def _exit(self, status: int) -> None:
        self.__close()
        self.__base._exit(status)

    @property
    def __base(self) -> Any:
        return super()

    def __close(self) -> None:
        with contextlib.suppress(ValueError):  # Storm closes the pipe and sends the signal at about the same time
            if signal.getsignal(signal.SIGTERM) is _terminate:
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for each in (self.__activities, self.__reporter):
            if each is not None:
                each.close()
        self.__activities = self.__reporter = None


def _terminate(number: int, frame: object) -> NoReturn:
    signal.signal(number, signal.SIG_IGN)
    raise SystemExit(128 + number)


def log_to_stderr() -> None:
    """pystorm sends the log down standard output, where a background thread must not write. Storm logs stderr too."""
    for name, handler in ("activedata", logging.StreamHandler(sys.stderr)), ("pika", logging.NullHandler()):
        if (log := logging.getLogger(name)).propagate:
            log.propagate = False
            log.addHandler(handler)

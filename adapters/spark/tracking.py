"""`track`: the life cycles of a running Spark session.

The JVM writes its events to a journal, and one thread here ingests that as it would any growing log. The user's
threads never talk to the service, so they cannot be failed or stalled by it.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import shlex
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from activedata import Client, Config, InvalidInput, OutcomeUnknown, TimedOut, Unavailable
from activedata.adapters.spark import saves
from activedata.adapters.spark.ingestion import POLL, RETRY, Ingestion, Report
from activedata.adapters.spark.journal import Journal
from activedata.errors import quote
from activedata.logs import logger
from activedata.net.times import Duration, seconds

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_PLAN_TEXT, _ROOM_FOR_PATHS = "spark.sql.maxMetadataStringLength", "200000"
"""Spark's default of 100 characters would hide all but the first path or two that a query reads."""


def track(
    ad: Client, spark: SparkSession, tasks: bool = False, *, patience: Duration = 5, config: Config | None = None
) -> Tracker:
    """From now on, the session's application, jobs and stages are items, and so are its tasks if `tasks`.

    It lasts until the session stops, the client is closed, the program exits or the tracker is closed. The first of
    those waits at most `patience` seconds for what is unrecorded, which is then kept on disk and named in a warning.
    Raises `InvalidInput` unless `spark` is a running session with a JVM of its own, which Spark Connect's lacks.
    """
    try:
        is_running = spark.sparkContext._jsc is not None
    except (AttributeError, NotImplementedError):
        raise InvalidInput(
            f"track needs a SparkSession with a JVM of its own, not {quote(type(spark).__name__)}. "
            "Under Spark Connect, follow the server's event log with `activedata ingest spark`."
        ) from None
    if not is_running:
        raise InvalidInput("This SparkSession has been stopped, so there is nothing to track.")
    return Tracker(ad, spark, tasks, seconds(patience, "patience"), config)


class Tracker:
    """What `track` returns. It need not be kept. In a `with` block, it closes as the block ends."""

    def __init__(self, ad: Client, spark: SparkSession, tasks: bool, patience: float, config: Config | None) -> None:
        self.kept: Path | None = None
        """Once it is closed: an event log of what could not be recorded, if anything could not."""
        self._ad, self._patience, self._process = ad, patience, os.getpid()
        self._changed = threading.Condition()
        self._asked = self._answered = 0
        """Flushes. A pass over the journal answers those that were asked for before it began."""
        self._is_closed = self._is_written = self._is_recorded = self._is_abandoned = False
        self._trouble: Exception | None = None
        self._journal = Journal(spark.sparkContext)
        self._ingestion = Ingestion(self._journal.path, tasks=tasks, config=config)
        self._hooks = contextlib.ExitStack()
        self._hooks.enter_context(saves.announced())
        self._hooks.enter_context(_whole_paths(spark))
        self._hooks.enter_context(_around(spark.sparkContext, "stop", after=self.close))
        self._hooks.enter_context(_around(ad, "close", before=self.close))
        self._hooks.callback(atexit.unregister, atexit.register(self._exit))
        self._thread = threading.Thread(target=self._run, name="activedata-spark", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def flush(self, timeout: Duration = 60) -> Report:
        """Waits until the jobs that have ended are in the store, and tells what has been seen. Raises `TimedOut`."""
        deadline = time.monotonic() + (limit := seconds(timeout, "timeout"))
        self._journal.settle(limit)
        with self._changed:
            self._asked = turn = self._asked + 1
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._answered >= turn or self._is_over, deadline - time.monotonic())
            if self._answered < turn and not self._is_recorded:
                raise TimedOut(f"Spark's events are not recorded yet, and wait in {self._journal.path}: {self._cause}")
            return self._report

    def close(self) -> None:
        """Stops listening, and waits at most the tracker's patience for the rest to be recorded."""
        self._close(with_application=False)

    def _exit(self) -> None:
        self._close(with_application=True)

    def _close(self, *, with_application: bool) -> None:
        with self._changed:
            if self._is_closed or os.getpid() != self._process:
                return
            self._is_closed = True
        deadline = time.monotonic() + self._patience
        self._hooks.close()
        self._journal.close(with_application=with_application)
        with self._changed:
            self._is_written = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._is_over, deadline - time.monotonic())
            self._is_abandoned = True
            self._changed.notify_all()
        if self._is_recorded:
            self._journal.remove()
        else:
            self.kept = self._journal.path
            command = ["activedata", "ingest", "spark", str(self.kept), *["--tasks"] * self._ingestion.tasks]
            logger(__name__).warning(
                "Spark's events were not all recorded", cause=self._cause, to_finish=shlex.join(command)
            )

    @property
    def _is_over(self) -> bool:
        return self._is_recorded or self._is_abandoned

    @property
    def _cause(self) -> str:
        return str(self._trouble or "The service has not answered in time.")

    def _run(self) -> None:
        try:
            while not self._is_over:
                self._take_turn()
        except Exception as error:  # noqa: BLE001 - the job goes on whatever it is, and the journal will be kept
            logger(__name__).error("Spark's events are no longer recorded", cause=str(error))
            with self._changed:
                self._trouble, self._is_abandoned = error, True
                self._changed.notify_all()
        finally:
            self._ingestion.log.close()

    def _take_turn(self) -> None:
        with self._changed:
            asked, is_last = self._asked, self._is_written
        try:
            self._record(is_last)
            trouble = None
        except (Unavailable, OutcomeUnknown) as error:
            trouble = error
        with self._changed:
            self._trouble = trouble
            if trouble is None:
                self._answered, self._is_recorded, self._report = asked, is_last, self._ingestion.report
                self._changed.notify_all()
            self._changed.wait_for(
                lambda: self._is_over or self._asked > asked or self._is_written != is_last, RETRY if trouble else POLL
            )

    def _record(self, is_last: bool) -> None:
        ingestion = self._ingestion
        if is_last:
            if (report := ingestion.finish(self._ad)).refused:
                logger(__name__).warning("Spark's events were refused", count=report.refused, first=report.problems[0])
        else:
            ingestion.catch_up(self._ad)
            if ingestion.is_idle:
                self._journal.discard(ingestion.log.parts_read)


@contextlib.contextmanager
def _whole_paths(spark: SparkSession) -> Iterator[None]:
    """A length that the user has set is left as it is."""
    if is_ours := spark.conf.get(_PLAN_TEXT, None) is None:
        spark.conf.set(_PLAN_TEXT, _ROOM_FOR_PATHS)
    yield
    with contextlib.suppress(Exception):  # the JVM may have gone
        if is_ours and spark.conf.get(_PLAN_TEXT, None) == _ROOM_FOR_PATHS:
            spark.conf.unset(_PLAN_TEXT)


@contextlib.contextmanager
def _around(
    owner: object, name: str, *, before: Callable[[], None] = lambda: None, after: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """Shadows a method of that one object."""
    method = getattr(owner, name)

    @functools.wraps(method)
    def shadow(*arguments: Any, **options: Any) -> Any:
        before()
        try:
            return method(*arguments, **options)
        finally:
            after()

    setattr(owner, name, shadow)
    yield
    if getattr(owner, name) is shadow:  # else a later shadow calls this one, which then does no harm
        setattr(owner, name, method)

"""A private event log of a running Spark context.

Spark's own `EventLoggingListener` writes it, from a queue of its own inside the JVM. So an event costs no call into
Python, nothing that Python does can hold up the scheduler, and what is not yet recorded waits on disk.
"""

from __future__ import annotations

import contextlib
import json
import shutil
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_QUEUE = "activedata"
_SETTINGS = {
    "spark.eventLog.compress": "false",
    "spark.eventLog.rolling.enabled": "true",
    "spark.eventLog.rolling.maxFileSize": "16m",
    "spark.eventLog.logBlockUpdates.enabled": "false",
    "spark.eventLog.logStageExecutorMetrics": "false",
    "spark.eventLog.excludedPatterns": "",
}
_FIRST, _LAST = 0, 10**9
"""The numbers of the parts that are written from here. Spark counts its own from 1."""


class Journal:
    """`path` is a rolling log like any other, in a folder that only this user can enter."""

    def __init__(self, sc: Any) -> None:
        jvm, self._context = sc._jvm, sc._jsc.sc()
        self._top = Path(tempfile.mkdtemp(prefix="activedata-spark-"))
        try:
            conf, attempt = self._context.conf().clone(), self._context.applicationAttemptId()
            for name, value in _SETTINGS.items():
                conf.set(name, value)
            hadoop, folder = self._context.hadoopConfiguration(), jvm.java.net.URI(self._top.as_uri())
            listen = jvm.org.apache.spark.scheduler.EventLoggingListener
            self._listener = listen(sc.applicationId, attempt, folder, conf, hadoop)
            self._listener.start()
            [self.path] = self._top.iterdir()
            # What Spark announced before anyone was listening.
            environment = {
                "System Properties": {"user.dir": jvm.java.lang.System.getProperty("user.dir")},
                "Hadoop Properties": {"fs.defaultFS": hadoop.get("fs.defaultFS")},
            }
            start = {
                "App Name": sc.appName,
                "App ID": sc.applicationId,
                "App Attempt ID": attempt.get() if attempt.isDefined() else None,
                "Timestamp": sc.startTime,
                "User": sc.sparkUser(),
            }
            version = {"Spark Version": sc.version}
            self._write(_FIRST, LogStart=version, EnvironmentUpdate=environment, ApplicationStart=start)
            self._context.listenerBus().addToQueue(self._listener, _QUEUE)
        except BaseException:
            self.remove()
            raise

    def settle(self, seconds: float) -> None:
        """Waits, for so long at most, until Spark has written the events that it has raised."""
        with contextlib.suppress(Exception):  # a time-out, or a JVM that has gone and so will write no more
            self._context.listenerBus().waitUntilEmpty(int(seconds * 1000))

    def close(self, *, with_application: bool) -> None:
        """`with_application` says that the application ends here, though Spark has not been told."""
        with contextlib.suppress(Exception):  # the JVM may have gone
            self._context.removeSparkListener(self._listener)  # it first hears all that is queued
            self._listener.stop()
        if with_application:
            with contextlib.suppress(OSError):
                self._write(_LAST, ApplicationEnd={"Timestamp": time.time_ns() // 10**6})

    def discard(self, parts: Iterable[Path]) -> None:
        """The first part stays, so that what is left is still a log of this application."""
        for part in parts:
            if part != self._part(_FIRST):
                part.unlink(missing_ok=True)

    def remove(self) -> None:
        shutil.rmtree(self._top, ignore_errors=True)

    def _write(self, number: int, **events: dict[str, Any]) -> None:
        lines = (json.dumps({"Event": f"SparkListener{kind}", **fields}) + "\n" for kind, fields in events.items())
        self._part(number).write_text("".join(lines))

    def _part(self, number: int) -> Path:
        return self.path / f"events_{number}_{self.path.name.removeprefix('eventlog_v2_')}"

"""A flow on Spark."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from pyspark import SparkConf, SparkContext, cloudpickle
from pyspark.errors import PySparkRuntimeError

from activedata import InvalidInput
from activedata.adapters.spark.job import Job
from activedata.flows.flow import Flow


class OnSpark(Job):
    def _report(self, state: str, inputs: Iterable[str] = (), outputs: Iterable[str] = ()) -> None:
        """The flow records its own run, by its files' contents."""


@contextlib.contextmanager
def context(flow: Flow, given: Any) -> Iterator[Any]:
    """The one that is given or is running, or else a new one for the length of the block."""
    with contextlib.ExitStack() as stack:
        for module in flow.modules:
            sys.modules.setdefault(module.__name__, module)
            cloudpickle.register_pickle_by_value(module)  # type: ignore[no-untyped-call]
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        running = SparkContext._active_spark_context if isinstance(given, str) else given
        yield running or stack.enter_context(_start(flow.name))


def _start(name: str) -> SparkContext:
    """Spark's own settings choose the cluster. With none, it uses this machine's cores, and listens on loopback."""
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    try:
        SparkContext._ensure_initialized()
    except (PySparkRuntimeError, OSError) as error:
        raise InvalidInput(f"Spark did not start, and it needs Java 17 or later: {error}") from None
    conf = SparkConf().setAppName(name).setIfMissing("spark.master", "local[*]")
    conf.set("spark.ui.showConsoleProgress", str(sys.stderr.isatty()).lower())
    defaults = {"spark.log.level": "OFF"}
    if (conf.get("spark.master") or "").startswith("local"):
        defaults |= {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
        defaults |= {"spark.ui.enabled": "false"}
    for key, value in defaults.items():
        conf.setIfMissing(key, value)
    return SparkContext(conf=conf)

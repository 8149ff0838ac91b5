"""Putting into Spark's own events where an RDD was saved, which they otherwise never say.

The jobs of a save carry its id as a local property. Once it has returned, and so has committed its files, a job of no
tasks carries that id and the path, or "" if it raised. That travels with the other events, in order, into every log.
"""

from __future__ import annotations

import contextlib
import functools
import threading
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from activedata.adapters.spark.events import SAVE, SAVED

_METHODS = ("saveAsTextFile", "saveAsPickleFile", "saveAsSequenceFile", "saveAsHadoopFile", "saveAsNewAPIHadoopFile")
_lock = threading.Lock()
_originals: dict[str, Callable[..., None]] = {}
_users: list[object] = []


@contextlib.contextmanager
def announced() -> Iterator[None]:
    """Wraps the saving methods of `pyspark.RDD`, until the last of any such blocks ends."""
    from pyspark import RDD

    user = object()
    with _lock:
        for name in () if _users else _METHODS:
            _originals[name] = getattr(RDD, name)
            setattr(RDD, name, _announcing(_originals[name]))
        _users.append(user)
    try:
        yield
    finally:
        with _lock:
            _users.remove(user)
            for name in () if _users else _METHODS:
                setattr(RDD, name, _originals.pop(name))


def _announcing(save: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(save)
    def announcing(rdd: Any, path: str, *arguments: Any, **options: Any) -> None:
        sc, saved = rdd.context, ""
        sc.setLocalProperty(SAVE, uuid.uuid4().hex)
        try:
            save(rdd, path, *arguments, **options)
            saved = path
        finally:
            with contextlib.suppress(Exception):  # the context may have been stopped, and the save's outcome stands
                try:
                    sc.setLocalProperty(SAVED, saved)
                    sc._jsc.emptyRDD().count()
                finally:
                    sc.setLocalProperty(SAVED, None)
                    sc.setLocalProperty(SAVE, None)

    return announcing

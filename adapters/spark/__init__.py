"""Spark: the life cycles of its jobs, and a debugger for their data. Reading event logs needs no PySpark."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from activedata import InvalidInput
from activedata.errors import how_to_install

if TYPE_CHECKING:
    from activedata.adapters.spark.job import Job
    from activedata.adapters.spark.shrinking import minimize
    from activedata.adapters.spark.tracking import track

__all__ = ["Job", "minimize", "track"]

_MODULES = {"Job": "job", "minimize": "shrinking", "track": "tracking"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    except ModuleNotFoundError as error:
        if error.name != "pyspark":
            raise
        raise InvalidInput(f"This needs PySpark. {how_to_install('spark')}") from None

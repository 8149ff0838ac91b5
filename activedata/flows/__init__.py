"""Jobs that a file describes: topologies of blocks in YAML, and scripts in Pig Latin."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from activedata.dataflow.rows import Rows
    from activedata.flows.debugging import debug
    from activedata.flows.flow import Flow, InvalidFlow
    from activedata.flows.illustrating import illustrate
    from activedata.flows.loading import load
    from activedata.flows.pig.udfs import outputSchema
    from activedata.flows.report import FlowFailed, Report
    from activedata.flows.running import run
    from activedata.flows.topologies.declaring import (
        ReturnEntry,
        ReturnType,
        after_block_execution,
        after_graph_execution,
        before_block_execution,
        before_graph_execution,
        block,
    )

__all__ = [
    "Flow",
    "FlowFailed",
    "InvalidFlow",
    "Report",
    "ReturnEntry",
    "ReturnType",
    "Rows",
    "after_block_execution",
    "after_graph_execution",
    "before_block_execution",
    "before_graph_execution",
    "block",
    "debug",
    "illustrate",
    "load",
    "outputSchema",
    "run",
]

# They are imported late, since Spark's workers import this package for a few small functions.
_MODULES = {
    "Flow": "flow",
    "FlowFailed": "report",
    "InvalidFlow": "flow",
    "Report": "report",
    "Rows": "flow",
    "debug": "debugging",
    "illustrate": "illustrating",
    "load": "loading",
    "outputSchema": "pig.udfs",
    "run": "running",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES.get(name, 'topologies.declaring')}"), name)

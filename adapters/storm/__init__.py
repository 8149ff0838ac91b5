"""Apache Storm: life cycles, debugging and locality routing. Only the mixins need pystorm."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from activedata import InvalidInput
from activedata.dataflow.streams import Topology, discard, quarantined, repair
from activedata.errors import how_to_install

if TYPE_CHECKING:
    from activedata.adapters.storm.routing import Routed
    from activedata.adapters.storm.routing_control import Coordinating
    from activedata.adapters.storm.routing_wiring import wire
    from activedata.adapters.storm.watched import Watched

__all__ = ["Coordinating", "Routed", "Topology", "Watched", "discard", "quarantined", "repair", "wire"]

_MODULES = {"Coordinating": "routing_control", "Routed": "routing", "Watched": "watched", "wire": "routing_wiring"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    except ModuleNotFoundError as error:
        if error.name != "pystorm":
            raise
        raise InvalidInput(f"This needs pystorm. {how_to_install('storm')}") from None

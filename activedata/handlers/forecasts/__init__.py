"""Forecasts: metrics as items, which say when they will cross their thresholds.

The model needs only the base install. Everything else needs the extra `forecasts`, and is imported when it is used.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from activedata.errors import InvalidInput, how_to_install
from activedata.handlers.forecasts.model import METRIC, Forecast, Thresholds

if TYPE_CHECKING:
    from activedata.handlers.forecasts.disks import DiskGauge
    from activedata.handlers.forecasts.forecaster import Forecaster

__all__ = ["METRIC", "DiskGauge", "Forecast", "Forecaster", "Thresholds"]

_LATE = {"DiskGauge": "disks", "Forecaster": "forecaster"}


def require(*packages: str) -> None:
    """Raises `InvalidInput`, with the command that installs them, unless these can be imported."""
    for package in packages:
        try:
            importlib.import_module(package)
        except ImportError:
            raise InvalidInput(f"Forecasts need {package}. {how_to_install('forecasts')}") from None


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require("numpy")
    return getattr(importlib.import_module(f"{__name__}.{_LATE[name]}"), name)

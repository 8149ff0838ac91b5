"""How well the lines would have done on a metric's past, beside the forecast that nothing changes."""

from __future__ import annotations

import attrs
import numpy as np

from activedata.handlers.forecasts.regression import FEWEST, Floats, fit

TRIALS = 5_000
"""At most this many forecasts are tried, evenly spread."""


@attrs.frozen
class Backtest:
    """The errors of forecasts `ahead` points into the future: mean absolute, and root mean square."""

    ahead: int
    trials: int
    mae: float
    last_value_mae: float
    rmse: float
    last_value_rmse: float


def backtest(times: Floats, values: Floats, *, window: int, ahead: int) -> Backtest | None:
    """Each trial sees only the window before it, which is at most half of the points. None if there are too few.

    No trial is left out for being erratic, so both columns are over the same points.
    """
    width = min(window, (len(times) - ahead) // 2)
    if width < FEWEST:
        return None
    last = len(times) - 1 - ahead
    origins = np.linspace(width - 1, last, min(last - width + 2, TRIALS)).round().astype(np.intp)
    cells = origins[:, None] + np.arange(1 - width, 1)
    lines, truth = fit(times[cells], values[cells]), values[origins + ahead]
    errors = np.array([lines.level + lines.trend * (times[origins + ahead] - times[origins]), values[origins]]) - truth
    (mae, last_mae), (rmse, last_rmse) = np.abs(errors).mean(axis=1), np.sqrt(np.square(errors).mean(axis=1))
    return Backtest(ahead, len(origins), float(mae), float(last_mae), float(rmse), float(last_rmse))

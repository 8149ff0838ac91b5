"""A picture of forecasts: for each metric its points, its line, its thresholds and where they meet."""

from __future__ import annotations

import io
import warnings
from collections.abc import Sequence
from datetime import tzinfo
from typing import Any

import matplotlib
import numpy as np
from matplotlib import dates
from matplotlib.figure import Figure

from activedata.errors import quote
from activedata.handlers.forecasts.model import ASIDE, REACH, THRESHOLDS, Forecast
from activedata.handlers.forecasts.series import Series

PANELS = 12
"""Metrics in one picture."""

_POINTS, _PAST, _LINE = "#2b6cb0", "#a0aec0", "#1a202c"
_COLOURS = {"warning": "#b7791f", "critical": "#c53030"}
_SHOWN = 4
"""The points that are drawn, as a multiple of those under the line."""
_DAY = 86_400
# A name is text, whatever dollar signs it has and whatever the user's own settings are.
_STYLE: Any = {"text.parse_math": False, "text.usetex": False, "font.size": 9, "axes.formatter.useoffset": False}


def plot(metrics: Sequence[tuple[Series, Forecast]], format: str, zone: tzinfo) -> bytes:
    """The picture as "png", "svg" or "pdf"."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(9, 0.4 + 3 * len(metrics)), dpi=120, layout="constrained")
        for n, (series, forecast) in enumerate(metrics, 1):
            _panel(figure.add_subplot(len(metrics), 1, n), series, forecast, zone)
        picture = io.BytesIO()
        figure.savefig(picture, format=format)
    return picture.getvalue()


def _panel(axes: Any, series: Series, forecast: Forecast, zone: tzinfo) -> None:
    shown = max(_SHOWN * forecast.points, 240)
    days = dates.date2num(forecast.at) + (series.times[-shown:] - series.times[-1]) / _DAY  # type: ignore[no-untyped-call]
    values, first = series.values[-shown:], len(days) - (forecast.points or len(days))
    if first:
        axes.plot(days[:first], values[:first], ".", markersize=3, color=_PAST, label="earlier points")
    axes.plot(days[first:], values[first:], ".", markersize=3, color=_POINTS, label="recent points")

    now, span = days[-1], days[-1] - days[first]
    if forecast.fitted is not None and forecast.per_hour is not None and forecast.outlook != ASIDE:
        waits = {name: (when - forecast.at).total_seconds() / _DAY for name, when in forecast.crossings.items()}
        waits = {name: wait for name, wait in waits.items() if wait <= 2 * REACH * span}
        ends = np.array([-span, 0, max([span / 4, *(1.08 * wait for wait in waits.values())])])
        line = forecast.fitted + 24 * forecast.per_hour * ends
        axes.plot(now + ends[:2], line[:2], color=_LINE, linewidth=1.2, label="fit")
        axes.plot(now + ends[1:], line[1:], "--", color=_LINE, linewidth=1.2, label="forecast")
        for name, wait in waits.items():
            axes.plot([now + wait], [getattr(forecast.thresholds, name)], "o", color=_COLOURS[name], zorder=3)
    for name in THRESHOLDS:
        if (threshold := getattr(forecast.thresholds, name)) is not None:
            axes.axhline(threshold, color=_COLOURS[name], linewidth=1, label=forecast.threshold(name))

    locator = dates.AutoDateLocator(tz=zone)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, tz=zone))  # type: ignore[no-untyped-call]
    axes.set_xlabel(f"time ({zone})")
    axes.set_title(f"{quote(series.name[:80])[1:-1]}\n{forecast.message}", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)

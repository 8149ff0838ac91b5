"""The stock model `metric`, a metric's thresholds, and a forecast as users see it.

A metric has two tokens. One says where its value is: `Normal`, `Warning` or `Critical`. The other says where it is
going: `Calm`, `Expected` to cross a threshold, or set `Aside` as too erratic to tell. So a metric can be past its
warning while the critical crossing is awaited, and one that is set aside still reports the thresholds that it reaches.
"""

from __future__ import annotations

import numbers
from datetime import datetime, timedelta
from typing import Any

import attrs

from activedata import InvalidInput, Model, Transition
from activedata.errors import quote
from activedata.net.model import ANY_PLACE, CREATED, TERMINATED

LEVELS = NORMAL, WARNING, CRITICAL = "Normal", "Warning", "Critical"
OUTLOOKS = CALM, EXPECTED, ASIDE = "Calm", "Expected", "Aside"
THRESHOLDS = ("warning", "critical")
"""Their names as facts and as tags."""

WINDOW, HORIZON, RETRY = 240, "24h", "1h"
"""The defaults."""

LONGEST_WINDOW = 2_000
"""Points in a window. So many still fit in a checkpoint."""

REACH = 10
"""A line is trusted for this many times the stretch that it was fitted to."""

LARGEST = 1e100
"""The size of a value. Sums of their squares stay finite."""

METRIC = Model(
    "metric",
    places=[*LEVELS, *OUTLOOKS],
    transitions=[
        Transition("begin", CREATED, [NORMAL, CALM]),
        Transition("predict", [CALM, EXPECTED], EXPECTED),
        Transition("revise", EXPECTED, EXPECTED),
        Transition("fulfil", EXPECTED, CALM),
        Transition("withdraw", EXPECTED, CALM),
        Transition("set_aside", [CALM, EXPECTED], ASIDE),
        Transition("resume", ASIDE, CALM),
        Transition("warn", NORMAL, WARNING),
        Transition("alert", [NORMAL, WARNING], CRITICAL),
        Transition("ease", CRITICAL, WARNING),
        Transition("recover", [WARNING, CRITICAL], NORMAL),
        Transition("retire", ANY_PLACE, TERMINATED),
    ],
)


def _number(value: object, field: Any) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not -LARGEST <= value <= LARGEST:  # type: ignore[operator]
        raise InvalidInput(f"{field.name} must be a finite number, not {quote(value)}.")
    return float(value)


_NUMBER = attrs.Converter(_number, takes_field=True)


@attrs.frozen(kw_only=True)
class Thresholds:
    """The values at which a metric is bad. Either may be left out.

    With `falling`, lower is worse, as for free space. It need only be given where there is one threshold. `max_error`
    is how far the points may lie from their line before the metric is set aside: by default a tenth of the largest of
    the thresholds and the window's values, spikes apart.
    """

    warning: float | None = attrs.field(default=None, converter=_NUMBER)  # type: ignore[misc]
    critical: float | None = attrs.field(default=None, converter=_NUMBER)  # type: ignore[misc]
    falling: bool = attrs.field()
    max_error: float | None = attrs.field(default=None, converter=_NUMBER)  # type: ignore[misc]

    @falling.default
    def _descend(self) -> bool:
        return self.warning is not None and self.critical is not None and self.warning > self.critical

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.falling, bool):
            raise InvalidInput(f"falling must be true or false, not {quote(self.falling)}.")
        if self.max_error is not None and self.max_error <= 0:
            raise InvalidInput(f"max_error must be above zero, not {figure(self.max_error)}.")
        if self.warning is not None and self.critical is not None:
            both = f"warning is {figure(self.warning)} and critical is {figure(self.critical)}"
            if self.warning == self.critical:
                raise InvalidInput(f"The thresholds must differ, but {both}. Leave one out.")
            if self.falling != self._descend():
                raise InvalidInput(f"A {'falling' if self.falling else 'rising'} metric must warn first, but {both}.")


@attrs.frozen(kw_only=True)
class Forecast:
    """What the points of a metric say, as of the newest. What needs a line is None while there are too few."""

    id: str
    thresholds: Thresholds
    level: str
    """`Normal`, `Warning` or `Critical`."""
    outlook: str
    """`Calm`, `Expected` or `Aside`."""
    expected: tuple[str, ...]
    """The thresholds whose crossing is near and sure enough to be published."""
    at: datetime
    """The time of the newest point."""
    value: float
    """That point's value."""
    fitted: float | None
    """The line's value then."""
    per_hour: float | None
    """The trend, which is zero unless the slope is steady."""
    error: float | None
    max_error: float | None
    points: int
    """How many the line rests on."""
    warning_at: datetime | None
    critical_at: datetime | None
    """When the trend crosses, however far off that is. None if it leads away, or the threshold has been reached."""

    @property
    def crossings(self) -> dict[str, datetime]:
        return {name: when for name in THRESHOLDS if (when := getattr(self, f"{name}_at"))}

    @property
    def message(self) -> str:
        """Such as "Past warning (80). Reaches critical (95) in 3h 5m." """
        sentences = []
        if self.level != NORMAL:
            sentences.append(f"Past {self.threshold(self.level.lower())}.")
        if self.outlook == ASIDE:
            sentences.append("Set aside: too erratic to forecast.")
        elif self.crossings:
            parts = [f"{self.threshold(name)} {_from_now(when - self.at)}" for name, when in self.crossings.items()]
            sentences.append(f"Reaches {', '.join(parts)}.")
        elif self.level != CRITICAL:
            sentences.append("Too few points to forecast." if self.fitted is None else "No crossing is in sight.")
        return " ".join(sentences)

    def in_sight(self) -> Forecast:
        """The same with only the `expected` crossings, as it is published."""
        near = {name: when for name, when in self.crossings.items() if name in self.expected}
        return attrs.evolve(self, warning_at=near.get("warning"), critical_at=near.get("critical"))

    def threshold(self, name: str) -> str:
        """Such as "critical (95)"."""
        value = getattr(self.thresholds, name)
        return name if value is None else f"{name} ({figure(value)})"


def figure(value: float) -> str:
    """A number to four digits, or to the unit if it has more."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value + 0.0:.4g}"


def roughly(length: timedelta) -> str:
    """A duration in its two largest units, such as "3h 5m"."""
    seconds = length.total_seconds()
    for large, unit, small, subunit in (86_400, "d", 3_600, "h"), (3_600, "h", 60, "m"), (60, "m", 1, "s"):
        whole, rest = divmod(round(seconds / small), large // small)
        if seconds >= large - 0.5:
            return f"{whole:,}{unit} {rest}{subunit}" if rest else f"{whole:,}{unit}"
    return f"{seconds:.2g}s"


def _from_now(length: timedelta) -> str:
    return f"in {roughly(length)}" if length else "now"

"""How full the disks of watched folders are, as metrics."""

from __future__ import annotations

import contextlib
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import attrs

from activedata import ActiveDataError, Client, Event, InvalidInput
from activedata.adapters.files import Folder, Locations
from activedata.adapters.files.mounts import Mounts, disk_of
from activedata.errors import quote
from activedata.handlers.forecasts.forecaster import Forecaster
from activedata.handlers.forecasts.model import HORIZON, Forecast, Thresholds
from activedata.logs import logger
from activedata.net.notation import check_table
from activedata.net.times import seconds

# Writers fail and clean up before the last block is taken, so a full disk seldom reads 100.
_DEFAULTS: Mapping[str, Any] = {"warning": 90, "critical": 99, "horizon": HORIZON, "every": "1m"}
_GRACE = 5.0


@attrs.frozen
class Settings:
    """A folder's `forecast` table."""

    thresholds: Thresholds
    horizon: float
    every: float

    @classmethod
    def of(cls, folder: Folder) -> Settings:
        try:
            given = {} if isinstance(folder.forecast, bool) else check_table(folder.forecast, _DEFAULTS, "It")
            table = {**_DEFAULTS, **given}
            for name in "warning", "critical":
                if (
                    isinstance(table[name], bool)
                    or not isinstance(table[name], int | float)
                    or not 0 < table[name] <= 100
                ):
                    raise InvalidInput(f"{name} must be a percentage from 1 to 100, not {quote(table[name])}.")
            if "warning" not in given and table["warning"] >= table["critical"]:
                table["warning"] = None
            elif "critical" not in given and table["warning"] >= table["critical"]:
                table["critical"] = None
            if not (every := seconds(table["every"], "every")):
                raise InvalidInput('every must be longer than zero, as "1m" is.')
            thresholds = Thresholds(warning=table["warning"], critical=table["critical"], falling=False)
            return cls(thresholds, seconds(table["horizon"], "horizon"), every)
        except InvalidInput as error:
            raise InvalidInput(f"The forecast of {quote(folder.path)}: {error}") from None


class DiskGauge:
    """The metric `disk:<the folder's id>`: the percentage of its file system that is in use, as `df` gives it.

    Its points are kept in the store, so samples add up across restarts and runs from cron.
    """

    def __init__(
        self,
        ad: Client,
        folder: Folder | str,
        *,
        locations: Locations | None = None,
        on_event: Callable[[Event], None] | None = None,
    ) -> None:
        self.folder = folder if isinstance(folder, Folder) else Folder(folder)
        self.settings = Settings.of(self.folder)
        locations = locations or Locations.from_config()
        self.id = f"disk:{locations.resolve_real(self.folder.path).id}"
        self._mounts = Mounts(ad, self.folder, locations.host)
        self._disk = self._mounts.disk()
        self._forecaster = Forecaster(ad, horizon=self.settings.horizon, on_event=on_event)
        self._forecaster.track(self.id, self.settings.thresholds, tags=["disk"])

    def sample(self, at: datetime | None = None) -> Forecast | None:
        """Takes a reading and publishes what has changed. Storage that is away or states no size leaves a gap."""
        with contextlib.suppress(ActiveDataError):  # readings go on without the store
            self._disk = self._mounts.disk()
        used = free = 0
        with contextlib.suppress(OSError):  # the watcher raises the alarm for that
            if self._disk in (None, disk_of(self.folder.path)):  # a bare mount point is on its parent's disk
                _, used, free = shutil.disk_usage(self.folder.path)
        if used + free:
            at = at or datetime.now(UTC)
            self._forecaster.forget(self.id, at)  # readings from a clock that was ahead
            self._forecaster.record(self.id, 100 * used / (used + free), at)
        self._forecaster.update()
        return self._forecaster.forecast(self.id)

    def run(self, stop: threading.Event) -> None:
        """Samples until `stop` is set. While the store is unavailable the readings go on, and are published later."""
        while not stop.is_set():
            try:
                self.sample()
            except ActiveDataError as error:
                logger(__name__).warning("the disk's forecast was not published", metric=self.id, error=str(error))
            stop.wait(self.settings.every)


@contextlib.contextmanager
def sampling(gauges: Iterable[DiskGauge]) -> Iterator[None]:
    """Runs each gauge on a thread of its own, so that neither a long scan nor a hung mount holds up another."""
    stop = threading.Event()
    threads = [threading.Thread(target=each.run, args=[stop], name="activedata-disk", daemon=True) for each in gauges]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join(_GRACE)

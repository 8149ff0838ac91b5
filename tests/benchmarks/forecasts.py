"""Refitting a data centre's metrics on one core, through the public API, with the store in the same process."""

from datetime import UTC, datetime, timedelta

import numpy as np

import activedata
from activedata.handlers.forecasts import Forecaster, Thresholds
from tests.benchmarks.embedded import Stopwatch, _peak_megabytes

METRICS, POINTS = 424_206, 60
START = datetime(2024, 1, 1, tzinfo=UTC)


def refit(folder, metrics=METRICS):
    """Seconds to take one more point of every metric, refit them all and publish the changes; and peak MB.

    Then seconds to create the items, seconds and events for the first update, in which all that is amiss is news, and
    the events of the timed round. Of the metrics, 5% are filling and 40% are too erratic to forecast.
    """
    chance = np.random.default_rng(1)
    ids = [f"host-{n // 17:05}/metric-{n % 17}" for n in range(metrics)]
    kind, base = chance.random(metrics), chance.uniform(20, 50, metrics)
    slope, spread = np.where(kind < 0.05, 0.3, 0), np.where(kind > 0.6, 15, 1)

    with activedata.connect(folder / "bench.db") as ad:
        forecaster = Forecaster(ad, window=POINTS, keep_points=False)

        def feed(n):
            values = base + slope * n + chance.normal(0, spread) + 50 * (chance.random(metrics) < 0.002)
            forecaster.record_many(ids, values, START + timedelta(minutes=n))

        with Stopwatch() as creating:
            forecaster.track(ids, Thresholds(warning=80, critical=95))
        for n in range(POINTS):
            feed(n)
        with Stopwatch() as first:
            news = forecaster.update()
        with Stopwatch() as again:
            feed(POINTS)
            changes = forecaster.update()

        filling = ad.items([("metric", ids[n]) for n in np.flatnonzero(slope)[:1_000]])
        assert sum("Expected" in item.places for item in filling) > 0.99 * len(filling)
    return again.seconds, _peak_megabytes(), creating.seconds, first.seconds, news, changes

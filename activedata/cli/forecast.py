"""`activedata forecast`."""

from __future__ import annotations

import zoneinfo
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import click

from activedata import Client
from activedata.cli.arguments import DURATION
from activedata.cli.destination import spare_store
from activedata.cli.layout import table
from activedata.cli.options import json_option, open_client, url_option, wants_json
from activedata.cli.output import emit_json, note, safe
from activedata.cli.phrases import count
from activedata.errors import InvalidInput, quote
from activedata.handlers.forecasts import Forecast, Thresholds, require
from activedata.handlers.forecasts.model import (
    ASIDE,
    HORIZON,
    LONGEST_WINDOW,
    METRIC,
    NORMAL,
    REACH,
    WINDOW,
    figure,
    roughly,
)
from activedata.net.times import seconds

if TYPE_CHECKING:
    from activedata.handlers.forecasts.backtest import Backtest
    from activedata.handlers.forecasts.series import Series

_PICTURES = ("png", "svg", "pdf")
_TIME_FORMS = ("dmy", "mdy", "s", "ms", "us", "ns", "excel")
_MARKS = {"point": ".", "comma": ",", None: None}
_AHEAD = (1, 12, 72)


@click.command()
@click.argument("file")
@click.option("--warning", type=float, metavar="VALUE", help="The value at which to warn.")
@click.option("--critical", type=float, metavar="VALUE", help="The value that must not be reached.")
@click.option("--falling", is_flag=True, help="Lower is worse, as for free space. Two thresholds say so themselves.")
@click.option("--max-error", type=float, metavar="VALUE", help="Set aside a metric whose points lie farther off.")
@click.option(
    "--window",
    type=click.IntRange(8, LONGEST_WINDOW),
    default=WINDOW,
    metavar="POINTS",
    help=f"Fit at most this many of the newest points.  [default: {WINDOW}]",
)
@click.option("--plot", "picture", metavar="FILE", help="Draw it, as .png, .svg or .pdf.")
@click.option("--backtest", is_flag=True, help="Try the method on the file's past, beside repeating the last value.")
@click.option("--publish", is_flag=True, help="Publish what has changed to the store, for rules and the dashboard.")
@click.option("--prefix", metavar="TEXT", help="With --publish, what ids start with.  [default: the file's name and /]")
@click.option("--silence", type=DURATION, help="With --publish, raise an alarm for a metric with no newer point.")
@click.option(
    "--horizon", type=DURATION, default=HORIZON, help=f"Expect crossings this far ahead.  [default: {HORIZON}]"
)
@click.option("--time", multiple=True, metavar="COLUMN", help="The times. Repeat it for a date and a time of day.")
@click.option("--value", multiple=True, metavar="COLUMN", help="A metric. By default each column of numbers is one.")
@click.option("--by", multiple=True, metavar="COLUMN", help="What tells the rows of several metrics apart, as a host.")
@click.option("--time-format", metavar="FORM", help=f"{', '.join(_TIME_FORMS)}, or a format such as '%d %m %Y'.")
@click.option("--zone", metavar="ZONE", help="Of times that state none, and of the output.  [default: UTC]")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="The decimal mark, if the file leaves it open.")
@url_option
@json_option
def forecast(file: str, picture: str | None, backtest: bool, publish: bool, window: int, **options: Any) -> None:
    """Say when the metrics in a CSV file will cross their thresholds.

    FILE has a header, a column of times and one or more of numbers. Only --publish needs a store.
    """
    require("numpy", "dateutil", *["matplotlib"] * (picture is not None))
    from activedata.handlers.forecasts import backtest as trials
    from activedata.handlers.forecasts.cells import Clock
    from activedata.handlers.forecasts.judgement import Policy, judge_one
    from activedata.handlers.forecasts.series import read_series

    thresholds = Thresholds(**{k: options[k] for k in ("warning", "critical", "max_error")}, **_falling(options))
    _check(file, picture, publish, thresholds, options)
    zone = _zone(options["zone"])
    clock = Clock(options["time_format"], zone)
    columns = {"time": options["time"], "values": options["value"], "by": options["by"]}
    metrics = read_series(file, clock, decimal=_MARKS[options["decimal"]], on_skip=note, **columns)
    blank = [each.name for each in metrics if not len(each.times)]
    metrics = [each for each in metrics if len(each.times)]
    if blank:
        note(f"{quote(blank[0])} has only gaps, and so no forecast." + _likewise(len(blank) - 1))

    ad = open_client(create=True) if publish else None
    spare_store(ad, picture)
    if ad is not None:
        prefix = f"{Path(file).name}/" if options["prefix"] is None else options["prefix"]
        forecasts = _publish(ad, metrics, blank, prefix, thresholds, window, options)
    else:
        policy = Policy(seconds(options["horizon"], "--horizon"), retry=0)
        forecasts = [judge_one(s.name, s.times[-window:], s.values[-window:], thresholds, policy) for s in metrics]

    for n, (series, found) in enumerate(zip(metrics, forecasts, strict=True)):
        tried = [trials.backtest(series.times, series.values, window=window, ahead=each) for each in _AHEAD * backtest]
        if wants_json():
            emit_json(_record(series, found, list(filter(None, tried)) if backtest else None))
        else:
            click.echo("\n" * bool(n), nl=False)
            _show(series, found, zone)
            if backtest:
                _show_backtests(list(filter(None, tried)))
    if picture is not None:
        _draw(list(zip(metrics, forecasts, strict=True)), picture, zone)
    _advise(forecasts, thresholds, assumed_utc=clock.assumed and options["zone"] is None)


def _falling(options: dict[str, Any]) -> dict[str, bool]:
    return {"falling": True} if options["falling"] else {}


def _check(file: str, picture: str | None, publish: bool, thresholds: Thresholds, options: dict[str, Any]) -> None:
    if picture is not None and _format(picture) not in _PICTURES:
        raise click.UsageError(f"{quote(picture)} names no format. End it with .png, .svg or .pdf.")
    if picture is not None and Path(picture).resolve() == Path(file).resolve():
        raise InvalidInput(f"{quote(picture)} is the file that is read. Draw to another.")
    if publish and thresholds.warning is None and thresholds.critical is None:
        raise click.UsageError("--publish needs --warning or --critical.")
    for name in "prefix", "silence":
        if options[name] is not None and not publish:
            raise click.UsageError(f"--{name} needs --publish.")
    if (form := options["time_format"]) is not None and form not in _TIME_FORMS and "%" not in form:
        raise click.UsageError(f"--time-format is {', '.join(_TIME_FORMS)} or a format with %, not {quote(form)}.")


def _format(picture: str) -> str:
    return Path(picture).suffix[1:].lower()


def _zone(name: str | None) -> tzinfo:
    try:
        return UTC if name is None else zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise InvalidInput(f"There is no time zone {quote(name)}. Write one such as Europe/Paris.") from None


def _publish(
    ad: Client,
    metrics: Sequence[Series],
    blank: Sequence[str],
    prefix: str,
    thresholds: Thresholds,
    window: int,
    options: dict[str, Any],
) -> list[Forecast]:
    from activedata.handlers.forecasts.forecaster import Forecaster
    from activedata.handlers.forecasts.judgement import moment
    from activedata.handlers.forecasts.regression import RUN

    forecaster = Forecaster(ad, window=window, horizon=options["horizon"], silence=options["silence"])
    ids = [prefix + each.name for each in metrics]
    forecaster.track(ids, thresholds)
    if options["silence"] is not None:  # a rotated file has no point of a metric that stopped before it began
        items = ad.items([(METRIC.name, prefix + name) for name in blank])
        forecaster.track([item.id for item in items if item and item.live], thresholds)
    for id, series in zip(ids, metrics, strict=True):
        forecaster.forget(id, moment(series.times[0]))  # rows may have been corrected since
        judged = forecaster.judged(id)
        new = 0 if judged is None else int((series.times > judged.timestamp()).sum())
        needed = max(window, new + RUN)
        forecaster.record_many(id, series.values[-needed:], map(moment, series.times[-needed:]))
    note(f"Published {count(forecaster.update(), 'change')}.")
    return list(filter(None, map(forecaster.forecast, ids)))


def _draw(metrics: list[tuple[Series, Forecast]], picture: str, zone: tzinfo) -> None:
    from activedata.handlers.datasets.manifest import save
    from activedata.handlers.forecasts.plot import PANELS, plot

    if crowded := len(metrics) > PANELS:
        never = datetime.max.replace(tzinfo=UTC)
        metrics.sort(key=lambda each: (each[1].level == NORMAL, min(each[1].crossings.values(), default=never)))
    try:
        save([plot(metrics[:PANELS], _format(picture), zone)], picture)
    except OSError as error:
        raise InvalidInput(f"{quote(picture)} cannot be written: {error.strerror}.") from None
    note(f"Wrote {picture}" + f", with the {PANELS} most urgent of {len(metrics):,} metrics" * crowded)


def _record(series: Series, found: Forecast, backtests: list[Backtest] | None) -> dict[str, Any]:
    record = attrs.asdict(found) | {"message": found.message}
    record |= {"read": len(series.times), "gaps": series.gaps, "repeats": series.repeats}
    return record if backtests is None else record | {"backtests": [attrs.asdict(each) for each in backtests]}


def _show(series: Series, found: Forecast, zone: tzinfo) -> None:
    def clock(moment: datetime) -> str:
        return f"{moment.astimezone(zone):%Y-%m-%d %H:%M:%S %Z}"

    limited = found.thresholds.warning is not None or found.thresholds.critical is not None
    verdict = f": {found.message}" if limited or found.fitted is None or found.outlook == ASIDE else ""
    click.secho(safe(found.id + verdict), bold=True)
    lines = {"last": f"{figure(found.value)} at {clock(found.at)}"}
    if found.per_hour is not None and found.error is not None and found.max_error is not None:
        lines["trend"] = f"{'+' * (found.per_hour > 0)}{figure(found.per_hour)} an hour" if found.per_hour else "none"
        lines["error"] = f"{figure(round(found.error, 9))} over {count(found.points, 'point')}"
        lines["error"] += f", above the limit of {figure(found.max_error)}" * (found.error > found.max_error)
    for name, when in found.crossings.items():
        rough = (when - found.at).total_seconds() > REACH * (series.times[-1] - series.times[-found.points])
        why = "far beyond the points, so only a rough guess" if rough else "beyond --horizon"
        lines[name] = clock(when) + f" ({why})" * (name not in found.expected)
    skipped = [f"{count(series.gaps, 'gap')}"] * bool(series.gaps)
    skipped += [f"{count(series.repeats, 'repeated time')} (the last value counts)"] * bool(series.repeats)
    length = roughly(timedelta(seconds=series.times[-1] - series.times[0]))
    lines["read"] = ", ".join([f"{count(len(series.times), 'point')} in {length}", *skipped])
    for label, text in lines.items():
        click.echo(f"  {label:<10}{text}")


def _show_backtests(backtests: list[Backtest]) -> None:
    def row(test: Backtest) -> list[str]:
        errors = [figure(round(each, 9)) for each in (test.mae, test.last_value_mae, test.rmse, test.last_value_rmse)]
        winner = "neither" if errors[0] == errors[1] else "line" if test.mae < test.last_value_mae else "last value"
        return [count(test.ahead, "point"), f"{test.trials:,}", *errors, winner]

    click.echo()
    headings = ["ahead", "trials", "MAE: line", "last value", "RMSE: line", "last value", "lower MAE"]
    if not table(headings, map(row, backtests)):
        click.echo("Too few points for a back-test.")


def _likewise(others: int) -> str:
    return f" So it is with {count(others, 'other metric')}." * bool(others)


def _advise(forecasts: list[Forecast], thresholds: Thresholds, assumed_utc: bool) -> None:
    if assumed_utc:
        note("The times state no zone, and were taken as UTC. --zone names another.")
    now = datetime.now(UTC)
    if late := [each for each in forecasts if any(each.at < when < now for when in each.crossings.values())]:
        note(
            f"{quote(late[0].id)} has had no point for {roughly(now - late[0].at)}, and a crossing's time has passed."
            + _likewise(len(late) - 1)
        )
    given = [each for each in (thresholds.warning, thresholds.critical) if each is not None]
    if not given:
        note("For the time of a crossing, give --warning or --critical.")
    elif (
        len(given) == 1
        and not thresholds.falling
        and any(f.level != NORMAL and (f.per_hour or 0) < 0 for f in forecasts)
    ):
        note("The values are above the threshold and falling. If lower is worse, add --falling.")

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import activedata
from tests.cli.terminal import Terminal

ROOT = Path(__file__).parents[3]
SHARED = ROOT.parent / "shared/data/metrics"
START = datetime(2024, 3, 5, tzinfo=UTC)
CROSSING = START + timedelta(hours=100)
shell = Terminal()


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(header="time,used", row=lambda at, value: f"{at.isoformat()},{value}", order=list):
    """A day of a ramp that reaches 1,250 after 100 hours."""
    rows = [row(START + timedelta(hours=n), 1_000 + 2.5 * n) for n in range(24)]
    Path("disk.csv").write_text("\n".join([header, *order(rows)]) + "\n")


def crossing(*options):
    found = shell.one("forecast", "disk.csv", "--critical", 1_250, *options)["critical_at"]
    return (datetime.fromisoformat(found) - CROSSING).total_seconds()


def comma(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


SAVED = {
    "reversed": ({"order": reversed},),
    "units and a total": ({"header": "time,used\n-,GB", "order": lambda rows: [*rows, "Total,24690"]},),
    "a data frame's index": ({"header": ",used"},),
    "twice": ({"order": lambda rows: rows * 2},),
    "gaps": ({"row": lambda at, value: f"{at},{value if at.hour % 3 else 'N/A'}"},),
    "seconds": ({"row": lambda at, value: f"{at.timestamp()},{value}"},),
    "milliseconds": ({"row": lambda at, value: f"{at.timestamp() * 1000:.0f},{value}"},),
    "months by name": ({"row": lambda at, value: f'"{at:%b %d, %Y %I:%M %p}",{value}'},),
    "named offset": ({"row": lambda at, value: f"{at + timedelta(hours=2):%d %b %Y %H:%M} GMT+2,{value}"},),
    "thousands": ({"row": lambda at, value: f'{at},"{value:,}"'},),
    "date and time": ({"header": "Used,Date,Time", "row": lambda at, value: f"{value},{at:%F,%H:%M}"},),
    "the half of the day apart": (
        {"header": "Date,Time,AM/PM,Used", "row": lambda at, value: f"{at:%F,%I:%M,%p},{value}"},
    ),
    "the half of the day apart, with no name and no morning": (
        {
            "header": "Time,,Used",
            "row": lambda at, value: f"{at:%F %I:%M},p.m.,{value}",
            "order": lambda rows: rows[13:],
        },
    ),
    "shifts beside a 24-hour clock": (
        {"header": "time,shift,used", "row": lambda at, value: f"{at:%FT%TZ,%p},{value}"},
    ),
    "compact date and time": ({"header": "Date,Time,Used", "row": lambda at, value: f"{at:%Y%m%d,%H:%M},{value}"},),
    "a column of notes": ({"header": "note,time,used", "row": lambda at, value: f"run {value},{at},{value}"},),
    "german": (
        {"header": "Bericht\n\nZeit;Belegt", "row": lambda at, value: f"{at:%d.%m.%Y %H:%M};{comma(value)}"},
        *("--time-format", "dmy"),
    ),
    "local": ({"row": lambda at, value: f"{at + timedelta(hours=1):%F %T},{value}"}, "--zone", "Europe/Paris"),
    "date's own": (
        {"row": lambda at, value: f"{at + timedelta(hours=1):%a %b %d %T CET %Y},{value}"},
        *("--zone", "Europe/Paris"),
    ),
    "the year first": ({"row": lambda at, value: f"{at:%y-%m-%d %H:%M},{value}"}, "--time-format", "%y-%m-%d %H:%M"),
    "a column of zones": (
        {"header": "date,hour,time zone,used", "row": lambda at, value: f"{at:%F,%H:%M},00:00,{value}"},
    ),
    "a measurement called filesystem": (
        {"header": "time,filesystem,used", "row": lambda at, value: f"{at},{40 + at.hour % 2},{value}"},
        *("--value", "used"),
    ),
    "a measurement called host": (
        {"header": "time,host,used", "row": lambda at, value: f"{at},{at.hour % 2 + (at.hour == 5)},{value}"},
        *("--value", "used"),
    ),
    "units": ({"row": lambda at, value: f"{at},{value} GB"},),
    "offline at first": ({"row": lambda at, value: f"{at},{value if at.hour > 13 else 'offline'}"},),
    "a column of states": ({"header": "time,state,used", "row": lambda at, value: f"{at},200 OK,{value}"},),
    "excel": ({"row": lambda at, value: f"{at.timestamp() / 86_400 + 25_569},{value}"}, "--time-format", "excel"),
}


@pytest.mark.parametrize("form", SAVED)
def test_the_crossing_is_the_same_however_the_file_is_written(form):
    how, *options = SAVED[form]
    save(**how)
    assert crossing(*options) == pytest.approx(0, abs=1)


@pytest.mark.parametrize(
    ("form", "later"), [("%d.%m.%y %R", timedelta(days=15.5)), ("%m/%d/%y %R", timedelta(days=15))]
)
def test_a_short_year_is_last_where_the_dates_show_it(form, later):
    save(row=lambda at, value: f"{at + later:{form}},{value}")
    assert crossing() == pytest.approx(later.total_seconds(), abs=1)


REFUSED = {
    "line 2: .*day or the month first": {"row": lambda at, value: f"{at:%d/%m/%Y %H:%M},{value}"},
    "line 14: .*may have the year first": {"row": lambda at, value: f"{at + timedelta(hours=12):%y-%m-%d %T},{value}"},
    "line 2: .*may have the year first": {"row": lambda at, value: f"{at:%y-%m-%d %T},{value}"},
    "line 2: .*decimals or thousands": {"row": lambda at, value: f'{at},"{value:,.0f}"'},
    "line 2: the row has 3 cells": {"row": lambda at, value: f"{at},{comma(value)}"},
    'line 5: .*"full" is not a number': {"row": lambda at, value: f"{at},{'full' if at.hour == 3 else value}"},
    'line 2: .*"00:00" is not a time with a date': {"row": lambda at, value: f"{at:%H:%M},{value}"},
    'line 2: .*abbreviation "EST".*--zone': {"row": lambda at, value: f"{at:%F %T} EST,{value}"},
    "line 2: .*has no year": {"row": lambda at, value: f"{at:%b %d %T},{value}"},
    "line 2: .*no date with the day first": {"row": lambda at, value: f"31/02/2024 {at:%T},{value}"},
    'line 14: .*"1030.0 TB" is not in the unit of "1000.0 GB"': {
        "row": lambda at, value: f"{at},{value} {'GB' if at.hour < 12 else 'TB'}"
    },
    'line 2: in the column "b", "broken" is not a number': {
        "header": "time,a,b",
        "row": lambda at, value: f"{at},1,{'broken' if at.hour < 20 else value}",
    },
    "line 2: .*no recent Unix time": {"row": lambda at, value: f"{at.hour},{value}"},
    'Give --by "host"': {"header": "time,host,used", "row": lambda at, value: f"{at},a,{value}\n{at},b,1"},
    'Give --by "node"': {"header": "time,node,used", "row": lambda at, value: f"{at},1,{value}\n{at},2,1"},
    "a header and no rows": {"order": lambda rows: []},
}


@pytest.mark.parametrize("cause", REFUSED)
def test_nothing_is_guessed(cause):
    save(**REFUSED[cause])
    assert re.search(cause, shell.error("forecast", "disk.csv", status=2))


@pytest.mark.parametrize(("hosts", "options"), [("ab", ["--value", "used"]), ("12", []), ("12", ["--value", "used"])])
def test_hosts_that_report_at_different_times_are_not_merged(hosts, options):
    save("time,Host ID,used", lambda at, value: f"{at},{hosts[0]},{value}\n{at + timedelta(seconds=7)},{hosts[1]},1")
    assert 'Give --by "Host ID"' in shell.error("forecast", "disk.csv", *options, status=2)


def test_a_file_may_hold_many_metrics():
    save("time,host,used,free", lambda at, value: f"{at},a,{value},{-value}\n{at},b,1,2")
    trends = {each["id"]: each["per_hour"] for each in shell.rows("forecast", "disk.csv", "--by", "Host")}
    assert trends == pytest.approx({"a/used": 2.5, "b/used": 0, "a/free": -2.5, "b/free": 0})


def test_a_name_stays_text_in_the_terminal_and_the_plot():
    save("time,$\\nosuch$ <b>\x1b[2J")
    result = shell("forecast", "disk.csv", "--critical", 1_250, "--plot", "disk.svg")
    assert result.stdout.startswith("$\\nosuch$ <b>\\x1b[2J: Reaches critical (1,250) in 3d 5h.\n")
    picture = Path("disk.svg").read_text()
    assert "critical (1,250)" in picture and "<b>" not in picture and "\x1b" not in picture
    assert not Path("activedata.db").exists()


def test_publishing_the_same_file_again_logs_nothing():
    save()
    words = "forecast", "disk.csv", "--critical", 1_250, "--horizon", "7d", "--publish"
    assert "Published 1 change." in shell(*words).stderr
    assert "Published 0 changes." in shell(*words).stderr
    with activedata.connect() as ad:
        assert [item.id for item in ad.find("metric", place="Expected", tags=["critical"])] == ["disk.csv/used"]


def test_a_backtest_sees_only_the_past():
    save()
    [one] = shell.one("forecast", "disk.csv", "--window", 8, "--backtest")["backtests"]
    assert (one["mae"], one["last_value_mae"]) == (pytest.approx(0, abs=1e-6), 2.5)
    save(row=lambda at, value: f"{at},{100 * (at.hour == 23)}")
    [one] = shell.one("forecast", "disk.csv", "--window", 8, "--backtest")["backtests"]
    assert one["mae"] == pytest.approx(100 / one["trials"])


@pytest.mark.skipif(
    not SHARED.exists(), reason="the Numenta Anomaly Benchmark's files are not in ../shared/data/metrics"
)
def test_the_manual_gives_the_errors_on_real_metrics():
    page = (ROOT / "docs/forecasts.md").read_text()
    for path in SHARED.glob("*.csv"):
        [row] = re.findall(rf"^\| `{path.stem}` \|(.*)", page, re.MULTILINE)
        stated = [float(each.replace(",", "")) for each in re.findall(r"\d[\d,.]*", row)]
        tests = shell.one("forecast", path, "--backtest")["backtests"]
        assert stated == pytest.approx([test[name] for test in tests for name in ("mae", "last_value_mae")], rel=0.01)


def test_a_corrected_row_leaves_no_trace():
    save(order=lambda rows: [*rows, "2204-03-06T00:00Z,1060"])
    assert shell.one("forecast", "disk.csv", "--critical", 1_250, "--publish")["expected"] == []
    save()
    assert crossing("--publish") == pytest.approx(0, abs=1)


def test_a_file_that_has_stopped_growing_is_pointed_out():
    save()
    assert '"used" has had no point for' in shell("forecast", "disk.csv", "--critical", 1_250).stderr
    shell("forecast", "disk.csv", "--critical", 1_250, "--publish", "--silence", "1h")
    with activedata.connect() as ad:
        assert [each.id for each in ad.find("alarm", live=True)] == ["silent:disk.csv/used"]


def test_a_column_of_figures_that_is_left_out_is_named():
    save("time,host,used,cost", lambda at, value: f"{at},node7,{value},${value}")
    notes = shell("forecast", "disk.csv").stderr
    assert 'The column "cost" is left out' in notes and "host" not in notes


def test_an_abbreviation_settles_the_hour_that_the_clocks_repeat():
    Path("disk.csv").write_text("time,used\nSun Oct 27 02:30:00 CET 2024,2\nSun Oct 27 02:30:00 CEST 2024,1\n")
    found = shell.one("forecast", "disk.csv", "--zone", "Europe/Paris")
    assert (datetime.fromisoformat(found["at"]), found["value"]) == (datetime(2024, 10, 27, 1, 30, tzinfo=UTC), 2)


@pytest.mark.parametrize("since", [3, 400])
def test_an_excursion_between_two_runs_from_cron_is_published_once(since):
    values = [*[99] * 5, *[50] * 300, *[99] * 7, *[50] * since]
    for count in 300, len(values), len(values):
        rows = [f"{START + timedelta(minutes=n)},{value}" for n, value in enumerate(values[:count])]
        Path("disk.csv").write_text("\n".join(["time,used", *rows]) + "\n")
        shell("forecast", "disk.csv", "--critical", 95, "--publish")
    with activedata.connect() as ad:
        events = ad.history("metric", "disk.csv/used")[2:]
    assert [event.transition for event in events] == ["metric.alert", "metric.recover"]


def test_a_column_with_no_name_is_pointed_out():
    save(",time,,used", lambda at, value: f"{at.hour},{at},{2 * value},{value}")
    notes = shell("forecast", "disk.csv").stderr
    assert "Column 3 is left out" in notes and "Column 1" not in notes


def test_a_duration_is_not_taken_for_the_time_of_day():
    save("date,elapsed,time,used", lambda at, value: f"{at:%F},0:{59 - at.hour},{at:%H:%M},{value}")
    assert abs(crossing()) < 1


@pytest.mark.parametrize(
    ("header", "rows", "options", "name"),
    [
        ("time,a,b,notes", "{at},50,{b},", [], "b"),
        ("time,host,used", "{at},a,50\n{at},b,{b}", ["--by", "host"], "b/used"),
    ],
)
def test_a_metric_that_is_all_gaps_in_a_rotated_file_is_named_and_silent(header, rows, options, name):
    now = datetime.now(UTC)
    for at, b, silence in (now - timedelta(days=2), 50, "7d"), (now, "offline", "1d"):
        Path("disk.csv").write_text(f"{header}\n{rows.format(at=at, b=b)}\n")
        notes = shell("forecast", "disk.csv", "--critical", 95, "--publish", "--silence", silence, *options).stderr
    assert f'"{name}" has only gaps' in notes
    with activedata.connect() as ad:
        assert [item.id for item in ad.find("alarm")] == [f"silent:disk.csv/{name}"]
        assert len(list(ad.find("metric"))) == 2

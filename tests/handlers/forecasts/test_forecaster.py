import math
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import activedata
from activedata import InvalidInput, OutcomeUnknown, UnknownItem
from activedata.handlers.forecasts import Forecaster, Thresholds

START = datetime(2024, 5, 17, tzinfo=UTC)
LIMITS = Thresholds(warning=80, critical=95)


def minute(n):
    return START + timedelta(minutes=n)


def noise(count, size=0.5, seed=1):
    return np.random.default_rng(seed).normal(0, size, count)


def follow(ad, values, thresholds=LIMITS, first=0, **settings):
    """A new forecaster takes a point a minute, and updates after each."""
    forecaster = Forecaster(ad, **{"window": 60, **settings})
    forecaster.track("disk", thresholds)
    for n, value in enumerate(values, first):
        forecaster.record("disk", value, minute(n))
        forecaster.update()
    return forecaster


def story(ad, id="disk", besides=("create", "begin", "revise")):
    names = [event.transition.removeprefix("metric.") for event in ad.history("metric", id)]
    return [name for name in names if name not in besides]


def test_a_filling_disk_is_foreseen_in_a_few_events(ad):
    follow(ad, 50 + 0.25 * np.arange(200) + noise(200))
    assert story(ad) == ["predict", "predict", "warn", "alert", "fulfil"]
    events = ad.history("metric", "disk")
    assert len(events) < 25
    last = [event for event in events if event.transition == "metric.predict"][-1]
    assert set(last.tags) == {"warning", "critical"} and last.at < minute(40)
    assert abs(datetime.fromisoformat(last.facts["critical_at"]) - minute(180)) < timedelta(minutes=30)
    item = ad.item("metric", "disk")
    assert set(item.places) == {"Critical", "Calm"} and "critical_at" not in item.facts


def test_free_space_falls(ad):
    forecast = follow(ad, 200 - np.arange(60.0), Thresholds(warning=50, critical=0)).forecast("disk")
    assert forecast.message == "Reaches warning (50) in 1h 31m, critical (0) in 2h 21m."
    assert (forecast.per_hour, forecast.value) == (pytest.approx(-60), 141)


@pytest.mark.parametrize("size", [0, 0.5])
@pytest.mark.parametrize("where", [0, 1, 7, 8, 40])
def test_a_spike_raises_nothing(ad, where, size):
    values = 70 + noise(where + 30, size)
    values[where] = 1e6
    follow(ad, values, keep_points=False)
    assert story(ad) == []


def test_one_large_file_is_no_trend(ad):
    follow(ad, 40 + 30 * (np.arange(110) >= 60) + noise(110, 0.01), keep_points=False)
    assert story(ad) == []


def test_a_file_every_ten_minutes_is_one(ad):
    forecast = follow(ad, 50 + np.arange(120) // 10, keep_points=False).forecast("disk")
    assert forecast.per_hour == pytest.approx(6, rel=0.1)
    assert forecast.expected == ("warning", "critical")


def test_a_disk_that_begins_to_fill_is_not_judged_by_its_past(ad):
    values = 30 + np.maximum(np.arange(220) - 200, 0) + noise(220, 0.1)
    forecaster = Forecaster(ad)
    forecaster.track("disk", LIMITS)
    forecaster.record_many("disk", values, map(minute, range(220)))
    assert abs(forecaster.forecast("disk").critical_at - minute(265)) < timedelta(minutes=3)


def test_a_clean_up_withdraws_the_forecast(ad):
    follow(ad, [*(50 + 0.4 * np.arange(60)), *[20] * 5], keep_points=False)
    assert story(ad)[-1] == "withdraw" and "set_aside" not in story(ad)


def test_a_metric_that_hovers_on_a_threshold_does_not_flap(ad):
    follow(ad, 80 + noise(200), keep_points=False)
    assert 1 <= len(story(ad)) <= 4


def test_an_erratic_metric_is_set_aside_and_tried_again(ad):
    erratic = np.random.default_rng(1).uniform(0, 75, 40)
    follow(ad, [*erratic, *(20 + 0.3 * np.arange(100))], retry="90m", keep_points=False)
    assert story(ad)[:3] == ["set_aside", "resume", "predict"]
    aside, resumed = ad.history("metric", "disk")[2:4]
    assert resumed.at - aside.at == timedelta(minutes=90)


def test_a_metric_that_is_set_aside_still_reports_its_thresholds(ad):
    follow(ad, [*[0, 70] * 15, 99, 99, 99])
    assert story(ad) == ["set_aside", "alert"]


def test_a_crossing_beyond_the_horizon_is_known_and_not_published(ad):
    forecast = follow(ad, 50 + 0.1 * np.arange(60), horizon="1h", keep_points=False).forecast("disk")
    assert abs(forecast.warning_at - minute(300)) < timedelta(seconds=1)
    assert (forecast.outlook, story(ad)) == ("Calm", [])


def test_restarts_change_nothing(ad, tmp_path):
    values = 70 + 0.5 * np.arange(60) + noise(60)
    follow(ad, values)
    with activedata.connect(tmp_path / "cron.db") as cron:
        for n, value in enumerate(values):
            follow(cron, [value], first=n)
        assert story(cron, besides=()) == story(ad, besides=())


def test_an_update_whose_outcome_is_unknown_can_be_repeated(ad, monkeypatch):
    forecaster = follow(ad, [])
    forecaster.record_many("disk", 50 + np.arange(20), map(minute, range(20)))
    commit = activedata.Batch._commit

    def lose_the_answer(batch):
        commit(batch)
        raise OutcomeUnknown("The answer was lost.")

    with monkeypatch.context() as patch, pytest.raises(OutcomeUnknown):
        patch.setattr(activedata.Batch, "_commit", lose_the_answer)
        forecaster.update()
    assert (forecaster.update(), story(ad)) == (0, ["predict"])


def test_what_was_published_by_hand_is_taken_into_account(ad):
    forecaster = follow(ad, [50] * 10)
    ad.publish("metric.alert", "disk")
    forecaster.record_many("disk", [85] * 20, map(minute, range(10, 30)))
    forecaster.update()
    assert story(ad) == ["alert", "ease"]


def test_new_thresholds_apply_at_once_and_a_retired_metric_starts_afresh(ad):
    forecaster = follow(ad, [50] * 10)
    forecaster.track("disk", Thresholds(critical=40))
    assert forecaster.update() == 1 and ad.item("metric", "disk").facts["critical"] == 40
    forecaster.retire("disk")
    assert follow(ad, []).forecast("disk") is None


@pytest.mark.parametrize("seed", range(5))
def test_the_order_and_grouping_of_points_do_not_matter(ad, seed):
    chance, ids = np.random.default_rng(seed), ["a", "b", "c"]
    points = [(id, n, 10 + 0.3 * n + chance.normal()) for id in ids for n in range(80) if chance.random() < 0.7]
    tidy, untidy = (Forecaster(ad, window=24, keep_points=False) for _ in range(2))
    for forecaster in tidy, untidy:
        forecaster.track(ids, LIMITS)
    for id, n, value in points:
        tidy.record(id, value, minute(n))
        untidy.record(id, chance.choice([math.nan, 500]), minute(n))
    for part in np.array_split(chance.permutation(len(points)), 30):
        names, minutes, values = zip(*(points[n] for n in part), strict=True)
        untidy.record_many(names, values, map(minute, minutes))
    assert list(map(untidy.forecast, ids)) == list(map(tidy.forecast, ids))


@pytest.mark.parametrize("seed", range(3))
def test_whatever_the_points_do_the_marking_follows_the_forecast(ad, seed):
    chance, ids = np.random.default_rng(seed), [f"m{n}" for n in range(20)]
    forecaster = Forecaster(ad, window=30, retry="10m", keep_points=False)
    forecaster.track(ids, LIMITS)
    level, slope, spread = np.full(20, 60.0), np.zeros(20), np.zeros(20)
    for n in range(100):
        turn = chance.random(20) < 0.05
        slope[turn], spread[turn] = chance.normal(0, 1, turn.sum()), chance.choice([0, 1, 30], turn.sum())
        level = np.clip(level + slope, 0, 100)
        forecaster.record_many(ids, level + chance.normal(0, spread), minute(n))
        forecaster.update()
    for id in ids:
        forecast = forecaster.forecast(id)
        assert set(ad.item("metric", id).places) == {forecast.level, forecast.outlook}
    assert ad.latest(refused=True) == []


def test_on_noisy_ramps_the_crossing_is_within_a_tenth(ad):
    """It is three hours off after two hours of points. Noise this large leaves any method a few misses."""
    forecaster, ids = Forecaster(ad, keep_points=False), [f"ramp{n}" for n in range(500)]
    forecaster.track(ids, LIMITS)
    chance = np.random.default_rng(1)
    for n in range(121):
        spikes = 40 * (chance.random(500) < 0.02)
        forecaster.record_many(ids, 20 + 0.25 * n + chance.normal(0, 2, 500) + spikes, minute(n))
    crossings = [forecaster.forecast(id).critical_at or START for id in ids]
    misses = [abs(each - minute(300)) / timedelta(hours=3) for each in crossings]
    assert np.quantile(misses, 0.99) < 0.1 and np.median(misses) < 0.025


def test_mistakes_are_named(ad):
    forecaster = follow(ad, [])
    for cause, call in {
        "must be a number": lambda: forecaster.record("disk", "12"),
        "must be finite": lambda: forecaster.record("disk", math.inf),
        "time zone": lambda: forecaster.record("disk", 1, START.replace(tzinfo=None)),
        "2 ids for 1 values": lambda: forecaster.record_many(["disk", "disk"], [1]),
        "must differ": lambda: Thresholds(warning=1, critical=1),
        "must warn first": lambda: Thresholds(warning=1, critical=2, falling=True),
        "critical must be a finite number": lambda: Thresholds(critical=math.nan),
        "window must be": lambda: Forecaster(ad, window=3),
    }.items():
        with pytest.raises(InvalidInput, match=cause):
            call()
    with pytest.raises(UnknownItem, match='"dsik" is not tracked'):
        forecaster.record_many(["disk", "dsik"], [1, 2])
    assert forecaster.forecast("disk") is None


def test_without_the_extra_the_model_and_the_watcher_work(tmp_path):
    program = """
import sys
sys.modules["numpy"] = None
from click.testing import CliRunner
from activedata.cli import main
from activedata.handlers.forecasts import METRIC
for words in "watch . --once", "watch . --once --forecast", "forecast a.csv":
    result = CliRunner().invoke(main, words)
    print(result.exit_code, "activedata[forecasts]" in result.stderr)
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "0 False\n2 True\n2 True\n", done.stderr


@pytest.mark.parametrize("size", [0, 0.1])
@pytest.mark.parametrize("outage", [120, 40_000])
def test_a_line_does_not_run_on_through_an_outage(ad, outage, size):
    follow(ad, 50 + 0.1 * np.arange(60) + noise(60, size))
    before = len(story(ad))
    for n in range(7):
        forecast = follow(ad, [56], first=60 + outage + n).forecast("disk")
        assert forecast.message == "No crossing is in sight."
    assert story(ad)[before:] == ["withdraw"]


def test_a_trend_that_held_through_an_outage_stands(ad):
    follow(ad, 50 + 0.1 * np.arange(60))
    assert follow(ad, [68], first=180).forecast("disk").critical_at == minute(450)


def test_a_runaway_writer_is_seen_within_eight_points_and_stays_seen(ad):
    forecaster = follow(ad, 30 + noise(60, 0.1), window=240)
    for n in range(1, 16):
        forecaster.record("disk", 30 + 3 * n, minute(59 + n))
        forecaster.update()
        if n >= 8:
            assert abs(forecaster.forecast("disk").critical_at - minute(59 + 65 / 3)) < timedelta(minutes=1)
    assert story(ad) == ["predict"]


@pytest.mark.parametrize("id", ["disk", "d" * activedata.limits.ID_LENGTH], ids=["short", "longest"])
def test_a_silent_metric_has_one_alarm_until_it_reports_or_retires(ad, id):
    def restart():
        forecaster = Forecaster(ad, silence="1h")
        forecaster.track(id, LIMITS)
        return forecaster

    def alarms():
        return [each.facts["metric"] for each in ad.find("alarm", live=True)]

    forecaster = restart()
    assert forecaster.update() == 0
    forecaster.record(id, 50, START)
    assert (forecaster.update(), forecaster.update(), restart().update(), alarms()) == (1, 0, 0, [id])
    forecaster = restart()
    forecaster.record(id, 50)
    assert (forecaster.update(), alarms()) == (1, [])
    forecaster.forget(id, minute(1))
    assert (forecaster.update(), alarms()) == (1, [id])
    forecaster.retire(id)
    assert (forecaster.update(), alarms()) == (0, [])


def feed(ad, values, every, step=1, thresholds=LIMITS, restart=False, **settings):
    """A point each `step` minutes, and an update after each `every`. Returns the events after `begin`."""
    for start in range(0, len(values), every):
        if restart or not start:
            forecaster = Forecaster(ad, keep_points=restart, **settings)
            forecaster.track("disk", thresholds)
        for n, value in enumerate(values[start : start + every], start):
            forecaster.record("disk", value, minute(n * step))
        forecaster.update()
    assert forecaster.update() == 0
    return ad.history("metric", "disk")[2:]


@pytest.mark.parametrize("size", [0, 0.05])
@pytest.mark.parametrize(("step", "minutes"), [(60, 530), (60, 650), (30, 500), (15, 610), (5, 600)])
def test_a_guard_on_the_wait_fires_at_the_first_point_within_it(ad, step, minutes, size):
    count = minutes // step + 1
    values = 50 + 45 * np.arange(count) * step / minutes + noise(count, size)
    events = feed(ad, values, 1, step, Thresholds(critical=95))
    first = next(event for event in events if event.facts["critical_in"] < 3_600)
    assert first.transition == "metric.revise" and minute(minutes - 60) <= first.at <= minute(minutes - 60 + step)
    assert len(events) < 12


def test_a_sudden_fill_has_a_wait_of_zero(ad):
    alert, recover = feed(ad, [*[50] * 30, *[99] * 3, *[50] * 3], 1)
    assert (alert.transition, alert.facts["critical_in"], "critical" in alert.tags) == ("metric.alert", 0, True)
    assert "critical_in" not in recover.facts


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("every", [1, 7, 21, 40])
def test_the_levels_are_the_same_however_seldom_it_is_updated(ad, every, sign, restart):
    values = np.full(120, 50)
    values[41:44], values[50:54], values[54:57], values[62:64], values[79:82] = 99, 99, 85, 99, 85
    thresholds = Thresholds(warning=sign * 80, critical=sign * 95)
    feed(ad, sign * values, every, thresholds=thresholds, restart=restart)
    levels = [name for name in story(ad) if name in ("warn", "alert", "ease", "recover")]
    assert levels == ["alert", "recover", "alert", "ease", "recover", "warn", "recover"]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("at_once", [False, True])
def test_an_excursion_that_has_left_the_window_is_still_published(ad, at_once, sign):
    forecaster = follow(ad, [sign * 50] * 3, Thresholds(critical=sign * 95, falling=sign < 0), window=8)
    values = sign * np.array([50, 500, 50, 99, 99, 99, *[50] * 30])
    for part in np.array_split(np.arange(36), 1 if at_once else 36):
        forecaster.record_many("disk", values[part], map(minute, (part + 3).tolist()))
    assert (forecaster.update(), story(ad)) == (2, ["alert", "recover"])
    alert = ad.history("metric", "disk")[2]
    assert (alert.at, alert.facts["value"]) == (minute(8), sign * 99)
    assert alert.facts["message"] == f"Was past critical ({sign * 95}) at 2024-05-17 00:08:00 UTC."


def test_the_past_that_a_metric_starts_with_raises_nothing(ad):
    assert feed(ad, [*[50] * 20, *[99] * 5, *[50] * 60], 85) == []


def test_an_excursion_is_published_once_though_the_answer_is_lost(ad, monkeypatch):
    forecaster = follow(ad, [50] * 3, window=240)
    forecaster.record_many("disk", [*[99] * 3, *[50] * 40], map(minute, range(3, 46)))
    commit = activedata.Batch._commit

    def lose_the_answer(batch):
        commit(batch)
        raise OutcomeUnknown("The answer was lost.")

    with monkeypatch.context() as patch, pytest.raises(OutcomeUnknown):
        patch.setattr(activedata.Batch, "_commit", lose_the_answer)
        forecaster.update()
    assert (forecaster.update(), story(ad)) == (0, ["alert", "recover"])


def percentages(hourly, count, until=math.inf):
    return np.floor(88 + hourly * np.minimum(np.arange(count), until) / 60)


@pytest.mark.parametrize("restart", [False, True])
def test_whole_percentages_are_foreseen_once_and_on_time(ad, restart):
    events = feed(ad, percentages(0.4, 1_060), 5, thresholds=Thresholds(critical=95), restart=restart)
    assert story(ad) == ["predict", "alert", "fulfil"]
    crossings = {event.facts["critical_at"] for event in events if "critical_at" in event.facts}
    assert all(abs(datetime.fromisoformat(each) - minute(1_050)) < timedelta(minutes=10) for each in crossings)
    assert next(event.at for event in events if event.facts["critical_in"] < 3_600) < minute(1_000)


@pytest.mark.parametrize(
    ("values", "by"),
    [
        (percentages(0.4, 900, until=620), 830),
        (percentages(1, 500, until=260), 370),
        (percentages(0.4, 700) - 20 * (np.arange(700) > 640), 645),
        (85 + 0.01 * np.minimum(np.arange(450), 300), 320),
        (85 + 0.01 * np.minimum(np.arange(450), 300) + noise(450, 0.01), 330),
    ],
    ids=["slow steps", "quicker steps", "a clean-up", "smooth", "noisy"],
)
def test_a_climb_that_ends_is_withdrawn_for_good(ad, values, by):
    events = feed(ad, values, 3, thresholds=Thresholds(critical=95))
    assert story(ad) == ["predict", "withdraw"] and events[-1].at <= minute(by)


def test_a_runaway_writer_overrules_the_steps(ad):
    values = percentages(0.4, 410) - 30 + 2 * np.maximum(np.arange(410) - 400, 0)
    events = feed(ad, values, 5, thresholds=Thresholds(critical=95), horizon="7d")
    assert events[-1].facts["per_hour"] == pytest.approx(120, rel=0.05)


def ramp(count):
    return 50 + 0.04 * np.arange(count) + noise(count, 0.01)


@pytest.mark.parametrize("values", [ramp(310), np.floor(ramp(310))], ids=["smooth", "whole percentages"])
def test_two_wild_points_bring_no_crossing_nearer(ad, values):
    values = np.where(np.isin(np.arange(310), [300, 301]), 100, values)
    assert [event for event in feed(ad, values, 1) if event.at >= minute(300)] == []


@pytest.mark.parametrize(
    ("values", "crossing"),
    [
        (ramp(560) + 20 * (np.arange(560) >= 300), 625),
        (ramp(400) + 22 + 5 * (np.arange(400) >= 300), 450),
    ],
    ids=["a large one", "a smaller one"],
)
def test_one_file_on_a_filling_disk_counts_once(ad, values, crossing):
    feed(ad, values[:290], 10, thresholds=Thresholds(critical=95), restart=True)
    forecaster = Forecaster(ad)
    forecaster.track("disk", Thresholds(critical=95))
    for n, value in enumerate(values[290:], 290):
        forecaster.record("disk", value, minute(n))
        forecaster.update()
        assert forecaster.forecast("disk").critical_at > minute(crossing - 15)
    assert story(ad) == ["predict"]
    assert abs(forecaster.forecast("disk").critical_at - minute(crossing)) < timedelta(minutes=15)


def test_a_crossing_that_is_overdue_is_not_revised_again_and_again(ad):
    events = feed(ad, 60 + 4 * (np.arange(480) // 60), 1, thresholds=Thresholds(critical=89))
    assert [event.facts["critical_in"] for event in events].count(0) == 1

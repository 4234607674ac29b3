"""Series whose future anybody can see. Noise is about 5% unless a test says otherwise."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import posterity as po

BAND = [0.025, 0.5, 0.975]


def dates(count, freq="D", start="2019-01-07"):
    return pd.date_range(start, periods=count, freq=freq)


def frame(times, y, **more):
    return pd.DataFrame({"date": times[: len(y)], "y": y, **{name: x[: len(y)] for name, x in more.items()}})


def noisy(rng, truth, size=0.05):
    return truth * (1 + size * rng.normal(size=np.shape(truth)))


def ahead(times, y, horizon, model="auto()", **options):
    """The lower bound, the median and the upper bound."""
    return po.fit(frame(times, y), model, **options).forecast(horizon).quantile(BAND).T


def assert_follows(rng, times, truth, horizon, model="auto()", rtol=0.12):
    lower, median, upper = ahead(times, noisy(rng, truth[:-horizon]), horizon, model)
    assert_allclose(median, truth[-horizon:], rtol=rtol, atol=0.01 * np.median(truth) + 1e-9)
    assert np.median((upper - lower) / np.maximum(truth[-horizon:], 1)) < 0.45


RULES = {
    "last day": lambda t: t.is_month_end,
    "first day": lambda t: t.is_month_start,
    "the 15th": lambda t: t.day == 15,
    "payday": lambda t: t.isin([pd.offsets.BDay().rollback(each) for each in t[t.day == 25]]),
    "last working day": lambda t: t.isin(pd.date_range(t[0], t[-1], freq="BME")),
    "second Tuesday": lambda t: (t.day_of_week == 1) & (t.day > 7) & (t.day <= 14),
    "every other Friday": lambda t: np.arange(len(t)) % 14 == 4,
}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("peak", [250, 30])
def test_a_monthly_peak_or_dip_is_forecast(rng, rule, peak):
    t = dates(790)
    assert_follows(rng, t, np.where(RULES[rule](t), peak, 100.0) * np.where(t.day_of_week > 4, 0.7, 1), 60)


def test_payments_that_come_only_on_the_first_are_forecast(rng):
    t = dates(790)
    assert_follows(rng, t, 5000.0 * t.is_month_start, 60)


@pytest.mark.parametrize("days", [[(2, 14)], [(12, 21), (12, 22), (12, 23)]])
@pytest.mark.parametrize("years", [2, 5])
def test_a_yearly_peak_is_forecast(rng, days, years):
    t = dates(365 * (years + 1))
    assert_follows(rng, t, np.where([(each.month, each.day) in days for each in t], 500.0, 100), 365, rtol=0.15)


def test_the_summary_names_what_recurs(rng):
    t = dates(730)
    assert "the last day of the month (+1" in repr(po.fit(frame(t, noisy(rng, 100 + 150.0 * t.is_month_end))))


def test_a_date_that_moves_is_forecast_when_holidays_are_named(rng):
    t = dates(365 * 5)
    friday = (t.month == 11) & (t.day_of_week == 4) & (t.day >= 23) & (t.day <= 29)
    truth = np.where(friday, 400.0, 100) * ~((t.month == 12) & (t.day == 25))
    _, median, _ = ahead(t, noisy(rng, truth[:-60]), 60, 'auto() + holidays("US", after=1)')
    assert_allclose(median, truth[-60:], rtol=0.12, atol=6)


@pytest.mark.parametrize("rule", ["ISO", "date", "count"])
def test_a_peak_week_is_forecast(rng, rule):
    t = dates(52 * 5 + 1, "W-MON")
    day = t + pd.Timedelta(days=6)
    peaks = {"ISO": t.isocalendar().week == 47, "date": (day.month == 11) & (day.day >= 11) & (day.day < 18)}
    assert_follows(rng, t, np.where(peaks.get(rule, np.arange(len(t)) % 52 == 40), 400.0, 100), 52)


def test_two_unlike_decembers_give_a_high_and_wide_third(rng):
    y = noisy(rng, np.full(30, 100.0))
    y[[11, 23]] = 200, 500
    lower, median, upper = ahead(dates(30, "MS", "2020-01-01"), y, 8)
    assert 200 < median[5] < 500
    assert lower[5] < 220
    assert upper[5] > 500
    assert_allclose(np.delete(median, 5), 100, rtol=0.1)


@pytest.mark.parametrize(("freq", "rule"), [("5min", "night"), ("5min", "hour"), ("1min", "hour"), ("h", "month")])
def test_a_scheduled_job_is_forecast(rng, freq, rule):
    t = dates({"5min": 29 * 288, "1min": 4 * 1440, "h": 24 * 360}[freq], freq)
    peaks = {"night": (t.hour == 2) & (t.minute == 0), "hour": t.minute == 10, "month": t.is_month_end}
    assert_follows(rng, t, np.where(peaks[rule], 210.0, 10), 288)


def test_a_business_that_opens_each_summer_opens_again(rng):
    t = dates(365 * 4)
    truth = 100.0 * t.month.isin([6, 7, 8])
    lower, median, upper = ahead(t, noisy(rng, truth[:-365]), 365)
    inside = np.convolve(truth[-365:] > 0, np.ones(5), "same") % 5 == 0  # leap years blur the edges by a day
    assert_allclose(median[inside], truth[-365:][inside], atol=8)
    assert upper.max() < 160
    assert lower[190] > 60


def test_spikes_at_random_count_in_means_and_totals(rng):
    y = noisy(rng, np.full((120, 455), 100.0)) + 3000 * (rng.random((120, 455)) < 0.03)
    data = pl.DataFrame({"id": np.arange(120).repeat(365), "date": np.tile(dates(365), 120), "y": y[:, :365].ravel()})
    forecast = po.fit(data, by="id", share=False).forecast(90)
    lower, upper = forecast.total().quantile([0.025, 0.975]).T
    assert ((lower < y[:, 365:].sum(axis=1)) & (y[:, 365:].sum(axis=1) < upper)).mean() > 0.88
    assert forecast.mean().mean() == pytest.approx(190, rel=0.15)
    assert np.median(forecast.quantile(0.5)) == pytest.approx(100, rel=0.02)


@pytest.mark.parametrize(("freq", "count"), [("D", 30), ("D", 90), ("h", 240), ("h", 1000), ("W", 20), ("5min", 2000)])
@pytest.mark.parametrize("slope", [1, -1])
def test_a_disk_goes_on_filling_and_a_burn_down_falling(rng, freq, count, slope):
    for _ in range(5):
        y = 10 * count + slope * rng.normal(1, 0.3, count).cumsum()
        _, median, _ = ahead(dates(count, freq), y, 30)
        assert (median[-1] - y[-1]) * slope == pytest.approx(30, rel=0.25)


@pytest.mark.parametrize("freq", ["D", "MS", "W"])
def test_exact_doubling_goes_on(freq):
    assert_allclose(ahead(dates(16, freq), 2.0 ** np.arange(16), 3)[1], 2.0 ** np.arange(16, 19), rtol=0.1)


def test_zeros_before_a_launch_change_nothing(rng):
    y, t = noisy(rng, np.full(90, 100.0)), dates(790)
    assert_allclose(ahead(t, np.append(np.zeros(700), y), 30), ahead(t[700:], y, 30), rtol=0.01)
    assert_allclose(po.fit(frame(t, np.append(np.zeros(700), y))).fitted()["estimate"][:700], 0)


def test_an_item_that_stopped_selling_years_ago_is_dead(rng):
    y = np.append(noisy(rng, np.full(60, 50_000.0)), np.zeros(42))
    forecast = po.fit(frame(dates(102, "MS"), y)).forecast(12)
    assert forecast.mean().mean() < 250
    assert forecast.quantile(0.975).max() == 0


@pytest.mark.parametrize("end", [500, 0])
def test_two_surprising_days_are_read_both_ways(rng, end):
    fit = po.fit(frame(dates(367), np.append(noisy(rng, np.full(365, 100.0)), noisy(rng, np.full(2, end)))))
    lower, median, upper = fit.forecast(30).quantile(BAND)[-1]
    assert median == pytest.approx(100, rel=0.1)
    assert lower <= end + 5 if end < 100 else upper > 450
    assert "discounted" in repr(fit)


def test_no_forecast_jumps_as_the_last_value_grows(rng):
    y, t = noisy(rng, np.full(48, 100.0), 0.01), dates(48, "MS")
    bands = np.array([ahead(t, np.append(y[:-1], last), 6) for last in np.arange(100, 116, 0.25)])
    assert abs(np.diff(bands[:, 1], axis=0)).max() < 1.0
    lower, median, upper = ahead(t, np.append(y[:-1], 150), 6)
    assert_allclose(median, 100, atol=3)
    assert (upper > 145).all()
    assert (lower > 90).all()


def test_a_city_in_lockdown_gets_a_bound_that_a_person_would_accept(public_data):
    fit = po.fit(public_data / "files/prophet_pedestrians_covid.csv")
    assert (
        fit.forecast(90).quantile(0.975).max()
        < 1.2 * po.read(public_data / "files/prophet_pedestrians_covid.csv")["y"].max()
    )


def test_far_intervals_hold_as_near_ones_do(public_data):
    scores = po.backtest(public_data / "files/prophet_wp_log_peyton_manning.csv", 365, windows=4).scores()
    assert 0.72 < scores["coverage_80"][0] < 0.9


def test_one_return_hardly_matters(rng):
    y, t = noisy(rng, np.full(200, 40.0), 0.4).clip(1), dates(200)
    assert_allclose(ahead(t, np.where(np.arange(200) == 77, -1, y), 14), ahead(t, y, 14), atol=2)


def test_a_floor_that_binds_is_said(rng):
    assert "lower=None" in repr(po.fit(frame(dates(24, "MS"), np.arange(240.0, 0, -10) + rng.normal(size=24))))


def test_wild_values_have_residuals_of_their_true_size(rng):
    y = 100 + rng.normal(size=200)
    y[[60, 140]] += 30
    assert_allclose(po.fit(frame(dates(200), y)).residuals()["residual"].to_numpy()[[60, 140]], 30, rtol=0.25)


def test_quiet_weekends_are_a_weekly_season(public_data):
    data = (
        pd.read_csv(public_data / "panels/vic_electricity_halfhourly.csv")["Demand"]
        .to_numpy()[: 48 * 120]
        .reshape(-1, 2)
    )
    assert "There is a weekly season" in repr(po.fit(frame(dates(24 * 120, "h", "2012-01-01"), data.mean(axis=1))))


@pytest.mark.parametrize("freq", ["h", "D", "MS"])
def test_components_add_up_to_the_forecast(rng, freq):
    t = dates(600, freq, "1980-01-01")
    x = rng.normal(size=600)
    y = noisy(rng, 100 + 20 * np.sin(np.arange(600) * np.pi / 6) + 5 * x + 150 * (t.day == 15))
    data = frame(t, np.where(np.arange(600) < 580, y, np.nan), x=x)
    fit = po.fit(data, "auto() + x")
    parts = fit.components(horizon=20).groupby("date")["estimate"].sum().to_numpy()
    assert_allclose(parts[-20:], fit.forecast(20).quantile(0.5), rtol=1e-9)
    assert_allclose(parts[:580], fit.fitted()["estimate"], rtol=1e-9)


BLOCKS = {
    "summer": lambda t: np.where(t.month.isin([6, 7, 8]), 100.0, 2),
    "shutdown": lambda t: np.where((t.month == 12) & (t.day >= 24), 20.0, 100),
    "December's ramp": lambda t: 100.0 + 20 * t.day * ((t.month == 12) & (t.day <= 24)),
    "month to date": lambda t: 10.0 * t.day,
    "first week": lambda t: np.where(t.day <= 7, 200.0, 100),
    "every tenth day": lambda t: np.where(np.arange(len(t)) % 10 == 3, 250.0, 100),
    "45 days": lambda t: 100 + 50 * np.sin(np.arange(len(t)) * 2 * np.pi / 45),
}


@pytest.mark.parametrize("block", BLOCKS)
def test_a_block_or_a_cycle_that_recurs_is_forecast(rng, block):
    t = dates(1461, start="2021-01-02")
    truth = np.asarray(BLOCKS[block](t))
    assert abs(ahead(t, noisy(rng, truth[:-365]), 365)[1] - truth[-365:]).sum() < 0.05 * truth[-365:].sum()


def test_a_job_that_was_moved_is_forecast_at_its_new_time(rng):
    t = dates(29 * 288, "5min")
    assert_follows(rng, t, np.where((t.hour == np.where(t < t[14 * 288], 2, 5)) & (t.minute == 0), 210.0, 10), 288)


@pytest.mark.parametrize("began", [True, False])
def test_a_monthly_peak_may_begin_or_end(rng, began):
    t = dates(790)
    assert_follows(rng, t, np.where(t.is_month_end & ((t > t[520]) == began), 250.0, 100), 60)


def test_a_job_at_one_hour_of_each_first_is_forecast(rng):
    t = dates(24 * 366, "h", "2021-01-03")
    assert_follows(rng, t, np.where((t.day == 1) & (t.hour == 3), 300.0, 20), 96)


def week_of(times):
    return np.array([1, 1, 1, 1.05, 1.2, 1.4, 0.7])[times.day_of_week]


def test_a_holiday_takes_less_from_a_weekend_that_is_low_already(rng):
    t = dates(365 * 6 + 125, start="2016-01-01")  # the next 1 May is a Sunday
    truth = np.where((t.day_of_week > 4) | ((t.month == 5) & (t.day == 1)), 60.0, 100)
    assert_follows(rng, t, truth, 14)


@pytest.mark.parametrize("last", [(40, 75), (45, 45, 70), (250, 180)])
def test_an_uneven_surprising_end_is_judged_as_a_whole(rng, last):
    t = dates(400)
    y = noisy(rng, np.full(400, 100.0), 0.03)
    y[[50, 120, 200, 201, 300]] = 45  # holidays, which passed
    y[-len(last) :] = last
    assert ahead(t, y, 28)[1, -1] == pytest.approx(100, rel=0.08)


@pytest.mark.parametrize("cut", [1200, 1260, 1400])
def test_the_flank_of_a_yearly_season_is_no_drift(rng, cut):
    t = dates(cut + 180, start="2018-01-01")
    assert_follows(rng, t, 100 - 40 * np.cos(2 * np.pi * np.arange(len(t)) / 365.25), 180)


def test_a_disk_that_has_filled_for_years_goes_on(rng):
    y = 100 + np.cumsum(1 + 0.3 * rng.normal(size=900))
    assert ahead(dates(900), y, 60)[1, -1] == pytest.approx(y[-1] + 60, abs=10)


def test_a_launch_peak_that_has_passed_does_not_return(rng):
    lower, median, upper = ahead(dates(90), noisy(rng, 100 + 1e4 * 0.8 ** np.arange(90)), 90)[:, -1]
    assert 50 < lower < 100 < upper < 200
    assert median == pytest.approx(100, rel=0.1)


def test_a_season_falls_with_the_level(rng):
    t = dates(428)
    assert_follows(rng, t, np.where(np.arange(428) < 375, 1000, 100) * week_of(t), 28)


def test_a_week_and_a_month_are_not_taken_for_one_season_of_a_quarter(rng):
    t = dates(761, start="2021-01-01")
    assert_follows(rng, t, week_of(t) * (100 + 100 * 0.7 ** (t.day.to_numpy() - 1)), 31, rtol=0.2)


def test_a_monthly_balance_that_crosses_zero_is_forecast(rng):
    t = dates(513, start="2021-01-01")
    truth = 2000 - 100.0 * t.day.to_numpy()
    assert_allclose(ahead(t, truth[:500] + rng.normal(0, 50, 500), 10)[1], truth[500:510], atol=250)


def test_a_restart_every_few_days_is_found_in_hours(rng):
    assert_follows(rng, dates(1020, "h"), 200.0 + 5 * (np.arange(1020) % 60), 20)


def test_an_outage_of_hours_that_has_ended_does_not_return(rng):
    i = np.arange(960 + 72)
    assert_follows(rng, dates(len(i), "h"), (100 + 30 * np.sin(i * np.pi / 12)) * ((i < 926) | (i >= 954)), 72)


def test_rare_spikes_in_hours_count_in_the_chance_of_passing_a_limit(rng):
    y = 50 + rng.normal(0, 3, 1440) + 45 * (rng.random(1440) < 0.01)
    chance = po.fit(frame(dates(1440, "h"), y)).forecast(168).first(above=85)["probability"][0]
    assert chance == pytest.approx(1 - np.mean(y <= 85) ** 168, abs=0.2)


def test_one_bulk_order_does_not_empty_the_forecast_of_steady_counts(rng):
    lower, median, upper = ahead(dates(104, "W"), rng.poisson(4, 104) + 150 * (np.arange(104) == 80), 1)[:, 0]
    assert lower <= 2 < median < 6 < upper < 12


@pytest.mark.parametrize("months", [24, 28, 30, 33])
def test_a_closed_season_is_seen_wherever_the_history_cuts_it(rng, months):
    t = dates(months + 12, "MS", "2019-01-01")
    assert_follows(rng, t, 100.0 * ((t.month >= 4) & (t.month <= 9)), 12)


def test_two_decembers_leave_the_ordinary_weeks_alone(rng):
    t = dates(182, "W", "2019-01-01")
    median = ahead(t, noisy(rng, 100.0 + 300 * (t.month == 12))[:130], 52)[1]
    assert_allclose(median[t[130:].month != 12], 100, rtol=0.2)
    assert (median[t[130:].month == 12] > 250).all()


def test_one_wild_quarter_in_three_years_is_no_season(rng):
    assert_allclose(ahead(dates(12, "QS"), noisy(rng, 100.0 + 5000 * (np.arange(12) == 9)), 4)[1], 100, rtol=0.12)


def test_a_fall_that_has_lasted_a_year_is_not_in_doubt(rng):
    fit = po.fit(frame(dates(60, "MS"), noisy(rng, np.where(np.arange(60) < 48, 1000.0, 200))))
    assert_allclose(fit.forecast(12).total().quantile(BAND).ravel(), 2400, rtol=0.2)


def medians_given(times, y, x, horizon=8):
    table = frame(times, y, x=x)
    return po.fit(table[:-horizon], "auto() + x").forecast(horizon, table[-horizon:].drop(columns="y")).quantile(0.5)


def test_a_yearly_promotion_that_is_not_repeated_brings_no_peak(rng):
    t = dates(112, "W", "2019-01-01")
    promoted = 1.0 * (t.month == 1) * (np.arange(112) < 104)
    assert_allclose(medians_given(t, noisy(rng, 100 + 200 * promoted), promoted), 100, rtol=0.1)


@pytest.mark.parametrize("factor", [0, 10, 100])
def test_a_slip_in_a_price_does_not_erase_its_effect(rng, factor):
    price = np.r_[rng.uniform(8, 12, 111), 8]
    price[[20, 56]] = 10
    y = noisy(rng, 100 * (price / 10) ** -2)
    price[[20, 56]] *= factor
    assert medians_given(dates(112, "W"), y, price)[-1] == pytest.approx(156, rel=0.08)


def test_a_rare_large_covariate_that_moved_the_series_is_no_slip(rng):
    spend = rng.uniform(0, 1, 112)
    spend[[30, 70, -1]] = 10
    y = 100 + 20 * spend + rng.normal(0, 5, 112)
    assert medians_given(dates(112, "W"), y, spend)[-1] == pytest.approx(300, rel=0.1)

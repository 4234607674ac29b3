"""Gaps, calendars and dated terms, from a table to its forecast. The references are least squares by hand."""

from datetime import date, datetime

import holidays
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm

import posterity as po


@pytest.fixture(params=["pandas", "polars"])
def table(request):
    """Makes a table of either library."""

    def make(times, values, **columns):
        frame = pd.DataFrame({"date": times, "y": values, **columns})
        return frame if request.param == "pandas" else pl.from_pandas(frame)

    return make


def frame(result):
    return result.to_pandas() if isinstance(result, pl.DataFrame) else result


def forecast(*arguments, **options):
    return frame(po.forecast(*arguments, **options))


def estimates(fit):
    return frame(fit.coefficients()).set_index("term")["estimate"]


def least_squares(y, *columns):
    return sm.OLS(y, np.column_stack([np.ones(len(y)), *columns]), missing="drop").fit()


def wave(t, period):
    return np.cos(2 * np.pi * t / period), np.sin(2 * np.pi * t / period)


def wandering(rng, count):
    y = np.zeros(count)
    for i in range(1, count):
        y[i] = 0.8 * y[i - 1] + rng.normal()
    return 50 + y


def months(count, start="2015-01"):
    return pd.date_range(start, periods=count, freq="MS")


# Gaps


@pytest.mark.parametrize("absent", ["row", "value"])
def test_lags_follow_the_calendar_through_a_gap(table, absent, rng):
    y = wandering(rng, 80)
    y[[20, 41, 42]] = np.nan
    kept = ~np.isnan(y) | (absent == "value")
    fit = po.fit(table(months(80)[kept], y[kept]), "ar(2)")
    expected = least_squares(y[2:], y[1:-1], y[:-2])
    assert estimates(fit).to_numpy() == pytest.approx(expected.params)
    assert fit.posterior.df == expected.df_resid == 68
    assert "lack" in str(fit)


def test_a_forecast_runs_through_a_missing_lag_and_is_wider(table, rng):
    y = np.column_stack([wandering(rng, 60), wandering(rng, 60)]).ravel()  # each value follows the last but one
    whole = forecast(table(months(120), y), 1, "ar(2)")
    gappy = forecast(table(months(120).delete(118), np.delete(y, 118)), 1, "ar(2)")
    assert gappy.date[0] == whole.date[0]
    assert (gappy.upper_95 - gappy.lower_95)[0] > 1.1 * (whole.upper_95 - whole.lower_95)[0]


@pytest.mark.parametrize("rate", [0.7, 0.08])
def test_an_export_without_its_zeros_is_asked_about(table, rate, rng):
    days, sales = pd.date_range("2022", periods=700), rng.poisson(rate, 700)
    sales[[0, -1]] = 1
    data = table(days[sales > 0], sales[sales > 0])
    with pytest.raises(po.PosterityError, match=r'missing="zero".*missing="gap"'):
        po.fit(data, "trend(0)")
    assert estimates(po.fit(data, "trend(0)", missing="zero"))["intercept"] == pytest.approx(sales.mean())
    assert estimates(po.fit(data, "trend(0)", missing="gap"))["intercept"] == pytest.approx(sales[sales > 0].mean())


def test_two_rows_with_one_time(table, rng):
    with pytest.raises(po.PosterityError, match="2015-04-01") as refusal:
        po.fit(table(months(20).insert(3, months(20)[3]), rng.normal(size=21)), "trend(1)")
    assert "store" not in str(refusal.value)
    stacked = table(months(20).repeat(2), rng.normal(size=40), store=["a", "b"] * 20)
    with pytest.raises(po.PosterityError, match=r"(?s)2015-01-01.*by=.store"):
        po.fit(stacked, "trend(1)", time="date", value="y")


# Calendars


@pytest.mark.parametrize("model", ["trend(1) + season('year', harmonics=2) + ar(1)", "auto()"])
def test_the_label_of_a_month_changes_no_number(table, model, rng):
    y, firsts = wandering(rng, 60), months(66)
    labels = [firsts, firsts + pd.Timedelta(days=14), firsts + pd.offsets.MonthEnd(), firsts + pd.offsets.BMonthEnd()]
    results = [forecast(table(times[:60], y), 6, model) for times in labels]
    for times, result in zip(labels, results, strict=True):
        assert list(result.date) == list(times[60:])
        assert result.drop(columns="date").equals(results[0].drop(columns="date"))


def test_friday_precedes_monday(table, rng):
    days, y = pd.bdate_range("2023-01-02", periods=267), wandering(rng, 260)
    y[days[:260].isin(pd.to_datetime(list(holidays.NYSE(years=2023))))] = np.nan
    fit = po.fit(table(days[:260][~np.isnan(y)], y[~np.isnan(y)]), "ar(1)")
    assert estimates(fit).to_numpy() == pytest.approx(least_squares(y[1:], y[:-1]).params)
    assert list(frame(fit.forecast(7).table()).date) == list(days[260:])


def test_a_shop_is_forecast_in_its_opening_hours(table, rng):
    hours = pd.date_range("2024-01-01 09:00", periods=220, freq="bh")
    y = hours.hour.to_numpy() ** 2.0
    result = forecast(table(hours[:200], y[:200] + rng.normal(0, 1e-6, 200)), 20, "season('day')")
    assert list(result.date) == list(hours[200:])
    assert result["median"].to_numpy() == pytest.approx(y[200:])


@pytest.mark.parametrize("start", ["2024-03-01", "2024-10-10"])
@pytest.mark.parametrize("known", [150, 900])
def test_season_follows_the_clock_and_trend_elapsed_time(table, start, known, rng):
    hours = pd.date_range(start, periods=1000, freq="h", tz="America/New_York")
    y = 0.01 * np.arange(1000) + 5 * wave(hours.hour.to_numpy() - 3, 24)[0]
    data = table(hours[:known], y[:known] + rng.normal(0, 1e-7, known))
    result = forecast(data, 1000 - known, "trend(1) + season('day', harmonics=1)")
    assert str(result.date.dt.tz) == "America/New_York"
    assert list(result.date) == list(hours[known:])
    assert result["median"].to_numpy() == pytest.approx(y[known:], abs=1e-5)


@pytest.mark.parametrize(("last", "lengths"), [("2024-03-29 23:00", [24, 23, 24]), ("2024-10-25 23:00", [24, 25, 24])])
def test_days_have_23_and_25_hours(table, last, lengths, rng):
    hours = pd.date_range(end=last, periods=200, freq="h", tz="Europe/Berlin")
    totals = po.fit(table(hours, rng.normal(1, 1e-6, 200)), "trend(0)").forecast(80).total("day")
    assert totals.quantile([0.5]).ravel() == pytest.approx(lengths, abs=1e-3)


@pytest.mark.parametrize("freq", ["h", "15min"])
def test_the_autumn_hour_that_comes_twice_is_averaged(table, freq, rng):
    times = pd.date_range("2023-10-20", "2023-11-02", freq=freq, tz="Europe/Berlin").tz_localize(None)
    y = pd.Series(rng.normal(size=len(times)))
    fit = po.fit(table(times, y), "trend(1)")
    means = y.groupby(times).mean().to_numpy()
    assert estimates(fit).to_numpy() == pytest.approx(least_squares(means, np.arange(len(means)) + 1).params)
    assert "averaged" in str(fit)


def test_a_year_is_52_weeks_and_a_bit(table, rng):
    t, y = np.arange(1, 401), rng.normal(size=400)
    fit = po.fit(table(pd.date_range("2010", periods=400, freq="W"), y), "season('year', harmonics=1)")
    assert estimates(fit).to_numpy() == pytest.approx(least_squares(y, *wave(t, 365.25 / 7)).params)


@pytest.mark.parametrize(("freq", "period"), [("W-MON", "W-SUN"), ("W-SAT", "W-SAT"), ("MS", "M"), ("ME", "M")])
def test_a_holiday_counts_in_the_period_that_contains_it(table, freq, period, rng):
    times = pd.date_range("2000", "2024", freq=freq)
    calendar = holidays.DE(years=range(2000, 2025), language="en_US")
    fridays = pd.to_datetime(calendar.get_named("Good Friday")).to_period(period)
    y = 10 + 7 * times.to_period(period).isin(fridays)
    known = (times < "2021").sum()
    data = table(times[:known], y[:known] + rng.normal(0, 1e-7, known))
    assert forecast(data, len(times) - known, "holidays('DE')")["median"].to_numpy() == pytest.approx(y[known:])


@pytest.mark.parametrize("model", ["trend(1) + ar(1)", "auto()"])
def test_the_order_of_rows_changes_nothing(table, model, rng):
    times, y = months(50), wandering(rng, 50)
    expected = forecast(table(times, y), 3, model)
    for order in (np.arange(50)[::-1], rng.permutation(50)):
        assert forecast(table(times[order], y[order]), 3, model).equals(expected)


@pytest.mark.parametrize("freq", ["YS", "MS", "W", "B", "D", "h", "s"])
@pytest.mark.parametrize("year", [224, 2204, 1024])
def test_a_mistyped_year_is_named(table, freq, year, rng):
    times = pd.date_range(end="2024-06-01", periods=40, freq=freq).to_pydatetime()
    times[17] = times[17].replace(year=year)
    with pytest.raises(po.PosterityError, match=rf"{year}-.*row 18.*mistyped"):
        po.fit(table(pd.array(times, "datetime64[us]"), rng.normal(size=40)), "trend(1)")


def test_swapped_digits_of_a_year_do_not_move_the_forecast(table, rng):
    times = months(300, "2000-01").delete(292).append(pd.to_datetime(["2042-05-01"]))
    with pytest.raises(po.PosterityError, match="2042-05-01"):
        po.fit(table(times, rng.normal(size=300)), "trend(1)")


def test_times_on_no_grid_use_real_time(table, rng):
    days = np.sort(rng.uniform(0, 900, 160))
    times = (pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")).round("s")
    x = rng.normal(size=160)
    y = 3 + 0.02 * days + 2 * wave(days, 365.25)[1] + x
    data = table(times[:150], y[:150] + rng.normal(0, 1e-7, 150), x=x[:150])
    fit = po.fit(data, "trend(1) + season('year', harmonics=1) + x")
    assert frame(fit.fitted()).estimate.to_numpy() == pytest.approx(y[:150], abs=1e-4)
    result = frame(fit.forecast(10, future=pd.DataFrame({"date": times[150:], "x": x[150:]})).table())
    assert list(result.date) == list(times[150:])
    assert result["median"].to_numpy() == pytest.approx(y[150:], abs=1e-4)
    for model in ("ar(1) + x", "lag(x, 1)"):
        with pytest.raises(po.PosterityError, match="no grid"):
            po.fit(data, model)


def test_auto_forecasts_times_on_no_grid(table, rng):
    days = np.sort(rng.uniform(0, 900, 150))
    times = (pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")).round("s")
    result = forecast(table(times, 10 + 0.1 * days + rng.normal(0, 0.3, 150)), 5)
    ahead = (result.date - pd.Timestamp("2020-01-01")) / pd.Timedelta(days=1)
    assert result["median"].to_numpy() == pytest.approx(10 + 0.1 * ahead.to_numpy(), abs=1)


def test_each_series_is_forecast_on_its_own_weekday(table, rng):
    weeks = {day: pd.date_range("2023", periods=33, freq=f"W-{day}") for day in ("FRI", "MON", "SUN")}
    times, y = np.concatenate([each[:30] for each in weeks.values()]), rng.normal(size=90)
    result = forecast(table(times, y, shop=np.repeat(list(weeks), 30)), 3, "trend(1) + ar(1)", by="shop")
    assert list(result.date) == [time for each in weeks.values() for time in each[30:]]
    alone = forecast(table(times[30:60], y[30:60]), 3, "trend(1) + ar(1)")
    assert result["median"][3:6].to_numpy() == pytest.approx(alone["median"].to_numpy())


def test_a_stray_row_is_named_with_a_way_out(table, rng):
    times = months(30).delete(9).insert(9, pd.Timestamp("2015-10-17"))
    data = table(times, rng.normal(size=30))
    with pytest.raises(po.PosterityError, match=r'2015-10-17 \(row 10\).*freq="irregular"'):
        po.fit(data, "trend(1)")
    assert po.fit(data, "ar(1)", freq="monthly").posterior.df == 27
    assert po.fit(data, "trend(1)", freq="irregular").posterior.df == 28


# Dated terms


def test_holidays_merge_observed_days_and_reach_around(table, rng):
    days = pd.date_range("2018", "2023-12-31")
    calendar = holidays.US(years=range(2018, 2024))
    fourth = days.isin(pd.to_datetime(calendar.get_named("Independence Day", lookup="startswith")))
    eve = days.isin(pd.to_datetime(calendar.get_named("Thanksgiving")) - pd.Timedelta(days=1))
    y = 100 - 20 * fourth + 8 * eve
    fit = po.fit(table(days[:-365], y[:-365] + rng.normal(0, 1e-7, len(y) - 365)), "holidays('US', before=1)")
    assert estimates(fit)["holidays(US)[Independence Day]"] == pytest.approx(-20)
    assert estimates(fit)["holidays(US)[Thanksgiving Day]-1"] == pytest.approx(8)
    assert not estimates(fit).index.str.contains("observed").any()
    assert fit.forecast(365).quantile([0.5]).ravel() == pytest.approx(y[-365:])


def test_a_region_has_its_own_holidays(table, rng):
    data = table(pd.date_range("2021", periods=800), rng.normal(size=800))
    assert "holidays(DE-BY)[Epiphany]" in estimates(po.fit(data, "holidays('DE', 'BY')"))
    assert not estimates(po.fit(data, "holidays('DE')")).index.str.contains("Epiphany").any()


def test_a_holiday_that_is_a_months_season_is_left_out(table, rng):
    fit = po.fit(table(months(120), rng.normal(size=120)), "season(12) + holidays('DE')")
    assert not estimates(fit).dropna().index.str.contains("Christmas").any()
    assert "Christmas Day" in " ".join(str(fit).split())


def test_a_holiday_covers_its_local_day(table, rng):
    hours = pd.date_range("2023-12-15", periods=500, freq="h", tz="Australia/Sydney")
    y = 5 - 3.0 * (hours.date == date(2023, 12, 25))
    fit = po.fit(table(hours, y + rng.normal(0, 1e-7, 500)), "holidays('AU')")
    assert estimates(fit)["holidays(AU)[Christmas Day]"] == pytest.approx(-3)


def test_auto_shrinks_idle_holidays_and_keeps_a_real_one(table, rng):
    days = pd.date_range("2020", "2023-12-20")
    y = 100 + rng.normal(size=len(days))

    def effects(y, base):
        return estimates(po.fit(table(days, y), f"{base} + holidays('DE')")).filter(like="holidays")

    assert effects(y, "auto()").abs().sum() < 0.9 * effects(y, "trend(0)").abs().sum()
    closed = y - 30 * ((days.month == 12) & (days.day == 25))
    assert effects(closed, "auto()")["holidays(DE)[Christmas Day]"] == pytest.approx(-30, abs=4)


def test_events_steps_and_knots(table, rng):
    times, t = months(72), np.arange(1, 73)
    sale, later = times.isin(pd.to_datetime(["2016-03", "2018-07", "2020-04"])), times >= "2017-06"
    y = 4 * sale - 6 * later + 0.5 * np.maximum(t - 37, 0)
    model = "trend(1, knots=['2018-01']) + event(['2016-03-20', '2018-07', '2020-04-30']) + step('2017-06')"
    result = forecast(table(times[:60], y[:60] + rng.normal(0, 1e-8, 60)), 12, model)
    assert result["median"].to_numpy() == pytest.approx(y[60:], abs=1e-5)


def test_dated_terms_take_objects(table, rng):
    days, y = pd.date_range("2022", periods=90), rng.normal(size=90)
    model = po.terms.step(date(2022, 2, 1)) + po.terms.event([pd.Timestamp("2022-01-05"), datetime(2022, 3, 3)])
    expected = least_squares(y, days >= "2022-02", days.isin(pd.to_datetime(["2022-01-05", "2022-03-03"])))
    assert estimates(po.fit(table(days, y), model)).to_numpy() == pytest.approx(expected.params)


def test_an_event_at_midnight_in_hourly_data_is_its_day(table, rng):
    hours, y = pd.date_range("2022", periods=200, freq="h"), rng.normal(size=200)
    expected = least_squares(y, hours.day == 3).params
    for when in ("2022-01-03", date(2022, 1, 3), pd.to_datetime(["2022-01-03"])):
        assert estimates(po.fit(table(hours, y), po.terms.event(when))).to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize("freq", ["MS", "ME", "W", "B"])
def test_exclude_takes_both_ends(table, freq, rng):
    times = pd.date_range("2018", "2023", freq=freq)
    y = rng.normal(size=len(times))
    fit = po.fit(table(times, y), "trend(1)", exclude=[("2020-03", "2021-06"), "2022-Q2"])
    y[((times >= "2020-03") & (times < "2021-07")) | (times.to_period("Q") == "2022Q2")] = np.nan
    assert estimates(fit).to_numpy() == pytest.approx(least_squares(y, np.arange(len(y)) + 1).params)


def test_a_range_that_runs_backwards_is_refused(table, rng):
    data = table(months(40), rng.normal(size=40))
    with pytest.raises(po.PosterityError, match="backwards"):
        po.fit(data, "trend(1)", exclude=[("2016-05", "2016-01")])
    assert po.fit(data, "trend(1)", exclude=[("2016", "2016-03")]).posterior.df == 35


def test_an_origin_on_a_weekend_is_followed_by_monday(table, rng):
    data = table(pd.bdate_range("2024", periods=60), rng.normal(size=60))
    assert forecast(data, 1, "trend(1)", origin="2024-02-11").date[0] == pd.Timestamp("2024-02-12")


def test_a_day_of_varying_hours_is_no_period(table, rng):
    hours = pd.date_range("2024", periods=1000, freq="h")
    hours = hours[(hours.hour >= 9) & (hours.hour < np.where(hours.day_of_week < 5, 18, 13))]
    with pytest.raises(po.PosterityError, match=r'season\("week"\)'):
        po.fit(table(hours, rng.normal(size=len(hours))), "season('day')")


@pytest.mark.parametrize(("own", "other"), [("MS", "ME"), ("ME", "MS"), ("QE", "QS")])
def test_the_future_may_label_its_months_by_other_days(table, own, other):
    price = np.arange(24.0) % 5
    history = table(pd.date_range("2019-01-01", "2024-12-31", freq=own)[-24:], 2 * price, price=price)
    future = pd.DataFrame({"date": pd.date_range("2025-01-01", periods=3, freq=other), "price": [7, 8, 9]})
    assert forecast(history, 2, "price", future=future)["median"].tolist() == pytest.approx([14, 16])


def test_years_join_whether_they_come_from_a_file_or_a_table(tmp_path):
    history = pl.DataFrame({"year": range(2015, 2020), "price": [1, 3, 2, 5, 4], "y": [2, 6, 4, 10, 8]})
    future = pl.DataFrame({"year": [2021, 2020], "price": [8, 7]})
    history.write_csv(tmp_path / "history.csv")
    future.write_csv(tmp_path / "future.csv")
    for data, plan in ((history, tmp_path / "future.csv"), (tmp_path / "history.csv", future)):
        assert forecast(data, 2, "price", future=plan)["median"].tolist() == pytest.approx([14, 16])


def test_the_history_settles_the_order_of_day_and_month_for_the_future(tmp_path):
    months = pd.date_range("2019-01-01", periods=20, freq="MS").strftime("%d/%m/%Y")
    rows = pd.DataFrame({"date": months, "price": np.arange(20) % 7, "y": np.arange(20) % 7 * 2})
    rows[:18].to_csv(tmp_path / "history.csv", index=False)
    rows[18:].drop(columns="y").to_csv(tmp_path / "future.csv", index=False)
    for future in (tmp_path / "future.csv", rows[18:]):
        result = forecast(tmp_path / "history.csv", 2, "price", future=future)
        assert result["median"].tolist() == pytest.approx([8, 10])


def test_among_dates_a_small_number_is_a_value_of_t(table):
    t, y = np.arange(1.0, 41), np.random.default_rng(0).normal(size=40)
    data = table(pd.date_range("2019-01-01", periods=40, freq="MS"), y)
    expected = least_squares(y, t, np.maximum(t - 13, 0), t >= 25).params
    for model in ("trend(1, knots=[13]) + step(25)", "trend(1, knots=[2020]) + step(2021)"):
        assert estimates(po.fit(data, model)).tolist() == pytest.approx(expected)


def test_numbers_held_as_categories_get_an_effect_each():
    level = np.arange(12) % 3
    data = pd.DataFrame({"y": np.array([1.0, 7.0, 3.0])[level], "offer": pd.Categorical(level * 5)})
    fit = po.fit(data, "offer")
    assert estimates(fit).to_dict() == pytest.approx({"intercept": 1, "offer[5]": 6, "offer[10]": 2})
    assert fit.forecast(2, future=pd.DataFrame({"offer": [10, 5]})).table()["median"].tolist() == pytest.approx([3, 7])


def test_decimal_years_may_be_both_the_time_and_a_covariate(tmp_path):
    years = 2000 + np.arange(12) / 4
    pl.DataFrame({"time": years, "y": 3 * years}).write_csv(tmp_path / "data.csv")
    assert estimates(po.fit(tmp_path / "data.csv", "time", time="time"))["time"] == pytest.approx(3)


def test_a_second_date_is_not_taken_for_an_events_name():
    with pytest.raises(po.PosterityError, match="too many"):
        po.fit([1.0, 2.0, 4.0], "event(1, 2)")


def test_reading_does_not_mix_series(table):
    data = table(pd.date_range("2019-01-01", periods=3).repeat(2), np.arange(6.0), shop=["a", "b"] * 3)
    with pytest.raises(po.PosterityError, match=r"same time, 2019-01-01.*by='shop'"):
        po.read(data)
    assert frame(po.read(data, by="shop"))["y"].tolist() == [0, 2, 4, 1, 3, 5]


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"origin": "2010-06"}, "origin 2010-06 is before the first row"), ({"freq": "quarterly"}, "fall in one step")],
)
def test_options_that_do_not_suit_the_times(table, options, cause):
    with pytest.raises(po.PosterityError, match=cause):
        po.fit(table(pd.date_range("2019-01-01", periods=9, freq="MS"), np.arange(9.0)), "trend(1)", **options)

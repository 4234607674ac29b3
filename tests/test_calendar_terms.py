"""Holidays, working days, short seasons, horizons as text, and blanks, each against a count made by hand."""

import datetime as dt
import warnings
from datetime import date, datetime

import holidays
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import posterity as po
from posterity.execution import pieces
from posterity.terms import as_model


def days(first, last, step="1d"):
    return pl.date_range(date.fromisoformat(first), date.fromisoformat(last), step, eager=True).alias("date")


def with_dips(times, place, rng, depth=30):
    off = holidays.country_holidays(*place.split("-"), years=range(times[0].year, times[-1].year + 1))
    return pl.DataFrame(
        {"date": times, "y": 100 - depth * times.is_in(list(off)).to_numpy() + rng.normal(0, 0.01, len(times))}
    )


def effects(fit):
    return dict(fit.coefficients()["term", "estimate"].rows())


@pytest.mark.parametrize(("place", "end"), [("NZ", "2022-12-31"), ("NL", "2013-12-31"), ("JP", "2019-12-31")])
def test_a_renamed_holiday_is_one(place, end, rng):
    last = date.fromisoformat(end)
    data = with_dips(days(f"{last.year - 6}-01-01", f"{last.year + 3}-12-31"), place, rng)
    result = po.forecast(data.filter(pl.col("date") <= last), "3 years", f"holidays({place})").join(data, on="date")
    names = holidays.country_holidays(place, language="en_US", years=range(last.year + 1, last.year + 4))
    renamed = result.filter(pl.col("date").is_in(names.get_named("King's") + names.get_named("Sports Day")))
    assert renamed["median"].to_list() == pytest.approx([70] * 3, abs=1)


def test_years_that_the_package_lacks(rng, caplog):
    times = days("2002-01-01", "2010-12-31")
    easters = holidays.DE(years=range(2002, 2011), language="en_US").get_named("Good Friday")
    closed = times.is_in(easters) | ((times.dt.month() == 12) & (times.dt.day() == 25))
    found = effects(
        po.fit(
            pl.DataFrame({"date": times, "y": 100 - 30 * closed.to_numpy() + rng.normal(0, 0.01, len(times))}),
            "holidays(ES)",
        )
    )
    assert found["intercept"] == pytest.approx(100, abs=0.005)
    assert [found[f"holidays(ES)[{name}]"] for name in ("Good Friday", "Christmas Day")] == pytest.approx(
        [-30] * 2, abs=0.1
    )
    assert "ES are not known for 2002 to 2007" in caplog.text

    end = holidays.LK.end_year
    fit = po.fit(with_dips(days(f"{end - 3}-01-01", f"{end}-11-30"), "LK", rng), "holidays(LK)")
    fit.forecast(10)
    assert "LK" not in caplog.text
    assert fit.forecast("13 months").table().filter(date=date(end + 1, 12, 25))["median"][0] < 80
    assert f"LK are not known for {end + 1}" in caplog.text


def test_a_country_whose_holidays_are_regional_names_its_regions(rng, caplog):
    data = with_dips(days("2022-01-01", "2023-12-31"), "GB", rng)
    with warnings.catch_warnings(action="error"):
        for place in ("IN", "US", "DE", "GB-ENG"):
            po.forecast(data, 3, f"holidays('{place}')")
    assert not caplog.text
    po.fit(data, "holidays(GB)")
    assert all(word in caplog.text for word in ("Easter Monday", "GB-ENG", "SCT"))


@pytest.mark.parametrize("term", ["holidays(land, after=1)", "holidays('land', after=1)"])
def test_each_series_has_the_holidays_of_its_place(term, rng):
    parts = {place: with_dips(days("2021-01-01", "2023-06-30"), place, rng) for place in ("DE-BY", "US")}
    data = pl.concat(part.with_columns(shop=pl.lit(place.lower()), land=pl.lit(place)) for place, part in parts.items())
    assert as_model(str(as_model(term))) == as_model(term)
    for by in ("shop", "land"):
        result = po.forecast(data, 200, term, by=by)
        for at, (place, part) in enumerate(parts.items()):
            alone = po.forecast(part, 200, f"holidays('{place}', after=1)")
            assert_frame_equal(result[200 * at : 200 * at + 200].select(alone.columns), alone)


def working(times, place, unit):
    closed = list(holidays.country_holidays(place, years=range(2010, 2030)))
    return np.busday_count(times.to_numpy(), times.dt.offset_by(unit).to_numpy(), holidays=closed)


@pytest.mark.parametrize(("first", "unit"), [("2015-01-05", "1w"), ("2015-01-01", "1mo"), ("2015-01-01", "3mo")])
def test_working_days_are_counted(first, unit, rng):
    times = days(first, "2023-12-31", unit)
    data = pl.DataFrame({"date": times, "y": rng.normal(size=len(times))})
    assert po.fit(data, "working_days(US)").design()["working_days(US)"].to_list() == [*working(times, "US", unit)]


def test_auto_takes_the_working_days_from_the_holidays(rng):
    times = days("2015-01-01", "2023-12-31", "1mo")
    y = 50 * working(times, "DE", "1mo") + rng.normal(0, 5, len(times))
    result = po.forecast(pl.DataFrame({"date": times, "y": y})[:-12], 12, "auto() + holidays(DE)")
    assert np.abs(result["median"] - y[-12:]).mean() < 15


def test_an_event_reaches_to_the_days_around_it(rng):
    times, sales = days("2023-01-01", "2023-12-31"), [date(2023, 3, 3), date(2023, 7, 7), date(2023, 12, 30)]
    y = sum(
        size * times.is_in([day + dt.timedelta(at) for day in sales]).to_numpy()
        for at, size in ((-1, 2), (0, 9), (2, -4))
    )
    model = po.terms.event(sales, name="sale", before=1, after=2)
    fit = po.fit(pl.DataFrame({"date": times, "y": y + rng.normal(0, 1e-6, 365)}), str(model))
    assert effects(fit) == pytest.approx({"intercept": 0, "sale-1": 2, "sale": 9, "sale+1": 0, "sale+2": -4}, abs=1e-4)
    assert fit.forecast(2).table()["median"].to_list() == pytest.approx([-4, 0], abs=1e-4)
    design = po.fit(rng.normal(size=20), "event(5, before=1)").design()
    assert design["event(5)-1"].arg_max() + 1 == design["event(5)"].arg_max()


def test_seasons_of_an_hour_and_of_a_month(rng):
    minutes = pl.datetime_range(datetime(2024, 1, 1), datetime(2024, 1, 2), "5m", eager=True)
    dates = days("2021-01-01", "2023-12-31")
    waves = {
        "hour": (minutes, 40.0 * (minutes.dt.minute() == 10)),
        "month": (dates, np.cos(2 * np.pi * (dates.dt.day() - 1) / dates.dt.month_end().dt.day())),
    }
    for unit, (times, y) in waves.items():
        data = pl.DataFrame({"date": times, "y": y + rng.normal(0, 1e-6, len(y))})
        assert po.forecast(data[:-70], 70, f"season({unit})")["median"].to_list() == pytest.approx([*y[-70:]], abs=1e-4)


@pytest.mark.parametrize(
    ("times", "horizon", "last"),
    [
        (days("2023-01-01", "2023-12-31"), "2 months", date(2024, 2, 29)),
        (days("2023-01-01", "2023-03-31"), "1 quarter", date(2023, 6, 30)),
        (days("2023-01-01", "2023-12-31"), "2 weeks", date(2024, 1, 14)),
        ((every := days("2023-01-02", "2023-12-29")).filter(every.dt.weekday() < 6), "1 month", date(2024, 1, 31)),
        (every.filter((every.dt.weekday() < 6) & (every.dt.month() < 7)), "1 month", date(2023, 7, 31)),
        (every.filter(every.dt.weekday() < 6), "2 weeks", date(2024, 1, 12)),
        (days("2023-01-02", "2023-12-25", "1w"), "1 year", date(2024, 12, 23)),
        (days("2020-01-01", "2023-12-01", "1mo"), "2 years", date(2025, 12, 1)),
        (days("2020-01-01", "2023-12-01", "1mo"), "3", date(2024, 3, 1)),
        (pl.datetime_range(date(2024, 1, 1), date(2024, 1, 3), "15m", eager=True), "3h", datetime(2024, 1, 3, 3)),
    ],
)
def test_a_horizon_may_be_a_length_of_time(times, horizon, last, rng, tmp_path):
    data = pl.DataFrame({"date": times, "y": rng.normal(size=len(times))})
    po.forecast(data, horizon, "trend(1)", output=tmp_path / "out.parquet")
    fit = po.fit(data, "trend(1)")
    for table in (
        po.forecast(data, horizon, "trend(1)"),
        pl.read_parquet(tmp_path / "out.parquet"),
        fit.fitted(horizon),
    ):
        assert table["date"][-1] == last


def test_a_backtest_takes_lengths_of_time(rng, caplog):
    data = pl.DataFrame({"date": days("2023-01-01", "2023-12-31"), "y": rng.normal(size=365)})
    data = data.with_columns(plan=pl.when(pl.int_range(365) > 200).then(0.5))
    tests = (
        po.backtest(data, horizon, "trend(1)", step=step, against="plan")
        for horizon, step in (("2 weeks", "1w"), (14, 7))
    )
    assert_frame_equal(*(test.scores() for test in tests))
    assert "leaves out" not in caplog.text


@pytest.mark.parametrize(("horizon", "cause"), [("soon", "3 months"), ("3m", "3 months"), ("2 days", "less than one")])
def test_other_horizons_are_refused(horizon, cause):
    with pytest.raises(po.PosterityError, match=cause):
        po.forecast(
            pl.DataFrame({"date": days("2020-01-01", "2021-12-01", "1mo"), "y": range(24)}), horizon, "trend(1)"
        )


@pytest.mark.parametrize("blank", [None, np.nan])
def test_empty_weekends_are_no_steps(blank, rng):
    times = days("2024-01-01", "2024-03-24")
    data = pl.DataFrame({"date": times, "y": rng.normal(size=len(times))})
    blanked = data.with_columns(y=pl.when(times.dt.weekday() < 6).then("y").otherwise(blank))
    assert_frame_equal(po.forecast(blanked, 7, "ar(1)"), po.forecast(data.filter(times.dt.weekday() < 6), 7, "ar(1)"))


@pytest.mark.parametrize("mark", [1, True, "x"])
def test_a_flag_that_is_blank_is_zero(mark, rng, caplog, tmp_path, monkeypatch):
    times = days("2024-01-01", "2024-04-09")
    on = np.arange(200) % 9 == 4
    full = pl.DataFrame({"shop": np.repeat([1, 2], 100), "date": pl.concat([times] * 2), "promo": on * 1.0})
    full = full.with_columns(y=100 + 185 * on + rng.normal(size=200))
    kept = full.with_columns(promo=pl.when(pl.col("promo") == 1).then(pl.lit(mark)))
    future = pl.DataFrame({"date": days("2024-04-10", "2024-04-11"), "promo": [None, mark]})
    right = po.forecast(full, 2, "promo", by="shop", future=future.with_columns(promo=pl.Series([0, 1])))
    assert_frame_equal(po.forecast(kept, 2, "promo", by="shop", future=future), right)
    assert "blank" in caplog.text
    po.fit(kept[:150], "promo", by="shop").update(kept[150:]).save(tmp_path / "fit")
    assert_frame_equal(po.load(tmp_path / "fit").forecast(2, future).table(), right.drop("problem"))
    monkeypatch.setattr(pieces, "PIECE_ROWS", 60)
    kept.write_parquet(tmp_path / "in.parquet")
    po.forecast(tmp_path / "in.parquet", 2, "promo", by="shop", future=future, output=tmp_path / "out.parquet")
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), right)


def test_rows_left_out_for_a_covariate_are_counted(rng, caplog):
    po.fit({"y": rng.normal(size=20), "price": [None] * 3 + [*rng.normal(size=17)]}, "price")
    assert "leaves out 3 rows with a value but no 'price'" in caplog.text


def test_percentages_stay_under_a_hundred(tmp_path):
    rows = [f"{month},{min(60 + n, 98.5)}%" for n, month in enumerate(days("2020-01-01", "2023-03-01", "1mo"))]
    (path := tmp_path / "share.csv").write_text("\n".join(["month,share", *rows]) + "\n")
    po.fit(path).save(tmp_path / "fit")
    assert po.load(tmp_path / "fit").forecast(24).table()["upper_95"].max() == 100

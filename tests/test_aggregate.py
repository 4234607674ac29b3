"""aggregate=, against pandas' resampling, and the same through every engine."""

import shlex
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import payments
from polars.testing import assert_frame_equal

import posterity as po
from posterity.cli import main
from posterity.panel.aggregation import batches

LOG = payments()
DAILY = {"freq": "daily", "aggregate": "sum", "by": "shop", "value": "amount"}
FUTURE = pl.DataFrame({"at": [date(2024, 4, 1) + timedelta(n) for n in range(7)], "price": 2.0})


def readings(first, last, step, zone=None):
    times = pl.datetime_range(first, last, step, time_zone=zone, eager=True).alias("at")
    return times.to_frame().with_columns(n=pl.int_range(pl.len()) % 11 + 1)


@pytest.mark.parametrize("how", ["sum", "count", "mean", "min", "max", "last"])
@pytest.mark.parametrize(
    ("freq", "rule"),
    [("hourly", "h"), ("daily", "D"), ("weekdays", "B"), ("W-SUN", "W-SUN"), ("SM", "SMS-16"), ("monthly", "MS")],
)
def test_periods_are_those_of_pandas(how, freq, rule):
    rows = readings(datetime(2024, 1, 1), datetime(2024, 3, 31, 23, 40), "20m", "Europe/Berlin")
    found = po.read(rows.sample(fraction=1, shuffle=True, seed=0), freq=freq, aggregate=how)
    series = rows.to_pandas().set_index("at")["n"]
    right = (series if freq == "hourly" else series.tz_localize(None)).resample(rule).agg(how)
    assert found[:, 1].to_list() == pytest.approx(right.to_list())
    assert found["at"].to_list() == list(right.index if freq == "hourly" else right.index.date)


def test_a_period_with_no_rows():
    rows = pl.DataFrame({"day": [date(2024, 1, 9), date(2024, 1, 20), date(2024, 3, 30)], "rate": [1.0, 2.0, 4.0]})
    found = {
        how: po.read(rows, freq="monthly", aggregate=how)[:, 1].to_list() for how in ("sum", "count", "last", "mean")
    }
    assert found == {"sum": [3, 0, 4], "count": [2, 0, 1], "last": [2, 2, 4], "mean": [1.5, 4]}
    assert len(po.fit(LOG, "1", missing="gap", **DAILY).residuals().drop_nulls()) == LOG.n_unique(
        ["shop", pl.col("at").dt.date()]
    )


def test_a_quiet_series_runs_to_the_end_of_the_rest():
    table = po.read(LOG.filter((pl.col("shop") != "a") | (pl.col("at") < date(2024, 2, 1))), **DAILY)
    assert table.filter(shop="a")[-3:].rows() == [("a", date(2024, 3, day), 0) for day in (29, 30, 31)]


@pytest.mark.parametrize(
    ("first", "last", "step", "freq", "ends"),
    [
        (datetime(2024, 1, 10), datetime(2024, 6, 3), "1d", "monthly", (date(2024, 2, 1), date(2024, 5, 1))),
        (datetime(2024, 1, 1), datetime(2024, 6, 29), "1d", "monthly", (date(2024, 1, 1), date(2024, 5, 1))),
        (datetime(2022, 1, 1), datetime(2024, 5, 1), "1mo", "quarterly", (date(2022, 1, 1), date(2024, 1, 1))),
        (datetime(2022, 1, 1), datetime(2024, 12, 1), "1mo", "yearly", (date(2022, 1, 1), date(2024, 1, 1))),
        (datetime(2024, 1, 3), datetime(2024, 2, 4, 9), "1h", "weekly", (date(2024, 1, 8), date(2024, 1, 22))),
        (datetime(2024, 1, 1, 15), datetime(2024, 1, 9), "15m", "daily", (date(2024, 1, 2), date(2024, 1, 8))),
        (
            datetime(2024, 1, 1, 0, 0, 5),
            datetime(2024, 1, 1, 5, 20),
            "1s",
            "1h",
            tuple(datetime(2024, 1, 1, h) for h in (0, 4)),
        ),
    ],
)
def test_periods_that_are_cut_short_are_left_out(first, last, step, freq, ends, caplog):
    times = po.read(readings(first, last, step), freq=freq, aggregate="sum")["at"]
    assert (times[0], times[-1]) == ends
    assert ("left out the last period" in caplog.text) == (freq != "yearly")


def test_closed_days_and_hours_cut_nothing_short():
    rows = readings(datetime(2024, 1, 1), datetime(2024, 3, 31), "10m")
    hour, weekday = rows["at"].dt.hour(), rows["at"].dt.weekday()
    rows = rows.filter((hour >= 9) & (((weekday < 6) & (hour < 18)) | ((weekday == 6) & (hour < 13))))
    for freq in ("daily", "weekly", "monthly"):
        assert po.read(rows, freq=freq, aggregate="sum")["n"].sum() == rows["n"].sum()
    noon = rows.filter(pl.col("at") < datetime(2024, 3, 28, 13))
    assert po.read(noon, freq="daily", aggregate="sum")["at"][-1] == date(2024, 3, 27)


def test_whole_days_of_random_events_are_seldom_left_out(rng):
    def is_whole(rate, days):
        seconds = pl.Series(np.sort(rng.uniform(0, days * 86_400, rate * days)) * 1e6).cast(pl.Int64)
        return (
            po.read(seconds.cast(pl.Datetime).to_frame("at"), freq="D", aggregate="count")["count"].sum() == rate * days
        )

    assert sum(is_whole(rate, days) for rate in (2, 10, 100) for days in (4, 30, 90) for _ in range(10)) >= 87


def test_a_series_that_begins_within_a_period_begins_with_the_next():
    days = readings(datetime(2024, 1, 1), datetime(2024, 6, 30), "1d")
    rows = pl.concat([days.with_columns(shop=pl.lit("old")), days[50:].with_columns(shop=pl.lit("new"))])
    firsts = po.read(rows, by="shop", freq="monthly", aggregate="sum").group_by("shop").agg(pl.min("at"))
    assert dict(firsts.rows()) == {"old": date(2024, 1, 1), "new": date(2024, 3, 1)}


def test_covariates_are_averaged_in_the_past_and_the_future(rng):
    rows = readings(datetime(2024, 1, 1), datetime(2024, 2, 2, 23), "1h").with_columns(heat=rng.normal(size=792))
    rows = rows.with_columns(promo=pl.when(pl.int_range(792) % 50 < 9).then(1))
    rows = rows.with_columns(n=(1 + 2 * pl.col("heat") + 3 * pl.col("promo").fill_null(0) + rng.normal(0, 1e-8, 792)))
    options = {"model": "heat + promo", "freq": "daily", "aggregate": "sum"}
    right = [rows["n"][-48:-24].sum(), rows["n"][-24:].sum()]
    blanked = rows.with_columns(n=pl.when(pl.int_range(792) < 744).then("n"))
    for result in (
        po.forecast(rows[:-48], 2, future=rows[-48:].drop("n"), **options),
        po.forecast(blanked, 2, **options),
    ):
        assert result["median"].to_list() == pytest.approx(right)


@pytest.mark.parametrize("how", ["sum", "count", "last"])
@pytest.mark.parametrize("form", ["parquet", "text times", "csv", "pandas", "lazy"])
def test_every_source_gives_the_same(form, how, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "HEAD_ROWS", 100)
    monkeypatch.setattr(batches, "BATCH_ROWS", 700)
    options = DAILY | {"aggregate": how} | ({"value": None} if how == "count" else {})
    data = {"pandas": LOG.to_pandas(), "lazy": LOG.lazy()}.get(form, tmp_path / "log")
    if form in ("parquet", "text times", "csv"):
        rows = LOG.with_columns(pl.col("at").cast(pl.String)) if form == "text times" else LOG
        (rows.write_csv if form == "csv" else rows.write_parquet)(data)
    po.forecast(data, "1 week", "trend(1) + price", future=FUTURE, output=tmp_path / "out.parquet", **options)
    right = po.forecast(LOG, 7, "trend(1) + price", future=FUTURE, **options)
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), right)


@settings(max_examples=8)
@given(st.integers(900, len(LOG) - 1), st.sampled_from(["sum", "count", "mean", "last"]))
def test_an_update_completes_the_period_that_had_begun(tmp_path_factory, cut, how):
    options = DAILY | {"freq": "weekly", "aggregate": how} | ({"value": None} if how == "count" else {})
    po.fit(LOG[:cut], "trend(1)", **options).save(path := tmp_path_factory.getbasetemp() / "weeks.posterity")
    assert_frame_equal(
        po.load(path).update(LOG[cut:]).forecast(2).table(), po.fit(LOG, "trend(1)", **options).forecast(2).table()
    )


def test_one_series_of_a_fit_saves_as_it_was(tmp_path):
    fit = po.fit(LOG.to_pandas(), "trend(1)", **DAILY)["c"]
    fit.save(tmp_path / "fit")
    pd.testing.assert_frame_equal(po.load(tmp_path / "fit").forecast(2).table(), fit.forecast(2).table())


@pytest.mark.parametrize("stamp", ["%F %T", "%F"])
def test_a_log_is_refused_with_advice_that_runs(stamp, tmp_path, capsys):
    LOG.filter(shop="a").select(pl.col("at").dt.strftime(stamp), "amount").write_csv(path := tmp_path / "log.csv")
    command = ["forecast", str(path), "--model", "trend(1)", "--total", "--horizon", "30 days"]
    assert main(command) == 2
    advice = capsys.readouterr().err.partition('aggregate="sum" (')[2].partition(")")[0]
    assert main([*command, *shlex.split(advice)]) == 0


def test_growing_amounts_are_not_totalled_over_made_up_steps():
    rows = LOG.filter(shop="c").select("at", amount=pl.int_range(pl.len()) + pl.col("price"))
    with pytest.raises(po.PosterityError, match="aggregate="):
        po.fit(rows, "trend(1)").forecast(5).total()
    assert len(po.fit(rows, "trend(1)", freq="irregular").forecast(5).total().table()) == 1


def test_advice_on_keys_runs_whatever_their_names(tmp_path, capsys):
    for name in ("Product group", "it's $x", "a, b", "-x"):
        po.read(LOG, **DAILY).rename({"shop": name}).write_csv(path := tmp_path / "in.csv")
        assert main(["read", str(path)]) == 2
        advice = capsys.readouterr().err.partition("(--by")[2].partition("). ")[0]
        assert main(["read", str(path), *shlex.split(f"--by{advice}")]) == 0


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (LOG, {"freq": None}, "needs the period"),
        (LOG, {"aggregate": "total"}, "one of sum"),
        (LOG, {"freq": "irregular"}, "cannot combine"),
        (LOG, {"freq": "1us"}, "which is the limit"),
        (LOG[:300], {"freq": "yearly"}, "no whole period"),
        (LOG.with_columns(pl.col("at").dt.date()), {"freq": "hourly"}, "times of day"),
        (LOG.with_columns(pl.col("at").dt.epoch()), {"time": "at"}, "unix"),
        (LOG.with_columns(pl.col("at").shift()), {}, "no 'at' in 1 row"),
        (pl.concat([LOG, LOG[:1].with_columns(pl.col("at").dt.offset_by("180y"))]), {}, "2204-01-01 is far"),
    ],
)
def test_refusals_name_the_cause(rows, options, cause):
    with pytest.raises(po.PosterityError, match=cause):
        po.read(rows, **DAILY | options)


def test_a_shutdown_does_not_excuse_a_month_that_has_only_begun():
    days = readings(datetime(2023, 7, 1), datetime(2023, 10, 11), "1d")
    days = days.filter(~pl.col("at").is_between(datetime(2023, 8, 1), datetime(2023, 8, 21)))
    assert po.read(days, freq="monthly", aggregate="count")["count"].to_list() == [31, 10, 30]


def test_a_postdated_row_is_refused_and_a_reopening_is_not():
    hours = readings(datetime(2024, 1, 1), datetime(2024, 3, 31, 23), "1h")
    reopened = readings(datetime(2024, 6, 1), datetime(2024, 6, 1, 23), "1h")
    with pytest.raises(po.PosterityError, match="2024-06-01 is far from all the others"):
        po.read(pl.concat([hours, reopened[:1]]), freq="daily", aggregate="count")
    assert po.read(pl.concat([hours, reopened]), freq="daily", aggregate="count").row(-1) == (date(2024, 6, 1), 24)


def test_blanks_in_a_sum_are_said(caplog):
    days = readings(datetime(2024, 1, 1), datetime(2024, 3, 31), "1d").with_columns(pl.col("n").replace(3, None))
    po.read(days, freq="monthly", aggregate="sum")
    assert "blank values add nothing to the sums of 3 periods" in caplog.text


def test_an_overlapping_export_is_not_counted_twice():
    fit = po.fit(LOG[: len(LOG) // 2], "trend(1)", **DAILY)
    with pytest.raises(po.PosterityError, match="already has these rows"):
        fit.update(LOG[len(LOG) // 4 :])


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Europe/London"])
def test_an_update_from_text_follows_the_clock_into_summer(tmp_path, zone):
    hours = readings(datetime(2024, 3, 1), datetime(2024, 4, 20, 23), "1h", zone)
    for name, rows in (("winter", hours[:500]), ("summer", hours[500:]), ("all", hours)):
        rows.write_csv(tmp_path / name, datetime_format="%Y-%m-%dT%H:%M:%S%:z")
    winter, whole = (po.fit(tmp_path / name, "trend(1)", freq="daily", aggregate="sum") for name in ("winter", "all"))
    assert_frame_equal(winter.update(tmp_path / "summer").forecast(2).table(), whole.forecast(2).table())

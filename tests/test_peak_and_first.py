"""Peaks and first passings, against closed forms and simulated futures."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.signal import lfilter
from scipy.stats import norm

import posterity as po
from posterity.cli import main


def long(values):
    return pl.DataFrame({"id": np.repeat(np.arange(len(values)), values.shape[1]), "y": values.ravel()})


@pytest.fixture
def disk(rng):
    days = pd.date_range("2024-01-01", periods=60)
    return pd.DataFrame({"day": days, "used": 20 + np.arange(60) + rng.normal(0, 0.01, 60)})


def test_independent_noise_has_the_closed_forms(rng):
    y = rng.normal(size=5000)
    forecast, q = po.fit((y - y.mean()) / y.std(), "trend(0)").forecast(20), np.array([0.1, 0.5, 0.9])
    np.testing.assert_allclose(forecast.peak().quantile(q), norm.ppf(q ** (1 / 20)), atol=0.04)
    first = forecast.first(above=norm.ppf(0.9)).row(0, named=True)
    assert first["probability"] == pytest.approx(1 - 0.9**20, abs=0.015)
    assert first["probability"] == pytest.approx(forecast.peak().probability(above=norm.ppf(0.9)))
    start = forecast.table()[0, 0]
    assert (first["lower"], first["median"], first["upper"]) == (start, start + 6, None)  # the geometric's quantiles


@pytest.mark.parametrize("model", ["trend(0) + ar(1)", "trend(0) + noise()"])
def test_they_hold_the_simulated_future(rng, model):
    values = 100 + lfilter([1], [1, -0.6], rng.normal(size=(300, 174)))
    past, future = values[:, :150], values[:, 150:]
    forecast = po.fit(long(past), model, by="id").forecast(24)
    lower, upper = forecast.peak().interval(0.8).T
    assert ((lower <= future.max(axis=1)) & (future.max(axis=1) <= upper)).mean() == pytest.approx(0.8, abs=0.08)
    limits = rng.uniform(101, 102, len(past))
    first, passed = forecast.first(above=limits, level=0.8), future > limits[:, None]
    when = np.where(passed.any(axis=1), forecast.table()[0, 1] + passed.argmax(axis=1), np.inf)
    lower, upper = (first[name].cast(float).fill_null(np.inf).to_numpy() for name in ("lower", "upper"))
    assert ((lower <= when) & (when <= upper)).mean() == pytest.approx(0.87, abs=0.07)  # null bounds hold more
    assert first["probability"].mean() == pytest.approx(passed.any(axis=1).mean(), abs=0.06)


def test_they_hold_the_future_of_a_random_walk_under_auto(rng):
    values = 100 + rng.normal(size=(300, 174)).cumsum(axis=1)
    forecast, peaks = po.fit(long(values[:, :150]), by="id").forecast(24), values[:, 150:].max(axis=1)
    lower, upper = forecast.peak().interval(0.8).T
    assert ((lower <= peaks) & (peaks <= upper)).mean() == pytest.approx(0.8, abs=0.1)
    limits = values[:, 149] + 4
    assert forecast.first(above=limits)["probability"].mean() == pytest.approx((peaks > limits).mean(), abs=0.1)


def test_the_disk_fills_on_the_day_that_the_line_says(disk):
    forecast = po.fit(disk, "trend(1)").forecast(30)
    day = pd.Timestamp("2024-01-01") + pd.Timedelta(days=71)
    assert forecast.first(above=90.5).iloc[0].tolist() == [1, day, day, day]
    never = forecast.first(below=10)
    assert never.probability[0] == 0
    assert never[["median", "lower", "upper"]].isna().all(axis=None)


def test_a_period_that_has_begun_counts_what_is_known_of_it(disk):
    disk.loc[[52, 54], "used"] = 500, np.nan
    peaks = po.fit(disk[:56], "trend(1)", exclude=["2024-02-22"]).forecast(40).peak("month")
    table = peaks.table()
    assert table.day.tolist() == [pd.Timestamp("2024-02-01"), pd.Timestamp("2024-03-01")]
    np.testing.assert_allclose(table["median"], [500, 110], atol=0.05)
    assert not len(peaks.problems)


@pytest.mark.filterwarnings("ignore::posterity.PosterityWarning")
def test_a_series_that_failed_has_nulls(rng):
    values = rng.normal(size=(3, 20))
    values[1, 1:] = np.nan
    forecast = po.fit(long(values).to_pandas(), "trend(1)", by="id").forecast(4)
    assert forecast.first(above=1.5).probability.isna().tolist() == [False, True, False]
    assert np.isnan(forecast.peak().mean()).tolist() == [False, True, False]


@pytest.mark.parametrize("limit", [{}, {"above": 1, "below": 2}, {"above": np.nan}, {"above": [1, 2]}, {"below": "a"}])
def test_a_bad_limit_is_refused(disk, limit):
    with pytest.raises(po.PosterityError, match=r"above|below"):
        po.fit(disk, "trend(1)").forecast(3).first(**limit)


@pytest.mark.parametrize(
    ("flags", "said"),
    [("--first --above 90.5", "The median time is 2024-03-12"), ("--peak week", "forecast of the peak of used")],
)
def test_the_command_and_its_report(disk, tmp_path, flags, said):
    disk.to_csv(path := tmp_path / "disk.csv", index=False)
    files = ["--report", str(tmp_path / "disk.html"), "--output", str(tmp_path / "out.csv")]
    assert main(["forecast", str(path), "--model", "trend(1)", "--horizon", "30", *flags.split(), *files]) == 0
    assert said in (tmp_path / "disk.html").read_text()
    assert len(pd.read_csv(tmp_path / "out.csv")) == (1 if "first" in flags else 4)


def test_many_paths_take_little_room_beside_themselves(disk):
    forecast = po.fit(disk, "trend(1)", transform="log").forecast(12)
    forecast.paths(1)
    tracemalloc.start()
    paths = forecast.paths(1_000_000, seed=0)
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert most < 2 * paths.nbytes
    assert len(np.unique(paths[:, 0])) == len(paths)

"""Is it rising? Coverage by simulation (benchmarks/slope_coverage.py has more), and what the answer looks like."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from dense_mixture import autoregression

import posterity as po
from posterity.cli import main

COUNT = 100


def panel(values):
    series, t = np.indices(values.shape)
    return pl.DataFrame({"series": series.ravel(), "time": t.ravel(), "y": values.ravel()})


def monthly(y, **columns):
    months = (np.datetime64("2000-01") + np.arange(len(y))).astype("datetime64[D]")
    return pl.DataFrame({"date": months, "y": y, **columns})


def seasonal(rows, seed=0):
    """It rises by 1.2 a year."""
    return 0.1 * np.arange(rows) + 8 * np.sin(np.arange(rows) * np.pi / 6) + 0.3 * autoregression(seed, rows, 0.3)


@pytest.mark.parametrize(("phi", "white", "least"), [(0.8, 0, 0.92), (1, 0, 0.87), (1, 5, 0.78)])
def test_the_interval_holds_zero_without_a_trend(phi, white, least):
    values = autoregression(1, (COUNT, 120), phi) + white * autoregression(2, (COUNT, 120), 0)
    assert (po.slope(panel(values), by="series").interval().prod(axis=1) < 0).mean() >= least


def test_independent_noise_costs_little_width():
    table = panel(autoregression(3, (COUNT, 120), 0))
    plain = po.fit(table, "trend(1)", by="series").coefficients().filter(term="t")
    assert 1 < np.diff(po.slope(table, by="series").interval()).mean() / (plain["upper"] - plain["lower"]).mean() < 1.35


def test_it_is_per_year_and_allows_for_the_season():
    result = po.slope(monthly(seasonal(42)))
    estimate, lower, upper, positive = result.table().row(0)
    assert result.table().columns == ["estimate", "lower", "upper", "p_positive"]
    assert 0.6 < lower < 1.2 < upper < 1.8
    np.testing.assert_allclose(result.quantile([0.5, 0.025, 0.975]), [estimate, lower, upper])
    assert result.probability(above=0) == positive
    assert result.probability(above=lower, below=upper) == pytest.approx(0.95, abs=1e-5)
    assert repr(result).startswith("It is rising: from 2000-01-01 to 2003-06-01")
    assert "a yearly season" in repr(result)
    line = result.line()
    assert line["estimate"][12] - line["estimate"][0] == pytest.approx(estimate)
    assert line["estimate"].mean() == pytest.approx(line["actual"].mean())


def test_without_dates_it_is_per_step():
    result = po.slope(-0.5 * np.arange(50) + autoregression(4, 50, 0))
    assert result.quantile(0.5) == pytest.approx(-0.5, abs=0.05)
    assert repr(result).startswith("It is falling")


@pytest.mark.parametrize("regular", [True, False])
def test_start_and_end_equal_cutting_the_table(regular):
    time = np.arange(100) if regular else np.random.default_rng(5).uniform(0.2, 2, 100).cumsum()
    table = pl.DataFrame({"time": time, "y": autoregression(5, 100, 0.5)})
    inside, cut = po.slope(table, start=20, end=70), po.slope(table.filter(pl.col("time").is_between(20, 70)))
    np.testing.assert_allclose(inside.probability(above=0), cut.probability(above=0), rtol=1e-6)
    np.testing.assert_allclose(inside.line()["time", "estimate"].to_numpy(), cut.line()["time", "estimate"].to_numpy())


def test_a_control_takes_its_share_of_the_trend():
    x = autoregression(6, 90, 1.0) + np.arange(90) / 3
    table = monthly(2 * x + autoregression(7, 90, 0), x=x)
    assert po.slope(table, value="y").interval()[0] > 3
    assert po.slope(table, controls=["x"]).interval().prod() < 0


def test_under_a_log_it_is_a_rate_of_growth():
    result = po.slope(monthly(np.exp(seasonal(60) / 24)), transform="log")
    assert result.quantile(0.5) == pytest.approx(0.05, abs=0.003)
    assert "% in y" in repr(result)


def test_each_series_has_the_seasons_that_it_can_support():
    summers = monthly(seasonal(120)).filter(pl.col("date").dt.month().is_between(5, 9))
    tables = [monthly(seasonal(60)), monthly(seasonal(14)), monthly(seasonal(4)), summers]
    together = pl.concat([table.with_columns(key=key) for key, table in enumerate(tables)]).to_pandas()
    with pytest.warns(po.PosterityWarning, match="needs 6 values"):
        result = po.slope(together, by="key")
    assert isinstance(result.table(), pd.DataFrame)
    assert result.problems["key"].tolist() == [2]
    assert np.isnan(result.interval()[2]).all()
    assert result.quantile(0.5)[3] == pytest.approx(1.2, abs=0.1)
    for key in (0, 1):
        np.testing.assert_allclose(result.interval()[key], po.slope(tables[key]).interval(), rtol=1e-12)
    assert "too little data to allow for a yearly season" in " ".join(repr(po.slope(tables[1])).split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"start": "2030"}, "has 0 from 2030. It runs from 2000-01-01 to 2003-12-01: start by 2003-07-01"),
        ({"start": "1980"}, "Give 2000-01-01 or later"),
        ({"end": "2000-03"}, "end from 2000-06-01 on"),
        ({"start": "2002", "end": "2001"}, "swap them"),
        ({"level": 95}, "fraction"),
        ({"controls": ["price"]}, "price"),
    ],
)
def test_refusals_say_what_would_do(arguments, message):
    with pytest.raises(po.PosterityError, match=message):
        po.slope(monthly(seasonal(48)), **arguments)


def test_the_command(tmp_path, capsys):
    table, path = monthly(seasonal(60)), tmp_path / "sales.csv"
    table.write_csv(path)
    assert main(["slope", str(path)]) == 0
    assert capsys.readouterr().out.startswith("It is rising")
    assert main(["slope", str(path), "--start", "2001", "--level", "0.8", "--format", "json"]) == 0
    (row,) = json.loads(capsys.readouterr().out)
    assert row == pytest.approx(po.slope(table, start="2001", level=0.8).table().row(0, named=True))
    assert main(["slope", str(path), "--start", "2050"]) == 2

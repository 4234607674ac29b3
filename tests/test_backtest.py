"""A backtest is a refit at each cutoff, and its scores are the textbook's."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import posterity as po

BOUNDS = ["median", "lower_80", "upper_80", "lower_95", "upper_95"]


@pytest.fixture
def monthly(rng):
    t, price = np.arange(60), rng.normal(size=60)
    sales = 50 + 0.3 * t + 5 * np.sin(t * np.pi / 6) - price + rng.normal(size=60)
    return pd.DataFrame({"date": pd.date_range("2019", periods=60, freq="MS"), "sales": sales, "price": price})


def test_changing_the_data_afterwards_changes_no_picture(rng):
    y = rng.normal(size=40)
    tested = po.backtest(pl.DataFrame({"y": y}), 3, "trend(1)")
    before = tested._repr_html_()
    y[-5:] = 100
    assert tested._repr_html_() == before


@pytest.mark.parametrize("model", ["trend(1) + ar(2) + price", "auto() + price", "trend(1) + noise(ar=1) + price"])
def test_each_cutoff_equals_a_refit(monthly, model):
    data = monthly.drop(index=[10, 30])
    table = po.backtest(data, 4, model, windows=3, step=2).table()
    assert list(table) == ["model", "cutoff", "date", "actual", *BOUNDS]
    assert set(table.model) == {model}
    assert table.cutoff.unique().tolist() == monthly.date[[51, 53, 55]].tolist()
    for cutoff, rows in table.groupby("cutoff"):
        refit = po.forecast(data[data.date <= cutoff], 4, model, future=data)
        np.testing.assert_allclose(rows[BOUNDS], refit[BOUNDS], rtol=1e-9)
        np.testing.assert_array_equal(rows.actual, data.set_index("date").sales[refit.date])


def test_scores_are_the_textbook_ones(monthly):
    y, deciles = monthly.sales.to_numpy(), np.arange(1, 10) / 10
    result = po.backtest(y, 14, ["trend(1)", "trend(1) + season(12)"], windows=5)
    errors, naive_errors, losses, held = [], [], [], []
    for n in range(42, 47):
        forecast, actual = po.fit(y[:n], "trend(1)").forecast(14), y[n : n + 14]
        scale, misses = np.abs(y[12:n] - y[: n - 12]).mean(), actual[:, None] - forecast.quantile(deciles)
        errors.append(np.abs(misses[:, 4]) / scale)
        naive_errors.append(np.abs(actual - np.resize(y[n - 12 : n], 14)) / scale)
        losses.append(2 * np.maximum(deciles * misses, (deciles - 1) * misses).mean() / scale)
        held.append((misses[:, 0] >= 0) & (misses[:, -1] <= 0))
    scores = result.scores()
    assert scores["model"].to_list() == ["trend(1)", "trend(1) + season(12)", "seasonal naive"]
    assert scores.row(0)[1:4] == pytest.approx([np.mean(errors), np.mean(losses), np.mean(held)])
    assert scores["mase"][2] == pytest.approx(np.mean(naive_errors))
    np.testing.assert_allclose(result.scores("step")["mase"][:14], np.mean(errors, axis=0))
    assert "trend(1) + season(12) did best" in repr(result)


def test_scores_with_actual_covariates_say_so(monthly):
    result = po.backtest(monthly, 3, ["price", "lag(price, 3)"])
    assert result.scores().conditional_on.fillna("").tolist() == ["price", "", ""]
    assert "conditional on the actual future values of price" in repr(result)


def test_too_many_windows_say_what_would_do(monthly):
    with pytest.raises(po.PosterityError, match="windows=35"):
        po.backtest(monthly, 12, "trend(1) + season(12)", value="sales", windows=10**6)
    assert len(po.backtest(monthly, 12, "trend(1) + season(12)", value="sales", windows=35).table()) == 35 * 12
    with pytest.raises(po.PosterityError, match="shorter horizon"):
        po.backtest(monthly, 80, "1", value="sales")


def test_each_series_of_a_panel_has_its_own_cutoffs(monthly):
    panel = pd.concat([monthly.assign(id="a"), monthly[:40].assign(id="b"), monthly[:5].assign(id="c")])
    with pytest.warns(po.PosterityWarning, match="1 of 3"):
        result = po.backtest(panel, 4, "trend(1)", value="sales", by="id", windows=6)
    alone = po.backtest(monthly[:40], 4, "trend(1)", value="sales", windows=6)
    table = result.table()
    np.testing.assert_array_equal(table[table.id == "b"][BOUNDS], alone.table()[BOUNDS])
    assert table[table.id == "c"]["median"].isna().all()
    by_series = result.scores("series")
    assert by_series.mase[1] == pytest.approx(alone.scores().mase[0])
    assert result.scores().mase[0] == pytest.approx(by_series.mase[:2].mean())


def test_times_on_no_grid_are_forecast_at_the_times_that_followed(rng):
    x = np.sort(rng.uniform(0, 100, 40))
    table = po.backtest({"x": x, "y": 3 + 2 * x}, 2, "trend(1)", time="x", windows=3).table()
    np.testing.assert_allclose(table["median"], table["actual"])


def test_a_failure_that_is_not_one_of_length_is_named_as_it_is():
    with pytest.raises(po.PosterityError, match=r"^No window can be tested. At the cutoff 27: The log needs"):
        po.backtest(np.abs(np.arange(30.0) - 20), 3, "trend(1)", transform="log")
    with pytest.raises(po.PosterityError, match="model"):
        po.backtest(np.arange(30.0), 3, None)


def test_a_level_first_met_after_a_cutoff_does_not_reach_its_forecast(monthly):
    data = monthly.assign(weather=["rain", "sun", "sun"] * 19 + ["sun", "sun", "fog"])
    first = po.backtest(data, 2, "auto() + weather", value="sales", windows=3).table()[:2]
    refit = po.forecast(data[:56], 2, "auto() + weather", value="sales", future=data[:58])
    np.testing.assert_allclose(first[BOUNDS], refit[BOUNDS], rtol=1e-9)

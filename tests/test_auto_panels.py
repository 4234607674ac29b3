"""What the series of a panel learn from each other under auto(), and its forecasts of counts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from test_auto_covariates import frame

import posterity as po
from posterity.distributions.counts import NegativeBinomial
from posterity.distributions.tabulated import LEVELS, Tabulated

MONTHS = pd.date_range("2015", periods=72, freq="MS")


def seasonal_panel(rng):
    """Two groups of 20 series, with seasons that peak half a year apart."""
    phase = np.pi * (np.arange(40) % 2)[:, None]
    truth = rng.lognormal(6, 0.3, (40, 1)) * np.exp(0.4 * np.sin(np.arange(72) * np.pi / 6 + phase))
    return truth, truth * rng.lognormal(0, 0.04, truth.shape)


@pytest.mark.parametrize("count", [1, 2, 3, 6, 12])
def test_a_young_series_borrows_the_season_of_its_group(rng, count):
    truth, y = seasonal_panel(rng)
    y[:4, : 60 - count] = np.nan
    data = frame(MONTHS, y, 12).dropna().assign(group=lambda rows: rows["id"] % 2)
    forecast = po.fit(data, by="id", value="y", share="group").forecast(12)
    assert abs(forecast.quantile(0.5)[:4] / truth[:4, 60:] - 1).mean() < 0.07
    assert (forecast.quantile(0.025)[:4] < truth[:4, 60:]).mean() > 0.9


def test_a_new_series_is_forecast_from_its_group(rng):
    truth, y = seasonal_panel(rng)
    y[0] = np.nan
    fit = po.fit(frame(MONTHS, y, 12).assign(group=lambda rows: rows["id"] % 2), by="id", value="y", share="group")
    lower, median, upper = fit.forecast(12).quantile([0.025, 0.5, 0.975])[0].T
    assert_allclose(median, np.median(truth[2::2, 60:], axis=0), rtol=0.25)
    assert (upper / lower > 2.5).all()
    paths = fit.forecast(12).paths(500, seed=0)[0]
    assert np.corrcoef(paths[:, 0], paths[:, 11])[0, 1] > 0.7  # its level is one unknown
    assert "no value yet" in repr(fit[0])


def test_an_item_never_promoted_borrows_the_effect(rng):
    promo = 1.0 * (rng.random((30, 72)) < 0.15)
    promo[0], promo[:, -1] = 0, 1
    level = rng.lognormal(6, 0.5, (30, 1))
    data = frame(MONTHS, level * 1.8**promo * rng.lognormal(0, 0.05, promo.shape), 1, promo=promo)
    assert po.fit(data, "auto() + promo", by="id").forecast(1).quantile(0.5)[0, 0] == pytest.approx(
        1.8 * level[0, 0], rel=0.1
    )


def test_a_series_keeps_what_it_borrowed_when_saved_alone(rng, tmp_path):
    fit = po.fit(frame(MONTHS, seasonal_panel(rng)[1][::2], 0), by="id")
    fit[3].save(tmp_path / "one.posterity")
    assert_allclose(po.load(tmp_path / "one.posterity").forecast(6).quantile(0.9)[0], fit.forecast(6).quantile(0.9)[3])


def test_short_retail_series_borrow_from_their_industry(public_data):
    data = pd.read_parquet(public_data / "field" / "retail_turnover.parquet")
    data = data[data["time"].between("1998-07", "2008-06")].groupby("id").filter(lambda rows: rows["y"].count() == 120)
    young = data["id"].isin(data["id"].unique()[::4])
    past = data[(data["time"] < "2007-07") & (~young | (data["time"] >= "2007-04"))]
    table = po.forecast(past, 12, by="id", value="y", time="time", share="Industry").merge(
        data[young], on=["id", "time"]
    )
    assert (table["median"] / table["y"] - 1).abs().mean() < 0.1


@pytest.mark.parametrize("share", [True, False])
def test_counts_are_whole_and_their_means_add_up(rng, share):
    rates = rng.gamma(2, 0.5, (150, 1))
    y = rng.poisson(rates * np.ones(72))
    forecast = po.fit(frame(MONTHS, y, 12), by="id", share=share).forecast(12)
    quantiles, paths = forecast.quantile([0.5, 0.95]), forecast.paths(400, seed=0)
    assert_array_equal(quantiles, quantiles.round())
    assert_array_equal(paths, paths.round())
    assert forecast.mean().mean() == pytest.approx(rates.mean(), rel=0.08)
    assert_allclose(forecast.total().mean(), forecast.mean().sum(axis=1))
    assert_allclose(forecast.probability(above=1).mean(), (paths > 1).mean(), atol=0.01)
    assert (y[:, 60:].sum(axis=1) <= forecast.total().quantile(0.95)).mean() > 0.93


def test_a_part_that_sold_in_three_of_seven_months_goes_on_selling():
    forecast = po.fit(frame(MONTHS[:7], [0, 1, 0, 0, 2, 0, 1], 0)).forecast(12)
    assert forecast.total().quantile(0.5) >= 2
    assert forecast.total().mean() == pytest.approx(forecast.mean().sum())


def test_counts_follow_the_week_and_a_promotion(rng):
    days, promo = pd.date_range("2021", periods=428), 1.0 * (rng.random((20, 428)) < 0.1)
    rate = np.where(days.day_of_week == 5, 3.0, 1.0) * 3**promo
    forecast = po.fit(frame(days, rng.poisson(rate), 28, promo=promo), "auto() + promo", by="id").forecast(28)
    assert abs(forecast.mean() / rate[:, -28:] - 1).mean() < 0.12


def test_the_negative_binomial_agrees_with_scipy(rng):
    rate, dispersion, q = rng.lognormal(0, 3, (20, 5)), rng.lognormal(-2, 2, (20, 5)), np.array([0.01, 0.5, 0.99])
    ours, theirs = (
        NegativeBinomial(rate, dispersion, np.ones(20)),
        stats.nbinom(1 / dispersion, 1 / (1 + dispersion * rate)),
    )
    assert_array_equal(ours.quantile(q), np.moveaxis(theirs.ppf(q[:, None, None]), 0, -1))
    assert_allclose(ours.cdf(rate), theirs.cdf(rate))


def test_a_tabulated_mixture_of_normals_agrees_with_scipy():
    table = np.array([stats.norm(0, 1).ppf(LEVELS), stats.norm(10, 2).ppf(LEVELS)])[:, None]
    mixture = Tabulated(
        table,
        np.array([[0.9], [0.1]]),
        np.zeros(2, int),
        np.array([False, True]),
        np.array([-np.inf]),
        np.zeros(1, bool),
    )
    q = np.array([0.01, 0.5, 0.89, 0.93, 0.999])
    x = mixture.quantile(q)[0, 0]
    assert_allclose(0.9 * stats.norm.cdf(x) + 0.1 * stats.norm.cdf(x, 10, 2), q, atol=1e-9)
    assert mixture.mean()[0, 0] == pytest.approx(1)
    generator = np.random.default_rng(0)
    assert mixture.draws(0, generator.standard_normal((40_000, 1)), generator).mean() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("task", "horizon", "lag", "most"),
    [("load_victoria", 48, 48, 0.27), ("births", 30, 7, 0.6), ("auto_parts", 6, 1, 0.7), ("pasta_weekly", 13, 1, 0.56)],
)
def test_the_accuracy_on_field_data_is_kept(public_data, task, horizon, lag, most):
    """The quantile loss over a few windows from before the dates that the benchmark tests on."""
    folder, q = public_data / "field", np.arange(1, 10) / 10
    spec = pd.read_csv(folder / "tasks.csv", keep_default_na=False, index_col="task").loc[task]
    data = pd.read_parquet(folder / f"{task}.parquet").query("time <= @spec.first_cutoff")
    times, losses = np.sort(data["time"].unique()), []
    for end in len(times) - 1 - spec["step"] * np.arange(min(spec["windows"], 8 if data["id"].nunique() == 1 else 1)):
        rows = data[data["time"] <= times[end]]
        past = rows.assign(y=rows["y"].where(rows["time"] <= times[end - horizon]))
        fit = po.fit(past, " + ".join(["auto()", *spec["covariates"].split()]), by="id", time="time", value="y")
        y = rows.pivot(index="id", columns="time", values="y").to_numpy()
        misses = y[:, -horizon:, None] - fit.forecast(horizon).quantile(q)
        scales = np.nanmean(abs(y[:, lag:-horizon] - y[:, : -horizon - lag]), axis=1)
        losses.append(
            np.nanmean(2 * np.maximum(q * misses, (q - 1) * misses) / np.where(scales, scales, np.nan)[:, None, None])
        )
    assert np.mean(losses) < most


def test_a_series_younger_than_a_day_leaves_the_others_alone(rng):
    y = rng.normal(100, 5, (8, 600))
    y[0, :-8] = np.nan
    data = frame(pd.date_range("2021", periods=600, freq="h"), y, 0).dropna()
    assert po.fit(data, by="id").forecast(24).quantile(0.975)[1:].max() < 125

"""The automatic forecaster, through the public calls, on simulated series whose truth is known."""

import json
import pickle
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import posterity as po
from posterity.models.auto.structural.priors import current_priors

BAND = [0.025, 0.5, 0.975]
MONTHS = np.arange(132)
TRUTH = 100 + 0.3 * MONTHS + 15 * np.sin(2 * np.pi * MONTHS / 12)


def table(y, every="1mo", zone=None, **covariates):
    """One series (T,) or many (S, T), with dates."""
    y = np.array(y, float, ndmin=2)
    steps = pl.int_range(y.shape[1], eager=True).cast(pl.String) + every[1:]
    start = pl.lit(datetime(2010, 1, 4)).dt.replace_time_zone(zone)
    dates = pl.select(start.dt.offset_by(steps)).to_series()
    columns = {name: np.broadcast_to(each, y.shape).ravel() for name, each in {"y": y, **covariates}.items()}
    whole = pl.DataFrame({"date": pl.concat([dates] * len(y)), **columns}, nan_to_null=True)
    return whole.with_columns(id=np.arange(len(y)).repeat(y.shape[1])) if len(y) > 1 else whole


def band(data, horizon=12, **options):
    return po.fit(data, **options).forecast(horizon).quantile(BAND)


def component(fit, name):
    return fit.components().filter(component=name)["estimate"].to_numpy()


@pytest.fixture
def sales(rng):
    return TRUTH[:120] + rng.normal(0, 2, 120)


@pytest.mark.parametrize("kind", ["noise", "autoregression", "walk", "trend and season", "growth"])
@pytest.mark.parametrize("every", ["1mo", "1d"])
def test_intervals_hold_what_they_say(rng, kind, every):
    e, t = rng.normal(size=(300, 112)), np.arange(112)
    wave = np.sin(2 * np.pi * t / (12 if every == "1mo" else 7))
    y = {
        "noise": 50 + e,
        "autoregression": lfilter([1], [1, -0.7], e),
        "walk": 100 + e.cumsum(axis=1),
        "trend and season": 50 + 0.2 * t + 5 * wave + e,
        "growth": np.exp(0.01 * t + 0.2 * wave + 0.03 * e + 0.01 * e[::-1].cumsum(axis=1)),
    }[kind]
    quantiles = po.fit(table(y[:, :100], every), by="id").forecast(12).quantile([0.025, 0.1, 0.9, 0.975])
    below = (y[:, 100:, None] < quantiles).mean(axis=(0, 1))
    assert 0.73 < below[2] - below[1] < 0.89
    assert 0.91 < below[3] - below[0] < 0.99


def test_a_trend_and_a_season_are_carried_on_and_taken_apart(sales):
    fit = po.fit(table(sales))
    assert_allclose(fit.forecast(12).quantile(0.5), TRUTH[120:], atol=3)
    assert_allclose(component(fit, "level"), 100 + 0.3 * MONTHS[:120], atol=2)
    assert_allclose(component(fit, "level") + component(fit, "season(year)"), fit.fitted()["estimate"])
    curve = fit.fitted()
    assert ((curve["lower"].to_numpy() < TRUTH[:120]) & (TRUTH[:120] < curve["upper"].to_numpy())).mean() > 0.85
    assert "There is a yearly season" in repr(fit)


def test_a_season_that_the_data_lacks_is_shrunk_away(rng):
    fit = po.fit(table(50 + rng.normal(size=120)))
    assert np.ptp(fit.forecast(12).quantile(0.5)) < 0.8
    assert "No clear yearly season" in repr(fit)


@pytest.mark.parametrize("every", ["1y", "1mo"])
def test_a_cycle_that_no_calendar_suggests_goes_on_about_its_mean(rng, every):
    move = [1], [1, -1.39, 0.7]  # as of the yearly sunspots
    shocks = rng.normal(size=(50, 230))
    y = 50 + lfilter(*move, shocks)
    best = 50 + lfilter(*move, shocks * (np.arange(230) < 200))[:, 200:]
    lower, median, upper = np.moveaxis(band(table(y[:, :200], every), 30, by="id"), -1, 0)
    assert abs(median - y[:, 200:]).mean() < 1.2 * abs(best - y[:, 200:]).mean()
    assert np.median((upper - lower)[:, -1]) < 1.6 * np.ptp(np.quantile(y, [0.025, 0.975]))


def test_growth_that_multiplies_widens_the_season(rng):
    truth = np.exp(0.02 * MONTHS + 0.3 * np.sin(2 * np.pi * MONTHS / 12))
    fit = po.fit(table(truth[:120] * np.exp(rng.normal(0, 0.02, 120))))
    assert_allclose(fit.forecast(12).quantile(0.5), truth[120:], rtol=0.04)
    assert fit.diagnostics()["weight_log"][0] > 0.9


def test_hours_have_a_day_a_week_and_a_year(rng):
    t = np.arange(14_000 + 168)
    parts = {
        name: size * np.sin(2 * np.pi * t / p)
        for name, size, p in [("day", 8, 24), ("week", 4, 168), ("year", 12, 8766)]
    }
    truth = 100 + sum(parts.values())
    fit = po.fit(table(truth[:-168] + rng.normal(size=14_000), "1h"))
    assert_allclose(fit.forecast(168).quantile(0.5), truth[-168:], atol=1.5)
    components = fit.components()
    for name, part in parts.items():
        assert np.std(components.filter(component=f"season({name})")["estimate"].to_numpy() - part[:-168]) < 0.7


def test_seasons_follow_the_local_clock_across_a_change(rng):
    data = table(np.zeros(85 * 24), "1h", zone="Europe/Berlin")  # the clocks go forward two days before its end
    hour = data["date"].dt.hour().to_numpy()
    data = data.with_columns(y=50 + 20 * (hour == 8) + rng.normal(size=len(hour)))
    forecast = po.fit(data[:-72]).forecast(72).table()
    assert_allclose(forecast["median"], 50 + 20 * (hour[-72:] == 8), atol=3)


@pytest.mark.parametrize(
    ("model", "period"), [("auto()", 12), ("auto()", 7), ("auto()", 30), ("auto(period=9.5)", 9.5)]
)
def test_a_plain_index_takes_a_given_or_a_detected_period(rng, model, period):
    truth = 50 + 10 * np.sin(2 * np.pi * np.arange(220) / period)
    assert_allclose(band(truth[:200] + rng.normal(size=200), 20, model=model)[:, 1], truth[200:], atol=2)


def test_a_tide_is_found_whatever_the_calendar_says(rng):
    truth = 3 * np.sin(2 * np.pi * np.arange(824) / 12.42)
    assert_allclose(band(table(truth[:800] + rng.normal(0, 0.2, 800), "1h"), 24)[:, 1], truth[800:], atol=0.5)


@pytest.mark.parametrize(
    "y", [[3, 1, 6, 2], [1, 2, 3], [5, 5, 5], [-3, 1, 6], [1, 10, 100], [7] * 6, [10, 3, 4, 3, 3, 7, 10, 17, 2, 104]]
)
def test_a_handful_of_values_gives_sane_bounds(y):
    lower, _, upper = band(np.array(y, float)).T
    assert (upper - lower > 0.05 * np.abs(y).max()).all()
    assert (np.maximum(upper, -lower) < 100 * np.abs(y).max()).all()


def test_too_few_values_fail_that_series_alone(sales):
    y = np.stack([sales, np.where(MONTHS[:120] < 2, sales, np.nan)])
    with pytest.warns(po.PosterityWarning, match="at least 3 values"):
        fit = po.fit(table(y), by="id", share=False)
    assert_array_equal(np.isnan(fit.forecast(2).quantile(0.5)), [[False, False], [True, True]])


@pytest.mark.parametrize("rate", [0, 0.1, 2])
def test_counts_get_no_negative_forecast(rng, rate):
    forecast = po.fit(table(rng.poisson(rate, 200), "1d")).forecast(14)
    assert forecast.quantile(0.001).min() >= 0
    assert forecast.paths(200, seed=0).min() >= 0
    assert_allclose(forecast.mean(), rate, atol=0.1 + rate / 3)


@pytest.mark.parametrize("rate", [0.1, 0.4])
def test_a_slow_item_has_a_median_of_zero_and_bounds_that_reach_a_sale(rng, rate):
    y = rng.poisson(rate, (200, 112))
    forecast = po.fit(table(y[:, :100], "1d"), by="id").forecast(12)
    _, median, upper = np.moveaxis(forecast.quantile(BAND), -1, 0)
    assert (y[:, 100:] <= upper).mean() > 0.94
    assert np.median(median) == 0
    assert forecast.mean().mean() == pytest.approx(rate, rel=0.2)
    assert forecast.paths(200, seed=0).mean() == pytest.approx(rate, rel=0.2)


def test_the_floor_can_be_lifted():
    assert band(np.arange(30.0, 0, -1), lower=None)[-1, 1] < -5


@pytest.mark.parametrize("row", [0, 108, 118, 119])
@pytest.mark.parametrize("value", [0, 200, 1e6])
def test_a_wild_value_is_set_aside(sales, row, value):
    clean = band(table(sales))
    sales[row] = value
    found = band(table(sales))
    if row == 119 and value < 1e6:  # a last value may be the new level, so the bound on its side reaches it
        side = 2 * (value > 0)
        assert abs(found[0, side] - value) < 15
        found[:, side] = clean[:, side]
    assert_allclose(found, clean, atol=2.5)


@pytest.mark.parametrize(("start", "stop"), [(86, 101), (110, 114), (60, 90)])
@pytest.mark.parametrize("recovery", ["sudden", "gradual"])
def test_a_lockdown_is_not_repeated(sales, start, stop, recovery):
    sales[start:stop] *= 0.2 if recovery == "sudden" else np.linspace(0.1, 1, stop - start, endpoint=False)
    fit = po.fit(table(sales))
    lower, median, upper = fit.forecast(12).quantile(BAND).T
    assert_allclose(median, TRUTH[120:], atol=4)
    assert (upper - lower).max() < 25  # with no lockdown it is about 11, and a series that had one may have another
    assert "Set aside" in repr(fit)


def test_a_jump_that_stays_is_the_new_level(sales):
    sales[115:] += 50
    fit = po.fit(table(sales))
    assert_allclose(fit.forecast(12).quantile(0.5), TRUTH[120:] + 50, atol=6)
    assert "The level jumped at 2019-08" in repr(fit)


@pytest.mark.parametrize("jump", [60, 1e5])
def test_the_level_and_its_band_are_sound_where_it_starts(rng, jump):
    t = np.arange(1500)
    y = 5 * np.sin(2 * np.pi * t / 24) + jump * (t >= 700) + rng.normal(size=1500)
    level = po.fit(table(y, "1h")).components().filter(component="level")
    width = (level["upper"] - level["lower"]).to_numpy()
    assert_allclose(level["estimate"], jump * (t >= 700), atol=1.5)
    assert_allclose(width[[0, 700]], width[[1, 701]], rtol=0.1)


def test_gaps_cost_little_and_are_not_spliced(rng, sales):
    sales[:-1][rng.random(119) < 0.3] = np.nan
    sales[40:57] = np.nan
    assert_allclose(band(table(sales))[:, 1], TRUTH[120:], atol=3.5)


@pytest.mark.parametrize("unit", [1e-200, 0.37, 1e200])
def test_units_do_not_matter(sales, unit):
    assert_allclose(band(table(sales * unit)) / unit, band(table(sales)), rtol=1e-7)


def test_a_series_that_shares_nothing_does_not_depend_on_its_neighbours(rng):
    y = TRUTH[:120] + rng.normal(0, 2, (6, 120))
    y[1, 90:], y[2, 30], y[3, 50], y[4] = np.nan, np.nan, 500, y[4] - 120
    promo = (rng.random(y.shape) < 0.2) * 1.0
    together = band(table(y), by="id", share=False)
    effects = po.fit(table(y, promo=promo), "auto() + promo", by="id", share=False).coefficients()["estimate"]
    for s in range(len(y)):
        assert_array_equal(band(table(y[s])), together[s])
        assert po.fit(table(y[s], promo=promo[s]), "auto() + promo").coefficients()["estimate"][0] == effects[s]


def test_a_step_does_not_depend_on_the_horizon(sales):
    fit = po.fit(table(sales))
    assert_allclose(fit.forecast(200).quantile(BAND)[:6], fit.forecast(6).quantile(BAND), rtol=1e-12)


def test_paths_agree_with_the_table_and_hang_together(rng):
    forecast = po.fit(table(100 + rng.normal(size=100).cumsum())).forecast(12)
    paths, quantiles = forecast.paths(20_000, seed=0), forecast.quantile(BAND)
    assert abs((np.quantile(paths, BAND, axis=0).T - quantiles) / np.ptp(quantiles, axis=1)[:, None]).max() < 0.03
    assert np.corrcoef(paths[:, 5], paths[:, 11])[0, 1] == pytest.approx(np.sqrt(6 / 12), abs=0.13)


def test_intervals_for_effects_hold_the_truth(rng):
    price, promo = rng.uniform(8, 12, (200, 120)), (rng.random((200, 120)) < 0.15) * 1.0
    noise = lfilter([1], [1, -0.5], rng.normal(0, 2, price.shape))
    data = table(TRUTH[:120] - 3 * price + 40 * promo + noise, price=price, promo=promo)
    found = po.fit(data, "auto() + price + promo", by="id").coefficients()
    truth = pl.col("term").replace_strict({"price": -3, "promo": 40})
    assert 0.91 < found.select(truth.is_between(pl.col("lower"), pl.col("upper")).mean()).item() < 0.995
    assert found.select((pl.col("estimate") - truth).abs().mean()).item() < 0.4


def test_an_effect_that_multiplies_is_given_in_the_units_of_y(rng):
    promo, base = (rng.random(120) < 0.2) * 1.0, np.exp(4 + 0.01 * MONTHS[:120])
    fit = po.fit(table(base * 1.5**promo * np.exp(rng.normal(0, 0.02, 120)), promo=promo), "auto() + promo")
    assert fit.coefficients()["estimate"][0] == pytest.approx(0.5 * base.mean(), rel=0.06)
    assert_allclose(component(fit, "promo"), 0.5 * base * promo, rtol=0.1, atol=1e-9)
    assert_allclose(fit.posterior.interval(0.95)[0], fit.coefficients().select("lower", "upper").row(0))


def test_an_item_never_promoted_keeps_the_prior_of_that_effect(sales):
    data = table(np.append(sales, [np.nan] * 2), promo=np.arange(122) == 121).cast({"promo": pl.Float64})
    fit = po.fit(data, "auto() + promo")
    lower, median, upper = fit.forecast(2).quantile(BAND).T
    assert fit.coefficients()["estimate"][0] == pytest.approx(0, abs=1e-9)
    assert_allclose(median, TRUTH[120:122], atol=3)
    assert upper[1] - lower[1] > 2 * (upper[0] - lower[0])


def test_holidays_are_shrunk_unless_they_show(rng):
    data = table(100 + rng.normal(0, 5, 1100), "1d")
    idle = po.fit(data, 'auto() + holidays("US")').coefficients()["estimate"].to_numpy()
    assert np.std(idle) < 1.8  # least squares on three days of each would give 2.9
    christmas = (pl.col("date").dt.month() == 7) & (pl.col("date").dt.day() == 4)
    found = po.fit(data.with_columns(pl.col("y") - 60 * christmas), 'auto() + holidays("US")').coefficients()
    assert "Independence" in found.sort("estimate")["term"][0]


@pytest.mark.parametrize("term", ["ar(1)", "noise()", "cycle()", "changepoint()"])
def test_terms_that_auto_has_itself_are_refused(sales, term):
    with pytest.raises(po.PosterityError, match=r"auto\(\)"):
        po.fit(table(sales), f"auto() + {term}")


def test_a_transform_can_be_fixed(sales):
    assert po.fit(table(sales), transform="log").diagnostics()["weight_log"][0] == 1


def test_the_posterior_is_a_mixture_even_with_no_coefficients(sales):
    posterior = po.fit(table(sales)).posterior
    assert posterior.weights.sum() == pytest.approx(1)
    assert len(posterior.parts) == len(posterior.weights)
    assert posterior.interval(0.9).shape == (0, 2)
    assert posterior.sample(5, seed=0).coef.shape == (5, 0)


def test_a_fit_pickles_and_the_priors_are_json(sales):
    fit = po.fit(table(sales))
    assert_array_equal(pickle.loads(pickle.dumps(fit)).forecast(3).quantile(BAND), fit.forecast(3).quantile(BAND))
    assert json.loads(json.dumps(current_priors(), allow_nan=False)) == current_priors()


@settings(max_examples=60)
@given(
    st.lists(st.floats(-1e12, 1e12) | st.sampled_from([0, 1, np.nan]), min_size=3, max_size=60),
    st.sampled_from(["1y", "1q", "1mo", "1d", "1h"]),
)
def test_any_three_values_give_finite_ordered_answers(y, every):
    fit = po.fit(table([1, *y, 2, 3], every), missing="gap")
    quantiles = fit.forecast(5).quantile(BAND)
    assert np.isfinite(quantiles).all()
    assert (np.diff(quantiles) >= 0).all()
    assert np.isfinite(fit.fitted().select("estimate", "lower", "upper").to_numpy()).all()
    assert "The level is" in repr(fit)


def test_a_long_total_of_plain_noise_is_not_much_wider_than_it_need_be(rng):
    totals = [po.fit(table(y, "1d")).forecast(90).total() for y in rng.normal(100, 10, (9, 365))]
    width = np.median([np.ptp(each.quantile([0.025, 0.975])) for each in totals])
    assert 0.9 < width / (3.92 * 10 * np.sqrt(90 + 90**2 / 365)) < 1.5

"""noise(ar=p), against dense generalised least squares and by simulation."""

import numpy as np
import polars as pl
import pytest
from dense_mixture import ar1_covariances, assert_agrees, autoregression, part, with_gaps
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import toeplitz
from statsmodels.tsa.arima_process import arma_acovf
from statsmodels.tsa.stattools import levinson_durbin_pacf

import posterity as po
from posterity.regression.mixtures.autoregression import Autoregressions, Observed
from posterity.regression.mixtures.band import band_width, whitened


def covariance(partials, rows):
    coefficients = levinson_durbin_pacf(np.append(1, partials))[0]
    return toeplitz(arma_acovf(np.append(1, -coefficients), [1], rows))


@pytest.mark.parametrize("phi", [-0.6, 0.7, 1.0])
def test_first_order_noise_equals_the_dense_mixture(phi):
    t = np.arange(1.0, 65)
    y = with_gaps(3 + 0.1 * t[:60] + autoregression(1, 60, phi), 4, 20, 21, 58)
    parts = [part(y, np.column_stack([t**0, t]), K, prior) for K, prior in ar1_covariances(64)]
    assert_agrees(po.fit(y, "trend(1) + noise(ar=1)"), parts, 0.02)


def test_second_order_noise_equals_the_dense_mixture():
    y, X = with_gaps(autoregression(2, 80, 0.9, -0.5), 10, 78), np.ones((83, 1))
    first, second = -np.cos(np.pi * np.arange(0.5, 30) / 30), np.linspace(-0.975, 0.975, 40)
    parts = [part(y, X, covariance([a, b], 83)) for a in first for b in second]
    assert_agrees(po.fit(y, "noise(ar=2)"), parts, 0.02)


@pytest.mark.parametrize("spacing", [2, 3])
def test_values_some_steps_apart_leave_several_noises_likely(spacing):
    y, X = autoregression(5, 50 * spacing, 1.5, -0.8), np.ones((50 * spacing + 3, 1))
    y[np.arange(len(y)) % spacing < spacing - 1] = np.nan
    first, second = -np.cos(np.pi * np.arange(0.5, 72) / 72), np.linspace(-0.98, -0.3, 18)
    parts = [part(y, X, covariance([a, b], len(X))) for a in first for b in second]
    assert_agrees(po.fit(y, "noise(ar=2)"), parts, 0.02)


def test_the_intercept_keeps_its_tails_near_the_unit_root():
    y, X = autoregression(4, 40, 1.2, -0.5), np.vander(np.arange(1.0, 43), 2, increasing=True)
    parts = [part(y, X, K, prior) for K, prior in ar1_covariances(42, 400)]
    assert_agrees(po.fit(y, "trend(1) + noise(ar=1)"), parts, 0.01)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.floats(-0.9, 0.9), min_size=1, max_size=4), st.sets(st.integers(0, 29), max_size=12))
def test_the_band_is_the_inverse_of_the_covariance(partials, gaps):
    seen = ~np.isin(np.arange(30), list(gaps))
    noise, same = Autoregressions.of(np.array([partials]), np.zeros(1)), np.eye(seen.sum())
    white, band = whitened(noise, np.eye(30)[:, seen].copy(), seen, band_width(seen, len(partials)))
    np.testing.assert_allclose(band.apply(same[None]), white, atol=1e-9)
    inverse = band.transposed(white)[0]
    np.testing.assert_allclose(inverse @ covariance(partials, 30)[np.ix_(seen, seen)], np.eye(seen.sum()), atol=1e-6)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(1, 4), st.integers(1, 7), st.sampled_from([0, 0.02, 0.5]))
def test_the_filter_equals_the_dense_formulas(seed, order, columns, gaps):
    generator, series = np.random.default_rng(seed), np.repeat([0, 1], [9, 2])
    partials, white = generator.uniform(-0.9, 0.9, (11, order)), generator.choice([0, 2.5], 11)
    rows = Observed(generator.normal(size=(2, 100, columns)), generator.random((2, 100)) >= gaps, np.array([100, 71]))
    noise = Autoregressions.of(partials, white)
    (products, log_det), (means, variances) = noise.products(series, rows), noise.predict(series, rows, 1)
    for k, s in enumerate(series):
        whole, last = covariance(partials[k], 100) + white[k] * np.eye(100), rows.ends[s] - 1
        seen, before = np.flatnonzero(rows.seen[s, : last + 1]), np.flatnonzero(rows.seen[s, :last])
        values, among = rows.values[s, seen], whole[np.ix_(seen, seen)]
        np.testing.assert_allclose(products[k], values.T @ np.linalg.solve(among, values), atol=1e-7)
        assert log_det[k] == pytest.approx(np.linalg.slogdet(among)[1])
        shares = np.linalg.solve(whole[np.ix_(before, before)], whole[before, last])
        np.testing.assert_allclose(means[k, :, 0], shares @ rows.values[s, before], atol=1e-8)
        assert variances[k, 0] == pytest.approx(whole[last, last] - shares @ whole[before, last])


@pytest.mark.parametrize("horizon", [2, 6])
def test_the_errors_of_a_forecast_have_the_dense_covariance(horizon, rng):
    partials, seen, weights = [0.8, -0.5, 0.4], rng.random(20) > 0.3, rng.normal(size=(4, horizon))
    whole, past = covariance(partials, 20 + horizon) + 2 * np.eye(20 + horizon), np.flatnonzero(seen)
    expected = whole[20:, 20:] - whole[20:, past] @ np.linalg.solve(whole[np.ix_(past, past)], whole[past, 20:])
    rows = Observed(np.empty((1, 20, 0)), seen[None], np.array([20]))
    errors = Autoregressions.of(np.array([partials]), np.array([2.0])).after(np.zeros(1, int), rows)
    np.testing.assert_allclose(errors.variances(weights[None])[0], np.diag(weights @ expected @ weights.T))
    np.testing.assert_allclose(np.cov(errors.draw(np.zeros(100_000, int), horizon, rng).T), expected, atol=0.1)


def test_a_unit_root_is_the_limit_of_stationary_noise():
    """Beside an intercept, the two give the same weight; otherwise they could not be mixed."""
    rows = Observed(np.dstack([np.ones(40), autoregression(3, 40, 1.0)]), np.ones((1, 40), bool), np.array([40]))
    noise = Autoregressions.of(np.array([[1.0, -0.4, 0.2], [1 - 1e-7, -0.4, 0.2]]), np.zeros(2))
    products, log_det = noise.products(np.zeros(2, int), rows)
    walk, near = log_det + np.linalg.slogdet(products)[1]
    assert walk == pytest.approx(near, abs=1e-3)


@pytest.mark.parametrize("coefficients", [(0.6,), (1.1, -0.3), (0.5, 0, 0, 0.3, -0.2)])
def test_a_long_series_does_not_collapse_onto_one_candidate(coefficients):
    posterior = po.fit(autoregression(4, 10_000, *coefficients), f"noise(ar={len(coefficients)})").posterior
    last = posterior.unknowns["noise.partials"][:, -1]
    mean = posterior.weights @ last
    error = np.sqrt((1 - coefficients[-1] ** 2) / 10_000)
    assert abs(mean - coefficients[-1]) < 3 * error
    assert np.sqrt(posterior.weights @ (last - mean) ** 2) == pytest.approx(error, rel=0.15)


def test_noise_that_dwarfs_its_shocks_is_still_known_a_step_ahead():
    y = autoregression(8, 2000, 1.0).cumsum().cumsum()
    low, high = po.fit(y, "trend(1) + noise(ar=3)").forecast(1).interval()[0]
    assert low < 3 * y[-1] - 3 * y[-2] + y[-3] < high
    assert high - low == pytest.approx(2 * 1.96, rel=0.05)


def test_forecasts_and_effects_hold_their_level():
    x = autoregression(5, (300, 66), 0.8)
    y = 2 * x + autoregression(6, (300, 66), 0.7)
    series, t = np.indices(y.shape)
    table = pl.DataFrame(
        {"s": series.ravel(), "t": t.ravel(), "x": x.ravel(), "y": np.where(t < 60, y, np.nan).ravel()}
    )
    fit = po.fit(table, "x + noise(ar=1)", by="s", time="t")
    effect = fit.coefficients().filter(term="x")
    assert 0.92 < ((effect["lower"] < 2) & (effect["upper"] > 2)).mean() < 0.985
    low, high = np.moveaxis(fit.forecast(6).interval(), -1, 0)
    assert 0.92 < ((low < y[:, 60:]) & (y[:, 60:] < high)).mean() < 0.985


def test_the_residuals_are_the_shocks():
    row = po.fit(autoregression(7, 500, 0.8), "noise(ar=1)").diagnostics().row(0, named=True)
    assert row["noise_autocorrelation"] == pytest.approx(0.8, abs=0.06)
    assert row["sigma"] == pytest.approx(1, abs=0.1)
    assert abs(row["autocorrelation"]) < 0.1
    assert row["p_random_walk"] < 0.01


def test_the_interval_of_sigma_is_that_of_its_draws(rng):
    posterior = po.fit(rng.normal(size=30).cumsum(), "trend(1) + noise(ar=1)").posterior
    drawn = np.quantile(posterior.sample(100_000, seed=0).sigma, [0.05, 0.95])
    np.testing.assert_allclose(posterior.sigma_interval(0.9), drawn, rtol=0.005)

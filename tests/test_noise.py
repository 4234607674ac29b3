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
from posterity.core.autoregression import Band, noise_system, whiten_seen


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


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.floats(-0.9, 0.9), min_size=1, max_size=4), st.sets(st.integers(0, 29), max_size=12))
def test_the_band_is_the_inverse_of_the_covariance(partials, gaps):
    seen = ~np.isin(np.arange(30), list(gaps))
    band = Band.of(noise_system(np.array([partials]), np.zeros(1), 30), seen)
    inverse = band.transposed(band.apply(np.eye(seen.sum())[None]))[0]
    np.testing.assert_allclose(inverse @ covariance(partials, 30)[np.ix_(seen, seen)], np.eye(seen.sum()), atol=1e-6)


def test_a_unit_root_is_the_limit_of_stationary_noise():
    """Beside an intercept, the two give the same weight; otherwise they could not be mixed."""
    columns = np.vstack([np.ones(40), autoregression(3, 40, 1.0)])
    system = noise_system(np.array([[1.0, -0.4, 0.2], [1 - 1e-7, -0.4, 0.2]]), np.zeros(2), 40)
    white, log_det = whiten_seen(system, columns, np.ones(40, bool))
    walk, near = log_det + np.linalg.slogdet(white @ white.swapaxes(1, 2))[1]
    assert walk == pytest.approx(near, abs=1e-3)


@pytest.mark.parametrize("coefficients", [(0.6,), (1.1, -0.3), (0.5, 0, 0, 0.3, -0.2)])
def test_a_long_series_does_not_collapse_onto_one_candidate(coefficients):
    posterior = po.fit(autoregression(4, 10_000, *coefficients), f"noise(ar={len(coefficients)})").posterior
    last = posterior.unknowns["noise.partials"][:, -1]
    mean = posterior.weights @ last
    error = np.sqrt((1 - coefficients[-1] ** 2) / 10_000)
    assert abs(mean - coefficients[-1]) < 3 * error
    assert np.sqrt(posterior.weights @ (last - mean) ** 2) == pytest.approx(error, rel=0.15)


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

"""Forecasts through lags, against plain simulation from a dense least-squares fit."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, stats

from posterity.distributions.draws import SteadyGenerator
from posterity.distributions.points import t_points
from posterity.errors import PosterityError
from posterity.regression.batch import solve
from posterity.regression.design import LAG, SHARED, Design
from posterity.regression.predictive import Fitted
from posterity.regression.stability import explosive_probability

BOUNDS = [0.025, 0.975]


def autoregression(rng, phi, n, series=()):
    return signal.lfilter([1], np.r_[1, -np.array(phi, float)], rng.normal(size=(*series, n + 50)))[..., 50:]


def fit(series, lags, horizon, degree=1):
    """A polynomial trend (none for the degree -1) and lags, on series of any lengths."""
    lengths = np.array([len(each) for each in series])
    rows = lengths.max() + horizon
    y = np.array([np.pad(each, (0, rows - len(each)), constant_values=np.nan) for each in series])
    shared = np.arange(1.0, rows + 1) ** np.arange(degree + 1)[:, None]
    kind = np.array([SHARED] * len(shared) + [LAG] * len(lags))
    index = np.array([*range(len(shared)), *lags])
    design = Design(shared, np.empty((len(y), 0, rows)), kind, index, np.ones_like(kind), 0 * kind, degree >= 0)
    return Fitted(solve(design, y), design, y, lengths)


def dense_draws(y, lags, degree, count, rng):
    """Draws of the trend's coefficients, the lags' and sigma."""
    rows = np.arange(max(lags), len(y))
    table = np.column_stack([(rows[:, None] + 1.0) ** np.arange(degree + 1), y[rows[:, None] - lags], y[rows]])
    x, target = np.hsplit(table[np.isfinite(table).all(axis=1)], [-1])
    coef, (squares,), *_ = np.linalg.lstsq(x, target[:, 0])
    sigma = np.sqrt(squares / rng.chisquare(len(x) - len(coef), count))
    beta = coef + sigma[:, None] * rng.normal(size=(count, len(coef))) @ np.linalg.cholesky(np.linalg.inv(x.T @ x)).T
    return beta[:, : degree + 1], beta[:, degree + 1 :], sigma


def simulate(y, lags, horizon, degree=1, count=60_000, noise=1):
    """(count, horizon). Missing values are drawn from their exact conditional, given each draw of the parameters."""
    rng, lags = np.random.default_rng(1), np.array(lags)
    gamma, phi, sigma = dense_draws(y, lags, degree, count, rng)
    trend = (np.arange(1.0, len(y) + horizon + 1)[:, None] ** np.arange(degree + 1)) @ gamma.T
    values = np.tile(np.r_[np.nan_to_num(y), np.zeros(horizon)][:, None], count)
    if len(gaps := np.flatnonzero(np.isnan(y))):
        rows = np.arange(gaps[0], len(y))
        errors = np.array([values[row] - trend[row] - (values[row - lags] * phi.T).sum(axis=0) for row in rows]).T
        a = (rows[:, None] == gaps) - np.einsum("kj,rgj->krg", phi, rows[:, None, None] - lags == gaps[:, None])
        target = sigma[:, None] * rng.normal(size=errors.shape) - errors
        values[gaps] = np.linalg.solve(a.mT @ a, a.mT @ target[..., None])[..., 0].T
    for row in range(len(y), len(values)):
        values[row] = trend[row] + (values[row - lags] * phi.T).sum(axis=0) + noise * sigma * rng.normal(size=count)
    return values[len(y) :].T


def error(bounds, draws):
    """The root mean square error of `bounds` (horizon, 2), as a share of the interval's width."""
    expected = np.quantile(draws, BOUNDS, axis=0).T
    return np.sqrt(np.mean(((bounds - expected) / np.diff(expected)) ** 2))


@pytest.mark.parametrize(
    ("phi", "n", "lags", "degree", "horizon"),
    [
        ([0.5], 12, [1], 0, 12),
        ([1], 60, [1], 0, 60),
        ([0.9], 40, [1], -1, 20),
        ([1.1, -0.3], 30, [1, 2], 1, 24),
        ([1.6, -0.95], 60, [1, 2], 0, 40),
        ([1], 120, [1, 2, 3], 1, 18),
        ([0] * 11 + [0.9], 72, [1, 12], 1, 36),
        ([0.7], 100, range(1, 13), 1, 24),
        ([0.5, *[0] * 22, 0.4], 200, range(1, 25), 0, 30),
    ],
)
def test_bounds_are_within_two_percent_of_the_width(rng, phi, n, lags, degree, horizon):
    y = autoregression(rng, phi, n)
    bounds = fit([y], lags, horizon, degree).forecast(horizon).quantile(BOUNDS)[0]
    assert error(bounds, simulate(y, lags, horizon, degree)) < 0.02


@pytest.mark.parametrize(
    ("lags", "gaps"),
    [([1, 2], [-2]), ([1, 2], [-1, -2, -3]), ([1, 2, 3], [-2, -3, -5, -8]), ([1, 4], [-1, -3, -7]), ([4], [-3])],
)
def test_a_forecast_runs_through_gaps_given_what_was_observed(rng, lags, gaps):
    y = autoregression(rng, [0.9, -0.3, 0, 0.3], 70) + 0.3 * np.arange(70)
    y[gaps] = np.nan
    fitted, draws = fit([y], lags, 8), simulate(y, lags, 8, count=40_000)
    assert error(fitted.forecast(8).quantile(BOUNDS)[0], draws) < 0.01
    paths = fitted.recursion(8).paths(0, 8, 40_000, rng)
    assert error(np.quantile(paths, BOUNDS, axis=0).T, draws) < 0.015


def test_a_missing_lag_widens_the_forecast(rng):
    y = autoregression(rng, [0.2, 0.7], 500)
    whole, gappy = np.diff(fit([y, np.r_[y[:-2], np.nan, y[-1]]], [1, 2], 1).forecast(1).quantile(BOUNDS)).ravel()
    assert_allclose(gappy / whole, np.sqrt(1 + 0.7**2 / (1 + 0.2**2)), rtol=0.03)


def test_a_gap_at_the_end_is_the_start_of_the_forecast(rng):
    y = autoregression(rng, [0.8], 50)
    both = fit([y, np.r_[y, [np.nan] * 5]], [1, 2], 9).forecast(9).quantile(BOUNDS)
    assert_allclose(both[1, :4], both[0, 5:], atol=0.05)


def test_steps_whose_lags_are_observed_are_exactly_t(rng):
    y = autoregression(rng, [0, 0, 0.6], 40)
    x = np.column_stack([np.ones(40), y])
    coef, (squares,), *_ = np.linalg.lstsq(x[:-3], y[3:])
    scale = np.sqrt(squares / 35 * (1 + np.diag(x[-3:] @ np.linalg.inv(x[:-3].T @ x[:-3]) @ x[-3:].T)))
    expected = stats.t.ppf(BOUNDS, 35, (x[-3:] @ coef)[:, None], scale[:, None])
    assert_allclose(fit([y], [3], 6, 0).forecast(6).quantile(BOUNDS)[0, :3], expected, rtol=1e-10)


def test_paths_are_joint_and_agree_with_the_table(rng):
    y = autoregression(rng, [1.1, -0.3], 40)
    fitted, draws = fit([y], [1, 2], 10), simulate(y, [1, 2], 10)
    forecast, paths = fitted.forecast(10), fitted.recursion(10).paths(0, 10, 60_000, rng)
    assert error(forecast.quantile(BOUNDS)[0], paths) < 0.01
    assert error(np.quantile(paths.cumsum(axis=1), BOUNDS, axis=0).T, draws.cumsum(axis=1)) < 0.015
    assert_allclose(forecast.cdf(1.5)[0], (paths <= 1.5).mean(axis=0), atol=0.01)
    assert_allclose(forecast.cdf(forecast.quantile(0.9)[..., 0]), 0.9, atol=1e-6)
    assert_allclose(forecast.mean()[0], stats.trim_mean(paths, 0.001), atol=0.06)


@pytest.mark.parametrize("degree", [-1, 1])
def test_the_curve_ahead_has_no_new_noise(rng, degree):
    y = autoregression(rng, [0.8], 60) + 3
    fitted, draws = fit([y], [1, 2], 6, degree), simulate(y, [1, 2], 6, degree, noise=0)
    assert error(fitted.forecast(6, noise=False).quantile(BOUNDS)[0], draws) < 0.015
    assert error(np.quantile(fitted.curves(6, 30_000, rng)[:, 60:], BOUNDS, axis=0).T, draws) < 0.015


def test_explosive_draws_stay_finite_however_far_they_run(rng):
    fitted = fit([1.5 ** np.arange(12) + rng.normal(size=12)], [1], 3000, 0)
    quantiles = fitted.forecast(3000).quantile([0.025, 0.5, 0.975])
    assert np.isfinite(quantiles).all()
    assert (np.diff(quantiles) >= 0).all()
    assert (quantiles[0, :, 1] > 0).all()
    assert np.isfinite(fitted.recursion(3000).paths(0, 3000, 50, rng)).all()


def test_a_forecast_too_large_for_memory_is_refused(rng):
    fitted = fit([rng.normal(size=700)], range(1, 200), 100_000, 0)
    with pytest.raises(PosterityError, match="fewer steps"):
        fitted.recursion(1).mixture(np.array([0]), 100_000, 1024)


@pytest.mark.parametrize(
    ("phi", "lags"), [([1], [1]), ([-0.95], [1, 2]), ([1.6, -0.98], [1, 2, 3]), ([0, 0, 0, 1], [1, 4])]
)
def test_the_chance_of_an_explosive_root(rng, phi, lags):
    y = autoregression(rng, phi, 25)
    companions = np.tile(np.eye(max(lags), k=-1), (20_000, 1, 1))
    companions[:, 0, np.array(lags) - 1] = dense_draws(y, np.array(lags), 0, 20_000, rng)[1]
    expected = (np.abs(np.linalg.eigvals(companions)).max(axis=1) >= 1).mean()
    fitted = fit([y], lags, 0, 0)
    assert expected > 0.01
    assert_allclose(
        explosive_probability(fitted.lags, fitted.lag_coefficients()[0], fitted.posteriors.df), expected, atol=0.015
    )


@pytest.mark.parametrize("dimensions", [1, 3, 24])
def test_the_points_follow_a_multivariate_t(dimensions):
    weights, (points,) = t_points(np.array([7.0]), dimensions, 4096)
    assert_allclose(points * weights @ points.T, np.eye(dimensions) * 7 / 5, atol=0.08)
    assert_allclose(weights @ ((points**2).mean(axis=0) < stats.f.ppf(0.8, dimensions, 7)), 0.8, atol=0.015)


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.sampled_from([[1], [1, 2, 3], [2, 5]]), st.sampled_from([0, 0.05, 0.3]))
def test_neighbours_and_the_horizon_change_no_digit(seed, lags, missing):
    rng = np.random.default_rng(seed)
    series = [np.where(rng.random(n) < missing, np.nan, autoregression(rng, [0.9], n)) for n in (3, 80, 90, 140)]
    together = fit(series, lags, 7)
    quantiles = together.forecast(7).quantile(BOUNDS)
    assert_array_equal(np.isfinite(quantiles).all(axis=(1, 2)), ~together.posteriors.failed)
    for s in np.flatnonzero(~together.posteriors.failed):
        assert_array_equal(fit([series[s]], lags, 4).forecast(4).quantile(BOUNDS)[0], quantiles[s, :4])
        alone = fit([series[s]], lags, 7).recursion(7).paths(0, 7, 5, np.random.default_rng(0))
        assert_array_equal(alone, together.recursion(7).paths(s, 7, 5, np.random.default_rng(0)))


def test_the_level_and_units_of_y_do_not_matter(rng):
    y = autoregression(rng, [0.9], 60)
    y[-2] = np.nan
    plain, moved, tiny = fit([y, 1e9 + y, 1e-60 * y], [1, 2], 12).forecast(12).quantile(BOUNDS)
    assert_allclose(moved - 1e9, plain, atol=1e-4)
    assert_allclose(tiny * 1e60, plain, atol=1e-9)


def test_intervals_cover_on_a_short_series_with_persistent_noise(rng):
    y = 0.5 * np.arange(42) + autoregression(rng, [1.1, -0.3], 42, (2000,))
    bounds = fit(y[:, :30], [1, 2], 12).forecast(12).quantile(BOUNDS)
    held = ((bounds[..., 0] < y[:, 30:]) & (y[:, 30:] < bounds[..., 1])).mean(axis=0)
    assert 0.92 <= held[0] <= 0.97
    assert 0.84 <= held[11] <= 0.97


def test_steady_draws_are_normal_never_repeat_and_are_the_same_for_every_series():
    def draws():
        generator = SteadyGenerator()
        return [generator.standard_normal(size) for size in [(3, 100_000), 400_000, (2, 100_000), 100_000]]

    first = draws()
    every = np.concatenate([each.ravel() for each in first])
    assert len(np.unique(every)) == 1_000_000
    assert stats.kstest(every, "norm").pvalue > 0.01
    first[0][:] = 0
    assert_array_equal(np.concatenate([each.ravel() for each in draws()]), every)

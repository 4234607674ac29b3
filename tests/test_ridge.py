"""ridge(...), against the same model written as correlated noise."""

import numpy as np
import polars as pl
import pytest
from dense_mixture import ar1_covariances, assert_bounds, autoregression, bounds, part, weights, with_gaps

import posterity as po

Q = [0.025, 0.5, 0.975]


def problem(rows, columns, seed):
    """A table whose last three rows are the future, its standardised columns, and its ridge."""
    generator = np.random.default_rng(seed)
    X = generator.standard_normal((rows + 3, columns)) * np.geomspace(0.1, 100, columns) + 7
    y = with_gaps(1 + 20 * X[:rows, 0] - 0.02 * X[:rows, -1] + generator.standard_normal(rows), 5)
    table = pl.DataFrame(X, [f"x{j}" for j in range(columns)]).with_columns(y=np.append(y, [np.nan] * 3))
    fitted = X[:rows][~np.isnan(y)]
    return table, y, (X - fitted.mean(axis=0)) / fitted.std(axis=0), f"ridge({' + '.join(table.columns[:-1])})"


def spreads(columns, count):
    return np.tan(np.pi / 2 * np.arange(0.5, count) / count) / np.sqrt(columns)


@pytest.mark.parametrize(("rows", "columns"), [(60, 8), (30, 70)])
def test_forecasts_equal_the_dense_mixture(rows, columns):
    table, y, Z, ridge = problem(rows, columns, 1)
    flat = np.vander(np.arange(len(Z)), 2)
    parts = [part(y, flat, np.eye(len(Z)) + spread**2 * Z @ Z.T) for spread in spreads(columns, 300)]
    forecast = po.fit(table, f"trend(1) + {ridge}").forecast(3)
    assert_bounds(np.vstack([forecast.quantile(Q), forecast.total().quantile(Q)]), bounds(parts, True), 0.005)


def test_coefficients_are_averaged_ridge_regressions():
    table, y, Z, ridge = problem(40, 6, 2)
    parts = [part(y, np.ones((43, 1)), np.eye(43) + spread**2 * Z @ Z.T) for spread in spreads(6, 300)]
    seen = np.flatnonzero(~np.isnan(y))
    each = [np.linalg.solve(Z[seen].T @ Z[seen] + np.eye(6) / s**2, Z[seen].T @ y[seen]) for s in spreads(6, 300)]
    fit = po.fit(table, ridge)
    mean = fit.posterior.weights @ [one.coef for one in fit.posterior.parts]
    np.testing.assert_allclose(mean[1:] * table[seen, :6].to_numpy().std(axis=0), weights(parts) @ each, atol=1e-4)
    assert "Of the 6 columns in the ridge, 2 have" in repr(fit)


def test_with_noise_it_equals_the_dense_mixture():
    table, y, Z, ridge = problem(40, 5, 3)
    candidates = [(K + s**2 * Z @ Z.T, prior) for K, prior in ar1_covariances(43, 30) for s in spreads(5, 40)]
    parts = [part(y, np.ones((43, 1)), *each) for each in candidates]
    assert_bounds(po.fit(table, f"{ridge} + noise(ar=1)").forecast(3).quantile(Q), bounds(parts, True)[:3], 0.02)


def test_with_a_change_it_equals_the_dense_mixture():
    table, y, Z, ridge = problem(30, 4, 4)
    t = np.arange(1, 34)
    table, y = table.with_columns(pl.col("y") + 2 * (t >= 18)), y + 2 * (t[:30] >= 18)
    covariances = [np.eye(33) + spread**2 * Z @ Z.T for spread in spreads(4, 60)]
    parts = [part(y, np.column_stack([t**0, t >= at]), K, varying=1) for K in covariances for at in range(2, 31)]
    found = po.fit(table, f'{ridge} + changepoint("level")').changepoint_posterior()["probability"]
    np.testing.assert_allclose(found, weights(parts).reshape(60, -1).sum(axis=0), atol=1e-3)


def test_repeated_columns_share_an_effect_and_a_constant_one_is_left_out():
    x = autoregression(5, 5000, 0)
    table = pl.DataFrame({"a": x, "b": x, "c": 0.1 + 0 * x, "y": 4 * x + 0.1 * autoregression(6, 5000, 0)})
    fit = po.fit(table, "ridge(a + b + c)")
    assert fit.coefficients()["term"].to_list() == ["intercept", "a", "b"]
    np.testing.assert_allclose(fit.posterior.coef[1:], 2, atol=0.02)
    assert np.ptp(fit.posterior.linear([0, 1, 1]).interval()) < 0.1
    assert "Left out" in repr(fit)


def test_many_columns_can_be_added_up_with_sum():
    assert str(po.terms.ridge(sum(po.terms.column(name) for name in "abc"))) == "ridge(a + b + c)"

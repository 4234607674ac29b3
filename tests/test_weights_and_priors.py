"""weights=, against statsmodels' WLS and dense mixtures; prior=, against numerical integration."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from dense_mixture import ar1_covariances, assert_agrees, assert_bounds, part
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import posterity as po
from posterity.cli import main

N, Q = 40, [0.025, 0.5, 0.975]
ROLES = {"value": "y", "time": "t"}


def survey(seed=0):
    """Means of n answers each, with a gap. The last three rows are the future, of which the second gives no n."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"t": np.arange(1, N + 4), "x": rng.normal(size=N + 3), "n": rng.integers(1, 50, N + 3) * 1.0})
    y = 3 + 0.1 * table.t - table.x + rng.normal(size=N + 3) / np.sqrt(table.n)
    return table.assign(y=y[:N].drop(7), n=table.n.drop(N + 1))


@settings(max_examples=6)
@given(st.integers(0, 100), st.sampled_from([1e-20, 1.0, 1e12]))
def test_weights_equal_statsmodels(seed, unit):
    table = survey(seed).assign(n=lambda each: each.n.fillna(1) * unit, late=lambda each: 1.0 * (each.t >= 30))
    fit = po.fit(table, "trend(2) + x + step(30)", weights="n", **ROLES)
    peer = smf.wls("y ~ t + I(t**2) + x + late", table, weights=table.n).fit()
    np.testing.assert_allclose(fit.coefficients()[["estimate", "stderr"]].T, [peer.params, peer.bse], rtol=1e-9)
    ahead = peer.get_prediction(table[N:], weights=table.n[N:].to_numpy()).summary_frame()
    np.testing.assert_allclose(fit.forecast(3).interval(), ahead[["obs_ci_lower", "obs_ci_upper"]], rtol=1e-9)
    np.testing.assert_allclose(fit.residuals().residual.dropna(), peer.wresid / peer.scale**0.5, atol=1e-9)
    assert fit.diagnostics().r_squared[0] == pytest.approx(peer.rsquared)


@pytest.mark.parametrize(
    "term", ["", "+ noise(ar=1)", '+ changepoint("level")', '+ changepoint("level") + noise(ar=1)']
)
def test_weighted_models_equal_the_dense_mixture(term):
    table = survey()
    X, root = np.column_stack([table.t**0, table.t, table.x]), table.n.fillna(1).to_numpy() ** -0.5
    noises = list(ar1_covariances(N + 3, 30)) if "noise" in term else [(np.eye(N + 3), 0)]
    designs = [np.column_stack([X, table.t >= at]) for at in range(2, N + 1)] if "change" in term else [X]
    y, varying = table.y[:N].to_numpy(), int("change" in term)
    parts = [part(y, each, root[:, None] * K * root, prior, varying) for K, prior in noises for each in designs]
    assert_agrees(po.fit(pl.from_pandas(table), f"trend(1) + x {term}", weights="n", **ROLES), parts, 0.015)


@pytest.mark.parametrize("model", ["x + ar(2)", "ridge(x) + ar(1)", "x + noise(ar=1)", "spline(x)"])
def test_paths_agree_with_the_table_and_the_weights_unit_does_not_matter(model):
    table = survey().fillna({"n": 1})
    forecast = po.fit(table, model, weights="n", **ROLES).forecast(3)
    assert_bounds(np.quantile(forecast.paths(40_000, seed=0), Q, axis=0).T, forecast.quantile(Q), 0.02)
    scaled = po.fit(table.assign(n=table.n * 1e6), model, weights="n", **ROLES).forecast(3)
    np.testing.assert_allclose(scaled.quantile(Q), forecast.quantile(Q), rtol=1e-6)


def test_both_go_through_panels_updates_saved_fits_and_files(tmp_path, capsys):
    table = pd.concat([survey(seed).assign(id=seed) for seed in range(3)])
    for options in ({"weights": "n"}, {"weights": "n", "prior": {"x": (-2, 0.1)}}):
        whole = po.forecast(table, 3, "trend(1) + x", by="id", **ROLES, **options)
        alone = po.forecast(survey(1), 3, "trend(1) + x", **ROLES, **options)
        np.testing.assert_allclose(whole.upper_95[3:6], alone.upper_95, rtol=1e-10)
        po.fit(table[table.t < 30], "trend(1) + x", by="id", **ROLES, **options).save(tmp_path / "fit")
        updated = po.load(tmp_path / "fit").update(table[table.t >= 30])
        np.testing.assert_allclose(updated.forecast(3).table().upper_95, whole.upper_95, rtol=1e-9)
    table.to_parquet(path := tmp_path / "survey.parquet", index=False)
    out = tmp_path / "out.csv"
    flags = ["--by", "id", "--time", "t", "--value", "y", "--weights", "n", "--prior", "x=-2,0.1"]
    assert (
        main(
            [
                "forecast",
                str(path),
                "--horizon",
                "3",
                "--model",
                "trend(1) + x",
                *flags,
                "--output",
                str(out),
            ]
        )
        == 0
    )
    np.testing.assert_allclose(pd.read_csv(out).upper_95, whole.upper_95, rtol=1e-9)


def test_a_row_of_no_weight_is_left_out_and_counted():
    table = survey()
    table.loc[[3, 4], "n"] = [0, np.nan]
    fit = po.fit(table, "x", weights="n", **ROLES)
    np.testing.assert_allclose(fit.posterior.coef, po.fit(table.drop([3, 4]), "x", weights="n", **ROLES).posterior.coef)
    assert "or a weight: 2 rows" in repr(fit)


def integrated(y, X, mean, deviation, flat_in_sigma=False):
    """(p, 3): quantiles of the coefficients, by a fine grid over log σ. An infinite deviation is a flat prior."""
    sigma, precision = np.geomspace(1e-4, 300, 1500)[:, None, None], deviation**-2.0
    covariance = np.linalg.inv(X.T @ X / sigma**2 + np.diag(precision))
    centre = (covariance @ (X.T @ y / sigma[..., 0] ** 2 + precision * mean)[..., None])[..., 0]
    misfit = ((y - centre @ X.T) ** 2).sum(axis=1) / sigma.ravel() ** 2 + (centre - mean) ** 2 @ precision
    log = (np.linalg.slogdet(covariance)[1] - misfit) / 2 - (len(y) - flat_in_sigma) * np.log(sigma.ravel())
    weights, spread = np.exp(log - log.max()), np.sqrt(covariance.diagonal(0, 1, 2))
    weights /= weights.sum()
    grid = (weights @ centre)[:, None] + (weights @ spread)[:, None] * np.linspace(-6, 6, 401)
    some = weights > 1e-12
    below = np.tensordot(weights[some], stats.norm.cdf(grid, centre[some, :, None], spread[some, :, None]), 1)
    return np.array([np.interp(Q, *each) for each in zip(below, grid, strict=True)])


@pytest.mark.parametrize(
    ("rows", "prior"),
    [
        (N, {"x": (-0.5, 0.05)}),
        (N, {"x": (4, 0.01)}),  # at odds with the data, so that σ has to grow
        (7, {"intercept": (3, 0.5), "t": (0, 0.1)}),
        (N, {"intercept": (0, 1e6), "t": (0.1, 1e-4), "t^2": (0, 1), "x": (0, 1e3)}),
    ],
)
def test_a_prior_equals_numerical_integration(rows, prior):
    table = survey()[:rows].dropna()
    found = po.fit(table, "trend(2) + x", prior=prior, **ROLES).coefficients()
    mean, deviation = np.array([prior.get(name, (0, np.inf)) for name in found.term]).T
    X = np.column_stack([table.t**0, table.t, table.t**2, table.x])
    assert_bounds(
        found[["lower", "estimate", "upper"]].to_numpy(), integrated(table.y.to_numpy(), X, mean, deviation), 0.002
    )


def test_a_prior_identifies_more_columns_than_rows(rng):
    table = pd.DataFrame(rng.normal(size=(12, 30))).add_prefix("x")
    y = table.sum(axis=1) + rng.normal(size=12)
    found = po.fit(table.assign(y=y), " + ".join(table), prior=dict.fromkeys(table, (0.5, 1))).coefficients()
    expected = integrated(y.to_numpy(), np.c_[np.ones(12), table], np.r_[0, [0.5] * 30], np.r_[np.inf, [1] * 30], True)
    assert_bounds(found[["lower", "estimate", "upper"]].to_numpy(), expected, 0.003)


@pytest.mark.parametrize("term", ["", "+ ar(1)", "+ noise(ar=1)", "+ changepoint()", "+ ridge(season(6))"])
def test_a_vague_prior_changes_nothing(term):
    flat, vague = (po.fit(survey(), f"trend(1) + x {term}", prior=prior, **ROLES) for prior in (None, {"x": (0, 1e4)}))
    assert_bounds(vague.forecast(3).quantile(Q), flat.forecast(3).quantile(Q), 0.03)


def test_an_effect_that_the_history_lacks_is_its_prior():
    fit = po.fit(survey(), "trend(1) + x + step(42)", prior={"step(42)": (5, 2)}, **ROLES)
    np.testing.assert_allclose(fit.coefficients().iloc[-1, 1:3].to_list(), [5, 2], rtol=1e-5)
    assert np.ptp(fit.forecast(3).interval()[-1]) > 2 * 1.96 * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "x"}, "'x' is -.* must be above zero"),
        ({"weights": "m"}, "column 'm' that the data lacks"),
        ({"weights": [1, 2]}, "name of a column"),
        ({"prior": {"X1": (0, 1)}}, "names 'X1'.*Did you mean 'x'"),
        ({"prior": {"x": (0, 0)}}, "above zero"),
        ({"prior": {"x": 1}}, "a mean and a standard deviation"),
        ({"prior": {"x": (0, np.nan)}}, "a mean and a standard deviation"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(po.PosterityError, match=message):
        po.fit(survey(), "x", **ROLES, **options)

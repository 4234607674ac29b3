"""What holds for every model with unknowns: its answers agree with each other, whatever the units or the company."""

import pickle

import numpy as np
import polars as pl
import pytest
from dense_mixture import assert_bounds, autoregression, with_gaps
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy import stats

import posterity as po
from posterity.distributions.quadrature import shares, thin
from posterity.models.mixed import search
from posterity.regression.mixtures import scans

Q = [0.025, 0.5, 0.975]
MODELS = [
    "trend(2) + x + noise(ar=2)",
    "trend(1) + noise(ar=1, white=True)",
    "trend(1) + changepoint() + ar(2)",
    'changepoint("level") + x + noise(ar=2)',
    "0 + cycle()",
    "cycle() + ar([1, 3])",
    "ridge(ar(4) + poly(x, 2) + season(6))",
    "ar(1) + ridge(x + lag(x, 1))",
    "ridge(x) + cycle() + changepoint() + noise(ar=1)",
]


def example(seed=0, rows=90):
    t, x = np.arange(rows + 4), autoregression(seed + 100, rows + 4, 0.5)
    y = 30 + x + 2 * np.sin(t / 1.7) + 0.1 * np.maximum(t - 50, 0) + autoregression(seed, rows + 4, 0.5)
    return pl.DataFrame({"time": t, "x": x, "y": with_gaps(y, 11, 12, rows - 2, *range(rows, rows + 4))})


def fit(table, model, **options):
    return po.fit(table, model, time="time", value="y", **options)


@pytest.mark.parametrize(
    ("model", "transform"), [*((model, None) for model in MODELS), (MODELS[0], "log"), (MODELS[2], "sqrt")]
)
def test_paths_totals_and_probabilities_agree_with_the_table(model, transform):
    forecast = fit(example(), model, transform=transform).forecast(4)
    paths, bounds = forecast.paths(20_000, seed=0), forecast.quantile(Q)
    assert_bounds(np.quantile(paths, Q, axis=0).T, bounds, 0.02)
    assert_bounds(np.quantile(paths.sum(axis=1), Q), forecast.total().quantile(Q), 0.03)
    np.testing.assert_allclose(forecast.probability(below=bounds[:, 0]), 0.025, atol=1e-4)


@pytest.mark.parametrize("model", MODELS)
def test_components_and_drawn_curves_agree_with_the_curve(model):
    fitted = fit(example(), model)
    curve = fitted.fitted(4)["lower", "estimate", "upper"].to_numpy()
    known = ~np.isnan(curve[:, 1])
    (part,) = fitted._run.each(lambda part: part, 4)
    draws = part.estimate.curve_draws(part.block, 0, 600, np.random.default_rng(0))
    assert_bounds(np.quantile(draws[:, known], Q, axis=0).T, curve[known], 0.25)
    summed = fitted.components(4)["estimate"].to_numpy().reshape(-1, len(curve)).sum(axis=0)
    assert np.nanmax(abs(summed - curve[:, 1]) / np.ptp(curve, axis=1)) < 0.3
    assert np.isfinite(summed[-1])
    assert fitted.residuals()["residual"].pow(2).mean() == pytest.approx(0.95, abs=0.1)


@pytest.mark.parametrize("model", MODELS)
def test_a_series_does_not_depend_on_its_neighbours_or_its_units(model):
    tables = [example(seed, rows).with_columns(key=seed) for seed, rows in enumerate([90, 70, *[60] * 3])]
    together = po.fit(pl.concat(tables), model, by="key", time="time", value="y").forecast(4).quantile(Q)
    np.testing.assert_allclose(fit(tables[0], model).forecast(4).quantile(Q), together[0], rtol=1e-12)
    scaled = fit(tables[1].with_columns(pl.col("y") * 1e-40, pl.col("x") * 1e20), model).forecast(4).quantile(Q)
    assert_bounds(scaled * 1e40, together[1], 1e-3)


@pytest.mark.parametrize("model", MODELS)
def test_doubling_the_grids_changes_little(model, monkeypatch):
    usual = fit(example(1, 250), model).forecast(4).quantile(Q)
    for module, name in [(search, "GRID"), (search, "COMPONENTS"), (scans, "OVERSAMPLING")]:
        monkeypatch.setattr(module, name, 2 * getattr(module, name))
    assert_bounds(fit(example(1, 250), model).forecast(4).quantile(Q), usual, 0.01)


@pytest.mark.parametrize("model", ["cycle() + noise(ar=1)", 'ridge(x) + changepoint("level") + noise(ar=2)'])
def test_a_long_series_gets_the_same_answer_without_the_shortcut(model, monkeypatch):
    t, x = np.arange(search.LONG + 104), autoregression(1, search.LONG + 104, 0)
    y = x + 3 * np.sin(t / 40) + 2.5 * np.sin(2 * t) + 4 * (t > 900) + autoregression(2, len(t), 0.6)
    table = pl.DataFrame({"time": t, "x": x, "y": with_gaps(y, 7, 500, *t[-4:])})
    short = fit(table, model)
    monkeypatch.setattr(search, "_MISPLACED", 0)  # which distrusts it
    full = fit(table, model)
    assert not np.array_equal(short.posterior.weights, full.posterior.weights)
    assert_bounds(short.forecast(4).quantile(Q), full.forecast(4).quantile(Q), 0.005)
    assert_bounds(short.posterior.quantile(Q), full.posterior.quantile(Q), 0.02)


def test_the_residuals_are_those_of_the_likeliest_change():
    y = autoregression(3, 3000, 0) + 0.15 * (np.arange(1, 3001) >= 2900)
    found = po.fit(y, 'changepoint("level")')
    expected = po.fit(y, f"step({found.changepoint()['most_probable'][0]})").residuals()["residual"]
    np.testing.assert_allclose(found.residuals()["residual"], expected, atol=1e-9)


def test_a_series_that_fails_leaves_the_rest_of_its_batch_alone():
    model, rows = "trend(1) + changepoint() + noise(ar=1)", [40, 41, 42, 43, 44, 45, 46, 47] * 3
    tables = [example(seed, count).with_columns(key=seed) for seed, count in enumerate(rows)]
    tables[9] = tables[9].with_columns(y=pl.when(pl.col("time") % 20 == 0).then("y"))
    with pytest.warns(po.PosterityWarning, match="Too few rows: 3 usable"):
        panel = po.fit(pl.concat(tables), model, by="key", time="time", value="y")
    for key in (1, 10, 17):
        alone = fit(tables[key], model)
        for ask in (po.Fit.coefficients, po.Fit.changepoint_posterior, po.Fit.residuals, po.Fit.fitted):
            assert_frame_equal(ask(panel).filter(key=key).select(ask(alone).columns), ask(alone), rel_tol=1e-11)


def test_lags_beside_a_certain_change_forecast_as_the_plain_model_does():
    y = with_gaps(autoregression(2, 80, 0.7, -0.2) + 200 * (np.arange(1, 81) >= 40), 78)
    table = pl.DataFrame({"time": np.arange(1, 81), "y": y})
    found = fit(table, 'ar(2) + changepoint("level")')
    expected = fit(table, f"ar(2) + step({found.changepoint()['estimate'][0]})").forecast(12).quantile(Q)
    assert_bounds(found.forecast(12).quantile(Q), expected, 0.015)


def test_the_joint_posterior():
    fitted = fit(example(), "trend(1) + x + noise(ar=1)")
    posterior, table = pickle.loads(pickle.dumps(fitted.posterior)), fitted.coefficients()
    assert posterior.names == ("intercept", "t", "x")
    np.testing.assert_allclose(posterior.interval(), table["lower", "upper"].to_numpy())
    np.testing.assert_allclose(np.array([posterior.coef, posterior.stderr]).T, table["estimate", "stderr"].to_numpy())
    densities = [
        stats.multivariate_t(each.coef, each.scale_matrix, each.df).pdf(posterior.coef) for each in posterior.parts
    ]
    assert posterior.logpdf(posterior.coef) == pytest.approx(np.log(posterior.weights @ densities))
    draws, row = posterior.sample(40_000, seed=0), [0, 45, 0.5]
    assert_bounds(np.quantile(draws.coef @ row, Q), posterior.linear(row).quantile(Q), 0.02)
    assert_bounds(np.quantile(posterior.linear(row).sample(40_000, 0), Q), posterior.linear(row).quantile(Q), 0.02)
    assert draws.sigma.mean() == pytest.approx(posterior.sigma, rel=0.02)


def test_updating_and_saving_equal_fitting_again(tmp_path):
    table, model = example().head(90), "trend(1) + changepoint() + noise(ar=1)"
    fit(table.head(70), model).update(table.tail(20)).save(tmp_path / "fit.posterity")
    assert po.load(tmp_path / "fit.posterity").forecast(3).table().equals(fit(table, model).forecast(3).table())


@pytest.mark.parametrize("model", MODELS)
@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([0.0, 0.0, 1.0, -3.5, 1e9, np.nan]), min_size=1, max_size=16))
def test_any_short_series_gets_an_ordered_forecast_or_a_refusal(model, values):
    rows = np.arange(len(values) + 2)
    table = pl.DataFrame({"time": rows, "x": np.sin(rows), "y": [*values, np.nan, np.nan]})
    try:
        fitted = fit(table, model)
    except po.PosterityError:
        return
    assert (np.diff(fitted.forecast(2).quantile(Q)) >= 0).all()
    assert "nan" not in repr(fitted)


@pytest.mark.parametrize("model", ["noise(ar=2)", "changepoint()", "cycle()", "ridge(season(4))", MODELS[-1]])
def test_a_constant_series_stays_constant(model):
    np.testing.assert_allclose(fit(example().with_columns(y=0 * pl.col("y") + 5), model).forecast(2).interval(), 5)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("ar(1) + noise(ar=1)", "cannot be told apart"),
        ("ridge(ar(3)) + noise(ar=1)", "cannot be told apart"),
        ("cycle() + noise(ar=1, white=True)", r"Use noise\(ar=2\)"),
        ("auto() + changepoint()", "auto"),
        ("season(100, harmonics=43) + cycle()", "Give at least 91 complete rows"),
        ("trend(1) + poly(x, 2) + lag(x, 89) + noise(ar=1)", "Too few rows: 1 usable"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(po.PosterityError, match=message):
        fit(example(), model)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(1, 40), st.floats(0, 8))
def test_thinning_keeps_the_distribution(seed, count, unevenness):
    weights = shares(unevenness * np.random.default_rng(seed).standard_normal((2, 200)))[0].ravel()
    chosen, kept = thin(weights, np.array([200, 400]), np.array([count, count]))
    assert np.bincount(chosen // 200).max() <= count
    assert abs(np.bincount(chosen, kept, 400).cumsum() - weights.cumsum()).max() <= 0.5 / count + 1e-5


def test_thinning_is_not_upset_by_a_weight_that_rounding_loses():
    weights = np.concatenate([np.full(50_000, 0.1), [1e-11], np.zeros(1000)])
    assert len(thin(weights, np.array([len(weights)]), np.array([50_000]))[0]) == 50_000

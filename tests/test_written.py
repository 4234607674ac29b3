"""Written models on blocks of series, against statsmodels."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal
from statsmodels.stats.diagnostic import acorr_ljungbox
from statsmodels.tsa.stattools import acf

from posterity.calendars.number_calendar import NumberCalendar
from posterity.models.diagnostics import autocorrelation, ljung_box
from posterity.models.interface import Settings
from posterity.models.written.estimate import WrittenEstimator
from posterity.panel.block import Block
from posterity.terms import as_model

BOUNDS = [0.025, 0.975]


def fit(model, *series, horizon=0, power=None, lower=None, **covariates):
    """The estimate and its block. Times are 1, 2, 3, …"""
    lengths = np.array([len(each) for each in series])
    rows = lengths.max() + horizon
    values = np.array([np.r_[each, np.full(rows - len(each), np.nan)] for each in series])
    covariates = {name: np.tile(column, (len(series), 1)) for name, column in covariates.items()}
    block = Block(NumberCalendar(), np.zeros(len(series)), lengths, np.arange(1.0, rows + 1)[None], values, covariates)
    return WrittenEstimator(as_model(model), Settings(power, lower)).estimate(block, {}), block


def said(model, y, **options):
    written, block = fit(model, y, **options)
    return " ".join(written.findings(block, 0))


def persistent(rng, n, phi=0.8):
    return signal.lfilter([1], [1, -phi], rng.normal(size=n))


@pytest.fixture
def priced(rng):
    """A fit of 40 points with 6 ahead, statsmodels' fit of the same, and all 46 rows of columns."""
    t, price = np.arange(1.0, 47), rng.normal(size=46)
    x = np.column_stack([t**0, t, t**2, np.cos(t * np.pi / 6), np.sin(t * np.pi / 6), price])
    y = (x @ [50, 1, -0.01, 3, 1, -2] + rng.normal(size=46))[:40]
    return *fit("trend(2) + sinusoid(12) + price", y, horizon=6, price=price), sm.OLS(y, x[:40]).fit(), x


def test_five_points_give_students_interval():
    written, block = fit("trend(1)", [882, 876, 879, 871, 867], horizon=1)
    assert_allclose(written.forecast(block, 1).quantile(BOUNDS).ravel(), [851.59, 877.41], atol=0.005)


def test_coefficients_curve_and_forecast_are_those_of_least_squares(priced):
    written, block, ols, x = priced
    assert_allclose(written.coefficients().quantile(BOUNDS)[0], ols.conf_int(), rtol=1e-9)
    assert_allclose(written.coefficients().spread()[0], ols.bse, rtol=1e-9)
    assert_allclose(written.posterior(0).coef, ols.params, rtol=1e-9)
    prediction = ols.get_prediction(x)
    assert_allclose(written.curve(block, 0.8)[0], np.c_[prediction.predicted_mean, prediction.conf_int(alpha=0.2)])
    assert_allclose(written.forecast(block, 6).quantile(BOUNDS)[0], prediction.conf_int(obs=True)[40:])


def test_diagnostics_are_those_of_least_squares(priced):
    written, block, ols, _ = priced
    statistics = {name: column.item() for name, column in written.statistics(block).items()}
    expected = {"sigma": ols.scale**0.5, "df": 34, "r_squared": ols.rsquared, "p_explosive": 0, "influential": 0}
    assert statistics == pytest.approx(expected)
    assert_allclose(written.residuals(block)[0], np.r_[ols.resid / ols.scale**0.5, [np.nan] * 6], atol=1e-9)
    assert_allclose(written.influence(block)[0, :40], ols.get_influence().cooks_distance[0], atol=1e-10)
    assert written.findings(block, 0) == []


def test_totals_paths_and_curve_draws_agree_with_the_closed_forms(priced, rng):
    written, block, ols, x = priced
    weights = np.array([[1.0, 1, 1, 1, 1, 1], [0, 0, 0, 1, 1, 0.5]])
    sums = weights @ x[40:]
    total = written.total(block, weights[None])
    assert_allclose(total.spread()[0] ** 2, np.diag(sums @ ols.cov_params() @ sums.T + ols.scale * weights @ weights.T))
    paths = written.paths(block, 6, 50_000, [rng])[0]
    assert_allclose(np.quantile(paths @ weights.T, BOUNDS, axis=0).T, total.quantile(BOUNDS)[0], atol=0.2)
    curves = written.curve_draws(block, 0, 20_000, rng)
    assert_allclose(np.quantile(curves, [0.5, 0.1, 0.9], axis=0).T, written.curve(block, 0.8)[0], atol=0.04)


@pytest.mark.parametrize(("model", "options"), [("ar(1)", {}), ("1", {"power": 0.0}), ("1", {"lower": 0.0})])
def test_a_total_has_no_closed_form_with_lags_a_transform_or_a_floor(rng, model, options):
    written, block = fit(model, 1 + rng.random(20), horizon=2, **options)
    assert written.total(block, np.ones((1, 1, 2))) is None


def test_components_add_up_to_the_curve(priced, rng):
    written, block, ols, x = priced
    components = written.components(block, 0.95)
    assert_allclose(np.sort(components["price"][0, :, 1:]), np.sort(np.outer(x[:, 5], ols.conf_int()[5])))
    assert_allclose(sum(components.values())[..., 0], written.curve(block, 0.95)[..., 0])

    written, block = fit("trend(1) + ar(2)", 20 + persistent(rng, 200), horizon=5)
    parts, curve = sum(written.components(block, 0.95).values())[0, :, 0], written.curve(block, 0.95)[0, :, 0]
    assert np.isfinite(curve[2:]).all()
    assert_allclose(parts[:201], curve[:201])
    assert_allclose(parts, curve, atol=0.02)


@pytest.mark.parametrize(("power", "forward", "back"), [(0.0, np.log, np.exp), (0.5, np.sqrt, np.square)])
def test_a_transform_is_undone_in_every_result(rng, power, forward, back):
    y = back(8 + 0.1 * persistent(rng, 40))
    (written, block), (plain, inner) = fit("ar(1)", y, horizon=4, power=power), fit("ar(1)", forward(y), horizon=4)
    assert_allclose(written.forecast(block, 4).quantile(BOUNDS), back(plain.forecast(inner, 4).quantile(BOUNDS)))
    assert_allclose(written.curve(block, 0.9), back(plain.curve(inner, 0.9)))
    ours, theirs = ([np.random.default_rng(3)] for _ in range(2))
    assert_allclose(written.paths(block, 4, 9, ours), back(plain.paths(inner, 4, 9, theirs)))


def test_a_floor_holds_for_tables_and_paths(rng):
    written, block = fit("ar(1)", rng.poisson(0.5, 50), horizon=3, lower=0.0)
    assert_array_equal(written.forecast(block, 3).quantile(0.025), 0)
    assert written.paths(block, 3, 500, [rng]).min() == 0


@pytest.mark.parametrize("model", ["trend(1)", "trend(1) + ar(1)"])
def test_bad_series_are_named_and_the_rest_go_on(rng, model):
    good = 1 + rng.random(12)
    written, block = fit(model, np.r_[good[:6], 0, good[7:]], good, [1.0, 2], [np.nan], horizon=2, power=0.0)
    assert sorted(written.problems) == [0, 2, 3]
    assert "the value at 7 is 0" in written.problems[0]
    assert "Too few rows" in written.problems[2]
    written = pickle.loads(pickle.dumps(written))
    results = [
        written.coefficients().quantile(0.5),
        written.forecast(block, 2).mean(),
        written.paths(block, 2, 3, rng.spawn(4)),
        written.curve(block, 0.9)[:, 1:],
        written.components(block, 0.9)["trend"],
        written.influence(block)[:, 1:12],
        *written.statistics(block).values(),
    ]
    for result in results:
        assert np.isfinite(result[1]).all()
        assert np.isnan(result[[0, 2, 3]]).all()


def test_a_root_refuses_negatives_but_takes_zeros():
    written, _ = fit("1", [1.0, 0, 2, 3], [1.0, -2, 3, -4], power=0.5)
    assert list(written.problems) == [1]
    assert "the value at 2 is -2" in written.problems[1]


@pytest.mark.parametrize(
    ("model", "y", "ahead"),
    [
        ("trend(1)", [2, 4, 6, 8], [10, 12, 14]),
        ("ar(1)", [1, 2, 4, 8, 16], [32, 64, 128]),
        ("0 + ar(2)", [1, 1, 2, 3, 5, 8, np.nan, 21], [34, 55, 89]),
    ],
)
def test_a_perfect_fit_has_no_width(rng, model, y, ahead):
    written, block = fit(model, y, horizon=3)
    assert_allclose(written.forecast(block, 3).quantile(BOUNDS)[0].T, [ahead, ahead], rtol=1e-12)
    assert_allclose(written.paths(block, 3, 2, [rng])[0], [ahead, ahead], rtol=1e-12)
    assert np.isfinite(list(written.statistics(block).values())).all()
    assert "exactly" in said(model, y)


@pytest.mark.parametrize("gap", [-2, -1])
def test_a_forecast_crosses_a_row_with_neither_value_nor_covariate(rng, gap):
    price = rng.normal(size=203)
    y = signal.lfilter([1], [1, -0.5, -0.3], price[:200] + rng.normal(size=200))
    written, block = fit("price + ar(2)", y, horizon=3, price=price)
    whole = written.forecast(block, 3).quantile(BOUNDS)
    y[gap] = price[200 + gap] = np.nan
    written, block = fit("price + ar(2)", y, horizon=3, price=price)
    gappy = written.forecast(block, 3).quantile(BOUNDS)
    assert (np.diff(gappy)[0, 0] > np.diff(whole)[0, 0]).all()
    assert_allclose(gappy, whole, atol=1.5)


def test_rows_that_are_left_out_are_counted(rng):
    y, price = rng.normal(size=(2, 60))
    y[20] = price[40] = np.nan
    text = said("price + ar(2)", y, price=price)
    assert "lack of a lag: 4 rows (2 at the start, 2 after gaps)" in text
    assert "lack of a covariate: 1 row." in text


def test_a_column_that_is_left_out_is_named_and_has_no_effect(rng):
    y = rng.normal(size=30)
    (written, block), (plain, _) = fit("trend(1, knots=[32])", y, horizon=5), fit("trend(1)", y, horizon=5)
    assert "knot(32)" in written.findings(block, 0)[0]
    assert np.isnan(written.coefficients().quantile(0.5)[0, 2])
    assert_allclose(written.forecast(block, 5).quantile(BOUNDS), plain.forecast(block, 5).quantile(BOUNDS))


def test_autocorrelated_residuals_get_a_model_that_cures_them(rng):
    y = persistent(rng, 200)
    assert all(
        f'"{model}"' in said("trend(1)", y) for model in ("trend(1) + noise(ar=1)", "trend(1) + ar(1)", "auto()")
    )
    assert "autocorrelated" not in said("trend(1) + ar(1)", y)
    assert '"ar([1, 4])"' in said("ar(1)", signal.lfilter([1], [1, 0, 0, 0, -0.7], rng.normal(size=200)))


def test_explosive_roots_and_influential_points_are_reported(rng):
    assert "explosive root with probability 1.00" in said("ar(1)", 1.2 ** np.arange(30) + rng.normal(size=30))
    y = rng.normal(size=120)
    y[60] = 9
    assert "Cook's distance: 61 (" in said("trend(1) + season(12)", y)


def test_sound_models_are_seldom_doubted(rng):
    written, block = fit("trend(1)", *rng.normal(size=(2000, 80)))
    assert (written.statistics(block)["influential"] > 0).mean() < 0.07
    residuals = written.residuals(block)
    residuals[rng.random(residuals.shape) < 0.3] = np.nan
    assert 0.03 < (ljung_box(residuals) < 0.05).mean() < 0.08


def test_autocorrelation_and_ljung_box_agree_with_statsmodels(rng):
    whole = persistent(rng, 100, 0.2)
    gappy = np.where(rng.random(100) < 0.1, np.nan, whole)
    expected = [acf(each, nlags=5, missing="conservative")[1:] for each in (whole, gappy)]
    assert_allclose(autocorrelation(np.array([whole, gappy]), 5), expected)
    assert_allclose(ljung_box(whole[None]), acorr_ljungbox(whole, [10])["lb_pvalue"])


def test_too_few_or_constant_residuals_have_no_test():
    assert np.isnan(ljung_box(np.array([[1, -1, 2, np.nan, np.nan], [0, 0, 0, 0, 0], [np.nan] * 5]))).all()


def test_an_update_equals_fitting_all_the_rows(rng):
    y = np.exp(0.1 * persistent(rng, 60))
    early, _ = fit("trend(1) + ar(2)", y[:20], y[:40], power=0.0)
    whole, block = fit("trend(1) + ar(2)", y, horizon=4, power=0.0)
    updated = early.update(np.array([1]), block, np.array([40]))
    assert_allclose(updated.forecast(block, 4).quantile(BOUNDS), whole.forecast(block, 4).quantile(BOUNDS), rtol=1e-10)

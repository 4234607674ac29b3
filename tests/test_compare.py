"""compare, against refits at every row and against dense evidences."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from dense_mixture import ar1_covariances, autoregression, part, with_gaps
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import posterity as po
from posterity.cli import main

T = np.arange(1.0, 61)


def scores(result):
    return dict(zip(*(result.table()[name].to_list() for name in ("model", "log_score")), strict=True))


def refitted(y, X, start):
    """The log density of each value from row `start` on, by least squares on the complete rows before it."""
    complete, densities = ~np.isnan(y + X.sum(axis=1)), np.full(len(y), np.nan)
    for row in np.flatnonzero(complete)[complete[:start].sum() :]:
        fit = sm.OLS(y[:row][complete[:row]], X[:row][complete[:row]]).fit()
        ahead = fit.get_prediction(X[row])
        densities[row] = stats.t.logpdf(y[row], fit.df_resid, ahead.predicted_mean[0], ahead.se_obs[0])
    return densities


@settings(max_examples=4)
@given(st.integers(0, 1000))
def test_scores_equal_refits_over_the_rows_in_common(seed):
    y = with_gaps(np.exp(2 + 0.02 * T + 0.1 * autoregression(seed, 60, 0.5)), 30)
    lag, log_trend = np.column_stack([T**0, np.r_[np.nan, y[:-1]]]), refitted(np.log(y), np.vander(T, 2), 14)
    each = np.array([refitted(y, np.vander(T, 3), 14), refitted(y, lag, 14), log_trend - np.log(y)])
    each = each[:, ~np.isnan(each.sum(axis=0))]
    table = po.compare(y, ["trend(2)", "ar(1)", "log(y) ~ trend(1)"], start=15).table()
    assert table.columns == ["model", "log_score", "difference", "stderr", "weight"]
    each = each[np.argsort(-each.sum(axis=1))]
    np.testing.assert_allclose(table["log_score"], each.sum(axis=1), rtol=1e-9)
    np.testing.assert_allclose(table["difference"], (each - each[0]).sum(axis=1), atol=1e-8)
    np.testing.assert_allclose(table["stderr"], (each - each[0]).std(axis=1, ddof=1) * each.shape[1] ** 0.5, atol=1e-8)
    np.testing.assert_allclose(table["weight"], special.softmax(each.sum(axis=1)), atol=1e-9)


def test_a_mixture_scores_the_ratio_of_its_evidences():
    y, X = with_gaps(autoregression(1, 60, 0.7), 40), np.vander(T, 2)

    def log_evidence(rows):
        each = [part(y[:rows], X[:rows], K, prior) for K, prior in ar1_covariances(rows)]
        df = each[0].df
        return special.logsumexp([one.log_weight for one in each]) + special.gammaln(df / 2) - df / 2 * np.log(np.pi)

    found = scores(po.compare(y, ["trend(1) + noise(ar=1)", "trend(1)"], start=13))
    assert found["trend(1) + noise(ar=1)"] == pytest.approx(log_evidence(60) - log_evidence(12), abs=0.01)


def test_a_change_is_scored_under_a_prior_worth_one_row():
    y = autoregression(2, 60, 0) + (T > 35)

    def log_factor(n):
        left = [
            sm.OLS(y[:n], np.column_stack([T[:n] ** 0, T[:n] >= at])).fit().ssr / (n * y[:n].var()) for at in T[1:n]
        ]
        return np.log(np.mean(((1 + n * np.array(left)) / (1 + n)) ** (-(n - 1) / 2)) / np.sqrt(1 + n))

    found = scores(po.compare(y, ["1", 'changepoint("level")'], start=11))
    assert found['changepoint("level")'] - found["1"] == pytest.approx(log_factor(60) - log_factor(10), abs=1e-4)


def best(values, models, **options):
    count, length = values.shape
    data = {"id": np.arange(count).repeat(length), "t": np.tile(np.arange(length), count), "y": values.ravel()}
    return po.compare(data, models, by="id", time="t", **options).table()["model"].to_numpy().reshape(count, -1)[:, 0]


def test_it_picks_a_degree_an_order_a_transform_and_whether_there_was_a_change(rng):
    t, noise = np.linspace(-1, 1, 200), rng.normal(size=(40, 200))
    assert np.mean(best(4 * t**3 + noise / 2, [f"trend({k})" for k in range(1, 7)]) == "trend(3)") > 0.85
    assert np.mean(best(autoregression(0, (40, 200), 0.9, -0.4), [f"ar({k})" for k in range(1, 6)]) == "ar(2)") > 0.8
    assert set(best(np.exp(t + noise / 5), ["trend(2)"], transform=[None, "sqrt", "log"])) == {"log(y) ~ trend(2)"}
    models = ["trend(1)", "trend(1) + changepoint()"]
    assert np.mean(best(t + noise, models) == models[0]) > 0.7
    assert np.mean(best(3 * np.maximum(t, 0) + noise, models) == models[1]) > 0.95


def test_a_long_season_is_not_charged_for_its_first_turn(rng):
    days = pd.date_range("2020", periods=1100)
    y = pd.Series(0.7 * np.sin(2 * np.pi * np.arange(1100) / 365.25) + rng.normal(size=1100), days)
    assert "season(year) is clearly best" in repr(po.compare(y, ["1", "season(year)"]))


def test_weights_do_not_depend_on_the_units(rng):
    table = pd.DataFrame({"x": rng.uniform(1, 2, 50), "y": rng.gamma(30, 1, 50)})
    models = ["x", "log(y) ~ log(x)", "ridge(x) + noise(ar=1)", "spline(x)", "cycle()", "auto()"]
    first, second = (po.compare(each, models, value="y").table() for each in (table, table * [1e-3, 1e6]))
    np.testing.assert_allclose(first.weight, second.weight, atol=1e-4)


def test_auto_is_scored_by_its_own_forecasts(rng):
    y = 50 + rng.normal(size=24).cumsum()
    chances = [
        po.fit(y[:row]).forecast(1).probability(above=y[row] - 0.01, below=y[row] + 0.01) for row in range(18, 24)
    ]
    assert scores(po.compare(y, ["auto()", "1"], start=19))["auto()"] == pytest.approx(
        np.log(np.array(chances) / 0.02).sum(), abs=0.3
    )


def test_it_says_whether_the_data_can_tell_and_draws_it(rng, tmp_path):
    table = pd.DataFrame({"<b>x</b>": rng.normal(size=80), "z": rng.normal(size=80), "y": rng.normal(size=80)})
    result = po.compare(table, ['column("<b>x</b>")', "z"], value="y")
    assert "cannot tell it from" in repr(result)
    page = result.report(tmp_path / "models.html").read_text()
    assert "Standard error" in page
    assert "<b>x" not in page


def test_a_series_that_one_model_cannot_take_has_nulls_and_the_reason(rng, tmp_path):
    table = pd.DataFrame({"id": np.repeat(["a", "b"], 30), "y": np.r_[rng.gamma(9, size=30), rng.normal(size=30)]})
    with pytest.warns(po.PosterityWarning, match=r"Under log\(y\) ~ 1: The log needs"):
        result = po.compare(table, ["1"], by="id", transform=[None, "log"])
    assert result.table().log_score.isna().to_list() == [False, False, True, True]
    np.testing.assert_allclose(
        result.table().log_score[:2], po.compare(table.y[:30], ["1", "log(y) ~ 1"]).table().log_score
    )
    assert "of 1 series" in result.report(tmp_path / "models.html").read_text()


@pytest.mark.parametrize(
    ("y", "models", "message"),
    [
        (T**0.5, ["ar(1)"], "at least two"),
        (T, ["1", "trend(1)"], "fits the values exactly"),
        (T[:4] ** 0.5, ["1", "trend(1)"], "Fewer than 3"),
    ],
)
def test_what_cannot_be_compared_is_refused(y, models, message):
    with pytest.raises(po.PosterityError, match=message):
        po.compare(y, models)


def test_the_command_compares_and_a_prior_goes_to_the_models_that_have_its_column(rng, tmp_path):
    table = pd.DataFrame({"x": rng.normal(size=40), "y": rng.gamma(20, size=40)})
    table.to_csv(path := tmp_path / "table.csv", index=False)
    flags = ["--model", "x", "--model", "log(y) ~ 1", "--prior", "x=0,0.001", "--output", str(tmp_path / "out.csv")]
    assert main(["compare", str(path), "--value", "y", "--start", "6", *flags]) == 0
    found = pd.read_csv(tmp_path / "out.csv").set_index("model").log_score
    expected = scores(po.compare(table.y, ["1", "log(y) ~ 1"], start=6))
    np.testing.assert_allclose([found["x"], found["log(y) ~ 1"]], [expected["1"], expected["log(y) ~ 1"]], atol=0.01)


def test_one_fit_of_a_long_series_scores_auto_as_refits_do(monkeypatch):
    y = 50 + autoregression(0, 12_000, 0.7)
    monkeypatch.setattr("posterity.questions.compare._REFITTED_STEPS", 1)
    shared = scores(po.compare(y, ["auto()", "1"]))
    monkeypatch.setattr("posterity.questions.compare._LONG", 20_000)
    assert shared["auto()"] == pytest.approx(scores(po.compare(y, ["auto()", "1"]))["auto()"], abs=0.1)

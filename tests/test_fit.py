"""`fit` against published results and statsmodels, through each kind of table."""

import datetime
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf

import posterity as po


@pytest.fixture
def sales(rng):
    dates = pd.date_range("2015-01-01", periods=72, freq="MS")
    frames = []
    for store, count in [("b", 72), ("c", 40), ("a", 60)]:
        price, weather = rng.normal(10, 1, count), rng.choice(["rain", "sun"], count)
        value = 100 + 0.5 * np.arange(count) - 2 * price + 3 * (weather == "sun") + rng.normal(size=count)
        frames.append(
            pd.DataFrame({"store": store, "date": dates[-count:], "sales": value, "price": price, "weather": weather})
        )
    return pd.concat(frames, ignore_index=True)


def test_every_nist_set_has_twelve_and_a_half_digits(public_data):
    for name, certified in json.loads((public_data / "nist" / "certified.json").read_text()).items():
        covariates = [f"poly({x}, {certified['degree'] or 1})" for x in certified["covariates"] or ["x"]]
        model = " + ".join(["1" if certified["intercept"] else "0", *covariates])
        table = po.fit(
            pl.read_csv(public_data / "nist" / f"{name}.csv", infer_schema_length=None), model
        ).coefficients()
        for ours, key in ((table["estimate"], "estimates"), (table["stderr"], "standard_errors")):
            right = np.array(certified[key], float)
            assert (np.abs(ours.to_numpy() - right) <= 10**-12.5 * np.where(right == 0, 1, np.abs(right))).all(), name


def test_published_population_results(public_data):
    fit = po.fit(public_data / "files" / "fred_POPTHM.csv", "trend(1)")
    np.testing.assert_allclose(fit.coefficients()["estimate"], [174575.148609, 213.235255], atol=1e-6)
    np.testing.assert_allclose(fit.coefficients()["stderr"], [198.060, 0.433], atol=1e-3)
    assert fit.posterior.df == 789
    np.testing.assert_allclose(fit.forecast(2).interval(0.95)[1], [338194.764740, 349146.647492], atol=1e-6)
    assert fit.fitted(2).row(-1)[1:] == pytest.approx([343670.706116, 343281.182823, 344060.229409], abs=1e-6)


def test_published_seasonal_and_autoregressive_results(public_data):
    deaths = po.fit(public_data / "files" / "r_USAccDeaths.csv", "trend(2) + season(12, harmonics=3)").coefficients()
    printed = [9957.8596, -72.0713, 0.8285, -734.1366, -757.6844, 417.1503, 75.5988, 156.7378, -198.0336]
    np.testing.assert_allclose(deaths["estimate"], printed, atol=1e-4)
    sunspots = po.fit(public_data / "files" / "silso_SN_y_tot_V2.0.csv", "ar(2)", time=1, value=2)
    np.testing.assert_allclose(sunspots.posterior.coef, [24.45610705, 1.38803272, -0.69646032], atol=1e-8)
    np.testing.assert_allclose(sunspots.posterior.stderr, [2.38354959, 0.04020495, 0.04016048], atol=1e-8)
    assert sunspots.forecast(1).table()["median"][0] == pytest.approx(151.77899784, abs=1e-8)


def test_each_series_of_a_panel_matches_statsmodels(sales):
    fit = po.fit(sales.sample(frac=1, random_state=0), "trend(1) + price + weather", by="store")
    table, checks, curve = fit.coefficients(0.9), fit.diagnostics(), fit.fitted(level=0.9)
    assert fit.keys["store"].tolist() == ["a", "b", "c"]
    assert list(table) == ["store", "term", "estimate", "stderr", "lower", "upper", "p_positive"]
    for store, rows in sales.groupby("store"):
        rows = rows.assign(t=np.arange(1, len(rows) + 1), sun=(rows.weather == "sun") * 1.0)
        peer = smf.ols("sales ~ t + price + sun", rows).fit()
        ours = table[table.store == store]
        np.testing.assert_allclose(ours[["estimate", "stderr"]], np.c_[peer.params, peer.bse], rtol=1e-9)
        np.testing.assert_allclose(ours[["lower", "upper"]], peer.conf_int(0.1), rtol=1e-9)
        np.testing.assert_allclose(2 * np.minimum(ours.p_positive, 1 - ours.p_positive), peer.pvalues, atol=1e-9)
        np.testing.assert_allclose(
            curve[curve.store == store][["lower", "upper"]], peer.get_prediction().conf_int(alpha=0.1)
        )
        np.testing.assert_allclose(fit[store].residuals().influence, peer.get_influence().cooks_distance[0])
        assert checks[checks.store == store].r_squared.item() == pytest.approx(peer.rsquared)


def test_components_add_up_to_the_curve(sales):
    fit = po.fit(sales, "trend(1) + season(12) + price + weather", by="store")
    parts = fit.components()
    assert parts.component.unique().tolist() == ["trend", "season(12)", "price", "weather"]
    np.testing.assert_allclose(parts.groupby(["store", "date"]).estimate.sum(), fit.fitted().estimate)


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, pa.Table.from_pandas])
def test_a_table_comes_back_as_its_own_kind(sales, convert):
    data = convert(sales)
    fit = po.fit(data, "trend(1)", value="sales", by="store")
    tables = [fit.keys, fit.problems, fit.coefficients(), fit.fitted(), fit.design(), fit.forecast(2).table()]
    assert {type(table) for table in tables} == {type(data)}
    expected = po.fit(sales, "trend(1)", value="sales", by="store").forecast(2).quantile(0.5).ravel()
    np.testing.assert_array_equal(np.asarray(tables[-1]["median"]), expected)


@pytest.mark.parametrize("key", [["x", "y"], pd.Categorical(["y", "x"], ["y", "x"]), [7, 3], pd.array([7, 3], "Int64")])
@pytest.mark.parametrize(
    "times",
    [
        pd.period_range("2020Q1", periods=13, freq="Q"),
        pd.period_range("2020-01-01", periods=13, freq="W"),
        pd.date_range("2020-01-31", periods=13, freq="ME", unit="ns"),
        pd.date_range("2020-03-28 20:00", periods=13, freq="h", tz="Europe/Paris"),
        pd.date_range("2020-01-01", periods=13, unit="s"),
        pd.Index([datetime.date(2020, 1, day) for day in range(1, 14)]),
        pd.Index(range(1990, 2003)),
    ],
)
def test_pandas_keys_and_times_keep_their_types(key, times, rng):
    key = pd.Series(key)
    index = pd.MultiIndex.from_product([key, times[:12]], names=["id", "when"])
    table = po.forecast(pd.Series(rng.normal(size=24), index), 1, "trend(1)", by="id", time="when")
    assert table["id"].tolist() == key.sort_values().tolist()
    assert table["id"].dtype == key.dtype
    assert table["when"].tolist() == [times[12]] * 2
    assert table["when"].dtype == times.dtype


def test_arrays_series_and_lists_agree():
    y = [882, 876, 879, 871, 867]
    dated = pd.Series(y, pd.date_range("2020", periods=5, freq="YS"))
    for data in (y, np.array(y), pd.Series(y), dated, pl.Series(y), pa.array(y), {"y": y}):
        np.testing.assert_allclose(po.fit(data, "trend(1)").forecast(1).interval(0.95), [[851.59, 877.41]], atol=0.005)
    assert po.forecast(y, 2, "trend(1)")["time"].to_list() == [6, 7]


def test_a_fit_is_not_changed_by_its_input_or_by_pickling(rng):
    y = rng.normal(size=30)
    inputs = [y, pd.Series(y, copy=False), pl.DataFrame({"y": y}), {"y": y}, pa.table({"y": y})]
    fits = [po.fit(data, "ar(1)") for data in inputs]
    before = fits[0].forecast(3).interval()
    y[:] = 0
    for fit in fits:
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).forecast(3).interval(), before)


def test_transforms_fit_on_their_scale(rng):
    y = np.exp(0.05 * np.arange(40) + rng.normal(0, 0.1, 40))
    for transform, forward in (("log", np.log), ("sqrt", np.sqrt)):
        bounds = po.fit(y, "trend(1) + ar(1)", transform=transform).forecast(5).interval()
        np.testing.assert_allclose(forward(bounds), po.fit(forward(y), "trend(1) + ar(1)").forecast(5).interval())


def test_one_bad_series_leaves_the_others_alone(sales):
    bad = pd.DataFrame({"store": ["aa", "z", "z", "z"], "date": sales.date[[0, 1, 1, 2]].to_numpy(), "sales": 1.0})
    with pytest.warns(po.PosterityWarning, match="2 of 5") as caught:
        fit = po.fit(pd.concat([sales, bad]), "trend(1)", value="sales", by="store")
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert fit.problems.store.tolist() == ["aa", "z"]
    clean = po.fit(sales, "trend(1)", value="sales", by="store")
    np.testing.assert_array_equal(fit.forecast(2).interval()[[0, 2, 3]], clean.forecast(2).interval())
    assert np.isnan(fit.forecast(2).paths(3)[[1, 4]]).all()
    for table in (
        fit.coefficients(),
        fit.fitted(),
        fit.components(),
        fit.diagnostics(),
        fit.forecast(2).total().table(),
    ):
        assert table.store.unique().tolist() == ["a", "aa", "b", "c", "z"]
        assert table[table.store.isin(["aa", "z"])].iloc[:, -1].isna().all()
    assert "could not be fitted" in repr(fit)


@pytest.mark.parametrize(
    ("data", "model", "options", "cause"),
    [
        ([1.0, np.inf, 2, 3], "1", {}, "row 2.*infinite"),
        ({"y": [1.0, 2, 4, 3], "x": [1, 2, np.inf, 4]}, "x", {}, "'x' is infinite.*row 3"),
        ({"y": [1.0, 2, 4], "x": [1, 2]}, "x", {}, "height|length"),
        ([1.0, 2, 4, 3], "price", {}, "price"),
        ([1.0, 0, 4, 3], "1", {"transform": "log"}, "log"),
        ([1.0, 2], "trend(1)", {}, "2"),
        ({"y": [1.0, 2, 4, 3, 9], "a": [1, 2, 3, 5, 4], "b": [2, 4, 6, 10, 8]}, "a + b", {}, "a.*b"),
        ([], "1", {}, "no rows|empty"),
        ([np.nan, np.nan], "1", {}, "no val"),
        (np.ones((4, 2)), "1", {}, "regress"),
        (None, "1", {}, "must be a table"),
        ([1.0, 2, 4], 7, {}, "Expected a model"),
        ([1.0, 2, 4], "1", {"transform": "exp"}, "transform="),
        ([1.0, 2, 4], "1", {"missing": "drop"}, "missing="),
        ([1.0, 2, 4], "1", {"lower": "zero"}, "lower="),
        ([1.0, 2, 4], "1", {"tranform": "log"}, "no option tranform"),
        ([1.0, 2, 4], "season('year')", {}, "needs dates"),
    ],
)
def test_refusals_name_the_cause(data, model, options, cause):
    with pytest.raises(po.PosterityError, match=cause):
        po.fit(data, model, **options)


def test_the_summary_warns_of_autocorrelation_and_keeps_names_as_text(rng):
    fit = po.fit({"<b>\x1b[2Jy": rng.normal(size=200).cumsum()}, "trend(1)")
    assert "autocorrelated" in repr(fit)
    assert "\x1b" not in repr(fit)
    assert "<b>" not in fit._repr_html_()
    assert "&lt;b&gt;" in fit._repr_html_()


def test_whatever_was_skipped_in_a_file_is_logged(tmp_path, caplog):
    rows = "year,sales\n2020,1\n2021,3\n2022,2\n"
    (tmp_path / "clean.csv").write_text(rows)
    (tmp_path / "summed.csv").write_text(f"{rows}Total,6\n")
    po.fit(tmp_path / "clean.csv", "1")
    assert not caplog.records
    po.fit(tmp_path / "summed.csv", "1")
    assert "Total" in caplog.text

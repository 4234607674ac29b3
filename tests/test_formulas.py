"""log, sqrt, category, products and splines, against statsmodels' formulas."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from dense_mixture import assert_bounds, bounds, part
from hypothesis import given
from hypothesis import strategies as st

import posterity as po
from posterity.terms import as_model, category, column, interaction, log, season, spline

ROWS = 90


def shop(seed=0):
    """A table with a gap, whose last four rows are the future."""
    rng, size = np.random.default_rng(seed), ROWS + 4
    table = pd.DataFrame({"price": rng.uniform(1, 5, size), "temp": rng.gamma(4, 4, size)})
    table = table.assign(store=rng.choice([3, 7, 12], size), sky=rng.choice(["fog", "rain", "sun"], size))
    table.loc[ROWS : ROWS + 1, "temp"] = [-10, 90]
    y = 5 - 2 * np.log(table.price) + np.sin(table.temp / 5) + table.store / 4 + rng.normal(0, 0.3, size)
    return table.assign(y=y[:ROWS].drop(11), t=np.arange(1, size + 1))


def assert_same_forecast(fit, peer, table):
    ahead = peer.get_prediction(table[ROWS:]).summary_frame()[["obs_ci_lower", "obs_ci_upper"]]
    np.testing.assert_allclose(fit.forecast(4).interval(), ahead, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("log(price) + sqrt(price)", "np.log(price) + np.sqrt(price)"),
        ("category(store) + price", "C(store) + price"),
        ("0 + category(store) + sky", "0 + C(store) + sky"),
        ("price * temp", "price * temp"),
        ("category(store) * log(price)", "C(store) * np.log(price)"),
        ("sky:price", "sky:price"),
        ("sky:category(store)", "sky:C(store)"),
        ("0 + sky:category(store)", "0 + sky:C(store)"),
        ("sky * category(store) * price", "sky * C(store) * price"),
        ("(price + temp) * sky + price:temp", "(price + temp) * sky + price:temp"),
        ("sky + price * temp:sky", "sky + price * temp:sky"),
        ("trend(2) * sky", "(t + I(t**2)) * sky"),
        ("poly(log(price), 2)", "np.log(price) + I(np.log(price)**2)"),
        ("sinusoid(7):price", "(np.cos(2 * np.pi * t / 7) + np.sin(2 * np.pi * t / 7)):price"),
    ],
)
def test_estimates_equal_statsmodels(ours, theirs):
    table = shop()
    fit, peer = po.fit(table, ours, value="y", time="t"), smf.ols(f"y ~ {theirs}", table).fit()
    found = fit.coefficients().sort_values("estimate")
    np.testing.assert_allclose(found.estimate, peer.params.sort_values(), rtol=1e-8)
    np.testing.assert_allclose(found.stderr, peer.bse[peer.params.sort_values().index], rtol=1e-8)
    assert_same_forecast(fit, peer, table)
    assert as_model(str(fit.model)) == fit.model


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("spline(temp, knots=[10, 15, 22])", "cr(temp, knots=[10, 15, 22], constraints='center')"),
        ("spline(temp, knots=[15, 500])", "cr(temp, knots=[15], constraints='center')"),
        ("spline(temp, knots=4)", "cr(temp, df=5, constraints='center')"),
        ("spline(temp, knots=2) * sky", "cr(temp, df=3, constraints='center') * sky"),
    ],
)
def test_a_spline_with_knots_is_the_natural_cubic_one(ours, theirs):
    table = shop()
    fit = po.fit(table, f"price + {ours}", value="y", time="t")
    peer = smf.ols(f"y ~ price + {theirs}", table.dropna()).fit()
    np.testing.assert_allclose(fit.coefficients().iloc[1, 1:3].to_list(), [peer.params.price, peer.bse.price], 1e-8)
    assert_same_forecast(fit, peer, table)


def test_a_splines_roughness_is_integrated_out():
    table = shop()
    fit = po.fit(table, "spline(temp)", value="y", time="t")
    X = fit.design().iloc[:, 1:].to_numpy()
    y = table.y[:ROWS].to_numpy()
    bends = X[:, 2:] / np.sqrt(X[~np.isnan(y), 2:].var(axis=0).sum())
    rows = np.r_[:ROWS, 0:3]  # the future repeats the first rows
    scales = np.tan(np.pi / 2 * np.arange(0.5, 300) / 300)
    parts = [part(y, X[rows, :2], np.eye(ROWS + 3) + s**2 * bends[rows] @ bends[rows].T) for s in scales]
    found = fit.forecast(3, table[:3].assign(t=ROWS + table.t)).quantile([0.025, 0.5, 0.975])
    assert_bounds(found, bounds(parts, True)[:3], 0.002)


def test_each_spline_has_its_own_roughness_and_is_straight_beyond_the_data(rng):
    table = pd.DataFrame({"a": rng.uniform(0, 10, 400), "b": rng.uniform(0, 10, 400)})
    fit = po.fit(table.assign(y=np.sin(table.a) + table.b + rng.normal(0, 0.2, 400)), "spline(a) + spline(b)")
    grid = np.linspace(0.5, 9.5, 30)
    along_a = fit.forecast(30, pd.DataFrame({"a": grid, "b": 5.0})).quantile(0.5)
    along_b = fit.forecast(30, pd.DataFrame({"a": np.pi, "b": grid})).quantile(0.5)
    assert np.abs(along_a - np.sin(grid) - 5).max() < 0.1
    assert np.abs(np.diff(along_b, 2)).max() < 0.002
    beyond = fit.forecast(4, pd.DataFrame({"a": [11.0, 12, 13, 14], "b": 5.0})).mean()
    np.testing.assert_allclose(np.diff(beyond, 2), 0, atol=1e-3)


@pytest.mark.parametrize("model", ["category(store) * price", "spline(temp, knots=[9, 30])", "spline(temp) + sky"])
def test_a_series_does_not_depend_on_its_neighbours_or_on_being_updated(model):
    tables = [shop(seed)[seed:].assign(id=seed, store=lambda each: each.store + each.id) for seed in range(8)]
    tables[1] = tables[1].assign(temp=tables[1].temp / 2)
    together = po.fit(pd.concat(tables), model, value="y", time="t", by="id")
    alone = po.fit(tables[1][:60], model, value="y", time="t", by="id").update(tables[1][60:])
    np.testing.assert_allclose(together.forecast(4).interval()[1], alone.forecast(4).interval()[0], rtol=1e-9)
    assert together.coefficients().query("id == 1").term.to_list() == alone.coefficients().term.to_list()


@given(
    st.lists(
        st.sampled_from(["price", "temp", "sky", "category(store)", "trend(1)"]), max_size=3, min_size=2, unique=True
    )
)
def test_crossed_terms_read_back_and_commute(names):
    model = as_model(" * ".join(names))
    assert as_model(str(model)) == model
    assert len(model.terms) == 2 ** len(names) - 1 == len((model + " * ".join(names[::-1])).terms)


def test_objects_equal_text():
    model = season("day") * column("workday") + interaction(spline("temp"), category("zone")) + log("unit price")
    assert model == as_model('season(day) * workday + spline(temp):category(zone) + log("unit price")')
    assert as_model('step("2020-01-01 12:00"):column("a:b")').covariates == ("a:b",)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("price ** 2", r"poly\(x, 2\)"),
        ("price:2", "not a term"),
        ("ar(1):price", "cannot be multiplied"),
        ("log(sky)", "holds text"),
        ("spline(sky)", "holds text"),
        ("category(sky)", "a category as it is"),
        ("log(trend(1))", "name of a column"),
        ("log(__import__('os'))", "Unknown term"),
        ("spline(temp, knots=[a])", "a list of numbers"),
        (" * ".join("abcdefgh"), "terms in a product"),
    ],
)
def test_a_model_that_cannot_work_is_refused(model, message):
    with pytest.raises(po.PosterityError, match=message):
        po.fit(shop(), model, value="y", time="t")


@pytest.mark.parametrize("model", ["log(price)", "auto() + lag(log(price), 2)", "ridge(sky:log(price))"])
def test_a_value_outside_a_function_fails_its_series_by_name(model):
    table = pd.concat(
        [shop().assign(id="good"), shop().assign(id="bad", price=lambda each: each.price.where(each.t != 5, 0))]
    )
    with pytest.warns(
        po.PosterityWarning, match=r"id=bad: 'price' is 0 at 5, but log\(price\) needs values above zero"
    ):
        found = po.forecast(table, 2, model, value="y", time="t", by="id")
    assert found["median"].isna().to_list() == [True, True, False, False]


@pytest.mark.parametrize(
    ("column", "message"), [("price", "'price' is -1 at 91"), ("store", "a level that the history lacks")]
)
def test_a_future_that_the_terms_cannot_take_is_refused(column, message):
    table = shop()
    table.loc[ROWS, column] = -1
    with pytest.raises(po.PosterityError, match=message):
        po.fit(table, "sqrt(price) + category(store)", value="y", time="t").forecast(2)

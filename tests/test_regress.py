"""`regress` and its posterior, against statsmodels, scipy's distributions and simulation."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from statsmodels.regression.linear_model import OLS

from posterity import PosterityError, regress


@pytest.fixture
def data(rng):
    X = np.column_stack([np.ones(12), rng.normal(10, 2, (12, 2))])
    return X @ [1, 2, -1] + rng.normal(size=12), X


@given(st.integers(0, 10**6), st.integers(1, 40), st.integers(1, 200), st.booleans())
def test_random_designs_match_statsmodels(seed, p, df, intercept):
    rng = np.random.default_rng(seed)
    X = rng.normal(1, 1, (p + df + 3, p))
    if intercept:
        X[:, rng.integers(p)] = 1
    y = X @ rng.normal(size=p) + rng.normal(size=len(X))
    post, ols = regress(y[3:], X[3:]), OLS(y[3:], X[3:]).fit()
    assert post.df == df
    assert_allclose(post.coef, ols.params, atol=1e-10)
    assert_allclose(post.stderr, ols.bse)
    assert_allclose(post.sigma**2, ols.scale)
    assert_allclose(post.scale_matrix, ols.cov_params(), atol=1e-10)
    assert_allclose(post.interval(0.9), ols.conf_int(0.1), atol=1e-10)
    assert_allclose(2 * np.minimum(post.probability(above=0), post.probability(below=0)), ols.pvalues, rtol=1e-6)
    assert_allclose(post.linear(X[:3]).interval(), ols.get_prediction(X[:3]).conf_int(), atol=1e-10)
    assert_allclose(post.predict(X[:3]).interval(), ols.get_prediction(X[:3]).conf_int(obs=True), atol=1e-10)


def test_five_points_give_a_t_interval():
    post = regress([882, 876, 879, 871, 867], [[1, t] for t in range(1, 6)])
    assert_allclose(post.predict([1, 6]).interval(0.95), [851.59, 877.41], atol=0.005)


def test_densities_match_their_definitions(data, rng):
    y, X = data
    post = regress(y, X)
    beta, sigma = post.coef + rng.normal(0, 0.1, (4, 3)), np.array([0.5, 1, 1.5, 3])
    assert_allclose(post.sum_of_squares(beta), ((y - beta @ X.T) ** 2).sum(axis=1))
    assert_allclose(post.logpdf(beta), stats.multivariate_t(post.coef, post.scale_matrix, 9).logpdf(beta))
    assert post.logpdf(beta[1]) == pytest.approx(post.logpdf(beta)[1])
    variance = stats.invgamma(9 / 2, scale=post.sum_of_squares(post.coef) / 2)
    given_sigma = [
        stats.multivariate_normal(post.coef, s**2 * np.linalg.inv(X.T @ X)).logpdf(b)
        for b, s in zip(beta, sigma, strict=True)
    ]
    assert_allclose(post.logpdf(beta, sigma=sigma), given_sigma + variance.logpdf(sigma**2) + np.log(2 * sigma))
    assert_allclose(post.sigma_interval(0.8), np.sqrt(variance.interval(0.8)))
    assert_allclose(post.normal().logpdf(beta), stats.multivariate_normal(post.coef, post.scale_matrix).logpdf(beta))
    assert_allclose(post.normal().interval(0.95).T, stats.norm(post.coef, post.stderr).interval(0.95))


def test_draws_are_joint(data):
    post = regress(*data)
    draws = post.sample(20_000, seed=0)
    least = post.sum_of_squares(post.coef)
    assert stats.kstest(least / draws.sigma**2, stats.chi2(9).cdf).pvalue > 0.01
    # This is chi-squared only if each row of coefficients was drawn with that row's sigma.
    assert stats.kstest((post.sum_of_squares(draws.coef) - least) / draws.sigma**2, stats.chi2(3).cdf).pvalue > 0.01
    assert_array_equal(post.sample(5, seed=1).coef, post.sample(5, seed=1).coef)
    assert (post.sample(5).coef != post.sample(5).coef).all()


def test_predictions_are_joint(data):
    y, X = data
    post = regress(y, X)
    expected = X[:5] @ post.scale_matrix @ X[:5].T + post.sigma**2 * np.eye(5)
    new = post.predict(X[:5])
    assert_allclose(new.scale_matrix, expected)
    assert_allclose(new.logpdf(y[:5]), stats.multivariate_t(X[:5] @ post.coef, expected, 9).logpdf(y[:5]))
    assert_allclose(np.cov(new.sample(100_000, seed=0).T), expected * 9 / 7, atol=0.04 * post.sigma**2)


def test_a_million_predictions_need_no_square_matrix(data):
    new = regress(*data).predict(np.ones((1_000_000, 3)))
    assert new.interval().shape == (1_000_000, 2)
    with pytest.raises(PosterityError, match="past the limit"):
        _ = new.scale_matrix


def test_intervals_cover(rng):
    X = np.column_stack([np.ones(7), np.arange(7)])
    held = []
    for y in X @ [1, 2] + rng.normal(0, 3, (2000, 7)):
        post = regress(y[:6], X[:6])
        bounds = np.array([post.interval(0.9)[1], post.sigma_interval(0.9), post.predict(X[6]).interval(0.9)])
        held.append((bounds[:, 0] < [2, 3, y[6]]) & (bounds[:, 1] > [2, 3, y[6]]))
    assert_allclose(np.mean(held, axis=0), 0.9, atol=0.02)


def test_updates_equal_fitting_all_the_rows(data):
    y, X = data
    X[8:, 0] = 0  # what looked like an intercept was a dummy
    first = regress(y[:5], X[:5])
    updated = first.update(y[5], X[5]).update([], X[:0]).update(y[6:], X[6:])
    assert_allclose(updated.interval(), regress(y, X).interval(), rtol=1e-13)
    assert first.df == 2


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-200, 1), (1e200, 1), (1, 1e-200), (1e250, 1e250)])
def test_units_do_not_matter(data, x_unit, y_unit):
    y, X = data
    units = np.array([1, x_unit, 1])
    post, scaled = regress(y, X), regress(y * y_unit, X * units)
    assert_allclose(scaled.interval() * (units / y_unit)[:, None], post.interval(), rtol=1e-12)
    assert_allclose(scaled.predict(X * units).interval() / y_unit, post.predict(X).interval(), rtol=1e-12)


def test_one_tiny_value_among_zeros_is_not_lost():
    post = regress(1e-200 * (np.arange(100) == 1), np.ones(100))
    assert_allclose([post.coef[0], post.sigma], [1e-202, 1e-201])


def test_a_perfect_fit_is_certain():
    post = regress([1, 3, 5, 7], [[1, t] for t in range(4)])
    assert_array_equal(post.interval(), [[1, 1], [2, 2]])
    assert_array_equal(post.predict([[1, 10]]).interval(), [[21, 21]])
    assert_array_equal(post.sigma_interval(), [0, 0])
    assert_array_equal(post.probability(above=1), [0, 1])
    assert_array_equal(post.probability(below=2), [1, 0])
    assert_array_equal(post.sample(2).coef, [[1, 2], [1, 2]])
    assert post.sum_of_squares([1, 3]) == pytest.approx(14)
    with pytest.raises(PosterityError, match="perfect"):
        post.logpdf([1, 2])


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tables_lend_their_names(data, table):
    y, X = data
    columns = dict(zip(["one", "<b>price", "heat\x1b"], X.T, strict=True))
    post = regress(table({"y": y}), table(columns))
    assert_array_equal(post.coef, regress(y.tolist(), X.tolist()).coef)
    assert_array_equal(post.predict(table(dict(reversed(columns.items())))).location, post.predict(X).location)
    assert "<b>price" in repr(post)
    assert "\x1b" not in repr(post)
    assert "&lt;b&gt;price" in post._repr_html_()
    assert "sigma" in repr(post.sample(10))
    with pytest.raises(PosterityError, match="<b>price and twice are"):
        regress(y, table({**columns, "twice": 2 * X[:, 1]}))


def test_one_column_may_be_flat():
    post = regress(pd.Series([2, 4.5, 6]), pl.Series([1, 2, 3]))
    assert_allclose(post.coef, [29 / 14])
    assert_allclose(post.predict([14, 28]).location, [29, 58])


@pytest.mark.parametrize("view", [np.asarray, np.asfortranarray, lambda X: X[:, ::2]])
def test_x_is_not_copied(rng, view):
    X, y = view(rng.normal(size=(200_000, 10))), rng.normal(size=200_000)
    X.setflags(write=False)
    regress(y[:20], X[:20])
    tracemalloc.start()
    post = regress(y, X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < X.nbytes / 20
    assert_allclose(post.coef, np.linalg.lstsq(X, y)[0])


def test_results_are_immutable_and_pickle(data):
    y, X = data
    post = regress(y, X)
    before = post.predict([1, 2, 3]).interval()
    X[:] = y[:] = 0
    post = pickle.loads(pickle.dumps(post))
    assert_array_equal(post.predict([1, 2, 3]).interval(), before)
    with pytest.raises(AttributeError):
        post.sigma = 1
    for array in post.coef, post.stderr, post.scale_matrix, post.sample(2).coef, post.normal().location:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1


LINE = [[1, 1], [1, 2], [1, 3], [1, 5]]


@pytest.mark.parametrize(
    ("y", "X", "message"),
    [
        ([1, 2, np.nan, 4], LINE, r"y\[2\] is NaN"),
        ([1, 2, None, 4], LINE, r"y\[2\] is NaN"),
        (np.ma.array([1, 2, 3, 4], mask=[0, 1, 0, 0]), LINE, r"y\[1\] is NaN"),
        ([1, 2, 3, 4], [[1, 1], [1, -np.inf], [1, 3], [1, 4]], r"X\[1, 1\] is infinite"),
        ([1, 2, 3], LINE, "y has 3 values and X has 4 rows"),
        (LINE, [1, 2, 3, 4], "in that order"),
        ([1, 2], LINE[:2], "2 usable for 2 coefficients"),
        ([], np.empty((0, 2)), "0 usable"),
        ([1, 2], np.empty((2, 0)), "from 1 to 2,000 columns"),
        ([1, 2], np.empty((2, 5000)), "transposed"),
        (["a", "b", "c", "d"], LINE, "holds text"),
        ([1j, 2, 3, 4], LINE, "holds complex"),
        ([1, 2], [[1, 2], [3]], "rows of equal length"),
        ([1, 2, 3, 5], [[1, 1, 0], [1, 0, 1]] * 2, "column 0 of X, column 1 of X and column 2 of X are"),
        (pd.Series([1, 2, 3, 4])[::-1], pd.DataFrame(LINE), "different indexes"),
        (np.array([1, 2, 3, 4]) * 1e300, np.array(LINE) * 1e-200, "overflows"),
    ],
)
def test_bad_data_is_refused_with_its_cause(y, X, message):
    with pytest.raises(PosterityError, match=message):
        regress(y, X)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda post: post.sigma_interval(95), "0.95"),
        (lambda post: post.predict([[1, 2]]), "3 columns"),
        (lambda post: post.linear([1, np.nan, 0]), r"A\[1\] is NaN"),
        (lambda post: post.logpdf([1, 2]), "3 numbers"),
        (lambda post: post.logpdf([1, 2, 3], sigma=0), "above 0"),
        (lambda post: post.logpdf(np.eye(3), sigma=[1, 2]), "one for each beta"),
        (lambda post: post.sample(0), "whole number"),
        (lambda post: post.sample(10**12), "whole number"),
        (lambda post: post.sample(seed=-1), "seed"),
        (lambda post: post.update([1, 2], [[1, 2, 3]]), "lengths differ"),
        (lambda post: post.update([np.nan], [[1, 2, 3]]), "NaN"),
    ],
)
def test_bad_questions_are_refused_with_their_cause(data, ask, message):
    with pytest.raises(PosterityError, match=message):
        ask(regress(*data))


@given(arrays(float, st.tuples(st.integers(0, 8), st.integers(2, 4)), elements=st.floats(), fill=st.nothing()))
def test_any_numbers_give_a_finite_posterior_or_a_refusal(table):
    try:
        post = regress(table[:, 0], table[:, 1:])
    except PosterityError:
        return
    assert np.isfinite([*post.coef, *post.stderr, post.sigma]).all()

"""Batches of regressions, against certified values and arithmetic in 120 digits."""

import json
import pickle
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from posterity import PosterityError, regress
from posterity.regression.batch import solve
from posterity.regression.design import LAG, OWN, SHARED, Design

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{i}" for i in range(1, 6))]
FIELDS = ["count", "df", "sigma", "coef", "stderr", "basis_coef", "root", "origin", "r_squared", "log_det", "kept"]


def design_of(own, *, degree=1, lags=(), intercept=True, rank=None):
    """An intercept, each source of `own` (S, b, T) up to a degree, and lags."""
    own = np.asarray(own, float)
    columns = [(SHARED, 0, 1)] * intercept
    columns += [(OWN, i, k) for i in range(own.shape[1]) for k in range(1, degree + 1)]
    columns += [(LAG, lag, 1) for lag in lags]
    kind, index, power = map(np.array, zip(*columns, strict=True))
    return Design(np.ones((1, own.shape[2])), own, kind, index, power, np.array(rank or 0 * kind), intercept)


def dense(design, y, series=0):
    """(T, p): one series' columns, written out."""
    columns = []
    for kind, index, power in zip(design.kind, design.index, design.power, strict=True):
        if kind == LAG:
            columns.append(np.r_[np.full(index, np.nan), y[series]][: y.shape[1]])
        else:
            columns.append((design.shared if kind == SHARED else design.own[series])[index] ** power)
    return np.column_stack(columns)


def exact(columns, y):
    """Coefficients and standard errors from exact sums of exact numbers."""
    with mpmath.workdps(120):
        everything = np.array([*columns, y], dtype=object)
        sums = mpmath.matrix(
            [[mpmath.mpf(v.numerator) / v.denominator for v in row] for row in everything @ everything.T]
        )
        p = len(columns)
        inverse = sums[:p, :p] ** -1
        coef = inverse * sums[:p, p]
        variance = (sums[p, p] - (sums[p, :p] * coef)[0]) / (len(y) - p)
        return [float(b) for b in coef], [float(mpmath.sqrt(variance * inverse[j, j])) for j in range(p)]


def fractions(numbers):
    return np.array([Fraction(number) for number in numbers], dtype=object)


def correct_digits(values, certified):
    certified = np.array(certified, float)
    return -np.log10(np.max(np.abs(values - certified) / np.where(certified == 0, 1, np.abs(certified))) + 1e-17)


def assert_same_bits(a, b):
    for field in FIELDS:
        assert_array_equal(getattr(a, field), getattr(b, field), err_msg=field)


@pytest.fixture
def panel(rng):
    """Six series with gaps, on a quadratic in each of two covariates and two lags."""
    own, y = rng.normal(5, 2, (6, 2, 150)), 100 + rng.normal(size=(6, 150)).cumsum(axis=1)
    y[rng.random(y.shape) < 0.05] = np.nan
    own[rng.random(own.shape) < 0.02] = np.nan
    return design_of(own, degree=2, lags=(1, 3)), y


@pytest.mark.parametrize("name", NIST)
def test_nist_sets_keep_13_digits(public_data, name):
    certified = json.loads((public_data / "nist" / "certified.json").read_text())[name]
    data = np.genfromtxt(public_data / "nist" / f"{name}.csv", delimiter=",", names=True)
    own = [[data[column] for column in data.dtype.names if column != "y"]]
    fit = solve(design_of(own, degree=certified["degree"] or 1, intercept=certified["intercept"]), data["y"][None])
    assert correct_digits(fit.coef[0], certified["estimates"]) > 13
    assert correct_digits(fit.stderr[0], certified["standard_errors"]) > 13
    assert correct_digits(fit.sigma, certified["residual_sd"]) > 13
    assert correct_digits(fit.r_squared, certified["r_squared"]) > 13


def test_a_cubic_on_100_000_points_is_right_to_the_last_digits(rng):
    t = np.arange(1, 100_001)
    y = np.round(100 + 0.5 * t - 3e-5 * t**2 + 2e-10 * t**3 + rng.normal(0, 5, len(t)))
    coef, stderr = exact([t.astype(object) ** k for k in range(4)], y.astype(int).astype(object))
    for fit in solve(design_of([[t]], degree=3), y[None]).posterior(0), regress(y, np.vander(t, 4, increasing=True)):
        assert_allclose(fit.coef, coef, rtol=1e-15)
        assert_allclose(fit.stderr, stderr, rtol=2e-15)


@pytest.mark.parametrize("constant", [1.0, 0.1])
@pytest.mark.parametrize("place", [0, 2])
def test_a_covariate_near_1e13_is_right_to_the_last_digits(rng, constant, place):
    x, other = 1e13 + rng.normal(size=50), rng.normal(size=50)
    y = 2 * (x - 1e13) + other + rng.normal(0, 0.01, 50)
    X = np.insert(np.column_stack([x, other]), place, constant, axis=1)
    coef, stderr = exact([fractions(column) for column in X.T], fractions(y))
    fit = regress(y, X)
    assert_allclose(fit.coef, coef, rtol=1e-15)
    assert_allclose(fit.stderr, stderr, rtol=2e-15)
    near_zero = regress(y, np.column_stack([np.ones(50), x - 1e13, other]))
    assert_allclose(fit.linear(X).location, y - (y - near_zero.coef @ [np.ones(50), x - 1e13, other]), atol=1e-12)
    assert_allclose(fit.linear(X).scale, near_zero.linear(np.column_stack([np.ones(50), x - 1e13, other])).scale)


@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(-8, 8), st.integers(-2, 6), st.booleans())
def test_polynomials_match_exact_arithmetic(seed, degree, size, offset, intercept):
    rng = np.random.default_rng(seed)
    x = 10.0**size * (rng.normal(size=25) + 10.0 ** (offset if intercept else 0))
    y = rng.normal(size=25) + 10.0**offset
    coef, stderr = exact([fractions(x) ** k for k in range(not intercept, degree + 1)], fractions(y))
    fit = solve(design_of([[x]], degree=degree, intercept=intercept), y[None])
    assert_allclose(fit.coef[0], coef, rtol=1e-14)
    assert_allclose(fit.stderr[0], stderr, rtol=1e-14)


def test_each_series_matches_the_dense_formulas_on_its_complete_rows(panel):
    design, y = panel
    fit = solve(design, y)
    curve, band = fit.linear(design, y)
    for s in range(len(y)):
        X = dense(design, y, s)
        used = np.isfinite(X.sum(axis=1) + y[s])
        inverse = np.linalg.pinv(X[used])
        coef = inverse @ y[s, used]
        squares = np.sum((y[s, used] - X[used] @ coef) ** 2)
        sigma = np.sqrt(squares / (used.sum() - 7))
        assert (fit.count[s], fit.df[s]) == (used.sum(), used.sum() - 7)
        assert_allclose(fit.coef[s], coef, rtol=1e-8)
        assert_allclose(fit.stderr[s], sigma * np.linalg.norm(inverse, axis=1))
        assert_allclose([fit.squares[s], fit.r_squared[s]], [squares, 1 - squares / used.sum() / y[s, used].var()])
        assert_allclose(fit.log_det[s], np.linalg.slogdet(X[used].T @ X[used])[1])
        assert_allclose(curve[s], X @ coef)
        assert_allclose(band[s], sigma * np.linalg.norm(X @ inverse, axis=1))
        for part in slice(0, 3), slice(3, 5), slice(5, 7):
            location, scale = fit.linear(design, y, part)
            assert_allclose(location[s], X[:, part] @ coef[part], atol=1e-9)
            assert_allclose(scale[s], sigma * np.linalg.norm(X[:, part] @ inverse[part], axis=1))


def test_the_working_basis_is_what_it_says(panel):
    design, y = panel
    fit = solve(design, y)
    rows = fit.rows(design, y, np.zeros(6, int), 150)
    assert_allclose(rows[:, :, 2], (design.own[:, 0] - fit.origin[:, 2:3]) ** 2)
    assert_array_equal(rows[:, 3:, 6], y[:, :-3] - fit.origin[:, 6:])
    Z = rows[0][np.isfinite(rows[0].sum(axis=1) + y[0])]
    assert_array_equal(fit.root[0], np.triu(fit.root[0]))
    assert_allclose(fit.root[0].T @ Z.T @ Z @ fit.root[0], np.eye(7), atol=1e-12)
    window = fit.rows(design, y, np.arange(145, 151), 3)
    assert_array_equal(window[1], rows[1, 146:149])
    assert np.isnan(window[5, :, :5]).all()
    assert_array_equal(window[5, :, 6], y[5, 147:] - fit.origin[5, 6])  # a lag is known for longer


def test_bits_do_not_depend_on_neighbours_padding_or_strides(panel):
    design, y = panel
    y[2] = np.inf  # a neighbour that overflows must leave nothing behind
    together = solve(design, y)
    one = np.array([3])
    assert_same_bits(solve(design.take(one), y[one]), together.take(one))
    assert_same_bits(solve(design._replace(own=np.asfortranarray(design.own)), np.asfortranarray(y)), together)
    own = np.pad(design.own[one], [(0, 0), (0, 0), (0, 70_000)], constant_values=1e9)
    padded = np.pad(y[one], [(0, 0), (0, 70_000)], constant_values=np.nan)
    assert_same_bits(solve(design_of(own, degree=2, lags=(1, 3)), padded), together.take(one))
    assert_same_bits(pickle.loads(pickle.dumps(together)), together)


def test_bits_do_not_depend_on_threads(rng, monkeypatch):
    design, y = design_of(rng.normal(size=(1, 2, 300_000)), lags=(1,)), rng.normal(size=(1, 300_000))
    fits = []
    for threads in 1, 3:
        monkeypatch.setattr("posterity.runtime.compiled.thread_count", lambda threads=threads: threads)
        fits.append(solve(design, y))
    assert fits[0].count == 299_999
    assert_same_bits(*fits)


@pytest.mark.parametrize("cut", [0, 5, 100, 150])
def test_an_update_equals_a_refit(panel, cut):
    design, y = panel
    first = solve(design, np.where(np.arange(150) < cut, y, np.nan))
    assert first.failed.all() == (cut <= 5)
    skip = max(cut - 3, 0)  # only the rows that supply lags are shown again
    updated = first.update(design_of(design.own[:, :, skip:], degree=2, lags=(1, 3)), y[:, skip:], cut - skip)
    whole = solve(design, y)
    for field in "count", "coef", "stderr", "sigma", "r_squared", "log_det":
        assert_allclose(getattr(updated, field), getattr(whole, field), rtol=1e-13)


def test_spanned_optional_columns_go_by_rank_and_may_come_alive(rng):
    t = np.arange(60)
    december, absent, vanishing = t % 12 == 11, t == 55, np.sin(np.pi * t)
    design = design_of([[december, absent, t, vanishing, december, t + 1]], rank=[0, 2, 1, 0, 1, 1, 1])
    y = rng.normal(size=(1, 60))
    fit = solve(design, y[:, :50])
    assert fit.kept.tolist() == [[True, False, False, True, False, True, False]]
    reference = regress(y[0, :50], np.column_stack([t**0, t, december])[:50])
    assert_allclose(fit.coef[fit.kept], reference.coef)
    assert_allclose(fit.posterior(0).scale_matrix, reference.scale_matrix)
    assert_allclose(fit.linear(design, y)[1][0], reference.linear(np.column_stack([t**0, t, december])).scale)
    assert fit.posterior(0, list("abcdefg")).names == ("a", "d", "f")
    assert np.isnan(fit.stderr[~fit.kept]).all()
    assert not fit.basis_coef[~fit.kept].any()
    assert not fit.root[0, ~fit.kept[0]].any()
    assert not fit.root[0, :, ~fit.kept[0]].any()
    updated = fit.update(design, y, 50)
    assert updated.kept[0, 2]
    assert_allclose(updated.coef, solve(design, y).coef)


def test_each_failure_has_its_own_message(rng):
    own, y = rng.normal(size=(8, 3, 20)), rng.normal(size=(8, 20))
    y[1, 4:] = np.nan
    own[2, 2] = 0.1 * own[2, 0]
    own[3, 1] = 7
    own[4, 1] = 0
    y[5, 1] = np.inf
    own[6, 0] = 1e9 + own[6, 1]
    y[7] = np.nan
    fit = solve(design_of(own), y)
    messages = [fit.problem(s, ["intercept", "a", "b", "c"]) for s in range(8)]
    assert messages[0] is None
    assert "4 usable for 4 coefficients" in messages[1]
    assert messages[2].startswith("a and c are linearly dependent")
    assert messages[3].startswith("intercept and b are linearly dependent")
    assert messages[4].startswith("b is zero")
    assert "infinite" in messages[5]
    assert messages[6].startswith("intercept, a and b are linearly dependent")
    assert "0 usable" in messages[7]
    assert np.isnan(fit.coef[1:]).all()
    assert np.isnan(fit.linear(design_of(own), y)[0][1:]).all()
    with pytest.raises(PosterityError, match="a and c"):
        fit.posterior(2, ["intercept", "a", "b", "c"])


def test_a_perfect_fit_has_zero_width():
    t = np.arange(1.0, 31)
    y = np.array([0 * t, 0 * t + 0.1, 2 * t, 0.1 * t + 1e6, 0.3 * t**2])
    design = design_of([[t]] * 5, degree=2)
    fit = solve(design, y)
    assert_array_equal(fit.coef[:3], [[0, 0, 0], [0.1, 0, 0], [0, 2, 0]])
    assert_array_equal(fit.stderr, 0)
    assert_array_equal(fit.r_squared, 1)
    assert_allclose(fit.linear(design, y), [y, 0 * y], atol=1e-13)


def test_tiny_noise_is_not_taken_for_a_perfect_fit(rng):
    t = np.arange(100.0)
    noise = rng.normal(size=100)
    fit = solve(design_of([[t]] * 2), np.array([1e15 + noise, t + 1e-11 * noise]))
    assert_allclose(fit.sigma, np.array([1, 1e-11]) * noise.std(), rtol=0.05)


def test_a_polynomials_posterior_takes_rows_in_the_users_units(rng):
    t = np.arange(1.0, 41)
    y, X = rng.normal(size=40), np.vander(t, 4, increasing=True)
    posterior, plain = solve(design_of([[t[:30]]], degree=3), y[None, :30]).posterior(0), regress(y[:30], X[:30])
    beta = plain.sample(3, seed=0).coef
    assert_allclose(posterior.scale_matrix, plain.scale_matrix)
    assert_allclose(posterior.sum_of_squares(beta), plain.sum_of_squares(beta))
    assert_allclose(posterior.predict(X[30:]).interval(), plain.predict(X[30:]).interval())
    assert_allclose(posterior.linear(np.eye(4)).interval(), plain.interval())
    assert_allclose(posterior.update(y[30:], X[30:]).coef, regress(y, X).coef)
    with pytest.raises(PosterityError, match="column 1 to the power 2"):
        posterior.update([1], [[1, 2, 5, 8]])

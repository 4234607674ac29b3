from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, stats

from posterity.distributions.mixture import Marginals

Q = np.array([0.001, 0.025, 0.1, 0.5, 0.9, 0.975, 0.999])


def mixture(weights, location, scale, df=10.0, power=1.0, unit=1.0, lower=-np.inf):
    """One distribution."""
    weights, location, scale, power = (
        np.array(each, float) for each in np.broadcast_arrays(weights, location, scale, power)
    )
    return Marginals(
        weights[None],
        location[None, None],
        scale[None, None],
        np.array([[df]], float),
        power[None],
        np.array([unit]),
        np.array([lower]),
    )


def random_mixtures(rng, series=6, steps=5, parts=12, powers=(1.0,)):
    power = rng.choice(powers, (series, parts))
    return Marginals(
        rng.dirichlet(np.ones(parts), series),
        (power != 0)[:, None] + 0.3 * rng.normal(size=(series, steps, parts)),
        0.2 * np.exp(rng.normal(size=(series, steps, parts))),
        rng.choice([1, 2, 3.5, 12, 200, 1e6], (series, steps)),
        power,
        rng.uniform(1, 100, series),
        np.full(series, -np.inf),
    )


def scipy_cdf(m, s, h, y):
    total = 0.0
    for k, power in enumerate(m.power[s]):
        x = y / m.unit[s]
        if power == 1 or x > 0 or (x == 0 and power > 0):
            z = np.log(x) if power == 0 else x**power
            total += m.weights[s, k] * stats.t.cdf(z, m.df[s, h], m.location[s, h, k], m.scale[s, h, k])
    return total


@pytest.mark.parametrize(("power", "back"), [(1, lambda z: z), (0, np.exp), (0.5, lambda z: np.maximum(z, 0) ** 2)])
def test_one_part_is_students_t(rng, power, back):
    location, scale, df = rng.normal(size=(3, 4)), rng.uniform(0.1, 1, (3, 4)), np.array([2.0, 7, 2])
    expected = back(stats.t.ppf(Q, df[:, None, None], location[..., None], scale[..., None]))
    assert_allclose(Marginals.student(location, scale, df, power).quantile(Q), expected, rtol=1e-10)


@pytest.mark.parametrize("powers", [(1.0,), (0.0,), (0.5,), (0.0, 0.5, 1.0), (0.25, 1.0)])
def test_the_cdf_agrees_with_scipy_and_quantiles_invert_it(rng, powers):
    m = random_mixtures(rng, powers=powers)
    quantiles = m.quantile(Q[1:-1])
    for q, y in zip(Q[1:-1], np.moveaxis(quantiles, -1, 0), strict=True):
        assert_allclose(m.cdf(y)[0], [scipy_cdf(m, 0, h, y[0, h]) for h in range(5)], rtol=1e-10)
        assert_allclose(m.cdf(y)[y != 0], q, atol=5e-7)
        assert (m.cdf(0)[y == 0] >= q).all()
        assert (m.cdf(-1e-200)[y == 0] < q).all()


@pytest.mark.parametrize("df", [1, 2, 5, 40, np.inf])
@pytest.mark.parametrize("q", [1e-9, 1e-5, 0.3, 1 - 1e-6])
def test_far_tails(df, q):
    m = mixture([0.3, 0.7], [0, 1], [1, 2], df)
    expected = optimize.brentq(lambda y: scipy_cdf(m, 0, 0, y) - q, -1e10, 1e10, maxiter=500)
    assert_allclose(m.quantile(q).item(), expected, rtol=1e-3 if q == 1e-9 else 1e-5)


magnitudes = st.floats(-30, 30).map(lambda exponent: 10.0**exponent) | st.sampled_from([0.0, 1.0])
part = st.tuples(st.floats(1e-9, 1), magnitudes, st.sampled_from([-1, 1]), magnitudes, st.sampled_from([0, 0.5, 1, 1]))


@given(st.lists(part, min_size=2, max_size=6), st.sampled_from([1, 3, 30, 1e9]))
def test_wild_parts_give_finite_ordered_and_right_quantiles(parts, df):
    weights, size, sign, scale, power = np.array(parts).T
    m = mixture(weights, size * sign, scale, df, power)
    quantiles = m.quantile(Q).ravel()
    assert np.isfinite(quantiles).all()
    assert (np.diff(quantiles) >= 0).all()
    for q, y in zip(Q, quantiles, strict=True):
        slack = 1e-12 * abs(y) + 1e-299
        assert y == 1e300 or m.cdf(y + slack) >= q - 1e-6
        assert m.cdf(y - slack) <= q + 1e-6


def test_parts_of_no_width_are_lumps():
    assert_array_equal(mixture([0.4, 0.6], 7, 0).quantile(Q).ravel(), 7)
    lumps = mixture([0.4, 0.6], [3, 7], 0)
    assert_array_equal(lumps.quantile([0.1, 0.39, 0.41, 0.9]).ravel(), [3, 3, 7, 7])
    assert_allclose([lumps.cdf(y).item() for y in (2.9, 3, 6.9, 7)], [0, 0.4, 0.4, 1])


def test_an_overflowed_part_leaves_the_bulk_alone():
    m = mixture([0.99, 0.01], [0, np.inf], [1, 1], 8)
    assert_allclose(m.quantile([0.5, 0.999]).ravel(), [stats.t.ppf(0.5 / 0.99, 8), 1e300], atol=1e-6)
    assert mixture([1], 800, 1, power=0).quantile(0.5).item() == 1e300


def test_the_floor_gathers_what_lies_below_it():
    m = mixture([0.5, 0.5], [-1, 1], 1, lower=0.0)
    assert_allclose(m.quantile([0.1, 0.49]).ravel(), 0)
    assert_allclose([m.cdf(-1e-9).item(), m.cdf(0).item()], [0, 0.5])


@pytest.mark.parametrize("parts", [1, 4])
@pytest.mark.parametrize("field", ["weights", "location", "scale", "df"])
def test_a_failed_series_is_nan_and_harms_no_other(rng, field, parts):
    m = random_mixtures(rng, parts=parts)
    broken = getattr(m, field).copy()
    broken[2] = np.nan
    for ask in (lambda m: m.quantile(Q), lambda m: m.cdf(1), Marginals.mean):
        answer = ask(replace(m, **{field: broken}))
        assert np.isnan(answer[2]).all()
        assert_array_equal(np.delete(answer, 2, 0), np.delete(ask(m), 2, 0))


@pytest.mark.parametrize("parts", [1, 12])
def test_padding_and_neighbours_change_no_digit(rng, parts):
    m = random_mixtures(rng, parts=parts, powers=(0.0, 0.5, 1.0))

    def padded(array, fill):
        return np.insert(array[3:4], [0] * 9 + [1], fill, axis=-1)

    alone = Marginals(
        padded(m.weights, 0),
        padded(m.location, np.nan),
        padded(m.scale, np.nan),
        m.df[3:4],
        padded(m.power, 0.3),
        m.unit[3:4],
    )
    for ask in (lambda m: m.quantile(Q), lambda m: m.cdf(20), Marginals.mean, Marginals.spread):
        assert_array_equal(ask(alone)[0], ask(m)[3])


def test_a_quantile_does_not_depend_on_the_others_asked_for(rng):
    m = random_mixtures(rng)
    assert_array_equal(m.quantile([0.9, 0.1]), m.quantile(Q)[..., [4, 2]])


def test_the_mean_of_a_t_is_its_location(rng):
    location = rng.normal(size=(2, 3))
    assert_allclose(Marginals.student(location, location**2, np.array([1.0, 9])).mean(), location, rtol=1e-13)


@pytest.mark.parametrize(
    "m", [mixture([1], 2, 0.5, 4, 0), mixture([0.5, 0.3, 0.2], [1, 0, 1.2], 0.3, 9, [1, 0, 0.5], 50.0, 0.0)]
)
def test_the_mean_is_trimmed(m):
    low, high = m.quantile([0.001, 0.999]).ravel()
    clipped = low + integrate.quad(lambda y: 1 - m.cdf(y).item(), low, high)[0]
    assert_allclose(m.mean().item(), (clipped - 0.001 * (low + high)) / 0.998, rtol=2e-4)


def test_spread_is_a_scale_or_a_standard_deviation(rng):
    assert mixture([1], 5, 2, 3, unit=10.0).spread() == 20
    draws = np.where(rng.random(400_000) < 0.25, 4 + 2 * rng.standard_t(9, 400_000), rng.standard_t(9, 400_000))
    assert_allclose(mixture([0.25, 0.75], [4, 0], [2, 1], 9).spread(), draws.std(), rtol=0.005)
    assert mixture([0.5, 0.5], [4, 0], 1, 2).spread() == np.inf

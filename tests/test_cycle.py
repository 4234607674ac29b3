"""cycle(), against a regression at each frequency of a fine grid."""

import numpy as np
import polars as pl
import pytest
from dense_mixture import ar1_covariances, assert_agrees, autoregression, part, weights, with_gaps
from hypothesis import given, settings
from hypothesis import strategies as st

import posterity as po
from posterity.regression.mixtures.fourier import REACH, Spectrum, odd_size

TERMS = ["intercept", "cycle.cos", "cycle.sin"]


def design(t, frequency):
    return np.column_stack([t**0, np.cos(2 * np.pi * frequency * t), np.sin(2 * np.pi * frequency * t)])


def midpoints(low, high, count):
    return low + (high - low) * np.arange(0.5, count) / count


def period_of(fit):
    return fit.coefficients().filter(term="cycle.period")["lower", "estimate", "upper"].to_numpy()[0]


def assert_period(fit, frequencies, shares, tolerance):
    """The period's three points have the right probabilities under the dense posterior."""
    below = np.interp(1 / period_of(fit), frequencies, shares.cumsum() - shares / 2)
    np.testing.assert_allclose(below, [0.975, 0.5, 0.025], atol=tolerance)


def test_the_sunspot_cycle_is_what_the_course_found(public_data):
    fit = po.fit(public_data / "files/silso_SN_y_tot_V2.0.csv", "cycle()", value=2)
    np.testing.assert_allclose(period_of(fit), [10.97, 11.002, 11.04], atol=0.005)
    assert "The cycle is 11.00 steps long" in repr(fit)
    whole = fit.cycle_posterior()
    assert whole["probability"].sum() == pytest.approx(1)
    assert whole["period"][whole["density"].arg_max()] == pytest.approx(11.002, abs=0.002)
    assert 2 < whole["period"].min() < whole["period"].max() < 325 / 2


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.booleans())
def test_fourier_sums_at_any_times_and_frequencies(seed, whole):
    generator = np.random.default_rng(seed)
    times, values = generator.uniform(0, 90, 40), generator.standard_normal((2, 40))
    times, frequencies = times.round() if whole else times, np.append(generator.uniform(0, 0.5, 9), [0, 0.5])
    spectrum = Spectrum([(times, values[None])], odd_size(2 * (90 + REACH)))
    expected = values @ np.exp(-2j * np.pi * np.outer(times, frequencies))
    np.testing.assert_allclose(spectrum.at(frequencies)[0], expected, atol=1e-10)


@pytest.mark.parametrize("height", [0, 0.8, 3])
def test_it_equals_a_regression_at_every_frequency(height):
    t = np.arange(1.0, 64)
    y = with_gaps(design(t[:60], 0.13) @ [4, height, 0] + autoregression(1, 60, 0), 3, 30, 31)
    frequencies = midpoints(2 / 60, 0.5, 3000)
    parts = [part(y, design(t, each), varying=2) for each in frequencies]
    fit = po.fit(y, "cycle()")
    assert_period(fit, frequencies, weights(parts), 0.01)
    assert_agrees(fit, parts, 0.02, TERMS)


def test_with_noise_it_equals_the_dense_mixture():
    t = np.arange(1.0, 43)
    y = with_gaps(design(t[:40], 0.21) @ [4, 2, 1] + autoregression(2, 40, 0.6), 3, 20, 38)
    frequencies = midpoints(0.19, 0.23, 80)
    parts = [part(y, design(t, each), K, prior, 2) for K, prior in ar1_covariances(42, 48) for each in frequencies]
    fit = po.fit(y, "cycle() + noise(ar=1)")
    assert_period(fit, frequencies, weights(parts).reshape(-1, 80).sum(axis=0), 0.01)
    assert_agrees(fit, parts, 0.03, TERMS)


def test_with_a_change_it_equals_the_dense_mixture():
    t = np.arange(1.0, 43)
    y = design(t[:40], 0.12) @ [4, 2, 1] + 2.5 * (t[:40] >= 22) + autoregression(3, 40, 0)
    frequencies, times = midpoints(0.1, 0.14, 80), range(2, 41)
    parts = [part(y, np.column_stack([design(t, f), t >= at]), varying=3) for f in frequencies for at in times]
    fit, joint = po.fit(y, 'cycle() + changepoint("level")'), weights(parts).reshape(80, -1)
    assert_period(fit, frequencies, joint.sum(axis=1), 0.015)
    np.testing.assert_allclose(fit.changepoint_posterior()["probability"], joint.sum(axis=0), atol=0.005)
    assert_agrees(fit, parts, 0.02, [*TERMS, "changepoint.level"])


def test_a_long_series_has_the_error_that_theory_gives():
    n = 100_000
    y = design(np.arange(1.0, n + 1), 1 / 37.3) @ [0, 1, 0] + autoregression(4, n, 0)
    low, median, high = period_of(po.fit(y, "cycle()"))
    error = np.sqrt(24 / n**3) / (2 * np.pi) * 37.3**2  # Cramér and Rao's bound
    assert (high - low) / (2 * 1.96) == pytest.approx(error, rel=0.05)
    assert abs(median - 37.3) < 3 * error


def test_times_on_no_grid():
    t = np.random.default_rng(5).uniform(0.2, 2, 120).cumsum()
    table = pl.DataFrame({"time": t, "y": design(t, 1 / 9.7) @ [0, 2, 1] + 0.01 * autoregression(5, 120, 0)})
    fit = po.fit(table, "cycle()")
    ahead = fit.forecast(3).table()
    np.testing.assert_allclose(ahead["median"], design(ahead["time"].to_numpy(), 1 / 9.7) @ [0, 2, 1], atol=0.02)


@pytest.mark.parametrize("period", [2, 2.1, 12, 50])
def test_a_wave_without_noise_goes_on(period):
    wave = design(np.arange(1.0, 104), 1 / period) @ [1, 2, 1]
    fit = po.fit(wave[:100], "cycle()")
    np.testing.assert_allclose(period_of(fit), period, rtol=1e-3)
    np.testing.assert_allclose(fit.forecast(3).quantile(0.5), wave[100:], atol=1e-3)

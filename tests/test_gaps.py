"""Rows given those before them or around them, against dense normal conditioning and refits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import posterity as po
from posterity.regression.gaps import Gapped

LENGTH = 30


def joint(y, drive, lags, coefficients, shocks, white=0.0):
    """The mean and covariance of all rows, where the first max(lags) are all but unknown."""
    recursion, start = np.eye(LENGTH), max(lags)
    for lag, coefficient in zip(lags, coefficients, strict=True):
        recursion[np.arange(start, LENGTH), np.arange(start, LENGTH) - lag] = -coefficient
    inverse, is_early = np.linalg.inv(recursion), np.arange(LENGTH) < start
    covariance = inverse * np.where(is_early, 1e7, shocks) @ inverse.T
    return inverse @ np.where(is_early, y, drive), covariance + white * np.eye(LENGTH)


def conditioned(mean, covariance, y, row, known):
    gain = np.linalg.solve(covariance[np.ix_(known, known)], covariance[known, row])
    return mean[row] + gain @ (y - mean)[known], covariance[row, row] - gain @ covariance[known, row]


@given(st.integers(0, 10**6), st.sampled_from([[1], [1, 2], [1, 5], [3]]), st.sampled_from([0.0, 0.7]))
def test_the_filter_and_the_smoother_condition_exactly(seed, lags, white):
    rng = np.random.default_rng(seed)
    y, drive, shocks = rng.normal(size=LENGTH), rng.normal(size=LENGTH), rng.uniform(0.5, 2, LENGTH)
    coefficients = rng.uniform(-1, 1, len(lags)) / len(lags)
    y[max(lags) :][rng.random(LENGTH - max(lags)) < 0.4] = np.nan
    known, parts = np.flatnonzero(~np.isnan(y)), (y, drive, lags, coefficients, shocks)
    series = Gapped(y[None], drive[None], np.array(lags), coefficients[None], shocks[None], np.ones(1))
    filtered = np.array(series.filtered())[:, 0]
    for row in range(max(lags), LENGTH):
        np.testing.assert_allclose(filtered[:, row], conditioned(*joint(*parts), y, row, known[known < row]), atol=1e-5)
    smoothed = np.array(series.smoothed(np.array([LENGTH]), np.array([white])))[:, 0]
    for row in np.flatnonzero(np.isnan(y)):
        np.testing.assert_allclose(smoothed[:, row], conditioned(*joint(*parts, white), y, row, known), atol=1e-5)


@pytest.mark.parametrize("row", [0, 7, 23])
def test_a_row_that_is_held_out_has_the_distribution_of_a_fit_without_it(rng, row):
    y = np.arange(24) + rng.normal(size=24)
    (job,) = po.fit(y, "trend(2)")._run.each(lambda job: job)
    held_out = job.estimate.held_out(job.block, job.block.values, np.array([[row]]))
    columns = np.vander(np.arange(24.0), 3)
    refit = po.regress(np.delete(y, row), np.delete(columns, row, axis=0)).predict(columns[[row]])
    np.testing.assert_allclose(held_out.quantile([0.01, 0.5])[0], refit.quantile([0.01, 0.5]))

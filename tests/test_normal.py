"""The solver of regressions with normal priors, against dense formulas."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from posterity.regression.normal import RidgePath, normal_posterior


@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(1, 12))
def test_it_equals_the_dense_posterior_and_evidence(seed, rows, p):
    rng = np.random.default_rng(seed)
    X, y, mean = rng.normal(size=(rows, p)), rng.normal(size=rows), rng.normal(size=p)
    precisions = rng.lognormal(size=(3, p))
    found = normal_posterior(X.T @ X, X.T @ y, y @ y, precisions, mean)
    for k, precision in enumerate(precisions):
        covariance = np.linalg.inv(X.T @ X + np.diag(precision))
        np.testing.assert_allclose(found.root[k] @ found.root[k].T, covariance, atol=1e-10)
        np.testing.assert_allclose(found.mean[k], covariance @ (X.T @ y + precision * mean), atol=1e-10)
        density = stats.multivariate_normal(X @ mean, 0.49 * (np.eye(rows) + X / precision @ X.T)).logpdf(y)
        np.testing.assert_allclose(found.log_evidence(rows, 0.7)[k] - rows / 2 * np.log(2 * np.pi), density)


def test_flat_columns_that_are_zero_are_left_out_and_dependent_ones_have_no_evidence(rng):
    X, y = rng.normal(size=(2, 20, 3)), rng.normal(size=20)
    X[0, :, 1], X[1, :, 1] = 0, X[1, :, 0]
    found = normal_posterior(X.mT @ X, y @ X, y @ y)
    np.testing.assert_allclose(found.mean[0], np.linalg.lstsq(X[0], y)[0], atol=1e-12)
    assert found.log_evidence(17)[1] == -np.inf


def test_a_ridge_path_equals_a_solution_at_each_scale(rng):
    X, y, scales = rng.normal(size=(1, 9, 14)), rng.normal(size=(1, 9)), np.array([[0.1, 1, 30]])
    sums = X.mT @ X, (y[:, None] @ X)[:, 0], np.vecdot(y, y)
    path = RidgePath.of(*sums, flat=2)
    mean, stretch, squares, log_det = (each[0] for each in path.at(scales))
    each = normal_posterior(*sums, (np.arange(14) >= 2) / scales.T**2)
    roots = path.axes * stretch[:, None]
    for ours, theirs in zip((mean, squares, log_det), (each.mean, each.squares, each.log_det), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8)
    np.testing.assert_allclose(roots @ roots.mT, each.root @ each.root.mT, rtol=1e-7)

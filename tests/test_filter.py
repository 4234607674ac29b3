"""The filter and the smoother against dense covariance matrices."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import solve_triangular

from posterity.statespace.filter import predict, sharing_order
from posterity.statespace.simulator import simulate
from posterity.statespace.smoother import smooth
from posterity.statespace.system import NEVER, SEEN, System, kinds_of

ROWS = 30


def random_system(rng, candidates=11, lead=3, rest=4, flat=False):
    size = lead + rest
    pairs = np.array([(i, j) for i in range(lead) for j in range(1, lead) if i != j], int).reshape(-1, 2)
    links = rng.permutation(pairs)[:5]
    shocks, decay, variance = rng.uniform(0.3, 0.9, (3, candidates, size))
    loadings = rng.normal(size=(ROWS, size))
    loadings[:, 0] = decay[:, 0] = 1
    linked = rng.uniform(-0.04, 0.04, (candidates, lead, lead))
    start = np.hstack([variance, (linked + linked.swapaxes(1, 2))[:, *links.T]])
    noise = rng.random(candidates) * (rng.random(candidates) < 0.7)
    return System(links, rng.uniform(-0.4, 0.4, (candidates, len(links))), decay, shocks, start, noise, loadings, flat)


def dense(system, k, left=1.0, right=1.0):
    """The covariance between the rows of two parts of candidate k's states."""
    size = system.loadings.shape[1]
    move, shocks, state = np.eye(size), np.diag(system.shocks[k]), np.diag(system.start[k, :size])
    for (target, source), amount, both in zip(system.links, system.amounts[k], system.start[k, size:], strict=True):
        move[target] += amount * move[source]
        state[target, source] = state[source, target] = both
    move *= system.decay[k, :, None]
    result = np.empty((ROWS, ROWS))
    for s in range(ROWS):
        cross = state
        for t in range(s, ROWS):
            result[t, s] = (system.loadings[t] * left) @ cross @ (system.loadings[s] * right)
            result[s, t] = (system.loadings[t] * right) @ cross @ (system.loadings[s] * left)
            cross = move @ cross
        state = move @ state @ move.T + shocks
    return result


def covariance(system, k):
    return dense(system, k) + system.noise[k] * np.eye(ROWS)


def conditional(system, k, values, end):
    """The mean and covariance of the rows from `end` on. A flat level is removed by subtracting the first value."""
    (past,) = np.nonzero(np.isfinite(values[:end]))
    contrast, origin = np.eye(ROWS), 0
    if system.flat:
        contrast[:, past[0]] -= 1
        origin, past = values[past[0]], past[1:]
    matrix = contrast @ covariance(system, k) @ contrast.T
    weights = np.linalg.solve(matrix[np.ix_(past, past)], matrix[past, end:]).T
    return origin + weights @ (values[past] - origin), matrix[end:, end:] - weights @ matrix[past, end:]


def gappy(rng, *shape):
    values = rng.normal(size=(*shape, ROWS))
    values[..., 1:][..., rng.random(ROWS - 1) < 0.2] = np.nan
    return values


@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(0, 4))
def test_whitening_is_the_inverse_cholesky_factor(seed, lead, rest):
    rng = np.random.default_rng(seed)
    system, values = random_system(rng, lead=lead, rest=rest), gappy(rng, 2, 3)
    values[1, 0, 4] = np.nan
    found = predict(system, values, np.full(2, ROWS), keep_errors=True)
    white, log_det = np.moveaxis(found.errors, 3, 1), found.log_variances[:, 0]
    for series, k in [(0, 0), (1, 10)]:
        seen = np.isfinite(values[series]).all(axis=0)
        factor = np.linalg.cholesky(covariance(system, k)[np.ix_(seen, seen)])
        expected = solve_triangular(factor, values[series][:, seen].T, lower=True).T
        assert_allclose(white[series, k][:, seen], expected, atol=1e-9)
        assert_allclose(log_det[series, k], 2 * np.log(np.diag(factor)).sum(), atol=1e-9)
        assert not white[series, k][:, ~seen].any()


@pytest.mark.parametrize("flat", [False, True])
def test_forecasts_are_the_conditional_normal(rng, flat):
    system, ends = random_system(rng, flat=flat), np.array([20, 12, 12, 22, 20])
    values = np.concatenate([gappy(rng, 4, 1), gappy(rng, 1, 1)])
    values[4, 0, :2] = np.nan
    means, variances, *_ = predict(system, values, ends, 8)
    for series, end in enumerate(ends):
        for k in (0, 9):
            mean, matrix = conditional(system, k, values[series, 0], end)
            assert_allclose(means[series, 0, :, k], mean[:8], atol=1e-9)
            assert_allclose(variances[series, :, k], np.diag(matrix)[:8], rtol=1e-9)


def test_a_series_gets_the_same_bits_beside_any_others(rng):
    system = random_system(rng, flat=True)
    values = np.concatenate([gappy(rng, 60, 2), gappy(rng, 60, 2)])[rng.permutation(120)]
    ends = rng.integers(5, 25, 120)
    order = sharing_order(kinds_of(values[:, 0], NEVER, flat=True), ends)
    together = predict(system, values[order], ends[order], 5, rates=0.1, keep_errors=True)
    for place, series in enumerate(order):
        alone = predict(system, values[[series]], ends[[series]], 5, rates=0.1, keep_errors=True)
        for own, shared in zip(alone, together, strict=True):
            assert_array_equal(own[0], shared[place])


def test_the_errors_sums_fade_with_age(rng):
    system, values, rates = random_system(rng, flat=True), gappy(rng, 1, 2), np.array([0.01, 0.1, 1])
    found = predict(system, values, np.array([25]), rates=rates, keep_errors=True)
    (rows,) = np.nonzero(kinds_of(values[0, 0, :25], NEVER, flat=True) == SEEN)
    moments = [conditional(system, 9, values[0, 1], row) for row in rows]
    variances = np.array([matrix[0, 0] for _, matrix in moments])
    errors = (values[0, 1, rows] - [mean[0] for mean, _ in moments]) / np.sqrt(variances)
    weights = np.exp(-np.outer(rates, 24 - rows))
    assert_allclose(found.errors[0, 1, rows, 9], errors, atol=1e-9)
    assert_allclose(found.squares[0, 1, 9], weights[0] @ errors**2)
    assert_allclose(found.sizes[0, 1, :, 9], weights @ abs(errors))
    assert_allclose(found.log_variances[0, :, 9], weights @ np.log(variances))


def test_a_restart_is_a_step_of_unknown_size(rng):
    system, values = random_system(rng, candidates=1, flat=True), gappy(rng, 1, 1)
    values[..., 10], restarts, after = 50, np.arange(ROWS) == 10, np.arange(ROWS) >= 10
    matrix = covariance(system, 0) + 1e8 * (1 + np.outer(after, after))
    (past,) = np.nonzero(np.isfinite(values[0, 0, :24]))
    weights = np.linalg.solve(matrix[np.ix_(past, past)], matrix[past, 24:]).T
    errors = matrix[24:, 24:] - weights @ matrix[past, 24:]
    means, variances, *_ = predict(system, values, np.array([24]), 6, restarts)
    assert_allclose(means[0, 0, :, 0], weights @ values[0, 0, past], atol=1e-4)
    assert_allclose(variances[0, :, 0], np.diag(errors), rtol=1e-4)
    factor = simulate(system, values[0, 0, :24], np.zeros(6, int), np.eye(6), restarts[:24])
    assert_allclose(factor.T @ factor, errors, atol=1e-4)
    values[..., 24:] = np.nan
    assert_allclose(
        smooth(system, values[0], np.array([0, 7]), restarts)[0][0, 0, 24:, 0], means[0, 0, :, 0], atol=1e-2
    )


@pytest.mark.parametrize("flat", [False, True])
def test_simulated_errors_have_the_joint_covariance(rng, flat):
    system, history = random_system(rng, flat=flat), gappy(rng)[:24]
    draws = simulate(system, history, np.repeat([2, 3, 9], 6), np.tile(np.eye(6), (3, 1)))
    for k, factor in zip([2, 3, 9], draws.reshape(3, 6, 6), strict=True):
        assert_allclose(factor.T @ factor, conditional(system, k, history, 24)[1], atol=1e-9)


@pytest.mark.parametrize("flat", [False, True])
def test_smoothed_parts_are_the_conditional_normal(rng, flat):
    system, values = random_system(rng, candidates=5, flat=flat), gappy(rng, 2)
    parts = np.array([[1.0, 1, 1, 0, 0, 0, 0], [0, 0, 0, 1, 1, 0, 0]])
    means, variances = smooth(system, values, np.array([0, 3, 5]))
    if flat:
        system = replace(system, start=system.start + 1e7 * (np.arange(system.start.shape[1]) == 0))
    seen = np.isfinite(values[0])
    for p, part in enumerate(parts):
        cross = dense(system, 3, part)[:, seen]
        weights = np.linalg.solve(covariance(system, 3)[np.ix_(seen, seen)], cross.T).T
        assert_allclose(means[:, p, :, 3], values[:, seen] @ weights.T, atol=1e-3 if flat else 1e-9)
        assert_allclose(
            variances[p, :, 3], np.diag(dense(system, 3, part, part) - weights @ cross.T), atol=1e-3 if flat else 1e-9
        )


def test_a_bridged_gap_held_just_what_was_predicted_and_counts_for_nothing(rng):
    system, values, ends = random_system(rng, candidates=1, flat=True), rng.normal(size=(1, 1, ROWS)), np.array([25])
    filled = values.copy()
    for row in (9, 10, 17):
        values[..., row] = np.nan
        filled[..., row] = conditional(system, 0, filled[0, 0], row)[0][0]
    found = predict(system, values, ends, 5, keep_errors=True, bridging=True)
    mean, spread = conditional(system, 0, filled[0, 0], 25)
    assert_allclose(found.means[0, 0, :, 0], mean, atol=1e-9)
    assert_allclose(found.variances[0, :, 0], np.diag(spread), atol=1e-9)
    counted = [row for row in range(1, 25) if row not in (9, 10, 17)]
    variances = [conditional(system, 0, filled[0, 0], row)[1][0, 0] for row in counted]
    assert_array_equal(np.flatnonzero(found.errors[0, 0, :, 0]), counted)
    assert found.log_variances[0, 0, 0] == pytest.approx(np.log(variances).sum())


@pytest.mark.parametrize("gaps", [[9, 10, 11, 12], [3, 7, 12, 16, 20]])
def test_long_or_many_gaps_are_not_bridged(rng, gaps):
    system, values, ends = random_system(rng), rng.normal(size=(1, 1, ROWS)), np.array([25])
    values[..., gaps] = np.nan
    assert_array_equal(predict(system, values, ends, 5, bridging=True).means, predict(system, values, ends, 5).means)

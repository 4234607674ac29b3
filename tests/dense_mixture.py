"""The mixtures, worked out the slow way with dense matrices, for the tests to check against."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special
from scipy.signal import lfilter


class Part(NamedTuple):
    log_weight: float
    coef: np.ndarray
    stderr: np.ndarray
    ahead: np.ndarray  # the location of each new value, and then of their sum
    ahead_scale: np.ndarray
    df: int


def part(y, X, K=None, log_prior=0.0, varying=0):
    """The regression of y (T,), which has gaps, on the first T rows of X. The rest of X and K are the future.

    The last `varying` columns depend on the unknown, and so stay out of the determinant.
    """
    K = np.eye(len(X)) if K is None else K
    past, future = np.flatnonzero(~np.isnan(y)), np.arange(len(y), len(X))
    root = linalg.cholesky(K[np.ix_(past, past)], lower=True)
    Z, z, C = (linalg.solve_triangular(root, x, lower=True) for x in (X[past], y[past], K[np.ix_(past, future)]))
    inverse = np.linalg.inv(Z.T @ Z)
    coef, df = inverse @ Z.T @ z, len(past) - X.shape[1]
    squares, fixed = ((z - Z @ coef) ** 2).sum(), Z[:, : X.shape[1] - varying]
    log_weight = log_prior - np.log(root.diagonal()).sum() - np.linalg.slogdet(fixed.T @ fixed)[1] / 2
    rows, sums = X[future] - C.T @ Z, np.vstack([np.eye(len(future)), np.ones(len(future))])
    spread = sums @ (K[np.ix_(future, future)] - C.T @ C + rows @ inverse @ rows.T) @ sums.T
    stderr, scale = (np.sqrt(squares / df * each.diagonal()) for each in (inverse, spread))
    return Part(log_weight - df / 2 * np.log(squares), coef, stderr, sums @ (C.T @ z + rows @ coef), scale, df)


def weights(parts):
    logs = np.array([each.log_weight for each in parts])
    return np.exp(logs - logs.max()) / np.exp(logs - logs.max()).sum()


def bounds(parts, ahead=False):
    """(any, 3): the 2.5%, 50% and 97.5% points of the coefficients, or of the new values and their sum."""
    location, scale = np.array([each[3:5] if ahead else each[1:3] for each in parts]).transpose(1, 2, 0)
    share = weights(parts)

    def quantile(q, centres, scales):
        def excess(x):
            return share @ special.stdtr(parts[0].df, (x - centres) / scales) - q

        return optimize.brentq(excess, (centres - 20 * scales).min(), (centres + 20 * scales).max())

    return np.array([[quantile(q, *each) for q in (0.025, 0.5, 0.975)] for each in zip(location, scale, strict=True)])


def assert_bounds(found, expected, tolerance):
    """Each of the three points is within this share of the interval's width."""
    assert (np.abs(found - expected) / np.ptp(expected, axis=-1, keepdims=True)).max() < tolerance


def assert_agrees(fit, parts, tolerance, terms=None):
    """The fit's coefficients, forecasts and total are those of the dense mixture."""
    table, expected = fit.coefficients(), bounds(parts)
    rows = slice(len(expected)) if terms is None else [table["term"].to_list().index(term) for term in terms]
    assert_bounds(table["lower", "estimate", "upper"].to_numpy()[rows], expected, tolerance)
    forecast, q = fit.forecast(len(parts[0].ahead) - 1), [0.025, 0.5, 0.975]
    assert_bounds(np.vstack([forecast.quantile(q), forecast.total().quantile(q)]), bounds(parts, True), tolerance)


def ar1_covariances(rows, count=200):
    """(K, log prior) for noise(ar=1): the arcsine prior, and a fifth of the mass on a walk that starts from zero."""
    t = np.arange(rows)
    for phi in -np.cos(np.pi * np.arange(0.5, count) / count):
        yield phi ** abs(t[:, None] - t) / (1 - phi**2), np.log(0.8 / count)
    yield np.minimum.outer(t, t) + 1.0, np.log(0.2)


def autoregression(seed, shape, *coefficients):
    shape = np.atleast_1d(shape)
    shocks = np.random.default_rng(seed).standard_normal((*shape[:-1], shape[-1] + 200))
    return lfilter([1], np.append(1, np.negative(coefficients)), shocks)[..., 200:]


def with_gaps(y, *rows):
    y = y.copy()
    y[list(rows)] = np.nan
    return y

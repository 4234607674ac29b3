"""Whether a model's residuals look independent, for many series at once and with gaps."""

import numpy as np
from scipy.special import chdtrc

from posterity.runtime.compiled import Floats

LJUNG_BOX_LAGS = 10

SIGNIFICANT = 0.01  # a Ljung-Box p: lower than is usual, so that a sound model is seldom doubted


def autocorrelation(residuals: Floats, lags: int) -> Floats:
    """(S, lags): the autocorrelation of `residuals` (S, T) at lags 1, 2, …. NaN where no two are that far apart."""
    return _correlate(residuals, lags)[0]


def ljung_box(residuals: Floats, lags: int = LJUNG_BOX_LAGS) -> Floats:
    """(S,): the p-value of Ljung and Box's test, at up to `lags` lags and at most one for every five residuals.

    A small value says that the residuals are autocorrelated. It is NaN for under five residuals, or constant ones.
    """
    correlations, pairs = _correlate(residuals, lags)
    count = np.isfinite(residuals).sum(axis=1, keepdims=True)
    tested = np.isfinite(correlations) & (np.arange(1, lags + 1) <= count // 5)
    # A correlation's variance is pairs / (n (n + 2)), with gaps as without.
    terms = np.where(tested, count * (count + 2.0) * correlations**2 / np.maximum(pairs, 1), 0)
    return np.where(tested.any(axis=1), chdtrc(tested.sum(axis=1), terms.sum(axis=1)), np.nan)


def _correlate(residuals: Floats, lags: int) -> tuple[Floats, Floats]:
    """(S, lags) each: the autocorrelations, and how many pairs of residuals each rests on."""
    known = np.isfinite(residuals)
    present = known.astype(float)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.where(known, residuals, 0).sum(axis=1, keepdims=True) / present.sum(axis=1, keepdims=True)
        centred = np.where(known, residuals - mean, 0)
        products, pairs = (
            np.column_stack([np.vecdot(each[:, lag:], each[:, :-lag]) for lag in range(1, lags + 1)])
            for each in (centred, present)
        )
        return np.where(pairs > 0, products / np.vecdot(centred, centred)[:, None], np.nan), pairs

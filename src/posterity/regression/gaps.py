"""What an autoregression with known coefficients says of each row, where some rows are missing.

    y[t] = z[t] + white noise,    z[t] = drive[t] + Σ φ[j] z[t − lags[j]] + shock[t]

Only the missing values are unknown, so the work grows with the gaps and not with the square of the longest lag.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve_banded, cholesky_banded

from posterity.runtime.compiled import Floats, Ints, kernel
from posterity.runtime.gapped import deviation_of, mean_of

_LOOSEST = 1e-8  # the precision of a guess at a missing value, against that of the series as a whole


@dataclass(frozen=True, eq=False)
class Gapped:
    """S series. Variances are in units of σ²."""

    y: Floats  # (S, T), NaN in gaps
    drive: Floats  # (S, T), NaN where a row has no equation, as for lack of a covariate
    lags: Ints  # (m,)
    coefficients: Floats  # (S, m)
    shocks: Floats  # (S, T): their variances
    sigma: Floats  # (S,)

    def filtered(self) -> tuple[Floats, Floats]:
        """(S, T) each: the mean and the variance of each row given those before it, without white noise."""
        by_lag = np.zeros((len(self.y), self.lags.max() + 1))
        by_lag[:, self.lags] = self.coefficients
        mean, variance = np.full((2, *self.y.shape), np.nan)
        y, drive, shocks = (np.require(each, float, ["C", "W"]) for each in (self.y, self.drive, self.shocks))
        _filter(y, drive, shocks, self.lags.copy(), by_lag, mean_of(y), self._vagueness(), mean, variance)
        return mean, variance

    def smoothed(self, lengths: Ints, white: Floats | None = None) -> tuple[Floats, Floats]:
        """(S, T) each: the same for each gap, given all the values. `white` (S,) are the variances of that noise.

        Each row is an equation in the unknown z that it touches, so their precision matrix is banded.
        """
        shape, within = self.y.shape, np.arange(self.y.shape[1]) < lengths[:, None]
        white = np.broadcast_to(0.0 if white is None else white[:, None], shape)
        missing = np.isnan(self.y)
        unknown = within & (missing | (white > 0)) & (missing & within).any(axis=1, keepdims=True)
        guess = np.where(missing, mean_of(self.y)[:, None], self.y)
        mean, variance = np.full((2, *shape), np.nan)
        if not (count := int(unknown.sum())):
            return mean, variance

        has_equation = within & np.isfinite(self.drive + self.shocks)
        has_equation[:, : self.lags.max()] = False
        series, rows = np.nonzero(has_equation)
        number, roots = np.where(unknown, unknown.cumsum().reshape(shape) - 1, -1), self.shocks[series, rows] ** -0.5
        errors, entries = -roots * self.drive[series, rows], []
        for lag, loadings in zip([0, *self.lags], [np.ones(len(guess)), *-self.coefficients.T], strict=True):
            weights, columns = roots * loadings[series], number[series, rows - lag]
            errors += weights * guess[series, rows - lag]
            touched = np.flatnonzero(columns >= 0)
            entries.append((weights[touched], touched, columns[touched]))
        weights, touched, columns = map(np.concatenate, zip(*entries, strict=True))
        equations = sparse.csr_array((weights, (touched, columns)), shape=(len(rows), count))

        precision = sparse.tril(equations.T @ equations, format="coo")
        band = np.zeros((int((precision.row - precision.col).max(initial=0)) + 1, count))
        band[precision.row - precision.col, precision.col] = precision.data
        # A value whose own row has no equation is also guessed from the series as a whole.
        guessed = np.where(has_equation, _LOOSEST, 1) / self._vagueness()[:, None]
        band[0] += np.divide(1, white, out=guessed, where=~missing & (white > 0))[unknown] + 1e-13 * band[0]
        factor = np.ascontiguousarray(cholesky_banded(band, lower=True))
        mean[unknown] = guess[unknown] - cho_solve_banded((factor, True), equations.T @ errors)
        variance[unknown] = _inverse_diagonal(factor) + white[unknown]
        return mean, variance

    def _vagueness(self) -> Floats:
        """(S,): the variance of the series as a whole."""
        with np.errstate(all="ignore"):
            return np.fmin(np.fmax((deviation_of(self.y) / self.sigma) ** 2, 1), 1e12)


@kernel
def _filter(
    y: Floats, drive: Floats, shocks: Floats, lags: Ints, by_lag: Floats, centre: Floats, vagueness: Floats,
    mean: Floats, variance: Floats,
) -> None:  # fmt: skip
    """A Kalman filter whose state is the missing values within reach of a lag, kept in a ring."""
    ring = by_lag.shape[1]
    values, missing = np.empty(y.shape[1]), np.empty(y.shape[1], np.int64)
    covariance, cross = np.empty((ring, ring)), np.empty(ring)
    for s in range(len(y)):
        oldest = count = 0
        for t in range(y.shape[1]):
            while oldest < count and missing[oldest] <= t - ring:
                oldest += 1
            location, spread = drive[s, t], shocks[s, t]
            for lag in lags:
                location += by_lag[s, lag] * values[t - lag] if t >= lag else np.nan
            is_predicted = np.isfinite(location + spread)
            for a in range(oldest, count):
                cross[a % ring] = 0.0
                for b in range(oldest, count if is_predicted else 0):
                    cross[a % ring] += covariance[a % ring, b % ring] * by_lag[s, t - missing[b]]
                spread += by_lag[s, t - missing[a]] * cross[a % ring]
            if is_predicted:
                mean[s, t], variance[s, t] = location, spread
            if np.isnan(y[s, t]):
                values[t], missing[count] = location if is_predicted else centre[s], t
                for a in range(oldest, count):
                    covariance[a % ring, count % ring] = covariance[count % ring, a % ring] = cross[a % ring]
                covariance[count % ring, count % ring] = spread if is_predicted else vagueness[s]
                count += 1
                continue
            values[t] = y[s, t]
            for a in range(oldest, count if is_predicted else 0):
                gain = cross[a % ring] / spread
                values[missing[a]] += gain * (y[s, t] - location)
                for b in range(oldest, count):
                    covariance[a % ring, b % ring] -= gain * cross[b % ring]


@kernel
def _inverse_diagonal(factor: Floats) -> Floats:
    """The diagonal of (LL')⁻¹, for a banded L as LAPACK keeps it. Takahashi's recursion needs only the band."""
    width, count = factor.shape
    inverse = np.zeros((count, width))
    for i in range(count - 1, -1, -1):
        reach = min(width, count - i)
        for j in range(reach - 1, -1, -1):
            total = 1 / factor[0, i] if j == 0 else 0.0
            for k in range(1, reach):
                total -= factor[k, i] * inverse[i + min(j, k), abs(j - k)]
            inverse[i, j] = total / factor[0, i]
    return inverse[:, 0].copy()

"""Each row's predictive distribution given the rows before it, for a regression with flat priors, in one pass.

After n rows of rank r that leave the sum of squares S, a new row x of weight w is

    t(n − r) about x'b,  with scale² = S / (n − r) · (1 + h) / w  and leverage h = w x'(X'WX)⁻¹x.

Rotating the row into the triangular factor of the earlier ones gives its error and 1 / (1 + h) on the way. These are
Givens rotations without square roots: the factor is kept as a diagonal and a unit triangle.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from posterity.regression.design import Design
from posterity.regression.gram import windows
from posterity.runtime.compiled import Bools, Floats, Ints, vector_kernel

_WINDOW_NUMBERS = 1 << 16  # how much of the columns is written out at a time
_SPANNED = 1e-20  # of a column's sum of squares: a smaller remainder is rounding
_PERFECT = 1e-24  # likewise, of y's
_UNSEEN = 1e8  # a leverage at which a row is in effect the first of its kind
_MANY_DF = 100  # from which a series gives the t's constant to 13 digits


class OneStep(NamedTuple):
    """(S, T) each. All are NaN at a row that is incomplete, or that the rows before it cannot predict."""

    location: Floats
    scale: Floats
    df: Floats
    leverage: Floats

    def log_density(self, y: Floats) -> Floats:
        """(S, T): the log of each t's density at `y`."""
        df, inverse = self.df, 1 / self.df
        constant = inverse * (inverse**2 / 24 - 0.25) - np.log(2 * np.pi) / 2
        few = df[df < _MANY_DF]
        constant[df < _MANY_DF] = gammaln((few + 1) / 2) - gammaln(few / 2) - np.log(np.pi * few) / 2
        squared = ((y - self.location) / self.scale) ** 2
        return np.asarray(constant - np.log(self.scale) - (df + 1) / 2 * np.log1p(squared * inverse))


def one_step(design: Design, y: Floats, used: Bools | None = None) -> OneStep:
    """For each series of `y` (S, T), on the columns that it has `used` (S, p), or on all."""
    (count, length), p = y.shape, len(design.kind)
    used = np.ones((count, p), np.bool_) if used is None else np.array(used)
    results, triangle, sums = (
        np.full((4, count, length), np.nan),
        np.zeros((count, p, p + 1)),
        np.zeros((count, 4, p + 1)),
    )
    values, weights = np.array(y), np.ones(y.shape) if design.weights is None else np.array(design.weights)
    width = max(16, _WINDOW_NUMBERS // (count * (p + 1)))
    for start in range(0, length, width):
        sources = np.ascontiguousarray(windows(design, y, np.full(count, start), min(width, length - start)))
        _rotate(sources, values, weights, start, design.power.copy(), design.intercept, used, triangle, sums, results)
    return OneStep(*results)


@vector_kernel
def _rotate(
    sources: Floats, y: Floats, weights: Floats, start: int, power: Ints, centred: bool, used: Bools,
    triangle: Floats, sums: Floats, results: Floats,
) -> None:  # fmt: skip
    """Take in the rows from `start` on, and fill in their `results`.

    `sums` holds for each column the factor's diagonal, the sum of squares, and its origin; and then the df. Columns are
    measured from their first row, so that the early rows of a polynomial keep their digits.
    """
    count, width, p = sources.shape
    x = np.empty(p + 1)
    for s in range(count):
        diagonal, squares, origin, factor = sums[s, 0], sums[s, 1], sums[s, 2], triangle[s]
        for row in range(start, start + width):
            given, check = weights[s, row], y[s, row]
            for j in range(p):
                x[j] = sources[s, row - start, j]
                check += x[j]
            if np.isnan(check + given):
                continue
            x[p] = y[s, row]
            for j in range(1, p + 1 if centred and squares[0] == 0 else 0):
                origin[j] = x[j]
            for j in range(p + 1):
                x[j] -= origin[j]
                if j < p and power[j] > 1:
                    x[j] *= x[j - 1]
                squares[j] += given * x[j] * x[j]
            weight = given
            for j in range(p):
                entry = x[j]
                added = weight * entry * entry
                if not used[s, j] or added == 0 or (diagonal[j] == 0 and added <= _SPANNED * squares[j]):
                    continue
                inverse = 1 / (diagonal[j] + added)
                cos, sin = diagonal[j] * inverse, weight * entry * inverse
                diagonal[j], weight = diagonal[j] + added, weight * cos
                for k in range(np.uint64(j + 1), np.uint64(p + 1)):
                    before = x[k]
                    x[k] = before - entry * factor[j, k]
                    factor[j, k] = cos * factor[j, k] + sin * before
            if weight == 0:  # the row has added to the rank
                continue
            df = sums[s, 3, 0]
            if diagonal[p] > _PERFECT * squares[p] and weight * _UNSEEN > given:
                results[0, s, row], results[1, s, row] = y[s, row] - x[p], np.sqrt(diagonal[p] / (df * weight))
                results[2, s, row], results[3, s, row] = df, given / weight - 1
            diagonal[p], sums[s, 3, 0] = diagonal[p] + weight * x[p] * x[p], df + 1

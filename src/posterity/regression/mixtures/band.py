"""The whitening of autoregressive noise, written out for the scans. A value needs only the few before it."""

from dataclasses import dataclass

import numpy as np

from posterity.regression.mixtures.autoregression import Autoregressions, Observed, earliest_needed
from posterity.runtime.compiled import Bools, Floats, Ints, kernel

_WIDEST = 64  # values further back than this say next to nothing, even across many gaps


def band_width(seen: Bools, order: int) -> int:
    """The most values, its own included, that the whitening of a value takes."""
    counts = np.append(0, seen.cumsum())
    return min(int((counts[1:] - counts[earliest_needed(seen, order)]).max()) + 1, int(counts[-1]), _WIDEST)


@dataclass(frozen=True)
class Band:
    """K whitenings W of n values: value i becomes the sum over j of `weights[:, j, i]` times value i - j."""

    weights: Floats  # (K, b, n)

    def apply(self, values: Floats) -> Floats:
        """W @ v for each row v of `values` (K, C, n)."""
        white = self.weights[:, None, 0] * values
        for j in range(1, self.weights.shape[1]):
            white[..., j:] += self.weights[:, None, j, j:] * values[..., :-j]
        return white

    def after(self, scales: Floats) -> Band:
        """W @ diag(scales), for `scales` (n,)."""
        return Band(self.weights * [np.roll(scales, back) for back in range(self.weights.shape[1])])

    def transposed(self, white: Floats) -> Floats:
        """W' @ w for each row w of `white` (K, C, n)."""
        return _transposed(self.weights, white)

    def pairs(self) -> Floats:
        """(K, b, n): at j and i, what |W @ z|² multiplies z[i] * z[i + j] by."""
        return _pairs(self.weights)


def whitened(noise: Autoregressions, values: Floats, seen: Bools, width: int) -> tuple[Floats, Band]:
    """The rows `seen` (T,) of `values` (T, C), whitened by each candidate (K, C, n); and the band that does it.

    The band is read off the filter's response to combs, whose teeth are too far apart to overlap.
    """
    (rows,), columns = seen.nonzero(), values.shape[1]
    both = np.zeros((1, len(seen), columns + width))
    both[0, :, :columns], both[0, rows, columns + np.arange(len(rows)) % width] = values, 1.0
    given = Observed(both, seen[None], np.array([len(seen)]))
    white, weights = _read(values, *noise.predict(np.zeros(len(noise.white), np.int64), given, len(seen)), rows)
    return white, Band(weights)


# Indices that are sums are unsigned in these kernels, so that none is checked for a sign.


@kernel
def _read(values: Floats, means: Floats, variances: Floats, rows: Ints) -> tuple[Floats, Floats]:
    count, columns, n = len(means), values.shape[1], len(rows)
    width = means.shape[1] - columns
    white, weights = np.empty((count, columns, n)), np.zeros((count, width, n))
    for k in range(count):
        for i in range(n):
            weights[k, 0, i] = 1 / np.sqrt(variances[k, np.uint64(rows[i])])
        for c in range(columns):
            for i in range(n):
                row = np.uint64(rows[i])
                white[k, c, i] = (values[row, c] - means[k, c, row]) * weights[k, 0, i]
        for back in range(1, width):
            for comb in range(width):
                for i in range(np.uint64(comb + back), np.uint64(n), np.uint64(width)):
                    weights[k, back, i] = -means[k, columns + comb, np.uint64(rows[i])] * weights[k, 0, i]
    return white, weights


@kernel
def _transposed(weights: Floats, white: Floats) -> Floats:
    values, n = np.zeros(white.shape), np.uint64(white.shape[2])
    for k in range(len(white)):
        for c in range(white.shape[1]):
            for back in range(np.uint64(weights.shape[1])):
                for i in range(n - back):
                    values[k, c, i] += weights[k, back, i + back] * white[k, c, i + back]
    return values


@kernel
def _pairs(weights: Floats) -> Floats:
    factors, n = np.zeros(weights.shape), np.uint64(weights.shape[2])
    for k in range(len(weights)):
        for far in range(np.uint64(weights.shape[1])):
            for near in range(far + np.uint64(1)):
                twice = 2.0 if near < far else 1.0
                for i in range(n - far):
                    factors[k, far - near, i] += twice * weights[k, far, i + far] * weights[k, near, i + far]
    return factors

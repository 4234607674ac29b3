"""The inverse of the covariance of autoregressive noise, written out. It is zero away from the diagonal."""

from dataclasses import dataclass

import numpy as np

from posterity.core.autoregression import Autoregressions, Rows, earliest_needed
from posterity.core.compiled import Bools, Floats, Ints, kernel

_WIDEST = 64  # values further back than this say next to nothing, even across many gaps


def band_width(seen: Bools, order: int) -> int:
    """The most values, its own included, that the whitening of a value takes."""
    counts = np.append(0, seen.cumsum())
    return min(int((counts[1:] - counts[earliest_needed(seen, order)]).max()) + 1, int(counts[-1]), _WIDEST)


@dataclass(frozen=True)
class Band:
    """K symmetric matrices over one series' n values."""

    entries: Floats  # (K, b, n): those at row i and column i + j are `entries[:, j, i]`

    @classmethod
    def of(cls, noise: Autoregressions, seen: Bools, width: int) -> "Band":
        """Read the whitening off the filter's response to combs, whose teeth are too far apart to overlap."""
        (rows,), combs = seen.nonzero(), np.zeros((1, len(seen), width))
        combs[0, rows, np.arange(len(rows)) % width] = 1.0
        given = Rows(combs, seen[None], np.array([len(seen)]))
        return cls(_entries(*noise.predict(np.zeros(len(noise.white), np.int64), given, len(seen)), rows))

    def times(self, values: Floats) -> Floats:
        """Each matrix times each row of its `values` (K, C, n)."""
        product = np.empty(values.shape)
        _times(self.entries, np.ascontiguousarray(values), product)
        return product


@kernel
def _entries(means: Floats, variances: Floats, rows: Ints) -> Floats:
    count, width, _ = means.shape
    entries, weights = np.zeros((count, width, len(rows))), np.empty(width)
    for k in range(count):
        comb = 0  # that has a tooth at this value
        for i in range(len(rows)):
            precision = 1 / variances[k, rows[i]]
            for back in range(min(width, i + 1)):
                weights[back] = -means[k, comb - back, rows[i]] if back else 1.0
                for nearer in range(back + 1):
                    entries[k, back - nearer, i - back] += precision * weights[back] * weights[nearer]
            comb = comb + 1 if comb + 1 < width else 0
    return entries


@kernel
def _times(entries: Floats, values: Floats, product: Floats) -> None:
    count, columns, n = values.shape
    for k in range(count):
        for c in range(columns):
            for i in range(n):
                product[k, c, i] = entries[k, 0, i] * values[k, c, i]
            for apart in range(1, entries.shape[1]):
                later = np.uint64(apart)  # unsigned, so that no index is checked for a sign
                for i in range(np.uint64(n - apart)):
                    product[k, c, i] += entries[k, apart, i] * values[k, c, i + later]
                for i in range(np.uint64(n - apart)):
                    product[k, c, i + later] += entries[k, apart, i] * values[k, c, i]

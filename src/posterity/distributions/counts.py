"""Negative binomial distributions: Poisson counts whose rate has a gamma distribution."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc, ndtr

from posterity.distributions.mixture import Distributions
from posterity.runtime.compiled import Floats, Ints, kernel

_MOST_TERMS = 1_000_000  # of the probabilities that are added up for one quantile


@dataclass(frozen=True)
class NegativeBinomial(Distributions):
    """S by H counts of lots. A count has the mean μ and the variance μ + α μ²."""

    rate: Floats  # (S, H): μ, above 0
    dispersion: Floats  # (S, H): α, above 0
    lot: Floats  # (S,): what one count comes to in y, which is 1 unless y is large or not whole

    def quantile(self, q: ArrayLike) -> Floats:
        q = np.array(q, dtype=float).reshape(-1)
        out = np.empty((self.rate.size, len(q)))
        _quantiles(self.rate.ravel(), self.dispersion.ravel(), q[None], np.argsort(q)[None], out)
        return out.reshape(*self.rate.shape, -1) * self.lot[:, None, None]

    def cdf(self, x: ArrayLike) -> Floats:
        count = np.floor(np.asarray(x) / self.lot[:, None] + 1e-9)
        below = betainc(1 / self.dispersion, np.clip(count, 0, 1e15) + 1, 1 / (1 + self.dispersion * self.rate))
        return np.asarray(below * (count >= 0))

    def mean(self) -> Floats:
        """Exact, and so not trimmed."""
        return self.rate * self.lot[:, None]

    def draws(self, series: int, scores: Floats, generator: np.random.Generator) -> Floats:
        """(count, H): one series' values at these normal `scores` (count, H), which carry the steps' dependence."""
        q = np.ascontiguousarray(ndtr(scores.T))
        out = np.empty(q.shape)
        _quantiles(self.rate[series].copy(), self.dispersion[series].copy(), q, np.argsort(q), out)
        return np.asarray(out.T * self.lot[series])


@kernel
def _quantiles(rate: Floats, dispersion: Floats, q: Floats, order: Ints, out: Floats) -> None:
    """Add up P(k + 1) = P(k) (k + 1/α) / (k + 1) · αμ / (1 + αμ) until each `q` (1 or N, Q) is reached, in `order`."""
    for i in range(len(out)):
        mean, size, row = rate[i], 1 / dispersion[i], min(i, len(q) - 1)
        ratio = mean / (mean + size)
        count = max(np.floor(mean - 9 * np.sqrt(mean + mean * mean / size)), 0.0)  # nothing lies further down
        log_chance = -size * math.log1p(mean / size)
        if count > 0:
            log_chance += (
                math.lgamma(count + size) - math.lgamma(size) - math.lgamma(count + 1) + count * math.log(ratio)
            )
        below = chance = math.exp(log_chance)
        last = count + _MOST_TERMS
        for j in order[row]:
            while below < min(q[row, j], 1 - 1e-9) and count < last and (chance > 1e-16 or count < mean):
                chance *= (count + size) / (count + 1) * ratio
                below, count = below + chance, count + 1
            out[i, j] = np.nan if np.isnan(below) else count

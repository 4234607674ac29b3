"""Three ways to take out of the columns, as out of y, what the level and the seasons would explain anyway.

Each gives the sums of products that a regression needs. The last two are weighted by the effects so far, and repeated.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.ndimage import uniform_filter1d

from posterity.models.auto.direct.tracks import earlier_like, running_means
from posterity.regression.weighted import products
from posterity.runtime.compiled import Bools, Floats, Ints, in_parallel, kernel
from posterity.runtime.gapped import ends_of, mean_of
from posterity.runtime.lanes import LANES, fused, load, spread, store
from posterity.statespace.filter import predict
from posterity.statespace.system import SEEN, System, kinds_of

SEGMENT = 8192  # steps filtered at a time; each segment starts afresh, which loses little and bounds the memory

_ROWS_IN_CACHE = 16
_HALF_LIFE = 200  # days, of an intraday value's weight


class Sums(NamedTuple):
    """Of S series under K covariances. Their columns are the three transforms of y, and then the q of the basis."""

    products: Floats  # (S, K, 3 + q, 3 + q)
    log_det: Floats  # (S, K)
    rows: Floats  # (S,): the count of independent values


class Whitening(Protocol):
    @property
    def passes(self) -> int: ...

    def __call__(self, columns: Floats, coefficients: Floats | None) -> Sums:
        """`columns` (S, 3 + q, G) are NaN in gaps. `coefficients` (S, 3 + q) turn them into the residuals so far."""


class ByFilter(NamedTuple):
    """By the structural forecaster's candidates: generalised least squares under each."""

    system: System
    jumps: Bools  # (S, G)
    passes: int = 1

    def __call__(self, columns: Floats, coefficients: Floats | None) -> Sums:
        (count, size, _), ends, system = columns.shape, ends_of(columns[:, 0]), self.system

        def segment(start: int) -> Sums:
            part = np.ascontiguousarray(columns[..., start : min(start + SEGMENT, ends.max())])
            stops, restarts = np.clip(ends - start, 0, SEGMENT), self.jumps[:, start : start + part.shape[2]]
            found, sums = (
                predict(system, part, stops, restarts=restarts, keep_errors=True, bridging=True),
                np.zeros((count, size, size, len(system))),
            )
            _add_products(found.errors, stops, sums)
            return Sums(
                sums, found.log_variances[:, 0], (kinds_of(part[:, 0], restarts, flat=True) == SEEN).sum(axis=1)
            )

        segments = in_parallel(segment, range(0, ends.max(), SEGMENT))
        sums = next(segments)
        for more in segments:
            sums = Sums._make(map(np.add, sums, more, strict=True))
        lower = np.moveaxis(sums.products, 3, 1)
        return Sums(lower + np.tril(lower, -1).swapaxes(2, 3), sums.log_det, np.maximum(sums.rows, 1.0))


class ByProfile(NamedTuple):
    """Of one intraday series, by the usual value at each hour of that kind of day. Large residuals count for less."""

    lags: Ints  # (7,): the steps back to the like day, from each weekday
    day: int
    phase: int
    rate: float  # at which the usual value of a like hour forgets, by the day
    passes: int = 2

    def __call__(self, columns: Floats, coefficients: Floats | None) -> Sums:
        (x,), end = columns, int(ends_of(columns[:, 0])[0])
        back = earlier_like(self.lags, self.day, self.phase, x.shape[1])
        if coefficients is None:  # once is enough, so it is done in place
            x -= running_means(x, back, self.rate)[:, back]
            x[:, back < 0] = np.nan
            x[:, np.isnan(x[0])] = 0
        known = x[:3].any(axis=0)
        residuals = x[0] if coefficients is None else np.einsum("p,pn->n", coefficients[0], x)
        recency = known * 0.5 ** (np.maximum(end - np.arange(x.shape[1]), 0) / (self.day * _HALF_LIFE))
        size = (recency * abs(residuals)).sum() / (recency.sum() + 1e-300) + 1e-12
        weights = recency / np.maximum(abs(residuals) / size, 1)
        # Errors in successive hours are alike, so they are worth fewer independent ones.
        clipped = known * np.clip(residuals, -2 * size, 2 * size)
        correlation = np.clip((clipped[1:] * clipped[:-1]).sum() / ((clipped * clipped).sum() + 1e-300), 0, 0.85)
        weights *= (1 - correlation) / (1 + correlation)
        return Sums(products(x, weights[None])[None], np.zeros((1, 1)), np.maximum([0.7 * weights.sum()], 1.0))


class ByRate(NamedTuple):
    """Of counts, by their local rate: a step of Fisher's scoring for log μ = log(the rate) + the effects."""

    counts: Floats  # (S, G)
    window: int  # the steps of that rate
    passes: int = 5

    def __call__(self, columns: Floats, coefficients: Floats | None) -> Sums:
        known = ~np.isnan(self.counts)
        y, x = np.nan_to_num(self.counts), np.nan_to_num(columns)
        effects = np.zeros_like(y) if coefficients is None else -np.einsum("sp,spg->sg", coefficients[:, 3:], x[:, 3:])
        effects = np.clip(effects - mean_of(np.where(known, effects, np.nan))[:, None], -12, 12)
        factors = known * np.exp(effects)
        exposure = np.maximum(self._around(factors), 1e-9)
        means = factors * np.maximum(self._around(y), 0) / exposure
        means[means < 1e-9] = 0
        x -= self._around(factors[:, None] * x) / exposure[:, None]
        weights = means / (1 + 0.2 * means)
        with np.errstate(invalid="ignore", divide="ignore"):
            x[:, :3] = np.where(means > 0, y / means - 1, 0)[:, None]
        if coefficients is not None:
            x[:, :3] -= np.einsum("sp,spg->sg", coefficients[:, 3:], x[:, 3:])[:, None]
        ends = ends_of(self.counts)
        sums = np.array(
            [products(each[:, :end], weight[None, :end]) for each, weight, end in zip(x, weights, ends, strict=True)]
        )
        return Sums(sums, np.zeros((len(y), 1)), np.maximum(np.count_nonzero(means, axis=1) * 0.7, 1.0))

    def _around(self, values: Floats) -> Floats:
        return np.asarray(uniform_filter1d(values, self.window, mode="constant"))


@kernel
def _add_products(errors: Floats, ends: Ints, products: Floats) -> None:
    for s in range(len(errors)):
        for top in range(0, ends[s], _ROWS_IN_CACHE):
            for first in range(0, errors.shape[3], LANES):
                for i in range(errors.shape[1]):
                    for j in range(i + 1):
                        total = spread(0.0)
                        for row in range(top, min(top + _ROWS_IN_CACHE, ends[s])):
                            total = fused(load(errors, (s, i, row, first)), load(errors, (s, j, row, first)), total)
                        store(products, (s, i, j, first), load(products, (s, i, j, first)) + total)

"""Forecasts of a mixture whose columns include the series' own past: each component runs its own recursion."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from posterity.distributions.mixture import Marginals
from posterity.models.mixed.fitted import FittedMixture
from posterity.regression.basis import NO_ANCHOR
from posterity.regression.batch import Posteriors
from posterity.regression.design import LAG, OWN, SHARED, Design
from posterity.regression.gram import Gram
from posterity.regression.mixtures.components import Mixture
from posterity.regression.predictive import Fitted
from posterity.runtime.compiled import Floats
from posterity.runtime.gapped import lagged

_MEMORY = 500  # rows before the last value, beyond the lags, that may help to fill in a missing one
_POINTS = 8192  # for the lag coefficients, shared among the components
_CELLS = 2**23  # the most that points times steps, or all of the roots, may come to


@dataclass(frozen=True, eq=False)
class Lagged:
    """One series with lags among its columns."""

    series: FittedMixture

    def forecast(self, horizon: int, noise: bool = True) -> Marginals:
        """(1, horizon): new values or, without `noise`, their expectations."""
        mixture, recursion = self._mixture, self._fitted.recursion(horizon, noise)
        each = min(max(_POINTS // len(mixture), 64), _CELLS // (len(mixture) * horizon))
        count = 8 * max(each // 8, len(recursion.lags) // 4 + 1)
        steps, _ = recursion.mixture(np.arange(len(mixture)), horizon, count)
        location, scale = (each.swapaxes(0, 1).reshape(1, horizon, -1) for each in (steps.location, steps.scale))
        location[0, ~recursion.known(horizon)[0]] = np.nan
        return Marginals((mixture.weights[:, None] * steps.weights).reshape(1, -1), location, scale, steps.df[:1])

    def paths(self, horizon: int, count: int, generator: np.random.Generator) -> Floats:
        """(count, horizon): joint draws of new values."""
        recursion, paths = self._fitted.recursion(horizon), np.empty((count, horizon))
        chosen = generator.choice(len(self._mixture), count, p=self._mixture.weights)
        for k, times in zip(*np.unique(chosen, return_counts=True), strict=True):
            paths[chosen == k] = recursion.paths(int(k), horizon, int(times), generator)
        return paths

    def curves(self, horizon: int, count: int, generator: np.random.Generator) -> Floats:
        """(count, T): draws of the curve, which feeds its own lags for `horizon` steps past the history."""
        chosen = generator.choice(len(self._mixture), count, p=self._mixture.weights)
        fitted = self._as_plain(self._mixture.take(chosen), 0)
        return np.concatenate([fitted.take(np.array([k])).curves(horizon, 1, generator) for k in range(count)])

    def continued(self, horizon: int) -> FittedMixture:
        """The series, with the lags that lie in the future at the median of their forecast."""
        series = self.series
        y, fixed = series.y.copy(), series.fixed.copy()
        y[0, series.lengths[0] :][:horizon] = self.forecast(horizon, noise=False).quantile(0.5)[0, :, 0]
        for j in np.flatnonzero(series.lags).tolist():
            fixed[:, j] = lagged(y, series.lags[j])
        return replace(series, fixed=fixed)

    @cached_property
    def _mixture(self) -> Mixture:
        mixture, size = self.series.mixture, self.series.mixture.coef.shape[1]
        return mixture.thinned(max(4, _CELLS // (size * (size + _MEMORY))))

    @cached_property
    def _fitted(self) -> Fitted:
        last = int(np.flatnonzero(~np.isnan(self.series.y[0]))[-1])
        return self._as_plain(self._mixture, max(last - _MEMORY - 2 * int(self.series.lags.max()), 0))

    def _as_plain(self, mixture: Mixture, start: int) -> Fitted:
        """The components as plain regressions, on the rows from `start` on. They forecast, and cannot update."""
        series, (count, size), p = self.series.with_mixture(mixture), mixture.coef.shape, len(self.series.lags)
        kind = np.append(np.where(self.series.lags > 0, LAG, SHARED), np.full(size - p, OWN))
        index = np.append(np.where(self.series.lags > 0, self.series.lags, np.arange(p)), np.arange(size - p))
        power, rank = np.ones(size, np.int64), np.zeros(size, np.int64)
        own = series.varying(series.t[:, start:])
        weights = None if (series.roots == 1).all() else np.tile(series.roots[:, start:] ** 2, (count, 1))
        design = Design(series.fixed[0, :, start:].copy(), own, kind, index, power, rank, False, weights)
        root = np.array([mixture.root(k) for k in range(count)])
        zeros, every, unused = np.zeros(count, np.int64), np.ones((count, size), np.bool_), np.full(count, np.nan)
        origin = np.zeros((count, size + 1))
        gram = Gram(power, rank, NO_ANCHOR, origin, origin + 1, zeros, np.empty((count, 2, 0)))
        stderr = mixture.sigma[:, None] * np.linalg.norm(root, axis=2)
        coef, df, sigma = mixture.coef, mixture.tail_df, mixture.sigma
        posteriors = Posteriors(gram, zeros, every, ~every, coef, stderr, coef, root, df, sigma, unused, unused)
        return Fitted(posteriors, design, np.tile(series.y[:, start:], (count, 1)), zeros + (series.lengths - start))

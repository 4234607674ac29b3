"""The whole posterior of a change's time and of a cycle's period, and their rows among the coefficients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from posterity.distributions.mixture import Marginals
from posterity.distributions.piecewise import Piecewise
from posterity.regression.mixtures.scans import Histogram
from posterity.runtime.compiled import Floats


def change_time(changes: Histogram) -> Piecewise:
    return Piecewise(changes.edges[1:], changes.edges[1:], changes.mass)


def cycle_period(frequencies: Histogram) -> Piecewise:
    edges = 1 / frequencies.edges[::-1]
    return Piecewise(edges[:-1], edges[1:], frequencies.mass[::-1])


@dataclass(frozen=True)
class Coefficients(Marginals):
    """Coefficients, with rows for the unknowns. Those come from their whole posteriors, and not from the components."""

    unknowns: Sequence[Mapping[int, Piecewise]] = field(default=())  # for each series, by row

    def quantile(self, q: ArrayLike) -> Floats:
        quantiles = super().quantile(q)
        for place, unknown in self._placed():
            quantiles[place] = unknown.quantile(np.reshape(np.asarray(q, float), -1))
        return quantiles

    def cdf(self, x: ArrayLike) -> Floats:
        below = super().cdf(x)
        for place, unknown in self._placed():
            below[place] = unknown.cdf(np.broadcast_to(x, below.shape)[place])
        return below

    def spread(self) -> Floats:
        spread = super().spread()
        for place, unknown in self._placed():
            spread[place] = unknown.spread()
        return spread

    def _placed(self) -> list[tuple[tuple[int, int], Piecewise]]:
        return [((s, row), unknown) for s, rows in enumerate(self.unknowns) for row, unknown in rows.items()]

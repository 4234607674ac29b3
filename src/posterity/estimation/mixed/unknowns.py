"""The whole posterior of a change's time and of a cycle's period, and their rows among the coefficients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from posterity.core.compiled import Floats
from posterity.core.mixture import Marginals
from posterity.core.scans import Histogram

STEP, PERIOD = "changepoint.step", "cycle.period"


@dataclass(frozen=True, eq=False)
class Unknown:
    """The distribution of one number over M cells, within each of which it is even. A cell may be a single point."""

    lows: Floats  # (M,), rising
    highs: Floats  # (M,)
    probability: Floats  # (M,)

    @classmethod
    def step(cls, changes: Histogram) -> "Unknown":
        return cls(changes.edges[1:], changes.edges[1:], changes.mass)

    @classmethod
    def period(cls, frequencies: Histogram) -> "Unknown":
        edges = 1 / frequencies.edges[::-1]
        return cls(edges[:-1], edges[1:], frequencies.mass[::-1])

    @property
    def values(self) -> Floats:
        """(M,): the middle of each cell."""
        return (self.lows + self.highs) / 2

    @property
    def mode(self) -> float:
        """The value of the most probable cell."""
        return float(self.values[self.probability.argmax()])

    def quantile(self, q: Floats) -> Floats:
        above = self.probability.cumsum()
        cell = np.searchsorted(above, q * above[-1])
        share_above = (above[cell] - q) / self.probability[cell]
        return np.asarray(self.highs[cell] - (self.highs[cell] - self.lows[cell]) * share_above)

    def cdf(self, x: float) -> float:
        with np.errstate(all="ignore"):
            below = np.where(x >= self.highs, 1, np.fmax((x - self.lows) / (self.highs - self.lows), 0))
        return float(below @ self.probability)

    def spread(self) -> float:
        """The standard deviation."""
        apart = self.values - self.probability @ self.values
        return float(np.sqrt(self.probability @ (apart**2 + (self.highs - self.lows) ** 2 / 12)))


@dataclass(frozen=True)
class Coefficients(Marginals):
    """Coefficients, with rows for the unknowns. Those come from their whole posteriors, and not from the parts."""

    unknowns: Sequence[Mapping[int, Unknown]] = field(default=())  # for each series, by row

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

    def _placed(self) -> list[tuple[tuple[int, int], Unknown]]:
        return [((s, row), unknown) for s, rows in enumerate(self.unknowns) for row, unknown in rows.items()]

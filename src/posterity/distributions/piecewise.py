"""The distribution of one number that is even within each of some cells."""

from dataclasses import dataclass

import numpy as np

from posterity.runtime.compiled import Floats


@dataclass(frozen=True, eq=False)
class Piecewise:
    """The distribution of one number over M cells, within each of which it is even. A cell may be a single point."""

    lows: Floats  # (M,), rising
    highs: Floats  # (M,)
    probability: Floats  # (M,)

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

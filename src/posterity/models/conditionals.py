"""What the regressions share in judging a row of the history, and in estimating one that is missing."""

from typing import NamedTuple

import numpy as np

from posterity.distributions.mixture import Marginals
from posterity.runtime.compiled import Floats, Ints


class Conditionals(NamedTuple):
    """The t of each row of S series, on the scale of the transform."""

    location: Floats  # (S, T)
    noise: Floats  # (S, T): its variance over σ², were the coefficients known
    leverage: Floats  # (S, T): what the doubt about them adds, as a share of that
    sigma: Floats  # (S,)
    df: Floats  # (S,)

    def plain(self) -> Floats:
        """(3, S, T): the location, the scale and the degrees of freedom."""
        scale = self.sigma[:, None] * np.sqrt(self.noise * (1 + self.leverage))
        return np.stack(np.broadcast_arrays(self.location, scale, self.df[:, None]))

    def held_out(self, residuals: Floats, leverage: Floats) -> Floats:
        """The same, had each row been left out of the fit. Its `residuals` (S, T) are NaN at the rows that were.

        Leaving out a row of standardised residual r and leverage h moves its prediction by −r h / (1 − h), and takes
        r² / (1 − h) off the sum of squares.
        """
        df, size = self.df[:, None], self.sigma[:, None] * np.sqrt(self.noise)
        with np.errstate(all="ignore"):
            slack = np.where(leverage < 1 - 1e-9, 1 - leverage, np.nan)  # a row with a column to itself
            scale = size * np.sqrt(np.maximum(df - residuals**2 / slack, 0) / ((df - 1) * slack))
        without = np.broadcast_arrays(self.location - size * residuals * leverage / slack, scale, df - 1)
        return np.where(np.isnan(residuals), self.plain(), without)


def students(parameters: Floats, rows: Ints, power: float, lower: float) -> Marginals:
    """The distributions of y at some `rows` (S, n), from `Conditionals.plain` or the like."""
    location, scale, df = np.take_along_axis(parameters, rows[None], axis=2)
    return Marginals(np.ones((len(df), 1)), location[..., None], scale[..., None], np.nan_to_num(df), power, 1.0, lower)

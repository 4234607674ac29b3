"""The columns of a batch of regressions, described without being written out for each series."""

from typing import NamedTuple

from posterity.runtime.compiled import Floats, Ints

SHARED, OWN, LAG = 0, 1, 2  # where a column's values come from
REQUIRED = 0  # the rank of a column that may not be left out


class Design(NamedTuple):
    """p columns for each of S series, over T rows. A NaN anywhere in a row takes that row out of a fit.

    Column j is a source raised to `power[j]`. The source is `shared[index[j]]`, `own[series, index[j]]`, or the
    series' own values `index[j]` rows earlier. A power above 1 directly follows the next lower power of its source.
    """

    shared: Floats  # (a, T)
    own: Floats  # (S, b, T)
    kind: Ints  # (p,) SHARED, OWN or LAG
    index: Ints  # type: ignore[assignment]  # (p,); tuple's method of this name is never wanted
    power: Ints  # (p,)
    rank: Ints  # (p,) above REQUIRED, a column is left out where those of lower rank, or before it, already span it
    intercept: bool  # whether column 0 is the constant 1
    weights: Floats | None = None  # (S, T): a row's variance is σ² over its weight, which is positive or NaN

    def take(self, series: Ints) -> Design:
        """The columns of some of the series. One may be taken more than once."""
        return self._replace(own=self.own[series], weights=None if self.weights is None else self.weights[series])

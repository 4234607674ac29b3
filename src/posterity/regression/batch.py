"""The exact posteriors of a batch of regressions: one series or a million take this code."""

from collections.abc import Sequence

import numpy as np

from posterity.regression.basis import NO_ANCHOR
from posterity.regression.design import Design
from posterity.regression.factor import Solution
from posterity.regression.gram import Gram, windows
from posterity.regression.posterior import Posterior
from posterity.runtime.compiled import Bools, Floats, Ints, vector_kernel

_WINDOW_NUMBERS = 1 << 18  # how much of the columns is written out at a time


def solve(design: Design, y: Floats) -> Posteriors:
    """Regress each series of `y` (S, T) on its columns, leaving out the rows with a NaN."""
    return Posteriors.of(Gram.of(design, y, 0 if design.intercept else NO_ANCHOR))


class Posteriors(Solution):
    """S posteriors. A method's `design` has the columns that were fitted, over any number of rows."""

    def rows(self, design: Design, y: Floats, start: Ints, width: int) -> Floats:
        """(S, width, p): the columns in the working basis, from each series' row `start` on. NaN where unknown."""
        rows = windows(design, y, start, width) - self.origin[:, None]
        return _raise(rows, design.power)

    def linear(self, design: Design, y: Floats, columns: slice | Bools = slice(None)) -> tuple[Floats, Floats]:
        """(S, T) each: the location and the t's scale of the fitted curve, or of the part that some columns give.

        For a row x they are x'b and σ √(x'(X'X)⁻¹x). The parts are in the user's units, so they add up to the curve.
        A source's powers must stay together.
        """
        series, length = y.shape
        chosen = np.zeros(len(design.kind), np.bool_)
        chosen[columns] = True
        at_zero = _raise(-self.origin[:, None], design.power)  # each column of the basis where its source is 0
        location, spread = np.empty((series, length)), np.empty((series, length))
        width = max(1, _WINDOW_NUMBERS // max(1, series * len(chosen)))
        for start in range(0, length, width):
            rows = self.rows(design, y, np.full(series, start), min(width, length - start))
            if not chosen.all():
                rows = np.where(chosen, rows, at_zero) if chosen[0] else np.where(chosen, rows - at_zero, 0.0)
            _project(np.ascontiguousarray(rows), self.basis_coef, self.root, start, location, spread)
        return location, self.sigma[:, None] * spread

    def update(self, design: Design, y: Floats, start: Ints | int = 0) -> Posteriors:
        """The posteriors after each series' rows from `start` on, as if all had been fitted at once.

        Rows before `start` only supply lags. The work does not depend on how many rows were fitted before.
        """
        return Posteriors.of(self.gram.plus(design, y, np.full(len(y), np.maximum(start, 0), np.int64)))

    def posterior(self, series: int, names: Sequence[str] | None = None) -> Posterior:
        """One series' posterior, over the columns that it kept. A series that failed is refused with its problem."""
        columns = np.flatnonzero(self.kept[series] | self.failed[series])
        labels = None if names is None else [names[j] for j in columns.tolist()]
        return Posterior(self.gram.select(series, columns), labels)


def _raise(rows: Floats, power: Ints) -> Floats:
    """Raise each column of `rows` (..., p) to its power, in place."""
    for j in np.flatnonzero(power > 1):
        rows[..., j] *= rows[..., j - 1]
    return rows


@vector_kernel
def _project(rows: Floats, coef: Floats, root: Floats, start: int, location: Floats, spread: Floats) -> None:
    """Write each row's `row @ coef` and the length of `row @ root` into (S, T) arrays, from column `start` on."""
    series, width, p = rows.shape
    across = np.empty((p, p))
    for s in range(series):
        for i in range(p):
            for j in range(p):
                across[j, i] = root[s, i, j]
        for r in range(width):
            value = variance = 0.0
            for j in range(p):
                value += rows[s, r, j] * coef[s, j]
                term = 0.0
                for i in range(j + 1):
                    term += rows[s, r, i] * across[j, i]
                variance += term * term
            location[s, start + r], spread[s, start + r] = value, np.sqrt(variance)

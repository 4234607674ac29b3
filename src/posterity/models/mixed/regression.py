"""Some series' regressions, for any number of candidates for their noise and their ridge."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from posterity.regression.mixtures.autoregression import Autoregressions, Rows
from posterity.regression.mixtures.components import ROUNDING, Parts
from posterity.runtime.compiled import Floats, Ints, kernel

NUMBERS_AT_ONCE = 2_000_000  # in the largest arrays of a piece of work


@dataclass(frozen=True, eq=False)
class Sample:
    """S series over T rows. A column that a series goes without is all zeros, as is a row that it has not seen."""

    t: Floats  # (S, T)
    rows: Rows  # the columns of flat prior, the standardised ones of a ridge, and then y; up to the last row seen
    flat: int  # how many columns have a flat prior
    shrunk: Ints  # (S,): how many of the ridge's columns each series has
    df: Floats  # (S,): of the whole model

    @property
    def has_ridge(self) -> bool:
        return bool(self.rows.values.shape[2] > self.flat + 1)

    @cached_property
    def spacing(self) -> Ints:
        """(S,): how many rows apart most of a series' values are, at least."""
        spacing, seen = np.ones(len(self.df), np.int64), self.rows.seen
        for s in np.flatnonzero(2 * (seen[:, 1:] & seen[:, :-1]).sum(axis=1) < seen.sum(axis=1)):
            spacing[s] = np.median(np.diff(np.flatnonzero(seen[s])))
        return spacing

    def take(self, series: Ints) -> "Sample":
        return Sample(self.t[series], self.rows.take(series), self.flat, self.shrunk[series], self.df[series])

    def products(self) -> Floats:
        """(S, p + 1, p + 1): those of the columns. Each series is summed alone, so that padding changes no digit."""
        return np.array([each[:end].T @ each[:end] for each, end in zip(self.rows.values, self.rows.ends, strict=True)])


def noise_of(unknowns: Mapping[str, Floats], some: Ints | slice = slice(None)) -> Autoregressions:
    """The noise that some candidates assume."""
    return Autoregressions.of(unknowns["partials"][some], unknowns["white"][some])


class Decomposition(NamedTuple):
    """G whitened regressions, on axes along which a ridge shrinks each coefficient by itself."""

    axes: Floats  # (G, p, p): the columns times these are orthogonal, and the flat ones come first and have length 1
    coef: Floats  # (G, p), with the ridge's all at zero
    squares: Floats  # (G,): what that leaves
    log_weight: Floats  # (G,): from the determinants of the noise and of the flat columns
    lengths: Floats  # (G, q): the squared length of each of the ridge's axes
    along: Floats  # (G, q): their products with y

    @classmethod
    def of(cls, products: Floats, log_det: Floats, flat: int) -> "Decomposition":
        """Solve for the `flat` columns, and diagonalise what they leave of the others. It overwrites `products`."""
        count, p = len(products), products.shape[1] - 1
        size = products.diagonal(0, 1, 2)[:, flat:p].max(axis=1, keepdims=True, initial=0)
        log_weight = -(log_det + _eliminate(products, flat)) / 2
        axes, coef = np.ascontiguousarray(products[:, :p, :p].mT), -products[:, p, :p]
        lengths = along = np.empty((count, 0))
        if p > flat:
            lengths, turn = np.linalg.eigh(products[:, flat:p, flat:p])
            axes[:, :flat, flat:], axes[:, flat:, flat:], coef[:, flat:] = axes[:, :flat, flat:] @ turn, turn, 0.0
            real = lengths > ROUNDING * np.maximum(lengths[:, -1:], size)
            lengths, along = lengths * real, np.vecmat(products[:, p, flat:p], turn) * real
        return cls(axes, coef, np.fmax(products[:, p, p], 1e-200), log_weight, lengths, along)

    def take(self, some: Ints) -> "Decomposition":
        return Decomposition(*(each[some] for each in self))

    def parts(self, series: Ints, df: Floats, unknowns: Mapping[str, Floats]) -> Parts:
        """A part for each of K candidates, which differ only in the ridge's spread where they share a regression."""
        count, (groups, p), q = len(series), self.coef.shape, self.lengths.shape[1]
        group = np.arange(groups).repeat(count // groups)
        coef, squares, stretch = self.coef.take(group, axis=0), self.squares[group], np.ones((count, p))
        log_weight = unknowns["log_prior"] + self.log_weight[group]
        if q:
            spread = unknowns["spread"][:, None]
            kept = 1 / (1 + spread**2 * self.lengths[group])  # of an axis' prior variance
            stretch[:, -q:] = spread * np.sqrt(kept)
            moved = self.along[group] * stretch[:, -q:] ** 2
            coef += (moved.reshape(groups, -1, q) @ self.axes[..., -q:].mT).reshape(count, p)
            squares = np.maximum(squares - np.vecdot(moved, self.along[group]), ROUNDING * squares)
            log_weight += np.log(kept).sum(axis=1) / 2
        log_weight -= df / 2 * np.log(squares)
        merit, unit, border = log_weight, np.ones(count), np.empty((count, p, 0))
        return Parts(series, log_weight, merit, coef, squares, df, unit, group, self.axes, stretch, border, unknowns)


@kernel
def _eliminate(products: Floats, flat: int) -> Floats:
    """Make the `flat` columns orthonormal, and take them out of the rest. Gives their log determinant (G,).

    Row i of `products` (G, C, C) ends as the multiples of the flat columns that column i now holds, followed by its
    products with the rest. Doubles are enough, as the columns were orthonormal before they were whitened. Where they
    no longer tell a column from the others, the determinant is infinite, which gives no weight.
    """
    count, size, _ = products.shape
    log_det, floors, pivot_row = np.zeros(count), np.empty(size), np.empty(size)
    for g in range(count):
        for i in range(size):
            floors[i] = ROUNDING * products[g, i, i]
        for j in range(flat):
            pivot = products[g, j, j]
            if floors[j] == 0:
                continue
            if not pivot > floors[j]:
                log_det[g] = np.inf
                break
            log_det[g] += np.log(pivot)
            products[g, j, j], scale = 1.0, 1 / np.sqrt(pivot)
            for i in range(size):
                pivot_row[i] = products[g, j, i] * scale
                products[g, j, i] = pivot_row[i] if i <= j else 0.0
            for i in range(j + 1, size):
                products[g, i, j], factor = 0.0, pivot_row[i]
                for other in range(size):
                    products[g, i, other] -= factor * pivot_row[other]
        products[g, size - 1, size - 1] = max(products[g, size - 1, size - 1], floors[size - 1])
        for i in range(size if log_det[g] == np.inf else 0):
            for other in range(size):
                products[g, i, other] = 0.0
    return log_det

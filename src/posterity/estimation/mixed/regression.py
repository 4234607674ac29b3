"""One series' regression, for any number of candidates for its noise and its ridge."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from posterity.core.batch import solve
from posterity.core.compiled import Bools, Floats
from posterity.core.design import OWN, Design
from posterity.core.parts import ROUNDING, Parts


@dataclass(frozen=True, eq=False)
class Sample:
    """The n rows of one series that can be fitted, of the T up to the last of them."""

    t: Floats  # (T,)
    seen: Bools  # (T,)
    values: Floats  # (p + 1, n): the columns of flat prior, the standardised ones of a ridge, and then y
    flat: int  # how many columns have a flat prior
    df: int  # of the whole model


class Decomposition(NamedTuple):
    """G whitened regressions, on axes along which a ridge shrinks each coefficient by itself."""

    white: Floats  # (G, p + 1, n)
    axes: Floats  # (G, p, p): the columns times these are orthogonal, and the flat ones come first and have length 1
    coef: Floats  # (G, p), with the ridge's all at zero
    squares: Floats  # (G,): what that leaves
    log_weight: Floats  # (G,): from the determinants of the noise and of the flat columns
    lengths: Floats  # (G, q): the squared length of each of the ridge's axes
    along: Floats  # (G, q): their products with y

    @classmethod
    def of(cls, white: Floats, log_det: Floats, flat: int) -> "Decomposition":
        """Solve for the `flat` columns of `white`, and diagonalise what they leave of the others."""
        count, p, n = len(white), white.shape[1] - 1, white.shape[2]
        ones = np.ones(flat, np.int64)
        fit = solve(
            Design(np.empty((0, n)), white[:, :flat], OWN * ones, np.arange(flat), ones, 0 * ones, False), white[:, p]
        )
        axes, coef = np.zeros((count, p, p)), np.zeros((count, p))
        axes[:, :flat, :flat], coef[:, :flat] = np.nan_to_num(fit.root), np.nan_to_num(fit.basis_coef)
        lengths = along = np.empty((count, 0))
        if p > flat:
            root, shrunk = axes[:, :flat, :flat], white[:, flat:p]
            explained = root @ (root.swapaxes(1, 2) @ (white[:, :flat] @ shrunk.swapaxes(1, 2)))
            shrunk = shrunk - explained.swapaxes(1, 2) @ white[:, :flat]
            lengths, turn = np.linalg.eigh(shrunk @ shrunk.swapaxes(1, 2))
            axes[:, :flat, flat:], axes[:, flat:, flat:] = -explained @ turn, turn
            real = lengths > ROUNDING * lengths[:, -1:]
            lengths, along = lengths * real, np.vecmat(np.matvec(shrunk, white[:, p]), turn) * real
        log_weight = np.where(fit.failed, -np.inf, -(log_det + fit.log_det) / 2)
        return cls(white, axes, coef, np.fmax(fit.squares, 1e-200), log_weight, lengths, along)

    def parts(self, spread: Floats, log_prior: Floats, df: int) -> Parts:
        """A part for each `spread` (K,) of the ridge's prior, in units of sigma. G is 1 or K."""
        count, (_, p), q = len(spread), self.coef.shape, self.lengths.shape[1]
        kept = 1 / (1 + spread[:, None] ** 2 * self.lengths)  # the share of its prior variance that an axis keeps
        stretch = np.ones((count, p))
        stretch[:, p - q :] = spread[:, None] * np.sqrt(kept)
        moved = self.along * stretch[:, p - q :] ** 2
        coef = self.coef + np.matvec(self.axes[..., p - q :], moved)
        squares = np.maximum(self.squares - np.vecdot(moved, self.along), ROUNDING * self.squares)
        log_weight = log_prior + self.log_weight + np.log(kept).sum(axis=1) / 2 - df / 2 * np.log(squares)
        return Parts(log_weight, coef, squares, df, np.arange(count), self.axes, stretch, np.empty((count, p, 0)))

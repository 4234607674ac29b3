"""Regression under normal priors, from whitened sums of products, for any batch of problems.

For y = X b + e, with e ~ N(0, σ² I) and independent priors b[j] ~ N(m[j], σ² / λ[j]), let A = X'X + diag(λ). Then

    b | σ, y  ~  N(m + A⁻¹ X'(y − X m), σ² A⁻¹)
    p(y | σ)  ∝  (|A| / ∏ λ)^(−1/2) · σ^(−df) · exp(−S / 2σ²),    S = |y − X m|² − (b̂ − m)' A (b̂ − m)

A precision of 0 is a flat prior: it stays out of the product, and df is the rows less the columns that have one.
Under a covariance K, whiten the rows first, and take log |K| / 2 from the evidence.
"""

from typing import NamedTuple

import numpy as np

from posterity.runtime.compiled import Floats, Ints, inlined, kernel

ROUNDING = 1e-14  # of a sum of squares is as little of it as subtraction can be trusted to leave

_WEAKEST = 100 * ROUNDING  # of a column's sum of squares: a smaller precision would be lost in adding it


class NormalPosterior(NamedTuple):
    """Given σ, the coefficients are N(mean, σ² root root'). The leading axes are those of the batch."""

    mean: Floats  # (..., p)
    root: Floats  # (..., p, p), upper triangular. An all-zero column of flat prior is left out, and is 0 here
    squares: Floats  # (...): S
    log_det: Floats  # (...): log(|A| / ∏ λ), and infinite where the columns of flat prior are dependent

    def log_evidence(self, df: Floats | float, sigma: Floats | float | None = None) -> Floats:
        """(...): log p(y | σ) or, with no `sigma`, log p(y) under a flat prior on log σ, less a term in `df` alone."""
        if sigma is None:
            return np.asarray(-(self.log_det + df * np.log(self.squares)) / 2)
        return np.asarray(-(self.log_det + self.squares / sigma**2) / 2 - df * np.log(sigma))


def normal_posterior(
    gram: Floats, cross: Floats, squares: Floats, precision: Floats | float = 0.0, prior_mean: Floats | None = None
) -> NormalPosterior:
    """The posteriors for X'X (..., p, p), X'y (..., p) and y'y (...), under priors (..., p). All of them broadcast.

    It works in doubles, so centre the columns, or make them orthonormal, before they are whitened and summed.
    """
    if prior_mean is not None:
        moved = np.einsum("...ij,...j->...i", gram, prior_mean)
        squares, cross = squares - np.vecdot(prior_mean, 2 * cross - moved), cross - moved
    p = gram.shape[-1]
    batch = np.broadcast_shapes(gram.shape[:-2], cross.shape[:-1], np.shape(squares), np.shape(precision)[:-1])
    work, precisions = np.empty((*batch, p + 1, p + 1)), np.empty((*batch, p))
    work[..., :p, :p], work[..., :p, p], work[..., p, :p], work[..., p, p] = gram, cross, cross, squares
    precisions[...], log_det = precision, np.zeros(batch)
    solve_in_place(work.reshape(log_det.size, p + 1, p + 1), precisions.reshape(log_det.size, p), log_det.reshape(-1))
    mean = -work[..., p, :p] if prior_mean is None else prior_mean - work[..., p, :p]
    return NormalPosterior(mean, np.ascontiguousarray(work[..., :p, :p].mT), np.fmax(work[..., p, p], 1e-200), log_det)


class RidgePath(NamedTuple):
    """G regressions whose last q columns share one prior N(0, σ² s²), solved for every s by one eigendecomposition.

    Along the eigenvectors of what the flat columns leave of the q, each coefficient shrinks by itself.
    """

    flat: NormalPosterior  # on the other columns alone
    axes: Floats  # (G, p, p): the columns times these are orthogonal, and the flat ones have length 1
    lengths: Floats  # (G, q): the squared length of each of the last q
    along: Floats  # (G, q): their products with y

    @classmethod
    def of(cls, gram: Floats, cross: Floats, squares: Floats, flat: int) -> RidgePath:
        """From the sums that `normal_posterior` takes. The first `flat` columns have flat priors."""
        rest = normal_posterior(gram[:, :flat, :flat], cross[:, :flat], squares)
        shared = rest.root.mT @ gram[:, :flat, flat:]
        lengths, turn = np.linalg.eigh(gram[:, flat:, flat:] - shared.mT @ shared)
        size = gram.diagonal(0, 1, 2)[:, flat:].max(axis=1, keepdims=True)
        real = lengths > ROUNDING * np.maximum(lengths[:, -1:], size)
        axes = np.zeros(gram.shape)
        axes[:, :flat, :flat], axes[:, :flat, flat:], axes[:, flat:, flat:] = (
            rest.root,
            -rest.root @ shared @ turn,
            turn,
        )
        left = cross[:, None, flat:] - rest.mean[:, None] @ gram[:, :flat, flat:]
        return cls(rest, axes, lengths * real, (left @ turn)[:, 0] * real)

    def take(self, some: Ints) -> RidgePath:
        return RidgePath(NormalPosterior(*(each[some] for each in self.flat)), *(each[some] for each in self[1:]))

    def at(self, scales: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """For `scales` (G, N): the means and the stretch of each axis (G, N, p), and `squares` and `log_det` (G, N).

        A root is the axes times their stretches.
        """
        flat, along = self.flat.mean.shape[1], self.along[:, None]
        kept = 1 / (1 + scales[..., None] ** 2 * self.lengths[:, None])  # of an axis' prior variance
        stretch = np.ones((*scales.shape, self.axes.shape[1]))
        stretch[..., flat:] = scales[..., None] * np.sqrt(kept)
        moved = along * stretch[..., flat:] ** 2
        mean = moved @ self.axes[..., flat:].mT
        mean[..., :flat] += self.flat.mean[:, None]
        before = self.flat.squares[:, None]
        squares = np.maximum(before - np.vecdot(moved, along), ROUNDING * before)
        return mean, stretch, squares, self.flat.log_det[:, None] - np.log(kept).sum(axis=2)


@kernel
def solve_in_place(work: Floats, precision: Floats, log_det: Floats) -> None:
    """Gram and Schmidt's process on the products `work` (G, p + 1, p + 1) alone, after the priors are added.

    Row i ends as the multiples of the columns that make the i-th orthonormal one. The last row, y's, ends as minus the
    coefficients, and then S.
    """
    count, size, _ = work.shape
    floors, pivot_row = np.empty(size), np.empty(size)
    for g in range(count):
        for i in range(size):
            if i < size - 1 and precision[g, i] > 0:
                work[g, i, i] += max(precision[g, i], _WEAKEST * work[g, i, i])
                log_det[g] -= np.log(precision[g, i])
            floors[i] = ROUNDING * work[g, i, i]
        for j in range(size - 1):
            if floors[j] == 0:
                continue
            if not work[g, j, j] > floors[j]:
                log_det[g] = np.inf
                break
            log_det[g] += np.log(work[g, j, j])
            _take_out(work[g], j, pivot_row)
        work[g, size - 1, size - 1] = max(work[g, size - 1, size - 1], floors[size - 1])
        for i in range(size if log_det[g] == np.inf else 0):
            for other in range(size):
                work[g, i, other] = 0.0


@inlined
def _take_out(work: Floats, j: int, pivot_row: Floats) -> None:
    """Give column j the length 1, and make the later ones orthogonal to it."""
    scale, work[j, j] = 1 / np.sqrt(work[j, j]), 1.0
    for i in range(len(work)):
        pivot_row[i] = work[j, i] * scale
        work[j, i] = pivot_row[i] if i <= j else 0.0
    for i in range(j + 1, len(work)):
        work[i, j], factor = 0.0, pivot_row[i]
        for other in range(len(work)):
            work[i, other] -= factor * pivot_row[other]

"""Making separate forecasts of some series and of their sums agree, in time and memory that are linear in the series.

A is the sparse (G, B) matrix that sums B series into G totals.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from posterity.distributions.mixture import Distributions
from posterity.runtime.compiled import Bools, Floats, Ints

Summing = Any  # scipy's csr_array, whose products have no useful type

_BOUND_ROUNDS = 4
_TOLERANCE = 1e-13  # of the residual, as a share of the first
_MOST_ITERATIONS = 1000
_COUPLING_ROUNDS, _SWEEPS = 4, 2


def coherent_means(
    summing: Summing,
    parts: tuple[Floats, Floats],
    totals: tuple[Floats, Floats],
    lower: Floats,
    upper: float,
) -> Floats:
    """(B, H): the x between the bounds that minimises Σ (x − b)² / v + Σ (Ax − t)² / w at each step.

    `parts` are the series' means b and variances v, (B, H) each, and `totals` are t and w, (G, H) each. Then
        x = b + v A'λ,  where (diag(w) + A diag(v) A') λ = t − Ab.
    A series that this would take past a bound is fixed on it, and the rest are solved for again. A total whose mean is
    NaN has no say.
    """
    (means, variances), (targets, doubts) = parts, totals
    heard = ~np.isnan(targets + doubts)
    for _ in range(_BOUND_ROUNDS):
        gaps = np.where(heard, targets - summing @ means, 0)
        free = means + variances * (summing.T @ _solve(summing, variances, np.where(heard, doubts, 0), heard, gaps))
        bounded: Floats = np.clip(free, lower[:, None], upper)
        if not (beyond := bounded != free).any():
            break
        means, variances = np.where(beyond, bounded, means), np.where(beyond, 0, variances)
    return bounded


def _solve(summing: Summing, variances: Floats, doubts: Floats, heard: Bools, gaps: Floats) -> Floats:
    """λ (G, H), by conjugate gradients with the diagonal as preconditioner, for all steps side by side."""
    spread = summing @ variances
    doubts = doubts + 1e-9 * spread  # or totals that are known exactly could contradict each other
    inverse = np.divide(1, doubts + spread, out=np.zeros_like(gaps), where=heard & (spread > 0))
    solution, residual, transposed = np.zeros_like(gaps), gaps.copy(), summing.T.tocsr()
    direction = inverse * residual
    size = (residual * direction).sum(axis=0)
    enough = _TOLERANCE**2 * size
    for _ in range(_MOST_ITERATIONS):
        if not (active := size > enough).any():
            break
        image = doubts * direction + summing @ (variances * (transposed @ direction))
        length = np.divide(size, (direction * image).sum(axis=0), out=np.zeros_like(size), where=active)
        solution += length * direction
        residual -= length * image
        before, size = size, (inverse * residual**2).sum(axis=0)
        direction = inverse * residual + np.divide(size, before, out=np.zeros_like(size), where=active) * direction
    return solution


@dataclass(frozen=True)
class Move:
    """What takes S by H distributions to new means: y becomes shift + factor × y, within the bounds.

    One that has a floor is stretched from it, so that a chance of no sale stays what it was. Any other is shifted.
    """

    means: Floats  # (S, H), the new ones
    shift: Floats  # (S, H)
    factor: Floats  # (S, H), positive
    lower: Floats  # (S,)
    upper: Floats  # (S,)
    is_whole: Bools  # (S,): whether the values are whole numbers

    @classmethod
    def between(cls, old: Floats, new: Floats, lower: Floats, upper: Floats, is_whole: Bools) -> Move:
        floor = lower[:, None]
        with np.errstate(invalid="ignore", divide="ignore"):
            factor = np.where(np.isfinite(floor) & (old > floor), np.maximum((new - floor) / (old - floor), 1e-12), 1)
            shift = np.where(factor == 1, new - old, floor * (1 - factor) + 0 * new)  # exact at a floor of 0
        return cls(new, shift, factor, lower, upper, is_whole)

    def narrowed(self, old: Floats, most: Floats) -> Move:
        """To the same means from the `old` ones, with factors of at `most` (S, H) this."""
        is_wide = self.factor > most * (1 + 1e-9)
        factor = np.where(is_wide, np.maximum(most, 1e-12), self.factor)
        return replace(self, factor=factor, shift=np.where(is_wide, self.means - factor * old, self.shift))

    def take(self, series: Ints) -> Move:
        return Move(**{name: each[series] for name, each in vars(self).items()})

    def applied(self, values: Floats, dither: Floats | float = 0.5) -> Floats:
        """`values` (S, H, any), moved. Whole numbers are rounded down after adding the `dither`."""
        moved = self.shift[..., None] + self.factor[..., None] * values
        moved = np.where(self.is_whole[:, None, None], np.floor(moved + dither), moved)
        return np.clip(moved, self.lower[:, None, None], self.upper[:, None, None])


@dataclass(frozen=True)
class Moved(Distributions):
    """Distributions after a move."""

    inner: Distributions
    move: Move

    def quantile(self, q: ArrayLike) -> Floats:
        return self.move.applied(self.inner.quantile(q))

    def cdf(self, x: ArrayLike) -> Floats:
        move, y = self.move, np.broadcast_to(np.asarray(x, float), self.move.means.shape)
        edge = np.where(move.is_whole[:, None], np.floor(y) + 0.5 - 1e-9, y)
        below = self.inner.cdf((edge - move.shift) / move.factor)
        return np.where(y < move.lower[:, None], 0, np.where(y >= move.upper[:, None], 1, below)) + 0 * move.means

    def mean(self) -> Floats:
        return self.move.means.copy()


def spread_of(draws: Floats) -> Floats:
    """The standard deviation along the last axis, with the furthest 1% a side drawn in, so that it is steady."""
    return _sorted_spread(np.sort(draws, axis=-1))


def _sorted_spread(ordered: Floats) -> Floats:
    cut = ordered.shape[-1] // 100
    return np.asarray(ordered.clip(ordered[:, cut, None], ordered[:, -1 - cut, None]).std(axis=-1))


def coupled(draws: Floats, layers: list[Summing], spreads: list[Floats], random: np.random.Generator) -> Floats:
    """Independent `draws` (B, N) of one step, reordered within each series so that their sums have the right spreads.

    Each of the `layers` sums the series into the groups of one grouping, and has the `spreads` that those should have.
    Every draw gets a normal score z by its rank. What a group's scores have in common is u = Σ σz / Σ σ, and adding
    (k − 1) u to each of them multiplies the spread of the group's sum by about k. The groupings take turns at that,
    and then the draws are put in the order of their scores. So no series' own distribution changes, and a series that
    needs no adjusting keeps its paths.
    """
    count = draws.shape[1]
    order = np.lexsort((random.random(draws.shape), draws))  # ties must not fall alike in every series
    ordered, scores = np.take_along_axis(draws, order, axis=1), np.empty_like(draws)
    np.put_along_axis(scores, order, ndtri((np.arange(count) + 0.5) / count), axis=1)
    sigma, draws = _sorted_spread(ordered)[:, None], draws.copy()
    for _ in range(_COUPLING_ROUNDS):
        # The sums of the draws are not quite those of their scores, least of all for small counts.
        wanted = [
            (layer @ (sigma * scores)).std(axis=1) * _ratio(spread, spread_of(layer @ draws))
            for layer, spread in zip(layers, spreads, strict=True)
        ]
        for _ in range(_SWEEPS):
            for layer, spread in zip(layers, wanted, strict=True):
                sums = layer @ (sigma * scores)
                gain = (_ratio(spread, sums.std(axis=1)) - 1)[:, None] / np.maximum(layer @ sigma, 1e-300)
                scores += layer.T @ (gain * sums)
                scores /= scores.std(axis=1, keepdims=True)
        np.put_along_axis(draws, scores.argsort(axis=1), ordered, axis=1)
    return draws


def _ratio(wanted: Floats, found: Floats) -> Floats:
    """How much wider to make each sum: 1 where that is unknown, and never so little that the scores would vanish."""
    return np.asarray(
        np.divide(wanted, found, out=np.ones_like(found), where=(found > 0) & (wanted >= 0)).clip(0.25, 100)
    )

"""Distributions that are made from draws, or from another distribution."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from posterity.distributions.mixture import TRIM, Distributions
from posterity.runtime.compiled import Floats, Ints

_SHARED_NORMALS = 1 << 19


class SteadyGenerator(np.random.Generator):
    """Gives the same draws on every run and for every series. So its first normals are drawn once, and then copied."""

    def __init__(self) -> None:
        super().__init__(np.random.PCG64(0))
        self._unused = _shared_normals()

    def standard_normal(self, size: Any) -> Floats:  # type: ignore[override]
        if (count := int(np.prod(size))) > len(self._unused):
            return np.asarray(super().standard_normal(size))
        normals, self._unused = self._unused[:count], self._unused[count:]
        return normals.reshape(size).copy()


@cache
def _shared_normals() -> Floats:
    return np.random.default_rng(1).standard_normal(_SHARED_NORMALS)


class Draws(Distributions):
    """(S, n) distributions, each known by its draws along the last axis of (S, n, draws), and perhaps by its mean."""

    def __init__(self, draws: Floats, means: Floats | None = None) -> None:
        self._means = means
        self.ordered = np.sort(draws, axis=-1)
        self.ordered[np.isnan(self.ordered[..., -1])] = np.nan

    def quantile(self, q: ArrayLike) -> Floats:
        count = self.ordered.shape[-1]
        place = np.clip(np.asarray(q) * (count + 1) - 1, 0, count - 1)
        below = np.minimum(place.astype(int), count - 2)
        low, high = self.ordered[..., below], self.ordered[..., below + 1]
        between = low + (place - below) * (high - low)
        is_whole = (self.ordered == self.ordered.round()).all(axis=-1, keepdims=True)
        return np.asarray(np.where(is_whole, between.round(), between))

    def cdf(self, x: ArrayLike) -> Floats:
        share = (self.ordered <= np.asarray(x)[..., None]).mean(axis=-1)
        return np.where(np.isnan(self.ordered[..., 0]), np.nan, share)

    def mean(self) -> Floats:
        if self._means is not None:
            return self._means
        cut = int(TRIM * self.ordered.shape[-1])
        return np.asarray(self.ordered[..., cut : self.ordered.shape[-1] - cut].mean(axis=-1))


class Shifted(Distributions):
    """(S, n) distributions, each moved by a known amount."""

    def __init__(self, inner: Distributions, shift: Floats) -> None:
        self.inner, self.shift = inner, shift

    def quantile(self, q: ArrayLike) -> Floats:
        return self.inner.quantile(q) + self.shift[..., None]

    def cdf(self, x: ArrayLike) -> Floats:
        return self.inner.cdf(np.asarray(x) - self.shift)

    def mean(self) -> Floats:
        return self.inner.mean() + self.shift


class Capped(Distributions):
    """The distributions of min(y, upper)."""

    def __init__(self, inner: Distributions, upper: float) -> None:
        self.inner, self.upper = inner, upper

    def quantile(self, q: ArrayLike) -> Floats:
        return np.minimum(self.inner.quantile(q), self.upper)

    def cdf(self, x: ArrayLike) -> Floats:
        below = self.inner.cdf(x)
        return np.where((np.asarray(x) >= self.upper) & ~np.isnan(below), 1.0, below)

    def mean(self) -> Floats:
        """Where the ceiling is out of reach, the inner distribution may know its mean better than its quantiles do."""
        return np.where(self.inner.cdf(self.upper) >= 1 - TRIM, self.inner.mean(), super().mean())


class Assembled(Distributions):
    """(S, n) distributions whose series come from several others. A series that is in none is NaN."""

    def __init__(self, shape: tuple[int, int], pieces: Sequence[tuple[Ints, Distributions]]) -> None:
        self.shape, self.pieces = shape, pieces

    def quantile(self, q: ArrayLike) -> Floats:
        return self._joined(lambda _, piece: piece.quantile(q), np.size(q))

    def cdf(self, x: ArrayLike) -> Floats:
        at = np.broadcast_to(x, self.shape)
        return self._joined(lambda series, piece: piece.cdf(at[series]))

    def mean(self) -> Floats:
        return self._joined(lambda _, piece: piece.mean())

    def _joined(self, ask: Callable[[Ints, Distributions], Floats], *more: int) -> Floats:
        whole = np.full((*self.shape, *more), np.nan)
        for series, piece in self.pieces:
            whole[series] = ask(series, piece)
        return whole

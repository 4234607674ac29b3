"""Mixtures of transformed t distributions: the form that every forecast and every coefficient takes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtr

from posterity.distributions.quantiles import LARGEST, inverse_power, solve_quantiles, t_quantile, tail_table
from posterity.runtime.compiled import Floats, Ints

TRIM = 0.001  # of the probability on each side, which a mean leaves out: the exponential of a t has no mean


class Distributions(ABC):
    """S by H separate distributions: of each series' coefficients, say, or of the steps of its forecast."""

    @abstractmethod
    def quantile(self, q: ArrayLike) -> Floats:
        """(S, H, Q) for Q probabilities strictly between 0 and 1. What would overflow is held at ±1e300."""

    @abstractmethod
    def cdf(self, x: ArrayLike) -> Floats:
        """(S, H): the probability of `x` or less, where `x` broadcasts to (S, H)."""

    def mean(self) -> Floats:
        """(S, H): the mean of all but the lowest and the highest 0.1%."""
        q, weights = trimmed_rule()
        values = self.quantile(q)
        median = values[..., len(q) // 2]
        deviations = values - median[..., None]
        # Opposite quantiles are added first, so that a symmetric distribution gives its centre.
        mean: Floats = median + ((deviations + deviations[..., ::-1]) * weights).sum(axis=-1) / 2
        return mean


@dataclass(frozen=True)
class Marginals(Distributions):
    """Distributions that are each a mixture of K parts.

    Part k is z = location + scale * t(df), seen as y = max(lower, unit * untransform(z, power)).
    Parts of zero weight are padding, and may hold anything. A NaN anywhere else gives NaN.
    A mixture's quantiles take a table for each distinct df, so df should not differ for every series.
    """

    weights: Floats  # (S, K), in proportion
    location: Floats  # (S, H, K)
    scale: Floats  # (S, H, K)
    df: Floats  # (S, 1 or H)
    power: Floats | float = 1.0  # (S, K)
    unit: Floats | float = 1.0  # (S,), positive
    lower: Floats | float = -np.inf  # (S,)

    @classmethod
    def student(
        cls, location: Floats, scale: Floats, df: Floats, power: float = 1.0, lower: Floats | float = -np.inf
    ) -> Marginals:
        """The mixture of one part: `location` and `scale` are (S, H), and `df` is (S,)."""
        return cls(np.ones((len(df), 1)), location[..., None], scale[..., None], df[:, None], power, 1.0, lower)

    def quantile(self, q: ArrayLike) -> Floats:
        q = np.asarray(q, dtype=float).reshape(-1)
        distinct, which = _distinct(self.df)
        points = t_quantile(distinct[:, None], q)
        with np.errstate(all="ignore"):
            if self.weights.shape[1] == 1:
                z, power = self.location + self.scale * points[which], self.power
                z[~(self.weights[:, 0] > 0)] = np.nan
            else:
                z, power = self._solve(q, distinct, which, points)
            y: Floats = untransform(z, _by_series(power)) * _by_series(self.unit)
        np.maximum(y, np.maximum(_by_series(self.lower), -LARGEST), out=y)
        np.minimum(y, LARGEST, out=y)
        return y

    def cdf(self, x: ArrayLike) -> Floats:
        y = np.asarray(x, dtype=float)[..., None]
        power = self.power[:, None] if isinstance(self.power, np.ndarray) else self.power
        with np.errstate(all="ignore"):
            below_zero = (y < 0) & (power != 1)
            distance = transform(np.where(below_zero, 0, y) / _by_series(self.unit), power) - self.location
            standard = distance / self.scale
            standard[(distance == 0) & (self.scale == 0)] = np.inf
            return self._average(stdtr(self.df[..., None], standard) * ~(below_zero | (y < _by_series(self.lower))))

    def spread(self) -> Floats:
        """(S, H): the scale of a single t, or the standard deviation of a mixture (trimmed, under a transform)."""
        live = self.weights != 0
        with np.errstate(all="ignore"):
            spread: Floats = self._average(self.scale) * np.reshape(self.unit, (-1, 1))
            if live.shape[1] == 1 and not isinstance(self.power, np.ndarray) and self.power == 1:
                return spread
            if (mixed := live.sum(axis=1, keepdims=True) > 1).any():
                within = self._average(self.scale**2)
                within = np.where(within == 0, 0, within / np.maximum(1 - 2 / self.df, 0))
                between = self._average((self.location - self._average(self.location)[..., None]) ** 2)
                spread = np.where(mixed, np.sqrt(within + between) * np.reshape(self.unit, (-1, 1)), spread)
            if (transformed := (live & (self.power != 1)).any(axis=1, keepdims=True)).any():
                q, weights = trimmed_rule()
                squares = (self.quantile(q) - self.mean()[..., None]) ** 2
                spread = np.where(transformed, np.sqrt((squares * weights).sum(axis=-1)), spread)
        return spread

    def _average(self, values: Floats) -> Floats:
        """(S, H): `values` (S, H, K) averaged over the parts. Summing in order lets padding change no digit."""
        if self.weights.shape[1] == 1:
            return np.where(self.weights > 0, values[..., 0], np.nan)
        weights = self.weights[:, None]
        total = np.where(weights == 0, 0, weights * values).cumsum(axis=-1)[..., -1]
        average: Floats = total / weights.cumsum(axis=-1)[..., -1]
        return average

    def _solve(self, q: Floats, distinct: Floats, which: Ints, points: Floats) -> tuple[Floats, Floats]:
        """Quantiles (S, H, Q) under the power (S,) that a series' parts share, or under 1 where they differ."""
        power = np.broadcast_to(self.power, self.weights.shape)
        heaviest = np.take_along_axis(power, self.weights.argmax(axis=1)[:, None], axis=1)
        shared = ((power == heaviest) | (self.weights == 0)).all(axis=1, keepdims=True)
        tables = np.array([tail_table(df if df > 0 else 1.0) for df in distinct.tolist()], ndmin=3)
        parts = (self.weights, self.location, self.scale, np.where(shared, 1.0, power))
        weights, location, scale, power = (np.require(array, float, ["C", "W"]) for array in parts)
        z = np.empty((*location.shape[:2], len(q)))
        order = np.argsort(q)
        solve_quantiles(
            weights, location, scale, power, np.ascontiguousarray(which), tables, points, q.copy(), order, z
        )
        return z, np.where(shared, heaviest, 1.0)


def transform(y: Floats, power: Floats | float) -> Floats:
    """`y` to the `power`, or its log for the power 0."""
    if np.ndim(power) == 0:
        return y if power == 1 else np.log(y) if power == 0 else y**power
    return np.where(power == 0, np.log(y), y**power)


def untransform(z: Floats, power: Floats | float) -> Floats:
    """The inverse of `transform`. Under a root, what falls below zero is zero."""
    if isinstance(power, int | float):
        return inverse_power(z, power)
    y = np.full(z.shape, np.nan)
    for each in np.unique(power).tolist():
        np.copyto(y, untransform(z, each), where=power == each)
    return y


def as_observed(z: Floats, power: float, lower: float) -> Floats:
    """Draws or quantiles in the units of y: untransformed, floored, and held short of overflow."""
    with np.errstate(over="ignore"):
        return np.clip(untransform(z, power), lower, LARGEST)


def _by_series(values: Floats | float) -> Floats | float:
    """One number, or one for each series, made to broadcast against (S, H, any)."""
    return values.reshape(-1, 1, 1) if isinstance(values, np.ndarray) else float(values)


def _distinct(df: Floats) -> tuple[Floats, Ints]:
    """The distinct degrees of freedom, and the place of each entry among them."""
    if df.size == 1:
        return df.reshape(1), np.zeros((1, 1), np.int64)
    distinct = np.unique(df)
    return distinct, np.searchsorted(distinct, df)


@cache
def trimmed_rule() -> tuple[Floats, Floats]:
    """Probabilities and weights that average a quantile function: Gauss and Legendre's rule in the normal score."""
    nodes, weights = np.polynomial.legendre.leggauss(49)
    scores = nodes * ndtri(1 - TRIM)
    weights = weights * np.exp(-(scores**2) / 2)
    return ndtr(scores), weights / weights.sum()

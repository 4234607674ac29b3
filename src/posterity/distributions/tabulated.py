"""Distributions that are known by a table of their quantiles, and mixtures of a few of those."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from posterity.distributions.mixture import Distributions, trimmed_rule
from posterity.runtime.compiled import Bools, Floats, Ints, inlined, kernel

_TAIL = np.array([1e-4, 0.002, 0.01, 0.025, 0.05, 0.1, 0.25])
LEVELS: Floats = np.concatenate([_TAIL, [0.5], 1 - _TAIL[::-1]])  # the usual bounds are among them
SCORES: Floats = ndtri(LEVELS)  # between the levels, and beyond them, a quantile is linear in its normal score
MEDIAN = len(_TAIL)


@dataclass(frozen=True)
class Tabulated(Distributions):
    """S by H mixtures of N components in all. Each series has at least one."""

    table: Floats  # (N, H, K): each component's quantiles at LEVELS
    weights: Floats  # (N, H), which add up to 1 over a series' components
    series: Ints  # (N,), rising
    fleeting: Bools  # (N,): whether a path enters the component for one step at a time, or else stays in it
    lower: Floats  # (S,)
    whole: Bools  # (S,): whether values are rounded to whole numbers

    def quantile(self, q: ArrayLike) -> Floats:
        q = np.array(q, dtype=float).reshape(-1)
        out = np.empty((len(self.lower), self.table.shape[1], len(q)))
        _quantiles(self.table, self.weights, self._edges, self.lower, q, ndtri(q), out)
        out[self.whole] = np.floor(out[self.whole] + 0.5)
        return out

    def cdf(self, x: ArrayLike) -> Floats:
        at = np.array(np.broadcast_to(x, (len(self.lower), self.table.shape[1])), float, order="C")
        at[self.whole] = np.floor(at[self.whole]) + 0.5
        out = np.empty(at.shape)
        _probabilities(self.table, self.weights, self._edges, at, out)
        return np.asarray(out * (at >= self.lower[:, None]))

    def mean(self) -> Floats:
        """Each component is trimmed by itself, so that a rare one counts in full."""
        q, weights = trimmed_rule()
        each = np.arange(len(self.table))
        alone = Tabulated(
            self.table, np.ones_like(self.weights), each, self.fleeting, self.lower[self.series], each < 0
        )
        return np.add.reduceat(self.weights * (alone.quantile(q) * weights).sum(axis=-1), self._edges[:-1])

    def draws(self, series: int, scores: Floats, generator: np.random.Generator) -> Floats:
        """(count, H): one series' values at these normal `scores` (count, H), which carry the steps' dependence."""
        start, stop = self._edges[series : series + 2]
        chosen = np.full(scores.shape, start)
        if stop - start > 1:
            weights, fleeting = self.weights[start:stop], self.fleeting[start:stop, None]
            lasting = (weights * ~fleeting).cumsum(axis=0)
            place = generator.random((len(scores), 1)) * lasting[-1]
            for edge in lasting[:-1]:
                chosen += place >= edge
            for component in np.flatnonzero(fleeting).tolist():
                entered = generator.random(scores.shape) < weights[component]
                chosen[entered] = start + component
                scores = scores.copy()
                scores[entered] = generator.standard_normal(int(entered.sum()))
        out = np.empty(scores.shape)
        _draw(self.table, chosen, np.ascontiguousarray(scores), out)
        np.maximum(out, self.lower[series], out=out)
        return np.floor(out + 0.5) if self.whole[series] else out

    @property
    def _edges(self) -> Ints:
        return np.searchsorted(self.series, np.arange(len(self.lower) + 1))


@inlined
def _cell(score: float) -> int:
    cell = 0
    for k in range(1, len(SCORES) - 1):
        cell += SCORES[k] <= score
    return cell


@inlined
def _value(row: Floats, cell: int, score: float) -> float:
    share = (score - SCORES[cell]) / (SCORES[cell + 1] - SCORES[cell])
    return float(row[cell] + share * (row[cell + 1] - row[cell]))


@inlined
def _mixed(table: Floats, weights: Floats, start: int, stop: int, step: int, x: float) -> tuple[float, float]:
    """A mixture's distribution function at `x`, and its density."""
    below = density = 0.0
    for component in range(start, stop):
        row, cell = table[component, step], 0
        for k in range(1, len(SCORES) - 1):
            cell += row[k] <= x
        if row[cell + 1] == row[cell]:  # all the rest of this tail lies on one point
            below += weights[component, step] * (x >= row[cell])
            continue
        slope = (SCORES[cell + 1] - SCORES[cell]) / (row[cell + 1] - row[cell])
        score = SCORES[cell] + (x - row[cell]) * slope
        below += weights[component, step] * math.erfc(-score / math.sqrt(2)) / 2
        density += weights[component, step] * slope * math.exp(-score * score / 2) / math.sqrt(2 * math.pi)
    return below, density


@kernel
def _quantiles(
    table: Floats, weights: Floats, edges: Ints, lower: Floats, q: Floats, scores: Floats, out: Floats
) -> None:
    """A mixture's quantile lies among those of its components. It is sought there by Newton's method."""
    for s in range(len(out)):
        for j in range(len(q)):
            cell = _cell(scores[j])
            for h in range(out.shape[1]):
                low, high, x, heaviest = np.inf, -np.inf, np.nan, 0.0
                for component in range(edges[s], edges[s + 1]):
                    own = _value(table[component, h], cell, scores[j])
                    own = lower[s] if own < lower[s] else own
                    low, high = min(low, own), max(high, own)
                    if weights[component, h] > heaviest:
                        x, heaviest = own, weights[component, h]
                if low < high and low == lower[s] and _mixed(table, weights, edges[s], edges[s + 1], h, low)[0] >= q[j]:
                    x = high = low
                for _ in range(100 if low < high else 0):
                    below, density = _mixed(table, weights, edges[s], edges[s + 1], h, x)
                    step = (q[j] - below) / density
                    if not abs(q[j] - below) > 1e-7 * min(q[j], 1 - q[j]):
                        x += step if density > 0 else 0.0
                        break
                    low, high = (x, high) if below < q[j] else (low, x)
                    x = x + step if low < x + step < high else (low + high) / 2
                out[s, h, j] = lower[s] if x < lower[s] else x


@kernel
def _probabilities(table: Floats, weights: Floats, edges: Ints, x: Floats, out: Floats) -> None:
    for s in range(len(out)):
        for h in range(out.shape[1]):
            out[s, h] = min(_mixed(table, weights, edges[s], edges[s + 1], h, x[s, h])[0], 1.0)


@kernel
def _draw(table: Floats, chosen: Ints, scores: Floats, out: Floats) -> None:
    for i in range(len(out)):
        for h in range(out.shape[1]):
            out[i, h] = _value(table[chosen[i, h], h], _cell(scores[i, h]), scores[i, h])

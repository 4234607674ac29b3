"""Autoregressive noise, up to a random walk, where each series has candidates of its own.

The noise is u[t] = Σ φ[j] u[t − j] + shock, seen with white noise on top. Whitening gives each value's innovation over
its standard deviation, so that the products are X'K⁻¹X, and log |K| is the sum of the innovations' log variances.

This is the Kalman filter for a state that is the last few values. It takes eight of a series' candidates at a time, and
sums the products of the whitened columns as it goes, so that they are never written out.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from posterity.runtime.compiled import Bools, Floats, Ints, in_parallel, inlined, kernel
from posterity.runtime.lanes import LANES, aligned_zeros, fused, load, root, spread, store

_TILE = 32  # whitened rows at a time: they stay in the first cache
_JOB = 20_000_000  # rows times products times candidates, in one thread's job
_LONG_RUN = 200
_SETTLED = 1e-14  # a covariance that moves by less than this share of the variance stays put until the next gap


class Observed(NamedTuple):
    """C columns of each of S series."""

    values: Floats  # (S, T, C), of which only the rows seen are read
    seen: Bools  # (S, T)
    ends: Ints  # (S,): where the filter stops. Rows past T are gaps

    def take(self, series: Ints) -> Observed:
        return Observed(self.values[series], self.seen[series], self.ends[series])


@dataclass(frozen=True, eq=False)
class Autoregressions:
    """K candidates of order p, with unit shocks. A method's `series` (K,) says which series each one is for."""

    coefficients: Floats  # (K, p)
    start: Floats  # (K, p, p): the covariance of row 0 and the rows before it, latest first
    white: Floats  # (K,): the variance of white noise on top

    @classmethod
    def of(cls, partials: Floats, white: Floats) -> Autoregressions:
        """From partial autocorrelations (K, p). Where the first is 1 there is a unit root, and a start from zero."""
        count, order = partials.shape
        # Durbin and Levinson's recursion gives each of the first p + 1 values from those before it, and its own shock.
        left = np.cumprod((1 - partials**2)[:, ::-1], axis=1)[:, ::-1]
        spreads = np.where(left > 0, left, np.inf) ** -0.5
        coefficients, values = np.zeros((count, order)), np.zeros((count, order + 1, order + 1))
        for k in range(order):
            values[:, k, k] = spreads[:, k]
            coefficients[:, :k] -= partials[:, k, None] * coefficients[:, :k][:, ::-1]
            coefficients[:, k] = partials[:, k]
            values[:, k + 1] = np.einsum("kj,kjs->ks", coefficients[:, : k + 1], values[:, k::-1])
        values[:, order, order] = 1.0
        state = values[:, :0:-1]
        return cls(coefficients, np.einsum("kis,kjs->kij", state, state), white)

    def products(self, series: Ints, rows: Observed) -> tuple[Floats, Floats]:
        """The products of the whitened columns, (K, C, C), and the log determinant of the noise's covariance (K,)."""
        return self._run(series, rows, rows.values.shape[2], 0)[:2]

    def predict(self, series: Ints, rows: Observed, count: int) -> tuple[Floats, Floats]:
        """The last `count` rows, each given those before it: the means (K, C, count), and the variances (K, count)."""
        return self._run(series, rows, 0, count)[2:4]

    def innovation_variances(self) -> Floats:
        """(K,): the variance of one step's error after a long run of values. It is 1 without white noise."""
        rows = Observed(np.empty((1, _LONG_RUN, 0)), np.ones((1, _LONG_RUN), np.bool_), np.array([_LONG_RUN]))
        return self.predict(np.zeros(len(self.white), np.int64), rows, 1)[1][:, 0]

    def after(self, series: Ints, rows: Observed) -> Autoregressions:
        """The errors in forecasting the noise past the rows, which are the same autoregressions from another start."""
        return replace(self, start=self._run(series, rows, 0, 0)[4])

    def draw(self, candidates: Ints, horizon: int, generator: np.random.Generator) -> Floats:
        """(N, horizon): a path of each of the `candidates` (N,)."""
        shocks, opening = generator.standard_normal((len(candidates), horizon)), self._opening(horizon)
        shocks[:, : opening.shape[1]] = np.matvec(opening[candidates], shocks[:, : opening.shape[1]])
        _accumulate(self.coefficients[candidates], shocks[:, None])
        if self.white.any():
            shocks += np.sqrt(self.white[candidates, None]) * generator.standard_normal(shocks.shape)
        return shocks

    def variances(self, weights: Floats) -> Floats:
        """(K, N): those of N sums of each candidate's first H rows, by `weights` (K, N, H)."""
        backward, opening = weights[..., ::-1].astype(float, order="C"), self._opening(weights.shape[2])
        _accumulate(self.coefficients, backward)
        shares = backward[..., ::-1]  # of each row's shock, in a sum
        shares[..., : opening.shape[1]] = shares[..., : opening.shape[1]] @ opening
        return np.asarray(np.square(shares).sum(axis=2) + self.white[:, None] * np.square(weights).sum(axis=2))

    def _opening(self, horizon: int) -> Floats:
        """(K, h, h): a root of the covariance of the first p shocks or fewer, were the start counted in with them."""
        place = np.arange(self.coefficients.shape[1])
        from_start = np.hstack([self.coefficients, 0 * self.coefficients])[:, place[:, None] + place - 1]
        from_start[:, 0] = from_start[:, :, 0] = place == 0
        covariance = from_start @ self.start @ from_start.mT + np.diag(place > 0)
        variances, axes = np.linalg.eigh(covariance[:, :horizon, :horizon])
        return np.asarray(axes * np.sqrt(variances.clip(0))[:, None])

    def _run(
        self, series: Ints, rows: Observed, summed: int, predicted: int
    ) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        count, columns, covariances = len(series), rows.values.shape[2], self.start.copy()
        products, log_det = np.empty((count, summed, summed)), np.zeros(count)
        means, variances = np.empty((count, columns, predicted)), np.empty((count, predicted))
        given = np.ascontiguousarray(rows.values), np.ascontiguousarray(rows.seen), rows.ends
        most = LANES * (1 + _JOB // (LANES * rows.seen.shape[1] * (summed + 2) ** 2))

        def work(first: int) -> None:
            some = slice(first, first + most)
            results = products[some], log_det[some], means[some], variances[some], covariances[some]
            _filter(self.coefficients[some], self.white[some], series[some], *given, *results)

        list(in_parallel(work, range(0, count, most)))
        return products, log_det, means, variances, covariances


def earliest_needed(seen: Bools, order: int) -> Ints:
    """(..., T): the first row that helps to predict what follows each. `order` values in a row hide all before them."""
    counts = seen.cumsum(axis=-1)
    counts[..., order:] -= counts[..., :-order].copy()
    return np.maximum.accumulate(np.where(counts == order, np.arange(seen.shape[-1]) + 1 - order, 0), axis=-1)


@kernel
def _accumulate(coefficients: Floats, values: Floats) -> None:
    """Turn the shocks in `values` (K, any, H) into an autoregression that starts from zero."""
    for k in range(len(values)):
        for n in range(values.shape[1]):
            for row in range(values.shape[2]):
                for j in range(min(coefficients.shape[1], row)):
                    values[k, n, row] += coefficients[k, j] * values[k, n, row - 1 - j]


@kernel
def _filter(
    coefficients: Floats, white: Floats, series: Ints, values: Floats, seen: Bools, ends: Ints,
    products: Floats, log_det: Floats, means: Floats, variances: Floats, start: Floats,
) -> None:  # fmt: skip
    """Fill in the four results, whose shapes say what is wanted, and move `start` on to the end.

    Each array made here ends in a lane for each candidate.
    """
    order, columns, summed = coefficients.shape[1], values.shape[2], products.shape[1]
    model, gain = aligned_zeros(1, order + 1, LANES)[0], aligned_zeros(1, order + 3, LANES)[0]
    covariance, updated = aligned_zeros(order, order, LANES), aligned_zeros(order + 1, order, LANES)
    states, tile = aligned_zeros(columns, order, LANES), aligned_zeros(_TILE, columns + 2, LANES)
    sums, first = aligned_zeros(summed + 2, summed + 2, LANES), 0
    while first < len(series):
        s, count = series[first], 0
        for lane in range(LANES):  # the last of a series' candidates fills the lanes that are left
            count += first + count < len(series) and series[first + count] == s
            model[order, lane] = white[first + count - 1]
            for i in range(order):
                model[i, lane] = coefficients[first + count - 1, i]
                for j in range(order):
                    covariance[i, j, lane] = start[first + count - 1, i, j]
        _clear(states)
        _clear(sums)
        filled, settled, shrunk = 0, False, spread(1.0)
        for row in range(ends[s]):
            known, place = row < seen.shape[1] and seen[s, row], row - ends[s] + variances.shape[1]
            if not (known and settled):
                settled = _learn(model, covariance, known, gain, updated)
            for lane in range(count if place >= 0 else 0):
                variances[first + lane, place] = gain[order, lane]
                for c in range(columns):
                    means[first + lane, c, place] = states[c, 0, lane]
            inverse_scale = load(gain, (order + 1, 0))
            for c in range(columns):
                innovation = values[s, row, c] - load(states, (c, 0, 0)) if known else spread(0.0)
                store(tile, (filled, c, 0), innovation * inverse_scale)
                _follow(model, gain, innovation, states, c)
            if known and summed:
                filled, shrunk = filled + 1, shrunk * inverse_scale
            if filled == _TILE or (filled and row == ends[s] - 1):
                _add_products(tile, filled, sums)
                store(gain, (order + 2, 0), shrunk)
                for lane in range(count):
                    log_det[first + lane] -= 2 * np.log(gain[order + 2, lane])
                filled, shrunk = 0, spread(1.0)
        for lane in range(count):
            for i in range(summed):
                for j in range(i + 1):
                    products[first + lane, i, j] = products[first + lane, j, i] = sums[i, j, lane]
            for i in range(order):
                for j in range(order):
                    start[first + lane, i, j] = covariance[i, j, lane]
        first += count


@inlined
def _clear(array: Floats) -> None:
    for i in range(len(array)):
        for j in range(array.shape[1]):
            store(array, (i, j, 0), 0.0)


@inlined
def _learn(model: Floats, covariance: Floats, known: bool, gain: Floats, updated: Floats) -> bool:
    """Move the covariance on a row, and say whether it has settled. `model` is the coefficients, then the white noise.

    `gain` becomes how far each state follows the row's innovation, that innovation's variance, and 1 over its root.
    """
    order = len(covariance)
    variance = load(covariance, (0, 0, 0)) + load(model, (order, 0))
    store(gain, (order, 0), variance)
    precision, corner = 1.0 / variance if known else spread(0.0), spread(1.0)
    store(gain, (order + 1, 0), root(precision))
    # Not by subtraction: with no white noise, a value that is seen must leave exactly no doubt of itself.
    doubt = load(model, (order, 0)) * precision if known else spread(1.0)
    for i in range(order):
        share, with_next = load(covariance, (i, 0, 0)) * precision if i else 1.0 - doubt, spread(0.0)
        store(gain, (i, 0), share)
        for j in range(order):
            entry = load(covariance, (i, j, 0))
            entry = fused(-share, load(covariance, (j, 0, 0)), entry) if i and j else entry * doubt
            store(updated, (i, j, 0), entry)
            with_next = fused(entry, load(model, (j, 0)), with_next)
        store(updated, (order, i, 0), with_next)
        corner = fused(with_next, load(model, (i, 0)), corner)
    room = variance * variance * _SETTLED**2
    for i in range(order):
        for j in range(i + 1):
            entry = load(updated, (i - 1, j - 1, 0)) if j else load(updated, (order, i - 1, 0)) if i else corner
            moved = entry - load(covariance, (i, j, 0))
            room = fused(-moved, moved, room)
            store(covariance, (i, j, 0), entry)
            store(covariance, (j, i, 0), entry)
    store(updated, (0, 0, 0), room)
    for lane in range(LANES):
        known &= updated[0, 0, lane] >= 0
    return known


@inlined
def _follow(model: Floats, gain: Floats, innovation: Any, states: Floats, column: int) -> None:
    """Let a column's state follow its innovation, and move it on a row."""
    later = fused(load(gain, (0, 0)), innovation, load(states, (column, 0, 0)))
    mean = later * load(model, (0, 0))
    for i in range(1, states.shape[1]):
        value = fused(load(gain, (i, 0)), innovation, load(states, (column, i, 0)))
        store(states, (column, i, 0), later)
        mean, later = fused(value, load(model, (i, 0)), mean), value
    store(states, (column, 0, 0), mean)


@inlined
def _add_products(tile: Floats, rows: int, sums: Floats) -> None:
    """Add to the lower triangle of `sums`, three columns by three, so that the nine sums stay in registers."""
    for i in range(0, len(sums) - 2, 3):
        for j in range(0, i + 1, 3):
            top, middle, bottom = _three(sums, i, j), _three(sums, i + 1, j), _three(sums, i + 2, j)
            for row in range(rows):
                left, right = _three(tile, row, i), _three(tile, row, j)
                top, middle = _plus(top, left[0], right), _plus(middle, left[1], right)
                bottom = _plus(bottom, left[2], right)
            _put(sums, i, j, top)
            _put(sums, i + 1, j, middle)
            _put(sums, i + 2, j, bottom)


@inlined
def _three(array: Floats, i: int, j: int) -> Any:
    return load(array, (i, j, 0)), load(array, (i, j + 1, 0)), load(array, (i, j + 2, 0))


@inlined
def _plus(sums: Any, factor: Any, three: Any) -> Any:
    return fused(factor, three[0], sums[0]), fused(factor, three[1], sums[1]), fused(factor, three[2], sums[2])


@inlined
def _put(array: Floats, i: int, j: int, three: Any) -> None:
    store(array, (i, j, 0), three[0])
    store(array, (i, j + 1, 0), three[1])
    store(array, (i, j + 2, 0), three[2])

"""Forecasts that feed on themselves: a regression on the series' own lags, run forward.

Given the lag coefficients, every step is linear in all else that is unknown, and so is exactly a t. A forecast is
therefore a mixture of t's over fixed points of the lag coefficients alone, which needs few points.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from posterity import limits
from posterity.distributions.mixture import Distributions, Marginals
from posterity.distributions.points import t_points
from posterity.errors import PosterityError
from posterity.runtime.compiled import Bools, Floats, Ints, inlined, kernel, vector_kernel
from posterity.runtime.lanes import LANES, fused, load, spread, store

_FEWEST, _MOST = 16, 65536  # points for one step
_MOST_WITHOUT_NOISE = 4096  # such components may have no width, and then no number of them would look enough
_CELLS = 2**23  # the most that points times steps may come to, for one series
_CACHED_CELLS = 2**17  # the same for the series that are worked together
_TILE = 128  # paths at a time, whose draws stay in the first cache
_FARTHEST = 30.0  # in scales: a component any farther from the rest does no more harm
_HUGE = 1e150  # an explosive value is held here, where its square is still finite


@dataclass(frozen=True, eq=False)
class Recursion:
    """S series that follow d[t] = input[t] + sum(coefficient[j] * d[t - lags[j]]) + noise, for d = y - centre.

    Whatever is unknown is a *form*: a mean, and then loadings on a standard multivariate t with `df` degrees of
    freedom. The m lag coefficients load on its first m axes alone, and their sum on the first alone.
    """

    lags: Ints  # (m,)
    coefficients: Floats  # (S, m, 1 + m) forms
    forms: Floats  # (S, P + N, 1 + D): d at the last P = max(lags) rows, and then the inputs of N rows
    axes: Ints  # (S,) how many of the D axes each series has; the rest are padding
    skip: Ints  # (S,) how many of the N rows lie in a gap before the forecast's first step
    centre: Floats  # (S,)
    sigma: Floats  # (S,)
    df: Floats  # (S,)
    noisy: bool  # whether steps have new noise, or are only the curve's expected values
    variances: Floats  # (S, N): each row's noise, over sigma². (S, 0) if all are 1

    @property
    def reach(self) -> int:
        """P, the longest lag."""
        return int(self.lags.max(initial=0))

    def known(self, horizon: int) -> Bools:
        """(S, horizon): the steps up to which every input is known."""
        known = np.logical_and.accumulate(np.isfinite(self.forms[:, :, 0]), axis=1)
        return np.take_along_axis(known, self.reach + self.skip[:, None] + np.arange(horizon), axis=1)

    def mixture(self, series: Ints, horizon: int, count: int) -> tuple[Marginals, Floats]:
        """These series' steps as mixtures over `count` points, and (series, horizon) how much the components differ.

        `count` is a multiple of 8, and more than twice the number of lags.
        """
        if count * horizon > limits.RESULT_NUMBERS // 4:
            raise PosterityError(
                f"{horizon:,} steps through {len(self.lags)} lags take more memory than is allowed. "
                "Forecast fewer steps, or list only the lags that matter, as in ar([1, 2, 24])."
            )
        df = self.df[series]
        distinct = np.unique(df)
        weights, points = t_points(distinct, len(self.lags), count)
        which = np.searchsorted(distinct, df)
        location, scale = np.empty((2, len(series), horizon, count))
        arrays = self.lags, self.reach, self.coefficients, self.forms, self.axes, self.skip, self.sigma * self.noisy
        _run_forms(*arrays, self.variances, series, points, which, location, scale)
        dispersion = _finish_components(self.centre[series], df, weights, points, which, location, scale)
        return Marginals(np.tile(weights, (len(series), 1)), location, scale, df[:, None] + len(self.lags)), dispersion

    def paths(self, series: int, horizon: int, count: int, generator: np.random.Generator) -> Floats:
        """(count, horizon): one series' steps, each path from its own independent draw of every unknown."""
        rows, paths = int(self.skip[series]) + horizon, np.empty((count, horizon))
        most = max(1, _CELLS // int(rows + self.axes[series]))
        for start in range(0, count, most):
            t, size = self.draw(series, min(most, count - start), generator)
            noise = generator.standard_normal((rows, len(size)))
            noise *= self.sigma[series] * self.noisy * size
            if self.variances.size:
                noise *= np.sqrt(self.variances[series, :rows, None])
            self.run(series, t, noise, paths[start : start + most])
        return paths

    def draw(self, series: int, count: int, generator: np.random.Generator) -> tuple[Floats, Floats]:
        """Draws (axes, count) of one series' t, and for each (count,) how many times its estimate sigma then is."""
        size = np.sqrt(self.df[series] / generator.chisquare(self.df[series], count))
        return generator.standard_normal((self.axes[series], count)) * size, size

    def run(self, series: int, t: Floats, noise: Floats, steps: Floats) -> None:
        """Fill a series' `steps` (count, horizon), given its `t` (axes, count) and `noise` (skip + horizon, count)."""
        forms = self.forms[series, : self.reach + len(noise)]
        _run_values(self.lags, self.coefficients[series], forms, self.centre[series], t, noise, steps)


@dataclass(frozen=True, eq=False)
class RecursiveForecast(Distributions):
    """(S, H) steps of a recursion, each from as many points as it needs. Steps with a closed form take none.

    The points of a step depend only on its own series and on the steps before it.
    """

    recursion: Recursion
    horizon: int
    exact: Marginals  # (S, at most H): the first steps, NaN where a lag is unknown. All take its power and floor

    def quantile(self, q: ArrayLike) -> Floats:
        return self._assemble(lambda piece, series: piece.quantile(q), np.size(q))

    def cdf(self, x: ArrayLike) -> Floats:
        full = np.broadcast_to(x, (len(self.exact.df), self.horizon))

        def ask(piece: Marginals, series: Ints) -> Floats:
            return piece.cdf(full[series, : piece.scale.shape[1]])[..., None]

        return self._assemble(ask, 1)[..., 0]

    def _assemble(self, ask: Callable[[Marginals, Ints], Floats], width: int) -> Floats:
        """(S, H, width): every piece's answer, in its place."""
        answers = np.full((len(self.exact.df), self.horizon, width), np.nan)
        for series, piece in self._pieces():
            steps = piece.scale.shape[1]
            answers[series, :steps] = np.fmax(answers[series, :steps], ask(piece, series))
        return answers

    def _pieces(self) -> Iterator[tuple[Ints, Marginals]]:
        """Mixtures of ever more components, for some series each. A step is NaN in all but the one that suits it."""
        recursion, exact = self.recursion, self.exact
        yield np.arange(len(exact.df)), exact
        pending = recursion.known(self.horizon)
        pending[:, : exact.location.shape[1]] &= np.isnan(exact.location[..., 0])
        rows = recursion.skip[:, None] + np.arange(self.horizon)
        count = max(_FEWEST, 2 ** (3 * len(recursion.lags)).bit_length())  # a power of two, over three for each lag
        while len(waiting := np.flatnonzero(pending.any(axis=1))):
            steps = int(np.flatnonzero(pending.any(axis=0))[-1]) + 1
            more = min(4 * count, _MOST if recursion.noisy else _MOST_WITHOUT_NOISE)
            together = max(1, _CACHED_CELLS // (count * (steps + len(recursion.lags))))
            for series in np.split(waiting, range(together, len(waiting), together)):
                piece, dispersion = recursion.mixture(series, steps, count)
                enough = np.maximum.accumulate(dispersion, axis=1) <= _tolerated_dispersion(count, len(recursion.lags))
                settled = pending[series, :steps] & (enough | (more <= count) | (rows[series, :steps] * more > _CELLS))
                pending[series, :steps] &= ~settled
                if settled.any():
                    piece.location[~settled] = np.nan
                    yield series, replace(piece, power=exact.power, lower=exact.lower)
            count = more


def _tolerated_dispersion(count: int, lags: int) -> float:
    """The dispersion up to which `count` points leave 95% bounds within about 1% of their width, as found by trial."""
    return float(count**0.5 / 2 if lags == 1 else 0.5 * (count / lags) ** (1 / 3))


@kernel
def _run_forms(
    lags: Ints,
    past: int,
    coefficients: Floats,
    forms: Floats,
    axes: Ints,
    skip: Ints,
    noise: Floats,
    variances: Floats,
    series: Ints,
    points: Floats,
    which: Ints,
    mean: Floats,
    variance: Floats,
) -> None:
    """Fill `mean` and `variance` (series, H, K) of d, given that the first m axes of the t are at each of K points."""
    m, ring = len(lags), 1
    while ring <= past:
        ring *= 2
    # The state's columns: the mean, the response to one unit of noise, and the loadings on the other axes.
    state = np.empty((ring, 2 + forms.shape[2] - 1 - m, LANES))
    drawn, earlier = np.empty((m, LANES)), np.empty(m, np.int64)
    responses = np.empty((variances.shape[1], LANES))  # squared, to a unit of noise so many rows earlier
    for i in range(len(series)):
        s = series[i]
        for k in range(0, points.shape[2], LANES):
            for j in range(m):
                value = spread(coefficients[s, j, 0])
                for axis in range(m):
                    value = fused(coefficients[s, j, 1 + axis], load(points, (which[i], axis, k)), value)
                store(drawn, (j, 0), value)
            echoes = spread(0.0)
            for row in range(past + skip[s] + mean.shape[1]):
                here, terms = row & (ring - 1), m if row >= past else 0
                level, echo = spread(forms[s, row, 0]), spread(noise[s] if row == past else 0.0)
                for axis in range(m):
                    level = fused(forms[s, row, 1 + axis], load(points, (which[i], axis, k)), level)
                for j in range(terms):
                    earlier[j] = (row - lags[j]) & (ring - 1)
                    level = fused(load(drawn, (j, 0)), load(state, (earlier[j], 0, 0)), level)
                    echo = fused(load(drawn, (j, 0)), load(state, (earlier[j], 1, 0)), echo)
                store(state, (here, 0, 0), level)
                store(state, (here, 1, 0), echo)
                squares = echoes = fused(echo, echo, echoes)
                if len(responses) and row >= past:
                    store(responses, (row - past, 0), echo * echo)
                    squares = spread(0.0)
                    for back in range(row - past + 1):
                        squares = fused(variances[s, row - past - back], load(responses, (back, 0)), squares)
                for column in range(2, 2 + axes[s] - m):
                    value = spread(forms[s, row, np.uint64(m - 1 + column)])
                    for j in range(terms):
                        value = fused(load(drawn, (j, 0)), load(state, (earlier[j], column, 0)), value)
                    store(state, (here, column, 0), value)
                    squares = fused(value, value, squares)
                step = row - past - skip[s]
                if step >= 0:
                    store(mean, (i, step, k), level)
                    store(variance, (i, step, k), squares)


@vector_kernel
def _finish_components(
    centre: Floats, df: Floats, weights: Floats, points: Floats, which: Ints, location: Floats, scale: Floats
) -> Floats:
    """Turn `_run_forms`' results into locations and scales, in place. Gives (series, H) the components' dispersion.

    Dispersion is how far a component's 95% bounds typically lie from a central one's, in units of the typical scale.
    """
    count, m = len(weights), points.shape[1]
    dispersion, inflation = np.empty(location.shape[:2]), np.empty(count)
    for i in range(len(location)):
        for k in range(count):
            distance = 0.0
            for axis in range(m):
                distance += points[which[i], axis, k] ** 2
            inflation[k] = (df[i] + distance) / (df[i] + m)  # a point far out implies a greater sigma
        for h in range(location.shape[1]):
            overflowed = False
            for k in range(count):
                location[i, h, k] += centre[i]
                scale[i, h, k] = np.sqrt(scale[i, h, k] * inflation[k])
                overflowed |= not abs(location[i, h, k]) + scale[i, h, k] < np.inf
            for k in range(count if overflowed else 0):
                if not abs(location[i, h, k]) + scale[i, h, k] < np.inf:  # it stays as it last was
                    location[i, h, k] = location[i, h - 1, k] if h else centre[i]
                    scale[i, h, k] = scale[i, h - 1, k] if h else _HUGE
            # Weighing the components by their precision finds a centre that explosive ones cannot move.
            per_scale = middle = total = 0.0
            for k in range(count):
                inverse_scale = weights[k] / (scale[i, h, k] + 1e-13 * abs(location[i, h, k]) + 1e-300)
                per_scale += inverse_scale
                middle += inverse_scale * location[i, h, k]
            middle, typical = middle / per_scale, 1 / per_scale
            for k in range(count):
                shift = (abs(location[i, h, k] - middle) + 2 * max(scale[i, h, k] - typical, 0.0)) * per_scale
                total += weights[k] * min(shift, _FARTHEST) ** 2
            dispersion[i, h] = np.sqrt(total)
    return dispersion


@kernel
def _run_values(
    lags: Ints, coefficients: Floats, forms: Floats, centre: float, t: Floats, noise: Floats, steps: Floats
) -> None:
    """As `Recursion.run`, a tile of paths at a time."""
    past, (count, horizon) = len(forms) - len(noise), steps.shape
    drawn, values = np.empty((len(lags), _TILE)), np.empty((len(forms), _TILE))
    for start in range(0, count, _TILE):
        size = min(_TILE, count - start)
        for j in range(len(lags)):
            _evaluate(coefficients[j], t[: len(lags)], start, drawn[j, :size])
        for row in range(len(forms)):
            now = values[row, :size]
            _evaluate(forms[row], t, start, now)
            if row < past:
                continue
            for j in range(len(lags)):
                earlier = values[row - lags[j]]
                for k in range(size):
                    now[k] += drawn[j, k] * earlier[k]
            shocks = noise[row - past, start:]
            for k in range(size):
                value = now[k] + shocks[k]
                now[k] = _HUGE if value > _HUGE else -_HUGE if value < -_HUGE else value
        for k in range(size):
            for h in range(horizon):
                steps[np.uint64(start + k), h] = values[np.uint64(len(forms) - horizon + h), k] + centre


@inlined
def _evaluate(form: Floats, t: Floats, start: int, values: Floats) -> None:
    """Fill `values` with a form's value under each draw of `t` (axes, count) from `start` on."""
    for k in range(len(values)):
        values[k] = form[0]
    for axis in range(len(t)):
        loading, draws = form[1 + axis], t[axis, start:]
        for k in range(len(values)):
            values[k] += loading * draws[k]

"""What one series' parts say of its rows, past and future. All is on the scale of the transform."""

from dataclasses import dataclass, replace

import numpy as np

from posterity.core.autoregression import earliest_needed, noise_system, whiten_seen
from posterity.core.compiled import Bools, Floats, Ints
from posterity.core.filter import System, predict, simulate
from posterity.core.lanes import LANES
from posterity.core.mixture import Marginals
from posterity.core.parts import Parts
from posterity.core.scans import change_column, cycle_columns
from posterity.core.student import draw_stretch

_NUMBERS_AT_ONCE = 2_000_000


@dataclass(frozen=True, eq=False)
class Series:
    """A posterior, with the T rows that it was fitted to and may forecast."""

    parts: Parts
    fixed: Floats  # (T, p)
    lags: Ints  # (p,): how far back in y a fixed column looks, or 0 for one that does not
    y: Floats  # (T,), NaN in gaps and after the history
    t: Floats  # (T,)
    length: int  # of the history
    slope: bool  # whether a change is one of slope, and not of level

    @property
    def seen(self) -> Bools:
        """(length,): the rows that were fitted."""
        return np.asarray(~np.isnan(self.y + self.fixed.sum(axis=1))[: self.length])

    def with_parts(self, parts: Parts) -> "Series":
        return replace(self, parts=parts)

    def varying(self, rows: slice) -> Floats:
        """(K, N, m): the columns that depend on an unknown, at some rows."""
        t, unknowns = self.t[rows], self.parts.unknowns
        columns = [np.empty((len(self.parts), 0, len(t)))]
        if "frequency" in unknowns:
            columns.append(cycle_columns(t, unknowns["frequency"]))
        if "change" in unknowns:
            columns.append(change_column(t, unknowns["change"], self.slope)[:, None])
        return np.concatenate(columns, axis=1).swapaxes(1, 2)

    def band(self, q: Floats, columns: Bools | None = None) -> Floats:
        """(T, Q): quantiles of the fitted curve, or of the part of it that some `columns` (p + m,) give."""
        p, size = self.fixed.shape[1], self.parts.coef.shape[1]
        chosen = np.ones(size, np.bool_) if columns is None else columns
        width, pieces = max(1, _NUMBERS_AT_ONCE // (len(self.parts) * (size + 1))), []
        for start in range(0, len(self.t), width):
            rows = slice(start, start + width)
            fixed, varying = np.where(chosen[:p], self.fixed[rows], 0), self.varying(rows) * chosen[p:]
            pieces.append(self.parts.mixture(*self.parts.linear(fixed[None], varying)).quantile(q)[0])
        return np.concatenate(pieces)

    def forecast(self, horizon: int) -> Marginals:
        """(1, horizon): new values."""
        fixed, varying, carried, noise = self._ahead(horizon)
        location, variance = self.parts.linear(fixed, varying)
        return self.parts.mixture(location + carried[self.parts.group], variance + noise[self.parts.group])

    def total(self, weights: Floats) -> Marginals:
        """(1, N): sums of the steps ahead, by `weights` (N, horizon)."""
        horizon, groups = weights.shape[1], len(self.parts.stretch)
        fixed, varying, carried, _ = self._ahead(horizon)
        noise = np.tile(np.square(weights).sum(axis=1), (groups, 1))
        if self._is_correlated:  # each shock's path, alone
            paths = self._noise(np.repeat(np.arange(groups), horizon), np.tile(np.eye(horizon), (groups, 1)))
            noise = np.square(paths.reshape(groups, horizon, horizon) @ weights.T).sum(axis=1)
        fixed = np.where(weights.sum(axis=0)[:, None], fixed, 0)  # a step that is in no sum may lack its covariates
        location, variance = self.parts.linear(weights @ fixed, weights @ varying)
        return self.parts.mixture(
            location + (carried @ weights.T)[self.parts.group], variance + noise[self.parts.group]
        )

    def paths(self, horizon: int, count: int, generator: np.random.Generator) -> Floats:
        """(count, horizon): joint draws of new values, each with its own draw of every unknown."""
        fixed, varying, carried, _ = self._ahead(horizon)
        curves, chosen, sigma = self._draw(fixed, varying, count, generator)
        groups, shocks = self.parts.group[chosen], generator.standard_normal((count, horizon))
        return (
            curves + carried[groups] + sigma[:, None] * (self._noise(groups, shocks) if self._is_correlated else shocks)
        )

    def curves(self, count: int, generator: np.random.Generator) -> Floats:
        """(count, T): draws of the fitted curve."""
        some = self.with_parts(self.parts.thinned(4 * count))
        return some._draw(self.fixed[None], some.varying(slice(None)), count, generator)[0]

    def residuals(self) -> Floats:
        """(T,): the standardised shocks under the likeliest part."""
        best = self.with_parts(self.parts.take(np.array([self.parts.likeliest])))
        errors = self.y - np.hstack([self.fixed, best.varying(slice(None))[0]]) @ best.parts.coef[0]
        if self._is_correlated:
            seen = ~np.isnan(errors)
            errors[seen] = whiten_seen(best._system(len(seen)), errors[None, seen], seen)[0][0, 0]
        return np.asarray(errors / (best.parts.sigma[0] or np.inf))

    @property
    def _is_correlated(self) -> bool:
        return "partials" in self.parts.unknowns

    def _system(self, rows: int) -> System:
        """The noise of each group of parts."""
        unknowns, first = self.parts.unknowns, np.unique(self.parts.group, return_index=True)[1]
        return noise_system(unknowns["partials"][first], unknowns["white"][first], rows)

    def _recent(self) -> tuple[int, Floats]:
        """The first row that still says something of the noise ahead, and y from there to the end of the history."""
        unknowns, seen = self.parts.unknowns, self.seen
        start = 0 if unknowns["white"].any() else int(earliest_needed(seen, unknowns["partials"].shape[1])[-1])
        return start, np.where(seen, self.y[: self.length], np.nan)[start:]

    def _noise(self, groups: Ints, shocks: Floats) -> Floats:
        """(N, horizon): the errors in forecasting the noise that `shocks` (N, horizon) make."""
        history = self._recent()[1]
        return simulate(self._system(len(history) + shocks.shape[1]), history, groups, shocks)

    def _ahead(self, horizon: int) -> tuple[Floats, Floats, Floats, Floats]:
        """The next rows as `Parts.linear` takes them, then (G, horizon) what to add to its location and its variance.

        Noise that persists carries the last residuals forward. They depend on the coefficients, so y and every column
        are carried forward alike, and the columns' share comes off their rows.
        """
        parts, rows = self.parts, slice(self.length, self.length + horizon)
        groups, p = len(parts.stretch), self.fixed.shape[1]
        fixed, varying = self.fixed[None, rows], self.varying(rows)
        carried, noise = np.zeros((groups, horizon)), np.ones((groups, horizon))
        if not self._is_correlated:
            return fixed, varying, carried, noise
        start, history = self._recent()
        past, system = slice(start, self.length), self._system(len(history) + horizon)
        fixed, earlier = np.repeat(fixed, groups, axis=0), self.varying(past).swapaxes(1, 2)
        for first in range(0, groups, LANES):
            some = np.arange(first, min(first + LANES, groups))
            own = np.flatnonzero(parts.group // LANES == first // LANES)
            columns = np.vstack([history, self.fixed[past].T, earlier[own].reshape(-1, len(history))])
            means, variances, *_ = predict(system.take(some), columns[None], np.array([len(history)]), horizon)
            means = means[0, :, -horizon:, : len(some)].T
            carried[some], noise[some] = means[..., 0], variances[0, -horizon:, : len(some)].T
            fixed[some] -= means[..., 1 : 1 + p]
            by_part = means[..., 1 + p :].reshape(len(some), horizon, len(own), varying.shape[2])
            varying[own] -= by_part[parts.group[own] - first, :, np.arange(len(own))]
        return fixed, varying, carried, noise

    def _draw(
        self, fixed: Floats, varying: Floats, count: int, generator: np.random.Generator
    ) -> tuple[Floats, Ints, Floats]:
        """Draws (count, N) of rows times the coefficients, with each draw's part and sigma."""
        parts, draws = self.parts, np.empty((count, fixed.shape[1]))
        chosen = generator.choice(len(parts), count, p=parts.weights)
        sigma = parts.sigma[chosen] * draw_stretch(generator, parts.df, count)
        for k in np.unique(chosen).tolist():
            rows, own = np.hstack([fixed[parts.group[k] % len(fixed)], varying[k]]), np.flatnonzero(chosen == k)
            loadings = (rows @ parts.root(k)).T
            draws[own] = rows @ parts.coef[k] + sigma[own, None] * (
                generator.standard_normal((len(own), len(loadings))) @ loadings
            )
        return draws, chosen, sigma

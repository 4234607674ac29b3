"""What some series' parts say of their rows, past and future. All is on the scale of the transform."""

from dataclasses import dataclass, replace

import numpy as np

from posterity.distributions.mixture import Marginals
from posterity.models.mixed.regression import NUMBERS_AT_ONCE, noise_of
from posterity.models.mixed.scanning import varying_columns
from posterity.regression.mixtures.autoregression import Autoregressions, Rows, earliest_needed
from posterity.regression.mixtures.components import Parts
from posterity.runtime.compiled import Bools, Floats, Ints

_CURVE_CELLS = 3_000_000  # parts times rows, past which a curve takes fewer parts


@dataclass(frozen=True, eq=False)
class Series:
    """S posteriors, with the T rows that they were fitted to and may forecast. Draws are of one series at a time."""

    parts: Parts
    fixed: Floats  # (S, p, T)
    lags: Ints  # (p,): how far back in y a fixed column looks, or 0 for one that does not
    y: Floats  # (S, T), NaN in gaps and after the history
    t: Floats  # (S, T)
    lengths: Ints  # (S,): of the histories
    slope: bool  # whether a change is one of slope, and not of level

    def with_parts(self, parts: Parts) -> "Series":
        return replace(self, parts=parts)

    def varying(self, t: Floats) -> Floats:
        """(K, m, N): the columns that depend on an unknown, at each series' times `t` (S, N)."""
        return varying_columns(t[self.parts.owner], self.parts.unknowns, self.slope)

    def band(self, q: Floats, columns: Bools | None = None) -> Floats:
        """(S, T, Q): quantiles of the fitted curve, or of the part of it that some `columns` (p + m,) give."""
        fewer = self.with_parts(self.parts.thinned(np.maximum(32, _CURVE_CELLS // self.lengths)))
        parts, p, size = fewer.parts, self.fixed.shape[1], self.parts.coef.shape[1]
        chosen = (np.ones(size, np.bool_) if columns is None else columns)[:, None]
        width, pieces = max(1, NUMBERS_AT_ONCE // (len(parts) * (size + 1))), []
        for start in range(0, self.t.shape[1], width):
            rows = slice(start, start + width)
            fixed = np.where(chosen[:p], self.fixed[..., rows], 0)[fewer._of_groups]
            pieces.append(parts.mixture(*parts.linear(fixed, fewer.varying(self.t[:, rows]) * chosen[p:])).quantile(q))
        return np.concatenate(pieces, axis=1)

    def forecast(self, horizon: int) -> Marginals:
        """(S, horizon): new values."""
        return self._mixture(*self._ahead(horizon))

    def total(self, weights: Floats) -> Marginals:
        """(S, N): sums of the steps ahead, by `weights` (S, N, horizon)."""
        fixed, varying, carried, _ = self._ahead(weights.shape[2])
        errors = self._errors() if self._is_correlated else None
        fixed = np.where(weights.sum(axis=1)[self._of_groups, None], fixed, 0)  # steps in no sum may lack covariates
        width, pieces = max(1, NUMBERS_AT_ONCE // (len(self.parts) * weights.shape[2])), []
        for start in range(0, weights.shape[1], width):
            some = weights[:, start : start + width]
            by_group, by_part = some.take(self._of_groups, axis=0), some.take(self.parts.owner, axis=0)
            noise = errors.variances(by_group) if errors else np.square(by_group).sum(axis=2)
            pieces.append((fixed @ by_group.mT, varying @ by_part.mT, np.matvec(by_group, carried), noise))
        return self._mixture(*(np.concatenate(each, axis=-1) for each in zip(*pieces, strict=True)))

    def paths(self, horizon: int, count: int, generator: np.random.Generator) -> Floats:
        """(count, horizon): joint draws of new values, each with its own draw of every unknown."""
        fixed, varying, carried, _ = self._ahead(horizon)
        curves, groups, sigma = self.parts.draw(fixed, varying, count, generator)
        if self._is_correlated:
            return curves + carried[groups] + sigma[:, None] * self._errors().draw(groups, horizon, generator)
        return curves + sigma[:, None] * generator.standard_normal((count, horizon))

    def curves(self, count: int, generator: np.random.Generator) -> Floats:
        """(count, T): draws of the fitted curve."""
        some = self.with_parts(self.parts.thinned(4 * count))
        return some.parts.draw(self.fixed, some.varying(self.t), count, generator)[0]

    def residuals(self) -> Floats:
        """(S, T): the standardised shocks under the likeliest part."""
        best, (count, length) = self.with_parts(self.parts.likeliest()), self.y.shape
        errors = self.y - (best.parts.coef[..., None] * np.hstack([self.fixed, best.varying(self.t)])).sum(axis=1)
        if self._is_correlated:
            rows = Rows(errors[..., None], ~np.isnan(errors), np.full(count, length))
            means, variances = noise_of(best.parts.unknowns).predict(np.arange(count), rows, length)
            errors = (errors - means[:, 0]) / np.sqrt(variances)
        return np.asarray(errors / np.where(best.parts.sigma > 0, best.parts.sigma, np.inf)[:, None])

    @property
    def _is_correlated(self) -> bool:
        return "partials" in self.parts.unknowns

    @property
    def _of_groups(self) -> Ints:
        """(G,): each group's series."""
        return self.parts.owner[self.parts.leaders]

    def _recent(self) -> tuple[Ints, Bools, Ints]:
        """The rows (S, L) that still say something of the noise ahead, which of those were fitted, and how many."""
        unknowns, seen = self.parts.unknowns, ~np.isnan(self.y + self.fixed.sum(axis=1))
        start = earliest_needed(seen, unknowns["partials"].shape[1])[:, -1]
        start[self.parts.owner[unknowns["white"] > 0]] = 0
        counts = self.lengths - start
        place = np.arange(counts.max())
        rows = np.minimum(start[:, None] + place, self.lengths[:, None] - 1)
        return rows, np.take_along_axis(seen, rows, axis=1) & (place < counts[:, None]), counts

    def _errors(self) -> Autoregressions:
        """Those of each group, in forecasting its noise."""
        _, seen, counts = self._recent()
        rows = Rows(np.empty((*seen.shape, 0)), seen, counts)
        return noise_of(self.parts.unknowns, self.parts.leaders).after(self._of_groups, rows)

    def _at(self, rows: Ints) -> tuple[Floats, Floats]:
        """The fixed columns (S, p, N) and the varying ones (K, m, N) at each series' `rows` (S, N)."""
        series = np.arange(len(rows))[:, None]
        return self.fixed[series, :, rows].mT.copy(), self.varying(self.t[series, rows])

    def _ahead(self, horizon: int) -> tuple[Floats, Floats, Floats, Floats]:
        """The next rows as `Parts.linear` takes them, then (G, horizon) what to add to its location and its variance.

        Noise that persists carries the last residuals forward. They depend on the coefficients, so y and every column
        are carried forward alike, and the columns' share comes off their rows.
        """
        parts, series = self.parts, self._of_groups
        fixed, varying = self._at(self.lengths[:, None] + np.arange(horizon))
        if not self._is_correlated:
            return fixed[series], varying, np.zeros((len(series), horizon)), np.ones((len(series), horizon))
        rows, seen, counts = self._recent()
        fixed_before, varying_before = self._at(rows)
        before = np.dstack([fixed_before.mT, np.take_along_axis(self.y, rows, axis=1)])
        noise = noise_of(parts.unknowns, parts.leaders)
        means, variances = noise.predict(series, Rows(before, seen, counts + horizon), horizon)
        if varying.size:
            each, own = np.arange(len(parts)), Rows(varying_before.mT, seen[parts.owner], counts[parts.owner] + horizon)
            varying -= noise_of(parts.unknowns).predict(each, own, horizon)[0]
        return fixed[series] - means[:, :-1], varying, means[:, -1].copy(), variances

    def _mixture(self, fixed: Floats, varying: Floats, carried: Floats, noise: Floats) -> Marginals:
        location, variance = self.parts.linear(fixed, varying)
        location += carried.take(self.parts.group, axis=0)
        variance += noise.take(self.parts.group, axis=0)
        return self.parts.mixture(location, variance)
